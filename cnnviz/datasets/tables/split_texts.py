"""Recovery of an unlabeled row such as `warm, but late`, which its comma splits into two cells."""

from collections import Counter
from dataclasses import replace

from ..labels import normalize_label
from .columns import TableColumn
from .delimited import SpacedCells
from .headers import Row
from .table import Table


def join_split_texts(table: Table, text_column: TableColumn, label_column: TableColumn) -> Table:
    """Return `table` with each split text in one cell, and an empty label beside it.

    Unlike most rows, such a row has a space after the delimiter, and a label that no other has.
    """
    start, last = sorted([text_column.index, label_column.index])

    def is_spaced(cells: list[str]) -> bool:
        return isinstance(cells, SpacedCells) and len(cells) > last and not any(cells[last + 1 :])

    if last > start + 1 or not (label_column.role == "label" or label_column.is_categorical):
        return table
    spaced_counts = Counter(row[label_column.index] for _, row in table.sample if is_spaced(row))
    known_labels = set(map(normalize_label, label_column.value_counts - spaced_counts))
    row_count = len(table.sample)
    if len(known_labels) < 2 or spaced_counts.total() > row_count / 2:
        return table

    def join_row(row: Row) -> Row:
        number, cells = row
        if not is_spaced(cells) or not (label := cells[label_column.index]):
            return row
        if normalize_label(label) in known_labels or spaced_counts[label] > max(2, row_count / 100):
            return row
        joined = [*cells[:start], "", "", *cells[last + 1 :]]
        joined[text_column.index] = f"{table.delimiter} ".join(cells[start : last + 1])
        return number, joined

    sample = list(map(join_row, table.sample)) if spaced_counts else table.sample
    return replace(table, sample=sample, remaining_rows=map(join_row, table.remaining_rows))
