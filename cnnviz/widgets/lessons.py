"""The widgets of notebooks 01 to 03."""

import numpy as np
from numpy.typing import ArrayLike

from ..backends.numpy import kernels
from ..backends.numpy.backend import ArrayBackend
from ..backends.numpy.network import ArrayNetwork
from ..config import Architecture
from ..dimensions.formulas import count_windows, format_window_count
from ..dimensions.window import Window
from ..drawing.kit.picture import Picture
from ..drawing.lessons.pooling import draw_pooling
from ..drawing.lessons.window import draw_window
from ..drawing.lessons.words import draw_words
from ..errors import CnnvizError
from ..text.example import MATRIX, WORDS
from ..text.sentences import Sentences
from ..text.vocabulary import PAD, Vocabulary
from .controls import Choice, Row, Slider, TextBox
from .panel import Panel, portable

MAX_TOKENS = 20
POOLINGS = ("1-max", "2-max", "3-max", "local-max-2", "local-max-3", "local-average-3")
# A filter of region size k is the first k rows.
WEIGHTS = np.array([[1, 0, -1, 0, 1], [0, 2, 0, -1, 0], [-1, 1, 0, 0, 2]] * 3)[: len(WORDS)]


@portable
def explore_words(first: str = " ".join(WORDS), second: str = "Good plot!") -> Panel:
    """Type two sentences, and see their ids, padding, embedding and channel axis."""
    boxes = [TextBox(f"Sentence {n}", text) for n, text in enumerate((first, second))]
    dim = Slider("D numbers", 5, 1, 7, "D")

    def render(width: int) -> Picture:
        texts = [box.value for box in boxes if box.value.strip()]
        vocabulary = Vocabulary.of(texts)
        ids = vocabulary.encode(texts).padded()
        if not 1 <= ids.shape[1] <= MAX_TOKENS:
            raise CnnvizError(
                f"The longest sentence has {ids.shape[1]} tokens. Type from 1 to {MAX_TOKENS}."
            )
        embedding = np.random.default_rng(0).standard_normal((len(vocabulary), dim.max))
        embedding[PAD] = 0
        return draw_words(vocabulary, ids, embedding[:, : dim.value], width)

    return Panel([Row(*boxes, dim)], render)


@portable
def explore_window(kernel: ArrayLike | None = None, bias: float = -1, position: int = 0) -> Panel:
    """Slide a filter down the example sentence: yours, of shape (k, 5), or one of any size."""
    weights = WEIGHTS if kernel is None else _validate_kernel(kernel)
    kernel_size = Slider("k words", 3 if kernel is None else len(weights), 1, len(weights), "L")
    position_slider = Slider("position", position, 0, len(WORDS), "L")
    padding = Slider("padding", 0, 0, 2)

    def render(width: int) -> Picture:
        k, pad = kernel_size.value, padding.value
        arch = Architecture(len(WORDS), regions=(k,), padding=pad)
        position_slider.max = count_windows(arch, k, arch.length) - 1
        formula = format_window_count(Window(k, padding=pad), arch.length)
        words, matrix = [""] * pad + [*WORDS] + [""] * pad, np.pad(MATRIX, ((pad, pad), (0, 0)))
        return draw_window(
            words, matrix, weights[:k], float(bias), position_slider.value, formula, width
        )

    return Panel(
        [
            Row(position_slider, kernel_size, padding)
            if kernel is None
            else Row(position_slider, padding)
        ],
        render,
    )


@portable
def explore_pooling(
    kernel: ArrayLike, bias: float, padding: int = 4, pooling: str = "1-max"
) -> Panel:
    """Pad the example sentence as a batch would, and pool its map with and without a mask."""
    weights = _validate_kernel(kernel)  # (k, D)
    k = len(weights)
    pad_count = Slider("batch pads", min(padding, 6), 0, 6, "L")
    kind = Choice("pooling", POOLINGS, pooling)

    def render(width: int) -> Picture:
        matrix = np.pad(MATRIX, ((0, pad_count.value), (0, 0)))  # (L, D)
        sums = [(matrix[i : i + k] * weights).sum() for i in range(len(matrix) - k + 1)]
        values = np.maximum(np.array(sums) + float(bias), 0)  # (W_k,)

        def compute_pooled(length: int) -> np.ndarray:
            # A network whose one filter of size 1 copies each value of the map.
            count = count_windows(Architecture(), k, length)
            sizes = {"dim": 1, "filters": 1, "vocabulary": count + 1, "activation": "identity"}
            arch = Architecture(count, regions=(1,), pooling=kind.value, **sizes)
            embedding, ones = np.append(0.0, values[:count])[:, None], np.ones((1, 1))
            network = ArrayNetwork(arch, kernels, [embedding], ones, 0 * ones, ones, ones[0])
            sentence = Sentences.from_rows([range(1, count + 1)])
            return np.ravel(ArrayBackend(network).compute_features(sentence))

        words = [*WORDS] + [""] * pad_count.value
        results = compute_pooled(len(WORDS)), compute_pooled(len(words))
        return draw_pooling(words, values, *results, kind.value, width)

    return Panel([Row(pad_count, kind)], render)


def _validate_kernel(kernel: ArrayLike) -> np.ndarray:
    values = kernel.tolist() if hasattr(kernel, "tolist") else kernel  # a tensor on any device
    weights, (L, D) = np.array(values, dtype=np.float32), MATRIX.shape
    if weights.ndim != 2 or weights.shape[1] != D or not 1 <= len(weights) <= L:
        raise CnnvizError(
            f"The kernel has shape {weights.shape}. Give one of shape (k, {D}), with k up to {L}."
        )
    return weights
