"""Compute the sensitivity study, and add the missing fits to data/study.csv.

    python data/make_study.py GLOVE WORD2VEC          # the study of docs/results.md
    python data/make_study.py GLOVE WORD2VEC --full   # Zhang and Wallace's whole grid

GLOVE and WORD2VEC are vector files or names. Settings that the table already holds are skipped,
and finished fits are kept in the store, so the command can be stopped and started at any time.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import click
import pandas as pd
from find_recipe import SELECTION_CORPORA, apply_changes, select_candidate

import cnnviz as viz
from cnnviz.config import ACTIVATIONS
from cnnviz.files import atomic_write
from cnnviz.study.results import COMPARABLE
from cnnviz.study.settings import change_setting
from cnnviz.study.store import ALGORITHM
from cnnviz.text.catalogue import read_catalogue
from cnnviz.text.vectors import fingerprint_vectors

KIM_CORPORA = ("trec", "sst1", "sst2", "cr", "mpqa", "mr", "subj")
POOLINGS = [
    *(f"{k}-max" for k in (5, 10, 15, 20)),
    *(f"local-{kind}-{size}" for kind in ("max", "average") for size in (3, 10, 20, 30)),
]
GRID: dict[str, list[Any]] = {
    "static": [True],
    "regions": [1, 2, 3, 5, 7, 10, 20, (2, 3, 4), (7, 8, 9), (7, 7, 7), (14, 15, 16)],
    "filters": [10, 50, 200, 400, 600],
    "activation": ["tanh", "sigmoid", "softplus", "identity"],
    "dropout": [0, 0.1, 0.3, 0.7, 0.9],
    "norm": [1, 10, None],
    "pooling": POOLINGS,
}
CR_ONLY_GRID: dict[str, list[Any]] = {"input_dropout": [0.1, 0.5], "filters": [1000, 2000]}
FULL_GRID = GRID | {
    "regions": [
        *range(1, 11), 15, 20, 25, 30,
        *(tuple(range(k, k + 3)) for k in (2, 4, 5, 7, 10, 11, 14)),
        (2, 3, 4, 5), (3, 4, 5, 6), (6, 7, 8, 9), (3, 3, 3), (3, 3, 3, 3), (7, 7, 7), (7, 7, 7, 7),
    ],
    "filters": [*GRID["filters"], 1000, 2000],
    "activation": list(ACTIVATIONS)[1:],
    "input_dropout": [0.1, 0.3, 0.5, 0.7, 0.9],
    "norm": [1, 2, 4, 5, 10, 15, 20, 25, 30, None],
}  # fmt: skip


class Job(NamedTuple):
    corpus: str
    factor: str
    setting: str
    arch: Any  # an Architecture, or a function that builds a module
    recipe: viz.Recipe
    repeats: int


def generate_jobs(glove: str, word2vec: str, full: bool) -> Iterator[Job]:
    arch, recipe = viz.Architecture(), viz.Recipe(vectors=glove)
    for corpus in read_catalogue():
        yield Job(corpus, "baseline", "baseline", arch, recipe, 100 if full else 3)

    repeats = 10 if full else 1
    grid = [
        (factor, value)
        for factor, values in (FULL_GRID if full else GRID).items()
        for value in values
    ]
    grid[:0] = [("vectors", source) for source in (None, word2vec, (glove, word2vec), "one-hot")]
    cr_grid = (
        []
        if full
        else [(factor, value) for factor, values in CR_ONLY_GRID.items() for value in values]
    )
    for corpus in read_catalogue() if full else ("cr", "trec", "mr"):
        for factor, value in grid + (cr_grid if corpus == "cr" else []):
            varied = change_setting(arch, recipe, factor, value)
            yield Job(corpus, factor, varied.label, varied.arch, varied.recipe, repeats)
            if full and factor in ("regions", "filters", "activation", "dropout", "norm"):
                static = varied.recipe.but(static=True)
                yield Job(corpus, f"{factor}_static", varied.label, varied.arch, static, repeats)

    averaged = viz.Architecture.named("averaged"), viz.Recipe.named("averaged", vectors=glove)
    for corpus in COMPARABLE:
        yield Job(corpus, "recipe", "averaged", *averaged, repeats)

    kim_recipe = viz.Recipe.named("kim", vectors=glove)
    variants = {
        "rand": (arch, kim_recipe.but(vectors=None)),
        "static": (arch, kim_recipe.but(static=True)),
        "non-static": (arch, kim_recipe),
        "multichannel": (arch.but(channels=2), kim_recipe),
    }
    for corpus, (name, (variant_arch, variant_recipe)) in product(KIM_CORPORA, variants.items()):
        yield Job(corpus, "variant", name, variant_arch, variant_recipe.but(phrases=False), 1)
        if corpus in ("sst1", "sst2"):
            yield Job(corpus, "phrases", name, variant_arch, variant_recipe, 1)

    # Kim's non-static model on MR, with one change at a time. The labels are keys of study.csv.
    yield Job("mr", "kim", "his starting weights", build_with_kim_initialization, kim_recipe, 1)
    vectors = viz.load_vectors(glove)
    halved_vectors = dict(zip(vectors.index_to_key, vectors.vectors / 2, strict=True))
    yield Job(
        "mr", "kim", "vectors at half their length", arch, kim_recipe.but(vectors=halved_vectors), 1
    )
    yield Job("mr", "kim", "the mean of the epochs' weights", arch, kim_recipe.but(average=True), 1)

    changes, epochs = select_candidate()
    selected = apply_changes(recipe.but(epochs=epochs, patience=None, dev=0), changes)
    for corpus in (corpus for corpus in COMPARABLE if corpus not in SELECTION_CORPORA):
        yield Job(corpus, "clean test", "chosen", *selected, 3)


def build_with_kim_initialization(vocabulary: int, classes: int) -> viz.SentenceCNN:
    model = viz.SentenceCNN(viz.Architecture(vocabulary=vocabulary, classes=classes))
    for weight in model.filters:
        weight.detach().uniform_(-0.01, 0.01)
    for weight in (*model.biases, *model.output.parameters()):
        weight.detach().zero_()
    return model


@click.command(help=__doc__)
@click.argument("glove")
@click.argument("word2vec")
@click.option("--full", is_flag=True, help="Every setting, corpus and repeat of the paper.")
@click.option("--out", "output_path", type=Path, default=Path(__file__).with_name("study.csv"))
@click.option("--store", default="runs", help="A directory for finished fits.")
def main(glove: str, word2vec: str, full: bool, output_path: Path, store: str) -> None:
    table = (
        pd.read_csv(output_path, keep_default_na=False, na_values=[""])
        if output_path.exists()
        else None
    )
    load_corpus = cache(viz.load_corpus)
    origin = f"{ALGORITHM}-{fingerprint_vectors((glove, word2vec))[:6]}{'-full' * full}"
    if table is not None and set(table["origin"]) != {origin}:
        raise click.UsageError(
            f"{output_path} was computed with other vectors, grid or algorithm. Pass another --out."
        )
    for job in generate_jobs(glove, word2vec, full):
        if table is not None and (table[list(Job._fields[:3])] == [*job[:3]]).all(axis=1).any():
            continue
        fits = viz.cross_validate(
            load_corpus(job.corpus), job.arch, job.recipe, 10, job.repeats, store=store
        )
        fits = fits.assign(factor=job.factor, setting=job.setting, origin=origin)
        fits = fits.astype({"dev_score": float})  # None, for a recipe without a validation set
        table = pd.concat([table, fits.drop(columns=["baseline", "metric", "accuracy"])])
        with atomic_write(output_path) as temporary_path:
            table.to_csv(temporary_path, index=False, float_format="%.4f", lineterminator="\n")
        print(*job[:3], f"{fits['score'].mean():.2%}", flush=True)


if __name__ == "__main__":
    main()
