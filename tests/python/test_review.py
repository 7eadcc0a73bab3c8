"""The review in report.html, in headless Chromium."""

import io
import json
import shlex
import shutil
import subprocess

import mutaug
import numpy as np
import pytest
import torch
from conftest import LENET, SHARED, WEAK, run
from PIL import Image, ImageFilter


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """So few tests that seeds have several images."""
    folder = tmp_path_factory.mktemp("finished")
    with np.load(WEAK) as weak:
        np.savez(folder / "tests.npz", x=weak["x"][:20], y=weak["y"][:20])
    inputs = ["--model", LENET, "--tests", folder / "tests.npz", "--no-release"]
    run("augment", *inputs, "--out", folder / "run", "--max-mutants=40", "--placebos=1", "--graded=21")
    return folder / "run"


@pytest.fixture
def out(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "Ann's run")


@pytest.fixture
def tab(page, out):
    return opened(page.context, out, page)


def opened(context, out, page=None):
    page = page or context.new_page()
    page.on("pageerror", lambda error: pytest.fail(str(error)))
    page.goto((out / "report.html").as_uri())
    return page


def files(page, selector="article"):
    return page.locator(f"#review {selector}").evaluate_all("cards => cards.map(card => card.dataset.file)")


def marked(page):
    return [files(page, f"article[data-mark={mark}]") for mark in ("reject", "accept")]


def in_viewer(page):
    return page.inner_text("#viewer [data-show=name]")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def view(page, position=0):
    page.locator(".pictures").nth(position).click()


def images_of(out):
    return {image["file"]: image for image in json.loads((out / "report.json").read_text())["images"]}


def paste(command, folder):
    """Runs a command of the page in a shell."""
    line = command.replace("mutaug", shlex.quote(str(mutaug.program())), 1)
    return subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True)


def test_images_are_grouped_by_seed_and_one_key_settles_a_seed(tab, out):
    groups = tab.locator(".seed").evaluate_all(
        "seeds => seeds.map(seed => Array.from(seed.querySelectorAll('article'), card => card.dataset.file))"
    )
    images = images_of(out)
    seeds = [{images[file]["seed"] for file in group} for group in groups]
    assert all(len(own) == 1 for own in seeds) and len(set.union(*seeds)) == len(groups)
    first, second = [group for group in groups if len(group) > 1][:2]
    view(tab, files(tab).index(first[0]))
    assert tab.locator("#siblings img").count() == len(first)
    press(tab, "r", "Shift+A")
    assert marked(tab) == [first[:1], first[1:]]
    press(tab, "Escape")
    tab.locator(".seed", has=tab.locator(f'[data-file="{second[0]}"]')).get_by_text("Reject all").click()
    assert marked(tab)[0] == first[:1] + second


def test_the_viewer_counts_what_is_unmarked_skips_marked_images_and_keeps_the_label_apart(tab):
    shown = files(tab)
    tab.locator("article input").nth(1).check()
    view(tab)
    label, place = (tab.locator(f"#viewer [data-show={name}]") for name in ("label", "place"))
    assert place.inner_text() == f"Image 1 of {len(shown)}"
    assert place.bounding_box()["x"] > label.bounding_box()["x"] + 100
    press(tab, "a")
    assert in_viewer(tab) == shown[2] and f"{len(shown) - 2} not marked" in tab.inner_text("#viewer")
    press(tab, "ArrowLeft", "ArrowLeft", "n")
    assert in_viewer(tab) == shown[2]
    for key, side in (("f", "seed"), ("d", "difference"), ("d", "new")):
        press(tab, key)
        assert tab.locator("#flip img").get_attribute("alt").startswith(side)
    assert tab.locator("#flip img").bounding_box()["height"] > 400
    press(tab, "Escape")
    assert files(tab, "article:focus-within") == [shown[2]]


def test_a_key_brightens_the_dark_parts(tab):
    def levels():
        return np.asarray(Image.open(io.BytesIO(tab.locator("#flip img").screenshot())).convert("L"), float)

    view(tab)
    press(tab, "u")
    before = levels()
    press(tab, "b")
    dark = (before > 10) & (before < 60)
    assert levels()[dark].mean() > 2 * before[dark].mean()
    press(tab, "b")
    assert (levels() == before).all()


