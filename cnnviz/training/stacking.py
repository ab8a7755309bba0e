"""Dividing many fits of one architecture into stacks that fit in a GPU's memory."""

import gc
import math
from collections import defaultdict
from collections.abc import Callable, Iterator

import torch

from ..config import Architecture
from ..dimensions.formulas import count_parameters
from ..model.devices import select_device
from .batches import get_epoch_shape
from .fit import Fit, run_fits

MAX_STACK_SIZE = 128  # a larger stack is no faster for each fit
BYTES_PER_PARAMETER = 32  # eight float32 copies: the module, the stack, the optimizer, checkpoints


def run_in_stacks[Key](factories: dict[Key, Callable[[], Fit]]) -> Iterator[tuple[Key, Fit]]:
    """Yield each fit as it finishes. They differ only in seed and rows, and `can_stack` holds."""
    groups: dict[tuple[int, int], dict[Key, Fit]] = defaultdict(dict)
    stack_size = 0
    for key, create_fit in factories.items():
        fit = create_fit()
        if not stack_size:
            stack_size = math.ceil(
                len(factories) / math.ceil(len(factories) / _estimate_stack_size(fit))
            )
        shape = get_epoch_shape(len(fit.plan.rows), fit.plan.recipe)  # a stack shares its steps
        groups[shape][key] = fit
        if len(groups[shape]) >= stack_size:
            yield from _run_stack(groups.pop(shape))
    while groups:
        yield from _run_stack(groups.popitem()[1])


def _run_stack[Key](pending: dict[Key, Fit]) -> Iterator[tuple[Key, Fit]]:
    """If memory runs out, start the unfinished fits again in stacks of half the size."""
    size = len(pending)
    while keys := list(pending)[:size]:
        try:
            for fit in run_fits([Fit(pending[key].arch, pending[key].plan) for key in keys]):
                yield keys[fit.index], fit
                del pending[keys[fit.index]]
        except torch.OutOfMemoryError:
            if len(keys) == 1:
                raise
            size = len(keys) // 2
        else:
            continue
        gc.collect()  # the failed stack's tensors are in reference cycles with its traceback


def _estimate_stack_size(fit: Fit) -> int:
    device = select_device(fit.plan.recipe.device)
    if device.type != "cuda" or not isinstance(fit.arch, Architecture):
        return MAX_STACK_SIZE
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    fit_bytes = BYTES_PER_PARAMETER * count_parameters(fit.plan.size_architecture(fit.arch))
    return min(max((torch.cuda.mem_get_info(device)[0] + cached) // fit_bytes, 1), MAX_STACK_SIZE)
