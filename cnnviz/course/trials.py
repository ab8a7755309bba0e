"""Call an answer on each trial's arguments, and record what it returns or raises."""

import inspect
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .exercise import Function, InvalidAnswerError
from .values import decode_value, describe_value, encode_value

MAX_ERROR_LENGTH = 1000

# Errors in the use of Python, for which a hint about the exercise's subject would mislead.
_ERROR_HINTS = {
    NameError: "Check the name's spelling, and run the cell that defines or imports it.",
    ImportError: "Check the module's spelling, and that it is installed.",
    AttributeError: "Check the attribute's spelling, and the type of the object before the dot.",
}


@dataclass(frozen=True)
class Outcome:
    """What an answer did in one trial."""

    result: Any = None  # as `decode_value` returns it
    error: str = ""  # completes "Your answer ..."
    hint: str = ""  # set if the error determines the hint
    is_unsolved: bool = False

    def to_json(self) -> list[Any]:
        return [encode_value(self.result), self.error, self.hint, self.is_unsolved]

    @classmethod
    def from_json(cls, data: Sequence[Any]) -> "Outcome":
        result, error, hint, is_unsolved = data
        return cls(decode_value(result), str(error), str(hint), bool(is_unsolved))


def run_trials(
    answer: Any, trial_arguments: Sequence[Mapping[str, Any]], probe: Function | None
) -> list[Outcome]:
    """Return an outcome for each element of `trial_arguments`. Errors become outcomes too."""
    outcomes = []
    for seed, arguments in enumerate(trial_arguments):
        values = deepcopy(list(arguments.values()))  # an answer may modify them
        call_answer = partial(_call_answer, answer, list(arguments))
        with seed_generators(seed):
            outcomes.append(
                _record_outcome(partial(probe, call_answer) if probe else call_answer, values)
            )
    return outcomes


@contextmanager
def seed_generators(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch, and restore their states on exit."""
    torch = sys.modules.get("torch")
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]) if torch else nullcontext():
        try:
            random.seed(seed)
            np.random.seed(seed)
            if torch:
                torch.default_generator.manual_seed(seed)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _record_outcome(function: Function, arguments: list[Any]) -> Outcome:
    try:
        return Outcome(decode_value(encode_value(function(*arguments))))
    except InvalidAnswerError as error:
        return Outcome(error=error.problem, hint=error.hint)
    except _MissingResultError:
        return Outcome(None, "returns no result", "End every branch with a return.", True)
    except (Exception, SystemExit) as error:
        text = f"stops with {type(error).__name__}: {error}"[:MAX_ERROR_LENGTH].rstrip(".: ")
        hint = next((hint for kind, hint in _ERROR_HINTS.items() if isinstance(error, kind)), "")
        # torch raises NotImplementedError too, with a message, for example for a wrong dtype.
        is_unsolved = isinstance(error, NotImplementedError) and not error.args
        return Outcome(error=text, hint=hint, is_unsolved=is_unsolved)


class _MissingResultError(Exception):
    """The answer is, or returned, None or the `...` of its template."""


def _call_answer(answer: Any, parameter_names: list[str], *arguments: Any) -> Any:
    if answer is None or answer is ...:
        raise _MissingResultError
    if not callable(answer):
        problem = f"is {describe_value(answer)}, which cannot be called"
        raise InvalidAnswerError(problem, "Pass the function itself, with no () after it.")
    try:
        with suppress(ValueError):  # some built-in functions have no signature
            inspect.signature(answer, follow_wrapped=False).bind(*arguments)
    except TypeError as error:
        hint = f"Its parameters must be ({', '.join(parameter_names[: len(arguments)])})."
        raise InvalidAnswerError(f"cannot be called with its arguments: {error}", hint) from error
    result = answer(*arguments)
    if result is None or result is ...:
        raise _MissingResultError
    return result
