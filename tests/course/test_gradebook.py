"""`cnnviz grade`: which files, students and exercises get rows."""

import codecs
import shutil
from zipfile import ZIP_DEFLATED, ZipFile

import nbformat
import pytest
from click.testing import CliRunner

from cnnviz.cli import main
from cnnviz.course.copies import copy_course
from cnnviz.course.grading import collection
from tests.course.notebooks import read_lesson, solve_lesson, write_notebook

RIGHT = "def f(N, L, D, F): return N, F, L - 2, 1\nviz.check('conv-shape', f)"
WRONG = "def g(*arguments): return 0\nviz.check('feature-count', g)"


def test_deleting_a_failing_check_does_not_shorten_the_list(tmp_path, run_grade):
    write_notebook(tmp_path / "keeps.ipynb", RIGHT, WRONG)
    write_notebook(tmp_path / "deletes.ipynb", RIGHT)
    write_notebook(tmp_path / "deletes_too.ipynb", RIGHT)
    (tmp_path / "truncated.ipynb").write_text('{"cells": [')
    grades = run_grade(tmp_path)
    assert len(grades.rows) == len(grades.by_key) == 4 * 2
    assert "1 of 2   keeps" in grades.output and "1 of 2   deletes" in grades.output
    assert "cannot be read" in grades.by_key["truncated", "conv-shape"]["message"]
    assert "truncated.ipynb cannot be read" in grades.output
    assert "'feature-count', in the files of 1 of 4 students, counts for all" in grades.output


def test_assignment_option_sets_the_list(tmp_path, run_grade):
    write_notebook(tmp_path / "ada.ipynb", RIGHT, "viz.check('embed', lambda t, ids: t[ids])")
    grades = run_grade(tmp_path, "--assignment", "00")
    assert list(grades.by_key) == [("ada", "conv-shape"), ("ada", "feature-count")]
    assert "'embed', in the files of 1 of 1 students, is not in the assignment" in grades.output


def test_unknown_exercise_gets_a_row_and_fails_the_command(tmp_path, run_grade):
    write_notebook(tmp_path / "ada.ipynb", RIGHT, "viz.check('gap-width', len)")
    grades = run_grade(tmp_path, exit_code=1)
    assert grades.by_key["ada", "gap-width"]["message"] == "Unknown exercise."
    assert "--exercises" in grades.output and "1 of 1   ada" in grades.output


def test_every_file_is_graded_or_listed_as_skipped(tmp_path, run_grade):
    for name in ("a.ipynb.json", "b.ipynb.txt", "c.IPYNB"):
        path = write_notebook(tmp_path / name, RIGHT)
    (tmp_path / "d.py").write_text(f"# %%\n1 / 0\n# In[2]:\n{RIGHT}", "utf-8-sig")
    with ZipFile(tmp_path / "e.zip", "w") as archive:
        archive.write(path, "e/00_tour.ipynb")
        archive.writestr("__MACOSX/e/._00_tour.ipynb", "metadata")
    (tmp_path / "f.pdf").write_text("%PDF")
    (tmp_path / "g.zip").write_text("not a zip file")
    write_notebook(tmp_path / ".ipynb_checkpoints" / "a-checkpoint.ipynb", RIGHT)
    grades = run_grade(tmp_path, exit_code=1)
    assert {row["student"] for row in grades.rows} == set("abcde")
    assert all(grades.by_key[student, "conv-shape"]["passed"] == "True" for student in "abcde")
    assert "Skipped f.pdf" in grades.output and "Skipped g.zip" in grades.output


