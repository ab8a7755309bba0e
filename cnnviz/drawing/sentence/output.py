"""The sum of the logit contributions, the logits and the probabilities."""

import numpy as np

from ..kit import theme
from ..kit.class_names import truncate_class_names
from ..kit.svg import Canvas
from ..kit.typography import Span, format_count, style_symbols, truncate_text
from .view import SentenceView
from .words import CLASS_COLORS, format_percent, format_value, normalize_values, style_shape

MAX_CLASSES = 4


def draw_output(canvas: Canvas, view: SentenceView) -> float:
    """Draw the terms beside the classes, or on a narrow page above them. Return the height."""
    background = canvas.group()
    if view.is_narrow:
        height = _draw_terms(canvas, view) - 10
        height += _draw_classes(canvas.group(20, height), view, 148, 208, view.width - 40)
    else:
        canvas = canvas.group((view.width - theme.WIDTH) / 2)
        class_height = _draw_classes(canvas.group(376), view, 168, 244, 502)
        height = max(_draw_terms(canvas, view), class_height)
    background.rect(8, 0, view.width - 16, height, rx=6, fill=theme.PANEL)
    return height


def _draw_terms(canvas: Canvas, view: SentenceView) -> float:
    is_exact = view.explanation.exact
    terms = _list_contribution_terms(view) if is_exact else _list_top_phrases(view)
    title = "Logit contributions, added up" if is_exact else "Largest attributions"
    canvas.text(20, 21, title, 12.5, bold=True)
    lengths = normalize_values(np.array([contribution for _, contribution in terms]), 1) * 70
    for index, ((name, contribution), length) in enumerate(zip(terms, lengths, strict=True)):
        y, is_total = 43 + 17 * index, is_exact and index == len(terms) - 1
        canvas.text(20, y, name, 12, bold=is_total)
        canvas.text(172, y, format_value(contribution, sign=True), 12, anchor="end", bold=is_total)
        fill = theme.tint_color(CLASS_COLORS[int(contribution < 0)], 1 if is_total else 0.6)
        canvas.rect(256 + min(length, 0), y - 10, abs(length), 11, fill=fill)
    canvas.line(256, 29, 256, 31 + 17 * len(terms))
    return 40 + 17 * len(terms)


def _draw_classes(
    canvas: Canvas, view: SentenceView, logits_right: float, bars_left: float, right: float
) -> float:
    """Draw a row for each class: its name, its logit, and a bar for its probability."""
    explanation = view.explanation
    classes = np.sort(np.argsort(-explanation.logits, kind="stable")[:MAX_CLASSES])
    names = truncate_class_names(explanation.classes, logits_right - 42, bold=True)
    shape = *style_symbols("(N, C) = "), *style_shape("(N, C)", (1, len(explanation.classes)))
    titles = [(0, "Logits", shape), (bars_left, "Probabilities", () if view.is_narrow else shape)]
    for x, title, spans in titles:
        heading = [Span(f"{title} ", theme.FOREGROUND, bold=True), *spans]
        canvas.text(x, 21, heading, 12, fill=theme.MUTED)
    center, gap = 32 + 12 * len(classes), bars_left - logits_right
    arrows = [(logits_right + gap / 2 - 22, 44), *[(-36, 22)] * (not view.is_narrow)]
    for x, length in arrows:
        canvas.path(f"M{x:g} {center}h{length}m-5 -4l5 4l-5 4", stroke=theme.MUTED)
    canvas.text(bars_left - gap / 2, center - 8, "softmax", 11, anchor="middle", fill=theme.MUTED)
    bar_length = right - 48 - bars_left
    for index, class_index in enumerate(classes):
        y, is_predicted = 49 + 24 * index, bool(class_index == explanation.predicted)
        logit, probability = explanation.logits[class_index], explanation.probabilities[class_index]
        label = canvas.group()
        label.set_tooltip(str(explanation.classes[class_index]))
        label.text(0, y, names[class_index], bold=is_predicted)
        canvas.text(logits_right, y, format_value(logit, True), anchor="end", bold=is_predicted)
        frame = {"rx": 3, "fill": theme.BACKGROUND, "stroke": theme.BORDER}
        canvas.rect(bars_left, y - 13, bar_length, 17, **frame)
        color = CLASS_COLORS[int(class_index != view.positive_class)]
        canvas.rect(bars_left, y - 13, bar_length * probability, 17, rx=3, fill=color)
        canvas.text(right, y, format_percent(probability), anchor="end", bold=is_predicted)
    if hidden_count := len(explanation.classes) - len(classes):
        y, rest = 49 + 24 * len(classes), 1 - explanation.probabilities[classes].sum()
        canvas.text(0, y, f"{hidden_count:,} more", fill=theme.MUTED)
        canvas.text(right, y, format_percent(rest), anchor="end", fill=theme.MUTED)
    return 40 + 24 * (len(classes) + (hidden_count > 0))


def _list_contribution_terms(view: SentenceView) -> list[tuple[str, float]]:
    pooled_filters = np.unique(view.explanation.filters[view.explanation.filters >= 0])
    drawn = np.intersect1d(np.concatenate(view.visible_filters), pooled_filters)
    drawn_total = view.filter_contributions[drawn].sum()
    hidden_count = len(pooled_filters) - len(drawn)
    terms = [(f"{format_count(len(drawn), 'filter')} drawn", drawn_total)]
    remainder = view.contributions.sum() - drawn_total
    terms += [(f"{hidden_count:,} more" if hidden_count else "the others", remainder)] * bool(
        hidden_count or abs(remainder) > 1e-6
    )
    terms += [("bias", view.explanation.bias_votes[view.positive_class])]
    return [*terms, ("total", sum(value for _, value in terms))]


def _list_top_phrases(view: SentenceView) -> list[tuple[str, float]]:
    explanation = view.explanation
    sign = 1 if view.positive_class == view.explanation.predicted else -1
    terms = [(phrase.text, sign * phrase.vote) for phrase in explanation.phrases] + [
        (phrase.text, -sign * phrase.vote) for phrase in explanation.against
    ]
    terms.sort(key=lambda term: -abs(term[1]))
    return [(truncate_text(text, 104, 12), value) for text, value in terms[:4]]
