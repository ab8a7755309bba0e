"""The feature maps under their tokens, and their pooled values."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from ..kit import theme
from ..kit.svg import Canvas
from ..kit.typography import Span, format_count, truncate_text
from .labels import draw_label, highlight_tokens
from .view import SentenceView, get_token_name
from .words import VALUE_COLORS, draw_heatmap, draw_stage_label, format_value, normalize_values

POOLED_WIDTH = 40
LAYER_GAP = 12


class FilterRow(NamedTuple):
    """The vertical position of one filter's feature map."""

    filter_index: int
    top: float
    height: float


def draw_feature_maps(
    canvas: Canvas, view: SentenceView, top: float
) -> tuple[list[FilterRow], float]:
    """Draw each layer from `top` down. Return the rows of the pooled filters, and the bottom."""
    explanation, pooled_rows, y = view.explanation, [], top
    maps = [
        explanation.maps[n][explanation.index.locate(filter_indices)[1]]
        for n, filter_indices in enumerate(view.visible_filters)
    ]
    pooled = [view.is_pooled(layer) for layer in range(len(maps))]
    max_value = max([abs(values).max(initial=0) for values in compress(maps, pooled)] + [1e-6])
    signs = np.where(
        view.sum_by_filter(explanation.margin_weights[:, view.positive_class]) < 0, -1, 1
    )
    for layer, (filter_indices, values) in enumerate(zip(view.visible_filters, maps, strict=True)):
        if not len(filter_indices):
            continue
        min_height = 48 if view.is_builtin else 32  # of the label beside the maps
        height = 24 if view.shows_values else max(min_height / len(filter_indices), 16)
        y = _draw_layer_label(canvas, view, layer, y, pooled[layer])
        windows, bounds = _get_visible_windows(view, layer)
        if pooled[layer]:
            draw_heatmap(
                canvas,
                bounds,
                y,
                height,
                (values * signs[filter_indices, None] / max_value)[:, windows],
            )
        else:
            draw_heatmap(
                canvas, bounds, y, height, normalize_values(values)[:, windows], VALUE_COLORS
            )
        rows = [
            FilterRow(filter_index, y + n * height, height)
            for n, filter_index in enumerate(filter_indices.tolist())
        ]
        for row in rows:
            _draw_filter(canvas, view, row, windows, bounds)
            if len(view.get_features(row.filter_index)):
                _draw_pooled_value(canvas, view, row, signs[row.filter_index] / max_value)
                pooled_rows.append(row)
        bottom = y + len(filter_indices) * height
        if pooled[layer] and len(filter_indices) < len(explanation.maps[layer]):
            _draw_remaining_filters(canvas, view, layer, bottom + 3, windows, bounds)
            bottom += 17
        canvas.defer_layer(_add_cell_hovers, view, layer, rows, top)
        y = max(bottom, y + min_height - 2) + LAYER_GAP
    return pooled_rows, y - LAYER_GAP


def _add_cell_hovers(
    hover_layer: Canvas, view: SentenceView, layer: int, rows: list[FilterRow], maps_top: float
) -> None:
    """Make each cell of `rows` show its value, and highlight its window's tokens, on hover."""
    explanation = view.explanation
    windows, bounds = _get_visible_windows(view, layer)
    layer_rows = explanation.index.locate(view.visible_filters[layer])[1]
    for window, left, right in zip(*(array.tolist() for array in (windows, *bounds)), strict=True):
        words = quote_window(explanation.words(layer, window))
        values = explanation.maps[layer][layer_rows, window].tolist()
        captions = [
            f"Filter {row.filter_index} gives {format_value(value)} at {words}."
            for row, value in zip(rows, values, strict=True)
        ]
        box = left, rows[0].top, right - left, len(rows) * rows[0].height
        highlight = hover_layer.add_hover_column(box, captions, view.width)
        positions = explanation.get_positions(layer, window)
        highlight_tokens(highlight, view, positions, maps_top - LAYER_GAP + 3)


def quote_window(words: str) -> str:
    return f"“{truncate_text(words, 660)}”" if words else "a window of padding"


def _draw_layer_label(
    canvas: Canvas, view: SentenceView, layer: int, y: float, pooled: bool
) -> float:
    """Draw a layer's name and shape. Return the top of its maps."""
    (filters, window_count) = view.explanation.maps[layer].shape
    name = view.explanation.index.layers[layer].name
    field_size = view.explanation.index.layers[layer].positions.shape[1]
    if not name:
        symbols = f"(N, F, W_{field_size}, 1)"
        shape = 1, filters, window_count, 1
        if view.is_narrow and view.explanation.exact:
            pooling = "mean" if view.explanation.averaged else "max"
            canvas.text(view.pooled_x + POOLED_WIDTH / 2, y + 8, pooling, 12, anchor="middle")
        return draw_label(canvas, view, y, 11, f"Maps, k = {field_size}", symbols, shape)
    note = f" · a cell reads {format_count(field_size, get_token_name(view.explanation))}"
    if not pooled:
        note += ", and has no logit contribution of its own"
    elif view.is_modified_before_pooling(layer):
        note += "; a skip connection or another step changes its value before the output layer"
    title = Span(truncate_text(name, 300, 12.5, bold=True), bold=True)
    canvas.text(14, y + 9, [title, Span(note, theme.MUTED)], 12.5)
    draw_stage_label(canvas, 14, y + 11, "", "(N, F, W)", (1, filters, window_count))
    return y + 15