def test_oversized_archive_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(collection, "MAX_ARCHIVE_BYTES", 1 << 20)
    with ZipFile(tmp_path / "ada.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr("00_tour.ipynb", " " * (2 << 20))
    [reason] = collection.collect_submissions(tmp_path, []).skipped.values()
    assert "exceeds 1 MiB" in reason


def test_duplicates_are_flagged_and_count_once(tmp_path, run_grade):
    (tmp_path / "ada").mkdir()
    nbformat.write(solve_lesson("00_tour"), tmp_path / "ada" / "00_tour (1).ipynb")
    for name in ("00_tour.ipynb", "00_tour-Copy1.ipynb"):
        nbformat.write(read_lesson("00_tour"), tmp_path / "ada" / name)
    grades = run_grade(tmp_path)
    assert [row["file"] for row in grades.rows] == ["ada/00_tour (1).ipynb"] * 2
    assert "2 of 2   ada" in grades.output and grades.output.count("duplicates") == 1
    assert "ada/00_tour-Copy1.ipynb scores 0" in grades.rows[0]["note"]


@pytest.mark.parametrize(
    ("paths", "students"),
    [
        (["ada/00_tour.ipynb", "ada_06_training.ipynb", "ada (2)/00_tour copy.ipynb"], ["ada"]),
        (["ada/hw.ipynb", "ada/hw - Copy.ipynb", "bob/Copy of hw.ipynb"], ["ada", "bob"]),
        (["a/ada.ipynb", "a/bob.ipynb", "b/ada.ipynb"], ["a/ada", "a/bob", "b/ada"]),
        (["student-1.ipynb", "student-2.ipynb"], ["student-1", "student-2"]),
    ],
)
def test_student_is_named_by_the_path(tmp_path, paths, students):
    for path in paths:
        write_notebook(tmp_path / path, RIGHT)
    files = collection.collect_submissions(tmp_path, []).files
    assert len(files) == len(paths) and sorted({file.student for file in files}) == students


def test_renamed_copy_in_a_students_directory_gets_a_warning(tmp_path, run_grade):
    for name in ("00_tour.ipynb", "00_tour_final.ipynb"):
        write_notebook(tmp_path / "ada" / name, RIGHT)
    assert "may be a duplicate of ada." in run_grade(tmp_path).output


def test_key_file_submitted_without_a_notebook_is_listed(tmp_path):
    for name in ("ada/hw.ipynb", "ada/hw.checks.json", "bob/hw.checks.json", "cy.checks.json"):
        write_notebook(tmp_path / name, RIGHT)
    collected = collection.collect_submissions(tmp_path, [])
    assert set(map(str, collected.skipped)) == {"bob/hw.checks.json", "cy.checks.json"}
    assert [file.attachments for file in collected.files] == [{}]


def test_whole_course_directory_is_one_student_without_its_solutions(tmp_path):
    copy_course(tmp_path / "ada")
    write_notebook(tmp_path / "ada" / "Untitled.ipynb", "1 + 1")
    collected = collection.collect_submissions(tmp_path, [])
    assert {(file.student, file.path.suffix) for file in collected.files} == {("ada", ".ipynb")}
    assert not collected.skipped and not any(file.attachments for file in collected.files)


def test_module_in_a_students_own_directory_can_be_imported(tmp_path, run_grade):
    write_notebook(tmp_path / "ada" / "hw.ipynb", "from mine import f\nviz.check('conv-shape', f)")
    shutil.copytree(tmp_path / "ada", tmp_path / "bob")
    (tmp_path / "ada" / "mine.py").write_text(RIGHT.splitlines()[0])
    output = run_grade(tmp_path).output
    assert "1 of 1   ada" in output and "0 of 1   bob" in output


def test_existing_grades_are_replaced_only_on_request(tmp_path):
    path = write_notebook(tmp_path / "zoë.ipynb", RIGHT)
    (out := tmp_path / "marks.csv").write_text("my edits")
    command = ["grade", str(tmp_path), "--out", str(out)]
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 1 and "--overwrite" in result.stderr
    assert out.read_text() == "my edits"
    assert CliRunner().invoke(main, [*command, "--overwrite"]).exit_code == 0
    assert out.read_bytes().startswith(codecs.BOM_UTF8 + b"file,exercise,passed,message,")
    result = CliRunner().invoke(main, [*command[:-1], str(path), "--overwrite"])
    assert "would overwrite the input" in result.stderr


def test_nothing_to_grade_is_an_error(tmp_path):
    command = ["grade", str(tmp_path), "--out", str(tmp_path / "marks.csv")]
    assert "no .ipynb file" in CliRunner().invoke(main, command).stderr
    write_notebook(tmp_path / "ada.ipynb", "1 + 1")
    assert "no exercise to grade" in CliRunner().invoke(main, command).stderr
    assert "nor a lesson" in CliRunner().invoke(main, [*command, "--assignment", "99"]).stderr
