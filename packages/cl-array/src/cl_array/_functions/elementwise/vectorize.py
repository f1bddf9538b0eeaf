"""Users' functions of numbers as element-wise operations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import cl_core as cl
from cl_array._array.arguments import ArrayLike
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray, as_result, publish
from cl_array._base import tuning
from cl_array._base.dtypes import NUMBER_DTYPES, DType, check_computable, checked_dtype, fitted
from cl_array._base.language import compiler, require_compiler
from cl_array._base.tuning import FUNCTION_COST
from cl_array._functions.elementwise.application import Kind, array_kinds, classify, combine
from cl_array._functions.elementwise.capture import snapshot
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node
from cl_array._lazy.launch import compute
from cl_array._planning.operations import Operation


def _call(function: Callable[..., Any], *operands: Any) -> Any:
    return function(*operands)


def _as(number: Any, result: Any) -> Any:
    """A result as its dtype's class. One of Python's numbers must fit, as in NumPy."""
    if (type(result) is int or type(result) is float) and issubclass(number, np.integer):
        if result != result:
            raise ValueError("cannot convert float NaN to integer")
        if not np.iinfo(number).min - 1 < result < np.iinfo(number).max + 1:
            raise OverflowError(f"the result {result} is out of bounds for the dtype in `otypes`")
    return number(result)


@functools.cache
def _calling(count: int, dtype: DType | None) -> Operation:
    """The function is the first operand, so the compiler checks what it captures at each launch."""
    if dtype is None:
        return Operation(_call, (None,) * (count + 1), np.dtype(bool), FUNCTION_COST)
    number = dtype.type
    return Operation(lambda *all: _as(number, _call(*all)), (None,) * (count + 1), dtype, FUNCTION_COST)


@functools.cache
def _picking(place: int, dtype: DType) -> Operation:
    number = dtype.type
    return Operation(lambda results: _as(number, results[place]), (None,), dtype, 0)


@functools.lru_cache(1024)
def _known(likeness: object, kinds: tuple[Kind, ...], device: cl.Device) -> list[Any]:
    """Where to keep what the compiler says of functions with this likeness."""
    return []


@functools.lru_cache(1024)
def _likenesses(code: object) -> set[object]:
    """Where to keep the first likenesses of functions with this code."""
    return set()


def _is_settled(function: Callable[..., Any], likeness: object) -> bool:
    """Whether a likeness is worth a kernel of its own, which it is not if what is captured keeps changing.

    Given the function itself, the compiler turns the numbers that change into arguments.
    """
    known = _likenesses(getattr(function, "__code__", likeness))
    if len(known) < tuning.MOST_FROZEN_COPIES:
        known.add(likeness)
    return likeness in known


def _store_now(call: Node, results: list[Node]) -> list[CLArray]:
    """Run a call exactly once, whether or not its results are ever used."""
    with schedule.lock:
        homes = [schedule.home_for(node) for node in results]
        if call.size:
            schedule.lighten(call)
            compute(results, homes)
    return [as_result(CLArray(home.view)) for home in homes if home.view]


def _chosen(otypes: Sequence[DTypeLike], inferred: Any, device: cl.Device) -> Any:
    """The dtypes that a user asks for, in the form of those that the compiler found."""
    dtypes = tuple(checked_dtype(each, device) for each in otypes)
    count = len(inferred) if isinstance(inferred, tuple) else 1
    if len(dtypes) != count:
        raise ValueError(f"otypes has {len(dtypes)} entries for the {count} results of the function")
    return dtypes if isinstance(inferred, tuple) else dtypes[0]


class Vectorized:
    """What `vectorize` gives."""

    def __init__(self, function: Callable[..., Any], otypes: Sequence[DTypeLike] | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__: Callable[..., Any] = function
        self._otypes = otypes

    def __call__(self, *operands: ArrayLike, out: Any = None) -> Any:
        require_compiler()
        if not operands:
            raise TypeError("a vectorized function needs at least one operand")
        values, kinds, device = classify(operands)
        check_computable(array_kinds(values), device)
        kinds = tuple(kind if isinstance(kind, type) else fitted(kind, device) for kind in kinds)
        for place, kind in enumerate(kinds):
            if not isinstance(kind, type) and kind not in NUMBER_DTYPES:
                raise TypeError(f"a vectorized function takes numbers, not records of {kind}; pass fields")
            if not isinstance(kind, type) and type(values[place]) is not Node:
                values[place] = kind.type(values[place])

        function = self.__wrapped__
        likeness, is_frozen = snapshot(function)
        known = [] if likeness is None else _known(likeness, kinds, device)
        if not known:
            known[:] = compiler.infer(function, kinds, device)
        dtypes, has_effects = known
        if self._otypes is not None:
            inferred, dtypes = dtypes, _chosen(self._otypes, dtypes, device)
            has_effects |= not isinstance(dtypes, tuple) and dtypes.kind in "iu" and dtypes != inferred

        if isinstance(dtypes, tuple):
            if out is not None or any(isinstance(dtype, tuple) for dtype in dtypes):
                raise TypeError("a function with several results takes no `out`, and each must be a number")
            call = combine(_calling(len(values), None), [function, *values], device)
            picks = [combine(_picking(*each), [call], device) for each in enumerate(dtypes)]
            return tuple(_store_now(call, picks))
        operation = _calling(len(values), dtypes)
        if is_frozen and not has_effects and _is_settled(function, likeness):
            return deliver(publish(combine(operation, [likeness, *values], device)), out)
        call = combine(operation, [function, *values], device)
        return deliver(_store_now(call, [call])[0], out)


def vectorize(
    function: Callable[..., Any], /, otypes: Sequence[DTypeLike] | None = None
) -> Callable[..., Any]:
    """Turn a function of numbers, in the kernel language, into one of arrays, which broadcast.

    It fuses with the operations around it. If it can fail or has other effects, captures arrays or objects,
    or gives a tuple, it runs at the call, and only its operands fuse into it. `otypes` lists the dtypes of
    the results; by default each is the one that holds every value that the function can return.
    """
    if not callable(function):
        raise TypeError(f"vectorize() takes a function, not {type(function).__name__}")
    if isinstance(function, Vectorized):
        return function if otypes is None else Vectorized(function.__wrapped__, otypes)
    return Vectorized(function, otypes)
