#!/usr/bin/env python3
"""Does what marks.py does on the flowers or the phone subject, with its pool and at a drop of 2 points.

    photo_marks.py PROGRAM SUBJECT WORK [AUGMENT FLAGS]

The flowers subject's pool is its folder more/, without the labels. The true losses are those on truth/.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import harness
import local_faults
import numpy as np
import onnx
from PIL import Image
from rates import release_bench

ALLOWED = 2.0
RESIZE, CROP = 146, 128
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
CALIBRATION_PHOTOS = 100


def encoded(files: Iterable[Path]) -> Any:
    def framed(file: Path) -> Any:
        photo = Image.open(file).convert("RGB")
        width, height = (side * RESIZE // min(photo.size) for side in photo.size)
        left, top = (round((side - CROP) / 2) for side in (width, height))
        return np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR))[top:, left:][:CROP, :CROP]

    return ((np.stack([framed(file) for file in files]) / 255 - MEAN) / STD).transpose(0, 3, 1, 2).astype(np.float32)


def inputs_of(marks: dict[str, Any], run: Path) -> Any:
    """Positions that are in no group get the first file."""
    files = {test: file for group in marks["groups"] for test, file in zip(group["tests"], group["files"], strict=True)}
    return encoded(run / files.get(test, files[min(files)]) for test in range(max(files) + 1))


def made_versions(subject: Path, inputs: Any, work: Path) -> Iterator[tuple[str, str, onnx.ModelProto]]:
    base = onnx.load(subject / "model.onnx")
    if (subject / "versions").exists():
        files = sorted(file for file in (subject / "versions").iterdir() if not file.stem.startswith("retrained"))
        yield from (("diffuse", file.stem, onnx.load(file)) for file in files)
    else:
        usual = release_bench.next_versions.usual(base, inputs[:: len(inputs) // CALIBRATION_PHOTOS], work)
        yield from (("diffuse", name, version) for name, version in usual)
    for name, steps in local_faults.faults(release_bench.outputs(subject / "model.onnx", inputs), 1):
        yield "local", name, local_faults.followed_by(base, steps)


def versions(subject: Path, work: Path) -> list[harness.Version]:
    known = work / "drops.json"
    if not known.exists():
        photos = sorted((subject / "truth").glob("*/*"))
        inputs, labels = encoded(photos), np.unique([photo.parent.name for photo in photos], return_inverse=True)[1]

        def accuracy(model: Path) -> float:
            return 100 * float(np.mean(release_bench.outputs(model, inputs).argmax(1) == labels))

        before, drops = accuracy(subject / "model.onnx"), []
        for kind, name, version in made_versions(subject, inputs, work):
            onnx.save(version, work / f"{name}.onnx")
            drops.append((kind, name, before - accuracy(work / f"{name}.onnx")))
        known.write_text(json.dumps(drops))
    return [(kind, work / f"{name}.onnx", drop) for kind, name, drop in json.loads(known.read_text())]


def main(program: str, subject: Path, work: Path, flags: list[str]) -> None:
    work.mkdir(parents=True, exist_ok=True)
    pool, run = subject / "pool", work / "run"
    if not pool.exists():
        pool = work / "pool"
        pool.mkdir(exist_ok=True)
        for photo in (subject / "more").glob("*/*"):
            shutil.copy(photo, pool)
    command = [program, "augment", "-q", "--config", subject / "mutaug.toml", "--pool", pool, "--out", run, *flags]
    subprocess.run([*map(str, command), f"--allowed-drop={ALLOWED}%", "--overwrite"], stdout=sys.stderr, check=True)
    harness.judge(program, run, versions(subject, work), inputs_of, ALLOWED, pool)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
