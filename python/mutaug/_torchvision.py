"""Reads the preprocessing from a torchvision data set. It goes by names, so that torch need not be installed."""

from collections.abc import Iterable
from typing import Any

from ._program import Setting

# The program does these by itself, from what the model takes.
_CONVERSIONS = ("ToTensor", "ToImage", "PILToTensor", "ToPureTensor", "ConvertImageDtype", "RGB")
_FILTERS = ("nearest", "box", "bilinear", "bicubic", "lanczos")


def source_of(tests: Any) -> Any:
    """The set that a Subset is taken from, or else the set itself."""
    while hasattr(tests, "indices") and hasattr(tests, "dataset"):
        tests = tests.dataset
    return tests


def rows_of(tests: Any) -> Iterable[int]:
    """The positions of the tests in that set."""
    if source_of(tests) is tests:
        return range(len(tests))
    inner = list(rows_of(tests.dataset))
    return [inner[index] for index in tests.indices]


def image_folder(tests: Any) -> dict[str, Setting] | None:
    """The settings that read an ImageFolder's files in place, unless the program could not do what it does."""
    if _name(tests) != "ImageFolder" or tests.target_transform is not None:
        return None
    if getattr(tests.loader, "__name__", None) not in ("default_loader", "pil_loader"):
        return None
    # torchvision does not turn photos.
    settings: dict[str, Setting] = {"tests": tests.root, "ignore_exif": True}
    for step in _steps(tests.transform):
        own = _settings_of(step)
        is_in_order = own is not None and not own.keys() & settings.keys()
        if own is None or not is_in_order or ("resize" in own and "crop" in settings):
            return None
        settings.update(own)
    return settings


def normalisation(tests: Any) -> dict[str, Setting]:
    """What the set's tensors have been normalised with, if it says so."""
    for step in _steps(getattr(source_of(tests), "transform", None)):
        if hasattr(step, "mean") and hasattr(step, "std"):
            return _normalisation_of(step)
    return {}


def _steps(transform: Any) -> list[Any]:
    if _name(transform) == "Compose":
        return [step for inner in transform.transforms for step in _steps(inner)]
    return [] if transform is None else [transform]


def _settings_of(step: Any) -> dict[str, Setting] | None:
    match _name(step):
        case name if name in _CONVERSIONS:
            return {}
        case "ToDtype" if step.scale:
            return {}
        case "Grayscale" if step.num_output_channels == 1:
            return {}
        case "Resize" if step.max_size is None and _filter(step) in _FILTERS:
            return {"resize": _extent(step.size), "filter": _filter(step)}
        case "CenterCrop":
            return {"crop": _extent(step.size)}
        case "Normalize":
            return _normalisation_of(step)
        case "ImageClassification":
            framing = {"resize": _extent(step.resize_size), "crop": _extent(step.crop_size), "filter": _filter(step)}
            return {**framing, **_normalisation_of(step)}
    return None


def _normalisation_of(step: Any) -> dict[str, Setting]:
    return {"mean": _numbers(step.mean), "std": _numbers(step.std)}


def _numbers(values: Any) -> list[float]:
    return [float(values)] if isinstance(values, int | float) else [float(value) for value in values]


def _extent(size: Any) -> str:
    return str(size) if isinstance(size, int) else "x".join(map(str, size))


def _filter(step: Any) -> str:
    return str(getattr(step.interpolation, "value", step.interpolation))


def _name(thing: Any) -> str:
    return type(thing).__name__
