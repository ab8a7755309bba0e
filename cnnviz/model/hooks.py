"""Observing a module: the calls of its layers, its PyTorch operations, and its structure."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode


class LayerCall(NamedTuple):
    path: str
    layer: Any
    input: Any
    output: Any


@contextmanager
def capture_calls(module: nn.Module, layer_types: Any) -> Iterator[list[LayerCall]]:
    """Collect the calls of the layers of `layer_types`, in execution order."""
    calls: list[LayerCall] = []
    paths = {m: path for path, m in module.named_modules() if isinstance(m, layer_types)}

    def record(layer: nn.Module, args: tuple[Any, ...], kwargs: Any, output: Any) -> None:
        calls.append(LayerCall(paths[layer], layer, [*args, *kwargs.values()][0], output))

    with ExitStack() as hooks:
        for layer in paths:
            hooks.enter_context(layer.register_forward_hook(record, with_kwargs=True))
        yield calls


class OperationObserver(TorchFunctionMode):
    """Call `observe(function, args, kwargs, result)` after each PyTorch operation."""

    def __init__(self, observe: Callable[[Any, Any, Any, Any], object]) -> None:
        super().__init__()
        self.observe = observe

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        self.observe(func, args, kwargs or {}, result)
        return result


def _list_shapes(layer: nn.Module) -> list[Any]:
    return [w.shape for w in layer._parameters.values() if w is not None and not is_lazy(w)]


def get_structure_signature(module: nn.Module, with_settings: bool = True) -> list[Any]:
    """Return what decides a module's function, except its code and the values of its weights."""
    if not with_settings:  # which takes a tenth of the time
        return [
            (type(m), *m._forward_hooks, *m._forward_pre_hooks, *_list_shapes(m))
            for m in module.modules()
        ]
    weights = [(name, w.shape, bool(w._backward_hooks)) for name, w in module.named_parameters()]
    layers = [
        (type(layer), name, tuple(value) if isinstance(value, dict | set) else value)
        for layer in module.modules()
        for name, value in vars(layer).items()  # its settings, and the dicts of its hooks
        if name not in ("training", "initial_signature") and not isinstance(value, Tensor)
    ]
    return weights + layers
