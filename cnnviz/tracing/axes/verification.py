"""Verify the formulas of a layout against runs at other sizes."""

import math
from dataclasses import replace

from .layouts import Factor, Factors, Layout, get_size, has_letter

Sizes = dict[str, int]  # N and L
Observation = tuple[Sizes, int]  # another run's N and L, and the size of the same axis there


def verify_layout(
    layout: Layout, sizes: Sizes, other_shapes: list[tuple[Sizes, tuple[int, ...]]]
) -> Layout:
    """Correct `layout` to agree with `other_shapes`, the same tensor's shapes in other runs."""
    same_rank = [(other, shape) for other, shape in other_shapes if len(shape) == len(layout)]
    return tuple(
        _verify_axis(axis, sizes, [(other, shape[dim]) for other, shape in same_rank])
        for dim, axis in enumerate(layout)
    )


def _verify_axis(axis: Factors, sizes: Sizes, observations: list[Observation]) -> Factors:
    """Drop a formula that `observations` contradict, and name an axis that grows with N or L."""
    if _matches_observations(axis, observations):
        return axis
    # A model built for one L may do anything at another, so only runs at this L can verify N.
    same_length = [pair for pair in observations if pair[0]["L"] == sizes["L"]]
    size, origin = get_size(axis), axis[-1].origin
    as_batch = (Factor(size, "N", 1, 0, origin),)
    as_length = (Factor(size, "L", 1, size - sizes["L"], origin),)
    refuted = ("L",) if _matches_observations(axis, same_length) else ("N", "L")
    if size == sizes["N"] and not (has_letter(axis, "N") and refuted == ("L",)):
        evidence = same_length or observations
        has_other_n = any(other["N"] != size for other, _ in evidence)
        if has_other_n and _matches_observations(as_batch, evidence):
            return as_batch
    if not has_letter(axis, "N") and _matches_observations(as_length, observations):
        return as_length
    if any(f.letter in ("L", "") and not f.scale and f.size > 1 for f in axis):
        return axis  # the factor without a formula explains the difference
    return tuple(
        replace(f, scale=0, offset=0, divisor=1) if f.letter in refuted else f for f in axis
    )


def _matches_observations(axis: Factors, observations: list[Observation]) -> bool:
    return all(
        math.prod(_predict_size(factor, sizes) for factor in axis) == observed_size
        for sizes, observed_size in observations
    )


def _predict_size(factor: Factor, sizes: Sizes) -> int:
    if not factor.scale or factor.letter not in sizes:
        return factor.size
    return (factor.scale * sizes[factor.letter] + factor.offset) // factor.divisor
