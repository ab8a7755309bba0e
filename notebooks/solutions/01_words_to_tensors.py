"""Worked solutions for 01, From words to tensors."""

import torch


def encode(tokens, known):
    # An out-of-vocabulary word keeps its position, so the words around it do not become adjacent.
    return [known.get(token, 2) for token in tokens]


def pad_batch(rows):
    # torch.tensor makes integers from Python's ints, which is what an embedding needs.
    max_length = max(len(row) for row in rows)
    return torch.tensor([row + [0] * (max_length - len(row)) for row in rows])  # (N, L)


def embed(table, ids):  # (V, D), (N, L)
    # Indexing with a tensor keeps the index's shape, and puts a row in place of each id.
    return table[ids]  # (N, L, D)


def channel_axis(words):  # (N, L, D)
    # The argument is the position that the new axis will have. N stays at 0.
    return words.unsqueeze(1)  # (N, 1, L, D)
