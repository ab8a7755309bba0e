"""The exercise of notebook 09, Which choices matter, that needs SciPy."""

from functools import partial

import numpy as np
from scipy import stats

from ..exercise import Sizes
from ..registry import register_exercise
from ..values import Array


def _create_paired_scores(sizes: Sizes) -> dict[str, Array]:
    fold_means = sizes.random.normal(0.8, 0.05, sizes.L)
    return {
        name: fold_means + sizes.random.normal(0, 0.02, sizes.L) for name in ("ours", "baseline")
    }


def _compute_margin(ours: Array, baseline: Array, ddof: int = 1, overlap: int = 1) -> float:
    n, deviation = len(ours), np.std(ours - baseline, ddof=ddof)
    return float(stats.t.ppf(0.975, n - 1) * deviation * np.sqrt(1 / n + overlap / (n - 1)))


@register_exercise(
    "paired-margin",
    _create_paired_scores,
    hint="Work from the differences fold by fold: their standard deviation, a t quantile, and "
    "the correction for overlapping training sets.",
    mistakes={
        "That is the plain t confidence interval, for independent folds. These share their "
        "training rows, so add 1/(n − 1) under the root.": partial(_compute_margin, overlap=0),
        "NumPy's std divides by n unless you pass ddof=1.": partial(_compute_margin, ddof=0),
        "That is the spread of the scores, which is mostly how hard each fold is. "
        "Subtract the baseline first.": lambda ours, baseline: _compute_margin(ours, 0 * baseline),
    },
    portable=False,
)
def compute_paired_margin(ours: Array, baseline: Array) -> float:
    return _compute_margin(ours, baseline)
