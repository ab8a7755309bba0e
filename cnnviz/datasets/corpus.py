"""Labeled texts, with their provenance."""

import re
from collections.abc import Iterable, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..display import Drawable
from ..errors import CnnvizError
from ..text.tokens import DEFAULT_TOKENIZER, Tokenizer
from .audit import Audit, compute_audit
from .labels import Label
from .splits import group_duplicates, select_holdout


@dataclass(frozen=True, repr=False)
class Corpus(Drawable):
    """Texts with a label each. In a notebook, or printed, a corpus shows its audit."""

    drawn_by = "cnnviz.drawing.reports.audit:draw_corpus"

    texts: list[str]
    labels: list[Label]
    name: str = "corpus"
    classes: list[Label] = field(default_factory=list)  # by default, the labels in sorted order
    tokenizer: Tokenizer = DEFAULT_TOKENIZER  # a key of tokens.TOKENIZERS, or a function
    benchmark: bool = False  # the papers' protocol: no duplicate grouping, no class weights
    metric: str = "accuracy"  # "auc" also under-samples the larger class, as the paper does
    parts: list[str] | None = None  # each row's "train", "dev" or "test" in a standard split
    phrases: list[str] | None = None  # each row's deciding phrase, where that is known
    citation: str = ""
    terms: str = ""
    origin: str = ""  # how a table was read: its format, encoding and columns
    notes: tuple[str, ...] = ()  # which rows were skipped, and which labels were merged
    text_column: str | None = None  # the name of the table's text column; a model stores it

    def __post_init__(self) -> None:
        require_equal_lengths(self.texts, self.labels)
        if not self.classes:
            object.__setattr__(self, "classes", sorted(set(self.labels), key=_get_sort_key))

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return f"Corpus({self.name!r}, {len(self):,} rows, {len(self.classes)} classes)"

    @cached_property
    def targets(self) -> np.ndarray:
        """Each row's class, as an index into `classes`."""
        class_indices = {label: index for index, label in enumerate(self.classes)}
        return np.array([class_indices[label] for label in self.labels], dtype=np.intp)

    @property
    def counts(self) -> np.ndarray:
        """The row count of each class."""
        return np.bincount(self.targets, minlength=len(self.classes))

    @cached_property
    def groups(self) -> np.ndarray:
        """Each row's group id. Rows with the same id stay on one side of every split."""
        if self.benchmark:
            return np.arange(len(self))
        return group_duplicates(self.texts)

    @cached_property
    def audit(self) -> Audit:
        """Statistics on lengths, duplicates and class imbalance."""
        groups = group_duplicates(self.texts) if self.benchmark else self.groups
        return compute_audit(self.texts, self.tokenizer, groups, self.targets, self.classes)

    def take(self, rows: Iterable[int]) -> "Corpus":
        """Return the subset at the indices `rows`, with the same classes."""
        rows = list(rows)
        columns = {name: getattr(self, name) for name in ("texts", "labels", "parts", "phrases")}
        subset: dict[str, Any] = {
            name: column and [column[row] for row in rows] for name, column in columns.items()
        }
        return replace(self, notes=(), **subset)

    def split(self, test: float = 0.1, seed: int = 0) -> tuple["Corpus", "Corpus"]:
        """Return (train, test), stratified by class. `test` is the fraction held out."""
        if not 0 < test < 1:
            raise CnnvizError(f"test is {test!r}. Use a fraction between 0 and 1, such as 0.1.")
        test_mask = select_holdout(self.targets, self.groups, test, seed)
        # Training needs two rows of a class, so a class that would keep fewer is not split.
        too_small = np.bincount(self.targets[~test_mask], minlength=len(self.classes)) < 2
        test_mask &= ~np.isin(self.groups, self.groups[too_small[self.targets]])
        return self.take(np.flatnonzero(~test_mask)), self.take(np.flatnonzero(test_mask))


def require_equal_lengths(texts: Sized, labels: Sized) -> None:
    if len(texts) != len(labels):
        raise CnnvizError(
            f"There are {len(texts)} texts but {len(labels)} labels. Pass one label for each text."
        )


def _get_sort_key(label: Label) -> tuple[bool, float, str]:
    """Sort numbers first, by value even when they are strings, so that "2" comes before "10"."""
    number = re.fullmatch(r"[-+]?\d+(\.\d+)?", str(label))
    return not number, float(label) if number else 0, str(label)
