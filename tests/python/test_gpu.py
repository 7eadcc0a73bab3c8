"""The wgpu path on a pretended GPU, which counts launches, read-backs and memory."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import mutaug
import numpy as np
import pytest
from conftest import LENET, MNIST_TRAIN, ROOT, SHARED, WEAK, run

MOCK = SHARED / "tools/mock_gpu"
COUNTS = re.compile(r"\[(?P<gpu>.*)\] launches (?P<launches>\d+), read-backs (?P<reads>\d+).*memory (?P<mb>\d+)")
# A trial checks three forms of a product with three read-backs each, and only then takes the time.
CHECKING_READS = 9


def on_mock(*arguments, **settings):
    variables = {f"MOCK_{name.upper()}": str(value) for name, value in settings.items()}
    command = [MOCK / "with_mock_gpu", mutaug.program(), *map(str, arguments), "--json"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def trials(tmp_path, monkeypatch):
    """Each pretended GPU has the same name, so none may meet another's trials."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "trials"))


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """Starts mutaug on the GPU of faulty_gpu.c."""
    folder = tmp_path_factory.mktemp("driver")
    source = ROOT / "tests/python/faulty_gpu.c"
    build = ["cc", "-O2", "-shared", "-fPIC", "-Wl,-z,nodelete", '-DNAME="Mock GPU"', "-I", MOCK, source, "-ldl"]
    subprocess.run([*build, "-o", folder / "driver.so"], check=True)
    driver = {"library_path": str(folder / "driver.so"), "api_version": "1.3.0"}
    (folder / "driver.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))

    def start(*arguments, **settings):
        variables = {f"MOCK_{name.upper()}": str(value) for name, value in settings.items()}
        variables |= {"VK_ICD_FILENAMES": str(folder / "driver.json"), "XDG_RUNTIME_DIR": str(folder)}
        command = [mutaug.program(), *map(str, arguments), "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=os.environ | variables, text=True, **pipes)

    return start


def report_of(process):
    printed, notes = process.communicate()
    assert process.returncode == 0, notes
    return json.loads(printed)


def verdicts(report, when="before"):
    return [mutant[when] for mutant in report["mutants"]]


def long_work(folder):
    """A model on which a whole run would take one thread well over five seconds."""
    with np.load(SHARED / "data/cifar10/test.npz") as cifar:
        np.savez(folder / "photos.npz", x=cifar["x"][:12], y=cifar["y"][:12])
    model = ["--model", SHARED / "models/cifar_resnet8_fp16.onnx", "--scale=1", "--tests", folder / "photos.npz"]
    few = ["--no-release", "--operators=NEB", "--max-mutants=2", "--placebos=0", "--threads=1"]
    return ["score", *model, *few, "--overwrite", "--out", folder / "run"]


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


def test_a_gpu_is_chosen_by_number_and_auto_leaves_short_work_to_the_cpu(tmp_path):
    check = ["check", *digits(tmp_path, 16, 0)]
    names = {COUNTS.search(on_mock(*check, f"--gpu={n}", gpus=2, skip=1).stderr)["gpu"] for n in (0, 1)}
    assert names == {"Mock GPU 0", "Mock GPU 1"}
    missing = on_mock(*check, "--gpu=2", gpus=2, skip=1)
    assert missing.returncode == 2
    assert "--gpu 2" in missing.stderr
    short = on_mock(*check)
    assert "Device: cpu" in short.stderr
    assert not COUNTS.search(short.stderr)


@pytest.mark.parametrize("megabytes", [40, 200])
def test_little_memory_changes_no_verdict(tmp_path, megabytes):
    mutants = ["--operators=AFRm,LAm", "--max-mutants=8", "--placebos=1"]
    score = [*scoring(tmp_path, 24), *mutants]
    done = on_mock(*score, "--device=wgpu", mb=megabytes)
    assert done.returncode == 0, done.stderr
    assert "panicked" not in done.stderr
    expected = verdicts(run(*score))
    assert verdicts(json.loads(done.stdout)) == expected
    assert set(expected) == {"survived", "killed", "trivial"}


def test_a_software_adapter_gets_a_warning(tmp_path):
    software = 4
    done = on_mock("check", *digits(tmp_path, 16, 0), "--device=wgpu", type=software, skip=1)
    assert "runs in software" in done.stderr


def test_auto_takes_a_fast_gpu_and_keeps_its_trial(tmp_path, faulty):
    score = long_work(tmp_path)
    # Other work on the machine can spoil a trial.
    for _ in range(3):
        shutil.rmtree(tmp_path / "trials", ignore_errors=True)
        if "Device: wgpu" in faulty(*score, "--dry-run", fast_after=CHECKING_READS).communicate()[1]:
            break
    # The same GPU is now slow, and right.
    report = report_of(faulty(*score))
    assert report["device"]["backend"] == "wgpu"
    assert verdicts(report) == verdicts(run(*score, "--device=cpu"))


@pytest.mark.parametrize(("fault", "reason"), [({}, "no faster"), ({"skip": 1}, "differs from the CPU in its outputs")])
def test_auto_leaves_a_slow_or_wrong_gpu_and_does_not_open_it_again(tmp_path, fault, reason):
    first, second = (on_mock(*long_work(tmp_path), **fault) for _ in range(2))
    for done in (first, second):
        assert json.loads(done.stdout)["device"]["backend"] == "cpu"
        assert reason in done.stderr
    assert int(COUNTS.search(first.stderr)["mb"]) < 200
    assert not COUNTS.search(second.stderr)


def test_a_resumed_run_stays_on_the_cpu_when_a_fast_gpu_appears(tmp_path, faulty):
    augment = ["augment", *long_work(tmp_path)[1:], "--max-new=4"]
    first = subprocess.Popen([mutaug.program(), *map(str, augment), "-q"])
    while first.poll() is None and not (tmp_path / "run/.mutaug/memo/device").exists():
        time.sleep(0.005)
    first.send_signal(signal.SIGINT)
    assert first.wait() != 0
    assert report_of(faulty(*augment, fast_after=CHECKING_READS))["device"]["backend"] == "cpu"


def test_a_gpu_that_is_lost_or_hangs_midway_ends_in_the_cpus_verdicts(tmp_path, faulty):
    mutants = ["--no-release", "--operators=NEB,LAm", "--max-mutants=6", "--placebos=1", "--max-new=4"]
    augment = ["augment", *digits(tmp_path, 24), *mutants]
    faults = {"scoring": {"lost_after": 3}, "search": {"lost_after": 25}, "hung": {"hung_after": 3}}
    runs = [faulty(*augment, "--device=wgpu", "--out", tmp_path / name, **fault) for name, fault in faults.items()]
    expected = run(*augment, "--device=cpu", "--out", tmp_path / "cpu")
    for report in map(report_of, runs):
        assert any("the GPU was lost" in note for note in report["notes"])
        assert verdicts(report) == verdicts(expected)
        assert report["images"]


def test_a_lost_training_ends_on_the_cpu_and_auto_reads_its_cache_without_a_gpu(tmp_path, faulty):
    recipe = tmp_path / "recipe.toml"
    settings = ["version = 1", 'loss = "cross_entropy"', 'optimiser = "adam"', "batch_size = 32", "epochs = 1"]
    recipe.write_text("\n".join([*settings, 'layers = [{ kind = "dense", units = 10 }]']))
    train = ["train", "--recipe", recipe, "--train", MNIST_TRAIN, "--train-size=2000", "--tests", WEAK]
    train += ["--cache", tmp_path / "cache", "--overwrite", "--out", tmp_path / "model.onnx"]
    trained = report_of(faulty(*train, "--device=wgpu", lost_after=5))
    assert trained["accuracy"] > 0.5
    cached = set((tmp_path / "cache").iterdir())
    assert run(*train) == trained
    assert set((tmp_path / "cache").iterdir()) == cached
    run(*train, "--device=cpu")
    assert set((tmp_path / "cache").iterdir()) > cached


def test_devices_names_a_wrong_gpu_and_times_only_the_cpu():
    cpu, gpu = json.loads(on_mock("devices", skip=1).stdout)["devices"]
    assert (cpu["backend"], cpu["agrees"], cpu["chosen"]) == ("cpu", True, True)
    assert [rates["graph"] for rates in cpu["rates"]] == ["LeNet-5", "MobileNet", "ResNet-18", "ViT-Ti"]
    assert (gpu["backend"], gpu["name"], gpu["agrees"], gpu["chosen"]) == ("wgpu", "Mock GPU 0", False, False)
    assert "outputs" in gpu["problem"]
    assert not gpu["rates"]
