"""Worked solutions for 07, Word vectors."""

import torch


def nearest_words(table, word, count):  # (V, D)
    # Once every row has norm 1, a dot product is a cosine.
    unit_vectors = table / table.norm(dim=1, keepdim=True)  # (V, D)
    cosines = unit_vectors @ unit_vectors[word]  # (V,)
    # The word itself has cosine 1 and comes first, so start at index 1.
    return cosines.argsort(descending=True)[1 : count + 1]  # (count,)


def pretrained_table(start, words, vectors):  # (V, D)
    matrix = start.clone()
    for row, word in enumerate(words):
        # A missing word keeps its random row: that tells it apart, and training can move it.
        if word in vectors:
            matrix[row] = vectors[word]
    return matrix  # (V, D)


def two_channels(ids, tuned, frozen):  # (N, L), (V, D), (V, D)
    # Indexing is an embedding lookup. stack makes a new axis, where cat would lengthen one.
    return torch.stack([tuned[ids], frozen[ids]], dim=1)  # (N, 2, L, D)
