"""The definition of an exercise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

type Function = Callable[..., Any]
type ArgumentFactory = Callable[[Sizes], Mapping[str, Any]]


@dataclass(frozen=True)
class Sizes:
    """The sizes of one trial. No two are equal and none is 1, so swapped axes are detected."""

    N: int
    L: int
    D: int
    F: int
    C: int
    V: int
    k: int  # always less than L
    regions: tuple[int, ...]  # N kernel sizes, so rarely three
    random: np.random.Generator  # for other values; the global generators are seeded too

    @classmethod
    def from_seed(cls, seed: int) -> "Sizes":
        random = np.random.default_rng(seed)
        N, D, F, C, k = random.permutation(range(2, 9))[:5].tolist()
        L, V = random.integers((9, 20), (20, 40)).tolist()
        return cls(N, L, D, F, C, V, k, tuple(range(k, k + N)), random)


class InvalidAnswerError(Exception):
    """Raised by a probe for a result that it cannot use. `problem` follows "Your answer"."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(problem, hint)
        self.problem, self.hint = problem, hint


@dataclass(frozen=True)
class Exercise:
    """A registered exercise. `register_exercise` documents the fields."""

    name: str
    arguments: ArgumentFactory
    reference: Function
    points: float
    hint: str
    mistakes: Mapping[str, Function]
    hidden_arguments: ArgumentFactory | None
    probe: Function | None
    portable: bool
