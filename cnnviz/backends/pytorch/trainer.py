"""The training step, as any PyTorch program writes it. It trains every module, on any device."""

from collections.abc import Generator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot

from ...config import Recipe
from ...model.adapter import ModelAdapter
from ...model.devices import get_device, to_device
from ...model.spec import ModelSpec
from ...text.sentences import Sentences
from ..trainer import Batch, EpochMetrics, EpochOrder, State, Trainer, TrainingSet
from .backend import TorchBackend, to_tensors
from .optimizer import LazyOptimizer


class TorchTrainer(Trainer):
    """One model, whose own weights it updates."""

    def __init__(
        self, module: nn.Module, spec: ModelSpec, word_ids: np.ndarray, data: TrainingSet,
        recipe: Recipe,
    ) -> None:  # fmt: skip
        self.model, self.data, self.device = ModelAdapter(module, spec), data, get_device(module)
        self.optimizer = LazyOptimizer(module, spec, word_ids, recipe)

    def train_step(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Learn from one batch. Return its loss and its logits."""
        ids, lengths = to_tensors(batch.sentences, self.device)  # (N, L), (N,)

        logits = self.model(ids, lengths)  # (N, C)
        loss = self.compute_loss(logits, batch)
        loss.backward()  # how the loss changes with each weight
        self.optimizer.step(batch.sentences.ids)  # the layers, and the vectors of these words only
        self.optimizer.zero_grad()  # or else the next batch's gradients are added to these
        return loss.detach(), logits.detach()

    def compute_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The mean cross-entropy. With imbalanced classes, a rare class's rows weigh more."""
        targets = to_device(batch.targets, self.device)  # (N,)
        if self.model.spec.has_independent_classes:
            expected = one_hot(targets, logits.shape[1]).to(logits.dtype)
            losses = binary_cross_entropy_with_logits(logits, expected, reduction="none").sum(1)
        else:
            losses = cross_entropy(logits, targets, reduction="none")  # (N,)
        weights = batch.loss_weights.astype("f8" if logits.dtype == torch.float64 else "f4")
        return (losses * to_device(weights, self.device)).sum()

    def train_epoch(
        self, orders: dict[int, EpochOrder]
    ) -> Generator[int, None, dict[int, EpochMetrics]]:
        results = []  # read once an epoch, since reading a number makes the CPU wait for a GPU
        try:
            self.model.train()  # dropout on
            with self.optimizer.use_sparse_gradients():
                for batch in self.data.iter_batches(orders[0]):
                    results.append(self.train_step(batch))
                    yield 1
        finally:
            self.model.eval()  # dropout off
            self.optimizer.zero_grad()
        losses, logits = zip(*results, strict=True)
        is_correct = torch.cat(logits).argmax(1).cpu().numpy() == self.data.targets[orders[0].rows]
        return {0: EpochMetrics(torch.stack(losses).mean().item(), float(is_correct.mean()))}

    def compute_logits(self, sentences: dict[int, Sentences]) -> dict[int, np.ndarray]:
        return {0: TorchBackend(self.model.module, self.model.spec).compute_logits(sentences[0])}

    def get_state(self, index: int) -> State:
        return {name: tensor.clone() for name, tensor in self.model.module.state_dict().items()}

    def set_state(self, index: int, state: State) -> None:
        self.model.module.load_state_dict(state)
