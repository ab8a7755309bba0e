"""Lay out and draw one tensor as a block of cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ...dimensions.flow import Axis
from ..kit import theme
from ..kit.svg import Canvas

MAX_SLICES, SLICE_OFFSET = 4, 3.5  # slices stacked behind a block, and their spacing
PART_GAP = 5


class Scale(NamedTuple):
    """The cell size in pixels, and the maximum rows and columns drawn, by axis letter."""

    cell_size: int
    max_rows: dict[str, int]
    max_columns: dict[str, int]


class Slot(NamedTuple):
    offset: float
    indices: range  # more than one where the slot is an ellipsis


@dataclass(frozen=True)
class AxisLayout:
    """The positions of the cells along one axis."""

    axis: int | None  # index in the shape
    slots: tuple[Slot, ...]
    length: float
    part_centers: tuple[float, ...]  # of the concatenated parts


@lru_cache(maxsize=1024)
def layout_axis(
    axis: int | None, part_sizes: tuple[int, ...], max_slots: int, cell_size: int
) -> AxisLayout:
    """Lay out concatenated parts. A part longer than `max_slots` is elided in the middle."""
    slots, part_centers, offset, first = [], [], 0.0, 0
    for size in part_sizes:
        indices = range(first, first + size)
        tail = 2 if max_slots > 7 else 1
        head = max_slots - 1 - tail
        starts = (
            [*range(head + 1), *range(size - tail, size)] if size > max_slots else [*range(size)]
        )
        for position, (start, end) in enumerate(zip(starts, [*starts[1:], size], strict=False)):
            slots.append(Slot(offset + position * cell_size, indices[start:end]))
        extent = max(len(starts), 1) * cell_size
        part_centers.append(offset + extent / 2)
        offset, first = offset + extent + PART_GAP, first + size
    return AxisLayout(axis, tuple(slots), offset - PART_GAP, tuple(part_centers))


@dataclass(frozen=True)
class Block:
    """A tensor's layout: its last two named or non-unit axes in front, the others stacked."""

    axes: tuple[Axis, ...]
    rows: AxisLayout
    columns: AxisLayout
    stacked_axes: tuple[Axis, ...]
    cell_size: int

    @property
    def width(self) -> float:
        return self.columns.length

    @property
    def height(self) -> float:
        return self.rows.length

    @property
    def slice_count(self) -> int:
        return math.prod(axis.size for axis in self.stacked_axes)

    @property
    def depth(self) -> float:
        """The offset of the stacked slices, upward and to the right, in pixels."""
        return SLICE_OFFSET * (
            MAX_SLICES if self.slice_count > MAX_SLICES else max(self.slice_count - 1, 0)
        )

    @property
    def letter(self) -> str:
        """The axis letter that selects the cell color: D, F or C in preference to L."""
        front_axes = [
            self.axes[layout.axis]
            for layout in (self.columns, self.rows)
            if layout.axis is not None
        ]
        letters = sorted(
            (axis.letter for axis in front_axes), key=lambda text: (text == "L", not text)
        )
        return letters[0] if letters else ""

    def get_axis_layout(self, axis: int | None) -> AxisLayout | None:
        layouts = (self.rows, self.columns) if axis is not None else ()
        return next((layout for layout in layouts if layout.axis == axis), None)


def layout_block(axes: tuple[Axis, ...], scale: Scale, part_sizes: Sequence[int] = ()) -> Block:
    """Lay out a tensor. `part_sizes` are the sizes of the inputs of a possible concatenation."""
    visible_axes = [i for i, axis in enumerate(axes) if axis.symbol or axis.size != 1]
    front_axes = [i for i in visible_axes if axes[i].letter != "N"][-2:]
    layouts = []
    for axis_index, limits in zip(
        [*front_axes, None, None], (scale.max_rows, scale.max_columns), strict=False
    ):
        axis = Axis(1) if axis_index is None else axes[axis_index]
        concatenated = (
            len(front_axes) == 1
            and axis_index is not None
            and sum(part_sizes) == axis.size
            and part_sizes
        )
        max_slots = limits.get(axis.letter, limits[""])
        layouts.append(
            layout_axis(axis_index, tuple(concatenated or [axis.size]), max_slots, scale.cell_size)
        )
    stacked_axes = tuple(axes[i] for i in visible_axes if i not in front_axes)
    return Block(axes, layouts[0], layouts[1], stacked_axes, scale.cell_size)


