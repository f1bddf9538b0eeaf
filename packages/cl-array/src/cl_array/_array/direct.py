"""The direct path: NumPy works on small arrays, where a launch would cost far more.

An array's `_host` is NumPy's form of it, and `_usage` says whether that may be used now. It is one of:

- unseen: `_host` is None, or describes a view of a pending array; see `pending_views`.
- a value: the result of a direct operation, in NumPy's own memory, with no node. Before a kernel uses it,
  `_settle` moves it to the device's memory.
- a view of a value. Once the value has moved, the view follows at its next use.
- a twin: NumPy's view of the device's memory, or of cl-core's mirror of it, which may be used under a claim.
  A slice of a twin gets its node only when something asks for that.

Every function here and in `direct_indexing` returns None or False if the device must do the work, and then
has changed no element. That includes all mistakes, so that their exceptions do not depend on the path.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array import pending_views
from cl_array._array.clarray import CLArray
from cl_array._array.usages import UNSEEN, VALUE, OwnUsage, is_lent, lend
from cl_array._base import tuning
from cl_array._base.dtypes import DType
from cl_array._base.errstate import DEFAULT, IGNORING, is_acting, quiet, settings
from cl_array._base.exact import DTYPES, IF_ROUNDED, MISTAKES, NUMBERS, matches_numpy, typed
from cl_array._base.layout import broadcast
from cl_array._base.order import order_of_copy, strides_in
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, alias, stored
from cl_core import extend
from cl_core.extend import HOST, Allocation, View, claim, host_twin, is_claimable, is_worth_waiting, usage_of

_new = object.__new__


def serves(device: cl.Device) -> bool:
    """Whether a device has the direct path."""
    return tuning.DIRECT_UP_TO > 0 and matches_numpy(device)


def takes(size: int, dtype: DType, device: cl.Device) -> bool:
    """Whether a new array should start as a value."""
    return size > 0 and tuning.is_small(size, device) and dtype in DTYPES and matches_numpy(device)


def value_array(values: Any, device: cl.Device) -> CLArray:
    """An array for a new NumPy array that nothing else refers to, or a scalar for NumPy's."""
    array = _new(CLArray)
    array._host, array._usage, array._device = values, VALUE, device
    array._made = array._base = None
    array._is_scalar = type(values) is not np.ndarray
    return array


def adopted(values: Any, device: cl.Device) -> CLArray | None:
    """A value with a copy of a small NumPy array in C order, if the direct path has a use for it."""
    return (
        value_array(np.array(values, order="C"), device) if takes(values.size, values.dtype, device) else None
    )


def _with_twin(view: View) -> tuple[Any, Any]:
    """The `_host` and `_usage` for a view: its twin if its memory is claimed."""
    usage = usage_of(view.allocation)
    return (host_twin(view), usage) if usage.queue is HOST and view.dtype in DTYPES else (None, UNSEEN)


def _settle(array: CLArray) -> None:
    """Move a value to the device's memory."""
    with schedule.lock:
        if array._made is not None:
            return
        values = array._host
        shape, dtype = values.shape, values.dtype
        order = order_of_copy(shape, values.strides, dtype.itemsize) if len(shape) > 1 else None
        strides = strides_in(order, shape, dtype.itemsize)
        view = View(Allocation(array._device, values.nbytes), 0, shape, strides, dtype)
        node = stored(view)
        node.owner = weakref.ref(array)
        claim(view.allocation, True)
        host, usage = _with_twin(view)
        if host is None:
            extend.write(view, values)
        else:
            usage.is_dirty = True
            host[...] = values
        # No call comes between these stores, so no thread or interrupt sees only some of them.
        old: Any = array._usage
        array._made, array._host, array._usage = node, host, usage
        if old.origin is not None:
            old.queue = None


