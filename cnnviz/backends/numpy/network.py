"""The forward pass on arrays.

A filter of size k is k dot products, one for each kernel row. So each distinct word of a batch is
multiplied by every kernel row once, and a window is a sum of k of those products.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...config import ONE_MAX, Architecture, Pool
from ...dimensions.formulas import count_features
from ...text.sentences import Sentences
from ...text.vocabulary import RESERVED
from ..trainer import State
from .windows import Windows, list_windows


class Activation(NamedTuple):
    apply: Callable[[Any], Any]
    derivative: Callable[[Any, Any], Any]  # from the input x and the output y


ACTIVATIONS = {
    "relu": Activation(lambda x: np.maximum(x, 0), lambda x, y: x > 0),
    "tanh": Activation(np.tanh, lambda x, y: 1 - y * y),
    "sigmoid": Activation(lambda x: (1 + np.tanh(x / 2)) / 2, lambda x, y: y * (1 - y)),
    "softplus": Activation(lambda x: np.logaddexp(x, 0), lambda x, y: -np.expm1(-y)),
    "identity": Activation(lambda x: x, lambda x, y: 1),
    "cube": Activation(lambda x: x * x * x, lambda x, y: 3 * x * x),
    "tanh-cube": Activation(
        lambda x: np.tanh(x * x * x + x), lambda x, y: (1 - y * y) * (3 * x * x + 1)
    ),
}


class Words(NamedTuple):
    """A batch as its distinct words."""

    ids: ndarray  # (U,)
    vectors: ndarray  # (U or more, D). A one-hot word selects its products, so there D is K·F
    sentences: Sentences  # with each id replaced by its index in `ids`


class Maxima(NamedTuple):
    preactivations: ndarray  # (P, F): each pool's largest window sum, with the bias
    argmax: ndarray  # (P, F)
    windows: Windows
    map_offsets: ndarray  # (N·B + 1,): each feature map's first pool


@dataclass(eq=False)
class ArrayNetwork:
    arch: Architecture
    kernels: ModuleType
    embeddings: list[ndarray]  # each channel's (V, D), or each one-hot branch's (V, k, F)
    kernel_rows: ndarray  # (K·F, D), empty if one-hot
    biases: ndarray  # (B, F)
    output_weight: ndarray  # (C, features)
    output_bias: ndarray  # (C,)

    def __post_init__(self) -> None:
        # Ids below this one have zero vectors, and are left out of the work.
        are_zero = not any(matrix[: len(RESERVED)].any() for matrix in self.embeddings)
        self.first_word_id = len(RESERVED) if are_zero else 1
        self.activation = ACTIVATIONS[self.arch.activation]

    @classmethod
    def from_state(cls, arch: Architecture, state: State, kernels: ModuleType) -> "ArrayNetwork":
        """Use a SentenceCNN's state dict of arrays. The embeddings are shared, not copied."""
        dtype = np.result_type(np.float32, *state.values())  # a file may hold 16-bit weights
        branches = range(len(arch.regions))
        filters = [state[f"convs.{branch}.weight"][:, 0] for branch in branches]  # each (F, k, D)
        if arch.one_hot:
            embeddings, kernel_rows = [weight.T for weight in filters], np.empty((0, 1), dtype)
        else:
            embeddings = [
                state[f"{name}.weight"] for name in ("embedding", "frozen")[: arch.channels]
            ]
            kernel_rows = np.concatenate([w.swapaxes(0, 1) for w in filters], dtype=dtype)
        biases = np.stack([state[f"convs.{branch}.bias"] for branch in branches], dtype=dtype)
        output = (state[f"output.{name}"].astype(dtype) for name in ("weight", "bias"))
        kernel_rows = kernel_rows.reshape(-1, kernel_rows.shape[-1])
        return cls(arch, kernels, embeddings, kernel_rows, biases, *output)

    def to_state(self) -> State:
        """Return a copy of the weights, as a SentenceCNN's state dict."""
        state = {"output.weight": self.output_weight, "output.bias": self.output_bias}
        if self.arch.one_hot:
            by_row = np.concatenate(self.embeddings, axis=1).transpose(1, 2, 0)  # (K, F, V)
        else:
            state |= zip(("embedding.weight", "frozen.weight"), self.embeddings, strict=False)
            by_row = self.kernel_rows.reshape(-1, self.arch.filters, self.arch.dim)  # (K, F, D)
        for branch, rows in enumerate(
            np.split(by_row, np.cumsum(self.arch.regions[:-1], dtype=int))
        ):
            state[f"convs.{branch}.weight"] = rows.swapaxes(0, 1)[:, None]
            state[f"convs.{branch}.bias"] = self.biases[branch]
        return {name: values.copy("K") for name, values in state.items()}

    def look_up(self, sentences: Sentences) -> Words:
        ids, indices, count = self.kernels.index_words(
            sentences.ids, self.arch.vocabulary, self.first_word_id
        )
        return Words(ids[:count], self.embed(ids), Sentences(indices, sentences.offsets))

    def embed(self, ids: ndarray) -> ndarray:
        first, *others = (m[ids].astype(self.biases.dtype, copy=False) for m in self.embeddings)
        if self.arch.one_hot:
            products = np.concatenate([first, *others], axis=1)  # (U, K, F)
            return products.reshape(len(ids), sum(self.arch.regions) * self.arch.filters)
        return np.asarray(sum(others, first))

    def multiply(self, vectors: ndarray) -> ndarray:
        """Return the products, (U, K, F)."""
        products = vectors if self.arch.one_hot else self.kernels.linear(vectors, self.kernel_rows)
        return products.reshape(len(vectors), sum(self.arch.regions), self.arch.filters)

    def find_maxima(self, products: ndarray, sentences: Sentences, pooling: Pool) -> Maxima:
        """The bias and an increasing activation do not change which window is the largest."""
        windows, map_offsets = list_windows(self.arch, sentences, pooling)
        max_values, argmax = self.kernels.find_maxima(products, windows)  # each (P, F)
        if pooling == ONE_MAX:
            max_values.reshape(-1, *self.biases.shape)[...] += self.biases
        else:
            max_values += self.biases[windows.branches]
        return Maxima(max_values, argmax, windows, map_offsets)

    def classify(self, features: ndarray) -> ndarray:  # (N, features)
        logits: ndarray = self.kernels.matmul(features, self.output_weight.T) + self.output_bias
        return logits  # (N, C)


def initialize_state(arch: Architecture, seed: int) -> State:
    """Draw weights from the distributions of `SentenceCNN(arch)`, where torch is missing."""
    random, width = np.random.default_rng(seed), count_features(arch)
    layers = {f"convs.{b}": (arch.filters, 1, k, arch.dim) for b, k in enumerate(arch.regions)}
    state = {"embedding.weight": random.uniform(-0.25, 0.25, (arch.vocabulary, arch.dim))}
    state["embedding.weight"][: len(RESERVED)] = 0
    for name, shape in {**layers, "output": (arch.classes, width)}.items():
        bound = np.prod(shape[1:]) ** -0.5
        state[f"{name}.weight"] = random.uniform(-bound, bound, shape)
        state[f"{name}.bias"] = random.uniform(-bound, bound, shape[0])
    return {name: values.astype(np.float32) for name, values in state.items()}
