"""Register exercises, and load the built-in ones or an instructor's."""

import math
import pkgutil
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path

from ..errors import CnnvizError
from .exercise import ArgumentFactory, Exercise, Function

NAME_PATTERN = r"\w[\w. -]*"
_BUILTIN_PACKAGE = f"{__package__}.exercises"
_TORCH_FREE_MODULES = ("plain", "tables")  # searched first, since importing torch takes seconds

_builtin_exercises: dict[str, Exercise] = {}
session_exercises: dict[str, Exercise] = {}  # registered by a notebook or by a module it imports
_file_exercises: ContextVar[dict[str, Exercise]] = ContextVar("file_exercises")


def register_exercise[Reference: Function](
    name: str,
    arguments: ArgumentFactory,
    *,
    points: float = 1,
    hint: str = "",
    mistakes: Mapping[str, Function] | None = None,
    hidden_arguments: ArgumentFactory | None = None,
    probe: Function | None = None,
    portable: bool = True,
) -> Callable[[Reference], Reference]:
    """Return a decorator that registers its function as the reference answer of exercise `name`.

    Args:
        name: The first argument of `check`.
        arguments: Maps a trial's random `Sizes` to its arguments, by name and in order.
        points: The score for a right answer in `cnnviz grade`.
        hint: Displayed for a wrong answer that matches none of `mistakes`.
        mistakes: Maps a hint to a wrong function. An answer with the same results gets the hint.
        hidden_arguments: Replaces `arguments` in every second hidden trial, for edge cases.
        probe: Called as `probe(answer, *arguments)`. Its result is compared in place of the
            answer's, for example the output of a layer that the answer returns.
        portable: False if an answer needs more than NumPy, and so cannot run in a browser.
    """
    if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
        raise CnnvizError(f"name={name!r} is invalid. Use a name such as 'gap-width'.")
    if not callable(arguments):
        raise CnnvizError(
            f"Exercise {name!r}: arguments={arguments!r} is not a function. "
            'Use one such as lambda sizes: {"L": sizes.L}.'
        )
    if not isinstance(points, int | float) or not 0 <= points < math.inf:
        raise CnnvizError(f"Exercise {name!r}: points={points!r} must be a number, 0 or more.")
    mistakes = {} if mistakes is None else mistakes
    if not isinstance(mistakes, Mapping) or not all(map(callable, mistakes.values())):
        raise CnnvizError(f"Exercise {name!r}: mistakes must map each hint to a wrong function.")

    def register_reference(reference: Reference) -> Reference:
        if name in _file_exercises.get({}):
            raise CnnvizError(f"Exercise {name!r} is registered twice. Rename one of them.")
        is_builtin = str(getattr(reference, "__module__", "")).startswith(_BUILTIN_PACKAGE)
        registry = _builtin_exercises if is_builtin else _file_exercises.get(session_exercises)
        registry[name] = Exercise(
            name, arguments, reference, points, hint, mistakes, hidden_arguments, probe, portable
        )
        return reference

    return register_reference


def load_exercises(path: Path) -> dict[str, Exercise]:
    """Run the Python file `path`, and return the exercises that it registers, by name."""
    if path.suffix.lower() != ".py":
        raise CnnvizError(f"{path} is not a .py file. Register the exercises in a Python file.")
    exercises: dict[str, Exercise] = {}
    token = _file_exercises.set(exercises)
    sys.path.append(directory := str(path.resolve().parent))  # for the file's own imports
    try:
        runpy.run_path(str(path))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        location = f"{path}{lines[-1] if lines else ''}"
        raise CnnvizError(f"Cannot load {location}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(directory)
        _file_exercises.reset(token)
    if not exercises:
        raise CnnvizError(f"{path} registers no exercise. Use @viz.register_exercise in it.")
    return exercises


def get_builtin_exercises() -> dict[str, Exercise]:
    """Return all the course's exercises, by name."""
    for module_name in _list_builtin_modules():
        import_module(module_name)
    return dict(_builtin_exercises)


def find_builtin_exercise(name: str) -> Exercise | None:
    """Import exercise modules until one registers `name`. Return None if none does."""
    for module_name in _list_builtin_modules():
        import_module(module_name)
        if name in _builtin_exercises:
            return _builtin_exercises[name]
    return None


def _list_builtin_modules() -> Iterator[str]:
    modules = pkgutil.iter_modules([str(Path(__file__).with_name("exercises"))])
    for module in sorted(modules, key=lambda module: module.name not in _TORCH_FREE_MODULES):
        yield f"{_BUILTIN_PACKAGE}.{module.name}"
