"""Find a module's parameters, and those that backpropagation would reach."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from .containers import iter_leaves
from .module_state import get_containers, get_layer_names
from .operations import ParameterInfo


def collect_parameters(module: nn.Module) -> dict[int, ParameterInfo]:
    """Describe every parameter by its `id`, including those that `module.parameters()` omits."""
    registered = {id(weight) for weight in module.parameters()}
    parameters: dict[int, ParameterInfo] = {}
    for layer, name in get_layer_names(module).items():
        is_torch_layer = type(layer).__module__.startswith("torch.") and bool(name)
        for key, value in [*layer._parameters.items(), *get_containers(layer).items()]:
            for weight in iter_leaves(value, nn.Parameter):
                owner = name if is_torch_layer else f"{name}.{key}".lstrip(".")
                info = ParameterInfo(owner, weight.requires_grad, id(weight) not in registered)
                parameters.setdefault(id(weight), info)
    return parameters


def find_optional_layers(module: nn.Module) -> frozenset[str]:
    """Name the embeddings, ModuleDict entries and templates of cloned blocks.

    Valid models often build these for another configuration, and never call them.
    """
    layers, names = dict(module.named_modules()), set()
    block_types = {type(x[0]) for x in layers.values() if isinstance(x, nn.ModuleList) and len(x)}
    for name, layer in layers.items():
        is_block = type(layer) in block_types and list(layer.children())
        if is_block or isinstance(layer, nn.Embedding | nn.ModuleDict):
            names |= {nested_name for nested_name, _ in layer.named_modules(prefix=name)}
    return frozenset(names)


def find_autograd_leaves(outputs: Iterable[Tensor]) -> set[int]:
    """Return the `id` of each tensor whose gradient `backward` would compute."""
    nodes: list[Any] = [output.grad_fn for output in outputs if output.grad_fn]
    visited = set(nodes)
    for node in nodes:
        parents = {parent for parent, _ in node.next_functions if parent} - visited
        visited |= parents
        nodes += parents
    return {id(node.variable) for node in nodes if hasattr(node, "variable")}
