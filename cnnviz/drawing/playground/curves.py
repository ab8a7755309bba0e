"""Learning curves of a run that is in progress."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..kit import theme
from ..kit.picture import Picture
from ..kit.svg import Canvas
from ..kit.typography import Span

SERIES_COLORS = {"training": theme.AXIS_COLORS["L"], "validation": theme.AXIS_COLORS["F"]}
MAX_DRAWN_POINTS = 150
MIN_CHART_WIDTH = 300  # below twice this, the charts are stacked
CHART_HEIGHT, STACKED_CHART_HEIGHT = 215, 165
LEFT, TOP, RIGHT, BOTTOM = 46, 32, 18, 24  # a chart's margins
OVERFITTING_RATIO, MIN_OVERFITTING_RISE = 1.1, 0.02  # of the validation loss, over its minimum


class Scores(NamedTuple):
    loss: float
    accuracy: float


class CurvePoint(NamedTuple):
    epoch: float
    training: Scores
    validation: Scores | None  # None where the validation set was not scored


def find_overfitting_point(curve: Sequence[CurvePoint]) -> CurvePoint | None:
    """The point of lowest validation loss, if that loss then rose while the training loss fell."""
    losses = [point.validation.loss for point in curve if point.validation]
    if not losses:
        return None
    threshold = max(min(losses) * OVERFITTING_RATIO, min(losses) + MIN_OVERFITTING_RISE)
    lowest = [point for point in curve if point.validation][losses.index(min(losses))]
    # Several points, so that one noisy point does not count.
    has_risen = min(losses[-5:]) > threshold
    return lowest if has_risen and curve[-1].training.loss < lowest.training.loss else None


def draw_curves(curve: Sequence[CurvePoint], width: int = theme.WIDTH) -> Picture:
    """Draw the loss and the accuracy, side by side if `width` allows."""
    canvas, turning_point = Canvas(), find_overfitting_point(curve)
    is_stacked = width < 2 * MIN_CHART_WIDTH
    size = (width, STACKED_CHART_HEIGHT) if is_stacked else (width / 2, CHART_HEIGHT)
    for index, metric in enumerate(Scores._fields):
        origin = (0, index * size[1]) if is_stacked else (index * size[0], 0)
        _draw_chart(canvas.group(*origin), curve, metric, turning_point, *size)
    last = curve[-1]
    text = f"Learning curves to epoch {last.epoch:.2f}." + "".join(
        f" {name.capitalize()} loss {scores.loss:.3f}, accuracy {scores.accuracy:.1%}."
        for name in SERIES_COLORS
        if (scores := getattr(last, name))
    )
    return canvas.to_picture(width, size[1] * (1 + is_stacked), text)


def _draw_chart(
    canvas: Canvas,
    curve: Sequence[CurvePoint],
    metric: str,
    turning_point: CurvePoint | None,
    width: float,
    height: float,
) -> None:
    series = {
        name: points for name in SERIES_COLORS if (points := _get_series(curve, name, metric))
    }
    max_epoch = max(curve[-1].epoch, 3)
    values = (value for points in series.values() for _, value in points)
    max_value = 1 if metric == "accuracy" else max(0.1, *values) * 1.08
    bottom, right = height - BOTTOM, width - RIGHT

    def to_x(epoch: float) -> float:
        return LEFT + (right - LEFT) * epoch / max_epoch

    def to_y(value: float) -> float:
        return bottom - (bottom - TOP) * value / max_value

    canvas.text(LEFT, 19, metric.capitalize(), 13, bold=True)
    legend = [Span(f"\N{EM SPACE}━ {name}", SERIES_COLORS[name]) for name in series]
    canvas.text(right, 19, legend, 12, anchor="end")
    if turning_point:
        x = to_x(turning_point.epoch)
        canvas.rect(x, TOP, right - x, bottom - TOP, fill=theme.tint_color(theme.HIGHLIGHT, 0.35))
        if right - x > 75 and metric == "accuracy":
            canvas.text(x + 6, bottom - 7, "overfitting", 12, fill=theme.MUTED)
    for tick in _list_ticks(max_value):
        canvas.line(LEFT, to_y(tick), right, to_y(tick), stroke=theme.BORDER)
        label = f"{tick:.0%}" if metric == "accuracy" else f"{tick:g}"
        canvas.text(LEFT - 6, to_y(tick) + 4, label, 11, anchor="end", fill=theme.MUTED)
    for tick in _list_ticks(max_epoch):
        label = f"{tick:g}" if tick else "epoch 0"
        canvas.text(to_x(tick), height - 8, label, 11, anchor="middle", fill=theme.MUTED)
    for name, points in series.items():
        vertices = [(to_x(epoch), to_y(value)) for epoch, value in points]
        commands = "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in vertices)
        color = SERIES_COLORS[name]
        canvas.path(commands, stroke=color, stroke_width=2, stroke_linejoin="round")
        canvas.add_element("circle", cx=vertices[-1][0], cy=vertices[-1][1], r=3.5, fill=color)


def _get_series(curve: Sequence[CurvePoint], name: str, metric: str) -> list[tuple[float, float]]:
    """Return about MAX_DRAWN_POINTS or fewer (epoch, value) pairs, which include the last."""
    points = [point for point in curve if getattr(point, name)]
    stride = 1 + len(points) // MAX_DRAWN_POINTS
    points = [*points[:-1:stride], *points[-1:]]
    return [(point.epoch, getattr(getattr(point, name), metric)) for point in points]


def _list_ticks(maximum: float) -> list[float]:
    """Up to six multiples of 1, 2 or 5 times a power of ten, from 0 to `maximum`."""
    magnitude = 10 ** math.floor(math.log10(maximum / 5))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if maximum <= 5 * magnitude * factor)
    return [index * step for index in range(int(maximum / step + 1e-9) + 1)]
