"""Propagate a layout through a reshape.

A reshape keeps the elements in order, and moves only the boundaries between axes. So the input's
factors are listed in order and grouped again. A boundary that falls inside the wrong factor
scrambles the data.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from .layouts import HIDDEN, Factor, Layout, get_factors, get_size, make_unnamed_layout

RESHAPES = ("view", "reshape", "flatten", "unflatten", "view_as", "reshape_as", "ravel")


def reshape_layout(layout: Layout, shape: Sequence[int], origin: int) -> tuple[Layout, bool]:
    """Return the layout after a reshape to `shape`, and whether it scrambles unrelated axes."""
    factors = [factor for factor in get_factors(layout) if factor.size != 1 or factor.scale]
    if 0 in shape or math.prod(factor.size for factor in factors) != math.prod(shape):
        return make_unnamed_layout(shape), False
    queue, axes, is_scrambled = deque(factors), [], _imitates_permute(layout, shape)
    split_ids: set[int] = set()  # the `id` of each factor that was split from a larger one
    for size in shape:
        axis: list[Factor] = []
        if size == 1:
            axis.append(queue.popleft() if queue and queue[0].size == 1 else Factor(1))
        while (remaining := size // get_size(tuple(axis))) > 1:
            factor = queue.popleft()
            while remaining % factor.size and factor.size % remaining:  # neither divides the other
                following = queue.popleft()
                is_scrambled |= _have_different_roles(factor, following)
                letter = factor.letter if factor.letter == following.letter else ""
                letter = HIDDEN if factor.role == following.role == "features" else letter
                factor = Factor(factor.size * following.size, letter, origin=origin)
            if factor.size > remaining:
                factor, inner = _split_factor(factor, remaining, origin)
                factors += [factor, inner]  # kept alive, so that no `id` is reused
                split_ids |= {id(factor), id(inner)}
                queue.appendleft(inner)
            axis.append(factor)
        is_scrambled |= any(_are_interleaved(a, b, split_ids) for a, b in pairwise(axis))
        axes.append(tuple(axis))
    if is_scrambled:  # only the unchanged leading axes keep their names
        intact = next((n for n, (a, b) in enumerate(zip(layout, axes, strict=False)) if a != b), 0)
        return (*axes[:intact], *make_unnamed_layout(shape[intact:])), True
    return tuple(axes), False


def _split_factor(factor: Factor, outer_size: int, origin: int) -> tuple[Factor, Factor]:
    """Split `factor` in two. Splitting 3F into 3 and F, in either order, keeps the name F."""
    sizes = outer_size, factor.size // outer_size
    outer, inner = (Factor(size, factor.letter, origin=origin) for size in sizes)
    if factor.scale > 1 and not factor.offset and factor.divisor == 1:
        if factor.scale % outer.size == 0:
            return replace(outer, letter=""), replace(inner, scale=factor.scale // outer.size)
        if factor.scale % inner.size == 0:
            return replace(outer, scale=factor.scale // inner.size), replace(inner, letter="")
    return outer, inner


def _have_different_roles(first: Factor, second: Factor) -> bool:
    return bool(first.role and second.role) and first.role != second.role


def _are_interleaved(outer: Factor, inner: Factor, split_ids: set[int]) -> bool:
    """Whether two adjacent factors share an axis by accident.

    N with the heads of D batches attention, and consecutive words with all of D form an n-gram.
    But part of L with part of D, or features with part of L, is never intended.
    """
    if not _have_different_roles(outer, inner) or id(inner) not in split_ids or outer.size == 1:
        return False
    return id(outer) in split_ids or outer.role == "features" or inner.role == "N"


def _imitates_permute(layout: Layout, shape: Sequence[int]) -> bool:
    """Whether `shape` is the old shape in another order, as if reshape were permute."""
    axes = [axis for axis in layout if get_size(axis) > 1]
    sizes = [size for size in shape if size > 1]
    if sorted(sizes) != sorted(map(get_size, axes)):
        return False
    moved = [axis for axis, size in zip(axes, sizes, strict=True) if get_size(axis) != size]
    return all(len(axis) == 1 for axis in moved) and any(
        _have_different_roles(first[0], second[0]) for first, second in pairwise(moved)
    )
