"""Detectors and segmenters against onnxruntime, OpenCV, pycocotools and torchvision."""

import json
import sys
from collections import Counter

import cv2
import mutaug
import numpy as np
import onnx
import pytest
import torch
import torchvision
from conftest import ROOT, run
from onnx import parser
from PIL import Image

sys.path.insert(0, str(ROOT / "benches/detection"))
from augment import confirmed
from photos import DETECTION, Photos, ap50
from photos import mutaug as mutaug_json
from subjects import SUBJECTS

BOXES = ROOT / "tests/fixtures/run-v6-boxes"
MASKS = ROOT / "tests/fixtures/run-v6-masks"
FEW = {"operators": "NEB,GF", "placebos": 1, "max_new": 2}
# Each continues the fixture's detector, whose output `x` is 4 + 2 by 64, in another layout.
PARTS = """
    sizes = Constant<value_ints = [2, 2, 2]>()
    rows = Transpose<perm = [0, 2, 1]>(x)
    centre, size, scores = Split<axis = 2>(rows, sizes)
    half = Constant<value_float = 0.5>()
    reach = Mul(size, half)
    start = Sub(centre, reach)
    end = Add(centre, reach)
    corners = Concat<axis = 2>(start, end)
"""
ENDS = {
    "yolov5": (
        "float[1, 64, 7] y",
        "best = ReduceMax<axes = [2]>(scores) shares = Div(scores, best)"
        "y = Concat<axis = 2>(centre, size, best, shares)",
    ),
    "boxes-scores": ("float[1, 64, 2] scores, float[1, 64, 4] corners", ""),
    "nms": (
        "int64[N, 3] y",
        "by_class = Transpose<perm = [0, 2, 1]>(scores) most = Constant<value_ints = [9]>()"
        "y = NonMaxSuppression(corners, by_class, most)",
    ),
    "top-k": (
        "float[1, 9] y",
        "best = ReduceMax<axes = [2], keepdims = 0>(scores) most = Constant<value_ints = [9]>()"
        "top, at = TopK(best, most) starts = ReduceMax<axes = [2], keepdims = 0>(corners)"
        "y = GatherElements<axis = 1>(starts, at)",
    ),
}


def continued(model, shape, outputs, body, path):
    first = onnx.load(model)
    version = first.opset_import[0].version
    first = onnx.version_converter.convert_version(first, 17) if version > 17 else first
    header = f'<ir_version: {first.ir_version}, opset_import: ["" : {min(version, 17)}]>'
    end = parser.parse_model(f"{header} end (float{shape} x) => ({outputs}) {{ {body} }}")
    onnx.save(onnx.compose.merge_models(first, end, [("output", "x")]), path)
    return path


@pytest.mark.parametrize("layout", ENDS)
def test_every_layout_of_one_detector_has_its_measure(tmp_path, layout):
    tests = ["--tests", BOXES / "inputs/instances.json", "--fit=letterbox"]
    expected = run("check", "--model", BOXES / "inputs/model.onnx", "--detector=yolov8", *tests)["ap50"]
    outputs, end = ENDS[layout]
    model = continued(BOXES / "inputs/model.onnx", [1, 6, 64], outputs, PARTS + end, tmp_path / "model.onnx")
    named = {"yolov5": ["--detector=yolov5"], "top-k": ["--detector=yolov8"]}.get(layout, [])
    assert run("check", "--model", model, *named, *tests)["ap50"] == pytest.approx(expected)
    if layout == "nms":
        report = mutaug.score(model, BOXES / "inputs/instances.json", fit="letterbox", operators="quantisation")
        assert any("for boxes and scores" in mutant["strength"] for mutant in report["mutants"])


def test_a_segmenter_is_read_up_to_its_argmax(tmp_path):
    end = ("int64[1, 1, 24, 32] y", "y = ArgMax<axis = 1>(x)")
    model = continued(MASKS / "inputs/model.onnx", [1, 3, 24, 32], *end, tmp_path / "model.onnx")
    whole, cut = (
        run("check", "--model", own, "--tests", MASKS / "inputs") for own in (model, MASKS / "inputs/model.onnx")
    )
    assert whole["miou"] == cut["miou"] > 0.5


