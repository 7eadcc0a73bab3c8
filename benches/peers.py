"""The benchmark's work as PyTorch and onnxruntime scripts would do it."""

import multiprocessing
import os
import time
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
from numpy.typing import NDArray
from torch import nn

Array = NDArray[Any]
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Setup:
    """One way to run a peer. The benchmark tries several, and keeps the fastest."""

    gpu: bool
    processes: int
    channels_last: bool = False
    batch: int = 0

    @property
    def threads(self) -> int:
        return CORES // self.processes

    @property
    def device(self) -> str:
        return "cuda" if self.gpu else "cpu"

    @property
    def memory_format(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def __str__(self) -> str:
        text = f"{self.processes} x {self.threads} threads"
        if self.channels_last:
            text += ", channels last"
        if self.batch:
            text += f", batch {self.batch}"
        return text


# Prepares one process's share of the work, given its rank, and returns the part that is timed.
Work = Callable[[Setup, int], Callable[[], object]]


def seconds(work: Work, setup: Setup) -> float:
    """Runs the work in fresh processes, which start their clocks together."""
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(setup.processes)
    times = context.Array("d", setup.processes)

    def process(rank: int) -> None:
        try:
            torch.set_num_threads(setup.threads)
            torch.backends.cudnn.benchmark = True
            timed = work(setup, rank)
        finally:
            barrier.wait()
        start = time.perf_counter()
        timed()
        if setup.gpu and torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times[rank] = time.perf_counter() - start

    processes = [context.Process(target=process, args=(rank,)) for rank in range(setup.processes)]
    for each in processes:
        each.start()
    for each in processes:
        each.join()
    if any(each.exitcode for each in processes):
        raise SystemExit("a peer failed")
    return float(max(times[:]))


def network(recipe: Path, shape: Sequence[int]) -> nn.Sequential:
    """The recipe's layers. Pooling goes before the ReLU, which gives the same values sooner."""
    layers: list[nn.Module] = []
    for layer in tomllib.loads(recipe.read_text())["layers"]:
        if layer["kind"] == "conv":
            padding = layer["kernel"] // 2 if layer.get("padding") == "same" else 0
            layers += [nn.LazyConv2d(layer["filters"], layer["kernel"], padding=padding)]
        elif layer["kind"] == "dense":
            layers += [nn.Flatten(), nn.LazyLinear(layer["units"])]
        elif layer["kind"] == "max_pool":
            layers.insert(-1, nn.MaxPool2d(2))
        else:
            layers += [nn.Dropout(layer["rate"])]
        if "activation" in layer:
            layers += [nn.ReLU()]
    model = nn.Sequential(*layers)
    model(torch.zeros(1, *shape))
    return model


def export(recipe: Path, shape: Sequence[int], path: Path) -> Work:
    def write() -> None:
        model = network(recipe, shape).eval()
        example = (torch.zeros(1, *shape),)
        torch.onnx.export(model, example, path, dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "n"}})

    return lambda _setup, _rank: write


def session(model: Path, setup: Setup) -> ort.InferenceSession:
    """With an open batch, which mutaug's exported mutants allow whatever they declare."""
    graph = onnx.load(model)
    for port in [*graph.graph.input, *graph.graph.output]:
        port.type.tensor_type.shape.dim[0].dim_param = "n"
    options = ort.SessionOptions()
    options.intra_op_num_threads = setup.threads
    provider = "CUDAExecutionProvider" if setup.gpu else "CPUExecutionProvider"
    if provider not in ort.get_available_providers():
        raise SystemExit("a GPU run needs the package onnxruntime-gpu")
    return ort.InferenceSession(graph.SerializeToString(), options, providers=[provider])


def answers(model: ort.InferenceSession, x: Array, batch: int) -> Array:
    name = model.get_inputs()[0].name
    return np.concatenate([model.run(None, {name: x[at : at + batch]})[0].argmax(1) for at in range(0, len(x), batch)])


def scoring(mutants: list[Path], x: Array, y: Array) -> Work:
    def prepare(setup: Setup, rank: int) -> Callable[[], object]:
        return lambda: [answers(session(path, setup), x, setup.batch) != y for path in mutants[rank :: setup.processes]]

    return prepare


def inference(model: Path, x: Array, passes: int) -> Work:
    def prepare(setup: Setup, rank: int) -> Callable[[], object]:
        loaded = session(model, setup)
        own = np.array_split(x, setup.processes)[rank]
        answers(loaded, own[: 2 * setup.batch], setup.batch)
        return lambda: [answers(loaded, own, setup.batch) for _ in range(passes)]

    return prepare


def gradients(build: Callable[[], nn.Module], x: Array, passes: int) -> Work:
    def prepare(setup: Setup, rank: int) -> Callable[[], object]:
        model = placed(build().eval().requires_grad_(False), setup)
        own = torch.from_numpy(np.array_split(x, setup.processes)[rank]).contiguous(memory_format=setup.memory_format)

        def run(batch: torch.Tensor) -> torch.Tensor:
            batch = batch.to(setup.device).requires_grad_()
            return torch.autograd.grad(model(batch)[:, 0].sum(), batch)[0].cpu()

        run(own[: setup.batch])
        return lambda: [run(batch).shape for _ in range(passes) for batch in own.split(setup.batch)]

    return prepare


def training(recipe: Path, x: Array, y: Array, instances: int) -> Work:
    settings = tomllib.loads(recipe.read_text())

    def prepare(setup: Setup, rank: int) -> Callable[[], object]:
        images = torch.from_numpy(x).to(setup.device)
        labels = torch.from_numpy(y).long().to(setup.device)

        def train(count: int, epochs: int) -> nn.Module:
            model = placed(network(recipe, x.shape[1:]), setup)
            optimiser: torch.optim.Optimizer
            if settings["optimiser"] == "adadelta":
                optimiser = torch.optim.Adadelta(model.parameters(), rho=0.95)
            else:
                optimiser = torch.optim.Adam(model.parameters(), settings.get("learning_rate", 1e-3), fused=True)
            for _ in range(epochs):
                for batch in torch.randperm(count, device=setup.device).split(settings["batch_size"]):
                    optimiser.zero_grad()
                    outputs = model(images[batch].to(memory_format=setup.memory_format))
                    nn.functional.cross_entropy(outputs, labels[batch]).backward()
                    optimiser.step()
            return model

        train(settings["batch_size"], 1)
        return lambda: [train(len(x), settings["epochs"]) for _ in range(rank, instances, setup.processes)]

    return prepare


def placed(model: nn.Module, setup: Setup) -> nn.Module:
    for weights in model.parameters():
        if weights.ndim == 4:
            weights.data = weights.data.to(memory_format=setup.memory_format)
    return model.to(setup.device)
