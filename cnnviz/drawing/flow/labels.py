"""The Card canvas, and the labels around its block: shape, axis names and formula."""

from dataclasses import dataclass, field
from functools import lru_cache

from ...dimensions.flow import Axis, Step
from ..kit import theme
from ..kit.svg import Canvas
from ..kit.typography import (
    RichText,
    Span,
    measure_text_width,
    style_symbols,
    truncate_text,
    wrap_text,
)
from .blocks import Block

SLIDING_AXIS = 2  # of (N, channels, L) and (N, channels, L, D) alike

Label = tuple[Span, ...]


@dataclass
class Card:
    """A step's canvas with its bounding box. The origin is at the block's vertical center."""

    block: Block
    x: float  # of the block's left edge
    canvas: Canvas = field(default_factory=Canvas)
    left: float = 0
    right: float = 0
    top: float = 0
    bottom: float = 0
    entry: float = 0  # x at which incoming edges end
    words_width: float = 0  # of the example words beside the block

    @property
    def y(self) -> float:
        return -self.block.height / 2

    @property
    def exit(self) -> float:
        return self.x + self.block.width + self.block.depth + 3

    def extend_bounds(self, left: float, right: float, top: float = 0, bottom: float = 0) -> None:
        self.left, self.right = min(self.left, left), max(self.right, right)
        self.top, self.bottom = min(self.top, top), max(self.bottom, bottom)

    def draw_text(
        self, x: float, y: float, content: RichText, size: float, fill: str = theme.FOREGROUND
    ) -> None:
        """Draw a centered line of text, and extend the bounds to include it."""
        half_width = measure_text_width(content, size) / 2
        self.canvas.text(x, y, content, size, anchor="middle", fill=fill)
        self.extend_bounds(x - half_width, x + half_width, y - size, y + 4)


@lru_cache(maxsize=1024)
def style_axis_label(axis: Axis, text: str) -> Label:
    """Return `text` as spans in the color of `axis`, with subscripts."""
    color = theme.get_axis_color(axis.letter)
    return tuple(
        span._replace(fill=span.fill or color, bold=bool(axis.letter))
        for span in style_symbols(text)
    )


def draw_shape(card: Card, step: Step, axis_marks: dict[int, str], left_aligned: bool) -> float:
    """Draw the shape above the block, each size under its symbol. Return its center x."""
    numbers = _format_tuple([style_axis_label(axis, str(axis.size)) for axis in step.axes])
    symbols = _format_tuple(
        [style_axis_label(axis, truncate_text(str(axis), 110)) for axis in step.axes]
    )
    widths = [
        0.9 * max(map(measure_text_width, pair)) + 1 for pair in zip(numbers, symbols, strict=True)
    ]
    left, y = card.x - 5 if left_aligned else -sum(widths) / 2, card.top - 8
    centers = [left + sum(widths[:i]) + width / 2 for i, width in enumerate(widths)]
    for i, color in axis_marks.items():
        is_error = color == theme.ERROR
        style = (
            {"fill": theme.tint_color(color, 0.15), "stroke": color}
            if is_error
            else {"fill": color}
        )
        space = 2 * (i < len(widths) - 1)  # exclude the space after the comma
        card.canvas.rect(centers[i] - widths[i] / 2 - space, y - 13, widths[i], 17, rx=4, **style)
    for labels in [numbers, symbols][: 1 + any(axis.symbol for axis in step.axes)]:
        spans = []
        for center, (first, *rest) in zip(centers, labels, strict=True):
            spans += [first._replace(x=center), *rest]
        card.canvas.text(left, y, spans, 13, anchor="middle", fill=theme.MUTED)
        card.extend_bounds(left - 3, left + sum(widths) + 3, y - 13)
        y -= 18
    return left + sum(widths) / 2


def _format_tuple(labels: list[Label]) -> list[list[Span]]:
    """Add parentheses and commas to `labels`."""
    *first, last = labels or [()]
    end = ",)" if len(labels) == 1 else ")"
    items = [*([*label, Span(", ")] for label in first), [*last, Span(end)]]
    return [[Span("("), *items[0]], *items[1:]]


def draw_axis_lines(
    card: Card, step: Step, axis_marks: dict[int, str], padding: float, has_formula: bool
) -> None:
    """Draw a labeled line in each axis's color along its side of the block."""
    tensor, x, y = card.block, card.x, card.y
    card.entry = x - 3
    for layout in (tensor.rows, tensor.columns):
        if layout.axis is None or (layout is tensor.rows and card.words_width):
            continue
        axis, mark = step.axes[layout.axis], axis_marks.get(layout.axis)
        bottom = -y + padding + 3
        is_vertical = layout is tensor.rows
        start = f"M{x - 3:g} {y + 1:g}v" if is_vertical else f"M{x + 1:g} {bottom:g}h"
        commands = f"{start}{layout.length - 2:g}"
        if mark == theme.HIGHLIGHT:
            card.canvas.path(commands, stroke=mark, stroke_width=7, stroke_linecap="round")
        color = mark if mark == theme.ERROR else theme.get_axis_color(axis.letter)
        card.canvas.path(commands, stroke=color, stroke_width=2, stroke_linecap="round")
        label = style_axis_label(axis, f"{axis} = {axis.size}" if axis.symbol else str(axis))
        if measure_text_width(label, 11) > layout.length + 10:
            fits = measure_text_width(str(axis), 11) <= max(layout.length + 10, 40)
            label = style_axis_label(axis, str(axis if fits else axis.size))
        if is_vertical:
            card.entry = _draw_side_label(card, x - 8, label)
        elif has_formula and layout.axis == SLIDING_AXIS:
            card.extend_bounds(0, 0, bottom=bottom + 2)
        else:
            card.draw_text(x + layout.length / 2, bottom + 14, label, 11)


def _draw_side_label(card: Card, x: float, label: Label) -> float:
    """Draw `label` left of `x`, rotated unless it is short. Return its left bound."""
    width = measure_text_width(label, 11)
    if width < 12:
        card.canvas.text(x, 4, label, 11, anchor="end")
    else:
        rotation = f"rotate(-90 {x - 1:g} 0)"
        card.canvas.text(x - 1, 0, label, 11, anchor="middle", transform=rotation)
    card.extend_bounds(x - 12, 0, -0.42 * width, 0.42 * width)
    return x - 13


def draw_formula(card: Card, step: Step, changed: bool, left_aligned: bool) -> None:
    start, equals, result = step.formula.rpartition(" = ")
    is_long = equals and not step.window and measure_text_width(step.formula, 12) > 115
    center = card.x + card.block.width / 2
    lines = [start, f"= {result}"] if is_long else wrap_text(step.formula, 320, 12)
    if step.formula and step.window and step.window.span > step.window.size:
        name, _, rest = step.formula.partition(" = ")
        lines = [name, *wrap_text(f"= {rest}", 320, 12)]
    for line in lines:
        spans, y = style_symbols(line), card.bottom + 15
        width = measure_text_width(spans, 12) * (1 if left_aligned else 0.9)
        if left_aligned:
            center = card.entry + width / 2
        if changed:
            card.canvas.rect(center - width / 2, y - 12, width, 17, rx=4, fill=theme.HIGHLIGHT)
        card.canvas.text(center, y, spans, 12, anchor="middle")
        card.extend_bounds(center - width / 2, center + width / 2, bottom=y + 4)
