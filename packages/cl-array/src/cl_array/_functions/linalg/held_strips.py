"""QR of matrices so short that a group can hold a strip of their columns in its registers.

A work-item's *lane* is its column, and its *slot* is the first of its rows. The reflections reach it one by
one through local memory, so each launch reads and writes the matrix only once.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._base.groups import in_groups
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_array._functions.kernels import divided, kernel
from cl_array._functions.linalg.shares import add_slots, scaled_reflector
from cl_array._functions.linalg.strips import multiply_add

_FEWEST_LANES, _MOST_LANES = 4, 32
_RUN = 8


class _Plan(NamedTuple):
    group: int
    rows: int
    """Those of one work-item."""
    padding: int


class _Item(NamedTuple):
    """A work-item's place in a strip, and the group's local arrays."""

    plan: Any
    lanes: Any
    lane: Any
    slot: Any
    shift: Any
    """The logarithm of the number of slots."""
    vector: Any
    table: Any

    def rows(self) -> Any:
        return [self.slot + (np.int32(at) << self.shift) for at in range(self.plan.rows)]

    def _run(self, first: Any) -> Any:
        return clc.load_vector(self.vector, (self.slot, first), _RUN)

    def take_products(self, values: Any) -> None:
        """Leave each column's product with the vector in the table."""
        total = zero = values[0].dtype.type(0)
        for first in clc.unroll(range(0, len(values), _RUN)):
            run = zero
            for x, value in zip(self._run(first), values[first : first + _RUN]):  # noqa: B905
                run = multiply_add(x.conjugate(), value, run)
            total += run
        add_slots(self.table, total, self.lanes)

    def plus(self, values: Any, weight: Any) -> Any:
        """`values + weight * vector`."""
        result: Any = ()
        for first in clc.unroll(range(0, len(values), _RUN)):
            run = self._run(first)
            result = (*result, *[multiply_add(weight, run[at], values[first + at]) for at in range(_RUN)])
        return result

    def fetch(self, vectors: Any, k: Any) -> Any:
        """Its part of reflection k's vector."""
        column, height, own = vectors[:, k], np.int32(len(vectors)), np.int32(k)
        rows = [
            np.int32(clc.local_id(0) + at * self.plan.group) for at in range(self.plan.rows // _FEWEST_LANES)
        ]
        return (*[column[row] if own < row < height else column.dtype.type(row == own) for row in rows],)

    def reflected(self, values: Any, vectors: Any, taus: Any, count: Any, is_adjoint: Any) -> Any:
        """The values after the first `count` reflections: their adjoints in order, or they backwards."""
        ahead = self.fetch(vectors, 0 if is_adjoint else max(count - 1, 0))
        for step in range(count):
            k = step if is_adjoint else count - 1 - step
            for at in clc.unroll(range(len(ahead))):
                row = np.int32(clc.local_id(0) + at * self.plan.group)
                if row >> self.shift < self.plan.rows:
                    self.vector[row & ((np.int32(1) << self.shift) - 1), row >> self.shift] = ahead[at]
            tau = taus[k].conjugate() if is_adjoint else taus[k]
            ahead = self.fetch(vectors, min(k + 1, count - 1) if is_adjoint else max(k - 1, 0))
            clc.barrier()
            self.take_products(values)
            values = self.plus(values, -tau * self.table[self.lane])
            clc.barrier()
        return values


def _item(like: Any, shift: Any, plan: Any) -> Any:
    item, lanes = np.int32(clc.local_id(0)), np.int32(plan.group) >> np.int32(shift)
    vector = clc.local_array((plan.group // _FEWEST_LANES, plan.rows + plan.padding), like.dtype)
    table = clc.local_array(plan.group, like.dtype)
    return _Item(plan, lanes, item & (lanes - 1), item // lanes, np.int32(shift), vector, table)


def _factor_strip(item: Any, values: Any, first: Any, taus: Any) -> Any:
    """Reflect away one column for each of the `taus`, with the diagonal starting at row `first`.

    Gives the values, and the factor that turns those below the lane's diagonal into its vector.
    """
    number, rows, lane = values[0].dtype.type, item.rows(), item.lane
    tops, own_factor = clc.local_array(_MOST_LANES, values[0].dtype), number(0)
    near = min(len(values), 2 * _MOST_LANES * _MOST_LANES // item.plan.group)  # Later rows are all below.
    for step in range(len(taus)):
        j, diagonal = np.int32(step), np.int32(first + step)
        for at in clc.unroll(range(near)):
            if rows[at] == diagonal:
                tops[lane] = values[at]
        if lane == j:
            below = [values[at] if rows[at] > diagonal else number(0) for at in range(near)]
            clc.store_vector(item.vector, (item.slot, 0), (*below, *values[near:]))
        clc.barrier()
        item.take_products(values)
        length, tau, factor = scaled_reflector(tops[j], item.table[j].real)
        weight = -tau.conjugate() * (tops[lane] + factor.conjugate() * item.table[lane])
        top = number(length) if lane == j else tops[lane] + weight
        if lane > j:
            values = item.plus(values, weight * factor)
        if lane >= j:
            values = (*[top if rows[at] == diagonal else values[at] for at in range(near)], *values[near:])
        own_factor = factor if lane == j else own_factor
        if clc.local_id(0) == 0:
            taus[step] = tau
        clc.barrier()
    return values, own_factor


@kernel(fma=True)
def _step(
    work: Any, vectors: Any, taus: Any, done: Any, start: Any, shift: Any, constants: clc.Const
) -> None:
    """Apply the reflections from `done` to `start` to the later columns, and factor their first strip."""
    item, zero = _item(work, shift, constants), work.dtype.type(0)
    lanes, width, steps = int(item.lanes), work.shape[2], taus.shape[1]
    i, number = divided(clc.group_id(0), divided(width - start + lanes - 1, lanes)[0])
    column = start + number * lanes + int(item.lane)
    own, rows = work[i, done:, min(column, width - 1)], item.rows()
    height = np.int32(len(own) if column < width else 0)
    values = (*[own[row] if row < height else zero for row in rows],)
    values = item.reflected(values, vectors[i, done:, done:], taus[i, done:], min(start, steps) - done, True)
    if number == 0 and start < steps:
        values, factor = _factor_strip(item, values, start - done, taus[i, start : start + lanes])
        if column < steps:
            vector = vectors[i, done:, column]
            for row, value in zip(rows, values):  # noqa: B905
                if row < height:
                    vector[row] = value * factor
    for row, value in zip(rows, values):  # noqa: B905
        if row < height:
            own[row] = value


@kernel(fma=True)
def _accumulate(vectors: Any, taus: Any, q: Any, shift: Any, constants: clc.Const) -> None:
    """The last strips have the most work, so they start first."""
    item, (_, height, width) = _item(q, shift, constants), q.shape
    lanes = int(item.lanes)
    strips = divided(width + lanes - 1, lanes)[0]
    i, number = divided(clc.group_id(0), strips)
    left, rows = (strips - 1 - number) * lanes, item.rows()
    column = np.int32(left) + item.lane
    values = (*[q.dtype.type(row == column) for row in rows],)
    values = item.reflected(values, vectors[i], taus[i], min(left + lanes, taus.shape[1]), False)
    for row, value in zip(rows, values):  # noqa: B905
        if row < height and column < width:
            q[i, row, column] = value


@functools.lru_cache(1024)
def _layout(height: int, width: int, itemsize: int, local_bytes: int, group: int) -> tuple[_Plan, int] | None:
    """The plan and the lanes for a matrix, if it fits."""
    most, padding = 64 if itemsize <= 8 else 32, 16 // itemsize
    while (group // _FEWEST_LANES * (most + padding) + group + _MOST_LANES) * itemsize > local_bytes:
        group //= 2
    wanted = min(_MOST_LANES, max(_FEWEST_LANES, 1 << (width - 1).bit_length()))
    rows = most // 4 if height * wanted <= most // 4 * group else most
    lanes = min(wanted, rows * group >> (height - 1).bit_length())
    return (_plan_of(group, rows, padding), lanes) if lanes >= _FEWEST_LANES else None


_plan_of = functools.cache(_Plan)


def triangularise(work: CLArray, vectors: CLArray, taus: CLArray, largest: int) -> bool:
    """Put R in `work` and the reflections in the others, in groups of up to `largest`, if the columns fit."""
    (count, height, width), steps = work.shape, taus.shape[1]
    limits, done, start = (work.itemsize, work.device.local_memory_size, largest), 0, 0
    while start < width and done < steps:
        if not (layout := _layout(height - done, width, *limits)):
            return False
        plan, lanes = layout
        size, shift = (
            count * pieces(width - start, lanes) * plan.group,
            (plan.group // lanes).bit_length() - 1,
        )
        _step(work, vectors, taus, done, start, shift, plan, global_size=size, local_size=plan.group)
        done, start = start, start + lanes
    return True


def accumulate(vectors: CLArray, taus: CLArray, q: CLArray) -> None:
    """Fill `q` with the leading columns of Q, from what `triangularise` gave."""
    count, height, width = q.shape

    def launch(largest: int) -> None:
        layout = _layout(height, width, q.itemsize, q.device.local_memory_size, largest)
        assert layout, "this kernel needs less than the one that took the same columns"
        plan, lanes = layout
        size, shift = count * pieces(width, lanes) * plan.group, (plan.group // lanes).bit_length() - 1
        _accumulate(vectors, taus, q, shift, plan, global_size=size, local_size=plan.group)

    in_groups(q.device, launch)
