"""Find the positions of a feature map that a fixed-size pool or slice ignores."""

from collections.abc import Iterator

from ...dimensions.flow import Kind, Problem
from ..axes.layouts import Factors, find_dim, format_axis, get_size, has_letter
from ..recording.operations import Op
from ..recording.run import Run
from .edits import attach_fixes, make_global_pool_fix

GLOBAL_POOL_FIX = "Take the maximum over all positions, as in {}, which suits every L."
MAX_LOCAL_POOL_SIZE = 5  # it is normal for pools up to this size to drop a remainder


def recommend_global_pool(problem: Problem, run: Run, pool: Op, dim: int) -> Problem:
    return attach_fixes(problem, run, pool, make_global_pool_fix(run, pool, dim, GLOBAL_POOL_FIX))


def check_pool_coverage(run: Run, op: Op) -> Iterator[Problem]:
    """Report trailing positions that no window of the pool `op` covers."""
    step, x = run.get_primary_input(op)
    for dim, window in op.windows.items():
        if op.output_index or not has_letter(x[dim], "L"):
            continue
        size, covered = get_size(x[dim]), window.rows(op.shape[dim] - 1)[-1] + 1
        if covered >= size - _count_trailing_padding(run, step, dim):
            continue
        # A pool that leaves one position was meant to be global, unless it is part of a stack.
        follows_pool = any(ancestor.is_kernel_pool for ancestor in run.find_ancestors(step))
        max_size = MAX_LOCAL_POOL_SIZE if _is_pooled_again(run, op, dim) else 2 + follows_pool
        message = f"{op.label} {_format_coverage(covered, x[dim])}"
        if op.shape[dim] == 1 and window.size > max_size:
            problem = op.make_problem(message, step, dim, "skipped")
            yield recommend_global_pool(problem, run, op, dim)
            continue
        kind: Kind = "note"
        message += f" {op.format_fix('ceil_mode=True')[:-1]} to keep the rest."
        if size - covered >= MAX_LOCAL_POOL_SIZE:
            kind = "skipped"
            message += f" If it is meant to leave one value, use `x.amax(dim={dim})` instead."
        yield op.make_problem(message, step, dim, kind=kind)


def check_index_coverage(run: Run, op: Op) -> Iterator[Problem]:
    """Report indexing that keeps one of a pool's positions, or a fixed slice before a pool."""
    step, x = run.get_primary_input(op)
    keys, dim, producer = op.index_keys, find_dim(x, "L"), run.ops[step]
    if dim is None or any(key is None for key in keys) or len(run.find_consumers(step)) > 1:
        return
    key, size = op.get_index_key(dim), get_size(x[dim])
    while producer.name in ("squeeze", "relu", "tanh", "dropout") and producer.inputs:
        producer = run.ops[producer.inputs[0]]
    if producer.is_kernel_pool and isinstance(key, int) and size > 1:
        message = (
            f"{producer.label} leaves {size} positions, and line {op.location.line} keeps only "
            f"one, so the words under the others are never seen."
        )
        problem = producer.make_problem(message, step, dim, kind="skipped")
        yield recommend_global_pool(problem, run, producer, dim)
    elif producer.is_conv and isinstance(key, slice) and isinstance(key.stop, int):
        is_fixed = run.verified and not run.layouts[op.index][min(dim, len(op.shape) - 1)][0].scale
        is_pooled = any(consumer.is_pooling for consumer in run.find_consumers(op.index))
        if is_fixed and is_pooled and 0 < key.stop < min(size, run.sizes["L"]):
            fix = GLOBAL_POOL_FIX.format(f"`x.amax(dim={dim})`")
            message = f"This slice {_format_coverage(key.stop, x[dim])} {fix}"
            yield op.make_problem(message, step, dim, kind="skipped")


def _count_trailing_padding(run: Run, index: int, dim: int) -> int:
    """Count the positions that `pad` appended to axis `dim` of Op `index`."""
    origin = run.ops[run.layouts[index][dim][0].origin]
    if origin.name != "pad" or len(origin.shape) != len(run.ops[index].shape):
        return 0
    return int(origin.get_argument(1, "pad")[2 * (len(origin.shape) - dim) - 1])


def _format_coverage(covered: int, axis: Factors) -> str:
    last = get_size(axis) - 1
    skipped = f"position {last} is" if covered == last else f"positions {covered} to {last} are"
    return (
        f"covers only the first {covered} of {format_axis(axis)} positions. Counting from 0, "
        f"{skipped} never seen, so the end of the sentence is ignored."
    )


def _is_pooled_again(run: Run, pool: Op, dim: int) -> bool:
    """Whether a later convolution or pool reads axis `dim` of the output of `pool`."""
    axis, later = run.layouts[pool.index][dim], run.ops[pool.index + 1 :]
    return any((op.is_conv or op.is_pooling) and axis in run.get_input_layout(op) for op in later)
