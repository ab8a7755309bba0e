"""The functions of `numpy/kernels.py`, on compiled loops and on PyTorch's matrix products."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from ..numpy.kernels import OptimizerState, OptimizerStep
from ..numpy.windows import Windows
from ..pytorch.kernels import linear as linear
from ..pytorch.kernels import matmul as matmul
from . import backward, forward
from .forward import find_top_k as find_top_k
from .forward import index_words as index_words

PART_COUNT = 4  # of the words' gradient. Fixed, so that the number of threads changes no sum


def create_sampler(seed: int) -> Callable[[tuple[int, ...], Any], ndarray]:
    """Draw from PyTorch's global generator, which the caller has seeded."""
    return lambda shape, dtype: torch.from_numpy(np.empty(shape, dtype)).uniform_().numpy()


def find_maxima(products: ndarray, windows: Windows) -> Any:
    return forward.find_maxima(products, *windows)


def scatter_gradient(
    products_grad: ndarray, max_values_grad: ndarray, argmax: ndarray, windows: Windows
) -> None:
    backward.scatter_gradient(products_grad, max_values_grad, argmax, *windows)


def update_rows(state: OptimizerState, step: OptimizerStep, rows: ndarray, parts: ndarray) -> None:
    backward.update_rows(*state, tuple(step), rows, parts)


def update_filters(
    state: OptimizerState, step: OptimizerStep, vectors: ndarray, trained_count: int,
    max_values_grad: ndarray, argmax: ndarray, windows: Windows,
) -> ndarray:  # fmt: skip
    """Update the kernel rows, and return the gradient of the first `trained_count` vectors."""
    width = vectors.shape[1] + -vectors.shape[1] % 16  # whole cache lines, which torch aligns
    parts = torch.from_numpy(vectors).new_empty(PART_COUNT, trained_count, width).numpy()
    backward.update_filters(
        *state[:2], tuple(step), vectors, parts, max_values_grad, argmax, *windows
    )
    return parts
