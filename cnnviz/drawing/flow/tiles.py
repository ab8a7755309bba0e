"""The layout of a flow on a narrow page: rows of small cards, read from top to bottom."""

from collections.abc import Sequence
from itertools import batched, chain, groupby

from ..kit.svg import Canvas
from .bands import EDGE_STYLE
from .labels import Card
from .layout import Node

ROW_GAP = 20  # holds the arrows
MARGIN_OFFSET = 2  # of a vertical line beside the cards


def draw_tiles(
    canvas: Canvas, cards: list[Card], node_columns: list[list[Node]], left: float, width: float
) -> float:
    """Draw parallel branches side by side, and other steps in sequence. Return the height."""
    edges, y = canvas.group(0, 0, **EDGE_STYLE), 0.0
    sources: list[float] = []  # the x of each edge that leaves the previous row
    for branch_count, group in groupby(node_columns, len):
        stages = [[cards[node.step] for node in column] for column in group]
        card_width = max(card.right - card.left for stage in stages for card in stage)
        slot_count = max(int(width // card_width), 1)
        if branch_count == 1:
            slot_width = width / min(slot_count, len(stages))
            for steps in batched(chain(*stages), slot_count, strict=False):
                centers, bottom = _draw_row(canvas, steps, left, y, slot_width)
                _connect_rows(edges, sources, centers[:1], y)
                for center in centers[1:]:
                    edges.path(f"M{center - slot_width / 2 - 7:g} {y + 9:g}h14m-4 -3l4 3l-4 3")
                sources, y = centers[-1:], bottom + ROW_GAP
            continue
        # Branches that do not fit follow below. Their input runs down the left margin, and the
        # output of the earlier ones down the right.
        slot_width = width / min(slot_count, branch_count)
        input_x, output_x = left - MARGIN_OFFSET, left + width + MARGIN_OFFSET
        input_y, output_y = y - 12, 0.0
        for start in range(0, branch_count, slot_count):
            if start:
                _connect_rows(edges, sources, [], y, margin_x=output_x)
                output_y, y = output_y or y - 12, y + 8
                edges.path(f"M{input_x:g} {input_y:g}V{y - 12:g}")
                sources = []
            for index, stage in enumerate(stages):
                row = stage[start : start + slot_count]
                centers, bottom = _draw_row(canvas, row, left, y, slot_width)
                extends_to_margin = index == 0 and branch_count > slot_count
                _connect_rows(edges, sources, centers, y, input_x if extends_to_margin else None)
                sources, y = centers, bottom + ROW_GAP
        if output_y:
            edges.path(f"M{output_x:g} {output_y:g}V{y - 18:g}")
            sources = [*sources, output_x]
    return y - ROW_GAP


def _draw_row(
    canvas: Canvas, row: Sequence[Card], left: float, top: float, slot_width: float
) -> tuple[list[float], float]:
    """Center each card in its slot. Return the centers, and the bottom of the row."""
    centers = [left + (slot + 0.5) * slot_width for slot in range(len(row))]
    for center, card in zip(centers, row, strict=True):
        canvas.add_canvas(card.canvas, center - (card.left + card.right) / 2, top - card.top)
    return centers, top + max(card.bottom - card.top for card in row)


def _connect_rows(
    edges: Canvas,
    sources: list[float],
    targets: list[float],
    y: float,
    margin_x: float | None = None,
) -> None:
    """Draw arrows down to `y`: straight between equal rows, or else through a horizontal line.

    That line extends to the vertical one at `margin_x`.
    """
    if not y:  # the first row has no input
        return
    commands = [f"M{x:g} {y - 18:g}v6" for x in sources]
    commands += [f"M{x:g} {y - 12:g}v10m-3 -4l3 4l3 -4" for x in targets]
    if sources != targets or margin_x is not None:
        ends = sources + targets + ([] if margin_x is None else [margin_x])
        commands.append(f"M{min(ends):g} {y - 12:g}H{max(ends):g}")
    edges.path("".join(commands))
