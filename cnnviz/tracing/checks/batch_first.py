"""Explain a recurrent or attention layer whose `batch_first` does not match its input."""

from dataclasses import dataclass

from torch import nn

from ...dimensions.flow import Kind, Problem
from ..axes.layouts import find_dim, format_shape
from ..recording.operations import Op
from ..recording.run import Run
from .axis_misuse import find_ops_along_batch
from .edits import Fix, make_input_fix
from .fixes import get_torch_layer, select_fix

SEQUENCE_LAYERS = nn.RNNBase | nn.MultiheadAttention


@dataclass(frozen=True)
class BatchFirstBug:
    op: Op
    fix: Fix

    def explain(self, run: Run, kind: Kind) -> Problem:
        step, x = run.get_primary_input(self.op)
        dim = find_dim(x, "N")
        message = (
            f"{self.op.label} takes axis {dim} of {format_shape(x)} for the words, so it operates "
            f"across N, the sentences. {self.fix.text}"
        )
        return self.op.make_problem(message, step, dim, kind)


def find_batch_first_bug(run: Run) -> BatchFirstBug | None:
    """Find a layer that treats N as the sequence, and a fix that has been run on `run.module`."""
    for op in find_ops_along_batch(run):
        layer = get_torch_layer(run, op)
        if isinstance(layer, SEQUENCE_LAYERS):
            fix = select_fix(run, op, *_list_fixes(op, layer))
            return BatchFirstBug(op, fix) if fix else None
    return None


def _list_fixes(op: Op, layer: nn.RNNBase | nn.MultiheadAttention) -> list[Fix]:
    current = layer.batch_first
    text = op.format_fix(f"batch_first={not current}")
    if op.location.module.endswith(".self_attn"):  # the argument belongs to the enclosing layer
        text = f"In `__init__`, build the layer that holds it with `batch_first={not current}`."
    toggle = Fix(
        text,
        lambda other: setattr(other, "batch_first", not current),
        has_same_bug=lambda _, other: (
            isinstance(other, SEQUENCE_LAYERS) and other.batch_first == current
        ),
    )
    if isinstance(layer, nn.MultiheadAttention):
        return [toggle]
    transpose = make_input_fix(("transpose", (0, 1)))
    reason = f"It has `batch_first={current}`, and the lines after it rely on that."
    return [toggle, Fix(f"{reason} {transpose.text}", input_methods=transpose.input_methods)]
