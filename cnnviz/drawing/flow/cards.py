"""Draw one step as a card: its shape, tensor block, filters and formula."""

import math
from dataclasses import replace

from ...dimensions.flow import Axis, Flow, Step
from ...dimensions.window import Window
from ...text.example_sentence import CONTINUED
from ..kit import theme
from ..kit.typography import Span, format_count, measure_text_width, truncate_text, wrap_text
from .blocks import Block, Scale, draw_block, layout_block
from .labels import SLIDING_AXIS, Card, draw_axis_lines, draw_formula, draw_shape, style_axis_label
from .text import format_folded_name, format_step_details

MAX_PADDING_ROWS = 3
FILTER_SCALE = Scale(8, {"": 7}, {"": 6})
INPUT_SCALE = Scale(10, {"": 16}, {"": 6})  # keeps the rows of the ids, for hover highlights
MAX_TITLE_WIDTH = 190


def build_card(
    flow: Flow, index: int, scale: Scale, previous: Step, has_title: bool, compact: bool
) -> Card:
    """Draw step `index` of `flow`, and highlight its differences from the step `previous`."""
    step = flow.steps[index]
    sources = [flow.steps[i] for i in step.inputs]
    part_sizes = [math.prod(source.shape[1:]) for source in sources] if len(sources) > 1 else []
    letters = sorted(axis.letter for axis in step.axes)
    is_input = index == 0 and letters == ["L", "N"] and scale.cell_size >= INPUT_SCALE.cell_size
    tensor = layout_block(
        step.axes, INPUT_SCALE if is_input and scale.cell_size < 11 else scale, part_sizes
    )
    filters = (
        _layout_filters(step.weights, step.window)
        if step.window and step.weights and not compact
        else None
    )
    # Feature maps start from one edge, so that their lengths can be compared.
    card = Card(tensor, 0 if filters else -tensor.width / 2)
    facts = (
        f"{format_folded_name(step)}: {step.symbols} = {step.shape}",
        step.module,
        *format_step_details(step),
    )
    card.canvas.set_tooltip("\n".join(filter(None, facts)))
    problems = [problem for problem in flow.problems if problem.step == index]
    error_frame = card.canvas.group()

    changed_axes = [i for i, size in enumerate(step.shape) if previous.shape[i : i + 1] != (size,)]
    axis_marks = dict.fromkeys(changed_axes, theme.HIGHLIGHT)
    axis_marks |= {
        i: theme.ERROR for i in range(len(step.axes)) if any(p.axis == i for p in problems)
    }
    windows = [consumer.window for consumer in flow.steps if consumer.inputs[:1] == (index,)]
    block_layer = card.canvas.group()
    padding = _draw_padding(
        card, [*windows * (not compact), *(problem.window for problem in problems)]
    )
    draw_block(block_layer, tensor, card.x, card.y, padding)
    card.extend_bounds(card.x, card.exit, card.y - padding - tensor.depth, padding - card.y)
    if is_input:
        _draw_example_words(card)
    draw_axis_lines(card, step, axis_marks, padding, bool(filters and step.formula))
    if filters:
        _draw_filters(card, filters)
    for window in [problem.window for problem in problems if problem.window][:1]:
        _draw_oversized_window(card, window)

    middle = draw_shape(card, step, axis_marks, left_aligned=filters is not None)
    if has_title:
        title = Span(truncate_text(step.name, MAX_TITLE_WIDTH, bold=True), bold=True)
        card.draw_text(middle, card.top - 6, [title], 13)
    if not compact:
        draw_formula(
            card, step, changed=previous.formula != step.formula, left_aligned=bool(filters)
        )
    captions, center = _format_captions(step, sources, compact), card.x + tensor.width / 2
    if filters:  # centered under the filters and the block
        captions, center = wrap_text(" · ".join(captions), 300, 11), (card.entry + card.exit) / 2
    for caption in captions:
        card.draw_text(center, card.bottom + 11, caption, 11, theme.MUTED)
    if problems:
        card.extend_bounds(card.left - 6, card.right + 6, card.top - 6, card.bottom + 6)
        width, height = card.right - card.left, card.bottom - card.top
        style = {"fill": theme.ERROR, "fill_opacity": 0.04, "stroke": theme.ERROR}
        error_frame.rect(card.left, card.top, width, height, rx=7, stroke_dasharray="5 3", **style)
    return card


def _format_captions(step: Step, sources: list[Step], compact: bool) -> list[str]:
    """Return the step's module, folded steps, and receptive field if it exceeds its inputs'."""
    window, span, max_width = step.window, step.receptive_field, 105 if compact else 150
    lines = [truncate_text(step.module[::-1], max_width, 11)[::-1]]  # truncate on the left
    if compact and window and (step.weights or step.parameters):
        lines.append(f"k = {window.size}" + f", dilation {window.dilation}" * (window.dilation > 1))
    lines += wrap_text(f"after {', '.join(step.first)}", max_width, 11) if step.first else []
    lines += wrap_text(f"then {', '.join(step.then[:4])}", max_width, 11) if step.then else []
    lines += [format_count(len(step.parts), "step")] if step.parts else []
    if (
        step.line
        and span
        and span > max((source.receptive_field or 0 for source in sources), default=1)
    ):
        lines.append(f"spans {format_count(span, 'word')}")
    return list(filter(None, lines))


