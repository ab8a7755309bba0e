"""Message boxes for errors and notes."""

from . import theme
from .picture import Picture
from .svg import Canvas
from .typography import RichText, Span, style_symbols, wrap_text

MAX_LINES = 24  # per part; the text form is not truncated


def draw_notice(
    canvas: Canvas, width: float, title: str, message: str, color: str, code: str = ""
) -> float:
    """Draw a message box at the canvas's origin, with `code` below `message`. Return its height."""
    background, max_width, y, in_code = canvas.group(), width - 32, 4, False
    parts = [(title, 14, True, False), (message, 14, False, False), (code, 12, False, True)]
    for text, size, bold, mono in parts:
        lines = wrap_text(text[:10_000], max_width, size, bold=bold, mono=mono)
        for line in lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], "…"]:
            y += size + 6
            content: RichText = line
            if not (bold or mono):
                content, in_code = _parse_inline_code(line, in_code)
            canvas.text(18, y, content, size, bold=bold, mono=mono, fill=color if bold else None)
    height = y + 14
    background.rect(0, 0, width, height, rx=5, fill=theme.tint_color(color, 0.07))
    background.rect(0, 0, 4, height, rx=2, fill=color)
    return height


def _parse_inline_code(line: str, in_code: bool) -> tuple[list[Span], bool]:
    """Return the styled spans of `line`, and whether it ends inside a backtick code span."""
    spans: list[Span] = []
    for part in line.split("`"):
        spans += [Span(part, code=True)] if in_code else style_symbols(part)
        in_code = not in_code
    return spans, not in_code


def draw_message(
    message: str, title: str = "This cannot be drawn", code: str = "", width: int = theme.WIDTH
) -> Picture:
    """Return a picture that contains only `title`, the error `message` and any `code`."""
    canvas = Canvas()
    height = draw_notice(canvas.group(12, 12), width - 24, title, message, theme.ERROR, code)
    return canvas.to_picture(width, height + 24, message)
