"""One factor at a time: the settings that a sweep compares."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from functools import partial
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

from ..backends.trainer import get_learning_rate
from ..config import DATA_DEPENDENT_FIELDS, Architecture, Recipe
from ..errors import CnnvizError
from ..model.classifier import Build
from ..text.vectors import fingerprint_vectors


@dataclass(frozen=True)
class Setting[Model: Architecture | Build]:
    factor: str
    label: str
    arch: Model
    recipe: Recipe


def change_setting(
    arch: Architecture | Build, recipe: Recipe, factor: str, value: Any
) -> Setting[Any]:
    """The baseline with one field of either record changed, or one keyword of a `build`."""
    if isinstance(arch, Architecture):
        model_factors = [
            field.name for field in fields(arch) if field.name not in DATA_DEPENDENT_FIELDS
        ]
    else:
        keywords = list(signature(arch).parameters.values())[2:]
        model_factors = [
            keyword.name for keyword in keywords if keyword.default is not keyword.empty
        ]
    if factor not in (factors := model_factors + [field.name for field in fields(recipe)]):
        reason = (
            "the data decides it" if factor in DATA_DEPENDENT_FIELDS else "there is no such field"
        )
        raise CnnvizError(f"Cannot vary {factor!r}: {reason}. Use one of: {', '.join(factors)}.")
    if factor not in model_factors:
        label = format_vectors_name(value) if factor == "vectors" else str(value)
        return Setting(factor, label, arch, recipe.but(**{factor: value}))
    if not isinstance(arch, Architecture):
        label = getattr(value, "__name__", str(value))
        return Setting(factor, label, partial(arch, **{factor: value}), recipe)
    if factor == "dim" and (recipe.vectors is not None or arch.one_hot):
        raise CnnvizError("Cannot vary 'dim': the vectors decide it. Use vectors=None.")
    arch = arch.but(**{factor: value})
    return Setting(factor, str(getattr(arch, factor)).replace(",)", ")"), arch, recipe)


def get_setting_label(setting: Setting[Any], factor: str) -> str:
    """Return the label of the value that `factor` has in `setting`."""
    arch, recipe = setting.arch, setting.recipe
    values = vars(recipe) | {"rate": get_learning_rate(recipe)}
    if isinstance(arch, Architecture):
        values |= vars(arch)
    else:
        values |= {name: keyword.default for name, keyword in signature(arch).parameters.items()}
    return change_setting(arch, recipe, factor, values[factor]).label


def list_variations(
    arch: Architecture | Build, recipe: Recipe, vary: Mapping[str, Any]
) -> list[Setting[Any]]:
    if not isinstance(vary, Mapping) or not vary:
        raise CnnvizError('Say what to vary, as in vary={"filters": [50, 100]}.')
    settings: dict[tuple[str, str], tuple[Setting[Any], str]] = {}
    for factor, values in vary.items():
        if isinstance(values, str) or not isinstance(values, Collection) or not len(values):
            raise CnnvizError(f"The values of {factor!r} are {values!r}. Give a list of them.")
        for value in values:
            setting = change_setting(arch, recipe, factor, value)
            identity = (
                fingerprint_vectors(value) if factor == "vectors" else repr(value) * callable(value)
            )
            if settings.setdefault((factor, setting.label), (setting, identity))[1] != identity:
                raise CnnvizError(f"Two values of {factor} are called {setting.label}. Rename one.")
    return [setting for setting, _ in settings.values()]


def format_vectors_name(source: Any) -> str:
    """A short name for a table or a chart, with no directories in it."""
    if isinstance(source, tuple | list):
        return " + ".join(map(format_vectors_name, source))
    if isinstance(source, str | PathLike):
        return Path(source).name
    return "random" if source is None else f"vectors {fingerprint_vectors(source)[:6]}"
