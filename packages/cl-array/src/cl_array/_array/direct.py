"""The direct path: NumPy works on small arrays of a CPU device, where a launch would cost far more.

An array's `_host` is NumPy's form of it, and `_usage` says whether that may be used now. It is one of:

- unseen: `_host` is None, or describes a view of a pending array; see `pending_views`.
- a value: the result of a direct operation, in NumPy's own memory, with no node. Its bytes never change.
  Before a write or a kernel, `_settle` moves it to the device's memory.
- a view of a value, which can only be read. Once the value has moved, the view follows at its next use.
- a twin: NumPy's view of the device's memory, which may be used under a claim. A slice of a twin gets its
  node only when something asks for that.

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
from cl_array._array.clarray import CLArray, lend
from cl_array._array.operators import COMPLEX, UNSEEN, VALUE, Lent
from cl_array._base import tuning
from cl_array._base.errstate import quiet
from cl_array._base.exact import DTYPES, MISTAKES, NUMBERS, matches_numpy
from cl_array._base.layout import broadcast, restrided
from cl_array._base.order import order_of_copy, strides_in
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, stored
from cl_core import extend
from cl_core.extend import HOST, Allocation, View, claim, host_twin

_new = object.__new__


def serves(device: cl.Device) -> bool:
    """Whether a device has the direct path."""
    return tuning.DIRECT_UP_TO > 0 and matches_numpy(device)


def value_array(values: Any, device: cl.Device) -> CLArray:
    """An array for a new NumPy array that nothing else refers to, or a scalar for NumPy's."""
    array = _new(CLArray)
    array._host, array._usage, array._device = values, VALUE, device
    array._made = array._base = None
    array._is_scalar = type(values) is not np.ndarray
    return array


def adopted(values: Any, device: cl.Device) -> CLArray | None:
    """A value with a copy of a small NumPy array in C order, if the direct path has a use for it."""
    is_small = 0 < values.size <= tuning.DIRECT_UP_TO and values.dtype in DTYPES and matches_numpy(device)
    return value_array(np.array(values, order="C"), device) if is_small else None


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
        host, usage = (host_twin(view) if dtype in DTYPES else None) or (None, UNSEEN)
        if host is not None and claim(usage, True):
            host[...] = values
        else:
            extend.write(view, values)
        # No call comes between these stores, so no thread or interrupt sees only some of them.
        old, array._made, array._host, array._usage = array._usage, node, host, usage
        if old is not VALUE and old is not COMPLEX:
            old.queue = None


def _follow(array: Any) -> None:
    """Move a view of a value to the device's memory, after the value. Hold the graph's lock."""
    base, part = array._base, array._host
    _settle(base)
    shift = part.ctypes.data - array._usage.origin.ctypes.data if part.size else 0
    view = restrided((base._made.root or base._made).view, part.shape, part.strides, shift)
    node, (host, usage) = base._alias_node(view), host_twin(view) or (None, UNSEEN)
    array._made, array._host, array._usage = node, host, usage


def node_of(array: CLArray) -> Node:
    """Give a value, a slice of a twin or a view of a pending array its node."""
    with schedule.lock:
        if (node := array._made) is not None:
            return node
        if array._base is None:
            _settle(array)
        elif array._usage is UNSEEN:
            pending_views.make_ordinary(array)
        elif type(array._usage) is Lent:
            _follow(array)
        else:
            base: Any = array._base
            array._made = base._alias_node(extend.view_of_twin(base._made.view.allocation, array._host))
    assert array._made is not None
    return array._made


def twin_of(array: CLArray) -> Any:
    """NumPy's view of an array's device memory, if it can have one. A pending array is materialised."""
    if array._usage is VALUE or type(array._usage) is Lent:
        node_of(array)
    if array._usage is UNSEEN:
        node = array._node
        if serves(node.device) and node.dtype in DTYPES and (found := host_twin(schedule.view_of(node))):
            array._host, array._usage = found
    return array._host


def _is_worth_computing(node: Node, is_needed: bool) -> bool:
    """Whether to launch a small pending operand now. Its first use may as well join its kernel."""
    return (is_needed or bool(node.consumers) or not node.shape) and extend.is_nearly_idle(node.device)


def readable(array: CLArray, is_needed: bool = False) -> Any:
    """NumPy's form of a small array, if its elements can be read now.

    `is_needed` says that the kernels' path would materialise the array too.
    """
    host, usage = array._host, array._usage
    if usage.queue is HOST:
        return host if host.size <= tuning.DIRECT_UP_TO else None
    if usage is UNSEEN or usage is COMPLEX or type(usage) is Lent:
        form = array._made or array._host
        if form.size > tuning.DIRECT_UP_TO or not serves(array._device) or form.dtype not in DTYPES:
            return None
        node = array._node
        if (node.view is None and not _is_worth_computing(node, is_needed)) or twin_of(array) is None:
            return None
        host, usage = array._host, array._usage
    return host if host.size <= tuning.DIRECT_UP_TO and (usage.queue is HOST or claim(usage, False)) else None


def would_start_at_once(operands: Sequence[Any], device: cl.Device) -> bool:
    """Whether a kernel on some traced operands has nothing to wait for."""
    if not (serves(device) and extend.is_nearly_idle(device)):
        return False
    views = [each.view if type(each) is Node else each for each in operands if type(each) in (Node, View)]
    twins = [None if view is None else host_twin(view) for view in views]
    return all(twin is not None and claim(twin[1], False) and twin[1].queue is HOST for twin in twins)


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
    if device is None or math.prod(shape) > tuning.DIRECT_UP_TO:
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
        result = quiet().run(function, *arguments)
    except MISTAKES:
        return None
    return None if result is None else value_array(result, device)


def apply(function: Callable[..., Any], *operands: Any) -> CLArray | None:
    """The result of an element-wise function of `exact`."""
    if len(operands) == 1 and type(array := operands[0]) is CLArray:
        values = readable(array)
        return None if values is None else attempt(function, array._device, values)
    found = _operands(operands)
    return None if found is None else attempt(function, found[1], *found[0])


def rearrange(function: Callable[..., Any], arrays: Sequence[CLArray], *options: Any) -> CLArray | None:
    """The result of a NumPy function that only copies the elements of some arrays of one dtype."""
    first = arrays[0]
    if not serves(first._device) or sum([array.size for array in arrays]) > tuning.DIRECT_UP_TO:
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
    if usage is UNSEEN or array._is_scalar or (usage is VALUE and (usage := lend(array, host)) is VALUE):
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
