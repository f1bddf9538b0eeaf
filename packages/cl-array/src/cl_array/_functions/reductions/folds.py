"""Reductions by one operation: sums, products, extremes, truth, and users' functions."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import cl_core as cl
from cl_array._array import direct, inspection
from cl_array._array.arguments import ArrayLike, Axes, as_axes
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, as_numbers, full
from cl_array._array.float_errors import check_sums
from cl_array._array.inspection import carried_dtype, result_type
from cl_array._array.pending import pending_array
from cl_array._array.scalars import as_result
from cl_array._array.usages import UNSEEN
from cl_array._base import exact, exact_sums, tuning
from cl_array._base.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    NUMBER_DTYPES,
    DType,
    check_computable,
    checked_dtype,
    fitted,
)
from cl_array._base.errstate import is_acting
from cl_array._base.groups import in_groups, with_work_of
from cl_array._base.layout import Ints, pieces, reduced_shape, restrided
from cl_array._base.order import strides_descend
from cl_array._base.tuning import is_cpu
from cl_array._functions.elementwise import choosing, ufuncs
from cl_array._functions.elementwise.application import build
from cl_array._functions.elementwise.choosing import masked
from cl_array._functions.elementwise.ufunc import numpy_ufunc
from cl_array._functions.elementwise.vectorize import Vectorized, accumulator_dtype
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node
from cl_array._lazy.selections import among_neutrals
from cl_array._planning import reducers
from cl_array._planning.expression import work_of
from cl_array._planning.reducers import Reducer
from cl_array._planning.reductions import ReductionPlan, plan_reduction
from cl_core.extend import HOST, Allocation, View

_ORDERLESS = (np.add, np.multiply, np.maximum, np.minimum)
_LOGICAL = (np.logical_and, np.logical_or)


def _launch_passes(
    plan: ReductionPlan, inputs: list[Any], reducer: Reducer, extras: Any, device: cl.Device
) -> View:
    passes, shape, strides = plan
    for launch, given, room in passes[:-1]:
        # The parts of the states share an allocation.
        spacing = pieces(room * builtins.max([part.itemsize for part in reducer.start]), 16) * 16
        allocation, outputs = Allocation(device, spacing * len(reducer.start)), []
        for number, part in enumerate(reducer.start):
            outputs.append(View(allocation, number * spacing, (room,), (part.itemsize,), part.dtype))
        launch([*inputs, *outputs, extras], given)
        inputs = outputs
    (launch, given, _), dtype = passes[-1], reducer.dtype
    result = View(Allocation(device, math.prod(shape) * dtype.itemsize), 0, shape, strides, dtype)
    launch([*inputs, result, extras], given)
    return result


def run_reduction(
    node: Node, over: Ints, reducer: Reducer, keepdims: bool, extras: Sequence[Any] = (), neutral: Any = None
) -> CLArray:
    """Reduce a non-empty node over some axes. `extras` are passed to the reducer's functions.

    If `neutral` is given, elements of that value do not change the result.
    """
    device, whole = node.device, None
    with schedule.lock:
        if neutral is not None and node.view is None and len(over) == len(node.shape) == 1:
            whole = among_neutrals(node, neutral)
        if whole is not None:
            node, over = whole, tuple(range(len(whole.shape)))
        traced = schedule.traced_for_reading(node)

        def attempt(group: int) -> View:
            plan = plan_reduction(traced[0], node.shape, node.dtype, over, keepdims, reducer, device, group)
            return _launch_passes(plan, traced[1], reducer, extras, device)

        if device.type == "cpu" and not reducer.ordered:
            view = with_work_of(node.size * work_of(traced[0]), device, in_groups, device, attempt)
        else:
            view = in_groups(device, attempt)
    if whole is not None and keepdims:
        view = restrided(view, (1,), (view.dtype.itemsize,))
    result = CLArray(view)
    result._is_scalar = not view.shape
    return result


def reduce_directly(
    function: exact.Exact, x: CLArray, axes: Ints, keepdims: bool, *options: Any
) -> CLArray | None:
    """A reduction of `exact` over some axes of an array that is not empty, if the direct path takes it."""
    if not axes or (values := direct.readable(x)) is None:
        return None
    if len(axes) < values.ndim and not strides_descend(values.shape, values.strides):
        return None  # NumPy might lay out the result in another order.
    return direct.attempt(function, x._device, *options, values, axes, keepdims)


def whole_at_once(ufunc: np.ufunc, x: CLArray) -> CLArray | None:
    """The usual cases of `reduce_directly`, written out: all of a float64 array that is ready."""
    values = x._host
    if x._usage.queue is HOST and values.dtype is FLOAT64 and 0 < values.size <= tuning.DIRECT_UP_TO:
        if ufunc is np.add:
            return direct.attempt(exact_sums.rounded_sum, x._device, values)
        if ufunc in exact.EXTREMES and (result := ufunc.reduce(values, None)):  # A zero needs a closer look.
            return direct.value_array(result, x._device)
    return None


def reduced_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    """The axes of a reduction. As in NumPy, a 0-d array takes axis 0 and -1."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    return () if not ndim and axis in (0, -1) else as_axes(axis, ndim)


