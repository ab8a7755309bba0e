"""`explain`: one text on its way through a network, and what each part adds to the prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..backends.base import PooledFeatures
from ..datasets.labels import Label
from ..display import Drawable
from ..errors import CnnvizError
from ..model.filter_index import NO_POSITION, FilterIndex
from ..model.predictor import Predictor
from ..text.encoder import TextEncoder
from .attribution import MAX_OCCLUDED_TOKENS, Attributor
from .margins import compute_margins, require_classifier
from .phrases import Phrase, find_run_candidates, find_window_candidates, rank_phrases
from .positions import compact_positions, decode_positions

MAX_WORDS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Drawable):
    """Where `exact`, `contributions.sum(0) + bias` is `logits`. Otherwise there are no features."""

    drawn_by = "cnnviz.drawing.sentence.diagram:draw_sentence"

    vocabulary: TextEncoder
    classes: list[Label]
    tokens: list[str]  # the text's own
    edge: int  # how many special tokens the model reads before them
    known: np.ndarray  # (tokens,), False for an out-of-vocabulary word
    flag: str  # why to distrust the prediction, or ""
    index: FilterIndex
    matrix: np.ndarray  # (L, D), special tokens included; (L, 0) for a model with no embedding
    maps: list[np.ndarray]  # each convolution's (F, W), after its activation
    attention: list[np.ndarray]  # each attention layer's (heads, L, L), in execution order
    hidden_states: list[np.ndarray]  # each recurrent layer's (L, H)
    logits: np.ndarray  # (C,)
    probabilities: np.ndarray  # (C,)
    features: np.ndarray  # (features,), the pooled and joined vector
    filters: np.ndarray  # (features,), the filter behind each, or −1
    winners: np.ndarray  # (features,), its window (an average's largest), or −1 if it has none
    averaged: bool  # a feature is the mean of several cells
    weights: np.ndarray  # (features, C), of the output layer
    bias: np.ndarray  # (C,)
    phrases: list[Phrase]  # the words that support the prediction, strongest first
    against: list[Phrase]  # and those that oppose it
    scores: np.ndarray  # (tokens,), each word's part in the predicted class's margin
    attribution: str  # the method behind `scores` and the phrases' numbers

    @property
    def exact(self) -> bool:
        return len(self.features) > 0

    @property
    def contributions(self) -> np.ndarray:
        return np.asarray(self.features[:, None] * self.weights)  # (features, C)

    @property
    def predicted(self) -> int:
        """The index of the predicted class in `classes`."""
        return int(self.logits.argmax())

    @property
    def label(self) -> Label:
        return self.classes[self.predicted]

    @cached_property
    def margin_weights(self) -> np.ndarray:
        """What one unit of each feature adds to each class's margin over the others' mean."""
        return compute_margins(self.weights)  # (features, C)

    @property
    def votes(self) -> np.ndarray:
        return compute_margins(self.contributions)  # (features, C)

    @property
    def bias_votes(self) -> np.ndarray:
        return compute_margins(self.bias)  # (C,)

    def get_positions(self, layer: int, window: int) -> Sequence[int]:
        """Return the positions in `tokens` under a cell of `maps[layer]`. Some may lie outside."""
        positions = self.index.layers[layer].get_positions(window)
        return compact_positions((positions[positions > NO_POSITION // 2] - self.edge).tolist())

    def words(self, layer: int, window: int) -> str:
        return decode_positions(self.vocabulary, self.tokens, self.get_positions(layer, window))

    def window(self, feature: int) -> str:
        """Return the words of a feature's winning window."""
        if self.winners[feature] < 0:
            return ""
        return self.words(self.index.locate(self.filters[feature])[0], self.winners[feature])


def explain(
    clf: Predictor, text: str, method: str = "occlusion", *, phrases: bool = True
) -> Explanation:
    """Run one text through a classifier, and keep everything that decides its prediction.

    `method` gives the words and phrases their numbers. "occlusion" measures what the prediction
    loses when they are hidden. "dot products" shares out the winning windows' contributions.
    `phrases=False` leaves `.phrases` and `.against` empty, which saves two passes of the model.
    """
    tokens = tokenize_within_limit(clf, text, MAX_WORDS)
    words = clf.vocabulary.encode_tokens([tokens])
    sentence, edge = clf.frame(words), len(clf.boundary_ids[0])
    backend = clf.select_backend(min(len(sentence.ids) ** 2, MAX_OCCLUDED_TOKENS), is_probe=True)
    attributor, (batch,) = Attributor(clf, backend, method), backend.compute_activations(sentence)
    pooled, logits = attributor.compute_pooled_features(batch), batch.logits[0]
    if pooled and method == "dot products":
        scores = attributor.score_by_dot_products(sentence, batch, pooled)
    else:
        scores = attributor.score_by_occlusion(sentence, logits)

    def find_phrases(sign: int) -> list[Phrase]:
        if not phrases:
            return []
        if pooled:
            candidates = find_window_candidates(attributor, sentence, batch, pooled, sign)
        else:
            candidates = find_run_candidates(0, sign * scores, logits)
        return rank_phrases(attributor, sentence, logits[None], [tokens], [candidates], sign)[0]

    empty = np.zeros((1, 0), int)
    head = pooled or PooledFeatures(
        empty, empty, empty[0], np.zeros((0, len(logits))), 0 * batch.logits, is_averaged=False
    )
    features, weights, bias = (
        a.astype(float) for a in (head.values[0], head.weights, head.bias[0])
    )
    return Explanation(
        clf.vocabulary, clf.classes, tokens, edge, words.ids != clf.vocabulary.unknown_id,
        clf.flags(words)[0], batch.index, *batch.compute_layer_outputs(),
        (features[:, None] * weights).sum(0) + bias if pooled else logits,
        clf.to_probabilities(logits.astype(float)), features, head.filters, head.winners[0],
        head.is_averaged, weights, bias, find_phrases(1), find_phrases(-1),
        np.pad(scores, (0, edge + len(tokens)))[edge : edge + len(tokens)], method,
    )  # fmt: skip


def tokenize_within_limit(clf: Predictor, text: str, max_words: int) -> list[str]:
    require_classifier(clf)
    tokens = clf.vocabulary.tokenize(text)
    if len(tokens) > max_words:
        raise CnnvizError(
            f"The text has {len(tokens):,} words, and the limit here is {max_words:,}. "
            "Give one part of it at a time."
        )
    return tokens
