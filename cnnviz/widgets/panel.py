"""Controls above a picture that is redrawn whenever one of them changes."""

import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial, wraps
from itertools import count
from pathlib import Path
from typing import Any

from anywidget import AnyWidget
from IPython.display import display
from traitlets import Dict

from ..drawing.kit import theme
from ..drawing.kit.notice import draw_message
from ..drawing.kit.picture import Picture
from ..errors import CnnvizError
from .controls import Control, InputControl, PictureView, SizeBox, walk_controls

# JupyterLab shows an error for a widget whose kernel has gone, whatever else its output holds.
# A second output therefore holds a static picture, which CSS shows in place of that error.
_INACTIVE_SELECTOR = ".jp-OutputArea-child:not(:has(.cnnviz-panel:not(.cnnviz-gone)))"
_FALLBACK_HTML = f"""<style>
{_INACTIVE_SELECTOR}:has(+ * .cnnviz-spare) {{display: none}}
{_INACTIVE_SELECTOR} + * .cnnviz-spare {{display: block !important}}
</style><div class="cnnviz-spare" style="display: none">"""


class Panel(AnyWidget):
    """`render(width)` reads the controls and returns the picture; `.picture` is the latest one."""

    _esm, _css = Path(__file__).with_suffix(".js"), Path(__file__).with_suffix(".css")
    shown = Dict().tag(sync=True)  # the state that panel.js renders
    remake: "partial[Panel] | None" = None  # see `portable`
    width = theme.WIDTH
    _is_acting = False

    def __init__(
        self,
        controls: Sequence[Control],
        render: Callable[[int], Picture],
        below: Sequence[Control] = (),
    ) -> None:
        super().__init__()
        self.render, self.view, self._control_ids = render, PictureView(), count(1)
        self.children = (*controls, self.view, *below)
        self.observe_controls(*controls)
        self.on_msg(lambda panel, action, buffers: self.act(**action))
        self.redraw()

    def observe_controls(self, *controls: Control) -> None:
        """Redraw when the value of an input among `controls` changes."""
        for control in walk_controls(controls):
            if isinstance(control, InputControl):
                control.observe(self.redraw, "value")

    def redraw(self, change: Any = None) -> None:
        with self._show_errors():
            self._show_picture(self.render(self.width))

    def resize(self, available_width: int) -> None:
        """Lay the picture out for a container of `available_width` pixels."""
        if (width := theme.select_width(available_width)) != self.width:
            self.width = width
            self.redraw()

    def act(self, control: int, value: Any, request_id: str) -> None:
        """Apply the input `value` to the control with id `control`, and acknowledge `request_id`.

        The page sends no further input until it receives that acknowledgment.
        """
        controls = {candidate.number: candidate for candidate in walk_controls(self.children)}
        with self.hold_sync():
            try:
                self._is_acting = True
                with self._show_errors():
                    if control in controls:  # it may have been removed since the page sent this
                        controls[control].act(value)
            finally:
                self._is_acting = False
                self._sync_state(request_id=request_id)

    @contextmanager
    def _show_errors(self) -> Iterator[None]:
        """Replace the picture with any exception, since Jupyter shows none from a callback.

        A CnnvizError describes the controls' values, and ends here. Any other is raised again.
        """
        try:
            yield
        except CnnvizError as error:
            self._show_picture(draw_message(str(error), width=self.width))
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__, limit=-3))
            message = f"{type(error).__name__}: {error}"
            self._show_picture(draw_message(message, code=frames, width=self.width))
            raise

    def _show_picture(self, picture: Picture) -> None:
        self.view.show(picture, defer_hover=self._is_acting)
        self._sync_state()

    @property
    def picture(self) -> Picture:
        return self.view.picture

    @property
    def settings(self) -> dict[str, str]:
        """The values of all inputs, as URL parameters."""
        inputs = (
            control for control in walk_controls(self.children) if isinstance(control, InputControl)
        )
        return {control.key: str(control.value) for control in inputs}

    def restore(self, settings: Mapping[str, str]) -> None:
        """Apply the URL parameters `settings`, skipping invalid ones."""
        controls = list(walk_controls(self.children))
        boxes: dict[Control, Control] = {
            box.slider: box for box in controls if isinstance(box, SizeBox)
        }
        for control in 2 * controls:  # twice, since one control may set another's range
            if isinstance(control, InputControl) and control.key in settings:
                with suppress(ValueError):
                    boxes.get(control, control).act(settings[control.key])
        self.redraw()  # clears the change highlights

    def _sync_state(self, **extra: str) -> None:
        for control in walk_controls(self.children):
            control.number = control.number or next(self._control_ids)
        self.shown = {**self.shown, **extra, "children": [c.serialize() for c in self.children]}

    def _ipython_display_(self) -> None:
        data, metadata = self._repr_mimebundle_() or ({}, {})
        static_html = f"<p>Run this cell to use the controls.</p>{self.picture.html}</div>"
        bundle = {
            "text/html": f'<div class="cnnviz-still">{static_html}',
            "text/plain": self.picture.text,
        }
        display({**data, **bundle}, metadata=metadata, raw=True)
        if "JPY_SESSION_NAME" in os.environ:  # a Jupyter server started this kernel
            display({"text/html": _FALLBACK_HTML + static_html}, raw=True)

    def __repr__(self) -> str:
        return self.picture.text


def portable[**Arguments, Result: Panel](
    factory: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Mark a panel factory that needs at most NumPy, so that the site can call it in the page.

    Its arguments are pickled. A callable argument may need torch or matplotlib: the site's builder
    calls it for every state of the controls, and gives the page a table of the results.
    """

    @wraps(factory)
    def wrapper(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        panel = factory(*arguments, **options)
        panel.remake = partial(wrapper, *arguments, **options)
        return panel

    return wrapper
