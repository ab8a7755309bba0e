"""A compact heat map of a CNN's feature maps: its strongest filters, one row each."""

from collections import defaultdict

import numpy as np

from ..kit import theme
from ..kit.svg import Box, Canvas
from ..kit.typography import format_count, truncate_text
from ..sentence.activations import LABEL_X, HeatMap, TokenBounds
from ..sentence.view import SentenceView
from ..sentence.words import VALUE_COLORS, draw_heatmap, normalize_values

ROW_HEIGHT = 12


def draw_top_filters(canvas: Canvas, view: SentenceView, bounds: TokenBounds) -> HeatMap:
    """Draw the visible filters of `view`, each cell under the center of its window."""
    explanation, y = view.explanation, 0
    readers: dict[int, list[Box]] = defaultdict(list)
    # Token p covers the interval from p to p + 1. The gaps between tokens have no extent there.
    knots = np.ravel([bounds.positions + 1e-6, bounds.positions + 1 - 1e-6], "F")
    knot_xs = np.ravel([bounds.lefts, bounds.rights], "F")
    for layer in view.visible_layers if len(knots) else ():
        filters, (centers, stride) = view.visible_filters[layer], view.cell_centers[layer]
        windows = np.flatnonzero((centers > knots[0]) & (centers < knots[-1]))
        lefts, rights = (
            np.interp(centers[windows] + side * (stride / 2 - 1e-5), knots, knot_xs)
            for side in (-1, 1)
        )
        values = explanation.maps[layer][explanation.index.locate(filters)[1]]
        shades = normalize_values(values)[:, windows]
        draw_heatmap(canvas, (lefts, rights), y, ROW_HEIGHT, shades, VALUE_COLORS)

        height, details = ROW_HEIGHT * len(filters), explanation.index.layers[layer]
        name = truncate_text(details.name, 90, 10) or f"k = {details.positions.shape[1]}"
        canvas.text(LABEL_X - 26, y + height / 2 + 3.5, name, 10, anchor="end")
        for row, filter_index in enumerate(filters.tolist()):
            baseline, color = y + row * ROW_HEIGHT + 9.5, theme.AXIS_COLORS["F"]
            canvas.text(LABEL_X, baseline, str(filter_index), 9, anchor="end", fill=color)
        for window, left, right in zip(windows.tolist(), lefts, rights, strict=True):
            for position in explanation.get_positions(layer, window):
                readers[position].append((left, y, right - left, height))
        y += height + 2
    drawn_count = sum(map(len, view.visible_filters))
    description = f"Feature maps: {drawn_count} of {format_count(len(explanation.index), 'filter')}"
    return HeatMap(description, y, readers)
