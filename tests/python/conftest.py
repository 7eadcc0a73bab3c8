"""Runs the program that MUTAUG names, on the models and data in ../shared."""

import json
import subprocess
from pathlib import Path

import mutaug
import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
LENET, WEAK = SHARED / "models/lenet5.onnx", SHARED / "data/mnist/weak.npz"
MNIST_TRAIN, MNIST_TEST = (SHARED / f"data/mnist/{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))


def run(*arguments):
    done = subprocess.run([mutaug.program(), *map(str, arguments), "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def pytest_collection_modifyitems(items):
    for item in items if not SHARED.is_dir() else []:
        item.add_marker(pytest.mark.skip(reason="needs ../shared"))
