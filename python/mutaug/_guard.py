"""Makes sure that the program feeds a model what a set's own items hold."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._program import MutaugError, Setting, dataset

# In grey levels. Rounding to 8 bits moves a value by a quarter on average, and JPEG decoders differ by a few at most.
_MAX_MEAN_ERROR = 0.5
_MAX_ERROR = 4
_WHITE = 255


def feeds_alike(settings: dict[str, Setting], image_at: Callable[[int], NDArray[Any]]) -> bool:
    """Whether a sample of the `tests`, read with these settings alone, gives the images that the set yields."""
    flags = {name: value for name, value in settings.items() if name not in ("tests", "classes")}
    is_colour = len(_channels_first(image_at(0))) == 3
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "inputs.npy")
        try:
            positions = dataset("sample-inputs", Path(str(settings["tests"])), file, colour=is_colour, **flags)
        except MutaugError:
            return False
        fed = np.load(file)
    own = [_as_input(image_at(position)) for position in positions]
    if any(image.size != fed[0].size for image in own):
        return False
    expected = np.stack(own).reshape(fed.shape)
    errors = np.abs(fed - expected)
    level = np.ptp(expected) / _WHITE
    return bool(errors.mean() <= _MAX_MEAN_ERROR * level and errors.max() <= _MAX_ERROR * level)


def spanning(images: list[NDArray[Any]]) -> dict[str, Setting]:
    """The normalisation under which each channel's lowest value is black, and its highest is white."""
    lowest = np.min([_channels_first(image).min((1, 2)) for image in images], 0).astype(float)
    highest = np.max([_channels_first(image).max((1, 2)) for image in images], 0).astype(float)
    span = np.where(highest > lowest, highest - lowest, 1)
    return {"mean": (-lowest / span).tolist(), "std": (1 / span).tolist()}


def _as_input(image: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers are pixels, which no model takes undivided unless it says so itself."""
    planes = _channels_first(image)
    return planes.astype(np.float32) if image.dtype.kind == "f" else planes / _WHITE


def _channels_first(image: NDArray[Any]) -> NDArray[Any]:
    if image.ndim < 3:
        return image.reshape(1, len(image), -1)
    return image if len(image) in (1, 3) else np.moveaxis(image, -1, 0)
