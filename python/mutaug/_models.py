"""Turns a model into an ONNX file. Only a torch module needs torch."""

import copy
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ._program import PathLike, Setting, dataset

# A torch module is callable. Its own type cannot be named without importing torch.
Model = PathLike | bytes | Callable[..., Any]

READING_SETTINGS = (
    "labels",
    "images",
    "masks",
    "ignore_index",
    "split",
    "classes",
    "encoding",
    "task",
    "tolerance",
    "scale",
    "mean",
    "std",
    "skip_bad",
)


def is_module(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def model_file(model: Any, folder: Path, settings: dict[str, Setting], image_size: Any) -> PathLike:
    """The `settings` name the tests, whose size a module is exported for unless `image_size` gives one."""
    if isinstance(model, str | os.PathLike):
        return model
    if isinstance(model, bytes):
        (folder / "model.onnx").write_bytes(model)
        return folder / "model.onnx"
    if is_module(model):
        return export(model, _input_shapes(settings, image_size), folder)
    raise TypeError(
        f"the model must be a torch module, or ONNX as a path or as bytes, and is {type(model).__name__}; "
        "export a model of another framework to ONNX first"
    )


def export(module: Any, shapes: list[tuple[int, ...]], folder: Path) -> Path:
    """Writes a copy of the module in evaluation mode, for the first of the input `shapes` that it takes."""
    import torch

    module = copy.deepcopy(getattr(module, "_orig_mod", module)).cpu().float().eval()
    errors = []
    for shape in shapes:
        example = torch.zeros(shape)
        try:
            with torch.no_grad():
                module(example)
        except Exception as error:  # The module is the user's code, and may raise anything.
            errors.append(error)
            continue
        path = folder / f"{type(module).__name__}.onnx"
        try:
            torch.onnx.export(module, (example,), path, verbose=False)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(f"exporting a module needs {error.name}; pip install 'mutaug[torch]'") from error
        return path
    raise ValueError(
        f"the module fails on an input of the shape {shapes[0]}: {errors[0]}. Give `resize` and `crop` as in training."
    ) from errors[0]


def _input_shapes(settings: dict[str, Setting], image_size: Any) -> list[tuple[int, ...]]:
    """The tests' own number of channels is the likelier one."""
    reading = {name: settings.get(name) for name in READING_SETTINGS}
    sizes = dataset("info", Path(str(settings["tests"])), **reading)["sizes"]
    height, width, channels = _sides(max(sizes, key=sizes.get))
    if given := image_size or settings.get("crop"):
        height, width = sides(given)
    elif resize := settings.get("resize"):
        height, width = _resized(height, width, _sides(resize))
    elif settings.get("config") or settings.get("model_config"):
        raise TypeError("a config file may resize the images, so give image_size=(height, width) to export the module")
    return [(1, count, height, width) for count in (channels, 3 if channels == 1 else 1)]


def sides(extent: Any) -> tuple[int, int]:
    """The height and the width. One number stands for both."""
    return _sides(extent)[0], _sides(extent)[-1]


def _sides(extent: Any) -> list[int]:
    return [int(side) for side in (extent.split("x") if isinstance(extent, str) else np.atleast_1d(extent))]


def _resized(height: int, width: int, size: list[int]) -> tuple[int, int]:
    if len(size) == 2:
        return size[0], size[1]
    shorter = min(height, width)
    return height * size[0] // shorter, width * size[0] // shorter
