"""Roots of unity, and the tables of them that a device keeps."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._array.creation import upload
from cl_array._base.dtypes import DType
from cl_core.extend import new_lock

_MOST_BYTES = 256 << 20

_MOST_TABLES = 256

_tables: OrderedDict[tuple[Any, ...], CLArray] = OrderedDict()

_lock = new_lock()


def roots(powers: ArrayLike, order: int) -> NDArray[np.complex128]:
    """`exp(-2j * pi * powers / order)`. The angle is first reduced in integers, which keeps it accurate."""
    quadruple = 4 * (np.asarray(powers, np.int64) % order)
    quarters = (quadruple + order // 2) // order
    angle = (quadruple - quarters * order) * (np.pi / 2 / order)
    result: NDArray[np.complex128] = np.exp(-1j * angle) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return result


def table(compute: Callable[..., NDArray[Any]]) -> Callable[..., CLArray]:
    """Turn `compute(*key)` into `f(device, dtype, *key)`, which caches recent tables on the device."""

    @functools.wraps(compute)
    def on_device(device: cl.Device, dtype: DType, *arguments: Any) -> CLArray:
        key = (compute, device, dtype, arguments)
        with _lock:
            if key in _tables:
                _tables.move_to_end(key)
                return _tables[key]
        result = upload(compute(*arguments), dtype, device)
        with _lock:
            _tables[key] = result
            # The newest few stay whatever their size, since one transform may need them all.
            while len(_tables) > _MOST_TABLES or (
                len(_tables) > 8 and sum(each.nbytes for each in _tables.values()) > _MOST_BYTES
            ):
                _tables.popitem(last=False)
        return result

    return on_device
