"""Run notebooks from the first cell, and save them ready to commit.

    python tools/run_notebooks.py                        # all of them
    python tools/run_notebooks.py notebooks/02*.ipynb    # some of them

To edit one as text, convert it to a temporary file of the same name:

    jupytext --to py:percent notebooks/06_training.ipynb -o /tmp/06_training.py
    python tools/run_notebooks.py /tmp/06_training.py    # writes notebooks/06_training.ipynb

Cells tagged `needs-...` run too, so their downloads must be cached or reachable.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jupytext
import nbformat
from jupytext.combine import combine_inputs_with_outputs
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

from cnnviz.files import NOTEBOOKS, atomic_write

COMPARISON_RULES = runpy.run_path(str(NOTEBOOKS / "conftest.py"))
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def format_code(notebook: NotebookNode, path: Path) -> NotebookNode:
    """Format before running, because outputs may quote line numbers."""
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(path)]
    text = subprocess.check_output(command, input=nbformat.writes(notebook), encoding="utf-8")
    return nbformat.reads(text, as_version=4)


def strip_transient_state(notebook: NotebookNode) -> None:
    """Remove metadata and outputs that need a live kernel or that change between runs."""
    notebook.metadata = nbformat.from_dict(METADATA)
    is_transient = COMPARISON_RULES["is_transient"]
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        if cell.cell_type != "code":
            continue
        for output in filter(is_transient, cell.outputs):
            if stderr := output.get("text", "").strip():
                print(f"  not saved, from cell {cell.execution_count}: {stderr[:200]!r}")
        cell.outputs = [
            output
            for output in cell.outputs
            if not is_transient(output) and output.get("data") != {}  # a removed progress bar
        ]
        for output in cell.outputs:
            output.get("data", {}).pop(
                COMPARISON_RULES["WIDGET"], None
            )  # the static picture remains
            if output.output_type == "error":
                output.traceback = [f"{output.ename}: {output.evalue}"]


def find_local_directories(notebook: NotebookNode) -> list[str]:
    directories = [NOTEBOOKS.parent, Path.home(), tempfile.gettempdir(), os.getenv("CNNVIZ_DATA")]
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = COMPARISON_RULES["mask_outputs"](outputs)
    return [str(path) for path in directories if path and f"{path}{os.sep}" in text]


def run_notebook(source: Path) -> None:
    target = source if source.suffix == ".ipynb" else NOTEBOOKS / f"{source.stem}.ipynb"
    notebook = jupytext.read(source)
    if source != target and target.exists():
        notebook = combine_inputs_with_outputs(notebook, jupytext.read(target))  # keeps cell ids
    notebook.metadata = nbformat.from_dict(METADATA)
    notebook = format_code(notebook, target)
    start_time = time.perf_counter()
    try:
        with tempfile.TemporaryDirectory() as directory:  # so no earlier run's files are found
            NotebookClient(notebook, coalesce_streams=True).execute(cwd=directory)
    except CellExecutionError as error:
        sys.exit(f"{target.name} was not saved.\n{error}")
    strip_transient_state(notebook)
    if directories := find_local_directories(notebook):
        sys.exit(f"{target.name} was not saved: an output shows the local path {directories[0]}.")
    with atomic_write(target) as temporary_path:
        nbformat.write(notebook, temporary_path)
    print(f"{target.name}: {time.perf_counter() - start_time:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="*", type=Path)
    for source in parser.parse_args().sources or sorted(NOTEBOOKS.glob("*.ipynb")):
        run_notebook(source)
