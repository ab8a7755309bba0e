"""The two records that decide a model: what it is, and how it is trained."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple

from .errors import CnnvizError

# The code that the explorer shows for each. All of them are increasing, which lets the fast
# backends take the maximum before activating.
ACTIVATIONS = {
    "relu": "torch.relu(x)",
    "tanh": "torch.tanh(x)",
    "sigmoid": "torch.sigmoid(x)",
    "softplus": "torch.nn.functional.softplus(x)",
    "identity": "x",
    "cube": "x**3",
    "tanh-cube": "torch.tanh(x**3 + x)",
}
OPTIMIZERS = ("lazy-adam", "adadelta")
DATA_DEPENDENT_FIELDS = ("length", "vocabulary", "classes")  # training sets these fields


class Pool(NamedTuple):
    kind: str  # "k-max" (1-max included), "local-max" or "local-average"
    size: int  # how many values k-max keeps, or how many windows a local pool covers

    @property
    def local(self) -> bool:
        return self.kind != "k-max"


ONE_MAX = Pool("k-max", 1)


def _describe_field(default: Any, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Architecture:
    """The sizes and layers of a sentence CNN. The defaults are the papers' baseline on MR."""

    length: int = _describe_field(56, "L, words per sentence.")
    dim: int = _describe_field(300, "D, numbers per word.")
    regions: tuple[int, ...] = _describe_field(
        (3, 4, 5), "k, the kernel sizes in words; one branch for each."
    )
    filters: int = _describe_field(100, "F, filters per region size.")
    classes: int = _describe_field(2, "C, the number of classes.")
    vocabulary: int = _describe_field(18_765, "V, rows of the embedding matrix.")
    padding: int = _describe_field(0, "Zero vectors that the convolution adds at each end.")
    stride: int = _describe_field(1, "Words from one window to the next.")
    dilation: int = _describe_field(1, "Words from one row of a filter to the next.")
    activation: str = _describe_field("relu", f"One of {', '.join(ACTIVATIONS)}.")
    pooling: str = _describe_field("1-max", "As in 1-max, 5-max, local-max-3 or local-average-10.")
    dropout: float = _describe_field(
        0.5, "The fraction of features dropped before the output layer."
    )
    input_dropout: float = _describe_field(
        0.0, "The fraction of numbers dropped before the convolution."
    )
    channels: int = _describe_field(
        1, "2 adds a frozen copy of the embedding: Kim's multichannel model."
    )
    one_hot: bool = _describe_field(
        False, "No embedding: each word is its own dimension, so D = V."
    )

    def __post_init__(self) -> None:
        for name in ("length", "dim", "filters", "classes", "vocabulary", "stride", "dilation"):
            _set_field(self, name, require_integer(name, getattr(self, name)))
        _set_field(self, "padding", require_integer("padding", self.padding, minimum=0))
        _set_field(self, "channels", require_integer("channels", self.channels))
        regions = self.regions if isinstance(self.regions, Collection) else (self.regions,)
        _set_field(self, "regions", tuple(require_integer("A region size", k) for k in regions))
        if not self.regions:
            raise CnnvizError("regions is empty. Give at least one region size, as in (3, 4, 5).")
        for name in ("dropout", "input_dropout"):
            _set_field(self, name, _require_fraction(name, getattr(self, name)))
        _require_choice("activation", self.activation, tuple(ACTIVATIONS))
        _require_choice("one_hot", self.one_hot, (False, True))
        _require_choice("channels", self.channels, (1,) if self.one_hot else (1, 2))
        parse_pooling(str(self.pooling))
        if self.one_hot:
            _set_field(self, "dim", self.vocabulary)

    @property
    def pool(self) -> Pool:
        return parse_pooling(self.pooling)

    @staticmethod
    def named(name: str, **changes: Any) -> "Architecture":
        """The architecture that goes with `Recipe.named(name)`, with any fields changed."""
        return _get_preset(name)[0].but(**changes)

    def but(self, **changes: Any) -> "Architecture":
        """A copy with some fields changed."""
        return replace(self, **changes)


