"""Users' functions of numbers as element-wise operations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._arguments import ArrayLike
from cl_array._array import CLArray, publish
from cl_array._assignment import deliver
from cl_array._dtypes import NUMBER_DTYPES, DType, fitted
from cl_array._elementwise.application import Kind, classify, combine
from cl_array._elementwise.capture import snapshot
from cl_array._fusion import schedule
from cl_array._fusion.graph import FUNCTION_COST, Node, Operation
from cl_array._fusion.launch import compute
from cl_array._language import compiler, require_compiler


def _call(function: Callable[..., Any], *operands: Any) -> Any:
    return function(*operands)


@functools.cache
def _calling(count: int, dtype: DType | None) -> Operation:
    """The function is the first operand, so the compiler checks what it captures at each launch."""
    if dtype is None:
        return Operation(_call, (None,) * (count + 1), np.dtype(bool), FUNCTION_COST)
    number = dtype.type
    return Operation(lambda *all: number(_call(*all)), (None,) * (count + 1), dtype, FUNCTION_COST)


@functools.cache
def _picking(place: int, dtype: DType) -> Operation:
    number = dtype.type
    return Operation(lambda results: number(results[place]), (None,), dtype, 0)


@functools.lru_cache(1024)
def _known(likeness: object, kinds: tuple[Kind, ...], device: cl.Device) -> list[Any]:
    """Where to keep what the compiler says of functions with this likeness."""
    return []


def _store_now(call: Node, results: list[Node]) -> list[CLArray]:
    """Run a call exactly once, whether or not its results are ever used."""
    homes = [schedule.home_for(node) for node in results]
    if call.size:
        with schedule.lock:
            schedule.lighten(call)
            compute(results, homes)
    return [CLArray(home.view) for home in homes if home.view]


class Vectorized:
    """What `vectorize` gives."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__: Callable[..., Any] = function

    def __call__(self, *operands: ArrayLike, out: Any = None) -> Any:
        require_compiler()
        if not operands:
            raise TypeError("a vectorized function needs at least one operand")
        values, kinds, device = classify(operands)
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

        if isinstance(dtypes, tuple):
            if out is not None or any(isinstance(dtype, tuple) for dtype in dtypes):
                raise TypeError("a function with several results takes no `out`, and each must be a number")
            call = combine(_calling(len(values), None), [function, *values], device)
            picks = [combine(_picking(*each), [call], device) for each in enumerate(dtypes)]
            return tuple(_store_now(call, picks))
        operation = _calling(len(values), dtypes)
        if is_frozen and not has_effects:
            return deliver(publish(combine(operation, [likeness, *values], device)), out)
        call = combine(operation, [function, *values], device)
        return deliver(_store_now(call, [call])[0], out)


def vectorize(function: Callable[..., Any], /) -> Callable[..., Any]:
    """Turn a function of numbers, in the kernel language, into one of arrays, which broadcast.

    It fuses with the operations around it. If it can fail or has other effects, captures arrays or objects,
    or gives a tuple, it runs at the call, and only its operands fuse into it.
    """
    if not callable(function):
        raise TypeError(f"vectorize() takes a function, not {type(function).__name__}")
    return function if isinstance(function, Vectorized) else Vectorized(function)
