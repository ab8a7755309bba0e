"""The concatenated features, and their logit contributions."""

import numpy as np

from ..kit import theme
from ..kit.svg import Canvas
from ..kit.typography import truncate_text
from .labels import draw_label, highlight_tokens
from .maps import POOLED_WIDTH, FilterRow, draw_cell_value, quote_window
from .view import LEFT, SentenceView
from .words import (
    CLASS_COLORS,
    draw_heatmap,
    draw_stage_label,
    format_value,
    normalize_values,
)

MAX_BAR_LENGTH = 58
MAX_BARS = 300  # above this, adjacent features share a bar


def draw_features(
    canvas: Canvas,
    view: SentenceView,
    rows: list[FilterRow],
    top: float,
    bottom: float,
) -> None:
    """Draw the concatenated feature vector vertically, with a bar for each contribution."""
    explanation = view.explanation
    # Align it with the pooled layers, with a minimum height.
    maps_top, top = top, max(top, min([bottom - 130, *(row.top for row in rows)]))
    starts, values, contributions = _group_features(view)
    step, width = (bottom - top) / len(starts), 36 if view.shows_values else 16
    bounds = np.array([view.features_x]), np.array([view.features_x + width])
    gray = theme.MUTED, theme.MUTED
    draw_heatmap(canvas, bounds, top, step, values[:, None], gray, gap=1.0 * (step > 6))
    canvas.rect(view.features_x, top, width, bottom - top, fill="none", stroke=theme.CONNECTOR)

    lengths = normalize_values(contributions) * MAX_BAR_LENGTH
    centers = top + (np.arange(len(starts)) + 0.5) * step
    _draw_bars(canvas, view.bars_x, centers, lengths, step)
    canvas.line(view.bars_x, top, view.bars_x, bottom)
    if view.shows_values:
        for y, value, contribution in zip(
            centers, explanation.features, contributions, strict=True
        ):
            draw_cell_value(canvas, view.features_x, view.features_x + width, y, value)
            anchor, x = ("end", view.bars_x - 6) if contribution >= 0 else (None, view.bars_x + 6)
            canvas.text(x, y + 4.5, format_value(contribution, sign=True), anchor=anchor)

    for row in rows:
        bar = np.searchsorted(starts, view.get_top_feature(row.filter_index), "right") - 1
        y, end = row.top + row.height / 2, centers[bar]
        connector = (
            f"M{view.pooled_x + POOLED_WIDTH} {y:.1f}c15 0 15 {end - y:.1f} 30 {end - y:.1f}"
        )
        canvas.path(connector, stroke=theme.CONNECTOR)
        if not view.shows_values and contributions[bar]:
            canvas.add_element(
                "circle",
                cx=view.bars_x + lengths[bar],
                cy=end,
                r=2.6,
                fill=CLASS_COLORS[int(contributions[bar] < 0)],
            )
        extension = f"M{view.features_x + width} {end:.1f}H{view.bars_x + lengths[bar]:.1f}"
        outline = connector + extension * (not view.shows_values)
        canvas.defer_layer(_add_filter_hover, view, row, outline, maps_top)
    _draw_headings(canvas, view, top)


def _add_filter_hover(
    hover_layer: Canvas, view: SentenceView, row: FilterRow, connector: str, top: float
) -> None:
    explanation, feature = view.explanation, view.get_top_feature(row.filter_index)
    caption = describe_filter(view, row.filter_index)
    for x, width in ((LEFT - 26, 26), (view.pooled_x - 12, POOLED_WIDTH + 24)):
        highlight = hover_layer.add_hover(x, row.top, width, row.height)
        if explanation.features[feature]:
            positions = explanation.get_positions(
                explanation.index.locate(row.filter_index)[0], explanation.winners[feature]
            )
            highlight_tokens(highlight, view, positions, top - 9)
        span = view.pooled_x + POOLED_WIDTH - LEFT + 26
        highlight.rect(
            LEFT - 26, row.top, span, row.height, rx=3, fill="none", stroke=theme.FOREGROUND
        )
        highlight.path(connector, stroke=theme.FOREGROUND, stroke_width=1.5)
        highlight.add_caption(x + width / 2, row.top, caption, view.width)


