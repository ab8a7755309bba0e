"""The single numbers by which epochs and hyperparameters are compared."""

import numpy as np


def compute_score(metric: str, logits: np.ndarray, targets: np.ndarray) -> float:
    """Return accuracy, balanced accuracy (the mean of the classes' recalls) or AUC, from 0 to 1."""
    if metric == "auc":
        # Imported here because it takes a second, and only one corpus is scored this way.
        from sklearn.metrics import roc_auc_score

        return float(roc_auc_score(targets, logits[:, 1] - logits[:, 0]))
    is_correct = logits.argmax(1) == targets
    if metric == "accuracy":
        return float(is_correct.mean())
    return float(np.mean([is_correct[targets == target].mean() for target in np.unique(targets)]))


def compute_loss(logits: np.ndarray, targets: np.ndarray) -> float:
    """Return the mean cross-entropy."""
    target_logits = logits[np.arange(len(targets)), targets]
    return float((np.logaddexp.reduce(logits, axis=1) - target_logits).mean())
