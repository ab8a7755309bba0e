"""Search upstream of a crash for the earlier line that caused it."""

import re
from dataclasses import replace

from ...dimensions.flow import Problem
from ..axes.layouts import find_dim, format_axis, format_shape, get_size, has_letter
from ..axes.propagation import CONCATS
from ..axes.reshaping import RESHAPES
from ..recording.containers import iter_leaves
from ..recording.operations import Op
from ..recording.reruns import Reruns
from ..recording.run import Run
from .axis_misuse import check_axis_usage, check_conv_over_batch
from .batch_axis import (
    check_squeezes,
    explain_batch_axis_loss,
    find_batch_axis_loss,
    find_batched_output,
    has_batch_rows,
)
from .crashes import explain_crash
from .edits import has_later_window
from .recurrent import check_unselected_state
from .shape_mismatches import explain_rank_mismatch
from .skipped_positions import recommend_global_pool

MAX_CANDIDATES = 6  # each costs a forward pass
MAX_BATCH_SIZE = 256
_TUPLE = r"(tuple|torch\.return_types\.\w+)"
_TUPLE_ERROR = re.compile(rf"Tensor(, not| as .* got) {_TUPLE}|'{_TUPLE}' object has no")


def find_crash_causes(run: Run, failed_op: Op, other: Run, reruns: Reruns) -> list[Problem]:
    """Return the most likely explanation of `failed_op`. `other` is a run at other sizes."""
    upstream = {op.index for op in run.find_ancestors(*run.final_indices)}
    misuses = check_axis_usage(run, "scramble", "axis")
    problems = (
        _check_tuple_as_tensor(run)
        or check_conv_over_batch(run)
        or check_unselected_state(run)
        or (check_squeezes(run, other) if _has_run_further(other, run) else [])
        or check_fixed_global_pool(run, reruns)
        or [problem for problem in misuses if problem.step in upstream][:1]
        or _check_partial_pool(run, failed_op)
        or _check_unbatched_conv(run)
        or _check_fixed_batch_tensor(run, failed_op, reruns)
        or _check_lost_batch_axis(run, failed_op)
        or [explain_crash(run, failed_op)]
    )
    line = failed_op.location.line
    suffix = f" The crash comes later, on line {line}."
    return [p if p.line == line else p.extend_message(suffix=suffix) for p in problems]


def check_fixed_global_pool(run: Run, reruns: Reruns) -> list[Problem]:
    """Report a pool that was sized to leave one position, and leaves several at this L."""
    pools = _find_final_pools(run)
    for op, dim in [(op, dim) for op, dim in pools if op.shape[dim] > 1][:MAX_CANDIDATES]:
        window, axis = op.windows[dim], run.get_input_layout(op)[dim]
        # Try the length at which the kernel would cover its input exactly.
        excess = get_size(axis) + 2 * window.padding - window.span
        exact_length = run.sizes["L"] - excess * axis[0].divisor
        rerun = reruns.run_at(min(run.sizes["N"], reruns.batch_size), max(exact_length, 1))
        fits = _has_run_further(rerun, run) and (
            rerun.failed_op or find_batched_output(reruns.infer_layouts(rerun))
        )
        covers_most = 2 * window.span > get_size(axis)
        sibling_fits = any(sibling.shape[n] == 1 for sibling, n in pools)
        if (window.span > 3 and (fits or covers_most)) or sibling_fits:
            suits = f", which suits L = {exact_length}" if fits else ""
            message = (
                f"{op.label} leaves {op.shape[dim]} positions where the rest of the model expects "
                f"1: its kernel size is {window.span}{suits}, but at L = {run.sizes['L']} it gets "
                f"{format_axis(axis)} positions."
            )
            return [
                recommend_global_pool(op.make_problem(message, axis=dim, kind="rows"), run, op, dim)
            ]
    return []


def _check_partial_pool(run: Run, failed_op: Op) -> list[Problem]:
    """Report a local pool where the next `cat` or linear layer expects one value per filter."""
    pools, tensors = _find_final_pools(run), failed_op.tensors
    is_ragged = failed_op.name in CONCATS and len({tensor.shape[2:3] for tensor in tensors}) > 1
    in_features = tensors[1].shape[-1] if failed_op.name == "linear" and tensors[1:] else None
    partial = [(op, dim) for op, dim in pools if op.shape[dim] > 1]
    if not (partial and (is_ragged or sum(op.shape[1] for op, _ in pools) == in_features)):
        return []
    op, dim = partial[0]
    message = (
        f"{op.label} pools, but not to one position: its kernel size is {op.windows[dim].size}, "
        f"which leaves {format_axis(run.layouts[op.index][dim])}."
    )
    return [recommend_global_pool(op.make_problem(message, axis=dim), run, op, dim)]


