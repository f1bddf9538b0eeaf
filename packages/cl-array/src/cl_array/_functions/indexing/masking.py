"""Choosing, replacing and trimming elements by masks and selectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike, Axes, as_axes, check_target, common_device
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, as_arrays, asarray, zeros_like
from cl_array._array.inspection import ndim, result_type
from cl_array._array.scalars import as_result
from cl_array._array.views import broadcast_shapes, broadcast_to
from cl_array._base.dtypes import BOOL, INT64
from cl_array._functions.construction.joining import stack
from cl_array._functions.construction.reshaping import resize
from cl_array._functions.elementwise.choosing import where
from cl_array._functions.indexing.advanced import as_values
from cl_array._functions.indexing.taking import put, take_along_axis
from cl_array._functions.primitives.compaction import flatnonzero


def choose(a: ArrayLike, choices: Any, out: CLArray | None = None, mode: str = "raise") -> CLArray:
    """For each element, that of the choice whose number `a` holds. All of them broadcast."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    options = list(choices)
    if not options:
        raise ValueError("choose needs at least one choice")
    device = common_device((a, *options))
    picks = asarray(a, device=device).astype(INT64, casting="same_kind", copy=False)
    if mode != "raise":
        picks = picks % len(options) if mode == "wrap" else picks.clip(0, len(options) - 1)
    elif ((picks < 0) | (picks >= len(options))).any():
        raise ValueError("invalid entry in choice array")
    options = [x if type(x) in (int, float, complex) else asarray(x, device=device) for x in options]
    dtype = result_type(asarray(False, device=device), *options)
    options = [asarray(x, dtype, device=device) for x in options]
    common = broadcast_shapes(*(x.shape for x in options))
    shape = broadcast_shapes(picks.shape, common)
    table = broadcast_to(stack([broadcast_to(x, common) for x in options], -1), (*shape, len(options)))
    chosen = take_along_axis(table, broadcast_to(picks, shape)[..., None])
    return deliver(as_result(chosen.reshape(shape)), out, "unsafe")


def _mask_for(name: str, a: CLArray, mask: ArrayLike) -> CLArray:
    check_target(name, a)
    _, flags = as_arrays(a, mask)
    if flags.size != a.size:
        raise ValueError(f"{name}: mask and data must be the same size")
    return flags.astype(BOOL, copy=False).reshape(a.shape)


def putmask(a: CLArray, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where a mask holds, set each element to the value at the same flat position. The values repeat."""
    flags, new = _mask_for("putmask", a, mask), as_values(values, a)
    if new.size:
        a[...] = where(flags, new.reshape(()) if new.size == 1 else resize(new, a.shape), a)


def place(arr: CLArray, mask: ArrayLike, vals: ArrayLike) -> None:
    """Set the elements where a mask holds to the values, in order. The values repeat."""
    positions, new = flatnonzero(_mask_for("place", arr, mask)), as_values(vals, arr)
    if positions.size and not new.size:
        raise ValueError("Cannot insert from an empty array!")
    put(arr, positions, new)


def piecewise(x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> CLArray:
    """Each function or constant, applied where its condition holds. One more is for where none does."""
    array = as_array(x)
    is_single = not isinstance(condlist, list | tuple) and not ndim(condlist)
    is_single = is_single or (array.ndim > 0 and not ndim(condlist[0]))
    masks = [asarray(each, BOOL, device=array.device) for each in ([condlist] if is_single else condlist)]
    if len(funclist) == len(masks) + 1:
        masks.append(~stack(masks).any(axis=0))
    elif len(funclist) != len(masks):
        raise ValueError(
            f"with {len(masks)} condition(s), either {len(masks)} or one more functions are expected"
        )
    result = zeros_like(array)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece):
            result[mask] = piece
        elif (selected := array[mask]).size:
            result[mask] = piece(selected, *args, **kw)
    return result


def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Axes = None) -> CLArray:
    """A view without the zeros at the front ("f") and at the back ("b") of some axes."""
    array, ends = as_array(filt), trim.lower()
    if ends not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    key = [slice(None)] * array.ndim
    for each in as_axes(axis, array.ndim):
        used = np.flatnonzero(array.any(tuple(other for other in range(array.ndim) if other != each)).get())
        if used.size:
            key[each] = slice(used[0] if "f" in ends else None, used[-1] + 1 if "b" in ends else None)
        else:
            key[each] = slice(0)
    return array[tuple(key)] if key else array
