"""`switch_off`: a copy of a classifier with some filters' weights set to 0."""

from collections.abc import Iterable

import numpy as np

from ..backends.pytorch.backend import find_convolutions
from ..config import require_integer
from ..errors import CnnvizError
from ..text.sentences import Sentences
from .classifier import Classifier
from .inspection import DEFAULT_LENGTH, generate_ids


def switch_off(clf: Classifier, filters: Iterable[int]) -> Classifier:
    """Return a copy in which these filters give 0 before their activation, whatever the text."""
    if not isinstance(clf, Classifier):
        raise CnnvizError(f"Expected a classifier first, but got a {type(clf).__name__}.")
    sentences = clf.resize(
        Sentences.from_rows(generate_ids(clf.vocabulary, 3, DEFAULT_LENGTH).tolist())
    )
    backend = clf.select_backend(is_probe=True)
    index = backend.get_filter_index(sentences)
    filters = filters if isinstance(filters, Iterable) else [filters]
    numbers = np.array([require_integer("A filter's number", n, 0) for n in filters], np.int64)
    if numbers.max(initial=0) >= len(index):
        raise CnnvizError(f"There is no filter {numbers.max()}. Use 0 to {len(index) - 1}.")
    pruned = clf.copy()
    for conv, channels in find_convolutions(pruned.model, index, numbers):
        for name, weight in conv.named_parameters():
            if not name.endswith(("original1", "weight_v")):  # weight_norm divides by this one
                weight.detach()[channels] = 0
    expected = backend.compute_logits(sentences, numbers)
    if not np.allclose(pruned.logits(sentences), expected, 1e-3, 1e-3):
        raise CnnvizError(
            "These filters cannot be switched off: their layer shares or computes its weights."
        )
    return pruned
