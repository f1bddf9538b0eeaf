"""Moving values between the host and a device."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar, copy_context
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import cl_core as cl
from cl_array._array import upcalls
from cl_array._array.clarray import CLArray
from cl_array._array.usages import VALUE
from cl_array._base.exact import NUMBERS
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node, copied
from cl_core.extend import HOST, export_host, read

_strict = ContextVar("strict_transfers", default=False)

_collecting = ContextVar("collecting_host_data", default=False)


class _HoldsDeviceArrays(Exception):
    """Tells `host_data` that NumPy met a CLArray inside a sequence."""


@contextlib.contextmanager
def strict_transfers() -> Iterator[None]:
    """Within this block, in this thread or task, an implicit download such as `np.asarray(a)` is a TypeError.

    `a.get()`, `float(a)` and printing still work.
    """
    token = _strict.set(True)
    try:
        yield
    finally:
        _strict.reset(token)


def host_data(data: Any, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any] | None:
    """Data as a NumPy array, or None if it is a sequence that contains CLArrays."""
    if not isinstance(data, list | tuple):
        return np.asarray(data, dtype, copy=copy)
    # Set the flag in a copy of the context, so that an interrupt cannot leave it set.
    context = copy_context()
    context.run(_collecting.set, True)
    try:
        return context.run(np.asarray, data, dtype, copy=copy)
    except _HoldsDeviceArrays:
        return None


def download(array: CLArray) -> NDArray[Any]:
    """An array's values as a new NumPy array."""
    host, usage = array._host, array._usage
    if usage.queue is HOST:
        return np.array(host, order="C")
    node = array._made or array._node
    values = _downloaded(node)
    is_number = (
        array._is_scalar and type(number := values[()]) in NUMBERS and upcalls.direct.serves(node.device)
    )
    if is_number and not (node.view and node.view.allocation.exported):
        # A scalar does not change, so the host keeps it for its next use.
        array._made, array._base, array._host, array._usage = None, None, number, VALUE
    return values


def _downloaded(node: Node) -> NDArray[Any]:
    while node.view is None:
        # A pending copy, such as `a[0]`, is read straight from its original.
        with schedule.lock:
            original = copied(node)
        if original is None:
            break
        values = read(original.view)  # type: ignore[arg-type]
        # If another thread wrote the original meanwhile, it materialised the copy first. Read that.
        with schedule.lock:
            if copied(node) is original:
                return values
    return read(schedule.view_of(node))


def _warn_of_sparse_product(caller: FrameType | None) -> None:
    """SciPy's sparse `@` converts any other array with `asanyarray`, so only its frame gives it away."""
    if caller is None or caller.f_code.co_name != "_matmul_dispatch":
        return
    level = 4
    while caller is not None and caller.f_globals.get("__name__", "").startswith("scipy.sparse"):
        caller, level = caller.f_back, level + 1
    message = (
        "SciPy downloads this CLArray to multiply it on the host; convert the matrix once with "
        "cl_array.sparse.csr_array(), or pass the array's get()"
    )
    warnings.warn(message, upcalls.namespace.PerformanceWarning, level)


def download_implicitly(array: CLArray, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    """What `np.asarray(array, dtype, copy=copy)` gives."""
    if _collecting.get():
        raise _HoldsDeviceArrays
    if _strict.get():
        raise TypeError(
            f"a CLArray of shape {array.shape} would be downloaded implicitly, which strict_transfers() "
            "forbids; call .get() where you mean to download"
        )
    _warn_of_sparse_product(sys._getframe(1).f_back)
    host = export_host(array.__cl_view__()) if copy is False else download(array)
    return np.asarray(host, dtype, copy=False if copy is False else None)


def evaluate(*arrays: CLArray) -> None:
    """Start computing some arrays now, without waiting. Those with steps in common share a kernel."""
    for array in arrays:
        if not isinstance(array, CLArray):
            raise TypeError(f"evaluate() takes CLArrays, not {type(array).__name__}")
    nodes = [(array if array._base is None else array._base)._made for array in arrays]
    schedule.materialise_all([node for node in nodes if node and node.view is None])


def synchronize() -> None:
    """Compute every array that is still referenced, wait for this thread's work, and raise its errors."""
    cl.synchronize()


def downloaded(value: Any) -> Any:
    """The values of a CLArray as a NumPy array, or anything else as it is."""
    return download(value) if isinstance(value, CLArray) else value
