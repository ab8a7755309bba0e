"""Create matplotlib figures in the project's style, and convert them to Pictures."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from . import theme
from .picture import Picture
from .typography import strip_unprintable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE: dict[str, Any] = {
    "font.size": 10,
    "text.color": theme.FOREGROUND,
    "text.parse_math": False,  # a label with two dollar signs is not a formula
    "axes.prop_cycle": f"cycler(color={list(theme.SERIES_COLORS)})",
    "axes.edgecolor": theme.CONNECTOR,
    "axes.labelcolor": theme.FOREGROUND,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": theme.tint_color(theme.BORDER, 0.6),
    "xtick.color": theme.MUTED,
    "ytick.color": theme.MUTED,
    "legend.frameon": False,
    "lines.linewidth": 2,
    "svg.hashsalt": "cnnviz",  # deterministic element ids
    "svg.fonttype": "none",  # emit text elements, so the viewer's fonts cover any script
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # these two have nearly the same widths
}


@contextmanager
def create_figure(width: float = theme.WIDTH, height: float = 320) -> Iterator["Figure"]:
    """Yield an empty figure of `width` × `height` pixels. Convert it inside the block.

    The figure is not registered with pyplot, so it is not displayed twice and needs no closing.
    """
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the viewer draws it
        yield Figure(figsize=(width / 96, height / 96), layout="constrained")


def convert_figure(figure: "Figure", text: str, alt: str = "") -> Picture:
    """Render `figure` as a Picture with the text form `text`."""
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    svg = buffer.getvalue()
    return Picture(
        strip_unprintable(svg[svg.index("<svg") :]), strip_unprintable(text), strip_unprintable(alt)
    )
