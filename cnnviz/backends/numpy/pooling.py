"""From the pools' activated maxima, (P, F), to the joined features, (N, features), and back."""

from functools import cache
from types import ModuleType

import numpy as np
from numpy import ndarray

from ...config import ONE_MAX, Architecture
from ...dimensions.formulas import count_slots
from ...text.sentences import join_ranges, to_offsets


class Pooling:
    """A slot of a map is one of its k largest pools, or else the mean of a range of pools."""

    def __init__(
        self, arch: Architecture, values: ndarray, map_offsets: ndarray, kernels: ModuleType
    ) -> None:
        self.arch, self.values, self.map_offsets = arch, values, map_offsets
        self.shape = len(map_offsets) - 1, count_slots(arch, min(arch.regions)), arch.filters
        slots = values
        if arch.pool.local:
            group_size = arch.pool.size if arch.pool.kind == "local-average" else 1
            pool_counts = np.diff(map_offsets)[:, None] - group_size * np.arange(self.shape[1])
            self.is_filled = pool_counts > 0  # (maps, slots)
            self.group_sizes = pool_counts[self.is_filled].clip(max=group_size)
            slots = self._reduce_groups(np.add, values) / self.group_sizes[:, None].astype("f4")
            slots = self._spread_groups(slots, 0)
        elif arch.pool != ONE_MAX:
            self.rows = kernels.find_top_k(values, map_offsets, arch.pool.size)  # (maps, k, F)
            slots = values[self.rows, np.arange(arch.filters)] * (self.rows >= 0)
        self.features = self._join(slots)

    def backward(self, features_grad: ndarray) -> ndarray:
        """Return the gradient of the values, (P, F)."""
        if self.arch.pool == ONE_MAX:
            return features_grad.reshape(self.values.shape)
        slots_grad = np.zeros(self.shape, features_grad.dtype)
        slots_grad.reshape(len(features_grad), -1)[:, get_feature_order(self.arch)] = features_grad
        if self.arch.pool.local:
            groups_grad = slots_grad[self.is_filled] / self.group_sizes[:, None].astype("f4")
            return np.repeat(groups_grad, self.group_sizes, axis=0)
        values_grad = np.zeros((len(self.values) + 1, self.arch.filters), features_grad.dtype)
        values_grad[self.rows, np.arange(self.arch.filters)] = slots_grad  # row −1 is discarded
        return values_grad[:-1]

    def find_winners(self, argmax: ndarray) -> ndarray:
        """Return the window of each feature, or −1. For an average, it is that of the largest."""
        pool, pool_counts = self.arch.pool, np.diff(self.map_offsets)
        if pool == ONE_MAX:
            return self._join(argmax)
        pool_size = pool.size if pool.kind == "local-max" else 1
        windows = argmax + pool_size * join_ranges(0 * pool_counts, pool_counts)[:, None]  # (P, F)
        if not pool.local:
            winners = windows[self.rows, np.arange(self.arch.filters)]
            return self._join(np.where(self.rows >= 0, winners, -1))
        largest = self._reduce_groups(np.maximum, self.values).repeat(self.group_sizes, axis=0)
        winners = self._reduce_groups(np.minimum, windows + 2**30 * (self.values < largest))
        return self._join(self._spread_groups(winners, -1))

    def _reduce_groups(self, operation: np.ufunc, values: ndarray) -> ndarray:
        starts = to_offsets(self.group_sizes)[:-1]
        if len(starts) == len(values):
            return values
        result: ndarray = values[starts]
        for index in range(1, self.group_sizes.max()):  # ufunc.reduceat is several times slower
            groups = np.flatnonzero(self.group_sizes > index)
            result[groups] = operation(result[groups], values[starts[groups] + index])
        return result

    def _spread_groups(self, groups: ndarray, empty_value: int) -> ndarray:
        slots = np.full(self.shape, empty_value, groups.dtype)
        slots[self.is_filled] = groups
        return slots

    def _join(self, slots: ndarray) -> ndarray:
        flat = slots.reshape(self.shape[0] // len(self.arch.regions), -1)  # (N, B · slots · F)
        return flat if self.arch.pool == ONE_MAX else flat.take(get_feature_order(self.arch), 1)


@cache
def get_feature_order(arch: Architecture) -> ndarray:
    """Return each feature's index in a flattened (B, slots, F) array."""
    slot_counts = [count_slots(arch, region) for region in arch.regions]
    indices = np.arange(len(slot_counts) * max(slot_counts) * arch.filters)
    branches = indices.reshape(len(slot_counts), -1, arch.filters)
    return np.concatenate([b[:n].T.ravel() for b, n in zip(branches, slot_counts, strict=True)])
