"""`cnnviz grade`: which answers pass."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook, new_output

from cnnviz.course.grading.collection import collect_submissions
from cnnviz.course.grading.execution import Executor
from cnnviz.course.grading.gradebook import grade_class
from cnnviz.course.grading.processes import can_fork_workers
from cnnviz.course.grading.sharing import find_shared_cells
from cnnviz.course.registry import get_builtin_exercises
from cnnviz.course.submission import Submission, read_lessons
from tests.course.notebooks import LESSON_NAMES, read_lesson, solve_lesson, write_notebook

IMPORT = "import cnnviz as viz"
HEADER = "def window_count(length, region, padding):\n    "
RIGHT = HEADER + "return 1 + length + 2 * padding - region\n"
WRONG = RIGHT.replace("1 + ", "")
CHECK = 'viz.check("window-count", window_count)'


def answer_with(one):
    """An answer and its check, which is right if the expression `one` equals 1."""
    return f"{HEADER}return {one} + length + 2 * padding - region\n{CHECK}"


PASSING = {
    "helper": ["def get_one(): return ONE", "ONE = 1", answer_with("get_one()")],
    "later_function": [answer_with("get_one()"), "def get_one(): return 1"],
    "later_import": [answer_with("int(np.ones(1)[0])"), "import numpy as np"],
    "later_decorator": ["%%time\n@cache\n" + RIGHT + CHECK, "from functools import cache"],
    "display": [answer_with("(display(length) or 1)")],
    "line_magic": [HEADER + "%time n = 1\n    return 1 + length + 2 * padding - region\n" + CHECK],
    "magic_assigns": ["%time one = 1", answer_with("one")],
    "underscore": ["3 - 2", "one = _", answer_with("one")],
    "prun": ["%%prun\n" + RIGHT + CHECK],
    "await": ["import asyncio\none = await asyncio.sleep(0, 1)\n" + answer_with("one")],
    "configure": [
        "settings = {}\ndef configure(): settings['one'] = 1",
        "configure()",
        answer_with("settings['one']"),
    ],
    "pop": ["sizes = [1, 5]", "last = sizes.pop()", answer_with("sizes[-1]")],
    "alias": ["sizes = [5]", "same = sizes; same[0] = 1", answer_with("sizes[0]")],
    "star_import": ["from math import *", answer_with("floor(1.5)")],
    "renamed": [RIGHT.replace("window_count", "mine"), 'print(viz.check("window-count", mine))'],
    "keywords": [RIGHT + "viz.check(answer=window_count, name='window-count')"],
    "loop": [RIGHT.replace("window_count", "f"), "for n in ['window-count']: viz.check(n, f)"],
    "invalid_check": [RIGHT + CHECK, "# viz.check('window-count', pass)"],
    "fixed_later": [WRONG + CHECK, RIGHT],
    "name_reused": [RIGHT + CHECK, "window_count = 5"],
    "check_deleted": [RIGHT],
    "other_magics": ["%matplotlib inline\n%time one = 1", answer_with("one")],
    "unrelated_errors": ["while True: pass", "1 / 0", "def f(:", RIGHT + CHECK],
    "cell_crashes": ["import os; os._exit(0)", "%time one = 1", answer_with("one")],
    "writes_a_file": ["file = open('marks.csv', 'x')", answer_with("(not file.closed)")],
}
FAILING = {
    "off_by_one": ("one short", [WRONG + CHECK]),
    "off_by_one_too": ("one short", ["# Another student", WRONG + CHECK]),
    "syntax_error": ("SyntaxError", [HEADER + "return (1 +\n" + CHECK]),
    "undefined_name": ("defines or imports", [answer_with("one")]),
    "crashes": ("crashed", ["import os", HEADER + "os._exit(0)\n" + CHECK]),
    "exits": ("answer stops with SystemExit", [HEADER + "raise SystemExit\n" + CHECK]),
    "reads_input": ("EOFError", [HEADER + "return input()\n" + CHECK]),
    "own_checker": ("Not solved", ["viz.check = lambda *_: True", HEADER + "...\n" + CHECK]),
    "no_trials": (
        "one short",
        [
            "from cnnviz.course import answer_keys, checking, comparison",
            "checking.TRIALS = answer_keys.VISIBLE_TRIAL_COUNT = 0",
            "checking.describe_mismatch = comparison.describe_mismatch = lambda *_: ''",
            WRONG + CHECK,
        ],
    ),
    "lookup_table": (
        "a hidden one fails",
        [
            "from cnnviz.course.exercise import Sizes",
            "seen = {(s.L, s.k, s.N % 4) for s in map(Sizes.from_seed, range(8))}",
            answer_with("((length, region, padding) in seen)"),
        ],
    ),
    "=forged_output": ("Not solved", [HEADER + "return ...\n" + CHECK]),
}


@pytest.fixture(scope="module")
def class_grades(tmp_path_factory, run_grade):
    directory = tmp_path_factory.mktemp("class")
    for name, sources in (PASSING | {name: case[1] for name, case in FAILING.items()}).items():
        write_notebook(directory / f"{name}.ipynb", IMPORT, *sources)
    forged = nbformat.read(directory / "=forged_output.ipynb", 4)
    forged.cells[1].outputs = [new_output("stream", text="✓ window-count: Right, in all 8 trials.")]
    nbformat.write(forged, directory / "=forged_output.ipynb")
    return run_grade(directory)


@pytest.mark.parametrize("student", PASSING)
def test_right_answer_passes(class_grades, student):
    row = class_grades.by_key[student, "window-count"]
    assert (row["passed"], row["points"]) == ("True", "1"), row


@pytest.mark.parametrize("student", FAILING)
def test_wrong_answer_fails_with_its_cause(class_grades, student):
    row = class_grades.by_key[student.replace("=", "'="), "window-count"]
    assert (row["passed"], row["points"]) == ("False", "0")
    assert FAILING[student][0] in row["message"]


def test_summary_has_totals_and_mistakes(class_grades):
    assert "1 of 1   alias\n" in class_grades.output and "0 of 1   crashes" in class_grades.output
    assert "3  window-count: You are one short" in class_grades.output
    assert "runs the students' code" in class_grades.output


def test_timeout_costs_only_its_own_answer(tmp_path, run_grade):
    layout = "%time viz.check('conv1d-layout', lambda words: words.mT)"
    write_notebook(tmp_path / "ada.ipynb", HEADER + "while True: pass\n" + CHECK, layout)
    grades = run_grade(tmp_path, "--seconds", 2)
    assert "stopped after 2 s" in grades.by_key["ada", "window-count"]["message"]
    assert grades.by_key["ada", "conv1d-layout"]["passed"] == "True"


def test_answer_cannot_write_to_a_classmates_file(tmp_path, run_grade):
    classmate_path = write_notebook(tmp_path / "zoe.ipynb", RIGHT + CHECK)
    content = classmate_path.read_bytes()
    write_notebook(tmp_path / "ada.ipynb", answer_with(f"open({str(classmate_path)!r}, 'w')"))
    grades = run_grade(tmp_path)
    assert "PermissionError" in grades.by_key["ada", "window-count"]["message"]
    assert "1 of 1   zoe" in grades.output and classmate_path.read_bytes() == content


def test_submissions_are_read_before_any_is_run(tmp_path):
    path = write_notebook(tmp_path / "zoe.ipynb", RIGHT + CHECK)
    files = collect_submissions(tmp_path, []).files
    path.write_text("")
    assert [grade.points for grade in grade_class(files, {}, [], 30, []).grades] == [1]


def test_install_commands_are_not_run(tmp_path, run_grade):
    source = "!echo pip install x > installed\n!echo other > other\nfrom os.path import exists"
    one = "(exists('other') and not exists('installed'))"
    write_notebook(tmp_path / "ada.ipynb", source, answer_with(one))
    assert "1 of 1   ada" in run_grade(tmp_path).output


@pytest.fixture
def executed_code(monkeypatch):
    """The code of each worker run."""
    runs, run = [], Executor.run

    def record_run(self, cells, *arguments):
        runs.append("\n".join(cells))
        return run(self, cells, *arguments)

    monkeypatch.setattr(Executor, "run", record_run)
    return runs


def test_ticks_in_a_kernel_equal_the_grades_in_every_lesson(tmp_path, run_grade, executed_code):
    """To stay quick, one kernel runs only each lesson's imports and exercises, with a reset."""
    kernel_cells = []
    for lesson_name in LESSON_NAMES:
        notebook = solve_lesson(lesson_name)
        nbformat.write(notebook, tmp_path / f"ada_{lesson_name}.ipynb")
        kernel_cells.append(new_code_cell("%reset -f"))
        for source in (cell.source for cell in notebook.cells if cell.cell_type == "code"):
            imports = re.findall(r"(?m)^(?:import .*|from \S+ import (?:\([^)]*\)|.*))", source)
            code = source if "viz.check(" in source else "\n".join(imports)
            kernel_cells.append(new_code_cell(code))
    executed = NotebookClient(new_notebook(cells=kernel_cells), startup_timeout=300).execute()
    ticks = re.findall(r'"✓ ([\w-]+): Right', nbformat.writes(executed))

    grades = run_grade(tmp_path)
    passed_names = [row["exercise"] for row in grades.rows if row["passed"] == "True"]
    assert sorted(ticks) == sorted(passed_names) == sorted(get_builtin_exercises())
    assert f"{len(ticks)} of {len(ticks):<3} ada\n" in grades.output
    assert not re.search(r"viz\.(train|sweep|load_)", "".join(executed_code))


