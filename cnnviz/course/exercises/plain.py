"""Exercises of several notebooks, which are checked without importing torch."""

# A mistake may call the reference answer that it decorates, whose type mypy cannot infer there.
# mypy: disable-error-code="has-type"

from collections.abc import Sequence
from math import prod

from ...config import Architecture
from ...dimensions.formulas import count_windows, shapes
from ...text.example import WORDS
from ..exercise import Sizes
from ..registry import register_exercise
from ..values import Array

_TEXTS = ("not very good", "dull but funny", "so so so moving", "hardly wonderful")


def _create_partly_known_tokens(sizes: Sizes) -> dict[str, object]:
    words = sizes.random.permutation(WORDS).tolist()
    known = {word: token_id for token_id, word in enumerate(words[:4], start=3)}
    return {"tokens": [words[1], words[5], *words[: sizes.k]], "known": known}


def _summarize_scores(values: Array) -> tuple[float, float, float]:
    return values.mean(), values.min(), values.max()


def _compute_span(layers: list[tuple[int, int, int]], include_own_stride: bool = False) -> int:
    strides = [stride for _, stride, _ in layers]
    return 1 + sum(
        (k - 1) * d * prod(strides[: n + include_own_stride]) for n, (k, _, d) in enumerate(layers)
    )


@register_exercise(
    "conv-shape",
    lambda sizes: {"N": sizes.N, "L": sizes.L, "D": sizes.D, "F": sizes.F},
    hint="Move one slider at a time, and note which number changes after the k = 3 convolution.",
    mistakes={
        "Count the windows again: 7 words have 5 windows of three, not 4.": (
            lambda N, L, D, F: (N, F, L - 3, 1)
        ),
        "There are fewer windows than words: the last two words cannot start one.": (
            lambda N, L, D, F: (N, F, L, 1)
        ),
        "Move D and watch: a filter is as wide as a word's vector, so D becomes 1.": (
            lambda N, L, D, F: (N, F, L - 2, D)
        ),
        "The last axis has size 1, but it is still there: give four numbers.": (
            lambda N, L, D, F: (N, F, L - 2)
        ),
    },
)
def compute_conv_shape(N: int, L: int, D: int, F: int) -> tuple[int, ...]:
    return (N, F, L - 2, 1)


@register_exercise(
    "feature-count",
    lambda sizes: {"length": sizes.L, "regions": sizes.regions, "filters": sizes.F},
    hint="After pooling, every filter of every kernel size has left exactly one number.",
    mistakes={
        "That is one branch. Each kernel size has F filters of its own.": (
            lambda length, regions, filters: filters
        ),
        "There need not be three kernel sizes: count them with len(regions).": (
            lambda length, regions, filters: 3 * filters
        ),
        "You counted the numbers before pooling. Move L: the joined vector does not change.": (
            lambda length, regions, filters: sum(1 + length - k for k in regions) * filters
        ),
    },
)
def count_features(length: int, regions: tuple[int, ...], filters: int) -> int:
    return len(regions) * filters


@register_exercise(
    "encode",
    _create_partly_known_tokens,
    hint="Return a list with one id for each token, in order, including the out-of-vocabulary "
    "ones.",
    mistakes={
        "Some tokens are not in the dictionary. Look at dict.get and its default.": (
            lambda tokens, known: [known[token] for token in tokens]
        ),
        "0 means padding, which is no word at all. Out-of-vocabulary words have id 2.": (
            lambda tokens, known: [known.get(token, 0) for token in tokens]
        ),
        "You dropped the out-of-vocabulary words, which makes other words adjacent.": (
            lambda tokens, known: [known[token] for token in tokens if token in known]
        ),
    },
)
def encode_tokens(tokens: list[str], known: dict[str, int]) -> list[int]:
    return [known.get(token, 2) for token in tokens]


