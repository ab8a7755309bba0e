"""One feature map in a padded batch, pooled with and without a mask."""

from collections.abc import Sequence

import numpy as np

from ..kit import theme
from ..kit.picture import Picture
from ..kit.svg import Canvas
from ..kit.typography import Span, style_symbols, truncate_text
from .grid import draw_grid, draw_outline, format_cell_value

LEFT, CELL_WIDTH, ROW_HEIGHT = 150, 56, 32


def draw_pooling(
    words: Sequence[str],
    values: np.ndarray,
    masked: np.ndarray,
    unmasked: np.ndarray,
    kind: str,
    width: int = theme.WIDTH,
) -> Picture:
    """Draw the feature map `values` over `words`, in which "" is padding, and both poolings."""
    k = len(words) - len(values) + 1
    is_narrow = theme.is_narrow(width)  # then each label is above its row
    left, cell_width = (
        (8, min((width - 16) / len(words), CELL_WIDTH)) if is_narrow else (LEFT, CELL_WIDTH)
    )
    size = min(14, round(cell_width / 2.7))
    valid_count, shift = sum(map(bool, words)) - k + 1, (k - 1) * cell_width / 2
    canvas, scale = Canvas(), max(values.max(), 1)

    def draw_row_label(y: float, title: str, shape: str) -> None:
        if is_narrow:
            canvas.text(8, y - 6, [Span(f"{title} ", bold=True), *style_symbols(shape)])
        else:
            canvas.text(20, y + 13, title, 15, bold=True)
            canvas.text(20, y + 32, style_symbols(shape), 14)

    if is_narrow:
        draw_row_label(22, "Sentence and feature map", f"L = {len(words)}, W_{k} = {len(values)}")
    else:
        draw_row_label(22, "Sentence", f"L = {len(words)}")
        draw_row_label(88, "Feature map", f"W_{k} = {len(values)}")
    for column, word in enumerate(words):
        x, fill = left + column * cell_width, theme.PANEL if word else theme.BACKGROUND
        dashes = None if word else "3 3"
        canvas.rect(
            x + 2,
            22,
            cell_width - 4,
            ROW_HEIGHT,
            fill=fill,
            stroke=theme.CONNECTOR,
            stroke_dasharray=dashes,
        )
        label = truncate_text(word or "pad", cell_width + 6, size)
        text_color = None if word else theme.MUTED
        canvas.text(x + cell_width / 2, 43, label, size, anchor="middle", fill=text_color)

    for window, kernel_row in np.ndindex(len(values), k):
        x = left + (window + 0.5) * cell_width
        canvas.line(x + kernel_row * cell_width, 54, x + shift, 88)
    feature_map = canvas.group(left + shift, 88)
    draw_grid(feature_map, values[None], cell_width, ROW_HEIGHT, scale, size + 2)
    draw_outline(feature_map, 0, 0, valid_count * cell_width, ROW_HEIGHT)
    valid_label = "the sentence’s own windows" if valid_count * cell_width > 160 else "its own"
    feature_map.text(valid_count * cell_width / 2, 52, valid_label, 14, anchor="middle")
    if padded_count := len(values) - valid_count:
        box = valid_count * cell_width + 3, 0, padded_count * cell_width - 3, ROW_HEIGHT
        draw_outline(feature_map, *box, color=theme.ERROR, stroke_dasharray="5 3")
        note = "windows that touch padding" if padded_count * cell_width > 200 else "padded"
        feature_map.text(
            (valid_count + padded_count / 2) * cell_width,
            52,
            note,
            14,
            anchor="middle",
            fill=theme.ERROR,
        )

    kind_label = "1-max (max-over-time)" if kind == "1-max" else kind
    is_equal = np.array_equal(masked, unmasked)
    results = [
        ("Masked", masked, "what the sentence gives alone"),
        ("Unmasked", unmasked, "the same, this time" if is_equal else "changed by the padding"),
    ]
    map_text = ", ".join(map(format_cell_value, values))
    lines = [f"Feature map: {map_text}; the first {valid_count} touch no padding"]
    for y, (title, pooled, comment) in zip(
        (176, 258) if is_narrow else (168, 224), results, strict=True
    ):
        shape = f"(N, F, {len(pooled)}, 1)"
        draw_row_label(y, title, shape)
        draw_grid(
            canvas.group(left + shift, y), pooled[None], cell_width, ROW_HEIGHT, scale, size + 2
        )
        text_color = theme.ERROR if pooled is unmasked and not is_equal else None
        x, baseline = (
            (8, y + 49) if is_narrow else (left + shift + len(pooled) * cell_width + 14, y + 21)
        )
        canvas.text(
            x, baseline, f"{kind_label}: {comment}", 13 if is_narrow else 15, fill=text_color
        )
        lines.append(
            f"{title} {kind}, {shape}: {', '.join(map(format_cell_value, pooled))}, {comment}"
        )
    return canvas.to_picture(width, 320 if is_narrow else 278, "\n".join(lines))
