"""Stubs for the subset of ipywidgets that cnnviz's controls use. The real package imports IPython.

tests/website/test_widget_stubs.py applies the same actions to both, and compares the results.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace
from typing import Any


class Widget:
    description, disabled = "", False
    value: Any
    observers: list[Callable[[Any], None]]

    def __init__(self, value: Any = "", **traits: Any) -> None:
        self.__dict__.update(traits, value=value, observers=[])

    def observe(self, observer: Callable[[Any], None], name: str) -> None:
        self.observers.append(observer)

    def __setattr__(self, name: str, value: Any) -> None:
        previous_value = vars(self).get("value")
        self.__dict__[name] = value
        if "observers" in vars(self):
            self.normalize_value(name)
            if self.value != previous_value:
                for observer in self.observers:
                    observer(None)

    def normalize_value(self, changed_trait: str) -> None:
        """Constrain `value` to what the other traits allow."""


class IntSlider(Widget):
    readout = True
    min: int
    max: int

    def normalize_value(self, changed_trait: str) -> None:
        self.__dict__["value"] = min(max(self.value, self.min), self.max)


class Dropdown(Widget):
    options: tuple[str, ...]

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "options" or value != self.options:
            super().__setattr__(name, value)

    def normalize_value(self, changed_trait: str) -> None:
        if changed_trait == "options":
            self.__dict__["value"] = self.options[0]


class Button(Widget):
    def on_click(self, callback: Callable[["Button"], None]) -> None:
        self.click = lambda: callback(self)


class Box:
    def __init__(self, children: Sequence[Any]) -> None:
        self.children = children


class AnyWidget:
    hold_sync = nullcontext

    def on_msg(self, callback: Callable[..., None]) -> None:
        """Unused: panels.py passes actions to the panel directly."""


def install_stubs() -> None:
    classes: dict[str, type] = dict.fromkeys(("Widget", "HTML", "IntText", "Text"), Widget)
    classes |= {stub.__name__: stub for stub in (IntSlider, Dropdown, Button, Box)}
    modules: dict[str, dict[str, Any]] = {
        "ipywidgets": classes,
        "anywidget": {"AnyWidget": AnyWidget},
        "traitlets": {"Dict": lambda: SimpleNamespace(tag=lambda sync: {})},
        "IPython": {},
        "IPython.display": {"display": print},
    }
    for name, attributes in modules.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(attributes)
