"""The Python API on torch modules and on other libraries' data sets."""

import copy
import os
import subprocess
import sys
from collections import OrderedDict

import mutaug
import numpy as np
import onnx
import pytest
import torch
from conftest import LENET, ROOT, WEAK
from PIL import Image
from torch import nn
from torchvision import transforms
from torchvision.datasets import ImageFolder

import datasets

NAMES = [f"digit {digit}" for digit in range(10)]
SMALL = {"max_mutants": 20, "placebos": 1, "max_new": 5, "device": "cpu"}
TO_INPUT = [transforms.Grayscale(), transforms.Resize(16), transforms.CenterCrop(14), transforms.ToTensor()]
NORMALISED = transforms.Compose([*TO_INPUT, transforms.Normalize([0.2], [0.4])])


@pytest.fixture(scope="module")
def digits():
    with np.load(WEAK) as weak:
        return weak["x"][:300].reshape(-1, 28, 28), weak["y"][:300]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, digits):
    root = tmp_path_factory.mktemp("digits")
    for index, (image, label) in enumerate(zip(*digits, strict=True)):
        (root / NAMES[label]).mkdir(exist_ok=True)
        Image.fromarray(image).save(root / NAMES[label] / f"{index}.png")
    return root


def as_tensors(tests):
    return next(iter(torch.utils.data.DataLoader(tests, batch_size=len(tests))))


@pytest.fixture(scope="module")
def module(folder):
    """Too briefly trained to be right on all tests, and left in training mode."""
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Flatten(), nn.Linear(196, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 10))
    x, y = as_tensors(ImageFolder(folder, NORMALISED))
    optimiser = torch.optim.Adam(layers.parameters(), 0.01)
    for _ in range(8):
        optimiser.zero_grad()
        nn.functional.cross_entropy(layers(x), y).backward()
        optimiser.step()
    return layers


def test_each_form_of_a_torch_set_gives_pytorchs_accuracy(module, folder):
    in_place = ImageFolder(folder, NORMALISED)
    unknown_step = ImageFolder(folder, transforms.Compose([lambda image: image, NORMALISED]))
    for tests in (in_place, unknown_step, torch.utils.data.Subset(in_place, range(0, 300, 2))):
        x, y = as_tensors(tests)
        expected = (module.eval()(x).argmax(1) == y).double().mean().item()
        checked = mutaug.check(module.train(), tests)
        assert module.training
        assert checked.accuracy == pytest.approx(expected) and expected < 1
        assert checked.class_names == NAMES


def test_paths_and_hugging_face_sets_are_read_like_arrays(digits, folder):
    x, y = digits
    y = np.where(np.arange(len(y)) < 30, (y + 1) % 10, y)
    features = datasets.Features({"img": datasets.Image(), "label": datasets.ClassLabel(names=NAMES)})
    hosted = datasets.Dataset.from_dict({"img": list(map(Image.fromarray, x)), "label": y}, features)
    assert mutaug.check(LENET, x, y).accuracy == 0.9
    assert mutaug.check(LENET, hosted).accuracy == 0.9
    assert mutaug.check(LENET, hosted).class_names == NAMES
    assert mutaug.check(LENET, folder).accuracy == 1
    with pytest.raises(TypeError, match="parts train, test"):
        mutaug.check(LENET, datasets.DatasetDict({"train": hosted, "test": hosted}))


def test_a_module_and_a_folder_become_a_reviewed_run_that_pytest_checks(tmp_path, module, folder):
    run = tmp_path / "run"
    lines = []
    report = mutaug.augment(module, ImageFolder(folder, NORMALISED), out=run, progress=lines.append, **SMALL)
    assert any(line.startswith("Plan:") for line in lines)
    assert report.score.after == report["scores"]["post_training"]["held_out_after"]
    assert [layer["module"] for layer in report["layers"]] == ["1", "4"]
    assert len(ImageFolder(report.tests)) == 300 + len(report.images)
    assert report.images[0].class_name in NAMES and report.images[0].path.is_file()
    assert "Review the new images" in report._repr_html_()

    by_name_in_set = report["images"][1]["name_in_set"]
    assert mutaug.review(run, [report.images[0], by_name_in_set]).images == report.images[2:]
    assert mutaug.review(run, []).images == report.images[2:]
    assert mutaug.review(run, undo=True).images == report.images

    assert mutaug.verify(run, copy.deepcopy(module).eval())
    assert not mutaug.verify(run, nn.Sequential(nn.Hardtanh(0, 0.01), copy.deepcopy(module)).eval())
    example = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", ROOT / "examples/pytest/test_release.py"]
    (exported,) = tmp_path.glob("run-inputs/*/*.onnx")
    done = subprocess.run(
        example, env={**os.environ, "RUN": str(run), "NEXT_MODEL": str(exported)}, capture_output=True
    )
    assert done.returncode == 0, done.stdout


