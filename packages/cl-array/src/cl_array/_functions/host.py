"""Integer results for which NumPy computes in float64, on a device that lacks it.

float32 holds integers only up to 2**24, so these few calls leave the work to NumPy on the host.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cl_core as cl
from cl_array._array.clarray import CLArray, as_result
from cl_array._array.creation import upload
from cl_array._array.transfer import host_data
from cl_array._base.dtypes import fitted, lacks_double
from cl_array._base.language import require_compiler
from cl_array._base.tuning import is_cpu
from cl_core.extend import host_work

_EXACT_UP_TO = 1 << 24


def _may_be_inexact(array: Any) -> bool:
    if array.dtype.kind not in "iu" or array.itemsize < 4:
        return False
    return isinstance(array, CLArray) or bool(np.any((array > _EXACT_UP_TO) | (array < -_EXACT_UP_TO)))


def would_round_integers(device: cl.Device, *values: Any, among_floats: bool = False) -> bool:
    """Whether bringing some values to one dtype, a float with `among_floats`, may round integers here."""
    if not lacks_double(device):
        return False
    arrays: list[Any] = [value if isinstance(value, CLArray) else host_data(value) for value in values]
    if any(array is None or array.dtype.kind not in "biufc" for array in arrays):
        return False
    is_float = among_floats or np.result_type(*(array.dtype for array in arrays)).kind in "fc"
    return is_float and any(map(_may_be_inexact, arrays))


def with_numpy(function: Callable[..., Any], device: cl.Device, *values: Any, **options: Any) -> CLArray:
    """What a function of NumPy's gives for downloaded operands, as an array of a device."""
    with np.errstate(all="ignore"):
        result = np.asarray(function(*(x.get() if isinstance(x, CLArray) else x for x in values), **options))
    return as_result(upload(result, fitted(result.dtype, device), device))


def uses_numpy(device: cl.Device) -> bool:
    """Whether a device is the host's own processor and memory, so that NumPy's routines can do its work."""
    return is_cpu(device) and "shared_memory" in device.features


@contextlib.contextmanager
def on_host(label: str, *inputs: CLArray, outputs: Sequence[CLArray] = ()) -> Iterator[list[NDArray[Any]]]:
    """NumPy arrays on the bytes of some inputs, then outputs. As in kernels, arithmetic does not warn.

    Profiles show the work under the label.
    """
    require_compiler()
    reads, writes = ([array.__cl_view__() for array in arrays] for arrays in (inputs, outputs))
    with host_work(label, reads, writes) as arrays, np.errstate(all="ignore"):
        yield arrays