@dataclass(frozen=True)
class Recipe:
    """How to train. The defaults suit most corpora; `Recipe.named("kim")` is the paper's."""

    vectors: Any = _describe_field(None, "Random, or one-hot, minilm, glove, word2vec or a file.")  # noqa: RUF009
    static: bool = _describe_field(False, "Keep the word vectors as they start.")
    epochs: int | None = _describe_field(
        None, "The maximum number of epochs; by default 25, or enough for 400 steps."
    )
    patience: int | None = _describe_field(
        3, "Epochs without a better validation score before stopping, or None."
    )
    seed: int = _describe_field(
        0, "Decides the splits, the starting weights, the order and dropout."
    )
    batch: int = _describe_field(50, "Batch size.")
    min_steps: int = _describe_field(
        1, "Minimum steps in an epoch: a small corpus gets smaller batches."
    )
    optimizer: str = _describe_field("lazy-adam", f"One of {', '.join(OPTIMIZERS)}.")
    rate: float | None = _describe_field(
        None, "Learning rate; by default 0.001, or 1 for Adadelta."
    )
    norm: float | None = _describe_field(
        3.0, "Max-norm limit on each class's output weights, or None."
    )
    dev: float = _describe_field(
        0.1, "The fraction of rows in the validation set; 0 keeps the last epoch."
    )
    word_dropout: float = _describe_field(
        0.0, "The fraction of training words replaced by the unknown word."
    )
    average: bool = _describe_field(
        False, "Score and keep the running mean of the epochs' weights."
    )
    device: str = _describe_field("auto", "auto, or a PyTorch device such as cpu, cuda:1 or mps.")
    standard_split: bool = _describe_field(
        False, "Use a corpus's own train, dev and test rows, if any."
    )
    phrases: bool = _describe_field(
        False, "With SST's standard split, train on every labelled phrase too."
    )
    fast: bool = _describe_field(True, "False always trains with the ordinary PyTorch step.")

    def __post_init__(self) -> None:
        for name in ("batch", "min_steps"):
            _set_field(self, name, require_integer(name, getattr(self, name)))
        _set_field(self, "seed", require_integer("seed", self.seed, minimum=0))
        for name in ("epochs", "patience"):
            if getattr(self, name) is not None:
                _set_field(self, name, require_integer(name, getattr(self, name)))
        for name in ("rate", "norm"):
            if getattr(self, name) is not None:
                _set_field(self, name, _require_positive(name, getattr(self, name)))
        for name in ("dev", "word_dropout"):
            _set_field(self, name, _require_fraction(name, getattr(self, name)))
        for name in ("static", "average", "standard_split", "phrases", "fast"):
            _require_choice(name, getattr(self, name), (False, True))
        _require_choice("optimizer", self.optimizer, OPTIMIZERS)

    @staticmethod
    def named(name: str, **changes: Any) -> "Recipe":
        """A recipe by name, with any fields changed: `Recipe.named("kim", vectors="glove")`."""
        return _get_preset(name)[1].but(**changes)

    def but(self, **changes: Any) -> "Recipe":
        """A copy with some fields changed."""
        return replace(self, **changes)


DESCRIPTIONS = {f.name: f.metadata["description"] for f in (*fields(Architecture), *fields(Recipe))}


def normalize_one_hot(arch: Any, recipe: Recipe) -> tuple[Any, Recipe]:
    """`vectors="one-hot"` is a way to say `one_hot=True`. From here on, only the latter is read."""
    if isinstance(recipe.vectors, str) and recipe.vectors == "one-hot":
        if not isinstance(arch, Architecture):
            raise CnnvizError("Your own module reads the ids itself. Use vectors=None.")
        return arch.but(one_hot=True), recipe.but(vectors=None)
    if getattr(arch, "one_hot", False) and recipe.vectors is not None:
        raise CnnvizError("A one-hot model has no embedding for vectors. Use one or the other.")
    return arch, recipe


def _get_preset(name: str) -> tuple[Architecture, Recipe]:
    kim = Recipe(epochs=25, optimizer="adadelta", patience=None, standard_split=True, phrases=True)
    averaged = Recipe(epochs=8, patience=None, dev=0, average=True)  # from data/find_recipe.py
    best = averaged.but(vectors="minilm", epochs=12, batch=400, min_steps=20, rate=0.002, norm=None)
    pairs = {
        "default": (Architecture(), Recipe()),
        "kim": (Architecture(), kim),
        "averaged": (Architecture(regions=(1, 2, 3, 4, 5)), averaged),
        "best": (Architecture(regions=(1, 1, 2, 3, 4)), best),
    }
    _require_choice("The recipe", name, tuple(pairs))
    return pairs[name]


def require_integer(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise CnnvizError(f"{name} is {value!r}. Use an integer, {minimum} or more.")
    return int(value)


def _require_fraction(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise CnnvizError(f"{name} is {value!r}. Use a number from 0 up to, but not including, 1.")
    return float(value)


def _require_positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise CnnvizError(f"{name} is {value!r}. Use a number above 0, or None.")
    return float(value)


def _require_choice(name: str, value: Any, allowed: tuple[Any, ...]) -> None:
    if value not in allowed:
        raise CnnvizError(f"{name} is {value!r}. Use one of: {', '.join(map(repr, allowed))}.")


@cache
def parse_pooling(text: str) -> Pool:
    if match := re.fullmatch(r"([1-9]\d*)-max", text):
        return Pool("k-max", int(match[1]))
    if match := re.fullmatch(r"(local-max|local-average)-([1-9]\d*)", text):
        return Pool(match[1], int(match[2]))
    raise CnnvizError(
        f"pooling is {text!r}. Use '1-max', or a kind with its size, "
        "such as '5-max', 'local-max-3' or 'local-average-10'."
    )


def _set_field(record: object, name: str, value: Any) -> None:
    """Store a checked value in its plain Python form, although the record is frozen."""
    object.__setattr__(record, name, value)
