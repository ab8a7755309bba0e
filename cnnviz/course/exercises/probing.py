"""Exercises of notebook 08, What the filters learn."""

import torch
from torch import Tensor

from ..exercise import Sizes
from ..registry import register_exercise


def _create_sentence_maps(sizes: Sizes) -> dict[str, object]:
    maps = torch.randn(sizes.F, sizes.L - sizes.k + 1)
    return {"maps": maps, "ids": torch.randperm(sizes.V)[: sizes.L], "k": sizes.k}


def _gather_windows(starts: Tensor, ids: Tensor, k: int) -> Tensor:
    return torch.stack([ids[start : start + k] for start in starts])


@register_exercise(
    "winning-windows",
    _create_sentence_maps,
    hint="Each filter has one best position. Which ids does the window at that position cover?",
    mistakes={
        "Those are the argmax positions. Use each to pick k of the ids.": (
            lambda maps, ids, k: maps.argmax(1)
        ),
        "That is each window's first word only. Take k words from there on.": (
            lambda maps, ids, k: ids[maps.argmax(1)]
        ),
        "Those are the positions of the words. Look them up in ids.": (
            lambda maps, ids, k: maps.argmax(1)[:, None] + torch.arange(k)
        ),
        "You found the best filter for each window. Search along the windows: axis 1.": (
            lambda maps, ids, k: _gather_windows(maps.argmax(0), ids, k)
        ),
    },
)
def find_argmax_windows(maps: Tensor, ids: Tensor, k: int) -> Tensor:
    return _gather_windows(maps.argmax(1), ids, k)


@register_exercise(
    "contributions",
    lambda sizes: {
        "features": torch.randn(3 * sizes.F),
        "weight": torch.randn(sizes.C, 3 * sizes.F),
    },
    hint="A logit is a sum of products. Return those products before they are summed.",
    mistakes={
        "A matrix product adds the contributions up into logits. Multiply with * instead.": (
            lambda features, weight: weight @ features
        ),
        "The numbers are right, but nn.Linear stores its weight as (C, 3F). Transpose it.": (
            lambda features, weight: weight * features
        ),
        "reshape keeps the numbers in their old order. Exchange the axes with .T.": (
            lambda features, weight: (weight * features).reshape(len(features), -1)
        ),
    },
)
def compute_contributions(features: Tensor, weight: Tensor) -> Tensor:
    return torch.stack([value * column for value, column in zip(features, weight.T, strict=True)])


@register_exercise(
    "leave-one-out",
    lambda sizes: {"ids": 3 + torch.arange(sizes.L)[torch.randperm(sizes.L)] // 2},
    hint="Row i has the ids before position i and those after it. On tensors, + adds and does "
    "not concatenate.",
    mistakes={
        "You replaced the word by 0. Remove it, so that its neighbors become adjacent.": (
            lambda ids: ids * (1 - torch.eye(len(ids), dtype=ids.dtype))
        ),
        "You removed every copy of the word. Remove by position, not by id.": (
            lambda ids: torch.stack([ids[ids != token_id] for token_id in ids])
        ),
        "Every row still has all the words: the second part must start at i + 1.": (
            lambda ids: ids.expand(len(ids), -1)
        ),
    },
)
def leave_one_out(ids: Tensor) -> Tensor:
    return torch.stack([torch.cat([ids[:i], ids[i + 1 :]]) for i in range(len(ids))])
