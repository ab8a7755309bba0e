"""What the site's builder publishes."""

import shutil
import subprocess

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_notebook, new_output

from cnnviz.files import NOTEBOOKS
from website import build, runtime
from website.lessons import read_lessons

TOUR = "00_tour.ipynb"


@pytest.fixture
def notebook_directory(tmp_path):
    directory = tmp_path / "notebooks"
    (directory / "solutions").mkdir(parents=True)
    for name in (TOUR, "solutions/00_tour.py"):
        shutil.copy(NOTEBOOKS / name, directory / name)
    return directory


def add_private_output(notebook_directory, saved_by_jupyter):
    notebook = nbformat.read(notebook_directory / TOUR, 4)
    notebook.cells[1].outputs.append(new_output("stream", text="a patient's name"))
    if saved_by_jupyter:
        notebook.metadata.language_info.version = "3.12.1"
    nbformat.write(notebook, notebook_directory / TOUR)
    nbformat.write(new_notebook(), notebook_directory / "Untitled.ipynb")


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_in_a_clone_only_what_was_committed_is_published(notebook_directory, capsys):
    identity = ["-c", "user.name=Teacher", "-c", "user.email=teacher@example.com"]
    for command in (
        ["init"],
        ["add", "."],
        [*identity, "commit", "--no-gpg-sign", "-m", "A lesson"],
    ):
        subprocess.run(
            ["git", *command], cwd=notebook_directory.parent, check=True, capture_output=True
        )
    add_private_output(notebook_directory, saved_by_jupyter=False)
    shutil.copy(notebook_directory / TOUR, notebook_directory / "00_tour_mine.ipynb")
    (lesson,) = read_lessons(notebook_directory)
    assert lesson.notebook == nbformat.read(NOTEBOOKS / TOUR, 4)
    assert "has changed since the last commit" in capsys.readouterr().out


def test_outputs_that_jupyter_saved_are_never_published(notebook_directory, capsys):
    add_private_output(notebook_directory, saved_by_jupyter=True)
    (lesson,) = read_lessons(notebook_directory)
    assert "patient" not in nbformat.writes(lesson.notebook)
    assert "its outputs are omitted" in capsys.readouterr().out


def test_a_second_build_without_solutions_removes_the_earlier_ones(
    notebook_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(runtime, "fetch_runtime", lambda: None)
    monkeypatch.setattr(runtime, "pack_runtime", lambda *arguments: None)
    site = tmp_path / "site"
    build.build_site(site, notebook_directory)
    assert (site / "solutions" / "00_tour.html").exists()
    (site / "CNAME").write_text("mine")
    build.build_site(site, notebook_directory, include_solutions=False)
    assert (site / "CNAME").exists() and not list(site.glob("solutions/*"))
    assert not any(b"solutions/" in path.read_bytes() for path in site.rglob("*.*"))
    install_commands = BeautifulSoup((site / "index.html").read_bytes(), "html.parser").select(
        "pre"
    )
    assert [tag.text for tag in install_commands] == ["make lab", "pip install .\ncnnviz lab"]
