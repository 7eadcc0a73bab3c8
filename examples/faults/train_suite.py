"""Trains the fault suite into OUT/healthy, OUT/development and OUT/report, as `mutaug study` takes them.

python train_suite.py train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz OUT

Instances that are there already are kept, so the same command resumes.
"""

import argparse
import gzip
import warnings
from pathlib import Path

import numpy as np
import torch
from programs import HALVES, Fixed


def read_idx(path: Path, header_bytes: int) -> torch.Tensor:
    return torch.tensor(np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes))


def train_missing(program: type[Fixed], folder: Path, instances: int, x: torch.Tensor, y: torch.Tensor) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(instances):
        path = folder / f"{seed}.onnx"
        if path.exists():
            continue
        torch.manual_seed(seed)
        model = program().train(x, y)
        # An interrupted export must not leave a file that passes for a finished one.
        partial = path.with_suffix(".partial")
        torch.onnx.export(model, (x[:1] / 255,), partial, dynamo=False)
        partial.rename(path)
    print(folder, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("images", "labels", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--train-size", type=int, default=10_000)
    parser.add_argument("--instances", type=int, default=5, help="of each buggy program")
    parser.add_argument("--healthy", type=int, default=20, help="instances of the fixed program")
    arguments = parser.parse_args()

    x = read_idx(arguments.images, header_bytes=16).reshape(-1, 1, 28, 28)[: arguments.train_size]
    y = read_idx(arguments.labels, header_bytes=8).long()[: arguments.train_size]
    warnings.simplefilter("ignore", DeprecationWarning)
    train_missing(Fixed, arguments.out / "healthy", arguments.healthy, x, y)
    for half, bugs in HALVES.items():
        for bug in bugs:
            train_missing(bug, arguments.out / half / bug.__name__, arguments.instances, x, y)


if __name__ == "__main__":
    main()
