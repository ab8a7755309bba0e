"""Checking the stacked step on a device, once, before any model is trained with it."""

import warnings
from collections import deque
from functools import cache

import numpy as np
import torch

from ...config import Architecture, Recipe
from ...model.devices import CPU, fixed_seed, to_array
from ...model.network import SentenceCNN
from ...text.sentences import Sentences
from ..numpy import kernels as numpy_kernels
from ..numpy.trainer import ArrayTrainer
from ..trainer import EpochOrder, TrainingSet
from .kernels import TorchKernels
from .trainer import StackedTrainer

MAX_RELATIVE_ERROR = 0.2  # of an update. Adam magnifies TF32's rounding of the smallest gradients


@cache
def verify_stacked_step(device: torch.device) -> bool:
    """Return whether the stacked step trains correctly on `device`, and warn if it does not."""
    try:
        for recipe in (Recipe(rate=1e-4), Recipe(optimizer="adadelta", rate=0.1)):
            _check_steps(device, recipe)
    except Exception as error:  # an unknown card may fail in any way
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        warnings.warn(
            f"The stacked step failed its check on {device} ({reason}). The ordinary step is used.",
            stacklevel=1,
        )
        return False
    return True


def _check_steps(device: torch.device, recipe: Recipe) -> None:
    """Compare two short epochs with the CPU's. A model stops, so the graph is captured twice."""
    arch = Architecture(vocabulary=60, dim=16, filters=8, activation="tanh", dropout=0)
    random = np.random.default_rng(0)
    rows = [random.integers(1, arch.vocabulary, random.integers(1, 20)).tolist() for _ in range(30)]
    data = TrainingSet(Sentences.from_rows(rows), random.integers(2, size=30), np.ones(2))
    order = EpochOrder(np.arange(30), np.array([0, 8, 16, 24, 30]))
    with fixed_seed(0), CPU:
        initial = SentenceCNN(arch).state_dict()
    state = {name: tensor.to(device) for name, tensor in initial.items()}
    trainer = StackedTrainer(arch, [state] * 2, [data] * 2, [recipe] * 2, TorchKernels)
    arrays = {name: tensor.numpy().copy() for name, tensor in initial.items()}
    reference = ArrayTrainer(arch, arrays, data, recipe, numpy_kernels)
    for orders in ({0: order, 1: order}, {1: order}):
        deque(trainer.train_epoch(orders))
        deque(reference.train_epoch({0: order}))
    actual = trainer.get_state(1)
    for name, expected in reference.get_state(0).items():
        error = np.linalg.norm(to_array(actual[name]) - expected)
        if not error <= MAX_RELATIVE_ERROR * np.linalg.norm(initial[name].numpy() - expected):
            raise ArithmeticError(f"{name} differs from the CPU's by {error:.1e}")
