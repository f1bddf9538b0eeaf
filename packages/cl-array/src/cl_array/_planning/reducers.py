"""Each reduction as device functions on a tuple of partial results, called the state."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base.dtypes import INT64, DType, working_dtype
from cl_array._base.tuning import is_cpu


@dataclass(frozen=True, slots=True, eq=False)
class Reducer:
    """A reduction at fixed dtypes. It is compared by identity in cache keys, so create each only once."""

    start: tuple[Any, ...]
    """The initial state, as NumPy scalars."""
    lift: Callable[..., Any]
    """The state of one element, given it and its position."""
    merge: Callable[..., Any]
    finish: Callable[..., Any]
    """The result, given the state and any extra arguments of the reduction."""
    dtype: DType
    follow: Callable[..., Any] | None = None
    """If `lift` uses the position: a cheaper `merge`, for a right operand that is known to come later."""
    ordered: bool = False
    """Whether `merge` is a user's: it needs its operands in order, and `start` gives only their types."""


def _alone(value: Any, position: int) -> Any:
    return (value,)


def _first(state: Any, *unused: Any) -> Any:
    return state[0]


def _extreme(dtype: DType, highest: bool) -> Any:
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if highest else np.iinfo(dtype).min)
    if dtype.kind == "b":
        return np.bool_(highest)
    infinity = np.inf if highest else -np.inf
    return dtype.type(complex(infinity, infinity) if dtype.kind == "c" else infinity)


def neutral(ufunc: np.ufunc, dtype: DType) -> Any:
    """The identity element, or None for a ufunc that has none or is not associative."""
    if ufunc in (np.fmax, np.fmin) and dtype.kind in "fc":
        return dtype.type(np.nan)
    if ufunc in (np.maximum, np.fmax, np.minimum, np.fmin):
        return _extreme(dtype, ufunc in (np.minimum, np.fmin))
    if ufunc is np.lcm:
        return dtype.type(1)
    return None if ufunc.identity is None else np.asarray(ufunc.identity).astype(dtype)[()]


def _add_exactly(left: Any, right: Any) -> Any:
    """Knuth's two-sum: the second part of the state accumulates the rounding errors of the first."""
    total = left[0] + right[0]
    part = total - left[0]
    return total, left[1] + (((left[0] - (total - part)) + (right[0] - part)) + right[1])


def _corrected(state: Any) -> Any:
    return np.where(np.isfinite(state[1]), state[0] + state[1], state[0])


def _divided(state: Any, divisor: Any) -> Any:
    return _corrected(state) / divisor


def _plus(left: Any, right: Any) -> Any:
    return (left[0] + right[0],)


def _shared_out(state: Any, divisor: Any) -> Any:
    return state[0] / divisor


@functools.cache
def summing(dtype: DType, device: cl.Device, divides: bool = False) -> Reducer:
    """A float sum whose error does not grow with the length. With `divides`, it ends with a division."""
    number = working_dtype(dtype).type
    if number is np.float32 and is_cpu(device) and "fp64" in device.features:
        # As accurate as compensating, and on a CPU half the work.
        return Reducer((np.float64(0),), _widened, _plus, _shared_out if divides else _first, dtype)
    # Adding negative zero is the one addition that a compiler may drop.
    nothing = -number(0)

    def lift(value: Any, position: int) -> Any:
        return number(value), nothing

    return Reducer((number(0), number(0)), lift, _add_exactly, _divided if divides else _corrected, dtype)


@functools.cache
def summing_in_order(dtype: DType, divides: bool = False) -> Reducer:
    """A plain float sum, for an axis so short that one work-item adds it from its start."""
    number = dtype.type

    def lift(value: Any, position: int) -> Any:
        return (number(value),)

    return Reducer((number(0),), lift, _plus, _shared_out if divides else _first, dtype)


def _widened(value: Any, position: int) -> Any:
    return (np.float64(value),)


@functools.cache
def folding(ufunc: np.ufunc, dtype: DType, device: cl.Device) -> Reducer:
    """The reduction by a commutative, associative ufunc that has an identity."""
    if ufunc is np.add and dtype.kind in "fc":
        return summing(dtype, device)
    carried = working_dtype(dtype)
    number = carried.type

    def lift(value: Any, position: int) -> Any:
        return (number(value),)

    def merge(left: Any, right: Any) -> Any:
        return (ufunc(left[0], right[0]),)

    return Reducer((neutral(ufunc, carried),), lift, merge, _first, dtype)


@functools.cache
def ordered(dtype: DType) -> Reducer:
    """The reduction by a user's associative function, which is passed as an extra argument."""
    number = dtype.type

    def merge(left: Any, right: Any, op: Callable[[Any, Any], Any]) -> Any:
        return (number(op(left[0], right[0])),)

    return Reducer((number(0),), _alone, merge, _first, dtype, ordered=True)


def _located(value: Any, position: int) -> Any:
    return value, np.int64(position)


def _second(state: Any) -> Any:
    return state[1]


@functools.cache
def locating(beats: np.ufunc, dtype: DType) -> Reducer:
    """`argmax` or `argmin`: the position of the first NaN, or else of the first extreme element."""

    def merge(left: Any, right: Any) -> Any:
        earlier = right[1] < left[1]
        wins = beats(right[0], left[0]) | ((right[0] == left[0]) & earlier)
        if left[0].dtype.kind in "fc":
            wins = np.where(np.isnan(left[0]), np.isnan(right[0]) & earlier, np.isnan(right[0]) | wins)
        return np.where(wins, right[0], left[0]), np.where(wins, right[1], left[1])

    def follow(left: Any, right: Any) -> Any:
        wins = beats(right[0], left[0])
        if left[0].dtype.kind in "fc":
            wins = ~np.isnan(left[0]) & (wins | np.isnan(right[0]))
        return np.where(wins, right[0], left[0]), np.where(wins, right[1], left[1])

    # If no element beats the initial value, all are equal to it, and position 0 is right.
    return Reducer((_extreme(dtype, beats is np.less), np.int64(0)), _located, merge, _second, INT64, follow)
