"""Runs the program that MUTAUG names, on the models and data in ../shared."""

import json
import shutil
import subprocess
from pathlib import Path

import mutaug
import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
LENET = SHARED / "models/lenet5.onnx"
WEAK = SHARED / "data/mnist/weak.npz"
MNIST_TRAIN = SHARED / "data/mnist/train-images-idx3-ubyte.gz"
MNIST_TEST = SHARED / "data/mnist/t10k-images-idx3-ubyte.gz"
# The tests in these files need only this repository.
SELF_CONTAINED = {"test_layout.py"}


def run(*arguments):
    done = subprocess.run([mutaug.program(), *map(str, arguments), "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def weaken(model, tests, keep, out, *flags):
    run("dataset", "weaken", "--model", model, "--tests", tests, "--keep", keep, "--out", out, *flags)


def pytest_collection_modifyitems(items):
    if SHARED.is_dir():
        return
    for item in items:
        if item.path.name not in SELF_CONTAINED:
            item.add_marker(pytest.mark.skip(reason="needs ../shared"))


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page()
        browser.close()
