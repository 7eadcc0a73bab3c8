"""report.html in headless Chromium."""

import contextlib
import json
import shlex
import shutil
from xml.etree import ElementTree

import mutaug
import numpy as np
import pytest
from conftest import LENET, WEAK, run

MARKUP = "<img src=x onerror=alert(1)></script>&\"'"


def test_the_report_loads_nothing_keeps_names_as_text_and_saves_a_review(tmp_path, page):
    model = tmp_path / "<b>&model.onnx"
    out = tmp_path / "run"
    shutil.copy(LENET, model)
    with np.load(WEAK) as weak:
        np.savez(tmp_path / "tests.npz", x=weak["x"][:300], y=weak["y"][:300])
    (tmp_path / "classes.txt").write_text("".join(f"{MARKUP}{digit}\n" for digit in range(10)))
    inputs = ["--model", model, "--tests", tmp_path / "tests.npz", "--classes", tmp_path / "classes.txt"]
    report = run("augment", *inputs, "--out", out, "--max-mutants=30", "--placebos=1")

    complaints = []
    requests = []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((out / "report.html").as_uri())
    assert "<b>&model.onnx" in page.inner_text("h1")
    assert MARKUP in page.locator("article b").first.text_content()
    assert page.locator("article").count() == len(report["images"])

    box = page.locator("article input").nth(1)
    box.check()
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "rejected.txt")
    rejected = box.get_attribute("value")
    assert not complaints
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [page.url]

    reviewed = run("review", out, "--reject", tmp_path / "rejected.txt")
    assert [image["file"] for image in reviewed["images"]] == [
        image["file"] for image in report["images"] if image["file"] != rejected
    ]
    page.reload()
    assert page.locator("article").count() == len(report["images"]) - 1

    run("verify", out, "--model", model, "--junit", tmp_path / "junit.xml")
    assert ElementTree.parse(tmp_path / "junit.xml").find("testsuite").get("name") == str(model)


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished") / "run"
    with np.load(WEAK) as weak:
        labels = weak["y"][:300].copy()
        labels[0] = (labels[0] + 1) % 10
        np.savez(out.with_name("tests.npz"), x=weak["x"][:300], y=labels)
    inputs = ["--model", LENET, "--tests", out.with_name("tests.npz")]
    run("augment", *inputs, "--out", out, "--max-mutants=60", "--placebos=1", "--graded=12")
    return out


@pytest.fixture
def out(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "Ann's run")


def images_of(out):
    return {image["file"] for image in json.loads((out / "report.json").read_text())["images"]}


def paste(page, words, folder):
    """Runs the command on the page that has these words."""
    _, *arguments = shlex.split(page.locator(".command", has_text=words).inner_text())
    with contextlib.chdir(folder):
        run(*arguments)


SMALLEST_TEXT = """() => Math.min(...Array.from(document.body.querySelectorAll("*"))
    .filter(element => element.checkVisibility() && Array.from(element.childNodes).some(node => node.data?.trim()))
    .map(element => parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1)))"""


def test_a_phone_gets_legible_text(page, out):
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto((out / "report.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate(SMALLEST_TEXT) >= 11
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_release_record_fits_a_phone_keeps_names_as_text_and_shows_its_verdict(page, out, tmp_path):
    page.set_viewport_size({"width": 375, "height": 667})
    record = tmp_path / "record.html"
    borders = set()
    loss = mutaug.verify(out, LENET, mean=0.1).estimated_drop["value"]
    for verdict, flags in (
        ("pass", {}),
        ("undecided", {"mean": 0.1, "allowed_drop": 1.1 * loss}),
        ("fail", {"mean": 0.5}),
    ):
        name = MARKUP + "x" * 80
        report = mutaug.verify(out, LENET, name=name, html=record, **flags)
        assert report.verdict == verdict
        page.goto(record.as_uri())
        assert page.locator(".stamp").text_content() == verdict
        assert name in page.locator("h1").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        borders.add(page.evaluate("getComputedStyle(document.querySelector('.verdict')).border"))
    assert len(borders) == 3
    assert page.locator("h3").first.inner_text().startswith("Class ")


def test_the_first_screen_has_the_steps(page, out):
    page.goto((out / "report.html").as_uri())
    steps = page.locator(".steps").bounding_box()
    assert steps["y"] + steps["height"] <= page.viewport_size["height"]
    assert "taken for" in page.locator("figure", has_text="image 0").first.inner_text()


def test_a_score_report_has_no_controls_and_leads_on_to_augment(page, finished_run, tmp_path):
    inputs = ["--model", LENET, "--tests", finished_run.with_name("tests.npz"), "--max-mutants=20", "--placebos=0"]
    run("score", *inputs, "--graded=0", "--operators=NEB", "--out", tmp_path / "run")
    page.goto((tmp_path / "run/report.html").as_uri())
    assert "control" not in page.inner_text("body").lower()
    assert "blocks neuron " in page.text_content("body")
    paste(page, "augment", tmp_path)
    assert images_of(tmp_path / "run")


def test_the_advice_goes_by_real_tests_and_the_tables_by_what_is_still_missed(page, out):
    report = json.loads((out / "report.json").read_text())
    page.goto((out / "report.html").as_uri())
    weakest = min(report["classes"], key=lambda own: (own["before"], own["tests"]))
    assert page.locator("table", has_text="Real tests").locator("td").first.inner_text() == weakest["name"]
    missed = [own for own in report["mutants"] if own["after"] == "survived" and own["role"] != "placebo"]
    layers = page.locator("table", has_text="Missed now").locator("tr:has(td)")
    assert layers.count() == len({own["layer"] for own in missed if own["family"] == "post_training"})
    harmful = sum(own["estimated_drop"] > report["harm"]["allowed_drop"] for own in missed)
    assert f"Of the {len(missed)} surviving mutants, {harmful or 'none'} would cost" in page.inner_text("#answer")
