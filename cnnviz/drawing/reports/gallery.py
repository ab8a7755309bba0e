"""The filter gallery: one card per filter, with its top-activating n-grams."""

from itertools import chain, zip_longest
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from ..kit import theme
from ..kit.class_names import truncate_class_names
from ..kit.picture import Picture
from ..kit.svg import Canvas
from ..kit.typography import Span, format_count, measure_text_width, truncate_text
from ..sentence.words import CLASS_COLORS, format_value, is_character_level, normalize_values

if TYPE_CHECKING:
    from ...interpret.ngrams import Filter, Gallery

LINE_HEIGHT = 20
DEFAULT_CARDS, MAX_CARDS = 6, 24
MAX_PHRASES = 10
WORD_WIDTH, CHARACTER_WIDTH = 48, 11  # minimum mean widths, in pixels


def draw_gallery(gallery: "Gallery", *, width: int = theme.WIDTH) -> Picture:
    canvas, filters = Canvas(), _select_filters(gallery)
    summary = (
        f"{format_count(len(gallery.filters), 'filter')} over {gallery.texts:,} texts. "
        f"Dead: {len(gallery.dead):,}. Duplicates: {len(gallery.duplicates):,}."
    )
    heading = summary.replace(". ", ".\n", 1) if theme.is_narrow(width) else summary
    y = canvas.paragraph(14, 26, heading, width - 28, 14, bold=True)
    words = [word for entry in filters for ngram in entry.ngrams for word in ngram.words]
    unit, token_width = (
        ("character", CHARACTER_WIDTH)
        if words and is_character_level(words)
        else ("word", WORD_WIDTH)
    )
    legend = (
        f"The stronger a {unit}'s color, the more it adds; ▼ marks the position that matters most."
    )
    if len(filters) < len(gallery.filters):
        legend = f"Each class's most influential are drawn. {legend}"
    top = canvas.paragraph(14, y + 19, legend, width - 28, 12, fill=theme.MUTED) + 13
    names = truncate_class_names(gallery.classes, 140, bold=True)
    line_count = min(max((len(entry.ngrams) for entry in filters), default=0), MAX_PHRASES)
    height = 50 + LINE_HEIGHT * max(line_count, 1)
    has_long_phrases = any(entry.region * token_width > 369 for entry in filters)
    column_count = 1 if has_long_phrases or theme.is_narrow(width) else 2
    card_width = (width - 18) / column_count - 10
    for index, entry in enumerate(filters):
        row, column = divmod(index, column_count)
        card = canvas.group(14 + column * (card_width + 10), top + row * (height + 10))
        card.rect(0, 0, card_width, height, rx=6, fill="none", stroke=theme.BORDER)
        is_negative_class = len(gallery.classes) == 2 and entry.label == gallery.classes[0]
        class_label = Span(
            names[gallery.classes.index(entry.label)], CLASS_COLORS[is_negative_class], bold=True
        )
        _draw_card(card, entry, class_label, card_width, token_width)
    text = "\n".join([summary, *map(_describe_filter, filters)])
    return canvas.to_picture(
        width, top + 4 + ceil(len(filters) / column_count) * (height + 10), text
    )


def _select_filters(gallery: "Gallery") -> list["Filter"]:
    """Return all filters of a small gallery; otherwise the top ones per class, duplicates last."""
    if len(gallery.filters) <= MAX_CARDS:
        return gallery.filters
    ranked = sorted(
        gallery.filters,
        key=lambda entry: (entry.dead, entry.duplicates is not None, -entry.influence),
    )
    by_class = [[entry for entry in ranked if entry.label == label] for label in gallery.classes]
    if len(by_class) > DEFAULT_CARDS:
        by_class = sorted(filter(None, by_class), key=lambda entries: -entries[0].influence)
    return [entry for entry in chain(*zip_longest(*by_class)) if entry][:DEFAULT_CARDS]


def _draw_card(
    card: Canvas, entry: "Filter", class_label: Span, width: float, token_width: int
) -> None:
    name = [
        Span(f"Filter {entry.number}", bold=True),
        Span(f" {_format_layer(entry)}", theme.MUTED),
    ]
    if entry.duplicates is not None:
        name.append(Span(f", like {entry.duplicates}", theme.MUTED))
    card.text(10, 20, name)
    if entry.key_word is None:
        message = (
            "Dead: it gives every text the same value." if entry.dead else "No phrase activates it."
        )
        card.text(10, 54, message, fill=theme.MUTED)
        return
    free_width = width - 30 - measure_text_width(name)
    label = truncate_text(class_label.text, free_width - 18, bold=True)
    fits_full_role = measure_text_width(f"contributes to {label}", bold=True) <= free_width + 10
    role = [Span("contributes to " if fits_full_role else "→ "), class_label._replace(text=label)]
    card.text(width - 10, 20, role, anchor="end")

    ngrams = entry.ngrams[:MAX_PHRASES]
    max_tokens = int((width - 62) // token_width)
    character_level = token_width == CHARACTER_WIDTH
    first = min(max(entry.key_word - max_tokens // 2, 0), max(entry.region - max_tokens, 0))
    positions = range(first, min(first + max_tokens, entry.region))
    widths = [
        max(measure_text_width(ngram.words[position], 12) for ngram in ngrams)
        for position in positions
    ]
    edges = np.cumsum(
        [0, *np.clip(widths, 12 if character_level else 18, 130) + 4 * (not character_level)]
    )
    stretch = min((width - 66) / edges[-1], 1.1 if character_level else np.inf)
    size = min(max(13 * stretch, 9.5), 12)
    edges = 14 + edges * stretch
    gap = 2 * (not character_level)
    for x, is_truncated in (
        (edges[0] - 7, positions.start > 0),
        (edges[-1] + 5, positions.stop < entry.region),
    ):
        card.text(x, 55, "…" * is_truncated, 10, anchor="middle", fill=theme.MUTED)
    shades = normalize_values(np.array([ngram.inputs for ngram in ngrams])).clip(min=0)
    for position, left, right in zip(positions, edges, edges[1:], strict=False):
        center = (left + right) / 2
        if position == entry.key_word:
            card.path(f"M{center - 5:.1f} 31h10l-5 7z", fill=theme.FOREGROUND)
        for row, ngram in enumerate(ngrams):
            y, word = 42 + LINE_HEIGHT * row, ngram.words[position]
            fill = (
                theme.tint_color(class_label.fill, 0.6 * shades[row, position])
                if word
                else theme.PANEL
            )
            card.rect(left, y, right - left - gap, LINE_HEIGHT - 2, rx=1.5 * gap, fill=fill)
            word = word if character_level else truncate_text(word, 1.1 * (right - left), size)
            card.text(center - gap / 2, y + 13, word, size, anchor="middle", mono=character_level)
    for row, ngram in enumerate(ngrams):
        card.text(
            width - 10,
            55 + LINE_HEIGHT * row,
            format_value(ngram.value),
            12,
            anchor="end",
            fill=theme.MUTED,
        )


def _format_layer(entry: "Filter") -> str:
    return (
        f"{truncate_text(entry.layer, 110)}, reads {entry.region}"
        if entry.layer
        else f"k = {entry.region}"
    )


def _describe_filter(entry: "Filter") -> str:
    phrases = ", ".join(f"“{truncate_text(ngram.text, 620)}”" for ngram in entry.ngrams[:3])
    description = "is dead" if entry.dead else f"contributes to {entry.label}: {phrases}"
    return f"Filter {entry.number} ({_format_layer(entry)}) {description}"
