"""Run each notebook as students do, and check what its prose claims about the results.

The claims are the statements of claims/NAME.py, which run in the notebook's namespace. In the
notebook they would give predictions away, and fail after the changes that the prose invites.
"""

import ast
from pathlib import Path

import nbformat
import pytest

from cnnviz.files import NOTEBOOKS
from tests.fixtures.cells import (
    COMPARISON_RULES,
    find_assigned_names,
    find_free_names,
    get_code_cells,
    get_downloads,
    get_offline_sources,
    run_cells,
)

CLAIMS_DIRECTORY = Path(__file__).parent / "claims"
PATHS = sorted(NOTEBOOKS.glob("*.ipynb"))
COMMON_IMPORT = "import torch.nn.functional as F"  # students add it, so no cell may rely on `F`


def read_claims(path):
    """Return the statements of the notebook's claims file, or none if it has no such file."""
    claims_path = CLAIMS_DIRECTORY / f"{path.stem}.py"
    source = claims_path.read_text("utf-8") if claims_path.exists() else ""
    return [ast.unparse(statement) for statement in ast.parse(source).body]


def select_checkable_claims(claims, run_sources, skipped_sources):
    """Return the `claims` that read no variable that only `skipped_sources` assign."""
    undefined_names = find_assigned_names("\n".join(skipped_sources))
    undefined_names -= find_assigned_names("\n".join(run_sources))
    return [claim for claim in claims if not find_free_names(claim) & undefined_names]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_claims_hold_and_cells_run_twice_and_in_reverse(path, tmp_path):
    notebook = nbformat.read(path, 4)
    offline, downloaded, skipped = get_offline_sources(notebook), [], []
    for cell in filter(get_downloads, get_code_cells(notebook)):
        is_missing = any(map(COMPARISON_RULES["get_skip_reason"], get_downloads(cell)))
        (skipped if is_missing else downloaded).append(cell.source)
    twice = [source for cell in offline for source in (cell, COMMON_IMPORT) * 2]
    claims = select_checkable_claims(read_claims(path), offline + downloaded, skipped)
    # In reverse order, each cell runs with the variables that the later cells have assigned.
    failures = run_cells([*twice, *downloaded, *claims, *reversed(offline)], tmp_path)
    assert not failures, "\n\n".join(failures)


def test_only_claims_about_skipped_cells_are_left_out():
    claims = ["assert a", "assert b", "assert misspelled", "assert all(b for b in a)"]
    selected = select_checkable_claims(claims, ["a = 1"], ["a = b = 2"])
    assert selected == ["assert a", "assert misspelled", "assert all(b for b in a)"]


def test_every_claims_file_has_a_notebook():
    assert {path.stem for path in CLAIMS_DIRECTORY.glob("*.py")} <= {path.stem for path in PATHS}
