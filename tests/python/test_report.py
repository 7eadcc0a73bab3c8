"""report.html in headless Chromium."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import LENET, WEAK, run
from playwright.sync_api import sync_playwright

MARKUP = "<img src=x onerror=alert(1)></script>&\"'"


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page()
        browser.close()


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
    assert page.locator("img").count() == 3 * len(report["images"])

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
