"""The phrases behind a prediction.

The candidates are the winning windows, or in a model with none, runs of words with a high score.
The method decides the number that each is given, and so their order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..backends.base import Activations, PooledFeatures
from ..text.sentences import Sentences, to_offsets
from .attribution import Attributor
from .margins import get_noise_floor
from .positions import compact_positions, decode_positions, split_into_runs

MIN_FRACTION = 0.1  # of the strongest phrase's number; a weaker one is left out
MAX_PHRASES = 16  # of one text


class Phrase(NamedTuple):
    text: str
    places: Sequence[int]  # positions among the tokens
    vote: float  # how far it moves the predicted class's margin, in logits


class Candidates(NamedTuple):
    rows: ndarray  # (candidates,): the sentence of each
    positions: Sentences  # in the model's input, a row for each candidate
    votes: ndarray  # (candidates,)


def find_window_candidates(
    attributor: Attributor, sentences: Sentences, batch: Activations, pooled: PooledFeatures,
    sign: int,
) -> Candidates:  # fmt: skip
    """Sum the contributions of the filters whose winning windows hold the same words."""
    contributions = attributor.compute_contributions(sentences, batch, pooled)  # (N, features)
    layer_count, layers = len(batch.index.layers), batch.index.locate(pooled.filters.clip(0))[0]
    offsets = to_offsets((pooled.winners.max(1).clip(0) + 1) * layer_count)
    keys = offsets[:-1, None] + layers + pooled.winners.clip(0) * layer_count
    sums = np.bincount(keys.ravel(), contributions.ravel())
    keys = np.flatnonzero(sums)
    rows = np.searchsorted(offsets, keys, "right") - 1
    windows, layers = np.divmod(keys - offsets[rows], layer_count)

    prefix, suffix = map(len, attributor.clf.boundary_ids)
    lengths, positions = sentences.lengths[batch.rows], batch.index.get_positions(layers, windows)
    mask = (positions >= prefix) & (positions < lengths[rows, None] - suffix)
    tokens = np.where(mask, to_offsets(lengths)[rows, None] + positions, -1)  # across the batch
    # Windows of different sizes hold the same words where they reach past the text.
    first, last, size = tokens[np.arange(len(rows)), mask.argmax(1)], tokens.max(1), mask.sum(1)
    spans = (first * (mask.shape[1] + 1) + size) * (lengths.max() + 1) + last - first
    _, unique, inverse = np.unique(spans, return_index=True, return_inverse=True)
    votes = np.bincount(inverse, sign * sums[keys] * (size > 0), len(unique))
    order = _rank_by_vote(rows[unique], votes, batch.logits)
    order = order[_select_disjoint(rows[unique[order]], tokens[unique[order]])]
    selected = unique[order]
    ragged = Sentences(positions[selected][mask[selected]], to_offsets(size[selected]))
    return Candidates(batch.rows[rows[selected]], ragged, votes[order])


def find_run_candidates(row: int, scores: ndarray, logits: ndarray) -> Candidates:
    threshold = max(MIN_FRACTION * scores.max(initial=0), float(get_noise_floor(logits)))
    runs = split_into_runs(np.flatnonzero(scores >= threshold).tolist())
    runs = sorted(runs, key=lambda run: -scores[run].sum().round(4))[:MAX_PHRASES]
    votes = np.array([scores[run].sum() for run in runs])
    return Candidates(np.full(len(runs), row), Sentences.from_rows(runs), votes)


def rank_phrases(
    attributor: Attributor, sentences: Sentences, logits: ndarray, tokens: list[list[str]],
    parts: list[Candidates], sign: int, count: int = MAX_PHRASES,
) -> list[list[Phrase]]:  # fmt: skip
    """For each sentence, the phrases for its predicted class (or with −1, against), in order."""
    rows, votes = np.concatenate([p.rows for p in parts]), np.concatenate([p.votes for p in parts])
    lengths = np.concatenate([part.positions.lengths for part in parts])
    positions = Sentences(np.concatenate([p.positions.ids for p in parts]), to_offsets(lengths))
    if attributor.method == "occlusion":
        votes = sign * attributor.measure_occlusion(sentences, logits, rows, positions)
    order = _rank_by_vote(rows, votes, logits)
    order = order[np.arange(len(order)) - np.searchsorted(rows[order], rows[order]) < count]

    phrases: list[list[Phrase]] = [[] for _ in tokens]
    flat, offsets = positions.ids - len(attributor.clf.boundary_ids[0]), positions.offsets.tolist()
    for index, row, vote in zip(
        *(a.tolist() for a in (order, rows[order], votes[order])), strict=True
    ):
        span = [
            p for p in flat[offsets[index] : offsets[index + 1]].tolist() if p < len(tokens[row])
        ]
        text = decode_positions(attributor.clf.vocabulary, tokens[row], span)
        phrases[row].append(Phrase(text, compact_positions(span), vote))
    return phrases


def _rank_by_vote(rows: ndarray, votes: ndarray, logits: ndarray) -> ndarray:
    """Return the indices of the votes that count, by sentence and then strongest first."""
    strongest = np.zeros(len(logits))
    np.maximum.at(strongest, rows, votes)
    thresholds = np.maximum(MIN_FRACTION * strongest, get_noise_floor(logits))
    indices = np.flatnonzero(votes >= thresholds[rows])
    return indices[np.lexsort((-votes[indices].round(4), rows[indices]))]


def _select_disjoint(rows: ndarray, tokens: ndarray) -> ndarray:
    """Greedily take each sentence's strongest window that overlaps none taken before."""
    is_taken, is_selected = np.zeros(tokens.max(initial=0) + 2, bool), np.zeros(len(rows), bool)
    remaining = np.arange(len(rows))
    for _ in range(MAX_PHRASES):
        strongest = remaining[np.diff(rows[remaining], prepend=-1) > 0]
        is_selected[strongest] = is_taken[tokens[strongest]] = True
        is_taken[-1] = False  # position −1 is no word
        remaining = remaining[~is_taken[tokens[remaining]].any(1)]
    return np.flatnonzero(is_selected)
