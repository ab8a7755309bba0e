"""Propagate axis names through a run, from its inputs to each operation's output.

Equal sizes never determine a name: in the baseline, D = 3F = 300.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from ..recording.calls import ModuleInput
from ..recording.containers import iter_leaves
from ..recording.operations import Op, TensorInfo
from ..recording.run import Run
from .attention import MULTI_HEAD, infer_weights_layout, name_head_axes
from .layouts import (
    HIDDEN,
    Factor,
    Factors,
    Layout,
    concatenate_axes,
    find_dim,
    get_size,
    has_letter,
    make_unnamed_layout,
    resize_axis,
    stride_axis,
)
from .reshaping import RESHAPES, reshape_layout
from .verification import verify_layout

PERMUTES = ("permute", "transpose", "t", "T", "mT", "swapaxes", "swapdims", "movedim", "moveaxis")
SLICES = ("getitem", "select", "narrow", "unbind", "chunk", "split")
VIEWS = (*PERMUTES, *SLICES, "squeeze", "unsqueeze", "unfold")
CONCATS = ("cat", "concat", "concatenate", "hstack")
RNNS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
MATMULS = ("matmul", "bmm", "mm")


def infer_layouts(run: Run, other_runs: Sequence[Run] = ()) -> Run:
    """Return `run` with a layout for each Op, verified against `other_runs` at other sizes."""
    layouts = [_make_input_layout(item) for item in run.call.tensor_inputs]
    propagator = LayoutPropagator(layouts)
    matches = [(other.sizes, run.match_ops(other)) for other in other_runs]
    for op in run.ops[len(layouts) :]:
        try:
            layout = propagator.infer_layout(op)
        except (TypeError, IndexError, ValueError, RuntimeError):  # no rule fits the arguments
            layout = ()
        if tuple(map(get_size, layout)) != op.shape:
            layout = make_unnamed_layout(op.shape)
        other_shapes = [(sizes, ops[op.index].shape) for sizes, ops in matches if op.index in ops]
        layouts.append(verify_layout(layout, run.sizes, other_shapes))
    has_other_length = any(other.sizes["L"] != run.sizes["L"] for other in other_runs)
    run = replace(run, layouts=_name_class_axis(run, layouts), verified=has_other_length)
    return replace(run, layouts=name_head_axes(run))


def _make_input_layout(item: ModuleInput) -> Layout:
    pairs = zip(item.value.shape, item.axes or [""] * item.value.dim(), strict=True)
    return tuple((Factor(size, letter, int(bool(letter))),) for size, letter in pairs)


class LayoutPropagator:
    """The propagation rule for each family of operations."""

    def __init__(self, layouts: list[Layout]) -> None:
        self.layouts = layouts  # of the Ops so far
        self.letter_sizes: dict[str, int] = {}  # the first size seen for each of D, F and V
        self.conv_descendants: set[int] = set()

    def infer_layout(self, op: Op) -> Layout:
        if op.is_conv or self.conv_descendants.intersection(op.inputs):
            self.conv_descendants.add(op.index)
        if not op.tensors or op.name.startswith("new_"):
            return make_unnamed_layout(op.shape)
        x, name = self._get_layout(op.tensors[0]), op.name
        if name in RESHAPES:
            return reshape_layout(x, op.shape, op.index)[0]
        if name == "getitem" and op.args[0].producer is None and len(x) == 2 and op.inputs == (0,):
            return (*self.layouts[0], self._create_axis("D", op))  # weight[ids]
        if op.selected_dim == find_dim(x, "N") is not None and op.shape == op.tensors[0].shape:
            return x  # the same sentences in another order
        if name in VIEWS and len(op.tensors) == 1:
            return _infer_view(op, x)
        if name == "stack":
            dim = op.get_argument(1, "dim", "axis", default=0) % len(op.shape)
            return (*x[:dim], *make_unnamed_layout(op.shape[dim : dim + 1]), *x[dim:])
        if name in CONCATS and len(x) == len(op.shape):
            dim = op.get_argument(1, "dim", "axis", default=int(name == "hstack")) % len(x)
            axes = [self._get_layout(t)[dim] for t in op.tensors if len(t.shape) == len(x)]
            return (*x[:dim], concatenate_axes(axes, op.index), *x[dim + 1 :])
        if name in ("embedding", "one_hot", "embedding_bag"):
            leading = x[:-1] if name == "embedding_bag" else x
            return (*leading, self._create_axis("V" if name == "one_hot" else "D", op))
        if name == "linear" or (name in RNNS and not op.output_index):
            return (*x[:-1], self._create_axis(HIDDEN, op))
        if name in RNNS:  # the final state, (layers, N, features)
            # The last argument is batch_first. A packed input is 2-D, with no axis N.
            batch = x[0 if op.args[-1] else 1] if len(x) == 3 else self._get_batch_axis(op.shape[1])
            return (*make_unnamed_layout(op.shape[:1]), batch, self._create_axis(HIDDEN, op))
        if name in MATMULS or name == "einsum":
            return self._infer_product(op)
        if op.spatial_rank:
            return self._infer_sliding_window(op, x)
        if name == MULTI_HEAD and op.output_index:  # the weights, averaged over H by default
            weights = infer_weights_layout(op, x, self._get_layout(op.tensors[1])) or ()
            return weights if len(op.shape) == 4 else (*weights[:1], *weights[2:])
        if name == "getitem":
            return make_unnamed_layout(op.shape)
        if len(op.shape) < len(x):
            return _infer_reduction(op, x)
        return self._infer_elementwise(op)

    def _get_layout(self, tensor: TensorInfo) -> Layout:
        if tensor.producer is None:
            return make_unnamed_layout(tensor.shape)
        return self.layouts[tensor.producer]

    def _get_batch_axis(self, size: int) -> Factors:
        """Return the axis N of the primary input if it has this `size`, or else an unnamed axis."""
        matches = (a for a in self.layouts[0] if has_letter(a, "N") and get_size(a) == size)
        return next(matches, (Factor(size),))

    def _create_axis(self, letter: str, op: Op, dim: int = -1) -> Factors:
        """Make a feature axis. Only the first size of D, F or V is displayed as that letter."""
        size = op.shape[dim]
        is_first_layer = letter != "F" or self.conv_descendants.isdisjoint(op.inputs)
        is_eligible = letter != HIDDEN and is_first_layer
        is_named = is_eligible and self.letter_sizes.setdefault(letter, size) == size
        return (Factor(size, letter, int(is_named), origin=op.index),)

    def _infer_elementwise(self, op: Op) -> Layout:
        """The default rule: axes align from the right, as in broadcasting."""
        layouts, rank = [self._get_layout(tensor) for tensor in op.tensors], len(op.shape)
        if op.name in ("gather", "take_along_dim"):
            layouts = layouts[:1]
        axes, is_pad = [], op.name == "pad"
        for dim, size in enumerate(op.shape, start=-rank):
            aligned = [layout[dim] for layout in layouts if len(layout) >= -dim]
            if same_size := [axis for axis in aligned if get_size(axis) == size]:
                axes.append(max(same_size, key=lambda a: max((bool(f.letter), f.scale) for f in a)))
            elif len(layouts[0]) == rank and (min(get_size(aligned[0]), size) > 1 or is_pad):
                axes.append(resize_axis(aligned[0], size, op.index, keep_formula=is_pad))
            else:
                axes.append((Factor(size, origin=op.index),))
        return tuple(axes)

    def _infer_sliding_window(self, op: Op, x: Layout) -> Layout:
        axes, first_dim = list(x), len(x) - op.spatial_rank
        if op.is_conv:
            axes[first_dim - 1] = self._create_axis("F", op, first_dim - 1)
        for dim in range(first_dim, len(x)):
            window, size, axis = op.windows.get(dim), op.shape[dim], x[dim]
            stride = window.stride if window else 0
            if len(axis) == 2 and stride == axis[1].size:
                axis, window, stride = axis[:1], None, 1  # an axis of L·D, with a stride of D
            elif window and (window.size, size) == (1, get_size(axis)):
                continue
            keep_formula = stride > 0 and (size > 1 or (op.is_conv and has_letter(axis, "L")))
            axes[dim] = resize_axis(axis, size, op.index, keep_formula=keep_formula)
            if keep_formula and window and stride > 1:
                position = 5 if "max" in op.name else 4
                ceil_mode = bool(op.is_kernel_pool and op.get_argument(position, "ceil_mode"))
                addend = 2 * window.padding - window.span + stride + (stride - 1) * ceil_mode
                axes[dim] = stride_axis(axis, size, op.index, addend, stride)
            if size == 1 and not has_letter(axis, "L"):
                axes[dim] = (Factor(1, origin=op.index),)
        return tuple(axes)

    def _infer_product(self, op: Op) -> Layout:
        layouts = [self._get_layout(tensor) for tensor in op.tensors]
        if op.name == "einsum":
            axes = _infer_einsum(op.args[0], layouts) if isinstance(op.args[0], str) else []
        else:
            a, b = layouts[:2]
            batch = max(a[:-2], b[:-2], key=lambda leading: math.prod(map(get_size, leading)))
            axes = [*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ())]
        weight_axes = [a for t in op.tensors if t.producer is None for a in self._get_layout(t)]
        return tuple(
            self._create_axis(HIDDEN, op, dim) if axis in weight_axes and axis[0].size > 1 else axis
            for dim, axis in enumerate(axes[: len(op.shape)])
        )


def _infer_einsum(equation: str, layouts: list[Layout]) -> list[Factors]:
    terms, _, output_term = equation.replace(" ", "").replace("...", ".").partition("->")
    subscript_axes: dict[str, list[Factors]] = {}
    for term, layout in zip(terms.split(","), layouts, strict=False):
        remaining = list(layout)
        for subscript in term:
            count = len(layout) - len(term) + 1 if subscript == "." else 1
            axes, remaining = remaining[:count], remaining[count:]
            if not any(axis[0].letter for axis in subscript_axes.get(subscript, [])):
                subscript_axes[subscript] = axes
    return [axis for subscript in output_term for axis in subscript_axes.get(subscript, [])]


def _infer_view(op: Op, x: Layout) -> Layout:
    """Replay `op` on a meta tensor with distinct strides, and identify each axis by its stride."""
    shape = op.tensors[0].shape
    strides = [2 * math.prod(size + 2 for size in shape[n + 1 :]) for n in range(len(shape))]
    view = op.replay(torch.empty_strided(shape, strides, device="meta"))
    axes, assigned = list(make_unnamed_layout(op.shape)), set()
    steps = {1, *(key.step for key in iter_leaves(op.args, slice))}
    steps |= {window.stride for window in op.windows.values()}
    # An axis of size 1 may be new and share a stride by chance, so those are matched last.
    for dim in sorted(range(view.dim()), key=lambda n: op.shape[n] == 1 and op.name != "unfold"):
        size, stride = op.shape[dim], view.stride(dim)
        source = next((n for n, candidate in enumerate(strides) if candidate <= stride), None)
        if source is None or source in assigned:
            continue
        if size > 1 or stride / strides[source] in steps:
            assigned.add(source)
            keep_formula = stride == strides[source] and size > 1 and not _is_fixed_size_slice(op)
            resized = resize_axis(x[source], size, op.index, keep_formula=keep_formula)
            axes[dim] = x[source] if size == shape[source] else resized
    return tuple(axes)


def _is_fixed_size_slice(op: Op) -> bool:
    """Whether the output size is constant, as for [:4], unlike [:-4], which varies with L."""
    bounded = [s for s in iter_leaves(op.args, slice) if s.stop is not None or (s.start or 0) < 0]
    return op.name in ("chunk", "split", "narrow") or any((s.stop or 0) >= 0 for s in bounded)


def _infer_reduction(op: Op, x: Layout) -> Layout:
    """Drop the axes in the `dim` argument of sum, max, norm and similar functions."""
    dims = op.get_argument(2 if "norm" in op.name or op.name == "kthvalue" else 1, "dim", "axis")
    reduced = {dim % len(x) for dim in iter_leaves(dims, int)}
    return tuple(axis for dim, axis in enumerate(x) if dim not in reduced)


def _name_class_axis(run: Run, layouts: list[Layout]) -> tuple[Layout, ...]:
    """Give the letter C to the features of the last linear layer, if the module returns them."""
    batched = [layouts[n] for n in run.outputs if find_dim(layouts[n], "N") is not None]
    candidates = (
        axis
        for layout in sorted(batched, key=len)
        for axis in layout[::-1]
        if len(axis) == 1 and has_letter(axis, HIDDEN)
        if run.ops[axis[0].origin].name in ("linear", "einsum", *MATMULS)
    )
    if (unnamed := next(candidates, None)) is None:
        return tuple(layouts)
    named = (replace(unnamed[0], letter="C", scale=1),)
    return tuple(tuple(named if axis == unnamed else axis for axis in layout) for layout in layouts)
