"""The Ray driver on a local cluster, and the Slurm script."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time

import mutaug
import psutil
import pytest
from conftest import MNIST_TEST, MNIST_TRAIN, ROOT, run, weaken

RECIPE = """version = 1
loss = "cross_entropy"
optimiser = "adam"
learning_rate = 0.005
batch_size = 64
epochs = 4
layers = [{ kind = "dense", units = 64, activation = "relu" }, { kind = "dense", units = 10 }]
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The arguments of a pre-training run, and its report from one process."""
    folder = tmp_path_factory.mktemp("job")
    (folder / "recipe.toml").write_text(RECIPE)
    training = ["--recipe", folder / "recipe.toml", "--train", MNIST_TRAIN, "--train-size=4000", "--device=cpu"]
    run("train", *training, "--out", folder / "model.onnx", "--seed=99")
    weaken(folder / "model.onnx", MNIST_TEST, 600, folder / "weak.npz")
    inputs = ["--model", folder / "model.onnx", "--tests", folder / "weak.npz"]
    arguments = ["augment", *inputs, *training, "--operators=HNE,TRD:60", "--instances=6", "--placebos=1"]
    return arguments, run(*arguments, "--out", folder / "alone")


@pytest.fixture
def cluster(monkeypatch):
    """The address of a cluster on the loopback interface that reports no usage."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray

    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        context = ray.init(
            "local",
            num_cpus=2,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
            object_store_memory=100 << 20,
        )
        address = context.address_info["gcs_address"]
        try:
            assert address.startswith("127.0.0.1:")
            yield address
        finally:
            ray.shutdown()


def assert_like_one_process(report, alone):
    assert report["trained"] == 0 < alone["trained"]
    for key in ("scores", "mutants", "images", "operators"):
        assert report[key] == alone[key], key


def test_a_run_over_ray_with_a_killed_worker_gives_the_verdicts_of_one_process(tmp_path, job, cluster):
    arguments, alone = job
    cache = tmp_path / "cache"
    command = [mutaug.program(), *arguments, "--cache", cache, "--out", tmp_path / "run", "--json"]
    script = [sys.executable, ROOT / "examples/cluster/ray_driver.py", "--address", cluster, "--shards=3", "--gpus=0"]
    driver = subprocess.Popen([*script, "--", *command], stdout=subprocess.PIPE)

    shards = []
    while not shards:
        assert driver.poll() is None
        time.sleep(0.02)
        if any(cache.glob("*.instance")):
            shards = [child for child in psutil.Process().children(recursive=True) if is_shard(child)]
    for process in (shards[0].parent(), shards[0]):
        process.send_signal(signal.SIGKILL)
    assert len(list(cache.glob("*.instance"))) < alone["trained"]

    driver.communicate(timeout=600)
    assert driver.returncode == 0
    assert_like_one_process(json.loads((tmp_path / "run/report.json").read_text()), alone)


def is_shard(process):
    try:
        return any(word.startswith("--shard=") for word in process.cmdline())
    except psutil.Error:
        return False


def test_the_slurm_script_trains_a_shard_for_each_array_task(tmp_path, job):
    arguments, alone = job
    command = [ROOT / "examples/cluster/slurm.sh", mutaug.program(), *arguments, "--cache", tmp_path / "cache"]
    for task in "12":
        subprocess.run(
            command, env=os.environ | {"SLURM_ARRAY_TASK_ID": task, "SLURM_ARRAY_TASK_COUNT": "2"}, check=True
        )
    assert_like_one_process(json.loads(subprocess.check_output([*command, "--out", tmp_path / "run", "--json"])), alone)


@pytest.mark.parametrize(("visible", "added"), [("2", " --gpu 2"), ("0,1", ""), ("GPU-5ebe", ""), ("", "")])
def test_the_slurm_script_passes_on_the_number_of_a_single_gpu(visible, added):
    command = [ROOT / "examples/cluster/slurm.sh", "echo", "augment"]
    printed = subprocess.check_output(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": visible}, text=True)
    assert printed == f"augment{added}\n"
