"""Zhang and Wallace's advice to practitioners, as a search within a time budget."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..config import Architecture, Recipe, normalize_one_hot
from ..datasets.corpus import Corpus
from ..display import Drawable
from ..errors import CnnvizError
from ..model.classifier import Classifier
from ..progress import progress_bar
from ..training.encoding import COMMON_WORDS, EncodedCorpus
from ..training.fit import Fit, run_fits
from ..training.history import Epoch
from ..training.metrics import compute_score
from ..training.plan import FitPlan
from ..training.train import check_arguments
from .settings import Setting, change_setting

STAGES = ("one region size", "several sizes", "filters", "activation", "regularisation")


@dataclass(frozen=True)
class Attempt:
    stage: str
    setting: Setting[Architecture]
    epoch: Epoch  # its best epoch, with the validation score


@dataclass(frozen=True, repr=False)
class Tuning(Drawable):
    drawn_by = "cnnviz.drawing.reports.study:draw_tuning"

    classifier: Classifier  # the one with the best validation score
    chosen: Attempt
    attempts: tuple[Attempt, ...]
    skipped: int  # settings that there was no time for
    metric: str
    test_score: float  # of `classifier`, on rows that played no part in the search
    train: Corpus
    test: Corpus

    @property
    def arch(self) -> Architecture:
        return self.chosen.setting.arch

    @property
    def recipe(self) -> Recipe:
        return self.chosen.setting.recipe


def tune(
    corpus: Corpus,
    arch: Architecture | None = None,
    recipe: Recipe | str | None = None,
    *,
    seconds: float = 300,
    test: float = 0.1,
    progress: bool = True,
) -> Tuning:
    """Search one region size, then sizes near the best, filters, activation and regularisation.

    Choices use the validation set. The `test` fraction is set aside first, and scored at the end.
    The starting point is always trained; no other fit starts unless it should end in time.
    """
    start, recipe = normalize_one_hot(*check_arguments(corpus, arch, recipe))
    if not isinstance(start, Architecture):
        raise CnnvizError("tune searches an Architecture's fields. For your own module, use sweep.")
    if not recipe.dev:
        raise CnnvizError(
            "The search needs a validation set, but dev is 0. Use a fraction such as 0.1."
        )
    if not 0 < seconds < math.inf:
        raise CnnvizError(f"seconds is {seconds!r}. Give the search some time, such as 300.")
    deadline = time.perf_counter() + seconds
    training, testing = corpus.split(test, recipe.seed)
    search = _Search(EncodedCorpus.from_corpus(training, recipe.vectors, COMMON_WORDS))
    skipped = 0
    with progress_bar("The starting point", len(STAGES), progress) as bar:
        search.run_attempt("start", Setting("baseline", "baseline", start, recipe))
        for index, stage in enumerate(STAGES):
            bar.update(bool(index))
            bar.set_description(stage.capitalize())
            now, tried = time.perf_counter(), 0
            stage_deadline = now + (deadline - now) / (len(STAGES) - index)
            for setting in search.list_untried(stage):
                if time.perf_counter() + search.estimate_seconds(setting) > (
                    stage_deadline if tried else deadline
                ):
                    skipped += 1
                else:
                    search.run_attempt(stage, setting)
                    tried += 1

    clf = search.classifier
    assert clf.history
    result = compute_score(clf.history.metric, clf.logits(testing.texts), testing.targets)
    return Tuning(
        clf, search.best, tuple(search.attempts), skipped, clf.history.metric, result,
        training, testing,
    )  # fmt: skip


class _Search:
    """The fits so far. They share a seed, and so their validation set."""

    best: Attempt
    classifier: Classifier

    def __init__(self, encoded: EncodedCorpus) -> None:
        self.encoded = encoded
        self.attempts: list[Attempt] = []
        self.times: list[float] = []

    def run_attempt(self, stage: str, setting: Setting[Architecture]) -> None:
        start, rows = time.perf_counter(), np.arange(len(self.encoded.corpus))
        (fit,) = run_fits([Fit(setting.arch, FitPlan(self.encoded, setting.recipe, rows))])
        if fit.checkpoint.epoch.dev_score is None:
            raise CnnvizError("There are too few rows to hold any out for a search. Add more.")
        attempt = Attempt(stage, setting, fit.checkpoint.epoch)
        if not self.attempts or attempt.epoch.beats(self.best.epoch):
            self.best, self.classifier = attempt, fit.get_classifier()
        self.attempts.append(attempt)
        self.times.append(time.perf_counter() - start)

    def estimate_seconds(self, setting: Setting[Architecture]) -> float:
        """Seconds, from the finished fit of the nearest size. Half of a step is overhead."""
        ratios = np.array(
            [_count_kernel_rows(setting) / _count_kernel_rows(a.setting) for a in self.attempts]
        )
        nearest = np.abs(np.log(ratios)).argmin()
        return float(self.times[nearest] * max(ratios[nearest], (1 + ratios[nearest]) / 2))

    def list_untried(self, stage: str) -> Iterator[Setting[Architecture]]:
        """A stage's settings, most promising first, each one step from the best so far."""
        for factor, value in self._list_changes(stage):
            setting = change_setting(
                self.best.setting.arch, self.best.setting.recipe, factor, value
            )
            if all(_get_key(setting) != _get_key(attempt.setting) for attempt in self.attempts):
                yield setting

    def _list_changes(self, stage: str) -> list[tuple[str, Any]]:
        if stage == "one region size":
            return [("regions", k) for k in (3, 1, 5, 7, 2, 10)]
        if stage == "several sizes":
            singles = [a for a in self.attempts if len(a.setting.arch.regions) == 1]
            best = max(singles, key=lambda a: a.epoch.dev_score or 0, default=self.best)
            k = best.setting.arch.regions[0]
            low = max(k - 1, 1)
            return [("regions", sizes) for sizes in ((low, low + 1, low + 2), (k, k, k))]
        if stage == "filters":
            return [("filters", count) for count in (200, 400, 600)]
        if stage == "activation":
            return [("activation", name) for name in ("tanh", "relu", "identity")]
        return [("dropout", 0.3), ("norm", 10), ("dropout", 0.1), ("dropout", 0.7)]


def _count_kernel_rows(setting: Setting[Architecture]) -> int:
    return sum(setting.arch.regions) * setting.arch.filters


def _get_key(setting: Setting[Architecture]) -> tuple[Architecture, float | None]:
    return setting.arch, setting.recipe.norm
