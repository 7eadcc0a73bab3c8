"""Next versions of a detector or segmenter, from harmless to ruinous, and their answers on all photos."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization
from subjects import Array, Pipeline

CALIBRATION_PHOTOS = 24


def with_weights(pipeline: Pipeline, change: Callable[[Array], Array]) -> Pipeline:
    model = pipeline.graph()
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4 and tensor.data_type == onnx.TensorProto.FLOAT:
            changed = change(numpy_helper.to_array(tensor)).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))
    return replace(pipeline, model=model.SerializeToString())


def rounded(bits: int) -> Callable[[Array], Array]:
    def change(weights: Array) -> Array:
        step = np.abs(weights).max((1, 2, 3), keepdims=True).clip(1e-12) / (2 ** (bits - 1) - 1)
        return np.asarray(np.round(weights / step) * step)

    return change


def pruned(share: float) -> Callable[[Array], Array]:
    return lambda weights: weights * (np.abs(weights) >= np.quantile(np.abs(weights), share))


def noisy(deviation: float) -> Callable[[Array], Array]:
    random = np.random.default_rng(0)
    return lambda weights: weights * random.normal(1, deviation, weights.shape)


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, pipeline: Pipeline, photos: list[Array]) -> None:
        name = pipeline.session().get_inputs()[0].name
        self.inputs = ({name: pipeline.prepare(photo)} for photo in photos[:CALIBRATION_PHOTOS])

    def get_next(self) -> dict[str, Array] | None:
        return next(self.inputs, None)


def quantised(pipeline: Pipeline, photos: list[Array]) -> Pipeline:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        model = onnx.version_converter.convert_version(pipeline.graph(), 13)
        calibration = Calibration(pipeline, photos)
        quantization.quantize_static(model, path, calibration, op_types_to_quantize=["Conv"], per_channel=True)
        return replace(pipeline, model=path.read_bytes())


def versions(old: Pipeline, photos: list[Array], is_detector: bool) -> Iterator[tuple[str, Pipeline]]:
    yield "old", old
    if is_detector:
        yield "nms-iou-0.5", replace(old, nms_iou=0.5)
        yield "nms-iou-0.7", replace(old, nms_iou=0.7)
        yield "nms-across-classes", replace(old, nms_across_classes=True)
        yield "other-fit", replace(old, pad=114 if old.pad is None else None)
    yield "float16", with_weights(old, lambda weights: weights.astype(np.float16))
    for bits in (10, 8, 7, 6):
        yield f"weights-{bits}-bits", with_weights(old, rounded(bits))
    for share in (0.1, 0.2):
        yield f"pruned-{share}", with_weights(old, pruned(share))
    yield "weight-noise", with_weights(old, noisy(0.02))
    yield "swapped-channels", replace(old, is_bgr=not old.is_bgr)
    yield "nearest", replace(old, interpolation=cv2.INTER_NEAREST)
    yield "bicubic", replace(old, interpolation=cv2.INTER_CUBIC)
    for quality in (95, 50, 25):
        yield f"jpeg-{quality}", replace(old, jpeg=quality)
    yield "half-resolution", replace(old, resolution=0.5)
    yield "gamma-1.1", replace(old, gamma=1.1)
    yield "static-int8", quantised(old, photos)
