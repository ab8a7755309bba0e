"""The row of tokens, and the heat maps and labels that align with its columns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...interpret.positions import split_into_runs
from ..kit import theme
from ..kit.svg import Canvas
from ..kit.typography import Span, measure_text_width, style_symbols, truncate_text

MAX_WORDS, MAX_CHARACTERS = 30, 44  # drawn at once
COLOR_LEVELS = 8
TOKEN_HEIGHT, SLANTED_TOKEN_HEIGHT = 24, 16
SLANT_DEGREES = 58
CLASS_COLORS = (theme.POSITIVE, theme.NEGATIVE)
VALUE_COLORS = (theme.AXIS_COLORS["D"], theme.MUTED)  # for values that belong to no class


@dataclass(frozen=True, eq=False)
class TokenColumns:
    """The horizontal layout of a span of tokens."""

    tokens: Sequence[str]
    positions: range  # indices in `tokens`; those out of range are padding
    edges: np.ndarray  # x of each column's left side, and of the last one's right
    slanted: bool  # labels are rotated, since they do not fit horizontally
    character_level: bool  # each token is one character

    @classmethod
    def from_tokens(
        cls,
        tokens: Sequence[str],
        positions: range,
        left: float,
        width: float,
        min_width: float = 0,
    ) -> "TokenColumns":
        """Divide `width` among `positions`. Padding is narrow unless `min_width` is set."""
        is_word = np.array([0 <= position < len(tokens) for position in positions])
        word_count, padding_count = int(is_word.sum()), int((~is_word).sum())
        widths = np.full(len(positions), max(90 / max(padding_count, 10), min_width), dtype=float)
        visible_tokens = [tokens[position] for position in np.array(positions)[is_word]]
        character_level = is_character_level(visible_tokens)
        min_word_width = max(9 if character_level else 20, min_width)
        widths[is_word] = [
            min(max(measure_text_width(token) + 4, min_word_width), 154) for token in visible_tokens
        ]
        slanted = bool(widths.sum() > width) and not character_level
        if slanted:
            widths = np.where(is_word | (min_width > 0), 16, 48 / max(padding_count, 8))
        else:  # distribute the free width, to the tokens first
            widths[is_word] += min((width - widths.sum()) / max(word_count, 1), 40)
            widths[~is_word] += (width - widths.sum()) / max(padding_count, 1)
        edges = left + np.cumsum([0, *widths]) * width / widths.sum()
        return cls(tokens, positions, edges, slanted, character_level)

    @property
    def token_range(self) -> range:
        return range(max(self.positions.start, 0), min(self.positions.stop, len(self.tokens)))

    @property
    def height(self) -> float:
        """The height of the token row, in pixels."""
        return TOKEN_HEIGHT + 62 * self.slanted

    def interpolate_x(self, positions: np.ndarray) -> np.ndarray:
        """Interpolate fractional `positions` to x coordinates, clamped to the visible span."""
        boundaries = np.arange(self.positions.start, self.positions.stop + 1)
        return np.asarray(np.interp(positions, boundaries, self.edges))

    def compute_boxes(self, positions: Sequence[int]) -> list[tuple[float, float]]:
        """Return (left, width) for each visible contiguous run of `positions`."""
        first, count = self.positions.start, len(self.positions)

        def get_edge(position: int) -> float:
            return float(self.edges.item(min(max(position - first, 0), count)))

        runs = ((get_edge(run.start), get_edge(run.stop)) for run in split_into_runs(positions))
        return [(left, right - left) for left, right in runs if right > left]


def is_character_level(tokens: Sequence[str]) -> bool:
    return all(len(token) <= 1 for token in tokens)


def draw_tokens(
    canvas: Canvas, columns: TokenColumns, bottom: float, shades: np.ndarray, known: np.ndarray
) -> None:
    """Draw each token over its column, in a box colored by `shades`, which lie in [−1, 1]."""
    height = SLANTED_TOKEN_HEIGHT if columns.slanted else TOKEN_HEIGHT
    for position, left, right in zip(
        columns.positions, columns.edges, columns.edges[1:], strict=False
    ):
        box = (left + 0.8, bottom - height, max(right - left - 1.6, 0.4), height)
        center = (left + right) / 2
        if position not in columns.token_range:
            canvas.rect(*box, rx=2, fill=theme.tint_color(theme.BORDER, 0.55))
            continue
        word = columns.tokens[position]
        if known[position] and columns.character_level:  # no borders, so that words stay readable
            canvas.rect(
                left,
                bottom - height,
                right - left,
                height,
                fill=theme.get_diverging_color(shades[position]),
            )
        elif known[position]:
            canvas.rect(
                *box, rx=3, fill=theme.get_diverging_color(shades[position]), stroke=theme.BORDER
            )
        else:
            canvas.rect(*box, rx=3, fill="none", stroke=theme.FOREGROUND, stroke_dasharray="3 2")
        style: dict[str, Any] = (
            {} if known[position] else {"fill": theme.MUTED, "font_style": "italic"}
        )
        if columns.slanted and len(word) == 1:
            canvas.text(center, bottom - height - 5, word, 12, anchor="middle", **style)
        elif columns.slanted:
            transform = (
                f"translate({center + 5:.1f} {bottom - height - 4:.1f}) rotate(-{SLANT_DEGREES})"
            )
            canvas.group(transform=transform).text(0, 0, truncate_text(word, 80, 12), 12, **style)
        else:
            word = truncate_text(word, right - left) if len(word) > 1 else word
            size = min(13, round(1.3 * (right - left) / max(measure_text_width(word, 1), 0.1)))
            canvas.text(center, bottom - 7.5, word, size, anchor="middle", **style)


def draw_heatmap(
    canvas: Canvas,
    bounds: tuple[np.ndarray, np.ndarray],
    top: float,
    row_height: float,
    values: np.ndarray,
    colors: tuple[str, str] = CLASS_COLORS,
    gap: float = 1.0,
) -> None:
    """Draw `values` in [−1, 1] as a grid whose columns have the (left, right) `bounds`.

    All cells of one color level form one path, which a browser renders faster than rectangles.
    """
    levels = (
        np.sign(values) * np.ceil(abs(values) * COLOR_LEVELS - 0.2).clip(0, COLOR_LEVELS)
    ).astype(int)
    widths = np.maximum(bounds[1] - bounds[0] - gap, 0.5)
    starts = [f"M{left + gap / 2:.1f} " for left in bounds[0].tolist()]
    outlines = [f"h{width:.1f}v{row_height - gap:.2f}h-{width:.1f}z" for width in widths.tolist()]
    paths = defaultdict(list)
    for row, row_levels in enumerate(levels.tolist()):
        y = f"{top + row * row_height + gap / 2:.2f}"
        for start, outline, level in zip(starts, outlines, row_levels, strict=True):
            paths[level].append(start + y + outline)
    for level, cells in paths.items():
        fill = theme.tint_color(colors[level < 0], 0.06 + 0.6 * abs(level) / COLOR_LEVELS)
        canvas.path("".join(cells), fill=fill if level else theme.PANEL)


def normalize_values(values: np.ndarray, min_scale: float = 1e-6) -> np.ndarray:
    """Divide `values` by their maximum absolute value, or by `min_scale` if that is larger."""
    return np.asarray(values / max(abs(values).max(initial=0), min_scale))


def format_value(value: float, sign: bool = False) -> str:
    """Format `value` with about four digits and a Unicode minus sign."""
    digits = 2 if abs(value) < 10 else 1 if abs(value) < 100 else 0
    rounded = round(float(value), digits) + 0.0
    text = f"{rounded:{'+' if sign else ''}.{digits}f}" if abs(value) < 1e4 else f"{value:.0e}"
    return text.replace("-", "−") if rounded else "0"


def format_percent(fraction: float) -> str:
    return ">99%" if fraction > 0.99 else "<1%" if fraction < 0.01 else f"{fraction:.0%}"


def draw_stage_label(
    canvas: Canvas, x: float, y: float, title: str, symbols: str, shape: Sequence[int]
) -> None:
    """Draw a stage's `title` above its shape, in `symbols` and in numbers."""
    canvas.text(x, y, style_symbols(title), 12.5, bold=True)
    canvas.text(x, y + 15, style_symbols(symbols), 12, fill=theme.MUTED)
    canvas.text(x, y + 30, style_shape(symbols, shape), 12, fill=theme.MUTED)


def style_shape(symbols: str, shape: Sequence[int]) -> list[Span]:
    """Return `shape` as spans, each size in the color of its axis in `symbols`."""
    spans = [Span("(")]
    for axis, size in zip(symbols.split(", "), shape, strict=True):
        color = next((span.fill for span in style_symbols(axis) if span.fill), "")
        spans += [Span(str(size), color), Span(", ")]
    return [*spans[:-1], Span(")")]