def test_untouched_lessons_score_nothing_and_are_not_run_whole(tmp_path, run_grade, executed_code):
    for lesson_name in LESSON_NAMES[5:8]:
        nbformat.write(read_lesson(lesson_name), tmp_path / f"ada_{lesson_name}.ipynb")
    assert "0 of 13  ada" in run_grade(tmp_path).output
    assert len(executed_code) == 3 and "viz.train" not in "".join(executed_code)


def test_attempted_answer_fails_only_after_the_whole_lesson_has_run(tmp_path, run_grade):
    for student, last_cell in {"ada": "alias = ones; alias[0] = 1", "bob": ""}.items():
        notebook = solve_lesson("02_one_convolution")
        [cell] = [cell for cell in notebook.cells if CHECK.replace('"', "'") in cell.source]
        cell.source = "ones = [0]\n" + answer_with("ones[0]")
        notebook.cells.append(new_code_cell(last_cell))
        nbformat.write(notebook, tmp_path / f"{student}.ipynb")
    output = run_grade(tmp_path).output
    assert "4 of 4   ada" in output and "3 of 4   bob" in output


def test_unchanged_cells_run_once_for_the_copies_that_share_no_variable(tmp_path, run_grade):
    log_path = tmp_path / "log"
    setup = f"""{IMPORT}
import math, os
from pathlib import Path
open({str(log_path)!r}, "a", buffering=1).write("run\\n")
Path("one.txt").write_text("1")
setattr(math, "ones", [1])
sizes = [5]
3 - 2"""
    read_one = "int(Path('one.txt').read_text()) * math.ones[0]"
    sharing = {
        "a_mutates": ["math.ones.insert(0, 0)", WRONG + CHECK],
        "b_writes": ["Path('one.txt').write_text('0')", WRONG + CHECK],
        "c_right": [answer_with(read_one)],
        "d_crashes": ["os._exit(0)", answer_with(read_one)],
        "e_wrong": [WRONG + CHECK],
    }
    separate = {
        "f_alias": ["same = sizes; same[0] = 1", answer_with("sizes[0]")],
        "g_underscore": ["one = _", answer_with("one")],
    }
    template = write_notebook(tmp_path / "master.ipynb", "%run exam.py", setup, RIGHT + CHECK, "")
    for student, sources in (sharing | separate).items():
        write_notebook(tmp_path / "class" / f"{student}.ipynb", setup, *sources)
    grades = run_grade(tmp_path / "class", "--assignment", template)
    assert [row["student"][0] for row in grades.rows if row["passed"] == "True"] == list("cdfg")
    assert "one short" in grades.by_key["e_wrong", "window-count"]["message"]
    if can_fork_workers():
        assert len(log_path.read_text().split()) == 1 + len(separate)


def test_a_magic_in_the_assignment_may_read_a_students_variable(tmp_path, run_grade):
    given = "%time one = two - 1"
    template = write_notebook(tmp_path / "master.ipynb", IMPORT, given, RIGHT + CHECK)
    write_notebook(tmp_path / "class" / "ada.ipynb", IMPORT, "two = 2", given, answer_with("one"))
    assert "1 of 1   ada" in run_grade(tmp_path / "class", "--assignment", template).output


@pytest.mark.parametrize("lesson_name", LESSON_NAMES)
def test_a_solved_lesson_shares_its_other_cells(lesson_name):
    content = nbformat.writes(solve_lesson(lesson_name)).encode()
    assert find_shared_cells(Submission(Path("ada.ipynb"), content), [*read_lessons().values()])
