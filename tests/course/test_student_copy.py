"""`cnnviz assign`, and the worked exam from its master notebook to its grades."""

import json
import shutil

import nbformat
import pytest
from click.testing import CliRunner
from nbformat.v4 import new_markdown_cell, new_output

import cnnviz as viz
from cnnviz.cli.grading import assign
from cnnviz.course.answer_keys import create_key
from cnnviz.course.checking import check_answer
from cnnviz.course.registry import load_exercises
from cnnviz.course.student_copy import create_student_copy
from tests.course.notebooks import write_notebook
from tests.fixtures import ROOT

MASTER, EXERCISES = (ROOT / "examples" / "exam" / name for name in ("midterm.ipynb", "exam.py"))
CHECK = "viz.check('conv-shape', f)"


def run_assign(*arguments):
    return CliRunner().invoke(assign, list(map(str, arguments)), catch_exceptions=False)


def run_cells(path):
    """Return the result of the check that ends each exercise cell."""
    namespace, results = {}, []
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "code" and not cell.source.startswith("%"):
            exec(cell.source, namespace)
            if "viz.check" in cell.source:
                results.append(eval(cell.source.splitlines()[-1], namespace))
    return results


def test_worked_exam_from_master_to_grades(tmp_path, run_grade, monkeypatch):
    handout, submissions = tmp_path / "handout", tmp_path / "submissions"
    assert (
        "Removed extract_windows"
        in run_assign(MASTER, "--exercises", EXERCISES, "--out", handout).output
    )
    text = "".join(path.read_text("utf-8") for path in handout.iterdir())
    for secret in ("einsum", "unfold", "left_padding", "// stride", "ZeroPad1d", "exam.py"):
        assert secret in MASTER.read_text("utf-8") + EXERCISES.read_text("utf-8")
        assert secret not in text
    with pytest.raises(viz.CnnvizError, match="--overwrite"):
        run_assign(MASTER, "--exercises", EXERCISES, "--out", handout)

    monkeypatch.chdir(handout)  # where students have only the key file
    assert [result.status for result in run_cells(handout / MASTER.name)] == ["unsolved"] * 4
    assert [result.status for result in run_cells(MASTER)] == ["right"] * 4

    shutil.copytree(handout, submissions / "blank")
    shutil.copy(MASTER, submissions / "ada_midterm.ipynb")
    no_edge_case = MASTER.read_text("utf-8").replace("if length >= k", "if True")
    (submissions / "bob_midterm.ipynb").write_text(no_edge_case, "utf-8")
    assert all(run_cells(submissions / "bob_midterm.ipynb"))
    grades = run_grade(submissions, "--exercises", EXERCISES, "--assignment", MASTER)
    assert "14 of 14  ada\n   0 of 14  blank\n  11 of 14  bob\n" in grades.output
    assert "hidden" in grades.by_key["bob", "masked-mean"]["message"]


def test_worked_exams_mistakes_get_their_hints():
    for exercise in load_exercises(EXERCISES).values():
        key = create_key(exercise, include_hidden=True)
        assert {hint: check_answer(key, f).hint for hint, f in exercise.mistakes.items()} == {
            hint: hint for hint in exercise.mistakes
        }


