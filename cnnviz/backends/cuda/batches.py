"""Many steps' batches, assembled on the device with one shape for all."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...config import Architecture
from ...dimensions.formulas import count_windows, get_max_span
from ...model.devices import to_device
from ...text.sentences import Sentences, to_offsets
from ...text.vocabulary import PAD, RESERVED

SIZE_MULTIPLE = 64  # T and U are rounded up, so that one graph serves many epochs


class Batches(NamedTuple):
    """Each has the leading axes (steps, S), or (S,) for one step."""

    word_ids: Tensor  # (U,): the distinct ids, and 0 for the zero vector, first and in the tail
    word_indices: Tensor  # (T,): the sentences end to end, as indices into word_ids
    starts: Tensor  # (N,): each sentence's first position
    window_counts: Tensor  # (N, B), 0 for a row that only fills the batch


class DeviceSentences:
    """Several models' sentences, with the convolution's zero padding, kept on the device."""

    def __init__(
        self, arch: Architecture, parts: dict[int, Sentences], device: torch.device
    ) -> None:
        self.arch, self.device, span = arch, device, get_max_span(arch)
        self.lengths = {index: part.lengths for index, part in parts.items()}
        padding = [PAD] * arch.padding
        self.parts = {
            index: part.surround(padding, padding).fill(span, PAD)
            if arch.padding or self.lengths[index].min() < span
            else part
            for index, part in parts.items()
        }
        ids = [part.ids for part in self.parts.values()]
        self.offsets = dict(
            zip(parts, to_offsets(np.array([*map(len, ids)])).tolist(), strict=False)
        )
        self.ids = to_device(np.concatenate(ids), device)

    def get_sizes(self, index: int, rows: np.ndarray) -> np.ndarray:
        """Return the lengths with the padding, and 0 for row −1."""
        offsets = self.parts[index].offsets
        return np.where(rows < 0, 0, offsets[rows + 1] - offsets[rows])

    def gather(self, rows: dict[int, np.ndarray]) -> Batches:
        """`rows` is each model's (steps, N), with −1 where a batch is short. It waits, for U."""
        arch, columns = self.arch, []
        for index, own in rows.items():
            starts = self.offsets[index] + self.parts[index].offsets[own]
            columns.append([starts, self.get_sizes(index, own), self.lengths[index][own]])
        table = np.array(columns).transpose(1, 2, 0, 3).copy()  # (3, steps, S, N)
        token_count = round_up(table[1].sum(2).max())
        sources, sizes, lengths = to_device(table, self.device)

        stops = sizes.cumsum(2)
        positions = torch.arange(token_count, device=self.device).repeat(*stops.shape[:2], 1)
        owners = torch.searchsorted(stops, positions, right=True)  # (steps, S, T), N in the tail
        shifts = pad(sources - stops + sizes, (0, 1)).gather(2, owners)
        is_token = owners < stops.shape[2]
        ids = self.ids[(positions + shifts) * is_token]
        sorted_ids, order = (ids * (is_token & (ids >= len(RESERVED)))).sort()
        ranks = (sorted_ids != pad(sorted_ids[..., :-1], (1, 0))).cumsum(2)
        word_ids = ranks.new_zeros(*ranks.shape[:2], round_up(int(ranks.max()) + 1))
        counts = [count_windows(arch, region, lengths).clamp(min=1) for region in arch.regions]
        return Batches(
            word_ids.scatter_(2, ranks, sorted_ids.long()),
            torch.empty_like(ranks).scatter_(2, order, ranks),
            stops - sizes,
            torch.stack(counts, dim=3) * (sizes > 0)[..., None],
        )


def round_up(size: int) -> int:
    return int(size + -size % SIZE_MULTIPLE)


def split_into_steps(values: np.ndarray, step_count: int, batch_size: int, fill: int) -> np.ndarray:
    """Return (steps, N), filling up the last batches."""
    filled = np.full(step_count * batch_size, fill, values.dtype)
    filled[: len(values)] = values
    return filled.reshape(step_count, batch_size)
