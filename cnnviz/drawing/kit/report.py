"""Text elements of a report: its header, status notes, paragraphs and excerpts."""

from collections.abc import Iterable
from typing import NamedTuple

from . import theme
from .svg import Canvas
from .typography import truncate_text, wrap_text

MARGIN = 24


class Note(NamedTuple):
    """A line of a report: a warning, or a passed check."""

    message: str
    is_warning: bool = True

    def __str__(self) -> str:
        return f"{'!' if self.is_warning else '-'} {self.message}"


def draw_header(canvas: Canvas, title: str, summary: str) -> None:
    canvas.text(MARGIN, 36, truncate_text(title, 400, 18, bold=True), 18, bold=True)
    canvas.text(theme.WIDTH - MARGIN, 36, summary, 14, anchor="end")
    canvas.line(MARGIN, 48, theme.WIDTH - MARGIN, 48, stroke=theme.BORDER)


def draw_notes(canvas: Canvas, y: float, notes: Iterable[Note]) -> float:
    """Draw each note with its status icon, below `y`. Return the last baseline."""
    for message, is_warning in notes:
        color, icon = (theme.NEGATIVE, "!") if is_warning else (theme.POSITIVE, "✓")
        canvas.add_element("circle", cx=MARGIN + 8, cy=y + 17.5, r=8, fill=color)
        canvas.text(
            MARGIN + 8, y + 21.5, icon, 11, anchor="middle", bold=True, fill=theme.BACKGROUND
        )
        y = draw_paragraph(canvas, MARGIN + 24, y + 3, message, 13)
    return y


def draw_paragraph(
    canvas: Canvas, x: float, y: float, text: str, size: float, fill: str = theme.FOREGROUND
) -> float:
    """Draw `text` below `y`, wrapped at the right margin. Return the last baseline."""
    for line in wrap_text(text, theme.WIDTH - MARGIN - x, size):
        y += size + 6
        canvas.text(x, y, line, size, fill=fill)
    return y


def format_excerpt(value: object, max_width: float = 300, size: float = 13) -> str:
    """Return `value` as one line, truncated to `max_width` pixels."""
    return truncate_text(" ".join(str(value).split()), max_width, size)
