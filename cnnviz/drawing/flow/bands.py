"""Draw columns of cards and their edges, wrapped into horizontal bands."""

from dataclasses import dataclass
from itertools import groupby

from ...dimensions.flow import Flow, Repeat
from ..kit import theme
from ..kit.svg import Canvas
from ..kit.typography import measure_text_width, truncate_text
from .cards import MAX_TITLE_WIDTH
from .highlights import WindowAnchor
from .labels import Card
from .layout import Node
from .text import format_byte_count, format_parameter_count

TAG_WIDTH = 30  # for the letters that link an edge to its continuation in the next band
EDGE_STYLE = {"stroke": theme.CONNECTOR, "stroke_width": 1.4, "stroke_linejoin": "round"}

Point = tuple[float, float]


@dataclass
class Column:
    nodes: list[Node]
    title: str  # empty unless all its steps have the same name
    line_label: str
    costs: tuple[str, str]
    margin: float  # left margin, in which edges bend
    origin: float  # x of its cards' origin, relative to its left side
    width: float
    repeat: Repeat | None
    x: float = 0


def measure_column(flow: Flow, nodes: list[Node], cards: list[Card], title: str) -> Column:
    step_indices = [node.step for node in nodes if not node.is_dummy]
    steps = [flow.steps[i] for i in step_indices]
    line_numbers = sorted({step.line for step in steps if step.line})
    line_label = (
        f"line{'s' * (len(line_numbers) > 1)} {', '.join(map(str, line_numbers))}"
        if line_numbers
        else ""
    )
    costs = (
        format_parameter_count(sum(step.parameters for step in steps)),
        format_byte_count(sum(step.memory for step in steps)),
    )
    title = truncate_text(title, MAX_TITLE_WIDTH, bold=True)
    line_label = truncate_text(line_label, MAX_TITLE_WIDTH, 11)
    left = min(cards[i].left for i in step_indices)
    right = max(cards[i].right for i in step_indices)
    text_widths = [
        measure_text_width(title, bold=True),
        *(measure_text_width(text, 10.5) for text in (line_label, *costs)),
    ]
    width = max(right - left, *text_widths)
    max_rise = max((abs(node.y - source.y) for node in nodes for source in node.sources), default=0)
    margin = min(26 + max_rise // 12, 48) if max_rise > 1 else 10
    origin = (width - right - left) / 2
    return Column(nodes, title, line_label, costs, margin, origin, width, steps[0].repeat)


def measure_band_width(band: list[Column]) -> float:
    return sum(column.margin + column.width for column in band) - band[0].margin


def wrap_into_bands(columns: list[Column], max_width: float) -> list[list[Column]]:
    """Wrap `columns` to `max_width`, keeping a repeated block in one band if it fits."""
    bands: list[list[Column]] = []
    max_width -= 2 * TAG_WIDTH
    for repeat, group in groupby(columns, lambda column: column.repeat):
        repeat_columns = list(group)
        for chunk in (
            [repeat_columns]
            if repeat and measure_band_width(repeat_columns) <= max_width
            else [[c] for c in repeat_columns]
        ):
            if not bands or measure_band_width(bands[-1] + chunk) > max_width:
                bands.append([])
            bands[-1] += chunk
    return bands


@dataclass
class BandRenderer:
    """Draws bands on `canvas`, and records the card positions and edge tags."""

    canvas: Canvas
    cards: list[Card]
    samples: dict[int, WindowAnchor]
    left: float
    right: float
    origins: dict[int, Point]  # of each card
    tags: dict[Node, str]  # for edges that continue in the next band

    def draw_band(self, band: list[Column], y: float, next_column: Column | None) -> float:
        """Draw `band` with its top at `y`, and return its bottom."""
        outgoing = (
            {source for node in next_column.nodes for source in node.sources}
            if next_column
            else set()
        )
        incoming = list(dict.fromkeys(source for node in band[0].nodes for source in node.sources))
        left = self.left + (TAG_WIDTH - 10 + band[0].margin if incoming else 0)
        free_width = self.right - TAG_WIDTH * bool(outgoing) - left - measure_band_width(band)
        spacing = min(free_width / len(band), 44)
        left -= band[0].margin
        for column in band:
            column.x = left + column.margin + spacing / 2
            left += column.margin + column.width + spacing

        nodes = [*incoming, *(node for column in band for node in column.nodes)]
        band_nodes = set(nodes) - set(incoming)
        top = min(node.y - (node.above if node in band_nodes else 9) for node in nodes)
        bottom = max(node.y + (node.below if node in band_nodes else 9) for node in nodes)
        header_height = 48 if any(column.line_label for column in band) else 34
        header_height += 12 * any(column.repeat for column in band)
        shift, footer_y = y + header_height - top, y + header_height + bottom - top + 10
        for repeat, group in groupby(band, lambda column: column.repeat):
            if repeat:
                self._draw_repeat(list(group), y, footer_y, spacing, repeat.times)
        edges = self.canvas.group(0, 0, **EDGE_STYLE)
        for node in incoming:
            self._draw_tag(self.left + 8, node.y + shift, self.tags[node])
        for column, previous in zip(band, [None, *band], strict=False):
            self._draw_frame(column, y, footer_y, spacing)
            for node in column.nodes:
                self._draw_node(edges, node, column, previous, shift)
        for node in band[-1].nodes:
            if node in outgoing:
                self.tags[node] = chr(ord("a") + len(self.tags) % 26)
                edges.path(f"M{self._get_exit_x(node, band[-1]):g} {node.y + shift:g}H{left + 8:g}")
                self._draw_tag(left + 16, node.y + shift, self.tags[node])
        return footer_y + 40

    def _draw_repeat(
        self, columns: list[Column], top: float, footer_y: float, spacing: float, times: int
    ) -> None:
        left = columns[0].x - spacing / 2 - 4
        right = columns[-1].x + columns[-1].width + spacing / 2 + 4
        style = {
            "rx": 7,
            "fill": theme.tint_color(theme.AXIS_COLORS["L"], 0.05),
            "stroke": theme.AXIS_COLORS["L"],
        }
        self.canvas.rect(left, top - 3, right - left, footer_y - top + 40, **style)
        self.canvas.text(
            right - 7,
            top + 54,
            f"× {times}",
            16,
            anchor="end",
            bold=True,
            fill=theme.AXIS_COLORS["L"],
        )

    def _draw_frame(self, column: Column, top: float, footer_y: float, spacing: float) -> None:
        """Draw a column's title above it, and its parameter count and memory below it."""
        middle, canvas = column.x + column.width / 2, self.canvas
        x, width = column.x - spacing / 2 - 3, column.width + spacing + 6
        canvas.line(x, top + 22, x + width, top + 22, stroke=theme.BORDER, stroke_width=1.5)
        canvas.rect(x, footer_y, width, 34, rx=4, fill=theme.PANEL)
        parameters, memory = column.costs
        rows = [
            (column.title, top + 14, 13, theme.FOREGROUND),
            (column.line_label, top + 37, 11, theme.MUTED),
            (parameters, footer_y + 14, 11, theme.FOREGROUND),
            (memory, footer_y + 28, 11, theme.MUTED),
        ]
        for text, y, size, fill in rows:
            if text:
                canvas.text(middle, y, text, size, anchor="middle", bold=size > 11, fill=fill)

    def _draw_node(
        self, edges: Canvas, node: Node, column: Column, previous: Column | None, shift: float
    ) -> None:
        card, x, y = self.cards[node.step], column.x + column.origin, node.y + shift
        if not node.is_dummy:
            self.canvas.add_canvas(card.canvas, x, y)
            self.origins[node.step] = x, y
        part_centers = card.block.rows.part_centers
        end_x = column.x + column.width if node.is_dummy else x + card.entry
        for input_index, source in enumerate(node.sources):
            start_x, start_y, bend = self.left + 16.0, source.y + shift, self.left + 16.0
            if previous:
                start_x, bend = self._get_exit_x(source, previous), previous.x + previous.width
                if not source.is_dummy and not node.is_dummy and node.step in self.samples:
                    start_x += self.samples[node.step].offset
                    start_y += self.samples[node.step].middle
            is_concatenated = not node.is_dummy and len(part_centers) == len(node.sources) > 1
            end_y = y + card.y + part_centers[input_index] if is_concatenated else y
            bend = max(bend - 6, start_x)
            control_x = (bend + column.x) / 2
            edges.path(
                f"M{start_x:g} {start_y:g}H{bend:g}"
                f"C{control_x:g} {start_y:g} {control_x:g} {end_y:g} "
                f"{column.x:g} {end_y:g}H{end_x:g}{'' if node.is_dummy else 'm-4 -3l4 3l-4 3'}"
            )

    def _get_exit_x(self, node: Node, column: Column) -> float:
        offset = column.width if node.is_dummy else column.origin + self.cards[node.step].exit
        return column.x + offset

    def _draw_tag(self, x: float, y: float, letter: str) -> None:
        self.canvas.add_element("circle", cx=x, cy=y, r=8, fill=theme.BACKGROUND, **EDGE_STYLE)
        self.canvas.text(x, y + 3.5, letter, 11, anchor="middle", fill=theme.MUTED)
