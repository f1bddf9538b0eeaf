"""The work-item of the built-in back ends: this module has the methods of both interfaces' `WorkItem`.

It is kernel code. The compiler evaluates all its tuples and branches away, and the simulator runs it.

A ka launch has two hidden arguments, the ndrange and the group size. If the ndrange has more axes than the
device can launch, the leading ones are folded into one: (2, 3, 4, 5) runs as (24, 5).
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

import cl_compiler as clc
from cl_compiler import (  # noqa: F401 - these mean the same here
    barrier,
    global_id,
    global_size,
    group_id,
    group_reduce,
    local_id,
    local_size,
    num_groups,
    num_sub_groups,
    shuffle_down,
    sub_group_barrier,
    sub_group_id,
    sub_group_local_id,
    sub_group_size,
)
from cl_compiler.extend import constant_call, launch_argument, launch_rank, register_library, stop_unless

from .._common.items import unroll
from .._common.sizes import Sizes
from ..extend import current_item, item_finders

register_library("cl_ka_ext", exclude=["cl_ka_ext.testing"])

_T = TypeVar("_T")
_ITEM = sys.modules[__name__]
_ATOMICS: dict[str, Callable[..., Any]] = {
    operation: getattr(clc, f"atomic_{operation}")
    for operation in ("add", "sub", "min", "max", "and", "or", "xor", "exchange", "cas")
}

local_memory = clc.local_array


@clc.overload(current_item)
def _compiled_item() -> Any:
    return _ITEM


def _simulated_item() -> Any:
    try:
        launch_rank()
    except RuntimeError:
        return None
    return _ITEM


item_finders.append(_simulated_item)


@clc.overload(unroll)
def _unroll(iterable: Iterable[_T]) -> Iterable[_T]:
    return clc.unroll(iterable)


def atomic(operation: str, array: Any, index: Any, *values: Any) -> Any:
    return _ATOMICS[operation](array, index, *values)


class Extents(tuple[int, ...]):
    """The hidden ndrange. Its class marks the launch as one of ka."""

    __slots__ = ()


def _refuse() -> NoReturn:
    raise TypeError("the index functions of ka work only in a launch of a @ka.kernel")


def ndrange() -> Sizes:
    extents = launch_argument(0)
    if not isinstance(extents, Extents):
        constant_call(_refuse)
    return tuple(extents)


def _folded() -> int:
    """How many axes of the ndrange the first axis of the launch stands for."""
    return len(ndrange()) - launch_rank() + 1


def _along(query: Callable[[int], int], first: int = 0) -> Sizes:
    return tuple([query(axis) for axis in range(first, launch_rank())])


def _unravel(linear: int, extents: Sizes) -> Sizes:
    if len(extents) < 2:
        return (linear,)[: len(extents)]
    extent = max(extents[-1], 1)  # It is at least one, and this spares the check of a division by zero.
    return (*_unravel(linear // extent, extents[:-1]), linear % extent)


def group_size() -> Sizes:
    if _folded() == 1 and launch_argument(1) is None:
        return _along(local_size)
    return tuple(launch_argument(1))


def group_counts() -> Sizes:
    if _folded() == 1:
        return _along(num_groups)
    return tuple(
        [(extent - 1) // max(size, 1) + 1 for extent, size in zip(ndrange(), group_size(), strict=True)]
    )


def local_indices() -> Sizes:
    return _unravel(local_id(0), group_size()[: _folded()]) + _along(local_id, 1)


def group_indices() -> Sizes:
    return _unravel(group_id(0), group_counts()[: _folded()]) + _along(group_id, 1)


def global_indices() -> Sizes:
    if _folded() == 1:
        return _along(global_id)
    parts = tuple(zip(group_indices(), group_size(), local_indices(), strict=True))[: _folded()]
    return tuple([group * size + local for group, size, local in parts]) + _along(global_id, 1)


def stop_if_padding() -> None:
    """End the item if it lies outside the ndrange."""
    for index, extent in zip(global_indices(), ndrange(), strict=True):
        stop_unless(index < extent)
