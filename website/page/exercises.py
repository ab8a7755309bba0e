"""Run an exercise's cell in its lesson's scope, and check it against recorded answer keys."""

import ast
import linecache
import traceback
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np

import cnnviz
from cnnviz.course import numpy_layers
from cnnviz.course.answer_keys import parse_keys
from cnnviz.course.checking import CheckResult, check_answer
from cnnviz.course.slicing import Statement, slice_statements

from .rpc import load_pickle

MAX_STDOUT_CHARACTERS = 10_000
CELL_NAME = "your cell"
NO_TORCH_NOTE = "This page has NumPy (np) and the standard library, but not PyTorch."


def run_exercise(files: list[str], code: str) -> dict[str, str]:
    """Run `code`. `files[0]` holds the answer keys, and the source of the earlier cells."""
    serialized_keys, lesson_source = load_pickle(files[0])
    keys = parse_keys(serialized_keys)
    results: list[CheckResult] = []

    def check(name: str, answer: Any) -> CheckResult:
        if name not in keys:
            raise cnnviz.CnnvizError(f"This cell checks {', '.join(keys)}, not {name!r}.")
        results.append(check_answer(keys[name], answer))
        return results[-1]

    vars(cnnviz)["check"] = check
    linecache.cache[CELL_NAME] = len(code), None, code.splitlines(keepends=True), CELL_NAME
    unavailable_names: set[str] = set()
    with redirect_stdout(StringIO()) as stdout:
        try:
            bytecode = compile(code, CELL_NAME, "exec")
            namespace, unavailable_names = _create_namespace(lesson_source, code)
            exec(bytecode, namespace)
            status, message = _summarize_results(results, set(keys))
        except BaseException as error:  # every exception from the learner's code is reported
            learner_frames = error.__traceback__ and error.__traceback__.tb_next
            lines = traceback.format_exception(None, error, learner_frames)
            status, message = "wrong", "".join(lines)
            if isinstance(error, ModuleNotFoundError):
                message += NO_TORCH_NOTE
    if status == "wrong" and "NameError" in message and unavailable_names:
        message += f"\n{NO_TORCH_NOTE} So it lacks: {', '.join(sorted(unavailable_names))}."
    output = stdout.getvalue()[:MAX_STDOUT_CHARACTERS]
    return {"status": status, "message": message, "stdout": output}


def _summarize_results(results: list[CheckResult], names: set[str]) -> tuple[str, str]:
    """The cell's status and message. It is right only if it checks every one of `names`."""
    latest_results = {result.name: result for result in results}
    statuses = {result.status for result in latest_results.values()}
    lines = [repr(result) for result in latest_results.values()]
    for name in sorted(names - latest_results.keys()):
        statuses.add("unsolved")
        lines.append(f"{name} was not checked. Keep the line that calls viz.check.")
    return min(statuses, key=["wrong", "unsolved", "right"].index), "\n".join(lines)


def _create_namespace(lesson_source: str, code: str) -> tuple[dict[str, Any], set[str]]:
    """Run the statements of `lesson_source` that `code` depends on.

    Return their namespace, and the names that are missing from it because a statement failed.
    """
    defaults = {"__name__": "__main__", "viz": cnnviz, "np": np, "nn": numpy_layers}
    namespace: dict[str, Any] = dict(defaults)
    statements = [Statement.from_node(node) for node in ast.parse(lesson_source).body]
    failed_names: set[str] = set()
    for index in slice_statements(statements, code):
        statement = statements[index]
        try:
            with redirect_stdout(StringIO()):
                exec(statement.code, namespace)
        except Exception:  # it needs torch; an earlier value of its variables would be stale
            failed_names |= statement.bound_names
            for name in (statement.bound_names | statement.mutated_names) - defaults.keys():
                namespace.pop(name, None)
    return namespace, failed_names - namespace.keys()
