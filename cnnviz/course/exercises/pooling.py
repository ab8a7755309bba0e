"""Exercises of notebook 03, Pooling and padding."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from ...config import ONE_MAX, Pool
from ...model.pooling import pool
from ..exercise import Sizes
from ..registry import register_exercise


def _create_maps(sizes: Sizes) -> Tensor:
    return torch.randn(sizes.N, sizes.F, sizes.L, 1)


def _create_padded_batch(sizes: Sizes) -> dict[str, object]:
    # A width of L never equals N, so a transposed mask cannot have the expected shape.
    lengths = torch.randint(sizes.k, sizes.L + sizes.k, (sizes.N,))
    return {"lengths": lengths, "region": sizes.k, "width": sizes.L}


def _create_prefix_mask(counts: Tensor, width: int) -> Tensor:
    return torch.tensor([[i < count for i in range(width)] for count in counts.tolist()])


def _create_masked_maps(sizes: Sizes) -> dict[str, object]:
    # Mostly negative, as after tanh, so that filling the padding with 0 changes the maximum.
    return {
        "maps": _create_maps(sizes) - 1,
        "mask": _create_prefix_mask(torch.randint(1, sizes.L, (sizes.N,)), sizes.L),
    }


def _pool_with_fill(maps: Tensor, mask: Tensor, fill: float) -> Tensor:
    return maps.where(mask[:, None, :, None], fill).amax(2, keepdim=True)


@register_exercise(
    "one-max",
    lambda sizes: {"maps": _create_maps(sizes)},
    hint="Which axis holds the windows? Reduce that one, and keep it with size 1.",
    mistakes={
        "You pooled over the filters. The windows lie along axis 2.": (
            lambda maps: maps.amax(1, keepdim=True)
        ),
        "That is average pooling. Max-over-time pooling keeps the largest value.": (
            lambda maps: maps.mean(2, keepdim=True)
        ),
    },
)
def pool_one_max(maps: Tensor) -> Tensor:
    return max_pool2d(maps, (maps.shape[2], 1))


@register_exercise(
    "window-mask",
    _create_padded_batch,
    hint="How many windows does each sentence have? Compare every position with that count.",
    mistakes={
        "You kept every window that starts on a word. It must end on one too.": (
            lambda lengths, region, width: _create_prefix_mask(lengths, width)
        ),
        "You lost each sentence's last window. It has 1 + length − k of them.": (
            lambda lengths, region, width: _create_prefix_mask(lengths - region, width)
        ),
        "You kept one window too many. Positions count from 0, so use < and not <=.": (
            lambda lengths, region, width: _create_prefix_mask(2 + lengths - region, width)
        ),
        "The mask is inverted. True should mark the sentence's own windows.": (
            lambda lengths, region, width: ~_create_prefix_mask(1 + lengths - region, width)
        ),
    },
)
def create_window_mask(lengths: Tensor, region: int, width: int) -> Tensor:
    return _create_prefix_mask(1 + lengths - region, width)


@register_exercise(
    "masked-max",
    _create_masked_maps,
    hint="Line the mask up with the axes of the maps. Which value can never be a maximum?",
    mistakes={
        "You set the padded windows to 0, which is the maximum if all the others are negative. "
        "Use negative infinity.": lambda maps, mask: _pool_with_fill(maps, mask, 0),
        "The mask had no effect. Masking gives a new object: pool that one.": (
            lambda maps, mask: maps.amax(2, keepdim=True)
        ),
        "You masked the sentence's own windows. Replace those where the mask is False.": (
            lambda maps, mask: _pool_with_fill(maps, ~mask, -torch.inf)
        ),
    },
)
def pool_masked_max(maps: Tensor, mask: Tensor) -> Tensor:
    return pool(maps, mask.sum(1), ONE_MAX, 1)


@register_exercise(
    "k-max",
    lambda sizes: {"maps": _create_maps(sizes), "keep": sizes.k},
    hint="Find the positions of the largest values first. The order of the positions decides the"
    " order of the result.",
    mistakes={
        "The values are right, but sorted by size. Put them back in sentence order.": (
            lambda maps, keep: maps.topk(keep, dim=2).values
        ),
        "By default topk works along the last axis, which has size 1. Pass dim=2.": (
            lambda maps, keep: maps.topk(keep).values
        ),
        "Those are the positions. Use them to gather the values from maps.": (
            lambda maps, keep: maps.topk(keep, dim=2).indices.sort(dim=2).values
        ),
    },
)
def pool_k_max(maps: Tensor, keep: int) -> Tensor:
    return pool(maps, torch.tensor([maps.shape[2]]), Pool("k-max", keep), keep)
