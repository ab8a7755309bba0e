"""`cnnviz train`: from a table to a saved model, with a score on held-out rows."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import cnnviz as viz

from ..config import Recipe
from ..errors import CnnvizError
from . import options
from .outputs import require_writable

if TYPE_CHECKING:
    from ..datasets.corpus import Corpus

_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".json", ".ipynb")


@click.command()
@click.argument("source", metavar="CORPUS")
@click.option("-o", "--out", type=Path, required=True, help="The model file to write.")
@click.option(
    "--test",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.1,
    show_default=True,
    help="Fraction of the rows held out to score the model; 0 trains on all.",
)
@click.option("--tune", is_flag=True, help="Search hyperparameters on the validation set.")
@click.option("--seconds", type=float, help="Time limit of --tune.  [default: 300]")
@options.training_options
def train(
    source: str, out: Path, test: float, tune: bool, seconds: float | None, **values: Any
) -> None:
    """Train a model on labeled texts, score it and save it.

    CORPUS is a table (CSV, xlsx, JSON, Parquet...), a directory per class, or a name such as mr.
    """
    arch, recipe = options.build_config(values)
    if seconds is not None and not tune:
        raise click.UsageError("--seconds limits a search. Add --tune, or limit --epochs instead.")
    require_writable(out, source, recipe.vectors)
    if out.suffix.lower() in _DATA_SUFFIXES:
        raise CnnvizError(f"--out {out} has the suffix of a data file. Use .safetensors.")
    logger = logging.getLogger("cnnviz")
    logger.disabled = True  # the audit, printed next, already says which rows were skipped
    try:
        corpus = options.load_corpus(source, values)
    finally:
        logger.disabled = False
    click.echo(f"{corpus}\n")

    test_rows: Corpus | None
    if tune:
        search = viz.tune(
            corpus, arch, recipe, seconds=300 if seconds is None else seconds, test=test
        )
        clf, train_rows, test_rows = search.classifier, search.train, search.test
        assert clf.history
        click.echo("\n".join([str(search), clf.history.summary, *clf.history.notes]))
    else:
        train_rows, test_rows = _split_corpus(corpus, test, recipe)
        try:
            clf = viz.train(train_rows, arch, recipe)
        except KeyboardInterrupt:
            with suppress(CnnvizError):  # no epoch had ended
                checkpoint_path = out.with_name(f"{out.stem}.interrupted{out.suffix}")
                viz.interrupted_model().save(checkpoint_path)
                click.echo(f"Saved the best epoch so far to {checkpoint_path}", err=True)
            raise
    report = (
        viz.evaluate(clf, test_rows, train_rows) if test_rows else "No rows were held out to test."
    )
    clf.save(out)
    click.echo(f"\n{report}\n\nSaved the model to {out}")


def _split_corpus(
    corpus: "Corpus", test_fraction: float, recipe: Recipe
) -> tuple["Corpus", "Corpus | None"]:
    from ..datasets.audit import require_trainable
    from ..datasets.standard_splits import get_standard_split

    require_trainable(corpus)  # before the split, so that a message counts all the rows
    if split := get_standard_split(corpus, recipe.but(phrases=False)):
        return corpus.take(sorted({*range(len(corpus))} - {*split.test})), corpus.take(split.test)
    return corpus.split(test_fraction, recipe.seed) if test_fraction else (corpus, None)
