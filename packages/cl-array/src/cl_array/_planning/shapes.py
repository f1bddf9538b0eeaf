"""Classes of shapes and strides that share a plan, so that lengths which change in a loop need no new one."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from cl_array._base.layout import Ints
from cl_array._base.tuning import FINELY_PLANNED_FROM, THIN
from cl_array._planning.expression import COUNTER, DECLARED, Outline

LONGEST_FIXED_STRIDE = 16
"""A plan fixes the strides that a kernel may be specialised for. It gets longer ones with the shape."""

_LONGEST_EXACT_STRIDE = 128


class ShapeClass(NamedTuple):
    """What to plan for, in place of an outline and a shape."""

    outline: Outline
    """Its strides have the order of the real ones, and let two axes of `largest` merge only if those do."""
    largest: Ints
    """Short extents are exact; for much work the rest are within an eighth."""
    strides: Ints
    """The real strides: for each axis, that of each array. A launch takes them after the shape."""


def _rounded(extent: int, bits: int) -> int:
    """An extent rounded up to so many significant bits."""
    spare = max(extent.bit_length() - bits, 0)
    return -(-extent >> spare) << spare


@functools.lru_cache(4096)
def _merging_extents(outline: Outline) -> frozenset[int]:
    """The extents at which an axis of some array ends just where the next step along another axis begins."""
    arrays = [
        [step for step in mark if step and type(step) is int] for mark in outline if type(mark) is tuple
    ]
    return frozenset(outer // inner for steps in arrays for outer in steps for inner in steps)


@functools.lru_cache(4096)
def _typical(strides: tuple[Any, ...], largest: Ints, exact: tuple[int | None, ...]) -> tuple[Any, ...]:
    """The strides that stand for those of one array. An `exact` extent is None if no axes merge at it."""
    typical = list(strides)
    ends: list[tuple[int | None, int]] = []  # The real and typical length of each axis with a shorter stride.
    real = last = 0
    for axis in sorted([axis for axis, step in enumerate(strides) if step], key=lambda at: abs(strides[at])):
        step = strides[axis]
        sign, is_tie = 1 if step > 0 else -1, abs(step) == real
        merging = next((abs(end) for real_end, end in ends if real_end == step), 0)
        if not is_tie:
            if abs(step) <= LONGEST_FIXED_STRIDE:
                last = abs(step)
            elif merging > last:
                last = merging
            elif last < abs(step) <= _LONGEST_EXACT_STRIDE:
                last = abs(step)
            else:
                last = _rounded(max(abs(step), last + 1), 1) + 16 + math.gcd(step, 16) % 16
        # A fixed stride can only equal the length of a short axis, which is exact.
        while any(end == sign * last and real_end != step for real_end, end in ends):
            last += 16
        real, typical[axis], extent = abs(step), sign * last, exact[axis - len(strides)]
        ends.append((extent and extent * step, largest[axis - len(strides)] * sign * last))
    return tuple(typical)


@functools.lru_cache(4096)
def _class_of(outline: Outline, largest: Ints, exact: tuple[int | None, ...]) -> ShapeClass:
    marks, arrays = list(outline), []
    for place, mark in enumerate(outline):
        if type(mark) is tuple:
            tags = 1 if mark and mark[0] in (COUNTER, DECLARED) else 0
            marks[place] = mark[:tags] + _typical(mark[tags:], largest, exact)
            if DECLARED not in mark:
                arrays.append((0,) * (len(largest) + tags - len(mark)) + mark[tags:])
    strides = tuple([step or 0 for steps in zip(*arrays, strict=True) for step in steps])
    return ShapeClass(tuple(marks), largest, strides)


def class_of(outline: Outline, shape: Ints) -> ShapeClass:
    """The class of an iteration's shape, given the marks of all its arrays."""
    bits = 4 if math.prod(shape) > FINELY_PLANNED_FROM else 1
    if len(shape) == 1:
        return _class_of(outline, (_rounded(shape[0], bits),), (None,))
    merging = _merging_extents(outline)
    largest = [extent if extent <= THIN else _rounded(extent, bits) for extent in shape]
    exact = [extent if extent <= THIN or extent in merging else None for extent in shape]
    return _class_of(outline, tuple(largest), tuple(exact))
