"""Check an answer against an answer key, and select a hint if it is wrong."""

from dataclasses import dataclass
from difflib import get_close_matches
from html import escape
from importlib.util import find_spec
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..errors import CnnvizError
from .answer_keys import (
    KEY_FILE_SUFFIX,
    VISIBLE_TRIAL_COUNT,
    AnswerKey,
    create_key,
    is_portable,
    parse_keys,
)
from .comparison import describe_mismatch, suggest_format_fix
from .exercise import Exercise
from .registry import find_builtin_exercise, get_builtin_exercises, session_exercises
from .trials import Outcome, run_trials
from .values import describe_value

UNSOLVED_MESSAGE = "Not solved yet. Replace the ... and return your result."
_STYLES = {"right": ("✓", "#009e73"), "wrong": ("✗", "#d55e00"), "unsolved": ("○", "#888888")}


@dataclass(frozen=True, repr=False)
class CheckResult:
    """The result of `check`. It is displayed in a notebook, and is true for a right answer."""

    name: str
    status: str  # "right", "wrong" or "unsolved"
    message: str
    hint: str = ""

    @property
    def passed(self) -> bool:
        return self.status == "right"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        hint = f"\nHint: {self.hint}" if self.hint else ""
        return f"{_STYLES[self.status][0]} {self.name}: {self.message}{hint}"

    def _repr_html_(self) -> str:
        style = f"border-left: 4px solid {_STYLES[self.status][1]}; padding: 4px 10px"
        lines = "<br>".join(map(escape, repr(self).splitlines()))
        return f'<div class="tex2jax_ignore" style="{style}">{lines}</div>'


def check(name: str, answer: Any) -> CheckResult:
    """Test your function for an exercise: `check("window-count", window_count)`.

    An answer that is wrong, unfinished or raises an error gives a result with a hint.
    """
    return check_answer(_find_key(name), answer)


def check_answer(key: AnswerKey, answer: Any) -> CheckResult:
    """Run `answer` on the trials of `key`, in this process."""
    return evaluate_outcomes(key, run_trials(answer, key.trial_arguments, key.probe))


def evaluate_outcomes(key: AnswerKey, outcomes: list[Outcome]) -> CheckResult:
    """Compare an answer's `outcomes`, one for each trial of `key`, with the expected ones."""
    if all(outcome.is_unsolved for outcome in outcomes):
        return CheckResult(key.name, "unsolved", UNSOLVED_MESSAGE)
    for index, (outcome, expected) in enumerate(zip(outcomes, key.expected, strict=True)):
        if problem := outcome.error or describe_mismatch(outcome.result, expected.result):
            arguments = key.trial_arguments[index].items()
            inputs = ", ".join(f"{name} = {describe_value(value)}" for name, value in arguments)
            message = f"{f'With {inputs}, your' if inputs else 'Your'} answer {problem}."
            if index >= VISIBLE_TRIAL_COUNT:
                message = f"The visible trials pass, but a hidden one fails. {message}"
            hint = outcome.hint or _select_hint(key, outcomes)
            return CheckResult(key.name, "wrong", message, hint)
    return CheckResult(key.name, "right", f"Right, in all {len(outcomes)} trials.")


def get_portable_exercises() -> dict[str, Exercise]:
    """Return the built-in exercises that a browser can check, by name."""
    exercises = get_builtin_exercises()
    return {name: exercise for name, exercise in exercises.items() if is_portable(exercise)}


def _find_key(name: str) -> AnswerKey:
    """Search this session's exercises, the working directory's key files, then the course."""
    if not isinstance(name, str):
        raise CnnvizError(f'name={name!r} is not a string. Call check("exercise-name", answer).')
    if name in session_exercises:
        return create_key(session_exercises[name])
    for path in sorted(Path().glob(f"[!.]*{KEY_FILE_SUFFIX}")):
        try:
            text = path.read_text("utf-8-sig")
            keys = parse_keys(text, use_tensors=find_spec("torch") is not None, name=name)
        except (OSError, ValueError, LookupError, TypeError, ImportError) as error:
            raise CnnvizError(f"Cannot read {path}: {error}. Get a new copy of it.") from error
        if keys:
            return keys[name]
    if exercise := find_builtin_exercise(name):
        return create_key(exercise)
    similar_names = get_close_matches(name, session_exercises | get_builtin_exercises())
    suggestion = f" Try: {', '.join(similar_names)}." if similar_names else ""
    raise CnnvizError(
        f"There is no exercise called {name!r}.{suggestion} For an instructor's exercise, "
        f"put the {KEY_FILE_SUFFIX} file that came with the notebook in {Path.cwd()}."
    )


def _select_hint(key: AnswerKey, outcomes: list[Outcome]) -> str:
    """Prefer a typical mistake that matches exactly, then a match in a different format."""
    candidates = [
        (bool(format_hint), f"{hint} {format_hint}".strip())
        for hint, known_outcomes in ({"": key.expected} | key.mistakes).items()
        if (format_hint := _match_outcomes(outcomes, known_outcomes)) is not None
    ]
    return min(candidates, key=itemgetter(0))[1] if candidates else key.hint


def _match_outcomes(outcomes: list[Outcome], known_outcomes: list[Outcome]) -> str | None:
    """Return "" if the outcomes match, a hint if only their format differs, and else None."""
    format_hints = [
        suggest_format_fix(outcome.result, known.result)
        for outcome, known in zip(outcomes, known_outcomes, strict=True)
        if outcome.error != known.error or describe_mismatch(outcome.result, known.result)
    ]
    return next(iter(format_hints), "") if all(format_hints) else None
