"""Pretrained word vectors: a full table to explore, or only the rows that a model needs."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import CnnvizError
from ...fileio.archives import find_containing_file
from ...files import FilePath
from ..tokens import tokenize
from . import minilm
from .cache import compute_digest, compute_file_digest, read_through_cache
from .formats import Rows, read_vector_file, require_finite
from .keyed_vectors import create_keyed_vectors
from .sources import find_download, find_gensim_copy, resolve_path

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

_FINGERPRINT_VERSION = 1  # increment it when read_rows gives other values for the same source


def load_vectors(source: FilePath) -> "KeyedVectors":
    """Load every vector of a named table, or of a word2vec, GloVe or fastText .vec file.

    The result is gensim's KeyedVectors. If gensim is not installed it is a `WordVectors`, which
    has the same lookups, `similarity` and `most_similar`.
    """
    if not isinstance(source, str | PathLike):
        raise CnnvizError(
            f"source is {source!r:.60}, which is not a name or a path. Try load_vectors('minilm')."
        )
    if source == "minilm":
        return create_keyed_vectors(*minilm.load_token_embeddings())
    visited: set[str] = set()

    def is_first_occurrence(word: str) -> bool:
        is_new = word not in visited
        visited.add(word)
        return is_new

    return create_keyed_vectors(*read_vector_file(resolve_path(source), is_first_occurrence))


def read_rows(source: Any, words: Sequence[str], extra_count: int = 0) -> Rows:
    """Return the `words` that have a vector, up to `extra_count` frequent others, and their rows.

    `source` is a name, a path, KeyedVectors, a dict, or a tuple of those to concatenate. A word
    that `source` has only in another case gets the vector of the first such spelling.
    """
    words = list(dict.fromkeys(words))
    if isinstance(source, tuple | list):
        return _concatenate_sources(source, words, extra_count)
    selector = _RowSelector(words, extra_count)
    if not isinstance(source, str | PathLike):
        all_words, matrix = _convert_to_rows(source)
        indices = [index for index, word in enumerate(all_words) if selector.visit_word(word)]
        selected = [all_words[index] for index in indices]
        matrix = require_finite(selected, matrix[indices].astype(np.float32))
        return selector.order_rows(selected, matrix)
    if source == "minilm":
        for word in minilm.list_frequent_tokens() if extra_count else ():
            selector.visit_word(word)
        return minilm.embed_words(selector.words)
    return read_through_cache(
        compute_digest(fingerprint_vectors(source), words, extra_count),
        lambda: selector.order_rows(*read_vector_file(resolve_path(source), selector.visit_word)),
    )


def fingerprint_vectors(source: Any) -> str:
    """Return a digest of the vectors' content, independent of the machine and the directory."""
    hash_parts = partial(compute_digest, _FINGERPRINT_VERSION)
    if isinstance(source, tuple | list):
        return hash_parts([fingerprint_vectors(part) for part in source])
    if source is None or (isinstance(source, str) and source == "one-hot"):
        return hash_parts(source)
    if not isinstance(source, str | PathLike):
        words, matrix = _convert_to_rows(source)
        matrix_digest = hashlib.sha256(np.ascontiguousarray(matrix, "<f4").data).hexdigest()
        return hash_parts(words, matrix_digest)
    if source == "minilm":
        return hash_parts(minilm.REVISION, minilm.STANDARD_DEVIATION)
    if download := find_download(source):
        return hash_parts(download.checksum)
    path = resolve_path(source)
    try:
        container = find_containing_file(path)
        return hash_parts(compute_file_digest(container), path.relative_to(container).as_posix())
    except OSError as error:
        raise CnnvizError(f"Cannot read {path}: {error.strerror}.") from error


def at_hand(name: str) -> bool:
    """Return whether the table `name` loads without a download."""
    if download := find_download(name):
        return bool(find_gensim_copy(download) or download.find())
    return name == "minilm" and minilm.is_cached()


class _RowSelector:
    """Selects the required rows in one pass over a table's words, most frequent first."""

    def __init__(self, words: list[str], extra_count: int) -> None:
        self.words = list(words)  # the extra words are appended as they are visited
        self.max_word_count = len(words) + extra_count
        self.exact_spellings = set(words)
        self.unmatched_lowercase = {word.lower() for word in words}

    def visit_word(self, word: str) -> bool:
        """Record the table's next word, and return whether its row is required."""
        lowercase = word.lower()
        if (
            len(self.words) < self.max_word_count
            and lowercase not in self.exact_spellings
            and _is_token(lowercase)
        ):
            self.words.append(lowercase)
            self.exact_spellings.add(lowercase)
            self.unmatched_lowercase.add(lowercase)
        is_required = word in self.exact_spellings or lowercase in self.unmatched_lowercase
        self.unmatched_lowercase.discard(lowercase)
        return is_required

    def order_rows(self, row_words: list[str], matrix: np.ndarray) -> Rows:
        """Return the selected rows in the order of `self.words`."""
        reversed_rows = list(enumerate(row_words))[::-1]  # the first duplicate overwrites the rest
        exact_indices = {word: index for index, word in reversed_rows}
        lowercase_indices = {word.lower(): index for index, word in reversed_rows}
        words = [word for word in self.words if word.lower() in lowercase_indices]
        indices = [exact_indices.get(word, lowercase_indices[word.lower()]) for word in words]
        return words, matrix[indices]


def _is_token(word: str) -> bool:
    # An underscore marks a phrase such as "New_York", which never occurs as a token.
    return "_" not in word and tokenize(word) == [word]


def _concatenate_sources(sources: Sequence[Any], words: list[str], extra_count: int) -> Rows:
    """Concatenate tables along D. A word missing from one table gets zeros in its columns."""
    if not sources:
        raise CnnvizError("vectors is an empty tuple. Name a table, or use None for random ones.")
    tables, requested = [], words
    for source in sources:
        tables.append(read_rows(source, requested, len(words) + extra_count - len(requested)))
        requested = list(dict.fromkeys(requested + tables[-1][0]))
    covered = {word for table_words, _ in tables for word in table_words}
    indices = {word: index for index, word in enumerate(filter(covered.__contains__, requested))}
    blocks = [np.zeros((len(indices), matrix.shape[1]), np.float32) for _, matrix in tables]
    for block, (table_words, matrix) in zip(blocks, tables, strict=True):
        block[[indices[word] for word in table_words]] = matrix
    return list(indices), np.hstack(blocks)


def _convert_to_rows(source: Any) -> Rows:
    """Return the words and vectors of a dict, of KeyedVectors or of a gensim model."""
    table = getattr(source, "wv", source)
    if hasattr(table, "index_to_key"):
        return list(map(str, table.index_to_key)), table.vectors
    with suppress(AttributeError, TypeError, ValueError):
        vectors = [row.tolist() if hasattr(row, "tolist") else row for row in table.values()]
        matrix = np.array(vectors, np.float32)
        if matrix.ndim == 2 and matrix.size:
            return list(map(str, table)), matrix
    raise CnnvizError(
        f"vectors has type {type(source).__name__}. Use a name such as 'minilm', a file, gensim "
        "KeyedVectors, a dict from words to vectors of one length, or a tuple of those."
    )
