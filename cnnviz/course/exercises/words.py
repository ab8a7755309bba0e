"""Exercises of notebook 01, From words to tensors."""

import torch
from torch import Tensor
from torch.nn.functional import embedding
from torch.nn.utils.rnn import pad_sequence

from ..exercise import Sizes
from ..registry import register_exercise


def _create_ragged_rows(sizes: Sizes) -> dict[str, object]:
    lengths = sizes.random.permutation(range(1, sizes.L))[: sizes.N]
    return {"rows": [sizes.random.integers(3, sizes.V, length).tolist() for length in lengths]}


def _pad_rows(rows: list[list[int]], side: str = "right") -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], True, 0, side)


@register_exercise(
    "pad-batch",
    _create_ragged_rows,
    hint="Every row needs the length of the longest one before they can form one rectangle.",
    mistakes={
        "The rows still differ in length. Pad them before you convert them.": (
            lambda rows: torch.tensor(rows)
        ),
        "You padded on the left. Here the zeros go after the sentence.": (
            lambda rows: _pad_rows(rows, side="left")
        ),
    },
)
def pad_batch(rows: list[list[int]]) -> Tensor:
    return _pad_rows(rows)


@register_exercise(
    "embed",
    lambda sizes: {
        "table": torch.randn(sizes.V, sizes.D),
        "ids": torch.randint(sizes.V, (sizes.N, sizes.L)),
    },
    hint="An index may hold many ids: each is replaced by its row of the embedding matrix.",
    mistakes={
        "That is only the first sentence. Index with all of ids at once.": (
            lambda table, ids: table[ids[0]]
        ),
    },
)
def embed_ids(table: Tensor, ids: Tensor) -> Tensor:
    return embedding(ids, table)


@register_exercise(
    "channel-axis",
    lambda sizes: {"words": torch.randn(sizes.N, sizes.L, sizes.D)},
    hint="Add one axis of size 1. Axes count from 0, and N must stay first.",
    mistakes={
        "The new axis is in front, so Conv2d would see one sentence with N channels.": (
            lambda words: words.unsqueeze(0)
        ),
        "Channels come last in some libraries, but in PyTorch they come straight after N.": (
            lambda words: words.unsqueeze(3)
        ),
        "The shape is unchanged. Adding an axis gives a new object: return that one.": (
            lambda words: words
        ),
    },
)
def add_channel_axis(words: Tensor) -> Tensor:
    return words[:, None]
