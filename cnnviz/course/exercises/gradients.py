"""Exercises of notebook 14, Watch it learn. Autograd computes the reference answers."""

# A mistake may call the reference answer that it decorates, whose type mypy cannot infer there.
# mypy: disable-error-code="has-type"

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from ..registry import register_exercise


def _differentiate(compute_loss: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    with torch.enable_grad():
        inputs = inputs.detach().requires_grad_()
        return torch.autograd.grad(compute_loss(inputs), inputs)[0]


@register_exercise(
    "logit-gradient",
    lambda sizes: {
        "logits": torch.randn(sizes.N, sizes.C),
        "targets": torch.randint(sizes.C, (sizes.N,)),
    },
    hint="For one example, compare the predicted probabilities with the one-hot target. What "
    "does averaging the loss over the batch do to its gradient?",
    mistakes={
        "The loss is the mean over the sentences, so divide by N.": (
            lambda x, targets: x.softmax(1) - one_hot(targets, x.shape[1])
        ),
        "The sign is wrong. The gradient points toward a higher loss.": (
            lambda x, targets: (one_hot(targets, x.shape[1]) - x.softmax(1)) / len(x)
        ),
        "Your softmax runs over the sentences. It must run over the classes.": (
            lambda x, targets: (x.softmax(0) - one_hot(targets, x.shape[1])) / len(x)
        ),
        "Those are logits. Convert them to probabilities first.": (
            lambda x, targets: (x - one_hot(targets, x.shape[1])) / len(x)
        ),
    },
)
def compute_logit_gradient(logits: Tensor, targets: Tensor) -> Tensor:
    return _differentiate(lambda x: cross_entropy(x, targets), logits)


@register_exercise(
    "pool-gradient",
    lambda sizes: {
        "maps": torch.randn(sizes.N, sizes.F, sizes.L),
        "of_maxima": torch.randn(sizes.N, sizes.F),
    },
    hint="Which windows change a map's maximum when they change slightly? Only those receive a "
    "gradient.",
    mistakes={
        "You found the argmax windows. Each gets its maximum's gradient, and not 1.": (
            lambda maps, of_maxima: one_hot(maps.argmax(2), maps.shape[2]).float()
        ),
        "You kept the maxima's values. Those positions need their gradients, of_maxima.": (
            lambda maps, of_maxima: maps * one_hot(maps.argmax(2), maps.shape[2])
        ),
        "You gave it to every window. The other windows do not affect the maximum.": (
            lambda maps, of_maxima: of_maxima[..., None].expand_as(maps)
        ),
        "The maximum's own value is not a factor. Its gradient passes through unchanged.": (
            lambda maps, of_maxima: maps * compute_pool_gradient(maps, of_maxima)
        ),
    },
)
def compute_pool_gradient(maps: Tensor, of_maxima: Tensor) -> Tensor:
    return _differentiate(lambda x: (x.amax(2) * of_maxima).sum(), maps)
