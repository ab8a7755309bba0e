"""The docs' examples run, their links resolve, and the API page lists the public names."""

import re
import runpy
import shutil

import pytest

import cnnviz as viz
from cnnviz.files import DATA
from tests.fixtures import ROOT

PAGES = [ROOT / "README.md", DATA / "demo.md", *sorted((ROOT / "docs").glob("*.md"))]
API_PAGE = (ROOT / "docs" / "api.md").read_text("utf-8")


def find_examples(page):
    """Return the blocks marked `python`. Those marked `py` need a download or a cluster."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def find_anchors(page):
    """Return the anchors that GitHub gives to the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def find_api_names(text):
    """Return the names that start a code span in the first column of the tables headed "Name"."""
    tables = "".join(re.findall(r"^\| Name \|.*\n((?:\|.*\n)+)", text, re.MULTILINE))
    first_column = " ".join(re.findall(r"^\|([^|]*)", tables, re.MULTILINE))
    return set(re.findall(r"`@?(\w+)[^`]*`", first_column))


@pytest.mark.parametrize("page", [*filter(find_examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DATA, "data")
    namespace = {}
    for block in find_examples(page):
        exec(compile(block, page.name, "exec"), namespace)
    assert namespace["viz"] is viz


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_files_and_headings(page):
    broken_links = []
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in find_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_api_page_lists_exactly_the_public_names():
    assert find_api_names(API_PAGE) | {"CnnvizError"} == set(viz.__all__)
    assert "`CnnvizError`" in API_PAGE  # described in the introduction


def test_name_without_its_own_row_is_not_counted():
    without_row = re.sub(r"^\| `train\(.*\n", "", API_PAGE, flags=re.MULTILINE)
    assert "train" in without_row
    assert find_api_names(API_PAGE) - find_api_names(without_row) == {"train"}


def test_results_page_matches_the_stored_study():
    script = runpy.run_path(ROOT / "tools" / "write_results.py")
    assert script["render_page"]() == script["PAGE"].read_text("utf-8")