def _layout_filters(axes: tuple[Axis, ...], window: Window) -> Block:
    """Lay out F filters of k × D. The rows of a dilated filter are spaced apart."""
    filters = layout_block(axes, FILTER_SCALE)
    row_spacing = min(window.dilation, 3)
    slots = tuple(slot._replace(offset=slot.offset * row_spacing) for slot in filters.rows.slots)
    length = slots[-1].offset + filters.cell_size
    return replace(filters, rows=replace(filters.rows, slots=slots, length=length))


def _draw_example_words(card: Card) -> None:
    """Label the rows of the ids with the words of the example sentence."""
    words, slots = CONTINUED.split(), card.block.rows.slots
    for slot, word in zip(slots, words, strict=False):
        if len(slot.indices) == 1:
            y = card.y + slot.offset + card.block.cell_size / 2 + 4
            card.canvas.text(
                card.x - 4,
                y,
                word,
                min(card.block.cell_size, 12),
                anchor="end",
                font_style="italic",
            )
    card.words_width = max(measure_text_width(word, 12) for word in words) + 6
    card.extend_bounds(card.x - card.words_width, 0)


def _draw_padding(card: Card, windows: list[Window | None]) -> float:
    """Draw rows of zeros above and below the block. Return their height on each side."""
    tensor = card.block
    padding = max((window.padding for window in windows if window), default=0)
    if not padding or tensor.rows.axis != SLIDING_AXIS:
        return 0
    row_count = min(padding, MAX_PADDING_ROWS)
    for row in range(row_count):
        label = f"{padding - row} more" if row == row_count - 1 and padding > row_count else "0"
        for y in (card.y - (row + 1) * tensor.cell_size, -card.y + row * tensor.cell_size):
            style = {"fill": theme.PANEL, "stroke": theme.CONNECTOR, "stroke_dasharray": "2 2"}
            card.canvas.rect(
                card.x + 1, y + 1, tensor.width - 2, tensor.cell_size - 2, rx=2, **style
            )
            card.draw_text(0, y + tensor.cell_size / 2 + 3, label, 9, theme.MUTED)
    return row_count * tensor.cell_size


def _draw_filters(card: Card, filters: Block) -> None:
    count, k, _ = filters.axes
    x = card.entry - 16 - filters.depth - filters.width
    y = -filters.height / 2
    card.canvas.path(
        f"M{card.entry - 13:g} 0h10m-4 -3l4 3l-4 3", stroke=theme.CONNECTOR, stroke_width=1.4
    )
    draw_block(card.canvas, filters, x, y)
    card.entry = x - 3
    label = style_axis_label(k, f"k = {k.size}")
    y = min(y - filters.depth - 7, card.top - 8)
    card.draw_text(x + filters.width / 2, y, label, 12)
    card.draw_text(
        x + filters.width / 2, y - 15, format_count(count.size, "filter"), 11, theme.MUTED
    )
    card.extend_bounds(x, 0, bottom=filters.height / 2)
    card.top = y + 8  # the shape label is level with these two lines


def _draw_oversized_window(card: Card, window: Window) -> None:
    """Overlay a window that is taller than the tensor, and mark the missing rows."""
    tensor = card.block
    if tensor.rows.axis != SLIDING_AXIS:
        return
    padding_rows = min(window.padding, MAX_PADDING_ROWS)
    missing_rows = window.span - tensor.axes[SLIDING_AXIS].size - 2 * window.padding
    y = card.y - padding_rows * tensor.cell_size
    start = card.bottom + 2
    drawn_rows = min(max(missing_rows, 1), 4)
    for row in range(drawn_rows):
        style = {"fill": theme.tint_color(theme.ERROR, 0.22), "rx": 2}
        card.canvas.rect(
            card.x + 1,
            start + row * tensor.cell_size,
            tensor.width - 2,
            tensor.cell_size - 2,
            **style,
        )
    end = start + drawn_rows * tensor.cell_size
    x = card.exit + 3
    card.canvas.path(f"M{x:g} {y:g}h6V{end:g}h-6", stroke=theme.ERROR, stroke_width=2)
    label = f"{format_count(missing_rows, 'row')} short"
    card.draw_text(0, end + 13, [Span(label, theme.ERROR, bold=True)], 11)
    size_label = [Span(f"k = {window.size}", theme.ERROR, bold=True)]
    card.draw_text(x + 11 + measure_text_width(size_label, 12) / 2, end - 6, size_label, 12)
