"""The label of a stage, and the highlight of some tokens, in the sentence diagram."""

import math
from collections.abc import Sequence

from ..kit import theme
from ..kit.svg import Canvas
from ..kit.typography import style_symbols
from .view import SentenceView
from .words import SLANT_DEGREES, SLANTED_TOKEN_HEIGHT, draw_stage_label, style_shape

# The multiply blend mode keeps the text below a highlight dark.
HIGHLIGHT_STYLE = {
    "fill": theme.tint_color(theme.HIGHLIGHT, 0.7),
    "stroke": theme.FOREGROUND,
    "style": "mix-blend-mode:multiply",
}


def draw_label(
    canvas: Canvas,
    view: SentenceView,
    top: float,
    offset: float,
    title: str,
    symbols: str,
    shape: Sequence[int],
) -> float:
    """Label a stage that starts at `top`, and return the top of its cells.

    The label is beside them, `offset` lower, or on a narrow page in one line above them.
    """
    if not view.is_narrow:
        draw_stage_label(canvas, 14, top + offset, title, symbols, shape)
        return top
    spans = [
        span._replace(fill=span.fill or theme.FOREGROUND, bold=True)
        for span in style_symbols(title)
    ]
    spans += [*style_symbols(f" {symbols} = "), *style_shape(symbols, shape)]
    canvas.text(14, top + 8, spans, 12, fill=theme.MUTED)
    return top + 15


def highlight_tokens(
    layer: Canvas, view: SentenceView, positions: Sequence[int], bottom: float
) -> None:
    """Highlight the tokens at `positions` on `layer`, and their columns down to `bottom`."""
    slant = (view.columns.height - SLANTED_TOKEN_HEIGHT - 3) * view.columns.slanted
    top, skew = view.words_top - 3 + slant, slant / math.tan(math.radians(SLANT_DEGREES))
    for left, width in view.columns.compute_boxes(positions):
        outline = f"M{left:.1f} {bottom:.1f}V{top:.1f}l{skew:.1f} {-slant}h{width:.1f}"
        layer.path(f"{outline}l{-skew:.1f} {slant}V{bottom:.1f}z", **HIGHLIGHT_STYLE)