def test_undo_takes_back_step_by_step_also_after_a_reload(tab):
    shown = files(tab)
    view(tab)
    press(tab, "r", "a", "ArrowLeft", "ArrowLeft", "a")
    assert marked(tab) == [[], shown[:2]]
    tab.reload()
    press(tab, "z")
    assert marked(tab) == [shown[:1], shown[1:2]] and in_viewer(tab) == shown[0]
    press(tab, "Control+z", "z", "z")
    assert marked(tab) == [[], []]


def test_a_held_key_or_a_double_click_marks_one_image_and_erases_no_rejection(tab):
    def hold(key):
        for _ in range(8):
            tab.keyboard.down(key)
        tab.keyboard.up(key)

    shown = files(tab)
    tab.locator("article input").nth(1).dblclick()
    tab.locator("article label").nth(2).dblclick(position={"x": 3, "y": 5})
    assert marked(tab) == [shown[1:3], []]
    tab.locator(".pictures").first.dblclick()
    hold("a")
    assert marked(tab) == [shown[1:3], shown[:1]]
    tab.locator("#viewer [data-key=a]").dblclick()
    assert marked(tab) == [shown[1:3], [shown[0], shown[3]]]
    hold("Enter")
    assert marked(tab) == [shown[1:3], [shown[0], *shown[3:5]]]


def test_keys_act_only_on_a_card_in_view(tab):
    press(tab, "r")
    tab.locator(".pictures").first.focus()
    for place in ("0", "document.body.scrollHeight"):
        tab.evaluate(f"scrollTo(0, {place})")
        press(tab, "r", "Shift+A")
    assert marked(tab) == [[], []]
    tab.locator(".pictures").first.scroll_into_view_if_needed()
    press(tab, "r")
    assert marked(tab) == [files(tab)[:1], []]


def test_keys_work_on_any_layout_and_with_caps_lock(tab):
    shown = files(tab)
    view(tab)
    russian_r, french_a, locked_r = ("\u043a", "KeyR"), ("a", "KeyQ"), ("R", "KeyR")
    french_q = ("q", "KeyA")
    for key, code in (russian_r, french_a, french_q, locked_r):
        tab.locator("#flip").dispatch_event("keydown", {"key": key, "code": code, "bubbles": True})
    assert marked(tab) == [[shown[0], shown[2]], [shown[1]]]


def test_an_old_tab_erases_no_mark_of_a_new_one(out, tmp_path, page):
    context = page.context.browser.new_context()
    first = opened(context, out)
    shown = files(first)
    first.locator("article input").first.check()
    assert paste(first.inner_text("#command"), tmp_path).returncode == 0
    old = opened(context, out)
    assert files(old, "#rejected figure") == shown[:1]
    view(old)
    press(old, "a")
    paste(old.locator(".command", has_text="--undo").inner_text(), tmp_path)

    new = opened(context, out)
    for file in shown[1:3]:
        new.locator(f'input[value="{file}"]').check()
    old.wait_for_selector(f'article[data-file="{shown[2]}"][data-mark=reject]')
    press(old, "z", "n", "n", "n", "a")
    new.reload()
    rejected, accepted = marked(new)
    assert rejected == shown[:3] and len(accepted) == 1


@pytest.mark.parametrize("broken", ["getItem", "setItem"])
def test_failing_storage_is_said_and_the_marks_stay_on_the_page(page, out, broken):
    page.add_init_script(f"Storage.prototype.{broken} = () => {{ throw new DOMException('full') }}")
    tab = opened(page.context, out, page)
    view(tab)
    press(tab, "r", "a")
    assert tab.locator("#viewer .no-storage").is_visible()
    assert marked(tab) == [files(tab)[:1], files(tab)[1:2]]


