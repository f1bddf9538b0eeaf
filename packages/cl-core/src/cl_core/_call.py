"""The short way through a call of an OpenCL C kernel: checks unrolled for its signature.

The generated function handles only what needs no conversion and has passed the full checks before, and
hands every other call to `general`. So it decides nothing, and raises nothing of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _arguments
from ._buffer import Buffer
from ._event import Event
from ._signature import Parameter
from ._view import View, is_contiguous

_TEMPLATE = """
def bind(launch, general, geometry, driver_chooses, fitting):
    def call(*args, global_size, local_size=None, global_offset=None, wait_for=None):
        if len(args) == {count} and global_offset is None:
            [{names}] = args
            if {conditions}:
                if type(global_size) is int and local_size is None and 0 < global_size < driver_chooses:
                    items = (global_size,)
                else:
                    items, local_size = geometry(global_size, local_size)
                return launch(({allocations}), ({local_bytes}), ({values}), items, local_size, wait_for)
        return general(args, global_size, local_size, global_offset, wait_for)

    return call
"""


def _plain_view(value: Any) -> View | None:
    view = value.__cl_view__() if hasattr(type(value), "__cl_view__") else None
    return view if view is not None and view.writable and is_contiguous(view) else None


def _condition(position: int, parameter: Parameter) -> str:
    value, view = f"a{position}", f"v{position}"
    if parameter.space == "local":
        return f"type({value}) is LocalMemory and {value}.dtype is fitting[{position}]"
    if parameter.is_pointer:
        refused = {True: "w", False: "r", None: ""}[parameter.const]
        return (
            f"({view} := {value}._view if type({value}) is Buffer else plain_view({value})) is not None "
            f"and {view}.dtype is fitting[{position}] and not {view}.offset "
            f"and {view}.allocation.access != {refused!r}"
        )
    code = _arguments.format_of(parameter)
    if code in "fd":
        return f"type({value}) in floats"
    if code in "bBhHiIqQ":
        limits = np.iinfo(str(parameter.scalar))
        return (
            f"(type({value}) is int or type({value}) in integers) and {limits.min} <= {value} <= {limits.max}"
        )
    return "False"


@functools.lru_cache(256)
def _compile(source: str) -> Any:
    namespace: dict[str, Any] = {
        "Buffer": Buffer,
        "LocalMemory": _arguments.LocalMemory,
        "floats": {float, np.float32, np.float64},
        "integers": {np.int32, np.uint32, np.int64, np.uint64},
        "plain_view": _plain_view,
    }
    exec(compile(source, "<cl_core call>", "exec"), namespace)
    return namespace["bind"]


def generate(parameters: Sequence[Parameter] | None) -> Callable[..., Callable[..., Event]]:
    """The `bind` of the template, for a signature."""
    numbered = list(enumerate(parameters or ()))
    source = _TEMPLATE.format(
        count=-1 if parameters is None else len(parameters),
        names=", ".join(f"a{i}" for i, _ in numbered),
        conditions=" and ".join(_condition(i, each) for i, each in numbered) or "True",
        allocations="".join(
            f"v{i}.allocation, " for i, each in numbered if each.space in ("global", "constant")
        ),
        local_bytes="".join(f"a{i}.nbytes, " for i, each in numbered if each.space == "local"),
        values="".join(f"a{i}, " for i, each in numbered if not each.is_pointer),
    )
    return _compile(source)  # type: ignore[no-any-return]
