"""Run the fixes that are attached to a problem, and keep only advice that works."""

from contextlib import suppress
from dataclasses import fields

from ...dimensions.flow import Problem
from ..recording.limits import TraceLimitError
from .crashes import explain_crash
from .edits import ProblemWithFixes
from .fixes import run_with_fix, select_fix


def verify_advice(problem: Problem) -> Problem:
    """Return `problem` with its best fix, and with any further change that this fix requires."""
    if not isinstance(problem, ProblemWithFixes):
        return problem
    run, op, advice = problem.run, problem.op, ""
    if fix := select_fix(run, op, *problem.fixes):
        advice = f" {fix.text}"
        with suppress(TraceLimitError):
            fixed = run_with_fix(run, op, fix)
            if (failed_op := fixed.failed_op) and (not run.failed_op or failed_op.name == "linear"):
                advice += f" After that change, {explain_crash(fixed, failed_op).message}"
    values = {field.name: getattr(problem, field.name) for field in fields(Problem)}
    values["message"] = problem.message.replace(f" {problem.fixes[0].text}", advice)
    return Problem(**values)
