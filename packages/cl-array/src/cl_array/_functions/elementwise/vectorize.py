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
from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._array.float_errors import check_calls
from cl_array._array.inspection import result_type
from cl_array._array.pending import pending_array
from cl_array._array.scalars import as_result
from cl_array._base.dtypes import NUMBER_DTYPES, UINT64, DType, check_computable, checked_dtype, fitted
from cl_array._base.errstate import is_acting
from cl_array._base.language import compiler, require_compiler
from cl_array._base.tuning import FUNCTION_COST, MOST_FROZEN_COPIES
from cl_array._functions.elementwise.application import OperandType, array_kinds, classify, combine
from cl_array._functions.elementwise.capture import frozen_copy
from cl_array._functions.host import looped
from cl_array._lazy import schedule
from cl_array._lazy.graph import Node
from cl_array._lazy.launch import compute_anew
from cl_array._lazy.tracing import trace
from cl_array._planning.expression import Operation

_Kinds = tuple[OperandType, ...]

_LEAST_NORMAL = 2.0**-126  # Of float32, which a device may use for Python's floats.


def _call(function: Callable[..., Any], *operands: Any) -> Any:
    return function(*operands)


def _as(number: Any, result: Any) -> Any:
    """Cast a result to a NumPy scalar type. As in NumPy, a Python number that does not fit is an error."""
    if (type(result) is int or type(result) is float) and issubclass(number, np.integer):
        if result != result:
            raise ValueError("cannot convert float NaN to integer")
        if not np.iinfo(number).min - 1 < result < np.iinfo(number).max + 1:
            raise OverflowError(
                f"the result {result} is out of bounds for its dtype; give a wider one in `otypes`"
            )
    return number(result)


@functools.cache
def _calling(casts: tuple[Any, ...], dtype: DType | None) -> Operation:
    """The operation that calls its first operand, so that each launch checks what that function captures."""
    if dtype is None:
        return Operation(_call, (None, *casts), np.dtype(bool), FUNCTION_COST, is_opaque=True)
    number = dtype.type
    return Operation(
        lambda *all: _as(number, _call(*all)), (None, *casts), dtype, FUNCTION_COST, is_opaque=True
    )


def _python_type(operand: Any, kind: OperandType) -> type | None:
    """The type to which NumPy's `vectorize` converts an array's elements. Scalars stay as they are.

    So does uint64, since a kernel's Python int cannot hold it.
    """
    is_scalar = operand._is_scalar if type(operand) is CLArray else isinstance(operand, np.generic)
    return None if is_scalar or isinstance(kind, type) or kind == UINT64 else type(kind.type().item())


def _passed(casts: tuple[Any, ...], kinds: _Kinds) -> _Kinds:
    return tuple([cast or kind for cast, kind in zip(casts, kinds, strict=True)])


def _positive(number: float) -> float:
    """A positive float as it is, in a form from which the compiler can tell its sign."""
    return number if number > 0 else 1.0


def _is_positive(value: Any) -> bool:
    return type(value) is float and value >= _LEAST_NORMAL


def _infer(
    function: Any, frozen: object, kinds: _Kinds, device: cl.Device, casts: Any = (), failing: bool = True
) -> list[Any]:
    """What the compiler infers of a function, whose operands go through any `casts` first."""

    def with_casts(*operands: Any) -> Any:
        return function(*[x if cast is None else cast(x) for cast, x in zip(casts, operands, strict=True)])

    known = [] if frozen is None else _known(frozen, kinds, device, casts, failing)
    if not known:
        known[:] = compiler.infer(with_casts if casts else function, kinds, device, failing=failing)
    return known


@functools.cache
def _picking(place: int, dtype: DType) -> Operation:
    number = dtype.type
    return Operation(lambda results: _as(number, results[place]), (None,), dtype, 0)


@functools.lru_cache(1024)
def _known(frozen: object, kinds: _Kinds, *options: object) -> list[Any]:
    """The cache entry for the compiler's inference on a frozen copy. The caller fills it."""
    return []


@functools.lru_cache(1024)
def _frozen_copies(code: object) -> set[object]:
    """The first few frozen copies of the functions that have this code. The caller fills the set."""
    return set()


def _is_settled(function: Callable[..., Any], frozen: object) -> bool:
    """Whether a frozen copy may have its own kernel, which only the first few copies of a function may.

    Later calls pass the function itself, and the compiler turns its changing numbers into arguments.
    """
    known = _frozen_copies(getattr(function, "__code__", frozen))
    if len(known) < MOST_FROZEN_COPIES:
        known.add(frozen)
    return frozen in known


def _run_now(call: Node, results: list[Node]) -> list[CLArray]:
    """Run a call exactly once, whether or not its results are ever used."""
    with schedule.lock:
        if call.size:
            schedule.fitted(call, trace(call), call)
        views = compute_anew(results)
    return [as_result(CLArray(view)) for view in views]


