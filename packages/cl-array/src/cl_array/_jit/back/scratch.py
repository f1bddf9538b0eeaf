"""How much memory the arrays that a kernel allocates may need, from what is known before its launch."""

from __future__ import annotations

from cl_array._jit.ir.bounds import Bounds
from cl_array._jit.ir.expressions import (
    Buffer,
    Const,
    Expr,
    product,
)
from cl_array._jit.ir.facts import at_least_zero
from cl_array._jit.ir.statements import Allocate, Body, walk

PRIVATE_ELEMENTS = 32


def is_private(buffer: Buffer) -> bool:
    """Whether an array is so small that a work-item keeps it in registers."""
    return type(size := product(buffer.shape)) is Const and 0 < size.head <= PRIVATE_ELEMENTS


def scratch_sizes(body: Body) -> dict[Buffer, Expr] | None:
    """The most elements of each array that some statements allocate, or None if one has no bound."""
    allocated = [each.buffer for each in walk(body) if isinstance(each, Allocate)]
    bounds, sizes = Bounds(body) if allocated else None, {}
    for buffer in allocated:
        assert bounds is not None
        extents = [bound for extent in buffer.shape if (bound := bounds.bound(extent, True)) is not None]
        if len(extents) < len(buffer.shape):
            return None
        sizes[buffer] = product(map(at_least_zero, extents))
    return sizes
