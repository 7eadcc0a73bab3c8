"""Makes the cases against which ONNX import and export are tested.

model_cases.py make SUITE FOLDER [ARGUMENT...]   writes FOLDER/cases.json, unless it is up to date
model_cases.py rerun FOLDER                      runs each case's written.onnx on onnxruntime
"""

import hashlib
import importlib
import json
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
from model_runtime import Suite, session

SUITES = {
    "shared": "model_shared",
    "families": "model_families",
    "pretrained": "model_families",
    "operators": "model_operators",
    "windows": "model_operators",
    "quantised": "model_quantised",
    "optimised": "model_optimised",
    "exports": "model_shared",
}


def make(name: str, folder: Path, arguments: list[str]) -> None:
    here = Path(__file__).parent
    sources = [(here / f"{module}.py").read_text() for module in ("model_runtime", SUITES[name])]
    versions = [version(package) for package in ("onnx", "onnxruntime", "onnxscript", "timm", "torch")]
    stamp = hashlib.sha256(json.dumps([sources, versions, arguments]).encode()).hexdigest()
    if (folder / stamp).exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    suite = Suite(folder)
    getattr(importlib.import_module(SUITES[name]), name)(suite, *arguments)
    (folder / "cases.json").write_text(json.dumps(suite.cases))
    (folder / stamp).touch()


def rerun(folder: Path) -> None:
    """Loosens the batch and adds an image, which must not disturb the others."""
    for written in folder.glob("*/written.onnx"):
        model = onnx.load(written)
        onnx.checker.check_model(model, full_check=True)
        for port in (model.graph.input[0], model.graph.output[0]):
            port.type.tensor_type.shape.dim[0].dim_param = "batch"
        inputs = np.fromfile(written.with_name("inputs.f32"), np.float32)
        inputs = inputs.reshape(json.loads(written.with_name("shape.json").read_text()))
        batch = np.concatenate([np.flip(inputs[:1]) / 2, inputs])
        outputs = session(model.SerializeToString()).run(None, {model.graph.input[0].name: batch})[0]
        outputs[1:].tofile(written.with_name("rerun.f32"))


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(sys.argv[2], Path(sys.argv[3]), sys.argv[4:])
    else:
        rerun(Path(sys.argv[2]))
