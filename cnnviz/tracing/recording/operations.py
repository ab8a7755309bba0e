"""The record of one tensor operation: its arguments, its output and its source line."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ...dimensions.flow import Kind, Problem
from ...dimensions.window import Window
from .containers import iter_leaves, map_leaves

REDUCTIONS = ("max", "amax", "min", "amin", "mean", "sum", "logsumexp", "topk")


@dataclass(frozen=True)
class SourceLocation:
    line: int
    source: str = ""  # the text of that line
    module: str = ""  # the dotted name of the submodule that was running
    in_torch_layer: bool = False  # called by a torch.nn layer, not directly by that line
    in_temporary_layer: bool = False  # called by a layer that the model does not hold


@dataclass(frozen=True)
class ParameterInfo:
    layer: str
    trainable: bool = True
    unregistered: bool = False  # missing from `module.parameters()`, as in a plain list or dict
    created_at: SourceLocation | None = None  # set if it was created during the forward pass


@dataclass(frozen=True)
class TensorInfo:
    """The metadata that replaces a tensor among an operation's recorded arguments."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    producer: int | None = None  # the index of the Op that made it; None for weights and constants
    requires_grad: bool = False
    parameter: ParameterInfo | None = None


@dataclass(frozen=True, eq=False)
class Op:
    """One output tensor of one call. A call with several outputs gives several Ops."""

    index: int
    name: str
    location: SourceLocation
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    function: Any = None  # None for an input of the module
    shape: tuple[int, ...] = ()
    dtype: torch.dtype = torch.float32
    output_index: int = 0  # its position among the call's outputs
    parameter_count: int = 0  # counts only the parameters that no earlier Op used
    value: Tensor | None = None  # stored only if the Recorder has `store_value`
    requires_grad: bool = False

    @cached_property
    def tensors(self) -> list[TensorInfo]:
        """Its tensor arguments, in order."""
        return list(iter_leaves((self.args, self.kwargs), TensorInfo))

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        """The Ops whose values it reads. `x.new_zeros` and `view_as(x)` read only x's metadata."""
        is_factory = self.name.startswith("new_") or self.name.endswith("_like")
        read = self.tensors[: 0 if is_factory else 1 if self.name.endswith("_as") else None]
        return tuple(dict.fromkeys(info.producer for info in read if info.producer is not None))

    @property
    def label(self) -> str:
        """Its name in messages: the layer's name if a torch.nn layer called it."""
        layer = self.location.module if self.location.in_torch_layer else ""
        return f"`layer {layer}`" if layer[:1].isdigit() else f"`{layer or self.name}`"

    @property
    def spatial_rank(self) -> int:
        """The 1 of conv1d or the 2 of max_pool2d; 0 unless it is a convolution or a pool."""
        match = re.fullmatch(r"(conv|\w+_pool)(\d)d(_with_indices)?", self.name)
        return int(match[2]) if match else 0

    @property
    def is_conv(self) -> bool:
        return bool(self.spatial_rank) and self.name.startswith("conv")

    @property
    def is_kernel_pool(self) -> bool:
        """Whether it is a pool with a `kernel_size`, unlike an adaptive pool."""
        return bool(self.spatial_rank) and self.name.startswith(("max", "avg"))

    @property
    def is_pooling(self) -> bool:
        """Whether it is a pool of any kind, or a reduction such as `amax` or `mean`."""
        return self.name in REDUCTIONS or "_pool" in self.name

    @property
    def selected_dim(self) -> int | None:
        """The axis that it indexes with a 1-D integer tensor, as in `x[order]` or `x[:, order]`."""
        if self.name not in ("getitem", "index_select") or len(self.tensors) != 2:
            return None
        source, index = self.tensors
        if len(index.shape) != 1 or index.dtype not in (torch.int32, torch.int64):
            return None
        if self.name == "index_select":
            return int(self.get_argument(1, "dim")) % len(source.shape)
        keys = self.index_keys
        return keys.index(index) if all(key in (index, slice(None)) for key in keys) else None

    @property
    def index_keys(self) -> tuple[Any, ...]:
        """The subscripts of a `getitem`."""
        return self.args[1] if isinstance(self.args[1], tuple) else (self.args[1],)

    @cached_property
    def windows(self) -> dict[int, Window]:
        """The sliding window on each spatial axis of its input."""
        if self.is_conv:
            size = self.get_argument(1, "weight").shape[2:]
            stride = self.get_argument(3, "stride", default=1)
            padding = self.get_argument(4, "padding", default=0)
            dilation = self.get_argument(5, "dilation", default=1)
            if isinstance(padding, str):
                pairs = zip(size, self._expand_per_axis(dilation), strict=False)
                padding = [(k - 1) * d // 2 if padding == "same" else 0 for k, d in pairs]
        elif self.is_kernel_pool:
            size = self.get_argument(1, "kernel_size")
            stride = self.get_argument(2, "stride") or size
            padding = self.get_argument(3, "padding", default=0)
            dilation = self.get_argument(4, "dilation", default=1) if "max" in self.name else 1
        elif self.name == "unfold" and len(self.args) == 4:  # Tensor.unfold
            return {self.args[1] % len(self.tensors[0].shape): Window(*self.args[2:])}
        else:
            return {}
        first_dim = len(self.tensors[0].shape) - self.spatial_rank
        per_axis = zip(*map(self._expand_per_axis, (size, stride, padding, dilation)), strict=False)
        return {dim: Window(*values) for dim, values in enumerate(per_axis, first_dim) if dim >= 0}

    def _expand_per_axis(self, argument: Any) -> list[int]:
        values = argument if isinstance(argument, tuple | list) else [argument]
        integers = [int(value) for value in values if not isinstance(value, TensorInfo)]
        return integers * self.spatial_rank if len(integers) == 1 else integers

    def get_index_key(self, dim: int) -> Any:
        """Return the subscript that a `getitem` applies to axis `dim` of its input, if any."""
        keys = [key for key in self.index_keys if key is not None]
        if any(key is Ellipsis for key in keys[: dim + 1]):
            dim -= len(self.tensors[0].shape)
            keys = keys[keys.index(Ellipsis) + 1 :]
        return keys[dim] if -len(keys) <= dim < len(keys) else None

    def get_argument(self, position: int, *names: str, default: Any = None) -> Any:
        """Return the argument that was passed at `position`, or by one of the keyword `names`."""
        candidates = [*self.args[position : position + 1], *map(self.kwargs.get, names)]
        return next((value for value in candidates if value is not None), default)

    def replay(self, *tensors: Tensor) -> Tensor:
        """Repeat the call with `tensors` in place of its tensor arguments."""
        remaining = iter(tensors)
        args, kwargs = map_leaves((self.args, self.kwargs), TensorInfo, lambda _: next(remaining))
        outputs: list[Tensor] = list(iter_leaves(self.function(*args, **kwargs), Tensor))
        return outputs[self.output_index]

    def format_fix(self, arguments: str) -> str:
        """Recommend `arguments`. A layer's are set in `__init__`, not on the reported line."""
        if self.location.in_torch_layer and self.location.module:
            return f"In `__init__`, build {self.label} with `{arguments}`."
        return f"Use `{arguments}`."

    def make_problem(
        self, message: str, step: int | None = None, axis: int | None = None, kind: Kind = "crash"
    ) -> Problem:
        """Report a problem on this Op's line. It marks the Op at index `step`, by default this."""
        location, step = self.location, self.index if step is None else step
        return Problem(message.strip(), location.line, step, axis, location.source, kind=kind)


@dataclass(frozen=True)
class Patch:
    """A replacement for some calls of the torch function `name`, during one run."""

    name: str
    matches: Callable[[Op], bool]
    # Gets the original call, as a function of its tensor arguments, and then those tensors.
    replacement: Callable[..., Any]


def get_shape(tensor: Tensor) -> tuple[int, ...]:
    """Return () for lazy parameters and nested tensors, whose `.shape` raises an error."""
    return () if torch.nn.parameter.is_lazy(tensor) or tensor.is_nested else tuple(tensor.shape)
