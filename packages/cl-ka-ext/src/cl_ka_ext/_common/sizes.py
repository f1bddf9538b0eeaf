"""Check the sizes that users give, and choose work-group sizes. Axes are in NumPy's order."""

import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Sizes: TypeAlias = tuple[int, ...]

MOST_ITEMS = 2**63 - 1
MOST_PLANS = 256
"""How many different launches of one kernel are remembered."""
UNCHANGING = frozenset({int, tuple, type(None)})
"""Sizes of these types need no second check when the next launch is given the same object."""
NOTHING = object()  # Equal to no size or back end, so that the first launch misses its cache.

_LEAST_GROUP = 32
_GROUPS_PER_MULTIPROCESSOR = 8


def as_sizes(value: Any, name: str) -> Sizes:
    """One size or several as a tuple of Python integers, none negative."""
    if type(value) is int:
        if value >= 0:
            return (value,)
    elif type(value) is tuple:
        for part in value:
            if type(part) is not int or part < 0:
                break
        else:
            return value
    several = isinstance(value, (tuple, list)) or (isinstance(value, np.ndarray) and value.ndim > 0)
    parts = list(value) if several else [value]
    try:
        if any(isinstance(part, bool) for part in parts):
            raise TypeError
        sizes = tuple(map(operator.index, parts))
    except TypeError:
        raise TypeError(f"{name} must be an integer or a tuple of integers, not {value!r}") from None
    if min(sizes, default=0) < 0:
        raise ValueError(f"{name} must not be negative: {value!r}")
    return sizes


def fit_group(group: Sizes, rank: int, other: str) -> Sizes:
    """A `workgroup_size` with one entry for each axis of the launch."""
    if 0 in group:
        raise ValueError(f"workgroup_size {group} has no work-items")
    if len(group) > rank:
        raise ValueError(f"workgroup_size {group} has more axes than {other}, which has {rank}")
    return (1,) * (rank - len(group)) + group


def count_groups(ndrange: Sizes, group: Sizes) -> Sizes:
    """The work-groups that cover an ndrange, on each axis."""
    return tuple([-(-extent // size) for extent, size in zip(ndrange, group, strict=True)])


def _power_of_two_within(number: int) -> int:
    return 1 << number.bit_length() - 1


def choose_group(ndrange: Sizes, largest: int, axis_limits: Sizes, multiprocessors: int) -> Sizes:
    """A group that is longest on the fastest axis, and small enough to keep every multiprocessor busy.

    An axis gets its whole extent or a power of two, since some drivers compile again for each size.
    """
    share = math.prod(ndrange) // (_GROUPS_PER_MULTIPROCESSOR * multiprocessors)
    room = _power_of_two_within(min(max(share, _LEAST_GROUP), largest))
    group: list[int] = []
    for extent, limit in zip(ndrange[::-1], axis_limits[::-1], strict=True):
        size = min(max(extent, 1), _power_of_two_within(min(room, limit)))
        while size > _LEAST_GROUP and -extent % size > extent // 8:
            size //= 2
        group.append(size)
        room //= size
    return tuple(group[::-1])
