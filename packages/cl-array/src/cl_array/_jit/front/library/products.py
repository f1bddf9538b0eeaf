"""Matrix products and other sums of products."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cl_array._jit.front import arrays, indexing, numbers
from cl_array._jit.front.library import elementwise, reductions, shaping
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Unsupported, Value
from cl_array._jit.ir.arrays import AXES, View
from cl_array._jit.ir.expressions import (
    Const,
    Expr,
    call,
    compare,
    const,
    counter,
    magnitude,
    product,
    reduction,
)
from cl_array._jit.ir.kinds import DType, Kind

_SHORT = 4
_TWO = const(2)


def _misaligned(left: int, right: int) -> None:
    raise ValueError(f"the operands' core dimensions do not match (size {right} is different from {left})")


def _dtype(t: Tracer, views: Sequence[View]) -> DType:
    dtype = t.limited(np.result_type(*[view.dtype for view in views]))
    if dtype.kind == "b":
        raise Unsupported("it multiplies arrays of booleans", library=True)
    return dtype


def _multiplied(values: Sequence[Expr], dtype: DType) -> Expr:
    factors = [numbers.as_type(value, dtype) for value in values]
    return functools.reduce(lambda left, right: call(operator.mul, Kind(dtype), left, right), factors)


def _matmul(t: Tracer, a: Value, b: Value, /, out: Value = None) -> Value:
    left, right = arrays.as_array(t, a), arrays.as_array(t, b)
    if not left.ndim or not right.ndim:
        raise Unsupported("it raises ValueError: an operand of a matrix product is a scalar")
    depth, other = left.shape[-1], right.shape[-min(right.ndim, 2)]
    t.require([compare(operator.eq, depth, other)], _misaligned, depth, other)
    depth, dtype = other if type(other) is Const else depth, _dtype(t, [left, right])
    is_wide = not any(type(n) is Const and n.head <= _SHORT for n in (depth, right.shape[-1]))
    if left.ndim > 2 == right.ndim and left.start is not None and is_wide and dtype.kind in "fc":
        # A stack of matrices times one matrix is one product, which a library does best.
        stacked = _matmul(t, shaping.reshape(t, left, (product(left.shape[:-1]), left.shape[-1])), right)
        return elementwise.deliver(t, shaping.reshape(t, stacked, (*left.shape[:-1], right.shape[1])), out)
    rows, columns = left.shape[-2:-1], right.shape[-1:] if right.ndim > 1 else ()
    # These views serve only to map a position in the stack of results to one in each operand's stack.
    stacks = [View(view.buffer, view.shape[:-2], AXES[: view.ndim][:-2]) for view in (left, right)]
    batch, places = arrays.broadcast(t, stacks)
    factors = None
    is_short = any(type(extent) is Const and extent.head <= _SHORT for extent in (*rows, *columns, depth))
    if rows and columns and dtype.kind in "fc" and not is_short:
        left, right = factors = arrays.as_array(t, left, dtype), arrays.as_array(t, right, dtype)

    def element(position: Sequence[Expr]) -> Expr:
        step = counter(limit=magnitude(depth))
        one = left.at([*places[0].place(position), *position[len(batch) :][: len(rows)], step])
        two = right.at([*places[1].place(position), step, *position[len(batch) + len(rows) :]])
        return reduction(
            operator.add, [step], [depth], _multiplied([one, two], reductions.accumulator(t, dtype))
        )

    shape = (*batch, *rows, *columns)
    made = (
        arrays.define(t, shape, dtype, element, factors=factors)
        if shape
        else arrays.result(t, (), dtype, element)
    )
    return elementwise.deliver(t, made, out)


def _dot_into(t: Tracer, a: Value, b: Value, out: Value = None) -> Value:
    found = _dot(t, a, b)
    if out is not None:  # Unlike a ufunc, it neither casts nor broadcasts.
        are_arrays = isinstance(found, View) and isinstance(out, View)
        if (
            not are_arrays
            or (found.dtype, found.ndim) != (out.dtype, out.ndim)
            or out.start is None
            or not all(map(t.facts.equal, found.shape, out.shape))
        ):
            raise Unsupported("`out` may not suit the product", library=True)
    return elementwise.deliver(t, found, out)


def _dot(t: Tracer, a: Value, b: Value) -> Value:
    left, right = arrays.as_array(t, a), arrays.as_array(t, b)
    if not left.ndim or not right.ndim:
        return arrays.ufunc_of(t, np.multiply, [left, right])
    if right.ndim > 2 and left.ndim > 1:
        raise Unsupported("it takes the dot product of stacks of matrices", library=True)
    return _matmul(t, left, right)


def _inner(t: Tracer, a: Value, b: Value, /) -> Value:
    right = arrays.as_array(t, b)
    if right.ndim > 2:
        raise Unsupported("it takes the inner product of stacks of matrices", library=True)
    return _dot(t, a, shaping.transpose(t, right))


def _vdot(t: Tracer, a: Value, b: Value, /) -> Value:
    left = shaping.ravel(t, a)
    return _matmul(
        t, arrays.ufunc_of(t, np.conjugate, [left]) if left.dtype.kind == "c" else left, shaping.ravel(t, b)
    )


def _outer(t: Tracer, a: Value, b: Value) -> Value:
    lines = [
        view if view.ndim == 1 else shaping.ravel(t, view)
        for view in (arrays.as_array(t, a), arrays.as_array(t, b))
    ]
    return elementwise.ufunc_outer(t, *lines, ufunc=np.multiply)


def _tensordot(t: Tracer, a: Value, b: Value, axes: Value = _TWO) -> View:
    views, given = (arrays.as_array(t, a), arrays.as_array(t, b)), t.constant(axes, "the axes")
    ends = given if isinstance(given, tuple) else (range(-given, 0), range(given))
    if len(ends) != 2 or (not isinstance(given, tuple) and given < 0):
        raise Unsupported("this use of tensordot is left to NumPy", library=True)
    matrices, shapes, depths = [], [], []
    for view, end in zip(views, ends, strict=True):
        summed = numbers.on_host(normalize_axis_tuple, end, view.ndim)
        kept = [axis for axis in range(view.ndim) if axis not in summed]
        shapes.append([view.shape[axis] for axis in kept])
        depths.append([view.shape[axis] for axis in summed])
        sizes = product(shapes[-1]), product(depths[-1])
        matrices.append(shaping.reshape(t, view.transposed([*kept, *summed]), sizes))
    if len(depths[0]) != len(depths[1]) or not all(map(t.facts.equal, *depths)):
        raise Unsupported("the summed axes of a tensordot may differ", library=True)
    found = _matmul(t, matrices[0], matrices[1].transposed([1, 0]))
    return shaping.reshape(t, found, (*shapes[0], *shapes[1]))


def _cross(t: Tracer, a: Value, b: Value) -> Value:
    views = arrays.as_array(t, a), arrays.as_array(t, b)
    if not all(view.ndim and t.facts.equal(view.shape[-1], const(3)) for view in views):
        raise Unsupported("it takes the cross product of vectors that are not of length 3", library=True)

    def term(first: int, second: int) -> Value:
        factors = [
            indexing.read(t, view, (..., const(k % 3)))
            for view, k in zip(views, (first, second), strict=True)
        ]
        return arrays.ufunc_of(t, np.multiply, factors)

    parts = tuple(arrays.ufunc_of(t, np.subtract, [term(k + 1, k + 2), term(k + 2, k + 1)]) for k in range(3))
    return t.call(np.stack, parts, const(-1))


def _einsum(t: Tracer, subscripts: Value, /, *operands: Value) -> Value:
    views = [arrays.as_array(t, each) for each in operands]
    if (
        not isinstance(subscripts, str)
        or not re.fullmatch(r"[a-zA-Z, ]*(->[a-zA-Z ]*)?", subscripts)
        or len(views) < 2
    ):
        raise Unsupported("this form of einsum is left to NumPy", library=True)
    numbers.on_host(np.einsum, subscripts, *[np.zeros((1,) * view.ndim) for view in views])
    given, arrow, kept = subscripts.replace(" ", "").partition("->")
    labels = given.split(",")
    if not arrow:
        kept = "".join(sorted(letter for letter in given if letter != "," and given.count(letter) == 1))
    extents: dict[str, Expr] = {}
    for view, letters in zip(views, labels, strict=True):
        for letter, extent in zip(letters, view.shape, strict=True):
            if not t.facts.equal(extents.setdefault(letter, extent), extent):
                raise Unsupported(f"the extents of the subscript {letter} may differ", library=True)
    order, dtype = [*kept, *(letter for letter in extents if letter not in kept)], _dtype(t, views)

    def element(position: Sequence[Expr]) -> Expr:
        pairs = zip(views, labels, strict=True)
        values = [view.at([position[order.index(letter)] for letter in letters]) for view, letters in pairs]
        return _multiplied(values, reductions.accumulator(t, dtype))

    shape = [extents[letter] for letter in order]
    return reductions.fold(t, operator.add, shape, range(len(kept), len(order)), element, dtype)


MEANINGS: dict[Any, Any] = {
    np.matmul: _matmul,
    np.dot: _dot_into,
    np.tensordot: _tensordot,
    np.inner: _inner,
    np.vdot: _vdot,
    np.outer: _outer,
    np.cross: _cross,
    np.einsum: _einsum,
}
