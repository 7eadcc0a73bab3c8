"""The verdict on harm, against onnxruntime, Pillow and OpenCV."""

import io
import json
import subprocess
import sys

import cv2
import mutaug
import numpy as np
import onnxruntime as ort
import pytest
from conftest import LENET, MNIST_TEST, ROOT, SHARED, WEAK, run, weaken
from PIL import ExifTags, Image

SIGNS = SHARED / "models/signs.onnx"
RELEASE = ["--family=release", "--placebos=0", "--device=cpu"]


def test_the_release_bench_fails_harmful_versions_and_passes_harmless_ones(tmp_path):
    inputs = ["--model", LENET, "--full", MNIST_TEST, "--work", tmp_path]
    command = [sys.executable, SHARED / "tools/release_bench.py", mutaug.program(), *inputs, "--", *RELEASE]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    result = json.loads(output.splitlines()[-1])
    share = {name: pair[0] / pair[1] for name, pair in result.items() if isinstance(pair, list)}
    assert share["harmless_passed"] >= 0.85, output
    assert share["harmless_failed"] <= 0.1, output
    assert share["harmful_passed"] == 0, output
    assert share["harmful_failed"] >= 0.9, output
    assert share["inside_interval"] >= 0.8, output


@pytest.fixture(scope="module")
def digits_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    weaken(LENET, WEAK, 200, folder / "tests.npz")
    run("augment", "--model", LENET, "--tests", folder / "tests.npz", "--out", folder / "run", *RELEASE)
    return folder / "run"


def test_release_mutants_have_the_same_kills_on_onnxruntime(digits_run, tmp_path):
    run("export", digits_run, "--to", tmp_path)
    report = json.loads((digits_run / "report.json").read_text())
    with np.load(digits_run / "tests.npz") as tests:
        inputs, labels = (tests["x"] / np.float32(255)).reshape(-1, 1, 28, 28), tests["y"]
    checked = 0
    for mutant in report["mutants"]:
        file = tmp_path / mutant["id"] / "0.onnx"
        if file.exists() and mutant["after"] in ("killed", "survived"):
            session = ort.InferenceSession(file)
            scores = session.run(None, {session.get_inputs()[0].name: inputs})[0]
            own = np.take_along_axis(scores, labels[:, None], 1)
            is_wrong_or_tied = (scores >= own).sum(1) > 1
            assert is_wrong_or_tied.any() == (mutant["after"] == "killed"), mutant["id"]
            checked += 1
    assert checked >= 30


def test_a_function_is_verified_with_scores_probabilities_or_classes(digits_run):
    session = ort.InferenceSession(LENET)

    def logits(images, gain=1.0):
        inputs = np.float32(gain / 255) * images.reshape(-1, 1, 28, 28)
        return session.run(None, {session.get_inputs()[0].name: inputs})[0]

    def probabilities(images):
        powers = np.exp(logits(images))
        return powers / powers.sum(1, keepdims=True)

    def classes(images):
        return logits(images).argmax(1)

    # The weakest tests lack some digits.
    assert mutaug.verify(digits_run, classes).verdict == "undecided"
    for predict in (logits, probabilities, classes, LENET):
        verdict = mutaug.verify(digits_run, predict, tested_classes_only=predict is classes)
        assert verdict
        assert abs(verdict.estimated_drop["value"]) < 1e-6

    verdict = mutaug.verify(digits_run, lambda images: logits(np.roll(images, (2, 2), (1, 2))))
    assert not verdict
    assert verdict.causes[0]["fault"] == "crop"
    assert "loses about" in repr(verdict)
    with pytest.raises(ValueError, match="returned the shape"):
        mutaug.verify(digits_run, lambda images: logits(images)[1:])


@pytest.fixture(scope="module")
def photos_run(tmp_path_factory):
    """Traffic signs in files of several sizes, which are larger than the model's input."""
    folder = tmp_path_factory.mktemp("photos")
    random = np.random.default_rng(0)
    with np.load(SHARED / "data/signs/test.npz") as signs:
        for index, (pixels, label) in enumerate(zip(signs["x"][::30], signs["y"][::30], strict=True)):
            enlarged = np.asarray(Image.fromarray(pixels).resize((50 + index % 9, 56), Image.Resampling.BICUBIC))
            grainy = np.clip(enlarged + random.normal(0, 6, enlarged.shape), 0, 255).astype(np.uint8)
            (folder / f"tests/{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(grainy).save(folder / f"tests/{label}/{index}.png")
    flags = ["--mean=0.5", "--resize=32", "--crop=32", "--graded=40", *RELEASE]
    run("augment", "--model", SIGNS, "--tests", folder / "tests", "--out", folder / "run", *flags)
    return folder / "run"


def size_for(image):
    height, width = image.shape[:2]
    return 32 * width // min(height, width), 32 * height // min(height, width)


def with_pillow(method):
    return lambda image: np.asarray(Image.fromarray(image).resize(size_for(image), method))


def with_opencv(method):
    return lambda image: cv2.resize(image, size_for(image), interpolation=method)


def through_jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=15)
    return with_pillow(Image.Resampling.BILINEAR)(np.asarray(Image.open(file)))


