"""The loops of the forward pass. `numpy/windows.py` describes the arguments that list windows."""

import numpy as np
from numba import prange
from numpy import ndarray

from .compilation import compile_kernel

WORD_MULTIPLE = 16  # oneDNN takes a millisecond to prepare each new shape, so U is rounded up


@compile_kernel
def index_words(ids: ndarray, vocabulary_size: int, first_id: int) -> tuple[ndarray, ndarray, int]:
    index_by_id, indices = np.full(vocabulary_size, -1, np.int32), np.empty(len(ids), np.int32)
    word_ids, count = np.zeros(len(ids) + WORD_MULTIPLE, np.int64), 0
    for position, token_id in enumerate(ids):
        if not 0 <= token_id < vocabulary_size:  # compiled code would write outside the array
            raise IndexError("An id is not in the model's vocabulary.")
        if token_id >= first_id and index_by_id[token_id] < 0:
            index_by_id[token_id], word_ids[count] = count, token_id
            count += 1
        indices[position] = index_by_id[token_id]
    return word_ids[: count + -count % WORD_MULTIPLE], indices, count


@compile_kernel
def find_maxima(
    products: ndarray, word_indices: ndarray, branches: ndarray, starts: ndarray, sizes: ndarray,
    row_offsets: ndarray, stride: int, dilation: int,
) -> tuple[ndarray, ndarray]:  # fmt: skip
    filter_count = products.shape[2]
    max_values = np.empty((len(sizes), filter_count), products.dtype)
    argmax = np.empty(max_values.shape, np.int32)
    for pool in prange(len(sizes)):
        first_row, stop_row = row_offsets[branches[pool]], row_offsets[branches[pool] + 1]
        sums = np.empty(filter_count, products.dtype)
        for window in range(sizes[pool]):
            for f in range(filter_count):
                sums[f] = 0
            for row in range(first_row, stop_row):
                word = word_indices[starts[pool] + window * stride + (row - first_row) * dilation]
                if word >= 0:
                    for f in range(filter_count):
                        sums[f] += products[word, row, f]
            for f in range(filter_count):
                is_larger = (sums[f] > max_values[pool, f]) | (window == 0)
                argmax[pool, f] = np.int32(window) if is_larger else argmax[pool, f]
                max_values[pool, f] = sums[f] if is_larger else max_values[pool, f]
    return max_values, argmax


@compile_kernel
def find_top_k(values: ndarray, offsets: ndarray, k: int) -> ndarray:
    filter_count = values.shape[1]
    rows = np.full((len(offsets) - 1, k, filter_count), -1, np.int64)
    selected = np.empty(k + 1, np.int64)
    for index in range(len(rows)):
        block = values[offsets[index] : offsets[index + 1]]
        top = np.full((min(k, len(block)), filter_count), -np.inf, values.dtype)
        for row in range(len(block)):  # an insertion sort of all the columns at once
            pending = block[row].copy()
            for rank in range(min(row + 1, len(top))):
                for f in range(filter_count):
                    current, value = top[rank, f], pending[f]
                    top[rank, f], pending[f] = max(current, value), min(current, value)
        for f in range(filter_count):
            threshold, count, tie_count = top[-1, f], 0, 0
            for rank in range(len(top)):  # of the values equal to the threshold, the first count
                tie_count += top[rank, f] == threshold
            for row in range(len(block)):
                is_tied = block[row, f] == threshold
                selected[count] = offsets[index] + row
                count += (block[row, f] > threshold) | (is_tied & (tie_count > 0))
                tie_count -= is_tied
                count = min(count, k)
            for rank in range(count):
                rows[index, rank, f] = selected[rank]
    return rows
