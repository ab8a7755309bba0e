"""Exercises of notebook 15, CNN, LSTM and Transformer."""

import torch
from torch import Tensor, nn

from ..exercise import Sizes
from ..registry import register_exercise

_SOFTMAX_AXIS_HINT = (
    "Your columns add up to 1. Each query's row should, so the softmax runs over the keys."
)


def _compute_scores(queries: Tensor, keys: Tensor, exponent: float = 0.5) -> Tensor:
    return queries @ keys.mT * float(keys.size(2) ** -exponent)


@register_exercise(
    "attention-weights",
    lambda sizes: {name: torch.randn(sizes.N, sizes.L, sizes.D) for name in ("queries", "keys")},
    hint="There are three steps: the dot product of every query with every key, a division, and "
    "a softmax over the keys.",
    mistakes={
        "Those are the scores. Softmax turns them into weights.": _compute_scores,
        "Divide the dot products by the square root of D before the softmax.": (
            lambda queries, keys: _compute_scores(queries, keys, 0).softmax(2)
        ),
        "You divided by D. Divide by its square root.": (
            lambda queries, keys: _compute_scores(queries, keys, 1).softmax(2)
        ),
        "You divided by the square root of L. In a batch, D is the last axis.": (
            lambda queries, keys: (queries @ keys.mT / keys.size(1) ** 0.5).softmax(2)
        ),
        "The batch axis comes first, so axis 1 is neither D nor the keys' axis any more.": (
            lambda queries, keys: (queries @ keys.mT / keys.size(1) ** 0.5).softmax(1)
        ),
        "You used the notebook's D = 32. Read D from the shape of the keys.": (
            lambda queries, keys: (queries @ keys.mT / 32**0.5).softmax(2)
        ),
        _SOFTMAX_AXIS_HINT: lambda queries, keys: _compute_scores(queries, keys).softmax(1),
        "The queries and the keys are exchanged. Each row belongs to a query.": (
            lambda queries, keys: _compute_scores(keys, queries).softmax(2)
        ),
    },
    portable=False,
)
def compute_attention_weights(queries: Tensor, keys: Tensor) -> Tensor:
    identity = torch.eye(keys.shape[1]).expand(len(keys), -1, -1)  # as values, gives the weights
    return nn.functional.scaled_dot_product_attention(queries, keys, identity)


def _create_padded_scores(sizes: Sizes) -> dict[str, Tensor]:
    lengths = torch.randint(1, sizes.L, (sizes.N, 1))
    scores = torch.randn(sizes.N, sizes.L, sizes.L)
    return {"scores": scores, "is_padding": torch.arange(sizes.L) >= lengths}


@register_exercise(
    "masked-softmax",
    _create_padded_scores,
    hint="Which score does softmax turn into a weight of 0? The keys are the last axis, and every "
    "query of a sentence has the same mask.",
    mistakes={
        "A score of 0 still gets a weight, since exp(0) is 1. Use minus infinity.": (
            lambda scores, mask: scores.masked_fill(mask[:, None], 0).softmax(2)
        ),
        "You masked after the softmax, so the rows no longer add up to 1. Mask the scores.": (
            lambda scores, mask: scores.softmax(2).masked_fill(mask[:, None], 0)
        ),
        _SOFTMAX_AXIS_HINT: (
            lambda scores, mask: scores.masked_fill(mask[:, None], -torch.inf).softmax(1)
        ),
        "The mask is inverted: is_padding is True for the keys to leave out.": (
            lambda scores, mask: scores.masked_fill(~mask[:, None], -torch.inf).softmax(2)
        ),
        "You masked the rows, which are the queries. Mask the columns, which are the keys.": (
            lambda scores, mask: scores.masked_fill(mask[..., None], -torch.inf).softmax(2)
        ),
    },
    portable=False,
)
def apply_masked_softmax(scores: Tensor, is_padding: Tensor) -> Tensor:
    weights = scores.exp() * ~is_padding[:, None]
    return weights / weights.sum(2, keepdim=True)
