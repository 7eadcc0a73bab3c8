"""A detector's release check without mutaug: RUN=run NEXT_MODEL=next.onnx pytest test_detection_marks.py"""

import json
import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

Detection = tuple[int, list[float]]
"""Its class, and its left, top, right and bottom in the photo's pixels."""


def detect(model: onnxruntime.InferenceSession, file: Path, confidence: float) -> list[Detection]:
    """Put your own preprocessing and runtime here. This is for a square YOLOv8 or YOLO11."""
    photo, (port,) = np.asarray(cv2.imread(str(file)))[..., ::-1], model.get_inputs()
    side, scale = port.shape[2], port.shape[2] / max(photo.shape[:2])
    height, width = (round(own * scale) for own in photo.shape[:2])
    top, left = (side - height) // 2, (side - width) // 2
    frame = np.full((side, side, 3), 114, np.float32)
    frame[top : top + height, left : left + width] = cv2.resize(photo, (width, height))
    rows = model.run(None, {port.name: frame.transpose(2, 0, 1)[None] / 255})[0][0].T
    starts, sizes = (rows[:, :2] - rows[:, 2:4] / 2 - (left, top)) / scale, rows[:, 2:4] / scale
    scores, classes = rows[:, 4:].max(1), rows[:, 4:].argmax(1)
    kept = cv2.dnn.NMSBoxesBatched(np.hstack([starts, sizes]).tolist(), scores, classes.tolist(), confidence, 0.45)
    corners = np.hstack([starts, starts + sizes]).clip(0, photo.shape[1::-1] * 2)
    return [(classes[at], corners[at].tolist()) for at in kept]


def overlap(a: list[float], b: list[float]) -> float:
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def is_met(group: dict[str, Any], found: dict[str, list[Detection]]) -> bool:
    if "max_detections" in group:
        return bool(sum(len(found[file]) for file in group["files"]) <= group["max_detections"])
    objects = zip(group["files"], group["labels"], group["boxes"], strict=True)
    right = [
        any(kind == label and overlap(own, box) >= 0.5 for kind, own in found[file]) for file, label, box in objects
    ]
    return bool(sum(right) >= group["min_right"])


def test_the_next_model_meets_the_pass_marks() -> None:
    run, model = Path(os.environ["RUN"]), onnxruntime.InferenceSession(os.environ["NEXT_MODEL"])
    marks = json.loads((run / "pass-marks.json").read_bytes())
    files = {file for group in marks["groups"] for file in group["files"]}
    found = {file: detect(model, run / file, marks["confidence"]) for file in files}
    assert [group["name"] for group in marks["groups"] if not is_met(group, found)] == []
