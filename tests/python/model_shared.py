"""Other people's models, on real images."""

import gzip
from pathlib import Path

import numpy as np
from model_runtime import Array, Suite
from PIL import Image, ImageOps


def photos(shared: Path, count: int) -> Array:
    paths = sorted((shared / "data/photos/images").iterdir())[:count]
    return np.stack([np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), (224, 224))) for path in paths])


def first_digits(shared: Path) -> Array:
    pixels = gzip.decompress((shared / "data/mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 1, 28, 28)[:1000]


def shared(suite: Suite, folder: str) -> None:
    root = Path(folder).resolve()
    digits = first_digits(root)
    standard = (digits[:64] / 255 - 0.1307) / 0.3081
    cifar = np.load(root / "data/cifar10/test.npz")["x"][:300]
    signs = np.load(root / "data/signs/test.npz")["x"][:64]
    channels_first = (0, 3, 1, 2)
    cases = {
        "lenet5": digits[:64] / 255,
        "mnist-8": digits[:64],
        "mnist-12-int8": digits,
        "mnist_torch_logsoftmax": standard,
        "mnist_dynamo_external/mnist": standard,
        "mnist_tf2onnx_sigmoid": digits[:64, 0] / 255,
        "mnist_keras2onnx_lstm": digits[:64, 0] / 255,
        "cifar_tf2onnx_nhwc": cifar[:64] / 255,
        "cifar_resnet8_fp16": cifar.transpose(channels_first),
        "signs": (signs / 255 - 0.5).transpose(channels_first),
        "cifar_vit": ((cifar[:64] / 255 - [0.4914, 0.4822, 0.4465]) / [0.2023, 0.1994, 0.201]).transpose(
            channels_first
        ),
        "imagenet_squeezenet_fp16": (photos(root, 24) - [123.68, 116.779, 103.939])[..., ::-1].transpose(
            channels_first
        ),
    }
    present = {str(path.relative_to(root / "models").with_suffix("")) for path in root.glob("models/**/*.onnx")}
    present = {name for name in present if not name.startswith("exports/")}
    assert present == {*cases, "custom_operator"}, present
    for name, inputs in cases.items():
        check = "class" if name.endswith(("fp16", "int8")) else "range"
        suite.add(name.split("/")[0], root / f"models/{name}.onnx", inputs, check)


def exports(suite: Suite, folder: str) -> None:
    root = Path(folder).resolve()
    noise = np.random.default_rng(0).normal(size=(4, 3, 64, 64))
    for model in sorted((root / "models/exports").glob("*.onnx")):
        inputs = first_digits(root) / 255 if model.name.startswith("lenet5") else noise
        suite.add(model.stem, model, inputs, "class" if model.stem.endswith("int8") else "range")
