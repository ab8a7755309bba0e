"""Aggregate a table of fits by setting, and test each setting against the baseline."""

import math

import pandas as pd
from scipy import stats

from ..errors import CnnvizError


def summarize(fits: pd.DataFrame) -> pd.DataFrame:
    """A row per setting, with scores from 0 to 1.

    `mean`, `min` and `max` are over the repeats' means, as in Zhang and Wallace's tables.
    `difference` is from the baseline on the same folds, and `low` to `high` its 95% interval.
    """
    if not isinstance(fits, pd.DataFrame) or "baseline" not in fits:
        raise CnnvizError(
            "fits has no 'baseline' column. Pass the table that cross_validate or sweep returns."
        )
    fold_columns = ["corpus", "repeat", "fold"]
    baseline = fits[fits["baseline"]].drop_duplicates(fold_columns)[[*fold_columns, "score"]]
    paired = fits.merge(baseline, how="left", on=fold_columns, suffixes=("", "_of_baseline"))
    rows = []
    for names, group in paired.groupby(["corpus", "factor", "setting"], sort=False):
        means = group.groupby("repeat")["score"].mean()
        differences = (group["score"] - group["score_of_baseline"]).dropna()
        difference, margin = (
            differences.mean(),
            margin_of_error(differences, group["fold"].nunique()),
        )
        verdict = (
            "better" if difference > margin else "worse" if difference < -margin else "cannot tell"
        )
        if len(differences) and not differences.any():
            verdict = "same"
        rows.append(
            dict(zip(("corpus", "factor", "setting"), names, strict=True))
            | {"repeats": len(means), "mean": means.mean(), "min": means.min(), "max": means.max()}
            | {"difference": difference, "low": difference - margin, "high": difference + margin}
            | {"verdict": "baseline" if group["baseline"].all() else verdict}
        )
    return pd.DataFrame(rows)


def margin_of_error(differences: pd.Series, folds: int) -> float:
    """Half the width of the 95% interval for a mean of paired differences.

    Folds share most of their training rows, so they are not independent and the plain t interval
    is too narrow. Nadeau and Bengio (2003) add test rows / training rows to its 1 / n. One fixed
    test set says nothing of how other test sets would vary, and so gets no interval.
    """
    count = len(differences)
    if folds < 2 or count < 2:
        return math.nan
    standard_error = differences.std() * math.sqrt(1 / count + 1 / (folds - 1))
    return float(stats.t.ppf(0.975, count - 1) * standard_error)
