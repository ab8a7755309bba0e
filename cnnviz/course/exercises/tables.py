"""Exercises of notebook 10, Your own data."""

# A mistake may call the reference answer that it decorates, whose type mypy cannot infer there.
# mypy: disable-error-code="has-type"

import numpy as np

from ..exercise import Sizes
from ..registry import register_exercise
from ..values import Array

_TEXTS = ("it is late", "no refund yet", "the lid broke", "wrong address", "charged twice")


def _create_overlapping_splits(sizes: Sizes) -> dict[str, list[str]]:
    a, b, c, only_train, only_test = sizes.random.permutation(_TEXTS).tolist()
    test = [a, *[b.capitalize()] * sizes.N, c.replace(" ", "  "), *[only_test] * sizes.k, a]
    return {"train_texts": [only_train, a.upper(), b, c], "test_texts": test}


def _create_confusion_matrix(sizes: Sizes) -> dict[str, Array]:
    counts = sizes.random.integers(1, 9, (sizes.C, sizes.C))
    counts[0, :2] += (
        60,
        25,
    )  # one large class, often confused with another, so that the means differ
    return {"confusion": counts}


def _average_f1_scores(confusion: Array, weights: Array | None = None) -> float:
    scores = 2 * confusion.diagonal() / (confusion.sum(0) + confusion.sum(1))
    return float(np.average(scores, weights=weights))


def _create_predictions(sizes: Sizes) -> dict[str, object]:
    """Mix confident right, confident wrong and unconfident predictions, in random order."""
    confidences = np.array([0.9] * sizes.N + [0.8] * sizes.k + [0.55] * sizes.L)
    predictions = sizes.random.integers(3, size=len(confidences))
    probabilities = np.where(
        np.eye(3)[predictions], confidences[:, None], (1 - confidences[:, None]) / 2
    )
    targets = np.where(np.arange(len(confidences)) < sizes.N, predictions, (predictions + 1) % 3)
    targets[-1] = predictions[-1]
    order = sizes.random.permutation(len(confidences))
    return {"probabilities": probabilities[order], "targets": targets[order], "threshold": 0.8}


def _divide_by_all_rows(
    probabilities: Array, targets: Array, threshold: float
) -> tuple[float, float]:
    coverage, accuracy = score_confident_rows(probabilities, targets, threshold)
    return coverage, coverage * accuracy


@register_exercise(
    "leaked-rows",
    _create_overlapping_splits,
    hint="Normalize case and spacing in both sets before you compare them. Every test row counts.",
    mistakes={
        "You compared the texts as written. The model ignores case and spacing, so must you.": (
            lambda train_texts, test_texts: sum(text in train_texts for text in test_texts)
        ),
        "You counted different texts. A text that is in the test set twice is two rows.": (
            lambda train_texts, test_texts: count_leaked_rows(train_texts, list(set(test_texts)))
        ),
        "Case is handled, but two spaces between words still hide a copy. Use split().": (
            lambda train_texts, test_texts: sum(
                text.lower() in map(str.lower, train_texts) for text in test_texts
            )
        ),
    },
)
def count_leaked_rows(train_texts: list[str], test_texts: list[str]) -> int:
    known = [text.lower().split() for text in train_texts]
    return sum(text.lower().split() in known for text in test_texts)


@register_exercise(
    "macro-f1",
    _create_confusion_matrix,
    hint="Each class has a precision, from its column, and a recall, from its row. F1 is their "
    "harmonic mean.",
    mistakes={
        "That is the accuracy. Work out an F1 for each class first, and then average.": (
            lambda confusion: confusion.trace() / confusion.sum()
        ),
        "You weighted the classes by their size. In macro-F1 each class counts the same.": (
            lambda confusion: _average_f1_scores(confusion, confusion.sum(1))
        ),
        "That is the mean recall. F1 also counts false positives, which are in the columns.": (
            lambda confusion: (confusion.diagonal() / confusion.sum(1)).mean()
        ),
        "That is the mean precision. F1 also counts false negatives, which are in the rows.": (
            lambda confusion: (confusion.diagonal() / confusion.sum(0)).mean()
        ),
        "Those are the classes' F1 scores. Now take their mean.": (
            lambda confusion: 2 * confusion.diagonal() / (confusion.sum(0) + confusion.sum(1))
        ),
    },
)
def compute_macro_f1(confusion: Array) -> float:
    return _average_f1_scores(confusion)


@register_exercise(
    "when-sure",
    _create_predictions,
    hint="A row's confidence is its highest probability. The accuracy counts only the rows that "
    "reach the threshold.",
    mistakes={
        "You divided the right answers by all the rows. Divide by the sure rows only.": (
            _divide_by_all_rows
        ),
        "Your accuracy includes the unsure rows. Select the sure rows first.": (
            lambda probabilities, targets, threshold: (
                score_confident_rows(probabilities, targets, threshold)[0],
                score_confident_rows(probabilities, targets, 0)[1],
            )
        ),
        "A row that is exactly at the threshold reaches it. Compare with >=.": (
            lambda probabilities, targets, threshold: score_confident_rows(
                probabilities, targets, threshold + 1e-9
            )
        ),
        "The two are swapped. Return the fraction first, and the accuracy second.": (
            lambda probabilities, targets, threshold: score_confident_rows(
                probabilities, targets, threshold
            )[::-1]
        ),
    },
)
def score_confident_rows(
    probabilities: Array, targets: Array, threshold: float
) -> tuple[float, float]:
    is_confident = probabilities.max(1) >= threshold
    return is_confident.mean(), (probabilities.argmax(1) == targets)[is_confident].mean()
