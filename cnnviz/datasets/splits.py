"""Stratified splits that keep duplicate texts together.

scikit-learn's StratifiedGroupKFold loops over groups in Python, which takes minutes when
half a million rows are nearly all groups of one.
"""

from collections.abc import Iterable

import numpy as np

from ..text.hashing import hash_texts


def group_duplicates(texts: Iterable[str]) -> np.ndarray:
    """Return an id for each text, in order of first appearance. Equal hashes share an id."""
    _, first_rows, inverse = np.unique(hash_texts(texts), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[inverse]


def select_holdout(
    targets: np.ndarray, groups: np.ndarray, fraction: float, seed: int
) -> np.ndarray:
    """Return a row mask over `fraction` of each class's groups: at least one, but never all."""
    positions, sorted_targets = _shuffle_within_classes(targets, groups, seed)
    group_counts, row_targets = np.bincount(sorted_targets), sorted_targets[positions]
    rank_in_class = positions - (np.cumsum(group_counts) - group_counts)[row_targets]
    holdout_counts = np.maximum(np.round(group_counts * fraction), fraction > 0)
    return np.asarray(rank_in_class < np.minimum(holdout_counts, group_counts - 1)[row_targets])


def assign_folds(targets: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold index. Each class's groups are assigned round-robin."""
    positions, _ = _shuffle_within_classes(targets, groups, seed)
    return np.asarray(positions % folds)


def _shuffle_within_classes(
    targets: np.ndarray, groups: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the groups by class, then at random.

    Return the position of each row's group, and the class at each position.
    """
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first_rows)), targets[first_rows]))
    return np.argsort(order)[group_indices], targets[first_rows][order]