def describe_filter(view: SentenceView, filter_index: int) -> str:
    feature = view.get_top_feature(filter_index)
    contribution = view.filter_contributions[filter_index]
    if not view.explanation.features[feature]:
        return f"Filter {filter_index} is inactive: no window activates it."
    return (
        f"Filter {filter_index} gives {format_value(view.explanation.features[feature])} at "
        f"{quote_window(truncate_text(view.explanation.window(feature), 520))}, "
        f"and contributes {format_value(abs(contribution))} "
        f"to {view.direction_labels[int(contribution >= 0)]}."
    )


def _draw_headings(canvas: Canvas, view: SentenceView, top: float) -> None:
    explanation, (x, y) = view.explanation, (view.pooled_x + 6, top - 92)
    count = len(explanation.features)
    slot_count = int(np.bincount(explanation.filters + 1)[1:].max(initial=1))
    title = "Average pooling" if explanation.averaged else "Max-over-time pooling"
    if not view.is_builtin:
        canvas.text(x, y + 30, title, 12.5, bold=True)
    else:
        filters = len(explanation.maps[0])
        draw_stage_label(
            canvas, x, y, title, f"(N, F, {slot_count}, 1)", (1, filters, slot_count, 1)
        )
    canvas.line(view.pooled_x + 20, y + 37, view.pooled_x + 20, top - 3, stroke=theme.BORDER)
    draw_stage_label(
        canvas, view.features_x - 36, top - 40, "Concatenated", _format_shape(view), (1, count)
    )
    x = view.bars_x + 10
    canvas.text(x, top - 40, "Logit", 12.5, bold=True, anchor="middle")
    canvas.text(x, top - 25, "contributions", 12.5, bold=True, anchor="middle")
    canvas.text(x, top - 10, "value × weight", 11, anchor="middle", fill=theme.MUTED)


def draw_feature_row(canvas: Canvas, view: SentenceView, top: float) -> float:
    """Draw the same vector and bars horizontally, for a narrow page. Return the bottom."""
    features, left = view.explanation.features, view.grid_left
    top = draw_label(canvas, view, top, 0, "Concatenated", _format_shape(view), (1, len(features)))
    starts, values, contributions = _group_features(view)
    edges = np.linspace(left, view.grid_right, len(starts) + 1)
    step = edges[1] - edges[0]
    gray = theme.MUTED, theme.MUTED
    draw_heatmap(canvas, (edges[:-1], edges[1:]), top, 14, values[None], gray, 1.0 * (step > 6))
    canvas.text(14, top + 33, "Logit contributions: value × weight", 12, bold=True)
    # The vertical bars of `draw_features`, turned by a quarter.
    bars = canvas.group(transform=f"translate(0 {top + 66:g}) rotate(-90)")
    _draw_bars(bars, 0, edges[:-1] + step / 2, normalize_values(contributions) * 26, step)
    bars.line(0, left, 0, view.grid_right)
    return top + 92


def _group_features(view: SentenceView) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each bar's first feature, its largest value from 0 to 1, and its contribution."""
    features = view.explanation.features
    starts = np.linspace(0, len(features), min(len(features), MAX_BARS), endpoint=False).astype(int)
    values = normalize_values(np.maximum.reduceat(abs(features), starts))
    return starts, values, np.add.reduceat(view.contributions, starts)


def _draw_bars(
    canvas: Canvas, x: float, centers: np.ndarray, lengths: np.ndarray, step: float
) -> None:
    thickness = min(step * 0.6, 16) if step > 3 else step
    for color, mask in zip(CLASS_COLORS, (lengths > 0.1, lengths < -0.1), strict=True):
        bars = zip(centers[mask].tolist(), lengths[mask].tolist(), strict=True)
        path = "".join(f"M{x} {y:.1f}h{length:.1f}" for y, length in bars)
        canvas.path(path, stroke=theme.tint_color(color, 0.75), stroke_width=thickness)


def _format_shape(view: SentenceView) -> str:
    """Return the concatenated vector's shape in symbols, such as (N, 3F)."""
    count = len(view.explanation.features)
    if not view.is_builtin:
        return f"(N, {count})"
    multiple = count // len(view.explanation.maps[0])
    return f"(N, {multiple}F)" if multiple > 1 else "(N, F)"
