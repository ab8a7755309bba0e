"""Exercises of notebook 12, Deeper networks."""

import torch
from torch import Tensor, nn

from ..registry import register_exercise


def _normalize_maps(
    maps: Tensor, axes: tuple[int, ...], power: float = 0.5, correction: int = 0
) -> Tensor:
    variance, mean = torch.var_mean(maps, axes, correction=correction, keepdim=True)
    return (maps - mean) / variance**power


@register_exercise(
    "gated-unit",
    lambda sizes: {"maps": torch.randn(sizes.N, 2 * sizes.F, 2 * sizes.L + 1)},
    hint="The channels are two halves: F values, and then their F gates. Each gate scales one "
    "value.",
    mistakes={
        "The halves are exchanged. The first holds the values, and the second the gates.": (
            lambda maps: nn.functional.glu(maps.roll(maps.shape[1] // 2, 1), 1)
        ),
        "A gate lies between 0 and 1. Pass the second half through a sigmoid.": (
            lambda maps: torch.mul(*maps.chunk(2, 1))
        ),
        "Only the gates get a sigmoid. The values pass as they are.": (
            lambda maps: torch.mul(*maps.sigmoid().chunk(2, 1))
        ),
    },
)
def apply_gated_unit(maps: Tensor) -> Tensor:
    return nn.functional.glu(maps, 1)


@register_exercise(
    "batch-norm",
    lambda sizes: {"maps": 3 * torch.randn(sizes.N, sizes.F, sizes.L) + 2},
    hint="Each filter has one mean and one standard deviation. Which axes hold the values that "
    "they summarize?",
    mistakes={
        "You normalized each position separately. A filter has one mean, over N and L together.": (
            lambda maps: _normalize_maps(maps, (0,))
        ),
        "You normalized each sentence separately. A filter has one mean, over N and L together.": (
            lambda maps: _normalize_maps(maps, (2,))
        ),
        "You averaged over the filters, as layer norm does. Average over all the other axes.": (
            lambda maps: _normalize_maps(maps, (1,))
        ),
        "You divided by the variance. Divide by its square root.": (
            lambda maps: _normalize_maps(maps, (0, 2), power=1)
        ),
        "You divided by one less than the count, as torch.std does. Pass correction=0.": (
            lambda maps: _normalize_maps(maps, (0, 2), correction=1)
        ),
    },
)
def apply_batch_norm(maps: Tensor) -> Tensor:
    return nn.functional.batch_norm(maps, None, None, training=True)
