"""Finds the faults that an image model's tests miss, and generates tests that catch them.

    result = mutaug.augment("model.onnx", x, y, out="run")
    result.x, result.y, result.report["scores"]
    assert mutaug.verify("run", predict)

This runs the `mutaug` program. Each keyword is one of its flags, with `_` for `-`.
"""

import contextlib
import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._program import MutaugError, PathLike, Setting, call, error_of, program
from ._verify import Verdict, verify

__all__ = ["Augmented", "MutaugError", "Verdict", "augment", "program", "score", "verify"]

# A run that misses `min_score` exits with 1, and is written all the same.
_EXIT_CODES_WITH_A_RUN = (0, 1)


@dataclass(frozen=True)
class Augmented:
    """The enlarged set, in the shape and type of the arrays given, and the contents of report.json."""

    x: NDArray[Any]
    y: NDArray[Any]
    report: dict[str, Any]

    @property
    def new_x(self) -> NDArray[Any]:
        """Only the generated images, which follow the originals."""
        return self.x[self.report["tests"]["original"] :]

    @property
    def new_y(self) -> NDArray[Any]:
        """Their labels."""
        return self.y[self.report["tests"]["original"] :]


def augment(
    model: PathLike | bytes, x: ArrayLike, y: ArrayLike, *, out: PathLike | None = None, **settings: Setting
) -> Augmented:
    """Generates tests for an ONNX model, given as a path or as bytes.

    With `out`, the run folder is kept there, and the arrays beside it in a folder with `-inputs` after its name.
    """
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(out or Path(scratch, "run"))
        report = _run("augment", model, x, y, run, settings)
        with np.load(run / report["tests"]["path"]) as enlarged:
            return Augmented(enlarged["x"], enlarged["y"], report)


def score(
    model: PathLike | bytes, x: ArrayLike, y: ArrayLike, *, out: PathLike | None = None, **settings: Setting
) -> dict[str, Any]:
    """Finds the mutants that the tests miss, and returns the contents of report.json."""
    with tempfile.TemporaryDirectory() as scratch:
        return _run("score", model, x, y, Path(out or Path(scratch, "run")), settings)


def _run(
    command: str, model: PathLike | bytes, x: ArrayLike, y: ArrayLike, run: Path, settings: dict[str, Setting]
) -> dict[str, Any]:
    # A folder of their own for each call: `review` and `export` need the inputs of an earlier run unchanged.
    parent = run.resolve().with_name(f"{run.resolve().name}-inputs")
    parent.mkdir(parents=True, exist_ok=True)
    inputs = Path(tempfile.mkdtemp(dir=parent))
    np.savez(inputs / "tests.npz", x=np.asarray(x), y=np.asarray(y))
    if isinstance(model, bytes):
        (inputs / "model.onnx").write_bytes(model)
        model = inputs / "model.onnx"
    done = call(command, "--json", settings={**settings, "model": model, "tests": inputs / "tests.npz", "out": run})
    if done.returncode not in _EXIT_CODES_WITH_A_RUN:
        shutil.rmtree(inputs)
        with contextlib.suppress(OSError):  # It stays if it holds the inputs of an earlier call.
            parent.rmdir()
    if done.returncode:
        raise error_of(done)
    report: dict[str, Any] = json.loads(done.stdout)
    return report
