"""Small members of each model family, by both of PyTorch's exporters, and a pretrained ResNet-18."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from model_runtime import Array, Suite
from model_shared import photos
from timm.models.vision_transformer import VisionTransformer as TimmTransformer
from torch import Tensor, nn
from torchvision import models
from torchvision.models.convnext import CNBlockConfig
from torchvision.models.efficientnet import FusedMBConvConfig, MBConvConfig
from torchvision.models.mobilenetv3 import InvertedResidualConfig
from torchvision.models.resnet import Bottleneck

SIDE = 32
EXPORTERS = {"torchscript": False, "dynamo": True}


class Rows(nn.Module):
    """Reads an image row by row."""

    def __init__(self, kind: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.rows = kind(3 * SIDE, 8, num_layers=2, batch_first=True, bidirectional=True)
        self.classes = nn.Linear(16, 10)

    def forward(self, image: Tensor) -> Tensor:
        states = self.rows(image.permute(0, 2, 3, 1).flatten(2)[:, ::4])[0]
        logits: Tensor = self.classes(states[:, -1])
        return logits


def mobilenet_v3() -> nn.Module:
    block = partial(InvertedResidualConfig, dilation=1, width_mult=1)
    blocks = [block(8, 3, 16, 8, True, "RE", 1), block(8, 5, 24, 16, True, "HS", 2)]
    return nn.Sequential(models.MobileNetV3(blocks, 32, 10))


FAMILIES: dict[str, Callable[[], nn.Module]] = {
    "resnet": lambda: timm.create_model("test_resnet", num_classes=10),
    "resnext": lambda: models.ResNet(Bottleneck, [1, 1, 1, 1], 10, groups=2, width_per_group=2),
    "mobilenet_v2": lambda: models.MobileNetV2(10, 0.5, [[1, 16, 1, 1], [3, 24, 2, 2]]),
    "mobilenet_v3": mobilenet_v3,
    "efficientnet": lambda: models.EfficientNet(
        [FusedMBConvConfig(2, 3, 1, 8, 8, 1), MBConvConfig(4, 5, 2, 8, 16, 2)], 0.2, num_classes=10
    ),
    "densenet": lambda: models.DenseNet(4, (2, 2), 8, num_classes=10),
    "vit": lambda: models.VisionTransformer(SIDE, 8, 2, 2, 16, 32, num_classes=10),
    "timm_vit": lambda: TimmTransformer(SIDE, 8, num_classes=10, embed_dim=16, depth=1, num_heads=2),
    "convnext": lambda: models.ConvNeXt([CNBlockConfig(8, 16, 1), CNBlockConfig(16, None, 1)], num_classes=10),
    "lstm": lambda: Rows(nn.LSTM),
    "gru": lambda: Rows(nn.GRU),
}


def randomised(model: nn.Module) -> nn.Module:
    """Fresh networks have zero heads and residual scales, and unit statistics, which would hide faults."""
    with torch.no_grad():
        for weights in model.parameters():
            if weights.squeeze().ndim > 1:
                weights.normal_(0, (1.5 / weights[0].numel()) ** 0.5)
            else:
                weights.add_(0.3 * torch.randn_like(weights))
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d) and layer.running_mean is not None and layer.running_var is not None:
                layer.running_mean.normal_(0, 0.2)
                layer.running_var.uniform_(0.5, 1.5)
    return model.eval()


def export(model: nn.Module, inputs: Array, path: Path, dynamo: bool, batch: int, loose: tuple[int, ...] = ()) -> None:
    example = (torch.tensor(inputs[:batch], dtype=torch.float32),)
    if dynamo:
        shapes = (dict.fromkeys(loose, torch.export.Dim.AUTO),) if loose else None
        torch.onnx.export(model, example, path, dynamo=True, dynamic_shapes=shapes, verbose=False)
    else:
        axes = {"image": {axis: f"axis{axis}" for axis in loose}}
        torch.onnx.export(model, example, path, dynamo=False, input_names=["image"], dynamic_axes=axes)


def add_export(
    suite: Suite, name: str, model: nn.Module, inputs: Array, dynamo: bool, batch: int, loose: tuple[int, ...] = ()
) -> None:
    """`loose` are the axes of the input whose length the file leaves open."""
    export(model, inputs, suite.model_path(name), dynamo, batch, loose)
    suite.add(name, suite.model_path(name), inputs)


def families(suite: Suite) -> None:
    torch.manual_seed(0)
    inputs = np.random.default_rng(0).normal(size=(6, 3, SIDE, SIDE))

    for family, build in FAMILIES.items():
        model = randomised(build())
        for exporter, dynamo in EXPORTERS.items():
            add_export(suite, f"{family}_{exporter}", model, inputs, dynamo, batch=2, loose=(0,))
        if family in ("densenet", "vit", "timm_vit", "lstm", "gru"):
            add_export(suite, f"{family}_batch_of_3", model, inputs, dynamo=False, batch=3)
        if family in ("convnext", "mobilenet_v3"):
            add_export(suite, f"{family}_any_size", model, inputs, dynamo=False, batch=1, loose=(0, 2, 3))


def pretrained(suite: Suite, shared: str) -> None:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    inputs = ((photos(Path(shared), 4) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    for exporter, dynamo in EXPORTERS.items():
        add_export(suite, f"resnet18_{exporter}", model, inputs, dynamo, batch=2, loose=(0,))
