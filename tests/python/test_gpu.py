"""The wgpu path on a pretended GPU, which counts launches, read-backs and memory."""

import json
import os
import re
import subprocess

import mutaug
import numpy as np
import pytest
from conftest import LENET, SHARED, WEAK, run

MOCK = SHARED / "tools/mock_gpu/with_mock_gpu"
COUNTS = re.compile(r"\[(?P<gpu>.*)\] launches (?P<launches>\d+), read-backs (?P<reads>\d+)")


def on_mock(*arguments, **settings):
    variables = {f"MOCK_{name.upper()}": str(value) for name, value in settings.items()}
    command = [MOCK, mutaug.program(), *map(str, arguments), "--json"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def digits(folder, count, label=None):
    """A GPU that computes nothing always answers 0, so tests for it take that label."""
    with np.load(WEAK) as weak:
        labels = weak["y"][:count] if label is None else np.full(count, label)
        np.savez(folder / "digits.npz", x=weak["x"][:count], y=labels)
    return ["--model", LENET, "--tests", folder / "digits.npz"]


def scoring(folder, count, label=None):
    return ["score", *digits(folder, count, label), "--no-release", "--overwrite", "--out", folder / "run"]


def test_each_launch_serves_several_mutants(tmp_path):
    done = on_mock(*scoring(tmp_path, 1000, 0), "--device=wgpu", skip=1)
    assert done.returncode == 0, done.stderr
    layers = 12
    assert int(COUNTS.search(done.stderr)["launches"]) < len(json.loads(done.stdout)["mutants"]) * layers / 2


def test_a_gpu_is_chosen_by_number_and_auto_leaves_a_small_model_to_the_cpu(tmp_path):
    check = ["check", *digits(tmp_path, 16, 0)]
    names = {COUNTS.search(on_mock(*check, f"--gpu={n}", gpus=2, skip=1).stderr)["gpu"] for n in (0, 1)}
    assert names == {"Mock GPU 0", "Mock GPU 1"}
    missing = on_mock(*check, "--gpu=2", gpus=2, skip=1)
    assert missing.returncode == 2
    assert "--gpu 2" in missing.stderr
    assert "Device: cpu" in on_mock(*scoring(tmp_path, 16)).stderr


@pytest.mark.parametrize("megabytes", [40, 200])
def test_little_memory_changes_no_verdict(tmp_path, megabytes):
    mutants = ["--operators=AFRm,LAm", "--max-mutants=8", "--placebos=1"]
    score = [*scoring(tmp_path, 24), *mutants]
    done = on_mock(*score, "--device=wgpu", mb=megabytes)
    assert done.returncode == 0, done.stderr
    assert "panicked" not in done.stderr
    verdicts = [[mutant["before"] for mutant in report["mutants"]] for report in (json.loads(done.stdout), run(*score))]
    assert verdicts[0] == verdicts[1]
    assert set(verdicts[1]) == {"survived", "killed", "trivial"}


def test_a_software_adapter_gets_a_warning(tmp_path):
    software = 4
    done = on_mock("check", *digits(tmp_path, 16, 0), "--device=wgpu", type=software, skip=1)
    assert "runs in software" in done.stderr
