"""A page must not lose a visitor's work, or show a state that is false."""

import re

import pytest

import cnnviz as viz
from tests.fixtures.served import assert_shows, click_and_download, wait_for_widget

expect = pytest.importorskip("playwright.sync_api").expect

CORRECT, INCORRECT = "N, F, L - 2, 1", "N, F, L - 3, 1"


def open_exercise(page):
    """Return the first exercise's form, its editor, and its template."""
    page.goto("00_tour.html#conv-shape")
    form = page.locator("#conv-shape")
    editor = form.get_by_role("textbox")
    expect(editor).to_be_editable()
    return form, editor, editor.input_value()


def copy_link(widget):
    widget.get_by_role("button", name="Copy link").click()
    expect(widget.get_by_role("button", name="Link copied")).to_be_visible()
    return widget.page.evaluate("navigator.clipboard.readText()")


def block_downloads(page, pattern):
    page.context.route(pattern, lambda route: route.abort())


def test_start_again_can_be_undone_even_after_a_reload_and_more_typing(page):
    form, editor, template = open_exercise(page)
    editor.fill("first answer")
    form.get_by_role("button", name="Check").press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(editor).to_have_value(template)
    page.reload()
    editor.fill("second answer")
    for expected in ("first answer", "second answer"):
        form.get_by_role("button", name="Restore my answer").click()
        expect(editor).to_have_value(expected)


def test_a_result_is_shown_only_for_the_code_that_was_checked(page):
    form, editor, template = open_exercise(page)
    feedback = form.get_by_role("status")
    editor.fill(template.replace("...", CORRECT))
    editor.press("Shift+Enter")
    expect(feedback).to_contain_text("✓")
    page.reload()
    expect(feedback).to_contain_text("✓")
    editor.fill(template.replace("...", INCORRECT))
    expect(feedback).to_be_empty()
    page.reload()
    expect(editor).to_have_value(template.replace("...", INCORRECT))
    expect(feedback).to_be_empty()


def test_an_answer_is_not_called_wrong_when_python_fails_to_download(page):
    block_downloads(page, "**/numpy.zip")
    form, editor, template = open_exercise(page)
    editor.fill(template.replace("...", CORRECT))
    editor.press("Shift+Enter")
    expect(form.get_by_role("status")).to_contain_text("Not checked")
    page.context.unroute_all()
    editor.press("Shift+Enter")
    expect(form.get_by_role("status")).to_contain_text("✓")


def test_saving_while_python_loads_waits_for_the_links_picture(page):
    delayed_routes = []
    page.context.route("**/worker.mjs", lambda route: delayed_routes.append(route))
    with page.expect_request("**/worker.mjs"):
        page.goto("index.html#L=12")
    widget = page.locator(".widget").first
    with page.expect_download() as download:
        widget.get_by_role("button", name="Save SVG").click()
        expect(widget).to_have_attribute("data-state", "loading")
        delayed_routes[0].continue_()
    assert download.value.path().read_text("utf-8") == viz.explore(length=12).picture.svg


def test_a_saved_picture_has_no_change_highlights_and_is_named_by_its_settings(page):
    page.goto("index.html")
    widget = wait_for_widget(page)
    widget.get_by_role("slider", name="L words").press("ArrowRight")
    download = click_and_download(widget.get_by_role("button", name="Save SVG"))
    assert download.path().read_text("utf-8") == viz.explore(length=8).picture.svg
    assert re.fullmatch(r"shapes-.*L8-D5-.*\.svg", download.suggested_filename)


@pytest.mark.parametrize(
    "pattern", ["**/pyodide.asm.wasm", "**/python_stdlib.zip", "**/worker.mjs", "**/pickles/*.bin"]
)
def test_a_failed_download_is_reported_and_can_be_retried(page, pattern):
    block_downloads(page, pattern)
    page.goto("index.html#2.sentence=not+bad")
    widget = page.locator(".widget").nth(1)
    expect(widget.get_by_role("status")).to_contain_text("download")
    expect(widget.locator(".cnnviz-markup svg")).to_be_hidden()  # it shows the default sentence
    expect(widget.get_by_role("button", name="Save SVG")).to_be_disabled()

    assert copy_link(widget).endswith("2.sentence=not+bad")
    expect(widget.get_by_role("button", name="Copy link")).to_be_visible()
    expect(widget.get_by_role("status")).to_contain_text("download")

    page.context.unroute_all()
    widget.get_by_role("button", name="Retry").click()
    expect(widget.get_by_role("status")).to_have_text("Live")
    assert_shows(widget, viz.explore(viz.load_classifier("demo"), "not bad").picture)


def test_input_during_a_failure_is_applied_by_the_retry(page):
    block_downloads(page, "**/worker.mjs")
    page.goto("index.html#D=6")
    widget = page.locator(".widget").first
    for _ in range(2):
        widget.get_by_role("slider", name="L words").press("ArrowRight")
        expect(widget).to_have_attribute("data-state", "failed")
    page.context.unroute_all()
    widget.get_by_role("button", name="Retry").click()
    assert_shows(widget, viz.explore(length=9, dim=6).picture)


def test_links_within_the_page_keep_the_settings_in_the_url(page):
    page.goto("./#L=12")
    for name, anchor in [("Skip to the content", "main"), ("Install", "install")]:
        page.get_by_role("link", name=name).press("Enter")
        expect(page).to_have_url(re.compile(f"/#{anchor}&L=12$"))
    page.reload()
    expect(page.locator("#install")).to_be_in_viewport()
    assert_shows(wait_for_widget(page), viz.explore(length=12).picture)


def test_a_copied_link_opens_at_its_own_picture(page):
    page.goto("index.html#L=8")
    link = copy_link(wait_for_widget(page, 1))
    assert link.endswith("#picture-2&L=8")
    page.goto("about:blank")
    page.goto(link)
    expect(page.get_by_role("textbox", name="Sentence")).to_be_in_viewport()
    expect(page.get_by_role("slider", name="L words")).not_to_be_in_viewport()
