"""Rough costs of expressions, in additions."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable

import numpy as np

from cl_array._jit.ir.expressions import COMPARISONS, Call, Const, Expr, Load, cast, nodes, retag, within

FUNCTION = 24
"""A call of the driver's math library."""
_DIVISION = 4
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_FREE = (retag, cast, within)
_SIMPLE: set[object] = {
    np.minimum,
    np.maximum,
    np.square,
    np.conjugate,
    np.isnan,
    np.isfinite,
    np.isinf,
    np.sign,
    np.fabs,
}
_SIMPLE |= {np.logical_and, np.logical_or, np.logical_not, np.logical_xor, np.add, np.multiply, np.invert}
_SIMPLE |= {np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.equal, np.not_equal, math.fabs, *COMPARISONS}
_SIMPLE |= {np.floor, np.ceil, np.rint, np.trunc, np.copysign, np.signbit, np.fmin, np.fmax}


def cost_of(node: Expr) -> int:
    """The cost of one node, without its operands."""
    if type(node) is not Call or node.head in _FREE:
        return type(node) is Load
    function, first = node.head, node.operands[0]
    if function is operator.pow:
        is_short = type(exponent := node.operands[1]) is Const and exponent.head in range(-16, 17)
        return 2 if is_short else FUNCTION
    if function in _DIVISIONS:
        return FUNCTION if function is not operator.truediv and first.kind.family == "f" else _DIVISION
    is_library = isinstance(function, np.ufunc) or getattr(function, "__module__", "") in ("math", "cmath")
    if (is_library and function not in _SIMPLE) or (function is abs and first.kind.family == "c"):
        return FUNCTION
    return 3 if node.kind.family == "c" else 1


def cost(values: Iterable[Expr]) -> int:
    """The cost of some expressions, with each node computed once."""
    return sum(map(cost_of, nodes(values)))
