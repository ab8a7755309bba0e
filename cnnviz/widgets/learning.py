"""The widgets of notebook 14: backpropagation, and a slider over the epochs."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from ..backends.numpy.trainer import compute_cross_entropy
from ..display import Drawable, draw, list_draw_options
from ..drawing.kit import theme
from ..drawing.kit.picture import Picture
from ..drawing.lessons.gradient import CLASSES, RULES, Stages, draw_gradient
from ..errors import CnnvizError
from ..text.example import MATRIX, WORDS
from .controls import Choice, Row, Slider
from .panel import Panel, portable


@portable
def explore_gradient(kernels: ArrayLike, biases: ArrayLike, weights: ArrayLike) -> Panel:
    """Follow the example's gradient back through filters (F, k, 5) and output weights (2, F)."""
    arguments = (
        array.tolist() if hasattr(array, "tolist") else array
        for array in (kernels, biases, weights)
    )
    layers = [np.array(array, dtype=float) for array in arguments]
    shapes, filter_count = [array.shape for array in layers], layers[1].size
    if filter_count > 4 or shapes not in (
        [(filter_count, k, 5), (filter_count,), (2, filter_count)] for k in range(1, 8)
    ):
        raise CnnvizError(
            f"The kernels, biases and weights have shapes {', '.join(map(str, shapes))}. "
            "Give (F, k, 5), (F,) and (2, F), with F up to 4 and k up to 7."
        )
    steps = Slider("steps back", len(RULES) - 1, 0, len(RULES) - 1)
    target = Choice("right answer", CLASSES, CLASSES[0])

    def render(width: int) -> Picture:
        return draw_gradient(
            WORDS, *compute_gradients(CLASSES.index(target.value), *layers), steps.value, width
        )

    return Panel([Row(steps, target)], render)


def compute_gradients(
    target: int, kernels: np.ndarray, biases: np.ndarray, weights: np.ndarray
) -> tuple[Stages, Stages, float]:
    """Return the example's activations, their gradients, and the loss for the class `target`."""
    windows = sliding_window_view(MATRIX, kernels.shape[1], 0)  # (W_k, D, k)
    maps = (np.einsum("wdk,fkd->fw", windows, kernels) + biases[:, None]).clip(min=0)
    values = Stages(weights @ maps.max(1), maps.max(1), maps, MATRIX)

    # The training step never builds the gradients of the maps or the matrix, so they follow here.
    loss, (logits_grad,) = compute_cross_entropy(
        values.logits[None], np.array([target]), np.ones(1)
    )
    maxima_grad, maps_grad, matrix_grad = logits_grad @ weights, 0 * maps, np.zeros(MATRIX.shape)
    for row in np.flatnonzero(values.maxima):
        argmax = maps[row].argmax()
        maps_grad[row, argmax] = maxima_grad[row]
        matrix_grad[argmax : argmax + kernels.shape[1]] += maxima_grad[row] * kernels[row]
    return values, Stages(logits_grad, maxima_grad, maps_grad, matrix_grad), loss


def explore_epochs(results: Iterable[Drawable]) -> Panel:
    """Slide through a result for each epoch from 0, such as a gallery or an explanation."""
    records = list(results)
    if not records:
        raise CnnvizError("There are no epochs to show. Keep one result after each epoch.")

    @cache
    def draw_epoch(epoch: int, width: int) -> Picture:
        record = records[epoch]
        return draw(record, width=width) if "width" in list_draw_options(record) else draw(record)

    for epoch in range(len(records)):  # in advance, so that the slider answers at once
        draw_epoch(epoch, theme.WIDTH)
    return create_epochs_panel(len(records) - 1, draw_epoch)


@portable
def create_epochs_panel(last_epoch: int, draw_epoch: Callable[[int, int], Picture]) -> Panel:
    """Create the panel. `draw_epoch(epoch, width)` returns the picture of one epoch."""
    epoch = Slider("epoch", last_epoch, 0, last_epoch)
    return Panel(
        [Row(epoch)], lambda width: draw_epoch(epoch.value, theme.select_preset_width(width))
    )
