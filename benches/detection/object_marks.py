"""Judges some twenty versions of a detector by the pass marks of the runs that augment.py has left in WORK.

python benches/detection/object_marks.py WORK SUBJECT

docs/detection.md has the method.
"""

import json
import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
from photos import DETECTION, ROOT, Photos
from subjects import SUBJECTS, Array, Pipeline
from verdicts import HARMFUL, HARMLESS, losses_of
from versions import versions

is_met = runpy.run_path(str(ROOT / "examples/pytest/test_detection_marks.py"))["is_met"]


def missed_groups(version: Pipeline, run: Path) -> list[str]:
    marks, session = json.loads((run / "pass-marks.json").read_text()), version.session(threads=1)

    def detect(file: str) -> list[tuple[int, Array]]:
        rows = version.answer(session, np.asarray(cv2.imread(str(run / file))))
        return [(row[5], np.r_[row[:2], row[:2] + row[2:4]]) for row in rows if row[4] >= marks["confidence"]]

    found = {file: detect(file) for file in {file for group in marks["groups"] for file in group["files"]}}
    return [group["name"] for group in marks["groups"] if not is_met(group, found)]


def main() -> None:
    work = Path(sys.argv[1])
    old = SUBJECTS[sys.argv[2]].loaded(DETECTION / "models")
    photos = Photos.of(old, work)
    losses = losses_of(old, photos, work)
    runs = sorted(marks.parent for marks in work.glob(f"runs/{old.name}-*/run/pass-marks.json"))
    outcomes = []
    for name, version in versions(old, photos.decoded(), is_detector=True):
        missed = [missed_groups(version, run) for run in runs]
        print(f"{name:20}{100 * losses[name]:6.2f}", missed)
        outcomes += [
            (losses[name], bool(own), any("real" in group for group in own)) for own in missed if name != "old"
        ]
    loss, *fails = map(np.array, zip(*outcomes, strict=True))
    harmful, harmless = loss >= HARMFUL, loss < HARMLESS
    for title, fail in zip(("all marks", "those of the real photos"), fails, strict=True):
        print(
            f"{title}: {(~fail[harmful]).sum()} of {harmful.sum()} harmful versions pass, "
            f"and {fail[harmless].sum()} of {harmless.sum()} harmless ones fail"
        )


if __name__ == "__main__":
    main()
