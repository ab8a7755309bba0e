"""The standard splits of SST and TREC, as Kim (2014) uses them."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..config import Recipe
from ..errors import CnnvizError
from ..fileio.downloads import Download
from .corpus import Corpus

TREEBANK = Download(
    "trainDevTestTrees_PTB.zip",
    "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
    "5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
)
# The class of each of the treebank's five ratings. SST-2 leaves the neutral one out.
_CLASS_BY_RATING = {"sst1": {0: 0, 1: 1, 2: 2, 3: 3, 4: 4}, "sst2": {0: 0, 1: 0, 3: 1, 4: 1}}


class StandardSplit(NamedTuple):
    corpus: Corpus  # with SST's phrases after its own rows, if `recipe.phrases` is set
    train: np.ndarray
    dev: np.ndarray | None
    test: np.ndarray


def uses_standard_split(corpus: Corpus, recipe: Recipe) -> bool:
    return recipe.standard_split and bool(corpus.parts)


def get_standard_split(corpus: Corpus, recipe: Recipe) -> StandardSplit | None:
    """Return the row indices of `corpus.parts`, if it exists and `recipe.standard_split` is set."""
    if not uses_standard_split(corpus, recipe):
        return None
    if recipe.phrases and corpus.benchmark and corpus.name in _CLASS_BY_RATING:
        corpus = _add_phrases(corpus)
    train, dev, test = (
        np.flatnonzero(np.array(corpus.parts) == part) for part in ("train", "dev", "test")
    )
    if not len(train):
        raise CnnvizError("corpus.parts has no 'train' row. Use Recipe(standard_split=False).")
    return StandardSplit(corpus, train, dev if len(dev) else None, test)


def _add_phrases(corpus: Corpus) -> Corpus:
    """Add each distinct phrase of the training trees as a training row."""
    with zipfile.ZipFile(TREEBANK.fetch()) as archive:
        ratings = dict(iter_subtrees(archive.read("trees/train.txt").decode("utf-8").lower()))
    classes = _CLASS_BY_RATING[corpus.name]
    training_texts = {
        text for text, part in zip(corpus.texts, corpus.parts or [], strict=True) if part == "train"
    }
    texts = [
        text for text, rating in ratings.items() if rating in classes and text not in training_texts
    ]
    return replace(
        corpus,
        texts=corpus.texts + texts,
        labels=corpus.labels + [corpus.classes[classes[ratings[text]]] for text in texts],
        parts=(corpus.parts or []) + ["train"] * len(texts),
    )


def iter_subtrees(trees: str) -> Iterator[tuple[str, int]]:
    """Yield each phrase with its rating, from trees written as "(3 (2 not) (1 bad))"."""
    words: list[str] = []
    stack: list[tuple[int, int]] = []  # each open subtree's rating and start index
    for rating, word in re.findall(r"\((\d) |([^() \n]+)|\)", trees):
        if rating:
            stack.append((int(rating), len(words)))
        elif word:
            words.append(word)
        else:
            phrase_rating, start = stack.pop()
            yield " ".join(words[start:]), phrase_rating
