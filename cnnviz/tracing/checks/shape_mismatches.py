"""Explain why a tensor's shape does not fit a convolution, a pool or a linear layer."""

from dataclasses import replace

from ...dimensions.flow import Problem
from ...dimensions.window import Window
from ..axes.layouts import (
    FEATURE_LETTERS,
    find_dim,
    format_axis,
    format_shape,
    format_symbols,
    get_factors,
    get_size,
    has_letter,
    to_axis,
)
from ..axes.propagation import CONCATS
from ..recording.operations import Op
from ..recording.run import Run
from .axis_misuse import CHANNELS_FIRST, CHANNELS_LAST, compute_permutation, find_reordering_op
from .conv_fixes import list_conv_fixes
from .edits import Fix, combine_fixes, make_argument_fix, make_input_fix
from .fixes import select_fix
from .skipped_positions import recommend_global_pool


def explain_rank_mismatch(run: Run, op: Op) -> Problem:
    step, x = run.get_primary_input(op)
    if op.is_conv and op.spatial_rank == 2 and len(x) == 3 and has_letter(x[0], "N"):
        message = (
            f"{op.label} needs a channel axis, (N, 1, L, D), but gets {format_shape(x)}, so N is "
            "being read as the channels of one image."
        )
        fix = _recommend_fix(run, op, make_input_fix(("unsqueeze", (1,))))
        return op.make_problem(f"{message} {fix}", step, 0)
    rank, channels = op.spatial_rank + 2, "D" if op.is_conv else "F"
    expected = f"(N, {channels}, L)" if rank == 3 else "(N, channels, L, D)"
    message = f"{op.label} needs {rank} axes, {expected}, but gets {format_shape(x)}."
    singletons = [dim for dim, axis in enumerate(x) if get_size(axis) == 1 and not axis[0].scale]
    squeezed = singletons[-1:] if len(x) > rank else []
    fix = _recommend_fix(run, op, *(make_input_fix(("squeeze", (dim,))) for dim in squeezed))
    return op.make_problem(f"{message} {fix}", step, squeezed[0] if squeezed else None)


def explain_kernel_rank_mismatch(run: Run, op: Op) -> Problem:
    """Explain a kernel with the wrong number of axes, as in `nn.Conv1d(1, F, (k, D))`."""
    step, x = run.get_primary_input(op)
    message = (
        f"{op.label} is a {op.spatial_rank}d convolution, but its `kernel_size` is "
        f"{op.tensors[1].shape[2:]}, which suits no input. It gets {format_shape(x)}."
    )
    return op.make_problem(f"{message} {_recommend_fix(run, op)}", step)


def explain_size_mismatch(
    run: Run, op: Op, dim: int, expected: int, argument: str
) -> Problem | None:
    """Explain a layer that was built with `argument=expected`, and gets another size on `dim`."""
    step, x = run.get_primary_input(op)
    actual = get_size(x[dim])
    if actual == expected:
        return None
    message = (
        f"{op.label} expects {expected} on axis {dim} but gets {format_axis(x[dim])}: "
        f"its input is {format_shape(x)}"
    )
    same_shape = (a for a in run.find_ancestors(step) if a.shape == run.ops[step].shape)
    unsqueeze = next((a for a in same_shape if a.name in ("unsqueeze", "getitem")), None)
    is_misordered = find_dim(x, *FEATURE_LETTERS) not in (None, dim) and has_letter(
        x[dim], "L", "N"
    )
    if op.spatial_rank == 2 and expected == 1 and unsqueeze:
        message += ", and it needs (N, 1, L, D). Use `.unsqueeze(1)`."
        return unsqueeze.make_problem(message, step, dim)
    if is_misordered:
        order = CHANNELS_FIRST if dim == 1 and op.spatial_rank != 2 else CHANNELS_LAST
        dims, cause = compute_permutation(x, order), find_reordering_op(run, op)
        permute = make_input_fix(("permute", dims))
        resize = make_argument_fix(op, **{argument: get_size(x[dims[dim]])})
        fix = _recommend_fix(run, op, permute, combine_fixes(permute, resize))
        if cause is not op and fix == permute.text:
            fix = f"Fix this `{cause.name}`."
        else:
            cause = op
        symbols = format_symbols(tuple(x[n] for n in dims))
        return cause.make_problem(f"{message}, and it needs {symbols}. {fix}", step, dim)
    candidates = [make_argument_fix(op, **{argument: actual})]
    if op.is_conv and op.tensors[1].shape[0] == actual:
        swap = make_argument_fix(op, in_channels=actual, out_channels=expected)
        candidates.insert(
            0, replace(swap, text=f"Its first two arguments are swapped. {swap.text}")
        )
    fix = _explain_shared_layer(run, op, argument, actual) or _recommend_fix(run, op, *candidates)
    return op.make_problem(f"{message}. {fix}", step, dim)