@register_exercise(
    "window-count",
    lambda sizes: {"length": sizes.L, "region": sizes.k, "padding": sizes.N % 4},
    hint="The first window needs k rows of the padded sentence. How many rows are left, and what"
    " does each one add?",
    mistakes={
        "You are one short: you counted the moves, and forgot the window's first position.": (
            lambda length, region, padding: length + 2 * padding - region
        ),
        "Padding goes on both ends of the sentence, so it counts twice.": (
            lambda length, region, padding: 1 + length + padding - region
        ),
        "You ignored the padding. It adds rows at each end, and each row adds a window.": (
            lambda length, region, padding: 1 + length - region
        ),
        "You are one short, and you ignored the padding, which adds rows at each end.": (
            lambda length, region, padding: length - region
        ),
        "Windows overlap: the filter moves one word at a time, so subtract k; do not divide.": (
            lambda length, region, padding: (length + 2 * padding) // region
        ),
    },
)
def count_padded_windows(length: int, region: int, padding: int) -> int:
    return int(count_windows(Architecture(padding=padding), region, length))


@register_exercise(
    "parameter-count",
    lambda sizes: {name: getattr(sizes, name) for name in ("V", "D", "regions", "F", "C")},
    hint="List the shape of every weight and bias: the embedding matrix, one convolution for "
    "each kernel size, and the output layer.",
    mistakes={
        "You left out the biases: one for each filter, and one for each class.": (
            lambda V, D, regions, F, C: count_parameters(V, D, regions, F, C) - len(regions) * F - C
        ),
        "You left out the embedding matrix, of V × D numbers.": (
            lambda V, D, regions, F, C: count_parameters(V, D, regions, F, C) - V * D
        ),
        "You left out the filters' biases: F for each kernel size.": (
            lambda V, D, regions, F, C: count_parameters(V, D, regions, F, C) - len(regions) * F
        ),
        "You left out the output layer's biases: one for each class.": (
            lambda V, D, regions, F, C: count_parameters(V, D, regions, F, C) - C
        ),
        "There need not be three kernel sizes: the output layer reads len(regions) × F.": (
            lambda V, D, regions, F, C: (
                count_parameters(V, D, regions, F, C) - (len(regions) - 3) * F * C
            )
        ),
        "The output layer reads len(regions) × F features, and not just F.": (
            lambda V, D, regions, F, C: (
                count_parameters(V, D, regions, F, C) - (len(regions) - 1) * F * C
            )
        ),
    },
)
def count_parameters(V: int, D: int, regions: tuple[int, ...], F: int, C: int) -> int:
    arch = Architecture(dim=D, regions=regions, filters=F, classes=C, vocabulary=V)
    return shapes(arch).parameters


@register_exercise(
    "early-stop",
    lambda sizes: {
        "scores": sizes.random.integers(70, 80, sizes.L).tolist(),
        "patience": 2 + sizes.k % 2,
    },
    hint="Go through the scores in order, and track the best epoch. How many epochs may pass "
    "without a new best?",
    mistakes={
        "Epochs count from 1.": lambda scores, patience: find_best_epoch(scores, patience) - 1,
        "You looked at every score, but training stops before some of them are seen.": (
            lambda scores, patience: 1 + scores.index(max(scores))
        ),
        "You waited an epoch too long. Stop once `patience` epochs have failed to do better.": (
            lambda scores, patience: find_best_epoch(scores, patience + 1)
        ),
        "A tie is not better: compare with >, so that the earlier epoch stays the best.": (
            lambda scores, patience: find_best_epoch(
                [s + i / 100 for i, s in enumerate(scores)], patience
            )
        ),
        "That is the epoch where training stops. The one to keep is the best so far.": (
            lambda scores, patience: min(find_best_epoch(scores, patience) + patience, len(scores))
        ),
    },
)
def find_best_epoch(scores: Sequence[float], patience: int) -> int:
    """Return the first epoch that is the best so far and stays so for `patience` more epochs."""
    best_indices = (
        i for i in range(len(scores)) if scores.index(max(scores[: i + 1 + patience])) == i
    )
    return 1 + next(best_indices)


