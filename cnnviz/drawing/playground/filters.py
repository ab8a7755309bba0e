"""A compact gallery as HTML, which reflows to any width. The site's playground.css styles it."""

from html import escape
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING

from ..kit import theme

if TYPE_CHECKING:
    from ...interpret.ngrams import Filter, Gallery

MAX_CARD_COUNT = 96


def render_filter_cards(gallery: "Gallery") -> str:
    """One card for each filter. Their order is fixed, so that each can be watched."""
    branches = [list(branch) for _, branch in groupby(gallery.filters, lambda item: item.region)]
    count_per_branch = max(MAX_CARD_COUNT // len(branches), 1)
    filters = list(chain.from_iterable(islice(branch, count_per_branch) for branch in branches))
    max_value = max((ngram.value for item in filters for ngram in item.ngrams), default=0)
    cards = "".join(_render_card(gallery, item, max(max_value, 1)) for item in filters)
    caption = (
        f"The strongest n-grams in {gallery.texts:,} of the training texts. A bar shows the "
        "filter’s output, and the arrow the class that it contributes to."
    )
    if len(filters) < len(gallery.filters):
        caption += f" {len(filters)} of the {len(gallery.filters):,} filters are shown."
    return f'<ol class="filters">{cards}</ol><p class="hint">{caption}</p>'


def _render_card(gallery: "Gallery", item: "Filter", max_value: float) -> str:
    is_binary = len(gallery.classes) == 2  # then the colors match the sentence's picture
    colors = (theme.NEGATIVE, theme.POSITIVE) if is_binary else theme.SERIES_COLORS
    color = colors[gallery.classes.index(item.label) % len(colors)]
    role = f"→ <b>{escape(str(item.label))}</b>" if item.ngrams else "is dead"
    ngrams = "".join(
        f'<span style="--strength:{max(ngram.value, 0) / max_value:.0%}" '
        f'title="{escape(ngram.text)}">{escape(ngram.text) or "(boundary)"}</span>'
        for ngram in item.ngrams
    )
    heading = f"<small>#{item.number}, k = {item.region} {role}</small>"
    return f'<li style="--class-color:{color}">{heading}{ngrams}</li>'
