"""A few sentences as ids, as matrices and as one-channel images."""

import numpy as np

from ...text.vocabulary import PAD, Vocabulary
from ..kit import theme
from ..kit.picture import Picture
from ..kit.svg import Canvas
from ..kit.typography import style_symbols, truncate_text
from .grid import draw_grid, draw_outline

ROW_HEIGHT = 23
STAGE_CENTERS = 85, 235, 460, 750


def draw_words(
    vocabulary: Vocabulary, ids: np.ndarray, embedding: np.ndarray, width: int = theme.WIDTH
) -> Picture:
    """Draw `ids` (N, L) of one or two sentences, and their rows of `embedding` (V, D)."""
    (N, L), (V, D) = ids.shape, embedding.shape
    stages = {
        "Tokens": f"V = {V} ids in all",
        "Ids, padded": f"(N, L) = {(N, L)}",
        "Embedding": f"(N, L, D) = {(N, L, D)}",
        "Channel axis": f"(N, 1, L, D) = {(N, 1, L, D)}",
    }
    canvas, is_narrow = Canvas(), theme.is_narrow(width)
    for index, (title, shape) in enumerate(stages.items()):
        if is_narrow:
            canvas.text(10, 22 + 20 * index, title, 14, bold=True)
            canvas.text(120, 22 + 20 * index, style_symbols(shape), 14)
        else:
            canvas.text(STAGE_CENTERS[index], 26, title, 15, anchor="middle", bold=True)
            canvas.text(STAGE_CENTERS[index], 48, style_symbols(shape), 15, anchor="middle")
    top, draw_sentence = (100, _draw_narrow_sentence) if is_narrow else (72, _draw_sentence)
    for index, sentence in enumerate(ids):
        group = canvas.group(0, top + index * (L * ROW_HEIGHT + 24))
        draw_sentence(group, vocabulary, sentence, embedding[sentence])
    lines = [" ".join(f"{vocabulary.word(i)}:{i}" for i in sentence) for sentence in ids]
    text = "\n".join([*lines, *(f"{title}: {shape}" for title, shape in stages.items())])
    return canvas.to_picture(width, top - 4 + N * (L * ROW_HEIGHT + 24), text)


def _draw_ids(canvas: Canvas, ids: np.ndarray) -> None:
    for row, token_id in enumerate(ids):
        y, is_padding = row * ROW_HEIGHT, token_id == PAD
        fill = theme.BACKGROUND if is_padding else theme.tint_color(theme.AXIS_COLORS["V"], 0.16)
        canvas.rect(0, y, 40, ROW_HEIGHT, fill=fill, stroke=theme.BORDER)
        text_color = theme.MUTED if is_padding else theme.FOREGROUND
        canvas.text(20, y + 16, str(token_id), 14, anchor="middle", fill=text_color)


def _draw_narrow_sentence(
    canvas: Canvas, vocabulary: Vocabulary, ids: np.ndarray, matrix: np.ndarray
) -> None:
    """Leave out the image, which has the same numbers as the matrix."""
    for row, token_id in enumerate(ids):
        word = "padding" if token_id == PAD else truncate_text(vocabulary.word(token_id), 78)
        fill = theme.MUTED if token_id == PAD else None
        canvas.text(82, row * ROW_HEIGHT + 16, word, anchor="end", fill=fill)
    _draw_ids(canvas.group(88), ids)
    draw_grid(canvas.group(138), matrix, 31, ROW_HEIGHT, scale=2, size=12)


def _draw_sentence(
    canvas: Canvas, vocabulary: Vocabulary, ids: np.ndarray, matrix: np.ndarray
) -> None:
    L, D = matrix.shape
    left = 460 - D * 19
    _draw_ids(canvas.group(215), ids)
    for row, token_id in enumerate(ids):
        y = row * ROW_HEIGHT
        if token_id != PAD:
            canvas.text(
                85, y + 16, truncate_text(vocabulary.word(token_id), 130, 14), 14, anchor="middle"
            )
            canvas.line(158, y + ROW_HEIGHT / 2, 208, y + ROW_HEIGHT / 2, stroke=theme.BORDER)
        canvas.line(262, y + ROW_HEIGHT / 2, left - 6, y + ROW_HEIGHT / 2, stroke=theme.BORDER)
    draw_grid(canvas.group(left), matrix, 38, ROW_HEIGHT, scale=2, size=12)
    if pad_count := int((ids == PAD).sum()):
        canvas.text(
            208, (L - pad_count / 2) * ROW_HEIGHT + 4, "padding", anchor="end", fill=theme.MUTED
        )

    image = canvas.group(730 - D * ROW_HEIGHT / 2)
    for (row, column), value in np.ndenumerate(matrix):
        fill = theme.get_diverging_color(value / 2)
        image.rect(
            column * ROW_HEIGHT,
            row * ROW_HEIGHT,
            ROW_HEIGHT,
            ROW_HEIGHT,
            fill=fill,
            stroke=theme.BORDER,
        )
    draw_outline(image, -3, -3, D * ROW_HEIGHT + 6, L * ROW_HEIGHT + 6, stroke_width=1.5)
    image.text(D * ROW_HEIGHT + 10, 14, "channel 0", fill=theme.MUTED)
    canvas.text(
        (left + D * 38 + 730 - D * ROW_HEIGHT / 2) / 2,
        L * ROW_HEIGHT / 2 + 6,
        "→",
        18,
        anchor="middle",
    )
