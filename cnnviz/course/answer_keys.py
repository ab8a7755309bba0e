"""An exercise's trials with their expected results. A key has no reference answer in it."""

import ast
import inspect
import json
import re
import tokenize
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..errors import CnnvizError
from .exercise import Exercise, Function, Sizes
from .slicing import Statement, slice_statements
from .trials import Outcome, run_trials, seed_generators
from .values import Array, decode_value, encode_value

VISIBLE_TRIAL_COUNT = 8
HIDDEN_TRIAL_COUNT = 16
KEY_FILE_SUFFIX = ".checks.json"


@dataclass(frozen=True)
class AnswerKey:
    """The lists have one element for each trial, and the visible trials come first."""

    name: str
    hint: str
    probe: Function | None
    trial_arguments: list[Mapping[str, Any]]
    expected: list[Outcome]
    mistakes: dict[str, list[Outcome]]  # by hint


def create_key(exercise: Exercise, *, include_hidden: bool = False) -> AnswerKey:
    """Run the reference answer and the typical mistakes of `exercise` on its trials."""
    trial_count = VISIBLE_TRIAL_COUNT + include_hidden * HIDDEN_TRIAL_COUNT
    trial_arguments = [_create_arguments(exercise, seed) for seed in range(trial_count)]
    expected = run_trials(exercise.reference, trial_arguments, exercise.probe)
    for index, outcome in enumerate(expected):
        prefix = f"Exercise {exercise.name!r}: in trial {index + 1}, the reference answer"
        if outcome.error:
            raise CnnvizError(f"{prefix} {outcome.error}. Fix it, or its arguments.")
        try:
            encode_value(outcome.result, strict=True)
        except TypeError as error:
            raise CnnvizError(
                f"{prefix} gives {error}, which cannot be compared. Return numbers, strings, "
                "arrays, tensors or containers of them, or convert the result with probe=."
            ) from error
    mistakes = {
        hint: run_trials(mistake, trial_arguments, exercise.probe)
        for hint, mistake in exercise.mistakes.items()
    }
    return AnswerKey(
        exercise.name, exercise.hint, exercise.probe, trial_arguments, expected, mistakes
    )


def is_portable(exercise: Exercise) -> bool:
    """Return whether a browser, which has NumPy but no torch, can check `exercise`."""
    return exercise.portable and not re.search(
        r"(?m)^\s*(import|from) torch\b", _extract_probe(exercise).get("source", "")
    )


def serialize_keys(exercises: Iterable[Exercise]) -> str:
    """Return the visible trials of `exercises` as JSON text, for `parse_keys`."""
    records = {}
    for exercise in exercises:
        key = create_key(exercise)
        try:
            arguments = encode_value(key.trial_arguments, strict=True)
        except TypeError as error:
            raise CnnvizError(
                f"Exercise {key.name!r}: one argument is {error}, which cannot be saved. "
                "Pass numbers, strings, arrays or tensors, and build other objects in probe=."
            ) from error
        records[key.name] = {
            "hint": key.hint,
            "probe": _extract_probe(exercise),
            "arguments": arguments,
            "expected": [outcome.to_json() for outcome in key.expected],
            "mistakes": {
                hint: [outcome.to_json() for outcome in outcomes]
                for hint, outcomes in key.mistakes.items()
            },
        }
    return json.dumps({"version": 1, "exercises": records})


def parse_keys(
    text: str, *, use_tensors: bool = False, name: str | None = None
) -> dict[str, AnswerKey]:
    """Read the keys in `text`, or only the key `name`. This executes their probes' source.

    Tensors become NumPy arrays unless `use_tensors` is true.
    """
    create_tensor = _create_tensor if use_tensors else _keep_array

    def parse_outcome(data: list[Any]) -> Outcome:
        outcome = Outcome.from_json(data)
        if use_tensors:
            return outcome
        return replace(outcome, result=decode_value(data[0], _keep_array))

    return {
        key_name: AnswerKey(
            key_name,
            record["hint"],
            _load_probe(**record["probe"]) if record["probe"] else None,
            decode_value(record["arguments"], create_tensor),
            list(map(parse_outcome, record["expected"])),
            {hint: list(map(parse_outcome, data)) for hint, data in record["mistakes"].items()},
        )
        for key_name, record in json.loads(text)["exercises"].items()
        if name in (None, key_name)
    }


def _create_arguments(exercise: Exercise, seed: int) -> Mapping[str, Any]:
    create_arguments = exercise.arguments
    if exercise.hidden_arguments and seed >= VISIBLE_TRIAL_COUNT and seed % 2:
        create_arguments = exercise.hidden_arguments
    prefix = f"Exercise {exercise.name!r}: in trial {seed + 1}, the arguments function"
    try:
        with seed_generators(seed):
            arguments = create_arguments(Sizes.from_seed(seed))
    except Exception as error:
        raise CnnvizError(f"{prefix} raised {type(error).__name__}: {error}.") from error
    if not isinstance(arguments, Mapping):
        raise CnnvizError(f"{prefix} returned a {type(arguments).__name__}. Return a dict.")
    return dict(arguments)


def _create_tensor(array: Array, requires_grad: bool) -> Any:
    import torch

    return torch.from_numpy(array).requires_grad_(requires_grad)


def _keep_array(array: Array, requires_grad: bool) -> Array:
    return array


def _extract_probe(exercise: Exercise) -> dict[str, str]:
    """Return the arguments of `_load_probe`: the source is the probe and its dependencies."""
    if exercise.probe is None:
        return {}
    probe = inspect.unwrap(exercise.probe)
    if not inspect.isfunction(probe) or not probe.__qualname__.isidentifier():
        raise CnnvizError(
            f"Exercise {exercise.name!r}: probe={probe!r} cannot be saved. "
            "Define it with def, at the top level of the file."
        )
    with tokenize.open(probe.__code__.co_filename) as file:
        statements = [Statement.from_node(node) for node in ast.parse(file.read()).body]
    dependencies = [statements[index] for index in slice_statements(statements, probe.__name__)]
    source = "\n".join(statement.code for statement in dependencies)
    if "register_exercise(" in source:
        raise CnnvizError(
            f"Exercise {exercise.name!r}: probe={probe.__name__} depends on a reference answer, "
            "and students can read a probe's source. Remove that dependency."
        )
    package = ".".join(probe.__module__.split(".")[:-1])  # resolves relative imports
    return {"name": probe.__name__, "source": source, "package": package}


def _load_probe(name: str, source: str, package: str) -> Function:
    namespace: dict[str, Any] = {"__name__": __name__, "__package__": package}
    exec(source, namespace)
    probe: Function = namespace[name]
    return probe
