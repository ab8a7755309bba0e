"""`cnnviz sweep`: cross-validate hyperparameters one factor at a time, and compare them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import cnnviz as viz

from ..errors import CnnvizError
from ..files import atomic_write
from . import options
from .outputs import escape_formula, require_writable

if TYPE_CHECKING:
    import pandas as pd


def _parse_factors(context: Any, option: Any, arguments: tuple[str, ...]) -> dict[str, list[Any]]:
    vary: dict[str, list[Any]] = {}
    for argument in arguments:
        name, _, values = argument.partition("=")
        name = name.strip().replace("-", "_")
        if name not in options.TRAINING_FIELDS or not values.strip():
            raise click.BadParameter(
                f"{argument!r} must have the form filters=50,100. "
                f"These can vary: {', '.join(options.TRAINING_FIELDS)}."
            )
        parse = click.types.convert_type(options.PARSERS[name])
        parts = re.split(r",(?![^(]*\))", values)  # a comma inside brackets joins region sizes
        vary.setdefault(name, []).extend(parse(part.strip(), option, context) for part in parts)
    return vary


@click.command()
@click.argument("source", metavar="CORPUS")
@click.option(
    "--vary",
    multiple=True,
    callback=_parse_factors,
    metavar="NAME=A,B",
    help="A hyperparameter and its values, as in filters=50,100 or regions=1,7,3+4+5. Repeatable.",
)
@click.option("--folds", default=10, show_default=True, help="Folds of cross-validation.")
@click.option("--repeats", default=1, show_default=True, help="Repeats, each with new folds.")
@click.option("-o", "--out", type=Path, help="Also write a CSV file with a row for each fit.")
@click.option("--store", type=Path, help="Directory of finished fits; by default, the cache.")
@click.option("--jobs", type=int, help="Fits to run at once; by default, one for each core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the fits on this Dask cluster.")
@options.training_options
def sweep(source: str, out: Path | None, store: Path | None, **values: Any) -> None:
    """Compare hyperparameters by cross-validation.

    CORPUS is as for `cnnviz train`. With no --vary, only the baseline is scored. Finished fits are
    kept, so the same command resumes where it was stopped.
    """
    from ..fileio.downloads import get_cache_directory
    from ..study.summary import summarize

    arch, recipe = options.build_config(values)
    if out:
        require_writable(out, source, recipe.vectors, values["vary"].get("vectors"))
    corpus = options.load_corpus(source, values)
    run_options = {name: values[name] for name in ("folds", "repeats", "jobs")}
    run_options["store"] = store or get_cache_directory() / "fits"
    if values["scheduler"] and run_options["jobs"] is None:
        run_options["jobs"] = -1  # the whole cluster, even if this machine has a GPU
    with _connect_to_cluster(values["scheduler"]):
        if values["vary"]:
            fits = viz.sweep(corpus, arch, recipe, vary=values["vary"], **run_options)
        else:
            fits = viz.cross_validate(corpus, arch, recipe, **run_options)
    if out:
        with atomic_write(out) as temporary_path:
            fits.map(escape_formula, na_action="ignore").to_csv(temporary_path, index=False)
    click.echo(_format_summary(summarize(fits), fits["metric"].iloc[0]))


def _format_summary(summary: "pd.DataFrame", metric: str) -> str:
    score_columns = ["mean", "min", "max", "difference", "low", "high"]
    summary[score_columns] *= 100
    rows = summary.drop(columns="corpus").to_string(
        index=False, float_format="{:.1f}".format, na_rep="-"
    )
    return (
        f"{rows}\n\nScores are {metric} in percent; min and max are over the repeats. The "
        "difference is from the\nbaseline on the same folds, and low to high is its 95% "
        "confidence interval."
    )


@contextmanager
def _connect_to_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    from joblib import parallel_config

    try:
        from dask.distributed import Client

        client = Client(address, timeout=10)  # type: ignore[no-untyped-call, unused-ignore]
    except ImportError as error:
        raise CnnvizError("--scheduler needs Dask: pip install 'dask[distributed]'") from error
    except (OSError, ValueError) as error:
        raise CnnvizError(
            f"Cannot connect to a Dask scheduler at {address}. Check the address."
        ) from error
    with client, parallel_config(backend="dask"):
        yield
