"""`Fit`: one model on its way from a plan to a classifier, alone or in a stack of several."""

import warnings
from collections.abc import Generator
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..backends.selection import is_unmodified, select_trainer
from ..backends.trainer import Trainer
from ..config import Architecture
from ..model.classifier import Build, Classifier
from ..model.devices import describe_device, fixed_seed, select_device, set_seed
from ..progress import progress_bar
from ..text.hashing import hash_texts
from .early_stopping import Checkpoint
from .history import History
from .imbalance import calibrate_class_bias
from .initialization import initialize_classifier
from .loop import Run, run_epochs
from .plan import FitPlan


class Fit:
    clf: Classifier
    trainer: Trainer
    index: int  # of its model, in the trainer

    def __init__(self, arch: Architecture | Build, plan: FitPlan) -> None:
        self.arch, self.plan = arch, plan
        self.run: Run | None = None

    @property
    def has_checkpoint(self) -> bool:
        return bool(self.run and self.run.stopping.best)

    @property
    def checkpoint(self) -> Checkpoint:
        """That of the best finished epoch."""
        assert self.run and self.run.stopping.best
        return self.run.stopping.best

    def get_history(self, interrupted: bool = False) -> History:
        assert self.run
        best = self.checkpoint
        plan, notes, problems = self.plan, [*filter(None, self.plan.notes)], list[str]()
        if count := np.count_nonzero(plan.lengths > (self.clf.max_words or np.inf)):
            note = (
                f"The model reads {self.clf.max_words:,} words, so {count:,} longer texts were cut."
            )
            (problems if count > len(plan.rows) / 2 else notes).append(note)
        if names := [repr(self.clf.classes[target]) for target in self.bias_shifts.nonzero()[0]]:
            notes.append(
                f"The model seldom predicted {', '.join(names)}, so that bias was raised to match "
                "the validation set."
            )
        if best.validation_logits is not None:
            predictions = (best.validation_logits + self.bias_shifts).argmax(1)
            if np.ptp(predictions) == 0 < np.ptp(self.run.validation_targets):
                problems.append(
                    "The model predicts one class for the whole validation set, so it has learned "
                    "nothing useful. Try more rows, more epochs or pretrained vectors."
                )
        vectors = plan.recipe.vectors if isinstance(plan.recipe.vectors, str) else None
        return History(
            tuple(self.run.stopping.epochs), best.epoch, plan.metric,
            describe_device(self.clf.device), interrupted, plan.recipe.but(vectors=vectors),
            plan.encoded.coverage, (*notes, *problems), tuple(problems),
        )  # fmt: skip

    def get_classifier(self, interrupted: bool = False) -> Classifier:
        """Return the model with the weights of its best finished epoch."""
        clf, plan, state = self.clf, self.plan, self.checkpoint.state
        clf.model.load_state_dict({name: torch.as_tensor(values) for name, values in state.items()})
        clf.model.eval()
        if self.bias_shifts.any():
            shifts = np.diff(self.bias_shifts) if clf.spec.has_single_output else self.bias_shifts
            self._output_bias.detach().add_(torch.from_numpy(shifts).to(self._output_bias))
        rows, texts = (
            [*plan.rows.tolist(), *plan.validation_rows.tolist()],
            plan.encoded.corpus.texts,
        )
        clf.training_hashes = np.unique(hash_texts([texts[row] for row in rows]))
        clf.history = self.get_history(interrupted)
        return clf

    def compute_logits(self, rows: np.ndarray) -> np.ndarray:
        """Apply the best epoch to other rows of the corpus, as soon as the fit has finished."""
        self.trainer.set_state(self.index, self.checkpoint.state)
        sentences = self.clf.frame(self.plan.encoded.sentences.take(rows))
        logits: np.ndarray = self.trainer.compute_logits({self.index: sentences})[self.index]
        return np.asarray(logits + self.bias_shifts)

    @cached_property
    def bias_shifts(self) -> np.ndarray:
        assert self.run
        logits = self.checkpoint.validation_logits
        if logits is None or self.plan.class_weights is None or self._output_bias is None:
            return np.zeros(len(self.clf.classes), np.float32)
        return calibrate_class_bias(logits, self.run.validation_targets)

    @property
    def _output_bias(self) -> Any:
        path = self.clf.spec.output_layer
        return None if path is None else self.clf.model.get_submodule(path).bias


def run_fits(fits: list[Fit], progress: bool = False) -> Generator[Fit]:
    """Train the fits together, and yield each as it finishes. Several need `can_stack`."""
    device, data, runs = select_device(fits[0].plan.recipe.device), [], []
    with fixed_seed(0, device):
        for index, fit in enumerate(fits):
            set_seed(fit.plan.recipe.seed, device)
            fit.index, fit.clf = index, initialize_classifier(fit.arch, fit.plan, device)
            training_set, fit.run = fit.plan.prepare_run(fit.clf, not is_unmodified(fit.clf.model))
            data.append(training_set)
            runs.append(fit.run)
        first, recipes = fits[0].clf, [fit.plan.recipe for fit in fits]
        modules = [fit.clf.model for fit in fits]
        trainer = select_trainer(modules, first.spec, first.vocabulary, data, recipes)
        total, pending = runs[0].sampler.max_epochs * runs[0].sampler.step_count, list(fits)
        with (
            progress_bar(f"Training on {describe_device(device)}", total, progress) as bar,
            closing(run_epochs(trainer, runs)) as steps,
        ):
            for step_count in steps:
                bar.update(step_count)
                if not step_count:
                    bar.set_postfix_str(runs[0].stopping.epochs[-1].describe(runs[0].metric), False)
                    for fit in [fit for fit in pending if runs[fit.index].stopping.should_stop]:
                        fit.trainer = trainer
                        pending.remove(fit)
                        yield fit


def fit_classifier(fit: Fit, progress: bool = False) -> Classifier:
    """Run one fit to its end, and issue its warnings."""
    for _ in run_fits([fit], progress):
        pass
    clf = fit.get_classifier()
    for message in clf.history.warnings if clf.history else ():
        warnings.warn(message, stacklevel=3)
    return clf
