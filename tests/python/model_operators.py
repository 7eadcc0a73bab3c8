"""The ONNX project's node tests as models of one image, and windows of random geometry."""

from typing import Any

import numpy as np
import onnx
from model_runtime import Array, Suite, operators_of
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

# Their first input holds integers, which floats stand for.
QUANTISED = {"DequantizeLinear", "QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"}
# NumPy's codes for objects, text, bytes and complex numbers.
UNSUPPORTED_KINDS = "OUSc"
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2}


def as_array(value: Any) -> Any:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def wrap(case: onnx.ModelProto, inputs: list[Array], output: str, as_image: bool) -> onnx.ModelProto:
    """Makes every input a constant, except that the first comes from a row of floats if `as_image`.

    Otherwise the image is one zero, added to the output.
    """
    values = {port.name: value for port, value in zip(case.graph.input, inputs, strict=True)}
    nodes = [
        *case.graph.node,
        helper.make_node("Cast", [output], ["case/floats"], to=TensorProto.FLOAT),
        helper.make_node("Reshape", ["case/floats", "case/flat"], ["case/row"]),
    ]
    values["case/flat"] = np.array([1, -1])
    if as_image:
        first = case.graph.input[0].name
        values["case/shape"] = np.array(values.pop(first).shape, np.int64)
        nodes.insert(0, helper.make_node("Reshape", ["case/image", "case/shape"], [first]))
    else:
        nodes.append(helper.make_node("Add", ["case/row", "case/image"], ["case/sum"]))
    image = helper.make_tensor_value_info("case/image", TensorProto.FLOAT, [1, inputs[0].size if as_image else 1])
    result = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    constants = [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()]
    graph = helper.make_graph(nodes, "case", [image], [result], [*case.graph.initializer, *constants])
    opset = max([7, *(opset.version for opset in case.opset_import if not opset.domain)])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def operators(suite: Suite, *supported: str) -> None:
    for test in load_model_tests(kind="node"):
        assert test.model is not None and test.data_sets is not None
        used = set(operators_of(test.model))
        given_inputs, given_outputs = test.data_sets[0]
        inputs = [as_array(value) for value in given_inputs]
        outputs = [as_array(value) for value in given_outputs]
        arrays = [*inputs, *outputs]
        if not used <= set(supported) or not all(isinstance(value, np.ndarray | np.generic) for value in arrays):
            continue
        if any(value.dtype.kind in UNSUPPORTED_KINDS for value in outputs):
            continue
        if used & {"Cast", "CastLike"} and outputs[0].dtype.name.endswith("int4"):
            continue  # They cast numbers that are out of range, for which the standard defines no result.
        check = {"elements": max(TOLERANCES.get(value.dtype.name, 1e-4) for value in arrays)}
        modes = {"folded": np.zeros((1, 1))}
        if (
            inputs
            and inputs[0].dtype.kind not in UNSUPPORTED_KINDS
            and ("float" in inputs[0].dtype.name or used <= QUANTISED)
        ):
            modes["image"] = inputs[0].reshape(1, -1)
        for mode, image in modes.items():
            for index, (port, expected) in enumerate(zip(test.model.graph.output, outputs, strict=True)):
                path = suite.model_path(f"{test.name}.{index}.{mode}")
                onnx.save(wrap(test.model, inputs, port.name, mode == "image"), path)
                suite.add(path.parent.name, path, image, check, np.asarray(expected))
                # What the wrapping and the expanded functions use does not count as tested.
                suite.cases[-1]["operators"] = list(used) if len(test.model.graph.node) == 1 else []


def windows(suite: Suite) -> None:
    rng = np.random.default_rng(0)
    for index in range(240):
        operator = ("Conv", "MaxPool", "AveragePool")[index % 3]
        axes = int(rng.integers(1, 3))
        kernel = rng.integers(1, 5, axes)
        attributes: dict[str, Any] = {"kernel_shape": kernel.tolist(), "strides": rng.integers(1, 4, axes).tolist()}
        if index % 4 == 0:
            # onnxruntime's pools crop the input where a stride outruns the kernel, and the standard does not.
            attributes["strides"] = np.minimum(attributes["strides"], kernel).tolist()
            attributes["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        else:
            attributes["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
            attributes["dilations"] = rng.integers(1, 3, axes).tolist()
            if operator != "Conv":
                attributes["ceil_mode"] = int(rng.integers(2))
        constants = []
        if operator == "AveragePool":
            attributes["count_include_pad"] = int(rng.integers(2))
        if operator == "Conv":
            attributes["group"] = int(rng.choice([1, 2, 4]))
            weights = rng.normal(size=(8, 4 // attributes["group"], *kernel)).astype(np.float32)
            constants = [numpy_helper.from_array(weights, "weights")]
        inputs = rng.normal(size=(2, 4, *rng.integers(7, 12, axes)))
        node = helper.make_node(operator, ["x", *(constant.name for constant in constants)], ["y"], **attributes)
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, *inputs.shape[1:]])
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
        graph = helper.make_graph([node], "case", [x], [y], constants)
        path = suite.model_path(f"{operator}_{index}")
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10), path)
        suite.add(path.parent.name, path, inputs, {"elements": 1e-4})
