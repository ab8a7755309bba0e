"""The saved notebooks, and the rules that they are compared by."""

import ast
import re
from itertools import pairwise

import nbformat
import pytest
from nbformat.v4 import new_output

from cnnviz.files import NOTEBOOKS
from tests.fixtures import ROOT
from tests.fixtures.cells import COMPARISON_RULES, get_code_cells, get_downloads

PATHS = sorted(NOTEBOOKS.glob("*.ipynb"))
for_each_notebook = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)


def compare_outputs(first, second, varies=False):
    """Return whether nbval would accept the text `second` where `first` was saved."""
    outputs = [new_output("stream", text=text) for text in (first, second)]
    saved, actual = (COMPARISON_RULES["mask_outputs"]([output], varies) for output in outputs)
    return saved == actual


def find_nodes(cell, node_type):
    return [node for node in ast.walk(ast.parse(cell.source)) if isinstance(node, node_type)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            "Trained 9 epochs in 1.1 s on cpu.",
            "Trained 12 epochs in 14.0 s on cuda:0 (A GPU (8 GB)).",
        ),
        ("Kept epoch 7: dev accuracy 96.2%", "Kept epoch 11: dev accuracy 100%"),
        ("tensor([[ 0.10, -2.00]])", "tensor([[-0.11,  1.0e-05]])"),
    ],
)
def test_metrics_times_and_devices_are_masked(first, second):
    assert compare_outputs(first, second)


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("template", ["(1, 2, {}, 1)", "({},)", "torch.Size([2, {}]) on cpu"])
def test_shapes_are_never_masked(template, varies):
    assert not compare_outputs(template.format(5), template.format(4), varies)


def test_counts_are_compared_unless_the_cell_varies():
    assert not compare_outputs("55 change", "54 change")
    assert compare_outputs("55 change", "54 change", varies=True)


@for_each_notebook
def test_notebook_has_a_header_a_summary_and_navigation_links(path):
    cells = nbformat.read(path, 4).cells
    opening = "\n".join(cell.source for cell in cells[:3])
    assert opening.startswith(f"# {path.stem[:2]} · ")
    assert all(f"**{field}:**" in opening for field in ("Goal", "Time", "Builds on"))
    assert "## What you learn" in cells[-1].source
    assert f"(solutions/{path.stem}.py)" in cells[-1].source
    next_path = PATHS[(PATHS.index(path) + 1) % len(PATHS)]
    assert f"({next_path.name})" in cells[-1].source
    assert path == PATHS[0] or f"({path.name})" in PATHS[0].read_text("utf-8")


@for_each_notebook
def test_notebook_is_saved_in_order_without_widgets_and_with_downloads_last(path):
    notebook = nbformat.read(path, 4)
    cells = get_code_cells(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert "vnd.jupyter.widget" not in path.read_text(encoding="utf-8")
    needs_download = [bool(get_downloads(cell)) for cell in cells]
    assert needs_download == sorted(needs_download)


@for_each_notebook
def test_every_assert_has_a_message(path):
    cells = get_code_cells(nbformat.read(path, 4))
    asserts = [node for cell in cells for node in find_nodes(cell, ast.Assert)]
    assert [ast.unparse(node) for node in asserts if not node.msg] == []


@for_each_notebook
def test_no_assert_follows_a_prediction_prompt(path):
    for prompt, cell in pairwise(nbformat.read(path, 4).cells):
        if "**Predict" in prompt.source and cell.cell_type == "code":
            assert not find_nodes(cell, ast.Assert), cell.source


@for_each_notebook
def test_all_imports_are_in_the_first_cell(path):
    for cell in get_code_cells(nbformat.read(path, 4))[1:]:
        assert not find_nodes(cell, ast.Import | ast.ImportFrom), cell.source


def test_each_glossary_term_is_in_the_lesson_that_it_links_to():
    glossary = (ROOT / "docs" / "glossary.md").read_text("utf-8")
    rows = [line for line in glossary.splitlines() if line.startswith("| **")]
    assert rows
    for row in rows:
        [name] = re.findall(r"\]\(\.\./notebooks/(\w+\.ipynb)\)", row)
        cells = nbformat.read(NOTEBOOKS / name, 4).cells
        markdown = " ".join(cell.source for cell in cells if cell.cell_type == "markdown")
        prose = " ".join(markdown.lower().split())
        bold_text = " ".join(re.findall(r"\*\*(.+?)\*\*", prose))
        assert [term for term in row.split("**")[1::2] if term.lower() not in bold_text] == []
