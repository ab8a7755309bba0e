"""Hidden states and attention weights, as heat maps under their tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...interpret.positions import split_into_runs
from ..kit.svg import Box, Canvas
from ..kit.typography import format_count, truncate_text
from .view import LEFT
from .words import VALUE_COLORS, draw_heatmap, format_value, normalize_values

if TYPE_CHECKING:
    from ...interpret.explanation import Explanation

LABEL_X = LEFT - 5  # where row labels end
MAX_UNITS, HIDDEN_STATES_HEIGHT = 24, 60
MIN_QUERY_HEIGHT, MAX_QUERY_HEIGHT, ATTENTION_HEIGHT = 10, 16, 150


@dataclass(frozen=True, eq=False)
class TokenBounds:
    """The left and right x of the visible tokens of one explanation."""

    positions: np.ndarray  # ascending indices in `tokens`; those out of range are special tokens
    lefts: np.ndarray
    rights: np.ndarray

    def select_rows(self, edge: int, length: int) -> tuple[np.ndarray, "TokenBounds"]:
        """Return the rows of a tensor of `length` positions that are visible, and their bounds."""
        mask = (self.positions >= -edge) & (self.positions < length - edge)
        selected = TokenBounds(self.positions[mask], self.lefts[mask], self.rights[mask])
        return selected.positions + edge, selected


@dataclass(frozen=True)
class HeatMap:
    """A drawn tensor: its description, and the boxes of the cells that read each token."""

    description: str
    height: float
    readers: dict[int, list[Box]]  # by token position


def _draw_hidden_states(
    canvas: Canvas,
    explanation: "Explanation",
    layer: int,
    bounds: TokenBounds,
    directions: Sequence[str],
) -> HeatMap:
    """Draw evenly spaced units of a recurrent layer, one column per token."""
    layer = min(layer, len(explanation.hidden_states) - 1)
    states = explanation.hidden_states[layer]  # (L, H)
    rows, bounds = bounds.select_rows(explanation.edge, len(states))
    unit_count = min(states.shape[1], MAX_UNITS)
    units = np.linspace(0, states.shape[1] - 1, unit_count).round().astype(int)
    values = normalize_values(states)[rows][:, units].T
    gap = 0.8  # between columns only, since rows are thin
    columns = bounds.lefts + gap, bounds.rights - gap
    draw_heatmap(canvas, columns, 0, HIDDEN_STATES_HEIGHT / unit_count, values, VALUE_COLORS, 0)

    height = HIDDEN_STATES_HEIGHT / len(directions)
    for index, direction in enumerate(directions):
        canvas.text(LABEL_X, (index + 0.5) * height + 4, direction, 10, anchor="end")
    readers: dict[int, list[Box]] = {}
    for position, left, right in zip(bounds.positions, bounds.lefts, bounds.rights, strict=True):
        forward = left, 0, bounds.rights[-1] - left, height
        backward = bounds.lefts[0], height, right - bounds.lefts[0], height
        readers[int(position)] = [forward, backward][: len(directions)]
    description = (
        f"Hidden states of layer {layer}: (L, hidden size) = {states.shape}, "
        f"{format_count(unit_count, 'unit')} drawn"
    )
    return HeatMap(description, HIDDEN_STATES_HEIGHT, readers)


def _draw_attention(
    canvas: Canvas,
    explanation: "Explanation",
    layer: int,
    head: int | None,
    bounds: TokenBounds,
) -> HeatMap:
    """Draw one head's weights, or with `head=None` the mean: queries as rows, keys as columns."""
    layer = min(layer, len(explanation.attention) - 1)
    heads = explanation.attention[layer]  # (heads, queries, keys)
    head = None if head is None else min(head, len(heads) - 1)
    weights = heads.mean(0) if head is None else heads[head]
    rows, bounds = bounds.select_rows(explanation.edge, len(weights))
    visible = weights[rows][:, rows]
    height = min(max(ATTENTION_HEIGHT // max(len(rows), 1), MIN_QUERY_HEIGHT), MAX_QUERY_HEIGHT)
    columns = bounds.lefts, bounds.rights
    draw_heatmap(canvas, columns, 0, height, normalize_values(visible), VALUE_COLORS)

    for row, position in enumerate(bounds.positions.tolist()):
        is_token = 0 <= position < len(explanation.tokens)
        label = truncate_text(explanation.tokens[position], 100, 10) if is_token else "(special)"
        canvas.text(LABEL_X, (row + 0.5) * height + 3.5, label, 10, anchor="end")
    readers: dict[int, list[Box]] = {}
    for position, left, right, column in zip(bounds.positions, *columns, visible.T, strict=True):
        runs = split_into_runs(np.flatnonzero(column).tolist())  # a mask gives exactly 0
        readers[int(position)] = [
            (left, run.start * height, right - left, len(run) * height) for run in runs
        ]
    selection = f"mean of {format_count(len(heads), 'head')}" if head is None else f"head {head}"
    description = (
        f"Attention of layer {layer}, {selection}: each row attends to the columns, "
        f"maximum {format_value(visible.max(initial=0))}"
    )
    return HeatMap(description, height * len(rows), readers)


def draw_sequence_layers(
    explanation: "Explanation",
    bounds: TokenBounds,
    layer: int,
    head: int | None,
    directions: Sequence[str] = ("",),
) -> Iterator[tuple[Canvas, HeatMap]]:
    """Draw the hidden states and the attention, if the model has them, each on a new canvas.

    A model with fewer layers than `layer`, or fewer heads than `head`, shows its last one.
    `directions` labels the equal parts of the hidden states: forward, then any backward one.
    """
    if explanation.hidden_states:
        canvas = Canvas()
        yield canvas, _draw_hidden_states(canvas, explanation, layer, bounds, directions)
    if explanation.attention:
        canvas = Canvas()
        yield canvas, _draw_attention(canvas, explanation, layer, head, bounds)
