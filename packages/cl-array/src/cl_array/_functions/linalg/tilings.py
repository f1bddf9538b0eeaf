"""The choice of a tiling for a product: from a table, and for large ones on other GPUs by a search."""

from __future__ import annotations

import functools
import json
import math
import time
from collections.abc import Callable
from typing import Any

import cl_core as cl
from cl_array._base import tuning
from cl_array._base.dtypes import FLOAT16, DType
from cl_array._base.language import clc
from cl_array._base.layout import pieces
from cl_core.extend import GroupSizeError, remembered

_Fields = tuple[int, int, int, int, int]

# By item size: the tilings for large products. The first suits any GPU, and the second is the fastest on an
# H200, where a work-item's sums may take 128 registers.
_LARGE: dict[int, list[_Fields]] = {
    2: [(128, 128, 256, 8, 2), (128, 128, 128, 16, 2), (128, 128, 256, 16, 2), (64, 128, 128, 16, 3)],
    4: [(128, 128, 256, 8, 3), (64, 128, 128, 16, 3), (128, 128, 128, 8, 3), (64, 64, 64, 8, 3)],
    8: [(64, 64, 256, 8, 3), (64, 128, 128, 8, 3), (64, 64, 128, 8, 4), (128, 128, 256, 8, 2)],
    16: [(32, 32, 128, 8, 3), (64, 64, 128, 8, 2), (64, 32, 128, 8, 3), (64, 64, 256, 8, 2)],
}
# Each with its speed beside a large one, as measured on an H200.
_SMALLER: list[tuple[_Fields, float]] = [
    ((32, 32, 64, 8, 4), 0.6),
    ((64, 64, 128, 16, 3), 0.9),
    ((128, 16, 128, 16, 2), 0.5),
    ((16, 128, 128, 16, 2), 0.5),
    ((16, 16, 32, 8, 2), 0.3),
]
_SEARCH_ROUNDS = 3


def _fitted(fields: _Fields, device: cl.Device, dtype: DType, most_items: int) -> Any:
    """A tiling, cut down to a device's local memory and to a limit on the group."""
    tiling, room = clc.Tiling(*fields), device.local_memory_size - tuning.LOCAL_BYTES_FOR_DRIVER
    if "tensor_cores" not in device.features:
        tiling = tiling._replace(stages=2)
    while tiling.items > most_items or tiling.local_bytes(dtype) > room:
        if tiling.items <= most_items and (tiling.stages > 2 or tiling.depth > 8):
            tiling = tiling._replace(**{"stages": tiling.stages - 1} if tiling.stages > 2 else {"depth": 8})
        elif (side := max(tiling.rows, tiling.columns)) > 16:
            longer = "rows" if tiling.rows == side else "columns"
            tiling = tiling._replace(**{longer: side // 2}, items=max(tiling.items // 2, 32))
        else:
            break  # The launch then names the limit that is too low.
    return tiling


def groups(tiling: Any, batches: int, rows: int, columns: int) -> int:
    """The groups that a product takes."""
    return batches * pieces(rows, tiling.rows) * pieces(columns, tiling.columns)


def _is_measured(device: cl.Device) -> bool:
    return "tensor_cores" in device.features and device.compute_capability == (9, 0)


def _large(dtype: DType) -> list[_Fields]:
    return _LARGE[2 if dtype == FLOAT16 else max(dtype.itemsize, 4)]


@functools.cache
def _choices(device: cl.Device, dtype: DType, most_items: int) -> list[tuple[Any, float]]:
    table = [*_SMALLER, (_large(dtype)[_is_measured(device)], 1.0)]
    return [(_fitted(fields, device, dtype, most_items), speed) for fields, speed in table]


@functools.lru_cache(1024)
def from_table(device: cl.Device, dtype: DType, most_items: int, shape: tuple[int, int, int]) -> Any:
    """The tiling that should finish a stack of results first."""
    choices = _choices(device, dtype, most_items)
    if groups(choices[0][0], *shape) <= device.compute_units:
        return choices[0][0]  # Nothing else is much faster, and each tiling is compiled by itself.

    def duration(choice: tuple[Any, float]) -> float:
        tiling, speed = choice
        return float(
            pieces(groups(tiling, *shape), device.compute_units) * tiling.rows * tiling.columns / speed
        )

    return min(choices, key=duration)[0]


def _seconds(run: Callable[[Any], cl.Event], tiling: Any) -> float:
    try:
        run(tiling).wait()
    except GroupSizeError:
        return math.inf
    times = []
    for _ in range(_SEARCH_ROUNDS):
        began = time.perf_counter()
        run(tiling).wait()
        times.append(time.perf_counter() - began)
    return min(times)


_found: dict[tuple[cl.Device, DType, int], Any] = {}


def searched(
    usual: Any,
    device: cl.Device,
    dtype: DType,
    most_items: int,
    trial: Callable[[], Callable[[Any], cl.Event]],
) -> Any:
    """The fastest large tiling on a device, if the usual one is large. `trial()` gives a product to time.

    Every tiling adds in the same order, so the outcome changes no result.
    """
    if _is_measured(device) or usual != _choices(device, dtype, most_items)[-1][0]:
        return usual
    candidates = [*dict.fromkeys(_fitted(fields, device, dtype, most_items) for fields in _large(dtype))]

    def search() -> bytes:
        with cl.Queue(device):  # The user's queue may be held back.
            run = trial()
            return json.dumps(min(candidates, key=lambda tiling: _seconds(run, tiling))).encode()

    if (key := (device, dtype, most_items)) not in _found:
        answer = remembered(device, f"the fastest tiling for {dtype} among {candidates}", search)
        _found[key] = clc.Tiling(*json.loads(answer))
    return _found[key]
