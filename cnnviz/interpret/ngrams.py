"""`top_ngrams`: what each filter responds to, as its strongest phrases in a corpus."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..backends.base import Activations, Cells
from ..config import require_integer
from ..datasets.corpus import Corpus
from ..datasets.labels import Label
from ..display import Drawable
from ..errors import CnnvizError
from ..model.filter_index import FilterIndex
from ..model.predictor import Predictor
from ..text.arguments import to_texts
from ..text.sentences import Sentences
from .attribution import Attributor
from .margins import compute_margins, require_classifier
from .masking import FilterMasker
from .positions import decode_positions

MIN_DUPLICATE_CORRELATION = 0.95  # between the maxima of two filters
# The texts on which influence is measured; fewer if the module must be run again for each filter.
MAX_INFLUENCE_TEXTS, MAX_RERUN_TEXTS = 2_000, 200


class Ngram(NamedTuple):
    words: tuple[str, ...]  # one for each position that the filter reads; "" lies beyond the text
    value: float  # the filter's output
    inputs: tuple[float, ...]  # what each word adds to it, before the activation
    row: int  # the text that it comes from
    text: str


@dataclass(frozen=True)
class Filter:
    number: int
    region: int  # how many words it reads
    label: Label  # the class whose margin it raises
    influence: float  # the standard deviation of what that margin loses without it, in logits
    ngrams: list[Ngram]  # strongest first; none for a dead filter
    dead: bool  # it gives every text the same value
    duplicates: int | None  # an earlier filter that does the same job
    layer: str = ""  # its name, in a user's module

    @property
    def key_word(self) -> int | None:
        """The position in the window that adds most to the filter's strongest phrases."""
        inputs = [ngram.inputs for ngram in self.ngrams]
        return int(np.sum(inputs, axis=0).argmax()) if inputs else None


@dataclass(frozen=True, repr=False)
class Gallery(Drawable):
    drawn_by = "cnnviz.drawing.reports.gallery:draw_gallery"

    classes: list[Label]
    filters: list[Filter]
    texts: int

    @property
    def dead(self) -> list[int]:
        return [item.number for item in self.filters if item.dead]

    @property
    def duplicates(self) -> list[int]:
        return [item.number for item in self.filters if item.duplicates is not None]

    def only(self, numbers: Iterable[int]) -> "Gallery":
        """A gallery of these filters alone."""
        by_number = {item.number: item for item in self.filters}
        try:
            return Gallery(self.classes, [by_number[number] for number in numbers], self.texts)
        except KeyError as error:
            raise CnnvizError(f"This gallery has no filter {error}. See its .filters.") from error


class _Match(NamedTuple):
    value: float
    row: int
    window: int
    positions: ndarray  # among the sentence's ids, or −1


def top_ngrams(clf: Predictor, corpus: Corpus | Iterable[str], count: int = 5) -> Gallery:
    """Each filter's strongest distinct phrases. Each text offers a filter its one best window."""
    require_classifier(clf)
    count = require_integer("count", count)
    if isinstance(corpus, str) or not isinstance(corpus, Corpus | Iterable):
        raise CnnvizError(f"corpus is {corpus!r:.60}. Use load_corpus(...) or a list of texts.")
    texts = corpus.texts if isinstance(corpus, Corpus) else list(to_texts(corpus))
    if len(texts) < 2:
        raise CnnvizError("A gallery compares texts, so give two or more. For one, use explain.")
    sentences, moments = clf.encode(texts), _RunningMoments()
    backend = clf.select_backend(len(sentences.ids), is_probe=True)
    masker = FilterMasker(backend, sentences)
    index, sample_size = (
        masker.index,
        MAX_INFLUENCE_TEXTS if masker.is_additive else MAX_RERUN_TEXTS,
    )
    sample = np.unique(np.linspace(0, len(texts) - 1, sample_size).round().astype(int))
    sample_values = np.zeros((len(sample), len(index)))
    matches: dict[int, dict[bytes, _Match]] = defaultdict(dict)
    for batch in backend.compute_activations(sentences):
        values, windows = batch.compute_maxima()
        moments.add(values)
        is_sampled = np.isin(batch.rows, sample)
        sample_values[sample.searchsorted(batch.rows[is_sampled])] = values[is_sampled]
        _collect_matches(matches, count, sentences.take(batch.rows), batch, values, windows)

    is_dead, duplicates = moments.find_redundant_filters()
    labels, influences = _measure_influence(masker, sentences.take(sample), sample_values)
    pairs = [(n, m) for n in np.flatnonzero(~is_dead).tolist() for m in matches[n].values()]
    ngrams = _decode_matches(Attributor(clf, backend), texts, sentences, index, pairs)
    filters = [
        Filter(
            n, int(index.sizes[n]), clf.classes[labels[n]], float(influences[n]), ngrams[n],
            bool(is_dead[n]), duplicates[n], index.layers[index.locate(n)[0]].name,
        )
        for n in range(len(index))
    ]  # fmt: skip
    return Gallery(clf.classes, filters, len(texts))