def test_instructors_references_are_not_in_the_students_process(tmp_path, run_grade):
    write_notebook(
        tmp_path / "ada.ipynb",
        "from cnnviz.course.registry import session_exercises",
        "viz.check('stack-length', session_exercises['stack-length'].reference)",
    )
    assert "0 of 14  ada" in run_grade(tmp_path, "--exercises", EXERCISES).output


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def f(x): return x", "def f(x):\n    return ..."),
        ("def f(\n  x\n):\n  # how\n  return x\n  # why", "def f(\n  x\n):\n  return ..."),
        ("%%time\ndef f(x):\n\t'Doc'\n\treturn x", "%%time\ndef f(x):\n\t'Doc'\n\treturn ..."),
        (
            "class f:\n  @staticmethod\n  def g(): return 1",
            "class f:\n  def __init__(self, *arguments): raise NotImplementedError",
        ),
        ("def h(): return 1\ndef g(): return h()\ndef f(): return g()", "def f():\n    return ..."),
        (
            "def f(x):\n  y = 1\n  ### BEGIN SOLUTION\n  y += x\n  ### END SOLUTION\n  return y",
            "def f(x):\n  y = 1\n  raise NotImplementedError\n  return y",
        ),
        (
            "def size(): return 1\ndef f():\n  'A size'\n  return size()",
            "def f():\n  'A size'\n  return ...",
        ),
        ("@viz.register_exercise('a', g)\ndef reference(): return 1", ""),
    ],
)
def test_solution_is_removed_from_a_cell(tmp_path, source, expected):
    content, _ = create_student_copy(write_notebook(tmp_path / "master.ipynb", source, CHECK))
    assert "".join(cell["source"] for cell in json.loads(content)["cells"][:-1]) == expected


def test_answer_that_is_checked_inside_a_cell_magic_is_removed(tmp_path):
    path = write_notebook(tmp_path / "master.ipynb", f"%%time\ndef f(): return secret\n{CHECK}")
    assert b"secret" not in create_student_copy(path)[0]


def test_helper_that_stays_in_the_copy_is_named(tmp_path):
    sources = "def g(N, L, D, F): return N, F, L - 2, 1", "def f(*sizes): return g(*sizes)"
    path = write_notebook(tmp_path / "master.ipynb", *sources, "g(1, 2, 3, 4)", CHECK)
    assert "Kept g, with its body" in run_assign(path, "--out", tmp_path / "handout").output


@pytest.mark.parametrize(
    "loader",
    [
        "%run exam.py",
        "from exam import *",
        "from exam import (\n  viz,\n)",
        "import cnnviz as viz\n@viz.register_exercise('a', dict)\ndef reference(): return 1",
    ],
)
def test_copy_must_have_its_own_imports(tmp_path, loader):
    path = write_notebook(tmp_path / "master.ipynb", loader, CHECK)
    with pytest.raises(viz.CnnvizError, match="would use viz"):
        create_student_copy(path, EXERCISES)
    write_notebook(path, loader, "import cnnviz as viz", CHECK)
    cells = json.loads(create_student_copy(path, EXERCISES)[0])["cells"]
    assert [cell["source"] for cell in cells] == ["import cnnviz as viz", CHECK]


def test_tags_outputs_and_markdown_solutions(tmp_path):
    path = write_notebook(tmp_path / "master.ipynb", "def f(): return 0", "secret = 1", CHECK)
    notebook = nbformat.read(path, 4)
    notebook.cells[0].metadata.tags, notebook.cells[1].metadata.tags = ["keep"], ["solution"]
    notebook.cells[2].outputs = [new_output("stream", text="secret")]
    notebook.metadata.widgets = {"state": "secret"}
    prose = "Why?\n<!-- BEGIN SOLUTION -->\nsecret\n<!-- END SOLUTION -->"
    notebook.cells.append(new_markdown_cell(prose))
    nbformat.write(notebook, path)
    text = create_student_copy(path)[0].decode()
    nbformat.validate(nbformat.reads(text, 4))
    assert "secret" not in text and "return 0" in text and "Why?" in text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("f = lambda N, L, D, F: (N, F, L - 2, 1)", "would still solve"),
        ("def f(N, L, D, F): return N, F, L, 1", "fewer windows than words"),
        ("# BEGIN SOLUTION\ndef f(): return 1", "unpaired"),
        ("viz.check('gap-width', len)", "--exercises"),
    ],
)
def test_unsafe_master_writes_nothing(tmp_path, source, message):
    path = write_notebook(tmp_path / "master.ipynb", source, CHECK)
    with pytest.raises(viz.CnnvizError, match=message):
        run_assign(path, "--out", tmp_path / "handout")
    assert not (tmp_path / "handout").exists()
