"""The choice of a backend and of a trainer. It is made at each call, since users edit modules."""

from functools import cache
from typing import TypeGuard

import numpy as np
import torch
from torch import nn

from ..config import ONE_MAX, Architecture, Recipe
from ..model.devices import CPU, evaluation_mode, fixed_seed, get_device, to_array
from ..model.hooks import get_structure_signature
from ..model.network import SentenceCNN, view_by_word
from ..model.spec import ModelSpec
from ..text.encoder import TextEncoder
from ..text.sentences import Sentences
from ..text.vocabulary import PAD, RESERVED, Vocabulary
from .base import Backend
from .cuda.kernels import TorchKernels
from .cuda.trainer import StackedTrainer
from .cuda.verification import verify_stacked_step
from .kernel_selection import select_kernels
from .numpy import kernels as numpy_kernels
from .numpy.backend import ArrayBackend
from .numpy.network import ArrayNetwork
from .numpy.trainer import ArrayTrainer
from .pytorch.backend import TorchBackend
from .pytorch.trainer import TorchTrainer
from .trainer import State, Trainer, TrainingSet

_ORIGINAL_METHODS = list(vars(SentenceCNN).items())


def select_backend(
    module: nn.Module, spec: ModelSpec, encoder: TextEncoder, token_count: int, is_probe: bool
) -> Backend:
    """A probe of the built-in network uses arrays even on a GPU, where tracing it is slower."""
    if not (has_array_form(module, encoder) and (is_probe or get_device(module) == CPU)):
        return TorchBackend(module, spec)
    kernels = select_kernels(token_count)
    return ArrayBackend(ArrayNetwork.from_state(module.arch, get_array_state(module), kernels))


def select_trainer(
    modules: list[nn.Module], spec: ModelSpec, encoder: TextEncoder, data: list[TrainingSet],
    recipes: list[Recipe],
) -> Trainer:  # fmt: skip
    """Several modules must be of one architecture for which `can_stack` is true."""
    module, recipe, device = modules[0], recipes[0], get_device(modules[0])
    if recipe.fast and has_array_form(module, encoder) and _trains_as_built(module, recipe):
        if device == CPU:
            state = get_array_state(module)
            return ArrayTrainer(module.arch, state, data[0], recipe, select_kernels())
        if can_stack(module.arch, recipe, device):
            states = [m.state_dict() for m in modules]
            return StackedTrainer(module.arch, states, data, recipes, TorchKernels)
    assert len(modules) == 1
    return TorchTrainer(module, spec, encoder.word_ids, data[0], recipe)


def can_stack(arch: object, recipe: Recipe, device: torch.device) -> bool:
    """Whether the stacked trainer covers these settings, and has passed its check on `device`."""
    if not (isinstance(arch, Architecture) and recipe.fast and arch.pool == ONE_MAX):
        return False
    if device.type in ("cpu", "mps") or not _source_agrees(_shrink(arch)):  # MPS has no float64
        return False
    return verify_stacked_step(device)


def is_unmodified(module: nn.Module) -> TypeGuard[SentenceCNN]:
    """False for a subclass, a changed or replaced layer, a hook, and an edit of network.py."""
    return (
        type(module) is SentenceCNN
        and all(vars(SentenceCNN).get(name) is method for name, method in _ORIGINAL_METHODS)
        and not nn.modules.module._has_any_global_hook()
        and get_structure_signature(module) == module.initial_signature
        and _source_agrees(_shrink(module.arch))
    )


def has_array_form(module: nn.Module, encoder: TextEncoder) -> TypeGuard[SentenceCNN]:
    """Whether `ArrayNetwork` computes this module's function."""
    return (
        isinstance(encoder, Vocabulary)
        and is_unmodified(module)
        and all(w.dtype in (torch.float32, torch.float64) for w in module.parameters())
        and not any(m.weight[PAD].any() for m in module.children() if isinstance(m, nn.Embedding))
    )


def get_array_state(module: nn.Module) -> State:
    """Return the state dict as arrays, which on a CPU share the module's memory."""
    return {name: to_array(tensor) for name, tensor in module.state_dict().items()}


def _trains_as_built(module: SentenceCNN, recipe: Recipe) -> bool:
    """Whether only what `recipe` freezes is frozen, and the reserved ids have zero vectors."""
    frozen = {"frozen.weight", "embedding.weight" if recipe.static else ""}
    embeddings = [m.weight for m in module.children() if isinstance(m, nn.Embedding)]
    return all(w.requires_grad != (name in frozen) for name, w in module.named_parameters()) and (
        not any(view_by_word(w)[: len(RESERVED)].any() for w in embeddings or module.filters)
    )


def _shrink(arch: Architecture) -> Architecture:
    return arch.but(dim=3, filters=4, classes=2, vocabulary=8, length=12)


@cache
def _source_agrees(arch: Architecture) -> bool:
    """Compare network.py, which a user may have edited, with the arrays' forward pass."""
    with fixed_seed(0), CPU:
        module = SentenceCNN(arch)
    sentences = Sentences.from_rows([[3, 4, 5, 6, 7, 3, 5, 7], [6, 4]])
    try:
        with evaluation_mode(module):
            expected = module(torch.from_numpy(sentences.padded())).numpy()
        network = ArrayNetwork.from_state(arch, get_array_state(module), numpy_kernels)
        return np.allclose(ArrayBackend(network).compute_logits(sentences), expected, atol=1e-4)
    except (RuntimeError, LookupError, AttributeError, ValueError):  # the layers differ
        return False