@pytest.mark.parametrize("name", SUBJECTS)
def test_check_and_verify_give_the_measure_of_onnxruntime_and_pycocotools(tmp_path, name):
    subject = SUBJECTS[name].loaded(DETECTION / "models")
    photos = Photos.of(subject, tmp_path)
    rows = photos.draw(0, tmp_path / "set", count=10)
    session, answers = subject.session(), {}
    for row in rows:
        answers[row] = subject.answer(session, cv2.imread(str(photos.files[row])))
    if photos.instances:
        expected = ap50(json.loads((tmp_path / "set/instances.json").read_text()), photos.results(answers, rows))
    else:
        expected = photos.miou(answers, rows)
    model, inputs = DETECTION / "models" / f"{name}.onnx", [*subject.flags, "--tests", tmp_path / "set"]
    predictions = ["--predictions", photos.write_answers(answers, rows, tmp_path), "--tested-classes-only"]
    verdict = run("verify", "--baseline", model, *inputs, *predictions)
    assert verdict["accuracy"]["after"] == pytest.approx(expected, abs=1e-6)
    assert verdict["accuracy"]["before"] == pytest.approx(expected, abs=0.005)


def test_a_version_that_loses_only_rare_classes_fails(tmp_path):
    subject = SUBJECTS["fastestdet"].loaded(DETECTION / "models")
    photos = Photos.of(subject, tmp_path)
    rows = photos.draw(0, tmp_path / "set", count=600)
    session = subject.session()
    answers = {row: subject.answer(session, cv2.imread(str(photos.files[row]))) for row in rows}
    listed = json.loads((tmp_path / "set/instances.json").read_text())
    rare = [kind for kind, _ in Counter(own["category_id"] for own in listed["annotations"]).most_common()[-20:]]
    results = photos.results(answers, rows)
    kept = [own for own in results if own["category_id"] not in rare]
    assert ap50(listed, results) - ap50(listed, kept) > 0.04
    (tmp_path / "results.json").write_text(json.dumps(kept))
    inputs = ["--baseline", DETECTION / "models/fastestdet.onnx", *subject.flags, "--tests", tmp_path / "set"]
    verdict = mutaug_json(mutaug.program(), "verify", *inputs, "--predictions", tmp_path / "results.json")
    assert (verdict["verdict"], verdict["estimated_drop"]["value"] > 0.04) == ("fail", True)


def test_onnxruntime_confirms_a_real_detectors_kills_from_the_saved_files(tmp_path):
    subject = SUBJECTS["fastestdet"].loaded(DETECTION / "models")
    Photos.of(subject, tmp_path).draw(0, tmp_path / "set", count=4)
    inputs = ["--model", DETECTION / "models/fastestdet.onnx", *subject.flags, "--tests", tmp_path / "set"]
    few = ["--no-release", "--operators=NAI,NEB", "--max-mutants=12", "--placebos=1", "--max-new=2"]
    report = run("augment", *inputs, *few, "--out", tmp_path / "run")
    run("export", tmp_path / "run", "--to", tmp_path / "mutants")
    outcomes = confirmed(subject, tmp_path / "run", report, tmp_path / "mutants")
    assert outcomes and all(outcomes)


def test_torchvisions_sets_are_enlarged_and_load_again(tmp_path):
    model, datasets = BOXES / "inputs/model.onnx", torchvision.datasets
    coco = datasets.CocoDetection(BOXES / "inputs/images", BOXES / "inputs/instances.json")
    part = torch.utils.data.Subset(coco, range(2, 14))
    report = mutaug.augment(model, part, out=tmp_path / "coco", detector="yolov8", **FEW)
    enlarged = datasets.CocoDetection(tmp_path / "coco/tests/images", tmp_path / "coco/tests/instances.json")
    assert len(enlarged) == 12 + len(report["images"]) > 12
    assert enlarged[0][1] == part[0][1]
    assert {box["category_id"] for box in enlarged[12][1]} <= {3, 7}

    (tmp_path / "VOCdevkit").mkdir()
    run("dataset", "convert", BOXES / "inputs/instances.json", "--format=voc", tmp_path / "VOCdevkit/VOC2012")
    voc = datasets.VOCDetection(tmp_path, image_set="val")
    assert mutaug.score(model, voc, detector="yolov8", operators="NEB")["model"]["accuracy"] > 0.8
    run("augment", "--model", model, "--detector=yolov8", "--tests", tmp_path / "VOCdevkit", "--split=val",
        "--operators=NEB,GF", "--max-new=2", "--out", tmp_path / "voc")  # fmt: skip
    assert len(datasets.VOCDetection(tmp_path / "voc/tests", image_set="val")) > len(voc)


