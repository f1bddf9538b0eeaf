"""Reading and writing by the direct path: indexing, assignment and in-place operators."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.direct import apply, assigned, attempt, claimed, readable, serves, value_array, viewed
from cl_array._array.subscripts import BASIC_ENTRIES
from cl_array._base import exact, tuning
from cl_array._base.dtypes import BOOL, INT64, UINT64
from cl_array._base.errstate import quiet
from cl_array._base.exact import DTYPES, MISTAKES, NUMBERS, REAL_NUMBERS
from cl_core.extend import HOST


def _plain_key(key: Any) -> tuple[tuple[Any, ...], bool] | None:
    """A key with NumPy's forms of its entries, and whether it selects a view or one element."""
    entries, is_basic = [], True
    for entry in key if type(key) is tuple else (key,):
        kind = type(entry)
        if kind is CLArray:
            is_number = entry._is_scalar and entry.dtype.kind in "iu"
            if (entry := readable(entry, is_needed=True)) is None or not (is_number or entry.ndim):
                return None
            # A copy, since an index may overlap the target of a write.
            entry = int(entry) if is_number else entry.copy("K")
            is_basic &= is_number
        elif kind is np.ndarray:
            is_basic = False
            if not 0 < entry.size <= tuning.DIRECT_UP_TO:
                return None
        elif kind is list:
            is_basic = False
            if not 0 < len(entry) <= tuning.DIRECT_UP_TO:
                return None
            entry = [each._host if type(each) is CLArray else each for each in entry]
            if not {int, np.int64}.issuperset(map(type, entry)):
                return None
        elif kind is slice:
            # Reading a bound may raise a kernel's failure, which must not be taken for a mistake.
            bounds = entry.start, entry.stop, entry.step
            entry = slice(*[operator.index(each) if type(each) is CLArray else each for each in bounds])
        elif kind not in BASIC_ENTRIES:
            return None
        if type(entry) is np.ndarray and entry.dtype == UINT64:
            return None  # NumPy would take a huge index for a negative one.
        entries.append(entry)
    return tuple(entries), is_basic


def _is_foreign(array: CLArray, key: Any) -> bool:
    """Whether indexing is not for the direct path, whatever the state of the arrays."""
    if array._is_scalar or array.dtype not in DTYPES:
        return True
    entries = key if type(key) is tuple else (key,)
    return any(type(entry) is CLArray and entry._device is not array._device for entry in entries)


def _selects_few(array: CLArray, entries: tuple[Any, ...]) -> bool:
    """Whether a key with arrays in it is sure to be little work: the array is small, or the selection is."""
    if tuning.is_small(array.size, array._device):
        return True
    if len(entries) > array.ndim:
        return False
    count, picks = math.prod(array.shape[len(entries) :]), set()
    for entry, extent in zip(entries, array.shape, strict=False):
        if type(entry) is slice:
            count *= extent
        elif type(entry) is list:
            picks.add((len(entry),))
        elif type(entry) is np.ndarray and entry.dtype.kind in "iu":
            picks.add(entry.shape)
        elif not isinstance(entry, int | np.integer):
            return False
    return tuning.is_small(count * math.prod(map(math.prod, picks)), array._device)


def _ready_index(array: CLArray, key: CLArray) -> Any:
    """NumPy's form of an index array, if the host has that and the array, and they are small."""
    host, index = array._host, key._host
    if key._usage.queue is not HOST or key._device is not array._device or type(index) is not np.ndarray:
        return None
    if not (index.dtype is INT64 or index.dtype is BOOL) or not (index.ndim and host.ndim):
        return None
    is_small = host.size <= tuning.DIRECT_UP_TO and index.size * host.size <= tuning.DIRECT_UP_TO * len(host)
    return index if is_small and host.size else None


def pick(array: CLArray, key: CLArray) -> CLArray | None:
    """The usual case of `read` with one index array, written out."""
    if (index := _ready_index(array, key)) is None:
        return None
    try:
        return value_array(array._host[index], array._device)
    except MISTAKES:
        return None


def put(array: CLArray, key: CLArray, values: Any) -> bool:
    """`pick` for writing a number, or NumPy's form of an array of the same dtype."""
    if (index := _ready_index(array, key)) is None:
        return False
    # Either may overlap the target.
    return assigned(array, index.copy(), values.copy() if type(values) is np.ndarray else values)


def read(array: CLArray, key: Any) -> CLArray | None:
    """`array[key]`."""
    if _is_foreign(array, key) or (plain := _plain_key(key)) is None:
        return None
    entries, is_basic = plain
    if not (is_basic or _selects_few(array, entries)) or (host := claimed(array, False)) is None:
        return None
    if not is_basic:
        return attempt(operator.getitem, array._device, host, entries)
    try:
        part = host[entries]
    except MISTAKES:
        return None
    if type(part) is not np.ndarray:
        return value_array(part, array._device)
    return viewed(array, operator.getitem, entries) if part.size <= tuning.DIRECT_UP_TO else None


def write(array: CLArray, key: Any, value: Any) -> bool:
    """`array[key] = value`."""
    if not serves(array._device) or _is_foreign(array, key):
        return False
    is_array, numbers = type(value) is CLArray, NUMBERS if array.dtype.kind == "c" else REAL_NUMBERS
    if not (value._device is array._device if is_array else type(value) in numbers):
        return False
    if (plain := _plain_key(key)) is None:
        return False
    entries, is_basic = plain
    if not (is_basic or _selects_few(array, entries)):
        return False
    if (values := readable(value) if is_array else value) is None or (host := claimed(array, False)) is None:
        return False
    if is_basic:
        entries = entries if ... in entries else (*entries, ...)
        try:
            if host[entries].size > tuning.DIRECT_UP_TO:
                return False
        except MISTAKES:
            return False
    if is_array and values.dtype != host.dtype:
        if (values := quiet().run(exact.cast, values, host.dtype)) is None:
            return False
    elif is_array and value._usage is array._usage:
        values = values.copy()  # NumPy's own test for overlap misses vectors with different strides.
    return assigned(array, entries, values)


def update(function: Callable[..., Any], target: CLArray, other: Any) -> bool:
    """An in-place operator, given as a function of `exact`."""
    result = None if readable(target) is None else apply(function, target, other)
    if result is None or (values := result._host).shape != target.shape:
        return False
    if values.dtype == target.dtype:
        return assigned(target, ..., values)
    return np.can_cast(values.dtype, target.dtype, "same_kind") and write(target, ..., result)