def _constant(x: CLArray, axes: tuple[int, ...], keepdims: bool, value: Any, dtype: DType) -> CLArray:
    return as_result(full(reduced_shape(x.shape, axes, keepdims), value, dtype, device=x.device))


def _is_over_nothing(x: CLArray, axes: tuple[int, ...]) -> bool:
    return not math.prod(x.shape[axis] for axis in axes)


@functools.cache
def _reducer(ufunc: np.ufunc, given: DType, wanted: DType | None, device: cl.Device) -> reducers.Reducer:
    """The reducer for the dtype that NumPy would choose, or NumPy's error."""
    check_computable([given], device)
    chosen = ufunc.reduce(np.zeros(1, given if wanted is None else wanted), dtype=wanted).dtype
    reducer = reducers.folding(ufunc, fitted(NUMBER_DTYPES[chosen], device), device)
    if reducer.start[0] is None:
        raise TypeError(f"{ufunc.__name__}.reduce is not implemented for CLArray: it is not associative")
    return reducer


@functools.cache
def ignored(ufunc: np.ufunc, dtype: DType) -> Any:
    """A number that may be put among the elements of a reduction, or None if the result could show that.

    It would move floats to other places. That can change the rounding of a sum, or which of two zeros wins.
    """
    is_exact = ufunc in _LOGICAL or (dtype.kind in "iub" and ufunc in _ORDERLESS)
    return reducers.neutral(ufunc, dtype) if is_exact else None


