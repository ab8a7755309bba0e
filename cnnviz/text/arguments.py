"""Conversion of a user's argument to texts."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..errors import CnnvizError


def to_texts(texts: Any) -> list[str]:
    """Convert a string, an iterable of strings or a one-column table to a list of strings."""
    is_scalar = isinstance(texts, str | bytes | bytearray) or not np.iterable(texts)
    values = [texts] if is_scalar else to_column(texts, "texts")
    for index, value in enumerate(values):
        if not isinstance(value, str):
            raise CnnvizError(
                f"A text must be a string, but {'texts' if is_scalar else f'texts[{index}]'} is "
                f"{value!r:.60}, of type {type(value).__name__}. Pass a string or a list of them."
            )
    return values


def to_column(values: Iterable[Any], name: str) -> list[Any]:
    """List the elements of the argument `name`, but never a mapping's keys or a table's header."""
    if isinstance(values, Mapping):
        raise CnnvizError(
            f"{name} is a {type(values).__name__} with the keys {list(values)!r:.80}. "
            f"Pass the value that holds the {name}, or list({name}.values())."
        )
    if len(getattr(values, "shape", ())) != 2:
        return list(values.tolist() if hasattr(values, "tolist") else values)
    rows = np.asarray(values, dtype=object)
    if rows.shape[1] != 1:
        raise CnnvizError(
            f"{name} is a table with {rows.shape[1]} columns. Pass the one column that holds "
            f'the {name}, as in frame["{name.removesuffix("s")}"].'
        )
    return list(rows[:, 0])
