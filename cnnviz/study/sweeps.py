"""Cross-validation and sweeps: many fits, in parallel, each stored as it finishes."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..backends.selection import can_stack
from ..config import Architecture, Recipe, normalize_one_hot, require_integer
from ..datasets.corpus import Corpus
from ..datasets.splits import assign_folds
from ..datasets.standard_splits import get_standard_split, uses_standard_split
from ..errors import CnnvizError
from ..files import FilePath
from ..model.classifier import Build, build_module
from ..model.devices import CPU, fixed_seed, select_device
from ..progress import progress_bar
from ..text.vocabulary import Vocabulary
from ..training.encoding import EncodedCorpus
from ..training.fit import Fit, run_fits
from ..training.metrics import compute_score
from ..training.plan import FitPlan
from ..training.stacking import run_in_stacks
from ..training.train import check_arguments
from .fingerprint import Fingerprint
from .settings import Setting, get_setting_label, list_variations
from .store import Record, Store, compute_digest, describe_settings, fingerprint_corpus
from .workers import run_in_parallel

MAX_FITS = 1_000_000


def cross_validate(
    corpus: Corpus,
    arch: Architecture | Build | None = None,
    recipe: Recipe | str | None = None,
    folds: int = 10,
    repeats: int = 1,
    *,
    store: FilePath | None = None,
    jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Train on all folds but one and score on that one, for each fold. A row per fit.

    Each repeat draws new stratified folds. `store` is a directory that keeps finished fits, so that
    the same call resumes. `jobs` fits run at once: by default one per core. A GPU stacks them.
    """
    baseline = Setting("baseline", "baseline", *check_arguments(corpus, arch, recipe))
    return _Study(corpus, baseline, folds, repeats).run([], Store(store), jobs, progress)


