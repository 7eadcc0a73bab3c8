"""Compares the verdicts from 40 photos with the truth on all of them, for some twenty next versions.

python benches/detection/verdicts.py PROGRAM WORK SUBJECT [DRAWS]

The versions' answers and the runs are kept in WORK. docs/detection.md has the method.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
from photos import DETECTION, Photos, mutaug
from subjects import SUBJECTS, Array, Pipeline
from versions import versions

HARMLESS, ALLOWED, HARMFUL = 0.004, 0.01, 0.02
# The rule was chosen on lower seeds.
FIRST_SEED, DRAWS = 200, 30


def answers_of(version: Pipeline, decoded: list[Array], cache: Path) -> list[Array]:
    if not cache.exists():
        session = version.session(threads=1)
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_bytes(pickle.dumps([version.answer(session, photo) for photo in decoded]))
    answers: list[Array] = pickle.loads(cache.read_bytes())
    return answers


def all_answers(old: Pipeline, photos: Photos, work: Path) -> dict[str, list[Array]]:
    decoded = photos.decoded()
    return {
        name: answers_of(version, decoded, work / "answers" / old.name / f"{name}.pickle")
        for name, version in versions(old, decoded, is_detector=bool(photos.instances))
    }


def losses_of(old: Pipeline, photos: Photos, work: Path) -> dict[str, float]:
    """Of each version, on all the photos."""
    cache = work / "answers" / old.name / "measures.json"
    if not cache.exists():
        measures = {name: photos.measure(own) for name, own in all_answers(old, photos, work).items()}
        cache.write_text(json.dumps(measures))
    measures = json.loads(cache.read_text())
    return {name: measures["old"] - own for name, own in measures.items()}


def summary(name: str, truth: Array, estimate: Array, verdict: Array) -> str:
    def share(holds: Array, among: Array) -> str:
        return f"{100 * holds[among].mean():.0f}% of {among.sum()}"

    is_near = (estimate > truth / 2) & (estimate < 2 * truth)
    return (
        f"{name}: losing 2 points passed {share(verdict == 'pass', truth >= HARMFUL)}, "
        f"under 0.4 failed {share(verdict == 'fail', truth < HARMLESS)}, "
        f"within a factor of 2 {share(is_near, truth >= ALLOWED)}, "
        f"undecided {share(verdict == 'undecided', np.isfinite(truth))}"
    )


def main() -> None:
    program, work = Path(sys.argv[1]), Path(sys.argv[2])
    old = SUBJECTS[sys.argv[3]].loaded(DETECTION / "models")
    photos = Photos.of(old, work)
    losses, answers = losses_of(old, photos, work), all_answers(old, photos, work)
    del answers["old"]
    print("The losses are", {name: round(100 * loss, 2) for name, loss in losses.items()})

    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + (int(sys.argv[4]) if sys.argv[4:] else DRAWS)):
        folder = work / "draws" / f"{old.name}-{seed}"
        drawn = photos.draw(seed, folder / "set")
        inputs = ["--model", DETECTION / "models" / f"{old.name}.onnx", *old.flags, "--tests", folder / "set"]
        few = ["--operators", "GF", "--max-mutants", 4, "--placebos", 1]
        if not (folder / "run/report.json").exists():
            mutaug(program, "score", *inputs, *few, "--out", folder / "run")
        for name, own in answers.items():
            result = mutaug(
                program, "verify", folder / "run", "--predictions", photos.write_answers(own, drawn, folder)
            )
            drop, plain = result["estimated_drop"], result["accuracy"]["before"] - result["accuracy"]["after"]
            is_covered = drop["low"] <= losses[name] <= drop["high"]
            rows.append((losses[name], drop["value"], result["verdict"], plain, is_covered))
    truth, estimate, verdict, plain, is_covered = map(np.array, zip(*rows, strict=True))
    print(summary("verify", truth, estimate, verdict), f", interval holds the truth {100 * is_covered.mean():.0f}%")
    print(summary("the measure on the photos alone", truth, plain, np.where(plain > ALLOWED, "fail", "pass")))


if __name__ == "__main__":
    main()
