"""Reading and writing through integer and boolean arrays."""

from __future__ import annotations

import dataclasses
import math
import operator
from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike, check_numbers, check_target, common_device
from cl_array._array.assignment import assign_node
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate, as_arrays, asarray, in_order
from cl_array._array.inspection import result_type
from cl_array._array.scalars import as_result
from cl_array._array.views import as_bits
from cl_array._base import tuning
from cl_array._base.dtypes import bits_dtype, fitted
from cl_array._base.language import require_compiler
from cl_array._base.layout import Shape
from cl_array._base.order import iteration_order
from cl_array._functions.elementwise import choosing
from cl_array._functions.indexing.rows import rows_at
from cl_array._functions.indexing.scattering import scatter
from cl_array._functions.indexing.selection import (
    Addressing,
    Selection,
    address,
    as_entry,
    coordinates,
    is_mask,
    select,
)
from cl_array._functions.kernels import kernel
from cl_array._functions.primitives.compaction import tally
from cl_array._functions.primitives.masks import selected, unpack
from cl_array._lazy.selections import write_in_place
from cl_core.extend import View, overlap


@kernel
def _gather(where: Addressing, out: Any, picks: int, run: int) -> None:
    outer, pick, inner = coordinates(where)
    row = outer * picks + pick
    out[row * run + inner if len(where.after) else row] = where.memory[address(where, outer, pick, inner)]


def gather(selection: Selection) -> CLArray:
    """A copy of the selected elements."""
    view = selection.view
    result = allocate(selection.shape, view.dtype, view.allocation.device)
    if result.size:
        where = selection.addressing(bits_dtype(view.dtype))
        _gather(where, as_bits(result).reshape(-1), *selection.extents[1:], global_size=selection.grid)
    return as_result(result)


def gather_by_key(selection: Selection) -> CLArray:
    """`gather`, in the memory order of NumPy's indexing: the picks are outermost, wherever their axes are."""
    kept, picks, cut = (*selection.before, *selection.after), selection.picks, len(selection.before)
    if len(kept) + len(picks) < 2:
        return gather(selection)
    outer = None
    if len(picks) > 1 and all(extent == 1 for extent, _ in kept):
        outer = iteration_order(*[(index.shape, index.strides) for index in selection.indices])
    inner = sorted(range(len(kept)), key=lambda axis: -abs(kept[axis][1]))
    order = [cut + axis for axis in outer or range(len(picks))]
    order += [axis if axis < cut else axis + len(picks) for axis in inner]
    if order == sorted(order):
        return gather(selection)
    if outer is None and abs(kept[inner[-1]][1]) <= tuning.GATHER_STRIDE_BYTES:
        moved = dataclasses.replace(selection, before=(), after=[kept[axis] for axis in inner])
        return gather(moved).transpose([order.index(axis) for axis in range(len(order))])
    return in_order(gather(selection), tuple(order))


def _is_leading_mask(a: CLArray, entries: list[Any]) -> bool:
    """Whether an index is one mask over the first axes of an array of numbers."""
    mask = entries[0]
    return len(entries) == 1 and is_mask(mask) and mask.shape == a.shape[: mask.ndim] and not a.dtype.names


def read_indexed(a: CLArray, key: tuple[Any, ...]) -> CLArray:
    """`a[key]`, where the key has an array or a boolean in it."""
    require_compiler()
    if len(key) == 1 and type(key[0]) is CLArray and (rows := rows_at(a, key[0])) is not None:
        return rows
    entries = [as_entry(entry) for entry in key]
    if _is_leading_mask(a, entries) and entries[0].ndim == a.ndim:
        _, mask = as_arrays(a, entries[0])
        return selected(mask, a)
    return gather_by_key(select(a, entries))


def _unaliased(array: CLArray, target: View) -> CLArray:
    """The array, or a copy of it if it overlaps a target that is about to be written."""
    if overlap(array, target):
        array = array.copy()
        array.__cl_view__()
    return array


def _fitting(values: CLArray, shape: Shape) -> CLArray:
    """Values without surplus leading axes of extent 1. They must broadcast to the shape."""
    extra = max(values.ndim - len(shape), 0)
    pairs = zip(reversed(values.shape), reversed(shape), strict=False)
    if math.prod(values.shape[:extra]) != 1 or any(own not in (1, extent) for own, extent in pairs):
        raise ValueError(
            f"shape mismatch: value array of shape {values.shape} could not be broadcast to indexing result "
            f"of shape {shape}"
        )
    return values.reshape(values.shape[extra:]) if extra else values


