#!/usr/bin/env python3
"""Times what a pool adds to a run on the phone subject, apart from its mutants, beside one pass of onnxruntime.

    pool_cost.py PROGRAM PHONE WORK

The larger pool repeats the first with other crops. The runs have two mutants, and make no images of their own.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import photo_marks
from PIL import Image

SIZES = (1000, 10_000)
REPEATS = 3
BATCH = 32
LEAN = "--max-mutants=2 --no-release --placebos=0 --max-new=0 --allowed-drop=2% --overwrite -q"


def make_pool(photos: list[Path], size: int, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(size):
        cut, which = divmod(number, SIZES[0])
        if not (path := folder / f"{number}.jpg").exists():
            with Image.open(photos[which]) as photo:
                photo.crop((2 * cut, cut, *photo.size)).save(path, quality=90)
    return folder


def seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(REPEATS))


def run_seconds_and_megabytes(command: list[str]) -> tuple[float, float]:
    peaks = []

    def run() -> None:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        peaks.append(usage.ru_maxrss / 1024)

    return seconds(run), max(peaks)


def peer_seconds(model: Path, pool: Path) -> tuple[float, float]:
    """With Pillow's reading and resizing, and without."""
    session, files = onnxruntime.InferenceSession(model), sorted(pool.iterdir())
    batches = [files[first : first + BATCH] for first in range(0, len(files), BATCH)]
    whole = seconds(lambda: [session.run(None, {"image": photo_marks.encoded(batch)}) for batch in batches])
    inputs = photo_marks.encoded(batches[0])
    return whole, seconds(lambda: [session.run(None, {"image": inputs[: len(batch)]}) for batch in batches])


def main(program: str, phone: Path, work: Path) -> None:
    pools = [make_pool(sorted((phone / "pool").iterdir()), size, work / str(size)) for size in SIZES]
    command = [program, "augment", f"--config={phone}/mutaug.toml", f"--out={work}/run", *LEAN.split()]
    base, _ = run_seconds_and_megabytes(command)
    runs = [run_seconds_and_megabytes([*command, f"--pool={pool}"]) for pool in pools]
    print("| Photos | Added seconds | Peak MB | onnxruntime with Pillow | onnxruntime alone |\n|--:|--:|--:|--:|--:|")
    for size, pool, (total, megabytes) in zip(SIZES, pools, runs, strict=True):
        whole, alone = peer_seconds(phone / "model.onnx", pool)
        print(f"| {size:,} | {total - base:.1f} | {megabytes:.0f} | {whole:.1f} | {alone:.1f} |")


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
