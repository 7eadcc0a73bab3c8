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


@dataclass
class Contest:
    peer: str
    ours: Callable[[], float]
    theirs: peers.Work
    setups: list[Setup]
    # What the peer's time is multiplied by.
    scale: float = 1
    # A shorter piece of the same work, on which its set-up is chosen.
    pilot: peers.Work | None = None


class Bench:
    def __init__(self, device: str, shared: Path, folder: Path) -> None:
        self.device, self.shared, self.folder = device, shared, folder
        build = ["cargo", "build", "--release", "--bin=mutaug", "--bench=engine", "--message-format=json"]
        built = map(json.loads, subprocess.check_output(build, cwd=ROOT).splitlines())
        self.programs = {item["target"]["name"]: item["executable"] for item in built if item.get("executable")}

    def run(self, program: str, *arguments: object) -> str:
        return subprocess.check_output([self.programs[program], *map(str, arguments)], text=True)

    def engine(self, *arguments: object) -> Callable[[], float]:
        return lambda: float(self.run("engine", *arguments, "--device", self.device))

    def images(self, name: str, count: int) -> tuple[Path, Array, Array]:
        """The first test images as a file for us, and as floats, channels first, with labels for the peer."""
        if name == "mnist":
            raw = [
                np.frombuffer(
                    gzip.decompress((self.shared / f"data/mnist/t10k-{part}-ubyte.gz").read_bytes()), np.uint8
                )
                for part in ("images-idx3", "labels-idx1")
            ]
            x, y = raw[0][16:].reshape(-1, 28, 28, 1)[:count], raw[1][8:][:count]
        else:
            with np.load(self.shared / "data/cifar10/test.npz") as arrays:
                x, y = arrays["x"][:count], arrays["y"][:count]
        np.savez(path := self.folder / f"{name}{count}.npz", x=x, y=y)
        return path, np.ascontiguousarray(x.transpose(0, 3, 1, 2), np.float32), y.astype(np.int64)

    def setups(self, layouts: tuple[bool, ...], batches: tuple[int, ...]) -> list[Setup]:
        if self.device == "wgpu":
            return [Setup(True, 1, layout, 32 * batch) for layout in layouts for batch in batches]
        return [Setup(False, *choice) for choice in itertools.product({1, peers.CORES}, layouts, batches)]

    def scoring(self, model: str, data: str, count: int, scale: int) -> Contest:
        (tests, x, y), run = self.images(data, count), self.folder / model
        inputs = ["--model", self.shared / f"models/{model}.onnx", "--scale", scale, "--device", self.device, "-q"]

        def score(tests: Path) -> float:
            start = time.perf_counter()
            self.run("mutaug", "score", *inputs, "--tests", tests, "--out", run, "--overwrite")
            return time.perf_counter() - start

        score(self.images(data, 64)[0])
        self.run("mutaug", "export", run, "--to", run / "exported", "-q")
        files = sorted(run.glob("exported/*/*.onnx"))
        sample = [files[nth * len(files) // SAMPLED_MUTANTS] for nth in range(SAMPLED_MUTANTS)]
        theirs, pilot = (peers.scoring(part, x / scale, y) for part in (sample, sample[: peers.CORES]))
        setups = self.setups((False,), (8, 32, 256))
        return Contest("onnxruntime", partial(score, tests), theirs, setups, len(files) / len(sample), pilot)

    def training(self, recipe: str, data: str, count: int, epochs: int, per_core: int) -> Contest:
        (train, x, y), instances = self.images(data, count), per_core * peers.CORES
        short = self.folder / f"{recipe}.toml"
        short.write_text(re.sub(r"(?m)^epochs = \d+", f"epochs = {epochs}", (RECIPES / short.name).read_text()))
        ours = self.engine("training", instances, "--recipe", short, "--train", train)
        theirs, pilot = (peers.training(short, x[:n] / 255, y[:n], instances) for n in (count, count // 4))
        return Contest("PyTorch", ours, theirs, self.setups((False, True), (0,)), pilot=pilot)

    def passes(self, work: str, recipe: str, data: str, count: int, passes: int) -> Contest:
        (tests, x, _), model, layers = (
            self.images(data, count),
            self.folder / f"{recipe}.onnx",
            RECIPES / f"{recipe}.toml",
        )
        peers.seconds(peers.export(layers, x.shape[1:], model), Setup(False, 1))
        ours = self.engine(work, passes, "--model", model, "--tests", tests)
        if work == "inference":
            theirs, pilot = (peers.inference(model, x / 255, n) for n in (passes, 1))
            return Contest("onnxruntime", ours, theirs, self.setups((False,), (8, 32, 256)), pilot=pilot)
        theirs, pilot = (peers.gradients(layers, x / 255, n) for n in (passes, 1))
        return Contest("PyTorch", ours, theirs, self.setups((False, True), (32, 128)), pilot=pilot)


ROWS: dict[str, Callable[[Bench], Contest]] = {
    "score LeNet-5, 10,000 tests": lambda bench: bench.scoring("lenet5", "mnist", 10_000, 255),
    "score ResNet-8, 2,000 tests": lambda bench: bench.scoring("cifar_resnet8_fp16", "cifar10", 2000, 1),
    "training A, 5,000 images, 2 epochs": lambda bench: bench.training("lenet5", "mnist", 5000, 2, 3),
    "training DeepMetis's convnet, 2,048 images": lambda bench: bench.training(
        "deepmetis_convnet", "mnist", 2048, 1, 1
    ),
    "training C, 768 images": lambda bench: bench.training("deepmutation_c", "cifar10", 768, 1, 1),
    "gradients A, 40,000 images": lambda bench: bench.passes("gradients", "lenet5", "mnist", 10_000, 4),
    "gradients C, 1,024 images": lambda bench: bench.passes("gradients", "deepmutation_c", "cifar10", 512, 2),
    "inference A, 100,000 images": lambda bench: bench.passes("inference", "lenet5", "mnist", 10_000, 10),
    "inference C, 2,048 images": lambda bench: bench.passes("inference", "deepmutation_c", "cifar10", 512, 4),
}


def table_row(name: str, contest: Contest, rounds: int) -> str:
    setup = min(contest.setups, key=partial(peers.seconds, contest.pilot or contest.theirs))
    times = [(contest.ours(), contest.scale * peers.seconds(contest.theirs, setup)) for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    return f"| {name} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.2f} | {contest.peer}: {setup} |"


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
        for name, contest in ROWS.items():
            if any(word in name for word in arguments.words or [""]):
                print(table_row(name, contest(bench), arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
