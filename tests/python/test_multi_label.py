"""A model that names both digits of a pair, against onnxruntime."""

import csv
import gzip
import json
import subprocess

import mutaug
import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
from conftest import MNIST_TEST, MNIST_TRAIN, run
from onnx import numpy_helper
from PIL import Image
from torch import nn

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TESTS = 300


def pairs(images_file, count):
    x = np.frombuffer(gzip.decompress(images_file.read_bytes()), np.uint8, offset=16).reshape(-1, 28, 28)
    labels_file = images_file.with_name(images_file.name.replace("images-idx3", "labels-idx1"))
    y = np.frombuffer(gzip.decompress(labels_file.read_bytes()), np.uint8, offset=8)
    left, right = np.random.default_rng(0).integers(len(x), size=(2, count))
    marks = np.eye(10, dtype=np.uint8)
    return np.concatenate([x[left], x[right]], axis=2), marks[y[left]] | marks[y[right]]


def logits(model, images):
    """The graph's final sigmoid is taken off, since it saturates."""
    graph = onnx.load(model)
    graph.graph.node[-1].op_type = "Identity"
    session = ort.InferenceSession(graph.SerializeToString())
    return session.run(None, {"image": (images[:, None] / 255).astype(np.float32)})[0]


def margins(model, images, marks):
    return logits(model, images) * (2.0 * marks - 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 8, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 16, 5), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(16, 64, 4), nn.ReLU(), nn.MaxPool2d((1, 8)), nn.Flatten(), nn.Linear(64, 10)]
    network = nn.Sequential(*layers)
    x, y = (torch.tensor(array).float() for array in pairs(MNIST_TRAIN, 60_000))
    optimiser = torch.optim.Adam(network.parameters(), 0.005)
    for batch in torch.arange(len(x)).split(64):
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(x[batch, None] / 255), y[batch]).backward()
        optimiser.step()
    model = nn.Sequential(network, nn.Sigmoid()).eval()
    ports = {"input_names": ["image"], "dynamic_axes": {"image": {0: "batch"}}}
    torch.onnx.export(model, (x[:1, None],), folder / "model.onnx", dynamo=False, **ports)

    images, marks = pairs(MNIST_TEST, TESTS)
    np.savez(folder / "tests.npz", x=images, y=marks)
    (folder / "names.txt").write_text("\n".join(NAMES))
    cells, columns = [("path", "labels")], [("path", *NAMES)]
    for index, (image, row) in enumerate(zip(images, marks, strict=True)):
        Image.fromarray(image).save(folder / f"{index}.png")
        cells.append((f"{index}.png", ";".join(NAMES[digit] for digit in np.flatnonzero(row))))
        columns.append((f"{index}.png", *row))
    for name, rows in [("cells", cells), ("columns", columns)]:
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return folder


@pytest.fixture(scope="module")
def report(folder):
    inputs = ["--model", folder / "model.onnx", "--tests", folder / "cells.csv", "--classes", folder / "names.txt"]
    return run("augment", *inputs, "--draws=2", "--scoring=exact", "--device=cpu", "--out", folder / "run")


def enlarged_set(folder, report):
    listing = folder / "run" / report["tests"]["path"]
    rows = list(csv.DictReader(listing.open()))
    images = np.stack([Image.open(listing.parent / row["path"]) for row in rows])
    return images, np.array([[name in row["labels"].split(";") for name in NAMES] for row in rows])


def verify(folder, *flags):
    done = subprocess.run([mutaug.program(), "verify", folder / "run", "--json", *flags], capture_output=True)
    return json.loads(done.stdout)


def test_every_form_of_labels_and_thresholds_gives_the_accuracy_of_onnxruntime(folder):
    images, marks = pairs(MNIST_TEST, TESTS)
    scores = 1 / (1 + np.exp(-logits(folder / "model.onnx", images)))
    each = np.linspace(0.1, 0.9, 10).round(2)
    for tests, flags, threshold in [
        ("tests.npz", [], 0.5),
        ("columns.csv", ["--threshold=0.9"], 0.9),
        ("cells.csv", ["--classes", folder / "names.txt", "--thresholds", ",".join(map(str, each))], each),
    ]:
        check = run("check", "--model", folder / "model.onnx", "--tests", folder / tests, *flags)
        assert check["task"] == "multilabel"
        assert check["model"]["accuracy"] == pytest.approx(((scores > threshold) == marks).all(1).mean())


def test_each_label_kills_on_its_own_and_the_kills_hold_for_the_saved_files(folder, report):
    images, marks = enlarged_set(folder, report)
    own = margins(folder / "model.onnx", images, marks)
    assert own[TESTS:].min() >= 0.99 * report["kill_margin"] > 0
    assert [image["label"] for image in report["images"]] == [list(np.flatnonzero(row)) for row in marks[TESTS:]]

    run("export", folder / "run", "--to", folder / "mutants")
    listed = {row["mutant"]: row for row in csv.DictReader((folder / "run/kills.csv").open())}
    by_partly_wrong_tests = 0
    for mutant in report["mutants"]:
        if mutant["id"] not in listed or mutant["before"] not in ("killed", "survived"):
            continue
        lost = margins(folder / "mutants" / mutant["id"] / "0.onnx", images, marks) <= 0
        kills = (lost & (own >= report["kill_margin"])).any(1)
        assert (mutant["before"] == "killed") == kills[:TESTS].any(), mutant["id"]
        assert (mutant["after"] == "killed") == (kills[:TESTS].any() or lost[TESTS:].any()), mutant["id"]
        by_partly_wrong_tests += kills[own.min(1) <= 0].any()
    assert by_partly_wrong_tests > 0
    scores = report["scores"]["post_training"]
    assert scores["held_out_after"] > max(scores["held_out_before"], scores["random_after"])
    assert scores["placebos_killed"] <= 1


def test_verify_passes_a_copy_and_fails_a_lost_label_as_a_file_and_as_answers(folder, report):
    assert verify(folder, "--model", folder / "model.onnx")["verdict"] == "pass"
    damaged = onnx.load(folder / "model.onnx")
    bias = next(tensor for tensor in damaged.graph.initializer if list(tensor.dims) == [10])
    bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) - 50 * np.eye(10, dtype="f4")[7], bias.name))
    onnx.save(damaged, folder / "damaged.onnx")
    verdict = verify(folder, "--model", folder / "damaged.onnx", "--html", folder / "verdict.html")
    assert verdict["verdict"] == "fail"
    assert all(7 in failure["label"] and 7 not in failure["answer"] for failure in verdict["failures"])
    assert "seven + " in (folder / "verdict.html").read_text()

    images, _ = enlarged_set(folder, report)
    for model, expected in [("model", "pass"), ("damaged", "fail")]:
        scores = logits(folder / f"{model}.onnx", images)
        for form in [scores, torch.tensor(scores).sigmoid().numpy(), scores > 0]:
            np.save(folder / "answers.npy", form)
            assert verify(folder, "--predictions", folder / "answers.npy")["verdict"] == expected
    assert mutaug.verify(folder / "run", lambda batch: logits(folder / "model.onnx", batch))


def test_a_review_drops_an_image_and_the_page_names_all_its_labels(folder, report):
    first = next(image for image in report["images"] if len(image["label"]) == 2)
    assert " + ".join(NAMES[digit] for digit in first["label"]) in (folder / "run/report.html").read_text()
    reviewed = mutaug.review(folder / "run", [first["file"]])
    assert [image.label for image in reviewed.images] == [own["label"] for own in report["images"] if own != first]
    assert mutaug.review(folder / "run", undo=True)["scores"] == report["scores"]
