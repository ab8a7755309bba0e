"""The diagram of several explanations of one text: attributions on one scale, and activations."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..kit import theme
from ..kit.class_names import truncate_class_names
from ..kit.picture import Picture, fit_slide
from ..kit.svg import Box, Canvas, format_box_path
from ..kit.typography import Span, truncate_text
from ..sentence.activations import LABEL_X, HeatMap, TokenBounds, draw_sequence_layers
from ..sentence.labels import HIGHLIGHT_STYLE
from ..sentence.maps import draw_cell_value
from ..sentence.view import SentenceView, select_span
from ..sentence.words import (
    CLASS_COLORS,
    MAX_WORDS,
    SLANTED_TOKEN_HEIGHT,
    TOKEN_HEIGHT,
    TokenColumns,
    draw_tokens,
    format_percent,
    format_value,
)
from .alignment import Alignment, align_tokens
from .maps import draw_top_filters

if TYPE_CHECKING:
    from ...interpret.explanation import Explanation

MARGIN = 14
SPECIAL_WIDTH = 26  # on each side of the words, for special tokens and padding
LEFT = LABEL_X + 6 + SPECIAL_WIDTH
ATTRIBUTION_HEIGHT = 20
MAX_FILTER_ROWS = 6
MIN_SCALE = 0.05  # so that rounding errors stay pale


@dataclass(frozen=True, eq=False)
class ComparisonView:
    """The explanations of `text` by model name, aligned and on one scale."""

    text: str
    explanations: Mapping[str, "Explanation"]
    bidirectional: Collection[str] = ()  # the names of the models whose RNN reads both ways

    @cached_property
    def alignment(self) -> Alignment:
        return align_tokens(self.text, [model.tokens for model in self.explanations.values()])

    @cached_property
    def shared_classes(self) -> list[str]:
        """The two class names, if every model has the same two, in any case and order."""
        first, *others = map(_fold_class_names, self.explanations.values())
        is_shared = len(set(first)) == len(first) == 2 and all({*x} == {*first} for x in others)
        return first if is_shared else []

    @cached_property
    def signs(self) -> list[int]:
        """Per model, −1 if it predicts the first shared class, which is drawn orange; else 1."""
        return [
            -1 if _fold_class_names(model)[model.predicted] in self.shared_classes[:1] else 1
            for model in self.explanations.values()
        ]

    @cached_property
    def word_scores(self) -> np.ndarray:
        """Each word's attribution to each model's prediction: (models, words)."""
        word_count = len(self.alignment.words)
        return np.array(
            [
                np.bincount(self.alignment.get_word_indices(index), model.scores, word_count)
                for index, model in enumerate(self.explanations.values())
            ]
        )

    @cached_property
    def scale(self) -> float:
        """The attribution that gets the strongest color, in every model."""
        scores = np.concatenate([model.scores for model in self.explanations.values()])
        return float(abs(scores).max(initial=MIN_SCALE))


def _fold_class_names(explanation: "Explanation") -> list[str]:
    return [str(name).casefold() for name in explanation.classes]


def draw_models(
    view: ComparisonView,
    first: int | None = None,
    *,
    layer: int = 0,
    head: int | None = None,
    wide: bool = False,
) -> Picture:
    """Draw one section per model, under the words from index `first`.

    `layer` and `head` select the hidden states and the attention. A model with fewer layers or
    heads shows its last one.
    """
    span = select_span(view.word_scores.sum(0), MAX_WORDS, first)

    def draw_at_width(width: int) -> Picture:
        canvas, right = Canvas(), width - MARGIN - SPECIAL_WIDTH
        columns = TokenColumns.from_tokens(
            view.alignment.words, span or range(1), LEFT, right - LEFT
        )
        words_bottom = _draw_heading(canvas, view, columns, width)
        y, highlights = words_bottom + 8, defaultdict[int, list[Box]](list)
        for index in range(len(view.explanations)):
            canvas.line(MARGIN, y, width - MARGIN, y, stroke=theme.BORDER)
            y = _draw_model(canvas, view, index, columns, y, layer, head, highlights) + 6
        top = words_bottom - columns.height
        word_height = SLANTED_TOKEN_HEIGHT if columns.slanted else TOKEN_HEIGHT
        for word, left, word_right in zip(span, columns.edges, columns.edges[1:], strict=False):
            box = left, words_bottom - word_height, word_right - left, word_height
            highlight = canvas.add_hover(left, top, word_right - left, y - top)
            highlight.path(format_box_path([box, *highlights[word]]), **HIGHLIGHT_STYLE)
        legend = _format_legend(view)
        y = canvas.paragraph(MARGIN, y + 15, legend, width - 2 * MARGIN, 11, fill=theme.MUTED)
        return canvas.to_picture(width, y + 10, _format_text_form(view), wide=wide)

    return fit_slide(draw_at_width) if wide else draw_at_width(theme.WIDTH)


def _draw_heading(canvas: Canvas, view: ComparisonView, columns: TokenColumns, width: int) -> float:
    """Draw the color scale and the shared words. Return the bottom of the words."""
    explanation = next(iter(view.explanations.values()))
    canvas.text(MARGIN, 24, f"Attribution by {explanation.attribution}", 14, bold=True)
    ends = ["against", "for its prediction"]
    if view.shared_classes:
        ends = [f"for {name}" for name in truncate_class_names(explanation.classes, 110, 12)]
    left, scale = width - 310, format_value(view.scale)
    for step, shade in enumerate(np.linspace(-1, 1, 9).tolist()):
        canvas.rect(left + 12 * step, 13, 12, 13, fill=theme.get_diverging_color(shade))
    canvas.text(left - 6, 24, f"{ends[0]} −{scale}", 12, anchor="end", fill=theme.MUTED)
    canvas.text(left + 114, 24, f"+{scale} {ends[1]}", 12, fill=theme.MUTED)

    bottom, count, span = 38 + columns.height, len(columns.tokens), columns.token_range
    draw_tokens(canvas, columns, bottom, np.zeros(count), np.ones(count, dtype=bool))
    label = f"{span.start + 1:,}–{span.stop:,} of {count:,}" if len(span) < count else "Words"
    canvas.text(MARGIN, bottom - 7, label, 12.5, bold=True)
    return bottom


def _draw_model(
    canvas: Canvas,
    view: ComparisonView,
    index: int,
    columns: TokenColumns,
    top: float,
    layer: int,
    head: int | None,
    highlights: dict[int, list[Box]],
) -> float:
    """Draw model `index` from `top`, and add the cells that read each word to `highlights`.

    Return the bottom.
    """
    name, explanation = list(view.explanations.items())[index]
    sign, bounds = view.signs[index], _locate_tokens(view, index, columns)
    label = truncate_class_names(explanation.classes, 200, 14, bold=True)[explanation.predicted]
    title = [
        Span(f"{truncate_text(name, 250, 14, bold=True)}: ", bold=True),
        Span(label, CLASS_COLORS[sign < 0], bold=True),
        Span(f" {format_percent(explanation.probabilities.max())}"),
        Span(f" ({explanation.flag})" * bool(explanation.flag), theme.ERROR),
    ]
    canvas.text(MARGIN, top + 17, title, 14)

    y = top + 23
    canvas.text(LABEL_X, y + 14, "attribution", 11, anchor="end")
    word_indices = dict(enumerate(view.alignment.get_word_indices(index).tolist()))
    for position, left, right in zip(bounds.positions, bounds.lefts, bounds.rights, strict=True):
        if position in word_indices:
            score = sign * explanation.scores[position]
            box: Box = left + 0.8, y, max(right - left - 1.6, 0.4), ATTRIBUTION_HEIGHT
            border: Any = {"stroke": theme.FOREGROUND, "stroke_dasharray": "3 2"}
            border = {"stroke": theme.BORDER} if explanation.known[position] else border
            canvas.rect(*box, rx=3, fill=theme.get_diverging_color(score / view.scale), **border)
            draw_cell_value(canvas, left, right, y + ATTRIBUTION_HEIGHT / 2, score, 11)
    y += ATTRIBUTION_HEIGHT

    directions = ("forward", "backward") if name in view.bidirectional else ("forward",)
    for drawing, heat_map in _draw_activations(explanation, bounds, layer, head, directions):
        canvas.text(LEFT, y + 13, heat_map.description, 11, fill=theme.MUTED)
        y += 18
        canvas.add_canvas(drawing, 0, y)
        for position, word in word_indices.items():
            boxes = heat_map.readers.get(position, [])
            highlights[word] += [
                (x, y + offset, width, height) for x, offset, width, height in boxes
            ]
        y += heat_map.height
    return y


def _draw_activations(
    explanation: "Explanation",
    bounds: TokenBounds,
    layer: int,
    head: int | None,
    directions: tuple[str, ...],
) -> Iterator[tuple[Canvas, HeatMap]]:
    """Draw each kind of activation that the model has, on a canvas of its own."""
    if explanation.maps:
        filter_count = max(MAX_FILTER_ROWS // len(explanation.maps), 1)
        view = SentenceView(explanation, filter_count, None, wide=True)
        yield (canvas := Canvas()), draw_top_filters(canvas, view, bounds)
    yield from draw_sequence_layers(explanation, bounds, layer, head, directions)


def _locate_tokens(view: ComparisonView, index: int, columns: TokenColumns) -> TokenBounds:
    """Return the bounds of model `index`'s visible tokens, with its special ones in the margins."""
    explanation = list(view.explanations.values())[index]
    span, token_count = columns.token_range, len(explanation.tokens)
    word_indices = view.alignment.get_word_indices(index)
    positions = np.flatnonzero((word_indices >= span.start) & (word_indices < span.stop))
    lefts, rights = columns.interpolate_x(view.alignment.bounds[index][positions]).T
    parts = [(positions, lefts, rights)]
    if span.start == 0:
        edges = np.linspace(LEFT - SPECIAL_WIDTH, LEFT, explanation.edge + 1)
        parts.insert(0, (np.arange(-explanation.edge, 0), edges[:-1], edges[1:]))
    if span.stop == len(columns.tokens):
        trailing = np.arange(token_count, len(explanation.matrix) - explanation.edge)
        edges = columns.edges[-1] + np.linspace(0, SPECIAL_WIDTH, len(trailing) + 1)
        parts.append((trailing, edges[:-1], edges[1:]))
    return TokenBounds(*map(np.concatenate, zip(*parts, strict=True)))


def _format_legend(view: ComparisonView) -> str:
    models = view.explanations.values()
    return (
        "Point at a word for the cells that read it. Green cells are above 0, and gray ones below."
        + " Attention weights are not attributions." * any(model.attention for model in models)
        + " Dashed: out-of-vocabulary." * any(not model.known.all() for model in models)
    )


def _format_text_form(view: ComparisonView) -> str:
    """Return each model's prediction, and the words with the largest attributions to it."""
    lines = []
    for (name, model), scores in zip(view.explanations.items(), view.word_scores, strict=True):
        words = ", ".join(
            f"“{truncate_text(view.alignment.words[word], 200)}” {format_value(scores[word], True)}"
            for word in np.argsort(-abs(scores), kind="stable")[:3]
        )
        lines.append(
            f"{name}: {model.label}, with probability {model.probabilities.max():.1%}"
            + f" ({model.flag})" * bool(model.flag)
            + f". Largest attributions to it, by {model.attribution}: {words or 'none'}"
        )
    return "\n".join(lines)
