"""The two methods that give each word its part in the margin of the predicted class."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy import ndarray

from ..backends.base import Activations, Backend, Cells, PooledFeatures
from ..errors import CnnvizError
from ..model.predictor import Predictor
from ..text.sentences import Sentences
from .margins import compute_margins

METHODS = ("occlusion", "dot products")
MAX_OCCLUDED_TOKENS = 2**15  # in all the copies of one text; beyond that, runs are hidden together
RUN_COUNT, SPLIT_COUNT = 32, 4  # runs hidden in each round; parts that an important run is cut into


@dataclass(eq=False)
class Attributor:
    """Measures what words add to a classifier's predictions. Positions count the boundary ids."""

    clf: Predictor
    backend: Backend
    method: str = METHODS[0]
    _baselines: dict[int, ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise CnnvizError(f"method is {self.method!r}. Use one of: {METHODS}.")

    def is_word(self, ids: ndarray) -> ndarray:
        """An out-of-vocabulary word is hidden already."""
        return ~np.isin(ids, self.clf.vocabulary.special_ids)

    def compute_pooled_features(self, batch: Activations) -> PooledFeatures | None:
        pooled = batch.compute_pooled_features()
        if self.method == "dot products" and (pooled is None or pooled.is_averaged):
            raise CnnvizError(
                'method="dot products" needs max-pooled feature maps that feed a last nn.Linear, '
                'and this model has none. Use method="occlusion".'
            )
        return pooled

    def measure_occlusion(
        self, sentences: Sentences, logits: ndarray, rows: ndarray, hidden: Sentences
    ) -> ndarray:
        """Return the margin that sentence `rows[i]` loses without the positions `hidden[i]`."""
        if not len(rows):
            return np.zeros(0)
        copies = sentences.take(rows)
        indices = hidden.ids + np.repeat(copies.offsets[:-1], hidden.lengths)
        copies.ids[indices[self.is_word(copies.ids[indices])]] = self.clf.vocabulary.occlusion_id
        losses = compute_margins(logits[rows] - self.backend.compute_logits(copies))
        return np.asarray(losses[np.arange(len(rows)), logits[rows].argmax(1)].astype(float))

    def score_by_occlusion(self, sentence: Sentences, logits: ndarray) -> ndarray:
        """Hide each word in turn. In a long text, hide runs, and split those that matter most."""
        words, scores = np.flatnonzero(self.is_word(sentence.ids)), np.zeros(len(sentence.ids))
        count = len(words) if len(words) * len(scores) <= MAX_OCCLUDED_TOKENS else RUN_COUNT
        runs = np.array_split(words, min(count, len(words))) if len(words) else []
        while runs:
            rows, hidden = (
                np.zeros(len(runs), int),
                Sentences.from_rows(run.tolist() for run in runs),
            )
            losses = self.measure_occlusion(sentence, logits[None], rows, hidden)
            scores[hidden.ids] = np.repeat(losses / hidden.lengths, hidden.lengths)
            largest = np.argsort(-abs(losses).round(4), kind="stable")[: RUN_COUNT // SPLIT_COUNT]
            parents = [runs[index] for index in largest if len(runs[index]) > 1]
            runs = [
                part for run in parents for part in np.array_split(run, SPLIT_COUNT) if len(part)
            ]
        return scores

    def score_by_dot_products(
        self, sentence: Sentences, batch: Activations, pooled: PooledFeatures
    ) -> ndarray:
        """Share each winning window's contribution among its words, by what each adds to it."""
        contributions = self.compute_contributions(sentence, batch, pooled)[0]
        features = np.flatnonzero(contributions)
        filters, windows = pooled.filters[features], pooled.winners[0, features]
        positions = batch.index.get_positions(batch.index.locate(filters)[0], windows)
        positions = self.keep_words(sentence, 0 * features, positions)
        cells = Cells(0 * features, filters, windows, positions)
        inputs = self.compute_word_inputs(sentence, cells)
        totals = inputs.sum(1)  # where the words cancel out, there is only rounding error to share
        rates = np.divide(contributions[features], totals, out=0 * totals, where=abs(totals) > 1e-5)
        mask = positions >= 0
        return np.bincount(positions[mask], (inputs * rates[:, None])[mask], len(sentence.ids))

    def compute_word_inputs(self, sentences: Sentences, cells: Cells) -> ndarray:
        if not len(cells.rows):
            return np.zeros(cells.positions.shape)
        return self.backend.compute_word_inputs(sentences, cells, self.clf.vocabulary.occlusion_id)

    def keep_words(self, sentences: Sentences, rows: ndarray, positions: ndarray) -> ndarray:
        """Replace by −1 each of `positions`, (cells, size), where its sentence has no word."""
        is_inside = (positions >= 0) & (positions < sentences.lengths[rows, None])
        is_word = np.append(self.is_word(sentences.ids), False)
        indices = np.where(is_inside, sentences.offsets[rows, None] + positions, -1)
        return np.where(is_word[indices], positions, -1)

    def compute_contributions(
        self, sentences: Sentences, batch: Activations, pooled: PooledFeatures
    ) -> ndarray:
        """Return what each feature adds to the margin, above its value with every word hidden."""
        lengths, first_rows = np.unique(sentences.lengths[batch.rows], return_index=True)
        if (is_new := ~np.isin(lengths, list(self._baselines))).any():
            blank = sentences.take(batch.rows[first_rows[is_new]])
            ids = np.where(self.is_word(blank.ids), self.clf.vocabulary.occlusion_id, blank.ids)
            features = self.backend.compute_features(replace(blank, ids=ids.astype(np.int32)))
            self._baselines |= zip(lengths[is_new].tolist(), features, strict=True)
        baselines = np.array([self._baselines[length] for length in lengths.tolist()])
        gains = pooled.values - baselines[lengths.searchsorted(sentences.lengths[batch.rows])]
        gains *= compute_margins(pooled.weights).T[batch.logits.argmax(1)]
        # Every window that ReLU silences ties at 0, so none of them is the winner.
        contributions: ndarray = gains * ((pooled.values != 0) & (pooled.winners >= 0))
        return contributions