def _follow(array: Any) -> None:
    """Move a view of a value to the device's memory, after the value. Hold the graph's lock."""
    base, part = array._base, array._host
    _settle(base)
    shift = part.ctypes.data - array._usage.origin.ctypes.data if part.size else 0
    allocation = (base._made.root or base._made).view.allocation
    view = View(allocation, shift, part.shape, part.strides, part.dtype)
    node, (host, usage) = base._alias_node(view), _with_twin(view)
    array._made, array._host, array._usage = node, host, usage


def node_of(array: CLArray) -> Node:
    """Give a value, a slice of a twin or a view of a pending array its node."""
    with schedule.lock:
        if (node := array._made) is not None:
            return node
        base: Any = array._base
        if base is None:
            _settle(array)
        elif array._usage is UNSEEN:
            pending_views.make_ordinary(array)
        elif type(array._usage) is OwnUsage:
            _follow(array)
        else:
            view = extend.view_of_twin(base._made.view.allocation, array._host)
            array._made = alias(base._made, view, array._host.size)
    assert array._made is not None
    return array._made


def claimed(array: CLArray, write: bool) -> Any:
    """NumPy's form of an array of any size, if it can be read, or written, now.

    A pending array is materialised, if its result is worth waiting for.
    """
    node, host, usage = array._made, array._host, array._usage
    if usage.queue is HOST and not (write and usage.readers):
        return host
    if (node or host).dtype not in DTYPES or not serves(array._device):
        return None
    if node is None and type(usage) is not OwnUsage:
        node = array._base._made  # type: ignore[union-attr]
    elif (node is None or node.view is None) and not (is_lent(usage) or is_worth_waiting(array._device)):
        return None
    view = schedule.view_of(node or array._node)
    if not claim(view.allocation, write):
        return None
    if array._usage is UNSEEN:
        twin = host_twin(view), usage_of(view.allocation)
        if array._usage is UNSEEN:  # Another thread may have read a scalar meanwhile, which made it a value.
            array._host, array._usage = twin
    return array._host


def readable(array: CLArray, is_needed: bool = False) -> Any:
    """NumPy's form of a small array, if its elements can be read now.

    `is_needed` says that the kernels' path would materialise the array too.
    """
    host, usage = array._host, array._usage
    if usage.queue is HOST:
        return host if host.size <= tuning.DIRECT_UP_TO else None
    node = array._made
    if not tuning.is_small((node or host).size, array._device):
        return None
    if node is None:
        if usage is UNSEEN and not is_needed:
            return None
    elif node.view is not None:
        if not is_claimable(usage_of(node.view.allocation)):
            return None
    elif not (is_needed or node.consumers or not node.shape):
        return None  # Its first use may as well join its kernel.
    return claimed(array, False)


def assigned(array: CLArray, key: Any, values: Any) -> bool:
    """Assign to NumPy's form of an array, if that can be claimed."""
    if (host := claimed(array, True)) is None:
        return False
    usage = array._usage
    with usage.lock:
        if array._host is not host or usage.queue is not HOST:
            return False
        usage.is_dirty = True
        try:
            host[key] = values
        except MISTAKES:
            return False
    return True


def _vector(numbers: Sequence[Any]) -> Any:
    """NumPy's array of a short sequence of plain numbers, or else None."""
    is_plain = 0 < len(numbers) <= tuning.DIRECT_UP_TO and NUMBERS.issuperset(map(type, numbers))
    return np.array(numbers) if is_plain else None


def _operands(operands: Sequence[Any]) -> tuple[list[Any], cl.Device] | None:
    """NumPy's forms of some operands that broadcast to a small shape, and the device of their arrays."""
    device = None
    shape: Any = ()
    given = []
    for operand in operands:
        kind = type(operand)
        if kind in (tuple, list) and (operand := _vector(operand)) is not None:
            kind = np.ndarray
        given.append(operand)
        if kind is CLArray:
            if device is not operand._device and (device or not serves(operand._device)):
                return None
            device, own = operand._device, (operand._made or operand._host).shape
        elif kind is np.ndarray and operand.dtype in DTYPES:
            own = operand.shape
        elif kind in NUMBERS:
            continue
        else:
            return None
        if own != shape and (shape := broadcast(shape, own) if shape else own) is None:
            return None
    if device is None or not tuning.is_small(math.prod(shape), device):
        return None
    found = []
    for operand in given:
        if type(operand) is CLArray and (operand := readable(operand)) is None:
            return None
        found.append(operand)
    return found, device


