"""`cnnviz lab`: a student's copy of the course."""

import json
import shutil

import nbformat
import pytest
from click.testing import CliRunner
from nbformat.v4 import new_code_cell, new_output

from cnnviz.cli import main
from cnnviz.course import copies
from cnnviz.files import NOTEBOOKS

TOUR, WORDS, CONVOLUTION = sorted(path.name for path in NOTEBOOKS.glob("*.ipynb"))[:3]


def run_lab(directory, *options):
    result = CliRunner().invoke(main, ["lab", str(directory), "--copy-only", *options])
    assert result.exit_code == 0, result.output
    return result.stdout


def read_contents(directory):
    patterns = ("*.ipynb", "conftest.py", "solutions/*.py")
    return {
        path.name: path.read_bytes() for pattern in patterns for path in directory.glob(pattern)
    }


def save_as_a_student(path, added_source=""):
    """Save as JupyterLab does after a run: with new outputs, a tag, and one more cell."""
    notebook = nbformat.read(path, 4)
    cell = next(cell for cell in notebook.cells if cell.cell_type == "code")
    cell.outputs, cell.metadata.tags = [new_output("stream", text="mine")], ["my-tag"]
    notebook.cells.append(new_code_cell(added_source))
    nbformat.write(notebook, path)
    return path.read_bytes()


@pytest.fixture
def install_version(tmp_path, monkeypatch):
    def install(version):
        source_directory = shutil.copytree(NOTEBOOKS, tmp_path / version)
        for path in source_directory.glob("*.ipynb"):
            path.write_bytes(path.read_bytes().replace(b"**Goal:**", version.encode()))
        (source_directory / "solutions" / "00_tour.py").write_text(f"# {version}")
        monkeypatch.setattr(copies, "NOTEBOOKS", source_directory)
        return source_directory

    return install


def test_the_course_is_copied_and_a_second_call_changes_only_what_is_missing(tmp_path):
    run_lab(tmp_path)
    assert read_contents(tmp_path) == read_contents(NOTEBOOKS) and not list(
        tmp_path.rglob("__pycache__")
    )
    (tmp_path / TOUR).write_text("my work")
    save_as_a_student(tmp_path / WORDS)
    before = read_contents(tmp_path)
    (tmp_path / CONVOLUTION).unlink()
    assert "copied 1 files, refreshed 0" in run_lab(tmp_path)
    assert read_contents(tmp_path) == before
    refused = CliRunner().invoke(main, ["lab", str(tmp_path / TOUR), "--copy-only"])
    assert refused.exit_code == 1 and "Cannot create the directory" in refused.stderr


def test_each_upgrade_refreshes_all_but_the_edited(tmp_path, install_version):
    course = tmp_path / "course"
    run_lab(course)
    edited = save_as_a_student(course / TOUR, "my_answer = 1")
    for version in ("second", "third"):
        save_as_a_student(course / WORDS)
        source_directory = install_version(version)
        output = run_lab(course)
        assert read_contents(course) == read_contents(source_directory) | {TOUR: edited}
        assert TOUR in output and WORDS not in output


def test_refresh_backs_up_outputs_and_tags(tmp_path, install_version):
    course = tmp_path / "course"
    run_lab(course)
    saved_contents = []
    for version in ("second", "third"):
        saved_contents.append(save_as_a_student(course / WORDS))
        install_version(version)
        assert copies.BACKUP_DIRECTORY in run_lab(course)
    backups = sorted((course / copies.BACKUP_DIRECTORY).iterdir())
    assert [path.read_bytes() for path in backups] == saved_contents


def test_corrupt_manifest_loses_no_edit(tmp_path):
    run_lab(tmp_path)
    edited = save_as_a_student(tmp_path / TOUR, "my_answer = 1")
    (tmp_path / copies.MANIFEST_NAME).write_text("[")
    run_lab(tmp_path)
    assert read_contents(tmp_path) == read_contents(NOTEBOOKS) | {TOUR: edited}


def test_solutions_links_and_outputs_are_withheld_until_requested(tmp_path):
    for options in (["--no-solutions"], []):
        run_lab(tmp_path, *options)
        assert not (tmp_path / "solutions").exists()
        for path in tmp_path.glob("*.ipynb"):
            notebook = nbformat.read(path, 4)
            assert "(solutions/" not in json.dumps(notebook)
            assert not any(cell.get("outputs") for cell in notebook.cells)
    run_lab(tmp_path, "--solutions")
    assert read_contents(tmp_path) == read_contents(NOTEBOOKS)
    run_lab(tmp_path, "--no-solutions")
    assert not list(tmp_path.glob("solutions/*")) and not copies.list_extra_files(tmp_path)


def test_no_solutions_names_the_work_that_it_leaves(tmp_path):
    run_lab(tmp_path)
    names = ["solutions/00_tour.py", "solutions/.ipynb_checkpoints/00_tour-checkpoint.py"]
    names += [".ipynb_checkpoints/00_tour-checkpoint.ipynb", TOUR]
    for name in names:
        copies.write_file(tmp_path / name, b"# my notes")
    result = CliRunner().invoke(main, ["lab", str(tmp_path), "--copy-only", "--no-solutions"])
    assert result.exit_code == 1 and "did not delete" in result.stderr
    for name in names:
        assert f"{name} may contain answers" in result.stdout
        assert (tmp_path / name).read_bytes() == b"# my notes"


def test_handout_without_its_manifest_stays_without_solutions(tmp_path):
    run_lab(tmp_path, "--no-solutions")
    (tmp_path / copies.MANIFEST_NAME).unlink()
    save_as_a_student(tmp_path / TOUR, "my_answer = 1")
    save_as_a_student(tmp_path / WORDS)
    before = read_contents(tmp_path)
    run_lab(tmp_path)
    assert read_contents(tmp_path) == before and not (tmp_path / "solutions").exists()


def test_lab_opens_the_tour(tmp_path, monkeypatch):
    launches = []
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", launches.append)
    CliRunner().invoke(main, ["lab", str(tmp_path), "--jupyter=--no-browser"])
    ((directory, start, *_, jupyter_option),) = launches
    assert directory == str(tmp_path.resolve()) and jupyter_option == "--no-browser"
    assert (tmp_path / start.rpartition("/")[2]).is_file()
