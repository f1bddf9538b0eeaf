"""Singular values of large square matrices: reflections make them bidiagonal, and bisection follows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base import tuning
from cl_array._base.dtypes import real_dtype
from cl_array._base.groups import in_groups
from cl_array._base.language import clc, compiler
from cl_array._base.layout import pieces
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.kernels import divided, generate, kernel, view_kernel
from cl_array._functions.linalg.shares import Share, add_slots, layout_of, scaled_reflector
from cl_array._functions.reductions import folds

_LANES = 8
_DIGIT_BITS = 5


def _scaled(index: Any, a: Any, largest: Any) -> Any:
    rest, column = divided(index, a.shape[2])
    i, row = divided(rest, a.shape[1])
    return compiler.scale_for(largest[i]).apply(a[i, row, column])


@view_kernel(fma=True)
def _reflect(work: Any, band: Any, first: Any, last: Any, parts: Any, constants: clc.Const) -> None:
    """Take some steps, of which the even ones clear a column and the odd ones a row.

    A lane reflects one of the later lines. Each group finds the reflection for itself.
    """
    i, part = divided(clc.group_id(0), parts)
    plan: Any = constants
    (lanes, slots), n = plan, work.shape[1]
    slot, lane = divided(clc.local_id(0), lanes)
    products, squares = clc.local_array(lanes * slots, work.dtype), clc.local_array(lanes * slots, band.dtype)
    for step in range(first, last):
        k, start = step >> 1, (step + 1) >> 1
        own = k + 1 + part * lanes + lane
        lines = work[i] if step & 1 else work[i].T
        x, y = lines[k], lines[own if own < n else k]
        head, top, rest = x[start], y[start], Share(start + 1 + slot, n if own < n else 0, slots)
        add_slots(products, rest.dot(x, y), lanes)
        add_slots(squares, Share(start + 1 + clc.local_id(0), n, lanes * slots).dot(x, x).real, 1)
        length, tau, factor = scaled_reflector(head, squares[0])
        weight = -tau.conjugate() * (top + factor.conjugate() * products[lane])
        if part == 0 and clc.local_id(0) == 0:
            band[i, step] = length
        if own < n:
            rest.add(weight * factor, x, y, y)
            if slot == 0:
                y[start] = top + weight
        clc.barrier()


def _count_below(band: Any, limit: Any) -> Any:
    """How many singular values are below a positive limit, by Sturm's sequence. It squares nothing."""
    pivot, count = -limit, np.int32(1 - (len(band) + 1) // 2)
    for element in band:
        pivot = -limit - (element / pivot * element if element else element)
        pivot = abs(pivot) if pivot == 0 else pivot
        count += pivot < 0
    return count


@kernel
def _bisect(band: Any, largest: Any, values: Any, failed: Any) -> None:
    """A group finds the bits of one value, five at a time, so small values are as exact as large ones."""
    n = values.shape[1]
    i, place = divided(clc.group_id(0), n)
    word = np.uint32 if values.dtype == np.float32 else np.uint64
    bits = word(0)
    for shift in range(8 * values.itemsize - 1 - _DIGIT_BITS, -_DIGIT_BITS, -_DIGIT_BITS):
        guess = bits + (word(clc.local_id(0)) << word(max(shift, 0)))
        limit = guess.view(values.dtype)
        is_low = 0 < limit < math.inf and _count_below(band[i], limit) < n - place
        bits = clc.group_reduce(max, guess if is_low else bits)
    if clc.local_id(0) == 0:
        value = compiler.scale_for(largest[i]).undo(bits.view(values.dtype))
        values[i, place] = value if largest[i] < math.inf else math.nan
        if largest[i] != largest[i]:
            failed[0] = 1


def singular_values(a: CLArray, failed: CLArray) -> CLArray:
    """The values of each matrix of a stack, largest first. `failed[0]` is set if a matrix has a NaN."""
    (count, n, _), device = a.shape, a.device
    largest, steps = folds.max(ufuncs.abs(a), axis=(1, 2)), 2 * n - 1
    band, values = (allocate((count, length), real_dtype(a.dtype), device) for length in (steps, n))

    def reduce(group: int) -> None:
        work, lanes = generate(_scaled, a.shape, a.dtype, device, a, largest), 1 << (n - 1).bit_length()
        views = work.__cl_view__(), band.__cl_view__()
        if lanes <= min(group, tuning.BIDIAGONAL_ONE_GROUP_UP_TO):
            _reflect()(
                *views, 0, steps, 1, layout_of(lanes, group), global_size=count * group, local_size=group
            )
            return
        plan = layout_of(_LANES, group)
        for step in range(steps):
            parts = max(1, pieces(n - 1 - step // 2, _LANES))
            _reflect()(
                *views, step, step + 1, parts, plan, global_size=count * parts * group, local_size=group
            )

    in_groups(device, reduce)
    _bisect(band, largest, values, failed, global_size=count * n << _DIGIT_BITS, local_size=1 << _DIGIT_BITS)
    return values
