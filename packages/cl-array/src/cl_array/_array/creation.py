"""Making arrays: from data, filled with one value, or as copies."""

from __future__ import annotations

import itertools
import math
import sys
import traceback
import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import cl_core as cl
from cl_array._array import direct, direct_scalars, upcalls
from cl_array._array.arguments import ArrayLike, ShapeLike, as_shape, check_cast, check_numbers, common_device
from cl_array._array.clarray import CLArray
from cl_array._array.pending import derive
from cl_array._array.scalars import as_result_if
from cl_array._array.transfer import host_data
from cl_array._base import exact, tuning
from cl_array._base.dtypes import DType, checked_dtype, fitted
from cl_array._base.language import require_compiler
from cl_array._base.layout import Shape, new_view, restrided
from cl_array._base.order import Order, fortran, iteration_order, order_letter, order_like, strides_in
from cl_array._base.tuning import LARGE
from cl_array._lazy import schedule
from cl_array._lazy.launch import compute, fill
from cl_array._planning.expression import conversion
from cl_core import extend
from cl_core.extend import Selector

_Layout = tuple[Shape, DType, cl.Device, Order]
"""The arguments of `allocate`."""


def allocate(
    shape: Shape, dtype: DType, device: cl.Device, order: Order = None, access: str = "rw"
) -> CLArray:
    """An uninitialised array, from arguments that are already checked."""
    view = new_view(shape, dtype, device, access)
    if view.allocation.nbytes >= LARGE:
        schedule.release_dropped()
    if order is not None:
        view = restrided(view, shape, strides_in(order, shape, dtype.itemsize))
    return CLArray(view)


def asarray(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: Selector | None = None,
    copy: bool | None = None,
    access: str | None = None,
) -> CLArray:
    """Data as a CLArray. A CLArray that already matches the arguments is returned as it is.

    Host data is copied, unless `copy=False`, which shares its memory or raises ValueError. A pyopencl array
    or a `cl_core.Buffer` shares its memory. `access` ("r", "w" or "rw") says what kernels may do with it.
    """
    if not isinstance(a, CLArray):
        view = extend.view_of(a)
        if view is None:
            return _from_host(a, dtype, order, device, copy, access or "rw")
        checked_dtype(view.dtype, view.allocation.device)
        a = CLArray(view)
    array: CLArray = a
    place = array.device if device is None else cl.device(device)
    if dtype is None and place is array.device:
        wanted = array.dtype
    else:
        wanted = checked_dtype(array.dtype if dtype is None else dtype, place)
    letter = "K" if order is None else order_letter(order, "K")
    stays = place is array.device and (access is None or access == array.__cl_view__().allocation.access)
    if stays and wanted == array.dtype and not copy and (letter in "AK" or array.flags[letter]):
        # As in NumPy, an array made from a scalar does not share its memory.
        return _converted(array, wanted) if array._is_scalar and copy is None else array
    if copy is False:
        raise ValueError("unable to avoid a copy, since the dtype, order, device or access differs")
    layout = order_like(array, letter)
    if wanted != array.dtype:
        if place is not array.device or fitted(array.dtype, place) != array.dtype:
            return upload(array.get(), wanted, place, layout, access or "rw")
        array = _converted(array, wanted)
        if stays and (letter == "K" or layout == order_like(array)):
            return array
    return _duplicate(array, place, layout, access or "rw")


def _from_host(
    data: Any,
    dtype: DTypeLike | None,
    order: str | None,
    device: Selector | None,
    copy: bool | None,
    access: str,
) -> CLArray:
    is_plain = order is None and device is None and copy is not False and access == "rw"
    is_plain &= type(data) in (list, tuple)
    starts_with_array = is_plain and len(data) > 0 and type(data[0]) is CLArray
    if starts_with_array and (result := _from_scalars(data, dtype)) is not None:
        return result
    place = cl.device(device)
    if dtype is not None and isinstance(data, np.ndarray) and not data.dtype.isnative and data.dtype == dtype:
        dtype = _native(data.dtype)
    wanted = None if dtype is None else checked_dtype(dtype, place)
    if type(data) is not np.ndarray and isinstance(data, np.ndarray) and hasattr(data, "mask"):
        raise TypeError("a CLArray has no mask; upload the data and the mask of a masked array separately")
    host = host_data(data, wanted, False if copy is False else None)
    if host is None:
        if is_plain and not starts_with_array and (result := _from_scalars(data, dtype)) is not None:
            return result
        place = common_device(_leaves(data)) if device is None else place
        joined = upcalls.joining.stack([asarray(part, dtype, device=place) for part in data])
        return asarray(joined, order="F" if order_letter(order, "K") == "F" else "C", access=access)
    if wanted is None:
        own = _native(host.dtype)
        is_typed = isinstance(data, np.ndarray | np.generic) and not isinstance(data, float | complex)
        wanted = checked_dtype(own if is_typed else fitted(own, place), place)
    if copy is False:
        if wanted != host.dtype:
            raise ValueError(f"unable to avoid a copy, since {host.dtype} must become {wanted}")
        return asarray(CLArray(extend.share(place, host.view(wanted), access)), order=order, copy=False)
    if is_plain and host.dtype == wanted and host.flags.c_contiguous:
        return from_result(host, place)
    letter = order_letter(order, "K")
    # NumPy's iterator ignores broadcast axes, whose zero strides would distort the order.
    is_kept = letter == "K" and not host.flags.c_contiguous
    layout = iteration_order((host.shape, host.strides)) if is_kept else order_like(host, letter)
    return upload(host, wanted, place, layout, access)


