"""NumPy's reductions and products, on small arrays and on views of any length."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, lazy_arrays, small_arrays
from cl_compiler._front.arrays.array_attributes import size_of
from cl_compiler._front.arrays.elements import ZERO
from cl_compiler._front.arrays.lazy_arrays import as_any_array
from cl_compiler._front.arrays.small_arrays import Indices, as_array, item
from cl_compiler._front.control import merging
from cl_compiler._front.objects import operators
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._library import array_creation, array_views
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.structure import describe, is_known
from cl_compiler._typing.values import AnyArray, DType, PyValue, Slice, is_number

meanings = Meanings()


_WHOLE = Slice(None, None, None)
_BLOCK = 1024


def _fold(
    context: Context, shape: Indices, initial: PyValue, step: Callable[[PyValue, Indices], PyValue]
) -> PyValue:
    """Run `total = step(total, indices)` over a shape. The total keeps the type that it starts with."""
    slot = merging.number_slot(context, "total", [initial])
    transfer = merging.Transfer(context)
    transfer.store([(slot, initial)])
    small_arrays.for_each(
        context, shape, lambda at: transfer.store([(slot, step(merging.read(context, slot), at))])
    )
    return merging.read(context, slot)


def _add_up(context: Context, shape: Indices, zero: Any, term: Callable[[Indices], PyValue]) -> PyValue:
    """The sum of a term for each index. Long float32 sums go by blocks, or they would lose most digits."""
    extents = [int(extent.value) if isinstance(extent, Constant) else math.inf for extent in shape]
    if zero.dtype not in (np.float32, np.complex64) or math.prod(extents) <= _BLOCK:
        return _fold(context, shape, zero, lambda total, at: context.call(np.add, total, term(at)))

    def add_block(total: PyValue, at: Indices) -> PyValue:
        start = context.compute(Op.MUL, at[0], integer(_BLOCK), exact=True)
        count = context.compute(Op.MIN, context.compute(Op.SUB, shape[0], start, exact=True), integer(_BLOCK))

        def add_row(part: PyValue, row: Indices) -> PyValue:
            index = context.compute(Op.ADD, start, row[0], exact=True)
            rest = _add_up(context, shape[1:], zero, lambda at: term((index, *at))) if shape[1:] else None
            return context.call(np.add, part, term((index,)) if rest is None else rest)

        return context.call(np.add, total, _fold(context, (count,), zero, add_row))

    padded = context.compute(Op.ADD, shape[0], integer(_BLOCK - 1), exact=True)
    return _fold(
        context, (context.compute(Op.SHR, padded, integer(_BLOCK.bit_length() - 1)),), zero, add_block
    )


def _specialised(context: Context, a: PyValue) -> AnyArray:
    """The array, with constants for the extents that the kernel is already specialised on."""
    array = as_any_array(context, a)
    fixed, find = context.kernel.inputs.required_extents, context.kernel.formulas.find
    return replace(
        array, shape=tuple(integer(fixed[f]) if (f := find(e)) in fixed else e for e in array.shape)
    )


def _along(context: Context, a: PyValue, axis: PyValue, reduce: Callable[[AnyArray], PyValue]) -> PyValue:
    array = _specialised(context, a)
    if axis is None:
        return reduce(array)
    axis = array_views.known_axis(context, axis, len(array.shape))
    order = (*(k for k in range(len(array.shape)) if k != axis), axis)
    rows = array_views.transpose(context, array, order)
    if len(order) == 1:
        return reduce(rows)
    return lazy_arrays.make(
        context, rows.shape[:-1], lambda at: reduce(lazy_arrays.select(context, rows, at)), [rows]
    )


def _accumulator(dtype: DType) -> DType:
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _total(context: Context, array: AnyArray, function: PyValue, identity: int, dtype: DType) -> PyValue:
    inner = _accumulator(dtype).type

    def term(at: Indices) -> PyValue:
        return context.call(inner, item(context, array, at))

    if function is np.add:
        total = _add_up(context, array.shape, inner(identity), term)
    else:
        total = _fold(
            context, array.shape, inner(identity), lambda so_far, at: context.call(function, so_far, term(at))
        )
    return context.call(dtype.type, total)


def _sum_dtype(context: Context, array: AnyArray, dtype: PyValue) -> DType:
    return np.zeros(1, array.dtype).sum().dtype if dtype is None else array_creation.as_dtype(context, dtype)


@meanings.lowers(np.sum)
def _sum(context: Context, a: PyValue, axis: PyValue = None, dtype: PyValue = None) -> PyValue:
    return _along(
        context, a, axis, lambda row: _total(context, row, np.add, 0, _sum_dtype(context, row, dtype))
    )


@meanings.lowers(np.prod)
def _prod(context: Context, a: PyValue, axis: PyValue = None, dtype: PyValue = None) -> PyValue:
    return _along(
        context, a, axis, lambda row: _total(context, row, np.multiply, 1, _sum_dtype(context, row, dtype))
    )


@meanings.lowers(np.any)
def _any(context: Context, a: PyValue, axis: PyValue = None) -> PyValue:
    return _sum(context, a, axis, np.bool_)


@meanings.lowers(np.all)
def _all(context: Context, a: PyValue, axis: PyValue = None) -> PyValue:
    return _prod(context, a, axis, np.bool_)


def _float_dtype(context: Context, dtype: DType) -> DType:
    return dtype if dtype.kind in "fc" else context.weak_float


@meanings.lowers(np.mean)
def _mean(context: Context, a: PyValue, axis: PyValue = None) -> PyValue:
    def mean(row: AnyArray) -> PyValue:
        dtype = _float_dtype(context, row.dtype)
        total = _total(context, row, np.add, 0, _accumulator(dtype))
        return context.call(dtype.type, context.call(np.divide, total, context.attribute(row, "size")))

    return _along(context, a, axis, mean)


def _squares(context: Context, row: AnyArray, centre: PyValue = None) -> PyValue:
    dtype = _float_dtype(context, row.dtype)

    def term(at: Indices) -> PyValue:
        value = context.call(dtype.type, item(context, row, at))
        value = value if centre is None else context.call(np.subtract, value, centre)
        return context.call(_square_modulus, value)

    real = np.finfo(dtype).dtype
    return context.call(real.type, _add_up(context, row.shape, _accumulator(real).type(0), term))


def _square_modulus(value: Any) -> Any:
    return value.real * value.real + value.imag * value.imag if value.dtype.kind == "c" else value * value


@meanings.lowers(np.var)
def _var(context: Context, a: PyValue, axis: PyValue = None, *, ddof: PyValue = 0) -> PyValue:
    def variance(row: AnyArray) -> PyValue:
        count = context.call(max, context.call(operator.sub, context.attribute(row, "size"), ddof), 0)
        return context.call(np.divide, _squares(context, row, _mean(context, row)), count)

    return _along(context, a, axis, variance)


@meanings.lowers(np.std)
def _std(context: Context, a: PyValue, axis: PyValue = None, *, ddof: PyValue = 0) -> PyValue:
    return context.call(np.sqrt, _var(context, a, axis, ddof=ddof))


def _require_elements(context: Context, array: AnyArray, name: str) -> None:
    filled = context.compute(Op.LT, ZERO, size_of(context, array.shape))
    context.require(filled, ValueError, f"{name}() of an array with no elements")


def _extreme(context: Context, a: PyValue, axis: PyValue, function: np.ufunc) -> PyValue:
    def extreme(row: AnyArray) -> PyValue:
        _require_elements(context, row, function.__name__[:3])
        first = item(context, row, (ZERO,) * len(row.shape))
        return _fold(
            context, row.shape, first, lambda best, at: context.call(function, best, item(context, row, at))
        )

    return _along(context, a, axis, extreme)


@meanings.lowers(np.max, np.amax)
def _max(context: Context, a: PyValue, axis: PyValue = None) -> PyValue:
    return _extreme(context, a, axis, np.maximum)


@meanings.lowers(np.min, np.amin)
def _min(context: Context, a: PyValue, axis: PyValue = None) -> PyValue:
    return _extreme(context, a, axis, np.minimum)


def _place_of_best(row: Any, better: Callable[[Any, Any], Any]) -> Any:
    place, best = 0, row[0]
    for index in range(1, len(row)):
        if best == best and (better(row[index], best) or row[index] != row[index]):
            place, best = index, row[index]
    return np.int64(place)


def _arg_extreme(context: Context, a: PyValue, axis: PyValue, name: str, better: PyValue) -> PyValue:
    def search(row: AnyArray) -> PyValue:
        _require_elements(context, row, name)
        return context.call(
            _place_of_best, row if len(row.shape) == 1 else array_views.flatten(context, row), better
        )

    return _along(context, a, axis, search)


@meanings.lowers(np.argmax)
def _argmax(context: Context, a: PyValue, axis: PyValue = None) -> PyValue:
    return _arg_extreme(context, a, axis, "argmax", operator.gt)


@meanings.lowers(np.argmin)
def _argmin(context: Context, a: PyValue, axis: PyValue = None) -> PyValue:
    return _arg_extreme(context, a, axis, "argmin", operator.lt)


def _running_sum(values: Any) -> Any:
    for index in range(1, len(values)):
        values[index] += values[index - 1]
    return values


@meanings.lowers(np.cumsum)
def _cumsum(context: Context, a: PyValue) -> PyValue:
    array = array_views.flatten(context, as_array(context, a))
    return context.call(_running_sum, small_arrays.copy(context, array, _sum_dtype(context, array, None)))


@meanings.lowers(np.trace)
def _trace(context: Context, a: PyValue) -> PyValue:
    return _sum(context, array_views.diagonal(context, a))


@meanings.lowers(np.linalg.norm)
def _norm(context: Context, x: PyValue, ord: PyValue = None, axis: PyValue = None) -> PyValue:
    def norm(row: AnyArray) -> PyValue:
        if ord is None or (ord, len(row.shape)) in ((2, 1), ("fro", 2)):
            return context.call(np.sqrt, _squares(context, row))
        if len(row.shape) != 1 or not is_known(ord) or ord not in (1, np.inf):
            raise Refusal(
                "a kernel supports only the vector norms 1, 2 and inf, and the Frobenius norm",
                "Write the formula out.",
            )
        dtype = _float_dtype(context, row.dtype)
        fixed = lazy_arrays.is_fixed(context, row.shape)
        floats = small_arrays.copy(context, row, dtype) if fixed else context.call(np.astype, row, dtype)
        sizes = context.call(np.absolute, floats)
        return _sum(context, sizes) if ord == 1 else _max(context, sizes)

    return _along(context, x, axis, norm)


def _inner(context: Context, left: AnyArray, right: AnyArray, conjugate: bool = False) -> PyValue:
    dtype = np.result_type(left.dtype, right.dtype)
    inner = _accumulator(dtype).type

    def term(at: Indices) -> PyValue:
        one, other = (context.call(inner, item(context, side, at)) for side in (left, right))
        one = context.call(np.conjugate, one) if conjugate and dtype.kind == "c" else one
        return context.call(np.multiply, one, other)

    shape = left.shape if isinstance(left.shape[0], Constant) else right.shape
    return context.call(dtype.type, _add_up(context, shape, inner(0), term))


def _require_same_length(context: Context, left: Operand, right: Operand) -> None:
    small_arrays.require_extent(
        context, left, right, "the inner dimensions of a product differ: {} and {}".format
    )


@meanings.lowers(np.matmul, operator.matmul)
def _matmul(context: Context, a: PyValue, b: PyValue, /) -> PyValue:
    left, right = _specialised(context, a), _specialised(context, b)
    if not (0 < len(left.shape) < 3 and 0 < len(right.shape) < 3):
        problem = f"a kernel multiplies vectors and matrices, not {describe(a)} and {describe(b)}"
        raise Refusal(problem, "Use `*` for numbers, and a loop for batches.")
    _require_same_length(context, left.shape[-1], right.shape[0])
    columns = array_views.transpose(context, right)
    shape, split = (*left.shape[:-1], *right.shape[1:]), len(left.shape) - 1
    for side, other in ((left, right), (right, left)):
        if len(other.shape) == 2:
            lazy_arrays.refuse_repeating(side)

    def element(at: Indices) -> PyValue:
        return _inner(
            context,
            lazy_arrays.select(context, left, at[:split]),
            lazy_arrays.select(context, columns, at[split:]),
        )

    return lazy_arrays.make(context, shape, element, [left, right]) if shape else element(())


@meanings.lowers(np.dot)
def _dot(context: Context, a: PyValue, b: PyValue) -> PyValue:
    if any(is_number(elements.unwrap(context, side)) for side in (a, b)):
        return operators.apply(context, operator.mul, as_any_array(context, a), as_any_array(context, b))
    return _matmul(context, a, b)


@meanings.lowers(np.inner)
def _inner_product(context: Context, a: PyValue, b: PyValue, /) -> PyValue:
    return _dot(context, a, context.call(np.transpose, b))


@meanings.lowers(np.vdot, np.vecdot)
def _vdot(context: Context, a: PyValue, b: PyValue, /) -> PyValue:
    left, right = _specialised(context, a), _specialised(context, b)
    if len(left.shape) != 1 or len(right.shape) != 1:
        raise Refusal(
            "in a kernel, this product takes only 1-d arrays", "Index the rows, or use `.flatten()`."
        )
    _require_same_length(context, left.shape[0], right.shape[0])
    return _inner(context, left, right, conjugate=True)


@meanings.lowers(np.outer)
def _outer(context: Context, a: PyValue, b: PyValue) -> PyValue:
    def vector(side: PyValue) -> AnyArray:
        array = as_any_array(context, side)
        is_long = len(array.shape) == 1 and not lazy_arrays.is_fixed(context, array.shape)
        return array if is_long else array_views.flatten(context, array)

    left, right = vector(a), vector(b)
    return context.call(np.multiply, context.call(operator.getitem, left, (_WHOLE, None)), right)


def _cross_product(a: Any, b: Any) -> Any:
    (a0, a1, a2), (b0, b1, b2) = a, b
    return np.array([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0])


@meanings.lowers(np.cross, np.linalg.cross)
def _cross(context: Context, a: PyValue, b: PyValue) -> PyValue:
    left, right = as_array(context, a), as_array(context, b)
    for side in (left, right):
        if len(side.shape) != 1 or small_arrays.known_extent(context, side.shape[0]) != 3:
            raise Refusal(f"a cross product needs vectors of length 3, not {describe(side)}")
    return context.call(_cross_product, left, right)