def attempt(function: Callable[..., Any], device: cl.Device, *arguments: Any) -> CLArray | None:
    """The array for what a function returns, unless that is None."""
    try:
        if settings() is DEFAULT:
            result = IGNORING.copy().run(function, *arguments)
        # A function that declines must not have reported an error, since the kernels' path will.
        elif is_acting() and IGNORING.copy().run(function, *arguments) is None:
            return None
        else:
            result = quiet().run(function, *arguments)
    except MISTAKES:
        return None
    return None if result is None else value_array(result, device)


def _ready(operands: Sequence[Any]) -> tuple[list[Any], cl.Device] | None:
    """The usual case of `_operands`: numbers, and small arrays of one shape that the host has."""
    device = shape = None
    found = []
    for operand in operands:
        if type(operand) is CLArray:
            if operand._usage.queue is not HOST or (device or operand._device) is not operand._device:
                return None
            device, operand = operand._device, operand._host
            if type(operand) is np.ndarray:
                if operand.size > tuning.DIRECT_UP_TO or (shape or operand.shape) != operand.shape:
                    return None
                shape = operand.shape
        elif type(operand) not in NUMBERS:
            return None
        found.append(operand)
    return None if device is None or not tuning.DIRECT_UP_TO else (found, device)


def apply(function: Callable[..., Any], *operands: Any) -> CLArray | None:
    """The result of an element-wise function of `exact`."""
    if len(operands) == 1 and type(array := operands[0]) is CLArray:
        values = readable(array)
        found = None if values is None else ([values], array._device)
    else:
        found = _ready(operands) or _operands(operands)
    if found is None:
        return None
    if "correctly_rounded_divide_sqrt" in found[1].features:
        function = IF_ROUNDED.get(function, function)
    return attempt(function, found[1], *typed(found[0]))


def rearrange(function: Callable[..., Any], arrays: Sequence[CLArray], *options: Any) -> CLArray | None:
    """The result of a NumPy function that only copies the elements of some arrays of one dtype."""
    first = arrays[0]
    if not serves(first._device) or not tuning.is_small(sum([array.size for array in arrays]), first._device):
        return None
    found = []
    for array in arrays:
        if array._device is not first._device or array.dtype != first.dtype:
            return None
        if (values := readable(array)) is None:
            return None
        found.append(values)
    return attempt(function, first._device, found, *options)


def viewed(array: CLArray, function: Callable[..., Any], *options: Any) -> CLArray | None:
    """The view that a function gives of an array's NumPy form, if it has one."""
    host, usage = array._host, array._usage
    if (
        usage.queue is not HOST
        or array._is_scalar
        or (usage is VALUE and (usage := lend(array, host)) is VALUE)
    ):
        return None
    return view_array(array, function(host, *options), usage)


def reshaped(array: CLArray, shape: Any) -> CLArray | None:
    """A view of a small contiguous array in another shape of the same size."""
    host = array._host
    if type(host) is np.ndarray and 0 < host.size <= tuning.DIRECT_UP_TO and host.flags.c_contiguous:
        return viewed(array, np.ndarray.reshape, shape)
    return None


def view_array(array: CLArray, part: Any, usage: Any) -> CLArray:
    """The array for a NumPy view of an array's twin or value."""
    view = _new(CLArray)
    view._host, view._usage, view._device = part, usage, array._device
    view._base = array if array._base is None else array._base
    view._made, view._is_scalar = None, False
    return view
