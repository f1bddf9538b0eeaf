"""The work-items that factor one matrix together, and how they share its loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cl_compiler._intrinsics import barrier, local_array, local_id, local_size, unroll

_LANES = 16
_UNROLLED_REALS, _UNROLLED_COMPLEXES = 36, 22


class Team(NamedTuple):
    """One work-item, or a whole group of one axis whose size is a multiple of 16."""

    is_group: bool = False
    unrolls: bool = False
    """Whether a lone work-item unrolls its loops, so that the matrix stays in registers."""

    @staticmethod
    def alone(elements: int, is_complex: bool, has_singular_vectors: bool = False) -> Team:
        """One work-item, for work arrays of this many elements each. Larger code would be slow to build."""
        weight = elements * 4 // 3 if has_singular_vectors else elements
        return Team(False, weight <= (_UNROLLED_COMPLEXES if is_complex else _UNROLLED_REALS))

    def serial(self, start: Any, stop: Any, step: Any = 1) -> Any:
        """A range that every member runs through."""
        return unroll(range(start, stop, step)) if self.unrolls else range(start, stop, step)

    def each(self, start: Any, stop: Any) -> Any:
        """A member's share of a range."""
        return range(start + local_id(0), stop, local_size(0)) if self.is_group else self.serial(start, stop)

    def down(self, stop: Any) -> Any:
        """A member's share of the outer one of two loops."""
        if self.is_group:
            return range(local_id(0) // _LANES, stop, local_size(0) // _LANES)
        return self.serial(0, stop)

    def across(self, stop: Any) -> Any:
        """A member's share of the inner one of two loops."""
        return range(local_id(0) % _LANES, stop, _LANES) if self.is_group else self.serial(0, stop)

    def total(self, start: Any, stop: Any, term: Callable[[Any], Any], zero: Any) -> Any:
        """A member's own sum over a range. Adding in fours keeps equal terms from rounding all one way."""
        total, rest = zero, stop - ((stop - start) & 3)
        for at in self.serial(start, rest, 4):
            total += (term(at) + term(at + 1)) + (term(at + 2) + term(at + 3))
        for at in self.serial(rest, stop):
            total += term(at)
        return total

    def leads(self) -> bool:
        """True for one member."""
        return not self.is_group or local_id(0) == 0

    def wait(self) -> None:
        """Let the members see each other's writes."""
        if self.is_group:
            barrier()

    def vector(self, length: Any, dtype: Any) -> Any:
        """An array that the members share."""
        return local_array(max(length, 1), dtype) if self.is_group else np.empty(max(length, 1), dtype)

    def largest(self, value: Any) -> Any:
        """The maximum of the members' values, in which NaN wins."""
        if self.is_group:
            values = local_array(local_size(0), value.dtype)
            values[local_id(0)] = value
            barrier()
            for other in values:
                value = np.maximum(value, other)
            barrier()
        return value

    def pick(self, row: Any, count: Any, place: Any) -> Any:
        """`row[place]`, for one of the first `count` places. Registers cannot be indexed at run time."""
        if not self.unrolls:
            return row[place]
        value = row[0]
        for other in unroll(range(1, count)):
            value = row[other] if place == other else value
        return value
