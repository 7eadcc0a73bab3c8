"""What people really export and save, against the tools that wrote it."""

import csv
import subprocess
import sys

import mutaug
import numpy as np
import pytest
import torch
import transformers
from conftest import MNIST_TEST, SHARED, run, weaken
from huggingface_hub import snapshot_download

PHOTOS = SHARED / "data/photos"


def test_every_everyday_case_is_right():
    command = [sys.executable, SHARED / "tools/try_cases.py", mutaug.program(), SHARED / "cases"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", ["lenet5_dynamic_int8", "lenet5_ort_extended"])
def test_a_lenet_from_onnxruntimes_tools_is_augmented(name, tmp_path):
    model = SHARED / f"models/exports/{name}.onnx"
    weaken(model, MNIST_TEST, 300, tmp_path / "weak.npz")
    flags = ["--max-mutants", 60, "--placebos", 2, "--graded", 20, "--device", "cpu"]
    report = run("augment", "--model", model, "--tests", tmp_path / "weak.npz", "--out", tmp_path / "run", *flags)
    scores = report["scores"]["post_training"]
    assert scores["after"] > scores["before"]


@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "microsoft/resnet-50"])
def test_a_hugging_face_model_gives_its_pipelines_classes(name, tmp_path):
    pipeline = transformers.pipeline("image-classification", name)
    torch.onnx.export(pipeline.model, (torch.zeros(1, 3, 224, 224),), tmp_path / "model.onnx", verbose=False)
    files = snapshot_download(name, allow_patterns=["*.json"])
    inputs = ["--model", tmp_path / "model.onnx", "--tests", PHOTOS, "--model-config", files]
    check = run("check", *inputs, "--save-outputs", tmp_path / "outputs.npy")

    ours = [check["class_names"][top] for top in np.load(tmp_path / "outputs.npy").argmax(1)]
    with open(PHOTOS / "labels.csv") as rows:
        theirs = [pipeline(str(PHOTOS / row["path"]))[0]["label"] for row in csv.DictReader(rows)]
    assert ours == theirs
