"""The record of a forward pass: every tensor's shape, and the problems found."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ..display import Drawable
from .receptive import ReceptiveField
from .window import Window

Kind = Literal[
    "crash",
    "scramble",  # a reshape mixes unrelated axes
    "axis",  # an operation is applied to the wrong axis
    "skipped",  # positions that do not affect the output
    "leak",  # a sentence's output depends on its batch
    "rows",  # the output lacks a row for each sentence
    "squeeze",  # `squeeze` removes an axis that is 1 only for some inputs
    "untrained",  # weights that the output uses, and that cannot learn
    "unused",  # weights that the output does not use
    "dropout",  # active in eval mode
    "mask",  # a padding mask is inverted
    "unfrozen",  # weights that were meant to be frozen, and still train
    "length",  # the model works at this L, but not at every L
    "padding",  # the output depends on padding
    "softmax",  # on the output
    "activation",  # ReLU on the logits
    "order",  # attention without positions
    "note",
]
NOTE_KINDS = ("length", "padding", "softmax", "activation", "order", "note")  # not bugs


@dataclass(frozen=True)
class Axis:
    size: int
    symbol: str = ""  # "L", "W_3", "3F", "L−2"; empty when only the number is known
    letter: str = ""  # the dimension that it derives from (N, L, D, F, C, V or H), if just one

    def __str__(self) -> str:
        return self.symbol or str(self.size)


class Repeat(NamedTuple):
    block: int  # the same for all the steps of one block
    times: int


@dataclass(frozen=True)
class Step:
    """One operation, and its output tensor."""

    name: str
    axes: tuple[Axis, ...]
    inputs: tuple[int, ...] = ()  # indices in Flow.steps of its input tensors
    formula: str = ""  # with values substituted: "W_3 = 1 + 7 + 0 − 3 = 5"
    parameters: int = 0
    item_bytes: int = 4
    window: Window | None = None
    weights: tuple[Axis, ...] = ()  # the embedding matrix, (V, D), or the filters, (F, k, D)
    module: str = ""  # dotted name of the submodule that ran it, in a trace
    line: int | None = None  # its source line, counted from 1, in a trace
    source: str = ""  # the text of that line
    minor: bool = False  # True for masks, lengths and other tensors without word features
    reads: ReceptiveField | None = None  # the input positions that each position depends on
    # Set when a diagram collapses other steps into this one:
    folded_bytes: int = 0
    first: tuple[str, ...] = ()  # the names of the collapsed steps before it
    then: tuple[str, ...] = ()  # and after it
    parts: tuple[str, ...] = ()  # the steps inside it, if it represents a submodule
    repeat: Repeat | None = None

    @property
    def receptive_field(self) -> int | None:
        """The width of its receptive field, gaps included. None if it reads no words."""
        return self.reads.span if self.reads else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def symbols(self) -> str:
        return f"({', '.join(map(str, self.axes))})"

    @property
    def memory(self) -> int:
        """Bytes in the tensor."""
        return math.prod(self.shape) * self.item_bytes + self.folded_bytes


@dataclass(frozen=True)
class Problem:
    """A bug, or a note, about one step."""

    message: str  # complete sentences: what was received, what was expected, and the fix
    line: int | None = None  # the source line of the cause; formulas have none
    step: int | None = None  # the index in Flow.steps of the tensor to highlight
    axis: int | None = None  # the axis of that tensor to highlight
    source: str = ""  # the text of the line
    window: Window | None = None  # a kernel that is larger than that axis
    kind: Kind = "crash"
    at: tuple[int, int] | None = None  # the N and L that exposed it, if not the input's

    def extend_message(self, prefix: str = "", suffix: str = "") -> "Problem":
        return replace(self, message=prefix + self.message + suffix)


@dataclass(frozen=True)
class Flow(Drawable):
    drawn_by = "cnnviz.drawing.flow.diagram:draw_flow"

    steps: tuple[Step, ...]  # in execution order, up to any crash
    problems: tuple[Problem, ...] = ()  # empty when the model is valid
    notes: tuple[Problem, ...] = ()  # observations that are not bugs
    error: str = ""  # PyTorch's own message, after a crash
    unused_parameters: int = 0  # the count of the module's parameters that no step used

    @property
    def parameters(self) -> int:
        return self.unused_parameters + sum(step.parameters for step in self.steps)

    @property
    def memory(self) -> int:
        """Bytes in all the steps' tensors."""
        return sum(step.memory for step in self.steps)
