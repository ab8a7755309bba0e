"""Truncation of class names that keeps them distinct."""

from collections.abc import Iterable
from itertools import pairwise, takewhile

from .typography import truncate_text


def truncate_class_names(
    labels: Iterable[object], max_width: float, size: float = 13, **style: bool
) -> list[str]:
    """Truncate each label to `max_width`. Labels with a common prefix are elided in the middle."""
    names = [" ".join(str(label).split()) for label in labels]
    prefix_lengths = dict.fromkeys(names, 0)
    for pair in pairwise(sorted(prefix_lengths)):
        prefix_length = len(list(takewhile(bool, map(str.__eq__, *pair))))
        prefix_lengths.update({name: max(prefix_lengths[name], prefix_length) for name in pair})

    def truncate_name(name: str) -> str:
        truncated = truncate_text(name, max_width, size, **style)
        if truncated == name or prefix_lengths[name] < len(truncated) - 2:
            return truncated
        divergence_index = min(prefix_lengths[name], len(name) - 1)
        word_start = max(name.rfind(separator, 0, divergence_index) for separator in " _-/.") + 1
        tail = name[
            word_start if divergence_index - word_start < 5 else max(divergence_index - 2, 0) :
        ]
        return truncate_text(
            truncate_text(name, max_width * 0.4, size, **style) + tail, max_width, size, **style
        )

    results = [truncate_name(name) for name in names]
    if len(set(results)) == len(prefix_lengths):
        return results
    return [
        truncate_text(f"{number} {name}", max_width, size, **style)
        for number, name in enumerate(results, 1)
    ]
