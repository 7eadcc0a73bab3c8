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
    assert page.locator("article img").count() == 3 * len(report["images"])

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


def files(page, selector="article"):
    return page.locator(selector).evaluate_all("cards => cards.map(card => card.dataset.file)")


def ticked(page):
    return files(page, "article:has(input:checked)")


def images_of(out):
    return {image["file"] for image in json.loads((out / "report.json").read_text())["images"]}


def paste(page, words, folder):
    """Runs the command on the page that has these words."""
    _, *arguments = shlex.split(page.locator(".command", has_text=words).inner_text())
    with contextlib.chdir(folder):
        run(*arguments)


def tick_by_mouse(page, position):
    page.locator("article input").nth(position).check()


def save_by_mouse(page):
    page.click("#save")


def tick_by_keys(page, position):
    page.keyboard.press("Tab")
    while not page.evaluate("document.activeElement.matches('.pictures')"):
        page.keyboard.press("Tab")
    for key in ["ArrowLeft"] * 5 + ["ArrowRight"] * position + ["r"]:
        page.keyboard.press(key)


def save_by_keys(page):
    page.keyboard.press("s")


@pytest.mark.parametrize(("tick", "save"), [(tick_by_mouse, save_by_mouse), (tick_by_keys, save_by_keys)])
def test_ticks_stay_with_their_images_through_a_reload_a_review_back_and_undo(page, out, tmp_path, tick, save):
    page.goto((out / "report.html").as_uri())
    shown = files(page)
    tick(page, 1)
    page.reload()
    assert ticked(page) == [shown[1]]
    tick(page, 3)
    with page.expect_download() as download:
        save(page)
    download.value.save_as(tmp_path / download.value.suggested_filename)
    # This tick is not on the list, and must outlast the review.
    tick(page, 4)
    paste(page, "--reject", tmp_path)
    assert images_of(out) == set(shown) - {shown[1], shown[3]}

    page.goto((out / "contact-sheet.png").as_uri())
    page.go_back()
    assert shown[4] in ticked(page) and set(ticked(page)) <= {shown[1], shown[3], shown[4]}
    page.reload()
    assert ticked(page) == [shown[4]]
    assert files(page, "#rejected figure") == [shown[1], shown[3]]

    paste(page, "--undo", tmp_path)
    page.reload()
    assert files(page) == shown and images_of(out) == set(shown)
    assert ticked(page) == [shown[4]]


def test_the_viewer_flips_with_the_seed_and_takes_the_keys(page, out):
    page.goto((out / "report.html").as_uri())
    shown = files(page)
    seed, new = (page.locator("article img").nth(at).get_attribute("src") for at in (0, 1))
    page.locator(".pictures").first.click()
    picture = page.locator("#flip img")
    assert picture.get_attribute("src") == new and picture.bounding_box()["height"] > 400
    page.keyboard.press("f")
    assert picture.get_attribute("src") == seed
    assert page.locator("article").first.get_attribute("data-seed") in page.inner_text("#viewer")
    for key in ("a", "r", "Escape"):
        page.keyboard.press(key)
    assert ticked(page) == [shown[1]]
    assert page.inner_text(".review span").startswith("1 to reject, 1 accepted")
    assert files(page, "article:focus-within") == [shown[2]]


SMALLEST_TEXT = """() => Math.min(...Array.from(document.body.querySelectorAll("*"))
    .filter(element => element.checkVisibility() && Array.from(element.childNodes).some(node => node.data?.trim()))
    .map(element => parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1)))"""
FOCUS_IS_CLEAR = """() => document.activeElement.getBoundingClientRect().top
    >= document.querySelector(".review").getBoundingClientRect().bottom"""


def test_a_phone_gets_legible_text_and_no_focus_under_the_save_bar(page, out):
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto((out / "report.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate(SMALLEST_TEXT) >= 11
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.locator(".pictures").nth(8).focus()
    for key in ["Shift+Tab"] * 9 + ["ArrowLeft"] * 3:
        page.keyboard.press(key)
        assert page.evaluate(FOCUS_IS_CLEAR), key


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


def test_the_first_screen_has_the_steps_and_print_has_the_file_names(page, out):
    page.goto((out / "report.html").as_uri())
    steps = page.locator(".steps").bounding_box()
    assert steps["y"] + steps["height"] <= page.viewport_size["height"]
    assert "taken for" in page.locator("figure", has_text="image 0").first.inner_text()
    page.emulate_media(media="print")
    printed = page.inner_text("#cards")
    assert all(file in printed for file in images_of(out))


def test_a_score_report_has_no_controls_and_leads_on_to_augment(page, finished_run, tmp_path):
    inputs = ["--model", LENET, "--tests", finished_run.with_name("tests.npz"), "--max-mutants=20", "--placebos=0"]
    run("score", *inputs, "--graded=0", "--operators=NEB", "--out", tmp_path / "run")
    page.goto((tmp_path / "run/report.html").as_uri())
    assert "control" not in page.inner_text("body").lower()
    assert "blocks neuron " in page.text_content("body")
    paste(page, "augment", tmp_path)
    assert images_of(tmp_path / "run")
