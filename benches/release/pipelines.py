#!/usr/bin/env python3
"""Does `verify` name the mistake in a broken preprocessing pipeline?

    pipelines.py FLOWERS RUN [ALLOWED_POINTS]

FLOWERS is the flowers subject, and RUN a run on it. Each pipeline is written with Pillow or OpenCV, and runs the model
on onnxruntime. What it really loses is measured on the photos in truth/, and kept in FLOWERS/pipelines.json.
"""

import io
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import mutaug
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image, ImageOps

Array = NDArray[Any]
Step = Callable[[Array], Array]
RESIZE, CROP = 146, 128
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
CLIP_MEAN, CLIP_STD = np.array([0.4815, 0.4578, 0.4082]), np.array([0.2686, 0.2613, 0.2758])
# As in the release benchmark, a version is harmful if it loses this many times the allowed drop.
HARMFUL = 2
BATCH = 50


def size_for(image: Array, shorter_side: int) -> tuple[int, int]:
    height, width = image.shape[:2]
    return shorter_side * width // min(height, width), shorter_side * height // min(height, width)


def pillow(method: Image.Resampling = Image.Resampling.BILINEAR, side: int = RESIZE) -> Step:
    return lambda image: np.asarray(Image.fromarray(image).resize(size_for(image, side), method))


def opencv(interpolation: int) -> Step:
    return lambda image: cv2.resize(image, size_for(image, RESIZE), interpolation=interpolation)


def centre(image: Array) -> Array:
    top, left = (round((side - CROP) / 2) for side in image.shape[:2])
    return image[top : top + CROP, left : left + CROP]


def squashed(image: Array) -> Array:
    return np.asarray(Image.fromarray(image).resize((CROP, CROP), Image.Resampling.BILINEAR))


def letterboxed(image: Array) -> Array:
    return np.asarray(ImageOps.pad(Image.fromarray(image), (CROP, CROP), color=(114, 114, 114)))


def pillow_jpeg(quality: int) -> Step:
    def compress(image: Array) -> Array:
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=quality)
        return np.asarray(Image.open(file))

    return compress


def opencv_jpeg(quality: int) -> Step:
    def compress(image: Array) -> Array:
        _, file = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
        return np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))[..., ::-1]

    return compress


def unchanged(image: Array) -> Array:
    return image


@dataclass(frozen=True)
class Pipeline:
    """The right one, unless a step is replaced."""

    before: Step = unchanged
    resize: Step = pillow()  # noqa: RUF009
    crop: Step = centre
    after: Step = unchanged
    normalise: Step = lambda image: (image / 255 - MEAN) / STD

    def __call__(self, image: Array) -> Array:
        for step in (self.before, self.resize, self.crop, self.after, self.normalise):
            image = step(np.ascontiguousarray(image))
        return image.transpose(2, 0, 1).astype(np.float32)


