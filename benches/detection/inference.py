"""Times one pass of each model in mutaug and in onnxruntime, by turns.

python benches/detection/inference.py ENGINE WORK

ENGINE is the program that `cargo bench --no-run` names. docs/detection.md has the method.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from photos import DETECTION, Photos
from subjects import SUBJECTS, Pipeline

ROUNDS = 5
PHOTOS = 32
QUANTISED = Pipeline("yolov8n_int8", (640, 640), (), is_bgr=False, pad=114)


def main() -> None:
    engine, work = Path(sys.argv[1]), Path(sys.argv[2])
    for subject in (*SUBJECTS.values(), QUANTISED):
        photos, folder = Photos.of(subject, work), work / "timed" / subject.name
        photos.draw(0, folder, PHOTOS)
        session = subject.loaded(DETECTION / "models").session()
        feed = {session.get_inputs()[0].name: subject.prepare(np.zeros((*subject.size, 3), np.uint8))}
        model = DETECTION / "models" / f"{subject.name}.onnx"
        command = [str(own) for own in (engine, "inference", "--model", model, *subject.flags, "--tests", folder)]
        seconds = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            for _ in range(PHOTOS):
                session.run(None, feed)
            seconds.append([time.perf_counter() - start, float(subprocess.check_output(command))])
        peer, own = 1000 * np.min(seconds, 0) / PHOTOS
        print(f"{subject.name}: {own:.1f} ms, and onnxruntime {peer:.1f}")


if __name__ == "__main__":
    main()