def test_the_command_works_anywhere_names_what_it_dropped_and_is_never_an_older_one(tab, out, tmp_path):
    def save():
        with tab.expect_download() as download:
            tab.click("#save")
        download.value.save_as(tmp_path / download.value.suggested_filename)
        return tmp_path / download.value.suggested_filename

    shown = files(tab)
    assert not tab.locator(".no-storage:visible").count()
    tab.locator("article input").nth(0).check()
    older = save()
    tab.locator("article input").nth(0).uncheck()
    tab.locator("article input").nth(1).check()
    tab.locator("article [data-key=a]").nth(2).click()
    newer = save()
    with pytest.raises(mutaug.MutaugError, match=f"{newer.name}. was saved after it"):
        mutaug.review(out, older)

    command, button = tab.locator("#command"), tab.locator("#copy")
    assert abs(command.bounding_box()["y"] - button.bounding_box()["y"]) < 10
    assert "cut short" in paste(command.inner_text()[:-1], "/").stderr
    done = paste(command.inner_text(), "/")
    assert f"Dropped 1 image, which leaves {len(shown) - 1} new images:\n  {shown[1]} (" in done.stdout
    assert {file: own["approved"] for file, own in images_of(out).items()} == {
        file: file == shown[2] for file in shown if file != shown[1]
    }
    assert "Nothing was changed" in paste(f"mutaug review {shlex.quote(str(out))} --marks {newer}", "/").stdout
    tab.reload()
    assert not command.is_visible() and files(tab, "#settled article[data-approved]") == [shown[2]]


def test_print_has_the_names_and_the_rejections_in_words(tab, out):
    tab.locator("article input").nth(1).check()
    tab.emulate_media(media="print")
    assert ["rejected" in card for card in tab.locator("article").all_inner_texts()[:3]] == [False, True, False]
    printed = tab.inner_text("#cards")
    assert all(file in printed for file in images_of(out))


def test_rejections_that_leave_too_few_images_are_warned_of_before_and_after(tab, tmp_path):
    warning = tab.locator(".review .too-few")
    graded = tab.locator("article[data-graded] input")
    for position in range(graded.count() - 19):
        assert not warning.is_visible()
        graded.nth(position).check()
    assert warning.is_visible()
    assert paste(tab.inner_text("#command"), tmp_path).stdout.startswith("Too few images")
    tab.reload()
    assert tab.inner_text("#answer").strip().startswith("Too few images")


FOCUS_IS_CLEAR = """() => document.activeElement.getBoundingClientRect().top
    >= document.querySelector(".review").getBoundingClientRect().bottom"""


def test_on_a_phone_no_focus_is_under_the_bar(tab):
    tab.set_viewport_size({"width": 375, "height": 667})
    tab.locator(".pictures").nth(8).focus()
    for key in ["r"] + ["Shift+Tab"] * 9 + ["ArrowLeft"] * 3:
        tab.keyboard.press(key)
        assert tab.evaluate(FOCUS_IS_CLEAR), key
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_review_of_200_photos_by_keyboard_with_a_reload_midway(page, tmp_path):
    """The model is a small one that learns which of two colours a crop of a photo is tinted in."""
    random = np.random.default_rng(0)
    photos = [Image.open(path).convert("RGB") for path in sorted(SHARED.glob("data/photos/images/*"))[:20]]
    for at in range(120):
        left, top = random.integers(0, 60, 2)
        crop = photos[at % len(photos)].resize((220, 220)).crop((left, top, left + 160, top + 120))
        grey = np.asarray(crop.convert("L").filter(ImageFilter.SMOOTH))[..., None]
        (tmp_path / f"tests/{at % 2}").mkdir(parents=True, exist_ok=True)
        tinted = grey * np.roll([1, 0.95, 0.95], at % 2) * 0.8 + 30
        Image.fromarray(tinted.astype(np.uint8)).save(tmp_path / f"tests/{at % 2}/{at}.jpg", quality=95)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 1, bias=False), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    model[0].weight.data = 100 * torch.eye(3)[:2, :, None, None]
    out = tmp_path / "run"
    settings = {"resize": (60, 80), "operators": "GF", "placebos": 0, "no_release": True, "photo_scale": 2}
    report = mutaug.augment(model, tmp_path / "tests", out=out, graded=200, max_new=200, **settings)
    assert len(report.images) == 200

    tab = opened(page.context, out, page)
    shown = files(tab)
    tab.get_by_text("Review the new images").first.click()
    press(tab, "n", "Enter")
    for at, file in enumerate(shown):
        if at == 100:
            tab.reload()
        assert in_viewer(tab) == file
        press(tab, "a" if at % 9 else "r")
    assert "0 not marked" in tab.inner_text("#viewer")
    press(tab, "Escape", "c")
    assert paste(tab.evaluate("getSelection().toString()"), tmp_path).returncode == 0
    assert {file: own["approved"] for file, own in images_of(out).items()} == {
        file: True for at, file in enumerate(shown) if at % 9
    }
