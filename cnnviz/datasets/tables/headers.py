"""Detection of a table's first row, and of whether that row is a header."""

import re
from collections.abc import Collection
from statistics import mode
from typing import Any

Row = tuple[int, list[Any]]  # a line or row number from 1, and its cells; none if it is blank

MAX_TITLE_ROWS = 30
SAMPLE_ROWS = 1_000  # the number of rows from which a table's layout is inferred
_NAMES_BY_ROLE = {
    "text": """text sentence review comment message tweet body content question phrase utterance
        document description feedback title headline summary post sms texte texto testo tekst
        kommentar commentaire comentario текст отзыв 文本 评论 評論 내용""",
    "label": """label class category categories sentiment polarity target topic intent emotion
        tag rating star score type verdict klasse classe clase etiket etiqueta kategorie метка
        класс 标签 標籤 类别 라벨""",
    "other": "id index name date time timestamp source author user ticket url language",
}
_ROLE_BY_NAME = {name: role for role, names in _NAMES_BY_ROLE.items() for name in names.split()}
_CODE_VALUE = re.compile(r"[^\s\d]*\d\S*|[\d\W]+|true|false|yes|no", re.IGNORECASE)


def normalize_name(name: Any) -> str:
    return " ".join(str(name).casefold().split())


def infer_role(name: str) -> str:
    """Return what a column's `name` implies: "text" for reviewText, "other" for review_id."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_]+", name[:100])]
    roles = [_ROLE_BY_NAME.get(word) or _ROLE_BY_NAME.get(word.removesuffix("s")) for word in words]
    return "label" if "label" in words else roles[-1] or "" if 0 < len(roles) <= 3 else ""


def count_names(cells: list[str], expected_names: Collection[str] = ()) -> int:
    """Count the `cells` that look like column names: "review text", but not "great review"."""
    return sum(
        normalize_name(cell) in expected_names or all(map(infer_role, cell.split(maxsplit=3)))
        for cell in filter(None, cells)
    )


def find_first_row(
    rows: list[list[str]], expected_names: Collection[str]
) -> tuple[int, bool | None]:
    """Return the index of the first row below any title, and whether it is a header.

    The second value is None if that row could be either a header or data.
    """
    cell_counts = [sum(map(bool, cells)) for cells in rows[:SAMPLE_ROWS]]
    width = mode(filter(None, cell_counts))
    candidates = [index for index, count in enumerate(cell_counts) if count >= min(width, 2)]
    start = next(index for index in candidates if any(rows[index][width - 1 :]))
    named_row: tuple[int, bool | None] | None = None
    for index in candidates[:MAX_TITLE_ROWS]:
        # A label may look like a name, as "question" does, but then it recurs.
        unique_cells = _blank_recurring_cells(rows[index:SAMPLE_ROWS])
        has_recurring_cell = unique_cells != rows[index]
        if count_names(unique_cells, expected_names) > 1:
            return index, True
        if cell_counts[index] > max(cell_counts[:index], default=0):
            if {"text", "label", *expected_names} & set(map(normalize_name, unique_cells)):
                named_row = index, True
            elif _has_name_matching_column(unique_cells, rows[index + 1 : SAMPLE_ROWS]):
                named_row = index, None if has_recurring_cell else True
        if has_recurring_cell:
            # Metadata above a table can be as wide as it is, but then a blank row separates them.
            start = index - 1 if index > start + 2 and not cell_counts[index - 2] else start
            break
    return named_row or (start, _is_header(rows[start:], has_title=any(cell_counts[:start])))


def _get_column(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and row[index]]


def _blank_recurring_cells(rows: list[list[str]]) -> list[str]:
    """Return the first row, with "" for each cell that a different row has in the same column."""
    other_rows = [row for row in rows if row != rows[0]]
    return [
        "" if cell.lower() in map(str.lower, _get_column(other_rows, index)) else cell
        for index, cell in enumerate(rows[0])
    ]


def _has_name_matching_column(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a name for texts is above the longest column, or one for labels above another."""
    sizes = [sum(map(len, _get_column(body, index))) for index in range(len(cells))]
    has_phrase = any(" " in cell and not count_names([cell]) for cell in cells)  # perhaps a text
    roles = [
        "text" if size == max(sizes) > 0 else None if has_phrase else "label" for size in sizes
    ]
    return any(
        count_names([cell]) and infer_role(cell) == role
        for cell, role in zip(cells, roles, strict=True)
    )


def _is_header(rows: list[list[str]], has_title: bool) -> bool | None:
    """Classify a first row with no known name. `hi,greeting` and `said,mood` are ambiguous."""
    cells = rows[0]
    if re.fullmatch(r"(\D*)(0,(\1)1|1,(\1)2)", ",".join(cells[:2])):
        return True  # numbered columns, such as 0, 1 or v1, v2
    has_number = any(re.fullmatch(r"-?\d+(\.\d+)?", cell) for cell in cells)
    if has_number or _blank_recurring_cells(rows) != cells:
        return False
    for index, cell in enumerate(cells):
        values = _get_column(rows[1:SAMPLE_ROWS], index)
        if values and all(map(_CODE_VALUE.fullmatch, values)) and not _CODE_VALUE.fullmatch(cell):
            return True  # a word above numbers, ids or booleans
        is_categorical = 0 < len(set(values)) <= len(values) / 2
        if is_categorical and cell[:1].isupper() and all(map(str.islower, values)):
            return True  # a capitalized word above lowercase labels
        if re.fullmatch(r"[a-z]+(_[a-z]+)+", cell) and not any("_" in value for value in values):
            return True  # a snake_case identifier
    return has_title or None
