"""Align the tokens of different tokenizers, through their character offsets in the text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

MAX_SKIPPED_CHARACTERS = 64  # that a tokenizer may drop between two tokens
_SUBWORD_MARKER = re.compile("^(##|Ġ|▁)(?=.)")


@dataclass(frozen=True, eq=False)
class Alignment:
    """The shortest pieces of a text that no model's token crosses, and each token's position."""

    words: list[str]
    bounds: list[np.ndarray]  # per model, (tokens, 2): start and stop, as fractional word indices

    def get_word_indices(self, model: int) -> np.ndarray:
        """Return the index in `words` of each token of `model`."""
        return self.bounds[model][:, 0].astype(int)


def align_tokens(text: str, token_lists: Sequence[Sequence[str]]) -> Alignment:
    """Merge overlapping tokens of `token_lists`, each a tokenization of `text`, into words."""
    text = unicodedata.normalize("NFC", text)
    offsets = [_find_offsets(_fold_characters(text), tokens) for tokens in token_lists]
    spans: list[list[float]] = []
    for start, stop in sorted(span for model in offsets for span in model):
        if spans and int(start) < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], np.ceil(stop))
        else:
            spans.append([int(start), np.ceil(stop)])
    starts, stops = np.reshape(spans, (-1, 2)).T
    bounds = []
    for model in offsets:
        characters = np.reshape(model, (-1, 2))
        words = np.searchsorted(starts, characters[:, :1], "right") - 1  # (tokens, 1)
        bounds.append(words + (characters - starts[words]) / (stops - starts)[words])
    return Alignment([text[int(start) : int(stop)] for start, stop in spans], bounds)


def _find_offsets(text: str, tokens: Sequence[str]) -> list[tuple[float, float]]:
    """Return each token's start and stop in `text`.

    Tokens that do not occur in it, such as "[UNK]", share the gap between their neighbors.
    """
    matches: list[tuple[int, int] | None] = []
    cursor = 0
    for token in tokens:
        pattern = _fold_characters(_SUBWORD_MARKER.sub("", token))
        start = text.find(pattern, cursor, cursor + MAX_SKIPPED_CHARACTERS + len(pattern))
        matches.append((start, cursor := start + len(pattern)) if pattern and start >= 0 else None)

    offsets: list[tuple[float, float]] = []
    for is_missing, run in groupby(matches, lambda match: match is None):
        group = list(run)
        if not is_missing:
            offsets += filter(None, group)
            continue
        start = int(offsets[-1][1]) if offsets else 0
        following = matches[len(offsets) + len(group) :][:1]
        gap = text[start : following[0][0] if following and following[0] else None]
        left, width = start + len(gap) - len(gap.lstrip()), len(gap.strip())
        if not width:  # no characters are left: overlap the previous one
            left, width = max(start - 1, 0), 1
        edges = np.linspace(left, left + width, len(group) + 1).tolist()
        offsets += pairwise(edges)
    return offsets


def _fold_characters(text: str) -> str:
    """Remove case and accents, one character for one, so that offsets are preserved."""
    return "".join(unicodedata.normalize("NFKD", character)[0].lower()[0] for character in text)
