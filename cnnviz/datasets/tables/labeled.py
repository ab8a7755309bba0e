"""Conversion of a table to a corpus, with a note on every row that is skipped or changed."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import CnnvizError
from ..corpus import Corpus
from ..labels import Label, merge_spellings
from .columns import SCALAR_TYPES, find_label_candidates, find_text_candidates, select_column
from .split_texts import join_split_texts
from .table import Table
from .workbooks import UncomputedFormula

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)|Err:5\d\d")
_FORMULA_REMEDY = "Open the workbook in a spreadsheet program and save it, to compute its formulas."
_FORMULA_REASON = "with a formula that has no saved value"


def build_corpus(table: Table, text: Any, label: Any, merge_labels: bool | None) -> Corpus:
    """Build a corpus from the columns `text` and `label`, each inferred if it is None."""
    columns, label_column = table.columns, None
    if label is not None:
        columns.remove(label_column := select_column("label", label, columns, list, table.name))
    text_column = select_column("text", text, columns, find_text_candidates, table.name)
    columns.remove(text_column)
    if label_column is None:
        label_column = select_column("label", None, columns, find_label_candidates, table.name)
    names = [text_column.name, label_column.name]
    table = join_split_texts(table, text_column, label_column)

    numbers, texts, labels = [], [], []
    skipped: dict[str, list[int]] = defaultdict(list)
    for number, cells in table.read_columns(text_column.index, label_column.index):
        if table.has_header and cells == names:
            skipped["repeating the header"].append(number)
        elif reason := _find_skip_reason(cells, table, number):
            skipped[reason].append(number)
        else:
            numbers.append(number)
            texts.append(str(cells[0]))
            labels.append(cells[1])
    if not texts:
        remedy = "Fill them in, or name other columns with text= and label=."
        if _FORMULA_REASON in skipped:
            remedy = f"It has formulas with no saved value. {_FORMULA_REMEDY}"
        raise CnnvizError(
            f"No row of {table.name} has both a text in {names[0]!r} and a label in {names[1]!r}. "
            + remedy
        )
    class_by_label, merge_notes = merge_spellings(texts, labels, merge_labels)
    labels = [class_by_label[label] for label in labels]
    notes = [*describe_changes(table, skipped), *merge_notes]
    notes += _describe_singleton_classes(table, numbers, labels)
    log_notes(table, notes)
    return Corpus(
        texts,
        labels,
        table.name,
        origin=f"{table.description}; texts from {names[0]!r}, labels from {names[1]!r}",
        notes=tuple(notes),
        text_column=names[0],
    )


def _find_skip_reason(cells: list[Any], table: Table, number: int) -> str:
    """Return why the row with these text and label `cells` is unusable, or "" if it is usable."""
    for cell in cells:
        if type(cell) is str:
            if cell[:1] in "#E" and _SPREADSHEET_ERROR.fullmatch(cell):
                return f"with the spreadsheet error {cell}"
        elif isinstance(cell, UncomputedFormula):
            return _FORMULA_REASON
        else:
            require_scalar(cell, table, number)
    text, label = cells
    if text == "":
        return "with no text or label" if label == "" else "with no text"
    return "with no label" if label == "" else ""


def _describe_singleton_classes(table: Table, numbers: list[int], labels: list[Label]) -> list[str]:
    """Locate the few labels that occur once, which are often typos or part of a text."""
    singletons = [label for label, count in Counter(labels).items() if count == 1]
    if len(singletons) > min(5, len(labels) / 5):
        return []
    return [
        f"Only {table.unit} {numbers[labels.index(label)]} has the label {label!r:.40}."
        for label in singletons
    ]


def describe_changes(table: Table, skipped: Mapping[str, list[int]]) -> list[str]:
    """Describe the rows that are not used as they stand. `skipped` maps reasons to row numbers."""
    width = len(table.column_names)
    rejoined = [n for n, cells in table.sample if len(cells) > width and any(cells[width:])]
    numbers_by_template = {
        "Left out {} above the table": table.title_rows,
        **{f"Left out {{}} {reason}": numbers for reason, numbers in skipped.items()},
        "Joined the text of {} that ran on into unnamed columns": table.delimiter and rejoined,
    }
    return [
        _format_note(template, numbers, table.unit)
        for template, numbers in numbers_by_template.items()
        if numbers
    ]


def log_notes(table: Table, notes: list[str]) -> None:
    """Log each note as a warning, because a script may never show the audit."""
    for note in notes:
        logging.getLogger("cnnviz").warning("%s: %s", table.name, note)


def require_scalar(cell: Any, table: Table, number: int) -> None:
    if isinstance(cell, SCALAR_TYPES) and not isinstance(cell, UncomputedFormula):
        return
    location = f"{table.unit.capitalize()} {number:,} of {table.name}"
    if isinstance(cell, UncomputedFormula):
        raise CnnvizError(
            f"{location} holds a formula with no saved value, {cell:.40}. {_FORMULA_REMEDY}"
        )
    remedy = "Convert its column to strings."
    if isinstance(cell, list):
        remedy = "Join a text's tokens. For multi-label data, train a classifier for each label."
    raise CnnvizError(
        f"{location} holds a value of type {type(cell).__name__}, {cell!r:.40}. A text or a label "
        f"must be one string or number. {remedy}"
    )


def _format_note(template: str, numbers: Sequence[Any], unit: str) -> str:
    plural = "s" * (len(numbers) > 1)
    examples = ", ".join(map(str, numbers[:5])) + ", …" * (len(numbers) > 5)
    return f"{template.format(f'{len(numbers):,} row{plural}')} ({unit}{plural} {examples})."
