"""Worked solutions for 15, CNN, LSTM and Transformer."""

import torch


def compute_attention_weights(queries, keys):  # each (N, L, D)
    scores = queries @ keys.transpose(1, 2) / keys.shape[2] ** 0.5  # (N, L, L)
    # The last axis runs over the keys, and each query divides a total weight of 1 among them.
    return scores.softmax(dim=2)


def apply_masked_softmax(scores, is_padding):  # (N, L, L), (N, L)
    # exp(−∞) is 0. A score of 0 would still get a weight, since exp(0) is 1.
    key_is_padding = is_padding.unsqueeze(1)  # (N, 1, L), the same for every query
    return scores.masked_fill(key_is_padding, -torch.inf).softmax(dim=2)
