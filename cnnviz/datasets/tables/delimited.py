"""Parsing of comma-, semicolon-, tab- or bar-separated lines into numbered rows."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, chain
from statistics import mode

from ...errors import CnnvizError
from ...fileio.lines import MAX_LINE_LENGTH
from .headers import MAX_TITLE_ROWS, Row, count_names, normalize_name

DELIMITERS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar"}
NO_DELIMITER = "\0"  # for a table of one column: `read_lines` never yields this character


class SpacedCells(list[str]):
    """The cells of a line with a space after a delimiter, which may be only punctuation."""


def detect_delimiter(sample: list[str], expected_names: Collection[str], unlabeled: bool) -> str:
    """Return the delimiter that reveals a header, or else splits most lines to the same width.

    Unlabeled lines that are prose, or of which only a minority split, have `NO_DELIMITER`.
    """
    scores = {
        delimiter: _score_delimiter(sample, delimiter, expected_names) for delimiter in DELIMITERS
    }
    best = max(scores, key=lambda delimiter: scores[delimiter][:2])
    name_count, regular_count, split_fraction = scores[best]
    if name_count or not sample:
        return best
    first_line = sample[0].strip('"\r\n ')
    is_prose = sum(line.count(f"{best} ") for line in sample) >= regular_count
    if not unlabeled:
        is_one_column = split_fraction < 0.5 or count_names([first_line], expected_names)
        return "\t" if is_prose and is_one_column else best
    if is_prose or split_fraction < 0.5 or normalize_name(first_line) in {"text", *expected_names}:
        return NO_DELIMITER if scores["\t"][2] < 0.5 else "\t"
    return best


def _score_delimiter(
    sample: list[str], delimiter: str, expected_names: Collection[str]
) -> tuple[int, int, float]:
    """Return (names in the best header, rows of the commonest width above 1, fraction split)."""
    records = _read_records(sample, delimiter)
    rows = [cells or lines for lines, cells in records if "".join(lines).strip()]
    headers = [[cell.strip() for cell in row] for row in rows[:MAX_TITLE_ROWS] if len(row) > 1]
    name_count = max((count_names(cells, expected_names) for cells in headers), default=0)
    width_counts = Counter(len(row) for row in rows if len(row) > 1)
    split_fraction = width_counts.total() / max(len(rows), 1)
    return min(name_count, 2), max(width_counts.values(), default=0), split_fraction


def parse_rows(
    sample: list[str], remaining: Iterable[str], delimiter: str, quotes: bool | None, name: str
) -> Iterator[Row]:
    """Split lines into stripped cells.

    A quoted cell may hold delimiters and line breaks if `quotes` is True, and a quote is an
    ordinary character if it is False. With None, a cell that could be either raises an error.
    """
    layout, line_number = _LineLayout(sample, delimiter), 1
    for lines, cells in _read_records(chain(sample, remaining), delimiter, quotes is not False):
        if cells is None:
            raise CnnvizError(
                f"The quote on line {line_number:,} of {name} is unpaired. Put its whole cell in "
                'quotes and double each quote inside it (""), or pass quotes=False (--no-quotes) '
                "if no cell of the file is quoted."
            )
        if len(lines) == 1 or quotes or not layout.may_be_separate_rows(lines, cells):
            yield line_number, _strip_cells(cells, lines[0], delimiter)
        elif delimiter == "\t" and layout.have_table_width(lines):
            for offset, line in enumerate(lines):  # many tab-separated files quote nothing
                yield line_number + offset, _strip_cells(line.split(delimiter), line, delimiter)
        else:
            raise CnnvizError(
                f"The quotes on lines {line_number:,} and {line_number + len(lines) - 1:,} of "
                f"{name} enclose {len(lines):,} lines that may be separate rows. If they are one "
                "cell, pass quotes=True (--quotes). If not, remove those two quotes, or pass "
                "quotes=False (--no-quotes) to read every quote as an ordinary character."
            )
        line_number += len(lines)


def _strip_cells(cells: list[str], line: str, delimiter: str) -> list[str]:
    stripped = [cell.strip() for cell in cells] if line.strip() else []
    is_spaced = delimiter + " " in line and line.count(delimiter) < len(cells)
    return SpacedCells(stripped) if is_spaced else stripped


def _read_records(
    lines: Iterable[str], delimiter: str, quotes: bool = True
) -> Iterator[tuple[list[str], list[str] | None]]:
    """Yield each record's lines and cells. A line with an unpaired quote has None for its cells."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    source, lookahead = iter(lines), deque[str]()

    def read_record_lines(record: list[str]) -> Iterator[str]:
        yield record[0]
        while line := lookahead.popleft() if lookahead else next(source, ""):
            record.append(line)
            yield line

    while line := lookahead.popleft() if lookahead else next(source, ""):
        record = [line]
        if not quotes or '"' not in line:
            yield record, line.split(delimiter)
            continue
        reader = csv.reader(
            read_record_lines(record), delimiter=delimiter, strict=True, skipinitialspace=True
        )
        try:
            cells = next(reader)
        except csv.Error:
            lookahead.extendleft(reversed(record[1:]))
            yield [line], line.split(delimiter) if delimiter in ("\t", NO_DELIMITER) else None
        else:
            if len(record) > 1:
                cells = [re.sub(r"\r\n?", "\n", cell) for cell in cells]
            yield record, cells