RIGHT = Pipeline()
BROKEN = {
    "channel-order": {
        "read with OpenCV, as BGR": replace(RIGHT, before=lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2BGR)),
        "BGR after normalising": replace(RIGHT, normalise=lambda image: RIGHT.normalise(image)[..., ::-1]),
        "channels rolled": replace(RIGHT, after=lambda image: np.roll(image, 1, axis=2)),
        "BGR and OpenCV's resizer": replace(
            RIGHT, before=lambda image: image[..., ::-1], resize=opencv(cv2.INTER_LINEAR)
        ),
    },
    "normalisation": {
        "only divided by 255": replace(RIGHT, normalise=lambda image: image / 255),
        "from -1 to 1": replace(RIGHT, normalise=lambda image: image / 127.5 - 1),
        "not divided by 255": replace(RIGHT, normalise=lambda image: (image - MEAN) / STD),
        "no deviation": replace(RIGHT, normalise=lambda image: image / 255 - MEAN),
        "no mean": replace(RIGHT, normalise=lambda image: image / 255 / STD),
        "mean and deviation swapped": replace(RIGHT, normalise=lambda image: (image / 255 - STD) / MEAN),
        "normalised twice": replace(RIGHT, normalise=lambda image: (RIGHT.normalise(image) - MEAN) / STD),
        "divided by the variance": replace(RIGHT, normalise=lambda image: (image / 255 - MEAN) / STD**2),
        "CLIP's constants": replace(RIGHT, normalise=lambda image: (image / 255 - CLIP_MEAN) / CLIP_STD),
    },
    "resize": {
        "Pillow nearest": replace(RIGHT, resize=pillow(Image.Resampling.NEAREST)),
        "Pillow Lanczos": replace(RIGHT, resize=pillow(Image.Resampling.LANCZOS)),
        "OpenCV nearest": replace(RIGHT, resize=opencv(cv2.INTER_NEAREST)),
        "OpenCV linear": replace(RIGHT, resize=opencv(cv2.INTER_LINEAR)),
        "OpenCV cubic": replace(RIGHT, resize=opencv(cv2.INTER_CUBIC)),
        "OpenCV area": replace(RIGHT, resize=opencv(cv2.INTER_AREA)),
        "from a 64-pixel thumbnail": replace(RIGHT, before=pillow(side=64)),
    },
    "crop": {
        "top left corner": replace(RIGHT, crop=lambda image: image[:CROP, :CROP]),
        "squashed, with no crop": replace(RIGHT, resize=squashed),
        "grey letterbox": replace(RIGHT, resize=letterboxed),
        "resized to the crop's size": replace(RIGHT, resize=pillow(side=CROP)),
        "resized to 256": replace(RIGHT, resize=pillow(side=256)),
        "not resized": replace(RIGHT, resize=unchanged),
    },
    "jpeg": {
        "Pillow JPEG 25 before resizing": replace(RIGHT, before=pillow_jpeg(25)),
        "OpenCV JPEG 12 before resizing": replace(RIGHT, before=opencv_jpeg(12)),
        "Pillow JPEG 40 after cropping": replace(RIGHT, after=pillow_jpeg(40)),
        "OpenCV JPEG 15 after cropping": replace(RIGHT, after=opencv_jpeg(15)),
    },
}


def main(flowers: Path, run: Path, allowed_points: float) -> None:
    session = onnxruntime.InferenceSession(flowers / "model.onnx")
    files = sorted((flowers / "truth").glob("*/*"))
    labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]

    def scores(pipeline: Pipeline, images: list[Array]) -> Array:
        return np.asarray(session.run(None, {"image": np.stack([pipeline(image) for image in images])})[0])

    known = flowers / "pipelines.json"
    accuracies = json.loads(known.read_text()) if known.exists() else {}

    def accuracy(name: str, pipeline: Pipeline) -> float:
        if name not in accuracies:
            answers = []
            for start in range(0, len(files), BATCH):
                photos = [np.asarray(Image.open(file).convert("RGB")) for file in files[start : start + BATCH]]
                answers.extend(scores(pipeline, photos).argmax(1))
            accuracies[name] = 100 * float(np.mean(np.array(answers) == labels))
            known.write_text(json.dumps(accuracies))
        return float(accuracies[name])

    def verdict_on(pipeline: Pipeline) -> mutaug.Verdict:
        return mutaug.verify(run, lambda images: scores(pipeline, images), allowed_drop=allowed_points / 100)

    harmful, failed, named, named_of_all = 0, 0, 0, 0
    for fault, pipelines in BROKEN.items():
        for name, pipeline in pipelines.items():
            loss = accuracy("right", RIGHT) - accuracy(name, pipeline)
            verdict = verdict_on(pipeline)
            cause = verdict.causes[0]["fault"] if verdict.causes else "unknown"
            estimate = 100 * (verdict.estimated_drop or {}).get("value", np.nan)
            print(f"{name:32} loses {loss:5.1f}, estimated {estimate:5.1f}  {verdict.verdict}  {cause}")
            named_of_all += cause == fault
            if loss >= HARMFUL * allowed_points:
                harmful += 1
                failed += verdict.verdict == "fail"
                named += cause == fault
    total = sum(map(len, BROKEN.values()))
    print(f"Of {harmful} harmful pipelines, {failed} fail, and {named} get the right cause first.")
    print(f"Of all {total}, {named_of_all} get the right cause first.")
    print(f"The right pipeline: {verdict_on(RIGHT).verdict}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]) if sys.argv[3:] else 0.5)
