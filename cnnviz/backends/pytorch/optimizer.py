"""PyTorch's optimizers, applied to an embedding only at the rows of the batch's words.

For Adam that is a different algorithm, lazy Adam: the momentum of an absent word stands still.
For Adadelta it is exact, once a row's averages have decayed by the steps that it skipped.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adadelta import adadelta
from torch.optim.adam import adam

from ...config import Recipe
from ...model.devices import to_device
from ...model.network import SentenceCNN, apply_max_norm, view_by_word
from ...model.spec import ModelSpec
from ..trainer import ADADELTA_EPSILON, ADADELTA_RHO, ADAM_BETAS, ADAM_EPSILON, get_learning_rate


class OptimizerState(NamedTuple):
    first_moment: Tensor  # either optimizer keeps two running averages of a weight
    second_moment: Tensor
    step_count: Tensor
    last_steps: Tensor  # the step at which each row was last updated

    @classmethod
    def from_weight(cls, weight: Tensor) -> "OptimizerState":
        counts = (torch.zeros(shape, device=weight.device) for shape in ((), weight.shape[:1]))
        return cls(torch.zeros_like(weight), torch.zeros_like(weight), *counts)


class LazyOptimizer:
    """Only the rows `word_ids` of an embedding learn. The output layer has a max-norm limit."""

    def __init__(
        self, module: nn.Module, spec: ModelSpec, word_ids: np.ndarray, recipe: Recipe
    ) -> None:
        self.recipe, self.word_ids = recipe, word_ids
        self.output: Any = spec.output_layer is not None and module.get_submodule(spec.output_layer)
        self.embedding_layers: list[Any] = [*map(module.get_submodule, spec.embeddings)]
        embeddings: list[Tensor] = [layer.weight for layer in self.embedding_layers]
        if isinstance(module, SentenceCNN) and module.arch.one_hot:
            embeddings = module.filters
        self.embeddings = [w for w in dict.fromkeys(embeddings) if w.is_leaf and w.requires_grad]
        self.states = {w: OptimizerState.from_weight(view_by_word(w)) for w in self.embeddings}
        self.layers = [w for w in module.parameters() if w.requires_grad and w not in self.states]
        self.states |= {weight: OptimizerState.from_weight(weight) for weight in self.layers}
        self.is_tied: dict[Tensor, bool] = {}

    def zero_grad(self) -> None:
        for weight in self.states:
            weight.grad = None

    @torch.no_grad()
    def step(self, ids: np.ndarray) -> None:
        if layers := [(w, w.grad, *self.states[w][:3]) for w in self.layers if w.grad is not None]:
            apply_optimizer(self.recipe, *zip(*layers, strict=True))
        for weight in self.embeddings:
            if weight.grad is not None:
                self._update_rows(weight, *self._select_rows(weight, weight.grad, ids))
        if self.output and self.output.weight.requires_grad and self.recipe.norm:
            apply_max_norm(self.output, self.recipe.norm)

    @contextmanager
    def use_sparse_gradients(self) -> Iterator[None]:
        """On a CPU, filling a whole embedding's gradient with zeros is a large part of a step."""
        layers = [
            layer
            for layer in self.embedding_layers
            if isinstance(layer, nn.Embedding) and layer.weight.is_cpu and layer.weight.is_leaf
            if not (layer.sparse or layer.scale_grad_by_freq)
        ]
        try:
            for layer in layers:
                layer.sparse = True
            yield
        finally:
            for layer in layers:
                layer.sparse = False

    def _select_rows(
        self, weight: Tensor, gradient: Tensor, ids: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """Return the rows to update and their gradient. The CPU knows which, so no GPU is asked."""
        if weight not in self.is_tied:  # to another layer, which gives every row a gradient
            has_gradient = view_by_word(gradient.to_dense()).flatten(1).any(1).cpu().numpy()
            self.is_tied[weight] = bool(has_gradient[np.setdiff1d(self.word_ids, ids)].any())
        is_present = np.full(len(view_by_word(weight)), self.is_tied[weight])
        is_present[ids] = True
        rows = to_device(self.word_ids[is_present[self.word_ids]].astype(np.int64), weight.device)
        if not gradient.is_sparse:
            return rows, view_by_word(gradient).index_select(0, rows)
        targets = torch.full((len(weight),), len(rows), device=weight.device)
        targets[rows] = torch.arange(len(rows), device=weight.device)
        sums = weight.new_zeros(len(rows) + 1, weight.shape[1])  # the last row is discarded
        return rows, sums.index_add_(0, targets[gradient._indices()[0]], gradient._values())[:-1]

    def _update_rows(self, weight: Tensor, rows: Tensor, gradient: Tensor) -> None:
        update_rows(self.recipe, view_by_word(weight.detach()), self.states[weight], rows, gradient)


def update_rows(
    recipe: Recipe, weight: Tensor, state: OptimizerState, rows: Tensor, gradient: Tensor
) -> None:
    """Apply one optimizer step to the rows `rows` of `weight` and `state`."""
    destinations = weight, state.first_moment, state.second_moment
    selected = [tensor.index_select(0, rows) for tensor in destinations]
    if recipe.optimizer == "adadelta":
        decay = ADADELTA_RHO ** (state.step_count - state.last_steps[rows]).to(weight.dtype)
        state.last_steps[rows] = state.step_count + 1
        for moment in selected[1:]:
            moment.flatten(1).mul_(decay[:, None])
    apply_optimizer(
        recipe, selected[:1], [gradient], selected[1:2], selected[2:], [state.step_count]
    )
    for destination, values in zip(destinations, selected, strict=True):
        destination.index_copy_(0, rows, values)


def apply_optimizer(recipe: Recipe, *columns: Sequence[Any]) -> None:
    """The columns are the weights, their gradients, their two moments and their step counts."""
    weights, gradients, first, second, steps = map(list, columns)
    for index, weight in enumerate(weights):  # the fused optimizer reads memory in order
        if gradients[index].is_sparse or gradients[index].stride() != weight.stride():
            gradients[index] = torch.empty_like(weight).copy_(gradients[index].to_dense())
    options: Any = {"lr": get_learning_rate(recipe), "weight_decay": 0, "maximize": False}
    options["capturable"] = weights[0].is_cuda  # the step counts are on the device
    if recipe.optimizer == "adadelta":
        options |= {"rho": ADADELTA_RHO, "eps": ADADELTA_EPSILON, "foreach": weights[0].is_cuda}
        adadelta(weights, gradients, first, second, steps, **options)
    else:
        options |= {"beta1": ADAM_BETAS[0], "beta2": ADAM_BETAS[1], "eps": ADAM_EPSILON}
        adam(weights, gradients, first, second, [], steps, amsgrad=False, fused=True, **options)
