"""`StackedTrainer`: S models in each step, with no wait for the device and no copy to it."""

from collections.abc import Generator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...config import Architecture, Recipe
from ...interrupts import defer_interrupts
from ...model.devices import to_array, to_device
from ...text.sentences import Sentences
from ..pytorch.optimizer import OptimizerState
from ..trainer import EpochMetrics, EpochOrder, State, Trainer, TrainingSet
from .batches import Batches, DeviceSentences, round_up, split_into_steps
from .dropout import InputDropout, draw_masks
from .graphs import StepRunner
from .kernels import TorchKernels
from .network import Layers, StackedNetwork

# Steps whose batches and dropout masks are prepared together. Input dropout has far larger masks.
BLOCK_STEPS, INPUT_DROPOUT_BLOCK_STEPS = 256, 16
EVALUATION_ROWS = 4096  # in a batch, over all the models


class StackedTrainer(Trainer):
    """The models' epochs must have the same number of batches, of the same size."""

    def __init__(
        self, arch: Architecture, states: list[State], data: list[TrainingSet],
        recipes: list[Recipe], kernel_type: type[TorchKernels],
    ) -> None:  # fmt: skip
        self.arch, self.data, self.recipe = arch, data, recipes[0]
        self.network = StackedNetwork(arch, states)
        self.device = device = self.network.layers.biases.device
        self.kernels, self.runner = kernel_type(arch, device), StepRunner(device)
        self.sentences = DeviceSentences(arch, {i: d.sentences for i, d in enumerate(data)}, device)
        # A generator for each model, so that its random draws do not depend on the stack.
        generator_device = device if device.type == "cuda" else "cpu"
        self.generators = [
            torch.Generator(generator_device).manual_seed(r.seed + 1) for r in recipes
        ]
        self.layer_states = [*map(OptimizerState.from_weight, self.network.layers)]
        self.embedding_state = None
        if arch.one_hot or not self.recipe.static:
            self.embedding_state = OptimizerState.from_weight(self.network.embeddings[0])
        self.cursor = torch.zeros(1, dtype=torch.long, device=device)  # the step, in its block
        self.inputs: list[Tensor] = []  # each (steps, S, ...)
        self.logits = torch.empty(0)

    def run_step(self) -> None:
        """Train each model on the batch at `cursor`. Nothing here may read a tensor's values."""
        arch, kernels, layers = self.arch, self.kernels, self.network.layers
        *fields, targets, loss_weights, mask, input_mask = (
            tensor.index_select(0, self.cursor)[0] for tensor in self.inputs
        )
        batch = Batches(*fields)
        vectors = self.network.embed(batch.word_ids)  # (S, U, D)
        if arch.input_dropout:
            input_dropout = InputDropout(batch, input_mask, vectors, arch.input_dropout)
            batch, vectors = input_dropout.batch, input_dropout.vectors  # (S, 1 + T, D)
        products = vectors if arch.one_hot else kernels.multiply(vectors, layers.kernel_rows.mT)
        maxima, argmax = kernels.find_maxima(products, batch)  # each (S, N, B, F)

        # Autograd covers the activation and the output layer.
        leaves = [tensor.detach().requires_grad_() for tensor in (maxima, *layers[1:])]
        with torch.enable_grad():
            head = Layers(layers.kernel_rows, *leaves[1:])
            logits = head.classify(arch, leaves[0], mask if arch.dropout else None)  # (S, N, C)
            losses = cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
        maxima_grad, *gradients = torch.autograd.grad(losses, leaves, loss_weights.flatten())
        self.logits.index_copy_(0, self.cursor, logits.detach()[None])

        products_grad = kernels.scatter_gradient(maxima_grad, argmax, batch, vectors.shape[1])
        if self.embedding_state:
            vectors_grad = products_grad
            if not arch.one_hot:
                vectors_grad = kernels.multiply(products_grad, layers.kernel_rows)  # (S, U, D)
            if arch.input_dropout:
                vectors_grad = input_dropout.backward(vectors_grad)
            rows, gradient = batch.word_ids.flatten(), vectors_grad.flatten(0, 1)
            kernels.update(
                self.recipe, self.network.embeddings[0], self.embedding_state, gradient, rows
            )
        rows_grad = None if arch.one_hot else kernels.multiply(products_grad.mT, vectors)
        for weight, state, grad in zip(
            layers, self.layer_states, [rows_grad, *gradients], strict=True
        ):
            if grad is not None:
                kernels.update(self.recipe, weight, state, grad)
        if self.recipe.norm:
            layers.output_weight.flatten(0, 1).renorm_(p=2, dim=0, maxnorm=self.recipe.norm)
        self.cursor += 1

    def train_epoch(
        self, orders: dict[int, EpochOrder]
    ) -> Generator[int, None, dict[int, EpochMetrics]]:
        self._keep_models(list(orders))
        offsets, sentences = next(iter(orders.values())).offsets, self.sentences
        shape = len(offsets) - 1, max(int(order.offsets[1]) for order in orders.values())
        rows = {i: order.rows for i, order in orders.items()}
        targets = [self.data[i].targets[order.rows] for i, order in orders.items()]
        weights = [self.data[i].get_loss_weights(order) for i, order in orders.items()]
        if dropped := {i: order.sentences for i, order in orders.items() if order.sentences}:
            sentences = DeviceSentences(self.arch, dropped, self.device)
            rows = {i: np.arange(len(part)) for i, part in dropped.items()}
        rows = {i: split_into_steps(values, *shape, -1) for i, values in rows.items()}
        all_targets, all_weights = (
            to_device(np.stack([split_into_steps(v, *shape, 0) for v in column], 1), self.device)
            for column in (targets, weights)
        )  # each (steps, S, N)

        block_size = INPUT_DROPOUT_BLOCK_STEPS if self.arch.input_dropout else BLOCK_STEPS
        results = []
        for start in range(0, shape[0], block_size):
            block = slice(start, start + block_size)
            block_rows = {i: values[block] for i, values in rows.items()}
            batches = self._gather(sentences, block_rows)
            masks = draw_masks(self.arch, sentences, block_rows, self.generators)
            self._load_inputs([*batches, all_targets[block], all_weights[block], *masks])
            for _ in range(step_count := len(batches.starts)):
                with defer_interrupts():  # an unfinished capture would leave the stream unusable
                    self.runner.run(self.run_step)
            results.append(self.logits[:step_count].clone())
            yield step_count

        logits = torch.cat(results)  # (steps, S, N, C)
        losses = -logits.log_softmax(3).gather(3, all_targets[..., None])[..., 0] * all_weights
        is_correct = (logits.argmax(3) == all_targets) & (all_weights > 0)
        totals = torch.stack([losses.sum((0, 2)), is_correct.sum((0, 2))], dim=1).tolist()
        return {
            i: EpochMetrics(loss / shape[0], correct_count / len(order.rows))
            for (i, order), (loss, correct_count) in zip(orders.items(), totals, strict=True)
        }

    def compute_logits(self, sentences: dict[int, Sentences]) -> dict[int, np.ndarray]:
        network, row_count = self.network, max(map(len, sentences.values()))
        layers = network.layers.select(self._get_slots(list(sentences)))
        batch_size = min(max(EVALUATION_ROWS // len(sentences), 1), row_count)
        shape = -(-row_count // batch_size), batch_size
        rows = {
            i: split_into_steps(np.arange(len(part)), *shape, -1) for i, part in sentences.items()
        }
        results = []
        batches = self._gather(DeviceSentences(self.arch, sentences, self.device), rows)
        for fields in zip(*batches, strict=True):
            batch = Batches(*fields)
            vectors = network.embed(batch.word_ids)
            products = vectors if self.arch.one_hot else vectors @ layers.kernel_rows.mT  # no TF32
            results.append(layers.classify(self.arch, self.kernels.find_maxima(products, batch)[0]))
        logits = to_array(torch.cat(results, dim=1))  # (S, rows, C)
        return {i: logits[slot, : len(part)] for slot, (i, part) in enumerate(sentences.items())}

    def get_state(self, index: int) -> State:
        return {name: view.clone() for name, view in self.network.get_state(index).items()}

    def set_state(self, index: int, state: State) -> None:
        for name, view in self.network.get_state(index).items():
            view.copy_(state[name])

    def _gather(self, sentences: DeviceSentences, rows: dict[int, np.ndarray]) -> Batches:
        """Return batches whose word ids are rows of the joined embeddings."""
        batches = sentences.gather(rows)
        offsets = to_device(np.array([[self.network.offsets[i]] for i in rows]), self.device)
        return batches._replace(word_ids=batches.word_ids + offsets * (batches.word_ids > 0))

    def _load_inputs(self, inputs: list[Tensor]) -> None:
        """Copy a block into the buffers that the graph reads, and enlarge them if needed."""
        has_room = bool(self.inputs) and all(
            new.shape[1] == old.shape[1] and all(np.less_equal(new.shape, old.shape))
            for new, old in zip(inputs, self.inputs, strict=True)
        )
        if not has_room:
            shapes = [list(tensor.shape) for tensor in inputs]
            for shape in shapes[:2]:
                shape[2] = round_up(shape[2] * 21 // 20)  # room for the next epochs' U and T
            shapes[-1][2] = shapes[1][2] if self.arch.input_dropout else 1
            self.inputs = [t.new_empty(shape) for t, shape in zip(inputs, shapes, strict=True)]
            self.logits = self.network.layers.biases.new_empty(*inputs[2].shape, self.arch.classes)
            self.runner.invalidate()
        for buffer, values in zip(self.inputs, inputs, strict=True):
            buffer.zero_()[tuple(map(slice, values.shape))] = values
        self.cursor.zero_()

    def _keep_models(self, indices: list[int]) -> None:
        """Drop the models that have stopped, so that they cost nothing more."""
        if indices != self.network.indices:
            slots = self._get_slots(indices)
            self.network.layers, self.network.indices = self.network.layers.select(slots), indices
            self.layer_states = [
                state._replace(first_moment=state[0][slots], second_moment=state[1][slots])
                for state in self.layer_states
            ]

    def _get_slots(self, indices: list[int]) -> Tensor:
        return to_device(np.array([*map(self.network.indices.index, indices)]), self.device)
