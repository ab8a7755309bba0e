"""`ArrayBackend`: prediction and probes for the unmodified `SentenceCNN`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from ...config import ONE_MAX, Pool
from ...dimensions.formulas import count_features
from ...model.filter_index import FilterIndex
from ...text.sentences import Sentences
from ..base import Activations, Backend, Cells, LayerOutputs, PooledFeatures
from .network import ArrayNetwork, Maxima
from .pooling import Pooling, get_feature_order

MAX_ARRAY_SIZE = 2**25  # numbers in any one array: 128 MB
MAX_BATCH_SIZE = 2**21  # numbers in a batch's maxima, so that they stay in the cache
EVERY_WINDOW = Pool("k-max", 2)  # like any k-max, it makes each window a pool


@dataclass(eq=False)
class ArrayBackend(Backend):
    network: ArrayNetwork
    is_additive = True

    def compute_logits(
        self, sentences: Sentences, masked_filters: ndarray | None = None
    ) -> ndarray:
        batches = self.compute_activations(sentences, masked_filters)
        return np.concatenate([batch.logits for batch in batches])

    def compute_features(
        self, sentences: Sentences, masked_filters: ndarray | None = None
    ) -> ndarray:
        batches = self.compute_activations(sentences, masked_filters)
        return np.concatenate([batch.pooling.features for batch in batches])

    def compute_activations(
        self, sentences: Sentences, masked_filters: ndarray | None = None
    ) -> Iterator["ArrayActivations"]:
        network, arch, start = self.network, self.network.arch, 0
        max_tokens = MAX_BATCH_SIZE // (len(arch.regions) * arch.filters)
        max_tokens *= 8 if arch.pool == ONE_MAX and network.kernels.update_filters else 1
        for chunk in self._split_by_memory(sentences):
            words = network.look_up(chunk)
            products, chunk_start = network.multiply(words.vectors), start
            for batch in words.sentences.iter_chunks(max_tokens):
                ids = chunk.get_range(start - chunk_start, start - chunk_start + len(batch)).ids
                rows, start = start + np.arange(len(batch)), start + len(batch)
                yield ArrayActivations(rows, network, products, batch, ids, masked_filters)

    def compute_word_inputs(self, sentences: Sentences, cells: Cells, occlusion_id: int) -> ndarray:
        network, word_inputs = self.network, np.zeros(cells.positions.shape)
        cell, row = (cells.positions >= 0).nonzero()
        ids = sentences.ids[sentences.offsets[cells.rows[cell]] + cells.positions[cell, row]]
        word_ids, indices = np.unique(np.append(ids, occlusion_id), return_inverse=True)
        products = network.multiply(network.embed(word_ids))  # (U, K, F)
        branch, filters = np.divmod(cells.filters[cell], network.arch.filters)
        rows = np.cumsum([0, *network.arch.regions])[branch] + row
        occluded = products[indices[-1], rows, filters]
        word_inputs[cell, row] = products[indices[:-1], rows, filters] - occluded
        return word_inputs

    def _split_by_memory(self, sentences: Sentences) -> Iterator[Sentences]:
        """Yield chunks that are as long as memory allows, since they then share more words."""
        arch = self.network.arch
        word_size = max(sum(arch.regions) * arch.filters, 0 if arch.one_hot else arch.dim)
        for chunk in sentences.iter_chunks(2**19):
            word_count = self.network.kernels.index_words(chunk.ids, arch.vocabulary, 0)[2]
            size = max(word_count * word_size, 4 * len(chunk) * count_features(arch))
            if len(chunk) > 1 and size > MAX_ARRAY_SIZE:
                yield from self._split_by_memory(chunk.get_range(0, len(chunk) // 2))
                yield from self._split_by_memory(chunk.get_range(len(chunk) // 2, len(chunk)))
            else:
                yield chunk


@dataclass(eq=False)
class ArrayActivations(Activations):
    rows: ndarray
    network: ArrayNetwork
    products: ndarray  # (U, K, F)
    sentences: Sentences  # as indices into the products
    ids: ndarray
    masked_filters: ndarray | None

    @cached_property
    def index(self) -> FilterIndex:
        return FilterIndex.from_architecture(self.network.arch)

    @cached_property
    def maxima(self) -> Maxima:
        maxima = self._find_maxima(self.network.arch.pool)
        if self.masked_filters is not None:
            is_masked = np.isin(np.arange(len(self.index)), self.masked_filters)
            is_masked = is_masked.reshape(self.network.biases.shape)  # (B, F)
            maxima.preactivations[is_masked[maxima.windows.branches]] = 0
        return maxima

    @cached_property
    def pooling(self) -> Pooling:
        values = self.network.activation.apply(self.maxima.preactivations)
        return Pooling(self.network.arch, values, self.maxima.map_offsets, self.network.kernels)

    @cached_property
    def logits(self) -> ndarray:
        return self.network.classify(self.pooling.features)

    def compute_maxima(self) -> tuple[ndarray, ndarray]:
        maxima = self.maxima if self.network.arch.pool == ONE_MAX else self._find_maxima(ONE_MAX)
        values = self.network.activation.apply(maxima.preactivations)
        return values.reshape(len(self.rows), -1), maxima.argmax.reshape(len(self.rows), -1)

    def compute_pooled_features(self) -> PooledFeatures:
        network, arch, order = self.network, self.network.arch, get_feature_order(self.network.arch)
        filters = order // np.prod(self.pooling.shape[1:]) * arch.filters + order % arch.filters
        return PooledFeatures(
            self.pooling.features,
            self.pooling.find_winners(self.maxima.argmax),
            filters,
            network.output_weight.T,
            np.broadcast_to(network.output_bias, (len(self.rows), arch.classes)),
            is_averaged=arch.pool.kind == "local-average" and arch.pool.size > 1,
        )

    def compute_layer_outputs(self) -> LayerOutputs:
        network, maxima = self.network, self._find_maxima(EVERY_WINDOW)
        maps = np.split(network.activation.apply(maxima.preactivations), maxima.map_offsets[1:-1])
        embeddings = (
            np.zeros((len(self.ids), 0)) if network.arch.one_hot else network.embed(self.ids)
        )
        return LayerOutputs(embeddings, [values.T for values in maps], [], [])

    def _find_maxima(self, pooling: Pool) -> Maxima:
        return self.network.find_maxima(self.products, self.sentences, pooling)
