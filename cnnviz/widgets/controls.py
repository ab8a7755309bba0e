"""The controls of a panel. Each is an ipywidgets control, so Python can set its `.value`.

ipywidgets does not render them: each serializes its state, from which panel.js creates a native
element.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import ipywidgets

from ..drawing.kit import theme
from ..drawing.kit.picture import Picture


class Control:
    """The interface of a control: serialize its state, and apply a user's input."""

    kind = ""
    description: str  # its label, and its name for a screen reader
    value: Any
    hidden = False
    number = 0  # its id, assigned by the panel in the same order in every process

    def serialize(self, **details: Any) -> dict[str, Any]:
        return {
            "id": self.number,
            "kind": self.kind,
            "label": self.description,
            "hidden": self.hidden,
            **details,
        }

    def act(self, value: Any) -> None:
        self.value = value


class InputControl(Control):
    """A control whose value determines the picture."""

    observe: Callable[..., None]

    @property
    def key(self) -> str:
        """Its URL parameter name: "L" for "L words", "batch-pads" for "batch pads"."""
        words = self.description.split()
        return words[0] if len(words[0]) == 1 else "-".join(words).lower()


class Slider(InputControl, ipywidgets.IntSlider):
    """A slider in the color of the axis `letter`. Its range is extended to include `value`."""

    kind = "range"
    max: int

    def __init__(self, label: str, value: int, low: int, high: int, letter: str = "") -> None:
        self.default_max, self.letter = high, letter
        super().__init__(
            value, min=min(low, value), max=self._compute_max(value), description=label
        )

    def serialize(self, **details: Any) -> dict[str, Any]:
        ends = {"min": self.min, "max": self.max, "readout": self.readout}
        return super().serialize(value=self.value, color=theme.get_axis_color(self.letter), **ends)

    def act(self, value: Any) -> None:
        self.value = int(value)

    def set_unclamped(self, value: int) -> None:
        """Set `value`, extending the range if needed and otherwise restoring the default range."""
        self.max = max(self.max, value)  # grow first, so that the value is never clamped
        self.value = value
        self.max = self._compute_max(self.value)

    def _compute_max(self, value: int) -> int:
        return self.default_max if value <= self.default_max else 2 * value


class SizeBox(Control, ipywidgets.IntText):
    """A number input for `slider`. A value above the slider's maximum extends its range."""

    kind = "number"

    def __init__(self, slider: Slider) -> None:
        super().__init__(slider.value)
        self.slider, slider.readout = slider, False
        self.observe(self._on_typed, "value")
        slider.observe(lambda change: setattr(self, "value", slider.value), "value")

    def serialize(self, **details: Any) -> dict[str, Any]:
        return super().serialize(value=self.value, label=self.slider.description)

    def act(self, value: Any) -> None:
        self.slider.set_unclamped(int(value))

    def _on_typed(self, change: Any) -> None:
        if self.value != self.slider.value:
            self.act(self.value)
            self.value = self.slider.value


class TextBox(InputControl, ipywidgets.Text):
    """Its value follows each keystroke. Enter clicks `button`, if there is one."""

    kind = "text"

    def __init__(
        self, label: str, value: str = "", placeholder: str = "", button: "Button | None" = None
    ) -> None:
        super().__init__(value, description=label, placeholder=placeholder)
        self.button = button

    def serialize(self, **details: Any) -> dict[str, Any]:
        button_id = self.button and self.button.number
        return super().serialize(value=self.value, placeholder=self.placeholder, enter=button_id)


class Choice(InputControl, ipywidgets.Dropdown):
    """A dropdown of `options` and `value`. `titles` maps options to their display text."""

    kind = "select"

    def __init__(
        self,
        label: str,
        options: Iterable[str],
        value: str,
        titles: Mapping[str, str] | None = None,
    ) -> None:
        self.titles = titles or {}
        all_options = tuple(dict.fromkeys([*options, value]))
        super().__init__(options=all_options, value=value, description=label)

    def serialize(self, **details: Any) -> dict[str, Any]:
        options = [[self.titles.get(option, option), option] for option in self.options]
        return super().serialize(value=self.value, options=options)

    def act(self, value: Any) -> None:
        if value in self.options:  # the options may have changed since the user saw them
            self.value = value


class Button(Control, ipywidgets.Button):
    """A button. `tooltip` is the accessible name where `label` is only a symbol."""

    kind = "button"

    def __init__(self, label: str, action: Callable[[], None], tooltip: str = "") -> None:
        super().__init__(description=label, tooltip=tooltip)
        self.action = action
        self.on_click(lambda button: action())

    def serialize(self, **details: Any) -> dict[str, Any]:
        return super().serialize(disabled=self.disabled, name=self.tooltip)

    def act(self, value: Any) -> None:
        self.action()  # not `click`, which catches exceptions


class Markup(Control, ipywidgets.HTML):
    """Trusted HTML or SVG, in which any user text is already escaped."""

    kind = "markup"

    def open(self) -> None:
        """Open no comm channel: the markup is sent as part of the panel's state."""

    def serialize(self, **details: Any) -> dict[str, Any]:
        return super().serialize(value=self.value, **details)

    def act(self, value: Any) -> None:
        """Ignore input: markup is read-only."""


class PictureView(Markup):
    """Shows a picture. If its hover layer was left out, the page asks for it with an action."""

    picture: Picture
    lacks_hover = False

    def show(self, picture: Picture, defer_hover: bool = False) -> None:
        self.picture, self.lacks_hover = picture, defer_hover and bool(picture.render_full_svg)
        self.value = picture.base_svg if defer_hover else picture.svg

    def serialize(self, **details: Any) -> dict[str, Any]:
        return super().serialize(minWidth=self.picture.min_width, lacksHover=self.lacks_hover)

    def act(self, value: Any) -> None:
        self.show(self.picture)


class Row(Control, ipywidgets.Box):
    """A horizontal group of controls, which wraps unless `together` is set."""

    description = ""

    def __init__(self, *controls: Control, together: bool = False) -> None:
        super().__init__(controls)
        self.kind = "group" if together else "row"

    def serialize(self, **details: Any) -> dict[str, Any]:
        return super().serialize(children=[child.serialize() for child in self.children])


def walk_controls(controls: Iterable[Control]) -> Iterator[Control]:
    """Yield `controls` and all their descendants, depth first."""
    for control in controls:
        yield control
        yield from walk_controls(getattr(control, "children", ()))
