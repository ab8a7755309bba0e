"""Draw a matrix as a grid of labeled cells."""

from typing import Any

import numpy as np

from ..kit import theme
from ..kit.svg import Canvas


def format_cell_value(value: float) -> str:
    return f"{round(float(value), 1) + 0:g}".replace("-", "−")


def draw_grid(
    canvas: Canvas, values: np.ndarray, width: float, height: float, scale: float, size: float = 14
) -> None:
    """Draw `values` at the canvas's origin. A value of ±`scale` gets the strongest color."""
    for (row, column), value in np.ndenumerate(values):
        x, y = column * width, row * height
        canvas.rect(
            x, y, width, height, fill=theme.get_diverging_color(value / scale), stroke=theme.BORDER
        )
        text_color = theme.FOREGROUND if value else theme.MUTED
        center = x + width / 2, y + height / 2 + 0.35 * size
        canvas.text(*center, format_cell_value(value), size, anchor="middle", fill=text_color)


def draw_outline(canvas: Canvas, *box: float, color: str = theme.FOREGROUND, **style: Any) -> None:
    canvas.rect(*box, **{"rx": 3, "fill": "none", "stroke": color, "stroke_width": 2.5, **style})
