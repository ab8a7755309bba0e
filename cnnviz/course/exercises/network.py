"""Exercises of notebook 04, The whole network."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..registry import register_exercise


def _compute_output_shape(
    create_layer: Callable[..., Any], *arguments: Any
) -> dict[str, tuple[int, ...]]:
    *sizes, image = arguments
    return {f"an input of shape {tuple(image.shape)}": tuple(create_layer(*sizes)(image).shape)}


@register_exercise(
    "make-conv",
    lambda sizes: {
        "filters": sizes.F,
        "dim": sizes.D,
        "region": sizes.k,
        "padding": int(sizes.random.integers(1, 4)),
        "input": torch.zeros(9, 1, 20, sizes.D),
    },
    hint="The input has one channel. Both kernel_size and padding are pairs: (along the words, "
    "along the dimensions).",
    mistakes={
        "A single number pads both axes, so the filter slides along D too. Use (padding, 0).": (
            lambda F, D, k, padding: nn.Conv2d(1, F, (k, D), padding=padding)
        ),
        "You padded the dimensions and not the words. The words' axis comes first.": (
            lambda F, D, k, padding: nn.Conv2d(1, F, (k, D), padding=(0, padding))
        ),
        "You left out the padding.": lambda F, D, k, padding: nn.Conv2d(1, F, (k, D)),
        "The kernel is transposed. It is k words high and D numbers wide.": (
            lambda F, D, k, padding: nn.Conv2d(1, F, (D, k), padding=(padding, 0))
        ),
        "A single number makes a square kernel. It must cover whole words.": (
            lambda F, D, k, padding: nn.Conv2d(1, F, k, padding=(padding, 0))
        ),
    },
    probe=_compute_output_shape,
)
def create_convolution(F: int, D: int, k: int, padding: int) -> nn.Module:
    return nn.Conv2d(1, F, (k, D), padding=(padding, 0))


@register_exercise(
    "join-branches",
    # Half of the trials have a batch of one, which is where a bare squeeze() goes wrong.
    lambda sizes: {
        "pooled": [
            torch.randn(sizes.N if sizes.L % 2 else 1, sizes.F, 1, 1) for _ in range(sizes.k)
        ]
    },
    hint="Which axis holds the filters? The result has only that axis and N, even when N = 1.",
    mistakes={
        "A bare squeeze() also removes N when the batch has one sentence. Name the axes.": (
            lambda pooled: torch.cat(pooled, 1).squeeze()
        ),
        "Squeezing each branch removes N when the batch has one sentence. Name the axes.": (
            lambda pooled: torch.cat([values.squeeze() for values in pooled], 1)
        ),
        "You concatenated along axis 0, the default, which makes more sentences.": (
            lambda pooled: torch.cat(pooled).flatten(1)
        ),
    },
)
def join_branches(pooled: list[Tensor]) -> Tensor:
    return torch.hstack([values[:, :, 0, 0] for values in pooled])