def _native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _from_scalars(data: Any, dtype: DTypeLike | None) -> CLArray | None:
    found = direct_scalars.from_scalars(data)
    if found is None or found[0].dtype.kind == "O" or (dtype is not None and found[0].dtype != dtype):
        return None
    host, device = found
    is_small = direct.takes(host.size, host.dtype, device)
    return direct.value_array(host, device) if is_small else from_result(host, device)


def from_result(host: NDArray[Any], device: cl.Device) -> CLArray:
    """An array in C order for a result of NumPy's, whose dtype the device has."""
    small = direct.adopted(host, device)
    return upload(host, host.dtype, device) if small is None else small


def _leaves(data: Any) -> list[Any]:
    return [leaf for part in data for leaf in _leaves(part)] if isinstance(data, list | tuple) else [data]


def upload(
    host: NDArray[Any], dtype: DType, device: cl.Device, order: Order = None, access: str = "rw"
) -> CLArray:
    """Copy a NumPy array to a device. The dtype must be checked already."""
    result = allocate(host.shape, dtype, device, order, access)
    if order is None:
        extend.write(result.__cl_view__(), host)
    else:
        extend.write(result.transpose(order).__cl_view__(), host.transpose(order))
    return result


def _duplicate(array: CLArray, device: cl.Device, order: Order, access: str) -> CLArray:
    is_plain = device is array.device and access == "rw" and order == order_like(array)
    if is_plain and (direct.readable(array) is not None or array._node.view is None):
        return _converted(array, array.dtype)
    result = allocate(array.shape, array.dtype, device, order, access)
    is_computable = device is array.device and fitted(array.dtype, device) == array.dtype
    if not is_computable or access != "rw" or array.__cl_view__().allocation.access != "rw":
        extend.copy(result.__cl_view__(), array.__cl_view__())
    elif array.size:
        compute(array._node, result._node)
    return result


def duplicate_here(array: CLArray, letter: str) -> CLArray:
    """A copy on the same device, in the memory order that a letter names."""
    return _duplicate(array, array._device, order_like(array, letter), "rw")


def in_order(result: CLArray, order: Order) -> CLArray:
    """A result in a given memory order. It is copied only if its order differs."""
    if result.ndim < 2 or (result if order is None else result.transpose(order)).flags.c_contiguous:
        return result
    return _duplicate(result, result.device, order, "rw")


def check_conversion(source: DType, target: DType) -> None:
    """Refuse a cast to or from records, and warn as NumPy does of one from complex to real."""
    if source.names is not None or target.names is not None:
        raise TypeError(f"cannot convert {source} to {target}")
    require_compiler()
    if source.kind == "c" and target.kind not in "bc":
        message = "Casting complex values to real discards the imaginary part"
        callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
        ours = sum(1 for _ in itertools.takewhile(lambda name: name.startswith("cl_array."), callers))
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=ours + 1)


def _converted(array: CLArray, dtype: DType) -> CLArray:
    """A cast or copy that keeps the memory order and is not marked as a scalar."""
    if dtype != array.dtype:
        if array.dtype.names is not None or dtype.names is not None:
            records = allocate(array.shape, dtype, array.device, order_like(array))
            records[...] = array
            return records
        check_conversion(array.dtype, dtype)
    values = direct.readable(array) if dtype in exact.DTYPES else None
    result = None if values is None else direct.attempt(exact.cast, array.device, values, dtype)
    if result is None:
        result = derive(array, conversion(array.dtype, dtype))
    result._is_scalar = False
    return result


