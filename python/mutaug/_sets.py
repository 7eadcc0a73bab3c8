"""Turns the tests, in whatever form they are given, into a set that the program reads."""

import csv
import itertools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from . import _places, _torchvision
from ._guard import feeds_alike, spanning
from ._places import as_array
from ._program import PathLike, Setting, dataset

# The columns in which Hugging Face sets usually have these. A transform's result comes before its source.
_IMAGE_KEYS = ("pixel_values", "image", "img")
_LABEL_KEYS = ("label", "labels", "fine_label", "target")
# The modes that PNG can hold. Pillow turns the others into RGB.
_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
# With any of these, the user says what the tensors hold and what the model takes.
_NORMALISING = ("scale", "mean", "std", "config", "model_config")
_FORMS = "a path, a torch Dataset, a Hugging Face dataset, or arrays of images and of labels"


class Indexed(Protocol):
    def __getitem__(self, index: int, /) -> Any: ...


Tests = PathLike | Indexed | Iterable[Any]


def is_arrays(x: Any, y: Any) -> bool:
    return y is not None and not isinstance(x, str | os.PathLike)


def settings_for_tests(x: Any, y: Any, folder: Path, given: dict[str, Setting]) -> dict[str, Setting]:
    """The `given` settings, with `tests` and with what the set says about its classes and preprocessing."""
    own = _own_settings(x, y, folder, given)
    return {**own, **{name: value for name, value in given.items() if value is not None}, "tests": own["tests"]}


def _own_settings(x: Any, y: Any, folder: Path, given: dict[str, Setting]) -> dict[str, Setting]:
    if isinstance(x, str | os.PathLike):
        if not isinstance(y, str | os.PathLike | None):
            raise TypeError("the tests are a path, so y can only be the path of their labels")
        return {"tests": x, "labels": y}
    if hasattr(x, "batch_size") and hasattr(x, "dataset"):
        raise TypeError("the tests are a DataLoader; give its `.dataset`")
    if isinstance(x, Mapping):
        raise TypeError(f"the tests have the parts {', '.join(map(str, x))}; give the one that holds the tests")
    if y is not None:
        return {"tests": _write_arrays(x, y, folder)}
    if hasattr(x, "dtype"):
        raise TypeError("the tests are an array, so give their labels as y")
    if not isinstance(x, Iterable) and not hasattr(x, "__getitem__"):
        raise TypeError(f"the tests must be {_FORMS}, and are {type(x).__name__}")
    if (in_place := _torchvision.image_folder(x)) and _is_read_alike(x, in_place):
        return in_place
    if with_boxes := _places.in_place(x, folder):
        return with_boxes
    is_indexed = hasattr(x, "__len__") and hasattr(x, "__getitem__")
    rest = (x[index] for index in range(len(x))) if is_indexed else iter(x)
    first = list(itertools.islice(rest, 1))
    items = itertools.chain(first, rest)
    if any(map(_places.has_places, first)):
        return _places.write_set(items, folder)
    return _write_items(x, items, folder, given)


def _is_read_alike(image_folder: Any, settings: dict[str, Setting]) -> bool:
    """A filter may have left out files or classes, and a step may work otherwise than its name says."""
    classes = dataset("info", Path(str(settings["tests"])), ignore_exif=True)["classes"]
    found = [(item["name"], item["images"]) for item in classes]
    labels = [label for _, label in image_folder.samples]
    if found != [(name, labels.count(index)) for index, name in enumerate(image_folder.classes)]:
        return False
    return feeds_alike(settings, lambda index: as_array(image_folder[index][0]))


def _write_arrays(x: Any, y: Any, folder: Path, **more: Any) -> Path:
    try:
        images, labels = as_array(x), as_array(y)
    except ValueError as error:
        raise TypeError(f"x and y must be arrays, whose images have one size; or give x alone, as {_FORMS}") from error
    if images.dtype == object or images.ndim == 0:
        raise TypeError(f"x must be an array of numbers when y is given, and is {type(x).__name__}")
    # Class names from pandas are objects, which NumPy could only save by pickling them.
    np.savez(folder / "tests.npz", x=images, y=np.array(labels.tolist()) if labels.dtype == object else labels, **more)
    return folder / "tests.npz"


