"""The weights of S networks of one architecture as stacked tensors, and their forward pass."""

from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from ...config import Architecture
from ...model.network import ACTIVATIONS, view_by_word
from ..trainer import State


class Layers(NamedTuple):
    """All the weights but the embeddings.

    The small ones are float64, which costs nothing at their size. The order of their sums depends
    on S, and then changes no float32 number.
    """

    kernel_rows: Tensor  # (S, K·F, D), empty if one-hot
    biases: Tensor  # (S, 1, B·F)
    output_weight: Tensor  # (S, C, B·F)
    output_bias: Tensor  # (S, 1, C)

    def select(self, slots: Tensor) -> "Layers":
        return Layers(*(tensor.index_select(0, slots) for tensor in self))

    def classify(self, arch: Architecture, maxima: Tensor, mask: Tensor | None = None) -> Tensor:
        features = ACTIVATIONS[arch.activation](maxima.flatten(2) + self.biases)  # (S, N, B·F)
        if mask is not None:
            features = features * mask / (1 - arch.dropout)
        return torch.baddbmm(self.output_bias, features, self.output_weight.mT)  # (S, N, C)


class StackedNetwork:
    """The models' vocabularies differ, so their embeddings are stored end to end."""

    def __init__(self, arch: Architecture, states: list[State]) -> None:
        self.arch = arch
        embeddings, layers = zip(*map(self._pack, states), strict=True)
        self.offsets = [0, *accumulate(len(channels[0]) for channels in embeddings)]
        self.embeddings = [torch.cat(channel) for channel in zip(*embeddings, strict=True)]
        self.layers = Layers(*map(torch.stack, zip(*layers, strict=True)))
        self.indices = list(range(len(states)))  # of the models in `layers`

    def embed(self, rows: Tensor) -> Tensor:  # (S, U)
        first, *others = (matrix.index_select(0, rows.flatten()) for matrix in self.embeddings)
        return sum(others, first).unflatten(0, rows.shape)  # type: ignore[no-any-return]

    def get_state(self, index: int) -> State:
        arch, slot = self.arch, self.indices.index(index)
        embeddings = [m[self.offsets[index] : self.offsets[index + 1]] for m in self.embeddings]
        rows, biases, weight, bias = (tensor[slot] for tensor in self.layers)
        state = {"output.weight": weight, "output.bias": bias[0]}
        if arch.one_hot:
            rows = embeddings[0].T
        else:
            state |= zip(("embedding.weight", "frozen.weight"), embeddings, strict=False)
        for branch, part in enumerate(
            rows.view(-1, arch.filters, rows.shape[1]).split(arch.regions)
        ):
            state[f"convs.{branch}.weight"] = part.transpose(0, 1).unsqueeze(1)
            state[f"convs.{branch}.bias"] = biases.view(-1, arch.filters)[branch]
        return state  # views, which `set_state` writes through

    def _pack(self, state: State) -> tuple[list[Tensor], list[Tensor]]:
        branches = range(len(self.arch.regions))
        filters = [state[f"convs.{branch}.weight"] for branch in branches]  # each (F, 1, k, D)
        if self.arch.one_hot:  # a word selects its products, so they are its vector: (V, K·F)
            embeddings = [torch.cat([*map(view_by_word, filters)], dim=1).flatten(1)]
            rows = filters[0].new_empty(0)
        else:
            embeddings = [
                state[f"{name}.weight"] for name in ("embedding", "frozen")[: self.arch.channels]
            ]
            rows = torch.cat([weight[:, 0].transpose(0, 1) for weight in filters]).flatten(0, 1)
        biases = torch.cat([state[f"convs.{branch}.bias"] for branch in branches])
        small = biases[None], state["output.weight"], state["output.bias"][None]
        return embeddings, [rows, *(tensor.double() for tensor in small)]
