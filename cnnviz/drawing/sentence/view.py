"""The state that the parts of the sentence diagram share: visible tokens, filters and colors."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..kit import theme
from ..kit.class_names import truncate_class_names
from .words import (
    MAX_CHARACTERS,
    MAX_WORDS,
    TokenColumns,
)

if TYPE_CHECKING:
    from ...interpret.explanation import Explanation

LEFT, RIGHT_MARGIN = 142, 258  # of the token columns
TOP = 76  # of the row of words
NARROW_LEFT, NARROW_RIGHT_MARGIN, NARROW_TOP = 40, 62, 122  # where labels are above their rows
MAX_SLIDE_LAYERS = 6
MAX_PADDING_COLUMNS = 40  # on each side


def get_token_name(explanation: "Explanation") -> str:
    """Return "character" or "word", according to the tokenizer."""
    return "character" if explanation.vocabulary.tokenizer == "characters" else "word"


def get_max_drawn_tokens(explanation: "Explanation", width: int = theme.WIDTH) -> int:
    count = MAX_WORDS if get_token_name(explanation) == "word" else MAX_CHARACTERS
    return count * min(width + 60, theme.WIDTH) // theme.WIDTH


def select_span(scores: np.ndarray, max_tokens: int, first: int | None = None) -> range:
    """Return at most `max_tokens` positions from `first`, or else around the largest `scores`.

    That default span always contains the token that supports the prediction most.
    """
    hidden_count = max(len(scores) - max_tokens, 0)
    if first is None and hidden_count:
        density = np.convolve(abs(scores), np.hanning(max_tokens), "same")
        top_token = scores.argmax() if scores.max() > 0 else scores.argmin()
        density[abs(np.arange(len(scores)) - top_token) > max_tokens // 3] = -1
        first = int(density.argmax()) - max_tokens // 2
    start = min(max(first or 0, 0), hidden_count)
    return range(start, min(start + max_tokens, len(scores)))


@dataclass(frozen=True, eq=False)
class SentenceView:
    """An explanation, with the selection of its filters and tokens that is drawn."""

    explanation: "Explanation"
    filters_per_layer: int
    first_token: int | None  # None selects the span with the largest attributions
    width: int = theme.WIDTH
    wide: bool = False

    @property
    def is_narrow(self) -> bool:
        return theme.is_narrow(self.width)

    @property
    def top(self) -> int:
        return NARROW_TOP if self.is_narrow else TOP

    @property
    def grid_left(self) -> int:
        return NARROW_LEFT if self.is_narrow else LEFT

    @property
    def grid_right(self) -> int:
        return self.width - (NARROW_RIGHT_MARGIN if self.is_narrow else RIGHT_MARGIN)

    @property
    def pooled_x(self) -> int:
        return self.grid_right + 14

    @property
    def features_x(self) -> int:
        return self.grid_right + 84

    @property
    def bars_x(self) -> int:
        return self.grid_right + 186

    @cached_property
    def visible_layers(self) -> list[int]:
        """The indices of the drawn layers: all, or on a slide a few evenly spaced ones."""
        count = len(self.explanation.maps)
        spaced = np.linspace(0, count - 1, min(count, MAX_SLIDE_LAYERS if self.wide else count))
        return [round(index) for index in spaced.tolist()]

    @property
    def positive_class(self) -> int:
        """The class that is drawn blue. With two classes it is fixed, so colors never swap."""
        return 1 if len(self.explanation.classes) == 2 else self.explanation.predicted

    @property
    def is_builtin(self) -> bool:
        """Whether the model is a SentenceCNN, whose layers are named by kernel size alone."""
        layers = self.explanation.index.layers
        return bool(layers) and not layers[0].name

    @property
    def direction_labels(self) -> tuple[str, str]:
        """The labels of the negative (orange) and positive (blue) directions."""
        names = truncate_class_names(self.explanation.classes, 110, 12)
        return names[0] if len(names) == 2 else "other classes", names[self.positive_class]

    @cached_property
    def contributions(self) -> np.ndarray:
        weights = self.explanation.margin_weights[:, self.positive_class]
        return np.asarray(self.explanation.features * weights)  # (features,)

    @cached_property
    def scores(self) -> np.ndarray:
        is_predicted = self.positive_class == self.explanation.predicted
        return self.explanation.scores if is_predicted else -self.explanation.scores  # (tokens,)

    def sum_by_filter(self, values: np.ndarray) -> np.ndarray:
        """Sum per-feature `values` over each filter's features."""
        filter_count = len(self.explanation.index)
        return np.bincount(self.explanation.filters + 1, values, filter_count + 1)[1:]

    @cached_property
    def filter_contributions(self) -> np.ndarray:
        return self.sum_by_filter(self.contributions)

    def is_pooled(self, layer: int) -> bool:
        """Return whether the filters of `layer` feed the output layer directly."""
        return bool(
            np.isin(self.explanation.filters, self.explanation.index.get_filter_range(layer)).any()
        )

    def is_modified_before_pooling(self, layer: int) -> bool:
        """Return whether the features of `layer` differ from its maxima, as after a residual."""
        explanation = self.explanation
        (layers, rows) = self.explanation.index.locate(self.explanation.filters)
        in_layer = (layers == layer) & (explanation.winners >= 0) & (explanation.features != 0)
        cells = explanation.maps[layer][rows[in_layer], explanation.winners[in_layer]]
        return not explanation.averaged and not np.allclose(
            cells, explanation.features[in_layer], atol=1e-4
        )

    @cached_property
    def visible_filters(self) -> list[np.ndarray]:
        """Per layer, the filters with the largest contributions, alternating in sign.

        A layer with no contributions is ranked by the range of its activations.
        """
        selected = []
        for layer, values in enumerate(self.explanation.maps):
            filter_indices = np.array(self.explanation.index.get_filter_range(layer))
            count = (
                len(filter_indices)
                if len(filter_indices) <= self.filters_per_layer + 1
                else self.filters_per_layer
            )
            importance = (
                self.filter_contributions[filter_indices]
                if self.is_pooled(layer)
                else np.ptp(values, axis=1)
            )
            order = np.argsort(-abs(importance), kind="stable")
            is_positive = importance[order] > 0
            is_weak = abs(importance[order]) <= abs(importance).max() / 3
            rank = np.where(
                is_weak,
                len(filter_indices),
                np.where(is_positive, is_positive.cumsum(), (~is_positive).cumsum()),
            )
            count *= layer in self.visible_layers
            selected.append(filter_indices[np.sort(order[rank.argsort(kind="stable")[:count]])])
        return selected

    @cached_property
    def shows_values(self) -> bool:
        """Whether the model and the text are small enough to print every value."""
        explanation = self.explanation
        few = 0 < len(explanation.features) <= 12 and explanation.matrix.shape[1] <= 8
        return (
            few
            and len(self.positions) <= 20
            and sum(map(len, self.visible_filters)) == len(explanation.index)
        )

    def get_features(self, filter_index: int) -> np.ndarray:
        """Return the indices of the features of one filter."""
        return np.flatnonzero(self.explanation.filters == filter_index)

    def get_top_feature(self, filter_index: int) -> int:
        """Return the feature of one filter with the largest absolute contribution."""
        features = self.get_features(filter_index)
        return int(features[abs(self.contributions[features]).argmax()])

    @cached_property
    def cell_centers(self) -> list[tuple[np.ndarray, float]]:
        """Per layer, the cell centers in token positions, and their spacing."""
        layers = zip(self.explanation.index.layers, self.explanation.maps, strict=True)
        layouts = (layer.compute_centers(values.shape[1]) for layer, values in layers)
        return [(centers - self.explanation.edge, step) for centers, step in layouts]

    @cached_property
    def positions(self) -> range:
        """The token positions that are drawn, including adjacent padding positions."""
        explanation = self.explanation
        max_tokens = get_max_drawn_tokens(explanation, self.width)
        span = select_span(explanation.scores, max_tokens, self.first_token)
        ends = [-explanation.edge, len(explanation.tokens) + explanation.edge - 1]
        for layer, (centers, _) in enumerate(self.cell_centers):
            ends += [
                *explanation.get_positions(layer, 0),
                *explanation.get_positions(layer, len(centers) - 1),
            ]
            ends += np.floor(centers[[0, -1]]).astype(int).tolist()
        last = min(max(ends), len(explanation.tokens) + MAX_PADDING_COLUMNS - 1)
        start = span.start or max(min(*ends, 0), -MAX_PADDING_COLUMNS)
        stop = span.stop if span.stop < len(explanation.tokens) else last + 1
        return range(start, max(stop, start + 1))

    @cached_property
    def columns(self) -> TokenColumns:
        return TokenColumns.from_tokens(
            self.explanation.tokens,
            self.positions,
            self.grid_left,
            self.grid_right - self.grid_left,
            min_width=32 * self.shows_values,
        )

    @property
    def is_partial(self) -> bool:
        return len(self.columns.token_range) < len(self.explanation.tokens)

    @property
    def words_top(self) -> float:
        overview_height = 54 if self.is_narrow else 38  # of a long text
        return self.top + overview_height * self.is_partial
