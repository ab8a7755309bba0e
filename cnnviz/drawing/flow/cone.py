"""The receptive field diagram: one row of cells per layer, above the input tokens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...dimensions.flow import Flow, Step
from ...dimensions.receptive import ReceptiveField
from ..kit import theme
from ..kit.notice import draw_message
from ..kit.picture import Picture
from ..kit.svg import Canvas
from ..kit.typography import format_count, measure_text_width, truncate_text
from .text import format_step_name

LEFT, RIGHT_MARGIN, TOP = 190, 125, 62  # of the cells; on a narrow page the labels are above them
HIGHLIGHT_STYLE = {"fill": theme.HIGHLIGHT, "stroke": theme.FOREGROUND}


@dataclass(frozen=True)
class LayerRow:
    step: Step
    reads: ReceptiveField
    xs: list[float]
    source_row: int = 0  # index of its input row
    left_padding: int = 0  # padding positions prepended to the input row


def draw_cone(flow: Flow, words: Sequence[str], width: int = theme.WIDTH) -> Picture:
    """Highlight the receptive field of the last layer's middle cell, and of any cell on hover."""
    if flow.problems or not flow.steps[0].reads:
        return draw_message(
            " ".join(problem.message for problem in flow.problems), "This does not run", width=width
        )
    is_narrow = theme.is_narrow(width)
    bounds = (40, width - 14) if is_narrow else (LEFT, width - RIGHT_MARGIN)
    rows, canvas = _build_rows(flow, flow.steps[0].reads, bounds), Canvas()
    word_width = (bounds[1] - bounds[0]) / len(words)
    gap, cell_size = (
        min(64, max(330 // len(rows), 40 if is_narrow else 30)),
        min(word_width - 3, 16),
    )
    ys = [TOP + gap * row_index for row_index in reversed(range(len(rows)))]
    edges, center_cell = canvas.group(), len(rows[-1].xs) // 2
    highlighted: list[set[int]] = [*(set() for _ in rows[1:]), {center_cell}]
    for row_index, row in reversed(list(enumerate(rows))[1:]):
        assert row.step.window
        pairs = [
            (position, source - row.left_padding)
            for position in highlighted[row_index]
            for source in row.step.window.rows(position)
        ]
        pairs = [
            (position, source)
            for position, source in pairs
            if 0 <= source < len(rows[row.source_row].xs)
        ]
        highlighted[row.source_row] |= {source for _, source in pairs}
        xs, y = rows[row.source_row].xs, ys[row.source_row]
        lines = "".join(
            f"M{row.xs[position]:.1f} {ys[row_index]}L{xs[source]:.1f} {y}"
            for position, source in pairs
        )
        edges.path(lines, stroke=theme.AXIS_COLORS["L"], stroke_opacity=0.55)
    # The traced field is exact, even past a branch or a residual.
    highlighted[0] = set(rows[-1].reads.words(center_cell))

    def format_squares(row_index: int, positions: Sequence[int]) -> str:
        square = f"h{cell_size:g}v{cell_size:g}h-{cell_size:g}z"
        corners = (rows[row_index].xs[position] - cell_size / 2 for position in positions)
        return "".join(f"M{x:.1f} {ys[row_index] - cell_size / 2:.1f}{square}" for x in corners)

    text_lines = []
    for row_index, (row, y) in enumerate(zip(rows, ys, strict=True)):
        canvas.path(
            format_squares(row_index, range(len(row.xs))),
            fill=theme.tint_color(theme.CELL_COLORS["F" if row_index else "L"], 0.6),
        )
        canvas.path(format_squares(row_index, sorted(highlighted[row_index])), **HIGHLIGHT_STYLE)
        name = _format_layer_name(row.step) if row_index else "words"
        spans = f"spans {format_count(row.reads.span, 'word')}"
        baseline = y - 12 if is_narrow else y + 4
        canvas.text(14, baseline, truncate_text(name, LEFT - 20), 13)
        canvas.text(width - 14, baseline, spans, 13, anchor="end", bold=row is rows[-1])
        text_lines.append(f"{name}: {format_count(len(row.xs), 'position')}, each of which {spans}")
    bottom = _draw_words(
        canvas,
        [truncate_text(w, 90) for w in words],
        rows[0].xs,
        ys[0] + cell_size / 2,
        highlighted[0],
        word_width,
    )
    title = f"The top cell reads {len(highlighted[0])} of {format_count(len(words), 'word')}"
    canvas.text(14, 28, title, 16, bold=True)
    if not is_narrow:
        hint = "Point at any cell for its words"
        canvas.text(width - 14, 28, hint, 12, anchor="end", fill=theme.MUTED)
    for row_index, row in list(enumerate(rows))[1:]:
        for position, x in enumerate(row.xs):
            layer = canvas.add_hover(x - cell_size / 2 - 1, ys[row_index] - 12, cell_size + 2, 24)
            tokens = row.reads.words(position)
            if tokens:
                left = rows[0].xs[tokens[0]] - cell_size / 2
                right = rows[0].xs[tokens[-1]] + cell_size / 2
                cone = f"M{x:.1f} {ys[row_index]}L{left:.1f} {ys[0] - cell_size / 2:g}H{right:.1f}z"
                layer.path(cone, fill=theme.AXIS_COLORS["C"], fill_opacity=0.18)
            layer.path(
                format_squares(row_index, [position]) + format_squares(0, tokens),
                fill=theme.AXIS_COLORS["C"],
            )
    phrase = " ".join(words[position] for position in sorted(highlighted[0]))
    return canvas.to_picture(width, bottom + 14, "\n".join([f"{title}: {phrase}", *text_lines]))


def _build_rows(flow: Flow, sentence: ReceptiveField, bounds: tuple[int, int]) -> list[LayerRow]:
    """Return the input row and one row per convolution and pool, except a final global pool."""
    rows = [
        LayerRow(flow.steps[0], sentence, _compute_cell_centers(len(sentence), math.inf, bounds))
    ]
    nearest_rows = [0]  # for each step, the last row among its ancestors
    convolution_ancestors: set[int] = set()  # the convolutions included
    for index, step in reversed(list(enumerate(flow.steps))):
        if index in convolution_ancestors or (step.window and step.weights):
            convolution_ancestors |= {index, *step.inputs}
    for index, step in list(enumerate(flow.steps))[1:]:
        source_row = max((nearest_rows[i] for i in step.inputs), default=0)
        input_field = flow.steps[step.inputs[0]].reads if step.inputs else None
        if (
            step.window
            and step.reads
            and input_field
            and (index in convolution_ancestors or len(step.reads) > 1)
        ):
            xs, count = rows[source_row].xs, len(step.reads)
            pitch = (xs[-1] - xs[0]) / max(len(xs) - 1, 1) * step.window.stride or math.inf
            left_padding = _count_left_padding(input_field) - _count_left_padding(
                rows[source_row].reads
            )
            rows.append(
                LayerRow(
                    step,
                    step.reads,
                    _compute_cell_centers(count, pitch, bounds),
                    source_row,
                    left_padding,
                )
            )
            source_row = len(rows) - 1
        nearest_rows.append(source_row)
    return rows


def _compute_cell_centers(count: int, pitch: float, bounds: tuple[int, int]) -> list[float]:
    pitch = min(pitch, (bounds[1] - bounds[0]) / count)
    return [sum(bounds) / 2 + pitch * (n - (count - 1) / 2) for n in range(count)]


def _count_left_padding(reads: ReceptiveField) -> int:
    return next((n for n in range(len(reads)) if reads.words(n)), 0)


def _format_layer_name(step: Step) -> str:
    assert step.window
    name = format_step_name(step) if step.weights else f"{step.name} of {step.window.size}"
    return name + f", dilation {step.window.dilation}" * (step.window.span > step.window.size)


def _draw_words(
    canvas: Canvas,
    words: list[str],
    xs: list[float],
    y: float,
    highlighted: set[int],
    word_width: float,
) -> float:
    """Draw `words` horizontally if they fit, and otherwise rotated. Return their bottom."""
    max_width = max(measure_text_width(word, 13) for word in words)
    is_horizontal = max_width <= word_width + 3
    for index, (word, x) in enumerate(zip(words, xs, strict=True)):
        rotation = None if is_horizontal else f"rotate(-50 {x:.1f} {y + 12:g})"
        style: dict[str, Any] = {
            "fill": theme.FOREGROUND if index in highlighted else theme.MUTED,
            "transform": rotation,
        }
        canvas.text(
            x,
            y + 16,
            word,
            13,
            anchor="middle" if is_horizontal else "end",
            bold=index in highlighted,
            **style,
        )
    return y + 20 + (0 if is_horizontal else 0.8 * max_width)
