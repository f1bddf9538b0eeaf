"""The functions that NumPy itself computes on the host. They download, and may upload the result."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.arguments import ArrayLike, common_device
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._array.views import broadcast_to
from cl_array._base.dtypes import NUMBER_DTYPES
from cl_array._functions.host import call_on_host, host_form, uploaded
from cl_core.extend import Selector


def _named(function: Callable[..., Any], name: str, description: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "cl_array", f"`numpy.{name}` {description}."
    return function


def _holds_numbers(dtype: np.dtype[Any]) -> bool:
    if dtype.names is not None:
        return all(_holds_numbers(dtype[name].base) for name in dtype.names)
    return dtype.newbyteorder("=") in NUMBER_DTYPES


def on_device(result: Any, device: cl.Device, may_narrow: bool = True) -> Any:
    """A result of NumPy's with its arrays uploaded. What no CLArray can hold, such as text, stays as it is.

    Without fp64, float64 becomes float32 if `may_narrow`, and is a TypeError otherwise.
    """
    if type(result) in (tuple, list):
        return type(result)(on_device(part, device, may_narrow) for part in result)
    is_plain = type(result) in (np.ndarray, np.memmap) or isinstance(result, np.generic)
    if not (is_plain and _holds_numbers(result.dtype)):
        return result
    return (
        uploaded(result, device) if may_narrow and result.dtype.isnative else asarray(result, device=device)
    )


def computed(name: str, **defaults: Any) -> Callable[..., Any]:
    """NumPy's function of a name, for CLArrays and with the keyword `device`."""

    def function(*arguments: Any, device: Selector | None = None, **options: Any) -> Any:
        place = common_device((*arguments, *options.values())) if device is None else cl.device(device)
        result = call_on_host(getattr(np, name), arguments, defaults | options)
        return on_device(result, place, may_narrow=options.get("dtype") in (None, float, complex))

    return _named(function, name, "on the host, with its result on the device")


def answered(name: str, **defaults: Any) -> Callable[..., Any]:
    """NumPy's function of a name, for CLArrays. Its result stays on the host."""

    def function(*arguments: Any, **options: Any) -> Any:
        return call_on_host(getattr(np, name), arguments, defaults | options)

    return _named(function, name, "of the downloaded values")


def _without_values(value: Any) -> Any:
    """For a CLArray, a NumPy array of the same shape and dtype that takes no memory."""
    return np.broadcast_to(np.zeros((), value.dtype), value.shape) if isinstance(value, CLArray) else value


def _indices_from(name: str) -> Callable[..., Any]:
    def function(arr: ArrayLike, *arguments: Any, **options: Any) -> Any:
        return on_device(getattr(np, name)(_without_values(arr), *arguments, **options), common_device([arr]))

    return _named(function, name, "on the host, with its result on the array's device")


bartlett = computed("bartlett")
blackman = computed("blackman")
hamming = computed("hamming")
hanning = computed("hanning")
kaiser = computed("kaiser")
i0 = computed("i0")
geomspace = computed("geomspace")
histogram_bin_edges = computed("histogram_bin_edges")

diag_indices = computed("diag_indices")
tril_indices = computed("tril_indices")
triu_indices = computed("triu_indices")
diag_indices_from = _indices_from("diag_indices_from")
tril_indices_from = _indices_from("tril_indices_from")
triu_indices_from = _indices_from("triu_indices_from")

fromiter = computed("fromiter")
fromstring = computed("fromstring")

poly = computed("poly")
polyadd = computed("polyadd")
polyder = computed("polyder")
polydiv = computed("polydiv")
polyfit = computed("polyfit")
polyint = computed("polyint")
polymul = computed("polymul")
polysub = computed("polysub")
roots = computed("roots")

array2string = answered("array2string")
array_repr = answered("array_repr")
array_str = answered("array_str")
binary_repr = answered("binary_repr")
base_repr = answered("base_repr")
format_float_positional = answered("format_float_positional")
format_float_scientific = answered("format_float_scientific")
min_scalar_type = answered("min_scalar_type")
ndenumerate = answered("ndenumerate")


def frombuffer(
    buffer: Any, dtype: Any = float, count: int = -1, offset: int = 0, *, device: Selector | None = None
) -> Any:
    """A buffer as a vector. A writable one is shared if the device can, and else copied as read-only."""
    place = common_device([buffer]) if device is None else cl.device(device)
    host = np.frombuffer(host_form(buffer), dtype, count, offset)
    if host.flags.writeable and not isinstance(buffer, CLArray):
        with contextlib.suppress(TypeError, ValueError):
            return asarray(host, device=place, copy=False)
    result = on_device(host, place, may_narrow=dtype in (None, float, complex))
    return broadcast_to(result, result.shape) if host.flags.writeable and type(result) is CLArray else result


class poly1d(np.poly1d):
    """NumPy's polynomial, whose coefficients stay on the host. Its value at a CLArray is a CLArray."""

    __module__ = "cl_array"

    def __init__(self, c_or_r: Any, r: bool = False, variable: str | None = None) -> None:
        super().__init__(host_form(c_or_r), r, variable)


def mask_indices(n: int, mask_func: Callable[..., Any], k: Any = 0) -> tuple[CLArray, ...]:
    """The indices of the elements of an `n` by `n` matrix that a function such as `triu` keeps."""
    found: tuple[CLArray, ...] = asarray(mask_func(asarray(np.ones((n, n), int)), k)).nonzero()
    return found


def common_type(*arrays: ArrayLike) -> Any:
    """The floating or complex scalar type that holds the values of all the arrays."""
    return np.common_type(*map(_without_values, arrays))


def isscalar(element: Any) -> bool:
    """Whether a value is a number or a string, or a 0-d array that stands for one, such as `a.sum()`."""
    return element._is_scalar if isinstance(element, CLArray) else np.isscalar(element)


def isfortran(a: ArrayLike) -> bool:
    """Whether an array is contiguous in Fortran order, and not in C order."""
    return bool(a.flags.f_contiguous and not a.flags.c_contiguous)


def broadcast(*arrays: ArrayLike) -> np.broadcast:
    """NumPy's `broadcast` of the downloaded values. For the shape alone, `broadcast_shapes` is quicker."""
    return np.broadcast(*map(host_form, arrays))
