"""Worked solutions for 11, Why it is fast."""

import torch


def tap_products(words, weight):  # (U, D), (F, k, D)
    # D stands in both inputs and not in the output, so it is summed. Inside, this is one
    # matrix product of (U, D) with (D, k·F).
    return torch.einsum("ud,fjd->ujf", words, weight)  # (U, k, F)


def window_sums(products):  # (L, k, F)
    length, region, _ = products.shape
    windows = 1 + length - region
    # Tap j of window i reads word i + j, so over all windows it reads words j, j + 1, ...
    return sum(products[j : j + windows, j] for j in range(region))  # (W_k, F)


def winner_gradient(matrix, region, winner, gradient):  # (L, D)
    # The maximum is (kernel * window).sum(), whose slope in the kernel is the window.
    return gradient * matrix[winner : winner + region]  # (k, D)
