#!/usr/bin/env python3
"""Trains a small Fashion-MNIST model, as a subject for the release benchmark.

    fashion.py OUT.onnx [SEED [LABEL_SMOOTHING]]

It needs PyTorch, and Debian's package dataset-fashion-mnist.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

DATA = Path("/usr/share/datasets/fashion-mnist")
EPOCHS, BATCH, PEAK_RATE = 3, 128, 5e-3


def read(name: str, header_bytes: int) -> torch.Tensor:
    return torch.tensor(np.frombuffer(gzip.decompress((DATA / name).read_bytes()), np.uint8, offset=header_bytes))


def main(out: str, seed: str = "0", smoothing: str = "0") -> None:
    torch.manual_seed(int(seed))
    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28) / 255
    labels = read("train-labels-idx1-ubyte.gz", 8).long()
    model = nn.Sequential(
        *(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(16 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, 10)),
    )
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(labels)).split(BATCH)]
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_RATE, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images[batch]), labels[batch], label_smoothing=float(smoothing)).backward()
        optimiser.step()
        schedule.step()
    batched = {"image": {0: "n"}, "logits": {0: "n"}}
    torch.onnx.export(
        model.eval(),
        (images[:1],),
        out,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes=batched,
        dynamo=False,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
