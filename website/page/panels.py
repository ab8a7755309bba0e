"""Open the page's widgets, apply their actions, and export their pictures."""

import re
from pkgutil import resolve_name
from typing import Any

from cnnviz.drawing.kit import theme

from .prefetch import Prefetcher
from .rpc import load_pickle

panels: dict[int, Any] = {}
prefetcher = Prefetcher()


def open_panel(
    panel_id: int, function_name: str, files: list[str], keywords: list[str]
) -> dict[str, Any]:
    """Call `function_name` on the arguments pickled in `files`. `keywords` names the last ones."""
    constructor = resolve_name(function_name)
    arguments = [load_pickle(name) for name in files]
    positional_count = len(arguments) - len(keywords)
    options = dict(zip(keywords, arguments[positional_count:], strict=True))
    panels[panel_id] = constructor(*arguments[:positional_count], **options)
    return update_panel(panel_id)


def update_panel(
    panel_id: int,
    action: dict[str, Any] | None = None,
    settings: dict[str, str] | None = None,
    width: int = 0,
) -> dict[str, Any]:
    panel = panels[panel_id]
    if width and theme.select_width(width) != panel.width:
        prefetcher.clear()
        panel.resize(width)
    if settings:
        prefetcher.clear()
        panel.restore(settings)
    if action:
        prefetcher.apply_action(panel, **action)
    return serialize_state(panel)


def prefetch_next() -> list[Any] | None:
    return prefetcher.prefetch_next(serialize_state)


def serialize_state(panel: Any) -> dict[str, Any]:
    return {"view": panel.shown, "settings": panel.settings}


def export_picture(panel_id: int) -> dict[str, str]:
    """The current picture at full width with no change highlighted, and a name of its settings."""
    panel = panels[panel_id]
    prefetcher.clear()
    width, panel.width = panel.width, theme.WIDTH
    panel.redraw()
    picture = panel.picture
    panel.resize(width)
    words = [panel.remake.func.__name__.removeprefix("explore_").removesuffix("_panel")]
    words += [f"{key}{value}" if len(key) == 1 else value for key, value in panel.settings.items()]
    name = re.sub(r"\W+", "-", " ".join(words))[:80].strip("-")
    return {"svg": picture.svg, "name": name}
