"""An error is a sentence, in a notebook and on the command line."""

import gzip

import pytest
import torch
from click.testing import CliRunner
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from cnnviz.cli import main


def run_failing_command(callback, monkeypatch):
    monkeypatch.setattr(main.commands["shapes"], "callback", lambda **options: callback())
    return CliRunner().invoke(main, ["shapes"])


def raise_error(error):
    raise error


@pytest.mark.parametrize(
    ("callback", "expected"),
    [
        (lambda: gzip.decompress(gzip.compress(b"text")[:-9]), "truncated"),
        (lambda: torch.empty(2**60, dtype=torch.uint8), "Out of memory"),
        (
            lambda: raise_error(torch.OutOfMemoryError("CUDA out of memory.\nTried to")),
            "Out of memory",
        ),
        (lambda: raise_error(MemoryError()), "Out of memory"),
    ],
)
def test_a_command_fails_in_one_line(callback, expected, monkeypatch):
    result = run_failing_command(callback, monkeypatch)
    assert result.exit_code == 1 and expected in result.stderr and result.stderr.count("\n") == 1


def test_ctrl_c_and_a_bug_are_not_mistaken_for_those(monkeypatch):
    assert (
        run_failing_command(lambda: raise_error(KeyboardInterrupt()), monkeypatch).exit_code == 130
    )
    bug = run_failing_command(lambda: torch.ones(2) @ torch.ones(3), monkeypatch)
    assert isinstance(bug.exception, RuntimeError)


def test_a_notebook_shows_the_message_alone_and_that_a_download_can_be_skipped():
    offline = "from cnnviz.errors import DownloadError\nraise DownloadError('No network.')"
    cells = map(new_code_cell, ["import cnnviz\ncnnviz.Architecture(dim=0)", offline])
    notebook = NotebookClient(new_notebook(cells=list(cells)), allow_errors=True).execute()
    [error], [download] = (cell.outputs for cell in notebook.cells)
    assert error.traceback == [error.evalue] and "dim" in error.evalue
    assert download.traceback[0] == "No network." and "skip" in download.traceback[1]
