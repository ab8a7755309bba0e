"""Text measurement, truncation, wrapping and the styling of shape symbols."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import repeat
from typing import NamedTuple

from . import theme

# Controls and non-characters are not legal in XML; direction overrides would flip other text.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_SYMBOL = re.compile(r"(?<![A-Za-z_])(?:([WP])_(\w+)|\d*([NLDFCV]))(?![A-Za-z_])")
_EM_WIDTHS = {
    " iljI.,:;|'·": 0.32,
    'frt()[]-/!"': 0.41,
    "+=−×÷<>≥≤→w#^~": 0.84,
    "mMW@%…—": 1.0,
}
SUBSCRIPT_SCALE = 0.75  # relative to the surrounding font size


class Span(NamedTuple):
    """A run of text in one style."""

    text: str
    fill: str = ""
    bold: bool = False
    subscript: bool = False
    code: bool = False
    x: float | None = None  # absolute start position, like a tab stop


RichText = str | Sequence[Span]


def strip_unprintable(text: str) -> str:
    return _UNPRINTABLE.sub("", text)


def style_symbols(text: str) -> list[Span]:
    """Split a formula into spans that color each axis letter and subscript the 3 of W_3."""
    spans, position = [], 0
    for match in _SYMBOL.finditer(text):
        color = theme.get_axis_color(match[3] or "L")  # W_k and P_k derive from L
        spans += [
            Span(text[position : match.start()]),
            Span(match[1] or match[0], color, bold=True),
        ]
        spans.append(Span(match[2] or "", color, bold=True, subscript=True))
        position = match.end()
    return [span for span in [*spans, Span(text[position:])] if span.text]


def measure_text_width(
    content: RichText, size: float = 13, *, bold: bool = False, mono: bool = False
) -> float:
    """Return an upper bound on the pixel width of one line in any of the theme's fonts."""
    if not isinstance(content, str):
        return sum(
            _measure_run_width(
                text, size * SUBSCRIPT_SCALE**is_subscript, bold or is_bold, mono or is_code
            )
            for text, _, is_bold, is_subscript, is_code, _ in content
        )
    return _measure_run_width(content, size, bold, mono)


def truncate_text(text: str, max_width: float, size: float = 13, **style: bool) -> str:
    """Truncate `text` to `max_width` pixels, with an ellipsis if characters are removed."""
    if _count_fitting_characters(text, max_width, size, style) == len(text):
        return text
    return (
        text[
            : _count_fitting_characters(
                text, max_width - measure_text_width("…", size, **style), size, style
            )
        ]
        + "…"
    )


def wrap_text(text: str, max_width: float, size: float = 13, **style: bool) -> list[str]:
    """Wrap `text` to `max_width` pixels, at spaces, or inside a word that exceeds the width."""
    lines = []
    for paragraph in text.splitlines():
        start = 0
        while start < len(paragraph):
            chunk = paragraph[start : start + int(max_width) + 1]
            end = max(_count_fitting_characters(chunk, max_width, size, style), 1)
            if start + end < len(paragraph) and (space_index := chunk.rfind(" ", 1, end + 1)) > 0:
                end = space_index + 1
            lines.append(chunk[:end].rstrip())
            start += end
    return lines


def _count_fitting_characters(
    text: str, max_width: float, size: float, style: dict[str, bool]
) -> int:
    """Return the length of the longest prefix of `text` that fits in `max_width` pixels."""
    if measure_text_width(text, size, **style) <= max_width:
        return len(text)
    for count, char in enumerate(text):
        max_width -= measure_text_width(char, size, **style)
        if max_width < -1e-6:
            return count
    return len(text)


@lru_cache(maxsize=4096)
def _measure_run_width(text: str, size: float, bold: bool, mono: bool) -> float:
    return size * (1.12 if bold and not mono else 1) * sum(map(_get_em_width, text, repeat(mono)))


@cache
def _get_em_width(char: str, mono: bool) -> float:
    if unicodedata.combining(char):
        return 0.0
    if unicodedata.east_asian_width(char) in "WF":  # Chinese, Japanese, Korean, emoji
        return 1.25 if unicodedata.category(char) == "So" else 1.0
    if mono:
        return 0.61
    default = 0.72 if char.isupper() else 0.62 if char.isascii() else 0.68
    return next((em_width for chars, em_width in _EM_WIDTHS.items() if char in chars), default)


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, pluralized unless `count` is 1."""
    suffix = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else suffix}"
