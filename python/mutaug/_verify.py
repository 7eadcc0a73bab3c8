"""Checks a model on any runtime against a finished run, or against the old model."""

import contextlib
import copy
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _places
from ._models import export, is_module
from ._program import MutaugError, PathLike, Setting, call, error_of

Batch = NDArray[Any] | list[NDArray[Any]]
# A pass, a regression, and a verdict that is undecided.
_EXIT_CODES_WITH_A_VERDICT = (0, 1, 4)
_OUTPUTS: dict[str, Setting] = {"html": None, "junit": None, "markdown": None}


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the version passed, so `assert` can take it. It prints as the program's summary."""

    report: dict[str, Any]
    """What `mutaug verify --json` prints."""
    summary: str

    @property
    def verdict(self) -> str:
        """`pass`, `fail` or `undecided`."""
        return str(self.report["verdict"])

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
    run: PathLike | None,
    predict: Callable[[Any], Any] | PathLike,
    *,
    batch_size: int = 32,
    **settings: Setting,
) -> Verdict:
    """Estimates the accuracy that a new version loses, and passes it if that is surely within `allowed_drop`.

    `predict` gets the run's tests in batches, before any resizing or normalising. It returns a row of scores for each
    image, or else its class. For a set in a .npz file, a batch is a slice of its array of images. Other images are
    uint8, grey or RGB, and come as one array if they all have one size, and otherwise as a list.

    For a detector, it returns for each image a mapping with `boxes` (corners in pixels), `scores` and `labels`. For a
    segmenter, it returns the class of each pixel.

    In place of a function, it may be the path of an ONNX file, or a torch module that takes what the run's model took.
    A module is called as it is: in its own precision and mode, and on its own device.

    Without a `run`, give the old model's ONNX file as `baseline`, and the path of the `tests`.
    """
    if run is None and not (settings.get("baseline") and settings.get("tests")):
        raise TypeError("without a run, give the paths `baseline` and `tests`")
    if isinstance(predict, str | os.PathLike):
        return _verdict(run, {**settings, "model": predict})
    if not callable(predict):
        raise TypeError(f"predict must be a function, a torch module or a path, and is {type(predict).__name__}")
    if batch_size < 1:
        raise ValueError("batch_size must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if is_module(predict):
            return _verdict_on_module(run, predict, batch_size, scratch, settings)
        found = _locate(run, scratch, settings)
        batches, name = _batches(found, batch_size), getattr(predict, "__name__", "predict")
        if found["task"] is None:
            return _verdict_on_answers(run, _answers(predict, batches), name, scratch, settings)
        answers = [answer for batch in batches for answer in predict(batch)]
        if len(answers) != len(found["names"]):
            raise ValueError(f"predict got {len(found['names'])} images, and returned {len(answers)} answers")
        path = _places.write_answers(answers, found["task"], found["names"], scratch)
        return _verdict(run, {**settings, "predictions": path, "name": name})


def _answers(predict: Callable[[Any], ArrayLike], batches: Iterable[Batch]) -> NDArray[Any]:
    rows = []
    for batch in batches:
        answers = np.asarray(predict(batch))
        if answers.shape[:1] != (len(batch),):
            raise ValueError(f"predict got {len(batch)} images, and returned the shape {answers.shape}")
        # Class names from pandas are objects, which NumPy could only save by pickling them.
        rows.append(np.array(answers.tolist()) if answers.dtype == object else answers)
    return np.concatenate(rows)


def _verdict_on_module(
    run: PathLike | None, module: Any, batch_size: int, scratch: Path, settings: dict[str, Setting]
) -> Verdict:
    import torch

    name = type(module).__name__
    if module.training:
        warnings.warn("the module is in training mode, and is judged in it; call its eval() first", stacklevel=3)
    if any(part.training for part in module.modules()):
        # A call would change the statistics of the user's batch norms.
        module = copy.deepcopy(module)
    tensors = (tensor for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point())
    like = next(tensors, torch.zeros(0))

    def logits(inputs: Any) -> NDArray[Any]:
        with torch.no_grad():
            output = module(inputs)
        # Hugging Face models and some others return more than their logits, which come first.
        output = output if isinstance(output, torch.Tensor | np.ndarray) else output[0]
        output = torch.as_tensor(output).cpu()
        return np.asarray((output.dequantize() if output.is_quantized else output).float().numpy())

    def on_inputs(inputs: NDArray[Any]) -> NDArray[Any]:
        return logits(torch.from_numpy(inputs).to(like))

    _call(run, {**settings, "save_inputs": scratch / "inputs", "batch_size": batch_size})
    files = sorted((scratch / "inputs").iterdir())
    first = np.load(files[0])
    try:
        on_inputs(first)
    except Exception:  # A module that does not take the model's input is a function of raw images.
        answers = _answers(logits, _batches(_locate(run, scratch, settings), batch_size))
    else:
        answers = _answers(on_inputs, map(np.load, files))

    verdict = _verdict_on_answers(run, answers, name, scratch, settings)
    if verdict or verdict.report["retrained"] or verdict.causes:
        return verdict
    # Only its weights can show that a module was trained anew. One that cannot be exported keeps its verdict.
    with contextlib.suppress(MutaugError, ImportError, RuntimeError, ValueError):
        file = export(module, [(1, *first.shape[1:])], scratch)
        if _verdict(run, {**settings, **_OUTPUTS, "model": file}).report["retrained"]:
            return _verdict_on_answers(run, answers, name, scratch, {**settings, "retrained": True})
    return verdict


def _verdict_on_answers(
    run: PathLike | None, answers: NDArray[Any], name: str, scratch: Path, settings: dict[str, Setting]
) -> Verdict:
    np.save(scratch / "predictions.npy", answers, allow_pickle=False)
    return _verdict(run, {**settings, "predictions": scratch / "predictions.npy", "name": name})


def _verdict(run: PathLike | None, settings: dict[str, Setting]) -> Verdict:
    report = json.loads(_call(run, {**settings, "json": True}))
    return Verdict(report, report["summary"])


def _call(run: PathLike | None, settings: dict[str, Setting]) -> str:
    done = call("verify", *([] if run is None else [Path(run).absolute()]), settings=settings)
    if done.returncode not in _EXIT_CODES_WITH_A_VERDICT:
        raise error_of(done)
    return done.stdout


def _locate(run: PathLike | None, scratch: Path, settings: dict[str, Setting]) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(_call(run, {**settings, "locate_images": scratch, "json": True}))
    return found


def _batches(found: dict[str, Any], size: int) -> Iterator[Batch]:
    if found["set"].endswith(".npz"):
        with np.load(found["set"]) as arrays:
            images = arrays.get("x")
        if images is not None:
            yield from (images[start : start + size] for start in range(0, len(images), size))
            return
    files = found["files"]
    for start in range(0, len(files), size):
        batch = [_decoded(Path(file), not found["ignores_exif"]) for file in files[start : start + size]]
        yield np.stack(batch) if found["has_one_size"] else batch


def _decoded(path: Path, turns: bool) -> NDArray[Any]:
    from PIL import Image, ImageOps  # Sets in .npz files work without Pillow.

    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image) if turns else image
        return np.asarray(upright.convert("L" if Image.getmodebase(image.mode) == "L" else "RGB"))
