"""Functions that a library does best by themselves, but that must not keep a loop around them in CPython."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, indexing, numbers
from cl_array._jit.front.library import ceilings, recipes
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Masked, Unsupported, Value, require_packed
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import (
    ONE,
    SMALL,
    ZERO,
    Expr,
    both,
    call,
    compare,
    const,
    product,
    quotient,
    retag,
)
from cl_array._jit.ir.kinds import INT, INT64, DType, atomic_dtypes

_LARGEST_MATRIX = 12
_CPU_BLOCK, _GPU_BLOCK, _TILE = 8192, 256, 1024
_RTOL, _ATOL, _TEN = const(1e-5), const(1e-8), const(10)


def require(t: Tracer, name: str, is_suitable: bool, beats_numpy: bool = False) -> None:
    """Leave a call to the library, unless it is suitable, and in a loop or faster than NumPy's on a CPU."""
    if not is_suitable or not (t.loop_depth or (beats_numpy and t.device.type == "cpu")):
        raise Unsupported(f"it calls {name}()", library=True)


def _bincount(t: Tracer, x: Value, /, weights: Value = None, minlength: Value = ZERO) -> Value:
    is_selected = isinstance(x, Masked) and weights is None and x.data.ndim == 1
    bins, keep = (x.data, x.mask) if is_selected else (arrays.as_array(t, x), None)
    dtype, length = t.limited(int if weights is None else float), numbers.as_integer(t, minlength)
    weights = None if weights is None else arrays.as_array(t, weights, dtype)
    is_plain = bins.ndim == 1 == getattr(weights, "ndim", 1) and bins.dtype.kind == "i"
    # With no elements, NumPy gives integers even for weights.
    require(t, "bincount", is_plain and (weights is None or t.facts.holds(bins.size - 1)))
    forms = length, t.pin(length)  # An operand of an array operation is known only by its variable.
    fits = any(t.facts.holds(n - 1 - most) for most in ceilings.of_elements(t, bins, keep) for n in forms)
    return t.trusted(recipes.bincount, bins, keep, weights, length, const(fits), dtype)


def _histogram(
    t: Tracer, a: Value, bins: Value = _TEN, range: Value = None, *, weights: Value = None
) -> tuple[View, View]:
    """For bins of equal width."""
    values, ends = arrays.as_array(t, a), () if range is None else arrays.sequence(t, range)
    given = [values] if weights is None else [values, arrays.as_array(t, weights)]
    is_plain = isinstance(bins, Expr) and ends is not None and len(ends) == 2 * (range is not None)
    is_plain &= all(isinstance(each, Expr) and each.kind.dtype.char in "dl" for each in ends or ())
    is_plain &= all(each.dtype == np.float64 and each.ndim == values.ndim for each in given)
    is_plain = is_plain and all(map(t.facts.equal, values.shape, given[-1].shape))
    require(t, "histogram", is_plain, beats_numpy=True)
    line, *others = (t.call(np.ravel, each) for each in given)
    count, dtype = numbers.as_integer(t, bins), np.dtype(np.float64 if others else np.int64)
    require(t, "histogram", t.facts.holds(SMALL - 1 - count), beats_numpy=True)
    edges = t.call(recipes.bin_edges, line, count, tuple(t.call(float, each) for each in ends or ()) or None)
    on_cpu, weights = t.device.type == "cpu", others[0] if others else None
    parts = const(2 * t.device.compute_units if on_cpu and not t.loop_depth else 1)
    tile = const(_TILE) if on_cpu else line.size + 1
    return t.trusted(recipes.histogram, line, weights, edges, parts, tile, dtype), edges


