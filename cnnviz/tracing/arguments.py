"""Validate the arguments of `trace`, and convert them to a ModuleCall."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import CnnvizError
from .recording.calls import ModuleCall
from .recording.limits import check_limit
from .recording.module_state import get_layer_names

INPUT_HINT = "Give word ids of shape (N, L), such as torch.randint(1, 20, (2, 7)), or just (2, 7)."


def build_call(module: nn.Module, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> ModuleCall:
    """Describe `module(*inputs, **keywords)`. Raise CnnvizError if it cannot be traced."""
    if not isinstance(module, nn.Module):
        label = f"the class {module.__name__}" if isinstance(module, type) else repr(module)[:40]
        raise CnnvizError(
            f"Cannot trace {label}. Give an instance of nn.Module, as in trace(MyModel(), ids); "
            "a trained classifier keeps its module in clf.model."
        )
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in get_layer_names(module)):
        raise CnnvizError("TorchScript hides its operations. Trace the model before scripting it.")
    signature = inspect.signature(module.forward)
    if not inputs and "ids" in keywords and "ids" not in signature.parameters:
        inputs = (keywords.pop("ids"),)
    try:
        inputs = (*(_convert_first_input(module, first) for first in inputs[:1]), *inputs[1:])
        call = ModuleCall.from_arguments(signature.bind(*inputs, **keywords))
    except TypeError as error:
        raise CnnvizError(
            f"The inputs do not match `forward{signature}`: {error}. "
            f"Pass the arguments that you call the model with. {INPUT_HINT}"
        ) from error
    except (ValueError, RuntimeError) as error:
        raise CnnvizError(f"The ids are not a numeric array ({error}). {INPUT_HINT}") from error
    if call is None:
        raise CnnvizError(f"The input is not a numeric array, and contains none. {INPUT_HINT}")
    words = call.primary.value
    if not words.numel() or (words.dim() < 2 and len(call.inputs) == 1):
        hint = " For one sentence, use ids.unsqueeze(0)." if words.dim() == 1 else ""
        raise CnnvizError(f"The ids have shape {tuple(words.shape)}. {INPUT_HINT}{hint}")
    return call


def _convert_first_input(module: nn.Module, value: Any) -> Any:
    """Turn a shape into random ids, and nested lists or an array into a tensor."""
    if isinstance(value, tuple) and len(value) > 1 and all(type(size) is int for size in value):
        check_limit("element count of the ids", int(np.prod(value, dtype=float)))
        vocabulary_sizes = [
            layer.num_embeddings
            for layer in get_layer_names(module)
            if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and layer.num_embeddings > 2
        ]
        generator = torch.Generator().manual_seed(0)
        return torch.randint(2, min(vocabulary_sizes, default=3), value, generator=generator)
    is_nested = isinstance(value, list | tuple) and all(isinstance(x, list | tuple) for x in value)
    is_numeric = is_nested and all(type(x) in (int, float, list) for row in value for x in row)
    value = torch.as_tensor(value) if is_numeric or isinstance(value, np.ndarray) else value
    if isinstance(value, Tensor):
        check_limit("element count of the ids", value.numel())
        if value.is_meta:
            raise CnnvizError(f"The ids are on the meta device, and have no values. {INPUT_HINT}")
    return value


def list_device_placements(call: ModuleCall, module: nn.Module) -> list[ModuleCall]:
    """List ways to move `call` to `module`'s device. The first keeps lengths on the CPU."""
    device = next((weight.device for weight in module.parameters()), None)
    if device in (None, call.primary.value.device):
        return [call]

    def move_inputs(min_rank: int) -> ModuleCall:
        moved = [call.primary, *(x for x in call.tensor_inputs if x.value.dim() >= min_rank)]
        return call.map_inputs(lambda item: replace(item, device=device) if item in moved else item)

    return [move_inputs(2), move_inputs(0)]
