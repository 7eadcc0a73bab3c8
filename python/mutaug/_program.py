"""Finds and runs the `mutaug` program."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

PathLike = str | os.PathLike[str]
Setting = bool | int | float | PathLike | Sequence[float] | Sequence[str] | Mapping[str, float | str] | None
Progress = bool | Callable[[str], object] | None

_ERROR_START = "mutaug: "


class MutaugError(RuntimeError):
    """The program failed. `exit_code` is 1 for a missed `min_score`, 2 for bad input and 3 for a wrong set-up."""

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
    # `pip install --target` moves the program, and still lists its old place.
    installed = [file for file in installed if Path(file).is_file()]
    for path in [os.environ.get("MUTAUG"), *installed, shutil.which("mutaug")]:
        if path:
            return Path(path).resolve()
    raise FileNotFoundError("the mutaug program is not installed; `pip install` the wheel, or set MUTAUG")


def call(
    *words: PathLike, settings: dict[str, Setting], progress: Progress = False
) -> subprocess.CompletedProcess[str]:
    show = _progress_function(progress)
    command = [program(), *words, *_flags({**settings, "quiet": show is None or None})]
    lines = []
    with tempfile.TemporaryFile() as stdout:
        with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8") as process:
            try:
                for line in process.stderr or ():
                    lines.append(line)
                    if show and not line.startswith(_ERROR_START):
                        show(line.rstrip())
            except BaseException:
                # A notebook interrupts Python alone. The program stops at once, and can resume.
                process.terminate()
                raise
        stdout.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, stdout.read().decode(), "".join(lines))


def dataset(command: str, *paths: Path, **settings: Setting) -> Any:
    done = call("dataset", command, *(path.absolute() for path in paths), settings={**settings, "json": True})
    if done.returncode:
        raise error_of(done)
    return json.loads(done.stdout)


def error_of(done: subprocess.CompletedProcess[str]) -> MutaugError:
    # Lines of progress may come first.
    message = f"\n{done.stderr}".rpartition(f"\n{_ERROR_START}")[-1]
    return MutaugError(message.strip(), done.returncode)


def _progress_function(progress: Progress) -> Callable[[str], object] | None:
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if progress is True:
        return lambda line: print(line, file=sys.stderr, flush=True)
    if progress is not False and not callable(progress):
        raise TypeError(f"progress must be True, False or a function, and is {type(progress).__name__}")
    return progress or None


def _flags(settings: dict[str, Setting]) -> list[str]:
    flags = []
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool):
            flags.append(flag if value else f"{flag}=false")
        elif isinstance(value, Mapping):
            flags.extend(f"{flag}={key}={item}" for key, item in value.items())
        elif isinstance(value, list | tuple | np.ndarray):
            separator = "x" if name in ("resize", "crop") else ","
            flags.append(f"{flag}={separator.join(map(str, value))}")
        elif isinstance(value, os.PathLike):
            flags.append(f"{flag}={os.fspath(value)}")
        elif value is not None:
            flags.append(f"{flag}={value}")
    return flags
