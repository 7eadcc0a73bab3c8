"""Exports the pretrained ImageNet models of the benchmark, at 224 pixels.

python benches/real_models.py DIR [NAME ...]

timm downloads their weights. Each takes `--resize 256 --crop 224`, and the mean and deviation that are printed.
"""

import sys
from pathlib import Path

import timm
import torch
from torch import nn

SIZE = 224
WEIGHTS = {
    "ResNet-50": "resnet50.a1_in1k",
    "ResNet-50-torchvision": "resnet50.tv_in1k",
    "MobileNetV3": "mobilenetv3_large_100.ra_in1k",
    "ViT-B": "vit_base_patch16_224.augreg2_in21k_ft_in1k",
}


def network(name: str) -> nn.Module:
    model: nn.Module = timm.create_model(WEIGHTS[name], pretrained=True)
    return model.eval()


def normalisation(name: str) -> list[tuple[float, ...]]:
    """The mean and the deviation."""
    config = timm.get_pretrained_cfg(WEIGHTS[name], allow_unregistered=False)
    assert config is not None
    return [config.mean, config.std]


def export(name: str, path: Path) -> None:
    example = (torch.zeros(1, 3, SIZE, SIZE),)
    torch.onnx.export(network(name), example, path, dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "n"}})


def main() -> None:
    folder = Path(sys.argv[1])
    for name in sys.argv[2:] or WEIGHTS:
        export(name, folder / f"{name}.onnx")
        print(name, *normalisation(name))


if __name__ == "__main__":
    main()