def _flatnonzero(t: Tracer, a: Value) -> View:
    flags = t.call(np.ravel, arrays.as_array(t, a, np.dtype(bool)))
    require(t, "nonzero", True, beats_numpy=True)
    block = const(_CPU_BLOCK if t.device.type == "cpu" else _GPU_BLOCK)
    available = dict(t.available)  # The loops below write no array but their own.
    starts = t.trusted(recipes.block_starts, flags, block)
    total = numbers.to_int(t, indexing.read(t, starts, const(-1)))
    count = t.pin(call(min, INT, call(max, INT, total, ZERO), flags.size))  # The bounds are for proofs.
    t.facts = t.facts.given(both(compare(operator.ge, count, 0), compare(operator.le, count, flags.size)))
    found = arrays.allocate(t, (count,), np.dtype(np.int64))
    t.trusted(recipes.fill_positions, found, flags, starts, block)
    t.available = available
    return found


def _nonzero(t: Tracer, a: Value) -> tuple[View, ...]:
    view = arrays.as_array(t, a)
    require(t, "nonzero", view.ndim > 0, beats_numpy=True)
    places = _flatnonzero(t, view)

    def coordinate(axis: int, position: Sequence[Expr]) -> Expr:
        stride, extent = (call(max, INT, n, ONE) for n in (product(view.shape[axis + 1 :]), view.shape[axis]))
        index = quotient(call(retag, INT, places.at(position)), stride)
        return call(retag, INT64, call(operator.mod, INT, index, extent) if axis else index)

    if view.ndim == 1:
        return (places,)
    return tuple(
        arrays.define(t, places.shape, places.dtype, functools.partial(coordinate, axis))
        for axis in range(view.ndim)
    )


def _each_key(t: Tracer, function: Any, table: View, keys: View, detail: Value, dtype: DType) -> Value:
    if keys.ndim:
        return t.call(recipes.for_each, function, table, keys, detail, dtype)
    return t.call(function, table, indexing.read(t, keys, ()), detail)


def _searchsorted(t: Tracer, a: Value, v: Value, side: Value = "left") -> Value:
    table, keys = arrays.as_array(t, a), arrays.as_array(t, v)
    dtype = t.limited(np.result_type(table.dtype, keys.dtype))
    require(t, "searchsorted", table.ndim == 1 and dtype.kind != "c" and side in ("left", "right"))
    keys = arrays.as_array(t, keys, dtype)  # Comparing with them converts the table's elements.
    return _each_key(t, recipes.search, table, keys, const(side == "right"), np.dtype(np.int64))


def _interp(t: Tracer, x: Value, xp: Value, fp: Value) -> Value:
    dtype = t.limited(float)
    points, table, values = (arrays.as_array(t, each, dtype) for each in (x, xp, fp))
    require(t, "interp", table.ndim == values.ndim == 1)
    return _each_key(t, recipes.interpolate, table, points, values, dtype)


def _square(t: Tracer, name: str, a: Value, *others: View) -> View:
    """A small matrix, in double precision as NumPy computes."""
    matrix = arrays.as_array(t, a)
    dtypes, allowed = [each.dtype for each in (matrix, *others)], "fd" if name == "cholesky" else "fdFD"
    is_number = all(each.kind in "iu" or each.char in allowed for each in dtypes)
    is_square = matrix.ndim == 2 and t.facts.equal(*matrix.shape)
    require(t, name, is_number and is_square and t.facts.holds(_LARGEST_MATRIX - matrix.shape[0]))
    return arrays.as_array(t, matrix, t.limited(np.result_type(float, *dtypes)))


def _narrowed(t: Tracer, value: Value, *given: View) -> Value:
    if not all(each.dtype.char in "fF" for each in given):
        return value
    dtype = np.result_type(*[each.dtype for each in given])
    return numbers.as_type(value, dtype) if isinstance(value, Expr) else arrays.as_array(t, value, dtype)


def _of_matrix(name: str, recipe: Any) -> Callable[..., Value]:
    def meaning(t: Tracer, a: Value) -> Value:
        given = arrays.as_array(t, a)
        return _narrowed(t, t.call(recipe, _square(t, name, given)), given)

    return meaning


