"""The arrays that a simulated kernel sees: NumPy does the work, and each access is noted.

They wrap NumPy's arrays rather than subclass them, since NumPy copies from a subclass without calling it.
"""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from cl_compiler._intrinsics import running_item
from cl_compiler._simulator.races import ATOMIC, READ, WRITE, Origin, address_of, addresses_in, numbers_in

_READ_NOTHING = frozenset(
    {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
    | {np.empty_like, np.zeros_like, np.ones_like, np.full_like}
)
_KEEP_MEMORY = frozenset({"asarray", "asanyarray"})


class Watched(NDArrayOperatorsMixin):
    """A view of an argument, a captured array or a local array."""

    __slots__ = ("_address", "_data", "_origin")

    def __init__(self, data: NDArray[Any], origin: Origin) -> None:
        self._data = data
        self._origin = origin
        self._address = 0 if origin.history is None else address_of(data)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def __repr__(self) -> str:
        return repr(self._data)

    def __str__(self) -> str:
        return str(self._data)

    def __format__(self, specification: str) -> str:
        return format(self._data, specification)

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[Any]:
        return (self[place] for place in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._read())

    def __int__(self) -> int:
        return int(self._read())

    def __float__(self) -> float:
        return float(self._read())

    def __complex__(self) -> complex:
        return complex(self._read())

    def __index__(self) -> int:
        return operator.index(self._read())

    def __copy__(self, memo: object = None) -> NDArray[Any]:
        return self._read().copy()

    __deepcopy__ = __copy__

    def _select(self, index: Any) -> Any:
        try:
            return self._data[index]
        except IndexError as error:
            if self._origin.is_local and (item := running_item.get(None)):
                self._origin.find_name(item)
            owner = f" of `{self._origin.name}`" if self._origin.name else ""
            error.args = (f"{error}{owner}",)
            raise

    def _view(self, index: Any) -> Watched:
        """Like `self[index]`, but an element gives a view with no axes."""
        parts = index if isinstance(index, tuple) else (index,)
        whole = isinstance(index, str) or any(part is Ellipsis for part in parts)
        return Watched(self._select(index if whole else (*parts, ...)), self._origin)

    def _note_element(self, kind: str, index: Any, changed: bool = True) -> None:
        data, address = self._data, self._address
        if self._origin.history is not None and (item := running_item.get(None)):
            places = index if isinstance(index, tuple) else (index,)
            for place, extent, stride in zip(places, data.shape, data.strides, strict=True):
                address += operator.index(place) % extent * stride
            self._origin.note(item, kind, address, data.itemsize, changed)

    def _read(self) -> NDArray[Any]:
        if self._origin.history is not None and (item := running_item.get(None)):
            for _, numbers in numbers_in(self._data):
                addresses = addresses_in(numbers).ravel().tolist()
                self._origin.note_all(item, READ, addresses, numbers.itemsize, itertools.repeat(False))
        return self._data

    def _write(self, value: Any) -> None:
        data, origin = self._data, self._origin
        before = data.copy()
        data[...] = value
        origin.written = True
        if origin.history is not None and (item := running_item.get(None)):
            for (_, old), (_, new) in zip(numbers_in(before), numbers_in(data), strict=True):
                bits = np.dtype((np.void, new.itemsize))
                changes = np.ravel(old.view(bits) != new.view(bits)).tolist()
                origin.note_all(item, WRITE, addresses_in(new).ravel().tolist(), new.itemsize, changes)

    def __getitem__(self, index: Any) -> Any:
        found = self._select(index)
        if isinstance(found, np.ndarray):
            return Watched(found, self._origin)
        if isinstance(found, np.void):
            return Record(self._view(index))
        self._note_element(READ, index)
        return found

    def __setitem__(self, index: Any, value: Any) -> None:
        value, old = plain(value), self._select(index)
        if isinstance(old, (np.ndarray, np.void)):
            self._view(index)._write(value)
        else:
            self._data[index] = value
            self._origin.written = True
            self._note_element(WRITE, index, self._data[index].tobytes() != old.tobytes())

    def update_atomically(self, index: Any, update: Callable[[Any], Any]) -> Any:
        """Replace an element by a function of it, and give the old value."""
        place = self._view(index)
        old = place._data[()]
        place._data[()] = update(old)
        self._origin.written = True
        place._note_element(ATOMIC, ())
        return old

    def fill(self, value: Any) -> None:
        """Set every element."""
        self._write(plain(value))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Such as `__array_interface__`, through which NumPy would read unseen.
            raise AttributeError(name)
        data = self._data
        if not hasattr(data, name) and name in (data.dtype.names or ()):
            return self[name]
        found = getattr(data, name)
        if isinstance(found, np.ndarray):
            return Watched(found, self._origin) if np.may_share_memory(found, data) else found
        return functools.partial(_call, getattr(np.ndarray, name), self) if callable(found) else found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        # NumPy calls this both to copy and for `np.asarray`, so only the caller's code tells them apart.
        converts = copy or (dtype is not None and dtype != self._data.dtype)
        if not converts and not _KEEP_MEMORY.isdisjoint(sys._getframe(1).f_code.co_names):
            self._origin.escaped = True
            return self._data
        return np.array(self._read(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        (target, *_) = keywords.get("out", (None,))
        if type(target) is not Watched:
            return getattr(ufunc, method)(*plain(inputs), **keywords)
        keywords["out"] = target._data.copy()
        target._write(getattr(ufunc, method)(*plain(inputs), **keywords))
        return target

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        return _call(function, *arguments, **keywords)


def _replace(value: Any, convert: Callable[[Watched], Any]) -> Any:
    kind = type(value)
    if kind is Watched:
        return convert(value)
    if kind is Record:
        return convert(value._place)[()]
    return kind([_replace(part, convert) for part in value]) if kind is tuple or kind is list else value


def plain(value: Any) -> Any:
    """A value with NumPy's own arrays in it. Their elements count as read."""
    return _replace(value, Watched._read)


def _call(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call NumPy. Making a view reads nothing, and anything else reads all that it is given."""
    given: list[Watched] = []

    def unwrap(array: Watched) -> NDArray[Any]:
        given.append(array)
        return array._data

    result = function(*_replace(arguments, unwrap), **{k: _replace(v, unwrap) for k, v in keywords.items()})
    for array in given:
        if isinstance(result, np.ndarray) and np.may_share_memory(result, array._data):
            return Watched(result, array._origin)
    for array in () if function in _READ_NOTHING else given:
        array._read()
    return result


class Record(tuple[Any, ...]):
    """A reference to an element of an array of records.

    It is a tuple of views of its fields, since NumPy can store nothing else in a record of its own.
    """

    _place: Watched

    def __new__(cls, place: Watched) -> Record:
        views = [place[name] for name in place.dtype.names]
        self = super().__new__(cls, [Record(v) if v.dtype.names and not v.ndim else v for v in views])
        self.__dict__["_place"] = place
        return self

    def _field(self, key: Any) -> Watched:
        view: Watched = self._place[key if isinstance(key, str) else self._place.dtype.names[key]]
        return view

    def __getitem__(self, key: Any) -> Any:
        return self._field(key)[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._field(key)[()] = value

    def __getattr__(self, name: str) -> Any:
        if name in self._place.dtype.names:
            return self[name]
        if name == "dtype":
            return self._place.dtype
        raise AttributeError(f"a record has no field {name!r}")

    __setattr__ = __setitem__

    def __iter__(self) -> Iterator[Any]:
        return (self[name] for name in self._place.dtype.names)

    def copy(self, memo: object = None) -> Any:
        """A record of the item's own, whose fields are attributes too."""
        return self._place._read().copy().view(np.recarray)[()]

    __copy__ = __deepcopy__ = copy

    def __repr__(self) -> str:
        return repr(self._place._data[()])

    def __str__(self) -> str:
        return str(self._place._data[()])
