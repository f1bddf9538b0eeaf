"""Cholesky's factorisation by blocks, for stacks of matrices of any size.

One launch factors a panel, while its other groups subtract the panel before from the columns after.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base import tuning
from cl_array._base.groups import in_groups
from cl_array._base.language import clc, compiler
from cl_array._base.layout import pieces
from cl_array._functions.elementwise.composites import conjugated
from cl_array._functions.kernels import divided, view_kernel
from cl_array._functions.linalg import strips
from cl_array._functions.linalg.tiled_product import multiply_into

_BOOL = np.dtype(bool)


def _previous_panel(lower: Any, start: Any, left: Any, row: Any, known: Any, width: Any, plan: Any) -> Any:
    """What the panel before `start` takes from a row's elements in `width` columns from `left` on."""
    sums, last = (*[lower.dtype.type(0) for _ in range(width)],), len(lower) - 1
    for cell in clc.unroll(range(0, plan.block * width, plan.group)):
        k, column = divided(cell + clc.local_id(0), width)
        known[k * width + column] = lower[start - plan.block + k, min(left + column, last)].conjugate()
    clc.barrier()
    for k in range(0, plan.block, plan.batch):
        factors = [lower[start - plan.block + k + at, min(row, last)] for at in range(plan.batch)]
        for at in clc.unroll(range(plan.batch)):
            line = clc.load_vector(known, (k + at) * width, width)
            sums = (*[strips.multiply_add(factors[at], line[each], sums[each]) for each in range(width)],)
    return sums


def _elements(a: Any, lower: Any, left: Any, row: Any, width: Any, is_fresh: Any) -> Any:
    """A row's elements as earlier launches left them. Those outside the lower triangle are zero."""
    zero, count = a.dtype.type(0), np.int32(row - left + 1 if row < len(a) else 0)
    if is_fresh:
        return (*[a[row, left + at] if at < count else zero for at in range(width)],)
    return (*[lower[left + at, row] if at < count else zero for at in range(width)],)


def _root_and_inverse(square: Any) -> Any:
    """The square root and its reciprocal, each corrected by one step, in half the time of dividing."""
    inverse = clc.rsqrt(square)
    root = square * inverse
    root += (square - root * root) * (inverse / 2)
    return (root, inverse + inverse * (1 - root * inverse)) if inverse != 0 else (square, inverse)


def _factor_panel(lower: Any, out: Any, start: Any, row: Any, sums: Any, own: Any, writes: Any) -> bool:
    """Factor a panel, with a work-item for each row, and return whether a pivot is not positive.

    `sums` are the row's elements, negated. That on the diagonal is `own` instead, so it is rounded only once.
    """
    block, item, number, has_failed = len(sums), np.int32(clc.local_id(0)), out.dtype.type, False
    shared = clc.local_array((2, block), out.dtype)
    for step in range(min(block, len(out) - start)):
        j = np.int32(step)
        value = (own if item == j else number(0)) - sums[0]
        if item < block:
            shared[j & 1, (item - j) & (block - 1)] = value
        clc.barrier()
        line = clc.load_vector(shared, (j & 1, 0), block)
        (root, inverse), has_failed = _root_and_inverse(line[0].real), has_failed | (line[0].real <= 0)
        value = compiler.times(value, inverse)
        factor = compiler.times(value, inverse)
        sums = (
            *[strips.multiply_add(factor, line[at].conjugate(), sums[at]) for at in range(1, block)],
            number(0),
        )
        if writes:
            out[row, start + step] = value if item > j else number(root if item == j else 0)
            if item >= block:
                lower[start + step, row], out[start + step, row] = value, 0
    return has_failed


@view_kernel(fma=True)
def _step(
    a: Any, work: Any, out: Any, failed: Any, start: Any, flags: Any, panels: Any, down: Any, each: Any,
    constants: clc.Const,
) -> None:  # fmt: skip
    """Of a matrix's `each` groups, the first `panels` factor the panel, and then `down` take each strip.

    Every group of the panel repeats the block on the diagonal in its first work-items, so that none waits for
    another. Bit 0 of `flags` says that a panel comes before, and bit 1 that the elements are still in `a`.
    """
    plan: Any = constants
    (i, number), item, n = divided(clc.group_id(0), each), clc.local_id(0), out.shape[1]
    block, lower, zero = plan.block, work[i], out.dtype.type(0)
    known = clc.local_array(block * block if plan.width else 1, out.dtype)
    if number < panels or not plan.width:
        row = start + item + (number * (plan.group - block) if item >= block else 0)
        sums = (*[zero for _ in range(block)],)
        if plan.width and flags & 1:
            sums = _previous_panel(lower, start, start, row, known, block, plan)
        given = _elements(a[i], lower, start, row, block, flags & 2)
        own = zero
        for at in clc.unroll(range(block)):
            own = given[at] if item == at else own
        sums = (*[sums[at] if item == at else sums[at] - given[at] for at in range(block)],)
        writes = row < n and (item >= block or number == 0)
        has_failed = _factor_panel(lower, out[i], start, row, sums, own, writes)
        if number == 0 and item == 0 and (has_failed or start == 0):
            failed[i] = has_failed
    else:
        strip, part = divided(number - panels, down)
        left, top = start + block + strip * plan.width, start + block + part * plan.group
        if top + plan.group > left:
            given = _elements(a[i], lower, left, top + item, plan.width, flags & 2)
            sums = _previous_panel(lower, start, left, top + item, known, plan.width, plan)
            for at in clc.unroll(range(plan.width)):
                if left + at <= top + item < n:
                    lower[left + at, top + item] = given[at] - sums[at]


def lower_factors(a: CLArray) -> tuple[CLArray, CLArray]:
    """The factors, from the lower triangles, and for each matrix whether it is not positive definite."""
    (count, n, _), dtype, device = a.shape, a.dtype, a.device
    out, failed = allocate(a.shape, dtype, device), allocate((count,), _BOOL, device)
    wide = n if n <= tuning.CHOLESKY_STRIPS_UP_TO else tuning.CHOLESKY_PANEL

    def factor(largest: int) -> None:
        block = 16 if n <= 16 or largest == 32 else strips.block_for(device, a.itemsize)
        group = min(largest, 32 if n <= block else 128)
        plan = strips.plan_of(block, 0 if n <= block else 16 if a.itemsize <= 8 else 8, group, 8)
        work = out if n <= block else allocate(a.shape, dtype, device) if wide == n else a.mT.copy()
        views = [array.__cl_view__() for array in (a, work, out, failed)]
        for begin in range(0, n, wide):
            end = min(begin + wide, n)
            if begin:
                done = work[:, :begin, begin:]
                multiply_into(
                    work[:, begin:end, begin:], conjugated(done[..., :wide].mT), done, subtract=True
                )
            for start in range(begin, end, block):
                below, follows = n - start - block, start > begin
                each = panels = pieces(below, group - block) if below > 0 else 1
                down, flags = max(1, pieces(below, group)), follows + 2 * (start <= block and not begin)
                if follows and start + block < end:
                    each += down * pieces(end - start - block, plan.width)
                sizes = {"global_size": count * each * group, "local_size": group}
                _step()(*views, start, flags, panels, down, each, plan, **sizes)

    in_groups(device, factor)
    return out, failed
