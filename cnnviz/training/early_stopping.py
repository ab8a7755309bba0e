"""Keeping the weights of the best epoch, and deciding when to stop."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..backends.trainer import State
from ..interrupts import defer_interrupts
from .history import Epoch

MIN_STEPS = 100  # before stopping early: on a small corpus, a few epochs prove nothing


class Checkpoint(NamedTuple):
    epoch: Epoch
    state: State
    validation_logits: np.ndarray | None


@dataclass(eq=False)
class EarlyStopping:
    patience: int | None
    max_epochs: int
    steps_per_epoch: int
    epochs: list[Epoch] = field(default_factory=list)
    best: Checkpoint | None = None

    def is_improvement(self, epoch: Epoch) -> bool:
        return self.best is None or epoch.beats(self.best.epoch)

    def record(self, epoch: Epoch, checkpoint: Checkpoint | None) -> None:
        with defer_interrupts():
            self.epochs.append(epoch)
            self.best = checkpoint or self.best

    @property
    def should_stop(self) -> bool:
        count = len(self.epochs)
        if self.best and self.patience and count * self.steps_per_epoch >= MIN_STEPS:
            return count >= min(self.best.epoch.number + self.patience, self.max_epochs)
        return count >= self.max_epochs
