"""The loops of the backward pass and of the optimizer.

They update a row of weights as soon as its gradient is known, while both are in the cache.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from ..trainer import ADADELTA_EPSILON, ADADELTA_RHO, ADAM_BETAS, ADAM_EPSILON
from .compilation import compile_inner, compile_kernel

Step = tuple[int, bool, float, float]  # the fields of an OptimizerStep


@compile_inner
def _update_row(
    weights: ndarray, moments: ndarray, gradient: ndarray, step: Step, skipped_steps: int
) -> None:
    """Apply `torch.optim`'s step to one row, which has had no gradient for `skipped_steps`."""
    cast, first, second = weights.dtype.type, moments[0], moments[1]
    rate, correction = cast(step[2]), cast(step[3])
    if step[1]:
        rho, decay = cast(ADADELTA_RHO), cast(ADADELTA_RHO**skipped_steps)
        gain, epsilon = cast(1 - ADADELTA_RHO), cast(ADADELTA_EPSILON)
        for d in range(len(weights)):
            g = gradient[d]
            square_avg, delta_avg = rho * decay * first[d] + gain * g * g, decay * second[d]
            delta = np.sqrt((delta_avg + epsilon) / (square_avg + epsilon)) * g
            first[d], second[d] = square_avg, rho * delta_avg + gain * delta * delta
            weights[d] -= rate * delta
    else:
        beta1, beta2 = ADAM_BETAS
        for d in range(len(weights)):
            g = gradient[d]
            exp_avg = cast(beta1) * first[d] + cast(1 - beta1) * g
            exp_avg_sq = cast(beta2) * second[d] + cast(1 - beta2) * g * g
            first[d], second[d] = exp_avg, exp_avg_sq
            weights[d] -= rate * exp_avg / (np.sqrt(exp_avg_sq) * correction + cast(ADAM_EPSILON))


@compile_kernel
def update_rows(
    weights: ndarray, moments: ndarray, last_steps: ndarray, step: Step, rows: ndarray,
    parts: ndarray,
) -> None:  # fmt: skip
    for index in prange(len(rows)):
        for part in range(1, len(parts)):
            for d in range(parts.shape[2]):
                parts[0, index, d] += parts[part, index, d]
        row = rows[index]
        _update_row(
            weights[row], moments[row], parts[0, index], step, step[0] - 1 - last_steps[row]
        )
        last_steps[row] = step[0]


@compile_kernel
def update_filters(
    weights: ndarray, moments: ndarray, step: Step, vectors: ndarray, parts: ndarray,
    max_values_grad: ndarray, argmax: ndarray, word_indices: ndarray, branches: ndarray,
    starts: ndarray, sizes: ndarray, row_offsets: ndarray, stride: int, dilation: int,
) -> None:  # fmt: skip
    """Update the kernel rows, (K·F, D), from the gradient of their maxima, (P, F).

    A product is word · row, so each one's gradient is a weighted sum of the other. That of the
    words is left in `parts`, (parts, U or 0, D or more), so that no two threads write one address.
    """
    (pool_count, filter_count), dtype = max_values_grad.shape, max_values_grad.dtype
    for part in prange(len(parts)):
        positions, pools_grad = np.empty(pool_count, np.int64), np.empty(pool_count, dtype)
        words, scales = np.zeros(pool_count + 3, np.uint32), np.empty(pool_count + 3, dtype)
        vectors_grad, scratch = parts[part], np.zeros((2, parts.shape[2]), dtype)
        vectors_grad.fill(0)
        for branch in range(len(row_offsets) - 1):
            pools = np.flatnonzero(branches == branch)
            first_filter = part * filter_count // len(parts)
            for f in range(first_filter, (part + 1) * filter_count // len(parts)):
                active_count = 0
                for pool in pools:  # ReLU and dropout leave most of the maxima no gradient
                    positions[active_count] = starts[pool] + argmax[pool, f] * stride
                    pools_grad[active_count] = max_values_grad[pool, f]
                    active_count += max_values_grad[pool, f] != 0
                for k in range(row_offsets[branch + 1] - row_offsets[branch]):
                    row, count = (row_offsets[branch] + k) * filter_count + f, 0
                    for index in range(active_count):
                        word = word_indices[positions[index] + k * dilation]
                        words[count], scales[count] = max(word, 0), pools_grad[index]
                        count += word >= 0  # a zero vector's entry is overwritten
                    _backpropagate(
                        weights[row], vectors, words, scales, count, vectors_grad, scratch
                    )
                    _update_row(weights[row], moments[row], scratch[0], step, 0)


@compile_inner
def _backpropagate(
    row: ndarray, vectors: ndarray, words: ndarray, scales: ndarray, count: int,
    vectors_grad: ndarray, scratch: ndarray,
) -> None:  # fmt: skip
    """Add scale × row to each word's gradient, and leave Σ scale × word in `scratch[0]`."""
    row_grad, padded_row = scratch[0], scratch[1]
    for d in range(len(row)):
        row_grad[d], padded_row[d] = 0, row[d]
    for i in range(count if len(vectors_grad) else 0):
        word, scale = words[i], scales[i]
        for d in range(len(padded_row)):
            vectors_grad[word, d] += scale * padded_row[d]
    scales[count] = scales[count + 1] = scales[count + 2] = 0
    for i in range(0, count, 4):  # four words at a time, for a quarter of the stores
        u, v, w, x = words[i], words[i + 1], words[i + 2], words[i + 3]
        a, b, c, e = scales[i], scales[i + 1], scales[i + 2], scales[i + 3]
        for d in range(len(row)):
            row_grad[d] += (
                a * vectors[u, d] + b * vectors[v, d] + c * vectors[w, d] + e * vectors[x, d]
            )


@compile_kernel
def scatter_gradient(
    products_grad: ndarray, max_values_grad: ndarray, argmax: ndarray, word_indices: ndarray,
    branches: ndarray, starts: ndarray, sizes: ndarray, row_offsets: ndarray, stride: int,
    dilation: int,
) -> None:  # fmt: skip
    for pool in range(len(sizes)):
        first_row = row_offsets[branches[pool]]
        for row in range(first_row, row_offsets[branches[pool] + 1]):
            for window in range(sizes[pool]):
                word = word_indices[starts[pool] + window * stride + (row - first_row) * dilation]
                if word >= 0:
                    for f in range(max_values_grad.shape[1]):
                        is_argmax = products_grad.dtype.type(argmax[pool, f] == window)
                        products_grad[word, row, f] += max_values_grad[pool, f] * is_argmax
