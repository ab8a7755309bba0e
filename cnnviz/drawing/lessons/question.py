"""One quiz question, with the feedback on the latest answer."""

from typing import TYPE_CHECKING

from ..kit import theme
from ..kit.notice import draw_notice
from ..kit.picture import Picture
from ..kit.svg import Canvas
from ..kit.typography import wrap_text

FEEDBACK_COLORS = {"Right": theme.AXIS_COLORS["D"], "Not yet": theme.ERROR}

if TYPE_CHECKING:
    from ...course.questions import Question


def draw_question(
    question: "Question", score: str, title: str, reply: str, width: int = theme.WIDTH
) -> Picture:
    declarations = [f"{name}.shape == {shape}" for name, shape in question.given.items()]
    lines, canvas = [*declarations, f"y = {question.code}"], Canvas()
    canvas.text(20, 32, "What is the shape of y?", 17, bold=True)
    is_narrow = theme.is_narrow(width)
    canvas.text(
        width - 20,
        14 if is_narrow else 32,
        score,
        14 - 2 * is_narrow,
        anchor="end",
        fill=theme.MUTED,
    )
    size = 14 if is_narrow else 17
    rows = [
        (part, line is lines[-1])
        for line in lines
        for part in wrap_text(line, width - 72, size, mono=True)
    ]
    canvas.rect(20, 46, width - 40, 26 * len(rows) + 16, rx=5, fill=theme.PANEL)
    for row, (part, is_bold) in enumerate(rows):
        canvas.text(36, 73 + 26 * row, part, size, mono=True, bold=is_bold)
    y: float = 74 + 26 * len(rows)
    color = FEEDBACK_COLORS.get(title, theme.MUTED)
    y += draw_notice(canvas.group(20, y), width - 40, title, reply, color)
    text = "\n".join([*lines, f"What is the shape of y? {score}", f"{title}: {reply}"])
    return canvas.to_picture(width, y + 16, text)
