"""The labelled photos of the benchmark, draws from them, and the measures that pycocotools and NumPy give."""

import contextlib
import io
import json
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from subjects import Array, Pipeline

ROOT = Path(__file__).resolve().parents[2]
DETECTION = ROOT.parent / "shared/detection"
DRAWN = 40
Answers = list[Array] | dict[int, Array]
# Each segmenter's archive, its folder of masks and the number of its classes.
MASKS = {"selfie_segmentation": ("coco", "person-masks", 2), "espnet_camvid": ("camvid", "masks", 11)}


def mutaug(program: Path, *arguments: Any) -> dict[str, Any]:
    done = subprocess.run([program, *map(str, arguments), "--json"], capture_output=True, text=True)
    if not done.stdout:
        raise RuntimeError(done.stderr)
    result: dict[str, Any] = json.loads(done.stdout)
    return result


@dataclass
class Photos:
    files: list[Path]
    instances: dict[str, Any]
    """Empty for a segmenter, which has `masks`."""
    masks: list[Path]
    classes: int

    @staticmethod
    def of(subject: Pipeline, work: Path) -> "Photos":
        archive, masks, classes = MASKS.get(subject.name, ("coco", None, 80))
        folder = work / archive
        if not folder.exists():
            with tarfile.open(DETECTION / f"{archive}.tar") as packed:
                packed.extractall(work, filter="data")
        if masks:
            files = sorted((folder / masks).iterdir())
            return Photos([folder / "images" / f"{file.stem}.jpg" for file in files], {}, files, classes)
        instances = json.loads((folder / "instances.json").read_text())
        return Photos([folder / "images" / image["file_name"] for image in instances["images"]], instances, [], classes)

    def decoded(self) -> list[Array]:
        return [np.asarray(cv2.imread(str(file))) for file in self.files]

    def draw(self, seed: int, folder: Path, count: int = DRAWN) -> list[int]:
        """Writes a set of some into the `folder`, and returns their positions in its order."""
        rows = sorted(np.random.default_rng(seed).permutation(len(self.files))[:count].tolist())
        for name, files in (("images", self.files), ("masks", self.masks)):
            for row in rows if files else []:
                (folder / name).mkdir(parents=True, exist_ok=True)
                shutil.copy(files[row], folder / name)
        if self.instances:
            images = [self.instances["images"][row] for row in rows]
            ids = {image["id"] for image in images}
            boxes = [own for own in self.instances["annotations"] if own["image_id"] in ids]
            (folder / "instances.json").write_text(
                json.dumps({**self.instances, "images": images, "annotations": boxes})
            )
        return rows

    def results(self, answers: Answers, rows: list[int]) -> list[dict[str, Any]]:
        ids = sorted(category["id"] for category in self.instances["categories"])
        return [
            {
                "image_id": self.instances["images"][row]["id"],
                "category_id": ids[int(kind)],
                "bbox": box,
                "score": score,
            }
            for row in rows
            for *box, score, kind in answers[row].tolist()
        ]

    def write_answers(self, answers: Answers, rows: list[int], folder: Path) -> Path:
        """A segmenter's `answers` are PNG files as bytes."""
        if self.instances:
            (folder / "results.json").write_text(json.dumps(self.results(answers, rows)))
            return folder / "results.json"
        (folder / "answers").mkdir(exist_ok=True)
        for row in rows:
            (folder / "answers" / self.masks[row].name).write_bytes(answers[row].tobytes())
        return folder / "answers"

    def measure(self, answers: list[Array]) -> float:
        rows = list(range(len(answers)))
        return ap50(self.instances, self.results(answers, rows)) if self.instances else self.miou(answers, rows)

    def miou(self, answers: Answers, rows: list[int]) -> float:
        confusion = np.zeros((256, 256))
        for row in rows:
            label = np.asarray(cv2.imread(str(self.masks[row]), 0), int)
            pairs = 256 * label + np.asarray(cv2.imdecode(answers[row], 0))
            confusion += np.bincount(pairs.ravel(), minlength=256**2).reshape(256, 256)
        confusion = confusion[: self.classes]
        shared = np.diag(confusion)
        either = confusion.sum(1) + confusion.sum(0)[: self.classes] - shared
        return float(np.mean((shared / either.clip(1))[confusion.sum(1) > 0]))


def ap50(instances: dict[str, Any], results: list[dict[str, Any]]) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}, **instances}
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.params.iouThrs, evaluation.params.areaRng, evaluation.params.maxDets = [0.5], [[0, 1e10]], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"]
    return float(precision[precision >= 0].mean())
