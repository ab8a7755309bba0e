"""What the logits lose when filters are switched off."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from ..backends.base import Backend
from ..text.sentences import Sentences
from .margins import compute_margins, get_noise_floor

MAX_ARRAY_SIZE = 2**22
CHECKED_TEXTS = 32


class FilterMasker:
    """Where each filter adds a term of its own to the logits, the model is not run for each."""

    def __init__(self, backend: Backend, sentences: Sentences) -> None:
        self.backend, self.index = backend, backend.get_filter_index(sentences)
        sample = sentences.get_range(0, CHECKED_TEXTS)
        self.is_additive = self._map_features(sample, sentences) and (
            backend.is_additive or self._verify_terms(sample)
        )
        self.class_count = backend.compute_logits(sample.get_range(0, 1)).shape[1]

    def iter_effects(self, sentences: Sentences) -> Iterator[tuple[slice, slice, ndarray]]:
        """Yield some rows, some filters, and what each adds to the logits: (rows, filters, C)."""
        if self.is_additive:
            yield from self._iter_terms(sentences)
            return
        logits = self.backend.compute_logits(sentences).astype(float)
        for n in range(len(self.index)):
            effects = logits - self.backend.compute_logits(sentences, np.array([n]))
            yield slice(None), slice(n, n + 1), effects[:, None]

    def count_correct(
        self, sentences: Sentences, logits: ndarray, targets: ndarray, masks: ndarray
    ) -> ndarray:
        """Count the correct predictions with each row of `masks`, (masks, filters), off."""
        if not self.is_additive:
            runs = (self.backend.compute_logits(sentences, np.flatnonzero(mask)) for mask in masks)
            return np.array([np.count_nonzero(run.argmax(1) == targets) for run in runs])
        counts = np.zeros(len(masks))
        for rows, _, effects in self._iter_terms(sentences):
            masked = logits[rows] - np.tensordot(masks.astype(float), effects, (1, 1))
            counts += (masked.argmax(2) == targets[rows]).sum(1)
        return counts

    def _map_features(self, *sources: Sentences) -> bool:
        """Find the filter behind each feature. In some texts a feature is empty, and shows none."""
        self.filters = np.array(-1)
        for batch in (b for source in sources for b in self.backend.compute_activations(source)):
            if (pooled := batch.compute_pooled_features()) is None:
                return False
            self.filters, self.weights = np.maximum(self.filters, pooled.filters), pooled.weights
            if self.filters.min() >= 0:
                break
        return True

    def _verify_terms(self, sample: Sentences) -> bool:
        """Whether the terms predict the effect of masking. A filter may also feed other filters."""
        logits = self.backend.compute_logits(sample)
        effects = np.concatenate([part for _, _, part in self._iter_terms(sample)])
        for parity in (0, 1):
            filters = np.arange(parity, len(self.index), 2)
            masked = self.backend.compute_logits(sample, filters) + effects[:, filters].sum(1)
            if not (abs(compute_margins(masked - logits)).max(1) <= get_noise_floor(logits)).all():
                return False
        return True

    def _iter_terms(self, sentences: Sentences) -> Iterator[tuple[slice, slice, ndarray]]:
        _, rows, groups = np.unique(sentences.lengths, return_index=True, return_inverse=True)
        masked = self.backend.compute_features(sentences.take(rows), np.arange(len(self.index)))
        order = np.argsort(self.filters, kind="stable")[np.count_nonzero(self.filters < 0) :]
        filters, starts = np.unique(self.filters[order], return_index=True)
        step = max(MAX_ARRAY_SIZE // self.weights.size, 1)
        for start in range(0, len(sentences), step):
            features = self.backend.compute_features(sentences.get_range(start, start + step))
            gains = (features - masked[groups[start : start + step]]).astype(float)
            effects = np.zeros((len(features), len(self.index), self.weights.shape[1]))
            terms = gains[:, order, None] * self.weights[order]
            effects[:, filters] = (
                terms if len(order) == len(starts) else np.add.reduceat(terms, starts, 1)
            )
            yield slice(start, start + step), slice(None), effects