def sweep(
    corpus: Corpus,
    arch: Architecture | Build | None = None,
    recipe: Recipe | str | None = None,
    *,
    vary: Mapping[str, Any],
    folds: int = 10,
    repeats: int = 1,
    store: FilePath | None = None,
    jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Cross-validate each value of each field in `vary`, one at a time, on the same folds.

    The unchanged baseline is always run too. Its rows are marked in the "baseline" column.
    """
    arch, recipe = check_arguments(corpus, arch, recipe)
    study = _Study(corpus, Setting("baseline", "baseline", arch, recipe), folds, repeats)
    fits = study.run(list_variations(arch, recipe, vary), Store(store), jobs, progress)
    labels = {factor: get_setting_label(study.baseline, factor) for factor in vary}
    return fits.assign(baseline_setting=fits["factor"].replace(labels))


@dataclass(frozen=True)
class _Trial:
    """One row of the result."""

    setting: Setting[Any]
    is_baseline: bool
    repeat: int
    fold: int
    identity: Record  # all that decides its result


class _Task(NamedTuple):
    """What a worker needs to run one fit."""

    key: str
    encoded: EncodedCorpus
    arch: Architecture | Build
    recipe: Recipe
    train: np.ndarray  # each of the three is a mask or indices
    validation: np.ndarray | None
    test: np.ndarray

    def create_fit(self) -> Fit:
        rows = np.arange(len(self.encoded.corpus))
        if not len(rows[self.test]):
            raise CnnvizError("No row is in the standard test set. Use standard_split=False.")
        return Fit(self.arch, FitPlan(self.encoded, self.recipe, rows[self.train], self.validation))

    def score_fit(self, fit: Fit) -> tuple[str, Record]:
        corpus, best = self.encoded.corpus, fit.checkpoint.epoch
        logits = fit.compute_logits(np.arange(len(corpus))[self.test])
        targets = corpus.targets[self.test]
        return self.key, {
            "metric": corpus.metric,
            "score": compute_score(corpus.metric, logits, targets),
            "accuracy": compute_score("accuracy", logits, targets),
            "dev_score": best.dev_score,
            "epoch": best.number,
            "test_rows": len(targets),
        }


class _Study:
    def __init__(self, corpus: Corpus, baseline: Setting[Any], folds: int, repeats: int) -> None:
        self.corpus, self.baseline = corpus, baseline
        self.folds = require_integer("folds", folds, minimum=2)
        self.repeats = require_integer("repeats", repeats)
        self.fingerprint = fingerprint_corpus(corpus)
        self.user_modules: set[ModuleType] = set()
        self.late_imports: dict[str, ModuleType] = {}
        if (distinct := len(np.unique(corpus.groups))) < folds:
            raise CnnvizError(f"{distinct} distinct texts cannot fill folds={folds}. Use fewer.")

    def run(
        self, settings: list[Setting[Any]], store: Store, jobs: int | None, progress: bool
    ) -> pd.DataFrame:
        if (len(settings) + 1) * self.folds * self.repeats > MAX_FITS:
            raise CnnvizError(f"That is over {MAX_FITS:,} fits. Use fewer repeats or settings.")
        trials = [
            (compute_digest(t.identity), t) for t in self._list_trials([self.baseline, *settings])
        ]
        distinct = dict(trials)
        results = {key: store.get(trial.identity) for key, trial in distinct.items()}
        tasks = self._create_tasks({k: distinct[k] for k, result in results.items() if not result})

        initial = len(distinct) - len(tasks)
        with progress_bar("Fits", len(distinct), progress, initial=initial, smoothing=0.05) as bar:
            for key, result in self._run_tasks(tasks, jobs):
                store.put(distinct[key].identity, result)  # by the caller: workers need no disk
                results[key] = result
                bar.update()
        return pd.DataFrame(
            {
                "corpus": self.corpus.name,
                "factor": trial.setting.factor,
                "setting": trial.setting.label,
                "baseline": trial.is_baseline,
                "repeat": trial.repeat,
                "fold": trial.fold,
                **(results[key] or {}),
            }
            for key, trial in trials
        )

    def _run_tasks(self, tasks: list[_Task], jobs: int | None) -> Iterator[tuple[str, Record]]:
        """On a GPU, stack the fits of each architecture. Send the others to workers."""
        stacks: dict[Any, list[_Task]] = defaultdict(list)
        others = []
        for task in tasks:
            if jobs in (None, 1) and can_stack(
                task.arch, task.recipe, select_device(task.recipe.device)
            ):
                stacks[id(task.encoded), task.arch, task.recipe.but(seed=0)].append(task)
            else:
                others.append((task, self.late_imports))
        for stack in stacks.values():
            for index, fit in run_in_stacks({i: task.create_fit for i, task in enumerate(stack)}):
                yield stack[index].score_fit(fit)
        if jobs is None and select_device(self.baseline.recipe.device) != CPU:
            jobs = 1
        yield from run_in_parallel(_run_task, others, jobs, self.user_modules)

    def _list_trials(self, settings: list[Setting[Any]]) -> Iterator[_Trial]:
        """The first setting is the baseline, which is left out if another equals it."""
        is_standard, *others = {uses_standard_split(self.corpus, s.recipe) for s in settings}
        if others:
            raise CnnvizError("Settings must share their folds, so standard_split cannot vary.")
        folds, identities = 1 if is_standard else self.folds, [*map(self._identify, settings)]
        start = int(identities[0] in identities[1:])
        for setting, identity in zip(settings[start:], identities[start:], strict=True):
            shared = identity | {"folds": folds, "deal": self.baseline.recipe.seed}
            for repeat, fold in np.ndindex(self.repeats, folds):
                trial_identity = shared | {"repeat": repeat, "fold": fold}
                yield _Trial(setting, identity == identities[0], repeat, fold, trial_identity)

    def _identify(self, setting: Setting[Any]) -> Record:
        if isinstance(setting.arch, Architecture):
            return describe_settings(setting.arch, setting.recipe) | {"corpus": self.fingerprint}
        with fixed_seed(0):
            sizes = self._vocabulary_size, len(self.corpus.classes)
            fingerprint = Fingerprint(build_module(setting.arch, *sizes))
        self.user_modules |= fingerprint.user_modules | Fingerprint(setting.arch).user_modules
        self.late_imports |= fingerprint.late_imports
        module = compute_digest(fingerprint.parts)
        return describe_settings(setting.recipe) | {"corpus": self.fingerprint, "module": module}

    @cached_property
    def _vocabulary_size(self) -> int:
        return len(Vocabulary.of(self.corpus.texts, self.corpus.tokenizer))

    def _create_tasks(self, trials: dict[str, _Trial]) -> list[_Task]:
        """The corpus and its vectors are read here, and not by the workers."""
        corpus, encodings, splits, tasks = self.corpus, {}, {}, []

        @cache
        def get_folds(repeat: int) -> np.ndarray:
            seed = _derive_seed(self.baseline.recipe.seed, repeat)
            return assign_folds(corpus.targets, corpus.groups, self.folds, seed)

        for key, trial in trials.items():
            arch, recipe = normalize_one_hot(trial.setting.arch, trial.setting.recipe)
            if recipe.phrases not in splits:
                splits[recipe.phrases] = get_standard_split(corpus, recipe)
            is_test = get_folds(trial.repeat) == trial.fold
            source, train, validation, test = splits[recipe.phrases] or (
                corpus,
                ~is_test,
                None,
                is_test,
            )
            inputs = trial.identity["vectors"], id(source)
            if inputs not in encodings:
                encodings[inputs] = EncodedCorpus.from_corpus(source, recipe.vectors)
            recipe = recipe.but(
                vectors=None, seed=_derive_seed(recipe.seed, trial.repeat, trial.fold)
            )
            tasks.append(_Task(key, encodings[inputs], arch, recipe, train, validation, test))
        return tasks


def _run_task(task: _Task, late_imports: dict[str, ModuleType]) -> tuple[str, Record]:
    sys.modules.update(late_imports)  # a worker may lack those files, or hold older copies
    (fit,) = run_fits([task.create_fit()])
    return task.score_fit(fit)


def _derive_seed(*numbers: int) -> int:
    """Return one seed from several numbers, unrelated to the seed of any other such list."""
    return int(np.random.SeedSequence([len(numbers), *numbers]).generate_state(1)[0])
