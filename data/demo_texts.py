"""The demo's training texts from published corpora, unchanged and augmented."""

import random
import re
import zipfile
from collections import Counter
from functools import cache

import torch

import cnnviz as viz
from cnnviz.datasets.standard_splits import TREEBANK, iter_subtrees
from cnnviz.text.vectors import read_rows

OVERLAP_NGRAM_SIZE = 7  # a text that shares an n-gram of this size with a held-out one is a copy
NEGATIONS = (
    "not {}", "not {} at all", "never {}", "hardly {}", "not very {}", "not exactly {}",
    "it is n't {} .", "it 's not {} .", "this was not {} .", "it was n't really {} .",
    "far from {}", "i would n't call it {} .", "i do n't think it 's {} .", "by no means {}",
    "it is {} .", "this was {} .", "it 's very {} .", "i think it 's {} .", "always {}",
)  # fmt: skip
CONTRASTS = ("{} , but {} .", "{} but {}", "{} , yet {} .", "although {} , {} .", "{} and {} .")


def normalize_text(text: str) -> str:
    """Return `text` in lower case, without spaces or punctuation."""
    return "".join(_split_words(text))


def is_held_out(text: str) -> bool:
    """Return whether `text`, once normalized, equals or quotes a dev or test sentence of SST."""
    return not _load_held_out_keys().isdisjoint(_compute_overlap_keys(text))


@cache
def load_graded_phrases() -> dict[str, int]:
    """Map every phrase of SST's training trees to its grade, from 0 (very negative) to 4."""
    with zipfile.ZipFile(TREEBANK.fetch()) as archive:
        grades = dict(iter_subtrees(archive.read("trees/train.txt").decode("utf-8").lower()))
    return {text: grade for text, grade in grades.items() if not is_held_out(text)}


@cache
def load_sentences(name: str, label: str | None = None) -> list[str]:
    """Return the distinct sentences of corpus `name` that have `label` and are not held out."""
    corpus = viz.load_corpus(name)
    rows = zip(corpus.texts, corpus.labels, strict=True)
    texts = dict.fromkeys(
        text.lower() for text, text_label in rows if text and label in (None, text_label)
    )
    return [text for text in texts if len(text.split()) <= 60 and not is_held_out(text)]


@cache
def count_words() -> Counter[str]:
    texts = [text for name in ("sst1", "subj", "cr", "opi") for text in load_sentences(name)]
    return Counter(word for text in texts for word in viz.tokenize(text))


def load_unlabeled_texts() -> list[str]:
    """Return opinions on films, hotels, cars and gadgets that have no sentiment label."""
    return load_sentences("subj", "subjective") + load_sentences("opi")


def sample_excerpts(count: int) -> list[str]:
    """Sample `count` spans of 3 to 12 words from the sentences that have no labeled phrases."""
    rng, excerpts = random.Random(1), []
    for text in rng.choices(
        2 * load_sentences("subj", "subjective") + load_unlabeled_texts(), k=count
    ):
        words, size = text.split(), rng.randint(3, 12)
        start = rng.randint(0, max(len(words) - size, 0))
        excerpts.append(" ".join(words[start : start + size]))
    return excerpts


def load_film_texts() -> list[str]:
    phrases = [text for text in load_graded_phrases() if 5 <= len(text.split()) <= 24]
    return phrases + 5 * load_sentences("subj", "subjective")


def load_product_texts() -> list[str]:
    return [
        text for text in load_sentences("cr") + load_sentences("opi") if len(text.split()) <= 16
    ]


def substitute_words(texts: list[str], count: int) -> list[str]:
    """Sample `count` texts, and replace words at random by neighbors, antonyms included."""
    rng, neighbors = random.Random(2), _find_nearest_words()
    return [
        " ".join(
            rng.choice(neighbors[word]) if word in neighbors and rng.random() < 0.5 else word
            for word in text.split()
        )
        for text in rng.choices(texts, k=count)
    ]


def build_single_word_texts() -> list[str]:
    """Return a template sentence for each word, so that the teacher also scores rare words."""
    return [f"it was {word} ." for word in count_words() if word.isalpha()]


def recombine_phrases(count: int) -> list[str]:
    """Fill `count` templates with short polar phrases: half NEGATIONS, and half CONTRASTS."""
    rng = random.Random(3)
    polar = [text.strip(" .,") for text, grade in load_graded_phrases().items() if grade != 2]
    short_phrases, longer_phrases = (
        [text for text in polar if len(text.split()) <= max_length] for max_length in (3, 8)
    )
    negated = [rng.choice(NEGATIONS).format(rng.choice(short_phrases)) for _ in range(count // 2)]
    pairs = [
        rng.choice(CONTRASTS).format(*rng.sample(longer_phrases, 2)) for _ in range(count // 2)
    ]
    return negated + pairs


@cache
def _find_nearest_words() -> dict[str, list[str]]:
    """Map each word to its 10 nearest neighbors. The 100 most frequent words are excluded."""
    ranked = count_words().most_common()[100:]
    words, vectors = read_rows(
        "minilm", [word for word, count in ranked if count > 1 and word.isalpha()]
    )
    unit_vectors = torch.nn.functional.normalize(torch.from_numpy(vectors))
    nearest = torch.cat(
        [(chunk @ unit_vectors.T).topk(11).indices[:, 1:] for chunk in unit_vectors.split(2000)]
    )
    pairs = zip(words, nearest.tolist(), strict=True)
    return {word: [words[index] for index in neighbors] for word, neighbors in pairs}


@cache
def _load_held_out_keys() -> set[str]:
    sst = viz.load_corpus("sst1")
    rows = zip(sst.texts, sst.parts, strict=True)
    return {key for text, part in rows if part != "train" for key in _compute_overlap_keys(text)}


def _compute_overlap_keys(text: str) -> list[str]:
    """Return the normalized `text`, and each of its normalized n-grams of OVERLAP_NGRAM_SIZE."""
    words = _split_words(text)
    starts = range(len(words) - OVERLAP_NGRAM_SIZE + 1)
    return [
        "".join(words),
        *("".join(words[start : start + OVERLAP_NGRAM_SIZE]) for start in starts),
    ]


def _split_words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", re.sub("-[lr]rb-", " ", text.lower()))  # SST's brackets
