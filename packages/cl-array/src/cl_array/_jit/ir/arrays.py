"""Views of buffers, and which buffers may be the same memory."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from cl_array._jit.ir.expressions import ONE, ZERO, Buffer, Expr, counter, load, product, split, substitute
from cl_array._jit.ir.kinds import DType

AXES = tuple(counter() for _ in range(16))
"""What stands for the position along each axis in a view's indices."""


@dataclass(frozen=True, eq=False)
class View:
    """An array, as NumPy's basic indexing gives it. Each of the buffer's indices is affine in `AXES`."""

    buffer: Buffer
    shape: tuple[Expr, ...]
    indices: tuple[Expr, ...]
    writable: bool = True

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self.buffer.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> Expr:
        """The number of elements."""
        return product(self.shape)

    def place(self, position: Sequence[Expr]) -> tuple[Expr, ...]:
        """The buffer's indices for an element."""
        mapping = dict(zip(AXES, position, strict=False))
        return tuple([substitute(index, mapping) for index in self.indices])

    def at(self, position: Sequence[Expr]) -> Expr:
        """Read an element."""
        return load(self.buffer, self.place(position))

    def remapped(self, shape: Sequence[Expr], position: Sequence[Expr]) -> View:
        """The view of a shape whose element at `AXES` is this one's at `position`."""
        return View(self.buffer, tuple(shape), self.place(position), self.writable)

    def transposed(self, order: Sequence[int]) -> View:
        """The view whose axes are these of this one."""
        position = [AXES[order.index(axis)] for axis in range(self.ndim)]
        return self.remapped([self.shape[axis] for axis in order], position)

    @functools.cached_property
    def start(self) -> Expr | None:
        """Where the elements begin in a dense buffer, if they lie side by side in C order."""
        if not self.buffer.dense:
            return None
        rest, stride = self.buffer.flat(self.indices), ONE
        for axis in reversed(range(self.ndim)):
            factor, rest = split(rest, AXES[axis])
            if self.shape[axis] is not ONE and factor is not stride:
                return None
            stride = stride * self.shape[axis]
        return rest

    @property
    def is_whole(self) -> bool:
        """Whether this is the buffer itself."""
        return self.shape == self.buffer.shape and self.indices == whole(self.buffer).indices

    @property
    def order(self) -> tuple[int, ...]:
        """The axes from the slowest in memory to the fastest."""

        def rank(axis: int) -> int:
            moved = [place for place, index in enumerate(self.indices) if AXES[axis] in index.variables]
            return moved[0] if moved else -1

        ranks = list(map(rank, range(self.ndim)))
        moving = iter(sorted((axis for axis in range(self.ndim) if ranks[axis] >= 0), key=ranks.__getitem__))
        return tuple(axis if ranks[axis] < 0 else next(moving) for axis in range(self.ndim))


def whole(buffer: Buffer, writable: bool = True) -> View:
    """All of a buffer."""
    indices = tuple(ZERO if extent is ONE else axis for axis, extent in zip(AXES, buffer.shape, strict=False))
    return View(buffer, buffer.shape, indices, writable)


def roots(buffer: Buffer) -> list[Buffer]:
    """The inputs and allocations that a buffer may be."""
    found = [buffer]
    for each in found:
        found += [source for source in dict.fromkeys((each.sources or {}).values()) if source not in found]
    return [each for each in found if each.sources is None]


def may_alias(one: Buffer, other: Buffer) -> bool:
    """Whether two buffers that are both in scope may share memory.

    Handles of one join are compared edge by edge, so two arrays that a loop swaps stay distinct.
    """
    pending = [(one, other)]
    seen = set()
    for first, second in pending:
        if first is second or first in second.overlaps:
            return True
        early, late = (first, second) if first.serial < second.serial else (second, first)
        if early.sources is not None and late.is_input:  # Inputs are read lazily, but exist from the start.
            early, late = late, early
        if late.sources is None or (early, late) in seen:
            continue
        seen.add((early, late))
        if early.sources is not None and early.join is late.join:
            edges = early.sources.keys() & late.sources.keys()
            pending += [(early.sources[edge], late.sources[edge]) for edge in edges]
        else:
            pending += [(early, source) for source in late.sources.values()]
    return False
