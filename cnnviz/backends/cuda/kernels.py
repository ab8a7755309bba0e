"""The step's large operations, from PyTorch's own kernels. They run on any device."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ...config import Architecture, Recipe
from ..pytorch.optimizer import OptimizerState, apply_optimizer, update_rows
from .batches import Batches


class TorchKernels:
    def __init__(self, arch: Architecture, device: torch.device) -> None:
        self.arch, regions = arch, arch.regions
        first_rows = [sum(regions[:branch]) for branch in range(len(regions))]
        branches = [branch for branch, region in enumerate(regions) for _ in range(region)]
        shifts = [row * arch.dilation for region in regions for row in range(region)]
        self.regions, self.first_rows, self.row_branches, self.row_shifts = (
            torch.tensor(values).to(device) for values in (regions, first_rows, branches, shifts)
        )  # (B,), (B,), and for each kernel row its branch and its offset in the window, each (K,)

    def multiply(self, left: Tensor, right: Tensor) -> Tensor:
        return left @ right

    def find_maxima(self, products: Tensor, batch: Batches) -> tuple[Tensor, Tensor]:
        """From products (S, U, K·F), return each map's maximum and its position, (S, N, B, F)."""
        (model_count, token_count), device = batch.word_indices.shape, products.device
        positions, row_count = torch.arange(token_count, device=device), len(self.row_shifts)
        words = batch.word_indices[
            :, (positions[:, None] + self.row_shifts).clamp(max=token_count - 1)
        ]
        words += torch.arange(model_count, device=device).view(-1, 1, 1) * products.shape[1]
        rows = words * row_count + torch.arange(row_count, device=device)  # (S, T, K)
        bags = torch.arange(0, rows.numel(), row_count, device=device)[:, None] + self.first_rows
        table = products.view(-1, self.arch.filters)
        sums = embedding_bag(rows.flatten(), table, bags.flatten(), mode="sum")
        sums = sums.view(model_count, token_count, -1, self.arch.filters)  # (S, T, B, F)

        # A window belongs to the sentence in which it starts, or else to an extra row N.
        owners = torch.searchsorted(batch.starts, positions.repeat(model_count, 1), right=True) - 1
        distances = (positions - batch.starts.gather(1, owners))[..., None]  # (S, T, 1)
        owners = owners[..., None].expand(sums.shape[:3])
        is_valid = distances < batch.window_counts.gather(1, owners) * self.arch.stride
        is_valid &= distances % self.arch.stride == 0
        owners = owners.where(is_valid, batch.starts.shape[1])[..., None].expand_as(sums)
        maxima = sums.new_zeros(model_count, batch.starts.shape[1] + 1, *sums.shape[2:])
        maxima.scatter_reduce_(1, owners, sums, "amax", include_self=False)
        candidates = (
            positions.int().view(-1, 1, 1).where(sums >= maxima.gather(1, owners), token_count)
        )
        argmax = torch.zeros_like(maxima, dtype=torch.int32)
        argmax.scatter_reduce_(1, owners, candidates, "amin", include_self=False)
        return maxima[:, :-1], argmax[:, :-1]

    def scatter_gradient(
        self, maxima_grad: Tensor, argmax: Tensor, batch: Batches, word_count: int
    ) -> Tensor:
        """From the maxima's gradient, (S, N, B, F), return that of the products, (S, U, K·F)."""
        positions = argmax[:, :, self.row_branches] + self.row_shifts[:, None]  # (S, N, K, F)
        positions = positions.clamp(max=batch.word_indices.shape[1] - 1)  # a nan has no argmax
        words = batch.word_indices.gather(1, positions.flatten(1)).view(*positions.shape[:2], -1)
        # Atomic additions come in any order. In float64, these few float32 terms sum exactly.
        values = maxima_grad[:, :, self.row_branches].flatten(2).double()
        total = values.new_zeros(len(values), word_count, values.shape[2])
        return total.scatter_add_(1, words, values * (words > 0)).to(maxima_grad.dtype)

    def update(
        self, recipe: Recipe, weight: Tensor, state: OptimizerState, gradient: Tensor,
        rows: Tensor | None = None,
    ) -> None:  # fmt: skip
        """Apply one optimizer step to `rows` of `weight`, or to all of it."""
        if rows is None:
            apply_optimizer(recipe, [weight], [gradient], *([tensor] for tensor in state[:3]))
        else:
            update_rows(recipe, weight, state, rows, gradient)
