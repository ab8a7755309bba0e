"""The forward activations of one sentence beside their gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kit import theme
from ..kit.picture import Picture
from ..kit.svg import Canvas
from ..kit.typography import style_symbols
from ..sentence.words import format_value, normalize_values
from .grid import draw_outline

CLASSES = ("negative", "positive")
CELL_WIDTH, ROW_HEIGHT, FILTER_PITCH = 41, 21, 31  # the pitch leaves space for a connector
MATRIX_Y, MAPS_Y, LOGITS_Y, MAXIMA_X = 72, 196, 346, 304
RULES = (
    "The loss is −log of the right answer's probability. Now go back, one step at a time.",
    "Each logit gets its probability, less 1 for the right answer.",
    "Each maximum gets the logits' gradients, times its two output weights.",
    "The pool hands all of it to the winning window. ReLU stops it if the filter was inactive.",
    "The winner's words get its gradient times the filter's rows. No other word gets any.",
)


class Stages(NamedTuple):
    """The activations of a forward pass, or their gradients."""

    logits: np.ndarray  # (C,)
    maxima: np.ndarray  # (F,)
    maps: np.ndarray  # (F, W_k)
    matrix: np.ndarray  # (L, D)


def draw_gradient(
    words: Sequence[str],
    values: Stages,
    gradients: Stages,
    loss: float,
    steps: int,
    width: int = theme.WIDTH,
) -> Picture:
    """Draw `values` and `gradients`. Only the first `steps` gradient stages are filled in."""
    canvas, k = Canvas(), len(words) - values.maps.shape[1] + 1
    names = ("Words", "(D, L)"), ("Maps, maxima", f"(F, W_{k}), (F,)"), ("Logits", "(C,)")
    rule, bottom = f"Step {steps}. {RULES[steps]}", LOGITS_Y + 56.0
    if theme.is_narrow(width):  # what the controls change comes first
        top = canvas.paragraph(8, 20, rule, width - 16)
        backward, forward = canvas.group(8, top), canvas.group(8, top + bottom)
        bottom = top + 2 * bottom
    else:
        for y, (name, shape) in zip((MATRIX_Y, MAPS_Y, LOGITS_Y), names, strict=True):
            canvas.text(14, y + 14, name, 14, bold=True)
            canvas.text(14, y + 33, style_symbols(shape), 13)
        forward, backward = canvas.group(136), canvas.group(534)
        canvas.text(14, bottom + 18, rule, 15)
        bottom += 36
    _draw_pass(forward, f"↓ Forward pass: values. The loss is {format_value(loss)}", words, values)
    _draw_pass(backward, "↑ Backpropagation: gradients of the loss", words, gradients, steps)

    lines = [f"Loss {format_value(loss)}"]
    for row in np.flatnonzero(values.maxima).tolist():
        argmax, y = int(values.maps[row].argmax()), MAPS_Y + row * FILTER_PITCH
        left, phrase = (argmax + (k - 1) / 2) * CELL_WIDTH, " ".join(words[argmax : argmax + k])
        lines += [f"“{phrase}” wins filter {row}, and gets {format_value(gradients.maxima[row])}"]
        connector = f"M{MAXIMA_X + CELL_WIDTH / 2} {y + ROW_HEIGHT}v5H{left + CELL_WIDTH / 2}v-4"
        for half in (forward, backward)[: 1 + (steps >= 3)]:
            draw_outline(half, left, y, CELL_WIDTH, ROW_HEIGHT, stroke_width=2)
            arrowhead = "m-4 4l4 -5l4 5" * (half is backward)
            half.path(connector + arrowhead, stroke=theme.FOREGROUND, stroke_width=1.3)
        if steps >= 4:
            box = argmax * CELL_WIDTH, MATRIX_Y - 27, k * CELL_WIDTH, 24
            draw_outline(backward, *box, color=theme.AXIS_COLORS["F"], stroke_width=1.5)
    return canvas.to_picture(width, bottom, "\n".join([*lines, RULES[steps]]))


def _draw_pass(
    canvas: Canvas, title: str, words: Sequence[str], stages: Stages, steps: int = 4
) -> None:
    canvas.text(0, 28, title, 15, bold=True)
    for column, word in enumerate(words):
        canvas.text((column + 0.5) * CELL_WIDTH, MATRIX_Y - 10, word, 14, anchor="middle")
    for row, name in enumerate(CLASSES):
        canvas.text(MAXIMA_X - 8, LOGITS_Y + row * ROW_HEIGHT + 15, name, anchor="end")
    shift = (len(words) - stages.maps.shape[1]) * CELL_WIDTH / 2  # center each cell on its window
    for row in range(len(stages.maps)):
        canvas.text(
            shift - 6,
            MAPS_Y + row * FILTER_PITCH + 15,
            str(row),
            anchor="end",
            fill=theme.AXIS_COLORS["F"],
        )
    blocks = [
        (stages.logits[:, None], MAXIMA_X, LOGITS_Y, ROW_HEIGHT),
        (stages.maxima[:, None], MAXIMA_X, MAPS_Y, FILTER_PITCH),
        (stages.maps, shift, MAPS_Y, FILTER_PITCH),
        (stages.matrix.T, 0, MATRIX_Y, ROW_HEIGHT),
    ]
    for step, (block, left, top, pitch) in enumerate(blocks):
        for (row, column), shade in np.ndenumerate(normalize_values(block) * (step < steps)):
            x = left + column * CELL_WIDTH
            y = top + row * pitch
            text = format_value(block.item(row, column))
            canvas.rect(
                x,
                y,
                CELL_WIDTH,
                ROW_HEIGHT,
                fill=theme.get_diverging_color(shade),
                stroke=theme.BORDER,
            )
            text = text.removesuffix(".00") * (step < steps)
            text_color = None if shade else theme.CONNECTOR
            canvas.text(x + CELL_WIDTH / 2, y + 15, text, 12.5, anchor="middle", fill=text_color)
    middle = MAXIMA_X + CELL_WIDTH / 2
    canvas.text(middle, MAPS_Y - 6, "max", anchor="middle", fill=theme.MUTED)
    canvas.line(
        middle, MAPS_Y + len(stages.maps) * FILTER_PITCH, middle, LOGITS_Y - 4, stroke=theme.MUTED
    )
