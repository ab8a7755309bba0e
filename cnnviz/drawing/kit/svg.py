"""A minimal SVG builder that escapes all text and attribute values.

Consecutive frames of a widget share most elements, so the markup of each element is cached.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from html import escape
from typing import Any

from . import theme
from .picture import Picture
from .typography import (
    SUBSCRIPT_SCALE,
    RichText,
    measure_text_width,
    strip_unprintable,
    truncate_text,
    wrap_text,
)

# The rule uses combinators and no ids, so that two pictures on one page
# cannot highlight each other.
_HOVER_CSS = (
    ".cnnviz-target:hover+.cnnviz-lit,.cnnviz-target:hover>.cnnviz-lit:first-child{display:inline}"
    ".cnnviz-target{cursor:crosshair}.cnnviz-lit{pointer-events:none}"
    f"g.cnnviz-target>rect:hover{{stroke:{theme.FOREGROUND};stroke-width:2.5}}"
)

Box = tuple[float, float, float, float]  # x, y, width and height


class Canvas:
    """An SVG group whose children are painted in insertion order.

    Extra keywords become SVG attributes: `stroke_width=2` gives `stroke-width="2"`.
    """

    def __init__(self, **style: Any) -> None:
        self.start_tag = _render_start_tag("g", **style)
        self.children: list[str | Canvas] = []
        self.deferred_layers: list[Callable[[Canvas], None]] = []

    def render(self, include_deferred: bool = False) -> str:
        """Return the group's markup, and with `include_deferred` its deferred layers on top."""
        children = [*self.children]
        for draw_layer in self.deferred_layers if include_deferred else ():
            draw_layer(layer := Canvas())
            children.append(layer)
        markup = [
            item if isinstance(item, str) else item.render(include_deferred) for item in children
        ]
        return f"{self.start_tag}>{''.join(markup)}</g>" if markup else ""

    def has_deferred_layers(self) -> bool:
        groups = (child for child in self.children if isinstance(child, Canvas))
        return bool(self.deferred_layers) or any(map(Canvas.has_deferred_layers, groups))

    def defer_layer(self, draw_layer: Callable[..., None], *arguments: Any) -> None:
        """Call `draw_layer(canvas, *arguments)` only when the picture's full SVG is needed.

        Hover targets are up to half of a picture, and a widget needs none while a slider moves.
        """
        self.deferred_layers.append(lambda layer: draw_layer(layer, *arguments))

    def add_element(self, tag: str, **attributes: Any) -> None:
        self.children.append(_render_start_tag(tag, **attributes) + " />")

    def group(self, x: float = 0, y: float = 0, **style: Any) -> "Canvas":
        """Add and return a child canvas with origin (x, y). It paints behind later siblings."""
        transform = f"translate({x:.1f} {y:.1f})" if x or y else None
        self.children.append(child := Canvas(**{"transform": transform, **style}))
        return child

    def add_canvas(self, child: "Canvas", x: float = 0, y: float = 0) -> None:
        """Add at (x, y) a canvas that was drawn separately, so that it could be measured first."""
        self.group(x, y).children.append(child)

    def rect(self, x: float, y: float, width: float, height: float, **style: Any) -> None:
        self.add_element("rect", x=x, y=y, width=width, height=height, **style)

    def line(self, x1: float, y1: float, x2: float, y2: float, **style: Any) -> None:
        self.add_element("line", x1=x1, y1=y1, x2=x2, y2=y2, **{"stroke": theme.CONNECTOR, **style})

    def path(self, commands: str, **style: Any) -> None:
        start_tag = _render_start_tag(
            "path", **{"fill": "none", **style}
        )  # commands are too long to cache
        self.children.append(f'{start_tag} d="{escape(commands)}" />')

    def text(
        self,
        x: float,
        y: float,
        content: RichText,
        size: float = 13,
        *,
        anchor: str | None = None,
        bold: bool = False,
        mono: bool = False,
        **style: Any,
    ) -> None:
        """Add one line of text with its baseline at `y`. `anchor` may be "middle" or "end"."""
        style.setdefault("font_weight", "bold" if bold else None)
        style.setdefault("font_family", theme.MONO_FONTS if mono else None)
        start_tag = _render_start_tag("text", x=x, y=y, font_size=size, text_anchor=anchor, **style)
        markup = _render_text(content if isinstance(content, str) else tuple(content), size)
        self.children.append(f"{start_tag}>{markup}</text>")

    def paragraph(
        self, x: float, y: float, text: str, max_width: float, size: float = 13, **style: Any
    ) -> float:
        """Add `text` wrapped to `max_width`, from the baseline `y`. Return the last baseline."""
        lines = wrap_text(text, max_width, size)
        for index, line in enumerate(lines):
            self.text(x, y + index * (size + 4), line, size, **style)
        return y + (len(lines) - 1) * (size + 4)

    def set_tooltip(self, text: str) -> None:
        """Set the native tooltip of this group."""
        self.children.append(f"<title>{_render_text(text)}</title>")

    def add_hover(self, x: float, y: float, width: float, height: float, **style: Any) -> "Canvas":
        """Add a hover target, and return a canvas that is visible only while it is hovered.

        Add targets last, so that no other element intercepts the pointer.
        """
        self.rect(x, y, width, height, class_="cnnviz-target", fill="transparent", **style)
        return self.group(class_="cnnviz-lit", display="none", pointer_events="none")

    def add_hover_column(self, box: Box, captions: Sequence[str], picture_width: float) -> "Canvas":
        """Like `add_hover`, for a column of equal cells in `box`, one for each of `captions`.

        The hovered cell is outlined, and its caption is shown above it.
        """
        x, top, width, height = box
        height /= len(captions)
        column = self.group(class_="cnnviz-target", font_size=12, text_anchor="middle")
        highlight = column.group(class_="cnnviz-lit", display="none", pointer_events="none")
        target = _render_start_tag(
            "rect", class_="cnnviz-target", x=x, width=width, height=height, fill="transparent"
        )
        # Formatted directly, since a picture has hundreds of cells.
        for row, caption in enumerate(captions):
            y = top + row * height
            markup = _render_caption(x + width / 2, y, caption, picture_width)
            column.children.append(
                f'{target} y="{y:g}" /><g class="cnnviz-lit" display="none">{markup}</g>'
            )
        return highlight

    def add_caption(self, x: float, bottom: float, text: str, picture_width: float) -> None:
        """Add `text` in an opaque box above the point (x, bottom), inside the picture."""
        caption = self.group(font_size=12, text_anchor="middle")
        caption.children.append(_render_caption(x, bottom, text, picture_width))

    def to_picture(
        self, width: float, height: float, text: str, alt: str = "", *, wide: bool = False
    ) -> Picture:
        """Return the finished Picture, with the text form `text` and the description `alt`.

        `wide` adds equal margins on two sides, to make it 16:9.
        """
        content = self
        if wide:
            unit = math.ceil(max(width / 16, height / 9))
            content = Canvas()
            content.add_canvas(self, (16 * unit - width) // 2, (9 * unit - height) // 2)
            width, height = 16 * unit, 9 * unit
        width, height = round(width), round(height)
        root = _render_start_tag.__wrapped__(  # not cached, since the label may be long
            "svg",
            xmlns="http://www.w3.org/2000/svg",
            width=width,
            height=height,
            viewBox=f"0 0 {width} {height}",
            role="img",
            aria_label=alt or text,
            font_family=theme.SANS_FONTS,
            fill=theme.FOREGROUND,
            style="max-width:100%;height:auto",
        )
        background = _render_start_tag(
            "rect", x=0, y=0, width=width, height=height, rx=6, fill=theme.BACKGROUND
        )

        def render_svg(include_deferred: bool = True) -> str:
            markup = content.render(include_deferred)
            return f"{root}><style>{_HOVER_CSS}</style>{background} />{markup}</svg>"

        render_full_svg = render_svg if content.has_deferred_layers() else None
        text, alt = strip_unprintable(text), strip_unprintable(alt)
        return Picture(render_svg(include_deferred=False), text, alt, render_full_svg)


def _render_caption(x: float, bottom: float, text: str, picture_width: float) -> str:
    text = truncate_text(text, picture_width - 16, 12)
    width = measure_text_width(text, 12) + 8
    left = min(max(x - width / 2, 4), picture_width - 4 - width)
    return (
        f'<rect x="{left:.0f}" y="{bottom - 26:.0f}" width="{width:.0f}" height="21" rx="4" />'
        f'<text x="{left + width / 2:.0f}" y="{bottom - 11:.0f}" fill="{theme.BACKGROUND}">'
        f"{_render_text(text)}</text>"
    )


def format_box_path(boxes: list[Box]) -> str:
    """Return the path commands that outline each of `boxes`."""
    return "".join(map(_format_box, boxes))


@lru_cache(maxsize=4096)
def _format_box(box: Box) -> str:
    x, y, width, height = box
    return f"M{x:g} {y:g}h{width:g}v{height:g}h{-width:g}z"


@lru_cache(maxsize=4096)
def _render_text(content: RichText, size: float = 0) -> str:
    if isinstance(content, str):
        return escape(strip_unprintable(content), quote=False)
    runs, baseline_shift = [], 0.0
    for text, fill, bold, subscript, code, x in content:
        shift = 0.22 * size * subscript
        start_tag = _render_start_tag(
            "tspan",
            fill=fill or None,
            font_weight="bold" if bold else None,
            font_size=size * SUBSCRIPT_SCALE if subscript else None,
            font_family=theme.MONO_FONTS if code else None,
            x=x,
            dy=shift - baseline_shift or None,
        )
        baseline_shift, run = shift, _render_text(text)
        # A plain run needs no element, and each element costs the browser time.
        runs.append(run if start_tag == "<tspan" else f"{start_tag}>{run}</tspan>")
    return "".join(runs)


@lru_cache(maxsize=8192)
def _render_start_tag(tag: str, **attributes: Any) -> str:
    """Return an element's start tag, without its closing bracket."""
    return f"<{tag}{''.join(map(_render_attribute, attributes, attributes.values()))}"


@lru_cache(maxsize=4096)
def _render_attribute(name: str, value: str | float | None) -> str:
    if value is None:
        return ""
    text = (
        escape(strip_unprintable(value))
        if isinstance(value, str)
        else f"{round(float(value), 2):g}"
    )
    return f' {name.rstrip("_").replace("_", "-")}="{text}"'
