#!/usr/bin/env python3
"""Verifies every version of the phone subject, at the smallest drop that the run can resolve.

phone.py PHONE RUN
"""

import json
import sys
from pathlib import Path

import mutaug


def main(phone: Path, run: Path) -> None:
    losses = json.loads((phone / "losses.json").read_text())["losses"]
    drop = mutaug.Report.read(run)["harm"]["smallest_drop"]
    print(
        f"The allowed drop is {drop:.1%}.\n\n| Version | True loss | Verdict | Estimate | With no run | Tests alone |"
    )
    print("|---|--:|---|--:|---|--:|")
    for name, loss in sorted(losses.items(), key=lambda item: item[1]):
        version = phone / f"versions/{name}.onnx"
        verdict = mutaug.verify(run, version, allowed_drop=drop)
        alone = mutaug.verify(
            None,
            version,
            allowed_drop=drop,
            baseline=phone / "model.onnx",
            tests=phone / "test",
            config=phone / "mutaug.toml",
        )
        estimate = 100 * (verdict.estimated_drop or {}).get("value", float("nan"))
        on_tests = 100 * (verdict.report["accuracy"]["before"] - verdict.report["accuracy"]["after"])
        print(f"| {name} | {loss:.1f} | {verdict.verdict} | {estimate:.1f} | {alone.verdict} | {on_tests:.1f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
