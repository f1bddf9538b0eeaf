"""Lower floor division and overflow tests, using the ranges of their operands."""

from __future__ import annotations

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.facts import DATA, GROUP
from cl_compiler._analysis.polynomials import Polynomial, between, constant, shift, subtract
from cl_compiler._ir.builder import TRUE, Builder, integer
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.rewrite import unsigned
from cl_compiler._ir.types import Constant, Operand, Type, Value, next_serial
from cl_compiler._passes.checks.zones import Zones

_TESTED_LIMIT = 1 << 61
"""The bound that a test before a loop puts on results, low enough that the test itself cannot overflow."""


def lower_fits(zones: Zones, op: Op, left: Operand, right: Operand, innermost: bool) -> Operand:
    """Whether a sum, difference or product stays within 64 bits."""
    code, ranges = zones.code, zones.code.ranges
    one, other = ranges.form(left), ranges.form(right)
    if op is Op.MUL:
        result = polynomials.multiply(one, other)
    else:
        result = polynomials.add(one, other, 1 if op is Op.ADD else -1)

    def within(low: int, high: int) -> list[Polynomial]:
        # A form is the value itself only if it fits, so the operands need proofs too.
        unsettled = [each for each in (result, one, other) if not ranges.is_within(each, Type.I64)]
        return [goal for each in unsettled for goal in between(each, low, high)]

    if ranges.prove(*within(Type.I64.lowest, Type.I64.highest)):
        return TRUE
    smaller, larger = _fits_if_less(code, op, left, right)
    zone = None
    if innermost and polynomials.leading(result) >= DATA:
        zone = zones.find(*within(-_TESTED_LIMIT, _TESTED_LIMIT))
    return zones.less(smaller, larger, zone, True)


def lower_division(zones: Zones, op: Op, dividend: Operand, divisor: Operand) -> Operand:
    """Write a FLOOR_DIV or FLOOR_MOD in the cheapest form that the ranges of its operands allow."""
    code, ranges, kind = zones.code, zones.code.ranges, dividend.type
    known = int(divisor.value) if isinstance(divisor, Constant) else 0
    if known > 0 and known.bit_count() == 1:
        if op is Op.FLOOR_MOD:
            return code.compute(Op.AND, dividend, Constant(kind, known - 1))
        return code.compute(Op.SHR, dividend, Constant(kind, known.bit_length() - 1))
    top, bottom = ranges.exact(dividend), ranges.exact(divisor)
    serial = next_serial()
    result = _wrap_once(zones, dividend, divisor, top, bottom) if op is Op.FLOOR_MOD and not known else None
    if result is None and ranges.prove(top, shift(bottom, -1)):
        # Dividing 64-bit integers is a long routine on GPUs, and has no vector form on CPUs.
        limit = constant(Type.U32.highest)
        narrow = kind.bits == 64 and ranges.prove(subtract(limit, top), subtract(limit, bottom))
        working = Type.U32 if narrow else unsigned(kind)
        left, right = (code.compute(Op.CONVERT, operand, type=working) for operand in (dividend, divisor))
        result = code.compute(Op.DIV if op is Op.FLOOR_DIV else Op.REM, left, right)
        result = code.compute(Op.CONVERT, result, type=kind)
    if result is None:
        positive = ranges.is_certain(bottom) and ranges.prove(shift(bottom, -1))
        result = floor_divide(code, op, dividend, divisor, positive)
        if not positive:
            return result
    if type(result) is Value and result.serial > serial:
        ranges.define_as(result, op, (dividend, divisor))
    return result


