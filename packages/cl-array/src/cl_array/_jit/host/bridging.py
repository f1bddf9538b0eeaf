"""Calls of NumPy from a function whose arrays are on a device: their results go there too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Set
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._array.scalars import as_result
from cl_array._jit.front.inputs import package_of
from cl_array._jit.ir.kinds import NUMBER_DTYPES, single


def mapped(change: Callable[[Any], Any], value: Any, kept: Set[int] = frozenset()) -> Any:
    """Change a value, or the items of tuples and lists, but not the objects whose ids are `kept`."""
    if id(value) in kept:
        return value
    if not isinstance(value, tuple) and type(value) is not list:
        return change(value)
    kept = kept | {id(value)}  # A list may hold itself.
    items = [mapped(change, each, kept) for each in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def uploaded(value: Any, device: cl.Device, scalars: bool = False) -> Any:
    """A NumPy array, or with `scalars` a NumPy scalar too, as a CLArray."""
    is_scalar = scalars and isinstance(value, np.generic)
    if not (type(value) is np.ndarray or is_scalar) or value.dtype not in NUMBER_DTYPES:
        return value
    array = asarray(
        value, dtype=value.dtype if "fp64" in device.features else single(value.dtype), device=device
    )
    return as_result(array) if is_scalar else array


def _call(function: Callable[..., Any], device: cl.Device, /, *arguments: Any, **keywords: Any) -> Any:
    try:
        result = function(*arguments, **keywords)
    except TypeError:
        result = _on_host(function, arguments, keywords)
    given: list[Any] = []
    mapped(given.append, [*arguments, *keywords.values()])
    hosts = [each for each in given if type(each) is np.ndarray]
    return mapped(
        lambda each: (
            each
            if type(each) is np.ndarray and any(np.may_share_memory(each, host) for host in hosts)
            else uploaded(each, device)
        ),
        result,
    )


def _on_host(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Call a function that cl_array lacks on copies of its arrays, and bring back any change to them."""
    copies: dict[int, tuple[CLArray, Any, bytes]] = {}

    def download(value: Any) -> Any:
        if not isinstance(value, CLArray):
            return value
        if id(value) not in copies:
            copies[id(value)] = value, (host := value.get()), host.tobytes()
        return copies[id(value)][1][()] if value._is_scalar else copies[id(value)][1]

    given, named = (
        mapped(download, arguments),
        {name: mapped(download, each) for name, each in keywords.items()},
    )
    if not copies:
        raise
    result = function(*given, **named)
    for array, host, before in copies.values():
        if host.tobytes() != before:
            array[...] = host
    return result


def bridged(function: Any, device: cl.Device) -> Any:
    """What to call in place of a function that is not the user's."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ndarray | np.generic) or (
        isinstance(function, type) and function is not np.ndarray
    ):
        return function
    is_numpys = package_of(function if owner is None else owner) == "numpy"
    return functools.partial(_call, function, device) if is_numpys else function
