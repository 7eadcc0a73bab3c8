"""Trains new heads for the flowers subject in PyTorch, and prints how many of each kind `verify` passes and fails.

python benches/fine_tuning.py PROGRAM FLOWERS RUN

RUN is a finished `augment --retrain head` on the subject in FLOWERS. It has seen none of these heads.
"""

import argparse
import subprocess
import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from torch import Tensor, nn
from torchvision import datasets, transforms

HEADS = 20
CLASSES = 5
# The recipe of the subject's own head.
LEARNING_RATE = 3e-3
EPOCHS = 30
BATCH_SIZE = 32
# The controls hold a head to healthy ones as `verify` does. This is Student's t for 20 of them and a 5% chance of a
# false alarm.
T_QUANTILE = 1.729
ANSCOMBE_OFFSET = 3 / 8
PASS, FAIL, UNDECIDED = 0, 1, 4

Data = tuple[Tensor, Tensor]


def small_photo_features(flowers: Path) -> Tensor:
    """The features of the training photos at three quarters of the right size."""
    settings = tomllib.loads((flowers / "mutaug.toml").read_text())
    frame = transforms.Compose(
        [
            transforms.Resize(settings["resize"] * 3 // 4),
            transforms.CenterCrop(settings["crop"] * 3 // 4),
            transforms.ToTensor(),
            transforms.Normalize(settings["mean"], settings["std"]),
        ]
    )
    images = torch.stack([image for image, _ in datasets.ImageFolder(flowers / "train", frame)])
    backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    with torch.no_grad():
        return torch.cat([backbone(batch) for batch in images.split(BATCH_SIZE)])


def kinds_of_data(flowers: Path, known: dict[str, Tensor]) -> dict[str, Callable[[], Data]]:
    x, y = known["train"], known["train_y"]
    small = small_photo_features(flowers)

    def resampled() -> Data:
        drawn = torch.randint(len(y), (len(y),))
        return x[drawn], y[drawn]

    def mislabelled(share: float) -> Data:
        wrong = torch.randperm(len(y))[: round(share * len(y))]
        labels = y.clone()
        labels[wrong] = (y[wrong] + torch.randint(1, CLASSES, wrong.shape)) % CLASSES
        return x, labels

    def confused(first: int, second: int, share: float) -> Data:
        swapped = ((y == first) | (y == second)) & (torch.rand(len(y)) < share)
        return x, torch.where(swapped, first + second - y, y)

    def scarce(label: int, share: float) -> Data:
        kept = (y != label) | (torch.rand(len(y)) < share)
        return x[kept], y[kept]

    return {
        "Another seed": lambda: (x, y),
        "Resampled data": resampled,
        "Half as many photos more": lambda: (torch.cat([x, known["more"]]), torch.cat([y, known["more_y"]])),
        "5% wrong labels": lambda: mislabelled(0.05),
        "10% wrong labels": lambda: mislabelled(0.1),
        "15% wrong labels": lambda: mislabelled(0.15),
        "Roses and tulips confused in 25% of their labels": lambda: confused(2, 4, 0.25),
        "A tenth of the sunflowers": lambda: scarce(3, 0.1),
        "Training photos at 96 pixels": lambda: (small, y),
    }


def trained_head(data: Callable[[], Data], seed: int) -> nn.Linear:
    torch.manual_seed(seed)
    x, y = data()
    head = nn.Linear(x.shape[1], CLASSES)
    optimiser = torch.optim.Adam(head.parameters(), lr=LEARNING_RATE)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(y)).split(BATCH_SIZE):
            optimiser.zero_grad()
            nn.functional.cross_entropy(head(x[batch]), y[batch]).backward()
            optimiser.step()
    return head


def failures(head: nn.Linear, known: dict[str, Tensor], split: str) -> int:
    return int((head(known[split]).argmax(1) != known[f"{split}_y"]).sum())


def max_failures(healthy: list[int]) -> int:
    roots = np.sqrt(np.array(healthy) + ANSCOMBE_OFFSET)
    spread = roots.std(ddof=1) * np.sqrt(1 + 1 / len(roots))
    limit = roots.mean() + T_QUANTILE * spread
    return round(float(limit**2 - ANSCOMBE_OFFSET))


def exit_code_of_verify(program: str, run: Path, model: onnx.ModelProto, head: nn.Linear) -> int:
    for tensor in model.graph.initializer:
        if tensor.name.startswith("fc."):
            values = getattr(head, tensor.name.removeprefix("fc.")).detach().numpy()
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "next.onnx"
        onnx.save(model, file)
        done = subprocess.run([program, "verify", run, "--model", file], capture_output=True, text=True)
    if done.returncode not in (PASS, FAIL, UNDECIDED):
        raise RuntimeError(done.stderr)
    return done.returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("flowers", type=Path)
    parser.add_argument("run", type=Path)
    arguments = parser.parse_args()
    with np.load(arguments.flowers / "features.npz") as arrays:
        known = {name: torch.from_numpy(arrays[name]) for name in arrays.files}
    model = onnx.load(arguments.flowers / "model.onnx")
    kinds = kinds_of_data(arguments.flowers, known)
    torch.set_num_threads(1)

    splits = ("test", "truth")
    healthy = [trained_head(kinds["Resampled data"], seed) for seed in range(100, 100 + HEADS)]
    limits = {split: max_failures([failures(head, known, split) for head in healthy]) for split in splits}
    print("| Head | True accuracy | `verify` passes | `verify` fails | The 80 tests fail | 1,400 photos fail |")
    print("|---|--:|--:|--:|--:|--:|")
    for nth, (name, data) in enumerate(kinds.items(), start=1):
        heads = [trained_head(data, 1000 * nth + seed) for seed in range(HEADS)]
        counts = {split: np.array([failures(head, known, split) for head in heads]) for split in splits}
        accuracy = 1 - counts["truth"].mean() / len(known["truth_y"])
        codes = [exit_code_of_verify(arguments.program, arguments.run, model, head) for head in heads]
        cells = [codes.count(PASS), codes.count(FAIL)]
        cells += [int((counts[split] > limits[split]).sum()) for split in splits]
        print(f"| {name} | {accuracy:.1%} |", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
