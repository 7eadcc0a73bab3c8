"""For researchers: the mutants to attack, the judging of any images, and all kills."""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._program import PathLike, Progress, Setting, call, error_of
from ._results import Report, Score, scores_in
from ._sets import as_array


@dataclass(frozen=True)
class Mutant:
    """A faulty copy of the model that a search may attack."""

    id: str
    family: str
    files: list[Path]
    """ONNX files: one, or for a pre-training mutant one for each of its guides."""
    survives: bool
    """Whether the original tests miss it."""


class Judgement(dict[str, Any]):
    """What `mutaug judge --json` prints."""

    @property
    def scores(self) -> dict[str, Score]:
        """For each family of faults, with the valid images alone."""
        return scores_in(self["scores"])

    @property
    def score(self) -> Score:
        """That of the most realistic family."""
        return next(iter(self.scores.values()))

    @property
    def admissions(self) -> list[str]:
        """For each image: `valid`, `refused`, or `unchecked` if it names no seed."""
        return [image["admission"] for image in self["images"]]


@dataclass(frozen=True)
class KillMatrix:
    """Which images kill which mutants."""

    kills: NDArray[np.bool_]
    """A row for each mutant, and a column for each image."""
    mutant: NDArray[np.str_]
    family: NDArray[np.str_]
    role: NDArray[np.str_]
    before: NDArray[np.str_]
    """The verdict of the original tests. A score counts only `killed` and `survived`."""
    image: NDArray[np.str_]
    is_original: NDArray[np.bool_]


def targeted_mutants(run: PathLike, to: PathLike) -> list[Mutant]:
    """Writes the run's targeted mutants into the folder `to`. The held-out ones stay unseen, for `judge`."""
    _succeed("export", run, {"to": to, "targeted": True}, progress=False)
    targeted = (own for own in Report.read(Path(run))["mutants"] if own["role"] == "targeted")
    files = ((own, sorted(Path(to, own["id"]).glob("*.onnx"))) for own in targeted)
    return [Mutant(own["id"], own["family"], paths, own["before"] == "survived") for own, paths in files if paths]


def judge(
    run: PathLike,
    x: ArrayLike | PathLike,
    y: ArrayLike | None = None,
    *,
    seeds: ArrayLike | None = None,
    progress: Progress = None,
    **settings: Setting,
) -> Judgement:
    """Scores the images `x` with the run's held-out mutants, kill margin, validity gate and controls.

    `x` is an array or the path of a set. `seeds` has the position of the test that each image was made from, whose
    label it gets unless `y` gives one. An image without a seed is unchecked, and is scored apart.
    """
    with tempfile.TemporaryDirectory() as scratch:
        images = _set_of(x, y, seeds, Path(scratch))
        return Judgement(_succeed("judge", run, {**settings, "images": images}, progress))


def kill_matrix(
    run: PathLike,
    x: ArrayLike | PathLike | None = None,
    y: ArrayLike | None = None,
    *,
    seeds: ArrayLike | None = None,
    progress: Progress = None,
    **settings: Setting,
) -> KillMatrix:
    """Runs every mutant on the original tests, and on the run's new images or else on `x`, as `judge` takes it."""
    with tempfile.TemporaryDirectory() as scratch:
        images = None if x is None else _set_of(x, y, seeds, Path(scratch))
        out = Path(scratch, "kills.npz")
        _succeed("matrix", run, {**settings, "images": images, "out": out}, progress)
        with np.load(out) as arrays:
            return KillMatrix(**arrays)


def _set_of(x: Any, y: Any, seeds: Any, folder: Path) -> PathLike:
    if isinstance(x, str | os.PathLike):
        if y is not None or seeds is not None:
            raise TypeError("the images are a path, so the set itself gives their labels and seeds")
        return x
    arrays = {"x": x, "y": y, "seed": seeds}
    given: dict[str, Any] = {key: as_array(array) for key, array in arrays.items() if array is not None}
    np.savez(folder / "images.npz", **given)
    return folder / "images.npz"


def _succeed(command: str, run: PathLike, settings: dict[str, Setting], progress: Progress) -> Any:
    done = call(command, Path(run).absolute(), "--json", settings=settings, progress=progress)
    if done.returncode:
        raise error_of(done)
    return json.loads(done.stdout)
