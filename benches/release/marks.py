#!/usr/bin/env python3
"""Judges the release benchmark's versions by a run's pass marks, from onnxruntime's top classes alone.

    marks.py PROGRAM --model M.onnx --full FULL.npz --work DIR [--pool-size N [--pool-from SET]] [OTHER FLAGS]

The pool has no labels. It is drawn from FULL unless another SET is given, and takes no part in the true losses.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import harness
import numpy as np
import rates
from rates import recheck, release_bench


def keys_of(images: Any) -> list[bytes]:
    return [image.tobytes() for image in images]


def draw_pool(work: Path, options: argparse.Namespace, source: Path, size: int) -> tuple[Path, Any]:
    """Returns its file, and which images of the full set are neither in it nor among the tests."""
    tests = set(keys_of(recheck.read_set(work / "tests.npz")[0]))
    images = recheck.read_set(source)[0]
    images = images[[key not in tests for key in keys_of(images)]]
    pool = np.random.default_rng(options.draw).permutation(images)[:size]
    np.savez(work / "pool.npz", x=pool)
    used = tests | set(keys_of(pool))
    return work / "pool.npz", np.array([key not in used for key in keys_of(recheck.read_set(options.full)[0])])


def right_answers(model: Path, options: argparse.Namespace) -> Any:
    known = model.with_suffix(".right.npy")
    if not known.exists():
        inputs, labels = rates.inputs_of(options.full, options)
        np.save(known, release_bench.outputs(model, inputs).argmax(1) == labels)
    return np.load(known)


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--pool-size", type=int, default=0)
    parser.add_argument("--pool-from", type=Path)
    pooling, sys.argv[1:] = parser.parse_known_args()
    options = rates.read_options(__doc__)
    run = rates.run_benchmark(options)
    work = run.parent
    kinds = rates.versions(work, options)
    versions = [(kind, work / f"{name}.onnx", drop) for kind in kinds for name, drop in kinds[kind].items()]

    def judge(run: Path, pool: Path | None = None) -> None:
        def inputs_of(marks: dict[str, Any], folder: Path) -> Any:
            return rates.inputs_of(folder / marks["set"], options)[0]

        harness.judge(options.program, run, versions, inputs_of, options.allowed, pool)

    judge(run)
    if pooling.pool_size:
        pool, unused = draw_pool(work, options, pooling.pool_from or options.full, pooling.pool_size)
        before = right_answers(work / "base.onnx", options)[unused].mean()
        versions = [
            (kind, own, 100 * (before - right_answers(own, options)[unused].mean())) for kind, own, _ in versions
        ]
        flags = [f"--config={run}/config.toml", f"--pool={pool}", f"--out={work}/pooled", "--overwrite"]
        subprocess.run([options.program, "augment", "-q", *flags], stdout=subprocess.DEVNULL, check=True)
        print(json.dumps({"pool": pooling.pool_size}))
        judge(work / "pooled", pool)


if __name__ == "__main__":
    main()