def array(
    object: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = None,
    subok: bool = False,
    ndmin: int = 0,
    device: Selector | None = None,
) -> CLArray:
    """Like `asarray`, but a copy by default, and with at least `ndmin` axes."""
    result = asarray(object, dtype, order, device=device, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def astype(
    x: ArrayLike,
    /,
    dtype: DTypeLike,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    *,
    copy: bool = True,
    device: Selector | None = None,
) -> CLArray:
    """The values in another dtype. With `copy=False`, an array that has the dtype is returned as it is."""
    array = as_array(x)
    if order == "K" and casting == "unsafe" and device is None and dtype is not None:
        own, wanted = array.dtype, checked_dtype(dtype, array._device)
        if wanted != own and own in exact.DTYPES and fitted(own, array._device) is own:
            return as_result_if(array, _converted(array, wanted))
    if casting != "unsafe":
        check_cast(array.dtype, dtype, casting)
    dtype = float if dtype is None else dtype
    stays = device is None or cl.device(device) is array.device
    if array._is_scalar and stays and not copy and dtype == array.dtype:
        return array
    return as_result_if(array, asarray(array, dtype, order, device=device, copy=True if copy else None))


def copy(a: ArrayLike, order: str = "K", subok: bool = False) -> CLArray:
    """A copy of an array."""
    return asarray(a, order=order, copy=True)


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike | None = None) -> CLArray:
    """The array in C order with at least one axis, copied only if need be."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: ArrayLike, dtype: DTypeLike | None = None) -> CLArray:
    """The array in Fortran order with at least one axis, copied only if need be."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def _layout(shape: ShapeLike, dtype: DTypeLike | None, order: str, device: Selector | None) -> _Layout:
    place, extents = cl.device(device), as_shape(shape)
    is_fortran = order != "C" and order_letter(order, "C", "CF") == "F"
    return extents, checked_dtype(dtype, place), place, fortran(len(extents)) if is_fortran else None


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Selector | None = None
) -> CLArray:
    """An uninitialised array."""
    return _unfilled(_layout(shape, dtype, order, device))


def _unfilled(layout: _Layout, is_for_host: bool = False) -> CLArray:
    shape, dtype, device, order = layout
    size = math.prod(shape)
    # A longer array may well be for a kernel to write, and would then be moved for nothing.
    is_for_host |= size <= tuning.EMPTY_VALUE_UP_TO
    if order is None and is_for_host and direct.takes(size, dtype, device):
        return direct.value_array(np.zeros(shape, dtype), device)
    return allocate(*layout)


def _filled(layout: _Layout, value: int) -> CLArray:
    shape, dtype, device, order = layout
    if order is None and direct.takes(math.prod(shape), dtype, device):
        return direct.value_array(np.ones(shape, dtype) if value else np.zeros(shape, dtype), device)
    result = allocate(*layout)
    fill(result.__cl_view__(), result.size, value)
    return result


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Selector | None = None
) -> CLArray:
    """An array of zeros."""
    return _filled(_layout(shape, dtype, order, device), 0)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Selector | None = None
) -> CLArray:
    """An array of ones."""
    return _filled(_layout(shape, dtype, order, device), 1)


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


def _layout_like(
    x: ArrayLike, dtype: DTypeLike | None, order: str, shape: ShapeLike | None, device: Selector | None
) -> _Layout:
    if not isinstance(x, CLArray | np.ndarray):
        x = asarray(x, device=device)
    place = x.device if device is None and isinstance(x, CLArray) else cl.device(device)
    extents = x.shape if shape is None else as_shape(shape)
    layout = order_like(x, order_letter(order, "K"), len(extents))
    return extents, checked_dtype(_native(x.dtype) if dtype is None else dtype, place), place, layout


def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Selector | None = None,
) -> CLArray:
    """An uninitialised array with the shape, dtype and device of another."""
    is_for_host = type(x) is CLArray and x._usage.queue is extend.HOST
    return _unfilled(_layout_like(x, dtype, order, shape, device), is_for_host)


def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Selector | None = None,
) -> CLArray:
    """Zeros with the shape, dtype and device of another array."""
    return _filled(_layout_like(a, dtype, order, shape, device), 0)


def ones_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Selector | None = None,
) -> CLArray:
    """Ones with the shape, dtype and device of another array."""
    return _filled(_layout_like(a, dtype, order, shape, device), 1)


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Selector | None = None,
) -> CLArray:
    """One value with the shape, dtype and device of another array."""
    result = empty_like(a, dtype, order, shape=shape, device=device)
    result[...] = fill_value
    return result


def as_array(value: ArrayLike) -> CLArray:
    """The argument if it is a CLArray, or else a new array on the current device."""
    return value if isinstance(value, CLArray) else asarray(value)


def as_arrays(*values: ArrayLike) -> tuple[CLArray, ...]:
    """Some values as CLArrays of one device. Host data goes to the device of the others."""
    device = common_device(values)
    return tuple(value if isinstance(value, CLArray) else asarray(value, device=device) for value in values)


def as_numbers(value: ArrayLike, name: str) -> CLArray:
    """The argument of the function `name`, which computes on numbers, as an array."""
    require_compiler()
    array = as_array(value)
    if array.dtype.names is not None:
        check_numbers(name, array)
    return array
