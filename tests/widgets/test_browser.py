"""The dimension explorer in real JupyterLab."""

import io

import nbformat
import numpy as np
import pytest
from PIL import Image

from tests.fixtures.lab import DEFAULT_VIEWPORT

expect = pytest.importorskip("playwright.sync_api").expect

EXPLORE_CELL = "import cnnviz as viz\nviz.explore()"


@pytest.fixture(scope="module")
def area(lab):
    return lab.run(EXPLORE_CELL)


def expect_text(area, text):
    expect(area.locator(".cnnviz-panel svg text", has_text=text).first).to_be_visible()


def test_controls_and_picture_share_the_first_screen(lab, area):
    picture = area.locator(".cnnviz-panel svg").bounding_box()
    assert picture["y"] + picture["height"] < lab.page.viewport_size["height"] - 30
    expect(area.locator("img")).to_be_hidden()


def test_the_keyboard_moves_l_and_a_region_size(lab, area):
    lab.press("L words", "ArrowRight", times=2)
    expect_text(area, "(1, 9, 5)")
    lab.press("k₃", "ArrowRight")
    expect_text(area, "W5 = 1 + 9 + 0 − 5 = 5")
    expect(area.locator("pre")).to_contain_text("(2, 3, 5)")
    lab.press("k₃", "ArrowLeft")
    lab.enter("L words", 7)
    expect_text(area, "(1, 2, 4, 1)")


def test_hover_highlights_one_window_of_words(lab, area):
    highlight = area.locator(".cnnviz-lit:visible")
    expect(highlight).to_have_count(0)
    area.locator(".cnnviz-target").nth(3).hover()  # the fourth window of k = 2
    expect(highlight).to_have_count(1)
    covered = highlight.evaluate(
        """lit => [...lit.ownerSVGElement.querySelectorAll("[font-style=italic]")].filter(word => {
            const box = word.getBoundingClientRect(), path = lit.firstChild;
            const middle = new DOMPoint(box.x + box.width / 2, box.y + box.height / 2);
            return path.isPointInFill(middle.matrixTransform(path.getScreenCTM().inverse()));
        }).map(word => word.textContent)"""
    )
    assert covered == ["not", "good"]
    lab.page.mouse.move(0, 0)
    expect(highlight).to_have_count(0)


def test_pointing_fetches_the_hover_layer_before_its_timer(lab, area):
    lab.page.evaluate(  # suspends the timer
        """() => {
            window.originalSetTimeout = setTimeout;
            window.setTimeout = (call, delay, ...rest) =>
                delay === 500 ? 0 : originalSetTimeout.call(window, call, delay, ...rest);
        }"""
    )
    try:
        lab.press("L words", "ArrowRight")
        picture = area.locator("[data-lacks-hover]")
        expect(picture.locator("svg")).to_be_visible()
        expect(area.locator(".cnnviz-target")).to_have_count(0)
        picture.hover()
        expect(area.locator(".cnnviz-target").first).to_be_attached()
    finally:
        lab.page.evaluate("() => { window.setTimeout = originalSetTimeout; }")
    lab.press("L words", "ArrowLeft")


def test_an_invalid_size_is_reported_and_recoverable(lab, area):
    lab.enter("L words", 4)
    lab.press("L words", "ArrowLeft")
    expect_text(area, "The nearest settings that work: L = 4")
    lab.press("L words", "ArrowRight")
    expect_text(area, "W4 = 1 + 4 + 0 − 4 = 1")
    lab.enter("L words", 500)
    expect_text(area, "(1, 2, 497, 1)")
    lab.enter("L words", 7)
    expect(lab.slider("L words")).to_have_attribute("max", "30")


def test_a_narrow_window_scrolls_the_picture_and_keeps_its_text_legible(lab, area):
    lab.page.set_viewport_size({"width": 700, "height": 800})
    width = area.locator(".cnnviz-panel svg").bounding_box()["width"]
    lab.page.set_viewport_size(DEFAULT_VIEWPORT)
    assert width >= 0.85 * 900


def test_live_and_static_pictures_follow_the_theme(lab):
    lab.run(EXPLORE_CELL, "viz.shapes(viz.Architecture())")
    for theme in ("dark", "light"):
        lab.theme(theme)
        for picture in (
            lab.outputs.first.locator(".cnnviz-panel svg"),
            lab.outputs.last.locator("img"),
        ):
            pixels = np.array(Image.open(io.BytesIO(picture.screenshot())).convert("L"))
            assert (np.median(pixels) < 40) == (theme == "dark")


def test_the_quiz_submits_on_enter_and_not_on_blur(lab):
    area = lab.run("import cnnviz as viz\nviz.quiz()")
    box = area.get_by_role("textbox", name="y.shape")
    box.press_sequentially("(4, 9")
    box.blur()
    lab.wait_until_idle()
    expect_text(area, "0 of 0")
    box.fill("(4, 9)")
    box.press("Enter")
    expect_text(area, "0 of 1")


def expect_static_picture(area):
    expect(area).to_have_text("Run this cell to use the controls.", use_inner_text=True)
    image = area.get_by_role("img", name="(1, 2, 6, 1)")
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") >= 900


def test_an_explorer_without_a_kernel_shows_a_static_picture(lab):
    area = lab.run(EXPLORE_CELL)
    expect_text(area, "(1, 7, 5)")
    lab.command("docmanager:save")
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect_static_picture(area)

    notebook = nbformat.read(lab.directory / lab.name, as_version=4)
    for trusted, kernel in [(True, True), (True, False), (False, False)]:
        if not trusted:  # any edit outside JupyterLab voids its signature
            notebook.cells[0].source += "  # from elsewhere"
        nbformat.write(notebook, lab.directory / f"saved-{trusted}-{kernel}.ipynb")
        lab.open(f"saved-{trusted}-{kernel}.ipynb", kernel=kernel)
        cell = "jupyterapp.shell.currentWidget.model.cells.get(0)"
        assert lab.page.evaluate(f"{cell}.trusted") == trusted
        expect_static_picture(lab.outputs.first)
