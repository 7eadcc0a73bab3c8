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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("images", "labels", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--train-size", type=int, default=10_000)
    parser.add_argument("--instances", type=int, default=5, help="of each buggy program")
    parser.add_argument("--healthy", type=int, default=20, help="instances of the fixed program")
    arguments = parser.parse_args()

    def read(path: Path, header: int) -> torch.Tensor:
        return torch.tensor(np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header))

    x = read(arguments.images, 16).reshape(-1, 1, 28, 28)[: arguments.train_size]
    y = read(arguments.labels, 8).long()[: arguments.train_size]
    jobs = [(Fixed, arguments.out / "healthy", arguments.healthy)]
    jobs += [(bug, arguments.out / half / bug.__name__, arguments.instances) for half in HALVES for bug in HALVES[half]]
    warnings.simplefilter("ignore", DeprecationWarning)
    for program, folder, instances in jobs:
        folder.mkdir(parents=True, exist_ok=True)
        for seed in range(instances):
            if not (path := folder / f"{seed}.onnx").exists():
                torch.manual_seed(seed)
                model = program().train(x, y)
                torch.onnx.export(model, (x[:1] / 255,), path.with_suffix(".partial"), dynamo=False)
                path.with_suffix(".partial").rename(path)
        print(folder, flush=True)


if __name__ == "__main__":
    main()
