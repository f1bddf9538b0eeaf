"""More functions that must not keep a loop in CPython: those that loops apply to short windows of data."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, indexing, numbers
from cl_array._jit.front.library import recipes, shaping
from cl_array._jit.front.library.inlined import require
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Value
from cl_array._jit.ir.arrays import View
from cl_array._jit.ir.expressions import (
    FALSE,
    ONE,
    TRUE,
    Expr,
    call,
    compare,
    const,
    product,
    quotient,
    retag,
)
from cl_array._jit.ir.kinds import INT, INT64

_LONGEST_SORT = 128
"""Its time grows with the square of the length."""
_LAST = const(-1)
_BACKWARDS = slice(None, None, _LAST)


def _short_line(t: Tracer, name: str, a: Value, axis: Value) -> View:
    view = arrays.as_array(t, a)
    is_plain = view.dtype.kind != "c" and (
        axis is None or (view.ndim == 1 and t.constant(axis, "an axis") in (0, -1))
    )
    require(t, name, is_plain and bool(t.loop_depth) and t.facts.holds(_LONGEST_SORT - view.size))
    return shaping.flatten(t, view)


def sort(t: Tracer, a: Value, axis: Value = _LAST, kind: Value = None) -> View:
    """`np.sort`."""
    require(t, "sort", kind in (None, "quicksort", "mergesort", "heapsort", "stable"))
    line = _short_line(t, "sort", a, axis)
    found: View = t.trusted(recipes.order_of, line, line)
    return found


def _argsort(t: Tracer, a: Value, axis: Value = _LAST, kind: Value = None) -> Value:
    """Only if it is stable, since NumPy's order of equal elements otherwise depends on the processor."""
    require(t, "argsort", kind in ("mergesort", "stable"))
    line = _short_line(t, "argsort", a, axis)
    return t.trusted(recipes.order_of, line, t.call(np.arange, line.size))


def _median(t: Tracer, a: Value, axis: Value = None) -> Value:
    line = _short_line(t, "median", a, axis)
    return t.call(recipes.median, t.trusted(recipes.order_of, line, line))


def _convolve(t: Tracer, a: Value, v: Value, mode: Value = "full") -> Value:
    long, short = arrays.as_array(t, a), arrays.as_array(t, v)
    dtype = t.limited(np.result_type(long.dtype, short.dtype))
    is_plain = long.ndim == short.ndim == 1 and dtype.char not in "?e" and mode in ("full", "same", "valid")
    require(t, "convolve", is_plain)
    if not t.facts.holds(long.size - short.size):
        long, short = short, long
    extra = short.size - 1
    require(t, "convolve", t.facts.holds(extra, long.size - short.size))
    first, count = {
        "full": (const(0), long.size + extra),
        "same": (quotient(extra, 2), long.size),
        "valid": (extra, long.size - extra),
    }[mode]
    return t.trusted(
        recipes.convolve, *[arrays.as_array(t, each, dtype) for each in (long, short)], first, count
    )


def _correlate(t: Tracer, a: Value, v: Value, mode: Value = "valid") -> Value:
    long, short = arrays.as_array(t, a), arrays.as_array(t, v)
    require(t, "correlate", long.ndim == short.ndim == 1 and t.facts.holds(long.size - short.size))
    short = indexing.read(t, short, _BACKWARDS)
    return _convolve(t, long, t.call(np.conjugate, short) if short.dtype.kind == "c" else short, mode)


def _gradient(t: Tracer, f: Value, *spacings: Value, axis: Value = None) -> Value:
    view = arrays.as_array(t, f)
    given = t.constant(axis, "an axis")
    order = range(view.ndim) if given is None else given if isinstance(given, tuple) else [given]
    axes = [shaping.axis_of(t, const(each), view.ndim) for each in order]
    is_plain = len(spacings) in (0, 1, len(axes)) and all(isinstance(each, Expr) for each in spacings)
    is_plain &= view.dtype.kind != "b" and 0 < len(axes) == len(set(axes))
    require(
        t, "gradient", is_plain and t.facts.holds(*[view.shape[each] - 2 for each in axes]), beats_numpy=True
    )
    view = view if view.dtype.kind in "fc" else arrays.as_array(t, view, t.limited(float))
    found = []
    for along, spacing in zip(axes, (spacings or (const(1.0),)) * len(axes), strict=False):
        swapped = list(range(view.ndim))
        swapped[0], swapped[along] = along, 0
        found.append(t.call(recipes.slopes, view.transposed(swapped), spacing).transposed(swapped))
    return found[0] if len(found) == 1 else tuple(found)


def _without_nans(name: str, recipe: Any, details: tuple[Any, ...], t: Tracer, a: Value) -> Value:
    view = arrays.as_array(t, a)
    require(t, name, view.dtype.char in "fd" and view.ndim > 0)
    return t.call(recipe, view, *details)


def _outside(index: int, size: int) -> None:
    raise ValueError(f"index {index} is out of bounds for array with size {size}")


def _unravel_index(t: Tracer, indices: Value, shape: Value) -> tuple[Expr, ...]:
    require(t, "unravel_index", isinstance(indices, Expr) and type(shape) is tuple and bool(shape))
    index, extents = numbers.as_integer(t, indices), [numbers.as_integer(t, each) for each in shape]
    require(t, "unravel_index", t.facts.holds(*extents))
    size = functools.reduce(functools.partial(numbers.operate, t, operator.mul), extents)
    t.require([compare(operator.ge, index, 0), compare(operator.lt, index, size)], _outside, index, size)
    found = []
    for axis, extent in enumerate(extents):
        whole = quotient(index, call(max, INT, product(extents[axis + 1 :]), ONE))
        found.append(call(retag, INT64, call(operator.mod, INT, whole, call(max, INT, extent, ONE))))
    return tuple(found)


_LEAST, _GREATEST = const(-math.inf), const(math.inf)
_NAN_FUNCTIONS: dict[Any, tuple[Any, ...]] = {
    np.nanargmax: (recipes.nan_position, (np.argmax, _LEAST)),
    np.nanargmin: (recipes.nan_position, (np.argmin, _GREATEST)),
    np.nanmax: (recipes.nan_extreme, (np.max, _LEAST)),
    np.nanmin: (recipes.nan_extreme, (np.min, _GREATEST)),
    np.nansum: (recipes.nan_sum, (FALSE,)),
    np.nanmean: (recipes.nan_sum, (TRUE,)),
}

MEANINGS: dict[Any, Any] = {
    np.sort: sort,
    np.argsort: _argsort,
    np.median: _median,
    np.convolve: _convolve,
    np.correlate: _correlate,
    np.gradient: _gradient,
    np.unravel_index: _unravel_index,
    **{each: functools.partial(_without_nans, each.__name__, *how) for each, how in _NAN_FUNCTIONS.items()},
}
