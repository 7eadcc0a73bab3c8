"""The detectors and segmenters of the benchmark, run by onnxruntime and OpenCV, apart from mutaug."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

Array = NDArray[Any]
MIN_SCORE = 0.01
MAX_DETECTIONS = 100


@dataclass(frozen=True)
class Pipeline:
    """A model with all that is done before and after it."""

    name: str
    size: tuple[int, int]
    flags: tuple[str, ...]
    scale: float = 255.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    is_bgr: bool = True
    channels_last: bool = False
    pad: int | None = None
    interpolation: int = cv2.INTER_LINEAR
    confidence: float = 0.5
    nms_iou: float = 0.45
    nms_across_classes: bool = False
    jpeg: int | None = None
    resolution: float = 1.0
    gamma: float = 1.0
    model: bytes = field(default=b"", repr=False)

    def loaded(self, models: Path) -> "Pipeline":
        return replace(self, model=(models / f"{self.name}.onnx").read_bytes())

    def session(self, threads: int = 0) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        return ort.InferenceSession(self.model, options)

    def graph(self) -> onnx.ModelProto:
        return onnx.load_from_string(self.model)

    def fitted(self, photo: Array) -> tuple[int, int]:
        """The width and height of the photo within the input."""
        height, width = photo.shape[:2]
        if self.pad is None:
            return self.size[1], self.size[0]
        factor = min(self.size[0] / height, self.size[1] / width)
        return int(width * factor), int(height * factor)

    def prepare(self, photo: Array) -> Array:
        """The `photo` is in OpenCV's order of channels."""
        width, height = self.fitted(photo)
        if self.jpeg:
            photo = np.asarray(cv2.imdecode(cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg])[1], 1))
        if self.resolution != 1:
            photo = cv2.resize(photo, None, fx=self.resolution, fy=self.resolution, interpolation=cv2.INTER_AREA)
        if self.gamma != 1:
            photo = cv2.LUT(photo, np.round(255 * np.linspace(0, 1, 256) ** self.gamma).astype(np.uint8))
        frame = np.full((*self.size, 3), self.pad or 0, np.uint8)
        frame[:height, :width] = cv2.resize(photo, (width, height), interpolation=self.interpolation)
        values = (frame if self.is_bgr else frame[..., ::-1]).astype(np.float32) / self.scale
        values = (values - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        return np.ascontiguousarray(values if self.channels_last else values.transpose(2, 0, 1))[None]

    def output(self, session: ort.InferenceSession, photo: Array) -> Array:
        return np.asarray(session.run(None, {session.get_inputs()[0].name: self.prepare(photo)})[0][0])

    def candidates(self, output: Array, photo: Array) -> tuple[Array, Array]:
        """Each one's corners in the photo, and its score for each class."""
        centres, sizes, scores = DECODERS[self.name](output)
        height, width = photo.shape[:2]
        factors = np.divide((width, height), self.fitted(photo))
        corners = np.hstack([(centres - sizes / 2) * factors, (centres + sizes / 2) * factors])
        return corners.clip(0, [width, height] * 2), scores

    def detections(self, output: Array, photo: Array) -> Array:
        """A row of left, top, width, height, score and class for each, the surest first."""
        corners, scores = self.candidates(output, photo)
        rows = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2], scores.max(1), scores.argmax(1)])
        rows = rows[rows[:, 4] > MIN_SCORE]
        groups = rows[:, 5].astype(np.int32) * (not self.nms_across_classes)
        kept = cv2.dnn.NMSBoxesBatched(rows[:, :4].tolist(), rows[:, 4].tolist(), groups.tolist(), 0, self.nms_iou)
        return np.asarray(rows[np.array(kept, int)[:MAX_DETECTIONS]])

    def answer(self, session: ort.InferenceSession, photo: Array) -> Array:
        """The detections, or the bytes of the mask as a PNG."""
        output = self.output(session, photo)
        if self.name in DECODERS:
            return self.detections(output, photo)
        return np.asarray(cv2.imencode(".png", self.mask(output, photo))[1])

    def mask(self, output: Array, photo: Array) -> Array:
        if self.channels_last:
            return (cv2.resize(output, photo.shape[1::-1]) > 0.5).astype(np.uint8)
        return np.asarray(output.argmax(0), np.uint8)


def cells(side: int) -> Array:
    return np.stack(np.meshgrid(range(side), range(side)), -1).reshape(-1, 2)


def decode_fastestdet(output: Array) -> tuple[Array, Array, Array]:
    rows = output.reshape(len(output), -1).T
    scores = rows[:, :1].clip(0) ** 0.6 * rows[:, 5:].clip(0) ** 0.4
    return (cells(22) + np.tanh(rows[:, 1:3])) * 16, 352 / (1 + np.exp(-rows[:, 3:5])), scores


YOLOX_CELLS = np.vstack([cells(416 // stride) for stride in (8, 16, 32)])
YOLOX_STRIDES = np.vstack([np.full(((416 // stride) ** 2, 1), stride) for stride in (8, 16, 32)])


def decode_yolox(rows: Array) -> tuple[Array, Array, Array]:
    centres = (YOLOX_CELLS + rows[:, :2]) * YOLOX_STRIDES
    return centres, np.exp(rows[:, 2:4]) * YOLOX_STRIDES, rows[:, 4:5] * rows[:, 5:]


DECODERS = {"fastestdet": decode_fastestdet, "yolox_nano": decode_yolox}
ESPNET_FLAGS = "--bgr --scale 1 --mean 105.9,109,110.8 --std 17875.5,18564,18411 --ignore-index 11"
SUBJECTS = {
    pipeline.name: pipeline
    for pipeline in [
        Pipeline("fastestdet", (352, 352), ("--bgr",), confidence=0.65),
        Pipeline("yolox_nano", (416, 416), ("--bgr", "--scale", "1"), scale=1, pad=114, confidence=0.3),
        Pipeline("selfie_segmentation", (256, 256), ("--filter", "linear"), is_bgr=False, channels_last=True),
        Pipeline(
            "espnet_camvid",
            (360, 480),
            tuple(ESPNET_FLAGS.split()),
            scale=1,
            mean=(110.8, 109.0, 105.9),
            std=(18411.0, 18564.0, 17875.5),
        ),
    ]
}
