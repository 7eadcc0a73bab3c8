"""A script that uses every public item of version 0.1.0 of the Python package.

It must keep passing as it is. If it does not, a change has broken somebody's script: mend the package, not this test.
"""

import dataclasses
import gzip
import json
import pickle
from pathlib import Path

import mutaug
import numpy as np
import pytest

SAMPLE = Path(__file__).resolve().parents[2] / "datasets/sample"
MODEL = SAMPLE / "lenet5.onnx"
TESTS = 200
SMALL = {"operators": ["NEB"], "max_mutants": 12, "placebos": 0, "device": "cpu"}


def read_idx(name, header_bytes):
    return np.frombuffer(gzip.decompress((SAMPLE / name).read_bytes()), np.uint8, offset=header_bytes)


@pytest.fixture
def x():
    return read_idx("mnist-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)[:TESTS]


@pytest.fixture
def y():
    return read_idx("mnist-labels-idx1-ubyte.gz", 8)[:TESTS]


def test_the_package_keeps_its_names_and_its_type_hints():
    assert {"Augmented", "MutaugError", "augment", "program", "score"} <= set(mutaug.__all__)
    assert str in mutaug.PathLike.__args__
    assert type(None) in mutaug.Setting.__args__
    assert Path(mutaug.__file__).with_name("py.typed").is_file()


def test_augment_returns_the_enlarged_arrays_and_keeps_the_run(tmp_path, x, y):
    result = mutaug.augment(model=MODEL, x=x, y=y, out=tmp_path / "run", max_new=3, **SMALL)
    assert isinstance(result, mutaug.Augmented)
    assert 0 < len(result.new_x) == len(result.new_y) == result.report["tests"]["generated"] <= 3
    assert result.x.dtype == x.dtype and result.y.dtype == y.dtype
    assert np.array_equal(result.x, np.concatenate([x, result.new_x]))
    assert np.array_equal(result.y, np.concatenate([y, result.new_y]))
    assert json.loads((tmp_path / "run/report.json").read_text()) == result.report
    assert (tmp_path / "run-inputs").is_dir()


def test_score_takes_every_kind_of_model_and_setting(tmp_path, x, y):
    by_name = mutaug.score(str(MODEL), x, y, **SMALL)
    assert by_name["tests"]["original"] == TESTS and by_name["search"] is None

    classes = tmp_path / "classes.txt"
    classes.write_text("\n".join("0123456789"))
    defaults = {"scale": 255.0, "mean": (0.0,), "std": [1], "bgr": False, "skip_bad": True, "seed": None}
    by_bytes = mutaug.score(
        model=MODEL.read_bytes(), x=x, y=y.tolist(), out=str(tmp_path / "run"), classes=classes, **defaults, **SMALL
    )
    assert by_bytes["scores"] == by_name["scores"]


def test_a_result_can_be_built_but_not_changed():
    result = mutaug.Augmented(np.arange(3), np.arange(3, 6), {"tests": {"original": 2}})
    assert [field.name for field in dataclasses.fields(result)] == ["x", "y", "report"]
    assert result.new_x.tolist() == [2] and result.new_y.tolist() == [5]
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.report = {}


def test_an_error_can_be_built_and_sent_between_processes():
    error = pickle.loads(pickle.dumps(mutaug.MutaugError(message="text", exit_code=2)))
    assert isinstance(error, RuntimeError)
    assert str(error) == "text" and error.exit_code == 2


@pytest.mark.parametrize(
    ("model", "settings", "exit_code", "words"),
    [
        (MODEL, {"min_score": 1.0}, 1, "--min-score"),
        (SAMPLE / "missing.onnx", {}, 2, "missing.onnx"),
        (b"not a model", {}, 2, "model.onnx"),
        (MODEL, {"no_such_flag": 1}, 2, "--no-such-flag"),
        (MODEL, {"mean": 9}, 3, "near chance"),
    ],
)
def test_a_failure_raises_its_exit_code(x, y, model, settings, exit_code, words):
    with pytest.raises(mutaug.MutaugError, match=words) as raised:
        mutaug.score(model, x, y, **SMALL, **settings)
    assert raised.value.exit_code == exit_code


def test_the_variable_names_the_program(tmp_path, monkeypatch):
    assert mutaug.program().is_file()
    monkeypatch.setenv("MUTAUG", str(tmp_path / "another"))
    assert mutaug.program() == (tmp_path / "another").resolve()
