"""Rewrite the tables of docs/results.md from data/study.csv and data/published.csv."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from scipy import stats

from cnnviz.study.results import (
    NAMES,
    beside_best_row,
    beside_kim,
    compare,
    list_studied_factors,
    published,
    sort_settings,
    stored_fits,
)
from cnnviz.study.summary import summarize

PAGE = Path(__file__).parent.parent / "docs" / "results.md"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_scores(index_header: str, scores: pd.DataFrame, decimals: int) -> str:
    cells = scores.map(lambda score: f"{score:.{decimals}f}", na_action="ignore").fillna("")
    rows = [[str(name), *row] for name, row in cells.iterrows()]
    return format_table([index_header, *scores.columns], rows)


def format_range(row: pd.Series) -> str:
    return f"{100 * row['mean']:.1f} ({100 * row['min']:.1f}, {100 * row['max']:.1f})"


def format_difference(row: pd.Series) -> str:
    """Format a row of `summarize`, in bold if its difference from the baseline is significant."""
    if row["verdict"] in ("baseline", "same"):
        return f"{100 * row['mean']:.1f}, {row['verdict']}"
    margin = 100 * (row["high"] - row["difference"])
    text = f"{100 * row['mean']:.1f}, {100 * row['difference']:+z.1f} ± {margin:.1f}"
    return text if row["verdict"] == "cannot tell" else f"**{text}**"


def render_baseline() -> str:
    glove_rows = published().query("setting == 'glove'").set_index("corpus")
    rows = []
    for _, measured in summarize(stored_fits().query("baseline")).iterrows():
        corpus = measured["corpus"]
        reported = glove_rows.loc[corpus]
        difference = f"{100 * (measured['mean'] - reported['mean']):+z.1f}"
        comparison = "not comparable" if corpus == "irony" else difference
        rows.append([NAMES[corpus], format_range(measured), format_range(reported), comparison])
    return format_table(["Corpus", "Ours", "Zhang & Wallace, GloVe", "Difference"], rows)


def render_factor(factor: str, corpora: Iterable[str]) -> str:
    columns = {}
    for corpus in corpora:
        comparison = compare(corpus, factor)
        assert comparison.paper is not None
        measured = comparison.ours.set_index("setting")
        reported = comparison.paper.set_index("setting")["mean"]
        columns[f"{NAMES[corpus]}, ours"] = measured.apply(format_difference, axis=1)
        reported = reported[reported.index.isin(measured.index)]
        columns[f"{NAMES[corpus]}, paper"] = reported.map(lambda mean: f"{100 * mean:.1f}")
    table = pd.DataFrame(columns, dtype=object).fillna("").rename_axis("setting").reset_index()
    table = sort_settings(table, factor).drop(columns="family")
    return format_table([f"`{factor}`", *columns], table.to_numpy().tolist())


def render_factors() -> str:
    return "\n\n".join(render_factor(*entry) for entry in list_studied_factors().items())


def render_variants() -> str:
    scores = beside_kim()
    return format_scores("Variant", scores.set_axis([", ".join(key) for key in scores.index]), 1)


def render_phrases() -> str:
    fits = stored_fits(follow_ups=True).query("factor == 'phrases'")
    scores = 100 * fits.pivot_table("score", "setting", "corpus", sort=False).rename(columns=NAMES)
    return format_scores("Variant, with phrases", scores, 1)


def render_recipes() -> str:
    return format_scores("Recipe", beside_best_row(), 2)


def render_held_out_test() -> str:
    """Render each corpus and their mean, with the difference's 95% interval over the repeats."""
    fits = stored_fits(follow_ups=True).query("factor == 'clean test'")
    measured = 100 * fits.pivot_table("score", "repeat", "corpus").rename(columns=NAMES)
    reported = beside_best_row().iloc[-1][measured.columns]
    measured["mean"], reported["mean"] = measured.mean(axis=1), reported.mean()
    margins = stats.t.ppf(0.975, len(measured) - 1) * measured.sem()
    differences = measured.mean() - reported
    rows = [
        [f"ours, {len(measured)} repeats", *measured.mean().map("{:.2f}".format)],
        [str(reported.name), *reported.map("{:.2f}".format)],
        ["difference", *(f"{differences[name]:+z.2f} ± {margins[name]:.2f}" for name in measured)],
    ]
    return format_table(["Recipe", *measured.columns], rows)


RENDERERS = {
    "baseline": render_baseline,
    "factors": render_factors,
    "kim": render_variants,
    "phrases": render_phrases,
    "recipe": render_recipes,
    "clean": render_held_out_test,
}


def render_page() -> str:
    """Return the page, with the table after each `<!-- NAME -->` marker rendered again."""
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda match: f"<!-- {match[1]} -->\n{RENDERERS[match[1]]()}\n<!-- end -->",
        PAGE.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
