"""What the algorithms share when they choose how to run: group sizes, and NumPy on a device's own bytes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cl_core as cl
from cl_array._array import CLArray
from cl_array._dtypes import DType, real_dtype
from cl_array._language import is_cpu, require_compiler
from cl_array._layout import pieces
from cl_core.extend import host_work

GROUP = 256
"""The work-items in a group of the GPU shapes. Every supported GPU has at least as many."""


def divided(position: Any, extent: Any) -> tuple[int, int]:
    """In a kernel: `divmod` of numbers that are not negative. Unsigned, it needs no correction or check."""
    quotient = int(np.uint64(position) // np.uint64(extent))
    return quotient, position - quotient * extent


def cpu_chunk(total: int, device: cl.Device) -> int:
    """The length of the runs into which a CPU's cores split a pass over some elements."""
    return max(pieces(total, 4 * device.compute_units), 1 << 15)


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


def has_atomics(dtype: DType, device: cl.Device) -> bool:
    """Whether a device can add to an element of a dtype atomically."""
    word = real_dtype(dtype).itemsize
    return dtype.kind in "iufc" and (word == 4 or (word == 8 and "int64_atomics" in device.features))


def bits_dtype(dtype: DType) -> DType:
    """The dtype as which elements are moved: real numbers as unsigned, so that one kernel serves a size."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind in "bif" else dtype


def as_bits(a: CLArray) -> CLArray:
    """A view of an array in its `bits_dtype`."""
    return a.view(bits_dtype(a.dtype))


def check_numbers(name: str, *arrays: CLArray) -> None:
    """Refuse records where only numbers make sense."""
    for array in arrays:
        if array.dtype.names is not None:
            raise TypeError(f"{name} takes numbers, not records of dtype {array.dtype}; select a field")
