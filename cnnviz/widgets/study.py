"""A widget for browsing the stored sensitivity study."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from ..display import draw
from ..drawing.kit import theme
from ..drawing.kit.picture import Picture
from .controls import Choice, Row
from .panel import Panel, portable


def browse_study() -> Panel:
    """Pick a factor and a corpus, and see our curve beside Zhang and Wallace's."""
    from ..study.results import (  # not in the page, which has no pandas
        NAMES,
        compare,
        list_studied_factors,
    )

    @cache
    def draw_chart(corpus: str, factor: str, width: int) -> Picture:
        return draw(compare(corpus, factor), width=width)

    return create_study_panel(list_studied_factors(), NAMES, draw_chart)


@portable
def create_study_panel(
    factor_corpora: Mapping[str, Sequence[str]],
    titles: Mapping[str, str],
    draw_chart: Callable[[str, str, int], Picture],
) -> Panel:
    """Create the panel. `draw_chart(corpus, factor, width)` returns one selection's picture."""
    factor = Choice("Factor", factor_corpora, "regions")
    corpus = Choice("Corpus", factor_corpora[factor.value], factor_corpora[factor.value][0], titles)

    def render(width: int) -> Picture:
        corpus.options = tuple(factor_corpora[factor.value])  # equal options keep the chosen corpus
        return draw_chart(corpus.value, factor.value, theme.select_preset_width(width))

    return Panel([Row(factor, corpus)], render)
