"""Times `score` on a GPU beside a PyTorch CUDA loop over as many mutants.

python benches/gpu.py MUTAUG CONFIG... [--rounds 3]

It needs no Rust, so it can go to a machine with a card. docs/performance.md has the method.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from compare import framed_tests
from torch import Tensor
from torch.nn import functional

# The loop costs the same for each mutant, so this many are timed and the time is scaled up.
TIMED_MUTANTS = 50
WARM_UP_MUTANTS = 3
# Larger batches are no faster.
BATCH_SIZE = 1024

# Each takes a node's attributes and inputs. They are the operators of ResNet and MobileNetV3.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": lambda _, a, b: a + b,
    "Conv": lambda own, x, weights, bias=None: functional.conv2d(
        x, weights, bias, stride=own["strides"], padding=own["pads"][:2], groups=own["group"]
    ),
    "Flatten": lambda _, x: x.flatten(1),
    "Gemm": lambda _, x, weights, bias: functional.linear(x, weights, bias),
    "GlobalAveragePool": lambda _, x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda _, x: functional.hardsigmoid(x),
    "HardSwish": lambda _, x: functional.hardswish(x, inplace=True),
    "MaxPool": lambda own, x: functional.max_pool2d(x, own["kernel_shape"], own["strides"], own["pads"][:2]),
    "Mul": lambda _, a, b: a * b,
    "ReduceMean": lambda _, x: x.mean((2, 3), keepdim=True),
    "Relu": lambda _, x: x.relu_(),
}


def network(path: Path, layout: torch.memory_format) -> Callable[[Tensor], Tensor]:
    graph = onnx.load(path).graph
    weights = {own.name: placed(onnx.numpy_helper.to_array(own), layout) for own in graph.initializer}
    constants = {node.output[0] for node in graph.node if node.op_type == "Constant"}
    steps = [
        (
            partial(OPERATORS[node.op_type], {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}),
            [name for name in node.input if name not in constants],
            node.output[0],
        )
        for node in graph.node
        if node.op_type != "Constant"
    ]

    def run(x: Tensor) -> Tensor:
        values = weights | {graph.input[0].name: x}
        for operator, inputs, output in steps:
            values[output] = operator(*(values[name] for name in inputs))
        return values[graph.output[0].name]

    return run


def placed(array: Any, layout: torch.memory_format) -> Tensor:
    tensor = torch.tensor(array, device="cuda")
    return tensor.contiguous(memory_format=layout) if tensor.ndim == 4 else tensor


@torch.inference_mode()
def seconds_per_mutant(config: Path, images: Any, tf32: bool) -> float:
    """In the faster layout. The weights and images are on the card, and making a mutant is free."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = tf32
    times = []
    for layout in (torch.contiguous_format, torch.channels_last):
        run = network(config.parent / tomllib.loads(config.read_text())["model"], layout)
        batches = placed(images, layout).split(BATCH_SIZE)
        for count in (WARM_UP_MUTANTS, TIMED_MUTANTS):
            start = time.perf_counter()
            for _ in range(count):
                torch.cat([run(batch).argmax(1) for batch in batches]).cpu()
        times.append((time.perf_counter() - start) / TIMED_MUTANTS)
    return min(times)


def time_run(program: Path, *arguments: object) -> tuple[float, int]:
    """The seconds of the whole process, and its mutants with the placebos."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [*map(str, (program, *arguments)), "--out", f"{folder}/run", "--json", "-q"]
        printed = subprocess.check_output(command)
        seconds = time.perf_counter() - start
    return seconds, len(json.loads(printed)["mutants"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path)
    parser.add_argument("configs", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Subject | Tests | Mutants | Scoring | wgpu | PyTorch, float32 | PyTorch, TF32 |")
    print("|---|--:|--:|---|--:|--:|--:|")
    for config in arguments.configs:
        images, _ = framed_tests(config)
        peers = [seconds_per_mutant(config, images, tf32) for tf32 in (False, True)]
        torch.cuda.empty_cache()
        for scoring in ("adaptive", "exact"):
            score = ["score", "--config", config, "--no-release", "--sizing=full", f"--scoring={scoring}"]
            runs = [time_run(arguments.program, *score, "--device=wgpu") for _ in range(arguments.rounds)]
            ours, mutants = statistics.median(seconds for seconds, _ in runs), runs[0][1]
            theirs = " | ".join(f"{mutants * each:.1f} s ({mutants * each / ours:.2f})" for each in peers)
            print(f"| {config} | {len(images)} | {mutants} | {scoring} | {ours:.1f} s | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
