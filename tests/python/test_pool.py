"""The pages on which a person labels a pool's images, and the pool's part in a harness."""

import csv

import mutaug
import numpy as np
import pytest
from conftest import LENET, MNIST_TEST, WEAK, run
from PIL import Image
from test_marks import meets_marks
from test_report import MARKUP


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    """A folder with a pool of 1,500 digits and a run, and the true label of each file."""
    folder = tmp_path_factory.mktemp("pooled")
    (folder / "pool").mkdir()
    names = [f"={MARKUP}{digit}" for digit in range(10)]
    (folder / "classes.txt").write_text("\n".join(names))
    labels = {}
    run("dataset", "convert", MNIST_TEST, folder / "all.npz")
    digits = np.load(folder / "all.npz")
    for number, (image, label) in enumerate(zip(digits["x"][:1500], digits["y"][:1500], strict=True)):
        labels[f"=<b>,'{number}.png"] = names[label]
        Image.fromarray(image).save(folder / "pool" / f"=<b>,'{number}.png")
    flags = ["--classes", folder / "classes.txt", "--max-mutants=30", "--placebos=0", "--accuracy=99%"]
    run("augment", "--model", LENET, "--tests", WEAK, "--pool", folder / "pool", "--out", folder / "run", *flags)
    run("export", folder / "run", "--to", folder / "mutants")
    return folder, labels


def label_by_keyboard(page, path, labels, count, saved):
    complaints = []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.goto(path.as_uri())
    cards = page.locator("#labeller article")
    names = [cards.nth(nth).get_attribute("data-name") for nth in range(count)]
    cards.first.focus()
    for nth, name in enumerate(names):
        page.keyboard.press(f"Digit{(int(labels[name][-1]) + 1) % 10}")
        if nth == 1:
            page.reload()
            cards.nth(2).focus()
    assert page.inner_text("#labelled") == str(count)
    with page.expect_download() as download:
        page.click("#save-labels")
    download.value.save_as(saved)
    assert not complaints
    with open(saved, encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [[f"'{name}", f"'{labels[name]}"] for name in names]
    return names


def test_the_marks_of_a_pool_run_decide_on_onnxruntime(pooled, monkeypatch):
    folder, _ = pooled
    assert meets_marks("test_pass_marks.py", folder / "run", LENET, monkeypatch)
    assert not meets_marks("test_pass_marks.py", folder / "run", folder / "mutants/rounding-5t/0.onnx", monkeypatch)


def test_labels_from_the_report_join_the_enlarged_set(pooled, page, tmp_path):
    folder, labels = pooled
    before = mutaug.Report.read(folder / "run")
    names = label_by_keyboard(page, folder / "run/report.html", labels, 12, tmp_path / "labels.csv")
    assert names == [check["seed_name"] for check in before["pool"]["checks"][:12]]
    after = mutaug.review(folder / "run", pool_labels=tmp_path / "labels.csv")
    joined = [image for image in after["images"] + after["pool"]["corrected"] if image["purpose"] == "real"]
    assert {image["seed_name"]: image["label"] for image in joined} == {name: int(labels[name][-1]) for name in names}
    assert len(np.load(folder / "run/tests.npz")["y"]) == before["tests"]["original"] + len(before["images"]) + 12
    mutaug.review(folder / "run", undo=True)


def test_the_page_of_disagreements_hides_the_answers_and_gives_a_verdict(pooled, page, tmp_path):
    folder, labels = pooled
    settings = {"pool": folder / "pool", "retrained": True, "label_page": tmp_path / "page.html"}
    version = folder / "mutants/rounding-5t/0.onnx"
    first = mutaug.verify(folder / "run", version, **settings)
    assert first.verdict == "undecided"
    count = len(first.report["pool"]["to_label"])
    names = label_by_keyboard(page, tmp_path / "page.html", labels, count, tmp_path / "labels.csv")
    assert names == first.report["pool"]["to_label"]
    assert page.locator(".suggested").count() == 0
    assert len({card.text_content() for card in page.locator(".choices").all()}) == 1
    second = mutaug.verify(folder / "run", version, pool_labels=tmp_path / "labels.csv", **settings)
    assert (second.verdict, second.report["rule"]) == ("fail", "labels")
