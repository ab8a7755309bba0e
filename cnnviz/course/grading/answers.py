"""Grade the answers in one submission.

A slice of the code runs first, which usually omits a lesson's training. A slice can only award a
pass: an attempted answer fails only after the whole notebook has run.
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from ..checking import CheckResult
from ..slicing import Statement, slice_statements
from ..submission import Cell, Submission, parse_check_call, read_lessons
from .execution import Executor, RunReport
from .sharing import find_shared_cells
from .worker import CHECK_FUNCTION

_STUB_BODY = re.compile(r"return( \.\.\.| None)?|\.\.\.|pass|raise NotImplementedError.*|['\"].*")


def grade_answers(
    executor: Executor,
    submission: Submission,
    default_answers: Mapping[str, Sequence[str]],
    attachments: Mapping[str, bytes],
    templates: Sequence[Submission],
) -> dict[str, CheckResult]:
    """Return a result for each exercise in `default_answers`.

    `default_answers` has the function names to try if the submission has no `check` call.
    """
    answers = {
        name: submission.list_answer_expressions(name) or default_names
        for name, default_names in default_answers.items()
    }
    sliced_cells: list[str] = []
    with suppress(SyntaxError):  # an answer expression that is valid only in its own context
        sliced_cells = list(_slice_cells(submission, answers))
    results = executor.run(sliced_cells, [], answers, attachments).results
    unpassed_names = [name for name in answers if not results.get(name)]
    attempted_answers = {
        name: answers[name]
        for name in unpassed_names
        if attachments or is_attempted(submission, name, answers[name])
    }
    report = RunReport()
    if attempted_answers:
        # A lesson's own download cells are optional, and no other cell depends on them.
        download_sources = set().union(*(item.download_sources for item in read_lessons().values()))
        cells = [
            "" if cell.source in download_sources else cell.source for cell in submission.cells
        ]
        final_cells = list(_format_checks(attempted_answers))
        originals = [*templates, *read_lessons().values()]
        shared_cells = () if attachments else find_shared_cells(submission, originals)
        report = executor.run(cells, final_cells, attempted_answers, attachments, shared_cells)
        results |= report.results
    for name in unpassed_names:
        missing = CheckResult(name, "wrong", f"{' or '.join(answers[name])} is not defined.")
        if not (result := results.get(name, missing)):
            notes = _describe_failed_cells(submission, answers[name], report)
            results[name] = replace(result, message=" ".join([result.message, *notes]))
    return results


def is_attempted(submission: Submission, name: str, expressions: Sequence[str]) -> bool:
    """Return whether code that the student wrote mentions exercise `name`, or its answer."""
    pattern = _compile_mention_pattern([*expressions, name])
    return any(
        pattern.search(code)
        for cell in submission.cells
        if cell.source not in _get_lesson_sources()
        for code in _list_student_code(cell)
    )


def _slice_cells(submission: Submission, answers: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Yield the statements that the answers depend on, with checks in their original positions."""
    final_cells = list(_format_checks(answers))
    indices = set(slice_statements(submission.statements, "\n".join(final_cells)))
    for index, statement in enumerate(submission.statements):
        calls = [call for position, call in submission.check_calls if position == index]
        if index in indices and not _is_bare_check(statement):
            yield statement.code
        yield from _format_checks(
            {call.name: [call.expression] for call in calls if call.name and call.name in answers}
        )
    yield from final_cells


def _format_checks(answers: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for name, expressions in answers.items():
        for expression in expressions:
            yield f"{CHECK_FUNCTION}({name!r}, {expression})"


def _describe_failed_cells(
    submission: Submission, expressions: Sequence[str], report: RunReport
) -> Iterator[str]:
    """Describe the cells that were skipped, and errors in those that mention the answer."""
    pattern = _compile_mention_pattern(expressions)
    for index, cell in enumerate(submission.cells):
        if reason := report.skipped_steps.get((index, "")):
            yield f"Code cell {index + 1} {reason}."
        elif index in report.cell_errors and pattern.search(cell.source):
            yield f"Code cell {index + 1} stops with {report.cell_errors[index].rstrip('.')}."


def _compile_mention_pattern(words: Sequence[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)")


@cache
def _get_lesson_sources() -> set[str]:
    return {cell.source for lesson in read_lessons().values() for cell in lesson.cells}


def _list_student_code(cell: Cell) -> list[str]:
    """Return the code of `cell` without templates and the checks that come with them."""
    if cell.has_syntax_error:
        return [cell.source]
    return [
        statement.code
        for statement in cell.statements
        if not (_is_stub(statement) or _is_bare_check(statement))
    ]


def _is_stub(statement: Statement) -> bool:
    node = statement.node
    return (
        isinstance(node, ast.FunctionDef)
        and not node.decorator_list
        and all(_STUB_BODY.fullmatch(ast.unparse(child)) for child in node.body)
    )


def _is_bare_check(statement: Statement) -> bool:
    call = parse_check_call(statement.node.value) if isinstance(statement.node, ast.Expr) else None
    return bool(call and call.name and call.expression.isidentifier())
