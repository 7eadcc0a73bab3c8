"""The functions that run a model on its tests, and the review of a run."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ._models import Model, export, is_module, model_file, sides
from ._program import PathLike, Progress, Setting, call, error_of
from ._results import Augmented, Check, NewImage, Report
from ._sets import Tests, is_arrays, settings_for_tests

# A run that misses `min_score` exits with 1, and is written all the same.
_EXIT_CODES_WITH_A_RUN = (0, 1)


@overload
def augment(
    model: Model,
    x: ArrayLike,
    y: ArrayLike,
    *,
    out: PathLike | None = ...,
    progress: Progress = ...,
    **settings: Setting,
) -> Augmented: ...
@overload
def augment(
    model: Model, x: Tests | None = ..., y: None = ..., *, out: PathLike, progress: Progress = ..., **settings: Setting
) -> Report: ...
def augment(
    model: Model,
    x: Any = None,
    y: Any = None,
    *,
    out: PathLike | None = None,
    progress: Progress = None,
    **settings: Setting,
) -> Augmented | Report:
    """Generates tests for a model: a torch module, or ONNX as a path or as bytes.

    The tests are the arrays `x` and `y`, or `x` alone is a path, a torch Dataset or a Hugging Face dataset. Arrays come
    back enlarged. Any other set is enlarged in the run folder `out`, and the result is the report.

    `from_run` is an earlier run, whose settings and reviews are carried over. So are its tests, without `x`.

    What had to be written for the program is kept beside `out`, in a folder with `-inputs` after its name. `progress`
    is True, False or a function that gets each line. By default it shows in terminals and notebooks.
    """
    if out is None and not is_arrays(x, y):
        raise TypeError('the enlarged set is written to a run folder, so give one, like out="run"')
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(out or Path(scratch, "run"))
        report = _run("augment", model, x, y, run, progress, settings)
        if not is_arrays(x, y):
            return report
        with np.load(run / report["tests"]["path"]) as enlarged:
            return Augmented(enlarged["x"], enlarged["y"], report if out else report.detached())


def score(
    model: Model,
    x: ArrayLike | Tests,
    y: ArrayLike | None = None,
    *,
    out: PathLike | None = None,
    progress: Progress = None,
    **settings: Setting,
) -> Report:
    """Finds the mutants that the tests miss. It takes the model and the tests as `augment` does."""
    with tempfile.TemporaryDirectory() as scratch:
        report = _run("score", model, x, y, Path(out or Path(scratch, "run")), progress, settings)
        return report if out else report.detached()


def check(model: Model, x: ArrayLike | Tests, y: ArrayLike | None = None, **settings: Setting) -> Check:
    """Runs the model on the tests as `augment` would, so that you can compare the accuracy with your own."""
    with tempfile.TemporaryDirectory() as scratch:
        done = call("check", "--json", settings=_with_inputs(model, x, y, Path(scratch), settings))
    if done.returncode:
        raise error_of(done)
    return Check(json.loads(done.stdout))


def review(
    run: PathLike,
    reject: Iterable[str | NewImage] | PathLike = (),
    *,
    accept: Iterable[str | NewImage] | PathLike = (),
    pool_labels: PathLike | None = None,
    undo: bool = False,
) -> Report:
    """Drops or approves generated images, or labels those from a pool, and rewrites the run's set, scores and report.

    `reject` and `accept` hold images or their names, or are the path of a list, such as the one that report.html saves.
    `pool_labels` is the path of a table with the columns `file` and `label`. `undo=True` takes back the last review.
    """
    report = Report.read(Path(run))
    with tempfile.TemporaryDirectory() as scratch:
        settings: dict[str, Setting] = {"pool_labels": pool_labels, "undo": undo or None}
        for mark, images in (("reject", reject), ("accept", accept)):
            settings[mark] = (
                images if isinstance(images, str | os.PathLike) else _write_list(images, Path(scratch, mark))
            )
        if not any(settings.values()):
            return report
        done = call("review", Path(run).absolute(), settings=settings)
    if done.returncode:
        raise error_of(done)
    return Report.read(Path(run))


def _write_list(images: Iterable[str | NewImage], listing: Path) -> Path | None:
    names = []
    for image in images:
        if not isinstance(image, str | os.PathLike | NewImage):
            raise TypeError(
                f"{listing.name} takes file names or items of report.images, and got {type(image).__name__}"
            )
        names.append(image.file if isinstance(image, NewImage) else os.fspath(image))
    if not names:
        return None
    listing.write_text("\n".join(names), encoding="utf-8")
    return listing


def _with_inputs(model: Model, x: Any, y: Any, folder: Path, settings: dict[str, Setting]) -> dict[str, Setting]:
    """Writes what is not a file yet into the folder, and returns the settings that name it all."""
    settings = dict(settings)
    image_size, earlier = settings.pop("image_size", None), settings.pop("from_run", None)
    if x is not None or earlier is None:
        settings = settings_for_tests(x, y, folder, settings)
    if earlier is not None and is_module(model):
        height, width, channels = Report.read(str(earlier))["model"]["image_size"]
        model = export(model, [(1, channels, *sides(image_size or settings.get("crop") or (height, width)))], folder)
    return {**settings, "from": earlier, "model": model_file(model, folder, settings, image_size)}


def _run(
    command: str, model: Model, x: Any, y: Any, run: Path, progress: Progress, settings: dict[str, Setting]
) -> Report:
    # A folder of their own for each call: `review` and `export` need the inputs of an earlier run unchanged.
    parent = run.resolve().with_name(f"{run.resolve().name}-inputs")
    parent.mkdir(parents=True, exist_ok=True)
    inputs = Path(tempfile.mkdtemp(dir=parent))
    has_run = False
    try:
        settings = {**_with_inputs(model, x, y, inputs, settings), "out": run}
        done = call(command, "--json", settings=settings, progress=progress)
        has_run = done.returncode in _EXIT_CODES_WITH_A_RUN
    finally:
        if not has_run or not any(inputs.iterdir()):
            shutil.rmtree(inputs)
            with contextlib.suppress(OSError):  # It stays if it holds the inputs of an earlier call.
                parent.rmdir()
    if done.returncode:
        raise error_of(done)
    report = Report(json.loads(done.stdout))
    report.folder = run.absolute()
    return report
