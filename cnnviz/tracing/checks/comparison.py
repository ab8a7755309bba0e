"""Compare the tensors of two runs, to find where one sentence's values first diverge."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...dimensions.flow import Problem
from ..axes.layouts import Layout, find_dim, format_shape, get_factors, get_size, has_letter
from ..recording.operations import Op
from ..recording.reruns import FIXED_ROW
from ..recording.run import Run
from .batch_axis import suggest_batch_fix

# Relative tolerances. Other shapes select other kernels, which round differently.
SAME_SHAPE_TOLERANCE, OTHER_SHAPE_TOLERANCE = 1e-5, 1e-3


def find_leak(run: Run, other: Run, output: int) -> Op | None:
    """Find the Op where `FIXED_ROW` first depends on the rows that were replaced in `other`."""

    def has_diverged(op: Op, value: Tensor, other_value: Tensor) -> bool:
        layout = run.layouts[op.index]
        return value.shape == other_value.shape and exceeds_tolerance(
            _get_fixed_row(value, layout), _get_fixed_row(other_value, layout), SAME_SHAPE_TOLERANCE
        )

    return _trace_back_divergence(run, other, output, has_diverged)


def explain_leak(run: Run, op: Op) -> Problem:
    step, x = run.get_primary_input(op)
    if op.name == "batch_norm":
        message = (
            f"{op.label} keeps no running statistics, so even in eval mode a sentence's output "
            "depends on the others in its batch."
        )
        return op.make_problem(message, step, find_dim(x, "N"), "note")
    message = (
        f"{op.label} operates across N, the sentences of {format_shape(x)}, so one sentence's "
        f"output depends on the others in its batch. {suggest_batch_fix(op, x)}"
    )
    return op.make_problem(message, step, find_dim(x, "N"), "leak")


def find_first_divergence(run: Run, other: Run, output: int) -> Op | None:
    """Find the Op where the same sentences first differ in `other`, a padded run or N = 1."""

    def has_diverged(op: Op, value: Tensor, other_value: Tensor) -> bool:
        layout = run.layouts[op.index]
        if find_dim(layout, "N") is None or value.dim() != other_value.dim():
            return False
        if other.sizes["N"] == 1:
            row = _get_fixed_row(value, layout)
            return value.numel() == other_value.numel() * run.sizes["N"] and exceeds_tolerance(
                row.flatten(), other_value.flatten(), OTHER_SHAPE_TOLERANCE
            )
        for dim, axis in enumerate(layout):  # exclude the padding, and the longer first sentence
            if has_letter(axis, "N"):
                if axis[0].letter != "N" or get_size(axis) != other_value.shape[dim]:
                    return False
                start = get_size(axis[1:])
                value, other_value = (
                    x.narrow(dim, start, get_size(axis) - start) for x in (value, other_value)
                )
            elif len(axis) == 1 and axis[0].letter == "L" and axis[0].equals_letter:
                other_value = other_value.narrow(dim, 0, min(axis[0].size, other_value.shape[dim]))
        return value.shape == other_value.shape and exceeds_tolerance(
            value, other_value, OTHER_SHAPE_TOLERANCE
        )

    return None if run.used_rng else _trace_back_divergence(run, other, output, has_diverged)


def _trace_back_divergence(
    run: Run, other: Run, output: int, has_diverged: Callable[[Op, Tensor, Tensor], bool]
) -> Op | None:
    """Walk back from an `output` that differs to an Op that differs while its inputs do not."""
    matches = run.match_ops(other)

    def is_different(op: Op) -> bool:
        value, other_value = op.value, matches[op.index].value if op.index in matches else None
        if value is None or other_value is None:
            return False
        return has_diverged(op, value, other_value)

    earliest, candidates = None, [output]
    while op := next((run.ops[n] for n in candidates if n and is_different(run.ops[n])), None):
        earliest = op
        # Inputs with an N axis come first. The others, such as x.mean(0), are expected to differ.
        candidates = sorted(op.inputs, key=lambda n: find_dim(run.layouts[n], "N") is None)
    return earliest


def _get_fixed_row(value: Tensor, layout: Layout) -> Tensor:
    """Select `FIXED_ROW` along N, or return all of `value` if it has no such axis."""
    factors = get_factors(layout)
    dim = next((n for n, f in enumerate(factors) if f.letter == "N" and f.equals_letter), None)
    if dim is None:
        return value
    return value.reshape([factor.size for factor in factors]).select(dim, FIXED_ROW)


def exceeds_tolerance(a: Tensor, b: Tensor, tolerance: float) -> bool:
    if not a.numel():
        return False
    if a.is_floating_point():
        tolerance = max(tolerance, 8 * torch.finfo(a.dtype).eps)
    a, b = (values.real.float().nan_to_num(0, 0, 0) for values in (a, b))
    return bool((a - b).abs().max() > tolerance * a.abs().max() + 1e-7)
