"""The stored study and the two papers' tables, under common factor and value names."""

from ast import literal_eval
from dataclasses import dataclass
from functools import cache
from math import inf

import pandas as pd

from ..config import Pool, parse_pooling
from ..display import Drawable
from ..errors import CnnvizError
from ..files import DATA
from .summary import summarize

# The corpora as the papers print them, in their order.
NAMES = {
    "mr": "MR", "sst1": "SST-1", "sst2": "SST-2", "subj": "Subj", "trec": "TREC",
    "cr": "CR", "mpqa": "MPQA", "opi": "Opi", "irony": "Irony",
}  # fmt: skip
COMPARABLE = [corpus for corpus in NAMES if corpus != "irony"]  # its public file is not theirs
FOLLOW_UP_FACTORS = (
    "phrases",
    "kim",
    "clean test",
)  # each changes more than one factor of the baseline
# The baseline's value of each factor.
BASELINE_VALUES = {
    "vectors": "web-300.bin",
    "static": "False",
    "regions": "(3, 4, 5)",
    "filters": "100",
    "activation": "relu",
    "pooling": "1-max",
    "dropout": "0.5",
    "input_dropout": "0.0",
    "norm": "3",
}
# Our vector files, beside the published rows that they are nearest to.
NEAREST_VECTORS = {
    "web-300.bin": "glove",
    "word2vec-sample-300.bin": "word2vec",
    "web-300.bin + word2vec-sample-300.bin": "glove+word2vec",
}
# Zhang and Wallace's table number: (our factor, the format of its values).
_PAPER_TABLES = {
    3: ("vectors", "{}"),
    14: ("vectors", "{}"),
    10: ("regions", "({})"),
    5: ("regions", "{}"),
    6: ("regions", "{}"),
    12: ("filters", "{}"),
    15: ("activation", "{}"),
    7: ("activation", "{}"),
    18: ("pooling", "{}-max"),
    19: ("pooling", "local-max-{}"),
    17: ("pooling", "local-average-{}"),
    20: ("dropout", "{}"),
    23: ("input_dropout", "{}"),
    24: ("norm", "{}"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Drawable):
    """Rows of `summarize` to plot, one chart per corpus and factor, with the paper's if any."""

    drawn_by = "cnnviz.drawing.reports.study:draw_comparison"

    ours: pd.DataFrame  # sorted, with a `family` for settings that differ only by a number
    paper: pd.DataFrame | None = None


@cache
def stored_fits(follow_ups: bool = False) -> pd.DataFrame:
    """Return our study, one row per fit. `data/make_study.py` computes it."""
    fits = pd.read_csv(DATA / "study.csv", keep_default_na=False, na_values=[""])
    fits = fits if follow_ups else fits[~fits["factor"].isin(FOLLOW_UP_FACTORS)]
    return fits.assign(baseline=fits["factor"] == "baseline")


@cache
def published() -> pd.DataFrame:
    """Return the papers' scores in [0, 1], without those flagged as misprints."""
    table = pd.read_csv(DATA / "published.csv", dtype={"setting": str})
    table = table[table["misprint"].isna()]
    table["corpus"] = table["dataset"].str.lower().str.replace("-", "")
    table[["mean", "min", "max"]] /= 100
    kim = table[table["factor"] == "variant"]
    parts = [kim.assign(setting=kim["setting"].str.removeprefix("CNN-"))]
    for table_number, (factor, template) in _PAPER_TABLES.items():
        rows = table[(table["source"] == "zhang2016") & (table["table"] == table_number)]
        settings = (
            rows["setting"].map(template.format).str.replace(",", ", ").replace("none", "None")
        )
        parts.append(rows.assign(factor=factor, setting=settings))
    columns = ["corpus", "factor", "setting", "mean", "min", "max"]
    return pd.concat(parts)[columns].drop_duplicates(columns[:3]).reset_index(drop=True)


def compare(corpus: str, factor: str) -> Comparison:
    """Return our stored results for `factor` on `corpus`, with Zhang and Wallace's."""
    fits = stored_fits().query("corpus == @corpus")
    varied = fits[fits["factor"] == factor]
    if factor not in BASELINE_VALUES or varied.empty:
        raise CnnvizError(
            f"The stored study has no {factor!r} on {corpus!r}. It has: "
            + "; ".join(
                f"{name} on {', '.join(corpora)}"
                for name, corpora in list_studied_factors().items()
            )
        )
    # The baseline has more repeats. Only those that the settings share belong on one curve.
    baseline = fits[fits["baseline"] & fits["repeat"].isin(varied["repeat"])]
    ours = summarize(
        pd.concat([baseline.assign(factor=factor, setting=BASELINE_VALUES[factor]), varied])
    )
    paper = published().query("corpus == @corpus and factor == @factor")
    if factor == "vectors":
        names = {paper_name: name for name, paper_name in NEAREST_VECTORS.items()}
        paper = paper.assign(setting=paper["setting"].replace(names))
    return Comparison(sort_settings(ours.assign(corpus=NAMES[corpus]), factor), paper)


def list_studied_factors() -> dict[str, list[str]]:
    """Map each factor of the stored study to the corpora on which it was varied."""
    fits = stored_fits()
    factor_corpora = {
        factor: list(fits["corpus"][fits["factor"] == factor].unique())
        for factor in BASELINE_VALUES
    }
    return {factor: corpora for factor, corpora in factor_corpora.items() if corpora}


def beside_kim() -> pd.DataFrame:
    """Return our and Kim's scores for his four variants on his splits, in percent."""
    sides = {"ours": stored_fits(), "Kim": published().rename(columns={"mean": "score"})}
    rows = pd.concat(table.assign(side=side) for side, table in sides.items())
    rows = rows[rows["factor"] == "variant"].rename(columns={"setting": "variant"})
    table = rows.pivot_table("score", ["variant", "side"], "corpus", sort=False)
    return _convert_to_percent(table.loc[rows["variant"].unique()])


def beside_best_row() -> pd.DataFrame:
    """Return our two recipes' scores and Zhang and Wallace's best row, in percent."""
    rows = published().pivot(index=["factor", "setting"], columns="corpus", values="mean")
    complete_rows = rows[COMPARABLE].dropna()
    complete_rows.index = complete_rows.index.map(" ".join)
    best_name = str(complete_rows.mean(axis=1).idxmax())
    fits = stored_fits().query("factor in ('baseline', 'recipe') and repeat == 0")
    table = fits.pivot_table("score", "setting", "corpus", sort=False)[COMPARABLE]
    table = table.rename(index="ours, {}".format)
    table.loc[f"Zhang & Wallace, {best_name}"] = complete_rows.loc[best_name]
    table = _convert_to_percent(table).rename_axis(None)
    return table.assign(mean=table.mean(axis=1, skipna=False))


def _convert_to_percent(table: pd.DataFrame) -> pd.DataFrame:
    corpora = [corpus for corpus in NAMES if corpus in table]
    return 100 * table[corpora].rename(columns=NAMES).rename_axis(columns=None)


def compare_fits(fits: pd.DataFrame, factor: str | None = None) -> Comparison:
    """Return the chart of a sweep: every factor in `fits`, or only `factor`.

    The baseline is plotted at its own value of each factor, which is the column
    `baseline_setting`. Without that column, it is only a horizontal line.
    """
    summary = summarize(fits)
    factors = [name for name in summary["factor"].unique() if name != "baseline"] or ["baseline"]
    if factor not in (None, *factors):
        raise CnnvizError(f"This sweep did not vary {factor!r}. Use one of: {', '.join(factors)}.")
    varied = summary[summary["factor"].isin([factor] if factor else factors)]
    charts = []
    for _, rows in varied.groupby(["corpus", "factor"], sort=False):
        corpus, name = rows["corpus"].iloc[0], rows["factor"].iloc[0]
        if not rows["verdict"].eq("baseline").any():
            baseline = summary[summary["verdict"].eq("baseline") & summary["corpus"].eq(corpus)]
            factor_fits = fits[fits["corpus"].eq(corpus) & fits["factor"].eq(name)]
            setting = factor_fits.iloc[0].get("baseline_setting", "baseline")
            rows = pd.concat([baseline.head(1).assign(factor=name, setting=setting), rows])
        charts.append(sort_settings(rows, name))
    return Comparison(pd.concat(charts, ignore_index=True))


def sort_settings(rows: pd.DataFrame, factor: str) -> pd.DataFrame:
    """Add a `family` column to `rows`, and sort them by family and then by numeric value."""
    families, sort_keys = zip(
        *(_parse_sort_key(factor, setting) for setting in rows["setting"]), strict=True
    )
    order = sorted(range(len(rows)), key=lambda row: (families[row], sort_keys[row]))
    return rows.assign(family=families).iloc[order].reset_index(drop=True)


def _parse_sort_key(factor: str, setting: str) -> tuple[str, tuple[float, ...]]:
    """Parse the stored string `setting` into its family and its numeric values."""
    try:
        value = parse_pooling(setting) if factor == "pooling" else literal_eval(setting)
    except (ValueError, SyntaxError, CnnvizError):
        value = setting
    if isinstance(value, Pool):
        return value.kind, (value.size,)
    numbers = value if isinstance(value, tuple) else (inf if value is None else value,)
    if all(isinstance(number, int | float) for number in numbers):
        return f"{len(numbers):3} numbers", numbers
    return setting, ()
