#!/usr/bin/env python3
"""Carries a reviewed run over retrainings, and holds each step against a fresh run on the same model.

    carry.py PROGRAM WORK MODEL NEXT... -- FLAGS OF AUGMENT

The review is simulated: it rejects every 25th image that asks for a look, and approves the others.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

REJECTED_ONE_IN = 25


def main(program: str, work: Path, models: list[str], flags: list[str]) -> None:
    def run(*words: str | Path) -> Any:
        start = time.monotonic()
        output = subprocess.run([program, *map(str, words), "--json", "-q"], stdout=subprocess.PIPE, check=True).stdout
        return {**json.loads(output), "seconds": time.monotonic() - start}

    def review(folder: Path, report: Any) -> Any:
        asked = [image for image in report["images"] if image["needs_look"]]
        rejected.extend(asked[::REJECTED_ONE_IN])
        marks = (f"{'accept' if at % REJECTED_ONE_IN else 'reject'} {own['file']}" for at, own in enumerate(asked))
        (work / "marks.txt").write_text("\n".join(marks), encoding="utf-8")
        return run("review", folder, "--marks", work / "marks.txt")

    work.mkdir(parents=True, exist_ok=True)
    rejected: list[Any] = []
    folder = work / "carried-0"
    earlier = run("augment", *flags, "--model", models[0], "--out", folder, "--overwrite")
    for step, model in enumerate(models[1:], 1):
        earlier = review(folder, earlier)
        next_folder = work / f"carried-{step}"
        fresh = run("augment", *flags, "--model", model, "--out", work / f"fresh-{step}", "--overwrite")
        carried = run("augment", "--from", folder, "--model", model, "--out", next_folder, "--overwrite")
        approved = {image["file"] for image in earlier["images"] if image["approved"]}
        files = {image["file"] for image in carried["images"]}
        unapproved_seeds = {image["seed"] for image in carried["images"] if not image["approved"]}
        print(
            f"step {step}: {len(approved)} approved, {len(approved - files)} lost,",
            f"{sum('wrong_answer' in image for image in carried['images'])} wrong;",
            f"{sum(own['file'] in files or own['seed'] in unapproved_seeds for own in rejected)} rejected came back",
        )
        for name, report in (("fresh", fresh), ("carried", carried)):
            post, release, gate = (report["scores"][key] for key in ("post_training", "release", "gate"))
            asked = sum(image["needs_look"] for image in report["images"])
            print(
                f"  {name:8}{len(report['images']):4} images, {asked:4} to",
                f"look at; held out {post['held_out_before']:.1%} to {post['held_out_after']:.1%} (random",
                f"{post['random_after']:.1%}, borderline {post['boundary_after']:.1%}), release",
                f"{release['held_out_after']:.1%}, marks {gate['after']:.1%} with {gate['false_alarms']:.1%} false",
                f"alarms, {post['placebos_killed']} placebos, {report['seconds']:.0f} s",
                flush=True,
            )
        earlier, folder = carried, next_folder


if __name__ == "__main__":
    end = sys.argv.index("--")
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:end], sys.argv[end + 1 :])