def update(selection: Selection, values: CLArray | None, op: np.ufunc | None = None) -> None:
    """Assign values of its dtype to a selection, or update it by a ufunc. Operands may overlap it."""
    view = selection.reach
    if not view.writable:
        raise ValueError("assignment destination is read-only")
    if values is not None:
        values = _unaliased(_fitting(values, selection.shape), view)
    if math.prod(selection.shape):
        indices = [_unaliased(index, view) for index in selection.indices]
        is_same = all(map(operator.is_, indices, selection.indices))
        scatter(selection if is_same else dataclasses.replace(selection, indices=indices), values, op)


def as_values(value: ArrayLike, a: CLArray) -> CLArray:
    """A value to be assigned, in the dtype and on the device of its target."""
    device = common_device((a, value))
    if isinstance(value, CLArray):
        return value.astype(a.dtype, copy=False)
    return asarray(value, dtype=a.dtype, device=device)


def write_indexed(a: CLArray, key: tuple[Any, ...], value: ArrayLike) -> None:
    """`a[key] = value`, where the key has an array or a boolean in it."""
    require_compiler()
    entries = [as_entry(entry) for entry in key]
    is_masked = _is_leading_mask(a, entries)
    is_number = is_masked and type(value) in (int, float) and fitted(a.dtype, a.device) == a.dtype
    values: Any = np.asarray(value, a.dtype)[()] if is_number else as_values(value, a)
    if is_masked and not values.ndim:
        # This needs no count, so it does not wait.
        _, mask = as_arrays(a, entries[0])
        if mask.ndim < a.ndim:
            mask = mask.reshape(mask.shape + (1,) * (a.ndim - mask.ndim))
        a.__cl_view__()  # The node must read the target's memory, since nothing will materialise it in time.
        assign_node(a, choosing.choice_node(mask, values, a))
    elif not (is_masked and _write_masked(a, entries[0], values)):
        update(select(a, entries), values)


def _write_masked(a: CLArray, mask: Any, values: CLArray) -> bool:
    """Write a vector through a mask over all axes without finding the mask's positions, if that can be."""
    view = a.__cl_view__()
    is_plain = view.writable and view.allocation.access == "rw" and fitted(a.dtype, a.device) == a.dtype
    if not (is_plain and isinstance(mask, CLArray) and mask.ndim == a.ndim and values.ndim == 1):
        return False
    common_device((a, mask))
    if values.size and write_in_place(a._node, mask._node, values._node):
        return True
    if overlap(mask, view):
        return False
    if not values.size and mask.size and not tally(mask).count:
        return True
    return unpack(mask, _unaliased(values, view), a)


def ufunc_at(ufunc: np.ufunc, a: CLArray, indices: Any, b: ArrayLike | None = None) -> None:
    """What `ufunc.at` does: an update in place, once for each time that an element is selected."""
    require_compiler()
    check_target(f"{ufunc.__name__}.at", a)
    if ufunc.nout != 1 or ufunc.nin != (1 if b is None else 2):
        raise ValueError(f"{ufunc.__name__}.at takes one operand for each input, and only with one output")
    check_numbers(f"{ufunc.__name__}.at", a)
    values = None
    if b is None:
        ufunc.resolve_dtypes((a.dtype, None))
    else:
        weak = type(b) in (int, float, complex)
        values = asarray(b, dtype=result_type(a, b), device=a.device) if weak else as_arrays(a, b)[1]
        wanted = ufunc.resolve_dtypes((a.dtype, values.dtype, None))[1]
        values = values.astype(fitted(wanted, a.device), copy=False)
    entries = [as_entry(entry) for entry in (indices if isinstance(indices, tuple) else (indices,))]
    if any(isinstance(entry, CLArray | np.ndarray) for entry in entries):
        selection = select(a, entries)
    else:
        target = a[(*entries,) if ... in entries else (*entries, ...)]
        selection = select(target[None], [np.zeros((), np.int64)])
    update(selection, values, ufunc)
