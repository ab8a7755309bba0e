"""Check how a model reads the outputs and final states of its recurrent layers."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ...dimensions.flow import Kind, Problem
from ..axes.layouts import find_dim, format_shape, get_factors, get_size
from ..axes.propagation import RNNS
from ..recording.operations import Op, Patch
from ..recording.reruns import Reruns
from ..recording.run import Run
from .batch_axis import find_batched_output
from .comparison import SAME_SHAPE_TOLERANCE, exceeds_tolerance
from .edits import make_call_fix
from .fixes import Outcome, evaluate_fix


def check_recurrent_layers(run: Run, reruns: Reruns) -> Iterator[Problem]:
    live = {op.index for op in run.find_ancestors(*run.outputs)}
    for rnn in _find_rnn_calls(run):
        if rnn.index in live:
            yield from _check_last_position(run, rnn, reruns)
        elif any(state.index in live for state in _get_states(run, rnn)):
            yield from _check_state_rows(run, rnn, reruns)


def check_state_read(run: Run, kind: Kind) -> Problem | None:
    """Report the one call that reads a final state, if reading the top layer repairs `run`."""
    if not run.failed_op and find_batched_output(run) is not None:
        return None
    for rnn in _find_rnn_calls(run):
        state = _get_states(run, rnn)[0]
        readers = run.find_consumers(state.index)
        if readers and readers[0].location == rnn.location:  # it unsorts a packed batch
            state, readers = readers[0], run.find_consumers(readers[0].index)
        if len(readers) != 1 or len(state.shape) != 3 or len(readers[0].tensors) != 1:
            continue
        op, row_count = readers[0], 1 + _is_bidirectional(rnn)
        fix = make_call_fix(op, "", lambda _, h, n=row_count: torch.cat(list(h[-n:]), dim=1))
        is_top_layer = op.shape == (state.shape[1], row_count * state.shape[2])
        if not is_top_layer and evaluate_fix(run, op, fix) is Outcome.COMPLETES:
            message = (
                f"{_describe_state(run, rnn)}. This line turns it into "
                f"{format_shape(run.layouts[op.index])}, which does not suit the rest of the "
                f"model. {_suggest_top_layer(run, rnn)}"
            )
            return op.make_problem(message, state.index, 0, kind)
    return None


def check_unselected_state(run: Run) -> list[Problem]:
    """Report a final state whose axis of layers and directions reaches the linear layer."""
    if run.failed_op:
        layouts = [run.get_input_layout(run.failed_op)] if run.failed_op.name == "linear" else []
    else:
        layouts = [run.layouts[n] for n in run.outputs if find_dim(run.layouts[n], "C") is not None]
    if any(len(x) != 3 for x in layouts):
        return []
    leading = [factor for x in layouts for factor in get_factors(x[:-1])]
    for rnn in _find_rnn_calls(run):
        for state in _get_states(run, rnn):
            x = run.layouts[state.index]
            if len(x) < 3 or get_size(x[0]) == 1 or not any(f is x[0][0] for f in leading):
                continue
            op = next((c for c in run.find_consumers(state.index) if c.name == "squeeze"), state)
            remark = ", and `squeeze` removes only an axis of size 1" * (op is not state)
            message = (
                f"{_describe_state(run, rnn)}{remark}, so the linear layer gets {get_size(x[0])} "
                f"rows for each sentence. {_suggest_top_layer(run, rnn)}"
            )
            return [op.make_problem(message, state.index, 0, "crash" if run.failed_op else "rows")]
    return []


def _check_last_position(run: Run, rnn: Op, reruns: Reruns) -> Iterator[Problem]:
    """Report a bidirectional layer of which only the last position is used."""
    is_packed = _is_packed(rnn)
    length_dim = int(not is_packed and len(rnn.shape) == 3 and rnn.args[-1])  # batch_first
    if not _is_bidirectional(rnn) or min(rnn.shape[length_dim], run.sizes["L"]) == 1:
        return

    def erase_earlier_positions(output: Tensor, *states: Tensor) -> None:
        last_count = states[0].shape[1] if is_packed else 1  # packed rows are ordered by position
        for values in (output.movedim(length_dim, 0)[:-last_count], *states):
            values.fill_(torch.nan)

    if op := _find_discarding_op(run, rnn, reruns, erase_earlier_positions):
        step, x = run.get_primary_input(op)
        message = (
            f"This keeps only the last position of {format_shape(x)}, but {rnn.label} is "
            "bidirectional: there, its backward direction has read only the last word. Use the "
            f"final state `h` instead. {_suggest_top_layer(run, rnn)}"
        )
        yield op.make_problem(message, step, find_dim(x, "L"), "skipped")


def _check_state_rows(run: Run, rnn: Op, reruns: Reruns) -> Iterator[Problem]:
    """Report final states of which the top layer, or one of its directions, is never read."""
    state = _get_states(run, rnn)[0]
    row_count, direction_count = state.shape[0], 1 + _is_bidirectional(rnn)

    def find_discarding_op(row: int) -> Op | None:
        return _find_discarding_op(
            run, rnn, reruns, lambda _, *states: [h[row].fill_(torch.nan) for h in states]
        )

    top_rows = range(row_count - direction_count, row_count) if row_count > 1 else ()
    if not (op := next(filter(None, map(find_discarding_op, top_rows)), None)):
        return
    used = [row for row in range(row_count) if not find_discarding_op(row)]
    unused = "the top layer"
    if set(top_rows).intersection(used):
        unused = f"the top layer's {'forward' if row_count - 1 in used else 'backward'} direction"
    message = (
        f"{_describe_state(run, rnn)}, from the bottom up. The output uses only "
        f"row{'s' * (len(used) > 1)} {', '.join(map(str, used))}, so {unused} never learns. "
        f"{_suggest_top_layer(run, rnn)}"
    )
    if used:
        yield op.make_problem(message, state.index, 0, "unused")


def _find_discarding_op(run: Run, rnn: Op, reruns: Reruns, erase: Callable[..., Any]) -> Op | None:
    """Let `erase` write NaN into the results of `rnn`, and find the Op that discards every NaN.

    Return None if the output depends on the erased values.
    """

    def call_and_erase(call: Callable[..., Any], *tensors: Tensor) -> Any:
        results = call(*tensors)
        erase(*results)
        return tuple(result.clone() for result in results)  # so that the run stores the NaNs

    patch = Patch(rnn.name, lambda op: op.location == rnn.location, call_and_erase)
    rerun, baseline = reruns.run_patched(patch), reruns.batch_run
    nan_indices = {op.index for op in rerun.ops if op.value is not None and op.value.isnan().any()}
    if len(rerun.outputs) != len(baseline.outputs) or nan_indices.intersection(rerun.outputs):
        return None
    for index, baseline_index in zip(rerun.outputs, baseline.outputs, strict=True):
        a, b = rerun.ops[index].value, baseline.ops[baseline_index].value
        if a is None or b is None or a.shape != b.shape:
            return None
        if exceeds_tolerance(a, b, SAME_SHAPE_TOLERANCE):  # a comparison can consume a NaN
            return None
    matches = rerun.match_ops(run)
    for op in rerun.find_ancestors(*rerun.outputs):
        is_clean = op.dtype.is_floating_point and op.index not in nan_indices
        if is_clean and nan_indices.intersection(op.inputs):
            return matches.get(op.index)
    return None


def _find_rnn_calls(run: Run) -> list[Op]:
    return [op for op in run.ops if op.name in RNNS and not op.output_index]


def _get_states(run: Run, rnn: Op) -> tuple[Op, ...]:
    """Return h, and for an LSTM also c."""
    return run.ops[rnn.index + 1 : rnn.index + (3 if rnn.name == "lstm" else 2)]


def _is_packed(rnn: Op) -> bool:
    return isinstance(rnn.args[3], tuple)


def _is_bidirectional(rnn: Op) -> bool:
    """The overload for packed sequences has no `batch_first` after `bidirectional`."""
    return bool(rnn.args[-1 if _is_packed(rnn) else -2])


def _describe_state(run: Run, rnn: Op) -> str:
    shape = format_shape(run.layouts[_get_states(run, rnn)[0].index])
    return f"The final state of {rnn.label} is {shape}, with one row for each layer and direction"


def _suggest_top_layer(run: Run, rnn: Op) -> str:
    unpacking = f"With `output, {'(h, c)' if rnn.name == 'lstm' else 'h'} = ...`,"
    if not _is_bidirectional(rnn):
        return f"{unpacking} take the top layer: `h[-1]`."
    return (
        f"{unpacking} take both directions of the top layer: `torch.cat([h[-2], h[-1]], dim=1)`. "
        f"The next layer then needs {2 * _get_states(run, rnn)[0].shape[-1]} input features."
    )
