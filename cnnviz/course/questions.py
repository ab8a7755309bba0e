"""Endless "predict the shape" questions, each about one line of PyTorch."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from random import Random

from ..config import Architecture
from ..dimensions.formulas import count_windows

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Question:
    given: Mapping[str, Shape]  # the shape of each tensor that `code` reads
    code: str  # an expression
    answer: Shape
    rule: str  # the answer in symbolic form, displayed as the hint
    mistakes: dict[Shape, str]  # the hint for each typical wrong shape

    def check_shape(self, shape: Shape) -> tuple[bool, str]:
        """Return whether `shape` equals the answer, and the feedback to display."""
        if shape == self.answer:
            return True, self.rule
        if shape in self.mistakes:
            return False, self.mistakes[shape]
        if len(shape) != len(self.answer):
            return False, f"The result has {len(self.answer)} axes, but you gave {len(shape)}."
        axis = next(i for i, size in enumerate(shape) if size != self.answer[i])
        return False, f"Look again at axis {axis} (counting from 0): it is not {shape[axis]}."


def parse_shape(text: str) -> Shape | None:
    """Parse "(4, 9)", "4 9", "4 × 9" or "torch.Size([4, 9])". Return None for other text."""
    text = text.strip().removeprefix("torch.Size")
    for opening, closing in ("()", "[]"):
        if text.startswith(opening) and text.endswith(closing):
            text = text[1:-1].strip()
    sizes = re.split(r"\s*[,x×]\s*|\s+", text.removesuffix(","))
    if all(re.fullmatch("[0-9]{1,9}", size) for size in sizes):
        return tuple(map(int, sizes))
    return None


def generate_questions(seed: int | None = None) -> Iterator[Question]:
    """Yield each question type once, in random order, and repeat with new sizes."""
    random = Random(seed)
    while True:
        question_sets = [_create_questions(random) for _ in _create_questions(random)]
        type_indices = random.sample(range(len(question_sets)), len(question_sets))
        yield from (question_sets[index][index] for index in type_indices)


def _create_questions(random: Random) -> list[Question]:
    N, D, F, C, k = random.sample(range(2, 9), 5)
    L, V = random.randrange(10, 25), random.randrange(50, 100)
    W = count_windows(Architecture(), k, L)
    pooled = dict.fromkeys("abc", (N, F, 1, 1))
    return [
        _create_convolution_question(N, L, D, F, k),
        _create_convolution_question(N, L, D, F, k, padding=random.randint(1, 3)),
        _create_convolution_question(N, L, D, F, k, stride=random.randint(2, 3)),
        Question(
            {"ids": (N, L)},
            f"nn.Embedding({V}, {D})(ids)",
            (N, L, D),
            "Each id becomes a row of D numbers: (N, L) → (N, L, D).",
            {(N, L, V): "V is the embedding matrix's row count. Each id selects D numbers."},
        ),
        Question(
            {"x": (N, L, D)},
            "x.unsqueeze(1)",
            (N, 1, L, D),
            "A new axis of size 1 becomes axis 1: (N, L, D) → (N, 1, L, D).",
            {(1, N, L, D): "Axes count from 0, so the new one goes after N."},
        ),
        Question(
            {"x": (N, L, D)},
            f"nn.Conv1d({D}, {F}, {k})(x.permute(0, 2, 1))",
            (N, F, W),
            "permute gives (N, D, L), and Conv1d slides along L: (N, F, 1 + L − k).",
            {(N, F, W, 1): "Conv1d has no last axis of 1: it reads the D numbers as channels."},
        ),
        Question(
            {"x": (N, 1, L, D)},
            f"nn.Conv2d(1, {F}, ({k}, {D}), padding=1)(x)",
            (N, F, W + 2, 3),
            "A bare padding=1 pads both L and D, at both ends: (N, F, 1 + L + 2 − k, 3).",
            {(N, F, W + 2, 1): "padding=1 pads D too. Only padding=(1, 0) leaves D unpadded."},
        ),
        Question(
            {"x": (N, F, L, 1)},
            f"nn.MaxPool2d(({k}, 1))(x)",
            (N, F, L // k, 1),
            "A pool's stride is its height; the remainder is dropped: (N, F, W // height, 1).",
            {(N, F, W, 1): "Unlike a filter's windows, a pool's do not overlap."},
        ),
        Question(
            pooled,
            "torch.cat([a, b, c], dim=1).flatten(1)",
            (N, 3 * F),
            "cat adds up the sizes of axis 1, and flatten(1) merges all axes after N: (N, 3F).",
            {(N, F): "Three branches are concatenated, and each brings its own F features."},
        ),
        Question(
            {"x": (N, 3 * F)},
            f"nn.Linear({3 * F}, {C})(x)",
            (N, C),
            "Linear replaces the last axis by its outputs: (N, 3F) → (N, C).",
            {(C, 3 * F): "That is the shape of the weights. The output has a row per sentence."},
        ),
        Question(
            {},
            f"nn.Conv2d(1, {F}, ({k}, {D})).weight",
            (F, 1, k, D),
            "F filters, each over 1 channel, k words and D numbers: (F, 1, k, D).",
            {(1, F, k, D): "The filters come first, and then the channels that each one reads."},
        ),
    ]


def _create_convolution_question(
    N: int, L: int, D: int, F: int, k: int, padding: int = 0, stride: int = 1
) -> Question:
    W = count_windows(Architecture(padding=padding, stride=stride), k, L)
    options, formula = "", "1 + L − k"
    mistakes: dict[Shape, str] = {
        (N, F, W - 1, 1): "Off by one: count the filter's first position as well as its moves.",
        (N, F, W, D): "The filter is as wide as D, so it fits across only once.",
        (N, F, W): "Conv2d keeps the last axis, although its size is 1.",
    }
    if padding:
        options, formula = f", padding=({padding}, 0)", "1 + L + 2·pad − k"
        mistakes[N, F, W - 2 * padding, 1] = "You left out the padding."
        mistakes.setdefault((N, F, W - padding, 1), "Padding goes on both ends: it counts twice.")
    if stride > 1:
        options, formula = f", stride=({stride}, 1)", "1 + (L − k) // stride"
        mistakes[N, F, 1 + L - k, 1] = f"The filter moves {stride} words at a time."
    return Question(
        {"x": (N, 1, L, D)},
        f"nn.Conv2d(1, {F}, ({k}, {D}){options})(x)",
        (N, F, W, 1),
        f"(N, 1, L, D) → (N, F, W_k, 1), where W_k = {formula}.",
        mistakes,
    )
