"""Worked solutions for 03, Pooling and padding."""

import torch


def one_max(maps):  # (N, F, W_k, 1)
    # Naming the axis, and not its size, is what makes this work for every L.
    return maps.amax(dim=2, keepdim=True)  # (N, F, 1, 1)


def window_mask(lengths, region, width):  # (N,)
    # A row of positions against a column of counts broadcasts to every pair.
    window_counts = 1 + lengths - region  # (N,)
    return torch.arange(width) < window_counts.unsqueeze(1)  # (N, W_k)


def masked_max(maps, mask):  # (N, F, W_k, 1), (N, W_k)
    # Minus infinity is below any value. 0 would be the maximum of a map that is all negative.
    is_padding = ~mask[:, None, :, None]  # (N, 1, W_k, 1), the same for every filter
    return maps.masked_fill(is_padding, -torch.inf).amax(dim=2, keepdim=True)  # (N, F, 1, 1)


def k_max(maps, keep):  # (N, F, W_k, 1)
    # topk orders by value. Sorting its indices restores the sentence's order.
    positions = maps.topk(keep, dim=2).indices.sort(dim=2).values  # (N, F, keep, 1)
    return maps.gather(2, positions)  # (N, F, keep, 1)
