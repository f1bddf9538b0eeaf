"""Classes of shapes that share a plan, so that a length which changes in a loop is not planned for again."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from cl_array._base.layout import Ints
from cl_array._base.tuning import FINELY_PLANNED_FROM, THIN
from cl_array._planning.expression import Outline


class ShapeClass(NamedTuple):
    """The shapes for which planning makes the same choices."""

    largest: Ints
    """The extents to plan for. Short ones are exact; for much work the rest are within an eighth."""
    exact: tuple[int | None, ...]
    """The extents themselves, where they are short or could let two axes merge."""


@functools.lru_cache(4096)
def _merging_extents(outline: Outline) -> frozenset[int]:
    """The extents at which an axis of some array ends just where the next step along another axis begins."""
    arrays = [
        [step for step in mark if step and type(step) is int] for mark in outline if type(mark) is tuple
    ]
    return frozenset(outer // inner for steps in arrays for outer in steps for inner in steps)


def _rounded(extent: int, bits: int) -> int:
    """An extent rounded up to so many significant bits."""
    spare = max(extent.bit_length() - bits, 0)
    return -(-extent >> spare) << spare


def class_of(outline: Outline, shape: Ints) -> ShapeClass:
    """The class of an iteration's shape, given the marks of all its arrays."""
    bits = 4 if math.prod(shape) > FINELY_PLANNED_FROM else 1
    if len(shape) == 1:
        return ShapeClass((_rounded(shape[0], bits),), (None,))
    merging = _merging_extents(outline)
    largest = [extent if extent <= THIN else _rounded(extent, bits) for extent in shape]
    exact = [extent if extent <= THIN or extent in merging else None for extent in shape]
    return ShapeClass(tuple(largest), tuple(exact))