def _chosen(otypes: Sequence[DTypeLike], inferred: Any, device: cl.Device) -> Any:
    """The `otypes`, as a tuple if the function returns a tuple, and else as one dtype."""
    dtypes = tuple(checked_dtype(each, device) for each in otypes)
    count = len(inferred) if isinstance(inferred, tuple) else 1
    if len(dtypes) != count:
        raise ValueError(f"otypes has {len(dtypes)} entries for the {count} results of the function")
    return dtypes if isinstance(inferred, tuple) else dtypes[0]


class Vectorized:
    """What `vectorize` gives."""

    def __init__(
        self, function: Callable[..., Any], otypes: Sequence[DTypeLike] | None = None, widens: bool = False
    ) -> None:
        """`widens` passes Python's numbers, as NumPy's `vectorize` does, in place of NumPy's scalars."""
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__: Callable[..., Any] = function
        self._otypes, self._widens = otypes, widens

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
        casts = tuple(map(_python_type, operands, kinds)) if self._widens else (None,) * len(kinds)
        if not is_acting():
            return self._apply(values, kinds, casts, device, out)
        function, passed = self.__wrapped__, _passed(casts, kinds)
        if _infer(function, frozen_copy(function)[0], passed, device, failing=False)[1]:
            raise ValueError(
                "np.errstate cannot check a function that prints, draws random numbers or writes to an "
                'array, since that would call it twice; call it under `with np.errstate(all="ignore"):`'
            )
        with np.errstate(all="ignore"):
            result = self._apply(values, kinds, casts, device, None)
        several = result if isinstance(result, tuple) else (result,)
        check_calls(function, several, values, [getattr(kind, "type", kind) for kind in passed])
        return result if out is None else deliver(result, out)

    def _apply(self, values: list[Any], kinds: _Kinds, casts: Any, device: cl.Device, out: Any) -> Any:
        function = self.__wrapped__
        frozen, is_complete = frozen_copy(function)
        passed = _passed(casts, kinds) if any(casts) else kinds
        inferred, has_effects = _infer(function, frozen, passed, device)
        if has_effects and is_complete and any(map(_is_positive, values)):
            # A division by a number that is known at the call need not keep the function from fusing.
            signed = tuple([_positive if _is_positive(x) else y for x, y in zip(values, casts, strict=True)])
            if not _infer(function, frozen, passed, device, signed)[1]:
                casts, has_effects = signed, False
        if self._otypes is not None:
            dtypes = _chosen(self._otypes, inferred, device)
        else:  # NumPy too finds the dtype from a call with its own scalars.
            dtypes = inferred if passed is kinds else _infer(function, frozen, kinds, device)[0]
        has_effects |= not isinstance(dtypes, tuple) and dtypes.kind in "iu" and dtypes != inferred

        if isinstance(dtypes, tuple):
            if out is not None or any(isinstance(dtype, tuple) for dtype in dtypes):
                raise TypeError("a function with several results takes no `out`, and each must be a number")
            call = combine(_calling(casts, None), [function, *values], device)
            picks = [combine(_picking(*each), [call], device) for each in enumerate(dtypes)]
            return tuple(_run_now(call, picks))
        operation = _calling(casts, dtypes)
        if is_complete and not has_effects and _is_settled(function, frozen):
            return deliver(pending_array(combine(operation, [frozen, *values], device)), out)
        call = combine(operation, [function, *values], device)
        return deliver(_run_now(call, [call])[0], out)


def vectorize(
    pyfunc: Callable[..., Any] | None = None,
    otypes: Sequence[DTypeLike] | None = None,
    doc: str | None = None,
    excluded: Any = None,
    cache: bool = False,
    signature: str | None = None,
) -> Callable[..., Any]:
    """Turn a function of numbers, in the kernel language, into one of arrays, which broadcast.

    It fuses with the operations around it. If it can fail or has other effects, captures arrays or objects,
    or gives a tuple, it runs at the call, and only its operands fuse into it. `otypes` lists the dtypes of
    the results; by default each is the one that holds every value that the function can return.
    With `excluded` or `signature`, nothing is compiled: NumPy calls the function in a loop on the host.
    """
    if pyfunc is None:
        return lambda function: vectorize(function, otypes, doc, excluded, cache, signature)
    if not callable(pyfunc):
        raise TypeError(f"vectorize() takes a function, not {type(pyfunc).__name__}")
    if isinstance(pyfunc, Vectorized):
        otypes, pyfunc = pyfunc._otypes if otypes is None else otypes, pyfunc.__wrapped__
    is_looped = excluded or signature is not None
    result = (
        looped(pyfunc, otypes, excluded, cache, signature) if is_looped else Vectorized(pyfunc, otypes, True)
    )
    result.__doc__ = doc or result.__doc__
    return result


def accumulator_dtype(op: Callable[[Any, Any], Any], dtype: DType, device: cl.Device) -> DType:
    """Widen a dtype until it holds the result of `op` on two of its values."""
    tried = []
    while dtype not in tried:
        tried.append(dtype)
        nothing = allocate((0,), dtype, device)
        dtype = result_type(nothing, Vectorized(op)(nothing, nothing))
    return dtype
