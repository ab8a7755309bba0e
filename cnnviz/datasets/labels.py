"""Normalization of labels, and the test for class imbalance."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import CnnvizError

Label = Any  # as the user wrote it: usually a str or an int

MAX_BALANCED_RATIO = 2  # of the largest class to the smallest
MAX_TYPO_FRACTION = 0.15  # of a class's rows, which may differ in case without being ambiguous
# Labels made of these words mean the same in any capitalization.
_COMMON_LABEL = re.compile(
    r"((very|not|non)[ -]?)?(pos(itive)?|neg(ative)?|neu(tral)?|mixed|good|bad|spam|ham|yes|no|ok"
    r"|true|false|other|unknown|subjective|objective)"
)


def normalize_label(label: Label) -> str:
    """Return the key that spellings of one class may share: "Yes" and "yes ", or 1 and "1.0"."""
    key = unicodedata.normalize("NFKC", _get_visible_text(label)).casefold()
    return re.sub(r"(?<=\w)\.0*$", "", key)


def _get_visible_text(label: Label) -> str:
    """Remove only the differences that a reader cannot see."""
    visible = (c for c in str(label) if c.isspace() or unicodedata.category(c) not in ("Cf", "Cc"))
    return " ".join(unicodedata.normalize("NFC", "".join(visible)).split())


def match_labels(
    labels: Sequence[Label], classes: Sequence[Label]
) -> tuple[np.ndarray, list[Label]]:
    """Return each label's index in `classes`, and the unknown labels, indexed after the classes.

    Another spelling of a class matches it, unless it could also be a spelling of a second class.
    """
    indices = {label: index for index, label in enumerate(classes)}
    indices_by_text = {_get_visible_text(label): index for label, index in indices.items()}
    indices_by_key: dict[str, list[int]] = defaultdict(list)
    for label, index in indices.items():
        indices_by_key[normalize_label(label)].append(index)
    unknown_labels: list[Label] = []
    for label in dict.fromkeys(labels):
        if label in indices:
            continue
        if (text := _get_visible_text(label)) in indices_by_text:
            indices[label] = indices_by_text[text]
        elif len(candidates := indices_by_key[normalize_label(label)]) == 1:
            indices[label] = candidates[0]
        else:
            indices[label] = len(classes) + len(unknown_labels)
            unknown_labels.append(label)
    return np.array([indices[label] for label in labels], dtype=np.intp), unknown_labels


def merge_spellings(
    texts: Sequence[str], labels: Sequence[Label], merge_labels: bool | None
) -> tuple[dict[Label, Label], list[str]]:
    """Map each label to the most frequent spelling of its class, and describe the merges."""
    spellings_by_key: dict[str, list[Label]] = defaultdict(list)
    texts_by_label: dict[Label, list[str]] = defaultdict(list)
    for text, label in zip(texts, labels, strict=True):
        texts_by_label[label].append(text)
    for label in sorted(texts_by_label, key=lambda label: -len(texts_by_label[label])):
        key = _get_visible_text(label) if merge_labels is False else normalize_label(label)
        spellings_by_key[key].append(label)
    class_by_label, notes = {}, []
    for spellings in spellings_by_key.values():
        name = spellings[0].strip() if isinstance(spellings[0], str) else spellings[0]
        class_by_label.update(dict.fromkeys(spellings, name))
        if len(spellings) == 1:
            continue
        if merge_labels is None and _is_ambiguous(spellings, texts_by_label):
            raise CnnvizError(
                f"The labels {', '.join(map(repr, spellings[:4]))} may be one class or several. "
                "Pass merge_labels=True or False, or --merge-labels or --no-merge-labels on the "
                "command line."
            )
        renamed = [repr(spelling) for spelling in spellings if spelling != name]
        notes.append(f"Read {', '.join(renamed[:3])} as the class {name!r}.")
    if len(notes) > 5:
        notes[4:] = [f"Merged the spellings of {len(notes) - 4:,} more classes."]
    return class_by_label, notes


def _is_ambiguous(spellings: list[Label], texts_by_label: Mapping[Label, list[str]]) -> bool:
    """Whether `spellings` could be distinct classes, as 250 and 250.0 or Polish and polish can."""
    groups: dict[str, list[str]] = defaultdict(list)
    for label in spellings:
        groups[_get_visible_text(label)] += texts_by_label[label]
    word, *other_words = {spelling.lower().removesuffix(".") for spelling in groups}
    if other_words:
        return True
    if len(groups) == 1 or _COMMON_LABEL.fullmatch(word):
        return False
    is_abbreviation = len(word) <= 3 and any(map(str.isupper, groups))  # US and us
    *rare_groups, main_group = sorted(groups.values(), key=len)
    typo_fraction = 1 - len(main_group) / sum(map(len, groups.values()))
    if is_abbreviation or typo_fraction > MAX_TYPO_FRACTION:
        return True
    # A typo is evident if it occurs once, or if some text has both spellings as its label.
    return any(len(group) > 1 and set(group).isdisjoint(main_group) for group in rare_groups)


def is_imbalanced(counts: np.ndarray) -> bool:
    """Whether the row `counts` of the nonempty classes differ by over `MAX_BALANCED_RATIO`."""
    return bool(counts.any() and counts.max() > MAX_BALANCED_RATIO * counts[counts > 0].min())
