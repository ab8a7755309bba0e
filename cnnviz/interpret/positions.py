"""Token positions as ranges, and as text."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from ..text.encoder import TextEncoder


def compact_positions(positions: list[int]) -> Sequence[int]:
    """Return rising positions as a range, if they are evenly spaced."""
    step, *others = {after - before for before, after in pairwise(positions)} or {1}
    if others or not positions:
        return tuple(positions)
    return range(positions[0], positions[-1] + step, step)


def split_into_runs(positions: Sequence[int]) -> list[range]:
    """Return rising positions as runs of neighbors."""
    groups = groupby(enumerate(positions), lambda pair: pair[1] - pair[0])
    runs = ([position for _, position in group] for _, group in groups)
    return [range(run[0], run[-1] + 1) for run in runs]


def decode_positions(encoder: TextEncoder, tokens: Sequence[str], positions: Sequence[int]) -> str:
    """Return the words at `positions`. A dilated window skips words, and "…" marks each gap."""
    words, previous = [], None
    for position in positions:
        if 0 <= position < len(tokens):
            is_adjacent = previous in (None, position - 1)
            words += [tokens[position]] if is_adjacent else ["…", tokens[position]]
            previous = position
    return encoder.detokenize(words)
