"""Writing into an array: assignment and `out=`."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._array import direct_indexing, upcalls
from cl_array._array.arguments import ArrayLike, two_devices
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray, check_conversion
from cl_array._array.inspection import ndim, result_type
from cl_array._array.transfer import host_data
from cl_array._base.dtypes import BOOL, DType
from cl_array._base.errstate import is_acting
from cl_array._base.layout import Shape, broadcast, padded, restrided
from cl_array._lazy.graph import Node, converted, stored
from cl_array._lazy.launch import fill
from cl_array._lazy.overwrite import overwrite
from cl_core import extend
from cl_core.extend import View


def _writable_view(target: CLArray) -> View:
    view = target.__cl_view__()
    if not view.writable:
        raise ValueError("assignment destination is read-only")
    return view


def _fit(view: View, shape: Shape) -> View:
    """The target view with leading axes added to match a value's rank. The value must broadcast to it."""
    wide = padded(view.shape, len(shape))
    if broadcast(wide, shape) != wide:
        raise ValueError(f"could not broadcast input array from shape {shape} into shape {view.shape}")
    return view if wide == view.shape else restrided(view, wide, padded(view.strides, len(wide)))


def assign(target: CLArray, value: ArrayLike) -> None:
    """`target[...] = value`."""
    if not isinstance(value, CLArray):
        view = _writable_view(target)
        if isinstance(value, int | float | complex | np.generic):
            if not direct_indexing.write(target, ..., value):
                fill(view, target.size, value)
            return
        if extend.view_of(value) is not None:
            value = asarray(value)
        elif (host := host_data(value, view.dtype)) is None:
            value = asarray(value, view.dtype, device=target.device)
        else:
            view = _fit(view, host.shape)
            if host.size == 1:
                fill(view, target.size, host.reshape(()))
                return
            if host.size == target.size:
                extend.write(view, host)
                return
            value = asarray(host, device=target.device)
    if target.dtype != value.dtype and target.dtype.names is not None:
        _assign_fields(target, value)
    else:
        assign_node(target, value._node)


def _assign_fields(target: CLArray, value: CLArray) -> None:
    """Records are matched by position, and a plain array goes into every field."""
    names, given = target.dtype.names or (), value.dtype.names
    if given is not None and len(given) != len(names):
        raise TypeError(f"cannot assign records of {value.dtype} to records of {target.dtype}")
    value = value.copy()
    for number, name in enumerate(names):
        part = value if given is None else value[given[number]]
        missing = len(target.dtype[name].shape) - (part.ndim - value.ndim)
        assign(target[name], part[(slice(None),) * value.ndim + (None,) * missing + (...,)])


def assign_node(target: CLArray, value: Node) -> None:
    """Write a node into an array. The node need not belong to an array."""
    view = _writable_view(target)
    node = target._node
    if value.device is not node.device:
        raise two_devices(node.device, value.device)
    if value.shape != node.shape and (wide := _fit(view, value.shape)) is not view:
        node = stored(wide)
    if value.dtype != node.dtype:
        check_conversion(value.dtype, node.dtype)
        if is_acting():
            upcalls.float_errors.check_elements(converted(value, node.dtype))
    if node.size:
        overwrite(node, value)


def copyto(dst: CLArray, src: ArrayLike, casting: Any = "same_kind", where: ArrayLike = True) -> None:
    """Assign to an array, under a casting rule and where a mask holds."""
    is_weak = type(src) in (int, float, complex)
    device = None if isinstance(src, CLArray) else getattr(dst, "device", None)
    value = asarray(src, result_type(dst, src) if is_weak else None, device=device)
    spare = value.ndim - ndim(dst)
    if spare > 0 and value.shape[:spare] == (1,) * spare:
        value = value.reshape(value.shape[spare:])
    checked_output(dst, value.shape, value.dtype, casting)
    if where is not True:
        if getattr(where, "dtype", BOOL) != BOOL:
            raise TypeError(f"`where` must be boolean, not {where.dtype}")
        value = upcalls.choosing.where(where, value.astype(dst.dtype, copy=False), dst)
    assign(dst, value)


def checked_output(out: Any, shape: Shape, dtype: DType, casting: Any = "same_kind") -> CLArray:
    """The array in an `out` argument, checked against a result's shape and dtype."""
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if not isinstance(out, CLArray):
        raise TypeError(
            f"the output must be a CLArray, not {type(out).__name__}; "
            "to bring a result to the host, call its get()"
        )
    if shape != out.shape and broadcast(shape, out.shape) != out.shape:
        raise ValueError(f"an output of shape {out.shape} cannot take a result of shape {shape}")
    if dtype != out.dtype and not np.can_cast(dtype, out.dtype, casting):
        raise TypeError(f"Cannot cast output from {dtype} to {out.dtype} with casting rule {casting!r}")
    return out


def deliver(result: CLArray, out: Any, casting: Any = "same_kind") -> CLArray:
    """Return a result, or write it into `out` and return that, if `out` is given."""
    if out is None:
        return result
    target = checked_output(out, result.shape, result.dtype, casting)
    if target.shape != result.shape:
        raise ValueError(f"an output of shape {target.shape} cannot take a result of shape {result.shape}")
    assign_node(target, result._node)
    return target
