"""Trace any model: run it, name its axes, and report its problems."""

import math
import sys
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from ..dimensions.flow import Flow, Problem
from .arguments import build_call, list_device_placements
from .axes.propagation import infer_layouts
from .axis_order import list_axis_orders, select_interpretation
from .checks.advice import verify_advice
from .checks.crashes import explain_crash
from .checks.trainability import (
    check_gradient_flow,
    check_ineffective_freezing,
    check_topk_order,
    check_unregistered_parameters,
)
from .diagnosis import deduplicate_problems
from .recording.calls import AxisOrder, ModuleCall
from .recording.module_state import preserve_module_state
from .recording.operations import get_shape
from .recording.recorder import get_caller_location, record_run
from .steps import build_flow


def trace(module: nn.Module, *inputs: Any, axes: str | None = None, **keywords: Any) -> Flow:
    """Run `module(*inputs, **keywords)` and return every operation's shape, even if it crashes.

    A shape such as (2, 10) is replaced by random ids. Whether ids are (N, L) or (L, N) is inferred
    from how the model uses them, unless `axes="L N"` states it. The result's `problems` give the
    line that causes each bug, and its `notes` are observations that are not bugs. The module's
    state and the random state are unchanged.
    """
    call = build_call(module, inputs, keywords)
    return trace_call(module, call, list_axis_orders(call, axes))[0]


def trace_call(
    module: nn.Module, call: ModuleCall, orders: list[AxisOrder]
) -> tuple[Flow, ModuleCall]:
    """Return the flow, and `call` with its axes named by the best-fitting of `orders`."""
    caller = get_caller_location()
    # A compiled model hides its operations. `set_stance` imports dynamo, which is slow.
    may_be_compiled = "torch._dynamo" in sys.modules
    with (
        torch.compiler.set_stance("force_eager") if may_be_compiled else nullcontext(),
        torch.inference_mode(False),
        preserve_module_state(module, clone_large_parameters=True),
    ):
        for placement in list_device_placements(call, module):
            if not (run := record_run(module, placement, caller)).failed_op:
                break
        run, problems, skipped, diagnosis = select_interpretation(run, orders)
        problems = [verify_advice(problem) for problem in problems]
    for check in (check_unregistered_parameters, check_ineffective_freezing, check_topk_order):
        problems += check(run)
    problems += diagnosis.check_dropout() if diagnosis else []
    has_float_output = any(run.ops[n].dtype.is_floating_point for n in run.outputs)
    if not run.has_result:
        message = "`forward` returns None. End it with `return`, and the logits."
        problems, skipped = [run.ops[-1].make_problem(message, kind="rows")], []
    elif not run.failed_op and (has_float_output or (run.graph_breaks and not run.outputs)):
        problems += check_gradient_flow(run, diagnosis.longer_run if diagnosis else run)
    elif not run.failed_op:
        skipped.append("whether gradients reach every layer")
    if skipped:
        problems.append(Problem(f"These were not checked: {', '.join(skipped)}.", kind="note"))
    parameter_count = sum(math.prod(get_shape(w)) for w in module.parameters() if get_shape(w))
    return build_flow(run, deduplicate_problems(problems), parameter_count), run.call


def trace_shapes(module: nn.Module, ids: Tensor) -> Flow:
    """Run `ids`, (N, L), once and report only a crash, which is fast enough for a slider."""
    run = infer_layouts(record_run(module, ModuleCall.from_ids(ids), get_caller_location()))
    return build_flow(run, [explain_crash(run, run.failed_op)] if run.failed_op else [], 0)
