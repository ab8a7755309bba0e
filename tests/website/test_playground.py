"""The playground, in Chromium."""

import csv
import io
import re

import numpy as np
import pytest
from openpyxl import Workbook

import cnnviz as viz
from tests.fixtures.lab import TIMEOUT
from tests.fixtures.served import click_and_download
from website.page.playground.settings import MAX_FILE_BYTES

expect = pytest.importorskip("playwright.sync_api").expect

SENTENCE = "the film is not bad"
ROWS = [
    (f"{subject} était {adjective} numéro {number}", label)
    for number in range(15)
    for subject in ("le café", "la crème brûlée")
    for adjective, label in [("délicieux", "<b>bon</b>"), ("détestable", "mauvais")]
]


def open_playground(page, fragment=""):
    page.goto(f"playground.html{fragment}")
    expect(page.get_by_role("status")).to_contain_text("Press Play")
    expect(page.locator("#shapes svg")).to_be_visible()


def upload_file(page, name, content):
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def to_csv(rows):
    csv.writer(buffer := io.StringIO()).writerows(rows)
    return buffer.getvalue()


def test_a_trained_model_is_saved_with_the_pages_probabilities_and_can_be_opened(page, tmp_path):
    open_playground(page, "#D=8&F=4&k=2,3&rate=nonsense")
    page.get_by_role("textbox", name="Your sentence").fill(SENTENCE)
    initial_ngrams = page.locator("#filters").inner_text()
    get_button(page, "Step").click()
    expect(page.locator("#epoch")).to_have_text("0.10")
    get_button(page, "Play").click()
    accuracy = page.locator("#validation-accuracy")
    expect(accuracy).to_have_text(re.compile(r"^[89]\d\."), timeout=3 * TIMEOUT * 1000)
    get_button(page, "Pause").click()
    download = click_and_download(get_button(page, "Save model"))
    assert download.suggested_filename == "planted-D8-F4-k23.safetensors"
    download.save_as(path := tmp_path / "model.safetensors")
    assert page.locator("#filters").inner_text() != initial_ngrams

    clf = viz.load_classifier(path)
    assert (clf.arch.dim, clf.arch.filters, clf.arch.regions) == (8, 4, (2, 3))
    corpus = viz.load_corpus("planted")
    assert np.mean(np.array(clf.predict(corpus.texts)) == corpus.labels) > 0.75
    prediction = (
        f"{clf.predict(SENTENCE)[0]}, with probability {clf.predict_proba(SENTENCE).max():.1%}"
    )
    expect(page.get_by_role("img", name=prediction)).to_be_visible()

    get_button(page, "Reset").click()
    expect(page.locator("#filters")).to_have_text(initial_ngrams, use_inner_text=True)
    upload_file(page, "truncated.safetensors", path.read_bytes()[:-50])
    expect(page.get_by_role("alert")).to_contain_text("truncated.safetensors is not a valid")
    clf.save(path)  # now written by the real safetensors package
    upload_file(page, path.name, path.read_bytes())
    expect(page.get_by_role("img", name=prediction)).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text("the model in model.safetensors")


def test_own_tables_are_read_and_a_refused_one_loses_nothing(page, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    open_playground(page)
    summary, alert = page.locator("#data-summary"), page.get_by_role("alert")
    upload_file(page, "avis.csv", to_csv([("text", "label"), *ROWS]).encode("cp1252"))
    expect(summary).to_contain_text("<b>bon</b> (30)")
    expect(page.locator("#filters")).to_contain_text("é")
    expect(page.locator("#filters b b")).to_have_count(0)
    get_button(page, "Step").click()
    expect(page.locator("#epoch")).not_to_have_text("0.00")
    epoch = page.locator("#epoch").inner_text()

    for name, content, message in [
        ("large.csv", bytes(MAX_FILE_BYTES + 1), "the limit here is 30 MB"),
        ("paper.pdf", b"%PDF-1.7", "PDF"),
    ]:
        (tmp_path / name).write_bytes(content)
        page.locator("[type=file]").set_input_files(tmp_path / name)
        expect(alert).to_contain_text(message)
        expect(page.locator("#epoch")).to_have_text(epoch)

    workbook = Workbook()
    for number, (text, label) in enumerate([("review", "first"), *ROWS]):
        workbook.active.append([text, label, "ab"[number % 4 // 2] if number else "second"])
    workbook.save(buffer := io.BytesIO())
    upload_file(page, "two-labels.xlsx", buffer.getvalue())
    expect(alert).to_contain_text("label=")
    page.get_by_role("textbox", name="label=").fill("second")
    get_button(page, "Read it again").click()
    expect(summary).to_contain_text("a (30), b (30)")

    page.get_by_text("Paste rows").click()
    page.get_by_role("textbox", name="Rows").fill(to_csv(ROWS[:8]))
    get_button(page, "Use these rows").click()
    expect(summary).to_contain_text("8 training and 0 validation rows")
    page.get_by_role("slider", name="F filters").press("ArrowRight")
    expect(page).to_have_url(re.compile(r"playground\.html#F=13$"))
    expect(page.locator("#filters li")).to_have_count(39)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("textbox", name="Rows").clear()


def test_a_failed_download_can_be_retried(page):
    page.context.route("**/numpy.zip", lambda route: route.abort())
    page.goto("playground.html#data=messages")
    expect(page.get_by_role("status")).to_contain_text("download")
    page.context.unroute_all()
    get_button(page, "Retry").click()
    expect(page.locator("#data-summary")).to_contain_text("Delivery")
    expect(page.get_by_role("status")).to_contain_text("Press Play")