class Scaled(nn.Module):
    """Exact in float32, and lost to underflow in float16."""

    def forward(self, x):
        return x * 1e-4 * 1e-4 * 1e4 * 1e4


def test_a_module_is_judged_as_it_is_given(tmp_path, module, folder):
    run = tmp_path / "run"
    mutaug.augment(module, ImageFolder(folder, NORMALISED), out=run, family="release", placebos=0, device="cpu")
    sound = copy.deepcopy(module).eval()
    assert mutaug.verify(run, copy.deepcopy(sound).half())
    assert mutaug.verify(run, nn.Sequential(Scaled(), sound).eval())
    assert mutaug.verify(run, nn.Sequential(Scaled(), copy.deepcopy(sound)).eval().half()).verdict == "fail"

    quantised = torch.ao.quantization.quantize_dynamic(sound, {nn.Linear})
    verdict = mutaug.verify(run, quantised, html=tmp_path / "verdict.html")
    assert verdict, verdict
    assert "No regression in Sequential" in (tmp_path / "verdict.html").read_text()

    training = nn.Sequential(copy.deepcopy(module), nn.BatchNorm1d(10)).train()
    with pytest.warns(UserWarning, match="training mode"):
        assert not mutaug.verify(run, training, batch_size=1000)
    assert training.training and training[1].num_batches_tracked == 0

    torch.manual_seed(1)
    again = nn.Sequential(nn.Flatten(), nn.Linear(196, 32), nn.ReLU(), nn.Linear(32, 10))
    x, y = as_tensors(ImageFolder(folder, NORMALISED))
    optimiser = torch.optim.Adam(again.parameters(), 0.01)
    for _ in range(6):
        optimiser.zero_grad()
        nn.functional.cross_entropy(again(x), y).backward()
        optimiser.step()
    verdict = mutaug.verify(run, again.eval())
    assert verdict.report["retrained"], verdict


def test_a_layer_is_retrained_by_the_name_of_its_module(tmp_path, folder):
    layers = {"flat": nn.Flatten(), "hidden": nn.Linear(196, 8), "relu": nn.ReLU(), "last": nn.Linear(8, 10)}
    module = nn.Sequential(OrderedDict(layers))
    with pytest.raises(mutaug.MutaugError, match=r'no layer called "hiden".*"hidden", "last"'):
        mutaug.score(module, ImageFolder(folder, NORMALISED), train=folder, retrain="hiden", out=tmp_path / "run")


def test_wrong_types_are_named_and_leave_nothing(tmp_path, digits, folder, module):
    x, y = digits
    for arguments, words in [
        ((onnx.load(LENET), x, y), "is ModelProto"),
        ((LENET, x), "labels as y"),
        ((LENET, 7), "are int"),
        ((LENET, ["a.png", "b.png"]), "decoded image"),
        ((LENET, folder, y), "path of their labels"),
        ((LENET, torch.utils.data.DataLoader(ImageFolder(folder))), r"`\.dataset`"),
        ((LENET, ImageFolder(folder), y), "give x alone"),
    ]:
        with pytest.raises(TypeError, match=words):
            mutaug.score(*arguments, out=tmp_path / "run")
    with pytest.raises(ValueError, match=r"\(1, 1, 28, 28\).*`resize`"):
        mutaug.score(module, x, y, out=tmp_path / "run")
    with pytest.raises(TypeError, match="out="):
        mutaug.augment(LENET, folder)
    assert not list(tmp_path.iterdir())


def test_torch_is_not_imported():
    script = f"import mutaug, sys; mutaug.check({str(LENET)!r}, {str(WEAK)!r}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": str(ROOT / "python")}, check=True)
