#!/usr/bin/env python3
"""Runs a model with onnxruntime on a run's test set, so that `verify` judges that runtime's answers.

    mutaug verify run --predict-command "python examples/predict_onnxruntime.py next.onnx"

mutaug adds the last two arguments. The set may be a .npz file or a folder of images. To test your product, put its own
code for reading, resizing and normalising an image in the place of `prepare`.
"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image, ImageOps


def images(tests: Path) -> Iterator[tuple[str, Image.Image]]:
    """Each image, with its index or the path of its file."""
    if tests.is_file():
        for index, pixels in enumerate(np.load(tests)["x"]):
            yield str(index), Image.fromarray(pixels.squeeze())
        return
    for path in sorted(tests.rglob("*")):
        if path.suffix.lower() in Image.registered_extensions():
            yield str(path), ImageOps.exif_transpose(Image.open(path))


def prepare(image: Image.Image, channels: int, options: argparse.Namespace) -> NDArray[Any]:
    """A batch of one, channels first, resized and cropped as torchvision does it."""
    image = image.convert("L" if channels == 1 else "RGB")
    if options.resize:
        width, height = (options.resize * side // min(image.size) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    if options.crop:
        left, top = (round((side - options.crop) / 2) for side in image.size)
        image = image.crop((left, top, left + options.crop, top + options.crop))
    pixels = (np.atleast_3d(np.asarray(image)) / options.scale - options.mean) / options.std
    return pixels.transpose(2, 0, 1)[None].astype(np.float32)


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--resize", type=int)
    parser.add_argument("--crop", type=int)
    parser.add_argument("--scale", type=float, default=255)
    parser.add_argument("--mean", type=numbers, default=[0])
    parser.add_argument("--std", type=numbers, default=[1])
    parser.add_argument("tests", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()

    session = onnxruntime.InferenceSession(options.model)
    port = session.get_inputs()[0]
    rows = []
    for name, image in images(options.tests):
        scores = session.run(None, {port.name: prepare(image, port.shape[1], options)})[0]
        rows.append([name, *scores.ravel().tolist()])

    outputs = len(rows[0]) - 1
    columns = ["prediction"] if outputs == 1 else [f"score_{index}" for index in range(outputs)]
    with options.output.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["index" if options.tests.is_file() else "file", *columns], *rows])


if __name__ == "__main__":
    main()
