"""Assemble the sentence diagram and its text form."""

from typing import TYPE_CHECKING

import numpy as np

from ...config import require_integer
from ...text.flags import InputWarning
from ..kit import theme
from ..kit.class_names import truncate_class_names
from ..kit.picture import Picture, fit_slide
from ..kit.svg import Canvas
from ..kit.typography import Span, measure_text_width, truncate_text
from .activations import TokenBounds, draw_sequence_layers
from .contributions import describe_filter, draw_feature_row, draw_features
from .labels import draw_label
from .maps import LAYER_GAP, draw_cell_value, draw_feature_maps
from .output import draw_output
from .view import SentenceView, get_token_name
from .words import (
    CLASS_COLORS,
    VALUE_COLORS,
    draw_heatmap,
    draw_tokens,
    format_percent,
    format_value,
    normalize_values,
)

if TYPE_CHECKING:
    from ...interpret.explanation import Explanation

MAX_DIMENSIONS = 64
MAX_OVERVIEW_CHARACTERS = 125
WARNINGS: dict[str, str] = {
    InputWarning.EMPTY: "There are no words, so only the biases contribute.",
    InputWarning.NO_KNOWN_WORDS: "Every word is out-of-vocabulary, so distrust the prediction.",
    InputWarning.MOSTLY_UNKNOWN: "Most of these words are out-of-vocabulary.",
}


def draw_sentence(
    explanation: "Explanation",
    filters: int | None = None,
    first: int | None = None,
    *,
    layer: int = 0,
    head: int | None = None,
    wide: bool = False,
    width: int = theme.WIDTH,
) -> Picture:
    """Draw `filters` filters per layer, and of a long text the span that starts at `first`.

    `layer` and `head` select the hidden states and the attention; `head=None` is their mean.
    """
    require_integer("layer", layer, 0)
    if head is not None:
        require_integer("head", head, 0)
    filters = filters or get_default_filter_count(len(explanation.maps))
    if not wide:
        return _draw_view(SentenceView(explanation, filters, first, width), layer, head)
    return fit_slide(
        lambda width: _draw_view(
            SentenceView(explanation, filters, first, width, wide), layer, head
        )
    )


def _draw_view(view: SentenceView, layer: int, head: int | None) -> Picture:
    explanation = view.explanation
    canvas, columns = Canvas(), view.columns
    _draw_heading(canvas, view)
    if view.is_partial:
        _draw_overview(canvas, view)
    y = view.words_top + columns.height
    draw_label(
        canvas,
        view,
        view.words_top - 15 * view.is_narrow,
        columns.height - 23,
        f"{get_token_name(explanation).title()}s",
        "(N, L)",
        (1, len(explanation.matrix)),
    )
    draw_tokens(canvas, columns, y, normalize_values(view.scores, 0.5), explanation.known)
    top = _draw_matrix(canvas, view, y + 5) + LAYER_GAP
    rows, bottom = draw_feature_maps(canvas, view, top)
    if explanation.exact and view.is_narrow:
        bottom = draw_feature_row(canvas, view, bottom + LAYER_GAP)
    elif explanation.exact:
        draw_features(canvas, view, rows, top, bottom)
    y = bottom + LAYER_GAP
    bounds = TokenBounds(np.array(columns.positions), columns.edges[:-1], columns.edges[1:])
    descriptions = []
    for drawing, heat_map in draw_sequence_layers(explanation, bounds, layer, head):
        descriptions.append(heat_map.description)
        canvas.text(14, y + 9, heat_map.description, 12.5, bold=True)
        canvas.add_canvas(drawing, 0, y + 16)
        y += 16 + heat_map.height + LAYER_GAP
    y += draw_output(canvas.group(0, y), view) + 17
    legend = "Point at a cell for its words; a bracket spans the maximum's. " * bool(rows)
    legend += (
        "A word's color is its attribution: what the prediction loses without it (occlusion)."
        if explanation.attribution == "occlusion"
        else "A word's color is its attribution: its share of the contributions (dot products)."
    )
    legend += " Attention weights are not attributions." * bool(explanation.attention)
    if len(view.visible_layers) < len(explanation.maps):
        legend += f" {len(view.visible_layers)} of {len(explanation.maps)} layers are drawn."
    legend = legend.replace("word", get_token_name(explanation))
    y = canvas.paragraph(14, y, legend, view.width - 28, 11, fill=theme.MUTED)
    summary = f"{_format_prediction(explanation)}. {_format_top_phrases(explanation)}"
    alt = f"A sentence's feature maps, maxima and logit contributions. {summary}"
    text = "\n".join([_format_text_form(view), *descriptions])
    return canvas.to_picture(view.width, y + 10, text, alt, wide=view.wide)


