"""Reading and writing by the direct path: indexing, assignment and in-place operators."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_array._array.clarray import BASIC_ENTRIES, CLArray, is_known_index
from cl_array._array.direct import apply, attempt, readable, serves, twin_of, value_array, view_array
from cl_array._array.direct_scalars import scalar_array
from cl_array._array.operators import VALUE
from cl_array._base import exact, tuning
from cl_array._base.dtypes import UINT64
from cl_array._base.errstate import quiet
from cl_array._base.exact import COMPLEX_NUMBERS, DTYPES, MISTAKES, NUMBERS
from cl_array._lazy import schedule
from cl_core.extend import claim, host_twin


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
    if array.size <= tuning.DIRECT_UP_TO:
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
    return count * math.prod(map(math.prod, picks)) <= tuning.DIRECT_UP_TO


def _complex_element(array: CLArray, key: Any, write: bool) -> Any:
    """A claimed twin of a stored complex array, for one use, if a key is an int for each axis."""
    node, entries = array._made, key if type(key) is tuple else (key,)
    if node is None or node.view is None or node.dtype.kind != "c" or not 0 < len(entries) == len(node.shape):
        return None
    if not all(type(entry) is int or is_known_index(entry) for entry in entries):
        return None
    twin = host_twin(node.view)
    return twin[0] if twin is not None and claim(twin[1], write) else None


def read(array: CLArray, key: Any) -> CLArray | None:
    """`array[key]`."""
    if _is_foreign(array, key):
        twin = _complex_element(array, key, write=False)
        try:
            return None if twin is None else scalar_array(twin[key], array._device)
        except MISTAKES:
            return None
    if (plain := _plain_key(key)) is None:
        return None
    entries, is_basic = plain
    if not is_basic:
        values = readable(array, is_needed=True)
        if values is None and array.size > tuning.DIRECT_UP_TO and _selects_few(array, entries):
            twin = twin_of(array)
            values = twin if twin is not None and claim(array._usage, False) else None
        return None if values is None else attempt(operator.getitem, array._device, values, entries)
    if (host := twin_of(array)) is None:
        return None
    try:
        part = host[entries]
    except MISTAKES:
        return None
    if type(part) is np.ndarray:
        return view_array(array, part, array._usage)
    return value_array(host[entries], array._device) if claim(array._usage, False) else None


def _write_complex_element(array: CLArray, key: Any, value: Any) -> bool:
    if type(value) is CLArray and value._device is array._device:
        value = value._host
    if type(value) not in NUMBERS and type(value) not in COMPLEX_NUMBERS:
        return False
    if (twin := _complex_element(array, key, write=True)) is None:
        return False
    try:
        quiet().run(twin.__setitem__, key, value)
    except MISTAKES:
        return False
    return True


def write(array: CLArray, key: Any, value: Any) -> bool:
    """`array[key] = value`."""
    if not serves(array._device):
        return False
    if _is_foreign(array, key):
        return _write_complex_element(array, key, value)
    if (plain := _plain_key(key)) is None:
        return False
    entries, is_basic = plain
    is_array = type(value) is CLArray
    if not (value._device is array._device if is_array else type(value) in NUMBERS):
        return False
    if not (is_basic or _selects_few(array, entries)) or (host := twin_of(array)) is None:
        return False
    try:
        if is_basic:
            host, entries = host[entries if ... in entries else (*entries, ...)], (...,)
            if host.size > tuning.DIRECT_UP_TO:
                return False
    except MISTAKES:
        return False
    values = readable(value) if is_array else value
    if values is None or not claim(array._usage, True):
        return False
    if is_array and values.dtype != host.dtype:
        if (values := quiet().run(exact.cast, values, host.dtype)) is None:
            return False
    elif is_array and value._usage is array._usage:
        values = values.copy()  # NumPy's own test for overlap misses vectors with different strides.
    try:
        host[entries] = values
    except MISTAKES:
        return False
    return True


def update(function: Callable[..., Any], target: CLArray, other: Any) -> bool:
    """An in-place operator, given as a function of `exact`."""
    result = apply(function, target, other)
    if result is None or (values := result._host).shape != target.shape:
        return False
    with schedule.lock:
        old = target._host
        if target._usage is VALUE and (old.dtype, old.strides) == (values.dtype, values.strides):
            target._host = values  # Nothing else can see a value's memory.
            return True
    is_allowed = values.dtype == target.dtype or np.can_cast(values.dtype, target.dtype, "same_kind")
    return is_allowed and write(target, ..., result)
