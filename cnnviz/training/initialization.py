"""A new classifier for a fit: its module, the checks on it, and its first word vectors."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from ..config import Architecture
from ..errors import CnnvizError
from ..model.classifier import Build, Classifier, build_module
from ..model.devices import run_on_cpu, to_device
from ..model.hooks import OperationObserver
from ..model.inspection import DEFAULT_LENGTH, Inspector, format_problem, inspect_module
from ..model.network import SentenceCNN, view_by_word
from ..model.spec import LENGTH_FIELDS
from .plan import FitPlan

# Inspection has already refused crashes and wrong outputs. Other problems are guesses about intent.
REFUSED_PROBLEMS = ("leak", "untrained", "dropout")


def initialize_classifier(
    arch: Architecture | Build, plan: FitPlan, device: torch.device
) -> Classifier:
    corpus, vocabulary = plan.encoded.corpus, plan.encoded.vocabulary
    if isinstance(arch, Architecture):
        with device:
            module = SentenceCNN(plan.size_architecture(arch))
        clf = Classifier(module, vocabulary, corpus.classes, text_column=corpus.text_column)
    else:
        clf = _initialize_custom_module(arch, plan)
        clf.model.to(device)
        clf.require_valid_device()
    with torch.no_grad():
        _initialize_embeddings(clf, plan)
    if not any(weight.requires_grad for weight in clf.model.parameters()):
        raise CnnvizError(f"{type(clf.model).__name__} has no weight that can be trained.")
    return clf


def _initialize_custom_module(build: Build, plan: FitPlan) -> Classifier:
    corpus, vocabulary = plan.encoded.corpus, plan.encoded.vocabulary
    special_ids, random_rows = list(vocabulary.special_ids), {}

    def record_random_fill(function: Any, args: Any, kwargs: Any, result: Any) -> None:
        if getattr(function, "__name__", "").endswith(("normal_", "uniform_")) and result.ndim == 2:
            # from_pretrained draws nothing, so its tensor is never first seen as a Parameter.
            is_weight = isinstance(result, nn.Parameter) or result.data_ptr() in random_rows
            if is_weight and len(result) >= len(vocabulary):
                random_rows[result.data_ptr()] = result.detach()[special_ids]

    with OperationObserver(record_random_fill):
        module = build_module(build, len(vocabulary), len(corpus.classes))
    weights = {weight: weight.data_ptr() for weight in module.parameters() if not is_lazy(weight)}
    lengths = plan.typical_length, int(plan.encoded.sentences.lengths.max())
    spec = inspect_module(module, vocabulary, len(corpus.classes), {}, *lengths)
    # No training row has an unknown word to learn from, so a random vector for it is only noise.
    for path in spec.embeddings:
        weight: Any = module.get_submodule(path).weight
        if weight.requires_grad and (rows := random_rows.get(weights.get(weight))) is not None:
            is_random = (weight[special_ids] == rows).all(1)  # and not overwritten since
            weight.detach()[np.compress(is_random.tolist(), special_ids)] = 0
    for weight in module.parameters():  # from_pretrained shares memory with the caller's tensor
        weight.data = weight.data.clone()
    _diagnose(Inspector(module, vocabulary, len(corpus.classes), spec), plan)
    return Classifier(
        module, vocabulary, corpus.classes, text_column=corpus.text_column,
        overrides={name: getattr(spec, name) for name in LENGTH_FIELDS}, check_vocabulary=False,
    )  # fmt: skip


def _diagnose(inspector: Inspector, plan: FitPlan) -> None:
    spec, problems = inspector.spec, []
    length = min(max(DEFAULT_LENGTH, spec.min_length), spec.max_length or 10**9)
    with suppress(CnnvizError), run_on_cpu(inspector.module):  # it may be too large to trace
        problems = inspector.diagnose(length)
    layers = map(inspector.module.get_submodule, spec.embeddings)
    # With L and D exchanged, a module crashes on every text but those of exactly D words.
    only_at_dim = any(layer.embedding_dim == spec.min_length == spec.max_length for layer in layers)
    refused_kinds = [*REFUSED_PROBLEMS, *["axis"] * only_at_dim]
    if refused := [problem for problem in problems if problem.kind in refused_kinds]:
        inspector.refuse(length, refused)
    for problem in problems:
        if problem.kind in ("scramble", "mask", "unfrozen"):
            warnings.warn(format_problem(problem), stacklevel=2)
        elif problem.kind in ("axis", "skipped"):
            plan.notes.append(format_problem(problem))


def _initialize_embeddings(clf: Classifier, plan: FitPlan) -> None:
    """Fill in the recipe's pretrained vectors, and freeze them if it is static."""
    module, encoded, special_ids = clf.model, plan.encoded, list(clf.vocabulary.special_ids)
    layers: list[Any] = [*map(module.get_submodule, clf.spec.embeddings)]
    embeddings: list[Tensor] = [layer.weight for layer in layers]
    if isinstance(module, SentenceCNN) and module.arch.one_hot:
        for weight in module.filters:  # the same shape, stored word by word to be quick to gather
            weight.data = view_by_word(weight).contiguous().permute(2, 1, 0).unsqueeze(1)
            view_by_word(weight)[: len(special_ids)] = 0
    elif plan.recipe.static and not embeddings:
        raise CnnvizError(f"{type(module).__name__} has no nn.Embedding of the ids to keep static.")

    if encoded.vectors is not None and encoded.is_pretrained is not None:
        dim, ids = encoded.vectors.shape[1], np.flatnonzero(encoded.is_pretrained)
        if not (matching := [weight for weight in embeddings if weight.shape[1] == dim]):
            actual = f"D = {embeddings[0].shape[1]}" if embeddings else "no nn.Embedding of the ids"
            raise CnnvizError(
                f"The vectors have dimension {dim}, but {type(module).__name__} has {actual}. "
                f"Use nn.Embedding(vocabulary_size, {dim}), or vectors=None."
            )
        weight, vectors = matching[0], to_device(encoded.vectors[ids], clf.device)
        # The random vectors of the other words must not be larger than the pretrained ones.
        weight *= (
            (vectors.square().mean() / weight[len(special_ids) :].square().mean())
            .sqrt()
            .clamp(max=1)
        )
        weight[to_device(ids, clf.device)], weight[: len(special_ids)] = vectors.to(weight.dtype), 0
        for other in matching[1:]:  # a second channel starts as a copy
            other[: len(clf.vocabulary)] = weight[: len(clf.vocabulary)]
    for weight in embeddings if plan.recipe.static else []:
        weight.requires_grad_(False)
