"""One numbering of a model's filters: the layer of each, and the input positions that it reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..config import Architecture
from ..dimensions.formulas import get_window
from ..dimensions.receptive import ReceptiveField

NO_POSITION = -(2**40)


@dataclass(frozen=True, eq=False)
class FilterLayer:
    """One convolution. Window i reads the ids at `positions[i % len(positions)] + i * stride`."""

    filter_count: int
    positions: np.ndarray  # one row and a stride, by formula; or a row for each window, by tracing
    stride: int = 0
    name: str = ""  # its path, in a user's module

    @classmethod
    def from_field(cls, name: str, filter_count: int, field: ReceptiveField) -> "FilterLayer":
        windows = [field.words(window) for window in range(len(field))]
        positions = np.full((len(windows), max(1, *map(len, windows))), NO_POSITION)
        for window, words in enumerate(windows):
            # An early window has lost its first words to padding, and a late one its last.
            start = positions.shape[1] - len(words) if 2 * window < len(windows) else 0
            positions[window, start : start + len(words)] = words
        return cls(filter_count, positions, name=name)

    def get_positions(self, windows: Any) -> np.ndarray:
        shifts = np.asarray(windows)[..., None] * self.stride
        positions: np.ndarray = self.positions[windows % len(self.positions)] + shifts
        return positions

    def compute_centers(self, window_count: int) -> tuple[np.ndarray, float]:
        """Return where the windows stand among the ids, and how far apart."""
        windows = np.arange(window_count)
        positions = np.ma.masked_less(self.get_positions(windows), NO_POSITION // 2)
        starts, stops = positions.min(1).compressed(), positions.max(1).compressed() + 1
        if not len(starts):
            return windows + 0.5, 1
        step = self.stride or np.diff([starts, stops]).max(initial=0)
        step = step or (stops[-1] - starts[0]) / window_count  # every window reads the whole text
        return (starts[0] + stops[-1]) / 2 + step * (windows - (window_count - 1) / 2), step


@dataclass(frozen=True, eq=False)
class FilterIndex:
    """Filters are numbered from 0 through the layers, in execution order."""

    layers: tuple[FilterLayer, ...]

    @classmethod
    def from_architecture(cls, arch: Architecture) -> "FilterIndex":
        first_windows = (np.array([get_window(arch, k).rows(0)]) for k in arch.regions)
        return cls(tuple(FilterLayer(arch.filters, rows, arch.stride) for rows in first_windows))

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.cumsum([0, *(layer.filter_count for layer in self.layers)])

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many words each filter reads: its kernel size, in a first layer."""
        layer_sizes = [layer.positions.shape[1] for layer in self.layers]
        return np.repeat(np.array(layer_sizes, int), np.diff(self.offsets))

    def get_filter_range(self, layer: int) -> range:
        return range(self.offsets[layer], self.offsets[layer + 1])

    def locate(self, filter_index: Any) -> tuple[Any, Any]:
        """Return the layer of a filter, or of an array of them, and its row in that layer's map."""
        layer = np.searchsorted(self.offsets, filter_index, "right") - 1
        return layer, filter_index - self.offsets[layer]

    def get_positions(self, layers: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """Return the input positions that some windows read, (windows, largest size)."""
        positions = np.full((len(layers), self.sizes.max(initial=1)), NO_POSITION)
        for index, layer in enumerate(self.layers):
            mask = layers == index
            positions[mask, : layer.positions.shape[1]] = layer.get_positions(windows[mask])
        return positions
