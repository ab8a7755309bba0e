"""Evaluate a lesson's widget cells, and serialize each panel so that a page can reconstruct it."""

import ast
import linecache
import pickle
import tempfile
from collections.abc import Callable, Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import torch
from nbformat import NotebookNode

from cnnviz.course.slicing import Statement, slice_statements
from cnnviz.drawing.kit import theme
from cnnviz.errors import CnnvizError
from cnnviz.widgets.controls import Choice, Slider, walk_controls
from cnnviz.widgets.panel import Panel

from .exercises import parse_cell
from .page.lookup_table import LookupTable
from .pickling import save_pickle

MAX_PRECOMPUTED_STATES = 5000  # for each widget


def evaluate_cell(notebook: NotebookNode, cell: NotebookNode) -> Any:
    """The value of the last expression of `cell`. Only the statements that it needs are run."""
    code_cells = [candidate for candidate in notebook.cells if candidate.cell_type == "code"]
    cell_count = 1 + [candidate is cell for candidate in code_cells].index(True)
    file_names, statements = [], []
    for cell_number, code_cell in enumerate(code_cells[:cell_count], start=1):
        source = code_cell.source
        file_name = f"<cell {cell_number}, {hash(source)}>"  # a trace quotes lines from linecache
        linecache.cache[file_name] = len(source), None, source.splitlines(True), file_name
        for node in parse_cell(code_cell).body:
            file_names.append(file_name)
            statements.append(Statement.from_node(node))
    expression = statements.pop().code

    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        namespace: dict[str, Any] = {"__name__": "__main__"}
        torch.manual_seed(0)
        for index in slice_statements(statements, expression):
            module = ast.Module([statements[index].node], [])
            exec(compile(module, file_names[index], "exec"), namespace)
        return eval(expression, namespace)


def serialize_panel(panel: Any, assets_directory: Path) -> dict[str, Any] | None:
    """Pickle the arguments of `panel` into `assets_directory`, and return the JSON for its page.

    Return None for a panel that needs torch at run time.
    """
    if not isinstance(panel, Panel) or panel.remake is None:
        return None
    constructor: Any = panel.remake
    arguments: list[Any] = [
        partial(_record_result, LookupTable(), argument) if callable(argument) else argument
        for argument in (*constructor.args, *constructor.keywords.values())
    ]
    positional_count, keywords = len(constructor.args), list(constructor.keywords)
    if tables := [argument.args[0] for argument in arguments if callable(argument)]:
        options = dict(zip(keywords, arguments[positional_count:], strict=True))
        _fill_tables(constructor.func(*arguments[:positional_count], **options), tables)
    try:
        files = [
            save_pickle(argument.args[0] if callable(argument) else argument, assets_directory)
            for argument in arguments
        ]
    except pickle.PicklingError:  # an argument holds an nn.Module
        return None
    function_name = f"{constructor.func.__module__}:{constructor.func.__qualname__}"
    view = panel.shown
    panel.resize(theme.MIN_WIDTH)
    narrow_view = panel.shown  # for a phone, until Python has started
    panel.resize(theme.WIDTH)
    return {
        "constructor_call": {"function_name": function_name, "files": files, "keywords": keywords},
        "view": view,
        "narrow_view": narrow_view,
        "min_width": panel.picture.min_width,
        "settings": panel.settings,
    }


def _record_result(
    table: LookupTable, function: Callable[..., Any], *arguments: Any, **options: Any
) -> Any:
    key = table.create_key(*arguments, **options)
    if key not in table:
        if len(table) == MAX_PRECOMPUTED_STATES:
            raise OverflowError(
                f"A widget has over {MAX_PRECOMPUTED_STATES} states. Narrow its controls' ranges."
            )
        try:
            table[key] = function(*arguments, **options)
        except CnnvizError as error:
            table[key] = error
    return table(*arguments, **options)


def _fill_tables(panel: Panel, tables: Sequence[LookupTable]) -> None:
    """Visit all states of `panel`, at each preset width that the keys of `tables` depend on."""
    controls = [item for item in walk_controls(panel.children) if isinstance(item, Slider | Choice)]
    entry_count = 0
    for width in theme.PRESET_WIDTHS:
        panel.resize(width)
        if sum(map(len, tables)) > entry_count:
            _visit_all_states(controls)
        entry_count = sum(map(len, tables))


def _visit_all_states(controls: Sequence[Slider | Choice]) -> None:
    """Set every combination of values. Ranges are read late, as they may depend on each other."""
    if controls:
        first = controls[0]
        values = first.options if isinstance(first, Choice) else range(first.min, first.max + 1)
        for value in values:
            first.value = value
            _visit_all_states(controls[1:])