def draw_block(canvas: Canvas, tensor: Block, x: float, y: float, padding: float = 0) -> None:
    """Draw a block with its first cell at (x, y), and `padding` pixels free above and below."""
    width, height, half = tensor.width, tensor.height, tensor.cell_size / 2
    if tensor.slice_count > 1:
        _draw_slices(canvas, tensor, x, y - padding, height + 2 * padding)
    rows = [y + slot.offset for slot in tensor.rows.slots if len(slot.indices) == 1]
    columns = [x + slot.offset for slot in tensor.columns.slots if len(slot.indices) == 1]
    if not (rows and columns and tensor.slice_count):  # an axis of size 0
        canvas.rect(
            x, y, width, height, fill="none", stroke=theme.CONNECTOR, stroke_dasharray="3 2"
        )
        return
    _draw_cells(
        canvas, columns, rows, tensor.cell_size, theme.CELL_COLORS.get(tensor.letter, theme.BORDER)
    )
    dots = []
    for slot in tensor.rows.slots:
        if len(slot.indices) > 1:
            middle = y + slot.offset + half
            dots += [(left + half, middle + i * half / 2) for left in columns for i in (-1, 0, 1)]
    for slot in tensor.columns.slots:
        if len(slot.indices) > 1:
            middle = x + slot.offset + half
            dots += [(middle + i * half / 2, top + half) for top in rows for i in (-1, 0, 1)]
    _draw_dots(canvas, dots, theme.get_axis_color(tensor.letter), tensor.cell_size / 8)


def _draw_cells(
    canvas: Canvas, columns: list[float], rows: list[float], cell_size: int, color: str
) -> None:
    """Draw all cells as one path, which a browser renders faster than separate rectangles."""
    side = cell_size - 3  # the stroke adds most of this back, and rounds the corners
    square = f"h{side}v{side}h-{side}z"
    cells = "".join(f"M{x + 1.5:g} {y + 1.5:g}{square}" for y in rows for x in columns)
    canvas.path(cells, fill=color, stroke=color, stroke_width=1.8, stroke_linejoin="round")


def _draw_slices(canvas: Canvas, tensor: Block, x: float, y: float, height: float) -> None:
    color = theme.get_axis_color(tensor.stacked_axes[-1].letter)
    elided = tensor.slice_count > MAX_SLICES
    positions = [MAX_SLICES, 1] if elided else range(tensor.slice_count - 1, 0, -1)
    style = {
        "rx": 2,
        "fill": theme.tint_color(color, 0.08),
        "stroke": theme.tint_color(color, 0.55),
    }
    for shift in (position * SLICE_OFFSET for position in positions):
        canvas.rect(x + shift, y - shift, tensor.width, height, **style)
    canvas.rect(x, y, tensor.width, height, rx=2, fill=theme.BACKGROUND)
    if elided:
        shifts = [position * SLICE_OFFSET for position in (1.6, 2.4, 3.2)]
        _draw_dots(canvas, [(x + tensor.width + s, y - s) for s in shifts], color, 1.8)


def _draw_dots(canvas: Canvas, dots: list[tuple[float, float]], color: str, size: float) -> None:
    if dots:
        commands = "".join(f"M{x:g} {y:g}h.01" for x, y in dots)
        canvas.path(commands, stroke=color, stroke_width=size, stroke_linecap="round")