def _get_visible_windows(
    view: SentenceView, layer: int
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Return the indices of the visible windows, and their cells' (left, right) bounds."""
    positions = view.columns.positions
    centers, stride = view.cell_centers[layer]
    windows = np.flatnonzero((centers > positions.start) & (centers < positions.stop))
    left, right = (
        view.columns.interpolate_x(centers[windows] + side * stride / 2) for side in (-1, 1)
    )
    return windows, (left, right)


def _draw_filter(
    canvas: Canvas,
    view: SentenceView,
    row: FilterRow,
    windows: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
) -> None:
    """Draw a filter's index, a frame around each pooled cell, and the values if they fit."""
    explanation = view.explanation
    center = row.top + row.height / 2
    features = view.get_features(row.filter_index)
    layer, layer_row = explanation.index.locate(row.filter_index)
    canvas.text(
        view.grid_left - 5,
        center + 3.5,
        str(row.filter_index),
        10,
        anchor="end",
        fill=theme.AXIS_COLORS["F"],
    )
    argmax_windows = explanation.winners[features][explanation.features[features] != 0]
    framed = np.isin(windows, argmax_windows) & (not explanation.averaged)
    if framed.any() and len(features) == 1:
        for left, width in view.columns.compute_boxes(
            explanation.get_positions(layer, argmax_windows[0])
        ):
            brace = f"M{left + 1:.1f} {row.top + row.height - 4}v2.5h{width - 2:.1f}v-2.5"
            canvas.path(brace, stroke=theme.MUTED, stroke_width=0.8)
    elif len(argmax_windows) and len(windows) and not np.isin(argmax_windows, windows).any():
        # The maximum is out of view: draw an arrow toward it.
        x, direction = (
            (view.grid_left + 1, 6) if argmax_windows[0] < windows[0] else (view.grid_right - 1, -6)
        )
        canvas.path(f"M{x} {center}l{direction} -4v8z", fill=theme.FOREGROUND)
    for window, left, right, is_framed in zip(windows, *bounds, framed, strict=True):
        if is_framed:
            box = left + 0.7, row.top + 0.7, max(right - left - 1.4, 1), row.height - 1.4
            canvas.rect(*box, rx=2, fill="none", stroke=theme.FOREGROUND, stroke_width=1.3)
        if view.shows_values:
            draw_cell_value(canvas, left, right, center, explanation.maps[layer][layer_row, window])


def _draw_pooled_value(canvas: Canvas, view: SentenceView, row: FilterRow, scale: float) -> None:
    value = view.explanation.features[view.get_top_feature(row.filter_index)]
    center = row.top + row.height / 2
    box = view.pooled_x, row.top + 0.7, POOLED_WIDTH, row.height - 1.4
    canvas.rect(*box, rx=2, fill=theme.get_diverging_color(value * scale), stroke=theme.CONNECTOR)
    canvas.line(view.grid_right + 2, center, view.pooled_x, center, stroke=theme.BORDER)
    draw_cell_value(
        canvas,
        view.pooled_x,
        view.pooled_x + POOLED_WIDTH,
        center,
        value,
        13 if view.shows_values else 11,
    )


def _draw_remaining_filters(
    canvas: Canvas,
    view: SentenceView,
    layer: int,
    top: float,
    windows: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
) -> None:
    """Draw one row with the contributions of the hidden filters, summed by argmax window."""
    explanation = view.explanation
    remaining = np.isin(
        explanation.filters,
        np.setdiff1d(explanation.index.get_filter_range(layer), view.visible_filters[layer]),
    )
    remaining &= explanation.winners >= 0
    contributions = np.bincount(
        explanation.winners[remaining],
        view.contributions[remaining],
        explanation.maps[layer].shape[1],
    )
    draw_heatmap(
        canvas,
        bounds,
        top + 2,
        10,
        normalize_values(contributions, abs(view.filter_contributions).max() + 1e-6)[None, windows],
    )
    remaining_count = len(explanation.maps[layer]) - len(view.visible_filters[layer])
    label = f"+{remaining_count:,}" if view.is_narrow else f"sum of {remaining_count:,} more"
    canvas.text(view.grid_left - 5, top + 11, label, 10, anchor="end", fill=theme.MUTED)


def draw_cell_value(
    canvas: Canvas, left: float, right: float, center_y: float, value: float, size: float = 13
) -> None:
    """Draw `value` in its cell without trailing zeros, unless it would be too small to read."""
    text = format_value(value)
    text = text.rstrip("0").rstrip(".") if "." in text and size > 11 else text
    size = min(size, (right - left - 2) / (0.56 * len(text)))
    if size >= 8:
        text_color = theme.MUTED if text == "0" else None
        canvas.text(
            (left + right) / 2, center_y + size * 0.35, text, size, anchor="middle", fill=text_color
        )
