"""Runs mutaug and its peers in turn on the same work, and prints how many times faster mutaug is.

python benches/compare.py [--device wgpu] [--rounds 3] [WORD ...]

With words, only the rows whose names hold one of them run. docs/performance.md has the method.
"""

import argparse
import gzip
import itertools
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import peers
from peers import Array, Setup

ROOT = Path(__file__).resolve().parent.parent
RECIPES = ROOT / "examples/recipes"
# The peer's cost is the same for each mutant, so it runs a sample of them and its time is scaled up.
SAMPLED_MUTANTS = 16
# The batch sizes that are tried for each peer. A training takes its own from the recipe.
ONNXRUNTIME_BATCHES = (8, 32, 256)
PYTORCH_BATCHES = (32, 128)
# A GPU needs larger batches to be kept busy.
GPU_BATCH_FACTOR = 32


@dataclass
class Images:
    """The same images twice: as a file for mutaug, and as floats with channels first for the peer."""

    file: Path
    x: Array
    y: Array


@dataclass
class Comparison:
    peer: str
    ours: Callable[[], float]
    theirs: peers.Work
    setups: list[Setup]
    # What the peer's time is multiplied by.
    scale: float = 1
    # A shorter piece of the same work, on which its set-up is chosen.
    pilot: peers.Work | None = None


def read_idx(path: Path, header_bytes: int) -> Array:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


