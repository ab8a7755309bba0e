"""Render a slider's adjacent values while the page is idle, to hide the next step's latency."""

from collections.abc import Callable
from typing import Any

Snapshot = list[tuple[Any, dict[str, Any]]]  # a panel and its controls, each with its attributes
Move = tuple[Any, int, int]  # a panel, a control's id and a value


class Prefetcher:
    def __init__(self) -> None:
        self.pending_moves: list[Move] = []
        self.snapshots: dict[Move, Snapshot] = {}

    def apply_action(self, panel: Any, control: int, value: Any, request_id: str) -> None:
        """Apply one of panel.js's actions, from a snapshot if it was prefetched."""
        slider = next((w for w in _list_widgets(panel)[1:] if w.number == control), None)
        step = value - slider.value if slider and slider.kind == "range" else 0
        snapshot = self.snapshots.get((panel, control, value))
        previous_moves = [*self.pending_moves, *reversed(self.snapshots)]
        self.clear()
        if snapshot:
            _restore_snapshot(snapshot)
            panel.shown = {**panel.shown, "request_id": request_id}
        else:
            panel.act(control, value, request_id)
        if abs(step) == 1:  # in a faster drag, a prefetch would miss and delay the next action
            self.pending_moves = [(panel, control, value - step), (panel, control, value + step)]
        elif control == panel.view.number:  # the request for a hover layer moves no slider
            self.pending_moves = [move for move in previous_moves if move[0] is panel]

    def prefetch_next(self, serialize: Callable[[Any], Any]) -> list[Any] | None:
        """Apply the likeliest pending move, serialize the panel, and roll back. None if idle."""
        if not self.pending_moves:
            return None
        panel, control, value = move = self.pending_moves.pop()
        current_state = _take_snapshot(panel)
        try:
            panel.act(control, value, "")
            self.snapshots[move] = _take_snapshot(panel)
            return [control, value, serialize(panel)]
        finally:
            _restore_snapshot(current_state)

    def clear(self) -> None:
        self.pending_moves, self.snapshots = [], {}


def _list_widgets(panel: Any) -> list[Any]:
    """`panel` and all its descendants, breadth first."""
    widgets = [panel]
    for widget in widgets:
        widgets += getattr(widget, "children", ())
    return widgets


def _take_snapshot(panel: Any) -> Snapshot:
    """A shallow copy suffices, since a redraw rebinds attributes and mutates none."""
    return [(widget, dict(vars(widget))) for widget in _list_widgets(panel)]


def _restore_snapshot(snapshot: Snapshot) -> None:
    for widget, attributes in snapshot:
        object.__setattr__(widget, "__dict__", attributes)  # notifies no observer
