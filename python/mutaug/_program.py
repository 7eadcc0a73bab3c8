"""Finds and runs the `mutaug` program."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import numpy as np

PathLike = str | os.PathLike[str]
Setting = bool | int | float | PathLike | Sequence[float] | Sequence[str] | None


class MutaugError(RuntimeError):
    """The program failed. `exit_code` is 1 for a missed `min_score`, 2 for bad input and 3 for a model near chance."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message, exit_code)
        self.exit_code = exit_code

    def __str__(self) -> str:
        return str(self.args[0])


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


def call(*words: PathLike, settings: dict[str, Setting]) -> subprocess.CompletedProcess[str]:
    command = [program(), *words, "--quiet", *_flags(settings)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def error_of(done: subprocess.CompletedProcess[str]) -> MutaugError:
    return MutaugError(done.stderr.strip().removeprefix("mutaug: "), done.returncode)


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