def _find_final_pools(run: Run) -> list[tuple[Op, int]]:
    """Return each pool over L that no other sliding window follows, with the index of L."""
    return [
        (op, dim)
        for op in run.find_ancestors(*run.final_indices)
        for dim in op.windows
        if op.is_kernel_pool and has_letter(run.layouts[op.index][dim], "L")
        if not has_later_window(run, op)
    ]


def _has_run_further(run: Run, baseline: Run) -> bool:
    if run.failed_op is None:
        return True
    return baseline.failed_op is not None and run.failed_op.index > baseline.failed_op.index


def _check_tuple_as_tensor(run: Run) -> list[Problem]:
    """Report a call that returns several tensors, whose tuple was used as one tensor."""
    first_outputs = [op.index - 1 for op in run.ops if op.output_index == 1]
    unused = [n for n in first_outputs if not (run.find_consumers(n) or run.find_consumers(n + 1))]
    if not unused or not _TUPLE_ERROR.search(run.error):
        return []
    op = run.ops[unused[-1]]
    names = (
        "values, indices" if op.is_pooling else "output, (h, c)" if op.name == "lstm" else "a, b"
    )
    message = (
        f"{op.label} returns a tuple, which is then used as a tensor. Unpack it, as "
        f"`{names} = ...`, or add `[0]` for the first, {format_shape(run.layouts[op.index])}."
    )
    return [op.make_problem(message)]


def _check_unbatched_conv(run: Run) -> list[Problem]:
    """At N = 1 a convolution accepts a tensor without a channel axis, and a later line fails."""
    for op in run.find_ancestors(*run.final_indices):
        is_unbatched = op.is_conv and len(op.shape) == op.spatial_rank + 1
        if is_unbatched and has_letter(run.get_input_layout(op)[0], "N"):
            return [explain_rank_mismatch(run, op)]
    return []


def _check_fixed_batch_tensor(run: Run, failed_op: Op, reruns: Reruns) -> list[Problem]:
    """Report a tensor that was created for a fixed N, such as an initial hidden state."""
    candidates = [
        (op, size)
        for op in run.find_ancestors(*failed_op.inputs)
        if op.function and not op.tensors
        for size in dict.fromkeys(op.shape)
        if size != run.sizes["N"] and 0 < size <= MAX_BATCH_SIZE
    ]
    for op, batch_size in candidates[:MAX_CANDIDATES]:
        rerun = reruns.run_at(batch_size, run.sizes["L"])
        match = run.match_ops(rerun).get(op.index)
        if _has_run_further(rerun, run) and match and match.shape == op.shape:
            message = _format_fixed_batch_message(run, op, op.shape, batch_size)
            return [op.make_problem(message, axis=op.shape.index(batch_size))]
    return []


def refine_hardcoded_batch_size(problem: Problem, rerun: Run, batch_size: int) -> Problem:
    """Reword `problem` if its line reshapes to `batch_size`, the N of the original input."""
    dim = rerun.call.primary.axes.index("N")
    for op in rerun.attempted_ops if rerun.sizes["N"] != batch_size else ():
        if op.name in ("view", "reshape") and op.location.line == problem.line:
            shape = tuple(iter_leaves(op.args, int))
            if shape[dim : dim + 1] == (batch_size,) and rerun.sizes["N"] not in shape:
                message = _format_fixed_batch_message(rerun, op, shape, batch_size)
                return replace(problem, message=message)
    return problem


def _format_fixed_batch_message(run: Run, op: Op, shape: tuple[int, ...], batch_size: int) -> str:
    return (
        f"`{op.name}` has the fixed shape {shape}, so it suits only N = {batch_size}. "
        f"Take N from the input, as `ids.shape[{run.call.primary.axes.index('N')}]`."
    )


def _check_lost_batch_axis(run: Run, failed_op: Op) -> list[Problem]:
    """Report an Op that flattened N into the features, or reduced over it."""
    step, x = run.get_primary_input(failed_op)
    op = find_batch_axis_loss(run, step)
    if op is None or not x or has_batch_rows(run, step):
        return []
    is_linear = failed_op.name == "linear"
    is_read_as_features = has_letter(x[-1], "N") or (is_linear and not has_letter(x[0], "L"))
    is_flattened = op.name in RESHAPES and is_read_as_features
    is_reduced = op.is_pooling and find_dim(x, "N") is None
    return [explain_batch_axis_loss(run, op)] if is_flattened or is_reduced else []
