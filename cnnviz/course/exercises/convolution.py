"""Exercises of notebook 02, One convolution."""

# A mistake may call the reference answer that it decorates, whose type mypy cannot infer there.
# mypy: disable-error-code="has-type"

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d

from ..exercise import InvalidAnswerError, Sizes
from ..registry import register_exercise
from ..values import describe_value, is_array


def _list_detected_pairs(
    build_detector: Callable[..., Any], table: Any, first: int, second: int
) -> dict[str, Any]:
    """Apply the detector to every pair of words, including a word followed by itself."""
    vectors = np.array(table.tolist())  # a tensor, or an array in a browser
    match detector := build_detector(table, first, second):
        case [rows, bias] if is_array(rows) and rows.shape == (2, vectors.shape[1]):
            kernel = np.array(rows.tolist())
        case [list() | tuple() as rows, _]:
            library = "np" if isinstance(table, np.ndarray) else "torch"
            hint = f"Combine its rows with {library}.stack."
            raise InvalidAnswerError(f"gives the kernel as a {type(rows).__name__}", hint)
        case [rows, _]:
            hint = f"It needs a row for each of the two words: (2, {vectors.shape[1]})."
            raise InvalidAnswerError(f"gives {describe_value(rows)} as the kernel", hint)
        case _:
            hint = "Return both, as a pair: (kernel, bias)."
            raise InvalidAnswerError(f"gives {describe_value(detector)}", hint)
    bias = bias.item() if is_array(bias) else bias
    scores = (vectors @ kernel[0])[:, None] + (vectors @ kernel[1])[None, :] + bias
    pairs = [tuple(ids) for ids in np.argwhere(scores > 1e-6).tolist()]
    return {"the pairs of ids that it fires on": pairs}


def _create_one_hot_table(sizes: Sizes) -> dict[str, object]:
    first, second = sizes.random.permutation(sizes.L)[:2].tolist()
    return {"table": torch.eye(sizes.L)[torch.randperm(sizes.L)], "first": first, "second": second}


@register_exercise(
    "window-scores",
    lambda sizes: {
        "matrix": torch.randn(sizes.L, sizes.D),
        "kernel": torch.randn(sizes.k, sizes.D),
        "bias": round(sizes.random.uniform(1, 2), 1),
    },
    hint="A window is k consecutive rows. Its score is one number, made from all its elements, "
    "the kernel and the bias.",
    mistakes={
        "You left out the bias. Add it once to each window's sum.": (
            lambda matrix, kernel, bias: score_windows(matrix, kernel, 0)
        ),
        "You added the bias to every product. Sum first, then add it once.": (
            lambda matrix, kernel, bias: score_windows(matrix, kernel, bias * kernel.numel())
        ),
        "You applied ReLU. Return the preactivations, negative ones included.": (
            lambda matrix, kernel, bias: score_windows(matrix, kernel, bias).relu()
        ),
    },
)
def score_windows(matrix: Tensor, kernel: Tensor, bias: float) -> Tensor:
    return conv2d(matrix[None, None], kernel[None, None]).flatten() + bias


@register_exercise(
    "conv1d-layout",
    lambda sizes: {"words": torch.randn(sizes.N, sizes.L, sizes.D)},
    hint="Conv1d slides along the last axis, so the words must come last: (N, D, L).",
    mistakes={
        "view and reshape keep the numbers in their old order, so they mix up the words. "
        "Use an operation that exchanges two axes.": (
            lambda words: words.reshape(len(words), words.shape[2], -1)
        ),
        "That is Conv2d's layout. Conv1d needs no extra axis: D is its channel axis.": (
            lambda words: words.unsqueeze(1)
        ),
    },
)
def convert_to_conv1d_layout(words: Tensor) -> Tensor:
    return torch.stack([sentence.T for sentence in words])


@register_exercise(
    "phrase-detector",
    _create_one_hot_table,
    hint="Return (kernel, bias). Each row of the kernel should match one word, and the bias should "
    "leave the sum above 0 only when both match.",
    mistakes={
        "It also fires when only one of the words is there. One match scores 1 and two score "
        "2, so choose a bias that cancels one match but not two.": (
            lambda table, first, second: (table[[first, second]], 0)
        ),
        "It never fires. Even two matches score only 2, and your bias cancels that.": (
            lambda table, first, second: (table[[first, second]], -2)
        ),
        "It finds the words in the opposite order. Row 0 of the kernel meets the first word.": (
            lambda table, first, second: (table[[second, first]], -1)
        ),
        "A word's id is its row of the table, not the column of its 1. Use table[first].": (
            lambda table, first, second: (torch.eye(len(table))[[first, second]], -1)
        ),
        "A word's id is not the column of its 1: use table[first]. Then mind the bias.": (
            lambda table, first, second: (torch.eye(len(table))[[first, second]], 0)
        ),
    },
    probe=_list_detected_pairs,
)
def build_phrase_detector(table: Tensor, first: int, second: int) -> tuple[Tensor, float]:
    return (table[[first, second]], -1.5)
