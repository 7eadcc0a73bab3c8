#!/usr/bin/env python3
"""Judges the release benchmark's versions by a run's pass marks, from onnxruntime's top classes alone.

    marks.py PROGRAM --model M.onnx --full FULL.npz --work DIR [THE BENCHMARK'S OTHER FLAGS]

It prints a line of JSON with the run's own `scores.gate`, and one for each kind of version and set of marks. The
controls are the marks that a review leaves: of the graded images alone, and of the original tests alone.
"""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import rates
from rates import release_bench


def meets(marks: dict[str, Any], answers: Any) -> bool:
    return all(np.sum(answers[group["tests"]] == group["labels"]) >= group["min_right"] for group in marks["groups"])


def without(program: str, run: Path, purposes: set[str]) -> Path:
    """A copy of the run, whose images of these purposes are rejected."""
    copy, rejected = run.with_name("control"), run.with_name("rejected.txt")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(run, copy)
    images = json.loads((run / "report.json").read_text())["images"]
    if files := [image["file"] for image in images if image["purpose"] in purposes]:
        rejected.write_text("\n".join(files))
        subprocess.run([program, "review", "-q", copy, "--reject", rejected], stdout=subprocess.DEVNULL, check=True)
    return copy


def main() -> None:
    options = rates.read_options(__doc__)
    run = rates.run_benchmark(options)
    print(json.dumps(json.loads((run / "report.json").read_text())["scores"]["gate"]))
    kinds = rates.versions(run.parent, options)
    for images, dropped in {"all": set(), "graded": {"kill"}, "none": {"kill", "graded"}}.items():
        reviewed = without(options.program, run, dropped)
        marks = json.loads((reviewed / "pass-marks.json").read_text())
        inputs, _ = rates.inputs_of(reviewed / marks["set"], options)
        for kind, drops in kinds.items():
            rows = []
            for name, drop in drops.items():
                answers = release_bench.outputs(run.parent / f"{name}.onnx", inputs).argmax(1)
                rows.append({"drop": drop, "failed": not meets(marks, answers), "estimate": None})
            counts = release_bench.summary(rows, options.allowed)
            wanted = {key: counts[key] for key in ("harmless_failed", "harmful_passed")}
            print(json.dumps({"versions": kind, "new_images": images, **wanted}))


if __name__ == "__main__":
    main()
