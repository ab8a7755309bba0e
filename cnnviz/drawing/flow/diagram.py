"""The diagram of a Flow, computed from formulas or recorded by a trace."""

from difflib import SequenceMatcher

from ...config import require_integer
from ...dimensions.flow import Flow, Problem, Step
from ...dimensions.formulas import format_window_formula
from ...dimensions.window import Window
from ..kit import theme
from ..kit.notice import draw_notice
from ..kit.picture import Picture, fit_slide
from ..kit.svg import Canvas
from ..kit.typography import style_symbols, wrap_text
from .bands import BandRenderer, Column, measure_band_width, measure_column, wrap_into_bands
from .blocks import Scale, layout_block
from .cards import build_card
from .folding import fold_flow
from .highlights import draw_hover_layers, draw_sample_windows
from .layout import Node, align_nodes, assign_columns
from .text import (
    format_alt_text,
    format_flow,
    format_problem_heading,
    format_step_name,
    format_totals,
)
from .tiles import draw_tiles

MAX_DRAWN_STEPS = 400  # beyond this, the picture has only the problems and notes
MAX_LARGE_CELL_COLUMNS = 8  # with more columns, cells use SMALL_SCALE
MAX_DETAILED_COLUMNS = 11  # with more columns, filters and formulas are omitted
LARGE_SCALE = Scale(14, max_rows={"L": 16, "F": 6, "": 10}, max_columns={"L": 11, "": 7})
MEDIUM_SCALE = Scale(11, max_rows={"L": 16, "F": 5, "": 10}, max_columns={"L": 9, "": 6})
SMALL_SCALE = Scale(10, max_rows={"L": 8, "": 5}, max_columns={"L": 8, "": 6})
TILE_SCALE = Scale(8, max_rows={"L": 7, "": 4}, max_columns={"L": 9, "": 6})
MARGIN = 14
MAX_SLIDE_COLUMNS = 14  # with more columns, a wide picture folds reshapes too
AXIS_DESCRIPTIONS = {
    "N": "sentences, stacked behind",
    "L": "words",
    "D": "embedding dimension",
    "V": "words in the vocabulary",
    "F": "filters per kernel size k",
    "C": "classes",
    "H": "attention heads",
}


def draw_flow(
    flow: Flow,
    previous: Flow | None = None,
    *,
    depth: int | None = None,
    wide: bool = False,
    notes: bool = True,
    width: int = theme.WIDTH,
) -> Picture:
    """Draw each tensor as a block of cells, and highlight the differences from `previous`."""
    depth = None if depth is None else require_integer("depth", depth)
    folded, previous = fold_flow(flow, depth), previous and fold_flow(previous)
    if not wide:
        return _draw_folded(folded, previous, width, notes, wide)
    if len(assign_columns(folded.steps)) > MAX_SLIDE_COLUMNS:
        folded = fold_flow(flow, depth, reshapes=True)
    return fit_slide(lambda width: _draw_folded(folded, previous, width, notes, wide))


def _draw_folded(flow: Flow, previous: Flow | None, width: int, notes: bool, wide: bool) -> Picture:
    diagram, canvas = Canvas(), Canvas()
    if len(flow.steps) > MAX_DRAWN_STEPS:
        title = f"{len(flow.steps):,} steps are too many to draw"
        message = f"The most is {MAX_DRAWN_STEPS}. Trace one submodule, or print the flow as text."
        height = draw_notice(diagram.group(MARGIN), width - 2 * MARGIN, title, message, theme.MUTED)
    else:
        width, height = _draw_steps(diagram, flow, previous, width)
    text, alt = format_flow(flow), format_alt_text(flow)
    if not notes:
        canvas.add_canvas(diagram, 0, MARGIN)
        return canvas.to_picture(width, height + 2 * MARGIN, text, alt, wide=wide)

    max_width = width - 2 * MARGIN
    y = _draw_problems(canvas, MARGIN, max_width, "Problem", flow.problems, theme.ERROR)
    if flow.error:
        box = canvas.group(MARGIN, y)
        y += draw_notice(box, max_width, "PyTorch said", "", theme.MUTED, flow.error) + 8
    canvas.add_canvas(diagram, 0, y)
    y = _draw_legend(canvas, y + height, max_width, flow)
    y = _draw_problems(canvas, y, max_width, "Note", flow.notes, theme.AXIS_COLORS["L"])
    return canvas.to_picture(width, y + 2, text, alt, wide=wide)


