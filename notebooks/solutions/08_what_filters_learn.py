"""Worked solutions for 08 · What the filters learn."""

import torch


def winning_windows(maps, ids, k):  # (F, W_k), (L,)
    # max says how strong each filter's best window is; argmax says where it is.
    starts = maps.argmax(dim=1)  # (F,)
    # A column of starts plus a row of offsets broadcasts to every position in every winning window.
    positions = starts[:, None] + torch.arange(k)  # (F, k)
    return ids[positions]  # (F, k)


def contributions(features, weight):  # (3F,), (C, 3F)
    # These are the products inside weight @ features, before they are added up.
    return features[:, None] * weight.T  # (3F, C)


def leave_one_out(ids):  # (L,)
    length = len(ids)
    # Row i keeps every index but i. Selecting by index keeps a repeated word's other copies.
    keep = ~torch.eye(length, dtype=torch.bool)  # (L, L)
    return ids.expand(length, length)[keep].view(length, length - 1)  # (L, L − 1)
