"""Call a ufunc on numbers: NumPy chooses the loop, and folds constants."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._numbers.scalars.conversion import cast_constant, parts_as
from cl_compiler._numbers.scalars.fitting import require_python_fit
from cl_compiler._numbers.scalars.halves import round_to_half
from cl_compiler._numbers.scalars.kinds import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    PYTHON_CLASSES,
    SINGLE,
    Kind,
    as_dtype,
    check_promotion,
    follows_default_float,
    join,
    kind_name,
    kind_of,
)
from cl_compiler._numbers.scalars.mixing import by_class, mixed_of
from cl_compiler._numbers.ufunc_loops import comparisons
from cl_compiler._numbers.ufunc_loops.loops import LOOPS, Emitter
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Lowering
from cl_compiler._typing.values import BOOL, INT64, REGISTER_TYPES, DType, Scalar

_EXACT_IN_FLOAT16 = frozenset(
    getattr(np, name)
    for name in (
        *("negative", "positive", "absolute", "fabs", "conjugate", "sign", "copysign", "heaviside"),
        *("maximum", "minimum", "fmax", "fmin", "floor", "ceil", "trunc", "rint", "fmod", "modf", "frexp"),
    )
)


class Loop(NamedTuple):
    """How a ufunc treats operands of some kinds."""

    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    emit: Emitter
    rounds: bool
    """Whether float16 outputs must be rounded."""
    unusual: DType | None
    """A dtype of the loop that some device lacks."""


@functools.cache
def resolve(ufunc: np.ufunc, kinds: tuple[Kind, ...], single: bool, dtype: DType | None) -> Loop:
    """NumPy's loop for some operands. `single` says that Python's floats are float32."""
    operands = [PYTHON_CLASSES[each.kind] if weak and each != BOOL else each for each, weak in kinds]
    if ufunc is np.signbit and kinds[0][0].kind in "iu":
        operands[0] = FLOAT32  # It keeps the sign of any integer, and needs no fp64.
    names = " and ".join(map(kind_name, kinds))
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    try:
        dtypes = ufunc.resolve_dtypes((*operands, *[None] * ufunc.nout), signature=signature)
    except TypeError as error:
        advice = str(error) if "boolean" in str(error) else "Convert the operands to a type that it takes."
        raise Refusal(f"NumPy has no {ufunc.__name__} of {names}", advice) from None
    if ufunc is np.ldexp and operands[1] is int:
        dtypes = dtypes[0], INT64, dtypes[2]  # NumPy chooses int32, and a large exponent must not wrap.
    if single and dtype is None and follows_default_float(kinds):
        dtypes = tuple(SINGLE.get(each, each) for each in dtypes)
    emitters = LOOPS[ufunc]
    emit = (dtypes[0] == FLOAT16 and emitters.get("e")) or emitters.get(dtypes[0].kind)
    if emit is None:
        raise Refusal(f"a kernel has no {ufunc.__name__} of {names}")
    outputs = dtypes[ufunc.nin :]
    rounds = FLOAT16 in outputs and ufunc not in _EXACT_IN_FLOAT16
    unusual = next((each for each in dtypes if each in SINGLE or each not in REGISTER_TYPES), None)
    return Loop(dtypes[: ufunc.nin], outputs, emit, rounds, unusual)


def fold(function: Callable[..., Any], numbers: Sequence[Any]) -> Any:
    """Constant folding. None if an operand is unknown, or if the host raises, which a device may not do."""
    if Scalar in map(type, numbers):
        return None
    try:
        with np.errstate(all="ignore"):
            return function(*numbers)
    except (ArithmeticError, ValueError, TypeError):
        return None


def _compares_exactly(context: Context, numbers: tuple[Any, ...], kinds: tuple[Kind, ...]) -> bool:
    """Whether to compare by exact value: as NumPy does for integers, or to avoid a promotion to float64."""
    (left, _), (right, _) = kinds
    if left.kind in "biu" and right.kind in "biu":
        return True
    if context.weak_float != FLOAT32 or "c" in (left.kind, right.kind):
        return False
    if any(type(number) is Scalar and number.dtype == FLOAT64 for number in numbers):
        return False
    return resolve(np.less, kinds, False, None).inputs[0] == FLOAT64


def _deciding_place(context: Context, numbers: tuple[Any, ...]) -> int | None:
    """The index of a mixed operand, if the type in which NumPy computes depends on the operands' classes."""
    places = [place for place, number in enumerate(numbers) if mixed_of(number)]
    if not places:
        return None
    classes = [[kind_of(context, number)] for number in numbers]
    for place in places:
        classes[place] = [(numbers[place].mixed.dtype, False), (INT64, True)]
    return places[0] if len({join(context, kinds)[0] for kinds in itertools.product(*classes)}) > 1 else None


def apply(context: Context, ufunc: np.ufunc, *numbers: Any, dtype: DType | None = None) -> Any:
    """The result of a ufunc: a number, or a tuple of them."""
    kinds = tuple([kind_of(context, number) for number in numbers])
    if ufunc in comparisons.RELATIONS and _compares_exactly(context, numbers, kinds):
        return comparisons.compare_exactly(context, ufunc, *numbers, weak=False)
    if (place := _deciding_place(context, numbers)) is not None:
        return by_class(context, numbers, place, functools.partial(apply, context, ufunc, dtype=dtype))
    loop = resolve(ufunc, kinds, context.weak_float == FLOAT32, dtype)
    outputs = loop.outputs
    folded = fold(ufunc if dtype is None else functools.partial(ufunc, dtype=dtype), numbers)
    if isinstance(folded, np.generic):
        return cast_constant(folded, outputs[0])
    if isinstance(folded, tuple):
        return tuple(map(cast_constant, folded, outputs))
    if loop.unusual is not None:
        check_promotion(context, ufunc.__name__, kinds, loop.unusual)
    for number, wanted in zip(numbers, loop.inputs, strict=True):
        require_python_fit(context, number, wanted)
    parts = parts_as(context, numbers[0], loop.inputs[0])
    if len(numbers) == 2:
        parts += parts_as(context, numbers[1], loop.inputs[1])
    results = loop.emit(context, *parts)
    if not isinstance(results, tuple):
        results = (results,)
    if loop.rounds:
        results = tuple(round_to_half(context, each) for each in results)
    if len(outputs) == 1:
        return Scalar(outputs[0], results)
    return tuple(Scalar(output, (result,)) for output, result in zip(outputs, results, strict=True))


def lowering(ufunc: np.ufunc) -> Lowering:
    """What a call of a ufunc that has loops means."""

    def call(context: Context, *numbers: Any, dtype: Any = None, **others: Any) -> Any:
        if others or len(numbers) != ufunc.nin:
            raise Refusal(
                f"in a kernel, {ufunc.__name__}() takes {ufunc.nin} operand{'s' * (ufunc.nin > 1)} "
                "and no option but dtype",
                "Assign its result rather than passing `out`.",
            )
        return apply(context, ufunc, *numbers, dtype=None if dtype is None else as_dtype(context, dtype))

    return Lowering(call, elementwise=True, numeric=True)