def _draw_steps(canvas: Canvas, flow: Flow, previous: Flow | None, width: int) -> tuple[int, float]:
    """Lay out and draw the steps of `flow`. Return the diagram's width and height."""
    node_columns = assign_columns(flow.steps)
    is_short = len(node_columns) <= MAX_LARGE_CELL_COLUMNS
    scale = _select_scale(flow, node_columns) if is_short else SMALL_SCALE
    # Tiles connect only adjacent rows, so skip connections need bands at any width.
    has_skips = any(node.is_dummy for column in node_columns for node in column)
    is_tiled = theme.is_narrow(width) and not has_skips
    previous_steps = _match_previous_steps(flow, previous or flow)
    if is_tiled:
        cards = [
            build_card(flow, index, TILE_SCALE, previous_step, has_title=True, compact=True)
            for index, previous_step in enumerate(previous_steps)
        ]
        return width, draw_tiles(canvas, cards, node_columns, 4, width - 8)
    titles = [_get_common_name(flow, column) for column in node_columns]
    titled_columns = [column for column, title in zip(node_columns, titles, strict=True) if title]
    titled_steps = {node.step for column in titled_columns for node in column if not node.is_dummy}
    compact = len(node_columns) > MAX_DETAILED_COLUMNS
    cards = [
        build_card(flow, index, scale, previous_step, index not in titled_steps, compact)
        for index, previous_step in enumerate(previous_steps)
    ]
    samples = {} if compact else draw_sample_windows(flow, cards)
    columns: list[Column] = []
    for column, title in zip(node_columns, titles, strict=True):
        for node in column:
            if not node.is_dummy:
                node.above, node.below = -cards[node.step].top, cards[node.step].bottom
        align_nodes(column, gap=14)
        columns.append(measure_column(flow, column, cards, title))

    bands = wrap_into_bands(columns, width - 2 * MARGIN)
    if columns and measure_band_width(columns) < width * (1.35 if is_short else 1.1):
        bands = [columns]  # scaling down slightly is preferable to wrapping
    width = round(max([width, *(measure_band_width(band) + 2 * MARGIN for band in bands)]))
    renderer = BandRenderer(canvas, cards, samples, MARGIN, width - MARGIN, {}, {})
    y = 0.0
    for band, next_column in zip(bands, [*(band[0] for band in bands[1:]), None], strict=False):
        y = renderer.draw_band(band, y, next_column) + (16 if next_column else 0)
    canvas.defer_layer(draw_hover_layers, flow, cards, renderer.origins)
    return width, y


def _select_scale(flow: Flow, node_columns: list[list[Node]]) -> Scale:
    """Return LARGE_SCALE if it leaves enough width for labels and edges, else MEDIUM_SCALE."""
    columns = [
        [layout_block(flow.steps[node.step].axes, LARGE_SCALE) for node in column]
        for column in node_columns
    ]
    width = sum(max(tensor.width + tensor.depth for tensor in column) for column in columns)
    return LARGE_SCALE if width <= 0.41 * theme.WIDTH else MEDIUM_SCALE


def _get_common_name(flow: Flow, column: list[Node]) -> str:
    names = {flow.steps[node.step].name for node in column if not node.is_dummy}
    return names.pop() if len(names) == 1 else ""


def _match_previous_steps(flow: Flow, previous: Flow) -> list[Step]:
    """Return each step's counterpart in `previous`, or an empty Step for a new one."""
    matches = [Step("", ())] * len(flow.steps)
    # Matching by region size keeps the other branches paired when one is removed.
    previous_keys, keys = (
        [_get_matching_key(version, step) for step in version.steps] for version in (previous, flow)
    )
    for _, start, end, first, last in SequenceMatcher(
        None, previous_keys, keys, False
    ).get_opcodes():
        for previous_step, index in zip(
            previous.steps[start:end], range(first, last), strict=False
        ):
            matches[index] = previous_step
    return matches


def _get_matching_key(flow: Flow, step: Step) -> tuple[str, str]:
    """Return the key that matches steps across flows. A pool's includes its convolution."""
    is_pool = step.window and not step.weights and step.inputs
    return format_step_name(step), format_step_name(flow.steps[step.inputs[0]]) if is_pool else ""


def _draw_problems(
    canvas: Canvas, y: float, max_width: float, kind: str, problems: tuple[Problem, ...], color: str
) -> float:
    for problem in problems:
        box, title = canvas.group(MARGIN, y), format_problem_heading(kind, problem)
        y += draw_notice(box, max_width, title, problem.message, color, problem.source) + 8
    return y


def _draw_legend(canvas: Canvas, y: float, max_width: float, flow: Flow) -> float:
    """Draw the formula for W_k, the totals and the axis letters. Return the bottom."""
    letters = {axis.letter for step in flow.steps for axis in (*step.axes, *step.weights)}
    windows = [step.window for step in flow.steps if step.weights]
    windows += [problem.window for problem in flow.problems if problem.line is None]
    if valid_windows := list(filter(None, windows)):
        general_window = Window(
            1, max(w.stride for w in valid_windows), 0, max(w.dilation for w in valid_windows)
        )
        for line in wrap_text(format_window_formula(general_window), max_width, 13):
            y += 19
            canvas.text(MARGIN, y, style_symbols(line), 13)
    if max_width < 600:  # too narrow for the formula and the totals on one line
        y = canvas.paragraph(MARGIN, y + 19, format_totals(flow), max_width, 12)
    else:
        y += 19 * (not valid_windows)
        canvas.text(MARGIN + max_width, y, format_totals(flow), 12, anchor="end")
    legend = "  ·  ".join(
        f"{letter} {text}" for letter, text in AXIS_DESCRIPTIONS.items() if letter in letters
    )
    if any(step.name == "1-max pool" for step in flow.steps):
        legend += "\n1-max pooling is also called max-over-time pooling, and k the region size."
    for line in wrap_text(legend, max_width, 12):
        y += 19
        canvas.text(MARGIN, y, style_symbols(line), 12, fill=theme.MUTED)
    return y + 12
