"""Convert a Run to a Flow: the steps to display, with their shapes and receptive fields."""

import math
from dataclasses import replace
from itertools import accumulate

from ..dimensions.flow import NOTE_KINDS, Axis, Flow, Problem, Step
from ..dimensions.formulas import format_window_count
from ..dimensions.window import Window
from .axes.attention import MULTI_HEAD, SDPA, infer_weights_layout
from .axes.layouts import FEATURE_LETTERS, Layout, has_letter, to_axis
from .axes.receptive import compute_receptive_fields
from .recording.operations import Op
from .recording.run import Run


def build_flow(run: Run, problems: list[Problem], parameter_count: int) -> Flow:
    """`parameter_count` is the module's total, including parameters that `run` did not use."""
    step_indices = _select_visible_ops(run, {problem.step for problem in problems})
    problems = [p if p.step is None else replace(p, step=step_indices[p.step]) for p in problems]
    bugs = tuple(problem for problem in problems if problem.kind not in NOTE_KINDS)
    notes = tuple(problem for problem in problems if problem.kind in NOTE_KINDS)
    flow = Flow(_build_steps(run, step_indices), bugs, notes, run.error)
    if run.failed_op:
        return flow
    return replace(flow, unused_parameters=max(parameter_count - flow.parameters, 0))


def _select_visible_ops(run: Run, highlighted: set[int | None]) -> dict[int, int]:
    """Map the index of each Op to display to its index in `Flow.steps`.

    Unused secondary outputs are omitted, as are a torch.nn layer's operations on its own weights.
    """
    used = {*run.outputs, *(index for op in run.attempted_ops for index in op.inputs)}
    visible = []
    for op in run.ops:
        is_user_constant = op.index in used and not op.location.in_torch_layer
        is_relevant = op.index in run.input_dependent or op.name == "embedding" or is_user_constant
        if op.index in highlighted or (is_relevant and (op.index in used or not op.output_index)):
            visible.append(op.index)
    # The step before each fused attention Op is reserved for its weights.
    counts = (1 + bool(_get_weights_layout(run, run.ops[index])) for index in visible)
    return {index: total - 1 for index, total in zip(visible, accumulate(counts), strict=True)}


def _get_weights_layout(run: Run, op: Op) -> Layout | None:
    """Return (N, H, L, L) for fused attention, which returns no tensor of that shape."""
    if op.name not in (SDPA, MULTI_HEAD) or op.output_index:
        return None
    return infer_weights_layout(op, *map(run.get_layout, op.tensors[:2]))


def _build_steps(run: Run, step_indices: dict[int, int]) -> tuple[Step, ...]:
    steps, parameter_count, fields = [], 0, compute_receptive_fields(run)
    main_path = {0, *run.feature_indices, *run.outputs}
    for op, layout in zip(run.ops, run.layouts, strict=True):
        parameter_count += op.parameter_count  # an omitted Op's count goes to the next step
        if op.index not in step_indices:
            continue
        window, formula = _get_window_and_formula(run, op)
        step = Step(
            op.name,
            tuple(map(to_axis, layout)),
            tuple(step_indices[index] for index in op.inputs if index in step_indices),
            formula,
            parameter_count,
            op.dtype.itemsize,
            window,
            _get_filter_axes(run, op, window) if window and op.is_conv else (),
            op.location.module,
            op.location.line or None,
            op.location.source,
            minor=op.index not in main_path and not parameter_count,
            reads=fields.get(op.index),
        )
        if weights_layout := _get_weights_layout(run, op):
            axes = tuple(map(to_axis, weights_layout))
            # It takes no memory, since fused kernels need not materialize the weights.
            steps.append(
                replace(step, name="attention weights", axes=axes, parameters=0, item_bytes=0)
            )
            value = op.tensors[2].producer
            value_steps = (step_indices[value],) if value in step_indices else ()
            step = replace(step, inputs=(len(steps) - 1, *value_steps))
        steps.append(step)
        parameter_count = 0
    return tuple(steps)


def _get_filter_axes(run: Run, conv: Op, window: Window) -> tuple[Axis, ...]:
    """Return (F, k, the features per word) for the weight of `conv`."""
    _, in_channels, _, *kernel_widths = conv.tensors[1].shape
    x, width = run.get_input_layout(conv), in_channels * math.prod(kernel_widths)
    feature_axes = [axis for axis in (x[-1], x[1]) if has_letter(axis, *FEATURE_LETTERS)]
    letter = to_axis(feature_axes[0]).letter if feature_axes else ""
    filters = to_axis(run.layouts[conv.index][1])
    return filters, Axis(window.size, "k", "L"), Axis(width, str(width), letter)


def _get_window_and_formula(run: Run, op: Op) -> tuple[Window | None, str]:
    """Return `op`'s window along L, and for a convolution, the formula for W_k."""
    window, x = op.windows.get(2), run.get_input_layout(op)
    if not (window and op.spatial_rank and x[2:]) or [factor.letter for factor in x[2]] != ["L"]:
        return None, ""
    has_formula = op.is_conv and op.get_argument(4, "padding") != "same"
    return window, format_window_count(window, x[2][0].size) if has_formula else ""
