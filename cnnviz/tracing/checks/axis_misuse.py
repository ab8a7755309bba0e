"""Find operations that are applied to the wrong axis, whether or not they crash."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ...dimensions.flow import Kind, Problem
from ..axes.attention import MULTI_HEAD
from ..axes.layouts import (
    FEATURE_LETTERS,
    Layout,
    find_dim,
    format_axis,
    format_shape,
    format_symbols,
    get_factors,
    get_size,
    has_letter,
)
from ..axes.propagation import PERMUTES, RNNS
from ..axes.reshaping import RESHAPES, reshape_layout
from ..recording.operations import Op
from ..recording.run import Run
from .edits import (
    Fix,
    attach_fixes,
    call_methods,
    format_methods,
    make_call_fix,
    make_global_pool_fix,
)
from .skipped_positions import GLOBAL_POOL_FIX, check_index_coverage, check_pool_coverage

ARITHMETIC = ("add", "sub", "mul", "div", "masked_fill", "where")
CHANNELS_FIRST = (("N",), FEATURE_LETTERS, ("L",))
CHANNELS_LAST = (("N",), ("L",), FEATURE_LETTERS)
SPLIT_HEADS_FIX = (
    "For heads, use `view(N, L, heads, -1).transpose(1, 2)`, and the reverse to merge them."
)


def check_axis_usage(run: Run, *kinds: Kind) -> list[Problem]:
    """Run the per-operation checks, and return the problems of the given `kinds`, or all."""
    checks: list[tuple[Callable[[Op], bool], Callable[[Run, Op], Iterator[Problem]]]] = [
        (lambda op: op.name in RESHAPES, _check_reshape),
        (lambda op: op.is_conv or op.name == "unfold", _check_window_over_features),
        (lambda op: op.is_conv, _check_flattened_stride),
        (lambda op: op.spatial_rank == 2 and op.is_pooling, check_2d_pool_on_1d_maps),
        (lambda op: op.is_kernel_pool, check_pool_coverage),
        (lambda op: op.name == "getitem", check_index_coverage),
        (lambda op: op.name == "batch_norm", _check_batch_norm_axis),
        (lambda op: op.name in ARITHMETIC, _check_broadcast),
        (lambda op: op.name in (*RNNS, "linear"), _check_length_as_features),
    ]
    ops = [op for op in run.ops[1:] if op.index in run.input_dependent]
    problems = [p for op in ops for applies, check in checks if applies(op) for p in check(run, op)]
    return [problem for problem in problems if problem.kind in kinds or not kinds]


def find_ops_along_batch(run: Run) -> list[Op]:
    """Find the convolutions, pools, RNNs and attention layers that treat N as the sequence."""
    ops = []
    for op in run.attempted_ops:
        if not op.inputs or op.tensors[0].producer not in run.input_dependent:
            continue
        x, dims = run.get_layout(op.tensors[0]), list(op.windows) if op.spatial_rank else []
        if op.name in (*RNNS, "pack_padded_sequence") and len(x) == 3:
            dims = [int(op.args[-1])]  # batch_first
        elif op.name in ("LSTM", "GRU", "RNN") and len(x) == 3:  # the layer's own check failed
            dims = [int(op.kwargs["batch_first"])]
        elif op.name == MULTI_HEAD:
            dims = [0]
        if len(x) > 2 and any([factor.letter for factor in x[dim]] == ["N"] for dim in dims):
            ops.append(op)
    return ops


def check_conv_over_batch(run: Run) -> list[Problem]:
    """Report a convolution that slides over N, at the earlier call that moved N."""
    for conv in [op for op in find_ops_along_batch(run) if op.is_conv][:1]:
        step, x = run.get_primary_input(conv)
        permutes = (op for op in run.find_ancestors(step) if op.name in PERMUTES)
        op = next((op for op in permutes if find_dim(run.layouts[op.index], "N")), conv)
        message = f"{conv.label} slides over N, the sentences of {format_shape(x)}, not the words."
        if op is conv:
            return [conv.make_problem(message, step, find_dim(x, "N"), "axis")]
        before, after = run.get_input_layout(op), run.layouts[op.index]
        fix = "Remove it: N belongs first." if op.inputs == (0,) else "Keep N first."
        cause = f"`{op.name}` turns {format_symbols(before)} into {format_symbols(after)}, so"
        return [op.make_problem(f"{cause} {message} {fix}", axis=find_dim(after, "N"), kind="axis")]
    return []


def find_reordering_op(run: Run, op: Op) -> Op:
    """Return the permute or reshape that produced the input of `op`, or `op` if there is none."""
    producer = op
    while producer.inputs and producer.name in (op.name, "contiguous", "dropout"):
        producer = run.ops[run.get_primary_input(producer)[0]]
    return producer if producer.name in (*PERMUTES, *RESHAPES) else op


def compute_permutation(layout: Layout, order: tuple[tuple[str, ...], ...]) -> tuple[int, ...]:
    """Return the `permute` arguments that give this `order`, with any other axes second."""
    matches = dict.fromkeys(find_dim(layout, *letters) for letters in order)
    dims = [dim for dim in matches if dim is not None]
    return (*dims[:1], *(n for n in range(len(layout)) if n not in dims), *dims[1:])


def _check_reshape(run: Run, op: Op) -> Iterator[Problem]:
    """Report a reshape that scrambles unrelated axes."""
    x, output = run.get_input_layout(op), run.layouts[op.index]
    if not reshape_layout(x, op.shape, op.index)[1]:
        return
    sizes, batch_dim = [get_size(axis) for axis in x], find_dim(x, "N")
    outer = next((factor for factor in get_factors(x) if factor.size > 1 or factor.scale), None)
    is_permutation = sorted(sizes) == sorted(op.shape)
    keeps_batch_first = (
        outer is not None
        and outer.letter == "N"
        and op.shape[0] % outer.size == 0
        and not (is_permutation and op.shape[0] != sizes[0])
    )
    mixed = "the sentences of the batch"
    fix = "Move axes with `permute` first, and take N and L from the tensor's own shape."
    if batch_dim is None or keeps_batch_first or find_dim(output, "N") == batch_dim:
        feature_count = sum(f.role == "features" and f.size > 1 for f in get_factors(x))
        splits_last = len(x) == 3 and op.shape[-1] not in run.ops[op.inputs[0]].shape
        has_heads = feature_count > 1 or splits_last
        mixed = "words and heads" if has_heads else "words and dimensions"
        fix = SPLIT_HEADS_FIX if has_heads and batch_dim == 0 else fix
    message = (
        f"`{op.name}` turns {format_shape(x)} into {op.shape}, which shuffles {mixed} together. "
        "A reshape never moves an axis: it only regroups the elements in the same order."
    )
    dim = next((dim for dim, axis in enumerate(output) if not axis[0].letter), None)
    problem = op.make_problem(message, axis=dim, kind="scramble")
    if not is_permutation:
        yield problem.extend_message(suffix=f" {fix}")
        return
    order: list[int] = []
    for size in op.shape:
        order.append(next(n for n, s in enumerate(sizes) if s == size and n not in order))
    permute = make_call_fix(
        op, f"Use `.permute{tuple(order)}`.", lambda _, x, *rest: x.permute(order)
    )
    yield attach_fixes(problem, run, op, permute)


def _check_window_over_features(run: Run, op: Op) -> Iterator[Problem]:
    """Report a convolution or `unfold` that slides along the features."""
    step, x = run.get_primary_input(op)
    length_dim = find_dim(x, "L")
    feature_dims = [
        n for n in op.windows if len(x[n]) == 1 and x[n][0].role == "features" and x[n][0].size > 1
    ]
    if length_dim is None or len(x[length_dim]) > 1 or not feature_dims:
        return
    dim, cause = feature_dims[0], find_reordering_op(run, op)
    window, width, is_d = op.windows[dim], get_size(x[dim]), has_letter(x[dim], "D")
    if op.is_conv and length_dim == len(x) - op.spatial_rank - 1:
        message = (
            f"{op.label} slides over {'D' if is_d else 'the features'}, not over the words: it "
            f"gets {format_shape(x)} and takes L for the channels. Put the features first, with "
            f"`.permute{compute_permutation(x, CHANNELS_FIRST)}`."
        )
        if width != get_size(x[length_dim]):
            message += f" {op.format_fix(f'in_channels={width}')}"
        yield cause.make_problem(message, step, dim, kind="axis")
    elif not is_d or op.shape[dim] == 1 or window.size <= window.stride:
        return  # the windows do not overlap, so each dimension or group is handled separately
    elif not op.is_conv:
        message = (
            f"`unfold` slides over D in {format_shape(x)}. The words are on axis {length_dim}."
        )
        yield op.make_problem(message, step, dim, kind="axis")
    elif window.size == width:
        padding = tuple(0 if n == dim else w.padding for n, w in op.windows.items())
        message = (
            f"{op.label} pads D as well as the words, so its filter also slides over D, and axis "
            f"{dim} of its output is {op.shape[dim]}, not 1. {op.format_fix(f'padding={padding}')}"
        )
        yield op.make_problem(message, axis=dim, kind="axis")
    elif length_dim in op.windows:
        kernel = tuple(w.size for w in op.windows.values())
        k = window.size if op.windows[length_dim].size == width else op.windows[length_dim].size
        message = (
            f"{op.label} slides over D: its kernel {kernel} covers {window.size} of the "
            f"{format_axis(x[dim])} dimensions of {format_shape(x)}. A filter should cover whole "
            "words and slide only over L."
        )
        message += " Give it (N, 1, L, D)." * (length_dim > dim)
        message += f" {op.format_fix(f'kernel_size={k, width}')}" * (kernel != (k, width))
        yield (cause if length_dim > dim else op).make_problem(message, step, dim, kind="axis")


def check_2d_pool_on_1d_maps(run: Run, op: Op) -> Iterator[Problem]:
    """Report a 2d pool that is meant to remove L from (N, F, L), and also merges the features."""
    step, x = run.get_primary_input(op)
    length_dim, feature_dim = find_dim(x, "L"), find_dim(x, *FEATURE_LETTERS)
    if len(x) != 3 or op.output_index or {length_dim, feature_dim} != {1, 2}:
        return
    assert length_dim and feature_dim
    if op is run.failed_op:
        is_global = bool(op.windows) and op.windows[length_dim].size == get_size(x[length_dim])
        merges_features = is_global and op.windows[feature_dim].size > 1
    else:
        is_global = op.shape[length_dim] == 1
        merges_features = op.shape[feature_dim] < get_size(x[feature_dim])
    if is_global and merges_features:
        method = "mean" if "avg" in op.name else "amax"
        message = (
            f"{op.label} pools over both of the last two axes of {format_shape(x)}, so it merges "
            f"the {format_axis(x[feature_dim])} features as well as the words."
        )
        problem = op.make_problem(
            message, step, feature_dim, "crash" if op is run.failed_op else "axis"
        )
        fix = make_global_pool_fix(run, op, length_dim, "Pool over the words only: {}.", method)
        yield attach_fixes(problem, run, op, fix)


def _check_flattened_stride(run: Run, op: Op) -> Iterator[Problem]:
    """Report a convolution over an axis of L·D whose stride is not a multiple of D."""
    step, x = run.get_primary_input(op)
    for dim, window in op.windows.items():
        inner = x[dim][-1]
        is_flattened = has_letter(x[dim][:-1], "L") and inner.letter == "D" and inner.equals_letter
        if is_flattened and window.size > window.stride and window.stride % inner.size:
            message = (
                f"{op.label} slides over D as well as the words: its stride along "
                f"{format_shape(x)} is {window.stride}, so its windows start inside words. "
                f"{op.format_fix(f'stride={inner.size}')}"
            )
            yield op.make_problem(message, step, dim, kind="axis")


def _check_length_as_features(run: Run, op: Op) -> Iterator[Problem]:
    """Report a linear or recurrent layer whose last input axis is L."""
    step, x = run.get_primary_input(op)
    if not x or len(x[-1]) > 1 or not has_letter(x[-1], "L") or get_size(x[-1]) == 1:
        return
    dim = len(x) - 1
    finding = f"{op.label} reads the last axis of {format_shape(x)} as features, but it is L."
    if op.name in RNNS:
        message = f"{finding} It needs (N, L, D): put the features last."
        yield find_reordering_op(run, op).make_problem(message, step, dim, kind="axis")
    elif problem := check_pooled_features(run, op):
        yield problem
    elif len(x) > 2 and has_letter(run.layouts[op.index][-1], "C"):  # not a token-mixing layer
        fix = GLOBAL_POOL_FIX.format(f"`x.amax(dim={dim})`")
        yield op.make_problem(f"{finding} {fix}", step, dim, kind="axis")


def _check_batch_norm_axis(run: Run, op: Op) -> Iterator[Problem]:
    """Report batch normalization with L on the channel axis."""
    step, x = run.get_primary_input(op)
    feature_dim = find_dim(x, *FEATURE_LETTERS) or 1
    if find_dim(x, "L") == 1 != feature_dim and get_size(x[1]) == get_size(x[feature_dim]):
        message = (
            f"{op.label} takes axis 1 of {format_shape(x)} for the features, but it is L, whose "
            f"size is equal by coincidence. Use `.permute{compute_permutation(x, CHANNELS_FIRST)}` "
            "before it."
        )
        yield op.make_problem(message, step, 1, kind="axis")


def _check_broadcast(run: Run, op: Op) -> Iterator[Problem]:
    """Report an elementwise operation that aligns unrelated axes of equal size."""
    layouts = [run.layouts[index] for index in op.inputs]
    for dim in range(-1, -len(op.shape) - 1, -1):
        axes = [x[dim] for x in layouts if len(x) >= -dim and get_size(x[dim]) > 1]
        letters = {axis[0].letter for axis in axes if len(axis) == 1 and axis[0].scale}
        if len(letters & {"N", "L"}) + bool(letters.intersection(FEATURE_LETTERS)) > 1:
            message = (
                f"`{op.name}` aligns {' with '.join(sorted(letters))}, which are equal by "
                f"coincidence: it gets {' and '.join(map(format_symbols, layouts))}, and "
                "broadcasting matches axes from the right. Use `unsqueeze` to align matching axes."
            )
            yield op.make_problem(message, axis=dim % len(op.shape), kind="axis")
            return


def check_pooled_features(run: Run, linear: Op) -> Problem | None:
    """Report a pool that reduced the features and not L, so `linear` gets a value per position."""
    step, x = run.get_primary_input(linear)
    if not x or not has_letter(x[-1], "L") or get_size(x[-1]) == 1:
        return None
    if find_dim(x, *FEATURE_LETTERS) is not None:
        return None
    for op in reversed(run.find_ancestors(step)):
        source, layout = run.get_primary_input(op)
        dim = find_dim(layout, *FEATURE_LETTERS)
        if dim is not None and get_size(layout[dim]) > 1:
            is_dot_product = op.name == "sum" and run.ops[source].name in ("mul", "pow")
            if not op.is_pooling or (is_dot_product and not run.failed_op):
                return None
            message = (
                f"{op.label} pools over the features, axis {dim} of {format_shape(layout)}, and "
                f"keeps the words, so {linear.label} gets {format_shape(x)}: a value for each "
                "position."
            )
            problem = op.make_problem(message, source, dim, kind="axis")
            length_dim = find_dim(layout, "L")
            if length_dim is None:
                return problem
            # The lines after a pool that keeps its axis may remove that axis.
            fixes = [_make_word_pool_fix(op, length_dim, new_dim) for new_dim in (None, dim)]
            return attach_fixes(problem, run, op, *fixes)
    return None


def _make_word_pool_fix(pool: Op, length_dim: int, new_dim: int | None) -> Fix:
    """Replace `pool` by a reduction over `length_dim`, and insert a singleton axis at `new_dim`."""
    methods = () if new_dim is None else (("unsqueeze", (new_dim,)),)
    method = "mean" if "avg" in pool.name or pool.name == "mean" else "amax"

    def pool_words(_: Callable[..., Any], x: Tensor) -> Any:
        values = call_methods(getattr(x, method)(dim=length_dim), methods)
        returns_indices = pool.name in ("max", "min", "topk")
        return torch.return_types.max((values, values)) if returns_indices else values

    text = f"Pool over the words: `x.{method}(dim={length_dim}){format_methods(methods)}`."
    return make_call_fix(pool, text, pool_words)
