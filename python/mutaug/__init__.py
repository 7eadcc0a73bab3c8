"""Finds the faults that an image model's tests miss, and generates tests that catch them.

    result = mutaug.augment("model.onnx", x, y, max_new=50)
    result.x, result.y, result.report["scores"]

This runs the `mutaug` program. Each keyword is one of its flags, with `_` for `-`.
"""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["Augmented", "MutaugError", "augment", "program", "score"]

PathLike = str | os.PathLike[str]
Setting = bool | int | float | PathLike | Sequence[float] | Sequence[str] | None

# A run that misses `min_score` exits with 1, and is written all the same.
_EXIT_CODES_WITH_A_RUN = (0, 1)


class MutaugError(RuntimeError):
    """The program failed. `exit_code` is 1 for a missed `min_score`, 2 for bad input and 3 for a model near chance."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message, exit_code)
        self.exit_code = exit_code

    def __str__(self) -> str:
        return str(self.args[0])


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


def program() -> Path:
    """The program that the variable MUTAUG names, or else the one that came with this package, or else PATH's."""
    try:
        installed = [file.locate() for file in metadata.files("mutaug") or [] if file.name in ("mutaug", "mutaug.exe")]
    except metadata.PackageNotFoundError:
        installed = []
    for path in [os.environ.get("MUTAUG"), *installed, shutil.which("mutaug")]:
        if path:
            return Path(path).resolve()
    raise FileNotFoundError("the mutaug program is not installed; `pip install` the wheel, or set MUTAUG")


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
    flags = _flags({**settings, "model": model, "tests": inputs / "tests.npz", "out": run})
    done = subprocess.run([program(), command, "--json", "--quiet", *flags], capture_output=True, encoding="utf-8")
    if done.returncode not in _EXIT_CODES_WITH_A_RUN:
        shutil.rmtree(inputs)
        with contextlib.suppress(OSError):  # It stays if it holds the inputs of an earlier call.
            parent.rmdir()
    if done.returncode:
        raise MutaugError(done.stderr.strip().removeprefix("mutaug: "), done.returncode)
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def _flags(settings: dict[str, Setting]) -> list[str]:
    flags = []
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, list | tuple | np.ndarray):
            flags.append(f"{flag}={','.join(map(str, value))}")
        elif isinstance(value, os.PathLike):
            flags.append(f"{flag}={os.fspath(value)}")
        elif value is not None and value is not False:
            flags.append(f"{flag}={value}")
    return flags