def _wrap_once(
    zones: Zones, dividend: Operand, divisor: Operand, top: Polynomial, bottom: Polynomial
) -> Operand | None:
    """The remainder with no division, for a periodic index such as `(i + 1) % n` or `(i - 1 + n) % n`."""
    code, ranges, kind = zones.code, zones.code.ranges, dividend.type
    if len(top) < 2 or not kind.is_signed or polynomials.leading(top) < GROUP:
        return None
    reduced = subtract(top, bottom)
    added = len(reduced) < len(top) and any(monomial and monomial not in reduced for monomial in top)
    place = reduced if added else top
    room = subtract(bottom, place, -1)
    goals = shift(bottom, -1), polynomials.add(place, bottom), polynomials.add(room, bottom)
    if not (ranges.fits(place, kind) and ranges.prove(*goals)):
        return None
    result = value = code.compute(Op.SUB, dividend, divisor) if added else dividend
    under, over = not ranges.prove(place), not ranges.prove(room)
    zone = zones.find(*[place] * under, *[room] * over) if under or over else None
    zero = Constant(kind, 0)
    if under:
        negative = zones.less(value, zero, zone, False)
        result = code.compute(Op.ADD, result, code.compute(Op.SELECT, negative, divisor, zero))
    if over:
        inside = zones.less(value, divisor, zone, True)
        result = code.compute(Op.SUB, result, code.compute(Op.SELECT, inside, zero, divisor))
    return result


def floor_divide(builder: Builder, op: Op, dividend: Operand, divisor: Operand, positive: bool) -> Operand:
    """NumPy's FLOOR_DIV or FLOOR_MOD of any dividend, by a divisor that may be known to be positive."""
    kind, compute = dividend.type, builder.compute
    zero, one = Constant(kind, 0), Constant(kind, 1)
    if positive:
        if not kind.is_signed:
            return compute(Op.DIV if op is Op.FLOOR_DIV else Op.REM, dividend, divisor)
        remainder = compute(Op.REM, dividend, divisor)
        short = compute(Op.LT, remainder, zero)
        if op is Op.FLOOR_MOD:
            return compute(Op.ADD, remainder, compute(Op.SELECT, short, divisor, zero))
        return compute(Op.SUB, compute(Op.DIV, dividend, divisor), compute(Op.CONVERT, short, type=kind))

    # Dividing by 0 traps on some devices, and so does the lowest number by -1. Both divide by 1 instead.
    special = compute(Op.EQ, divisor, zero)
    if kind.is_signed:
        special = compute(Op.OR, special, compute(Op.EQ, divisor, Constant(kind, -1)))
    safe = compute(Op.SELECT, special, one, divisor)
    result = compute(Op.DIV if op is Op.FLOOR_DIV else Op.REM, dividend, safe)
    if kind.is_signed:
        remainder = compute(Op.REM, dividend, safe)
        opposed = compute(Op.LT, compute(Op.XOR, remainder, safe), zero)
        short = compute(Op.AND, compute(Op.NE, remainder, zero), opposed)
        if op is Op.FLOOR_MOD:
            return compute(Op.ADD, result, compute(Op.SELECT, short, safe, zero))
        result = compute(Op.SUB, result, compute(Op.CONVERT, short, type=kind))
    if op is Op.FLOOR_MOD:
        return result
    return compute(Op.SELECT, special, compute(Op.MUL, dividend, divisor), result)


def _fits_if_less(builder: Builder, op: Op, left: Operand, right: Operand) -> tuple[Operand, Operand]:
    """Two operands such that `first < second` exactly if an ADD, SUB or MUL of I64 does not overflow."""
    compute, lowest, highest = builder.compute, Type.I64.lowest, Type.I64.highest
    if isinstance(left, Constant) and op is not Op.SUB:
        left, right = right, left
    if isinstance(right, Constant) and right.value and op is not Op.MUL:
        step = int(right.value) if op is Op.ADD else -int(right.value)
        return (left, integer(highest - step + 1)) if step > 0 else (integer(lowest - step - 1), left)
    if isinstance(right, Constant) and (factor := int(right.value)) > 1:
        least, most = -(-lowest // factor), highest // factor
        moved = compute(Op.CONVERT, compute(Op.SUB, left, integer(least)), type=Type.U64)
        return moved, Constant(Type.U64, most - least + 1)
    result = compute(op, left, right)
    if op is Op.MUL:
        lost = compute(Op.XOR, compute(Builtin.MUL_HI, left, right), compute(Op.SHR, result, integer(63)))
        return compute(Op.CONVERT, lost, type=Type.U64), Constant(Type.U64, 1)
    # A sum has wrapped if its sign is that of neither term. A difference has if adding `right` back wraps.
    total, part = (result, left) if op is Op.ADD else (left, result)
    return integer(-1), compute(Op.AND, compute(Op.XOR, total, part), compute(Op.XOR, total, right))
