"""The valid windows of a batch, grouped into pools: ranges of windows, of which the largest wins.

Under 1-max pooling a pool is a whole feature map. Where the activation must come before the
pooling, each window is a pool of its own.
"""

from typing import NamedTuple

import numpy as np

from ...config import ONE_MAX, Architecture, Pool
from ...dimensions.formulas import count_slots, count_windows, get_max_span
from ...text.sentences import Sentences, join_ranges, to_offsets

ZERO_VECTOR = -1  # in place of a word's index


class Windows(NamedTuple):
    word_indices: np.ndarray  # the sentences end to end, with their zero padding
    branches: np.ndarray  # (P,)
    starts: np.ndarray  # (P,): the position in word_indices of each pool's first window
    sizes: np.ndarray  # (P,): its number of windows
    row_offsets: np.ndarray  # (B + 1,): each branch's first kernel row
    stride: int
    dilation: int


def list_windows(
    arch: Architecture, sentences: Sentences, pooling: Pool
) -> tuple[Windows, np.ndarray]:
    """Return the windows, and each feature map's first pool, by sentence and then by branch."""
    regions, lengths = np.array((0, *arch.regions)), sentences.lengths
    counts = np.maximum(count_windows(arch, regions[1:], lengths[:, None]), 1)  # (N, B)
    if pooling.local:  # the windows beyond the last slot are never read
        counts = np.minimum(counts, [count_slots(arch, k) * pooling.size for k in arch.regions])
    span = get_max_span(arch)
    if arch.padding or lengths.min() < span:
        padding = [ZERO_VECTOR] * arch.padding
        sentences = sentences.surround(padding, padding + [ZERO_VECTOR] * span)
    branches = np.arange(counts.size) % len(arch.regions)
    starts, sizes = sentences.offsets[:-1].repeat(len(arch.regions)), counts.ravel()
    map_offsets = np.arange(len(sizes) + 1)
    if pooling != ONE_MAX:
        size = pooling.size if pooling.kind == "local-max" else 1
        pool_counts = -(-sizes // size)
        first_windows = join_ranges(0 * sizes, pool_counts) * size
        branches, map_offsets = branches.repeat(pool_counts), to_offsets(pool_counts)
        starts = starts.repeat(pool_counts) + first_windows * arch.stride
        sizes = np.minimum(sizes.repeat(pool_counts) - first_windows, size)
    layout = branches, starts, sizes, regions.cumsum(), arch.stride, arch.dilation
    return Windows(sentences.ids, *layout), map_offsets
