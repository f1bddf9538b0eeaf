"""Arithmetic on Python's ints, which raises OverflowError where the result needs more than 64 bits."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cl_compiler._ir import nodes
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import FITS, Op
from cl_compiler._ir.types import Constant, Operand, Type
from cl_compiler._numbers.ufunc_loops.loops import LOOPS, Parts, compute
from cl_compiler._typing.context import Context

MESSAGE = (
    "the result does not fit the 64 bits that a Python int has in a kernel. "
    "For arithmetic that wraps, compute with np.int64 or np.uint64."
)
_RING = {np.add: Op.ADD, np.subtract: Op.SUB, np.multiply: Op.MUL}
_LOWEST = integer(Type.I64.lowest)


@contextmanager
def _check_of(context: Context, result: Operand) -> Iterator[None]:
    """Write the overflow check of a result. `needless_checks` removes it if only the low bits are used."""
    body: nodes.Body = []
    with context.inside(body):
        yield
    context.body += body
    context.kernel.overflow_checks.append((result, body))


def require_exact(context: Context, result: Operand, op: Op, *operands: Operand) -> None:
    """Fail unless a BOOL operation holds, which says that a result has not wrapped."""
    if context.checks_numbers:
        with _check_of(context, result):
            context.require(context.compute(op, *operands, type=Type.BOOL), OverflowError, MESSAGE)


def checked(context: Context, op: Op, left: Operand, right: Operand) -> Operand:
    """A sum, difference or product."""
    result = context.compute(op, left, right)
    if result is not left and result is not right:
        require_exact(context, result, FITS[op], left, right)
    return result


def apply(context: Context, ufunc: np.ufunc, *operands: Operand) -> Operand | Parts:
    """What a ufunc's loop for int64 gives, where that is Python's result too."""
    first, last = operands[0], operands[-1]
    if ufunc in _RING:
        return checked(context, _RING[ufunc], first, last)
    result = LOOPS[ufunc]["i"](context, *operands)
    if not context.checks_numbers:
        return result
    whole = result[0] if isinstance(result, tuple) else result
    if ufunc is np.negative or ufunc is np.absolute:
        require_exact(context, whole, Op.SUB_FITS, integer(0), first)
    elif ufunc is np.left_shift:
        with _check_of(context, whole):
            context.require(_shift_fits(context, first, last, whole), OverflowError, MESSAGE)
    elif ufunc in (np.floor_divide, np.divmod) and (not isinstance(last, Constant) or last.value == -1):
        with _check_of(context, whole):
            usual = context.compute(Op.LT, _LOWEST, first), compute(context, Op.NE, last, -1)
            context.require(context.compute(Op.OR, *usual), OverflowError, MESSAGE)
    return result


def _shift_fits(context: Context, number: Operand, count: Operand, result: Operand) -> Operand:
    if isinstance(count, Constant) and 0 <= count.value < 63:
        return context.compute(Op.MUL_FITS, number, integer(1 << int(count.value)), type=Type.BOOL)
    if isinstance(number, Constant) and number.value > 0:
        return compute(context, Op.LE, count, 63 - int(number.value).bit_length())
    restored = LOOPS[np.right_shift]["i"](context, result, count)
    assert not isinstance(restored, tuple)
    return context.compute(Op.EQ, restored, number)
