"""The counterfactuals chart: the effect of removing each token, and a class-flipping edit."""

from typing import TYPE_CHECKING

import numpy as np

from ..kit import theme
from ..kit.class_names import truncate_class_names
from ..kit.picture import Picture
from ..kit.svg import Canvas
from ..kit.typography import truncate_text, wrap_text
from ..sentence.words import (
    CLASS_COLORS,
    MAX_WORDS,
    TokenColumns,
    draw_tokens,
    format_percent,
    is_character_level,
    normalize_values,
)

if TYPE_CHECKING:
    from ...interpret.counterfactuals import Counterfactuals

LEFT, WIDTH, HEIGHT = 60, 740, 150
MAX_CHARACTERS = 100


def draw_counterfactuals(edits: "Counterfactuals") -> Picture:
    canvas, label = Canvas(), truncate_class_names(edits.classes, 260)[edits.predicted]
    probability = edits.probabilities[edits.predicted]
    ranked = np.argsort(-abs(edits.drops), kind="stable")
    positions, unit = np.sort(ranked[:MAX_WORDS]), "word"
    if edits.tokens and is_character_level(edits.tokens):  # characters need a contiguous span
        first = max(min(ranked[0] - MAX_CHARACTERS // 2, len(ranked) - MAX_CHARACTERS), 0)
        positions, unit = np.arange(len(ranked))[first : first + MAX_CHARACTERS], "character"
    title = f"Probability of {label} without each {unit}"
    if len(positions) < len(ranked):
        title += f" (the {len(positions)} of {len(ranked):,} that matter most)"
    canvas.text(14, 26, title, 14, bold=True)

    words = [edits.tokens[position] for position in positions]
    columns = TokenColumns.from_tokens(words, range(max(len(words), 1)), LEFT, WIDTH)
    # Blue and orange mean the same classes as in the picture of the sentence.
    sign = -1 if len(edits.classes) == 2 and edits.predicted == 0 else 1
    drops, y = edits.drops[positions], 42 + columns.height
    draw_tokens(
        canvas, columns, y, sign * normalize_values(drops, 0.1), np.ones(len(words), dtype=bool)
    )
    top = y + 24
    for fraction in (0, 0.5, 1):
        y = top + HEIGHT * (1 - fraction)
        canvas.line(LEFT, y, LEFT + WIDTH, y, stroke=theme.BORDER)
        canvas.text(LEFT - 8, y + 4, f"{fraction:.0%}", 11, anchor="end", fill=theme.MUTED)
    baseline_y = top + HEIGHT * (1 - probability)
    centers = (columns.edges[:-1] + columns.edges[1:]) / 2
    for center, column_width, drop in zip(centers, np.diff(columns.edges), drops, strict=False):
        end, width = baseline_y + HEIGHT * drop, min(0.8 * column_width, 30)
        fill = theme.tint_color(CLASS_COLORS[int(sign * drop < 0)], 0.75)
        canvas.rect(
            center - width / 2, min(baseline_y, end), width, abs(end - baseline_y), fill=fill
        )
        value_label, size = format_percent(probability - drop), 10 if columns.slanted else 12
        neighbors = drops[abs(centers - center) < 1.9 * size]  # a label must not cover these
        if abs(drop) >= max(0.01, *abs(neighbors)):
            canvas.text(center, end + (13 if drop > 0 else -5), value_label, size, anchor="middle")
    canvas.line(
        LEFT, baseline_y, LEFT + WIDTH, baseline_y, stroke=theme.FOREGROUND, stroke_dasharray="5 3"
    )
    canvas.text(LEFT + WIDTH + 8, baseline_y - 2, "whole text", 12)
    canvas.text(LEFT + WIDTH + 8, baseline_y + 13, format_percent(probability), 12, bold=True)

    if not np.any(abs(drops) >= 0.01):
        note = f"No single {unit} moves it by even one point." if words else "There are no words."
        y = top + HEIGHT * (0.75 if probability > 0.5 else 0.25)
        canvas.text(LEFT + WIDTH / 2, y + 4, note, anchor="middle", fill=theme.MUTED)

    y, flip = top + HEIGHT + 18, _describe_flip(edits)
    for line in wrap_text(flip, theme.WIDTH - 28, 14):
        y += 20
        canvas.text(14, y, line, 14)
    lines = [
        f"Without {_quote_token(edits.tokens, position)}: {probability - edits.drops[position]:.1%}"
        for position in ranked[:5]
    ]
    text = "\n".join([f"{edits.label}, with probability {probability:.1%}", *lines, flip])
    return canvas.to_picture(theme.WIDTH, y + 16, text)


def _quote_token(tokens: list[str], position: int) -> str:
    """Quote the token at `position`. A character is quoted with its context."""
    context = "".join(tokens[max(position - 5, 0) : position + 6])
    return f"“{truncate_text(tokens[position], 200)}”" + f" in “{context}”" * is_character_level(
        tokens
    )


def _describe_flip(edits: "Counterfactuals") -> str:
    if edits.flip is None:
        return "No small edit was found that changes the prediction."
    steps = []
    for position, replacement in sorted(edits.flip.edits.items()):
        original = _quote_token(edits.tokens, position)
        steps.append(
            f"change {original} to “{truncate_text(replacement, 200)}”"
            if replacement
            else f"remove {original}"
        )
    label = truncate_class_names(edits.classes, 260)[edits.classes.index(edits.flip.label)]
    prediction = f"{label} ({edits.flip.probability:.1%})"
    edited_text = truncate_text(edits.flip.text, 1200)
    return f"To flip it, {' and '.join(steps)}.\n“{edited_text}” is {prediction}."
