"""The steps that expressions are made of."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, slots=True, eq=False)
class Operation:
    """A function of scalars at fixed types. Kernels are looked up by its identity, so make each one once."""

    function: Callable[..., Any]
    casts: tuple[type | None, ...]
    """What each operand is converted to first, if anything."""
    dtype: np.dtype[Any]
    cost: float
    """The time for one element, as the number of bytes that memory would move meanwhile."""


def identity(value: Any) -> Any:
    return value


@functools.cache
def conversion(source: np.dtype[Any], target: np.dtype[Any]) -> Operation:
    """The operation that `astype` is."""
    if source == target:
        return Operation(identity, (None,), target, 0)
    return Operation(target.type, (None,), target, 0.25)
