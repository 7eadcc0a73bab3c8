"""A model is fed what a set's own items hold, whatever made them."""

import subprocess
import sys

import mutaug
import numpy as np
import onnx
import pytest
import torch
from conftest import WEAK
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from torchvision import transforms as T
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import datasets

SIDE = 12
NORMALISE = T.Normalize([0.2, 0.3, 0.4], [0.5, 0.4, 0.3])


def linear_model(path, outputs):
    """Its outputs show any change of its input."""
    weights = np.random.default_rng(0).normal(size=(3 * SIDE * SIDE, outputs)).astype("f4")
    nodes = [helper.make_node("Flatten", ["x"], ["flat"]), helper.make_node("MatMul", ["flat", "w"], ["y"])]
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in [("x", [1, 3, SIDE, SIDE]), ("y", [1, outputs])]
    ]
    graph = helper.make_graph(nodes, "linear", ends[:1], ends[1:], [numpy_helper.from_array(weights, "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return weights


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    with np.load(WEAK) as weak:
        digits = weak["x"][:120].reshape(40, 3, 28, 28)
    for index, planes in enumerate(digits):
        (root / f"n0000000{index % 2}").mkdir(exist_ok=True)
        Image.fromarray(planes.transpose(1, 2, 0)).save(root / f"n0000000{index % 2}" / f"{index}.png")
    return root


def assert_is_fed(tests, expected, tmp_path):
    weights = linear_model(tmp_path / "m.onnx", 2)
    try:
        mutaug.check(tmp_path / "m.onnx", tests, save_outputs=tmp_path / "outputs.npy")
    except mutaug.MutaugError as error:
        assert error.exit_code == 3, error
    own = np.stack(expected).reshape(len(expected), -1)
    # Rounding each value to 8 bits moves an output by this much at three standard deviations.
    rounding = np.ptp(own) / 255 * np.sqrt(len(weights))
    assert np.abs(np.load(tmp_path / "outputs.npy") - own @ weights).max() < 1.3 * rounding


@pytest.mark.parametrize(
    "steps",
    [
        [T.Resize(SIDE), T.ToTensor(), NORMALISE],
        [T.ToTensor(), T.Resize(SIDE, antialias=False), NORMALISE],
        [T.ToTensor(), T.Resize(SIDE, T.InterpolationMode.NEAREST)],
        [T.Resize(SIDE), v2.ToImage(), v2.ToDtype(torch.float32)],
        [T.Resize(SIDE), v2.ToImage(), v2.ToDtype(torch.float32), T.Normalize([120] * 3, [60] * 3)],
        [T.Resize(SIDE), T.ToTensor(), lambda x: 2 * x - 1],
        [T.Resize(SIDE), T.ToTensor(), T.Normalize([0.0], [2.0])],
        [T.Resize(SIDE), T.ToTensor(), NORMALISE, lambda x: x.flip(0)],
    ],
)
def test_a_torch_set_feeds_its_own_tensors(steps, folder, tmp_path):
    tests = ImageFolder(folder, T.Compose(steps))
    assert_is_fed(tests, [image for image, _ in tests], tmp_path)


@pytest.mark.parametrize("column", ["pixel_values", "input"])
def test_a_hugging_face_transform_counts_although_the_photo_stays(column, folder, tmp_path):
    photos, labels = zip(*ImageFolder(folder), strict=True)
    steps = T.Compose([T.CenterCrop(SIDE), T.ToTensor(), NORMALISE])
    tests = datasets.Dataset.from_dict({"image": list(photos), "label": labels})
    tests = tests.with_transform(lambda batch: {**batch, column: list(map(steps, batch["image"]))})
    assert_is_fed(tests, list(map(steps, photos)), tmp_path)


def test_a_folder_that_is_read_alike_stays_in_place(folder, tmp_path):
    linear_model(tmp_path / "m.onnx", 2)
    tests = ImageFolder(folder, T.Compose([T.Resize(14), T.CenterCrop(SIDE), T.ToTensor(), NORMALISE]))
    assert mutaug._sets.settings_for_tests(tests, None, tmp_path, {})["tests"] == folder


def test_the_line_for_imagenets_classes_gives_the_models_order(tmp_path):
    weights = linear_model(tmp_path / "m.onnx", 1000)
    # Each class gets the image that its output likes best.
    for index, name in [(0, "n01440764"), (217, "n02102040"), (999, "n15075141")]:
        (tmp_path / "tests" / name).mkdir(parents=True)
        pixels = np.uint8(255 * (weights[:, index] > 0)).reshape(3, SIDE, SIDE).transpose(1, 2, 0)
        Image.fromarray(pixels).save(tmp_path / "tests" / name / "a.png")
    as_items = ImageFolder(tmp_path / "tests", T.Compose([T.ToTensor(), lambda x: x]))
    for tests in (tmp_path / "tests", ImageFolder(tmp_path / "tests", T.ToTensor()), as_items):
        with pytest.raises(mutaug.MutaugError, match="--classes imagenet") as refusal:
            mutaug.check(tmp_path / "m.onnx", tests)
        if not (tmp_path / "imagenet.txt").exists():
            line = str(refusal.value).splitlines()[-1].replace("python", sys.executable, 1)
            subprocess.run(line, shell=True, cwd=tmp_path, check=True)
        assert mutaug.check(tmp_path / "m.onnx", tests, classes=tmp_path / "imagenet.txt").accuracy == 1
