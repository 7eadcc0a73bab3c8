"""Scores one test set exactly and adaptively, and prints a table row on how well the two agree.

python benches/adaptive.py PROGRAM WORK -- --model M --tests T [FLAG ...]

The exact run is kept in WORK, and is used again if it is there.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any


def score(program: str, out: Path, flags: list[str], scoring: str) -> dict[str, Any]:
    if scoring == "adaptive" or not (out / "report.json").exists():
        only_post_training = ["--no-release", "--graded=0", "--placebos=0"]
        command = [program, "score", *flags, *only_post_training, f"--scoring={scoring}", f"--out={out}"]
        subprocess.run([*command, "--overwrite", "--quiet"], check=True, stdout=subprocess.DEVNULL)
    report: dict[str, Any] = json.loads((out / "report.json").read_text())
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("work", type=Path)
    parser.add_argument("flags", nargs="+")
    arguments = parser.parse_args()
    exact, adaptive = (
        score(arguments.program, arguments.work / scoring, arguments.flags, scoring)
        for scoring in ("exact", "adaptive")
    )
    pairs = [(a["before"], b["before"]) for a, b in zip(exact["mutants"], adaptive["mutants"], strict=True)]
    caught = ("killed", "trivial")
    found = [verdict in caught for truth, verdict in pairs if truth in caught]
    cells = [
        f"{exact['tests']['original']:,}",
        f"{adaptive['scoring']['share_of_pairs']:.0%}",
        f"{sum(truth == verdict for truth, verdict in pairs):,} of {len(pairs):,}",
        f"{sum(found)} of {len(found)}",
    ]
    for figure in ("error_rate", "class_wise_before"):
        truth, estimate = (report["scores"]["post_training"][figure] for report in (exact, adaptive))
        cells.append(f"{estimate:.2%} for {truth:.2%}")
    print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
