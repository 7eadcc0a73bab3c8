"""What researchers get of a finished run."""

import os
import subprocess
import sys

import mutaug
import numpy as np
import onnxruntime
import pytest
from conftest import LENET, ROOT, WEAK


@pytest.fixture(scope="module")
def tests(tmp_path_factory):
    path = tmp_path_factory.mktemp("research") / "tests.npz"
    with np.load(WEAK) as weak:
        np.savez(path, x=weak["x"][:300], y=weak["y"][:300])
    return path


@pytest.fixture(scope="module")
def report(tests):
    return mutaug.augment(LENET, tests, out=tests.with_name("run"), max_mutants=60, placebos=2, graded=10)


def margins(model, x, y):
    session = onnxruntime.InferenceSession(model)
    images = (x.reshape(-1, 1, 1, 28, 28) / 255).astype(np.float32)
    logits = np.concatenate([session.run(None, {session.get_inputs()[0].name: own})[0] for own in images])
    return logits[range(len(y)), y] - np.where(np.eye(10, dtype=bool)[y], -np.inf, logits).max(1)


def test_the_kill_matrix_is_that_of_onnxruntime_on_the_targeted_mutants(report, tmp_path):
    matrix = mutaug.kill_matrix(report.folder)
    assert list(matrix.mutant) == [mutant["id"] for mutant in report["mutants"]]
    assert list(matrix.image[~matrix.is_original]) == [image.file for image in report.images]
    counted = (matrix.family == "post_training") & (matrix.role == "held_out")
    counted &= np.isin(matrix.before, ["killed", "survived"])
    assert matrix.kills[counted].any(1).mean() == report.score.after
    assert matrix.kills[counted][:, matrix.is_original].any(1).mean() == report.score.before

    with np.load(report.tests) as enlarged:
        x, y = enlarged["x"], enlarged["y"].astype(int)
    is_clear = margins(LENET, x, y) >= report["kill_margin"]
    mutants = mutaug.targeted_mutants(report.folder, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= set(matrix.mutant[matrix.role == "targeted"])
    for mutant in [own for own in mutants if own.family == "post_training"]:
        own = margins(mutant.files[0], x, y)
        row = matrix.kills[list(matrix.mutant).index(mutant.id)]
        assert (row == (is_clear & (own <= 0)))[abs(own) > 1e-3].all(), mutant.id
        assert not (mutant.survives and row[matrix.is_original].any())


def test_arrays_from_outside_are_judged_by_their_seeds(report):
    with np.load(report.tests) as enlarged:
        x, y = enlarged["x"][300:], enlarged["y"][300:]
    assert mutaug.judge(report.folder, x).scores == report.scores
    # With one pixel changed, the run no longer knows them.
    x[:, 14, 14] ^= 1
    seeds = [image.seed for image in report.images]
    judged = mutaug.judge(report.folder, x / 255, seeds=[-1, *seeds[1:]], y=y)
    assert judged.admissions[0] == "unchecked" and judged.admissions.count("valid") >= len(x) - 3
    assert judged.score.after == pytest.approx(report.score.after, abs=0.1)
    assert mutaug.kill_matrix(report.folder, x[:2], seeds=seeds[:2]).kills.shape[1] == 302
    with pytest.raises(mutaug.MutaugError, match="neither a label nor a seed"):
        mutaug.judge(report.folder, x)


def test_a_review_is_carried_over_and_enlarged_arrays_give_no_seeds(tests, tmp_path):
    small = {"max_mutants": 20, "placebos": 0, "no_release": True, "max_new": 6}
    with np.load(tests) as arrays:
        first = mutaug.augment(LENET, arrays["x"], arrays["y"], out=tmp_path / "first", **small)
    mutaug.review(tmp_path / "first", first.images[:1], accept=first.images[1:])
    second = mutaug.augment(LENET, from_run=tmp_path / "first", out=tmp_path / "second")
    assert [own.file for own in second.images if own.approved] == [own.file for own in first.images[1:]]
    assert f"mutaug review {tmp_path / 'second'} --marks" in second._repr_html_()

    again = mutaug.augment(LENET, first.x[::-1] / 255, first.y[::-1], **small)
    assert again.images and all(image.seed >= len(first.images) for image in again.images)


@pytest.mark.skipif("MUTAUG_WHEEL" not in os.environ, reason="needs the wheel that .ci/run builds")
def test_the_example_compares_an_attack_with_the_search_from_the_installed_wheel(tests, tmp_path):
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--prefix", tmp_path, os.environ["MUTAUG_WHEEL"]]
    subprocess.run([sys.executable, *install], check=True)
    [packages] = tmp_path.glob("lib/python*/site-packages")
    environment = {name: value for name, value in os.environ.items() if name != "MUTAUG"}
    example = [sys.executable, ROOT / "examples/compare_attack.py", LENET, tests, tmp_path / "run"]
    done = subprocess.run(example, env={**environment, "PYTHONPATH": str(packages)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    attack, ours = ([float(cell.rstrip("%")) for cell in line.split()[1:]] for line in done.stdout.splitlines()[-2:])
    assert attack[0] == ours[0] == ours[1] and attack[1] > 0 and attack[3] > attack[2] == ours[2]
    assert ours[3] == round(100 * mutaug.Report.read(tmp_path / "run").score.after, 1)
