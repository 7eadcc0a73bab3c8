"""Whole runs on other people's models and data, against onnxruntime."""

import csv
import gzip
import json
import subprocess
import sys
import tomllib

import jsonschema
import mutaug
import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
from conftest import LENET, MNIST_TEST, ROOT, SHARED, WEAK, run, weaken


def recheck(out, model, tests, *flags):
    run("export", out, "--to", out / "mutants")
    return recheck_exported(out, model, tests, *flags)


def recheck_exported(out, model, tests, *flags):
    inputs = [out, "--model", model, "--tests", tests, "--mutants", out / "mutants", *flags]
    done = subprocess.run([sys.executable, SHARED / "tools/recheck.py", *inputs], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_the_reference_run_beats_its_controls_and_suits_an_unrelated_model(tmp_path):
    report = run("augment", "--model", LENET, "--tests", WEAK, "--out", tmp_path, "--device=cpu")
    scores = report["scores"]["post_training"]
    classes = {image["label"] for image in report["images"]}
    assert sum(image["purpose"] == "kill" for image in report["images"]) <= 100
    assert len(classes) >= 8
    assert scores["after"] >= 0.9
    # On digits, borderline images are level with the search, to within a mutant or two.
    assert scores["held_out_after"] >= max(0.93, scores["random_after"] + 0.25, scores["boundary_after"] - 0.015)
    assert scores["placebos_killed"] <= 1

    with np.load(tmp_path / "tests.npz") as enlarged:
        x = enlarged["x"][report["tests"]["original"] :]
        y = enlarged["y"][report["tests"]["original"] :]
    other = ort.InferenceSession(SHARED / "models/mnist_torch_logsoftmax.onnx")
    inputs = ((x / 255 - 0.1307) / 0.3081).astype(np.float32)[:, None, None]
    answers = [other.run(None, {other.get_inputs()[0].name: image})[0].argmax() for image in inputs]
    assert np.mean(answers == y) >= 0.9

    jsonschema.validate(report, run("schema", "report"))
    jsonschema.validate(tomllib.loads((tmp_path / "config.toml").read_text()), run("schema", "config"))


@pytest.mark.parametrize(
    ("model", "data", "flags"),
    [
        ("lenet5", "mnist", []),
        ("mnist-8", "mnist", ["--scale", "1"]),
        ("mnist_tf2onnx_sigmoid", "mnist", []),
        ("mnist_keras2onnx_lstm", "mnist", []),
        ("cifar_resnet8_fp16", "cifar10", ["--scale", "1"]),
    ],
)
def test_verdicts_on_other_exporters_models_hold_on_onnxruntime(tmp_path, model, data, flags):
    model = SHARED / f"models/{model}.onnx"
    tests = tmp_path / "weak.npz"
    out = tmp_path / "run"
    weaken(model, SHARED / f"data/{data}/weak.npz", 150, tests, *flags)
    small = ["--max-mutants=20", "--placebos=1", "--max-new=6"]
    # The kill margin is in logits, which the recheck can get from a softmax but not from a sigmoid.
    if "sigmoid" in model.name:
        small.append("--margin=0")
    run("augment", "--model", model, "--tests", tests, "--out", out, *small, *flags)
    found = recheck(out, model, tests, *flags)
    assert found["after"] > found["before"]


def probabilities(model, images):
    session = ort.InferenceSession(model)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: [image / np.float32(255)]})[0] for image in images])


def test_kscore2_at_the_last_step_is_the_mean_l1_distance_on_onnxruntime(tmp_path):
    model = SHARED / "models/mnist_keras2onnx_lstm.onnx"
    with np.load(WEAK) as weak:
        x = weak["x"][:40]
        y = weak["y"][:40]
    mutaug.score(
        model, x, y, out=tmp_path / "run", operators=["SC", "SR", "GGF", "WGF"], draws=1, placebos=0, kscore2=3
    )
    run("export", tmp_path / "run", "--to", tmp_path / "mutants")

    healthy = probabilities(model, x[:3])
    mutants = [probabilities(path, x[:3]) for path in tmp_path.glob("mutants/*/0.onnx")]
    expected = np.mean([np.abs(mutant - healthy).sum(1) for mutant in mutants], 0)
    scores = np.loadtxt(tmp_path / "run/kscore2.csv", delimiter=",", skiprows=1)[:, 2].reshape(3, 28)
    np.testing.assert_allclose(scores[:, -1], expected, atol=1e-4)
    assert np.ptp(scores, axis=1).min() > 1e-3


def test_the_kill_margin_of_a_sigmoid_model_holds_on_its_logits(tmp_path):
    model = SHARED / "models/mnist_tf2onnx_sigmoid.onnx"
    tests, out = tmp_path / "weak.npz", tmp_path / "run"
    weaken(model, WEAK, 150, tests)
    run("augment", "--model", model, "--tests", tests, "--out", out, "--max-mutants=20", "--max-new=6")
    run("export", out, "--to", out / "mutants")
    bare = tmp_path / "logits.onnx"
    bare.write_bytes(model.read_bytes())
    for path in [bare, *out.glob("mutants/*/*.onnx")]:
        proto = onnx.load(path)
        sigmoids = [node for node in proto.graph.node if node.op_type == "Sigmoid"]
        sigmoids[-1].op_type = "Identity"
        onnx.save(proto, path)
    found = recheck_exported(out, bare, tests)
    assert found["after"] > found["before"]


