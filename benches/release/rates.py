#!/usr/bin/env python3
"""Runs the release benchmark on one subject, adds local faults to its versions, and judges them in several ways.

    rates.py PROGRAM --model M.onnx --full FULL.npz --work DIR [THE BENCHMARK'S OTHER FLAGS]

It prints a line of JSON for each kind of version and each judge: `verify` with the model file, with onnxruntime's
top classes, and with `--baseline` on the original tests, and the accuracy on those tests alone.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import local_faults
import numpy as np
import onnx

TOOLS = Path(__file__).resolve().parents[3] / "shared/tools"
sys.path.insert(0, str(TOOLS))

import recheck  # noqa: E402
import release_bench  # noqa: E402


def numbers(text: str) -> Any:
    return np.array(text.split(","), np.float32)


def inputs_of(tests: Path, options: argparse.Namespace) -> tuple[Any, Any]:
    images, labels = recheck.read_set(tests)
    return ((images / options.scale - options.mean) / options.std).transpose(0, 3, 1, 2).astype(np.float32), labels


def local_drops(work: Path, options: argparse.Namespace) -> dict[str, float]:
    """Writes the versions with local faults, and returns the points that each loses on the full set."""
    known = work / "local-drops.json"
    if not known.exists():
        base = onnx.load(work / "base.onnx")
        inputs, labels = inputs_of(options.full, options)
        onnx.save(local_faults.followed_by(base, []), work / "logits.onnx")
        logits = release_bench.outputs(work / "logits.onnx", inputs)
        drops = {}
        for name, steps in local_faults.faults(logits, 2 * options.draw + (options.tests == "random")):
            onnx.save(local_faults.followed_by(base, steps), work / f"{name}.onnx")
            answers = release_bench.outputs(work / f"{name}.onnx", inputs).argmax(1)
            drops[name] = 100 * float(np.mean(logits.argmax(1) == labels) - np.mean(answers == labels))
        known.write_text(json.dumps(drops))
    return dict(json.loads(known.read_text()))


def row_of(verdict: dict[str, Any], drop: float) -> dict[str, Any]:
    estimate = verdict["estimated_drop"]
    points = estimate and [100 * estimate[key] for key in ("low", "value", "high")]
    return {"drop": drop, "failed": verdict["verdict"] == "fail", "passed": verdict["passed"], "estimate": points}


def read_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--full", type=Path, required=True)
    parser.add_argument("--tests", default="easiest")
    parser.add_argument("--draw", type=int, default=0)
    parser.add_argument("--allowed", type=float, default=release_bench.DEFAULT_ALLOWED)
    parser.add_argument("--scale", type=float, default=255)
    parser.add_argument("--mean", type=numbers, default="0")
    parser.add_argument("--std", type=numbers, default="1")
    return parser.parse_known_args()[0]


def run_benchmark(options: argparse.Namespace) -> Path:
    """Returns the folder of its run, which lies beside its versions."""
    subprocess.run([sys.executable, TOOLS / "release_bench.py", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
    return Path(max(options.work.glob("*/run"), key=lambda folder: folder.stat().st_mtime))


def versions(work: Path, options: argparse.Namespace) -> dict[str, dict[str, float]]:
    """For each kind, the points that each version loses."""
    return {"diffuse": json.loads((work / "drops.json").read_text()), "local": local_drops(work, options)}


def main() -> None:
    options = read_options(__doc__)

    def verify(*arguments: str | Path) -> Any:
        command = [options.program, "verify", *arguments, f"--allowed-drop={options.allowed}%", "--json"]
        return json.loads(subprocess.run(command, capture_output=True).stdout)

    run = run_benchmark(options)
    work, answers = run.parent, run.parent / "answers.npy"
    enlarged, _ = inputs_of(run / "tests.npz", options)
    for kind, drops in versions(work, options).items():
        rows = defaultdict(list)
        for name, drop in drops.items():
            model = work / f"{name}.onnx"
            np.save(answers, release_bench.outputs(model, enlarged).argmax(1))
            verdicts = {
                "scores": verify(run, "--model", model),
                "top classes": verify(run, "--predictions", answers),
                "no run": verify("--baseline", work / "base.onnx", "--config", run / "config.toml", "--model", model),
            }
            for judge, verdict in verdicts.items():
                rows[judge].append(row_of(verdict, drop))
                print(kind, name, judge, verdict["verdict"], rows[judge][-1], file=sys.stderr)
            lost = 100 * (verdicts["scores"]["accuracy"]["before"] - verdicts["scores"]["accuracy"]["after"])
            has_failed = lost > options.allowed
            rows["accuracy on the tests"].append({"drop": drop, "failed": has_failed, "estimate": [lost] * 3})
        for judge, own in rows.items():
            print(json.dumps({"versions": kind, "judged_by": judge, **release_bench.summary(own, options.allowed)}))


if __name__ == "__main__":
    main()
