"""`ArrayTrainer`: the result of the PyTorch step for the unmodified network, without its waste."""

from collections.abc import Generator
from types import ModuleType

import numpy as np
from numpy import ndarray

from ...config import ONE_MAX, Architecture, Recipe
from ...text.sentences import Sentences
from ..trainer import (
    ADAM_BETAS,
    Batch,
    EpochMetrics,
    EpochOrder,
    State,
    Trainer,
    TrainingSet,
    get_learning_rate,
)
from .backend import ArrayBackend
from .kernels import OptimizerState, OptimizerStep
from .network import ArrayNetwork, Maxima
from .pooling import Pooling
from .windows import ZERO_VECTOR

MAX_SPARSE_WINDOWS = 6  # with a gradient, in a feature map; beyond that, dense products cost less


class ArrayTrainer(Trainer):
    """One model. It updates the embedding of `state` in place, and copies the other weights."""

    def __init__(
        self,
        arch: Architecture,
        state: State,
        data: TrainingSet,
        recipe: Recipe,
        kernels: ModuleType,
    ) -> None:
        self.arch, self.data, self.recipe, self.kernels = arch, data, recipe, kernels
        self.network = network = ArrayNetwork.from_state(arch, state, kernels)
        self.draw_uniform, self.step_count = kernels.create_sampler(recipe.seed), 0
        if arch.one_hot:
            network.embeddings = [np.ascontiguousarray(np.concatenate(network.embeddings, axis=1))]
        # The small layers are views of one vector, which one call updates.
        layers = network.biases, network.output_weight, network.output_bias
        vector = np.concatenate([layer.ravel() for layer in layers])
        views = np.split(vector, np.cumsum([layer.size for layer in layers[:2]]))
        network.biases, network.output_weight, network.output_bias = (
            view.reshape(layer.shape) for view, layer in zip(views, layers, strict=True)
        )
        self.layer_state = _create_optimizer_state(vector[None])
        self.filter_state = _create_optimizer_state(network.kernel_rows)
        self.embedding_state = None
        if arch.one_hot or not recipe.static:
            embedding = network.embeddings[0].reshape(arch.vocabulary, -1)
            self.embedding_state = _create_optimizer_state(embedding)

    def train_step(self, batch: Batch) -> tuple[float, ndarray]:
        """Learn from one batch. Return its loss and its logits."""
        arch, network, matmul = self.arch, self.network, self.kernels.matmul
        words = network.look_up(batch.sentences)
        vectors, sentences = words.vectors, words.sentences
        if arch.input_dropout:  # each occurrence of a word loses other numbers, so none is shared
            is_word = sentences.ids != ZERO_VECTOR
            occurrences = sentences.ids[is_word]
            width = 1 if arch.one_hot else arch.dim
            input_mask = self._draw_dropout_mask((len(occurrences), width), arch.input_dropout)
            vectors = vectors[occurrences] * input_mask
            sentences = Sentences(is_word.cumsum(dtype=np.int32) * is_word - 1, sentences.offsets)

        maxima = network.find_maxima(network.multiply(vectors), sentences, arch.pool)
        values = network.activation.apply(maxima.preactivations)  # (P, F)
        pooling = Pooling(arch, values, maxima.map_offsets, self.kernels)
        mask = self._draw_dropout_mask(pooling.features.shape, arch.dropout)
        features = pooling.features * mask  # (N, 3F)
        logits = network.classify(features)  # (N, C)
        loss, logits_grad = compute_cross_entropy(logits, batch.targets, batch.loss_weights)

        maxima_grad = pooling.backward(matmul(logits_grad, network.output_weight) * mask)  # (P, F)
        maxima_grad *= network.activation.derivative(maxima.preactivations, values)
        step = self._advance()
        self._update_layers(step, maxima, maxima_grad, matmul(logits_grad.T, features), logits_grad)
        vectors_grad = self._update_filters(step, vectors, maxima, maxima_grad)  # (parts, U, D)
        if self.embedding_state:
            if arch.input_dropout:
                occurrences_grad = vectors_grad.sum(0)[:, : vectors.shape[1]] * input_mask
                one_hot = (np.arange(len(words.ids))[:, None] == occurrences).astype(vectors.dtype)
                vectors_grad = matmul(one_hot, occurrences_grad)[None]
            self.kernels.update_rows(self.embedding_state, step, words.ids, vectors_grad)
        return loss, logits

    def train_epoch(
        self, orders: dict[int, EpochOrder]
    ) -> Generator[int, None, dict[int, EpochMetrics]]:
        losses, correct_count = [], 0
        for batch in self.data.iter_batches(orders[0]):
            with np.errstate(all="ignore"):  # the loop reports a loss that has diverged
                loss, logits = self.train_step(batch)
            losses.append(loss)
            correct_count += int(np.count_nonzero(logits.argmax(1) == batch.targets))
            yield 1
        return {0: EpochMetrics(float(np.mean(losses)), correct_count / len(orders[0].rows))}

    def compute_logits(self, sentences: dict[int, Sentences]) -> dict[int, ndarray]:
        return {0: ArrayBackend(self.network).compute_logits(sentences[0])}

    def get_state(self, index: int) -> State:
        return self.network.to_state()

    def set_state(self, index: int, state: State) -> None:
        source, network = ArrayNetwork.from_state(self.arch, state, self.kernels), self.network
        if self.arch.one_hot:
            np.concatenate(source.embeddings, axis=1, out=network.embeddings[0])
        else:
            network.embeddings[0][...] = source.embeddings[0]
        for name in ("kernel_rows", "biases", "output_weight", "output_bias"):
            getattr(network, name)[...] = getattr(source, name)

    def _draw_dropout_mask(self, shape: tuple[int, ...], probability: float) -> ndarray:
        dtype = self.network.biases.dtype
        if not probability:
            return np.ones(1, dtype)
        mask: ndarray = (self.draw_uniform(shape, dtype) >= probability).astype(dtype)
        return np.asarray(mask * (1 / (1 - probability)))

    def _advance(self) -> OptimizerStep:
        self.step_count = number = self.step_count + 1
        is_adadelta, rate = self.recipe.optimizer == "adadelta", get_learning_rate(self.recipe)
        rate /= 1 if is_adadelta else 1 - ADAM_BETAS[0] ** number
        return OptimizerStep(number, is_adadelta, rate, (1 - ADAM_BETAS[1] ** number) ** -0.5)

    def _update_layers(
        self, step: OptimizerStep, maxima: Maxima, maxima_grad: ndarray, weight_grad: ndarray,
        logits_grad: ndarray,
    ) -> None:  # fmt: skip
        """Update the filters' biases and the output layer, and apply the max-norm constraint."""
        biases, weight = self.network.biases, self.network.output_weight
        if self.arch.pool == ONE_MAX:
            biases_grad = maxima_grad.reshape(-1, biases.size).sum(0)
        else:
            one_hot = np.arange(len(biases))[:, None] == maxima.windows.branches  # (B, P)
            biases_grad = self.kernels.matmul(one_hot.astype(biases.dtype), maxima_grad)
        gradient = np.concatenate([biases_grad.ravel(), weight_grad.ravel(), logits_grad.sum(0)])
        self.kernels.update_rows(
            self.layer_state, step, np.zeros(1, np.int64), gradient[None, None]
        )
        if limit := self.recipe.norm:
            norms = np.sqrt(np.vecdot(weight, weight))[:, None]
            if norms.max() > limit:
                weight *= np.where(norms > limit, limit / (norms + 1e-7), 1)  # as torch.renorm does

    def _update_filters(
        self, step: OptimizerStep, vectors: ndarray, maxima: Maxima, maxima_grad: ndarray
    ) -> ndarray:
        """Return the gradient of `vectors` as parts to be summed: (parts, U, D or more)."""
        arch, kernels = self.arch, self.kernels
        gradient = maxima_grad, maxima.argmax, maxima.windows
        trained_count = len(vectors) if self.embedding_state else 0
        max_count = MAX_SPARSE_WINDOWS * (len(maxima.map_offsets) - 1) * arch.filters
        is_sparse = maxima_grad.size <= max_count or np.count_nonzero(maxima_grad != 0) <= max_count
        if kernels.update_filters and is_sparse and not arch.one_hot:
            parts: ndarray = kernels.update_filters(
                self.filter_state, step, vectors, trained_count, *gradient
            )
            return parts
        products_grad = np.zeros((len(vectors), sum(arch.regions) * arch.filters), vectors.dtype)
        kernels.scatter_gradient(
            products_grad.reshape(-1, sum(arch.regions), arch.filters), *gradient
        )
        if arch.one_hot:
            return products_grad[None]
        vectors_grad: ndarray = kernels.matmul(
            products_grad[:trained_count], self.network.kernel_rows
        )
        rows_grad = kernels.matmul(products_grad.T, vectors)  # (K·F, D)
        kernels.update_rows(self.filter_state, step, np.arange(len(rows_grad)), rows_grad[None])
        return vectors_grad[None]


def compute_cross_entropy(
    logits: ndarray, targets: ndarray, weights: ndarray
) -> tuple[float, ndarray]:
    """Return the weighted sum of the rows' losses, and its gradient by the logits."""
    shifted, rows = logits - logits.max(1, keepdims=True), np.arange(len(logits))
    gradient = np.exp(shifted)
    totals = gradient.sum(1)
    gradient /= totals[:, None]
    gradient[rows, targets] -= 1
    gradient *= weights[:, None]
    return float(((np.log(totals) - shifted[rows, targets]) * weights).sum()), gradient


def _create_optimizer_state(weights: ndarray) -> OptimizerState:
    moments = np.zeros((len(weights), 2, weights.shape[1]), weights.dtype)
    return OptimizerState(weights, moments, np.zeros(len(weights), np.int64))
