"""Students keep their copies of the notebooks, so the released ones must run on this package.

They are read from git history. A shallow clone or a source archive lacks the release commit, so
there these tests are skipped; `git fetch --unshallow` enables them. Cells that need a download
run only if the environment variable ALL_CELLS is set.
"""

import os
import re
import subprocess

import nbformat
import pytest

from tests.fixtures import ROOT
from tests.fixtures.cells import (
    find_assigned_names,
    find_free_names,
    get_code_cells,
    get_downloads,
    run_cells,
)

RELEASE_COMMIT = "18ac94b"
# Notebook 11 imports private modules. The changelog gives the upgrade step for those cells.
PRIVATE_IMPORT = re.compile(r"^from cnnviz\.(text\.sentences|model\.|training\.)", re.MULTILINE)


def run_git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, encoding="utf-8")


def read_released_notebook(number):
    listing = run_git("ls-tree", "--name-only", RELEASE_COMMIT, "notebooks/")
    if listing.returncode:
        pytest.skip(f"commit {RELEASE_COMMIT} is not in this clone: run `git fetch --unshallow`")
    [path] = [path for path in listing.stdout.split() if path.startswith(f"notebooks/{number:02}_")]
    return nbformat.reads(run_git("show", f"{RELEASE_COMMIT}:{path}").stdout, as_version=4)


def remove_private_imports(sources):
    """Return `sources` without the cells that import a private module, and their dependents."""
    remaining, undefined_names = [], set()
    for source in sources:
        if PRIVATE_IMPORT.search(source) or find_free_names(source) & undefined_names:
            undefined_names |= find_assigned_names(source)
        else:
            remaining.append(source)
    return remaining


@pytest.mark.parametrize("number", range(15))
def test_released_notebook_runs(number, tmp_path):
    cells = get_code_cells(read_released_notebook(number))
    sources = [cell.source for cell in cells if os.getenv("ALL_CELLS") or not get_downloads(cell)]
    if number == 11:
        sources = remove_private_imports(sources)
    failures = run_cells(sources, tmp_path)
    assert sources and not failures, "\n\n".join(failures)


def test_only_private_imports_and_their_dependents_are_removed():
    sources = ["x = 1", "from cnnviz.training.loop import step", "y = step(x)", "y", "x"]
    assert remove_private_imports(sources) == ["x = 1", "x"]


def test_errors_in_running_and_in_displaying_are_reported(tmp_path):
    broken_display = "class Broken:\n    def _repr_html_(self): return x[1]\nBroken()"
    failures = run_cells(["x = [0]", "assert x[0], 'no'", broken_display, "x"], tmp_path)
    assert [text.split("→ ")[1][:10] for text in failures] == ["AssertionE", "IndexError"]
