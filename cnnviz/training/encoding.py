"""A corpus as token ids, with its pretrained vectors: the part of training that folds share."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from ..datasets.corpus import Corpus
from ..errors import CnnvizError
from ..text.sentences import Sentences
from ..text.vocabulary import Vocabulary, build_vocabulary

MAX_WORDS = 200_000  # rarer words are out of vocabulary, which bounds the embedding's memory
MAX_TOKENS = 100_000  # in one text
COMMON_WORDS = 30_000  # pretrained words that a model keeps although its corpus lacks them


@dataclass(frozen=True, eq=False)
class EncodedCorpus:
    corpus: Corpus
    vocabulary: Vocabulary
    sentences: Sentences
    vectors: np.ndarray | None = None  # (V, D), with zeros where `is_pretrained` is False
    is_pretrained: np.ndarray | None = None  # (V,)

    @classmethod
    def from_corpus(cls, corpus: Corpus, source: Any = None, common: int = 0) -> "EncodedCorpus":
        """With the pretrained vectors `source`, also keep `common` words that the corpus lacks."""
        vocabulary, sentences = build_vocabulary(corpus.texts, corpus.tokenizer)
        if not len(sentences.ids):
            raise CnnvizError(
                "No text of the corpus has any words. Check which column is the text."
            )
        if (max_length := sentences.lengths.max()) > MAX_TOKENS:
            raise CnnvizError(
                f"Row {sentences.lengths.argmax() + 1:,} has {max_length:,} tokens, and the limit "
                f"is {MAX_TOKENS:,}. Split that text, or leave it out."
            )
        if source is None:
            return cls(corpus, vocabulary, sentences)
        from ..text.vectors import read_rows  # a browser has none of its libraries

        is_frequent = _select_frequent(sentences, len(vocabulary))
        words, matrix = read_rows(source, list(compress(vocabulary.tokens, is_frequent)), common)
        if vocabulary.ids.keys().isdisjoint(words):
            raise CnnvizError(
                "The vectors cover none of the corpus's words. Use vectors of its language, "
                f"or vectors=None for random ones. {_describe_misses(corpus, vocabulary.words)}"
            )
        vocabulary = Vocabulary(list(dict.fromkeys([*vocabulary.words, *words])), corpus.tokenizer)
        ids = [vocabulary.ids[word] for word in words]
        vectors = np.zeros((len(vocabulary), matrix.shape[1]), dtype=np.float32)
        is_pretrained = np.zeros(len(vocabulary), dtype=bool)
        vectors[ids], is_pretrained[ids] = matrix, True
        return cls(corpus, vocabulary, sentences, vectors, is_pretrained)

    def restrict_vocabulary(self, rows: np.ndarray) -> "EncodedCorpus":
        """Keep the words that occur in `rows` or have a vector. The rest become unknown."""
        mask = _select_frequent(self.sentences.take(rows), len(self.vocabulary))
        if self.is_pretrained is not None:
            mask |= self.is_pretrained
        words = list(compress(self.vocabulary.words, mask[self.vocabulary.word_ids].tolist()))
        mask[list(self.vocabulary.special_ids)] = True
        new_ids = np.where(mask, np.cumsum(mask) - 1, self.vocabulary.occlusion_id).astype(np.int32)
        return EncodedCorpus(
            self.corpus,
            Vocabulary(words, self.corpus.tokenizer),
            Sentences(new_ids[self.sentences.ids], self.sentences.offsets),
            *(
                None if array is None else array[mask]
                for array in (self.vectors, self.is_pretrained)
            ),
        )

    @cached_property
    def coverage(self) -> str:
        """How much of the corpus has a pretrained vector, as a sentence."""
        if self.is_pretrained is None:
            return ""
        counts = np.bincount(self.sentences.ids, minlength=len(self.vocabulary))
        covered, total = np.count_nonzero(counts[self.is_pretrained]), np.count_nonzero(counts)
        fraction = counts[self.is_pretrained].sum() / counts.sum()
        summary = f"Vectors cover {covered:,} of {total:,} words, and {fraction:.1%} of the tokens."
        if fraction >= 0.5:
            return summary
        ids = np.argsort(-counts * ~self.is_pretrained, kind="stable")[: min(total - covered, 5)]
        return f"{summary} {_describe_misses(self.corpus, [*map(self.vocabulary.word, ids)])}"


def _describe_misses(corpus: Corpus, tokens: list[str]) -> str:
    return (
        f"tokenizer={corpus.tokenizer!r} gives tokens such as {tokens[:5]}, which have no vector. "
        "If the vectors spell words differently, load the corpus with another tokenizer: "
        "'spaces' keeps case and presegmented words, and 'words' lowercases and splits punctuation."
    )


def _select_frequent(sentences: Sentences, vocabulary_size: int) -> np.ndarray:
    """Return a mask of the ids that occur, up to the MAX_WORDS most frequent."""
    counts = np.bincount(sentences.ids, minlength=vocabulary_size)
    if vocabulary_size > MAX_WORDS:
        counts[np.argsort(-counts, kind="stable")[MAX_WORDS:]] = 0
    return counts > 0
