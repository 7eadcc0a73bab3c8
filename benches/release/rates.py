#!/usr/bin/env python3
"""Runs the release benchmark on one subject, and judges the same run in two more ways.

    rates.py PROGRAM --model M.onnx --full FULL.npz --work DIR [THE BENCHMARK'S OTHER FLAGS]

It prints a line of JSON for `verify` with the model file, one for `verify` with onnxruntime's top classes, and one for
the original tests alone, which fail a version if their own accuracy falls by more than is allowed.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

TOOLS = Path(__file__).resolve().parents[3] / "shared/tools"
sys.path.insert(0, str(TOOLS))

import release_bench  # noqa: E402


def numbers(text: str) -> Any:
    return np.array(text.split(","), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--allowed", type=float, default=release_bench.DEFAULT_ALLOWED)
    parser.add_argument("--scale", type=float, default=255)
    parser.add_argument("--mean", type=numbers, default="0")
    parser.add_argument("--std", type=numbers, default="1")
    options, _ = parser.parse_known_args()

    command = [sys.executable, str(TOOLS / "release_bench.py"), *sys.argv[1:]]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    print(*lines[:-1], sep="\n", file=sys.stderr)
    print(json.dumps({"judged_by": "scores", **json.loads(lines[-1])}))

    run = max(options.work.glob("*/run"), key=lambda folder: folder.stat().st_mtime)
    with np.load(run / "tests.npz") as tests:
        images = tests["x"].reshape(*tests["x"].shape[:3], -1)
    inputs = ((images / options.scale - options.mean) / options.std).transpose(0, 3, 1, 2).astype(np.float32)
    answers = run.parent / "answers.npy"
    by_classes, by_originals = [], []
    for name, drop in json.loads((run.parent / "drops.json").read_text()).items():
        np.save(answers, release_bench.outputs(run.parent / f"{name}.onnx", inputs).argmax(1))
        flags = [f"--predictions={answers}", f"--allowed-drop={options.allowed}%", "--json"]
        verdict = json.loads(subprocess.run([options.program, "verify", run, *flags], capture_output=True).stdout)
        estimate = [100 * verdict["estimated_drop"][key] for key in ("low", "value", "high")]
        by_classes.append({"drop": drop, "failed": not verdict["passed"], "estimate": estimate})
        originals = verdict["changes"][0]
        lost = 100 * (originals["broken"] - originals["fixed"]) / originals["tests"]
        by_originals.append({"drop": drop, "failed": lost > options.allowed, "estimate": [lost] * 3})
    for name, rows in (("top classes", by_classes), ("original tests", by_originals)):
        print(json.dumps({"judged_by": name, **release_bench.summary(rows, options.allowed)}))


if __name__ == "__main__":
    main()
