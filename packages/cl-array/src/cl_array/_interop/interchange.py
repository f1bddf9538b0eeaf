"""Working with other libraries: NumPy's dispatch, DLPack and pyopencl."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import cl_core as cl
from cl_array._array import upcalls
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._base.dtypes import UnsupportedDType
from cl_array._interop import special
from cl_core.extend import Selector, export_host, export_raw

if TYPE_CHECKING:
    import pyopencl.array

_DLPACK_HOST = (1, 0)

_DLPACK_OPENCL = 4

# Libraries such as matplotlib pass these text or objects beside arrays. NumPy then does the work.
_OF_ANY_DTYPE = (np.broadcast_arrays, np.where, np.select, np.append, np.column_stack, np.hstack, np.vstack)


def _counterpart(module: str, name: str) -> Callable[..., Any]:
    """The function of cl_array that has the name of one of NumPy's; a TypeError if there is none."""
    package, _, section = module.partition(".")
    namespace: Any = upcalls.namespace
    namespace = getattr(namespace, section) if section in ("linalg", "fft") else namespace
    known = package == "numpy" and "scimath" not in section and name in getattr(namespace, "__all__", ())
    if not known:
        raise TypeError(f"{module}.{name} is not implemented for CLArray; call it on the array's get()")
    function: Callable[..., Any] = getattr(namespace, name)
    return function


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Do on the device what a NumPy ufunc was asked to do."""
    name = ufunc.__name__
    is_numpys = getattr(np, name, None) is ufunc
    if not is_numpys and special.original(name) is ufunc:
        return special.call(ufunc, method, inputs, options)
    function = _counterpart("numpy" if is_numpys else "ufunc", name)
    if method == "__call__" and ufunc.signature is not None:
        out = options.pop("out", None)
        return deliver(function(*inputs, **options), out, options.get("casting", "same_kind"))
    if not hasattr(function, method):
        raise TypeError(f"numpy.{name}.{method} is not implemented for CLArray")
    return getattr(function, method)(*inputs, **options)


def call_function(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Do on the device what a NumPy function was asked to do."""
    try:
        return _counterpart(function.__module__, function.__name__)(*arguments, **options)
    except UnsupportedDType:
        if function not in _OF_ANY_DTYPE or options.get("out") is not None:
            raise
    return function(*map(_as_numpy, arguments), **{name: _as_numpy(each) for name, each in options.items()})


def _as_numpy(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_numpy(each) for each in value]
    return np.asarray(value) if isinstance(value, CLArray) else value


def dlpack_device(array: CLArray) -> tuple[int, int]:
    """Where an array's memory is, in DLPack's terms."""
    if "shared_memory" in array.device.features:
        return _DLPACK_HOST
    return _DLPACK_OPENCL, [device.raw for device in cl.devices()].index(array.device.raw)


def to_capsule(array: CLArray, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    """`array.__dlpack__`: the same memory where the host shares it, else a copy on request."""
    if stream is not None:
        raise ValueError("stream must be None: the values are ready when __dlpack__ returns")
    shared = "shared_memory" in array.device.features
    if (dlpack_device(array) if dl_device is None else tuple(dl_device)) != _DLPACK_HOST:
        raise BufferError(
            f"an array on {array.device} can only be exported to the host; ask for a copy there, "
            'as in np.from_dlpack(array, device="cpu")'
        )
    if copy is False and not shared:
        raise BufferError(f"{array.device} does not share memory with the host, so the array must be copied")
    if shared and not copy:
        return export_host(array.__cl_view__()).__dlpack__(max_version=max_version)
    return array.get().__dlpack__(max_version=max_version, copy=True)  # NumPy flags only its own copy.


def from_dlpack(x: Any, /, *, device: Selector | None = None, copy: bool | None = None) -> CLArray:
    """An array from another library's. It shares the memory where the device can, unless `copy=True`."""
    if isinstance(x, CLArray):
        if copy is False and device is not None and cl.device(device) is not x.device:
            raise BufferError(f"an array on {x.device} must be copied to reach {cl.device(device)}")
        return asarray(x, device=device, copy=copy)[...]
    place = cl.device(device)
    on_host = x.__dlpack_device__()[0] == _DLPACK_HOST[0]
    if copy is False and not (on_host and "shared_memory" in place.features):
        raise BufferError(f"this array must be copied to reach {place}")
    host = np.from_dlpack(x) if on_host else np.from_dlpack(x, device="cpu")
    return asarray(host, device=place, copy=bool(copy) or "shared_memory" not in place.features)


def to_pyopencl(array: CLArray) -> pyopencl.array.Array:
    """`array.to_pyopencl()`."""
    import pyopencl.array

    view = array.__cl_view__()
    queue = cl.queue(array.device).raw
    if not array.size:
        return pyopencl.array.Array(queue, view.shape, view.dtype)
    memory = export_raw(view)
    return pyopencl.array.Array(
        queue, view.shape, view.dtype, data=memory, offset=view.offset, strides=view.strides
    )
