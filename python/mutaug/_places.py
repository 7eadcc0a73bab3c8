"""Writes tests and answers that have boxes or masks in the forms that the program reads."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _torchvision
from ._program import Setting


def as_array(values: Any) -> Any:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def in_place(tests: Any, folder: Path) -> dict[str, Setting] | None:
    """The settings that read the files of torchvision's CocoDetection or VOCDetection, or of a Subset of one."""
    source = _torchvision.source_of(tests)
    if hasattr(source, "coco") and hasattr(source, "ids"):
        ids = [source.ids[row] for row in _torchvision.rows_of(tests)]
        annotations = [own for image in ids for own in source.coco.imgToAnns[image]]
        listed = {**source.coco.dataset, "images": source.coco.loadImgs(ids), "annotations": annotations}
        return {"tests": _write_json(folder / "instances.json", listed), "images": source.root}
    if type(source).__name__ != "VOCDetection":
        return None
    for name, files in (("JPEGImages", source.images), ("Annotations", source.annotations)):
        (folder / name).mkdir()
        for file in (Path(files[row]) for row in _torchvision.rows_of(tests)):
            os.symlink(file.absolute(), folder / name / file.name)
    return {"tests": folder}


def has_places(item: Any) -> bool:
    """Whether it is a photo with a mapping that has `boxes`, or with a mask."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        return False
    target = item[1]
    is_mask = hasattr(target, "save") or sum(side > 1 for side in getattr(target, "shape", ())) == 2
    return is_mask or (isinstance(target, Mapping) and "boxes" in target)


def write_set(items: Iterable[Any], folder: Path) -> dict[str, Setting]:
    (folder / "images").mkdir()
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for index, (photo, target) in enumerate(items):
        name = f"{index:06}.png"
        _as_photo(photo).save(folder / "images" / name)
        if not isinstance(target, Mapping):
            _write_mask(target, folder / "masks" / name)
            continue
        images.append({"id": index, "file_name": name})
        boxes = _boxes(target)
        crowds = as_array(target.get("iscrowd", [0] * len(boxes))).tolist()
        for box, label, crowd in zip(boxes, as_array(target["labels"]).tolist(), crowds, strict=True):
            listed = {"image_id": index, "category_id": label, "bbox": box, "area": box[2] * box[3], "iscrowd": crowd}
            annotations.append({"id": len(annotations) + 1, **listed})
    if not images:
        return {"tests": folder}
    classes = 1 + max((own["category_id"] for own in annotations), default=0)
    categories = [{"id": number, "name": str(number)} for number in range(classes)]
    listed = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    return {"tests": _write_json(folder / "instances.json", listed)}


def write_answers(answers: list[Any], task: str, names: list[str], folder: Path) -> Path:
    """For tests with these `names`."""
    if task == "segment":
        for answer, name in zip(answers, names, strict=True):
            _write_mask(answer, (folder / "masks" / name).with_suffix(".png"))
        return folder / "masks"
    results = []
    for test, answer in enumerate(answers):
        if not isinstance(answer, Mapping) or not answer.keys() >= {"boxes", "scores", "labels"}:
            raise TypeError("for each photo, predict must return a mapping with `boxes`, `scores` and `labels`")
        found = zip(_boxes(answer), as_array(answer["scores"]), as_array(answer["labels"]), strict=True)
        results += [
            {"test": test, "class": int(label), "bbox": box, "score": float(score)} for box, score, label in found
        ]
    return _write_json(folder / "results.json", results)


def _boxes(target: Mapping[str, Any]) -> list[list[float]]:
    """Left, top, width and height. They are given as corners, as torchvision's models take them."""
    form = getattr(getattr(target["boxes"], "format", None), "name", "XYXY")
    if form != "XYXY":
        raise TypeError(f"the boxes are in the format {form}; convert them to XYXY")
    corners = as_array(target["boxes"]).astype(float).reshape(-1, 4)
    boxes: list[list[float]] = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).tolist()
    return boxes


def _as_photo(photo: Any) -> Any:
    from PIL import Image

    if hasattr(photo, "save"):
        return photo.convert("RGB")
    pixels = as_array(photo)
    if pixels.dtype != np.uint8:
        raise TypeError("the photos have been made into floats; give the set without its transforms")
    return Image.fromarray(np.squeeze(np.moveaxis(pixels, 0, -1) if len(pixels) in (1, 3) else pixels))


def _write_mask(mask: Any, path: Path) -> None:
    from PIL import Image

    classes = np.squeeze(as_array(mask))
    if classes.ndim != 2 or not np.array_equal(classes, classes.astype(np.uint8)):
        raise TypeError("a mask must have a whole number from 0 to 255 for each pixel, which is its class")
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(classes.astype(np.uint8)).save(path)


def _write_json(path: Path, value: Any) -> Path:
    path.write_text(json.dumps(value), encoding="utf-8")
    return path
