"""How often unrelated MNIST models agree with the labels of the images that kill LeNet-5's mutants.

python benches/labels.py WORK RUN [RUN ...]

Each RUN is the folder of an `augment` on lenet5.onnx. WORK keeps the models that are trained here.
"""

import csv
import gzip
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime as ort
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import nn

SHARED = Path(__file__).resolve().parents[2] / "shared"
EPOCHS = 2
BATCH = 128
HARDEST = 100

Images = NDArray[np.uint8]
Classifier = Callable[[Images], NDArray[np.float32]]


def mnist(part: str) -> tuple[Images, NDArray[np.uint8]]:
    def read(name: str, header_bytes: int) -> NDArray[np.uint8]:
        data = gzip.decompress((SHARED / f"data/mnist/{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header_bytes)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def normalised_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())


def perceptron() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(), nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10)
    )


def all_convolutional() -> nn.Module:
    layers = [normalised_convolution(*widths) for widths in ((1, 16), (16, 32), (32, 64))]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def one_wide_convolution() -> nn.Module:
    features = [nn.Conv2d(1, 24, 7, 2), nn.Tanh(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*features, nn.Linear(600, 128), nn.Tanh(), nn.Linear(128, 10))


def as_input(images: Images) -> torch.Tensor:
    return torch.tensor(images[:, None] / 255, dtype=torch.float32)


def trained(build: Callable[[], nn.Module], work: Path) -> Classifier:
    torch.manual_seed(0)
    model = build()
    weights = work / f"{build.__name__}.pt"
    if not weights.exists():
        images, labels = mnist("train")
        x, y = as_input(images), torch.tensor(labels, dtype=torch.int64)
        batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(x)).split(BATCH)]
        optimiser = torch.optim.Adam(model.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=len(batches))
        for batch in batches:
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimiser.step()
            schedule.step()
        torch.save(model.state_dict(), weights)
    model.load_state_dict(torch.load(weights))
    return lambda images: model.eval()(as_input(images)).detach().numpy()


def public(name: str, scale: float = 255, mean: float = 0, std: float = 1) -> Classifier:
    session = ort.InferenceSession(SHARED / f"models/{name}.onnx")
    input_name = session.get_inputs()[0].name

    def classify(images: Images) -> NDArray[np.float32]:
        inputs = ((images[:, None, None] / scale - mean) / std).astype(np.float32)
        return np.concatenate([session.run(None, {input_name: image})[0] for image in inputs])

    return classify


def killing_images(run: Path) -> tuple[Images, NDArray[np.uint8]]:
    with (run / "generated/manifest.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["purpose"] == "kill"]
    images = np.stack([np.asarray(Image.open(run / "generated" / row["file"])) for row in rows])
    return images, np.array([row["label"] for row in rows], np.uint8)


def hardest_tests() -> tuple[Images, NDArray[np.uint8]]:
    """Those that LeNet-5 gets right by the smallest margin."""
    images, labels = mnist("t10k")
    logits = public("lenet5")(images)
    top_two = np.sort(logits)[:, -2:]
    margins = np.where(logits.argmax(1) == labels, top_two[:, 1] - top_two[:, 0], np.inf)
    hardest = np.argsort(margins)[:HARDEST]
    return images[hardest], labels[hardest]


def main() -> None:
    work, *runs = map(Path, sys.argv[1:])
    work.mkdir(parents=True, exist_ok=True)
    models = {
        "mnist-8": public("mnist-8", scale=1),
        "mnist_torch_logsoftmax": public("mnist_torch_logsoftmax", mean=0.1307, std=0.3081),
        **{build.__name__: trained(build, work) for build in (perceptron, all_convolutional, one_wide_convolution)},
    }
    images, labels = zip(*map(killing_images, runs), strict=True)
    sets = [mnist("t10k"), hardest_tests(), (np.concatenate(images), np.concatenate(labels))]
    print(f"| Model | All tests | The {HARDEST} hardest | {len(sets[-1][1])} killing images |\n|---|--:|--:|--:|")
    table = {name: [np.mean(model(x).argmax(1) == y) for x, y in sets] for name, model in models.items()}
    for name, shares in [*table.items(), ("Mean", np.mean(list(table.values()), 0))]:
        print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares) + " |")


if __name__ == "__main__":
    main()
