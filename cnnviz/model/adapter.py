"""`ModelAdapter`: the only code that knows how a user's module is called, and what it returns."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting

from .spec import ModelSpec


class ModelAdapter(nn.Module):
    """Ids (N, L) and their lengths (N,), on the CPU, to logits (N, C)."""

    def __init__(self, module: nn.Module, spec: ModelSpec) -> None:
        super().__init__()
        self.module, self.spec, self.training = module, spec, module.training

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        scores = self.compute_scores(ids, lengths)  # (N, C) or (N, 1)
        epsilon = torch.finfo(scores.dtype).eps
        # Invert the activation. The clamps keep a probability of exactly 0 or 1 finite.
        if self.spec.output_activation == "softmax":
            scores = scores.clamp(min=epsilon**4).log()
        elif self.spec.output_activation == "sigmoid":  # z = log p − log(1 − p)
            scores = scores.clamp(min=epsilon**4).log() - (1 - scores).clamp(min=epsilon / 2).log()
        if self.spec.has_single_output:  # softmax(0, z) is (1 − sigmoid(z), sigmoid(z))
            scores = torch.cat([torch.zeros_like(scores), scores], dim=1)
        return scores

    def compute_scores(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Return the module's own numbers, with a row for each sentence."""
        if ids.shape[0] < self.spec.min_batch_size:
            return self.compute_scores(ids.repeat(2, 1), lengths.repeat(2))[:1]
        takes_lengths = any("lengths" in kind for kind in self.spec.input_kinds)
        if takes_lengths and not is_exporting() and (lengths.diff() > 0).any():
            order = lengths.argsort(descending=True, stable=True)  # as packing requires
            scores = self.compute_scores(ids[_copy_to(order, ids)], lengths[order])
            return scores[_copy_to(order.argsort(), ids)]
        first_input, other_inputs = self.build_inputs(ids, lengths)
        scores = get_scores(self.module(first_input, **other_inputs), self.spec.output_key)
        return scores.unsqueeze(1) if scores.ndim == 1 else scores

    def build_inputs(self, ids: Tensor, lengths: Tensor) -> tuple[Any, dict[str, Any]]:
        other_inputs = {
            name: _build_input(kind, ids, lengths) for name, kind in self.spec.other_inputs
        }
        return _build_input(self.spec.first_input, ids, lengths), other_inputs


def get_scores(output: Any, key: str | int | None) -> Tensor:
    """Return the tensor under `key`: an index, a dict key, an attribute, or None for `output`."""
    if key is None:
        scores = output
    elif isinstance(key, int) or isinstance(output, Mapping):
        scores = output[key]
    else:
        scores = getattr(output, key)
    if not isinstance(scores, Tensor):
        raise TypeError(f"The module returned a {type(scores).__name__}, not a tensor.")
    return scores


def _build_input(kind: str, ids: Tensor, lengths: Tensor) -> Any:
    match kind:
        case "ids":
            return ids
        case "ids.T":
            return ids.T.contiguous()
        case "ids, lengths":
            return ids, lengths
        case "lengths":
            return lengths
        case "offsets":
            return _copy_to(lengths.cumsum(0) - lengths, ids)
        case "zeros":
            return torch.zeros_like(ids)
        case "batch_size":
            return ids.shape[0]
        case "none":
            return None
    mask = torch.arange(ids.shape[1], device=ids.device) < _copy_to(lengths, ids)[:, None]  # (N, L)
    match kind:
        case "ids.flat":
            return ids[mask]
        case "mask.long":
            return mask.long()
        case "mask.float":
            return mask.float()
        case "mask.T":
            return mask.T
        case "padding_mask":
            return ~mask
    return mask


def _copy_to(tensor: Tensor, destination: Tensor) -> Tensor:
    return tensor.to(destination.device, non_blocking=destination.is_cuda)
