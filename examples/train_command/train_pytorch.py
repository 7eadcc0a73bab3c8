"""Trains one instance for mutaug with PyTorch.

    mutaug score ... --recipe R.toml --train-command "python3 train_pytorch.py"

To use your own network, replace `build` and take "layers", "activation", "bias",
"penalty" and "dropout" out of HONOURS. docs/training.md describes the job file.
"""

import json
import math
import sys
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Json = dict[str, Any]

HONOURS = [
    "data",
    "loss",
    "optimiser",
    "learning_rate",
    "batch_size",
    "epochs",
    "clipping",
    "layers",
    "activation",
    "bias",
    "penalty",
    "dropout",
]
EPSILON = 1e-7

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "softplus": nn.Softplus,
    "softsign": nn.Softsign,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "hard_sigmoid": lambda: Apply(lambda x: (0.2 * x + 0.5).clamp(0, 1)),
    "exponential": lambda: Apply(torch.exp),
    "softmax": lambda: nn.Softmax(dim=1),
}

# Each takes the outputs, after any softmax, and the targets.
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "squared_error": functional.mse_loss,
    "absolute_error": functional.l1_loss,
    "huber": functional.huber_loss,
    "binary_cross_entropy": lambda y, t: functional.binary_cross_entropy(probability(y), t.clamp(0, 1)),
    "kl_divergence": lambda y, t: functional.kl_div(probability(y).log(), probability(t), reduction="batchmean"),
    "poisson": lambda y, t: functional.poisson_nll_loss(y, t, log_input=False, eps=EPSILON),
    "hinge": lambda y, t: shortfall(y, t).mean(),
    "squared_hinge": lambda y, t: shortfall(y, t).square().mean(),
    "categorical_hinge": lambda y, t: (1 + ((1 - t) * y).amax(1) - (t * y).sum(1)).relu().mean(),
    "percentage_error": lambda y, t: 100 * ((y - t).abs() / t.abs().clamp(min=EPSILON)).mean(),
    "squared_log_error": lambda y, t: functional.mse_loss(y.clamp(min=EPSILON).log1p(), t.clamp(min=EPSILON).log1p()),
    "log_cosh": lambda y, t: (y - t).cosh().log().mean(),
}


