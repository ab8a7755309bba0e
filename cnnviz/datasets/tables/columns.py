"""Selection of the text and label columns. A column is inferred only if no other is plausible."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any

from ...errors import CnnvizError
from ...text.tokens import tokenize
from .headers import SAMPLE_ROWS, Row, infer_role, normalize_name

SCALAR_TYPES = (str, int, float)
_MEASUREMENT = re.compile(r"\d+[-/.]\d+[-/.]\d+|\d+:\d\d|-?\d*\.\d\d")  # a date, time or fraction


class TableColumn:
    """A column's name, and statistics of its values."""

    def __init__(self, index: int, name: str, rows: list[Row]) -> None:
        self.index, self.name, self.role, self.rows = index, name, infer_role(name), rows

    @cached_property
    def value_counts(self) -> Counter[str]:
        """The frequency of each nonempty string or number."""
        index = self.index
        values = (cells[index] for _, cells in self.rows if index < len(cells))
        counts = Counter(str(value) for value in values if isinstance(value, SCALAR_TYPES))
        del counts[""]
        return counts

    @cached_property
    def mean_word_count(self) -> float:
        """Words per distinct value. Numbers, dates and ids count as none."""
        values = [value[:200] for value in islice(self.value_counts, SAMPLE_ROWS)]
        word_count = sum(
            len(value.split() if value.isascii() else tokenize(value))
            for value in values
            if sum(map(str.isalpha, value)) > sum(map(str.isdigit, value))
        )
        return word_count / max(len(values), 1)

    @property
    def is_categorical(self) -> bool:
        """Whether a few values recur. Blank may be one of them, as in a column of check marks."""
        counts = self.value_counts
        varies = len(counts) > 1 or 0 < counts.total() < sum(any(cells) for _, cells in self.rows)
        return (
            varies
            and len(set(map(normalize_name, counts))) <= counts.total() / 2
            and sum(bool(_MEASUREMENT.match(value)) for value in counts) < len(counts) / 2
        )


def find_text_candidates(
    columns: list[TableColumn], default_name: str = "text"
) -> list[TableColumn]:
    """Return the columns of varied words: not labels, ids or a constant. A name breaks a tie."""
    with_words = [c for c in columns if c.mean_word_count > 0.5 and c.role != "label"]
    max_distinct = max((len(c.value_counts) for c in with_words), default=0)
    most_varied = [c for c in with_words if len(c.value_counts) > max_distinct / 2]
    varied = [c for c in with_words if c in most_varied or len(c.value_counts) > 200]
    prose = [c for c in with_words if c.mean_word_count > 1.5]
    candidates = [c for c in prose if c in varied] or [c for c in with_words if c in prose + varied]
    eligible = most_varied + [c for c in candidates if len(c.value_counts) > 1]
    defaults = [c for c in columns if normalize_name(c.name) == default_name]
    # If that column is empty or holds lists, no other column may silently replace it.
    if defaults := [c for c in defaults if c in eligible or not (candidates and c.value_counts)]:
        return defaults
    named = [c for c in candidates if c.role == "text"]
    if len(named) == 1 and named[0] in most_varied:
        others = (c.mean_word_count for c in candidates if c not in named)
        if named[0].mean_word_count >= 2 * max(others, default=0):
            return named
    return candidates


def find_label_candidates(columns: list[TableColumn]) -> list[TableColumn]:
    """Return the column called label, or else those whose name or values suggest labels."""
    if defaults := [c for c in columns if normalize_name(c.name) in ("label", "labels")]:
        return defaults
    nonempty = [c for c in columns if c.value_counts] or columns
    return [c for c in nonempty if c.role == "label" or c.is_categorical] or nonempty


def select_column(
    role: str,
    requested_name: Any,
    columns: list[TableColumn],
    find_candidates: Callable[[list[TableColumn]], list[TableColumn]],
    table_name: str,
) -> TableColumn:
    """Return the column for `role`, "text" or "label": the requested one, or the only candidate."""
    if not columns:
        raise CnnvizError(
            f"{table_name} has no column left to take {role}s from. "
            "Give each row a text and a label, with a comma or a tab between them."
        )
    if requested_name is None:
        candidates = find_candidates(columns)
        problem = f"Cannot tell which column of {table_name} holds the {role}s"
        if len(candidates) != 1 and not columns[0].rows:
            raise CnnvizError(f"{table_name} has a header but no rows. Export the table again.")
        if not candidates:
            problem = f"{table_name} has no text column, only numbers, dates, ids or labels"
    else:
        candidates = [c for c in columns if c.name == str(requested_name)] or [
            c for c in columns if normalize_name(c.name) == normalize_name(requested_name)
        ]
        quantity = "more than one" if candidates else "no unused"
        problem = f"{table_name} has {quantity} column called {requested_name!r}"
    if len(candidates) == 1:
        return candidates[0]
    remedy = f"Name one with {role}=, or with --{role} on the command line"
    if len({column.name for column in candidates}) < len(candidates):
        remedy = "Give each column a name of its own"
    descriptions = (
        f"{column.name!r:.40} (such as {next(iter(column.value_counts), '')!r:.30})"
        for column in sorted(columns, key=lambda column: column not in candidates)[:30]
    )
    raise CnnvizError(f"{problem}. The columns are: {', '.join(descriptions)}. {remedy}.")
