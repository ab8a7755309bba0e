"""Describe a fix both as a recommendation and as an executable edit. fixes.py runs it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from ...dimensions.flow import Problem
from ..recording.limits import check_limit
from ..recording.operations import Op, Patch
from ..recording.run import Run

TensorMethod = tuple[str, tuple[int, ...]]  # a name and arguments, such as ("unsqueeze", (1,))


@dataclass(frozen=True)
class Fix:
    """A recommendation, and the same change in executable form."""

    text: str
    edit_layer: Callable[[Any], None] | None = None  # modifies a torch.nn layer in place
    input_methods: tuple[TensorMethod, ...] = ()  # applied in order to that layer's input
    # Given that layer and another, such as a parallel branch: whether to edit both.
    has_same_bug: Callable[[Any, Any], bool] | None = None
    patch: Patch | None = None  # replaces a call in `forward`


@dataclass(frozen=True, kw_only=True)
class ProblemWithFixes(Problem):
    """A problem whose `message` includes the text of `fixes[0]`, which has not been run yet."""

    run: Run = field(compare=False, repr=False)
    op: Op
    fixes: tuple[Fix, ...]


def attach_fixes(problem: Problem, run: Run, op: Op, *fixes: Fix) -> Problem:
    """Add candidate `fixes` for `op`. They are run only if `problem` is reported in the end."""
    if not fixes:
        return problem
    problem = problem.extend_message(suffix=f" {fixes[0].text}")
    return ProblemWithFixes(**vars(problem), run=run, op=op, fixes=fixes)


def make_call_fix(op: Op, text: str, replacement: Callable[..., Any]) -> Fix:
    """Replace the calls on the line of `op` that have its name and argument shapes."""

    def get_call_key(call: Op) -> tuple[Any, ...]:
        return call.location.line, [tensor.shape for tensor in call.tensors]

    return Fix(
        text, patch=Patch(op.name, lambda call: get_call_key(call) == get_call_key(op), replacement)
    )


def make_global_pool_fix(run: Run, pool: Op, dim: int, text: str, method: str = "amax") -> Fix:
    """Replace `pool` and its parallel branches by a reduction, whose code fills `{}` in `text`."""
    local_pools = {
        op.location
        for op in run.ops
        if op.name == pool.name and op is not pool and has_later_window(run, op)
    }
    patch = Patch(
        pool.name,
        lambda call: call.location not in local_pools,
        lambda _, x: getattr(x, method)(dim=dim, keepdim=True),
    )
    return Fix(text.format(f"`x.{method}(dim={dim}, keepdim=True)`"), patch=patch)


def has_later_window(run: Run, op: Op) -> bool:
    """Whether a convolution or a pool with a kernel depends on `op`."""
    return any(run.ops[n].windows for n in run.find_descendants(op.index) - {op.index})


def call_methods(x: Tensor, methods: tuple[TensorMethod, ...]) -> Tensor:
    for name, arguments in methods:
        x = getattr(x, name)(*arguments)
    return x


def format_methods(methods: tuple[TensorMethod, ...]) -> str:
    return "".join(f".{name}({', '.join(map(str, arguments))})" for name, arguments in methods)


def make_argument_fix(op: Op, **arguments: Any) -> Fix:
    """Rebuild the layer that called `op`, with these constructor `arguments` changed."""
    text = op.format_fix(", ".join(f"{name}={value}" for name, value in arguments.items()))
    return Fix(
        text,
        lambda layer: rebuild_layer(layer, type(layer), arguments, inherit=True),
        has_same_bug=lambda layer, other: (
            type(layer) is type(other)
            and all(getattr(layer, name) == getattr(other, name) for name in arguments)
        ),
    )


def make_input_fix(*methods: TensorMethod) -> Fix:
    """Call these tensor `methods` on the layer's input."""
    return Fix(
        f"Add `{format_methods(methods)}` before it." if methods else "", input_methods=methods
    )


def combine_fixes(input_fix: Fix, layer_fix: Fix) -> Fix:
    text = f"{input_fix.text} {layer_fix.text}".strip()
    return replace(layer_fix, text=text, input_methods=input_fix.input_methods)


def rebuild_layer(
    layer: Any, layer_class: Any, arguments: dict[str, Any], *, inherit: bool = False
) -> None:
    """Turn `layer` into `layer_class(**arguments)`. `inherit` keeps its other arguments."""
    if inherit:
        signature = inspect.signature(nn.RNNBase if isinstance(layer, nn.RNNBase) else layer_class)
        names = signature.parameters.keys() & vars(layer).keys() - {"mode", "bias"}
        # nn.GRU rejects `proj_size`, even with its default of 0.
        inherited = {name: vars(layer)[name] for name in names}
        arguments = {k: v for k, v in inherited.items() if (k, v) != ("proj_size", 0)} | arguments
    with torch.device("meta"):
        size = sum(weight.numel() for weight in layer_class(**arguments).parameters())
    check_limit("parameter count of the rebuilt layer", size)
    rebuilt = layer_class(**arguments)
    if (weight := next(layer.parameters(), None)) is not None:
        rebuilt.to(weight.device, weight.dtype)
    layer.__class__ = layer_class
    vars(layer).update(vars(rebuilt))
