"""Dropout for a stack. Each model has a generator, so its masks do not depend on the others."""

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from ...config import Architecture
from .batches import Batches, DeviceSentences


def draw_masks(
    arch: Architecture, sentences: DeviceSentences, rows: dict[int, np.ndarray],
    generators: list[Generator],
) -> list[Tensor]:  # fmt: skip
    """Return what dropout keeps of the features, (steps, S, N, B·F), and of the tokens' vectors."""
    step_count = len(next(iter(rows.values())))

    def draw(probability: float, heights: dict[int, np.ndarray], width: int) -> Tensor:
        if not probability:
            return torch.ones(
                step_count, len(rows), 1, 1, dtype=torch.bool, device=sentences.device
            )
        shape = step_count, len(rows), max(height.max() for height in heights.values()), width
        mask = torch.zeros(shape, dtype=torch.bool, device=sentences.device)
        for slot, (index, height) in enumerate(heights.items()):
            # The shape of a draw decides its numbers, so it must be the model's own.
            generator, size = generators[index], (step_count, height.max(), width)
            draws = torch.rand(size, generator=generator, device=generator.device)
            mask[:, slot, : size[1]] = (draws >= probability).to(sentences.device)
        return mask

    row_counts = {i: (own >= 0).sum(1) for i, own in rows.items()}
    token_counts = {i: sentences.get_sizes(i, own).sum(1) for i, own in rows.items()}
    return [
        draw(arch.dropout, row_counts, len(arch.regions) * arch.filters),
        draw(arch.input_dropout, token_counts, 1 if arch.one_hot else arch.dim),
    ]


class InputDropout:
    """Each occurrence of a word loses other numbers, so each token gets a vector of its own."""

    def __init__(self, batch: Batches, mask: Tensor, vectors: Tensor, probability: float) -> None:
        self.shape, indices = vectors.shape, batch.word_indices  # (S, U, D), (S, T)
        # Index 0 stays the zero vector.
        self.sources = pad(indices, (1, 0))[..., None].expand(-1, -1, vectors.shape[2])
        self.scale = pad(mask, (0, 0, 1, 0)).to(vectors.dtype) / (1 - probability)
        self.vectors = vectors.gather(1, self.sources) * self.scale
        positions = torch.arange(1, indices.shape[1] + 1, device=indices.device)
        self.batch = batch._replace(word_indices=positions * (indices > 0))

    def backward(self, gradient: Tensor) -> Tensor:
        """Sum each word's occurrences, in float64 so that their order does not matter."""
        total = gradient.new_zeros(self.shape, dtype=torch.float64)
        total.scatter_add_(1, self.sources, (gradient * self.scale).double())
        return total.to(gradient.dtype)
