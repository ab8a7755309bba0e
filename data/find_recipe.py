"""Compare candidate recipes on validation sets, and add the missing ones to data/search.csv.

    python data/find_recipe.py VECTORS

A recipe that trains for a fixed number of epochs needs no validation set, so it trains on all the
examples. Each candidate is trained once on each corpus, and the mean validation score selects the
candidate and its number of epochs. No test score is computed here.

The recipe `averaged` is the best of ALL_CORPUS_CANDIDATES on all eight corpora. For the held-out
test, every candidate is compared on SELECTION_CORPORA, and make_study.py scores the best on
the other corpora.
"""

from pathlib import Path
from typing import Any

import click
import pandas as pd
import torch
from joblib import Parallel, delayed

import cnnviz as viz
from cnnviz.files import atomic_write
from cnnviz.study.results import COMPARABLE
from cnnviz.study.settings import change_setting

ALL_CORPUS_CANDIDATES: list[dict[str, Any]] = [
    {},
    {"average": True},
    {"average": True, "word_dropout": 0.1},
    {"average": True, "word_dropout": 0.2},
    {"average": True, "rate": 0.0005},
    {"average": True, "rate": 0.002, "input_dropout": 0.4},
    AVERAGED := {"average": True, "regions": (1, 2, 3, 4, 5)},
]
SELECTION_ONLY_CANDIDATES: list[dict[str, Any]] = [
    AVERAGED | {"activation": "tanh"},
    AVERAGED | {"dropout": 0.2},
    AVERAGED | {"word_dropout": 0.1},
    AVERAGED | {"rate": 0.002, "word_dropout": 0.2},
    AVERAGED | {"static": True, "rate": 0.002},
]
# MR, SST and Subj share reviews, so all of them are held out.
SELECTION_CORPORA = ["trec", "cr", "mpqa", "opi"]
CANDIDATES = ALL_CORPUS_CANDIDATES + SELECTION_ONLY_CANDIDATES
SEARCH_PATH = Path(__file__).with_name("search.csv")


def format_candidate(changes: dict[str, Any]) -> str:
    return ", ".join(f"{field}={value}" for field, value in changes.items()) or "no change"


def apply_changes(
    recipe: viz.Recipe, changes: dict[str, Any]
) -> tuple[viz.Architecture, viz.Recipe]:
    arch = viz.Architecture()
    for field, value in changes.items():
        setting = change_setting(arch, recipe, field, value)
        arch, recipe = setting.arch, setting.recipe
    return arch, recipe


def select_candidate(search_path: Path = SEARCH_PATH) -> tuple[dict[str, Any], int]:
    """Return the changes and the epoch count with the best mean score on SELECTION_CORPORA."""
    table = pd.read_csv(search_path).query("corpus in @SELECTION_CORPORA")
    name, epochs = table.groupby(["candidate", "epochs"])["dev_score"].mean().idxmax()
    return {format_candidate(changes): changes for changes in CANDIDATES}[name], int(epochs)


def compute_validation_scores(
    corpus: str, arch: viz.Architecture, recipe: viz.Recipe
) -> pd.DataFrame:
    torch.set_num_threads(1)  # rounding depends on the thread count
    epochs = viz.train(viz.load_corpus(corpus), arch, recipe, progress=False).history.epochs
    return pd.DataFrame(
        {"corpus": corpus, "epochs": epoch.number, "dev_score": epoch.dev_score} for epoch in epochs
    )


@click.command(help=__doc__)
@click.argument("vectors")
@click.option("--out", "output_path", type=Path, default=SEARCH_PATH)
def main(vectors: str, output_path: Path) -> None:
    table = pd.read_csv(output_path) if output_path.exists() else None
    for changes in CANDIDATES:
        name = format_candidate(changes)
        corpora = COMPARABLE if changes in ALL_CORPUS_CANDIDATES else SELECTION_CORPORA
        if table is not None and name in set(table["candidate"]):
            continue
        configuration = apply_changes(
            viz.Recipe(vectors=vectors, dev=0.2, epochs=10, patience=None), changes
        )
        scores = Parallel(-1)(
            delayed(compute_validation_scores)(corpus, *configuration) for corpus in corpora
        )
        table = pd.concat([table, pd.concat(scores).assign(candidate=name)])
        with atomic_write(output_path) as temporary_path:
            table.to_csv(temporary_path, index=False, float_format="%.4f", lineterminator="\n")
    print(*select_candidate(output_path))


if __name__ == "__main__":
    main()
