"""`TextEncoder`: the mapping between texts and the token ids of one model."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np

from .arguments import to_texts
from .sentences import Sentences
from .tokens import Tokenizer, join_tokens, tokenize


@dataclass(frozen=True, repr=False)
class TextEncoder:
    """Our `Vocabulary`, a user's own ids and a Hugging Face tokenizer all take this form."""

    tokens: Sequence[str]  # in id order; "" for an id that no token has
    tokenizer: Tokenizer
    pad_id: int
    unknown_id: int | None  # None drops the out-of-vocabulary tokens of a text
    special_ids: tuple[int, ...]  # the ids that are not words
    prefix_ids: tuple[int, ...] = ()  # put before every text, such as [CLS]
    suffix_ids: tuple[int, ...] = ()
    max_length: int | None = None  # of the model's input, where the tokenizer knows it
    detokenizer: Callable[[list[str]], str] | None = field(default=None, compare=False)

    @classmethod
    def from_hugging_face(cls, tokenizer: Any) -> "TextEncoder":
        example = tokenizer("a", return_special_tokens_mask=True)
        ids, is_special = example["input_ids"], example["special_tokens_mask"]
        prefix_length, suffix_length = is_special.index(0), is_special[::-1].index(0)
        has_limit = tokenizer.model_max_length < 10**6  # it is 1e30 where none is known
        return TextEncoder(
            tokens=list_tokens(tokenizer.get_vocab()),
            tokenizer=partial(tokenizer.tokenize, verbose=False),  # we truncate and flag long texts
            pad_id=tokenizer.pad_token_id or 0,
            unknown_id=tokenizer.unk_token_id,
            special_ids=tuple(tokenizer.all_special_ids),
            prefix_ids=tuple(ids[:prefix_length]),
            suffix_ids=tuple(ids[len(ids) - suffix_length :]),
            max_length=tokenizer.model_max_length if has_limit else None,
            detokenizer=tokenizer.convert_tokens_to_string,
        )

    def __len__(self) -> int:
        """V, which counts the special ids."""
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self.words):,} words and {len(self.special_ids)} reserved ids)"

    @cached_property
    def ids(self) -> dict[str, int]:
        return dict(zip(self.tokens, range(len(self)), strict=True))

    @cached_property
    def word_ids(self) -> np.ndarray:
        """The ids that are not special."""
        return np.delete(np.arange(len(self), dtype=np.int32), self.special_ids)

    @cached_property
    def words(self) -> list[str]:
        return [self.tokens[index] for index in self.word_ids.tolist()]

    @cached_property
    def content_mask(self) -> np.ndarray:
        """For each id, whether it is a word and more than punctuation, which languages share."""
        mask = np.zeros(len(self), bool)
        mask[self.word_ids] = [
            word.isalnum() or any(unicodedata.category(c)[0] not in "PZ" for c in word)
            for word in self.words
        ]
        return mask

    @property
    def occlusion_id(self) -> int:
        """The id that hides a word from the model."""
        return self.pad_id if self.unknown_id is None else self.unknown_id

    def word(self, index: int) -> str:
        return self.tokens[index]

    def tokenize(self, text: str) -> list[str]:
        tokens = tokenize(text, self.tokenizer)
        return [t for t in tokens if t in self.ids] if self.unknown_id is None else tokens

    def encode(self, texts: str | Iterable[str]) -> Sentences:
        """Return the texts' ids, with no special ones around them. `.padded()` gives (N, L)."""
        return self.encode_tokens(map(self.tokenize, to_texts(texts)))

    def encode_tokens(self, token_lists: Iterable[list[str]]) -> Sentences:
        get_id, unknown = self.ids.get, repeat(self.occlusion_id)
        rows = (map(get_id, tokens, unknown) for tokens in token_lists)
        return Sentences.from_rows(rows, self.pad_id)

    def decode(self, ids: Iterable[int]) -> str:
        return self.detokenize([self.tokens[index] for index in ids])

    def detokenize(self, tokens: list[str]) -> str:
        if self.detokenizer:
            return self.detokenizer([token for token in tokens if token]).strip()
        return join_tokens(tokens, self.tokenizer)


def list_tokens(ids: Mapping[str, int]) -> list[str]:
    """Invert a dict from token to id."""
    tokens = [""] * (max(ids.values(), default=-1) + 1)
    for token, index in ids.items():
        tokens[index] = token
    return tokens
