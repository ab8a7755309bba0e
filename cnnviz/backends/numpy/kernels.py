"""The inner loops as NumPy operations. `numba/kernels.py` has compiled ones of the same names."""

import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...text.sentences import join_ranges, to_offsets
from ..trainer import ADADELTA_EPSILON, ADADELTA_RHO, ADAM_BETAS, ADAM_EPSILON
from .windows import ZERO_VECTOR, Windows


class OptimizerState(NamedTuple):
    weights: ndarray  # (rows, width)
    moments: ndarray  # (rows, 2, width): the two running averages of either optimizer
    last_steps: ndarray  # (rows,): the step at which each row was last updated


class OptimizerStep(NamedTuple):
    number: int  # from 1
    is_adadelta: bool
    rate: float  # with Adam's first bias correction
    correction: float  # of the square root of Adam's second moment


update_filters = None  # only a compiled loop gains by visiting the argmax windows alone


def create_sampler(seed: int) -> Callable[[tuple[int, ...], Any], ndarray]:
    return np.random.default_rng(seed).random


def linear(inputs: ndarray, weights: ndarray) -> ndarray:
    return matmul(inputs, weights.T)


def matmul(left: ndarray, right: ndarray) -> ndarray:
    if sys.platform == "emscripten":  # Pyodide has no BLAS, and then einsum is twice as fast
        rows, columns = np.ascontiguousarray(left), np.ascontiguousarray(right.T)
        return np.asarray(np.einsum("mk,nk->mn", rows, columns, order="C"))
    return np.asarray(left @ right)


def index_words(ids: ndarray, vocabulary_size: int, first_id: int) -> tuple[ndarray, ndarray, int]:
    """Return the distinct ids from `first_id` up, each token's index among them, and U."""
    is_present = np.zeros(vocabulary_size, bool)
    is_present[ids] = True
    word_ids = np.flatnonzero(is_present[first_id:]) + first_id  # np.unique is several times slower
    indices = np.full(vocabulary_size, ZERO_VECTOR, np.int32)
    indices[word_ids] = np.arange(len(word_ids))
    return word_ids, indices[ids], len(word_ids)


def find_maxima(products: ndarray, windows: Windows) -> tuple[ndarray, ndarray]:
    """From products (U, K, F), return each pool's largest window sum and its argmax, (P, F)."""
    _, row_count, filter_count = products.shape
    zero_vector = np.zeros((1, row_count, filter_count), products.dtype)
    products = np.concatenate([products, zero_vector]).reshape(-1, filter_count)  # ((U + 1)·K, F)
    word_starts = windows.word_indices * np.intp(row_count)
    max_values = np.empty((len(windows.sizes), filter_count), products.dtype)
    argmax = np.empty(max_values.shape, np.int32)
    for branch, (first_row, stop_row) in enumerate(pairwise(windows.row_offsets.tolist())):
        pools = np.flatnonzero(windows.branches == branch)
        sizes = windows.sizes[pools]
        indices, owners = join_ranges(0 * sizes, sizes), pools.repeat(sizes)  # of each window
        starts = windows.starts[owners] + indices * windows.stride
        sums = products.take(word_starts[starts] + first_row, 0)  # (windows, F)
        for row in range(1, stop_row - first_row):
            sums += products.take(word_starts[starts + row * windows.dilation] + first_row + row, 0)
        max_values[pools] = np.maximum.reduceat(sums, to_offsets(sizes)[:-1])
        # The last assignment to a cell stays, so in reverse order the first of equal windows wins.
        cells = np.flatnonzero(~(sums < max_values.take(owners, 0)))[::-1]
        winners, filters = np.divmod(cells, filter_count)
        argmax[owners[winners], filters] = indices[winners]
    return max_values, argmax


def find_top_k(values: ndarray, offsets: ndarray, k: int) -> ndarray:
    """Return the rows of the k largest values of each map, in order: (maps, k, F), or −1."""
    rows = np.full((len(offsets) - 1, k, values.shape[1]), -1)
    for index, start in enumerate(offsets[:-1]):
        largest = np.argsort(-values[start : offsets[index + 1]], axis=0, kind="stable")[:k]
        rows[index, : len(largest)] = start + np.sort(largest, axis=0)
    return rows


def scatter_gradient(
    products_grad: ndarray, max_values_grad: ndarray, argmax: ndarray, windows: Windows
) -> None:
    """Add the gradient of the maxima, (P, F), to that of the products in them, (U, K, F)."""
    pools, filters = max_values_grad.nonzero()
    starts = windows.starts[pools] + argmax[pools, filters] * windows.stride
    first_rows = windows.row_offsets[windows.branches[pools]]
    regions = windows.row_offsets[windows.branches[pools] + 1] - first_rows
    rows = join_ranges(0 * regions, regions)
    words = windows.word_indices[starts.repeat(regions) + rows * windows.dilation]
    _, row_count, filter_count = products_grad.shape
    targets = (words * np.int64(row_count) + first_rows.repeat(regions) + rows) * filter_count
    is_word, values = words != ZERO_VECTOR, max_values_grad[pools, filters].repeat(regions)
    np.add.at(products_grad.ravel(), (targets + filters.repeat(regions))[is_word], values[is_word])


def update_rows(state: OptimizerState, step: OptimizerStep, rows: ndarray, parts: ndarray) -> None:
    """Apply one optimizer step to `rows`. Their gradient is the sum of `parts` over axis 0."""
    gradient = parts.sum(0)[: len(rows), : state.weights.shape[1]]
    first, second = state.moments[rows, 0], state.moments[rows, 1]
    if step.is_adadelta:
        decay = ADADELTA_RHO ** (step.number - 1 - state.last_steps[rows, None])
        first = ADADELTA_RHO * decay * first + (1 - ADADELTA_RHO) * gradient**2
        update = (
            np.sqrt((decay * second + ADADELTA_EPSILON) / (first + ADADELTA_EPSILON)) * gradient
        )
        second = ADADELTA_RHO * decay * second + (1 - ADADELTA_RHO) * update**2
    else:
        first += (1 - ADAM_BETAS[0]) * (gradient - first)
        second += (1 - ADAM_BETAS[1]) * (gradient**2 - second)
        update = first / (np.sqrt(second) * step.correction + ADAM_EPSILON)
    state.weights[rows] -= step.rate * update
    state.moments[rows, 0], state.moments[rows, 1] = first, second
    state.last_steps[rows] = step.number
