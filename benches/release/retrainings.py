#!/usr/bin/env python3
"""Verifies retrainings of the phone subject with its pool, and with the labels that `verify` asks for.

    retrainings.py PROGRAM PHONE RUN WORK

The labels come from pool-labels.csv. The control labels as many photos of the pool, drawn at random, and fails
a version that loses more than the allowed drop on them.
"""

import csv
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import photo_marks
from rates import release_bench

ALLOWED = 3.0
TRAININGS = 10
SHARES_OF_WRONG_LABELS = (0.0, 0.3)
LABELS = 100


def trained(phone: Path, work: Path, share: float, seed: int) -> Path:
    import phone_subject

    path = work / f"{share}-{seed}.onnx"
    if not path.exists():
        phone_subject.train(*phone_subject.read(phone / "train"), path, 100 + seed + int(1000 * share), share)
    return path


def main(program: str, phone: Path, run: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    with open(phone / "pool-labels.csv", encoding="utf-8") as file:
        labels = {row["file"]: row["label"] for row in csv.DictReader(file)}
    truth = sorted((phone / "truth").glob("*/*"))
    inputs = photo_marks.encoded([*truth, *(phone / "pool" / name for name in labels)])
    classes = np.unique([*(photo.parent.name for photo in truth), *labels.values()], return_inverse=True)[1]

    def right(model: Path) -> Any:
        return (release_bench.outputs(model, inputs).argmax(1) == classes).astype(float)

    def verify(model: Path, *flags: str | Path) -> Any:
        command = [program, "verify", run, "--model", model, "--pool", phone / "pool", f"--allowed-drop={ALLOWED}%"]
        command += ["--json", "--label-page", work / "page.html", *flags]
        return json.loads(subprocess.run([*map(str, command)], capture_output=True).stdout)

    before = right(phone / "model.onnx")
    print("| Wrong labels | True loss | Without labels | With them | Measured | Control |\n|--:|--:|---|---|--:|---|")
    for share in SHARES_OF_WRONG_LABELS:
        for seed in range(TRAININGS):
            model = trained(phone, work, share, seed)
            lost = 100 * (before - right(model))
            first = verify(model)
            rows = [f"{name},{labels[name]}\n" for name in first["pool"]["to_label"]]
            (work / "labels.csv").write_text("".join(["file,label\n", *rows]))
            second = verify(model, "--pool-labels", work / "labels.csv")
            drawn = np.random.default_rng(seed).choice(lost[len(truth) :], LABELS, replace=False)
            control = "fail" if drawn.mean() > ALLOWED else "pass"
            loss, measured = lost[: len(truth)].mean(), 100 * second["estimated_drop"]["value"]
            print(
                f"| {share:.0%} | {loss:.1f} | {first['verdict']} | {second['verdict']} | {measured:.1f} | {control} |"
            )


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
