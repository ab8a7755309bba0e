"""The dimension explorer: a control for each size, above the picture of every shape."""

import html
import re
from collections.abc import Mapping
from typing import Any

from ..config import Architecture
from ..dimensions.code import generate_pytorch_code
from ..dimensions.flow import Flow
from ..dimensions.formulas import shapes
from ..drawing.flow.diagram import draw_flow
from ..drawing.kit.picture import Picture
from ..errors import CnnvizError
from ..text.example_sentence import ARCHITECTURE
from .controls import Button, Choice, Markup, Row, SizeBox, Slider
from .panel import Panel, portable

MAX_REGIONS = 16
POOLINGS = ("1-max", "2-max", "3-max", "5-max", "local-max-3", "local-average-3")
SLIDERS = {  # label, axis letter, and the default range
    "batch": ("N batch", "N", 1, 8),
    "length": ("L words", "L", 1, 30),
    "dim": ("D dims", "D", 1, 12),
    "filters": ("F filters", "F", 1, 12),
    "classes": ("C classes", "C", 1, 8),
    "padding": ("padding", "", 0, 5),
    "stride": ("stride", "", 1, 5),
    "dilation": ("dilation", "", 1, 4),
}
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


@portable
def explore_shapes(arch: Architecture | None = None, batch: int = 1, **changes: Any) -> "Explorer":
    """Open the explorer at `arch`, or at the 7 × 5 example. Keywords change its fields."""
    arch = arch or ARCHITECTURE
    if unknown := sorted(set(changes) - set(vars(arch))):
        raise CnnvizError(
            f"The explorer has no option {unknown[0]!r}. Use batch, or any of: "
            f"{', '.join(vars(arch))}."
        )
    return Explorer(arch.but(**changes), batch)


class Explorer(Panel):
    """`.arch`, `.flow`, `.picture` and `.code` follow the controls."""

    def __init__(self, arch: Architecture, batch: int) -> None:
        shapes(arch, batch)  # raises for invalid arguments
        if len(arch.regions) > MAX_REGIONS:
            raise CnnvizError(
                f"The explorer holds up to {MAX_REGIONS} region sizes, not {len(arch.regions)}. "
                "Use shapes(arch) for a still picture."
            )
        self.initial_arch = arch
        self.flow: Flow | None = None
        values = {**vars(arch), "batch": batch}
        self.sliders = {
            name: Slider(label, values[name], low, high, letter)
            for name, (label, letter, low, high) in SLIDERS.items()
        }
        if arch.one_hot:  # each word is its own dimension, so D is V
            self.sliders["dim"].description = "V vocab"
        self.pooling = Choice("pooling", POOLINGS, arch.pooling)
        self.add = Button("add k", self.add_region)
        self.regions: dict[Slider, Row] = {}
        self.branches, self.listing = Row(), Markup()
        for k in arch.regions:
            self._create_region(k)
        self._update_regions()
        sizes = (Row(slider, SizeBox(slider), together=True) for slider in self.sliders.values())
        super().__init__([Row(*sizes), self.branches], self._render, below=[self.listing])

    @property
    def arch(self) -> Architecture:
        sizes = {name: control.value for name, control in self.sliders.items() if name != "batch"}
        if self.initial_arch.one_hot:
            sizes["vocabulary"] = sizes["dim"]
        regions = tuple(control.value for control in self.regions)
        return self.initial_arch.but(**sizes, regions=regions, pooling=self.pooling.value)

    @property
    def code(self) -> str:
        return generate_pytorch_code(self.arch, self.sliders["batch"].value)

    def add_region(self) -> None:
        """Add a branch one word wider than the widest so far."""
        if len(self.regions) < MAX_REGIONS:
            self.observe_controls(self._create_region(max(self.arch.regions) + 1))
            self._update_regions()
            self.redraw()

    def remove_region(self, control: Slider) -> None:
        if control in self.regions and len(self.regions) > 1:  # a double click sends two events
            del self.regions[control]
            self._update_regions()
            self.redraw()

    @property
    def settings(self) -> dict[str, str]:
        sizes = {control.key: str(control.value) for control in self.sliders.values()}
        regions = ",".join(str(control.value) for control in self.regions)
        return {**sizes, "pooling": self.pooling.value, "k": regions}

    def restore(self, settings: Mapping[str, str]) -> None:
        sizes = settings.get("k", "").split(",")[:MAX_REGIONS]
        if all(re.fullmatch("[1-9][0-9]{0,9}", k) for k in sizes):
            self.regions.clear()
            self.observe_controls(*(self._create_region(int(k)) for k in sizes))
            self._update_regions()
            self.redraw()
        super().restore(settings)

    def _render(self, width: int) -> Picture:
        self.listing.value = ""  # stays empty if `shapes` raises
        previous, self.flow = self.flow, shapes(self.arch, self.sliders["batch"].value)
        self.listing.value = _render_code(self.code)
        # After an impossible setting nearly everything would be new, so nothing is singled out.
        previous = None if previous is None or previous.problems else previous
        return draw_flow(self.flow, previous, width=width)

    def _create_region(self, k: int) -> Slider:
        control = Slider("k", k, 1, 10, "L")
        remove = Button("×", lambda: self.remove_region(control))
        self.regions[control] = Row(control, SizeBox(control), remove, together=True)
        return control

    def _update_regions(self) -> None:
        for number, (control, group) in enumerate(self.regions.items(), start=1):
            control.description = f"k{str(number).translate(_SUBSCRIPTS)}"
            remove = group.children[-1]
            remove.tooltip = f"Remove {control.description}"
            remove.disabled = len(self.regions) == 1
        self.add.disabled = len(self.regions) >= MAX_REGIONS
        self.branches.children = [self.pooling, *self.regions.values(), self.add]


def _render_code(code: str) -> str:
    lines = [html.escape(line).partition("# ") for line in code.splitlines()]
    comment_tag = '<span class="cnnviz-comment">'
    body = "\n".join(
        f"{start}{comment_tag}{mark}{end}</span>" if mark else start for start, mark, end in lines
    )
    title = "<b>The same in PyTorch.</b> Click it, copy it, and paste it into a cell."
    return f"{title}<pre>{body}</pre>"
