"""`Trainer`: what the training loop needs from a device, for S models at once. No torch."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..config import Recipe
from ..text.sentences import Sentences

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.999), 1e-8
ADADELTA_RHO, ADADELTA_EPSILON = 0.95, 1e-6

State = dict[str, Any]  # a state dict, of tensors or of NumPy arrays


def get_learning_rate(recipe: Recipe) -> float:
    return recipe.rate or (1.0 if recipe.optimizer == "adadelta" else 1e-3)


class Batch(NamedTuple):
    sentences: Sentences
    targets: np.ndarray  # (N,)
    loss_weights: np.ndarray  # (N,): 1 / N, times the weight of the row's class


class EpochOrder(NamedTuple):
    """The random choices of one epoch."""

    rows: np.ndarray  # (R,): the training rows, in their order
    offsets: np.ndarray  # (steps + 1,): batch i is rows[offsets[i] : offsets[i + 1]]
    sentences: Sentences | None = None  # in that order, if word dropout has changed them


class TrainingSet(NamedTuple):
    sentences: Sentences
    targets: np.ndarray  # (R,)
    class_weights: np.ndarray  # (C,)

    def get_loss_weights(self, order: EpochOrder) -> np.ndarray:
        """Return (R,), in the epoch's order."""
        sizes = np.diff(order.offsets)
        weights: np.ndarray = self.class_weights[self.targets[order.rows]] / np.repeat(sizes, sizes)
        return weights

    def iter_batches(self, order: EpochOrder) -> Iterator[Batch]:
        sentences = order.sentences or self.sentences.take(order.rows)
        targets, weights = self.targets[order.rows], self.get_loss_weights(order)
        for start, stop in pairwise(order.offsets.tolist()):
            yield Batch(sentences.get_range(start, stop), targets[start:stop], weights[start:stop])


class EpochMetrics(NamedTuple):
    loss: float  # the mean over the batches, with dropout on
    accuracy: float


class Trainer(ABC):
    """Dicts are keyed by the index of the model. One that is left out has finished training."""

    @abstractmethod
    def train_epoch(
        self, orders: dict[int, EpochOrder]
    ) -> Generator[int, None, dict[int, EpochMetrics]]:
        """Train for one epoch, yielding how many steps were taken since the last yield."""

    @abstractmethod
    def compute_logits(self, sentences: dict[int, Sentences]) -> dict[int, np.ndarray]: ...

    @abstractmethod
    def get_state(self, index: int) -> State:
        """Return a copy of one model's weights."""

    @abstractmethod
    def set_state(self, index: int, state: State) -> None: ...
