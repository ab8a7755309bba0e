"""A panel that draws the Flow returned by a function of its controls' values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..dimensions.flow import Flow
from ..drawing.flow.cone import draw_cone
from ..drawing.flow.diagram import draw_flow
from ..drawing.kit.picture import Picture
from .controls import Choice, Row, SizeBox, Slider
from .panel import Panel, portable

# The arguments of a Slider (label, value, low, high, letter) or a Choice (label, options, value).
Description = tuple[Any, ...]


class FlowExplorer(Panel):
    """`.flow` is the latest flow, and each control is an attribute with its name."""

    def __init__(
        self,
        compute_flow: Callable[..., Flow],
        controls: Mapping[str, Description],
        words: Sequence[str],
        extendable: bool,
    ) -> None:
        self.compute_flow, self.words = compute_flow, words
        self.flow: Flow | None = None
        self.controls = {
            name: (Slider if isinstance(arguments[1], int) else Choice)(*arguments)
            for name, arguments in controls.items()
        }
        row = [
            Row(control, SizeBox(control), together=True)
            if extendable and isinstance(control, Slider)
            else control
            for control in self.controls.values()
        ]
        super().__init__([Row(*row)], self._render)
        for name, control in self.controls.items():
            if not hasattr(self, name):  # do not shadow a widget trait, such as `layout`
                setattr(self, name, control)

    def _render(self, width: int) -> Picture:
        values = {name: control.value for name, control in self.controls.items()}
        previous, self.flow = self.flow, None  # stays None if `compute_flow` raises
        self.flow = self.compute_flow(**values)
        if self.words:
            return draw_cone(self.flow, self.words, width)
        return draw_flow(self.flow, previous, width=width)


@portable
def explore_flows(
    compute_flow: Callable[..., Flow],
    controls: Mapping[str, Description],
    words: Sequence[str] = (),
    extendable: bool = False,
) -> FlowExplorer:
    """Redraw `compute_flow(name=value, ...)` whenever a control changes.

    With `words`, draw the receptive field over them in place of the shapes. With `extendable`,
    a typed size may lie beyond its slider's range.
    """
    return FlowExplorer(compute_flow, controls, words, extendable)
