"""Making arrays: from data, filled with one value, or as copies."""

from __future__ import annotations

import itertools
import sys
import traceback
import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import cl_array as xp
import cl_core as cl
from cl_array._arguments import ArrayLike, Shape, ShapeLike, as_array, as_shape, common_device
from cl_array._array import CLArray, derive
from cl_array._dtypes import DType, checked_dtype, fitted
from cl_array._fusion import schedule
from cl_array._fusion.graph import conversion
from cl_array._fusion.launch import fill
from cl_array._fusion.overwrite import overwrite
from cl_array._language import require_compiler
from cl_array._layout import dense_strides, new_view, restrided
from cl_array._transfer import host_data
from cl_core import extend
from cl_core.extend import Selector


def allocate(shape: Shape, dtype: DType, device: cl.Device, order: str = "C", access: str = "rw") -> CLArray:
    """An uninitialised array, from arguments that are already checked."""
    view = new_view(shape, dtype, device, access)
    if view.allocation.nbytes >= schedule.LARGE:
        schedule.release_orphans()
    if order == "F":
        view = restrided(view, shape, dense_strides(shape[::-1], dtype.itemsize)[::-1])
    return CLArray(view)


def memory_order(order: str | None, like: CLArray | None = None) -> str:
    """What an `order` argument comes to: "C" or "F"."""
    if order not in (None, "C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if order in ("A", "K") and like is not None and like.ndim > 1:
        flags = like.flags
        return "F" if flags.f_contiguous and not flags.c_contiguous else "C"
    return "F" if order == "F" else "C"


def asarray(
    obj: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: Selector | None = None,
    copy: bool | None = None,
    access: str | None = None,
) -> CLArray:
    """Data as a CLArray. One that already fits is returned as it is.

    Host data is copied, unless `copy=False`, which shares its memory or raises ValueError. A pyopencl array
    or a `cl_core.Buffer` shares its memory. `access` ("r", "w" or "rw") says what kernels may do with it.
    """
    if not isinstance(obj, CLArray):
        view = extend.view_of(obj)
        if view is None:
            return _from_host(obj, dtype, order, device, copy, access or "rw")
        checked_dtype(view.dtype, view.allocation.device)
        if not view.dtype.isnative:
            raise TypeError(f"device memory of byte-swapped dtype {view.dtype} cannot be used")
        obj = CLArray(view)
    array: CLArray = obj
    place = array.device if device is None else cl.device(device)
    if dtype is None and place is array.device:
        wanted = array.dtype
    else:
        wanted = checked_dtype(array.dtype if dtype is None else dtype, place)
    fits = (
        place is array.device
        and (order is None or array.flags[memory_order(order, array)] or order in "AK")
        and (access is None or access == array.__cl_view__().allocation.access)
    )
    if fits and wanted == array.dtype and not copy:
        return array
    if copy is False:
        raise ValueError("unable to avoid a copy, since the dtype, order, device or access differs")
    if place is not array.device and wanted != array.dtype:
        return _from_host(array.get(), wanted, order, place, None, access or "rw")
    if wanted != array.dtype:
        array = _convert(array, wanted)
        if fits:
            return array
    return _duplicate(array, place, memory_order(order, array), access or "rw")


def _from_host(
    data: Any,
    dtype: DTypeLike | None,
    order: str | None,
    device: Selector | None,
    copy: bool | None,
    access: str,
) -> CLArray:
    place = cl.device(device)
    wanted = None if dtype is None else checked_dtype(dtype, place)
    if type(data) is not np.ndarray and isinstance(data, np.ndarray) and hasattr(data, "mask"):
        raise TypeError("a CLArray has no mask; upload the data and the mask of a masked array separately")
    host = host_data(data, wanted, False if copy is False else None)
    if host is None:
        place = common_device(_leaves(data)) if device is None else place
        joined = xp.stack([asarray(part, dtype, device=place) for part in data])
        return asarray(joined, order=order, access=access)
    if wanted is None:
        is_typed = isinstance(data, np.ndarray | np.generic) and not isinstance(data, float | complex)
        wanted = checked_dtype(host.dtype if is_typed else fitted(host.dtype, place), place)
    if copy is False:
        if wanted != host.dtype:
            raise ValueError(f"unable to avoid a copy, since {host.dtype} must become {wanted}")
        return asarray(CLArray(extend.share(place, host.view(wanted), access)), order=order, copy=False)
    return upload(host, wanted, place, memory_order(order), access)


def _leaves(data: Any) -> list[Any]:
    return [leaf for part in data for leaf in _leaves(part)] if isinstance(data, list | tuple) else [data]


def upload(
    host: NDArray[Any], dtype: DType, device: cl.Device, order: str = "C", access: str = "rw"
) -> CLArray:
    """A copy of a NumPy array in a dtype that is already checked."""
    result = allocate(host.shape, dtype, device, order, access)
    extend.write(result.__cl_view__(), host)
    return result


def _duplicate(array: CLArray, device: cl.Device, order: str, access: str = "rw") -> CLArray:
    if array._node.view is None and device is array.device and (order, access) == ("C", "rw"):
        result = derive(array, conversion(array.dtype, array.dtype))
        result._is_scalar = False
        return result
    result = allocate(array.shape, array.dtype, device, order, access)
    if device is not array.device or access != "rw" or array.__cl_view__().allocation.access != "rw":
        extend.copy(result.__cl_view__(), array.__cl_view__())
    elif array.size:
        overwrite(result._node, array._node)
    return result


def check_conversion(source: DType, target: DType) -> None:
    """Refuse a conversion that no kernel can make, and warn as NumPy does of one that drops a part."""
    if source.names is not None or target.names is not None:
        raise TypeError(f"cannot convert {source} to {target}")
    require_compiler()
    if source.kind == "c" and target.kind not in "bc":
        message = "Casting complex values to real discards the imaginary part"
        callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
        ours = sum(1 for _ in itertools.takewhile(lambda name: name.startswith("cl_array."), callers))
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=ours + 1)


