"""A module's computation for one sentence, in operations that can be exported for every L."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .adapter import ModelAdapter


class ExportableAdapter(ModelAdapter):
    """The ids (1, L) of one sentence and its length (1,), to logits (1, C)."""

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        with _RewriteOperations():
            return super().forward(ids, lengths)


class _RewriteOperations(TorchFunctionMode):
    """Replace the operations that PyTorch's exporter rejects, or specializes to one L."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        match getattr(func, "__name__", ""):
            case "numpy":  # as in lengths.numpy(), which is then packed
                return args[0]
            case "_pack_padded_sequence":  # one sentence has no padding to remove
                steps, _, batch_first = args
                return steps.squeeze(0 if batch_first else 1), torch.tensor([1])  # (L, D)
            case "_pad_packed_sequence":
                steps, _, batch_first, *_ = args
                return steps.unsqueeze(0 if batch_first else 1), torch.full((1,), steps.shape[0])
            case "lstm" | "gru" | "rnn_tanh" | "rnn_relu":
                return _run_recurrent_layers(func, *args)
            case "max_pool1d" | "avg_pool1d":
                return _pool_over_length(func, 1, *args, **kwargs)
            case "max_pool2d" | "avg_pool2d":
                return _pool_over_length(func, 2, *args, **kwargs)
        return func(*args, **kwargs)


def _pool_over_length(
    pool: Callable[..., Tensor],
    rank: int,
    maps: Tensor,
    kernel_size: Any,
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    """ONNX kernels are constant, so `max_pool1d(maps, maps.size(2))` becomes a reduction."""
    sizes = list(kernel_size) if isinstance(kernel_size, tuple | list) else [kernel_size] * rank
    reduce = torch.amax if pool.__name__.startswith("max") else torch.mean
    for axis in range(-len(sizes), 0):
        if isinstance(sizes[axis], torch.SymInt):
            maps, sizes[axis] = reduce(maps, axis, keepdim=True), 1
    return pool(maps, sizes, *args, **kwargs)


def _run_recurrent_layers(function: Any, steps: Tensor, *args: Any) -> Any:
    """Run a packed sentence, (L, D), as a batch of one."""
    if steps.ndim == 2:
        _, *settings = args  # without the batch sizes
        outputs, *states = _run_recurrent_layers(function, steps.unsqueeze(1), *settings, False)
        return outputs.squeeze(1), *states
    if function.__name__ in ("lstm", "gru"):
        return function(steps, *args)
    return _emit_rnn_nodes(function.__name__.removeprefix("rnn_").title(), steps, *args)


def _emit_rnn_nodes(
    activation: str, steps: Tensor, initial_states: Tensor, parameters: list[Tensor],
    has_biases: bool, layer_count: int, dropout: float, is_training: bool, is_bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The exporter unrolls an nn.RNN over one L, although ONNX has an operator for it."""
    steps = steps.transpose(0, 1) if batch_first else steps  # (L, N, D)
    direction_count, group_size = 1 + is_bidirectional, 4 if has_biases else 2
    attributes: dict[str, Any] = {
        "hidden_size": initial_states.shape[2],
        "direction": "bidirectional" if is_bidirectional else "forward",
        "activations": [activation] * direction_count,
    }
    final_states, layer_size = [], direction_count * group_size
    for layer, state in enumerate(initial_states.chunk(layer_count)):  # (directions, N, H)
        layer_parameters = parameters[layer * layer_size : (layer + 1) * layer_size]
        input_weight, hidden_weight, *biases = (
            torch.stack(layer_parameters[index::group_size]) for index in range(group_size)
        )
        bias = torch.cat(biases, dim=1) if has_biases else None
        outputs, final_state = torch.onnx.ops.symbolic_multi_out(
            "RNN",
            [steps, input_weight, hidden_weight, bias, None, state],
            attributes,
            dtypes=[steps.dtype] * 2,
            shapes=[(steps.shape[0], *state.shape), state.shape],
        )
        steps = outputs.transpose(1, 2).flatten(2)  # (L, N, directions × H)
        final_states.append(final_state)
    return steps.transpose(0, 1) if batch_first else steps, torch.cat(final_states)
