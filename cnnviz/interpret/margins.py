"""What every probe shares: the check of its classifier, and the number that it measures."""

import numpy as np

from ..errors import CnnvizError
from ..model.predictor import Predictor


def require_classifier(clf: object) -> None:
    if not isinstance(clf, Predictor):
        raise CnnvizError(
            f"Expected a classifier first, but got a {type(clf).__name__}. Use the result of "
            "train(corpus) or load_classifier('demo'), or Classifier(module, vocabulary, classes)."
        )


def compute_margins(logits: np.ndarray) -> np.ndarray:
    """Return how far each class, on the last axis, is ahead of the mean of the other classes.

    Softmax ignores what all the classes gain together, so only this margin is evidence.
    """
    class_count = logits.shape[-1]
    centered: np.ndarray = logits - logits.mean(-1, keepdims=True)
    return np.asarray(centered * (class_count / max(class_count - 1, 1)))


def get_noise_floor(logits: np.ndarray) -> np.ndarray:
    """Return, for each row, a change of margin that rounding alone cannot reach."""
    floor: np.ndarray = 1e-4 * np.abs(logits).max(-1, initial=1)
    return floor
