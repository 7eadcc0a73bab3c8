"""Trains a run's instances on a Ray cluster, and then finishes the run here.

python ray_driver.py --shards 32 --gpus 1 -- mutaug augment --model M --tests T --out RUN \\
    --train D --recipe R.toml --cache CACHE

Every node must see the program, the inputs, the cache and the current folder under the same paths.
"""

import argparse
import os
import subprocess
import sys

import ray

# Bad input and a model near chance would fail again.
FINAL_EXIT_CODES = (2, 3)


class ShardFailedError(Exception):
    """Worth another try, which skips the instances that the cache has by then."""


def train_shard(command: list[str], folder: str) -> str:
    # Ray names the task's GPU in a variable that Vulkan ignores.
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if gpu.isdigit() and ray.get_gpu_ids():
        command = [*command, f"--gpu={gpu}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        kind = ValueError if done.returncode in FINAL_EXIT_CODES else ShardFailedError
        raise kind(f"exit code {done.returncode}: {done.stderr}")
    return done.stdout.strip()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--address", default="auto", help="of the cluster")
    parser.add_argument("--shards", type=int, required=True, help="a few for each job that can run at once")
    parser.add_argument("--cpus", type=int, default=1, help="for each job")
    parser.add_argument("--gpus", type=int, choices=[0, 1], default=1, help="for each job")
    parser.add_argument("--retries", type=int, default=3)
    parser.add_argument("command", nargs="+", help="the whole mutaug command, after --")
    arguments = parser.parse_args()

    ray.init(address=arguments.address)
    task = ray.remote(train_shard).options(
        num_cpus=arguments.cpus,
        num_gpus=arguments.gpus,
        max_retries=arguments.retries,
        retry_exceptions=[ShardFailedError],
        runtime_env={"env_vars": {"RAYON_NUM_THREADS": str(arguments.cpus)}},
    )
    shards = [f"--shard={number}/{arguments.shards}" for number in range(1, arguments.shards + 1)]
    waiting = {task.remote([*arguments.command, "--quiet", shard], os.getcwd()): shard for shard in shards}
    while waiting:
        finished, _ = ray.wait(list(waiting))
        for result in finished:
            print(f"{waiting.pop(result)}: {ray.get(result)}", file=sys.stderr)
    ray.shutdown()
    return subprocess.run(arguments.command).returncode


if __name__ == "__main__":
    sys.exit(main())
