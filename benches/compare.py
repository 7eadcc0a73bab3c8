"""Runs mutaug and its peers in turn on the same work, and prints how many times faster mutaug is.

python benches/compare.py [--device wgpu|both] [--rounds 3] [--work DIR] [WORD ...]

With words, only the rows whose names hold one of them run. docs/performance.md has the method.
"""

import argparse
import csv
import gzip
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import peers
import real_models
from peers import Array, Setup
from PIL import Image
from torchvision import transforms

ROOT = Path(__file__).resolve().parent.parent
RECIPES = ROOT / "examples/recipes"
# The peer's cost is the same for each mutant, so it runs a sample of them and its time is scaled up.
SAMPLED_MUTANTS = 16
# The batch sizes that are tried for each peer. A training takes its own from the recipe.
ONNXRUNTIME_BATCHES = (8, 32, 256)
PYTORCH_BATCHES = (32, 128)
# Large models have little to gain from large batches, and are faster while one image fits in the cache.
LARGE_MODEL_BATCHES = (1, 8)
# Each takes the peer seconds, so fewer are sampled.
SAMPLED_LARGE_MUTANTS = 4
# A GPU needs larger batches to be kept busy.
GPU_BATCH_FACTOR = 32
# Among ImageNet's classes.
DAISY = "985"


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


