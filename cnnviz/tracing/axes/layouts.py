"""Symbolic shapes: the dimension that each axis represents, and a formula for its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...dimensions.flow import Axis

HIDDEN = "hidden"  # the output features of a linear or recurrent layer; shown as a plain number
FEATURE_LETTERS = ("D", "F", "C", "V", "H", HIDDEN)


@dataclass(frozen=True)
class Factor:
    """One factor of an axis. Flattening (N, L) gives one axis with two factors."""

    size: int
    letter: str = ""  # the dimension that it represents; empty if unknown
    scale: int = 0  # size = (scale × letter + offset) // divisor; 0 if there is no such formula
    offset: int = 0
    origin: int = 0  # the index of the Op that last set its size
    divisor: int = 1

    def __str__(self) -> str:
        if not self.scale:
            return str(self.size)
        offset = f"{self.offset:+}".replace("-", "−") if self.offset else ""
        numerator = f"{self.scale if self.scale > 1 else ''}{self.letter}{offset}"
        if self.divisor == 1:
            return numerator
        return f"({numerator})//{self.divisor}" if offset else f"{numerator}//{self.divisor}"

    @property
    def role(self) -> str:
        """One of "N", "L", "features", or "" if unknown."""
        return "features" if self.letter in FEATURE_LETTERS else self.letter

    @property
    def equals_letter(self) -> bool:
        """Whether its formula is the bare letter: N, but not 3N or L−2."""
        return self.scale == self.divisor == 1 and not self.offset


Factors = tuple[Factor, ...]  # one axis, outermost factor first
Layout = tuple[Factors, ...]  # one tensor


def get_size(axis: Factors) -> int:
    return math.prod(factor.size for factor in axis)


def get_factors(layout: Layout) -> Factors:
    """Return the factors of all the axes, outermost first."""
    return tuple(factor for axis in layout for factor in axis)


def has_letter(axis: Factors, *letters: str) -> bool:
    return any(factor.letter in letters for factor in axis)


def find_dim(layout: Layout, *letters: str) -> int | None:
    """Return the index of the first axis that has one of `letters`."""
    return next((dim for dim, axis in enumerate(layout) if has_letter(axis, *letters)), None)


def make_unnamed_layout(shape: Sequence[int]) -> Layout:
    return tuple((Factor(size),) for size in shape)


def resize_axis(axis: Factors, size: int, origin: int, *, keep_formula: bool = False) -> Factors:
    """Return `axis` at a new `size`. `keep_formula` means that the size changed by a constant."""
    letters = {factor.letter for factor in axis} - {""}
    if keep_formula and len(axis) == 1 and axis[0].scale:
        offset = axis[0].offset + (size - axis[0].size) * axis[0].divisor
        return (replace(axis[0], size=size, offset=offset, origin=origin),)
    return (Factor(size, letters.pop() if len(letters) == 1 else "", origin=origin),)


def stride_axis(axis: Factors, size: int, origin: int, addend: int, stride: int) -> Factors:
    """Return `axis` at the new `size`, which is (its old size + `addend`) // `stride`."""
    factor = axis[0]
    if len(axis) > 1 or not factor.scale or (factor.size + addend) // stride != size:
        return resize_axis(axis, size, origin)
    offset, divisor = factor.offset + addend * factor.divisor, factor.divisor * stride
    return (replace(factor, size=size, offset=offset, divisor=divisor, origin=origin),)


def concatenate_axes(axes: Sequence[Factors], origin: int) -> Factors:
    """Return the axis along which tensors were concatenated: F, F and F give 3F."""
    if len(axes) == 1:
        return axes[0]
    terms = [_merge_factors(axis) for axis in axes]
    size, letters = sum(term.size for term in terms), {term.letter for term in terms} - {""}
    if len(letters) != 1:
        return (Factor(size, HIDDEN if letters & {*FEATURE_LETTERS} else "", origin=origin),)
    if any(term.letter and (not term.scale or term.divisor > 1) for term in terms):
        return (Factor(size, letters.pop(), origin=origin),)
    offset = sum(term.offset if term.scale else term.size for term in terms)
    return (Factor(size, letters.pop(), sum(term.scale for term in terms), offset, origin),)


def _merge_factors(axis: Factors) -> Factor:
    symbolic, size = [factor for factor in axis if factor.scale], get_size(axis)
    if len(symbolic) == 1 and (symbolic[0].divisor == 1 or symbolic[0].size == size):
        [factor], constant = symbolic, math.prod(f.size for f in axis if not f.scale)
        scale, offset = factor.scale * constant, factor.offset * constant
        return Factor(size, factor.letter, scale, offset, divisor=factor.divisor)
    if len(axis) == 1:
        return Factor(size, axis[0].letter)
    return Factor(size, HIDDEN if has_letter(axis, *FEATURE_LETTERS) else "")


def to_axis(axis: Factors) -> Axis:
    """Convert to the public `Axis`, whose symbol is "L−2", "3F", "N·L" or empty."""
    if sum(bool(factor.scale) for factor in axis) > 1:
        shown = [factor for factor in axis if factor.scale or factor.size > 1]
        terms = (f"({f})" if f.offset or f.divisor > 1 else str(f) for f in shown)
        return Axis(get_size(axis), "·".join(terms))
    factor = _merge_factors(axis)
    if factor.scale:
        return Axis(factor.size, str(factor), factor.letter)
    is_named = factor.letter != HIDDEN and factor.size > 1
    return Axis(factor.size, letter=factor.letter if is_named else "")


def format_symbols(layout: Layout) -> str:
    """Format `layout` as "(N, L, D)"."""
    return f"({', '.join(str(to_axis(axis)) for axis in layout)})"


def format_shape(layout: Layout) -> str:
    """Format `layout` as "(N, L, D) = (2, 7, 5)"."""
    sizes, symbols = f"({', '.join(str(get_size(a)) for a in layout)})", format_symbols(layout)
    return sizes if symbols == sizes else f"{symbols} = {sizes}"


def format_axis(axis: Factors) -> str:
    """Format `axis` as "3F = 12"."""
    public = to_axis(axis)
    return f"{public.symbol} = {public.size}" if public.symbol else str(public.size)
