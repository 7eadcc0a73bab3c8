"""One small network, quantised by onnxruntime in each of its formats."""

from collections.abc import Iterator

import numpy as np
import onnx
from model_runtime import Array, Suite, run
from onnx import numpy_helper, parser
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

# A softmax at the very end would lose its rounding, as any final one does.
# The pools average odd counts, so that their results do not fall on ties in the rounding.
NETWORK = """
<ir_version: 8, opset_import: ["": 17]>
network (float[1, 3, 8, 8] image) => (float[1, 6] scores) {
    first = Conv <pads = [1, 1, 1, 1]> (image, first_weights, first_bias)
    leaky = LeakyRelu <alpha = 0.2> (first)
    second = Conv (leaky, second_weights)
    gate = Sigmoid (second)
    gated = Mul (leaky, gate)
    sum = Add (gated, first)
    both = Concat <axis = 1> (sum, gate)
    smaller = AveragePool <kernel_shape = [3, 3], strides = [2, 2]> (both)
    pooled = GlobalAveragePool (smaller)
    features = Flatten (pooled)
    hidden = MatMul (features, hidden_weights)
    logits = Gemm <transB = 1> (hidden, last_weights, last_bias)
    shares = Softmax (logits)
    scores = Neg (shares)
}
"""
WEIGHTS = {
    "first_weights": (4, 3, 3, 3),
    "first_bias": (4,),
    "second_weights": (4, 4, 1, 1),
    "hidden_weights": (8, 12),
    "last_weights": (6, 12),
    "last_bias": (6,),
}
FORMATS = {
    "qlinear": (QuantFormat.QOperator, QuantType.QUInt8, False, {}),
    "qlinear_per_channel": (QuantFormat.QOperator, QuantType.QUInt8, True, {}),
    "qdq": (QuantFormat.QDQ, QuantType.QInt8, True, {}),
    "qdq_16_bits": (QuantFormat.QDQ, QuantType.QUInt16, False, {"UseQDQContribOps": True}),
}


class Calibration:
    def __init__(self, inputs: Array) -> None:
        self.images: Iterator[Array] = iter(inputs)

    def get_next(self) -> dict[str, Array] | None:
        return next(({"image": image[None]} for image in self.images), None)


def quantised(suite: Suite) -> None:
    rng = np.random.default_rng(0)
    model = parser.parse_model(NETWORK)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(numpy_helper.from_array(rng.normal(0, 0.4, shape).astype(np.float32), name))
    onnx.save(model, suite.folder / "float.onnx")
    inputs = (rng.normal(size=(200, 3, 8, 8)) + rng.normal(size=(200, 3, 1, 1))).astype(np.float32)
    for name, (layout, activations, per_channel, extra) in FORMATS.items():
        path = suite.model_path(name)
        quantize_static(
            suite.folder / "float.onnx",
            path,
            Calibration(inputs),
            quant_format=layout,
            activation_type=activations,
            weight_type=QuantType.QUInt8 if layout == QuantFormat.QOperator else QuantType.QInt8,
            per_channel=per_channel,
            # Per-channel weights are always signed, and onnxruntime's products of unsigned and signed bytes saturate on
            # some processors unless the weights have seven bits.
            reduce_range=per_channel and layout == QuantFormat.QOperator,
            extra_options=extra,
        )
        # The optimiser would quantise further tensors of its own accord.
        suite.add(name, path, inputs, "rounded", run(path, inputs, optimise=False))
