"""Worked solutions for 02, One convolution."""

import torch


def window_scores(matrix, kernel, bias):
    # A window that starts at row i ends at row i + k − 1, so the last start is L − k.
    # range stops before its end, hence the + 1.
    k = len(kernel)
    sums = [(matrix[i : i + k] * kernel).sum() for i in range(len(matrix) - k + 1)]
    return torch.stack(sums) + bias  # (W_k,)


def window_count(length, region, padding):
    # Padding both ends gives L + 2·pad rows. The first window takes k of them,
    # and each row that is left lets the filter move once more.
    return 1 + length + 2 * padding - region


def conv1d_layout(words):  # (N, L, D)
    # permute exchanges the axes, and each number keeps its word. view(N, D, L) would give
    # the same shape by splitting the same sequence of values at other offsets.
    return words.permute(0, 2, 1)  # (N, D, L)


def phrase_detector(table, first, second):
    # Each row scores 1 on its own word and 0 on any other, so a window scores 0, 1 or 2.
    # A bias of −1 leaves only the 2 above zero.
    return torch.stack([table[first], table[second]]), -1.0