def fold(
    ufunc: np.ufunc,
    x: ArrayLike,
    axis: Axes,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> CLArray:
    """What `ufunc.reduce` does."""
    is_whole = axis is dtype is out is initial is None and where is True and not keepdims
    if type(x) is not CLArray or x._usage is UNSEEN:
        x = as_numbers(x, ufunc.__name__)
    elif is_whole and (found := whole_at_once(ufunc, x)) is not None:
        return found
    form = x._made or x._host
    axes = reduced_axes(axis, len(form.shape))
    if dtype is not None:
        wanted: DType | None = checked_dtype(dtype, x.device)
    else:
        wanted = None if out is None else carried_dtype(ufunc, x, out)
    reducer = _reducer(ufunc, form.dtype, wanted, x._device)
    if axis is not None and ufunc is np.add and exact_sums.is_short_sum(form.shape, axes, reducer.dtype):
        reducer = reducers.summing_in_order(reducer.dtype)
    if is_acting() and ufunc in (np.add, np.multiply):
        chosen = x if where is True else masked(x, where, ufunc.identity)
        reduction = functools.partial(ufunc.reduce, axis=axes, dtype=reducer.dtype)
        check_sums(reduction, reducer.dtype, chosen, can_grow=ufunc is np.multiply)
    if form.size and out is None and initial is None and where is True:
        found = reduce_directly(
            exact_sums.reduction, x, axes, keepdims, ufunc, reducer.dtype, is_cpu(x._device)
        )
        if found is not None:
            return found
        if wanted is None:
            return run_reduction(x._operand, axes, reducer, keepdims, (), ignored(ufunc, x.dtype))
    dtype = reducer.dtype
    if dtype != x.dtype and (wanted is not None or where is not True):
        x = x.astype(dtype)
    if initial is None and ufunc.identity is None:
        if where is not True:
            raise ValueError(f"{ufunc.__name__} has no identity, so `where` needs `initial`")
        if not x.size and _is_over_nothing(x, axes):
            raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
    if where is not True:
        x = masked(x, where, reducers.neutral(ufunc, dtype))
    if x.size:
        result = run_reduction(x._operand, axes, reducer, keepdims)
    else:
        result = _constant(x, axes, keepdims, reducers.neutral(ufunc, dtype), dtype)
    if initial is not None:
        result = pending_array(build(ufunc, (_as_initial(initial, dtype), result)))
    return result if out is None else deliver(result, out, "unsafe")


def _as_initial(initial: Any, dtype: DType) -> Any:
    if inspection.ndim(initial):
        raise ValueError("`initial` must be one number")
    return initial.astype(dtype) if isinstance(initial, CLArray) else dtype.type(initial)


def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> CLArray:
    """The sum over some axes. Floats are compensated, so the error does not grow with their number."""
    return fold(np.add, a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> CLArray:
    """The product over some axes."""
    return fold(np.multiply, a, axis, dtype, out, keepdims, initial, where)


def _extreme(name: str, ufunc: np.ufunc, summary: str) -> Callable[..., CLArray]:
    def extreme(
        a: ArrayLike,
        axis: Axes = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> CLArray:
        return fold(ufunc, a, axis, None, out, keepdims, initial, where)

    return named(extreme, name, summary)


def named(function: Callable[..., CLArray], name: str, summary: str) -> Callable[..., CLArray]:
    """Give a function that a factory made its public name and docstring. Pickle finds it by that name."""
    function.__module__ = "cl_array"
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


max = _extreme("max", np.maximum, "The largest element over some axes; NaN if there is one.")

min = _extreme("min", np.minimum, "The smallest element over some axes; NaN if there is one.")

nanmax = _extreme("nanmax", np.fmax, "The largest element over some axes that is not NaN, if any.")

nanmin = _extreme("nanmin", np.fmin, "The smallest element over some axes that is not NaN, if any.")


def any(
    a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: ArrayLike = True
) -> CLArray:
    """Whether any element over some axes is true."""
    return fold(np.logical_or, a, axis, None, out, keepdims, None, where)


def all(
    a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: ArrayLike = True
) -> CLArray:
    """Whether every element over some axes is true."""
    return fold(np.logical_and, a, axis, None, out, keepdims, None, where)


def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> CLArray:
    """The number of true elements over some axes."""
    return fold(np.add, as_numbers(a, "count_nonzero").astype(BOOL, copy=False), axis, keepdims=keepdims)


def ptp(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False) -> CLArray:
    """The largest element over some axes minus the smallest."""
    a = as_array(a)
    highest, lowest = max(a, axis, keepdims=keepdims), min(a, axis, keepdims=keepdims)
    if (carried := carried_dtype(np.maximum, a, out)) is not None:
        highest = highest.astype(carried, copy=False)
    return deliver(highest - lowest, out)


def _locator(name: str, beats: np.ufunc, summary: str) -> Callable[..., CLArray]:
    skips_nans = name.startswith("nan")

    def locate(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> CLArray:
        if type(a) is CLArray and axis is out is None and not keepdims and a._usage.queue is HOST:
            values = a._host  # The usual case of what follows.
            if values.dtype is FLOAT64 and 0 < values.size <= tuning.DIRECT_UP_TO and not skips_nans:
                return direct.value_array(
                    values.argmax() if beats is np.greater else values.argmin(), a._device
                )
        a = as_numbers(a, name)
        axes = reduced_axes(None if axis is None else operator.index(axis), a.ndim)
        if _is_over_nothing(a, axes):
            raise ValueError(f"attempt to get {name} of an empty sequence")
        if not a.size:
            return deliver(_constant(a, axes, keepdims, 0, INT64), out)
        if skips_nans and a.dtype.kind in "fc":
            gaps = ufuncs.isnan(a)
            if any(all(gaps, axes)):
                raise ValueError("All-NaN slice encountered")
            a = choosing.where(gaps, -np.inf if beats is np.greater else np.inf, a)
        result = reduce_directly(exact_sums.position, a, axes, keepdims, beats)
        if result is None:
            result = run_reduction(a._operand, axes, reducers.locating(beats, a.dtype), keepdims)
        return deliver(result, out)

    return named(locate, name, summary)


argmax = _locator(
    "argmax", np.greater, "The position of the first NaN, or else of the first largest element."
)

argmin = _locator("argmin", np.less, "The position of the first NaN, or else of the first smallest element.")

nanargmax = _locator("nanargmax", np.greater, "`argmax` without the NaNs. It waits to check for all-NaN.")

nanargmin = _locator("nanargmin", np.less, "`argmin` without the NaNs. It waits to check for all-NaN.")


def reduce(
    op: Callable[[Any, Any], Any],
    a: ArrayLike,
    /,
    *,
    axis: Axes = None,
    initial: Any = None,
    keepdims: bool = False,
) -> CLArray:
    """Combine the elements over some axes with a function, which must be associative but need not commute.

    `initial` is combined once, from the left; an empty reduction needs it. The dtype is the one `op` gives.
    """
    if (ufunc := numpy_ufunc(op)) is not None:
        return fold(ufunc, a, axis, keepdims=keepdims, initial=initial)
    a = as_numbers(a, "reduce")
    axes = reduced_axes(axis, a.ndim)
    dtype = accumulator_dtype(op, result_type(a, *(() if initial is None else (initial,))), a.device)
    first = None if initial is None else _as_initial(initial, dtype)
    if not a.size:
        if first is None and _is_over_nothing(a, axes):
            raise ValueError("a reduction over no elements needs `initial`")
        return _constant(a, axes, keepdims, 0 if first is None else first, dtype)
    a = a.astype(dtype, copy=False)
    result = run_reduction(a._operand, axes, reducers.ordered(dtype), keepdims, (op,))
    return result if first is None else Vectorized(op)(first, result).astype(dtype, copy=False)
