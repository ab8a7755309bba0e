"""Cosine similarity matrices of words in one or more embedding tables."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..errors import CnnvizError
from .kit import theme
from .kit.picture import Picture
from .kit.svg import Canvas
from .kit.typography import truncate_text

MAX_WORDS = 30
MARGIN, GAP, LABEL_WIDTH, CELL_WIDTH, CELL_HEIGHT = 24, 28, 64, 56, 28


def draw_similarities(tables: Mapping[str, Any], words: Sequence[str]) -> Picture:
    """Draw the pairwise cosine similarities of `words` for each title and table in `tables`.

    A table is a dict from word to vector, or gensim's KeyedVectors.
    """
    if not tables or not 2 <= len(words) <= MAX_WORDS:
        raise CnnvizError(
            f"Got {len(tables)} tables and {len(words)} words. "
            f"Give at least one table, and from 2 to {MAX_WORDS} words."
        )
    canvas, lines = Canvas(), []
    panel_width = LABEL_WIDTH + CELL_WIDTH * len(words)
    for index, (title, table) in enumerate(tables.items()):
        if missing := [word for word in words if word not in table]:
            raise CnnvizError(f"{title} has no vector for {missing[0]!r}. Choose another word.")
        _draw_similarity_matrix(
            canvas.group(MARGIN + index * (panel_width + GAP), MARGIN), title, table, words
        )
        pairs = (
            f"{a}–{b} {_compute_cosine(table[a], table[b]):z.2f}" for a, b in combinations(words, 2)
        )
        lines.append(f"{title}, cosines: {', '.join(pairs)}")
    bottom = MARGIN + 48 + CELL_HEIGHT * len(words) + 24
    legend = "Cosine: 1 is the same direction, 0 unrelated, −1 opposite."
    canvas.text(MARGIN, bottom, legend, 12, fill=theme.MUTED)
    width = 2 * MARGIN + max(len(tables) * (panel_width + GAP) - GAP, 370)
    return canvas.to_picture(width, bottom + 18, "\n".join(lines))


def _compute_cosine(first: Any, second: Any) -> float:
    a, b = np.array(first.tolist()), np.array(second.tolist())
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1))


def _draw_similarity_matrix(canvas: Canvas, title: str, table: Any, words: Sequence[str]) -> None:
    max_width = LABEL_WIDTH + CELL_WIDTH * len(words)
    canvas.text(0, 12, truncate_text(title, max_width, 15, bold=True), 15, bold=True)
    for row, word in enumerate(words):
        y, name = 48 + row * CELL_HEIGHT, truncate_text(word, CELL_WIDTH - 2, 12)
        canvas.text(LABEL_WIDTH + (row + 0.5) * CELL_WIDTH, 40, name, 12, anchor="middle")
        canvas.text(LABEL_WIDTH - 8, y + 18, name, 12, anchor="end")
        for column, other_word in enumerate(words):
            x = LABEL_WIDTH + column * CELL_WIDTH
            cosine = _compute_cosine(table[word], table[other_word])
            canvas.rect(
                x + 1,
                y + 1,
                CELL_WIDTH - 2,
                CELL_HEIGHT - 2,
                rx=2,
                fill=theme.get_diverging_color(cosine),
            )
            label = f"{cosine:z.2f}".replace("-", "−")
            canvas.text(x + CELL_WIDTH / 2, y + 18, label, 12, anchor="middle")
