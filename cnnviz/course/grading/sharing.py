"""Find the cells that can run once for all copies of an assignment, such as its training."""

import ast
import re
from collections.abc import Sequence

from ..submission import Cell, Submission

# These reach a variable that the code does not name. A magic is a call of get_ipython.
_DYNAMIC_NAME = re.compile(
    r"_+|_i+|_i?\d+|_[io]h|In|Out|get_ipython|dir|eval|exec|globals|locals|vars"
)


def find_shared_cells(submission: Submission, templates: Sequence[Submission]) -> tuple[str, ...]:
    """Return the cells that are unchanged from `templates`, if they can run before the others.

    They exclude the exercises, and must share no variable with the student's own cells.
    """
    template_sources = {cell.source for template in templates for cell in template.cells}
    download_sources = {source for template in templates for source in template.download_sources}
    shared_cells, own_cells = [], []
    for cell in submission.cells:
        if cell.source not in template_sources or "check(" in cell.source:
            own_cells.append(cell)
        elif cell.source.strip() and cell.source not in download_sources:
            shared_cells.append(cell)
    sources = tuple(cell.source for cell in shared_cells)
    return sources if _are_independent(shared_cells, own_cells) else ()


def _are_independent(shared_cells: list[Cell], own_cells: list[Cell]) -> bool:
    shared_names, shared_variables = _list_names(shared_cells)
    own_names, own_variables = _list_names(own_cells)
    return not (
        shared_variables & own_names
        or own_variables & shared_names
        or any(map(_DYNAMIC_NAME.fullmatch, own_names | (shared_names - {"_"})))
        or any(cell.has_syntax_error for cell in own_cells)  # its names are unknown
    )


def _list_names(cells: list[Cell]) -> tuple[set[str], set[str]]:
    """Return all global names in `cells`, and those that a statement other than an import binds."""
    names, variables = set(), set()
    for statement in (statement for cell in cells for statement in cell.statements):
        names |= statement.read_names | statement.bound_names
        if not isinstance(statement.node, ast.Import | ast.ImportFrom):
            variables |= statement.bound_names
    return names, variables