def labelled(image_id, coco):
    boxes = [own for own in coco["annotations"] if own["image_id"] == image_id]
    corners = torchvision.ops.box_convert(torch.tensor([own["bbox"] for own in boxes]), "xywh", "xyxy")
    labels = torch.tensor([[3, 7].index(own["category_id"]) for own in boxes])
    return {"boxes": corners, "labels": labels, "scores": torch.ones(len(boxes))}


def test_pairs_in_memory_are_sets_and_functions_are_versions():
    coco = json.loads((BOXES / "inputs/instances.json").read_text())
    pairs = [
        (Image.open(BOXES / "inputs/images" / own["file_name"]), labelled(own["id"], coco)) for own in coco["images"]
    ]
    assert (
        mutaug.score(BOXES / "inputs/model.onnx", pairs, detector="yolov8", operators="NEB")["model"]["accuracy"] > 0.8
    )
    masks = sorted((MASKS / "inputs/masks").iterdir())
    pairs = [(Image.open(MASKS / "inputs/images" / f"{file.stem}.jpg"), Image.open(file)) for file in masks]
    assert mutaug.score(MASKS / "inputs/model.onnx", pairs, operators="NEB")["model"]["accuracy"] > 0.5

    enlarged = json.loads((BOXES / "tests/instances.json").read_text())
    answers = (labelled(own["id"], enlarged) for own in enlarged["images"])
    assert (
        mutaug.verify(BOXES, lambda batch: [next(answers) for _ in batch], retrained=True).report["accuracy"]["after"]
        == 1
    )
    assert mutaug.verify(MASKS, lambda batch: np.zeros(batch.shape[:3], int)).verdict == "fail"
    with pytest.raises(TypeError, match="`boxes`"):
        mutaug.verify(BOXES, lambda batch: np.zeros((len(batch), 2)))


def test_boxes_turn_with_a_photo_that_is_stored_on_its_side(tmp_path):
    coco = json.loads((BOXES / "inputs/instances.json").read_text())
    for image in coco["images"]:
        tags = Image.Exif()
        tags[0x0112] = 6
        photo = Image.open(BOXES / "inputs/images" / image["file_name"]).rotate(90, expand=True)
        photo.save(tmp_path / image["file_name"], quality=100, subsampling=0, exif=tags)
    (tmp_path / "upright.json").write_text(json.dumps(coco))
    for image in coco["images"]:
        image["width"], image["height"] = image["height"], image["width"]
    for annotation in coco["annotations"]:
        left, top, width, height = annotation["bbox"]
        annotation["bbox"] = [top, 64 - left - width, height, width]
    (tmp_path / "stored.json").write_text(json.dumps(coco))
    check = ["check", "--model", BOXES / "inputs/model.onnx", "--detector=yolov8", "--tests"]
    assert run(*check, tmp_path / "upright.json")["ap50"] == run(*check, tmp_path / "stored.json")["ap50"] > 0.8


def test_a_detector_on_a_gpu_ends_with_the_cpus_verdicts(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    model = ["--model", BOXES / "inputs/model.onnx", "--detector=yolov8"]
    run("dataset", "weaken", *model, "--tests", BOXES / "inputs", "--keep=2", "--out", tmp_path / "set")
    few = [*model, "--no-release", "--operators=NEB,GF", "--max-mutants=8", "--placebos=1"]
    augment = ["augment", *few, "--tests", tmp_path / "set", "--max-new=2", "--strategy=gradient"]
    cpu, gpu = (run(*augment, f"--device={device}", "--out", tmp_path / device) for device in ("cpu", "wgpu"))
    assert gpu["device"]["backend"] == "wgpu" and gpu["images"]
    assert [own["before"] for own in gpu["mutants"]] == [own["before"] for own in cpu["mutants"]]
    # Each device's search ends in other pixels, so the CPU gives its verdicts on the GPU's images.
    run("matrix", tmp_path / "wgpu", "--device=cpu", "--out", tmp_path / "kills.npz")
    with np.load(tmp_path / "kills.npz") as matrix:
        on_cpu = set(matrix["mutant"][matrix["kills"].any(1)])
    verdicts = {own["id"]: own["after"] for own in gpu["mutants"] if own["after"] in ("killed", "survived")}
    assert verdicts == {mutant: "killed" if mutant in on_cpu else "survived" for mutant in verdicts}
