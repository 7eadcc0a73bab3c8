"""Checks a model on any runtime against a finished run."""

import csv
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._models import MisfitError, export, is_module
from ._program import PathLike, Setting, call, dataset, error_of
from ._results import Report

Batch = NDArray[Any] | list[NDArray[Any]]
# A regression exits with 1, and has a verdict all the same.
_EXIT_CODES_WITH_A_VERDICT = (0, 1)


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the version passed, so `assert` can take it. It prints as the program's summary."""

    report: dict[str, Any]
    """What `mutaug verify --json` prints."""
    summary: str

    @property
    def passed(self) -> bool:
        return bool(self.report["passed"])

    @property
    def estimated_drop(self) -> dict[str, float] | None:
        """The accuracy lost as `value`, with its 90% interval from `low` to `high`. All are fractions."""
        drop: dict[str, float] | None = self.report["estimated_drop"]
        return drop

    @property
    def causes(self) -> list[dict[str, Any]]:
        """The likeliest first, each with its `fault`."""
        causes: list[dict[str, Any]] = self.report["causes"]
        return causes

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.summary


def verify(
    run: PathLike, predict: Callable[[Any], ArrayLike] | PathLike, *, batch_size: int = 32, **settings: Setting
) -> Verdict:
    """Estimates the accuracy that a new version loses, and fails it if that is more than `allowed_drop`.

    `predict` gets the run's tests in batches, before any resizing or normalising. It returns a row of scores for each
    image, or else its class. For a set in a .npz file, a batch is a slice of its array of images. Other images are
    uint8, grey or RGB, and come as one array if they all have one size, and otherwise as a list.

    In place of a function, it may be the path of an ONNX file, or a torch module that takes what the run's model took.
    """
    if isinstance(predict, str | os.PathLike):
        return _verdict(run, {**settings, "model": predict})
    if not callable(predict):
        raise TypeError(f"predict must be a function, a torch module or a path, and is {type(predict).__name__}")
    if is_module(predict) and (verdict := _verdict_on_module(run, predict, settings)) is not None:
        return verdict
    if batch_size < 1:
        raise ValueError("batch_size must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        rows = []
        for batch in _batches(Path(run), batch_size, Path(scratch)):
            answers = np.asarray(predict(batch))
            if answers.shape[:1] != (len(batch),):
                raise ValueError(f"predict got {len(batch)} images, and returned the shape {answers.shape}")
            # Class names from pandas are objects, which NumPy could only save by pickling them.
            rows.append(np.array(answers.tolist()) if answers.dtype == object else answers)
        predictions = Path(scratch, "predictions.npy")
        np.save(predictions, np.concatenate(rows), allow_pickle=False)
        verdict = _verdict(run, {**settings, "predictions": predictions})
    return _renamed(verdict, predictions, getattr(predict, "__name__", "predict"))


def _verdict_on_module(run: PathLike, module: Any, settings: dict[str, Setting]) -> Verdict | None:
    """None if the module does not take the model's input, and so is a function of raw images."""
    model = Report.read(Path(run))["model"]
    if not model.get("image_size"):
        return None
    height, width, channels = model["image_size"]
    shape = (1, height, width, channels) if model["layout"] == "nhwc" else (1, channels, height, width)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            path = export(module, [shape], Path(scratch))
        except MisfitError:
            return None
        return _renamed(_verdict(run, {**settings, "model": path}), path, type(module).__name__)


def _renamed(verdict: Verdict, temporary: Path, name: str) -> Verdict:
    return Verdict({**verdict.report, "model": name}, verdict.summary.replace(str(temporary), name))


def _verdict(run: PathLike, settings: dict[str, Setting]) -> Verdict:
    printed = []
    for form in ({"json": True}, {"html": None, "junit": None, "markdown": None}):
        done = call("verify", Path(run).absolute(), settings={**settings, **form})
        if done.returncode not in _EXIT_CODES_WITH_A_VERDICT:
            raise error_of(done)
        printed.append(done.stdout)
    return Verdict(json.loads(printed[0]), printed[1].strip())


def _batches(run: Path, size: int, scratch: Path) -> Iterator[Batch]:
    report = Report.read(run)
    tests = run / report["tests"]["path"]
    if tests.suffix == ".npz":
        with np.load(tests) as arrays:
            images = arrays.get("x")
        if images is not None:
            yield from (images[start : start + size] for start in range(0, len(images), size))
            return

    # The program reads every format, and a list of files keeps the order and the sizes.
    listing = scratch / "tests.csv"
    tolerance = report["model"]["tolerance"]
    dataset("convert", tests.absolute(), listing, format="csv", tolerance=tolerance)
    has_one_size = len(dataset("info", listing, tolerance=tolerance)["sizes"]) == 1
    with listing.open(newline="", encoding="utf-8") as file:
        paths = [scratch / row["path"] for row in csv.DictReader(file)]
    turns = "ignore-exif = true" not in (run / "config.toml").read_text(encoding="utf-8").splitlines()
    for start in range(0, len(paths), size):
        batch = [_decoded(path, turns) for path in paths[start : start + size]]
        yield np.stack(batch) if has_one_size else batch


def _decoded(path: Path, turns: bool) -> NDArray[Any]:
    from PIL import Image, ImageOps  # Sets in .npz files work without Pillow.

    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image) if turns else image
        return np.asarray(upright.convert("L" if Image.getmodebase(image.mode) == "L" else "RGB"))
