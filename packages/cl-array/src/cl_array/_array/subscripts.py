"""`a[key]` and `a[key] = value`. Loops index so often that the direct path's usual cases are written out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cl_array._array import upcalls
from cl_array._array.usages import VALUE, lend
from cl_array._base import tuning
from cl_array._base.exact import MISTAKES, REAL_NUMBERS
from cl_core.extend import HOST

if TYPE_CHECKING:
    from cl_array._array.clarray import CLArray

BASIC_ENTRIES = frozenset({int, slice, np.int64, np.int32, type(None), type(...)})
"""The types in a key with which NumPy gives a view or one element."""

INDICES = frozenset({np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32})

_new = object.__new__
_ndarray = np.ndarray


def is_known_index(entry: Any) -> bool:
    """Whether an entry of a key is an integer scalar whose value is on the host."""
    return isinstance(entry, Subscripts) and type(entry._host) in INDICES and entry._is_scalar


def raise_if_from_key(error: Exception) -> None:
    """Pass on an error that is not NumPy's: reading a slice's bound raises a kernel's failure only once."""
    if error.__traceback__ is not None and error.__traceback__.tb_next is not None:
        raise error


class Subscripts:
    """The base of CLArray that indexes it."""

    __slots__ = ()
    _host: Any
    _is_scalar: bool

    def __getitem__(self: Any, key: Any) -> CLArray:
        if self._usage.queue is not HOST or self._is_scalar:
            return upcalls.indexing.read(self, key)
        host, usage = self._host, self._usage
        if type(key) is int:
            pass
        elif type(key) is tuple:
            for entry in key:
                if type(entry) not in BASIC_ENTRIES and not is_known_index(entry):
                    return upcalls.indexing.read(self, key)
        elif type(key) not in BASIC_ENTRIES:
            if type(key) is not type(self):
                return upcalls.indexing.read(self, key)
            if type(key._host) not in INDICES:
                picked = upcalls.direct_indexing.pick(self, key)
                return upcalls.indexing.read(self, key) if picked is None else picked
            key = key._host
        try:
            part = host[key]
        except MISTAKES as error:
            raise_if_from_key(error)
            return upcalls.indexing.read(self, key)
        array: CLArray = _new(type(self))
        array._host = part
        array._device = self._device
        if type(part) is not _ndarray:
            array._usage = VALUE
            array._made = array._base = None
            array._is_scalar = True
            return array
        array._made = None
        if part.size > tuning.DIRECT_UP_TO or (usage is VALUE and (usage := lend(self, host)) is VALUE):
            return upcalls.indexing.read(self, key)
        array._usage, array._base, array._is_scalar = usage, self if self._base is None else self._base, False
        return array

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        host, usage = self._host, self._usage
        if usage.queue is HOST and not (usage.readers or self._is_scalar):
            # A number, or an array of the same dtype, is ready.
            if type(value) is not type(self):
                values = value if type(value) in REAL_NUMBERS else None
            elif value._usage.queue is HOST and value._device is self._device:
                values = value._host
                if values.dtype is not host.dtype:
                    values = None
            else:
                values = None
            if type(key) is tuple:
                is_element = len(key) == host.ndim
                for entry in key:
                    if type(entry) is not int:
                        is_element = False
                        if type(entry) not in BASIC_ENTRIES and not is_known_index(entry):
                            values = None
            elif not (is_element := type(key) is int and host.ndim == 1) and type(key) not in BASIC_ENTRIES:
                is_array = type(key) is type(self) and not key._is_scalar
                if is_array and values is not None and upcalls.direct_indexing.put(self, key, values):
                    return
                values = values if is_known_index(key) else None
            place = key
            try:
                if is_element:
                    if type(values) is _ndarray:
                        values = None
                elif values is not None:
                    if type(part := host[key]) is _ndarray:
                        host, place = part, ...
                        if part.size > tuning.DIRECT_UP_TO:
                            values = None
                        elif type(values) is _ndarray and value._usage is usage is not VALUE:
                            # NumPy's own test for overlap misses vectors with different strides.
                            values = values if values.strides == part.strides else values.copy()
                    elif type(values) is _ndarray:
                        values = None
                if values is not None:
                    with usage.lock:
                        if self._usage is usage and usage.queue is HOST:
                            usage.is_dirty = True
                            host[place] = values
                            return
            except MISTAKES as error:
                raise_if_from_key(error)
        upcalls.indexing.write(self._as_target() if self._is_scalar else self, key, value)
