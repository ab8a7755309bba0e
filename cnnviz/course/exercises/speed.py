"""Exercises of notebook 11, Why it is fast."""

# A mistake may call the reference answer that it decorates, whose type mypy cannot infer there.
# mypy: disable-error-code="has-type"

import torch
from torch import Tensor

from ..exercise import Sizes
from ..registry import register_exercise


def _sum_shifted_products(products: Tensor, shift: int = 1) -> Tensor:
    length, region, _ = products.shape
    rows = torch.arange(length - region + 1)[:, None] + shift * torch.arange(region)
    return products[rows, torch.arange(region)].sum(1)


def _create_argmax_arguments(sizes: Sizes) -> dict[str, object]:
    return {
        "matrix": torch.randn(sizes.L, sizes.D),
        "region": sizes.k,
        "winner": int(sizes.random.integers(1, sizes.L - sizes.k + 1)),
        "gradient": round(sizes.random.uniform(1.5, 3), 1),
    }


@register_exercise(
    "tap-products",
    lambda sizes: {
        "words": torch.randn(sizes.L, sizes.D),
        "weight": torch.randn(sizes.F, sizes.k, sizes.D),
    },
    hint="Every word meets every row of every filter. Only the D axis is summed.",
    mistakes={
        "reshape does not exchange axes: the weight is (F, k, D), so your product came out "
        "filter by filter. Use permute, or einsum.": (
            lambda words, weight: compute_row_products(words, weight).mT.reshape(
                len(words), -1, len(weight)
            )
        ),
        "You summed over the kernel's rows too. Each meets a different word, so keep them.": (
            lambda words, weight: compute_row_products(words, weight).sum(1)
        ),
    },
)
def compute_row_products(words: Tensor, weight: Tensor) -> Tensor:
    return torch.stack([words @ kernel_row.T for kernel_row in weight.unbind(1)], 1)


@register_exercise(
    "window-sums",
    lambda sizes: {"products": torch.randn(sizes.L, sizes.k, sizes.F)},
    hint="In the window that starts at word i, which word does row j of the kernel meet?",
    mistakes={
        "All the kernel's rows (taps) read the same word. Row j meets word i + j.": (
            lambda products: _sum_shifted_products(products, shift=0)
        ),
        "You summed the products of one word. A window sums those of k different words.": (
            lambda products: products.sum(1)
        ),
    },
)
def sum_windows(products: Tensor) -> Tensor:
    return _sum_shifted_products(products)


@register_exercise(
    "winner-gradient",
    _create_argmax_arguments,
    hint="The maximum depends on one window only. How does it change with each element of the "
    "kernel?",
    mistakes={
        "That is the gradient of the maximum itself. Multiply it by the incoming gradient.": (
            lambda matrix, region, winner, gradient: matrix[winner : winner + region]
        ),
        "You took one word. The window has k of them, one for each row of the kernel.": (
            lambda matrix, region, winner, gradient: gradient * matrix[winner]
        ),
    },
)
def compute_kernel_gradient(matrix: Tensor, region: int, winner: int, gradient: float) -> Tensor:
    return gradient * matrix[winner : winner + region]
