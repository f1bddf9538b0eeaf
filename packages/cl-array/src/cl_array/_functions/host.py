"""Leaving work to NumPy: on a CPU device's own memory, or on downloaded copies."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

import cl_core as cl
from cl_array._array.arguments import common_device
from cl_array._array.clarray import CLArray
from cl_array._array.creation import from_result, upload
from cl_array._array.scalars import as_result
from cl_array._array.transfer import downloaded, host_data
from cl_array._base.dtypes import fitted, lacks_double
from cl_array._base.language import require_compiler
from cl_array._base.order import order_like
from cl_array._base.tuning import is_cpu
from cl_core.extend import host_work

_EXACT_UP_TO = 1 << 24


def _may_be_inexact(array: Any) -> bool:
    if array.dtype.kind not in "iu" or array.itemsize < 4:
        return False
    return isinstance(array, CLArray) or bool(np.any((array > _EXACT_UP_TO) | (array < -_EXACT_UP_TO)))


def would_round_integers(device: cl.Device, *values: Any, among_floats: bool = False) -> bool:
    """Whether promoting values to a common dtype (a float, with `among_floats`) may round their integers.

    That happens without fp64, since float32 is exact only up to 2**24. Callers then use `with_numpy`.
    """
    if not lacks_double(device):
        return False
    arrays: list[Any] = [value if isinstance(value, CLArray) else host_data(value) for value in values]
    if any(array is None or array.dtype.kind not in "biufc" for array in arrays):
        return False
    is_float = among_floats or np.result_type(*(array.dtype for array in arrays)).kind in "fc"
    return is_float and any(map(_may_be_inexact, arrays))


def with_numpy(function: Callable[..., Any], device: cl.Device, *values: Any, **options: Any) -> CLArray:
    """Download the operands, call a function of NumPy's on them, and upload its result."""
    with np.errstate(all="ignore"):
        return cast(CLArray, uploaded(function(*map(downloaded, values), **options), device))


def uploaded(result: Any, device: cl.Device) -> Any:
    """A result of NumPy's, or each of a tuple of them, as an array of a device."""
    if isinstance(result, tuple):
        return tuple(uploaded(each, device) for each in result)
    host = np.asarray(result)
    dtype = fitted(host.dtype, device)
    array = from_result(host, device) if host.ndim and dtype == host.dtype else upload(host, dtype, device)
    return array if isinstance(result, np.ndarray) else as_result(array)


def uses_numpy(device: cl.Device) -> bool:
    """Whether a device is the host's processor and shares its memory, so that NumPy can do its work."""
    return is_cpu(device) and "shared_memory" in device.features


@contextlib.contextmanager
def on_host(label: str, *inputs: CLArray, outputs: Sequence[CLArray] = ()) -> Iterator[list[NDArray[Any]]]:
    """NumPy arrays that share the memory of the inputs and outputs. `label` names the work in profiles.

    As in kernels, arithmetic does not warn.
    """
    require_compiler()
    reads, writes = ([array.__cl_view__() for array in arrays] for arrays in (inputs, outputs))
    with host_work(label, reads, writes) as arrays, np.errstate(all="ignore"):
        yield arrays


def host_form(value: Any) -> Any:
    """A value with its CLArrays downloaded, even those inside lists, tuples, dicts and slices."""
    if isinstance(value, CLArray):
        if value.ndim > 1 and order_like(value, "A"):  # A file records Fortran order.
            return value.T.get().T
        return value.get()[()] if value._is_scalar else value.get()
    if type(value) is dict:
        return {key: host_form(each) for key, each in value.items()}
    if isinstance(value, slice):
        return slice(*map(host_form, (value.start, value.stop, value.step)))
    return type(value)(map(host_form, value)) if type(value) in (list, tuple) else value


def call_on_host(function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """What a function returns for the `host_form` of its arguments."""
    return function(*map(host_form, arguments), **host_form(options))


def looped(
    function: Callable[..., Any], otypes: Any, excluded: Any, cache: bool, signature: str | None
) -> Any:
    """NumPy's own `vectorize` of a function. The slices that it takes and the results are CLArrays."""
    fixed = set(excluded or ())

    @functools.wraps(function)
    def loop(*arguments: Any, **options: Any) -> Any:
        given = dict(enumerate(arguments)) | options
        device = common_device(given.values())
        varying = [key for key in given if key not in fixed]

        def step(*parts: Any) -> Any:
            values = given | {
                key: uploaded(part, device) if np.ndim(part) else part
                for key, part in zip(varying, parts, strict=True)
            }
            return host_form(function(*[values.pop(place) for place in range(len(arguments))], **values))  # type: ignore[arg-type]

        each = np.vectorize(step, otypes, cache=cache, signature=signature)
        return uploaded(each(*[host_form(given[key]) for key in varying]), device)

    return loop
