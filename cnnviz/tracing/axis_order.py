"""Decide which input axis is N and which is L, by diagnosing the model under each order."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from ..dimensions.flow import NOTE_KINDS, Problem
from ..errors import CnnvizError
from .axes.layouts import format_shape, format_symbols
from .axes.propagation import PERMUTES, infer_layouts
from .checks.axis_misuse import check_axis_usage, find_ops_along_batch
from .checks.batch_first import BatchFirstBug
from .checks.crashes import explain_crash
from .checks.fixes import apply_fix
from .diagnosis import RERUN_CHECKS, SHAPE_KINDS, Diagnosis
from .recording.calls import AxisOrder, ModuleCall
from .recording.limits import TraceLimitError
from .recording.recorder import record_run
from .recording.reruns import Reruns
from .recording.run import Run

WRONG_ORDER_KINDS = ("axis", "leak", "rows")  # what a valid model shows if N and L are swapped
MIN_PLAUSIBLE_LENGTH = 5  # an axis shorter than this, and than N, is unlikely to be L


def list_axis_orders(call: ModuleCall, axes: str | None) -> list[AxisOrder]:
    """List the possible axis orders of the primary input, the default first."""
    words = call.primary.value
    if axes is not None:
        orders = [re.findall(r"\w+", str(axes))]
        if orders[0].count("N") != 1 or orders[0].count("L") != 1 or len(orders[0]) > words.dim():
            raise CnnvizError(
                f"axes is {axes!r}, for an input of shape {tuple(words.shape)}. Name its axes in "
                'order, with one N and one L, as in "L N" or "N D L".'
            )
    elif isinstance(call.primary.original, PackedSequence):
        orders = [["N", "L"]]
    elif words.is_floating_point() and words.dim() > 2:
        defaults = ["N L", "L N", "N D L"] if words.dim() == 3 else ["N _ L", "N L", "N D _ L"]
        orders = [order.split() for order in defaults]
    else:
        orders = [["N", "L"], ["L", "N"]] if words.dim() > 1 else []
    # A 1-D input, such as lengths or labels, determines N.
    batch_sizes = {len(item.value) for item in call.inputs if item.value.dim() == 1}
    orders = [order for order in orders if words.shape[order.index("N")] in batch_sizes] or orders
    return [_complete_axis_order(order, words) for order in orders]


def _complete_axis_order(order: list[str], words: Tensor) -> AxisOrder:
    """Extend `order` to the rank of `words`, and name the feature axis of a float input."""
    axes = [name if name in ("N", "L") else "" for name in order]
    axes += [""] * (words.dim() - len(order))
    if words.is_floating_point() and "" in axes:
        dim = order.index("D") if "D" in order else len(axes) - 1 - axes[::-1].index("")
        is_one_hot = ((words == 0) | (words == 1)).all() and words.sum(dim).max() == 1
        axes[dim] = "V" if is_one_hot else "D"
    return tuple(axes)


class Interpretation(NamedTuple):
    """A run with its axes named by one order, and the problems that follow from that order."""

    run: Run
    problems: list[Problem]
    skipped_checks: list[str]
    diagnosis: Diagnosis | None = None

    @property
    def batch_first_bug(self) -> BatchFirstBug | None:
        return self.diagnosis.batch_first_bug if self.diagnosis else None

    @property
    def has_bugs(self) -> bool:
        return any(problem.kind not in (*NOTE_KINDS, "squeeze") for problem in self.problems)

    @property
    def mismatch_score(self) -> tuple[bool, int, bool]:
        """A sort key: the lower it is, the more likely that the author intended this order."""
        # A crash that occurs only at other sizes may come from resizing the wrong axis.
        symptoms = [
            p for p in self.problems if p.kind in WRONG_ORDER_KINDS or (p.kind == "crash" and p.at)
        ]
        count = len(symptoms) + bool(find_ops_along_batch(self.run))
        return self.has_bugs, count, any(problem.kind != "leak" for problem in symptoms)


def select_interpretation(run: Run, orders: list[AxisOrder]) -> Interpretation:
    """Use `orders[0]`, unless it gives shape problems and another order fits the model better."""
    calls = [call for axes in orders for call in run.call.assign_axes(axes).iter_interpretations()]
    first_run, *other_runs = [replace(run, call=call) for call in calls] or [run]
    default = best = _interpret_run(first_run)
    tied_orders = []
    for other in other_runs if any(p.kind in SHAPE_KINDS for p in default.problems) else ():
        axes, sizes = other.call.primary.axes, other.sizes
        if find_ops_along_batch(infer_layouts(other)):
            continue
        candidate = _interpret_run(other)
        # N moves only if the model is then valid, or if its layers treat N as the sequence.
        keeps_batch_dim = axes.index("N") == orders[0].index("N")
        if candidate.has_bugs and not (keeps_batch_dim or find_ops_along_batch(default.run)):
            continue
        is_plausible = sizes["L"] >= min(sizes["N"], MIN_PLAUSIBLE_LENGTH)
        fails_as_given = any(p.kind in SHAPE_KINDS and not p.at for p in candidate.problems)
        if fails_as_given and not keeps_batch_dim and _is_fixed_by_batch_first(default, candidate):
            tied_orders.append(axes)
        elif candidate.mismatch_score < best.mismatch_score and is_plausible:
            best = candidate
        elif candidate.mismatch_score <= default.mismatch_score and axes != orders[0]:
            tied_orders.append(axes)
    if best.diagnosis and not run.failed_op and best.diagnosis.reruns.failed_on_unresized_input:
        return _interpret_without_reruns(best.run)
    return best._replace(problems=_add_ambiguity_notes(best, default, tied_orders))


def _is_fixed_by_batch_first(interpretation: Interpretation, alternative: Interpretation) -> bool:
    """Whether the fix for a wrong `batch_first` leaves no bugs, or only unrelated ones."""
    run, bug = interpretation.run, interpretation.batch_first_bug
    if bug is None:
        return False
    with apply_fix(run, bug.op, bug.fix):
        fixed = _interpret_run(record_run(run.module, run.call, run.caller))
    has_order_symptoms = fixed.mismatch_score[1] > 0
    has_evidence = bug.op is run.failed_op or alternative.mismatch_score[1] > 0
    return not fixed.has_bugs or (has_evidence and not has_order_symptoms)


def _add_ambiguity_notes(
    best: Interpretation, default: Interpretation, tied_orders: list[AxisOrder]
) -> list[Problem]:
    """Return `best.problems`, stating the assumed axis order wherever another was possible."""
    run, default_run = best.run, default.run
    default_symbols = format_symbols(default_run.layouts[0])
    if run.call.primary.axes == default_run.call.primary.axes:
        if not tied_orders:
            return best.problems
        argument = _format_axes_argument(tied_orders[0])
        suffix = f" This assumes that the input is {default_symbols}; if not, pass {argument}."
        return [p.extend_message("", suffix) if p.kind in SHAPE_KINDS else p for p in best.problems]
    if run.sizes["N"] < min(run.sizes["L"], MIN_PLAUSIBLE_LENGTH):
        return best.problems
    permute = next((op for op in run.find_consumers(0) if op.name in PERMUTES), None)
    bug = f"this `{permute.name}` is a mistake" if permute else "the model mixes up its axes"
    if default.batch_first_bug and not permute:
        bug = f"`batch_first` is wrong for {default.batch_first_bug.op.label}"
    argument = _format_axes_argument(default_run.call.primary.axes)
    message = (
        f"The input was read as {format_shape(run.layouts[0])}, since the model uses it that way. "
        f"If it is {default_symbols}, {bug}: pass {argument}."
    )
    note = permute.make_problem(message, kind="note") if permute else Problem(message, kind="note")
    return [*best.problems, note]


def _interpret_run(run: Run) -> Interpretation:
    words = run.call.primary.value
    # A float matrix that is never passed to an embedding holds features, and has no L.
    is_float_matrix = words.dim() == 2 and words.is_floating_point()
    if is_float_matrix and all(op.name != "embedding" for op in run.attempted_ops):
        run = replace(run, call=run.call.map_inputs(lambda item: replace(item, axes=())))
    if run.sizes["N"]:
        with suppress(TraceLimitError):
            reruns = Reruns(run)
            diagnosis = Diagnosis(reruns.infer_layouts(run), reruns)
            problems = diagnosis.find_problems()
            return Interpretation(diagnosis.run, problems, diagnosis.skipped_checks, diagnosis)
    return _interpret_without_reruns(run)


def _interpret_without_reruns(run: Run) -> Interpretation:
    run = infer_layouts(run)
    crashes = [explain_crash(run, run.failed_op)] if run.failed_op else []
    skipped_checks = [*RERUN_CHECKS, "dropout in eval mode"]
    return Interpretation(run, [*crashes, *check_axis_usage(run)], skipped_checks)


def _format_axes_argument(axes: AxisOrder) -> str:
    letters = " ".join(letter or "_" for letter in axes)
    return f'`axes="{letters}"`'
