"""Small networks as onnxruntime's optimisers and dynamic quantisers leave them, and with local functions."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from model_runtime import Array, Suite, run
from onnx import numpy_helper, parser
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "own": 1]>'
PORTS = "network (float[1, 3, 8, 8] image) => (float[1, 6] scores)"
BODIES = {
    "plain": """{
        first = Conv <pads = [1, 1, 1, 1]> (image, filters, bias_4)
        leaky = LeakyRelu <alpha = 0.2> (first)
        second = Conv (leaky, mixing)
        gate = HardSigmoid (second)
        flat = Flatten (gate)
        product = MatMul (flat, matrix_256_40)
        hidden = Add (product, bias_40)
        active = Relu (hidden)
        values = MatMul (active, matrix_40_6)
        gates = MatMul (active, gates_40_6)
        scores = Max (values, gates)
    }""",
    "tokens": """<int64[3] shape = {1, 6, 32}> {
        tokens = Reshape (image, shape)
        attended = com.microsoft.Attention <num_heads = 2> (tokens, matrix_32_96, bias_96)
        normal, , , sum = com.microsoft.SkipLayerNormalization (attended, tokens, bias_32, bias_32, bias_32)
        mixed = com.microsoft.MultiHeadAttention <num_heads = 4, scale = 0.3> (normal, sum, tokens, bias_96)
        first = com.microsoft.BiasGelu (mixed, bias_32)
        second = com.microsoft.FastGelu (sum, bias_32)
        third = com.microsoft.QuickGelu (second)
        fourth = com.microsoft.Gelu (third)
        fifth = SimplifiedLayerNormalization (fourth, bias_32)
        pairs = com.microsoft.FusedMatMul <transB = 1, alpha = 0.5> (first, fifth)
        flat = Flatten (pairs)
        scores = com.microsoft.FusedGemm <activation = "LeakyRelu", activation_alpha = 0.3> (flat, matrix_36_6, bias_6)
    }""",
    "functions": """{
        first = own.Block <slope = 0.3> (image, filters)
        second = own.Block (first, mixing)
        pooled = GlobalAveragePool (second)
        flat = Flatten (pooled)
        scores = MatMul (flat, matrix_4_6)
    }
    <domain: "own", opset_import: ["": 21, "own": 1]>
    Block <slope: float = 0.05> (x, weights) => (y) {
        inner = Conv (x, weights)
        y = own.Activation <slope: float = @slope> (inner)
    }
    <domain: "own", opset_import: ["": 21]>
    Activation <slope> (x) => (y) {
        inner = LeakyRelu <alpha: float = @slope> (x)
        y = Atan (inner)
    }""",
    "computed_weights": """<float[4] up = {1, 1, 2, 1.5}, int64[4] shape = {4, 3, 3, 3}> {
        rows = Flatten (filters)
        mixed = MatMul (matrix_4_4, rows)
        shares = Softmax (mixed)
        weights = Reshape (shares, shape)
        first = Conv (image, weights)
        larger = Resize <mode = "cubic"> (first, , up)
        spread = ConvTranspose <strides = [2, 1], group = 2> (larger, mixing_4_2)
        is_positive = Greater (spread, bias_1)
        chosen = Where (is_positive, spread, bias_1)
        pooled = GlobalAveragePool (chosen)
        flat = Flatten (pooled)
        scores = MatMul (flat, matrix_4_6)
    }""",
}
SHAPES = {"filters": (4, 3, 3, 3), "mixing": (4, 4, 1, 1), "mixing_4_2": (4, 2, 2, 3)}


def build(body: str, path: Path, rng: np.random.Generator) -> None:
    """A weight's name gives its shape, unless SHAPES does."""
    model = parser.parse_model(f"{HEADER} {PORTS} {body}")
    graph = model.graph
    given = {"", "image", *(name for node in graph.node for name in node.output), *(t.name for t in graph.initializer)}
    for name in sorted({name for node in graph.node for name in node.input} - given):
        shape = SHAPES.get(name) or [int(side) for side in name.split("_")[1:]]
        graph.initializer.append(numpy_helper.from_array(rng.normal(0, 0.3, shape).astype(np.float32), name))
    onnx.save(model, path)


def save_optimised(model: Path, path: Path) -> None:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def add_quantised(suite: Suite, plain: Path, inputs: Array) -> None:
    for name, per_channel in {"dynamic": False, "dynamic_per_channel": True}.items():
        path = suite.model_path(name)
        quantize_dynamic(plain, path, weight_type=QuantType.QUInt8, per_channel=per_channel)
        suite.add(name, path, inputs, "rounded", run(path, inputs, optimise=False))
    save_optimised(suite.model_path("dynamic"), suite.model_path("dynamic_fused"))
    suite.add("dynamic_fused", suite.model_path("dynamic_fused"), inputs, "rounded")

    for layout in QuantFormat:
        for is_symmetric in (False, True):
            name = f"four_bits_{layout.name}_{is_symmetric}"
            quantiser = MatMulNBitsQuantizer(str(plain), block_size=16, is_symmetric=is_symmetric, quant_format=layout)
            quantiser.process()
            onnx.save(quantiser.model.model, suite.model_path(name))
            expected = run(suite.model_path(name), inputs, optimise=False)
            suite.add(name, suite.model_path(name), inputs, expected=expected)


def optimised(suite: Suite) -> None:
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(200, 3, 8, 8)).astype(np.float32)
    for name, body in BODIES.items():
        build(body, suite.model_path(name), rng)
        suite.add(name, suite.model_path(name), inputs)
    plain = suite.model_path("plain")
    save_optimised(plain, suite.model_path("extended"))
    suite.add("extended", suite.model_path("extended"), inputs)
    add_quantised(suite, plain, inputs)
