"""Receptive field highlights: one sample window per convolution, and hover layers."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...dimensions.flow import Flow, Step
from ...dimensions.window import Window
from ..kit import theme
from ..kit.svg import Box, Canvas, format_box_path
from .blocks import Slot
from .cards import MAX_PADDING_ROWS
from .labels import SLIDING_AXIS, Card

_HIGHLIGHT_STYLE = {
    "fill": theme.HIGHLIGHT,
    "stroke": theme.FOREGROUND,
    "stroke_width": 1.5,
    "style": "mix-blend-mode:multiply",  # keeps the text below it dark
}


class WindowAnchor(NamedTuple):
    """The point on a sample window's bracket at which a convolution's incoming edge starts."""

    offset: float
    middle: float


def draw_sample_windows(flow: Flow, cards: list[Card]) -> dict[int, WindowAnchor]:
    """Bracket one window of each convolution on its input, and outline its output cells."""
    branches: dict[int, list[tuple[int, Window]]] = {}
    for index, source, window in _iterate_windows(flow):
        if flow.steps[index].weights and cards[source].block.rows.axis == SLIDING_AXIS:
            branches.setdefault(source, []).append((index, window))
    for problem in flow.problems:
        if problem.window and problem.step in branches:  # the error's bracket takes that position
            del branches[problem.step]
    anchors = {}
    for source, group in branches.items():
        source_card = cards[source]
        for branch_index, (index, window) in enumerate(group):
            # At W = 1, a squeeze that is folded into the step may have dropped the axis.
            axis = SLIDING_AXIS if len(flow.steps[index].axes) > SLIDING_AXIS else None
            slots = list(_iterate_cells(cards[index], axis))
            if not slots:
                continue
            # Spread the sampled windows from first to last, so that edges do not overlap.
            slot, box = slots[branch_index * (len(slots) - 1) // max(len(group) - 1, 1)]
            boxes = _compute_boxes(
                source_card, SLIDING_AXIS, window.rows(slot.indices[0]), window.padding
            )
            if not boxes:
                continue
            top, bottom = boxes[0][1] + 2, boxes[-1][1] + boxes[-1][3] - 2
            offset = 4 + branch_index * min(5, 25 / len(group))
            bracket = f"M{source_card.exit + offset - 3:g} {top:g}h3V{bottom:g}h-3"
            if len(boxes) > 1:  # a dilated window has one tick per row
                ticks = (
                    f"M{source_card.exit + offset:g} {y + height / 2:g}h-{offset + 2:g}"
                    for _, y, _, height in boxes
                )
                top, bottom = (y + height / 2 for _, y, _, height in (boxes[0], boxes[-1]))
                bracket = f"M{source_card.exit + offset:g} {top:g}V{bottom:g}{''.join(ticks)}"
            source_card.canvas.path(bracket, stroke=theme.AXIS_COLORS["L"], stroke_width=1.4)
            source_card.extend_bounds(0, source_card.exit + offset)
            cards[index].canvas.path(
                format_box_path([box]), stroke=theme.AXIS_COLORS["L"], stroke_width=1.4
            )
            anchors[index] = WindowAnchor(offset, (top + bottom) / 2)
    return anchors


def draw_hover_layers(
    canvas: Canvas, flow: Flow, cards: list[Card], origins: dict[int, tuple[float, float]]
) -> None:
    """Add a hover target to each cell, which highlights its window and its input tokens."""

    def format_boxes(index: int, boxes: list[Box]) -> str:
        left, top = origins[index]
        return format_box_path(
            [(left + x, top + y, width, height) for x, y, width, height in boxes]
        )

    windows = {index: (source, window) for index, source, window in _iterate_windows(flow)}
    token_steps = [
        (n, _find_length_axis(step))
        for n, step in enumerate(flow.steps[:4])
        if n == 0 or _is_token_aligned(step)
    ]
    for index in dict.fromkeys([*windows, *range(1, len(flow.steps))]):
        step = flow.steps[index]
        source, window = windows.get(index, (-1, None))
        for slot, box in _iterate_cells(cards[index], _find_length_axis(step)):
            position, path = slot.indices[0], ""
            if window:
                rows = window.rows(position)
                path = format_boxes(
                    source, _compute_boxes(cards[source], SLIDING_AXIS, rows, window.padding)
                )
            words = step.reads.words(min(position, len(step.reads) - 1)) if step.reads else ()
            for token_index, axis in token_steps:
                if token_index < index and token_index != source:
                    path += format_boxes(
                        token_index, _compute_boxes(cards[token_index], axis, words)
                    )
            if path:
                left, top = origins[index]
                hover_layer = canvas.add_hover(left + box[0], top + box[1], *box[2:])
                hover_layer.path(format_boxes(index, [box]) + path, **_HIGHLIGHT_STYLE)


def _is_token_aligned(step: Step) -> bool:
    """Return whether position i of `step` depends on token i alone, as in ids and embeddings."""
    has_length_axis = any(axis.symbol == "L" for axis in step.axes)
    return has_length_axis and step.reads is not None and step.reads.span == 1 and not step.window


def _find_length_axis(step: Step) -> int | None:
    return next((n for n, axis in enumerate(step.axes) if axis.letter == "L"), None)


def _iterate_windows(flow: Flow) -> Iterator[tuple[int, int, Window]]:
    """Yield (step index, input index, window) for each windowed step whose input is drawn."""
    for index, step in enumerate(flow.steps):
        has_drawn_input = step.inputs and not step.first
        if step.window and has_drawn_input and len(flow.steps[step.inputs[0]].axes) > SLIDING_AXIS:
            yield index, step.inputs[0], step.window


def _iterate_cells(card: Card, axis: int | None) -> Iterator[tuple[Slot, Box]]:
    """Yield each drawn position of `axis` with its box; the whole block if there is only one."""
    if layout := card.block.get_axis_layout(axis):
        for slot in layout.slots:
            if len(slot.indices) == 1:
                yield (
                    slot,
                    _compute_strip_box(
                        card, layout is card.block.rows, slot.offset, card.block.cell_size
                    ),
                )
    elif axis is None or card.block.axes[axis].size == 1:
        yield Slot(0, range(1)), _compute_strip_box(card, True, 0, card.block.height)


def _compute_boxes(
    card: Card, axis: int | None, positions: Sequence[int], padding: int = 0
) -> list[Box]:
    """Return boxes around `positions` of `axis`. An elided position maps to its ellipsis."""
    layout, cell_size = card.block.get_axis_layout(axis), card.block.cell_size
    if layout is None or axis is None:
        return []
    slots, is_vertical = list(layout.slots), layout is card.block.rows
    size, padding_rows = card.block.axes[axis].size, min(padding, MAX_PADDING_ROWS) * is_vertical
    for row in range(padding_rows):
        end = padding if row == padding_rows - 1 else row + 1
        slots.insert(0, Slot(-(row + 1) * cell_size, range(-end, -row)))
        slots.append(Slot(layout.length + row * cell_size, range(size + row, size + end)))
    runs: list[list[float]] = []
    for offset, indices in slots if len(positions) else ():
        if indices.stop <= positions[0]:
            continue
        if indices.start > positions[-1]:
            break
        first = bisect_left(positions, indices.start)
        if first < len(positions) and positions[first] < indices.stop:
            if runs and runs[-1][1] == offset:
                runs[-1][1] += cell_size
            else:
                runs.append([offset, offset + cell_size])
    return [_compute_strip_box(card, is_vertical, start, end - start) for start, end in runs]


def _compute_strip_box(card: Card, is_vertical: bool, offset: float, length: float) -> Box:
    if is_vertical:
        return (
            card.x - card.words_width,
            card.y + offset,
            card.block.width + card.words_width,
            length,
        )
    return card.x + offset, card.y, length, card.block.height
