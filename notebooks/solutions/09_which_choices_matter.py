"""Worked solutions for 09, Which choices matter."""

import numpy as np
from scipy import stats


def table_cell(scores):  # (repeats, folds)
    means = scores.mean(axis=1)  # one repeat tests every example once, so it gives one score
    return means.mean(), means.min(), means.max()


def paired_margin(ours, baseline):  # each (folds,)
    differences = ours - baseline  # how hard a fold is cancels out
    n = len(differences)
    # 1 / (n - 1) is the test size over the training size. It corrects for overlapping folds.
    return stats.t.ppf(0.975, n - 1) * differences.std(ddof=1) * np.sqrt(1 / n + 1 / (n - 1))


def honest_score(dev, test):  # each (settings,)
    return test[dev.argmax()]  # select on the validation set, and report on the test set
