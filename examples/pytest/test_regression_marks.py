"""A regressor's release check without mutaug: RUN=run NEXT_MODEL=next.onnx pytest test_regression_marks.py"""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime


def test_the_next_model_meets_the_pass_marks() -> None:
    run, model = Path(os.environ["RUN"]), onnxruntime.InferenceSession(os.environ["NEXT_MODEL"])
    marks = json.loads((run / "pass-marks.json").read_bytes())
    # Put your own preprocessing and runtime into these two lines.
    inputs = [np.atleast_3d(x).transpose(2, 0, 1)[None] / np.float32(255) for x in np.load(run / marks["set"])["x"]]
    answers = np.array([model.run(None, {model.get_inputs()[0].name: x})[0].item() for x in inputs])
    for group in marks["groups"]:
        right = np.sum(abs(answers[group["tests"]] - group["labels"]) < marks["tolerance"])
        assert right >= group["min_right"], group["name"]
