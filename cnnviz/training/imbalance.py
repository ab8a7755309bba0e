"""Keeping a model from ignoring its rare classes."""

import numpy as np

from ..datasets.corpus import Corpus
from ..datasets.labels import is_imbalanced


def compute_class_weights(corpus: Corpus, rows: np.ndarray) -> np.ndarray | None:
    """Return loss weights that make imbalanced classes count equally, or None if there are none."""
    counts = np.bincount(corpus.targets[rows], minlength=len(corpus.classes))
    if corpus.benchmark or not is_imbalanced(counts):
        return None
    weights: np.ndarray = counts[counts > 0].mean() / np.maximum(counts, 1)
    return weights.astype(np.float32)


def undersample(targets: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Keep as many rows of each class as the smallest class has."""
    rows = np.random.default_rng(seed).permutation(rows)
    classes = [rows[targets[rows] == target] for target in np.unique(targets[rows])]
    return np.concatenate([members[: min(map(len, classes))] for members in classes])


def calibrate_class_bias(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return what to add to each class's bias, so that it is predicted as often as it occurs.

    Weighting the loss is not enough: the network soon memorizes a rare class's few rows, and then
    seldom predicts it for new ones. Only a class that is predicted under half as often is raised.
    """
    shifts = np.zeros(logits.shape[1], logits.dtype)
    counts = np.bincount(targets, minlength=len(shifts))
    for target in np.argsort(-counts):
        count, shifted = counts[target], logits + shifts
        if count < len(targets) and np.count_nonzero(shifted.argmax(1) == target) < count / 2:
            deficits = np.sort(shifted.max(1) - shifted[:, target])
            shifts[target] = deficits[count - 1 : count + 1].mean()
    return shifts
