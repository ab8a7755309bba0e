"""Statistics of a corpus, and the checks that its labels must pass before training."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..errors import CnnvizError
from ..text.tokens import Tokenizer, tokenize
from .labels import Label, is_imbalanced, normalize_label

MULTI_LABEL_WARNING = (
    "That looks like multi-label data, but each combination counts as a class of its own. "
    "To predict labels separately, train a binary classifier for each."
)


class ClassDistribution(Protocol):
    """The part of a `Corpus` that `require_trainable` reads."""

    @property
    def name(self) -> str: ...
    @property
    def classes(self) -> list[Label]: ...
    @property
    def counts(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Audit:
    lengths: np.ndarray  # token count of each row
    words: int  # number of distinct tokens
    empty: int  # number of rows with no tokens
    repeats: int  # number of rows that duplicate an earlier row
    conflicts: list[list[int]]  # for each text with several labels, one row index per label
    has_one_class: bool
    imbalance: tuple[int, int] | None  # indices of the largest and smallest class, if imbalanced
    compounds: list[Label]  # labels that combine several others, such as "late+cold"


def compute_audit(
    texts: list[str],
    tokenizer: Tokenizer,
    groups: np.ndarray,
    targets: np.ndarray,
    classes: list[Label],
) -> Audit:
    """Summarize the rows. Duplicates share an id in `groups`, and `targets` indexes `classes`."""
    distinct_tokens: set[str] = set()
    lengths = np.zeros(len(texts), dtype=np.intp)
    for row, text in enumerate(texts):
        tokens = tokenize(text, tokenizer)
        lengths[row] = len(tokens)
        distinct_tokens.update(tokens)

    _, first_rows = np.unique(groups * len(classes) + targets, return_index=True)
    labels_per_group = np.bincount(groups[first_rows])
    conflicts: dict[int, list[int]] = {}
    for row in first_rows[labels_per_group[groups[first_rows]] > 1].tolist():
        conflicts.setdefault(groups[row], []).append(row)
    counts = np.bincount(targets)
    classes_by_size = sorted(np.flatnonzero(counts).tolist(), key=lambda index: counts[index])
    return Audit(
        lengths,
        words=len(distinct_tokens),
        empty=int((lengths == 0).sum()),
        repeats=len(texts) - len(labels_per_group),
        conflicts=list(conflicts.values()),
        has_one_class=len(classes_by_size) == 1,
        imbalance=(classes_by_size[-1], classes_by_size[0]) if is_imbalanced(counts) else None,
        compounds=_find_compound_labels(classes),
    )


def _find_compound_labels(classes: list[Label]) -> list[Label]:
    """Return the labels with several components, one of which another label also has."""
    components = {
        label: set(re.split(r" ?[+,;|] ?", normalize_label(label))) - {""} for label in classes
    }
    frequency = Counter(part for parts in components.values() for part in parts)
    return [
        label
        for label, parts in components.items()
        if sum(frequency[part] for part in parts) > len(parts) > 1
    ]


def require_trainable(corpus: ClassDistribution) -> None:
    """Raise a `CnnvizError` that names the cause if no classifier can learn these labels."""
    row_counts = list(zip(corpus.classes, corpus.counts.tolist(), strict=True))
    row_count = int(corpus.counts.sum())
    classes = [label for label, count in row_counts if count]
    singletons = [label for label, count in row_counts if count == 1]
    if not classes:
        raise CnnvizError(f"{corpus.name} has no rows. Pass texts with their labels.")
    if len(classes) == 1:
        raise CnnvizError(
            f"{corpus.name} has only one class, {classes[0]!r:.40}. "
            "Add rows of a second class, or choose another column with label=."
        )
    if compounds := [label for label in _find_compound_labels(classes) if label in singletons[:50]]:
        raise CnnvizError(
            f"{corpus.name} has only one row of {compounds[0]!r:.40}. {MULTI_LABEL_WARNING}"
        )
    if len(singletons) > max(row_count / 2, 2):
        raise CnnvizError(
            f"The labels of {corpus.name} look like ids, not classes: {len(classes):,} distinct "
            f"labels in {row_count:,} rows. Choose a column whose values repeat, with label=."
        )
    if singletons:
        raise CnnvizError(
            "A class with only one row cannot be both trained and validated: "
            f"{singletons!r:.200} in {corpus.name}. Correct the label if it is misspelled, "
            "add more rows, or remove the row."
        )