def _recommend_fix(run: Run, op: Op, *candidates: Fix) -> str:
    """Return the text of the best fix that works when it is run, or "" if none does."""
    fix = select_fix(run, op, *candidates, *(list_conv_fixes(run, op) if op.is_conv else ()))
    return fix.text if fix else ""


def _explain_shared_layer(run: Run, op: Op, argument: str, actual: int) -> str:
    """Explain a layer that accepted an earlier input, so that no one `argument` suits both."""
    calls = [
        other
        for other in run.ops
        if op.location.in_torch_layer and other.location.module == op.location.module
        if other.index in run.input_dependent and other.name == op.name.lower()
    ]
    if not calls:
        return ""
    return (
        f"The same layer also runs on line {calls[0].location.line}, where it gets "
        f"{format_shape(run.get_input_layout(calls[0]))}, so no one size suits both calls. Build a "
        f"separate layer for this call, with `{argument}={actual}`."
    )


def explain_chained_branches(run: Run, op: Op) -> Problem | None:
    """Explain a convolution that was built for an earlier one's input, and gets its output."""
    step, x = run.get_primary_input(op)
    ancestors, in_channels = run.find_ancestors(step), op.tensors[1].shape[1]
    previous = next((a for a in reversed(ancestors) if a.is_conv), None)
    has_valid_rank = len(x) == op.spatial_rank + 2
    fits = has_valid_rank and get_size(x[1]) == in_channels
    if previous is None or fits or previous.tensors[1].shape[1] != in_channels:
        return None
    message = (
        f"{op.label} gets the output of {previous.label}, {format_shape(x)}, but was built for its "
        f"input, {format_shape(run.get_input_layout(previous))}."
    )
    between = [a for a in ancestors if a.index >= previous.index]
    has_fork = any(c not in ancestors for a in between for c in run.find_consumers(a.index))
    fix = "One branch is feeding the next: keep their shared input in a separate variable."
    if not has_fork and has_valid_rank and get_size(x[2]) > 1:
        stack_fix = op.format_fix(f"in_channels={get_size(x[1])}")
        fix = f"If they are branches, give both the same input. Are they a stack? {stack_fix}"
    return op.make_problem(f"{message} {fix}", step, min(1, len(x) - 1))


def explain_oversized_kernel(run: Run, op: Op) -> Problem | None:
    step, x = run.get_primary_input(op)
    for dim, window in op.windows.items():
        if window.span <= get_size(x[dim]) + 2 * window.padding:
            continue
        if not has_letter(x[dim], "L"):
            message = _format_kernel_exceeds_features(run, op, dim)
        elif op.is_conv:
            message = _format_filter_exceeds_length(run, op, dim, window)
        else:
            conv = run.ops[x[dim][0].origin]
            is_from_conv = conv.is_conv and dim in conv.windows
            symbol = f"W_{conv.windows[dim].size} = " if is_from_conv else ""
            source = f" from {conv.label} on line {conv.location.line}" if is_from_conv else ""
            message = (
                f"{op.label} has kernel size {window.span}, larger than the {symbol}"
                f"{format_axis(x[dim])} positions that it gets{source}."
            )
        problem = replace(op.make_problem(message, step, dim), window=window if dim == 2 else None)
        pools_words = op.is_kernel_pool and has_letter(x[dim], "L")
        return recommend_global_pool(problem, run, op, dim) if pools_words else problem
    return None


