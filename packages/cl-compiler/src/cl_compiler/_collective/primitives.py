"""What this package's functions stand on: the simulated work-item, and steps that only the compiler has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cl_compiler._intrinsics import forward, running_item
from cl_compiler._typing.meanings import lowers


def work_item(caller: str) -> Any:
    """The work-item that CPython is running. Outside a kernel, the error names the caller."""
    return running_item.get(None) or forward(caller)


def primitive(lowering: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernel-language code call a lowering, without its first argument."""
    return lowers(lowering)(lowering)