class Bench:
    def __init__(self, device: str, shared: Path, folder: Path) -> None:
        self.device = device
        self.shared = shared
        self.folder = folder
        build = ["cargo", "build", "--release", "--bin=mutaug", "--bench=engine", "--message-format=json"]
        built = map(json.loads, subprocess.check_output(build, cwd=ROOT).splitlines())
        self.programs = {item["target"]["name"]: item["executable"] for item in built if item.get("executable")}

    def run(self, program: str, *arguments: object) -> str:
        return subprocess.check_output([self.programs[program], *map(str, arguments)], text=True)

    def engine(self, *arguments: object) -> Callable[[], float]:
        return lambda: float(self.run("engine", *arguments, "--device", self.device))

    def images(self, name: str, count: int) -> Images:
        """The first `count` test images of a data set."""
        if name == "mnist":
            x = read_idx(self.shared / "data/mnist/t10k-images-idx3-ubyte.gz", header_bytes=16).reshape(-1, 28, 28, 1)
            y = read_idx(self.shared / "data/mnist/t10k-labels-idx1-ubyte.gz", header_bytes=8)
        else:
            with np.load(self.shared / "data/cifar10/test.npz") as arrays:
                x = arrays["x"]
                y = arrays["y"]
        file = self.folder / f"{name}{count}.npz"
        np.savez(file, x=x[:count], y=y[:count])
        channels_first = np.ascontiguousarray(x[:count].transpose(0, 3, 1, 2), np.float32)
        return Images(file, channels_first, y[:count].astype(np.int64))

    def setups(self, batches: tuple[int, ...], try_channels_last: bool = False) -> list[Setup]:
        layouts = [False, True] if try_channels_last else [False]
        setups = []
        for channels_last, batch in itertools.product(layouts, batches):
            if self.device == "wgpu":
                setups.append(Setup(gpu=True, processes=1, channels_last=channels_last, batch=GPU_BATCH_FACTOR * batch))
            else:
                for processes in {1, peers.CORES}:
                    setups.append(Setup(gpu=False, processes=processes, channels_last=channels_last, batch=batch))
        return setups

    def time_scoring(self, model: str, scale: int, tests: Path) -> float:
        inputs = ["--model", self.shared / f"models/{model}.onnx", "--scale", scale, "--tests", tests]
        # Some release faults cannot be exported, so the peer could not do the same work.
        inputs.append("--no-release")
        start = time.perf_counter()
        self.run("mutaug", "score", *inputs, "--device", self.device, "-q", "--out", self.folder / model, "--overwrite")
        return time.perf_counter() - start

    def scoring(self, model: str, data: str, count: int, scale: int) -> Comparison:
        tests = self.images(data, count)
        # A run on a few tests gives the peer its mutants.
        self.time_scoring(model, scale, self.images(data, 64).file)
        run = self.folder / model
        self.run("mutaug", "export", run, "--to", run / "exported", "-q")
        files = sorted(run.glob("exported/*/*.onnx"))
        sample = [files[nth * len(files) // SAMPLED_MUTANTS] for nth in range(SAMPLED_MUTANTS)]
        x = tests.x / scale
        return Comparison(
            peer="onnxruntime",
            ours=partial(self.time_scoring, model, scale, tests.file),
            theirs=peers.scoring(sample, x, tests.y),
            setups=self.setups(ONNXRUNTIME_BATCHES),
            scale=len(files) / len(sample),
            pilot=peers.scoring(sample[: peers.CORES], x, tests.y),
        )

    def training(self, recipe: str, data: str, count: int, epochs: int, per_core: int) -> Comparison:
        train = self.images(data, count)
        instances = per_core * peers.CORES
        short = self.folder / f"{recipe}.toml"
        short.write_text(re.sub(r"(?m)^epochs = \d+", f"epochs = {epochs}", (RECIPES / short.name).read_text()))
        x = train.x / 255
        return Comparison(
            peer="PyTorch",
            ours=self.engine("training", instances, "--recipe", short, "--train", train.file),
            theirs=peers.training(short, x, train.y, instances),
            setups=self.setups(batches=(0,), try_channels_last=True),
            pilot=peers.training(short, x[: count // 4], train.y[: count // 4], instances),
        )

    def passes(self, work: str, recipe: str, data: str, count: int, passes: int) -> Comparison:
        tests = self.images(data, count)
        model = self.folder / f"{recipe}.onnx"
        layers = RECIPES / f"{recipe}.toml"
        # In a process of its own, since one that has run PyTorch cannot safely fork the peers.
        peers.seconds(peers.export(layers, tests.x.shape[1:], model), Setup(gpu=False, processes=1))
        ours = self.engine(work, passes, "--model", model, "--tests", tests.file)
        x = tests.x / 255
        if work == "inference":
            return Comparison(
                peer="onnxruntime",
                ours=ours,
                theirs=peers.inference(model, x, passes),
                setups=self.setups(ONNXRUNTIME_BATCHES),
                pilot=peers.inference(model, x, passes=1),
            )
        return Comparison(
            peer="PyTorch",
            ours=ours,
            theirs=peers.gradients(layers, x, passes),
            setups=self.setups(PYTORCH_BATCHES, try_channels_last=True),
            pilot=peers.gradients(layers, x, passes=1),
        )


ROWS: dict[str, Callable[[Bench], Comparison]] = {
    "score LeNet-5, 10,000 tests": lambda bench: bench.scoring("lenet5", "mnist", count=10_000, scale=255),
    "score ResNet-8, 2,000 tests": lambda bench: bench.scoring("cifar_resnet8_fp16", "cifar10", count=2000, scale=1),
    "training A, 5,000 images, 2 epochs": lambda bench: bench.training(
        "lenet5", "mnist", count=5000, epochs=2, per_core=3
    ),
    "training DeepMetis's convnet, 2,048 images": lambda bench: bench.training(
        "deepmetis_convnet", "mnist", count=2048, epochs=1, per_core=1
    ),
    "training C, 768 images": lambda bench: bench.training(
        "deepmutation_c", "cifar10", count=768, epochs=1, per_core=1
    ),
    "gradients A, 40,000 images": lambda bench: bench.passes("gradients", "lenet5", "mnist", count=10_000, passes=4),
    "gradients C, 1,024 images": lambda bench: bench.passes(
        "gradients", "deepmutation_c", "cifar10", count=512, passes=2
    ),
    "inference A, 100,000 images": lambda bench: bench.passes("inference", "lenet5", "mnist", count=10_000, passes=10),
    "inference C, 2,048 images": lambda bench: bench.passes(
        "inference", "deepmutation_c", "cifar10", count=512, passes=4
    ),
}


def table_row(name: str, comparison: Comparison, rounds: int) -> str:
    setup = min(comparison.setups, key=partial(peers.seconds, comparison.pilot or comparison.theirs))
    our_times = []
    their_times = []
    # Taking turns spreads any change in the machine's speed over both.
    for _ in range(rounds):
        our_times.append(comparison.ours())
        their_times.append(comparison.scale * peers.seconds(comparison.theirs, setup))
    ours = statistics.median(our_times)
    theirs = statistics.median(their_times)
    return f"| {name} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.2f} | {comparison.peer}: {setup} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--device", choices=["cpu", "wgpu"], default="cpu", help="with wgpu, the peers use CUDA")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="holds models/ and data/")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.device, arguments.shared, Path(folder))
        print("| Work | mutaug | Peer | Ratio | The peer's fastest set-up |\n|---|--:|--:|--:|---|")
        for name, prepare in ROWS.items():
            if not arguments.words or any(word in name for word in arguments.words):
                print(table_row(name, prepare(bench), arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
