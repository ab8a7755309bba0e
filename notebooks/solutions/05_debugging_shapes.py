"""Worked solutions for 05 · Debugging shapes."""

import torch
from torch import nn


class OneBranch(nn.Module):
    def __init__(self, V, D, F, C):
        super().__init__()
        self.embed = nn.Embedding(V, D)
        self.conv = nn.Conv2d(1, F, (3, D))
        self.fc = nn.Linear(F, C)

    def forward(self, ids):
        # Given three axes, Conv2d reads them as one image: (channels, height, width).
        x = self.embed(ids).unsqueeze(1)  # (N, 1, L, D)
        x = self.conv(x).squeeze(3)
        x = nn.functional.max_pool1d(x, x.shape[2]).squeeze(2)
        return self.fc(x)


class ThreeBranches(nn.Module):
    def __init__(self, V, D, F, C):
        super().__init__()
        self.embed = nn.Embedding(V, D)
        self.convs = nn.ModuleList(nn.Conv1d(D, F, k) for k in (2, 3, 4))
        self.fc = nn.Linear(3 * F, C)

    def forward(self, ids):
        x = self.embed(ids).permute(0, 2, 1)
        maps = [conv(x) for conv in self.convs]
        # The maps differ in W_k. Pooling removes that axis, and then they can be concatenated.
        pooled = [feature_map.amax(dim=2) for feature_map in maps]  # each (N, F)
        return self.fc(torch.cat(pooled, dim=1))


class Padded(nn.Module):
    def __init__(self, V, D, F, C):
        super().__init__()
        self.embed = nn.Embedding(V, D)
        # padding=1 pads D too. The last axis is then 3, and squeeze(3) quietly does nothing.
        self.conv = nn.Conv2d(1, F, (3, D), padding=(1, 0))
        self.fc = nn.Linear(F, C)

    def forward(self, ids):
        x = self.conv(self.embed(ids).unsqueeze(1))
        x = x.squeeze(3)
        x = nn.functional.max_pool1d(x, x.shape[2]).squeeze(2)
        return self.fc(x)


class WithConv1d(nn.Module):
    def __init__(self, V, D, F, C):
        super().__init__()
        self.embed = nn.Embedding(V, D)
        self.conv = nn.Conv1d(D, F, 3)
        self.fc = nn.Linear(F, C)

    def forward(self, ids):
        x = self.embed(ids)
        # view keeps the numbers in their order, and only permute moves an axis.
        x = x.permute(0, 2, 1)  # (N, D, L)
        return self.fc(self.conv(x).amax(dim=2))


class Probabilities(nn.Module):
    def __init__(self, V, D, F, C):
        super().__init__()
        self.embed = nn.Embedding(V, D)
        self.conv = nn.Conv1d(D, F, 3)
        self.fc = nn.Linear(F, C)

    def forward(self, ids):
        x = self.conv(self.embed(ids).permute(0, 2, 1))
        logits = self.fc(x.amax(dim=2))
        # Each row should add up to 1. With dim=0 each column did, across the sentences.
        return logits.softmax(dim=1)


class NoProgress(nn.Module):
    def __init__(self, V, D, F, C):
        super().__init__()
        self.embed = nn.Embedding(V, D)
        # parameters() looks inside an nn.ModuleList, and never inside a plain list.
        self.convs = nn.ModuleList(nn.Conv1d(D, F, k) for k in (2, 3, 4))
        self.fc = nn.Linear(3 * F, C)

    def forward(self, ids):
        x = self.embed(ids).permute(0, 2, 1)
        # detach cut the graph, so no gradient reached the filters or the embedding.
        pooled = [conv(x).amax(dim=2) for conv in self.convs]
        return self.fc(torch.cat(pooled, dim=1))
