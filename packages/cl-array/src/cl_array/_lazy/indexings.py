"""How a pending node's elements map to those of its operands, where that is not by broadcasting."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from cl_array._base.layout import Ints, stretched
from cl_core.extend import View


class Window(NamedTuple):
    """The node is a view of its one operand, such as a slice or a transpose, as that was at one moment."""

    shape: Ints
    steps: tuple[Ints, ...]
    """For each axis of the operand, how far a step along each axis of the view moves along it."""
    starts: Ints
    """The operand's index of the view's first element."""


@functools.lru_cache(4096)
def through(window: Window, strides: Ints) -> tuple[Ints, int]:
    """The strides and the added offset of a window on memory that has some strides."""
    moves = [[stride * step for step in steps] for stride, steps in zip(strides, window.steps, strict=True)]
    shift = sum(stride * start for stride, start in zip(strides, window.starts, strict=True))
    return tuple(map(sum, zip(*moves, strict=True))), shift


@functools.lru_cache(4096)
def through_all(windows: tuple[Window, ...], shape: Ints, strides: Ints) -> tuple[Ints, int]:
    """`through` each window in turn, for memory that is first broadcast to what the window is on."""
    offset = 0
    for window in windows:
        strides, shift = through(window, stretched(shape, strides, len(window.steps)))
        shape, offset = window.shape, offset + shift
    return strides, offset


class Placement(NamedTuple):
    """The node's operation is one of `placements`. It takes stored operands whole, and then positions."""

    axes: Ints
    """For each position, the node's axis along which it counts."""
    starts: Ints


@dataclass(slots=True)
class Packing:
    """The node is the elements of its first operand where the second is true. No other kernel can compute it.

    The third operand has the running counts of the mask. All three are stored.
    """

    pack: Callable[[Any], View]
    """Materialises the node, without waiting."""
    condition: Any = None
    """If the mask was computed from the first operand alone, as in `x[x > 0]`, then how."""
    uses: int = 0
    """How many kernels have read the first operand in the node's place."""