class _LineLayout:
    """The shape of a file's unquoted lines, with which to recognize rows inside a quoted cell."""

    def __init__(self, sample: list[str], delimiter: str) -> None:
        quote_totals = accumulate(line.count('"') for line in sample)
        rows = [
            line.split(delimiter)
            for line, quote_total in zip(sample, quote_totals, strict=True)
            if quote_total % 2 == 0 and '"' not in line and line.strip()
        ]
        self.delimiter = delimiter
        self.has_several_quoted_cells = sum(line.startswith('"') for line in sample) > 1
        self.known_values: dict[int, set[str]] = {}
        width = mode(map(len, rows or [[]]))
        rows = [row for row in rows if len(row) == width]
        self.is_spaced = bool(rows) and all(row[-1].startswith(" ") for row in rows)
        for index, column in enumerate(zip(*rows, strict=True)):
            values = self.known_values[index] = {cell.strip() for cell in column}
            if len(values) > len(rows) * 0.9:  # a column of ids, in which any number matches
                values |= set(map(_mask_numbers, values))
        self.width = width

    def have_table_width(self, lines: list[str]) -> bool:
        widths = {line.count(self.delimiter) + 1 for line in lines if line.strip()}
        return len(widths) == 1 and widths != {1}

    def may_be_separate_rows(self, lines: list[str], cells: list[str]) -> bool:
        """Whether the record `cells` could come from two stray quotes, which is also valid CSV."""
        lines = [line for line in lines if line.strip()]
        if len(cells) == 1 and self.width <= 1:
            # Any line is a valid row of one column, so only the cell's size is evidence.
            if not self.has_several_quoted_cells:
                return len(lines) > 2
            paragraphs = re.split(r"\n\s*\n", cells[0])
            return max(paragraph.count("\n") + 1 for paragraph in paragraphs) > 10
        text_index = next((index for index, cell in enumerate(cells) if "\n" in cell), 0)
        regular_count = known_count = 0
        for line in lines:
            row = line.split(self.delimiter)
            if len(row) != len(cells):
                continue
            others = {index: cell.strip() for index, cell in enumerate(row) if index != text_index}
            is_prose = not self.is_spaced and any(cell.startswith(" ") for cell in row[1:])
            regular_count += not is_prose and any(others.values())
            known_count += (self.is_spaced or not row[text_index].startswith(" ")) and any(
                cell == cells[index] or self._is_known(cell, index)
                for index, cell in others.items()
                if cell
            )
        return max(known_count, regular_count if regular_count > 2 else 0) > len(lines) / 2

    def _is_known(self, cell: str, index: int) -> bool:
        return not {cell, _mask_numbers(cell)}.isdisjoint(self.known_values.get(index, ()))


def _mask_numbers(cell: str) -> str:
    return re.sub(r"\d+", "\0", cell)