def _measure_influence(
    masker: FilterMasker, sentences: Sentences, values: ndarray
) -> tuple[ndarray, ndarray]:
    """Return the class whose margin each filter raises as it fires, and by how much that varies."""
    sums = np.zeros((3, values.shape[1], masker.class_count))
    centered = (values - values.mean(0))[..., None]
    for rows, filters, effects in masker.iter_effects(sentences):
        margins = compute_margins(effects)
        terms = margins, margins**2, margins * centered[rows, filters]
        sums[:, filters] += [term.sum(0) for term in terms]
    means, squares, covariances = sums / len(sentences)
    labels = covariances.round(9).argmax(1)
    deviations = np.sqrt((squares - means**2).clip(min=0))
    return labels, deviations[np.arange(len(labels)), labels]


def _collect_matches(
    matches: dict[int, dict[bytes, _Match]], count: int, sentences: Sentences, batch: Activations,
    values: ndarray, windows: ndarray,
) -> None:  # fmt: skip
    """Add a batch's strongest windows to each filter's matches, which are keyed by their ids."""
    ids, lengths, index = np.append(sentences.ids, -1), sentences.lengths, batch.index
    # ReLU gives 0 to all that it ignores, and those are no phrases of the filter's.
    columns = np.ascontiguousarray(np.where(values == 0, -np.inf, values).T)
    layers = [layer for layer in index.layers for _ in range(layer.filter_count)]
    for n, (column, maximum) in enumerate(zip(columns, columns.max(1), strict=True)):
        best, ceiling, limit = matches[n], np.inf, 4 * count
        while min(ceiling, maximum) > (floor := _get_floor(best, count)):
            # Phrases repeat, so look further down only until there are enough distinct ones.
            cutoff = np.partition(column, -limit)[-limit] if limit < len(column) else floor
            rows = np.flatnonzero((column > floor) & (column >= cutoff) & (column < ceiling))
            rows = rows[np.argsort(-column[rows], kind="stable")]
            positions = layers[n].get_positions(windows[rows, n])
            positions[(positions < 0) | (positions >= lengths[rows, None])] = -1
            phrases = ids[np.where(positions < 0, -1, sentences.offsets[rows, None] + positions)]
            keys = phrases.view(f"V{positions.shape[1] * ids.itemsize}").ravel()
            for i in np.sort(np.unique(keys, return_index=True)[1])[:count]:
                value, row, window = column[rows[i]], batch.rows[rows[i]], windows[rows[i], n]
                best.setdefault(
                    keys[i].tobytes(), _Match(float(value), int(row), window, positions[i])
                )
            best = dict(sorted(best.items(), key=lambda item: -item[1].value)[:count])
            ceiling, limit = cutoff, 16 * limit
        matches[n] = best


def _get_floor(matches: dict[bytes, _Match], count: int) -> float:
    return min(match.value for match in matches.values()) if len(matches) == count else -np.inf


def _decode_matches(
    attributor: Attributor, texts: list[str], sentences: Sentences, index: FilterIndex,
    pairs: list[tuple[int, _Match]],
) -> dict[int, list[Ngram]]:  # fmt: skip
    table = np.array([(n, match.row, match.window) for n, match in pairs], int)
    filters, rows, windows = table.reshape(-1, 3).T
    positions = np.full((len(pairs), index.sizes.max()), -1)
    for line, (_, match) in zip(positions, pairs, strict=True):
        line[: len(match.positions)] = match.positions
    cells = Cells(rows, filters, windows, attributor.keep_words(sentences, rows, positions))
    word_inputs = attributor.compute_word_inputs(sentences, cells).tolist()

    ngrams: dict[int, list[Ngram]] = defaultdict(list)
    encoder, edge = attributor.clf.vocabulary, len(attributor.clf.boundary_ids[0])
    tokens = {row: encoder.tokenize(texts[row]) for row in set(rows.tolist())}
    for (n, match), inputs in zip(pairs, word_inputs, strict=True):
        span, row_tokens = (match.positions - edge).tolist(), tokens[match.row]
        words = tuple(row_tokens[p] if 0 <= p < len(row_tokens) else "" for p in span)
        text = decode_positions(encoder, row_tokens, span)
        ngrams[n].append(Ngram(words, match.value, tuple(inputs[: len(span)]), match.row, text))
    return ngrams


class _RunningMoments:
    """Sums from which the filters' deviations and correlations follow."""

    count = 0

    def add(self, values: ndarray) -> None:
        if not self.count:
            self.origin, self.sums = values[0], np.zeros(values.shape[1])
            self.products = np.outer(self.sums, self.sums)
        values = values - self.origin  # a constant filter then sums to exactly 0
        self.count += len(values)
        self.sums += values.sum(0, dtype=float)
        self.products += values.T @ values

    def find_redundant_filters(self) -> tuple[ndarray, list[int | None]]:
        """Return which filters are constant, and the first earlier filter that each duplicates."""
        mean = self.sums / self.count
        covariance = self.products / self.count - np.outer(mean, mean)
        deviation = np.sqrt(covariance.diagonal().clip(min=0))
        deviation[deviation < 1e-6 * abs(self.origin).clip(min=0.1)] = 0
        scale = np.outer(deviation, deviation)
        pairs = np.tril((covariance >= MIN_DUPLICATE_CORRELATION * scale) & (scale > 0), -1)
        return deviation == 0, [int(row.argmax()) if row.any() else None for row in pairs]
