"""Compare a decoded result with the expected one. Shapes are never broadcast."""

from itertools import permutations
from typing import Any

import numpy as np

from .values import Array, TensorArray, ValuesAndIndices, describe_value, is_array

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-4, 1e-5  # for floats; integers must be equal
MAX_PERMUTED_RANK = 6

# Each hint for tensors, and for NumPy arrays.
_FORMAT_HINTS = {
    "stack": ("Make one tensor with torch.stack.", "Make one array with np.stack."),
    "convert": ("Make one tensor with torch.tensor.", "Make one array with np.array."),
    "add axis": (
        "Keep it with keepdim=True, or add it with unsqueeze.",
        "Keep it with keepdims=True, or add it with np.expand_dims.",
    ),
    "remove axis": (
        "Remove it with squeeze(dim), or flatten.",
        "Remove it with squeeze(axis), or reshape.",
    ),
    "permute": (
        "permute lists, for each axis of its result, the input axis that goes there.",
        "transpose lists, for each axis of its result, the input axis that goes there.",
    ),
    "integer": ("Convert the floats with .long().", "Convert the floats with .astype(int)."),
    "boolean": ("Convert it with .bool().", "Convert it with .astype(bool)."),
}


def describe_mismatch(actual: Any, expected: Any) -> str:
    """Return a phrase that completes "Your answer ...", or "" if `actual` matches `expected`."""
    summary = f"gives {describe_value(actual)}, but should give {describe_value(expected)}"
    if isinstance(expected, dict):
        if not isinstance(actual, dict) or set(actual) != set(expected):
            return summary
        mismatches = {key: describe_mismatch(actual[key], expected[key]) for key in expected}
        return next((f"{text}, for {key}" for key, text in mismatches.items() if text), "")
    if isinstance(expected, list | tuple):
        if is_array(actual):
            actual = actual.tolist()
        if not isinstance(actual, list | tuple) or len(actual) != len(expected):
            return summary
        mismatch = next(filter(None, map(describe_mismatch, actual, expected)), "")
        return mismatch if any(map(is_array, expected)) else mismatch and summary
    if _is_numeric(expected):
        if not _is_numeric(actual) or np.shape(actual) != np.shape(expected):
            return summary
        if _is_close(np.asarray(actual), np.asarray(expected)):
            return _describe_dtype_mismatch(np.asarray(actual), expected)[0]
        if np.ndim(actual):
            return f"has the right shape, {actual.shape}, but the wrong values"
        return summary
    return "" if type(actual) is type(expected) and actual == expected else summary


def suggest_format_fix(actual: Any, expected: Any) -> str:
    """Return a hint if `actual` has the expected values in the wrong format, and "" otherwise."""
    if not _is_numeric(expected):
        return ""
    if isinstance(actual, ValuesAndIndices):
        for field, value in actual._asdict().items():
            if (hint := suggest_format_fix(value, expected)) or not describe_mismatch(
                value, expected
            ):
                return f"max, topk and sort give values and indices. Take .{field}. {hint}".strip()
    try:
        values, expected_values = np.asarray(actual), np.asarray(expected)
    except ValueError:  # rows of different lengths
        return ""
    if _is_close(values, expected_values):
        if _is_numeric(actual):
            return _describe_dtype_mismatch(values, expected)[1]
        hint = _get_format_hint("stack" if any(map(is_array, actual)) else "convert", expected)
        return f"The numbers are in a {type(actual).__name__}. {hint}"
    rank = expected_values.ndim
    if values.ndim != rank and _is_close(values.squeeze(), expected_values.squeeze()):
        if values.ndim < rank:
            return f"An axis of size 1 is missing. {_get_format_hint('add axis', expected)}"
        return f"There is an extra axis of size 1. {_get_format_hint('remove axis', expected)}"
    if values.ndim == rank <= MAX_PERMUTED_RANK and any(
        _is_close(values.transpose(order), expected_values) for order in permutations(range(rank))
    ):
        # No order is named: it would apply to the result, and students type it over their own.
        hint = _get_format_hint("permute", expected)
        return f"The values are right, but the axes are in the wrong order. {hint}"
    if rank and _is_close(values, expected_values[:-1]):
        return "The last window or row is missing. A range stops before its end: add 1."
    return ""


def _get_format_hint(kind: str, expected: Any) -> str:
    return _FORMAT_HINTS[kind][not isinstance(expected, TensorArray)]


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | int | float)


def _describe_dtype_mismatch(actual: Array, expected: Any) -> tuple[str, str]:
    """Return the mismatch and its hint, or two empty strings if the dtype is acceptable."""
    expected_kind = np.asarray(expected).dtype.kind
    if expected_kind in "iu" and actual.dtype.kind == "f":
        hint = _get_format_hint("integer", expected) if actual.ndim else "/ makes a float. Use //."
        return "gives floats, but should give integers", hint
    if expected_kind == "b" and actual.dtype.kind != "b":
        hint = f"The mask holds 0 and 1. {_get_format_hint('boolean', expected)}"
        return "gives numbers, but should give True and False", hint
    return "", ""


def _is_close(actual: Array, expected: Array) -> bool:
    if actual.shape != expected.shape:
        return False
    if expected.dtype.kind not in "fc":
        return bool(np.array_equal(actual, expected))
    return actual.dtype.kind in "biufc" and np.allclose(
        actual, expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True
    )