def get_default_filter_count(layer_count: int) -> int:
    return min(max(12 // max(layer_count, 1), 1), 8)


def _draw_heading(canvas: Canvas, view: SentenceView) -> None:
    explanation = view.explanation
    color = CLASS_COLORS[int(explanation.predicted != view.positive_class)]
    labels = truncate_class_names(explanation.classes, min(300, view.width - 100), 20, bold=True)
    label = labels[explanation.predicted]
    probability = explanation.probabilities.max()
    canvas.text(
        14, 29, [Span(label, color, bold=True), Span(f" {format_percent(probability)}")], 20
    )
    text_color = theme.ERROR if explanation.flag else theme.MUTED
    reason = _format_top_phrases(explanation)
    if view.is_narrow:
        reason = _format_top_phrases(explanation, view.width - 175, separator="\n")
        canvas.paragraph(14, 51, reason, view.width - 14, fill=text_color)
    else:
        if measure_text_width(reason) > view.width - 28:  # prefer one full phrase
            reason = _format_top_phrases(explanation, 690, phrase_count=1)
        canvas.text(14, 51, truncate_text(reason, view.width - 28), fill=text_color)

    legend = [
        (f"for {side}", fill)
        for side, fill in zip(view.direction_labels, CLASS_COLORS[::-1], strict=True)
    ]
    if not explanation.known.all():
        legend.append(("out-of-vocabulary", ""))
    x, canvas = view.width - 4.0, canvas.group(0, 64 * view.is_narrow)
    for name, fill in reversed(legend):
        name = truncate_text(name, (view.width - 160) / 2, 12) if fill else name
        x -= measure_text_width(name, 12) + 24
        if fill:
            canvas.rect(x, 16, 12, 12, rx=2, fill=theme.tint_color(fill, 0.66))
        else:
            canvas.rect(
                x, 16, 12, 12, rx=2, fill="none", stroke=theme.FOREGROUND, stroke_dasharray="3 2"
            )
        canvas.text(x + 17, 26.5, name, 12, fill=theme.MUTED)


def _draw_overview(canvas: Canvas, view: SentenceView) -> None:
    """Draw the attributions of a long text as one strip, and frame the visible span."""
    token_range, count = view.columns.token_range, len(view.scores)
    starts = np.linspace(0, count, min(count, 125), endpoint=False).astype(int)
    shows_characters = view.columns.character_level and count <= MAX_OVERVIEW_CHARACTERS
    step = (
        min(view.width - 14 - view.grid_left, 11 * count) / count
        if shows_characters
        else (view.grid_right - view.grid_left) / count
    )
    edges = view.grid_left + np.append(starts, count) * step
    shades = normalize_values(np.add.reduceat(view.scores, starts), 0.5)
    draw_heatmap(canvas, (edges[:-1], edges[1:]), view.top, 14, shades[None], gap=0)
    for left, letter in zip(
        edges, view.explanation.tokens if shows_characters else (), strict=False
    ):
        size = min(step / max(measure_text_width(letter, 1, mono=True), 0.6), 12)
        canvas.text(left + step / 2, view.top + 11, letter, size, anchor="middle", mono=True)
    left, width = view.grid_left + token_range.start * step, max(len(token_range) * step, 3)
    canvas.rect(
        left, view.top - 2, width, 18, rx=2, fill="none", stroke=theme.FOREGROUND, stroke_width=1.3
    )
    canvas.text(14, view.top + 11, "All" if view.is_narrow else "Whole text", 12.5, bold=True)
    unit = get_token_name(view.explanation).title()
    range_label = f"{unit}s {token_range.start + 1:,} to {token_range.stop:,} of {count:,}"
    canvas.text(
        view.grid_left, view.top + 29, f"{range_label} are drawn below.", 11, fill=theme.MUTED
    )


def _draw_matrix(canvas: Canvas, view: SentenceView, top: float) -> float:
    """Draw the transposed sentence matrix, one column per token. Return its bottom."""
    explanation, columns = view.explanation, view.columns
    rows = np.array(columns.positions) + explanation.edge
    valid_mask = (rows >= 0) & (rows < len(explanation.matrix))
    values = explanation.matrix[rows[valid_mask], :MAX_DIMENSIONS].T  # (D, columns)
    bounds = columns.edges[:-1][valid_mask], columns.edges[1:][valid_mask]
    step = 19 if view.shows_values else min(64 / max(len(values), 1), 12)
    height = max(step * len(values), 64)
    symbols = "(N, L, D)" if len(values) else "(N, L, V)"
    shape = 1, *_get_matrix_shape(explanation)
    top = draw_label(canvas, view, top + 6 * view.is_narrow, 26, "Sentence matrix", symbols, shape)
    if not len(values):
        canvas.rect(
            view.grid_left, top, view.grid_right - view.grid_left, height, rx=3, fill=theme.PANEL
        )
        note = "One-hot: each word is a single 1 among V − 1 zeros."
        canvas.text(
            (view.grid_left + view.grid_right) / 2,
            top + 36,
            note,
            anchor="middle",
            fill=theme.MUTED,
        )
        return top + height
    # Clip the color scale, so that outliers do not compress it.
    color_limit = np.quantile(abs(values[values != 0]), 0.97) if values.any() else 1
    gap = 1.0 * (step > 6)
    inset = bounds[0] + 0.8 * (1 - gap), bounds[1] - 0.8 * (1 - gap)
    draw_heatmap(canvas, inset, top, step, values / color_limit, VALUE_COLORS, gap)
    for (row, column), value in np.ndenumerate(values) if view.shows_values else ():
        draw_cell_value(
            canvas, bounds[0][column], bounds[1][column], top + (row + 0.5) * step, value
        )
    if explanation.matrix.shape[1] > MAX_DIMENSIONS and not view.is_narrow:
        canvas.text(
            view.grid_left - 5,
            top + height,
            f"first {len(values)}",
            10,
            anchor="end",
            fill=theme.MUTED,
        )
    return top + height


def _get_matrix_shape(explanation: "Explanation") -> tuple[int, int]:
    return len(explanation.matrix), explanation.matrix.shape[1] or len(explanation.vocabulary)


def _format_prediction(explanation: "Explanation") -> str:
    return f"{explanation.label}, with probability {explanation.probabilities.max():.1%}"


def _format_top_phrases(
    explanation: "Explanation", max_width: float = 620, phrase_count: int = 2, separator: str = " "
) -> str:
    if explanation.flag:
        return WARNINGS.get(explanation.flag, f"The text is {explanation.flag}.")
    sentences = [
        f"{heading}: “{truncate_text(phrases[0].text, max_width)}” "
        f"({format_value(phrases[0].vote)})."
        for heading, phrases in (
            ("Most in favor", explanation.phrases),
            ("Most against", explanation.against),
        )
        if phrases and phrases[0].vote >= 0.005  # smaller values round to 0
    ]
    return separator.join(sentences[:phrase_count]) or "No phrase moves the prediction."


def _format_text_form(view: SentenceView) -> str:
    explanation, occluded = view.explanation, view.explanation.attribution == "occlusion"
    maps = ", ".join(str((1, *values.shape, *[1] * view.is_builtin)) for values in explanation.maps)
    tokens = f"{get_token_name(explanation).title()}s"
    shapes = [
        f"{tokens} {1, len(explanation.matrix)}",
        f"matrix {1, *_get_matrix_shape(explanation)}",
    ]
    shapes += [f"maps {maps}"] * bool(maps) + [
        f"concatenated {1, len(explanation.features)}"
    ] * explanation.exact
    unknown = list(dict.fromkeys(np.array(explanation.tokens, dtype=object)[~explanation.known]))
    top_filters = np.argsort(-abs(view.filter_contributions), kind="stable")[:5]
    lines = [
        _format_prediction(explanation),
        _format_top_phrases(explanation),
        f"Out-of-vocabulary {get_token_name(explanation)}s: {truncate_text(' '.join(unknown), 600)}"
        if unknown
        else "",
        " → ".join([*shapes, f"logits {1, len(explanation.classes)}"]),
        f"Attributions are by occlusion: each {get_token_name(explanation)} was hidden in turn."
        * occluded,
        *(
            describe_filter(view, filter_index)
            for filter_index in top_filters.tolist()
            if view.filter_contributions[filter_index]
        ),
    ]
    return "\n".join(filter(None, lines))
