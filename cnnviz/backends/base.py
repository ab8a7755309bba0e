"""`Backend`: what prediction and every probe need from a model. No torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import CnnvizError
from ..model.filter_index import FilterIndex
from ..text.sentences import Sentences


@dataclass(frozen=True, eq=False)
class PooledFeatures:
    """The input of the output layer, such that the logits are `values @ weights + bias`."""

    values: np.ndarray  # (N, features)
    winners: np.ndarray  # (N, features): the window of each (an average's largest), or −1
    filters: np.ndarray  # (features,): the filter behind each, or −1 where that is not known
    weights: np.ndarray  # (features, C)
    bias: np.ndarray  # (N, C), since log_softmax shifts each row
    is_averaged: bool


class LayerOutputs(NamedTuple):
    """What the layers give for one sentence."""

    embeddings: np.ndarray  # (L, D); (L, 0) for a model with no embedding
    maps: list[np.ndarray]  # each convolution's (F, W), after its activation
    attention: list[np.ndarray]  # each attention layer's (heads, L, L)
    hidden_states: list[np.ndarray]  # each recurrent layer's (L, H)


class Activations(ABC):
    """The inside of the model for some sentences. Each part is computed when it is asked for."""

    rows: np.ndarray  # (N,): their indices in the backend's input

    @property
    @abstractmethod
    def index(self) -> FilterIndex: ...

    @property
    @abstractmethod
    def logits(self) -> np.ndarray: ...

    @abstractmethod
    def compute_maxima(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each filter's largest value and its window, both (N, filters)."""

    @abstractmethod
    def compute_pooled_features(self) -> PooledFeatures | None:
        """Return None unless pooled feature maps feed a linear output layer."""

    @abstractmethod
    def compute_layer_outputs(self) -> LayerOutputs:
        """For a batch of one sentence."""


class Backend(ABC):
    """A model in evaluation mode. `masked_filters` give 0 before their activation."""

    is_additive = False  # True if it is certain that each filter adds a term to the logits

    @abstractmethod
    def compute_logits(
        self, sentences: Sentences, masked_filters: np.ndarray | None = None
    ) -> np.ndarray:
        """Return (N, C)."""

    @abstractmethod
    def compute_features(
        self, sentences: Sentences, masked_filters: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the input of the output layer, (N, features)."""

    @abstractmethod
    def compute_activations(self, sentences: Sentences) -> Iterator[Activations]:
        """Yield batches that hold each sentence once."""

    def get_filter_index(self, sentences: Sentences) -> FilterIndex:
        index = next(self.compute_activations(sentences.get_range(0, 1))).index
        if not len(index):
            raise CnnvizError("The module has no convolution along the words, and so no filters.")
        return index

    @abstractmethod
    def compute_word_inputs(
        self, sentences: Sentences, cells: "Cells", occlusion_id: int
    ) -> np.ndarray:
        """Return what each cell loses, before its activation, when each of its words is occluded.

        The result is shaped like `cells.positions`. In a first layer it is the dot product of a
        filter's row with the word's vector, less that with the vector of `occlusion_id`.
        """


class Cells(NamedTuple):
    """Some entries of the feature maps."""

    rows: np.ndarray  # (cells,): the sentence of each
    filters: np.ndarray  # (cells,)
    windows: np.ndarray  # (cells,)
    positions: np.ndarray  # (cells, largest size): what it reads, or −1 where that is not a word
