"""Tables whose cells come with names: DataFrames, JSON and fastText's lines."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...errors import CnnvizError
from .headers import Row, normalize_name
from .table import ReadOptions, Table

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)(?:\s*,)?")


def build_table(
    options: ReadOptions, description: str, column_names: Iterable[Any], rows: Iterable[Any]
) -> Table:
    """Build a table from `rows` of Python or NumPy values."""
    numbered = enumerate(([_normalize_cell(cell) for cell in row] for row in rows), 1)
    names = list(map(str, column_names))
    return Table(options.name, description, names, options.read_sample(numbered), numbered)


def _normalize_cell(cell: Any) -> Any:
    """Return a Python value, or "" for a missing one. The strings "NA" and "None" are values."""
    if isinstance(cell, str):
        return str(cell) if cell.strip() else ""
    if isinstance(cell, int | bytes | list | dict):
        return cell
    if cell is None or str(cell) in ("nan", "<NA>", "NaT"):
        return ""
    return cell.tolist() if isinstance(cell, np.generic | np.ndarray) else cell


def read_frame(options: ReadOptions, description: str, frame: Any) -> Table:
    """Read a pandas DataFrame. Each named level of its index is a column."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    rows = frame.itertuples(index=False, name=None)
    return build_table(options, description, frame.columns, rows)


def read_json(options: ReadOptions, content: str) -> Table | None:
    """Read one JSON document in any layout that pandas writes. Return None if there are several."""
    import pandas as pd

    try:
        document, column_names = json.loads(content), None
        if isinstance(document, dict) and {"nbformat", "cells"} <= document.keys():
            raise CnnvizError(
                f"{options.name} is a Jupyter notebook, not a table. Give a CSV or xlsx file."
            )
        if isinstance(document, dict) and isinstance(document.get("data"), list):
            document, column_names = document["data"], document.get("columns")
        elif isinstance(document, dict):
            document = _unwrap_rows(document, options)
        frame = pd.DataFrame(document, columns=column_names, dtype=object)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
            return None
        raise CnnvizError(
            f"{options.name} is not a complete JSON table: {error}. "
            'Give it the form [{"text": "...", "label": "..."}, ...].'
        ) from error
    is_nested = isinstance(document, dict) and all(isinstance(v, dict) for v in document.values())
    if is_nested and not all(map(str.isdigit, frame.index)) and frame.shape[1] > len(frame):
        frame = frame.T  # orient="index"
    return read_frame(options, "JSON", frame)


def _unwrap_rows(document: dict[str, Any], options: ReadOptions) -> Any:
    """Return the rows or columns of a JSON object, without the metadata around them."""
    strings = {normalize_name(key) for key, value in document.items() if isinstance(value, str)}
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    is_flat = not any(isinstance(value, list | dict) for value in document.values())
    if is_flat or strings & {"text", *options.expected_names}:
        return [document]  # a single record
    if not lists or not all(isinstance(rows[0], dict) for rows in lists.values()):
        return lists or document
    if len(lists) > 1:
        raise CnnvizError(
            f"{options.name} holds several lists of records: {list(lists)!r:.200}. "
            "Save the one to read as a file of its own."
        )
    return lists.popitem()[1]


def read_json_lines(options: ReadOptions, lines: Iterable[str]) -> Table:
    def parse_line(line_number: int, line: str) -> tuple[int, dict[str, Any]]:
        try:
            return line_number, {**json.loads(line.strip() or "{}")}
        except (ValueError, TypeError, RecursionError):
            raise CnnvizError(
                f"Line {line_number:,} of {options.name} is not a complete JSON object. "
                'Give each line the form {"text": "...", "label": "..."}.'
            ) from None

    def to_row(line_number: int, record: dict[str, Any]) -> Row:
        return line_number, [_normalize_cell(record.get(key)) for key in keys] if record else []

    records = (parse_line(line_number, line) for line_number, line in enumerate(lines, 1))
    first_records = options.read_sample(records)
    keys = list(dict.fromkeys(key for _, record in first_records for key in record))
    if not keys:
        raise CnnvizError(f"{options.name} is empty. Give a JSON object on each line.")
    sample = [to_row(*record) for record in first_records]
    remaining_rows = (to_row(*record) for record in records)
    return Table(options.name, "JSON Lines", keys, sample, remaining_rows, "line")


def read_fasttext(options: ReadOptions, lines: Iterable[str]) -> Table:
    """Read lines such as `__label__spam win a prize`. A line's labels are joined with +."""
    rows = (
        (number, [_FASTTEXT_LABEL.sub("", line).strip(), "+".join(_FASTTEXT_LABEL.findall(line))])
        for number, line in enumerate(lines, 1)
    )
    sample = options.read_sample(rows)
    return Table(options.name, "fastText", ["text", "label"], sample, rows, "line")
