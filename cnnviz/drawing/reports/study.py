"""Charts of a sweep and of a hyperparameter search."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..kit import theme
from ..kit.charts import convert_figure, create_figure
from ..kit.picture import Picture
from ..kit.typography import truncate_text, wrap_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ...study.results import Comparison
    from ...study.tuning import Tuning

OUR_COLOR, PAPER_COLOR = theme.SERIES_COLORS[:2]


def draw_comparison(comparison: "Comparison", *, width: int = theme.WIDTH) -> Picture:
    """Plot one chart per corpus and factor, on a shared score axis."""
    charts = [rows for _, rows in comparison.ours.groupby(["corpus", "factor"], sort=False)]
    is_narrow = theme.is_narrow(width)
    column_count = 1 if is_narrow else min(len(charts), 2)
    row_count = math.ceil(len(charts) / column_count)
    with create_figure(width, 100 + 280 * row_count) as figure:
        axes, label_height = None, 0.0
        for number, rows in enumerate(charts, start=1):
            axes = figure.add_subplot(row_count, column_count, number, sharey=axes)
            _plot_factor(axes, rows, comparison.paper)
            label_height = max(label_height, _fit_tick_labels(axes, width / column_count - 70))
        figure.set_figheight(figure.get_figheight() + row_count * label_height / figure.dpi)
        handles, labels = figure.axes[0].get_legend_handles_labels()
        if is_narrow:
            labels = ["\n".join(wrap_text(label, width - 100, 12)) for label in labels]
        legend_column_count = 1 if is_narrow else 3
        figure.legend(
            handles, labels, loc="outside lower center", ncols=legend_column_count, fontsize=9
        )
        return convert_figure(figure, "\n".join(map(_format_factor, charts)))


def _plot_factor(axes: "Axes", rows: pd.DataFrame, paper: pd.DataFrame | None) -> None:
    """Plot our scores, with the confidence interval of each difference, and the paper's scores."""
    corpus, factor = rows.iloc[0][["corpus", "factor"]]
    baseline = rows["mean"][rows["verdict"] == "baseline"].max()
    axes.axhline(100 * baseline, color=theme.CONNECTOR, lw=1, ls=":", label="our baseline")
    if len(rows) > 1 and (rows["setting"] == "baseline").any():
        # Its value is unknown, so a line between two other values might skip a peak.
        rows = rows[rows["setting"] != "baseline"].assign(family=rows["setting"])
    rows = rows.reset_index(drop=True)
    settings = list(rows["setting"])
    band = baseline + rows[["low", "high"]].set_axis(["min", "max"], axis=1)
    _plot_scores(axes, band.assign(mean=rows["mean"]), rows["family"], OUR_COLOR, "o-", 0)
    label = "ours, with the 95% confidence interval of the difference"
    axes.plot([], [], "o-", color=OUR_COLOR, label=label)
    if paper is not None and paper["setting"].isin(settings).any():
        paper_rows = paper.set_index("setting").reindex(settings).reset_index()
        _plot_scores(axes, paper_rows, rows["family"], PAPER_COLOR, "s--", 0.08)
        axes.plot([], [], "s--", color=PAPER_COLOR, label="Zhang & Wallace, with their min to max")
    axes.set_xticks(range(len(settings)), [*map(_format_tick_label, settings)], fontsize=9)
    axes.set(xlim=(-0.5, len(settings) - 0.5), xlabel=factor, ylabel="score (%)")
    axes.set_title(f"{factor} on {truncate_text(corpus, 180, 11)}")


def _fit_tick_labels(axes: "Axes", axis_width: float) -> float:
    """Rotate the x axis's labels if two neighbors would overlap. Return the height that adds."""
    labels = [label.get_text() for label in axes.get_xticklabels()]
    widths = [label.get_window_extent().width for label in axes.get_xticklabels()]
    spacing = axis_width / len(labels)
    if all((left + right) / 2 + 3 <= spacing for left, right in pairwise(widths)):
        return 0
    if spacing < 32:  # too little for two lines
        labels = [label.replace("\n", " ") for label in labels]
    axes.set_xticks(axes.get_xticks(), labels, rotation=90)
    return max(widths)


def _format_factor(rows: pd.DataFrame) -> str:
    lines = ["{factor} on {corpus}:".format_map(rows.iloc[0])]
    for _, row in rows.iterrows():
        verdict = ", the baseline" if row["verdict"] == "baseline" else _format_difference(row)
        lines.append(f"  {row['setting']}: {row['mean']:.1%}{verdict}")
    return "\n".join(lines)


def _plot_scores(
    axes: "Axes", rows: pd.DataFrame, families: pd.Series, color: str, style: str, shift: float
) -> None:
    """Plot `rows`, with lines only within a family of values that differ numerically."""
    for _, family in rows.dropna(subset="mean").groupby(families):
        x, (mean, low, high) = family.index + shift, 100 * family[["mean", "min", "max"]].values.T
        axes.fill_between(x, low, high, color=color, alpha=0.12, lw=0)
        axes.vlines(x, low, high, color=color, alpha=0.55, lw=1.5)
        axes.plot(x, mean, style, color=color, markersize=5)


def _format_difference(row: pd.Series) -> str:
    low, difference, high = (100 * row[name] for name in ("low", "difference", "high"))
    interval = "" if np.isnan(low) else f" ({low:+z.1f} to {high:+z.1f})"
    return f", {difference:+z.1f} points{interval}: {row['verdict']}"


def _format_tick_label(name: str) -> str:
    name = name.replace("local-", "local\n").replace("average", "avg").replace(", ", ",")
    return "\n".join(
        truncate_text(line, 195, 12) for line in name.replace(" + ", "\n+ ").split("\n")
    )


def draw_tuning(tuning: "Tuning") -> Picture:
    """Plot the validation score of each fit, in search order."""
    attempts = tuning.attempts
    names = [
        "starting point" if a.stage == "start" else f"{a.setting.factor} {a.setting.label}"
        for a in attempts
    ]
    scores = [100 * (attempt.epoch.dev_score or 0) for attempt in attempts]
    arch, chosen = tuning.arch, attempts.index(tuning.chosen)
    summary = (
        f"Chose the marked row: regions {', '.join(map(str, arch.regions))}; "
        f"{arch.filters} filters, {arch.activation}, "
        f"dropout {arch.dropout}, max-norm {tuning.recipe.norm}.\n"
        f"Its {tuning.metric} is {scores[chosen]:.1f}% on the validation set that chose it, and "
        f"{tuning.test_score:.1%} on {len(tuning.test):,} held-out test examples."
    )
    if tuning.skipped:
        summary += f"\nHyperparameter values left untried for lack of time: {tuning.skipped}."
    with create_figure(height=140 + 20 * len(attempts)) as figure:
        axes = figure.subplots()
        axes.axhspan(chosen - 0.5, chosen + 0.5, color=theme.HIGHLIGHT, zorder=0)
        axes.plot(scores, range(len(attempts)), "o", color=OUR_COLOR)
        axes.set_yticks(range(len(attempts)), names)
        axes.set(ylim=(len(attempts) - 0.5, -0.5), xlabel=f"validation {tuning.metric} (%)")
        figure.suptitle(summary, x=0.01, ha="left", fontsize=10)
        lines = [f"{name:<24}{score:5.1f}%" for name, score in zip(names, scores, strict=True)]
        return convert_figure(figure, "\n".join([*lines, summary]), summary)
