"""`cnnviz shapes` and `cnnviz explain`: print a record, and save its picture."""

from pathlib import Path
from typing import Any

import click

import cnnviz as viz

from ..display import Drawable
from ..errors import CnnvizError
from .options import SHAPE_FIELDS, add_field_options, build_config
from .outputs import require_writable

picture_option = click.option("-o", "--out", type=Path, help="Also save it: .svg, .png or .pdf.")


@click.command()
@add_field_options(SHAPE_FIELDS)
@click.option("--batch", default=1, show_default=True, help="N, sentences in a batch.")
@picture_option
def shapes(batch: int, out: Path | None, **values: Any) -> None:
    """Print the shape of every tensor in a network.

    cnnviz shapes --length 7 --dim 5 --regions 2,3,4 --filters 2
    """
    arch, _ = build_config(values)
    flow = viz.shapes(arch, batch=batch)
    if flow.problems:
        raise CnnvizError(flow.problems[0].message)
    _show_picture(flow, out)


@click.command()
@click.argument("model")
@click.argument("words", nargs=-1, required=True, metavar="TEXT")
@click.option("--edits", is_flag=True, help="Show how small edits change the answer instead.")
@picture_option
@add_field_options(["device"])
def explain(
    model: str, words: tuple[str, ...], edits: bool, out: Path | None, **values: Any
) -> None:
    """Say why a model gives a text its label.

    MODEL is a file from `cnnviz train`, or demo.
    """
    if out:
        require_writable(out, model)
    from ..model.serialization import read_model

    saved, text = read_model(model), " ".join(words)
    if edits or saved.reference or values["device"]:  # these need torch, which is slow to start
        clf = viz.load_classifier(model, build_config(values)[1].device)
        _show_picture((viz.counterfactuals if edits else viz.explain)(clf, text), out)
    else:
        _show_picture(viz.explain(saved, text), out)


def _show_picture(record: Drawable, out: Path | None) -> None:
    picture = viz.draw(record)
    if out:
        picture.save(out)
    click.echo(picture.text)
