"""The training loop, for every model and device. `backends/pytorch/trainer.py` has the step.

It imports no torch, so it also runs in a browser.
"""

import math
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..backends.trainer import EpochMetrics, State, Trainer, get_learning_rate
from ..config import Recipe
from ..errors import CnnvizError
from ..text.sentences import Sentences
from .batches import BatchSampler
from .early_stopping import Checkpoint, EarlyStopping
from .history import Epoch
from .metrics import compute_loss, compute_score


@dataclass(eq=False)
class Run:
    """The progress of one model."""

    recipe: Recipe
    sampler: BatchSampler
    stopping: EarlyStopping
    validation: Sentences
    validation_targets: np.ndarray
    metric: str
    average: State = field(default_factory=dict)  # of the epochs' weights, with Recipe.average


def run_epochs(trainer: Trainer, runs: list[Run]) -> Generator[int]:
    """Train until every run stops, yielding how many steps were taken, and 0 after each epoch."""
    while active := {i: run for i, run in enumerate(runs) if not run.stopping.should_stop}:
        start = time.perf_counter()
        orders = {i: run.sampler.shuffle() for i, run in active.items()}
        metrics = yield from trainer.train_epoch(orders)

        latest = {i: trainer.get_state(i) for i, run in active.items() if run.recipe.average}
        for i, state in latest.items():  # the mean is scored, and training goes on from the latest
            runs[i].average = _update_mean(runs[i].average, state, len(runs[i].stopping.epochs))
            trainer.set_state(i, runs[i].average)
        validation = {i: run.validation for i, run in active.items() if len(run.validation)}
        logits = trainer.compute_logits(validation) if validation else {}

        for i, run in active.items():
            epoch = _score_epoch(run, metrics[i], logits.get(i), time.perf_counter() - start)
            checkpoint = None
            if run.stopping.is_improvement(epoch):
                checkpoint = Checkpoint(epoch, run.average or trainer.get_state(i), logits.get(i))
            run.stopping.record(epoch, checkpoint)
        for i, state in latest.items():
            trainer.set_state(i, state)
        yield 0


def _score_epoch(
    run: Run, metrics: EpochMetrics, logits: np.ndarray | None, seconds: float
) -> Epoch:
    number, loss, score = len(run.stopping.epochs) + 1, None, None
    if logits is not None and np.isfinite(logits).all():
        loss = compute_loss(logits, run.validation_targets)
        score = compute_score(run.metric, logits, run.validation_targets)
    if not math.isfinite(metrics.loss) or (logits is not None and loss is None):
        raise CnnvizError(
            f"Training diverged: the loss is not finite in epoch {number} with "
            f"rate={get_learning_rate(run.recipe)}. Use a lower `Recipe(rate=...)`."
        )
    return Epoch(number, metrics.loss, metrics.accuracy, loss, score, seconds)


def _update_mean(mean: State, latest: State, count: int) -> State:
    """Add `latest` to a mean of `count` states. Counters and constant tensors stay as they are."""

    def blend(old: Any, new: Any) -> Any:
        has_changed = "float" in str(new.dtype) and not (old == new).all()
        return old + (new - old) / (count + 1) if has_changed else new

    return {name: blend(mean.get(name, values), values) for name, values in latest.items()}
