"""The pass marks, checked by the shipped harnesses on onnxruntime."""

import importlib.util

import numpy as np
import onnx
import pytest
from conftest import LENET, ROOT, SHARED, WEAK, run, weaken
from onnx import numpy_helper

HARNESSES = ROOT / "examples/pytest"


def meets_marks(harness, out, model, monkeypatch):
    spec = importlib.util.spec_from_file_location("harness", HARNESSES / harness)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setenv("RUN", str(out))
    monkeypatch.setenv("NEXT_MODEL", str(model))
    try:
        module.test_the_next_model_meets_the_pass_marks()
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("harness", ["test_pass_marks.py", "test_regression_marks.py"])
def test_a_harness_is_short_and_needs_no_mutaug(harness):
    text = (HARNESSES / harness).read_text()
    assert len(text.splitlines()) < 20
    assert "import mutaug" not in text


def test_a_detectors_harness_passes_its_rounded_copy_and_fails_a_broken_one(tmp_path, monkeypatch):
    inputs, out = ROOT / "tests/fixtures/run-v6-boxes/inputs", tmp_path / "run"
    flags = ["--detector=yolov8", "--operators=NEB,GF,pruning", "--placebos=1", "--max-new=6"]
    run("augment", "--model", inputs / "model.onnx", "--tests", inputs, *flags, "--out", out)
    run("export", out, "--to", tmp_path / "mutants")
    harshest = max((tmp_path / "mutants").glob("pruning-*")) / "0.onnx"
    models = [inputs / "model.onnx", tmp_path / "mutants/placebo-1/0.onnx", harshest]
    assert [meets_marks("test_detection_marks.py", out, model, monkeypatch) for model in models] == [True, True, False]


@pytest.mark.parametrize("scoring", ["exact", "adaptive"])
def test_the_reported_rates_are_the_harnesss_on_the_held_out_mutants(tmp_path, monkeypatch, scoring):
    out = tmp_path / "run"
    flags = ["--accuracy=0.99", "--no-release", "--max-mutants=160", "--placebos=0", f"--scoring={scoring}"]
    report = run("augment", "--model", LENET, "--tests", WEAK, "--out", out, *flags)
    run("export", out, "--to", tmp_path / "mutants")
    missed = {"harmful": [], "harmless": []}
    for mutant in report["mutants"]:
        drop = mutant["estimated_drop"]
        if mutant["role"] == "held_out" and mutant["before"] in ("killed", "survived") and not 0.002 < drop < 0.01:
            model = tmp_path / "mutants" / mutant["id"] / "0.onnx"
            kind = "harmful" if drop >= 0.01 else "harmless"
            missed[kind].append(not meets_marks("test_pass_marks.py", out, model, monkeypatch))

    gate = report["scores"]["gate"]
    assert (gate["harmful"], gate["harmless"]) == (len(missed["harmful"]), len(missed["harmless"]))
    assert gate["after"] == pytest.approx(np.mean(missed["harmful"]))
    assert gate["false_alarms"] == pytest.approx(np.mean(missed["harmless"]))
    assert gate["after"] > gate["before"]


def test_a_regressor_meets_its_marks_in_float16_and_misses_them_with_an_offset(tmp_path, monkeypatch):
    data, model, weak, out = SHARED / "data/steering", tmp_path / "model.onnx", tmp_path / "weak.npz", tmp_path / "run"
    recipe = ROOT / "examples/recipes/steering.toml"
    run("train", "--recipe", recipe, "--train", data / "train.npz", "--out", model, "--tolerance=0.15")
    weaken(model, data / "test.npz", 150, weak, "--tolerance=0.15")
    run("augment", "--model", model, "--tests", weak, "--out", out, "--tolerance=0.15", "--max-mutants=60")

    def changed(change):
        version = onnx.load(model)
        for tensor in version.graph.initializer:
            weights = numpy_helper.to_array(tensor)
            if weights.dtype == np.float32:
                tensor.CopyFrom(numpy_helper.from_array(change(weights).astype(np.float32), tensor.name))
        onnx.save(version, tmp_path / "next.onnx")
        return meets_marks("test_regression_marks.py", out, tmp_path / "next.onnx", monkeypatch)

    assert changed(lambda weights: weights.astype(np.float16))
    assert not changed(lambda weights: weights + 0.06 * (weights.size == 1))
