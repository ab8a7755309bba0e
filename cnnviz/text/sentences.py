"""A ragged batch of token ids, stored end to end so that no sentence pays for another's length."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Sentences:
    ids: np.ndarray  # (T,), every sentence's ids
    offsets: np.ndarray  # (N + 1,): sentence n is ids[offsets[n] : offsets[n + 1]]
    pad_id: int = 0
    min_length: int = 0  # of the padded array

    @classmethod
    def from_rows(cls, rows: Iterable[Iterable[int]], pad_id: int = 0) -> "Sentences":
        ids: list[int] = []
        offsets = [0]
        for row in rows:
            ids += row
            offsets.append(len(ids))
        return cls(np.fromiter(ids, np.int32, len(ids)), np.array(offsets), pad_id)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.asarray(self.offsets[1:] - self.offsets[:-1])

    def padded(self, length: int = 0) -> np.ndarray:
        """Return the (N, L) array, padded on the right up to the longest sentence or `length`."""
        lengths = self.lengths
        valid_mask = np.arange(lengths.max(initial=max(length, self.min_length))) < lengths[:, None]
        matrix = np.full(valid_mask.shape, self.pad_id, dtype=np.int64)
        matrix[valid_mask] = self.ids
        return matrix

    def sum_rows(self, values: np.ndarray) -> np.ndarray:
        """Sum a value for each token, (T,), over each sentence: (N,)."""
        return np.asarray(np.diff(np.concatenate([[0], np.cumsum(values)])[self.offsets]))

    def take(self, rows: np.ndarray) -> "Sentences":
        """Copy the sentences at the indices `rows`."""
        return self._gather(self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows])

    def get_range(self, start: int, stop: int) -> "Sentences":
        """Return consecutive sentences, without copying their ids."""
        offsets = self.offsets[start : stop + 1]
        ids = self.ids[offsets[0] : offsets[-1]]
        return Sentences(ids, offsets - offsets[0], self.pad_id, self.min_length)

    def iter_chunks(self, max_tokens: int) -> Iterator["Sentences"]:
        """Yield ranges of at most `max_tokens` ids. A longer sentence is a chunk of its own."""
        start, cost = 0, self.offsets + np.arange(len(self.offsets))  # an empty sentence costs 1
        while start < len(self):
            stop = max(int(np.searchsorted(cost, cost[start] + max_tokens, "right")) - 1, start + 1)
            yield self.get_range(start, stop)
            start = stop

    def truncate(self, max_length: int) -> "Sentences":
        return self._gather(self.offsets[:-1], self.lengths.clip(max=max_length))

    def surround(self, prefix: Sequence[int], suffix: Sequence[int]) -> "Sentences":
        """Put the ids `prefix` before each sentence, and `suffix` after it."""
        surrounded = self._extend(self.lengths + len(prefix) + len(suffix), len(prefix), 0)
        surrounded.ids[surrounded.offsets[:-1, None] + np.arange(len(prefix))] = prefix
        surrounded.ids[surrounded.offsets[1:, None] + np.arange(-len(suffix), 0)] = suffix
        return surrounded

    def fill(self, min_length: int, fill_id: int) -> "Sentences":
        """Append `fill_id` to each sentence until it has `min_length` ids."""
        return self._extend(self.lengths.clip(min=min_length), 0, fill_id)

    def _gather(self, starts: np.ndarray, lengths: np.ndarray) -> "Sentences":
        return replace(
            self, ids=self.ids[join_ranges(starts, lengths)], offsets=to_offsets(lengths)
        )

    def _extend(self, lengths: np.ndarray, shift: int, fill_id: int) -> "Sentences":
        offsets = to_offsets(lengths)
        ids = np.full(offsets[-1], fill_id, dtype=np.int32)
        ids[join_ranges(offsets[:-1] + shift, self.lengths)] = self.ids
        return replace(self, ids=ids, offsets=offsets)


def to_offsets(lengths: np.ndarray) -> np.ndarray:
    """[2, 3] gives [0, 2, 5]."""
    offsets = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def join_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate range(start, start + length) for each pair."""
    offsets = to_offsets(lengths)
    indices: np.ndarray = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
    return indices
