"""The signs that a float can have, by how it was made and tested. They settle checks such as `x < 0`."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Mapping

from cl_compiler._ir import nodes
from cl_compiler._ir.operations import COMPARISONS, Builtin, Op
from cl_compiler._ir.types import Constant, Operand

_DEEPEST = 16
_LEAST_NORMAL = 2.0**-126


class Sign(enum.Flag):
    """A set of signs. Any value may also be NaN, which fails every comparison but `!=`."""

    NEGATIVE = enum.auto()
    ZERO = enum.auto()
    POSITIVE = enum.auto()
    NATURAL = ZERO | POSITIVE
    ANY = NEGATIVE | NATURAL


_FIXED: dict[Op | Builtin, Sign] = {
    **dict.fromkeys((Builtin.FABS, Builtin.EXP, Builtin.EXP2, Builtin.HYPOT, Builtin.ERFC), Sign.NATURAL),
    Builtin.COSH: Sign.POSITIVE,
}


def _negated(signs: Sign) -> Sign:
    below = Sign.NEGATIVE if Sign.POSITIVE in signs else Sign(0)
    return below | (signs & Sign.ZERO) | (Sign.POSITIVE if Sign.NEGATIVE in signs else Sign(0))


def _sum(left: Sign, right: Sign) -> Sign:
    if Sign.NEGATIVE | Sign.POSITIVE in left | right:
        return Sign.ANY
    return (left | right) & ~Sign.ZERO | (left & right & Sign.ZERO)


def _product(left: Sign, right: Sign) -> Sign:
    """A product or quotient can underflow. A zero divisor may have either sign, so callers see to that."""
    same = right if Sign.POSITIVE in left else Sign.ZERO
    return Sign.ZERO | same | (_negated(right) if Sign.NEGATIVE in left else Sign.ZERO)


def _of_constant(number: Constant) -> Sign:
    tiny = Sign.ZERO if abs(number.value) < _LEAST_NORMAL else Sign(0)  # A device may flush it.
    return tiny | (Sign.NEGATIVE if number.value < 0 else Sign.POSITIVE if number.value else tiny)


def implied(test: nodes.Compute | None, truth: bool) -> tuple[Operand | None, Sign]:
    """The float that a test compares with a constant, if any, and its signs given the outcome."""
    if test is None or test.op not in COMPARISONS or not test.operands[0].type.is_float:
        return None, Sign.ANY
    left, right = test.operands
    number, limit = (left, right) if isinstance(right, Constant) else (right, left)
    if not isinstance(limit, Constant) or limit.value != limit.value:
        return None, Sign.ANY
    if test.op is Op.EQ or test.op is Op.NE:
        is_nonzero = truth == (test.op is Op.NE) and not limit.value
        return number, ~Sign.ZERO if is_nonzero else Sign.ANY
    is_above, is_strict = truth == (number is right), truth == (test.op is Op.LT)
    bound = _of_constant(limit) if is_above else _negated(_of_constant(limit))
    beyond = Sign.POSITIVE if is_strict or bound == Sign.POSITIVE else Sign.NATURAL
    return number, Sign.ANY if Sign.NEGATIVE in bound else beyond if is_above else _negated(beyond)


class Signs:
    """Answers at one point of a path. `tested` gives what the branches that led there say of a value."""

    def __init__(
        self, definitions: Mapping[Operand, nodes.Compute], tested: Callable[[Operand], Sign]
    ) -> None:
        self._definitions, self._tested = definitions, tested
        self._found: dict[Operand, Sign] = {}

    def of(self, number: Operand, depth: int = 0) -> Sign:
        if isinstance(number, Constant):
            return _of_constant(number)
        if number not in self._found:
            step = self._definitions.get(number)
            is_known = step is not None and depth < _DEEPEST and number.type.is_float
            self._found[number] = self._derive(step, depth + 1) if step and is_known else Sign.ANY
        return self._found[number] & self._tested(number)

    def _is_square(self, number: Operand) -> bool:
        """Whether it is a square times positive constants, as `2 * x * x` is. Such a number is never -0."""
        while (step := self._definitions.get(number)) and number.type.is_float:
            first, last = step.operands[0], step.operands[-1]
            if step.op is Op.MUL and not (isinstance(first, Constant) and first.value > 0):
                inner = self._definitions.get(first)
                if inner is None or inner.op is not Op.MUL or inner.operands[1] is not last:
                    return first is last
                return isinstance(inner.operands[0], Constant) and inner.operands[0].value > 0
            if step.op is not Op.MUL and step.op is not Op.CONVERT:
                break
            number = last
        return False

    def _derive(self, step: nodes.Compute, depth: int) -> Sign:
        op, first, last = step.op, step.operands[0], step.operands[-1]
        of = functools.partial(self.of, depth=depth)
        if op is Op.ADD or op is Op.SUB:
            return _sum(of(first), of(last) if op is Op.ADD else _negated(of(last)))
        if op is Op.NEG:
            return _negated(of(first))
        if self._is_square(step.result):
            return Sign.NATURAL
        if op is Op.MUL and (inner := self._definitions.get(first)):  # As in `-x * x` and `0.5 * x * x`.
            if inner.op is Op.NEG and inner.operands[0] is last:
                return _negated(Sign.NATURAL)
            if inner.op is Op.MUL and inner.operands[1] is last:
                return _product(of(inner.operands[0]), Sign.NATURAL)
        if op is Op.MUL or (op is Op.DIV and Sign.ZERO not in of(last)):
            return _product(of(first), of(last))
        if op is Op.DIV and self._is_square(last):
            return _product(of(first), Sign.POSITIVE)
        if op is Builtin.SQRT:
            return Sign.POSITIVE if of(first) == Sign.POSITIVE else Sign.NATURAL
        if op is Op.SELECT:
            found = Sign(0)
            for truth, choice in ((True, step.operands[1]), (False, last)):
                number, signs = implied(self._definitions.get(first), truth)
                found |= of(choice) & (signs if number is choice else Sign.ANY)
            return found
        if op is Op.CONVERT and first.type.is_integer:
            return self._tested(first)
        if op is Op.CONVERT and first.type.is_float:
            return of(first) | (Sign.ZERO if first.type.bits > step.result.type.bits else Sign(0))
        return _FIXED.get(op, Sign.ANY)

    def never(self, condition: Operand, truth: bool, depth: int = 0) -> bool:
        """Whether signs show that a condition never has this truth."""
        step = self._definitions.get(condition)
        if step is None or depth > _DEEPEST:
            return False
        if step.op is Op.NOT:
            return self.never(step.operands[0], not truth, depth + 1)
        if step.op is Op.AND or step.op is Op.OR:
            parts = (self.never(part, truth, depth + 1) for part in step.operands)
            return any(parts) if truth == (step.op is Op.AND) else all(parts)
        if not step.operands[0].type.is_float or truth == (step.op is Op.NE):
            return False
        if step.op is Op.EQ or step.op is Op.NE:
            return not self.of(step.operands[0]) & self.of(step.operands[1])
        left, right = map(self.of, step.operands)
        is_ordered = Sign.NEGATIVE not in left and Sign.POSITIVE not in right
        return is_ordered and (step.op is Op.LT or Sign.ZERO not in left & right)
