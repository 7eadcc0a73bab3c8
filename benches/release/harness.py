"""Holds a run's pass marks, and with a pool its estimates, against what versions really lose.

It prints a line of JSON with the run's own `scores.gate`, and one for each kind of version and judge. The controls are
the marks that a review leaves: of the images that owe nothing to mutants, and of the original tests alone.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rates
from rates import release_bench

# Its kind, its file, and the points that it loses.
Version = tuple[str, Path, float]
FACTOR = 1.5
KEPT: dict[str, Callable[[dict[str, Any]], bool]] = {
    "all images": lambda _: True,
    "unaimed images": lambda image: bool(image["purpose"] == "graded" or image.get("loss")),
    "original tests": lambda _: False,
}


def meets(marks: dict[str, Any], answers: Any) -> bool:
    return all(np.sum(answers[group["tests"]] == group["labels"]) >= group["min_right"] for group in marks["groups"])


def reviewed(program: str, run: Path, is_kept: Callable[[dict[str, Any]], bool]) -> Path:
    """A copy of the run, whose other images are rejected."""
    copy, rejected = run.with_name("control"), run.with_name("rejected.txt")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(run, copy)
    report = json.loads((run / "report.json").read_text())
    images = report["images"] + report.get("pool", {}).get("checks", [])
    if files := [image["file"] for image in images if not is_kept(image)]:
        rejected.write_text("\n".join(files))
        subprocess.run([program, "review", "-q", copy, "--reject", rejected], stdout=subprocess.DEVNULL, check=True)
    return copy


def print_rates(judged_by: str, versions: list[Version], rows: list[dict[str, Any]], allowed: float) -> None:
    for kind in sorted({kind for kind, *_ in versions}):
        own = [row for row, version in zip(rows, versions, strict=True) if version[0] == kind]
        counts = release_bench.summary(own, allowed)
        wanted = {key: counts[key] for key in ("harmless_failed", "harmless_passed", "harmful_passed")}
        harmful = [row for row in own if row["estimate"] and row["drop"] >= release_bench.HARMFUL * allowed]
        if harmful:
            close = sum(1 / FACTOR <= row["estimate"][1] / row["drop"] <= FACTOR for row in harmful)
            wanted["harmful_within_1.5x"] = [int(close), len(harmful)]
        print(json.dumps({"versions": kind, "judged_by": judged_by, **wanted}), flush=True)


def judge(
    program: str,
    run: Path,
    versions: list[Version],
    inputs_of: Callable[[dict[str, Any], Path], Any],
    allowed: float,
    pool: Path | None,
) -> None:
    """`inputs_of` gives the model's input for the set of some pass marks in a run folder."""
    versions = [(kind, model, float(drop)) for kind, model, drop in versions]
    print(json.dumps(json.loads((run / "report.json").read_text())["scores"]["gate"]))
    for name, is_kept in KEPT.items():
        copy = reviewed(program, run, is_kept)
        marks = json.loads((copy / "pass-marks.json").read_text())
        inputs = inputs_of(marks, copy)
        rows = []
        for _, model, drop in versions:
            answers = release_bench.outputs(model, inputs).argmax(1)
            rows.append({"drop": drop, "failed": not meets(marks, answers), "estimate": None})
            print(name, model.stem, rows[-1], file=sys.stderr)
        print_rates(f"marks of the {name}", versions, rows, allowed)
    for name, flags in {"verify": [], "verify --pool": ["--pool", str(pool)]}.items() if pool else ():
        rows = []
        for _, model, drop in versions:
            command = [program, "verify", run, "--model", model, "--json", "--label-page", run.with_name("page.html")]
            verdict = json.loads(subprocess.run([*map(str, command), *flags], capture_output=True).stdout)
            rows.append(rates.row_of(verdict, drop))
            print(name, model.stem, rows[-1], file=sys.stderr)
        print_rates(name, versions, rows, allowed)