def _solve(t: Tracer, a: Value, b: Value) -> Value:
    given, right = arrays.as_array(t, a), arrays.as_array(t, b)
    matrix = _square(t, "solve", given, right)
    require(
        t, "solve", right.ndim == 1 or (right.ndim == 2 and t.facts.holds(_LARGEST_MATRIX - right.shape[1]))
    )
    columns = right if right.ndim == 2 else indexing.read(t, right, (..., None))
    found = t.call(recipes.solve, matrix, arrays.as_array(t, columns, matrix.dtype))
    return _narrowed(t, found if right.ndim == 2 else indexing.read(t, found, (..., ZERO)), given, right)


def _inverse(t: Tracer, a: Value) -> Value:
    given = arrays.as_array(t, a)
    matrix = _square(t, "inv", given)
    return _narrowed(
        t, t.call(recipes.solve, matrix, t.call(np.eye, matrix.shape[0], dtype=matrix.dtype)), given
    )


def _is_close(t: Tracer, a: Value, b: Value, rtol: Value = _RTOL, atol: Value = _ATOL) -> Value:
    one, other = arrays.operand(t, a), arrays.operand(t, b)
    require(t, "isclose", True, beats_numpy=True)
    require_packed(one, other)
    if isinstance(other, Expr) and other.kind.weak and other.kind.family in "bif":
        other = t.call(float, other)
    elif arrays.kind_of_operand(other).family in "bi":
        other = t.call(np.astype, other, t.limited(float))
    return t.call(recipes.is_close, one, other, rtol, atol)


def _all_close(t: Tracer, a: Value, b: Value, rtol: Value = _RTOL, atol: Value = _ATOL) -> Value:
    return numbers.truth(t.call(np.all, _is_close(t, a, b, rtol, atol)))


def _array_equal(t: Tracer, a1: Value, a2: Value) -> Value:
    one, other = arrays.as_array(t, a1), arrays.as_array(t, a2)
    require(t, "array_equal", one.ndim == other.ndim and all(map(t.facts.equal, one.shape, other.shape)))
    return numbers.truth(t.call(np.all, t.call(np.equal, one, other)))


def ufunc_at(t: Tracer, a: Value, indices: Value, b: Value, /, *, ufunc: np.ufunc) -> None:
    """`ufunc.at`, which applies a function once for each time that an index occurs."""
    name = f"{ufunc.__name__}.at"
    adds = ufunc is np.add and isinstance(a, View) and a.dtype in atomic_dtypes(t.device)
    if not adds:
        require(t, name, isinstance(a, View) and ufunc.nin == 2 and ufunc is not np.power, beats_numpy=True)
    operand = arrays.as_array(t, b)
    *types, dtype = numbers.loop_types(t, ufunc, [arrays.kind_of_operand(each) for each in (a, operand)])
    if adds and dtype == a.dtype:
        indexing.update(t, a, indices, arrays.as_array(t, operand, dtype), None)
        return
    require(t, name, np.can_cast(dtype, a.dtype, "same_kind"), beats_numpy=True)

    def combine(old: Expr, new: Expr) -> Expr:
        return numbers.as_type(numbers.apply(t, ufunc, dtype, [numbers.as_type(old, types[0]), new]), a.dtype)

    indexing.update(t, a, indices, arrays.as_array(t, operand, types[1]), combine)


MEANINGS: dict[Any, Any] = {
    np.bincount: _bincount,
    np.histogram: _histogram,
    np.flatnonzero: _flatnonzero,
    np.nonzero: _nonzero,
    np.argwhere: lambda t, a: t.call(np.stack, _nonzero(t, a), ONE),
    np.searchsorted: _searchsorted,
    np.interp: _interp,
    np.isclose: _is_close,
    np.allclose: _all_close,
    np.array_equal: _array_equal,
    np.linalg.solve: _solve,
    np.linalg.inv: _inverse,
    np.linalg.det: _of_matrix("det", recipes.determinant),
    np.linalg.cholesky: _of_matrix("cholesky", recipes.cholesky),
}
