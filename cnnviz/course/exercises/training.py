"""Exercises of notebook 06, Training."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode

from ...config import Architecture
from ...model.network import SentenceCNN
from ..exercise import Sizes
from ..registry import register_exercise


def _create_model_and_batch(sizes: Sizes) -> dict[str, object]:
    arch = Architecture(sizes.L, sizes.D, (sizes.k,), sizes.F, sizes.C, sizes.V, dropout=0)
    ids, targets = torch.randint(1, sizes.V, (sizes.N, sizes.L)), torch.randint(sizes.C, (sizes.N,))
    return {"model": SentenceCNN(arch), "ids": ids, "targets": targets}


def _run_step(
    model: nn.Module, optimizer: Optimizer, ids: Tensor, targets: Tensor, mistake: str = ""
) -> Tensor:
    if mistake != "no_zero_grad":
        optimizer.zero_grad()
    loss = cross_entropy(model(ids).softmax(1) if mistake == "softmax" else model(ids), targets)
    torch.autograd.backward(loss)
    if mistake != "no_step":
        optimizer.step()
    return loss


class _IgnoreDeviceTransfers(TorchFunctionMode):
    """Keeps tensors on the CPU, with the model, if an answer moves its batch to a GPU."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "device"}
        if function is Tensor.to:
            args = [value for value in args if not isinstance(value, str | int | torch.device)]
        return args[0] if function is Tensor.cuda else function(*args, **kwargs)


def _run_three_steps(
    step: Callable[..., Any], model: SentenceCNN, *batch: Tensor
) -> dict[str, Any]:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with _IgnoreDeviceTransfers():
        losses = [torch.as_tensor(step(model, optimizer, *batch)).item() for _ in range(3)]
    return {"the losses of three steps": [round(loss, 6) for loss in losses]}


def _create_rows_of_varied_norm(sizes: Sizes) -> dict[str, object]:
    weights = nn.functional.normalize(torch.randn(sizes.C, sizes.L))
    return {"weights": weights * torch.linspace(0.5, 12, sizes.C)[:, None], "limit": sizes.k}


@register_exercise(
    "train-step",
    _create_model_and_batch,
    hint="A step has a forward pass, backpropagation and an update. What is left over from the "
    "previous step?",
    mistakes={
        "The first steps are right, but gradients add up. Call optimizer.zero_grad() first.": (
            partial(_run_step, mistake="no_zero_grad")
        ),
        "The loss never changes. It takes both loss.backward() and optimizer.step(), "
        "with no zero_grad() between them.": partial(_run_step, mistake="no_step"),
        "cross_entropy applies softmax itself. Give it the logits.": (
            partial(_run_step, mistake="softmax")
        ),
    },
    probe=_run_three_steps,
    portable=False,
)
def run_training_step(
    model: nn.Module, optimizer: Optimizer, ids: Tensor, targets: Tensor
) -> Tensor:
    return _run_step(model, optimizer, ids, targets)


@register_exercise(
    "dropout",
    lambda sizes: {
        "features": torch.rand(sizes.N, sizes.L),
        "keep": torch.rand(sizes.N, sizes.L) > 0.3,
        "p": sizes.random.choice([0.1, 0.2, 0.4, 0.6, 0.75]).item(),
    },
    hint="Dropped features become 0. What keeps the expected value of each feature unchanged?",
    mistakes={
        "You did not scale the kept features, so the total would be larger at prediction time.": (
            lambda features, keep, p: features * keep
        ),
        "Doubling suits only p = 0.5. Divide by the fraction that is kept.": (
            lambda features, keep, p: features * keep * 2
        ),
        "p is the fraction that is dropped. Divide by the fraction that is kept.": (
            lambda features, keep, p: features * keep / p
        ),
        "The kept features must grow, to compensate for the dropped ones.": (
            lambda features, keep, p: features * keep * (1 - p)
        ),
    },
)
def apply_dropout(features: Tensor, keep: Tensor, p: float) -> Tensor:
    return features.where(keep, 0) / (1 - p)


@register_exercise(
    "norm-constraint",
    _create_rows_of_varied_norm,
    hint="Each row has its own norm. A row over the limit keeps its direction, and the others do"
    " not change.",
    mistakes={
        "You stretched the short rows too. Leave a row alone if it is within the limit.": (
            lambda weights, limit: nn.functional.normalize(weights) * limit
        ),
        "You clipped single weights. The limit is on the norm of a whole row.": (
            lambda weights, limit: weights.clamp(-limit, limit)
        ),
        "You limited the columns. Each class is a row, so take the norm along axis 1.": (
            lambda weights, limit: weights.renorm(2, 1, limit)
        ),
        "You limited the whole matrix at once. Each row has its own norm.": (
            lambda weights, limit: weights * (limit / weights.norm()).clamp(max=1)
        ),
    },
)
def apply_max_norm(weights: Tensor, limit: float) -> Tensor:
    return weights.renorm(2, 0, limit)
