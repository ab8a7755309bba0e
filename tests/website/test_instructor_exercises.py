"""A site with an instructor's own exercises, built with --no-solutions."""

import io
import subprocess
import sys
import zlib
from zipfile import ZipFile

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import cnnviz as viz
from cnnviz.course.registry import get_builtin_exercises
from tests.fixtures import ROOT
from website import build

expect = pytest.importorskip("playwright.sync_api").expect

EXERCISE_FILE = """
import torch
import cnnviz as viz

@viz.register_exercise(
    "row-range",
    lambda sizes: {"matrix": torch.randn(sizes.L, sizes.D)},
    mistakes={"That is the maximum alone.": lambda matrix: matrix.amax(1)},
)
def secret_reference(matrix):
    return matrix.amax(1) - matrix.amin(1)
"""
TEMPLATE = "def row_range(matrix):\n    return ...\n\nviz.check('row-range', row_range)"


def write_lesson(directory, *sources):
    cells = [new_markdown_cell("# Exam"), *map(new_code_cell, sources)]
    nbformat.write(new_notebook(cells=cells), directory / "20_exam.ipynb")


@pytest.fixture(scope="module")
def site(pyodide, tmp_path_factory):
    directory = tmp_path_factory.mktemp("course")
    write_lesson(directory, "import cnnviz as viz\nAXIS = 1", TEMPLATE)
    (directory / "exam.py").write_text(EXERCISE_FILE)
    output_directory = tmp_path_factory.mktemp("host") / "exam"
    options = ["--no-solutions", "--notebooks", directory, "--exercises", directory / "exam.py"]
    subprocess.run(
        [sys.executable, ROOT / "tools/build_site.py", output_directory, *options], check=True
    )
    return output_directory


def test_the_exercise_is_checked_in_the_page(page):
    page.goto("20_exam.html")
    form = page.locator("#row-range")
    for answer, message in [
        ("matrix.max(AXIS)", "That is the maximum alone."),
        ("np.ptp(matrix, AXIS)", "✓ row-range"),
    ]:
        form.get_by_role("textbox").fill(TEMPLATE.replace("...", answer))
        form.get_by_role("button", name="Check").click()
        expect(form.get_by_role("status")).to_contain_text(message)


def test_the_downloaded_checks_work_with_torch(site, monkeypatch):
    assert "20_exam.checks.json" in (site / "20_exam.html").read_text("utf-8")
    monkeypatch.chdir(site / "cnnviz-assets")
    assert viz.check("row-range", lambda matrix: matrix.amax(1) - matrix.amin(1))


def test_no_reference_answer_is_served_as_source_or_bytecode(site):
    files = {path.name: path.read_bytes() for path in site.rglob("*") if path.is_file()}
    files |= {name: zlib.decompress(data) for name, data in files.items() if name.endswith(".bin")}
    with ZipFile(io.BytesIO(files["cnnviz.zip"])) as archive:
        files |= {name: archive.read(name) for name in archive.namelist()}
    assert [name for name, data in files.items() if b"secret_reference" in data] == []
    for exercise in get_builtin_exercises().values():
        stem = exercise.reference.__module__.replace(".", "/")
        assert not {f"{stem}.py", f"{stem}.pyc"} & files.keys()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (TEMPLATE, "'row-range', which is not registered"),
        (EXERCISE_FILE, "calls register_exercise"),
    ],
    ids=["unknown", "master"],
)
def test_a_lesson_that_cannot_be_published_is_refused(pyodide, tmp_path, source, message):
    write_lesson(tmp_path, source)
    with pytest.raises(viz.CnnvizError, match=message):
        build.build_site(tmp_path / "site", tmp_path)
    assert not (tmp_path / "site").exists()
