"""QR by Householder's reflections, for stacks of matrices of any size.

Each column is first scaled by a power of two, which changes no digit of the result. A matrix that is too tall
for `held_strips` is factored in panels, whose rows many groups share. In a panel, a work-item's *lane* is its
column, and its *slot* chooses its rows.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base import tuning
from cl_array._base.groups import in_groups
from cl_array._base.language import clc, compiler
from cl_array._base.layout import pieces
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.kernels import divided, generate, view_kernel
from cl_array._functions.linalg import held_strips
from cl_array._functions.linalg.block_reflections import reflect
from cl_array._functions.linalg.shares import Share, add_slots, layout_of, scaled_reflector
from cl_array._functions.linalg.strips import block_for
from cl_array._functions.reductions import folds


class _Panel(NamedTuple):
    """A work-item's view of a panel, of whose rows its group takes those from `begin` to `end`.

    Below the diagonal, a finished column keeps its elements. Its `factors` entry turns them into its vector.
    """

    matrix: Any
    vectors: Any
    triangles: Any
    factors: Any
    taus: Any
    lanes: Any
    slots: Any
    lane: Any
    begin: Any
    end: Any
    leads: Any
    """Whether it writes the lane's results that are on and above the diagonal."""

    def below(self, j: Any) -> Any:
        """Its rows after row j."""
        return Share(max(self.begin, j + 1) + clc.local_id(0) // self.lanes, self.end, self.slots)

    def products(self, j: Any) -> Any:
        """Its part of the product of its column and column j, below the diagonal."""
        return self.below(j).dot(self.matrix[:, j], self.matrix[:, self.lane])

    def reflect(self, j: Any, table: Any, head: Any, top: Any, factor_of_lane: Any) -> Any:
        """Apply reflection j, given the products, and row j's elements in column j and this lane.

        It takes and gives the lane's factor, which is known from the lane's own reflection on.
        """
        lane, own, last = self.lane, self.matrix[:, self.lane], self.matrix.shape[1] - 1
        length, tau, factor = scaled_reflector(head, table[j].real)
        product = top + factor.conjugate() * table[lane]
        if lane > j:
            weight = -tau.conjugate() * product
            self.below(j).add(weight * factor, self.matrix[:, j], own, own)
            if self.leads:
                own[j] = top + weight
        elif self.leads:
            inverse = head.dtype.type(math.inf) if tau == 0 else -factor * length
            entry = product * factor_of_lane if lane < j else inverse.conjugate()
            self.triangles[0, lane, j], self.triangles[1, last - j, last - lane] = entry, entry.conjugate()
            if lane == j:
                own[j], self.taus[j], self.factors[j] = length, tau, factor
        return factor if lane == j else factor_of_lane

    def store_vector(self, factor: Any) -> None:
        """Write the lane's vector out in full."""
        self.below(self.lane).add(factor, self.matrix[:, self.lane], None, self.vectors[:, self.lane])
        if self.leads:
            for row in range(self.lane + 1):
                self.vectors[row, self.lane] = row == self.lane


@view_kernel(fma=True)
def _factor_column(
    work: Any, vectors: Any, taus: Any, triangles: Any, sums: Any, share: Any, j: Any, constants: clc.Const
) -> None:
    """Groups share a panel's rows. They apply the reflection before column j, and take j's products.

    `sums[i, j & 1]` passes each group's products to the next launch, and last of all row j.
    """
    plan: Any = constants
    (lanes, slots), width = plan, work.shape[2]
    parts, item, zero = sums.shape[2] - 1, clc.local_id(0), work.dtype.type(0)
    (i, part), table = divided(clc.group_id(0), parts), clc.local_array(lanes * slots, work.dtype)
    arrays: tuple[Any, Any, Any, Any, Any] = work[i], vectors[i], triangles[i], triangles[i, 2, 0], taus[i]
    end = min((part + 1) * share, work.shape[1]) if item % lanes < width else 0  # Spare lanes get no rows.
    panel = _Panel(
        *arrays, lanes, slots, min(item % lanes, width - 1), part * share, end, part == 0 and item < width
    )
    lane, given, factor = panel.lane, sums[i, 1 - (j & 1)].T, zero
    if j:
        head, top = given[j - 1, parts], given[lane, parts]
        factor = panel.factors[lane] if lane < j - 1 else zero
        add_slots(table, Share(item // lanes, parts, slots).total(given[lane]), lanes)
        factor = panel.reflect(j - 1, table, head, top, factor)
        clc.barrier()
    if j == width:
        panel.store_vector(factor)
    else:
        add_slots(table, panel.products(j), lanes)
        if item < width:
            sums[i, j & 1, part, lane] = table[lane]
        if panel.leads:
            sums[i, j & 1, parts, lane] = panel.matrix[j, lane]


def _scaled(index: Any, a: Any, largest: Any) -> Any:
    rest, column = divided(index, a.shape[2])
    i, row = divided(rest, a.shape[1])
    return compiler.scale_for(largest[i, column]).apply(a[i, row, column])


def _unscaled(index: Any, work: Any, vectors: Any, largest: Any, height: Any, count: Any) -> Any:
    rest, column = divided(index, work.shape[2])
    i, row = divided(rest, height)
    if row > column and column < count:
        return work.dtype.type(0) if vectors is None else vectors[i, row, column]
    return compiler.scale_for(largest[i, column]).undo(work[i, row, column])


def _identity(index: Any, height: Any, width: Any) -> Any:
    rest, column = divided(index, width)
    return divided(rest, height)[1] == column


class Reflected(NamedTuple):
    """A stack of matrices whose leading columns have been made upper triangular."""

    work: CLArray
    largest: CLArray
    vectors: CLArray
    taus: CLArray
    triangles: CLArray | None
    """For each panel, if there are panels: the two triangles that `reflect` takes, and a row of factors."""

    def upper(self, height: int, *, with_vectors: bool = False) -> CLArray:
        """The leading rows, with zeros or the reflections' vectors below the triangle."""
        work, vectors = self.work, self.vectors
        arguments = work, vectors if with_vectors else None, self.largest, height, vectors.shape[2]
        return generate(_unscaled, (len(work), height, work.shape[2]), work.dtype, work.device, *arguments)

    def rest(self) -> CLArray:
        """The corner past the triangle's rows and columns."""
        steps = self.vectors.shape[2]
        corner = self.work[:, steps:, steps:]
        arguments = corner, None, self.largest[:, steps:], corner.shape[1], 0
        return generate(_unscaled, corner.shape, corner.dtype, corner.device, *arguments)

    def unitary(self, width: int) -> CLArray:
        """The leading columns of Q."""
        (count, height, steps), dtype, device = self.vectors.shape, self.work.dtype, self.work.device
        if self.triangles is None:
            q = allocate((count, height, width), dtype, device)
            held_strips.accumulate(self.vectors, self.taus, q)
            return q
        q = generate(_identity, (count, height, width), dtype, device, height, width)
        for start in reversed(range(0, steps, self.triangles.shape[3])):
            reflect(self.vectors, self.triangles, start, q[:, start:, start:], is_adjoint=False)
        return q


def _by_panels(work: CLArray, vectors: CLArray, taus: CLArray, group: int) -> CLArray:
    """Gives the panels' triangles."""
    (count, height, steps), dtype, device = vectors.shape, work.dtype, work.device
    block = min(steps, block_for(device, work.itemsize))
    triangles = allocate((count, pieces(steps, block), 3, block, block), dtype, device)
    most = pieces(tuning.QR_GROUPS_PER_UNIT * device.compute_units, count)
    lanes = 1 << (block - 1).bit_length()
    parts, plan = min(most, pieces(height * lanes, tuning.QR_SHARE)), layout_of(lanes, group)
    sums = allocate((count, 2, parts + 1, lanes), dtype, device)
    for start in range(0, steps, block):
        stop = min(start + block, steps)
        panel = np.s_[:, start:, start:stop]
        arrays = work[panel], vectors[panel], taus[:, start:], triangles[:, start // block], sums
        views, share = [array.__cl_view__() for array in arrays], max(block, pieces(height - start, parts))
        for j in range(stop - start + 1):
            _factor_column()(*views, share, j, plan, global_size=count * parts * group, local_size=group)
        if stop < work.shape[2]:
            reflect(vectors, triangles, start, work[:, start:, stop:], is_adjoint=True)
    return triangles


def reflected(a: CLArray, steps: int) -> Reflected:
    """Make the first `steps` columns of a stack upper triangular."""
    (count, height, _), dtype, device = a.shape, a.dtype, a.device
    largest, taus = folds.max(ufuncs.abs(a), axis=1), allocate((count, steps), dtype, device)

    def factor(group: int) -> Reflected:
        work = generate(_scaled, a.shape, dtype, device, a, largest)
        vectors = allocate((count, steps, height), dtype, device)
        if held_strips.triangularise(work, vectors.mT, taus, group):
            return Reflected(work, largest, vectors.mT, taus, None)
        vectors = vectors.reshape(count, height, steps)
        return Reflected(work, largest, vectors, taus, _by_panels(work, vectors, taus, group))

    return in_groups(device, factor)
