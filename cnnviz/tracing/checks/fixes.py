"""Apply a candidate fix to a model and run it, so that only fixes that work are recommended."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum
from typing import Any

from torch import nn

from ..axes.propagation import infer_layouts
from ..recording.limits import TraceLimitError
from ..recording.module_state import get_layer_names, preserve_module_state
from ..recording.operations import Op
from ..recording.recorder import record_run
from ..recording.run import Run
from .axis_misuse import check_axis_usage, find_ops_along_batch
from .batch_axis import check_output, find_batched_output
from .edits import Fix, call_methods, make_call_fix


class Outcome(IntEnum):
    FAILS = 0  # the layer still fails, or now misuses an axis
    PASSES_LAYER = 1  # the layer works, and a later line has a problem
    COMPLETES = 2


def select_fix(run: Run, op: Op, *candidates: Fix) -> Fix | None:
    """Return the first of `candidates` with the best outcome, or None if they all fail.

    Only torch.nn's own layers can be rebuilt, so that edit of any other `op` is returned untested.
    """
    best, best_outcome = None, Outcome.FAILS
    for candidate in candidates:
        if candidate.edit_layer and get_torch_layer(run, op) is None:
            return best or candidate
        target = op.location.module
        others = [f"`{n}`" for n in _select_layers(run, op, candidate).values() if n != target]
        single = replace(candidate, has_same_bug=None)
        for fix in [candidate, single] if others else [single]:
            if (outcome := evaluate_fix(run, op, fix)) is Outcome.COMPLETES:
                names = ", ".join(others[:3]) + f" and {len(others) - 3} more" * (len(others) > 3)
                suffix = f" Do the same for {names}." if fix.has_same_bug else ""
                return replace(fix, text=fix.text + suffix)
            if outcome > best_outcome:
                best, best_outcome = fix, outcome
    return best


def get_torch_layer(run: Run, op: Op) -> Any:
    """Return the layer that called `op`, or None unless its class is one of torch.nn's."""
    names = get_layer_names(run.module) if op.location.in_torch_layer else {}
    layer = next((layer for layer, name in names.items() if name == op.location.module), None)
    return layer if getattr(nn, type(layer).__name__, None) is type(layer) else None


@contextmanager
def apply_fix(run: Run, op: Op, fix: Fix) -> Iterator[None]:
    """Apply `fix` to `run.module` temporarily, except for its `patch`."""

    def transform_input(layer: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return call_methods(args[0], fix.input_methods), *args[1:]

    with preserve_module_state(run.module, clone_large_parameters=False):
        for layer in _select_layers(run, op, fix):
            if fix.edit_layer:
                fix.edit_layer(layer)
            if fix.input_methods:
                layer.register_forward_pre_hook(transform_input)
        yield


def _select_layers(run: Run, op: Op, fix: Fix) -> dict[nn.Module, str]:
    """Return the layers that `fix` edits, with their names."""
    target = None if fix.patch else get_torch_layer(run, op)
    return {
        layer: name
        for layer, name in get_layer_names(run.module).items()
        if layer is target or (fix.has_same_bug and fix.has_same_bug(target, layer))
    }


def run_with_fix(run: Run, op: Op, fix: Fix) -> Run:
    """Repeat `run` with `fix` applied."""
    with apply_fix(run, op, fix):
        patch = fix.patch or run.patch
        return infer_layouts(
            record_run(run.module, run.call, run.caller, is_rerun=True, patch=patch)
        )


def evaluate_fix(run: Run, op: Op, fix: Fix) -> Outcome:
    if fix.input_methods and get_torch_layer(run, op) is None:
        methods = fix.input_methods
        fix = make_call_fix(op, "", lambda call, x, *rest: call(call_methods(x, methods), *rest))
    try:
        fixed = run_with_fix(run, op, fix)
    except TraceLimitError:
        return Outcome.PASSES_LAYER  # too large to test, so it is not refuted
    except (TypeError, ValueError):  # the constructor rejects the arguments
        return Outcome.FAILS
    problems, along_batch = check_axis_usage(fixed, "axis", "scramble"), find_ops_along_batch(fixed)
    broken_ops = [*along_batch, *([fixed.failed_op] if fixed.failed_op else [])]
    layer_names, patch = _select_layers(run, op, fix).values(), fix.patch
    if any(broken.location.module in layer_names for broken in broken_ops):
        return Outcome.FAILS
    fails_again = any((b.name, b.location) == (op.name, op.location) for b in broken_ops)
    if patch and op is run.failed_op and fails_again:
        return Outcome.FAILS
    if any(problem.line == op.location.line and problem.kind == "axis" for problem in problems):
        return Outcome.FAILS
    if fixed.failed_op:
        progress = len(fixed.input_dependent) - len(run.input_dependent)
        # A call that did not fail itself may be followed by an unrelated crash.
        got_further = progress > 0 or (progress == 0 and patch and op is not run.failed_op)
        return Outcome.PASSES_LAYER if got_further or not run.failed_op else Outcome.FAILS
    problems += [problem for problem in check_output(fixed) if problem.kind == "rows"]
    is_valid = not (problems or along_batch) and find_batched_output(fixed) is not None
    return Outcome.COMPLETES if is_valid else Outcome.PASSES_LAYER
