"""Runs `augment` on 40 photos, has onnxruntime confirm the kills, and times a loop over the same mutants.

python benches/detection/augment.py PROGRAM WORK SUBJECT [SEED]

docs/detection.md has the method.
"""

import json
import resource
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from photos import DETECTION, Photos, mutaug
from subjects import DECODERS, SUBJECTS, Array, Pipeline

# The loop's cost is the same for each mutant, so it runs a few and its time is scaled up.
TIMED_MUTANTS = 6
SCORING_ENDS_AT = "Searching"
SHARE_OF_PIXELS = 0.001


def overlaps(box: Array, others: Array) -> Array:
    shared = (np.minimum(others[:, 2:], box[2:]) - np.maximum(others[:, :2], box[:2])).clip(0).prod(1)
    return np.asarray(shared / (np.prod(box[2:] - box[:2]) + (others[:, 2:] - others[:, :2]).prod(1) - shared))


def spoils_objects(subject: Pipeline, outputs: list[Array], photo: Array, objects: list[tuple[Array, int]]) -> bool:
    """Whether the second output misses an object that the first finds, or has a detection that it lacks."""
    found = []
    for output in outputs:
        corners, scores = subject.candidates(output, photo)
        is_sure = scores.max(1) > subject.confidence
        found.append((corners[is_sure], scores[is_sure].argmax(1)))

    def has(side: int, box: Array, kind: int, overlap: float) -> bool:
        return bool(((overlaps(box, found[side][0]) >= overlap) & (found[side][1] == kind)).any())

    is_lost = any(has(0, box, kind, 0.5) and not has(1, box, kind, 0.5) for box, kind in objects)
    return is_lost or any(not has(0, box, kind, 0.25) for box, kind in zip(*found[1], strict=True))


def spoils_pixels(subject: Pipeline, outputs: list[Array], photo: Array, label: Array) -> bool:
    before, after = (subject.mask(output, photo) == label for output in outputs)
    return bool((before & ~after).mean() > SHARE_OF_PIXELS)


def confirmed(subject: Pipeline, run: Path, report: dict[str, Any], mutants: Path) -> list[bool]:
    """For each mutant of the model that only new images kill, whether its first killer does so in onnxruntime."""
    listed = json.loads((run / "tests/instances.json").read_text()) if subject.name in DECODERS else {}
    new_files = sorted((run / "tests/images").glob("mutaug-*"))
    session, outcomes = subject.session(), []
    for mutant in report["mutants"]:
        path = mutants / mutant["id"] / "0.onnx"
        if (mutant["before"], mutant["after"]) != ("survived", "killed") or mutant["layer"] in ("input", "output"):
            continue
        file = new_files[mutant["first_killer"]]
        photo = np.asarray(cv2.imread(str(file)))
        faulty = replace(subject, model=path.read_bytes()).session()
        outputs = [subject.output(own, photo) for own in (session, faulty)]
        if not listed:
            label = np.asarray(cv2.imread(str(run / "tests/masks" / file.name), 0))
            outcomes.append(spoils_pixels(subject, outputs, photo, label))
            continue
        image = next(own["id"] for own in listed["images"] if own["file_name"] == file.name)
        ids = sorted(category["id"] for category in listed["categories"])
        own = [box for box in listed["annotations"] if box["image_id"] == image and not box["iscrowd"]]
        corners = [np.cumsum(np.reshape(box["bbox"], (2, 2)), 0).ravel() for box in own]
        objects = [(box, ids.index(entry["category_id"])) for box, entry in zip(corners, own, strict=True)]
        outcomes.append(spoils_objects(subject, outputs, photo, objects))
    return outcomes


def seconds_per_mutant(subject: Pipeline, files: list[Path], tests: list[Array]) -> float:
    """To load one and run it on the tests, which are prepared once. Its outputs are not even decoded."""
    inputs = [subject.prepare(photo) for photo in tests]
    start = time.perf_counter()
    for file in files:
        session = replace(subject, model=file.read_bytes()).session()
        for batch in inputs:
            session.run(None, {session.get_inputs()[0].name: batch})
    return (time.perf_counter() - start) / len(files)


def main() -> None:
    program, work = Path(sys.argv[1]), Path(sys.argv[2])
    subject = SUBJECTS[sys.argv[3]].loaded(DETECTION / "models")
    seed = int(sys.argv[4]) if sys.argv[4:] else 0
    folder, photos = work / "runs" / f"{subject.name}-{seed}", Photos.of(subject, work)
    rows = photos.draw(seed, folder / "set")
    inputs = ["--model", DETECTION / "models" / f"{subject.name}.onnx", *subject.flags, "--tests", folder / "set"]
    report = mutaug(program, "augment", *inputs, "--out", folder / "run")
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"{len(report['images'])} images, a kill margin of {report['kill_margin']:.2f}, {gigabytes:.1f} GB")
    for family in ("post_training", "release"):
        names = ("held_out_before", "held_out_after", "random_after", "boundary_after", "placebos_killed")
        print(family, {name: round(report["scores"][family][name], 3) for name in names})

    mutaug(program, "export", folder / "run", "--to", folder / "mutants")
    outcomes = confirmed(subject, folder / "run", report, folder / "mutants")
    print(f"onnxruntime confirms {sum(outcomes)} of {len(outcomes)} kills")
    stages = [timing["stage"] for timing in report["timings"]]
    seconds = [timing["seconds"] for timing in report["timings"]]
    files = sorted((folder / "mutants").glob("*/0.onnx"))
    tests = [np.asarray(cv2.imread(str(photos.files[row]))) for row in rows]
    loop = len(report["mutants"]) * seconds_per_mutant(subject, files[:: len(files) // TIMED_MUTANTS], tests)
    scoring = sum(seconds[: stages.index(SCORING_ENDS_AT)])
    print(f"scoring {scoring:.0f} s, augment {sum(seconds):.0f} s, the loop over {len(report['mutants'])} {loop:.0f} s")


if __name__ == "__main__":
    main()
