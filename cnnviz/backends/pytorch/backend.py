"""`TorchBackend`: prediction and probes for any module, by running and observing it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from ...errors import CnnvizError
from ...model.adapter import ModelAdapter
from ...model.devices import evaluation_mode, get_device, to_array, to_device
from ...model.filter_index import FilterIndex
from ...model.hooks import capture_calls
from ...model.spec import ModelSpec
from ...text.sentences import Sentences
from ..base import Backend, Cells
from .activations import TorchActivations

MAX_BATCH_TOKENS = 2**13


def to_tensors(sentences: Sentences, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the adapter's arguments: the ids on `device`, and their lengths on the CPU."""
    return to_device(sentences.padded(), device), torch.from_numpy(sentences.lengths.clip(min=1))


@dataclass(eq=False)
class TorchBackend(Backend):
    module: nn.Module
    spec: ModelSpec
    _index: FilterIndex | None = None

    @cached_property
    def adapter(self) -> ModelAdapter:
        return ModelAdapter(self.module, self.spec)

    def compute_logits(
        self, sentences: Sentences, masked_filters: ndarray | None = None
    ) -> ndarray:
        with self._mask_filters(sentences, masked_filters):
            return self.map_batches(self.adapter, sentences)

    def compute_features(
        self, sentences: Sentences, masked_filters: ndarray | None = None
    ) -> ndarray:
        if self.spec.output_layer is None:
            raise CnnvizError("The module does not end in an nn.Linear, so it has no features.")
        output_layer = self.module.get_submodule(self.spec.output_layer)

        def capture_features(ids: Tensor, lengths: Tensor) -> Tensor:
            with capture_calls(output_layer, nn.Linear) as calls:
                self.adapter(ids, lengths)
            features: Tensor = calls[-1].input
            return features.reshape(-1, features.shape[-1])[: len(ids)]

        with self._mask_filters(sentences, masked_filters):
            return self.map_batches(capture_features, sentences)

    def compute_activations(self, sentences: Sentences) -> Iterator[TorchActivations]:
        for rows, ids, lengths in self.iter_batches(sentences):
            yield TorchActivations(rows, self.adapter, ids, lengths)

    def compute_word_inputs(self, sentences: Sentences, cells: Cells, occlusion_id: int) -> ndarray:
        # A copy of a sentence for each position that a cell reads, and an intact one, at −1.
        positions = np.column_stack([cells.positions, np.full(len(cells.rows), -1)])
        pairs = np.stack(np.broadcast_arrays(cells.rows[:, None], positions), axis=2).reshape(-1, 2)
        copies, copy_indices = np.unique(pairs, axis=0, return_inverse=True)
        occluded, is_word = sentences.take(copies[:, 0]), copies[:, 1] >= 0
        occluded.ids[(occluded.offsets[:-1] + copies[:, 1])[is_word]] = occlusion_id
        values, copy_indices = np.zeros(positions.shape), copy_indices.reshape(positions.shape)
        for batch in self.compute_activations(occluded):
            layers, filters = batch.index.locate(cells.filters)
            for layer, maps in enumerate(batch.feature_maps):
                mask = np.isin(copy_indices, batch.rows) & (layers == layer)[:, None]
                cell, rows = mask.nonzero()[0], batch.rows.searchsorted(copy_indices[mask])
                values[mask] = to_array(maps.preactivations)[
                    rows, filters[cell], cells.windows[cell]
                ]
        return values[:, -1:] - values[:, :-1]

    def iter_batches(self, sentences: Sentences) -> Iterator[tuple[ndarray, Tensor, Tensor]]:
        """Yield rising row indices with their ids and lengths, until every row has been seen.

        The sentences of a batch are equally long, so even a module that does not mask its padding
        gives each the logits that it would have alone.
        """
        order, device = np.argsort(sentences.lengths, kind="stable"), get_device(self.module)
        lengths, starts = np.unique(sentences.lengths[order], return_index=True)
        for length, group in zip(lengths, np.split(order, starts[1:]), strict=False):
            size = max(MAX_BATCH_TOKENS // max(length, sentences.min_length, 1), 1)
            for rows in np.split(group, range(size, len(group), size)):
                yield rows, *to_tensors(sentences.take(rows), device)

    def map_batches(
        self, call: Callable[[Tensor, Tensor], Tensor], sentences: Sentences
    ) -> ndarray:
        """Apply `call` to every batch, and return its rows in the order of `sentences`."""
        with evaluation_mode(self.module):
            results = [(rows, call(*batch)) for rows, *batch in self.iter_batches(sentences)]
        row_groups, outputs = zip(*results, strict=True)
        return to_array(torch.cat(outputs))[np.concatenate(row_groups).argsort()]

    @contextmanager
    def _mask_filters(self, sentences: Sentences, filters: ndarray | None) -> Iterator[None]:
        def mask(rows: Tensor, layer: nn.Module, inputs: object, maps: Tensor) -> Tensor:
            return maps.index_fill(1, rows, 0)

        with ExitStack() as hooks:
            if filters is not None:
                self._index = self._index or self.get_filter_index(sentences)
                for conv, rows in find_convolutions(self.module, self._index, filters):
                    hook = partial(mask, to_device(rows, get_device(conv)))
                    hooks.enter_context(conv.register_forward_hook(hook))
            yield


def find_convolutions(
    module: nn.Module, index: FilterIndex, filters: ndarray
) -> Iterator[tuple[nn.Module, ndarray]]:
    """Yield each layer that holds some of `filters`, with their output channels in it."""
    layers, rows = index.locate(np.asarray(filters, np.int64))
    modules = dict(module.named_modules())
    for layer in np.unique(layers):
        conv = modules.get(index.layers[layer].name or f"convs.{layer}")
        if not isinstance(conv, nn.Conv1d | nn.Conv2d):
            raise CnnvizError("Only the filters of an nn.Conv1d or nn.Conv2d can be switched off.")
        # A kernel that is narrower than D gives each channel several rows of the map.
        yield conv, rows[layers == layer] * conv.out_channels // index.layers[layer].filter_count
