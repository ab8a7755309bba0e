"""Properties of every built-in exercise."""

import ast
import runpy
import shutil
import subprocess
import sys
from functools import cache

import pytest

from cnnviz import check
from cnnviz.course.answer_keys import create_key, serialize_keys
from cnnviz.course.checking import check_answer, get_portable_exercises
from cnnviz.course.registry import get_builtin_exercises
from tests.course.notebooks import LESSON_NAMES, get_solutions_path, list_checks
from tests.course.numpy_answers import ANSWERS
from tests.fixtures import ROOT

EXERCISES = get_builtin_exercises()
CHECKS = {lesson_name: list_checks(lesson_name) for lesson_name in LESSON_NAMES}
for_each_exercise = pytest.mark.parametrize("name", sorted(EXERCISES))


@cache
def locate_solution(name):
    [(lesson_name, checks)] = [item for item in CHECKS.items() if name in item[1]]
    return get_solutions_path(lesson_name), checks[name]


@cache
def load_solution(name):
    path, function_name = locate_solution(name)
    return runpy.run_path(str(path))[function_name]


@for_each_exercise
def test_worked_solution_passes_visible_and_hidden_trials(name):
    """The solutions are written independently of the references, so each verifies the other."""
    result = check_answer(create_key(EXERCISES[name], include_hidden=True), load_solution(name))
    assert result.message == "Right, in all 24 trials.", result


@for_each_exercise
def test_each_typical_mistake_fails_with_its_own_hint(name):
    assert EXERCISES[name].mistakes
    key = create_key(EXERCISES[name])
    for hint, mistake in EXERCISES[name].mistakes.items():
        result = check_answer(key, mistake)
        assert (result.status, result.hint) == ("wrong", hint)


@for_each_exercise
def test_answer_that_ignores_its_arguments_fails(name):
    solution, first_results = load_solution(name), []

    def repeat_first_result(*arguments):
        first_results.append(first_results[0] if first_results else solution(*arguments))
        return first_results[0]

    key = create_key(EXERCISES[name])
    assert check_answer(key, repeat_first_result).status == "wrong"
    assert check_answer(key, lambda *arguments: 1 / 0).status == "wrong"
    assert check_answer(key, lambda *arguments: object()).status == "wrong"
    assert check_answer(key, lambda *arguments: None).status == "unsolved"


@for_each_exercise
def test_default_hint_quotes_no_code_of_the_solution(name):
    path, function_name = locate_solution(name)
    nodes = ast.parse(path.read_text("utf-8")).body
    [solution] = [node for node in nodes if getattr(node, "name", "") == function_name]
    for node in ast.walk(solution):
        if isinstance(node, ast.Call | ast.Subscript):
            assert ast.unparse(node).split(".")[-1] not in EXERCISES[name].hint


def test_each_lesson_has_two_to_six_exercises():
    counts = {lesson_name: len(checks) for lesson_name, checks in CHECKS.items()}
    assert all(2 <= count <= 6 for count in counts.values()), counts
    assert sum(counts.values()) == len(EXERCISES)


BROWSER_SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(["torch", "scipy", "pandas", "IPython"]))
from numpy_answers import ANSWERS
from cnnviz import check
for name, answer in ANSWERS.items():
    print(check(name, answer).status, check(name, lambda *_: 1234).status)
print(check("one-max", lambda maps: maps.max(axis=2)).hint)
print(check("make-conv", lambda F, D, k, p: __import__("numpy_answers").nn.Conv2d(1, F, (k, D))))
"""


def test_portable_exercises_need_neither_torch_nor_the_references(tmp_path):
    portable_exercises = get_portable_exercises()
    early_names = [name for lesson_name in LESSON_NAMES[1:5] for name in CHECKS[lesson_name]]
    assert len(early_names) == 15 and set(early_names) <= set(portable_exercises)
    for name in portable_exercises.keys() - ANSWERS.keys():
        assert "tensor" not in serialize_keys([EXERCISES[name]]), f"{name} needs a NumPy answer"

    excluded = shutil.ignore_patterns("exercises", "__pycache__")
    shutil.copytree(ROOT / "cnnviz", tmp_path / "cnnviz", ignore=excluded)
    shutil.copy(ROOT / "tests" / "course" / "numpy_answers.py", tmp_path)
    (tmp_path / "course.checks.json").write_text(serialize_keys(portable_exercises.values()))
    output = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-c", BROWSER_SCRIPT], cwd=tmp_path, encoding="utf-8"
    )
    assert output.splitlines()[: len(ANSWERS)] == ["right wrong"] * len(ANSWERS)
    assert "keepdims=True" in output and "You left out the padding." in output


def test_long_lists_are_displayed_with_their_ends():
    def omit_last_window(text, k):
        return [text[start : start + k] for start in range(len(text) - k)]

    message = check("character-windows", omit_last_window).message
    actual, expected = message.split("your answer gives ")[1].split(", but should give ")
    assert not expected.startswith(actual)
