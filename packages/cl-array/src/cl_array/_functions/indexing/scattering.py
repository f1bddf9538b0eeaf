"""Writing to selected elements. One that is selected several times sees its values in order, as in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._array.views import as_bits
from cl_array._base.dtypes import has_atomics
from cl_array._base.language import clc
from cl_array._base.layout import dense_strides
from cl_array._base.tuning import SCATTER_TABLE_RATIO, is_cpu
from cl_array._functions.indexing.selection import Addressing, Selection, address, coordinates
from cl_array._functions.kernels import FusedInput, element, generate, kernel
from cl_array._functions.primitives.radix import sort_rows

_ATOMICS = {
    np.add: "atomic_add",
    np.subtract: "atomic_sub",
    np.minimum: "atomic_min",
    np.maximum: "atomic_max",
    np.bitwise_and: "atomic_and",
    np.bitwise_or: "atomic_or",
    np.bitwise_xor: "atomic_xor",
}


def _update(op: Any, where: Addressing, values: FusedInput | None, outer: Any, pick: Any, inner: Any) -> None:
    place = address(where, outer, pick, inner)
    if op is None:
        where.memory[place] = element(values, outer, pick, inner)  # type: ignore[arg-type]
    elif values is None:
        where.memory[place] = op(where.memory[place])
    else:
        where.memory[place] = op(where.memory[place], element(values, outer, pick, inner))


@kernel
def _update_each(op: Any, where: Addressing, values: FusedInput | None) -> None:
    _update(op, where, values, *coordinates(where))


@kernel
def _update_in_order(op: Any, where: Addressing, values: FusedInput | None, extents: Any) -> None:
    for outer in range(extents[0] if len(where.before) else 1):
        for pick in range(extents[1]):
            for inner in range(extents[2] if len(where.after) else 1):
                _update(op, where, values, outer, pick, inner)


@kernel
def _update_atomically(atomic: Any, where: Addressing, values: FusedInput) -> None:
    position = coordinates(where)
    atomic(where.memory, address(where, *position), element(values, *position))


@kernel
def _update_runs(op: Any, where: Addressing, values: FusedInput | None, slots: Any, order: Any) -> None:
    """`order` sorts the picks by slot. The work-item at the end of each run of equal slots does its work."""
    outer, last, inner = coordinates(where)
    slot = slots[order[last]]
    if last + 1 == len(order) or slots[order[last + 1]] != slot:
        first = last
        while op is not None and first > 0 and slots[order[first - 1]] == slot:
            first -= 1
        for rank in range(first, last + 1):
            _update(op, where, values, outer, int(order[rank]), inner)


@kernel
def _claim(slots: Any, owners: Any, clear: bool) -> None:
    pick = clc.global_id(0)
    if clear:
        owners[slots[pick]] = 0
    else:
        clc.atomic_max(owners, slots[pick], pick)


@kernel
def _write_claimed(where: Addressing, values: FusedInput, slots: Any, owners: Any) -> None:
    outer, pick, inner = coordinates(where)
    if owners[slots[pick]] == pick:
        _update(None, where, values, outer, pick, inner)


def _slot(pick: Any, where: Addressing) -> Any:
    return address(where, 0, pick, 0)


def _update_repeated(op: Any, selection: Selection, where: Addressing, values: FusedInput | None) -> None:
    """The GPU algorithm for indices that may repeat. A slot is a flat position within the indexed axes."""
    device, count = selection.view.allocation.device, selection.extents[1]
    extents = tuple(extent for extent, _ in selection.indexed)
    places = math.prod(extents)
    numbered = tuple(zip(extents, dense_strides(extents, 1), strict=True))
    word = np.dtype(np.uint32 if places <= 2**32 else np.uint64)
    slots = generate(_slot, (count,), word, device, Addressing(None, 0, (), numbered, (), where.indices))
    if op is None and count <= 2**32 and places <= max(SCATTER_TABLE_RATIO * count, 1 << 20):
        owners = allocate((places,), np.dtype(np.uint32), device)
        for clear in (True, False):
            _claim(slots, owners, clear, global_size=count)
        _write_claimed(where, values, slots, owners, global_size=selection.grid)
    else:
        order = sort_rows(slots[None], indices=True)[0]
        _update_runs(op, where, values, slots, order, global_size=selection.grid)


def _atomic_for(op: Any, selection: Selection, values: CLArray | None) -> Callable[..., Any] | None:
    view = selection.view
    if op not in _ATOMICS or values is None or not has_atomics(view.dtype, view.allocation.device):
        return None
    strides = [stride for _, stride in (*selection.before, *selection.indexed, *selection.after)]
    aligned = math.gcd(view.offset, *strides) % view.dtype.itemsize == 0
    ordered = view.dtype.kind != "c" or op in (np.add, np.subtract)
    fits = np.can_cast(values.dtype, view.dtype) or values.dtype.kind == view.dtype.kind == "f"
    return getattr(clc, _ATOMICS[op]) if aligned and ordered and fits else None


def scatter(selection: Selection, values: CLArray | None, op: np.ufunc | None = None) -> None:
    """Assign values to a selection that is not empty, or update it by a ufunc.

    Neither the values nor the indices may overlap the selection.
    """
    dtype, distinct = selection.view.dtype, selection.distinct
    if op is None:
        assert values is not None
        values = as_bits(values)
        dtype = values.dtype
        # Work-items that all write the same single word cannot conflict.
        distinct |= values.size == 1 and dtype.kind == "u"
    where = selection.addressing(dtype)
    source = None if values is None else selection.source(values)
    if distinct:
        _update_each(op, where, source, global_size=selection.grid)
    elif is_cpu(selection.view.allocation.device):
        _update_in_order(op, where, source, selection.extents, global_size=1, local_size=1)
    elif atomic := _atomic_for(op, selection, values):
        _update_atomically(atomic, where, source, global_size=selection.grid)
    else:
        _update_repeated(op, selection, where, source)
