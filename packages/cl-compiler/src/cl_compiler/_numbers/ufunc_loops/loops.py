"""The table of code for each ufunc and kind of dtype, and the means to fill it.

NumPy calls one such entry a loop. An emitter takes the Context and the parts of the inputs, which already
have the loop's dtypes, and gives the parts of the outputs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Type
from cl_compiler._numbers.scalars.conversion import literal, parts_as
from cl_compiler._numbers.scalars.kinds import FLOAT16
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import REGISTER_TYPES, DType, Scalar

Parts: TypeAlias = tuple[Operand, ...]
Emitter: TypeAlias = Callable[..., "Operand | Parts"]
_Emitter = TypeVar("_Emitter", bound=Emitter)

LOOPS: dict[np.ufunc, dict[str, Emitter]] = {}
"""By the kind of the first input: b, i, u, f, c, and e where float16 differs from rounded float32."""

DTYPES: dict[Type, DType] = {
    type: dtype for dtype, type in REGISTER_TYPES.items() if dtype.kind != "c" and dtype != FLOAT16
}


def loop(kinds: str, *ufuncs: np.ufunc) -> Callable[[_Emitter], _Emitter]:
    """Register the decorated emitter for some kinds of some ufuncs."""

    def register(emitter: _Emitter) -> _Emitter:
        for ufunc in ufuncs:
            LOOPS.setdefault(ufunc, {}).update(dict.fromkeys(kinds, emitter))
        return emitter

    return register


def direct(op: Op | Builtin) -> Emitter:
    """The emitter that is one operation of the IR."""
    return lambda context, *operands: context.compute(op, *operands)


def library(function: Callable[..., Any], *constants: Any) -> Callable[..., Parts]:
    """The emitter that inlines a kernel-language function of parts, whose results have the first's type.

    The function gets the constants after the parts.
    """

    def emit(context: Context, *operands: Operand) -> Parts:
        results = context.call(
            function, *(Scalar(DTYPES[each.type], (each,)) for each in operands), *constants
        )
        dtype = DTYPES[operands[0].type]
        numbers = results if isinstance(results, tuple) else (results,)
        return tuple(parts_as(context, number, dtype)[0] for number in numbers)

    return emit


def compute(context: Context, op: Op | Builtin, *operands: Operand | float) -> Operand:
    """Apply an operation, where plain numbers take the type of the other operands."""
    type = next(each.type for each in reversed(operands) if not isinstance(each, int | float))
    return context.compute(
        op, *(literal(type, each) if isinstance(each, int | float) else each for each in operands)
    )


def known(operand: Operand) -> float | None:
    """The value of an operand, if it is a constant."""
    return operand.value if isinstance(operand, Constant) else None
