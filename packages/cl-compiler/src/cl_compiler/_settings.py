"""The settings that every launch reads: the target, and whether to simulate. It imports no other layer."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

_OFF = frozenset({"", "0", "false", "no", "off"})
# For a variable that is not set, `os.environ.get` takes a quarter as long as a whole launch.
_environ: Any = os.environ
_VARIABLES = _environ._data
_TARGET, _SIMULATE = map(_environ.encodekey, ("CL_COMPILER_TARGET", "CL_COMPILER_SIMULATE"))
# Whether to simulate the user's kernels, and whether to simulate libraries' kernels.
_chosen: ContextVar[tuple[bool, bool] | None] = ContextVar("simulate", default=None)


def target() -> str | None:
    """The target that the environment asks for."""
    return os.environ.get("CL_COMPILER_TARGET") if _TARGET in _VARIABLES else None


@contextlib.contextmanager
def simulate(enabled: bool = True, *, library: bool = False) -> Iterator[None]:
    """Have CPython run the kernels that this thread or task launches, once for each work-item.

    Debuggers, `print` and coverage then see them as ordinary functions. Data races and reads of unwritten
    local memory raise RaceError.

    Args:
        enabled: With False, kernels run compiled, whatever `CL_COMPILER_SIMULATE` or an outer block says.
        library: Whether to simulate the kernels of libraries, such as cl-array, as well.
    """
    token = _chosen.set((bool(enabled), bool(enabled and library)))
    try:
        yield
    finally:
        _chosen.reset(token)


def simulates(library: bool) -> bool:
    """Whether a launch of a library's kernel, or of the user's, is to be simulated now."""
    chosen = _chosen.get()
    if chosen is not None:
        return chosen[library]
    if library or _SIMULATE not in _VARIABLES:
        return False
    return os.environ.get("CL_COMPILER_SIMULATE", "").lower() not in _OFF


def compiles_libraries_for(wanted: str | None) -> bool:
    """`not simulates(True) and target() == wanted`, in one call."""
    if (chosen := _chosen.get()) is not None and chosen[True]:
        return False
    return target() == wanted if _TARGET in _VARIABLES else wanted is None