def test_augment_raises_a_regression_models_held_out_score(tmp_path):
    model = tmp_path / "model.onnx"
    weak = tmp_path / "weak.npz"
    data = SHARED / "data/steering"
    recipe = ROOT / "examples/recipes/steering.toml"
    run("train", "--recipe", recipe, "--train", data / "train.npz", "--out", model, "--tolerance=0.15")
    weaken(model, data / "test.npz", 150, weak, "--tolerance=0.15")
    report = run("augment", "--model", model, "--tests", weak, "--out", tmp_path / "run", "--tolerance=0.15")
    scores = report["scores"]["post_training"]
    assert scores["held_out_after"] > max(scores["held_out_before"], scores["random_after"]) + 0.1


def accepted(images):
    rows = run("validate", "--model", LENET, "--tests", MNIST_TEST, "--images", images)
    return np.array([row["in_distribution"] for row in rows])


def first_images(idx_file):
    with gzip.open(idx_file) as file:
        return np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28 * 28)[:500]


def test_the_gate_agrees_with_people_and_refuses_what_is_no_digit(tmp_path):
    with open(SHARED / "data/human-validity/verdicts.csv", newline="") as file:
        validity = np.array([row["validity"] for row in csv.DictReader(file)])
    judged = accepted(SHARED / "data/human-validity/mnist.npz")
    assert (~judged[validity == "invalid"]).sum() >= 15
    assert judged[validity == "valid"].mean() >= 0.8

    real = first_images(SHARED / "data/mnist/train-images-idx3-ubyte.gz")
    fashion = first_images("/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz")
    dimmed = (fashion * real.mean() / fashion.mean(1, keepdims=True)).clip(0, 255).round().astype(np.uint8)
    for images in (255 - real, np.random.default_rng(0).permuted(real, axis=1), dimmed):
        np.savez(tmp_path / "other.npz", x=images.reshape(-1, 28, 28))
        assert accepted(tmp_path / "other.npz").mean() <= 0.1


def test_the_python_api_returns_arrays_in_kind_and_raises_the_programs_errors():
    with np.load(WEAK) as weak:
        x = (weak["x"][:200, None] / 255).astype(np.float32)
        y = np.eye(10)[weak["y"][:200]]
    result = mutaug.augment(
        LENET.read_bytes(), x, y, operators=["NEB", "NS"], placebos=1, max_new=4, mean=[-0.0], subtle=False
    )
    assert result.x.dtype == np.float32
    assert result.new_x.shape == (4, 1, 28, 28)
    assert result.new_y.shape == (4, 10)
    assert np.array_equal(result.x[:200], x)
    assert result.new_x.max() <= 1
    with pytest.raises(mutaug.MutaugError, match="near chance") as failure:
        mutaug.score(LENET, x, np.roll(y, 1, axis=1))
    assert failure.value.exit_code == 3


@pytest.mark.parametrize("activation", ["ReLU", "Softplus"])
def test_adaptive_scoring_finds_the_kills_in_neurons_that_answer_to_one_class(tmp_path, activation):
    random, classes = np.random.default_rng(1), 60
    templates = random.choice([-1.0, 1.0], (classes, 20 * 20))
    y = random.permutation(np.arange(5 * classes) % classes)
    x = 128 + 90 * templates[y] * random.uniform(0.7, 1, (len(y), 1))
    np.savez(tmp_path / "tests.npz", x=x.astype(np.uint8).reshape(-1, 20, 20), y=y)
    detect, decide = torch.nn.Linear(20 * 20, classes), torch.nn.Linear(classes, classes)
    detect.weight.data = torch.tensor(templates / 8).float()
    detect.bias.data = -detect.weight.data.sum(1) / 2 - 7
    decide.weight.data = torch.tensor(2 * np.eye(classes) + random.normal(0, 0.02, (classes, classes))).float()
    decide.bias.data = torch.tensor(random.normal(0, 0.1, classes)).float()
    model = torch.nn.Sequential(torch.nn.Flatten(), detect, getattr(torch.nn, activation)(), decide)
    torch.onnx.export(model, (torch.zeros(1, 1, 20, 20),), tmp_path / "model.onnx", dynamo=False)

    assert_adaptive_scoring_is_exact(tmp_path, "--model", tmp_path / "model.onnx", min_score=0.2)


def test_adaptive_scoring_finds_the_kills_in_the_logits_of_many_classes(tmp_path):
    model = SHARED / "models/signs.onnx"
    with np.load(SHARED / "data/signs/test.npz") as tests:
        x, y = tests["x"], tests["y"]
    session = ort.InferenceSession(model)
    inputs = (x / 255 - 0.5).transpose(0, 3, 1, 2).astype(np.float32)
    scores = session.run(None, {session.get_inputs()[0].name: inputs})[0]
    best_rival = np.where(np.eye(43, dtype=bool)[y], -np.inf, scores).max(1)
    easiest_first = np.argsort(best_rival - scores[np.arange(len(y)), y], kind="stable")
    kept = np.concatenate([easiest_first[y[easiest_first] == label][:7] for label in range(43)])
    np.savez(tmp_path / "tests.npz", x=x[kept], y=y[kept])
    assert_adaptive_scoring_is_exact(tmp_path, "--model", model, "--mean=0.5", min_score=0.05)


def assert_adaptive_scoring_is_exact(folder, *flags, min_score):
    inputs = [*flags, "--tests", folder / "tests.npz", "--no-release"]
    exact, adaptive = (run("score", *inputs, "--scoring", way, "--out", folder / way) for way in ("exact", "adaptive"))
    assert exact["scores"]["post_training"]["held_out_before"] > min_score
    assert [mutant["before"] for mutant in adaptive["mutants"]] == [mutant["before"] for mutant in exact["mutants"]]
    assert adaptive["scoring"]["share_of_pairs"] < 0.5