def _format_filter_exceeds_length(run: Run, op: Op, dim: int, window: Window) -> str:
    x = run.get_input_layout(op)
    d_dim = find_dim(x, "D")
    if d_dim in op.windows and window.size == get_size(x[d_dim]) != op.windows[d_dim].size:
        return (
            f"{op.label} applies the side of its kernel that has size D = {window.size} to the "
            f"words of {format_shape(x)}. It needs (N, 1, L, D) and `kernel_size=(k, D)`."
        )
    factor, min_size = x[dim][0], window.span - 2 * window.padding
    min_length = -((factor.offset - min_size * factor.divisor) // max(factor.scale, 1))
    requirement = f"L ≥ {min_length}" if factor.scale else f"{window.span} positions"
    return (
        f"{op.label} has a filter of k = {window.size}, which needs {requirement}, but it gets "
        f"{format_axis(x[dim])}. Pad the sentences, or use a smaller region size."
    )


def _format_kernel_exceeds_features(run: Run, op: Op, dim: int) -> str:
    x = run.get_input_layout(op)
    length_dim = find_dim(x, "L")
    sizes = tuple(get_size(x[n]) if n == dim else w.size for n, w in op.windows.items())
    candidates = []
    if length_dim is not None and length_dim not in op.windows:
        dims = (*(n for n in range(len(x)) if n != length_dim), length_dim)
        candidates.append(make_input_fix(("permute", dims)))
    elif has_letter(x[dim], *FEATURE_LETTERS):
        candidates.append(make_argument_fix(op, kernel_size=sizes))
    fix = _recommend_fix(run, op, *candidates)
    return (
        f"{op.label} has kernel size {op.windows[dim].span} on axis {dim} of {format_shape(x)}, "
        f"which has only {format_axis(x[dim])}. {fix}"
    )


def explain_linear_mismatch(run: Run, op: Op) -> Problem | None:
    step, x = run.get_primary_input(op)
    out_features, expected = (1, *op.tensors[1].shape)[-2:]
    actual = get_size(x[-1])
    if actual == expected:
        return None
    prefix = f"{op.label} expects {expected} features but receives"
    message = f"{prefix} {format_axis(x[-1])}"
    ancestors = reversed(run.find_ancestors(step))
    concat = next((a for a in ancestors if a.name in (*CONCATS, "stack")), None)
    widths = [to_axis(get_factors(run.get_layout(t)[1:])) for t in concat.tensors] if concat else []
    total_width = sum(width.size for width in widths)
    if concat and expected in (actual * len(widths), total_width):
        layout = run.layouts[concat.index]
        dim = concat.get_argument(1, "dim", default=0) % len(layout)
        feature_dim = find_dim(layout, *FEATURE_LETTERS)
        if concat.name == "stack" and len(layout) == len(x):
            message = (
                f"`stack` puts {len(widths)} tensors on a new axis, giving {format_shape(x)}, so "
                f"{message}. Concatenate them along the features, with `torch.cat(..., dim=1)`."
            )
            return concat.make_problem(message, axis=dim)
        is_on_wrong_dim = concat.name != "stack" and feature_dim not in (None, dim)
        if is_on_wrong_dim and actual * len(widths) == expected:
            message = (
                f"`{concat.name}` concatenates {len(widths)} tensors along the wrong axis, giving "
                f"{format_shape(layout)}, so {message}. Use the feature axis: `dim={feature_dim}`."
            )
            return concat.make_problem(message, axis=dim)
    flat_size, flatten = get_size(get_factors(x[1:])), make_input_fix(("flatten", (1,)))
    candidates = []
    if len(x) > 2 and (flat_size == expected or actual == 1):
        message += f": it reads only the last axis of {format_shape(x)}."
        resize = _make_linear_fix(op, flat_size, out_features)
        candidates.append(flatten if flat_size == expected else combine_fixes(flatten, resize))
    elif has_letter(x[-1], "L") and actual > 1:
        message += (
            f", in {format_shape(x)}: a size that changes with L. Pool over the words first, so "
            f"that every L gives one width; `nn.Linear({actual}, {out_features})` would suit only "
            "this L."
        )
    else:
        if concat and total_width == actual:
            is_uniform = len(set(widths)) == 1
            terms = f"{len(widths)} × {widths[0]}" if is_uniform else " + ".join(map(str, widths))
            message = f"{prefix} {terms} = {actual}, concatenated on line {concat.location.line}"
        message += "."
        if out_features == actual:
            swap = _make_linear_fix(op, actual, expected)
            reason = "Its arguments are swapped: `in_features` comes first."
            candidates.append(replace(swap, text=f"{reason} {swap.text}"))
        candidates.append(_make_linear_fix(op, actual, out_features))
    fix = _explain_shared_layer(run, op, "in_features", actual) or _recommend_fix(
        run, op, *candidates
    )
    return op.make_problem(f"{message} {fix}", step, len(x) - 1)


def _make_linear_fix(op: Op, in_features: int, out_features: int) -> Fix:
    fix = make_argument_fix(op, in_features=in_features, out_features=out_features)
    return replace(fix, text=op.format_fix(f"nn.Linear({in_features}, {out_features})"))
