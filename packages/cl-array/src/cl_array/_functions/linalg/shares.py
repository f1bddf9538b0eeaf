"""In kernels: sums and reflections of long vectors, which a group's work-items share."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from cl_array._base.language import clc, compiler
from cl_array._functions.linalg.strips import multiply_add

_BATCH = 8


@functools.cache
def layout_of(lanes: int, group: int) -> tuple[int, int]:
    """On the host: a group's lanes and slots, as one object, which a launch knows again at once."""
    return lanes, group // lanes


def add_slots(table: Any, value: Any, lanes: Any) -> None:
    """Leave in `table[lane]` the sum of that lane's values. Sizes are powers of two."""
    item, half = clc.local_id(0), clc.local_size(0) >> 1
    table[item] = value
    clc.barrier()
    while half >= lanes:
        if item < half:
            table[item] += table[item + half]
        clc.barrier()
        half >>= 1


def scaled_reflector(head: Any, tail: Any) -> Any:
    """`reflector` for a scaled matrix, in which what is too small to square is negligible."""
    tiny = 2.0**-100 if tail.dtype == np.float32 else 2.0**-960
    head = head.dtype.type(head.real) if abs(head.imag) < math.sqrt(tiny) else head
    return compiler.reflector(head, tail.dtype.type(0) if tail < tiny else tail)


class Share(NamedTuple):
    """The places in a vector that a work-item takes, in batches whose loads overlap."""

    first: Any
    stop: Any
    step: Any

    def _load(self, vector: Any, first: Any) -> Any:
        places = [first + at * self.step for at in range(_BATCH)]
        return [vector[place] if place < self.stop else vector.dtype.type(0) for place in places]

    def total(self, x: Any) -> Any:
        """Its part of `sum(x)`."""
        total = x.dtype.type(0)
        for first in range(self.first, self.stop, _BATCH * self.step):
            total += sum(self._load(x, first))
        return total

    def dot(self, x: Any, y: Any) -> Any:
        """Its part of `vdot(x, y)`."""
        total = x.dtype.type(0)
        for first in range(self.first, self.stop, _BATCH * self.step):
            run = x.dtype.type(0)
            for one, other in zip(self._load(x, first), self._load(y, first)):  # noqa: B905
                run = multiply_add(one.conjugate(), other, run)
            total += run
        return total

    def add(self, weight: Any, x: Any, y: Any, out: Any) -> None:
        """Its part of `out = weight * x + y`, where `y` may be None."""
        for first in range(self.first, self.stop, _BATCH * self.step):
            ones, others = self._load(x, first), None if y is None else self._load(y, first)
            for at in clc.unroll(range(_BATCH)):
                if (place := first + at * self.step) < self.stop:
                    out[place] = (
                        weight * ones[at] if others is None else multiply_add(weight, ones[at], others[at])
                    )
