"""One filter at one position on a sentence matrix, with all of its arithmetic."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kit import theme
from ..kit.picture import Picture
from ..kit.svg import Canvas
from ..kit.typography import style_symbols, truncate_text
from .grid import draw_grid, draw_outline, format_cell_value

ROW_HEIGHT, TOP = 28, 62


class Layout(NamedTuple):
    """The width of a cell, and the left side of each grid."""

    cell_width: int
    matrix: int
    kernel: int
    products: int
    sums: int
    activations: int


LAYOUT = Layout(34, 76, 286, 496, 746, 826)
NARROW_LAYOUT = Layout(28, 64, 36, 206, 238, 308)  # the kernel and products are below the others


def draw_window(
    words: Sequence[str],
    matrix: np.ndarray,
    kernel: np.ndarray,
    bias: float,
    position: int,
    formula: str,
    width: int = theme.WIDTH,
) -> Picture:
    """Draw `kernel` applied to `matrix` at `position`, above `formula`, which gives W_k.

    `words` and `matrix` include any padding, as "" and zeros.
    """
    k, D = kernel.shape
    products = np.stack([matrix[i : i + k] * kernel for i in range(len(matrix) - k + 1)])
    sums = products.sum((1, 2)) + bias  # (W_k,)
    is_narrow = theme.is_narrow(width)
    canvas, layout = Canvas(), NARROW_LAYOUT if is_narrow else LAYOUT
    body, bottom = canvas.group(0, TOP), TOP + len(matrix) * ROW_HEIGHT
    cell, grid_size = (layout.cell_width, ROW_HEIGHT), (D * layout.cell_width, k * ROW_HEIGHT)

    for row, word in enumerate(words):
        style = {"bold": position <= row < position + k, "fill": None if word else theme.MUTED}
        label = truncate_text(word or "(pad)", 62, 14, bold=True)
        body.text(layout.matrix - 9, row * ROW_HEIGHT + 19, label, 14, anchor="end", **style)
    shape = f"(L, D) = {(sum(map(bool, words)), D)}"
    _draw_heading(body, layout.matrix + grid_size[0] / 2, "Sentence", shape)
    draw_grid(body.group(layout.matrix), matrix, *cell, scale=4)
    draw_outline(body, layout.matrix, position * ROW_HEIGHT, *grid_size)

    headings = canvas.group(0, bottom + TOP) if is_narrow else body
    window = headings if is_narrow else body.group(0, position * ROW_HEIGHT)
    for x, values, heading, sign in (
        (layout.kernel, kernel, ("Filter", f"(k, D) = {(k, D)}"), "×"),
        (layout.products, products[position], ("Products", "cell by cell"), "="),
    ):
        _draw_heading(headings, x + grid_size[0] / 2, *heading)
        draw_grid(window.group(x), values, *cell, scale=4)
        window.text(x - (15 if is_narrow else 20), grid_size[1] / 2 + 7, sign, 20, anchor="middle")
    draw_outline(window, layout.kernel, 0, *grid_size, color=theme.AXIS_COLORS["F"])

    for x, values, heading in (
        (layout.sums, sums, ("Sum + bias", f"W_{k} = {len(sums)}")),
        (layout.activations, sums.clip(0), ("ReLU", "max(0, ·)")),
    ):
        _draw_heading(body, x + 20 - 8 * (is_narrow and values is sums), *heading)
        column = body.group(x, (k - 1) * ROW_HEIGHT / 2)  # each sum is centered on its window
        draw_grid(column, values[:, None], 40, ROW_HEIGHT, scale=max(abs(sums).max(), 4))
        draw_outline(column, 0, position * ROW_HEIGHT, 40, ROW_HEIGHT)
        column.text(-15 if is_narrow else -20, position * ROW_HEIGHT + 21, "→", 20, anchor="middle")

    terms = [
        f"({format_cell_value(v)})" if v < 0 else format_cell_value(v)
        for v in [*products[position].sum(1), bias]
    ]
    phrase = " ".join(word or "(pad)" for word in words[position : position + k])
    arithmetic = (
        f"“{phrase}”: row sums {' + '.join(terms[:-1])}, plus bias {terms[-1]}, "
        f"give {format_cell_value(sums[position])}"
    )
    left, size, y = (
        (10, 13, bottom + TOP + grid_size[1]) if is_narrow else (layout.matrix, 16, bottom)
    )
    y = round(canvas.paragraph(left, y + 32, arithmetic, width - 10, size))
    formula += " window" if len(sums) == 1 else " windows"
    canvas.text(left, y + 26, style_symbols(formula), size)
    text = (
        f"{arithmetic}\n{formula}\nFeature map: {', '.join(map(format_cell_value, sums.clip(0)))}"
    )
    return canvas.to_picture(width, y + 44, text)


def _draw_heading(canvas: Canvas, x: float, title: str, shape: str) -> None:
    canvas.text(x, 26 - TOP, title, 15, anchor="middle", bold=True)
    canvas.text(x, 47 - TOP, style_symbols(shape), 14, anchor="middle")
