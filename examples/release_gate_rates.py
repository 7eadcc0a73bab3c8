"""Counts how often `verify` fails fresh retrainings, healthy and faulty, after examples/deepmetis.sh has run.

python release_gate_rates.py OUT

The faulty ones are 40 new instances of the run's targets that survived the weak set, in equal shares.
"""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

HEALTHY = 20
FAULTY = 40
# Far from any seed that the experiment is likely to use, so that no instance here is one of its own.
FRESH_SEED = 1000


def mutaug(*arguments: object, allowed: tuple[int, ...] = (0,)) -> int:
    command = [os.environ.get("MUTAUG", "mutaug"), *map(str, arguments), "--quiet"]
    code = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
    if code not in allowed:
        sys.exit(code)
    return code


def main(out: Path) -> None:
    mutants = json.loads((out / "run/report.json").read_text())["mutants"]
    targets = [mutant["id"] for mutant in mutants if (mutant["role"], mutant["before"]) == ("targeted", "survived")]
    # The mutant TRD-50 is made by --operators TRD:50.
    operators = [target.replace("-", ":") for target in targets]
    per_target = math.ceil(FAULTY / len(targets))
    config = ["--config", out / "run/config.toml", "--placebos=0", "--overwrite"]

    # The weak set alone, with the same healthy judges.
    mutaug("score", *config, "--operators", operators[0], "--out", out / "weak-run")
    fresh = ["--operators", ",".join(operators), "--seed", FRESH_SEED, "--instances", max(per_target, 2)]
    mutaug("score", *config, *fresh, "--out", out / "fresh-run")
    mutaug("export", out / "fresh-run", "--to", out / "fresh")
    faulty = [out / "fresh" / target / f"{nth}.onnx" for nth in range(per_target) for target in targets][:FAULTY]
    healthy = [out / f"fresh/healthy/{FRESH_SEED + nth}.onnx" for nth in range(1, HEALTHY + 1)]
    for path in healthy:
        mutaug("train", *config, "--seed", path.stem, "--out", path)

    for name, models in (("healthy", healthy), ("faulty", faulty)):
        for run in ("weak-run", "run"):
            codes = {path: mutaug("verify", out / run, "--model", path, allowed=(0, 1, 4)) for path in models}
            failed = [path for path in models if codes[path] == 1]
            print(f"{run} fails {len(failed)} of {len(models)} {name}:", *(path.parent.name for path in failed))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
