"""The chart of a user's sweep."""

import re
from xml.etree.ElementTree import fromstring

import pandas as pd
import pytest

import cnnviz as viz
from cnnviz.drawing.reports.study import OUR_COLOR
from cnnviz.study.results import compare_fits

BASELINE = ("baseline", "baseline", "baseline", 0.911)
RATES = [("rate", "0.001", "0.01", 0.545), ("rate", "0.1", "0.01", 0.649)]
FILTERS = [("filters", "2", "8", 0.7), ("filters", "8", "8", 0.911)]


def make_fits(*settings, corpus="reviews"):
    rows = pd.DataFrame(settings, columns=["factor", "setting", "baseline_setting", "score"])
    rows = rows.assign(corpus=corpus, repeat=0, baseline=rows.setting == rows.baseline_setting)
    return pd.concat([rows.assign(fold=fold) for fold in range(3)], ignore_index=True)


def list_curves(comparison):
    """Return the y coordinates of each plotted line that has more than one point."""
    paths = fromstring(viz.draw(comparison).svg).iterfind(".//{*}path[@clip-path]")
    lines = [path for path in paths if f"{OUR_COLOR}; stroke-width: 2" in path.get("style")]
    curves = [[*map(float, re.findall(r"[ML] \S+ (\S+)", line.get("d")))] for line in lines]
    return [curve for curve in curves if len(curve) > 1]


def test_the_baseline_is_plotted_at_its_value():
    comparison = compare_fits(make_fits(BASELINE, *RATES))
    assert list(comparison.ours["setting"]) == ["0.001", "0.01", "0.1"]
    assert "0.01: 91.1%, the baseline" in str(comparison)
    ((low_rate, baseline, high_rate),) = list_curves(comparison)
    assert baseline < high_rate < low_rate  # y grows downward


def test_no_line_is_drawn_across_a_baseline_of_unknown_value():
    comparison = compare_fits(make_fits(BASELINE, *RATES).drop(columns="baseline_setting"))
    assert list_curves(comparison) == []
    assert "baseline: 91.1%" in str(comparison)


def test_every_factor_and_corpus_has_a_chart():
    fits = pd.concat([make_fits(*RATES, *FILTERS), make_fits(BASELINE, *RATES, corpus="tweets")])
    assert [len(curve) for curve in list_curves(compare_fits(fits))] == [3, 2, 3]
    titles = re.findall(r"^\w.*", str(compare_fits(fits, "rate")), re.MULTILINE)
    assert titles == ["rate on reviews:", "rate on tweets:"]
    with pytest.raises(viz.CnnvizError, match="Use one of: rate, filters"):
        compare_fits(fits, "dropout")


def test_a_cross_validation_has_a_chart():
    assert "91.1%, the baseline" in str(compare_fits(make_fits(BASELINE)))
