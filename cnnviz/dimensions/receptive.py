"""Receptive fields: the input positions that each position of a tensor depends on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from .window import Window

PositionSet = tuple[int, int]  # (start, bitmask): bit n is set if position start + n is a member


@dataclass(frozen=True)
class ReceptiveField:
    """One set of input positions for each position along L; a single set after global pooling."""

    position_sets: tuple[PositionSet, ...] = field(repr=False)

    @classmethod
    def from_length(cls, length: int) -> "ReceptiveField":
        """Return the field of the input itself, where each position depends only on itself."""
        return cls(tuple((position, 1) for position in range(length)))

    def __len__(self) -> int:
        return len(self.position_sets)

    def words(self, position: int) -> tuple[int, ...]:
        """Return the input positions that `position` depends on, in order, without padding."""
        start, bitmask = self.position_sets[position]
        return tuple(start + n for n, bit in enumerate(f"{bitmask:b}"[::-1]) if bit == "1")

    @cached_property
    def span(self) -> int:
        """The width of the widest set, from its first input position to its last."""
        return max((bitmask.bit_length() for _, bitmask in self.position_sets), default=0)

    def gather(self, groups: Iterable[Iterable[int]]) -> "ReceptiveField":
        """Merge each group of positions into one. Out-of-range positions are padding."""
        sets, count = self.position_sets, len(self)
        return ReceptiveField(
            tuple(merge_position_sets(sets[n] for n in group if 0 <= n < count) for group in groups)
        )

    def apply_window(self, window: Window, position_count: int) -> "ReceptiveField":
        """Return the field after a convolution or pool with `position_count` output positions."""
        return self.gather(map(window.rows, range(position_count)))

    def pool_all(self) -> "ReceptiveField":
        return ReceptiveField((merge_position_sets(self.position_sets),))


def merge_position_sets(position_sets: Iterable[PositionSet]) -> PositionSet:
    """Return their union."""
    union_start = union_mask = 0
    for start, bitmask in position_sets:
        if bitmask and (start < union_start or not union_mask):
            union_start, union_mask = start, union_mask << max(union_start - start, 0)
        union_mask |= bitmask << max(start - union_start, 0)
    return union_start, union_mask


def merge_fields(fields: Iterable[ReceptiveField], position_count: int) -> ReceptiveField:
    """Return the field of a sum or concatenation. A field with one position is broadcast."""
    broadcast = (item.position_sets * (position_count // len(item)) for item in fields)
    return ReceptiveField(tuple(map(merge_position_sets, zip(*broadcast, strict=True))))
