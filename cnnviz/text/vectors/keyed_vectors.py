"""What `load_vectors` returns: gensim's KeyedVectors, or its lookup methods without gensim."""

from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from ...errors import CnnvizError

type Key = str | int  # a word, or its row index
type Query = Key | np.ndarray


class GensimRequiredError(CnnvizError, AttributeError):
    """An attribute of gensim's KeyedVectors that `WordVectors` does not have."""


class WordVectors:
    """Lookups and cosine similarity, with the names and results of gensim's KeyedVectors."""

    def __init__(self, vector_size: int) -> None:
        self.vector_size = vector_size
        self.index_to_key: list[str] = []
        self.key_to_index: dict[str, int] = {}
        self.vectors = np.empty((0, vector_size), np.float32)
        self.next_index = 0

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __contains__(self, word: object) -> bool:
        return word in self.key_to_index

    def __getitem__(self, keys: Key | Iterable[Key]) -> np.ndarray:
        if isinstance(keys, Iterable) and not isinstance(keys, str):
            return self.vectors[[self._get_index(key) for key in keys]]
        return np.asarray(self.vectors[self._get_index(keys)])

    def __repr__(self) -> str:
        return f"WordVectors<vector_size={self.vector_size}, {len(self)} keys>"

    def __getattr__(self, name: str) -> NoReturn:
        raise GensimRequiredError(
            f"WordVectors has no attribute {name!r}. With gensim installed, load_vectors returns "
            "KeyedVectors, which has more methods. Run `conda install -c conda-forge gensim` on "
            "Python 3.14, or `pip install gensim` on 3.13. Python 3.15 has no build of it."
        )

    def similarity(self, first_word: Key, second_word: Key) -> float:
        """Return the cosine similarity of two words."""
        return float(_normalize(self[first_word]) @ _normalize(self[second_word]))

    def most_similar(
        self,
        positive: Query | Iterable[Query] = (),
        negative: Query | Iterable[Query] = (),
        topn: int = 10,
        restrict_vocab: int | None = None,
    ) -> list[tuple[str, float]]:
        """Return the `topn` words nearest to `positive` minus `negative`, with their cosines.

        The query's own words are excluded. `restrict_vocab` searches only that many first rows.
        """
        terms = [(term, 1) for term in _to_list(positive)]
        terms += [(term, -1) for term in _to_list(negative)]
        if not terms:
            raise CnnvizError("positive and negative are both empty. Try most_similar('good').")
        query, excluded = np.zeros(self.vector_size, np.float32), set()
        for term, sign in terms:
            if isinstance(term, np.ndarray):
                query += sign * term
            else:
                query += sign * _normalize(self[term])
                excluded.add(self._get_index(term))
        candidates = self.vectors[:restrict_vocab]
        norms = np.sqrt(np.einsum("vd,vd->v", candidates, candidates))  # makes no (V, D) copy
        cosines = candidates @ _normalize(query) / np.where(norms, norms, 1)
        ranking = np.argsort(-cosines, kind="stable")[: topn + len(excluded)].tolist()
        nearest = [index for index in ranking if index not in excluded][:topn]
        return [(self.index_to_key[index], float(cosines[index])) for index in nearest]

    def _get_index(self, key: Key) -> int:
        if isinstance(key, str) and key in self:
            return self.key_to_index[key]
        if isinstance(key, int | np.integer) and 0 <= key < len(self):
            return int(key)
        raise KeyError(f"Key {key!r} not present")


def create_keyed_vectors(words: list[str], matrix: np.ndarray) -> Any:
    """Wrap `matrix` (V, D) in KeyedVectors, or in `WordVectors` if gensim is not installed."""
    try:
        from gensim.models import KeyedVectors
    except ImportError:
        table: Any = WordVectors(matrix.shape[1])
    else:
        table = KeyedVectors(matrix.shape[1])
    # add_vectors would copy the matrix, which is 3.6 GB for Google News.
    table.index_to_key, table.vectors, table.next_index = words, matrix, len(words)
    table.key_to_index = {word: index for index, word in enumerate(words)}
    return table


def _to_list(queries: Query | Iterable[Query]) -> list[Query]:
    if isinstance(queries, np.ndarray):
        return list(np.atleast_2d(queries))
    return [queries] if isinstance(queries, str | int) else list(queries)


def _normalize(vector: np.ndarray) -> np.ndarray:
    """Scale `vector` to unit length. A zero vector stays zero."""
    return np.asarray(vector / (float(np.linalg.norm(vector)) or 1.0))