def framed_tests(config: Path) -> tuple[Array, Array]:
    """The model's inputs and the labels, for a config whose tests are a list or class folders."""
    settings = tomllib.loads(config.read_text())
    tests = config.parent / settings["tests"]
    if tests.is_dir():
        photos = sorted(tests.glob("*/*"))
        _, labels = np.unique([photo.parent.name for photo in photos], return_inverse=True)
    else:
        with open(tests, encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        photos, labels = [Path(row["path"]) for row in rows], np.array([int(row["label"]) for row in rows])
    frame = transforms.Compose([transforms.Resize(settings["resize"]), transforms.CenterCrop(settings["crop"])])
    pixels = np.stack([np.asarray(frame(Image.open(photo).convert("RGB"))) for photo in photos])
    x = ((pixels / 255 - settings["mean"]) / settings["std"]).transpose(0, 3, 1, 2)
    return np.ascontiguousarray(x, np.float32), labels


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

    def time_run(self, *arguments: object) -> float:
        start = time.perf_counter()
        self.run("mutaug", *arguments, "--device", self.device, "-q", "--out", self.folder / "run", "--overwrite")
        return time.perf_counter() - start

    def planned_mutants(self, *inputs: object) -> int:
        """With the placebos."""
        plan = json.loads(self.run("mutaug", "score", *inputs, "--dry-run", "--json", "-q"))["plan"]
        return int(plan["mutants"] + plan["placebos"])

    def exported(self, count: int, *inputs: object) -> list[Path]:
        """A random sample of the mutants, as files for the peer."""
        self.time_run("score", *inputs, "--max-mutants", count, "--placebos", 0)
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        self.run("mutaug", "export", self.folder / "run", "--to", folder, "-q")
        return sorted(folder.glob("*/*.onnx"))

    def scoring(self, model: str, data: str, count: int, scale: int, scoring: str) -> Comparison:
        tests = self.images(data, count)
        subject = ["--model", self.shared / f"models/{model}.onnx", "--scale", scale, "--tests", tests.file]
        # Some release faults cannot be exported, so the peer never runs them.
        inputs = [*subject, "--no-release"]
        ours = subject if scoring == "default" else [*inputs, "--scoring", scoring]
        sample = self.exported(SAMPLED_MUTANTS, *inputs)
        x = tests.x / scale
        return Comparison(
            peer="onnxruntime",
            ours=partial(self.time_run, "score", *ours),
            theirs=peers.scoring(sample, x, tests.y),
            setups=self.setups(ONNXRUNTIME_BATCHES),
            scale=self.planned_mutants(*inputs) / len(sample),
            pilot=peers.scoring(sample[: peers.CORES], x, tests.y),
        )

    def flowers(self, name: str) -> Path:
        """The config file of a subject on flower photos, which one of the shared tools makes."""
        folder = self.folder / name
        if not folder.exists():
            tool = self.shared / f"tools/{name}_subject.py"
            subprocess.run([sys.executable, tool, folder], check=True, stdout=sys.stderr)
        return folder / "mutaug.toml"

    def more_flowers(self, count: int) -> Path:
        """The same for the flowers subject with that many of its further photos as tests."""
        usual = self.flowers("flowers")
        photos = sorted(usual.parent.glob("truth/*/*"))
        for photo in (photos[nth * len(photos) // count] for nth in range(count)):
            folder = usual.parent / f"test{count}" / photo.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            (folder / photo.name).write_bytes(photo.read_bytes())
        config = usual.with_name(f"test{count}.toml")
        config.write_text(usual.read_text().replace('tests = "test"', f'tests = "test{count}"'))
        return config

    def imagenet(self, name: str) -> Path:
        """The same for an ImageNet model with 100 photos: the shared ones, and daisies."""
        photos = self.shared / "data/photos"
        with open(photos / "labels.csv", encoding="utf-8") as file:
            rows = [(photos / row["path"], row["label"]) for row in csv.DictReader(file)]
        daisies = sorted(self.flowers("flowers").parent.glob("truth/daisy/*"))
        rows += [(photo, DAISY) for photo in daisies[: 100 - len(rows)]]
        with open(self.folder / "imagenet.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("path", "label"), *rows])
        mean, std = real_models.normalisation(name)
        config = self.folder / f"{name}.toml"
        config.write_text(
            f'model = "{self.pretrained(name).name}"\ntests = "imagenet.csv"\nresize = 256\ncrop = 224\n'
            f"mean = {list(mean)}\nstd = {list(std)}\n"
        )
        return config

    def pretrained(self, name: str) -> Path:
        model = self.folder / f"{name}.onnx"
        if not model.exists():
            subprocess.run([sys.executable, real_models.__file__, self.folder, name], check=True, stdout=sys.stderr)
        return model

    def on_photos(self, command: str, config: Path) -> Comparison:
        """The peer scores the full catalogue. So does mutaug's `score`, while `augment` has its defaults."""
        x, y = framed_tests(config)
        subject = ["--config", config]
        catalogue = [*subject, "--no-release", "--sizing", "full"]
        sample = self.exported(SAMPLED_LARGE_MUTANTS, *catalogue)
        piloted = 24
        return Comparison(
            peer="onnxruntime",
            ours=partial(self.time_run, command, *(catalogue if command == "score" else subject)),
            theirs=peers.scoring(sample, x, y),
            setups=self.setups(LARGE_MODEL_BATCHES),
            scale=self.planned_mutants(*catalogue) / len(sample),
            pilot=peers.scoring(sample[: peers.CORES], x[:piloted], y[:piloted]),
        )

    def real_model(self, work: str, name: str, count: int) -> Comparison:
        model = self.pretrained(name)
        photos = sorted(path for path in (self.shared / "data/photos").rglob("*") if path.suffix.lower() == ".jpeg")
        size = (real_models.SIZE, real_models.SIZE)
        pixels = np.stack([np.asarray(Image.open(photo).convert("RGB").resize(size)) for photo in photos[:count]])
        file = self.folder / "photos.npz"
        np.savez(file, x=pixels, y=np.zeros(count, np.int64))
        x = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / 255
        ours = self.engine(work, 1, "--model", model, "--tests", file)
        piloted = x[: count // 2]
        if work == "inference":
            setups = self.setups(LARGE_MODEL_BATCHES)
            return Comparison(
                "onnxruntime", ours, peers.inference(model, x, 1), setups, pilot=peers.inference(model, piloted, 1)
            )
        build = partial(real_models.network, name)
        setups = self.setups(LARGE_MODEL_BATCHES, try_channels_last=name != "ViT-B")
        return Comparison(
            "PyTorch", ours, peers.gradients(build, x, 1), setups, pilot=peers.gradients(build, piloted, 1)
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
        build = partial(peers.network, layers, x.shape[1:])
        return Comparison(
            peer="PyTorch",
            ours=ours,
            theirs=peers.gradients(build, x, passes),
            setups=self.setups(PYTORCH_BATCHES, try_channels_last=True),
            pilot=peers.gradients(build, x, passes=1),
        )


ROWS: dict[str, Callable[[Bench], Comparison]] = {
    "augment phone": lambda bench: bench.on_photos("augment", bench.flowers("phone")),
    "augment flowers": lambda bench: bench.on_photos("augment", bench.flowers("flowers")),
    "augment ResNet-50": lambda bench: bench.on_photos("augment", bench.imagenet("ResNet-50")),
    "augment ViT-B": lambda bench: bench.on_photos("augment", bench.imagenet("ViT-B")),
    "score flowers, 1,000 photos, all mutants": lambda bench: bench.on_photos("score", bench.more_flowers(1000)),
    "score LeNet-5, 10,000 tests, default": lambda bench: bench.scoring("lenet5", "mnist", 10_000, 255, "default"),
    "score LeNet-5, 10,000 tests, exact": lambda bench: bench.scoring("lenet5", "mnist", 10_000, 255, "exact"),
    "score ResNet-8, 2,000 tests, exact": lambda bench: bench.scoring(
        "cifar_resnet8_fp16", "cifar10", 2000, 1, "exact"
    ),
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
    **{
        f"{work} {name}, {count} images": partial(Bench.real_model, work=work, name=name, count=count)
        for work in ("inference", "gradients")
        for name, count in (("ResNet-50", 32), ("MobileNetV3", 64), ("ViT-B", 16))
    },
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
    parser.add_argument(
        "--device", choices=["cpu", "wgpu", "both"], default="cpu", help="with wgpu, the peers use CUDA"
    )
    parser.add_argument("--work", type=Path, help="a folder that keeps the large models for the next time")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="holds models/ and data/")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        devices = ["cpu", "wgpu"] if arguments.device == "both" else [arguments.device]
        work = (arguments.work or Path(folder)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        benches = [Bench(device, arguments.shared, work) for device in devices]
        print("| Work | mutaug | Peer | Ratio | The peer's fastest set-up |\n|---|--:|--:|--:|---|")
        for (name, prepare), bench in itertools.product(ROWS.items(), benches):
            if not arguments.words or any(word in name for word in arguments.words):
                title = f"{name}, on {bench.device}" if len(benches) > 1 else name
                print(table_row(title, prepare(bench), arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
