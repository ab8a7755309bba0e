"""Worked solutions for 04, The whole network."""

import torch
from torch import nn


def make_conv(filters, dim, region, padding):
    # Each pair reads (along the words, along the dimensions). Only the words are padded.
    return nn.Conv2d(1, filters, kernel_size=(region, dim), padding=(padding, 0))


def join_branches(pooled):  # each (N, F, 1, 1)
    # flatten(1) never touches axis 0. A bare squeeze() would remove it when N = 1.
    return torch.cat(pooled, dim=1).flatten(1)  # (N, len(pooled) · F)


def parameter_count(V, D, regions, F, C):
    embedding = V * D
    filters = sum(F * (k * D + 1) for k in regions)  # each has k × D weights and a bias
    output = C * (len(regions) * F + 1)  # each class has a weight per feature and a bias
    return embedding + filters + output
