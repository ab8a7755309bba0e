"""`Predictor`: texts in and labels out, on any backend. No torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..backends.base import Backend
from ..config import Architecture
from ..datasets.labels import Label
from ..dimensions.formulas import count_boundary_tokens
from ..text.encoder import TextEncoder
from ..text.flags import InputWarning
from ..text.sentences import Sentences
from ..text.vocabulary import EDGE, Vocabulary
from .spec import ModelSpec

Texts = str | Iterable[str] | Sentences  # one text, many, or the result of `encode`


class Predictor(ABC):
    """What a `Classifier` and the contents of a model file have in common."""

    vocabulary: TextEncoder
    classes: list[Label]
    edges: bool

    @property
    @abstractmethod
    def arch(self) -> Architecture | None:
        """None unless the module is a SentenceCNN."""

    @property
    @abstractmethod
    def spec(self) -> ModelSpec: ...

    @abstractmethod
    def select_backend(self, token_count: int = 0, is_probe: bool = False) -> Backend:
        """Return the backend for a job of about `token_count` tokens."""

    @property
    def boundary_ids(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids that the model reads before each text, and after it."""
        if self.arch and self.edges and isinstance(self.vocabulary, Vocabulary):
            boundary = (EDGE,) * count_boundary_tokens(self.arch)
            return boundary, boundary
        return self.vocabulary.prefix_ids, self.vocabulary.suffix_ids

    @property
    def max_words(self) -> int | None:
        """The number of tokens beyond which a text is truncated."""
        has_local_pooling = self.arch and self.arch.pool.local
        length = self.spec.max_length or (
            self.arch.length if self.arch and has_local_pooling else 0
        )
        return length - sum(map(len, self.boundary_ids)) if length else None

    def encode(self, texts: Texts) -> Sentences:
        """Return the ids that the model reads: with their boundaries, and at a valid length."""
        return texts if isinstance(texts, Sentences) else self.frame(self.vocabulary.encode(texts))

    def frame(self, words: Sentences) -> Sentences:
        """Turn the result of `vocabulary.encode` into the model's input."""
        if self.spec.max_length:
            words = words.truncate(max(self.max_words or 0, 0))
        return self.resize(words.surround(*self.boundary_ids))

    def resize(self, sentences: Sentences) -> Sentences:
        spec = self.spec
        if spec.max_length:
            sentences = sentences.truncate(spec.max_length)
        if spec.fill_id is not None:
            sentences = sentences.fill(spec.min_length, spec.fill_id)
        return replace(sentences, pad_id=self.vocabulary.pad_id, min_length=spec.min_length)

    def flags(self, texts: Texts) -> list[str]:
        """For each text, a reason to distrust its prediction, or "" if there is none."""
        vocabulary = self.vocabulary
        sentences = texts if isinstance(texts, Sentences) else vocabulary.encode(texts)
        unknown = sentences.sum_rows(sentences.ids == vocabulary.unknown_id)
        total = unknown + sentences.sum_rows(~np.isin(sentences.ids, vocabulary.special_ids))
        known = sentences.sum_rows(vocabulary.content_mask[sentences.ids])
        conditions = [total == 0, known == 0, unknown > known, total > (self.max_words or np.inf)]
        reasons = ["", *InputWarning, f"cut: longer than {self.max_words} words"]
        return [str(reasons[index]) for index in np.select(conditions, [1, 2, 3, 4]).tolist()]

    def logits(self, texts: Texts) -> np.ndarray:
        """Return (texts, classes)."""
        if not len(sentences := self.encode(texts)):
            return self.logits("")[:0]
        return self.select_backend(len(sentences.ids)).compute_logits(sentences)

    def features(self, texts: Texts) -> np.ndarray:
        """Return the output layer's input, (texts, features): the pooled and joined vectors."""
        if not len(sentences := self.encode(texts)):
            return self.features("")[:0]
        return self.select_backend(len(sentences.ids)).compute_features(sentences)

    def predict_proba(self, texts: Texts) -> np.ndarray:
        """Return probabilities, (texts, classes), with columns in the order of `classes`."""
        return self.to_probabilities(self.logits(texts))

    def predict(self, texts: Texts) -> list[Label]:
        return [self.classes[index] for index in self.logits(texts).argmax(1)]

    def to_probabilities(self, logits: np.ndarray) -> np.ndarray:
        if self.spec.has_independent_classes:
            return softmax(np.stack([0 * logits, logits], axis=-1))[..., 1]
        return softmax(logits)


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    probabilities: np.ndarray = exponentials / exponentials.sum(-1, keepdims=True)
    return probabilities
