#!/usr/bin/env python3
"""Compares a short PyTorch attack with mutaug's search, on mutants that neither has seen.

    pip install 'mutaug[torch]' onnx2torch
    compare_attack.py MODEL.onnx TESTS.npz RUN

The tests are grey images from 0 to 255 in `x`, with labels in `y`, and the model gives logits.
"""

import sys
import tempfile
from pathlib import Path

import mutaug
import numpy as np
import onnx
import onnx2torch
import torch
from torch import Tensor, nn
from torch.nn import functional

NEWEST_OPSET_OF_ONNX2TORCH = 17
STEPS = 40
IMAGES_PER_MUTANT = 4
# The change is a coarse pattern that scales the ink, since the gate refuses noise and a grey background.
PATTERN = 7
MAX_CHANGE = 0.9


def as_module(path: Path) -> nn.Module:
    model = onnx.version_converter.convert_version(onnx.load(path), NEWEST_OPSET_OF_ONNX2TORCH)
    return onnx2torch.convert(model).requires_grad_(False)


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    others = logits.scatter(1, labels[:, None], -torch.inf)
    return logits.gather(1, labels[:, None])[:, 0] - others.amax(1)


def attack(model: nn.Module, mutant: nn.Module, seeds: Tensor, labels: Tensor, least_margin: float) -> Tensor:
    """Lowers the mutant's margin, and keeps the model's above the least one."""
    pattern = torch.zeros(len(seeds), 1, PATTERN, PATTERN, requires_grad=True)
    optimiser = torch.optim.Adam([pattern], lr=0.15)
    best, lowest = seeds.clone(), torch.full([len(seeds)], torch.inf)
    for _ in range(STEPS):
        change = functional.interpolate(pattern.tanh(), seeds.shape[2:], mode="bicubic")
        images = (seeds + MAX_CHANGE * change * functional.avg_pool2d(seeds, 3, 1, 1)).clamp(0, 1)
        healthy, faulty = margins(model(images), labels), margins(mutant(images), labels)
        is_better = (healthy > least_margin) & (faulty < lowest)
        best[is_better], lowest[is_better] = images[is_better].detach(), faulty[is_better].detach()
        optimiser.zero_grad()
        (faulty + 2 * (least_margin - healthy).relu()).sum().backward()
        optimiser.step()
    return best


def main(model_path: Path, tests: Path, run: Path) -> None:
    report = mutaug.augment(model_path, tests, out=run, family="post", graded=0, max_new=40)
    with np.load(tests) as arrays:
        x, y = torch.tensor(arrays["x"] / 255).float(), torch.tensor(arrays["y"]).long()
    x = x.reshape(len(x), 1, *x.squeeze().shape[1:])
    model = as_module(model_path)
    # Rounding to 8 bits moves a margin a little.
    least_margin = 1.5 * report["kill_margin"]

    # The attack gets as many images as the search has made, and starts from the hardest tests.
    seeds = margins(model(x), y).argsort()[: len(report.images)]
    with tempfile.TemporaryDirectory() as folder:
        survivors = [mutant for mutant in mutaug.targeted_mutants(run, folder) if mutant.survives]
        parts = seeds.split(IMAGES_PER_MUTANT)
        spread = np.linspace(0, len(survivors) - 1, len(parts), dtype=int)
        mutants = (as_module(survivors[at].files[0]) for at in spread)
        pairs = zip(mutants, parts, strict=True)
        images = torch.cat([attack(model, mutant, x[part], y[part], least_margin) for mutant, part in pairs])

    print(f"{'':8}{'images':>8}{'valid':>8}{'before':>8}{'after':>8}{'random':>8}{'border':>8}")
    for name, judged in (
        ("attack", mutaug.judge(run, (255 * images).round().byte(), seeds=seeds)),
        ("mutaug", mutaug.judge(run, run / report["tests"]["path"])),
    ):
        score, admissions = judged.score, judged.admissions
        shares = "".join(f"{share:8.1%}" for share in (score.before, score.after, score.random, score.boundary))
        print(f"{name:8}{len(admissions):8}{admissions.count('valid'):8}{shares}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
