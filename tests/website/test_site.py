"""The site, built as `make site` builds it, and used in Chromium at both widths."""

import inspect
import json
import re
import subprocess
import sys
from base64 import b64decode
from itertools import islice
from urllib.parse import parse_qsl, quote, urlsplit
from xml.etree.ElementTree import fromstring

import nbformat
import pytest
from bs4 import BeautifulSoup
from PIL import Image

import cnnviz as viz
from cnnviz.course.checking import get_portable_exercises
from cnnviz.course.questions import generate_questions
from cnnviz.files import NOTEBOOKS
from tests.course.numpy_answers import ANSWERS
from tests.fixtures import ROOT
from tests.fixtures.lab import DEFAULT_VIEWPORT
from tests.fixtures.served import assert_shows, click_and_download, wait_for_widget
from website.widgets import evaluate_cell

expect = pytest.importorskip("playwright.sync_api").expect

LESSONS = sorted(path.stem for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
# The upload, and explorers of trained nn.Modules.
STATIC_WIDGET_COUNTS = {
    "10_your_own_data": 1,
    "12_deeper_networks": 1,
    "15_cnn_lstm_transformer": 1,
}
PHONE = {"width": 390, "height": 800}
MARKUP = "<img src=x onerror=alert(1)> </svg><script>alert(2)</script> & naïve 好 film"


@pytest.fixture(scope="module")
def site(pyodide, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("host") / "a-sub-path"
    command = [sys.executable, ROOT / "tools" / "build_site.py", output_directory]
    subprocess.run(command, check=True)
    return output_directory


def send_requests(page, requests):
    script = """async requests => {
        const python = new (await import("./cnnviz-assets/connection.mjs")).PythonConnection();
        return Promise.all(requests.map(request => python.sendRequest(request)));
    }"""
    return page.evaluate(script, requests)


def assert_fits_viewport(page):
    """The page has no horizontal overflow, and no picture is scaled below 0.85."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    scales = """pictures => pictures.map(picture => picture.getBoundingClientRect().width
        / (picture.naturalWidth ?? picture.width.baseVal.value))"""
    assert all(scale > 0.84 for scale in page.locator("main :is(img, svg)").evaluate_all(scales))


def test_every_link_resolves_and_every_portable_widget_is_live(site):
    pages = {path: BeautifulSoup(path.read_bytes(), "html.parser") for path in site.rglob("*.html")}
    assert len(pages) == 2 * len(LESSONS) + 2
    for path, page in pages.items():
        for link in (
            urlsplit(tag.get("href") or tag["src"]) for tag in page.select("[href], [src]")
        ):
            assert link.scheme or not link.path or (path.parent / link.path).is_file(), link.path
    for name in LESSONS:
        page, notebook_path = (
            pages[site / f"{name}.html"],
            (site / "cnnviz-assets" / f"{name}.ipynb"),
        )
        pictures = page.select("main img[alt], .panel svg, .output svg")
        assert len(pictures) == notebook_path.read_text("utf-8").count("<img ")
        assert "Run this cell" not in "".join(tag.text for tag in page.select(".output"))
        for image in page.select("img[src^='data:image/svg']"):  # it cannot respond to a pointer
            assert b"oint at" not in b64decode(image["src"].partition(",")[2])
        assert len(page.select(".cnnviz-still")) == STATIC_WIDGET_COUNTS.get(name, 0), name


@pytest.mark.parametrize("viewport", [DEFAULT_VIEWPORT, PHONE], ids=["laptop", "phone"])
def test_the_front_page_has_the_librarys_shapes_and_probabilities(page, viewport):
    page.set_viewport_size(viewport)
    page.goto("index.html")
    page.get_by_role("slider", name="L words").press("ArrowRight")  # before Python starts
    explorer = wait_for_widget(page)
    explorer.get_by_role("button", name="add k").press("Enter")
    explorer.get_by_role("combobox", name="pooling").select_option("local-max-3")
    explorer.get_by_role("spinbutton", name="D dims").fill("300")
    page.keyboard.press("Enter")
    expected = viz.explore(length=8, dim=300, regions=(2, 3, 4, 5), pooling="local-max-3")
    expected.resize(width := explorer.locator(".panel").evaluate("panel => panel.clientWidth"))
    assert_shows(explorer, expected.picture)
    expect(explorer.locator("pre")).to_have_text(expected.code)
    if viewport == PHONE:
        assert (
            explorer.locator(".cnnviz-markup").first.evaluate("view => view.scrollWidth") <= width
        )
        download = click_and_download(explorer.get_by_role("button", name="Save SVG"))
        assert int(fromstring(download.path().read_bytes()).get("width")) >= 900
    else:
        explorer.locator(".cnnviz-target").first.hover()
        expect(explorer.locator(".cnnviz-lit:visible")).to_have_count(1)
    assert not any("numpy" in url for url in page.request_urls)

    sentence, demo = wait_for_widget(page, 1), viz.load_classifier("demo")
    text_input = sentence.get_by_role("textbox", name="Sentence")
    for text in ("not bad at all", "", MARKUP, "dull " * 40 + "but a masterpiece"):
        text_input.clear()
        text_input.press_sequentially(text[-12:])
        text_input.fill(text)
        (expected := viz.explore(demo, text)).resize(width)
        assert_shows(sentence, expected.picture)
        message = f"{demo.predict(text)[0]}, with probability {demo.predict_proba(text).max():.1%}"
        expect(sentence.get_by_role("img", name=message)).to_be_visible()
    assert_fits_viewport(page)


def test_url_settings_restore_the_picture_and_it_can_be_saved(page, tmp_path):
    page.goto(f"00_tour.html#L=500&k=1,7&stride=<b>&2.sentence={quote(MARKUP)}")
    assert_shows(wait_for_widget(page, 1), viz.explore(viz.load_classifier("demo"), MARKUP).picture)
    explorer = wait_for_widget(page)
    explorer.get_by_role("slider", name="F filters").press("ArrowRight")
    expect(page).to_have_url(re.compile(r"#L=500&F=3&k=1,7&2\.sentence=%3Cimg"))
    page.reload()
    picture = viz.explore(length=500, filters=3, regions=(1, 7)).picture
    assert_shows(wait_for_widget(page), picture)
    for kind in ("SVG", "PNG"):
        with page.expect_download() as download:
            explorer.get_by_role("button", name=f"Save {kind}").click()
        download.value.save_as(tmp_path / kind)
    assert (tmp_path / "SVG").read_text("utf-8") == picture.svg
    with Image.open(tmp_path / "PNG") as image:
        assert image.width == 2 * int(fromstring(picture.svg).get("width"))
        assert len(image.convert("L").getcolors()) > 100  # not blank


def test_the_quiz_accepts_a_correct_answer(page):
    page.goto("04_whole_network.html#question=5-2")
    quiz, question = wait_for_widget(page), next(islice(generate_questions(5), 1, None))
    expect(quiz).to_contain_text(question.code)
    quiz.get_by_role("textbox", name="y.shape").fill(str(question.answer))
    page.keyboard.press("Enter")
    expect(quiz).to_contain_text("1 of 1 right")


@pytest.mark.parametrize(
    ("name", "fragment"),
    [
        ("02_one_convolution", "position=8&padding=2"),
        ("12_deeper_networks", "depth=4&k=5&dilation=2"),
    ],
)
def test_a_lessons_first_widget_has_the_librarys_numbers(page, name, fragment):
    page.goto(f"{name}.html#{fragment}")
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    cell = next(cell for cell in notebook.cells if "cnnviz-still" in str(cell.get("outputs")))
    expected, settings = evaluate_cell(notebook, cell), dict(parse_qsl(fragment))
    expected.restore(settings)
    assert settings.items() <= expected.settings.items()
    assert_shows(wait_for_widget(page), expected.picture)


@pytest.mark.parametrize("name", LESSONS)
def test_on_a_phone_a_lesson_fits_and_each_control_redraws_its_picture(page, name):
    page.set_viewport_size(PHONE)
    page.goto(f"{name}.html")
    for widget_index in range(page.locator(".widget").count()):
        widget = wait_for_widget(page, widget_index)
        for control in widget.locator("select, [type=range]").filter(visible=True).all():
            previous_svg = widget.locator(".cnnviz-markup svg").inner_html()
            is_at_end = "c => c.options ? c.selectedIndex == c.length - 1 : c.value == c.max"
            if control.evaluate("c => c.options ? c.length > 1 : c.min != c.max"):
                control.press("Home" if control.evaluate(is_at_end) else "End")
                has_changed = (
                    "([widget, before]) => widget.querySelector('svg').innerHTML != before"
                )
                page.wait_for_function(has_changed, arg=[widget.element_handle(), previous_svg])
    assert_fits_viewport(page)


def test_exercises_are_checked_and_an_infinite_loop_times_out(page):
    page.clock.install()
    page.goto("00_tour.html")
    form = page.locator("#conv-shape")
    template = form.get_by_role("textbox").input_value()
    for answer, message in [
        ("...", "Not solved yet"),
        ("N, F, L - 3, 1", "Hint: "),
        ("(N,", "SyntaxError"),
        ("print('<b>') or (N, F, L - 2, 1)", "Right"),
        ("any(iter(int, 1))", "Checking"),
    ]:
        form.get_by_role("textbox").fill(template.replace("...", answer))
        page.keyboard.press("Shift+Enter")
        expect(form.get_by_role("status")).to_contain_text(message)
    page.wait_for_timeout(500)
    page.clock.fast_forward(11_000)
    expect(form.get_by_role("status")).to_contain_text("Stopped after")
    page.reload()
    expect(form.get_by_role("textbox")).to_have_value(re.compile("any"))


def test_every_portable_exercise_can_be_answered_in_its_page(page, site):
    requests = {}
    for name in LESSONS:
        lesson = BeautifulSoup((site / f"{name}.html").read_bytes(), "html.parser")
        solutions = (NOTEBOOKS / "solutions" / f"{name}.py").read_text("utf-8")
        solutions = re.sub(
            r"(?m)^(import|from) (torch|pandas|scipy|sklearn|cnnviz\.).*", "", solutions
        )
        for form in lesson.select("form.exercise"):
            if answer := ANSWERS.get(form["id"]):  # the worked solution uses tensors
                source = inspect.getsource(answer).removeprefix("@register_answer")
                code = f"{source}\nviz.check({form['id']!r}, {answer.__name__})"
            else:
                code = f"{solutions}\n{form.textarea.text.splitlines()[-1]}"
            requests[form["id"]] = json.loads(form["data-request"]) | {"code": code}
        if name < "05":
            assert "This exercise needs PyTorch" not in lesson.text
    assert requests.keys() == get_portable_exercises().keys()
    page.goto("index.html")
    results = send_requests(page, list(requests.values()))
    assert [result["message"] for result in results if result["status"] != "right"] == []


def test_an_exercise_has_its_lessons_variables_unless_they_need_torch(page):
    page.goto("02_one_convolution.html")
    request = json.loads(page.locator("#window-count").get_attribute("data-request"))
    codes = ["print(MATRIX.shape, WORDS[3], bias, np.e > 2)", "conv"]
    with_numpy, with_torch = send_requests(page, [request | {"code": code} for code in codes])
    assert with_numpy["stdout"] == "(7, 5) not -1.0 True\n"
    assert with_numpy["status"] == "unsolved"
    assert re.search("not PyTorch. So it lacks: .*conv", with_torch["message"])
