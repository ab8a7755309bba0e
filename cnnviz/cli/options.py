"""Options that commands share: the fields of Architecture and Recipe, and how to read a table."""

import re
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import cnnviz as viz

from ..config import DESCRIPTIONS, Architecture, Recipe

if TYPE_CHECKING:
    from ..datasets.corpus import Corpus

Decorator = Callable[[Any], Any]


def parse_sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+([ ,+]+\d+)*", text := text.strip("()[], ")):
        raise ValueError(f"{text!r} is not a list of sizes, such as 3,4,5.")
    return tuple(map(int, re.findall(r"\d+", text)))


def parse_vectors(text: str) -> str | tuple[str, ...] | None:
    if text.lower() in ("random", "none"):
        return None
    return tuple(text.split("+")) if "+" in text and not Path(text).exists() else text


def parse_optional_number(text: str) -> float | None:
    if text.lower() == "none":
        return None
    return int(text) if text.isdecimal() else click.FLOAT(text)


_ARCHITECTURE_DEFAULTS, _RECIPE_DEFAULTS = asdict(Architecture()), asdict(Recipe())
_DEFAULTS = _ARCHITECTURE_DEFAULTS | _RECIPE_DEFAULTS
# The parser of each field's option. Its help, default and validation come from the dataclass.
PARSERS: dict[str, Any] = {name: type(value) for name, value in _DEFAULTS.items() if name != "fast"}
PARSERS |= {"regions": parse_sizes, "vectors": parse_vectors, "epochs": int}
PARSERS |= dict.fromkeys(("patience", "rate", "norm"), parse_optional_number)
SHAPE_FIELDS = [
    name for name in PARSERS if name in _ARCHITECTURE_DEFAULTS and "dropout" not in name
]
TRAINING_FIELDS = [name for name in PARSERS if name not in ("length", "vocabulary", "classes")]


def add_field_options(names: Iterable[str]) -> Decorator:
    """Return a decorator that adds an option for each of the fields `names`."""
    options = []
    for name in names:
        parser, help_text = PARSERS[name], DESCRIPTIONS[name]
        flag, default = f"--{name.replace('_', '-')}", _DEFAULTS[name]
        if parser is bool:
            options.append(click.option(f"{flag}/--no-{flag[2:]}", default=None, help=help_text))
            continue
        default_text = ",".join(map(str, default)) if parser is parse_sizes else default
        help_text += "" if default is None else f"  [default: {default_text}]"
        options.append(click.option(flag, type=parser, help=help_text))
    return _compose_decorators(options)


def build_config(values: dict[str, Any]) -> tuple[Architecture, Recipe]:
    """Build the configuration from `values`. Only explicit options override a named recipe."""
    get_source = click.get_current_context().get_parameter_source
    explicit = {
        name: value
        for name, value in values.items()
        if get_source(name) is not click.core.ParameterSource.DEFAULT
    }
    arch_fields, recipe_fields = (
        {name: explicit[name] for name in explicit.keys() & fields}
        for fields in (_ARCHITECTURE_DEFAULTS, _RECIPE_DEFAULTS)
    )
    recipe_name = explicit.get("recipe", "default")
    return Architecture.named(recipe_name, **arch_fields), Recipe.named(
        recipe_name, **recipe_fields
    )


def _compose_decorators(options: list[Decorator]) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


table_options = _compose_decorators(
    [
        click.option("--text", metavar="COLUMN", help="The text column, if it is ambiguous."),
        click.option("--encoding", help="The file's encoding, such as cp1251."),
        click.option("--sheet", help="The sheet of a workbook."),
        click.option("--header/--no-header", default=None, help="Whether row 1 is a header."),
        click.option("--quotes/--no-quotes", default=None, help="Whether quotes enclose cells."),
    ]
)
training_options = _compose_decorators(
    [
        click.option("--label", metavar="COLUMN", help="The label column, if it is ambiguous."),
        table_options,
        click.option(
            "--subdirectory",
            "subdirectories",
            multiple=True,
            metavar="NAME",
            help="A subdirectory of CORPUS that is a class. Repeatable.",
        ),
        click.option(
            "--merge-labels/--no-merge-labels",
            default=None,
            help="Whether US and us are one class.",
        ),
        click.option("--tokenizer", help="characters, or spaces for pretokenized texts."),
        click.option(
            "--recipe", metavar="NAME", help="Start from a named recipe: best, kim or averaged."
        ),
        add_field_options(TRAINING_FIELDS),
    ]
)


def load_corpus(source: str, values: dict[str, Any]) -> "Corpus":
    names = ("text", "label", "encoding", "sheet", "header", "quotes", "merge_labels", "tokenizer")
    options = {name: values[name] for name in names}
    return viz.load_corpus(source, subdirectories=values["subdirectories"] or None, **options)