@register_exercise(
    "table-cell",
    lambda sizes: {"scores": sizes.random.uniform(0.7, 0.9, (sizes.N, sizes.L))},
    hint="A repeat gives one score, from all its folds. The three numbers describe those scores.",
    mistakes={
        "That is the range of single folds. Average each repeat first.": _summarize_scores,
        "You averaged over the repeats. A row is a repeat, so average along axis 1.": (
            lambda scores: _summarize_scores(scores.mean(0))
        ),
    },
)
def summarize_repeats(scores: Array) -> tuple[float, float, float]:
    return _summarize_scores(scores.mean(1))


@register_exercise(
    "honest-score",
    lambda sizes: {name: sizes.random.uniform(0.7, 0.9, sizes.L) for name in ("dev", "test")},
    hint="One set of scores selects the hyperparameters, and the other estimates the accuracy.",
    mistakes={
        "The best test score was chosen by looking at the test rows, so it is partly luck. "
        "Select on the validation set, dev.": lambda dev, test: test.max(),
        "The best validation score is partly luck. Report the test score that goes with it.": (
            lambda dev, test: dev.max()
        ),
    },
)
def select_test_score(dev: Array, test: Array) -> float:
    return float(test[dev.argmax()])


@register_exercise(
    "receptive-field",
    lambda sizes: {"layers": [(*row,) for row in sizes.random.integers(2, 6, (3, 3)).tolist()]},
    hint="Track two numbers through the layers: how many words one cell spans, and how many "
    "words lie between neighboring cells.",
    mistakes={
        "A layer's stride spreads out the inputs of later layers, not its own.": (
            lambda layers: _compute_span(layers, include_own_stride=True)
        ),
        "You left out the strides. After a stride of 2, the cells are 2 words apart.": (
            lambda layers: _compute_span([(k, 1, dilation) for k, _, dilation in layers])
        ),
        "You left out the dilation. It multiplies the distance between a kernel's inputs.": (
            lambda layers: _compute_span([(k, stride, 1) for k, stride, _ in layers])
        ),
        "That is what the layers add. With no layers, a cell already spans one word.": (
            lambda layers: _compute_span(layers) - 1
        ),
    },
)
def compute_receptive_field(layers: list[tuple[int, int, int]]) -> int:
    return _compute_span(layers)


@register_exercise(
    "character-windows",
    lambda sizes: {"text": _TEXTS[sizes.L % 4], "k": sizes.k},
    hint="Treat the text as a sentence whose tokens are characters. How many windows fit?",
    mistakes={
        "The last window is missing. There are 1 + L − k of them.": (
            lambda text, k: list_character_windows(text, k)[:-1]
        ),
        "Your last windows are too short. Stop at the last one that fits.": (
            lambda text, k: [text[start : start + k] for start in range(len(text))]
        ),
        "A space is a character too. It tells a filter where a word begins.": (
            lambda text, k: list_character_windows(text.replace(" ", ""), k)
        ),
    },
)
def list_character_windows(text: str, k: int) -> list[str]:
    return [text[start : start + k] for start in range(1 + len(text) - k)]


@register_exercise(
    "unknown-share",
    lambda sizes: {"tokens": [*_TEXTS[sizes.L % 4], *"oo"], "known": [*"dlnotuy"[: sizes.k]]},
    hint="The result is a fraction of all the tokens, with repeats included.",
    mistakes={
        "That is the fraction that the model knows. Count the others.": (
            lambda tokens, known: sum(token in known for token in tokens) / len(tokens)
        ),
        "A set forgets repeats. A token that occurs twice counts twice.": (
            lambda tokens, known: len({*tokens} - {*known}) / len({*tokens})
        ),
        "That is their number. Divide it by the number of tokens.": (
            lambda tokens, known: sum(token not in known for token in tokens)
        ),
    },
)
def compute_unknown_fraction(tokens: list[str], known: list[str]) -> float:
    return sum(token not in known for token in tokens) / len(tokens)