def _write_items(tests: Any, items: Iterable[Any], folder: Path, given: dict[str, Setting]) -> dict[str, Setting]:
    """Pillow's images become files, so that each keeps its size. Tensors become one array."""
    images, labels = [], []
    for index, item in enumerate(items):
        image, label = _image_and_label(item)
        labels.append(as_array(label).tolist())
        images.append(_write_png(image, folder / f"{index:06}.png") if hasattr(image, "save") else _pixels(image))
    if not images:
        raise ValueError("the set of tests is empty")

    settings: dict[str, Setting] = {}
    names = None if given.get("tolerance") is not None else _class_names(tests)
    if names:
        settings["classes"] = _write_rows(folder / "classes.csv", [("index", "name"), *enumerate(names)])
    if not isinstance(images[0], str):
        # The labels count through the set's names, which the user's file may put in another order.
        own_names = {"classes": names} if names and given.get("classes") else {}
        settings["tests"] = _write_arrays(images, labels, folder, **own_names)
        return {**settings, **_normalisation(tests, images, settings["tests"], given)}
    if names:
        labels = [names[label] if label in range(len(names)) else label for label in labels]
    rows = [("path", "label"), *zip(images, labels, strict=True)]
    return {**settings, "tests": _write_rows(folder / "tests.csv", rows)}


def _pixels(image: Any) -> Any:
    """An image processor puts a single image into a batch of one."""
    pixels = as_array(image)
    return pixels[0] if pixels.ndim == 4 and len(pixels) == 1 else pixels


def _normalisation(tests: Any, images: list[Any], path: Setting, given: dict[str, Setting]) -> dict[str, Setting]:
    """The first likely normalisation under which the model is fed the `images` themselves."""
    stated = _torchvision.normalisation(tests)
    if images[0].dtype.kind != "f" or any(given.get(name) is not None for name in _NORMALISING):
        return stated
    reading = {"tests": path, "tolerance": given.get("tolerance")}
    for candidate in (stated, {**stated, "scale": 1}, {}, spanning(images)):
        if feeds_alike({**reading, **candidate}, images.__getitem__):
            return candidate
    # If the program cannot read the tensors at all, its own message says why.
    dataset("info", Path(str(path)), tolerance=given.get("tolerance"), **spanning(images))
    raise ValueError("the set's tensors are not 8-bit images on any one scale; give their `scale`, `mean` and `std`")


def _image_and_label(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        tensors = [key for key, value in item.items() if getattr(value, "ndim", 0) >= 3]
        keys = [key for key in _IMAGE_KEYS if key in item]
        # A transform may leave the photo, and put its tensor in a column of any name.
        image_key = next((key for key in [*keys, *tensors] if not hasattr(item[key], "save")), next(iter(keys), None))
        label_key = next((key for key in _LABEL_KEYS if key in item), None)
        if image_key is None or label_key is None:
            raise TypeError(f"a test has the columns {', '.join(map(str, item))}; rename two to `image` and `label`")
        item = (item[image_key], item[label_key])
    if not isinstance(item, tuple | list) or len(item) < 2 or isinstance(item[0], str | bytes | Mapping | int | float):
        raise TypeError(f"each test must be a decoded image with its label, and one is {item!r:.60}; give {_FORMS}")
    return item[0], item[1]


def _class_names(tests: Any) -> list[str] | None:
    features = getattr(tests, "features", None)
    if isinstance(features, Mapping):
        label_key = next((key for key in _LABEL_KEYS if key in features), None)
        return getattr(features.get(label_key), "names", None)
    source = _torchvision.source_of(tests)
    if getattr(source, "target_transform", None) is not None or not hasattr(source, "classes"):
        return None
    return [str(name) for name in source.classes]


def _write_png(image: Any, path: Path) -> str:
    (image if image.mode in _PNG_MODES else image.convert("RGB")).save(path)
    return path.name


def _write_rows(path: Path, rows: Iterable[Iterable[Any]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path
