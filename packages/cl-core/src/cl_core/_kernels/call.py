"""The fast path for calling an OpenCL C kernel: a function that is generated for its signature.

It takes only arguments that need no conversion and whose dtypes have passed the full checks before. Every
other call goes to `general`, which does those checks.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._memory.buffer import Buffer
from .._memory.view import View, is_contiguous
from .._programs.dispatch import Prologue
from .._programs.signature import Parameter
from .._runtime.event import Event
from . import arguments
from .sizes import SizeChecker

_TEMPLATE = """
    def call({names}*more, global_size, local_size=None, global_offset=None, wait_for=None):
        if more or global_offset is not None or not ({conditions}):
            return general(*given({names_only}), *more, global_size=global_size, local_size=local_size,
                           global_offset=global_offset, wait_for=wait_for)
        if type(global_size) is int and local_size is None and 0 < global_size < driver_chooses:
            global_size = (global_size,)
        else:
            global_size, local_size = check_sizes(global_size, local_size)
        local_bytes, scalars, offset = ({local_bytes}), ({scalars}), None
"""
_MISSING = object()


def _given(*args: object) -> list[object]:
    return [each for each in args if each is not _MISSING]


def _plain_view(value: Any) -> View | None:
    view = value.__cl_view__() if hasattr(type(value), "__cl_view__") else None
    return view if view is not None and view.writable and is_contiguous(view) else None


def _condition(position: int, pointer: int, parameter: Parameter) -> str:
    value, view = f"p{position}", f"v{position}"
    if parameter.space == "local":
        return f"type({value}) is LocalMemory and {value}.dtype is accepted[{position}]"
    if parameter.is_pointer:
        refused = {True: "w", False: "r", None: ""}[parameter.const]
        return (
            f"({view} := {value}._view if type({value}) is Buffer else plain_view({value})) is not None "
            f"and {view}.dtype is accepted[{position}] and not {view}.offset "
            f"and (a{pointer} := {view}.allocation).access != {refused!r}"
        )
    code = arguments.format_of(parameter)
    if code in "fd":
        return f"type({value}) in floats"
    if code in "bBhHiIqQ":
        limits = np.iinfo(str(parameter.scalar))
        return (
            f"(type({value}) is int or type({value}) in integers) and {limits.min} <= {value} <= {limits.max}"
        )
    return "False"


def prologue(
    parameters: Sequence[Parameter], general: Callable[..., Event], sizes: SizeChecker, accepted: list[object]
) -> Prologue:
    """The start of the call for a signature. `accepted` has the dtype that passed for each pointer."""
    numbered = list(enumerate(parameters))
    pointers = itertools.accumulate((each.space in ("global", "constant") for each in parameters), initial=0)
    source = _TEMPLATE.format(
        names="".join(f"p{i}=missing, " for i, _ in numbered) + "/, " * bool(numbered),
        names_only=", ".join(f"p{i}" for i, _ in numbered),
        conditions=" and ".join(_condition(i, next(pointers), each) for i, each in numbered) or "True",
        scalars="".join(f"p{i}, " for i, each in numbered if not each.is_pointer),
        local_bytes="".join(f"p{i}.nbytes, " for i, each in numbered if each.space == "local"),
    )
    names = {
        "Buffer": Buffer,
        "LocalMemory": arguments.LocalMemory,
        "driver_chooses": sizes.driver_chooses,
        "accepted": accepted,
        "floats": {float, np.float32, np.float64},
        "general": general,
        "check_sizes": sizes.check,
        "given": _given,
        "integers": {np.int32, np.uint32, np.int64, np.uint64},
        "missing": _MISSING,
        "plain_view": _plain_view,
    }
    return Prologue(source, names)