def _convert(array: CLArray, dtype: DType) -> CLArray:
    if array.dtype.names is not None or dtype.names is not None:
        result = allocate(array.shape, dtype, array.device)
        result[...] = array
        return result
    check_conversion(array.dtype, dtype)
    result = derive(array, conversion(array.dtype, dtype))
    result._is_scalar = array._is_scalar
    return result


def array(
    obj: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = None,
    ndmin: int = 0,
    device: Selector | None = None,
) -> CLArray:
    """Like `asarray`, but a copy by default, and with at least `ndmin` axes."""
    result = asarray(obj, dtype, order, device=device, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def astype(
    x: ArrayLike,
    dtype: DTypeLike,
    /,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    *,
    copy: bool = True,
    device: Selector | None = None,
) -> CLArray:
    """The values in another dtype. With `copy=False`, an array that has the dtype is returned as it is."""
    x = as_array(x)
    if casting != "unsafe" and not np.can_cast(x.dtype, np.dtype(dtype), casting):
        raise TypeError(f"Cannot cast array data from {x.dtype} to {dtype} according to the rule {casting!r}")
    return asarray(x, float if dtype is None else dtype, order, device=device, copy=True if copy else None)


def copy(a: ArrayLike, /, order: str = "K") -> CLArray:
    """The same values in memory of their own."""
    return asarray(a, order=order, copy=True)


def ascontiguousarray(a: ArrayLike, /, dtype: DTypeLike | None = None) -> CLArray:
    """The array in C order with at least one axis, copied only if need be."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: ArrayLike, /, dtype: DTypeLike | None = None) -> CLArray:
    """The array in Fortran order with at least one axis, copied only if need be."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Selector | None = None
) -> CLArray:
    """An uninitialised array."""
    place = cl.device(device)
    return allocate(as_shape(shape), checked_dtype(dtype, place), place, memory_order(order))


def _filled(result: CLArray, value: Any) -> CLArray:
    fill(result._node, value)
    return result


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Selector | None = None
) -> CLArray:
    """An array of zeros."""
    return _filled(empty(shape, dtype, order, device=device), 0)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Selector | None = None
) -> CLArray:
    """An array of ones."""
    return _filled(empty(shape, dtype, order, device=device), 1)


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: Selector | None = None,
) -> CLArray:
    """An array of one value, or of an array broadcast to the shape."""
    place = common_device([fill_value]) if device is None else cl.device(device)
    if not isinstance(fill_value, int | float | complex | np.generic):
        fill_value = asarray(fill_value, dtype, device=place)
        dtype = fill_value.dtype
    elif dtype is None:
        dtype = fitted(np.asarray(fill_value).dtype, place)
    result = empty(shape, dtype, order, device=place)
    result[...] = fill_value
    return result


def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: Selector | None = None,
) -> CLArray:
    """An uninitialised array with the shape, dtype and device of another."""
    if not isinstance(x, CLArray | np.ndarray):
        x = asarray(x, device=device)
    is_ours = isinstance(x, CLArray)
    return empty(
        x.shape if shape is None else shape,
        x.dtype if dtype is None else dtype,
        memory_order(order, x),
        device=x.device if device is None and is_ours else device,
    )


def zeros_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: Selector | None = None,
) -> CLArray:
    """Zeros with the shape, dtype and device of another array."""
    return _filled(empty_like(x, dtype, order, shape=shape, device=device), 0)


def ones_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: Selector | None = None,
) -> CLArray:
    """Ones with the shape, dtype and device of another array."""
    return _filled(empty_like(x, dtype, order, shape=shape, device=device), 1)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: Selector | None = None,
) -> CLArray:
    """One value with the shape, dtype and device of another array."""
    result = empty_like(x, dtype, order, shape=shape, device=device)
    result[...] = fill_value
    return result
