"""Run a user's module without changing its state."""

import copy
import random
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .containers import iter_leaves

CONTAINER_TYPES = (dict, OrderedDict, defaultdict, list, set, tuple)
RNG_TYPES = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)
MAX_CONTAINER_LENGTH = 5_000  # a longer container is data, such as a vocabulary, and is not copied
LARGE_PARAMETER_ELEMENTS = 1_000_000


@contextmanager
def preserve_module_state(
    module: nn.Module, *, clone_large_parameters: bool
) -> Iterator[list[nn.Module]]:
    """Run `module` on cloned tensors with seeded RNGs, and restore its state on exit.

    Yields all its layers. `copy.deepcopy` is no alternative: it fails on a module that stores an
    activation, and the copy's lambdas would still call the original.
    """
    layers = list(get_layer_names(module))
    classes = [type(layer) for layer in layers]  # a lazy layer changes class on its first call
    containers: list[Any] = [vars(layer) for layer in layers]
    for layer in layers:
        containers += [x for x in get_containers(layer).values() if type(x) is not tuple]
    snapshots = [copy.copy(container) for container in containers]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        clones: dict[int, Any] = {}  # by id, so that tied weights stay tied
        for container in containers:
            _clone_contents(container, clones, clone_large_parameters)
        with _fork_torch_rngs(module):
            random.seed(0)
            np.random.seed(0)
            yield layers
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for container, snapshot in zip(containers, snapshots, strict=True):
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(snapshot)
        for layer, layer_class in zip(layers, classes, strict=True):
            layer.__class__ = layer_class


@contextmanager
def _fork_torch_rngs(module: nn.Module) -> Iterator[None]:
    """Seed torch's generators temporarily, without initializing an unused GPU."""
    device_types = {weight.device.type for weight in module.parameters()} - {"cpu", "meta"}
    uses_cuda = torch.cuda.is_initialized()
    device_type = "cuda" if uses_cuda else next(iter(device_types), None)
    devices = range(torch.get_device_module(device_type).device_count() if device_type else 0)
    with torch.random.fork_rng(devices, device_type=device_type or "cuda"):
        (torch.manual_seed if device_type else torch.default_generator.manual_seed)(0)
        yield


def get_layer_names(module: nn.Module) -> dict[nn.Module, str]:
    """Name `module` and its layers, including those in plain containers that `modules()` omits."""
    names = {layer: name for name, layer in module.named_modules()}
    queue = list(names)
    for layer in queue:
        for key, container in get_containers(layer).items():
            for n, child in enumerate(iter_leaves(container, nn.Module)):
                nested = child.named_modules(prefix=f"{names[layer]}.{key}[{n}]".lstrip("."))
                discovered = {item: name for name, item in nested if item not in names}
                names |= discovered
                queue += discovered
    return names


def get_containers(layer: nn.Module) -> dict[str, Any]:
    """Return `layer`'s container attributes, including torch's dicts of parameters and hooks."""
    return {
        key: value
        for key, value in vars(layer).items()
        if type(value) in CONTAINER_TYPES and len(value) <= MAX_CONTAINER_LENGTH
    }


def _clone_contents(container: Any, clones: dict[int, Any], clone_large_parameters: bool) -> None:
    """Replace the tensors and RNGs in `container` with clones, in place."""
    if isinstance(container, set):
        return
    items = container.items() if isinstance(container, dict) else enumerate(container)
    for key, value in list(items):
        if id(value) not in clones:
            if nn.parameter.is_lazy(value):
                lazy_class: Any = type(value)
                clones[id(value)] = lazy_class(value.requires_grad, value.device, value.dtype)
            elif isinstance(value, RNG_TYPES):
                clones[id(value)] = copy.deepcopy(value)
            elif isinstance(value, nn.Parameter):
                if clone_large_parameters or value.numel() <= LARGE_PARAMETER_ELEMENTS:
                    clones[id(value)] = nn.Parameter(value.detach().clone(), value.requires_grad)
            elif isinstance(value, Tensor):
                clones[id(value)] = value.detach().clone()
        if id(value) in clones:
            container[key] = clones[id(value)]
