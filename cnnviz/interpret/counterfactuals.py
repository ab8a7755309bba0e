"""`counterfactuals`: the model's own predictions for edited copies of a text."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..datasets.labels import Label
from ..display import Drawable
from ..model.predictor import Predictor
from ..text.sentences import Sentences
from .explanation import tokenize_within_limit

MAX_WORDS = 2_000  # the text is read again for each word, so the time grows with the square
MAX_EDITS = 3
SEARCHED_WORDS = 3_000  # the first of the vocabulary, among which replacements are sought
REPLACEMENT_COUNT, POSITION_COUNT = 12, 4  # how many of each are tried for one swap

Edits = dict[int, str]  # a position among the tokens, and its new word; "" removes it


class Flip(NamedTuple):
    edits: Edits
    text: str
    label: Label
    probability: float


@dataclass(frozen=True, eq=False, repr=False)
class Counterfactuals(Drawable):
    drawn_by = "cnnviz.drawing.reports.edits:draw_counterfactuals"

    classes: list[Label]
    tokens: list[str]
    probabilities: np.ndarray  # (C,), of the full text
    without: np.ndarray  # (tokens, C), the probabilities with each word removed
    flip: Flip | None  # a small edit that changes the answer, if the search found one

    @property
    def predicted(self) -> int:
        return int(self.probabilities.argmax())

    @property
    def label(self) -> Label:
        return self.classes[self.predicted]

    @property
    def drops(self) -> np.ndarray:
        """How much probability the predicted class loses without each word."""
        return np.asarray(self.probabilities[self.predicted] - self.without[:, self.predicted])


def counterfactuals(clf: Predictor, text: str) -> Counterfactuals:
    """Predict again without each word, and look for a small edit that flips the prediction.

    The search is greedy: it removes up to three words, and failing that swaps up to three.
    """
    tokens = tokenize_within_limit(clf, text, MAX_WORDS)
    ids = clf.vocabulary.encode_tokens([tokens]).ids
    logits, without = _compute_logits(clf, ids[None])[0], _remove_each_word(clf, ids)
    flip = None
    if tokens and len(clf.classes) > 1:
        search = clf, ids, int(logits.argmax()), without
        if edits := _search_removals(*search) or _search_swaps(*search):
            flip = _apply_edits(clf, tokens, edits)
    probabilities, without = clf.to_probabilities(logits), clf.to_probabilities(without)
    return Counterfactuals(clf.classes, tokens, probabilities, without, flip)


def _compute_logits(clf: Predictor, rows: ndarray) -> ndarray:
    offsets = np.arange(len(rows) + 1) * rows.shape[1]
    return clf.logits(clf.frame(Sentences(rows.ravel(), offsets))).astype(float)


def _remove_each_word(clf: Predictor, ids: ndarray) -> ndarray:
    """Return (words, C), where row i holds the logits without word i."""
    copies = np.tile(ids, (len(ids), 1))[~np.eye(len(ids), dtype=bool)]
    return _compute_logits(clf, copies.reshape(len(ids), max(len(ids) - 1, 0)))


def _search_removals(clf: Predictor, ids: ndarray, predicted: int, without: ndarray) -> Edits:
    positions, edits = list(range(len(ids))), {}
    for step in range(min(MAX_EDITS, len(ids) - 1)):  # an empty text would prove nothing
        leads = _compute_leads(_remove_each_word(clf, ids) if step else without, predicted)
        edits[positions.pop(leads.argmin())] = ""
        if leads.min() < 0:
            return edits
        ids = np.delete(ids, leads.argmin())
    return {}


def _search_swaps(clf: Predictor, ids: ndarray, predicted: int, without: ndarray) -> Edits:
    words = clf.vocabulary.word_ids[:SEARCHED_WORDS]
    leads = _compute_leads(_compute_logits(clf, words[:, None]), predicted)
    words = words[leads.argsort(kind="stable")[:REPLACEMENT_COUNT]]
    positions, edits = _compute_leads(without, predicted).argsort(kind="stable").tolist(), {}
    for _ in range(min(MAX_EDITS, len(positions), len(words))):
        swaps = [(position, word) for position in positions[:POSITION_COUNT] for word in words]
        copies = np.tile(ids, (len(swaps), 1))
        for copy, (position, word) in zip(copies, swaps, strict=True):
            copy[position] = word
        leads = _compute_leads(_compute_logits(clf, copies), predicted)
        (position, word), ids = swaps[leads.argmin()], copies[leads.argmin()]
        edits[position] = clf.vocabulary.word(word)
        positions.remove(position)
        if leads.min() < 0:
            return edits
    return {}


def _compute_leads(logits: ndarray, predicted: int) -> ndarray:
    """Return how far the class `predicted` is ahead of the runner-up, without rounding noise."""
    return np.asarray(
        np.round(logits[:, predicted] - np.delete(logits, predicted, axis=1).max(1), 5)
    )


def _apply_edits(clf: Predictor, tokens: list[str], edits: Edits) -> Flip:
    text = clf.vocabulary.detokenize([edits.get(index, word) for index, word in enumerate(tokens)])
    (probabilities,) = clf.predict_proba(text)
    return Flip(edits, text, clf.classes[probabilities.argmax()], float(probabilities.max()))
