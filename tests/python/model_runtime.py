"""What the suites of model cases share: onnxruntime, and the layout of a case on disk."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

Array = NDArray[Any]


def session(model: Path | bytes, optimise: bool = True) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Without this, 8-bit products saturate on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(model: Path, inputs: Array, optimise: bool = True) -> Array:
    """The first output, in batches of the size that the model asks for."""
    runner = session(model, optimise)
    port = runner.get_inputs()[0]
    step = port.shape[0] if isinstance(port.shape[0], int) else 1
    inputs = inputs.astype(np.float16 if "float16" in port.type else np.float32)
    return np.concatenate(
        [runner.run(None, {port.name: inputs[at : at + step]})[0] for at in range(0, len(inputs), step)]
    )


def operators_of(model: onnx.ModelProto) -> list[str]:
    return sorted({f"{node.domain}.{node.op_type}".lstrip(".") for node in model.graph.node})


class Suite:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cases: list[dict[str, Any]] = []

    def model_path(self, name: str) -> Path:
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name / "model.onnx"

    def add(self, name: str, model: Path, inputs: Array, check: Any = "range", expected: Array | None = None) -> None:
        """`check` is a `Check` of the Rust tests. The expected outputs are onnxruntime's unless given."""
        folder = self.model_path(name).parent
        inputs.astype(np.float32).tofile(folder / "inputs.f32")
        (run(model, inputs) if expected is None else expected).astype(np.float32).tofile(folder / "expected.f32")
        (folder / "shape.json").write_text(json.dumps(inputs.shape))
        image = [*inputs.shape[2:], inputs.shape[1]] if inputs.ndim == 4 else None
        operators = operators_of(onnx.load(model, load_external_data=False))
        self.cases.append({"name": name, "model": str(model), "check": check, "image": image, "operators": operators})
