"""Pooling that never sees the padding of a batch."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_exporting
from torch.nn.functional import pad

from ..config import ONE_MAX, Pool


def pool(maps: Tensor, window_counts: Tensor, pooling: Pool, slot_count: int) -> Tensor:
    """Pool (N, F, W, 1) to (N, F, slots, 1), over `window_counts[n]` values of row n.

    A slot that no window reaches is 0.
    """
    width: Any = (
        slot_count * pooling.size if pooling.local else torch.sym_max(slot_count, maps.shape[2])
    )
    if is_exporting() or width != maps.shape[2]:  # an exported graph must suit every W
        maps = pad(maps, (0, 0, 0, width - maps.shape[2]))
    positions = torch.arange(width, device=maps.device).view(1, 1, -1, 1)
    valid_mask = positions < window_counts.view(-1, 1, 1, 1)  # (N, 1, W, 1)
    if pooling.kind == "local-average":
        sums = _split_slots(maps.where(valid_mask, 0), slot_count).sum(3, keepdim=True)
        return sums / _split_slots(valid_mask, slot_count).sum(3, keepdim=True).clamp(min=1)

    maps = maps.where(valid_mask, -torch.inf)
    if pooling == ONE_MAX:
        return maps.max(2, keepdim=True).values
    if pooling.kind == "local-max":
        max_values = _split_slots(maps, slot_count).max(3, keepdim=True).values
    else:
        # The k indices stay in sentence order. A stable sort gives a tie to the earlier window,
        # and so does ONNX's topk, which is the only one of the two that can be exported.
        if is_exporting():
            indices = maps.topk(slot_count, dim=2).indices
        else:
            indices = maps.argsort(dim=2, descending=True, stable=True)[:, :, :slot_count]
        max_values = maps.gather(2, indices.sort(dim=2).values)
    return max_values.where(max_values != -torch.inf, 0)


def _split_slots(maps: Tensor, slot_count: int) -> Tensor:
    return torch.unflatten(maps.squeeze(3), 2, (slot_count, -1))  # (N, F, slots, size)
