"""`train`: check the arguments, choose the rows, and run one fit."""

from dataclasses import replace
from inspect import signature

import numpy as np
from torch import nn

from ..config import Architecture, Recipe, normalize_one_hot
from ..datasets.audit import require_trainable
from ..datasets.corpus import Corpus
from ..datasets.labels import match_labels
from ..datasets.standard_splits import get_standard_split
from ..errors import CnnvizError
from ..interrupts import defer_interrupts
from ..model.classifier import Build, Classifier
from ..model.devices import select_device
from ..text.hashing import hash_texts
from .encoding import COMMON_WORDS, EncodedCorpus
from .fit import Fit, fit_classifier
from .plan import FitPlan

_unfinished_fits: list[Fit] = []  # at most one: that of the last call, until it returns


def train(
    corpus: Corpus,
    arch: Architecture | Build | None = None,
    recipe: Recipe | str | None = None,
    *,
    dev: Corpus | None = None,
    progress: bool = True,
) -> Classifier:
    """Train a sentence CNN, or the module that `arch(vocabulary_size, classes)` builds.

    The epoch is chosen on the validation set `dev`, or else on a held-out fraction of the corpus.
    After Ctrl-C, Stop or an error, `interrupted_model()` has the best finished epoch.
    """
    _unfinished_fits.clear()
    try:
        arch, recipe = normalize_one_hot(*check_arguments(corpus, arch, recipe))
        rows, validation_rows = np.arange(len(corpus)), None
        if split := get_standard_split(corpus, recipe):
            corpus, rows, validation_rows, _ = split
        if dev is not None:
            corpus, validation_rows = _append_validation_set(corpus, rows, dev)
        encoded = EncodedCorpus.from_corpus(corpus, recipe.vectors, COMMON_WORDS)
        if progress and encoded.coverage:
            print(encoded.coverage, flush=True)
        _unfinished_fits.append(Fit(arch, FitPlan(encoded, recipe, rows, validation_rows)))
        clf = fit_classifier(_unfinished_fits[0], progress)
        if progress and (history := clf.history):
            notes = [n for n in history.notes if n not in (encoded.coverage, *history.warnings)]
            print(history.summary, *notes, sep="\n")
    except KeyboardInterrupt:
        raise _create_stop_exception() from None
    _unfinished_fits.clear()
    return clf


def interrupted_model() -> Classifier:
    """Return the best finished epoch of the last `train`, if that call did not return."""
    if not (_unfinished_fits and _unfinished_fits[0].has_checkpoint):
        raise CnnvizError("The last call of train was not stopped after a finished epoch.")
    with defer_interrupts():
        return _unfinished_fits[0].get_classifier(interrupted=True)


def check_arguments(
    corpus: Corpus, arch: Architecture | Build | None, recipe: Recipe | str | None
) -> tuple[Architecture | Build, Recipe]:
    """Check the arguments that every way of training takes, and fill in the defaults."""
    if recipe is None or isinstance(recipe, str):
        name = "default" if recipe is None else recipe
        arch, recipe = Architecture.named(name) if arch is None else arch, Recipe.named(name)
    arch = Architecture() if arch is None else arch
    if isinstance(arch, nn.Module) or (callable(arch) and not _takes_two_sizes(arch)):
        raise CnnvizError(
            "Training sets V and C, and starts each fit afresh. So give a function or a class that "
            "builds your module from those two, as in: lambda V, C: MyModel(V, 100, C)"
        )
    for value, kind in ((corpus, Corpus), (arch, Architecture), (recipe, Recipe)):
        if not (isinstance(value, kind) or (kind is Architecture and callable(value))):
            raise CnnvizError(
                f"Expected a {kind.__name__} but got a {type(value).__name__}. "
                "The order is: load_corpus(...), Architecture(...) or build, Recipe(...)."
            )
    require_trainable(corpus)
    select_device(recipe.device)
    return arch, recipe


def _create_stop_exception() -> KeyboardInterrupt:
    """Return an ordinary KeyboardInterrupt, which a notebook shows without a traceback."""
    message = "Stopped in the first epoch, so there is no model yet."
    if _unfinished_fits and _unfinished_fits[0].has_checkpoint:
        summary = _unfinished_fits[0].get_history(interrupted=True).summary
        message = f"{summary} To use it: clf = viz.interrupted_model()"
    exception = KeyboardInterrupt(message)
    vars(exception)["_render_traceback_"] = lambda: [message]
    return exception


def _takes_two_sizes(build: Build) -> bool:
    try:
        return bool(signature(build).bind(0, 0))
    except (TypeError, ValueError):
        return False


def _append_validation_set(
    corpus: Corpus, rows: np.ndarray, dev: Corpus
) -> tuple[Corpus, np.ndarray]:
    """Return both in one corpus, and the rows of `dev` that are not among the training `rows`."""
    if not isinstance(dev, Corpus):
        raise CnnvizError(f"dev is a {type(dev).__name__}. Give a corpus, or use Recipe(dev=0.1).")
    targets, unknown_labels = match_labels(dev.labels, corpus.classes)
    if unknown_labels:
        raise CnnvizError(
            f"dev has the label {unknown_labels[0]!r}, which the corpus lacks. "
            "Use the same labels in both."
        )
    is_repeat = np.isin(hash_texts(dev.texts), hash_texts(corpus.texts)[rows])
    if 2 * is_repeat.sum() > len(dev):
        raise CnnvizError(
            f"{is_repeat.sum():,} of the {len(dev):,} rows of dev are training rows too, so its "
            "score would measure memorization. Hold rows out first: train, dev = corpus.split()"
        )
    labels = corpus.labels + [corpus.classes[target] for target in targets]
    joined = replace(
        corpus, texts=corpus.texts + dev.texts, labels=labels, parts=None, phrases=None
    )
    return joined, len(corpus) + np.flatnonzero(~is_repeat | corpus.benchmark)
