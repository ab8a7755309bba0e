"""Find a lesson's exercises, and record their answer keys for the page."""

import ast
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager
from nbformat import NotebookNode

from cnnviz.course.answer_keys import serialize_keys
from cnnviz.course.exercise import Exercise
from cnnviz.errors import CnnvizError

from .pickling import save_pickle


def parse_cell(cell: NotebookNode) -> ast.Module:
    """The syntax tree of a code cell, with magics as calls. Empty for invalid Python."""
    try:
        return ast.parse(TransformerManager().transform_cell(cell.source))
    except SyntaxError:
        return ast.Module([], [])


def needs_download(cell: NotebookNode) -> bool:
    return any(tag.startswith("needs-") for tag in cell.metadata.get("tags", []))


def find_exercises(cell: NotebookNode, exercises: Mapping[str, Exercise]) -> list[Exercise]:
    """Those of `exercises` that `cell` passes to `check`."""
    names = []
    for node in ast.walk(parse_cell(cell)):
        match node:
            case ast.Call(
                ast.Name("check") | ast.Attribute(ast.Name("viz" | "cnnviz"), "check"),
                [ast.Constant(str(name)), *_],
            ):
                names.append(name)
    if unknown_names := [name for name in names if name not in exercises]:
        raise CnnvizError(
            f"A lesson checks the exercise {unknown_names[0]!r}, which is not registered. "
            "Pass the file that registers it, with --exercises FILE."
        )
    return [exercises[name] for name in dict.fromkeys(names)]


def create_request(
    exercises: Sequence[Exercise], earlier_cells: Sequence[NotebookNode], assets_directory: Path
) -> dict[str, Any]:
    """The request that checks an answer to `exercises`, without its `code` parameter."""
    statements = []
    for cell in (cell for cell in earlier_cells if not needs_download(cell)):
        body = parse_cell(cell).body
        statements += body[:-1] if body and isinstance(body[-1], ast.Expr) else body  # a display
    lesson_source = ast.unparse(ast.Module(statements, []))
    file_name = save_pickle((serialize_keys(exercises), lesson_source), assets_directory)
    return {"method": "exercises:run_exercise", "files": [file_name]}