@pytest.mark.parametrize(
    ("resize", "fault", "strength"),
    [
        (with_pillow(Image.Resampling.NEAREST), "resize", "the nearest filter"),
        (with_opencv(cv2.INTER_NEAREST), "resize", "nearest, as in OpenCV"),
        (with_opencv(cv2.INTER_LINEAR), "resize", "bilinear without antialiasing"),
        (with_opencv(cv2.INTER_CUBIC), "resize", "bicubic without antialiasing"),
        (through_jpeg, "jpeg", "quality 15, before resizing"),
        (lambda image: with_pillow(Image.Resampling.BILINEAR)(image)[..., ::-1], "channel-order", "red and blue"),
        (lambda image: with_pillow(Image.Resampling.BILINEAR)(cv2.flip(image, 1)), "turn", "mirrored"),
        (lambda image: with_pillow(Image.Resampling.BILINEAR)(np.rot90(image)), "turn", "turned to the left"),
    ],
)
def test_faults_in_the_input_act_like_the_real_libraries(photos_run, resize, fault, strength):
    session = ort.InferenceSession(SIGNS)

    def prepare(image):
        resized = resize(image)
        top, left = (round((side - 32) / 2) for side in resized.shape[:2])
        return (resized[top : top + 32, left : left + 32] / 255 - 0.5).transpose(2, 0, 1).astype(np.float32)

    def predict(images):
        return session.run(None, {session.get_inputs()[0].name: np.stack([prepare(image) for image in images])})[0]

    cause = mutaug.verify(photos_run, predict).causes[0]
    assert cause["fault"] == fault
    assert cause["strength"].startswith(strength)
    assert cause["similarity"] > 0.9


def test_an_ignored_exif_tag_is_named(tmp_path):
    with np.load(WEAK) as weak:
        for index, (pixels, label) in enumerate(zip(weak["x"][::10], weak["y"][::10], strict=True)):
            # A camera that is held upright stores its photo on its side, with the tag 6.
            is_tagged = index % 4 == 0
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = 6 if is_tagged else 1
            (tmp_path / f"tests/{label}").mkdir(parents=True, exist_ok=True)
            stored = Image.fromarray(np.rot90(pixels) if is_tagged else pixels)
            stored.save(tmp_path / f"tests/{label}/{index}.png", exif=exif)
    run("augment", "--model", LENET, "--tests", tmp_path / "tests", "--out", tmp_path / "run", "--graded=20", *RELEASE)
    session = ort.InferenceSession(LENET)
    records = []
    for file in (tmp_path / "run/tests").glob("*/*.png"):
        inputs = np.asarray(Image.open(file), np.float32).reshape(1, 1, 28, 28) / 255
        records.append({"file": str(file), "logits": session.run(None, {"image": inputs})[0][0].tolist()})
    (tmp_path / "answers.json").write_text(json.dumps(records))
    command = [mutaug.program(), "verify", tmp_path / "run", "--predictions", tmp_path / "answers.json", "--json"]
    cause = json.loads(subprocess.run(command, capture_output=True).stdout)["causes"][0]
    assert (cause["fault"], cause["strength"]) == ("exif", "the tag is ignored")
    assert cause["similarity"] > 0.99


def test_a_function_is_verified_against_the_old_model_with_no_run():
    session = ort.InferenceSession(LENET)

    def logits(images):
        return session.run(None, {"image": images.reshape(-1, 1, 28, 28) / np.float32(255)})[0]

    assert mutaug.verify(None, logits, baseline=LENET, tests=WEAK).verdict == "pass"
    classes = mutaug.verify(None, lambda images: logits(images).argmax(1), baseline=LENET, tests=WEAK)
    assert (classes.verdict, bool(classes)) == ("undecided", False)
    moved = mutaug.verify(None, lambda images: logits(np.roll(images, (2, 2), (1, 2))), baseline=LENET, tests=WEAK)
    assert (moved.verdict, moved.causes[0]["fault"]) == ("fail", "crop")


def test_the_situations_from_public_reports_are_all_judged_rightly():
    command = [sys.executable, "-B", SHARED / "cases/verify/try_reports.py", mutaug.program()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        ("02", {"expected FAIL: FAIL": 6}),
        ("03", {": FAIL by harm": 4}),
        ("04", {"expected FAIL: FAIL": 1}),
        ("05", {" : FAIL by": 3, ": PASS by healthy, estimate": 4}),
        ("07", {"expected PASS: PASS": 5, "a warning: UNDECIDED": 1, "trained on it": 1}),
        ("13", {"--time-limit: True": 1, "Its child had ended": 1}),
    ],
)
def test_the_stress_scripts_give_their_expected_results(number, expected):
    (script,) = (SHARED / "cases/stress").glob(f"{number}_*.py")
    command = [sys.executable, "-B", script, mutaug.program(), SHARED]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert {words: output.count(words) for words in expected} == expected, output


def test_the_onnxruntime_example_serves_as_a_predict_command(digits_run, photos_run):
    example = f"{sys.executable} {ROOT / 'examples/predict_onnxruntime.py'}"
    for folder, arguments in ((digits_run, LENET), (photos_run, f"{SIGNS} --mean=0.5 --resize=32 --crop=32")):
        verdict = run("verify", folder, "--predict-command", f"{example} {arguments}")
        assert verdict["estimate_basis"]["has_scores"]
        assert abs(verdict["estimated_drop"]["value"]) < 1e-5
        assert verdict["failures"] == []
