"""The feature maps of any module, and which of their cells its features are pooled from."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from ...model.adapter import ModelAdapter
from ...model.devices import evaluation_mode, to_array
from ...model.filter_index import FilterIndex, FilterLayer
from ...model.hooks import LayerCall, capture_calls
from ..base import Activations, LayerOutputs, PooledFeatures
from .attention import capture_sequence_outputs

if TYPE_CHECKING:
    from ...tracing.maps import FeatureMaps


class _TracedPass(NamedTuple):
    logits: Tensor
    maps: list["FeatureMaps"]
    output_call: LayerCall | None


@dataclass(eq=False)
class TorchActivations(Activations):
    rows: ndarray
    adapter: ModelAdapter
    ids: Tensor
    lengths: Tensor

    @cached_property
    def traced(self) -> _TracedPass:
        return self._trace(with_gradients=False)

    @property
    def feature_maps(self) -> list["FeatureMaps"]:
        return self.traced.maps

    @cached_property
    def index(self) -> FilterIndex:
        layers = (
            FilterLayer.from_field(m.layer.removeprefix("module."), m.values.shape[1], m.field)
            for m in self.feature_maps
            if m.field
        )
        return FilterIndex(tuple(layers))

    @property
    def logits(self) -> ndarray:
        return to_array(self.traced.logits)

    def compute_maxima(self) -> tuple[ndarray, ndarray]:
        maps = [self._to_rows(maps.values) for maps in self.feature_maps]
        return np.hstack([m.max(2) for m in maps]), np.hstack([m.argmax(2) for m in maps])

    def compute_layer_outputs(self) -> LayerOutputs:
        with evaluation_mode(self.adapter):
            attention, hidden_states = capture_sequence_outputs(
                self.adapter, self.ids, self.lengths
            )
        embeddings = np.zeros((self.ids.shape[1], 0))
        if paths := self.adapter.spec.embeddings:
            layer: Any = self.adapter.module.get_submodule(paths[0])
            embeddings = to_array(layer.weight[self.ids[0]])  # (L, D)
        maps = [to_array(maps.values[0]) for maps in self.feature_maps]
        return LayerOutputs(embeddings, maps, attention, hidden_states)

    def compute_pooled_features(self) -> PooledFeatures | None:
        """Return None unless the logits are one linear layer over features of one filter each."""
        self.traced = self._trace(with_gradients=True)
        call = self.traced.output_call
        if not (self.feature_maps and call and call.input.requires_grad and call.input.ndim == 2):
            return None
        features, outputs = self._to_rows(call.input), self._to_rows(call.output)
        weights = to_array(call.layer.weight).T  # (features, C)
        bias = np.zeros_like(outputs[0]) if call.layer.bias is None else to_array(call.layer.bias)
        if self.adapter.spec.has_single_output:  # the first class has a logit of 0
            weights, outputs = (np.pad(array, ((0, 0), (1, 0))) for array in (weights, outputs))
            bias = np.pad(bias, (1, 0))
        # log_softmax shifts a row, and a probability saturates. Anything more is not linear.
        limit, tolerance = (8, 1e-2) if self.adapter.spec.output_activation else (np.inf, 1e-4)
        layer_margins, margins = (
            (scores - scores.max(1, keepdims=True)).clip(min=-limit)
            for scores in (outputs, self.logits)
        )
        if not np.allclose(layer_margins, margins, rtol=tolerance, atol=tolerance):
            return None
        if (sources := self._find_sources(call.input, features)) is None:
            return None
        shift = (self.logits.max(1) - outputs.max(1))[:, None]
        winners, filters, is_averaged = sources
        return PooledFeatures(features, winners, filters, weights, bias + shift, is_averaged)

    def _find_sources(
        self, tensor: Tensor, features: ndarray
    ) -> tuple[ndarray, ndarray, bool] | None:
        """Return each feature's window and filter, or None if it mixes several filters.

        Autograd says which cells pooling reads. Sending each feature's number back in place of 1
        then tells a cell which feature it feeds. If it feeds several, the ratio is no integer.
        """
        ones, width = torch.ones_like(tensor), features.shape[1]
        gradients = self._backpropagate(tensor, ones)
        numbered_gradients = self._backpropagate(tensor, ones.cumsum(1))  # seeds 1, 2, 3, ...
        winners, filters, is_averaged = np.full(features.shape, -1), np.full(width, -1), False
        for layer in reversed(range(len(gradients))):  # after a residual sum, the last one counts
            row, channel, window = cells = gradients[layer].nonzero()
            ratios = numbered_gradients[layer][cells] / gradients[layer][cells]
            feature = ratios.round().astype(int).clip(1, width) - 1
            if not np.allclose(ratios, feature + 1, rtol=1e-5, atol=1e-3):
                return None
            values = self._to_rows(self.feature_maps[layer].values)[cells]
            order = np.lexsort((-window, values))  # the largest value is written last
            order = order[winners[row[order], feature[order]] < 0]  # not claimed by a later layer
            row, feature, values = row[order], feature[order], values[order]
            winners[row, feature] = window[order]
            filters[feature] = filter_indices = self.index.offsets[layer] + channel[order]
            if (filters[feature] != filter_indices).any():
                return None
            # A feature that reads cells of different values is an average, not a maximum.
            largest = np.zeros(features.shape)
            largest[row, feature] = values
            is_averaged |= bool((largest[row, feature] != values).any())
        return None if features[winners < 0].any() else (winners, filters, is_averaged)

    def _backpropagate(self, features: Tensor, seed: Tensor) -> list[ndarray]:
        """Return the gradient that reaches each layer's maps without passing a later layer's."""
        gradients: list[ndarray] = [self._to_rows(0 * maps.values) for maps in self.feature_maps]

        def intercept(layer: int, gradient: Tensor) -> Tensor:
            gradients[layer] = self._to_rows(self.feature_maps[layer].arranged(gradient))
            return torch.zeros_like(gradient)

        tensors = {n: m.tensor for n, m in enumerate(self.feature_maps) if m.tensor.requires_grad}
        with ExitStack() as hooks:
            for layer, tensor in reversed(tensors.items()):
                hooks.enter_context(tensor.register_hook(partial(intercept, layer)))
            inputs = list(tensors.values())
            torch.autograd.grad(features, inputs, seed, retain_graph=True, allow_unused=True)
        return gradients

    def _trace(self, with_gradients: bool) -> _TracedPass:
        if not self.adapter.spec.has_convolutions:  # there are no maps, and tracing is slow
            with evaluation_mode(self.adapter):
                return _TracedPass(self.adapter(self.ids, self.lengths), [], None)
        from ...tracing.maps import capture_feature_maps  # slow to import

        module, path = self.adapter.module, self.adapter.spec.output_layer
        with (
            evaluation_mode(self.adapter),
            _record_gradients(module, with_gradients),
            capture_calls(module, nn.Linear) as calls,
        ):
            logits, maps = capture_feature_maps(self.adapter, self.ids, self.lengths)
        maps = [m for m in maps if m.field and len(m.field) == m.values.shape[2]]
        return _TracedPass(logits, maps, next((c for c in calls[::-1] if c.path == path), None))

    def _to_rows(self, tensor: Tensor) -> ndarray:
        """Drop the copy that the adapter adds to a single sentence after a bare squeeze()."""
        return to_array(tensor)[: len(self.rows)]


@contextmanager
def _record_gradients(module: nn.Module, enabled: bool) -> Iterator[None]:
    """Record the graph even of a frozen module. cuDNN has no backward pass for an RNN in eval."""
    frozen = [w for w in module.parameters() if w.is_floating_point() and not w.requires_grad]
    uses_cudnn = torch.backends.cudnn.enabled
    try:
        torch.backends.cudnn.enabled = uses_cudnn and not enabled
        for weight in frozen:
            weight.requires_grad_(enabled)
        with torch.set_grad_enabled(enabled):
            yield
    finally:
        torch.backends.cudnn.enabled = uses_cudnn
        for weight in frozen:
            weight.requires_grad_(False)