class Apply(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def probability(x: Tensor) -> Tensor:
    return x.clamp(EPSILON, 1 - EPSILON)


def shortfall(outputs: Tensor, targets: Tensor) -> Tensor:
    is_binary = ((targets == 0) | (targets == 1)).all()
    return (1 - (2 * targets - 1 if is_binary else targets) * outputs).relu()


def same_padding(size: int, kernel: int, stride: int) -> tuple[int, int]:
    total = max((math.ceil(size / stride) - 1) * stride + kernel - size, 0)
    return total // 2, total - total // 2


def modules_of(layer: Json, x: Tensor) -> list[nn.Module]:
    """The modules of a recipe's layer, for an input like `x`."""
    match layer["kind"]:
        case "conv":
            conv = nn.Conv2d(x.shape[1], layer["filters"], layer["kernel"], layer["stride"], bias=layer["bias"])
            if layer["padding"] == "valid":
                return [conv]
            rows, columns = (same_padding(size, layer["kernel"], layer["stride"]) for size in x.shape[2:])
            return [nn.ZeroPad2d((*columns, *rows)), conv]
        case "dense":
            return [nn.Flatten(), nn.Linear(x[0].numel(), layer["units"], bias=layer["bias"])]
        case "max_pool":
            return [nn.MaxPool2d(layer["kernel"], layer["stride"])]
        case "average_pool":
            return [nn.AvgPool2d(layer["kernel"], layer["stride"])]
        case "global_average_pool":
            return [nn.AdaptiveAvgPool2d(1)]
        case "batch_norm":
            return [nn.BatchNorm2d(x.shape[1]) if x.dim() == 4 else nn.BatchNorm1d(x.shape[1])]
        case "dropout":
            return [nn.Dropout(layer["rate"])]
        case "activation":
            return []
        case kind:
            raise ValueError(f"unknown kind of layer: {kind}")


def build(job: Json, x: Tensor) -> nn.Sequential:
    """A block for each of the recipe's layers, with one before and one after."""
    channels_last = job["preprocessing"]["layout"] == "nhwc"
    blocks: list[nn.Module] = [Apply(lambda x: x.permute(0, 3, 1, 2)) if channels_last else nn.Identity()]
    for layer in job["recipe"]["layers"]:
        x = blocks[-1].eval()(x)
        blocks.append(nn.Sequential(*modules_of(layer, x), ACTIVATIONS[layer["activation"]]()))
    names = ["layout", *(layer["name"].replace(".", "_") for layer in job["recipe"]["layers"]), "flat"]
    return nn.Sequential(OrderedDict(zip(names, [*blocks, nn.Flatten()], strict=True)))


def preprocess(job: Json, pixels: Tensor) -> Tensor:
    how = job["preprocessing"]
    x = (pixels.reshape(-1, *how["size"]) / how["scale"] - torch.tensor(how["mean"])) / torch.tensor(how["std"])
    if how["bgr"]:
        x = x.flip(3)
    return x if how["layout"] == "nhwc" else x.permute(0, 3, 1, 2).contiguous()


def optimiser_of(recipe: Json, model: nn.Module) -> torch.optim.Optimizer:
    weights = list(model.parameters())
    optim = torch.optim
    makers: dict[str, Callable[[], torch.optim.Optimizer]] = {
        "sgd": lambda: optim.SGD(weights, momentum=recipe["momentum"]),
        "rmsprop": lambda: optim.RMSprop(weights, alpha=0.9, eps=EPSILON),
        "adagrad": lambda: optim.Adagrad(weights, eps=EPSILON),
        "adadelta": lambda: optim.Adadelta(weights, rho=0.95, eps=EPSILON),
        "adam": lambda: optim.Adam(weights, eps=EPSILON),
        "adamax": lambda: optim.Adamax(weights, eps=EPSILON),
        "nadam": lambda: optim.NAdam(weights, eps=EPSILON),
    }
    return makers[recipe["optimiser"]]()


def rate_at(recipe: Json, epochs_done: float) -> float:
    done = epochs_done / recipe["epochs"]
    match recipe["schedule"]:
        case {"step": step}:
            share = step["factor"] ** (epochs_done // step["epochs"])
        case name:
            share = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[name]
    return float(recipe["learning_rate"] * share)


def loss_of(job: Json, model: nn.Sequential, x: Tensor, y: Tensor) -> Tensor:
    name = job["recipe"]["loss"]
    outputs = model(x)
    if job["classes"] is None:
        loss = LOSSES[name](outputs, y.float()[:, None])
    elif name == "cross_entropy":
        loss = functional.cross_entropy(outputs, y.long())
    else:
        loss = LOSSES[name](outputs.softmax(1), functional.one_hot(y.long(), outputs.shape[1]).float())
    for layer, block in zip(job["recipe"]["layers"], list(model)[1:-1], strict=True):
        if layer.get("l1") or layer.get("l2"):
            weights = next(block.parameters())
            loss = loss + layer["l1"] * weights.abs().sum() + layer["l2"] * weights.square().sum()
    return loss


def train(job: Json, model: nn.Sequential, x: Tensor, y: Tensor) -> None:
    recipe = job["recipe"]
    optimiser = optimiser_of(recipe, model)
    model.train()
    for epoch in range(recipe["epochs"]):
        order = torch.randperm(len(x)) if recipe["shuffle"] else torch.arange(len(x))
        batches = order.split(recipe["batch_size"])
        for step, batch in enumerate(batches):
            optimiser.zero_grad()
            loss = loss_of(job, model, x[batch], y[batch])
            loss.backward()
            if recipe["clip_norm"]:
                nn.utils.clip_grad_norm_(model.parameters(), recipe["clip_norm"])
            if recipe["clip_value"]:
                nn.utils.clip_grad_value_(model.parameters(), recipe["clip_value"])
            rate = rate_at(recipe, epoch + step / len(batches))
            optimiser.param_groups[0]["lr"] = rate
            for weights in model.parameters():
                weights.data.mul_(1 - rate * recipe["weight_decay"])
            optimiser.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.4f}", file=sys.stderr)
    model.eval()


def main(argument: str) -> None:
    if argument == "--describe":
        print(json.dumps({"format_version": 1, "honours": HONOURS}))
        return
    job = json.loads(Path(argument).read_text(encoding="utf-8"))
    torch.manual_seed(job["seed"])
    torch.set_num_threads(job["threads"])
    with np.load(job["data"]) as data:
        x = preprocess(job, torch.from_numpy(data["x"]))
        y = torch.from_numpy(data["y"])
    model = build(job, x[:1])
    train(job, model, x, y)
    torch.onnx.export(model, (x[:1],), job["output"])


if __name__ == "__main__":
    main(sys.argv[1])
