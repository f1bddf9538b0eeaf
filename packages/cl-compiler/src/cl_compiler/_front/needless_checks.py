"""Remove the checks of numbers that data flow shows to be unnecessary.

The passes remove checks by range analysis. This removes four kinds that ranges cannot: those of counters,
those of results whose upper bits nothing reads, those of integers that are only used as floats, and those of
float32 results for which infinity does as well as the true value.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

from cl_compiler._front.huge_floats import Holder, HugeFloats, reachable
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import Builder, integer
from cl_compiler._ir.operations import COMPARISONS, Builtin, Op
from cl_compiler._ir.types import MAX_EXTENT, Constant, Operand, Parameter, Type, Value
from cl_compiler._typing.draft import KernelDraft

Mask: TypeAlias = Operand | None
"""What a value is ANDed with before use. Its upper bits matter only if that is negative. None never is."""

_LARGEST_STEP = 1 << 8
"""A counter that starts below MAX_EXTENT needs 2**54 such steps to overflow: months, at one a nanosecond."""
_MODULAR: dict[Op | Builtin, tuple[int, ...]] = {
    **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.NOT, Op.AND, Op.OR, Op.XOR), (0, 1)),
    Op.SHL: (0,),
    Op.SELECT: (1, 2),
}
"""The places of the operands whose upper bits do not affect an operation's lower bits."""
_REPEATABLE = frozenset({*_MODULAR, Op.CONVERT, Op.MIN, Op.MAX, Op.LE, Op.LT})
_KEEP_INTEGERS = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.SELECT, Op.CONVERT, Builtin.FABS})
_SHORT_UNSIGNED = (Type.U8, Type.U16, Type.U32)
_WHOLE = integer(-1)
_MOST_MASKS = 4


def _is_power_of_two(operand: Operand) -> bool:
    return (
        isinstance(operand, Constant) and 0 < operand.value < 1 << 63 and int(operand.value).bit_count() == 1
    )


def drop(bodies: Sequence[nodes.Body], draft: KernelDraft) -> None:
    """Remove checks of a draft from its bodies, in place."""
    checks, roundings, ranges = draft.overflow_checks, draft.rounding_checks, draft.range_checks
    if not (checks or roundings or ranges):
        return
    checking = {step for _, check in (*checks, *roundings) for step in check}
    checking.update(step for _, check, _ in ranges for step in check)
    steps = [step for body in bodies for step in walk.walk(body)]
    work = [step for step in steps if step not in checking]
    flow = _Flow(work)
    readers, counters = flow.readers(draft.cast_numbers), flow.counters()
    exact = flow.read_as_integers() if roundings else ()
    changed: dict[nodes.Statement, nodes.Body] = {
        step: [] for result, check in roundings if result not in exact for step in check
    }
    needed = HugeFloats(work, [each[0] for each in ranges], draft.numpy_results).needed() if ranges else ()
    for result, check, lenient in ranges:
        if result not in needed:
            changed.update({step: [] for step in check[:-1]} | {check[-1]: lenient})
    for result, check in checks:
        masks = [mask for mask in readers.get(result, ()) if mask is not None]
        if isinstance(result, Constant):  # The builder has folded its check too.
            continue
        if not masks or result in counters:
            changed.update({step: [] for step in check})
        elif _WHOLE not in masks and check:
            changed[check[-1]] = flow.unless_masked(check[-1], masks)
    for body in (*bodies, *(inner for step in steps for inner in walk.bodies(step))):
        body[:] = [new for step in body for new in changed.get(step, (step,))]


def _needs_digits(step: nodes.Compute, integers: set[Holder]) -> bool:
    """Whether an operation shows the last digits of operands that may be integers."""
    if step.op is Builtin.FMOD or (step.op is Op.CONVERT and step.result.type.is_integer):
        return step.operands[0] in integers
    return step.op in COMPARISONS and integers.issuperset(step.operands)


class _Flow:
    """Which values and variables each is made from."""

    def __init__(self, steps: nodes.Body) -> None:
        self._definitions: dict[Holder, nodes.Compute] = {}
        self._copies: defaultdict[Holder, list[Holder]] = defaultdict(list)
        self._used: list[Holder] = []
        self._ids: set[Holder] = set()
        self._of_arguments: set[Operand] = set()
        """The values that follow from parameters alone, and so can be computed anywhere."""
        step: Any
        for step in steps:
            kind = type(step)
            if kind is nodes.Compute:
                self._definitions[step.result] = step
                self._of_arguments.update(each for each in step.operands if type(each) is not Value)
                if step.op in _REPEATABLE and self._of_arguments.issuperset(step.operands):
                    self._of_arguments.add(step.result)
            elif kind is nodes.Read:
                self._copies[step.result].append(step.variable)
            elif kind is nodes.Assign:
                self._copies[step.variable].append(step.value)
            elif kind is nodes.Query:
                self._ids.add(step.result)
            else:
                self._used += walk.operands(step)
                if kind is nodes.For:
                    self._copies[step.counter] += step.start, step.stop

    # Upper bits.

    def _sources(self, holder: Holder, mask: Mask) -> list[tuple[Holder, Mask]]:
        """What a holder is made from, and how each is read if the holder is read through a mask."""
        step = self._definitions.get(holder)
        if step is None:
            return [(source, mask) for source in self._copies.get(holder, ())]
        op, operands = step.op, step.operands
        if op is Op.FLOOR_MOD and _is_power_of_two(operands[1]):
            return [(operands[0], None)]
        if op is Op.AND and mask is not None and holder.type is Type.I64:
            for number, other in (operands, operands[::-1]):
                if self._is_natural(other):
                    return [(number, None), (other, _WHOLE)]
                if other in self._of_arguments and not isinstance(other, Constant):
                    return [(number, other), (other, _WHOLE)]
        places = _MODULAR.get(op, ())
        return [(operand, mask if place in places else _WHOLE) for place, operand in enumerate(operands)]

    def _is_natural(self, operand: Operand) -> bool:
        if isinstance(operand, Constant):
            return operand.value >= 0
        step = self._definitions.get(operand)
        return step is not None and step.op is Op.CONVERT and step.operands[0].type in _SHORT_UNSIGNED

    def readers(self, whole: Sequence[Operand]) -> dict[Holder, dict[Mask, None]]:
        """The masks through which the kernel's effects depend on each value."""
        found: defaultdict[Holder, dict[Mask, None]] = defaultdict(dict)
        pending: list[tuple[Holder, Mask]] = [(holder, _WHOLE) for holder in (*self._used, *whole)]
        while pending:
            holder, mask = pending.pop()
            masks = found[holder]
            if mask not in masks and _WHOLE not in masks:
                mask = mask if len(masks) < _MOST_MASKS else _WHOLE
                masks[mask] = None
                pending += self._sources(holder, mask)
        return found

    def unless_masked(self, check: Any, masks: list[Operand]) -> nodes.Body:
        """A Require that also passes if no mask is negative, which the host can test before the launch."""
        builder = Builder()
        builder.position = check.position

        @functools.cache
        def again(operand: Operand) -> Operand:
            step = self._definitions.get(operand)
            if step is None:
                return operand
            return builder.compute(step.op, *map(again, step.operands), type=step.result.type)

        natural = [builder.compute(Op.LE, integer(0), again(mask)) for mask in masks]
        masked = functools.reduce(functools.partial(builder.compute, Op.AND), natural)
        passes = builder.compute(Op.OR, masked, check.condition)
        return [*builder.body, nodes.Require(check.position, passes, check.report)]

    # Integers that are held as floats.

    def _float_sources(self, holder: Holder) -> Sequence[Holder]:
        """The floats from which Python would have made this one as an int, if they were ints."""
        step = self._definitions.get(holder)
        if step is None:
            return self._copies.get(holder, ())
        return [each for each in step.operands if each.type.is_float] if step.op in _KEEP_INTEGERS else ()

    def read_as_integers(self) -> set[Holder]:
        """The floats that the user's code uses where it needs all the digits of an integer."""
        users: defaultdict[Holder, list[Holder]] = defaultdict(list)
        for holder in (*self._definitions, *self._copies):
            if holder.type.is_float:
                for source in self._float_sources(holder):
                    users[source].append(holder)
        steps = self._definitions.values()
        converted = [s.result for s in steps if s.op is Op.CONVERT and s.operands[0].type.is_integer]
        integers = reachable(converted, users.__getitem__)
        reads = [
            step
            for step in steps
            if step.position and not step.position.internal and _needs_digits(step, integers)
        ]
        return reachable([each for step in reads for each in step.operands], self._float_sources)

    # Counters.

    def _is_step(self, operand: Operand) -> bool:
        if isinstance(operand, Constant):
            return abs(operand.value) <= _LARGEST_STEP
        step = self._definitions.get(operand)
        return step is not None and step.op is Op.CONVERT and step.operands[0].type.bits <= 8

    def _counts_from(self, holder: Holder) -> Sequence[Holder] | None:
        """The values that must all be counters for this to be one, or None if it cannot be one."""
        if holder.type.is_float or holder.type is Type.U64:
            return None
        if holder.type.bits <= 32 or holder in self._ids:
            return ()
        if isinstance(holder, Constant):
            return () if abs(holder.value) <= MAX_EXTENT else None
        if isinstance(holder, Parameter):
            return () if holder.bounds and max(map(abs, holder.bounds)) <= MAX_EXTENT else None
        step = self._definitions.get(holder)
        if step is None:
            return self._copies.get(holder)
        if step.op is Op.ADD or step.op is Op.SUB:
            left, right = step.operands
            return [left] if self._is_step(right) else [right] if self._is_step(left) else None
        return step.operands if step.op in (Op.CONVERT, Op.SELECT, Op.MIN, Op.MAX) else None

    def counters(self) -> set[Holder]:
        """The values that start small and change only by small steps."""
        users: defaultdict[Holder, list[Holder]] = defaultdict(list)
        found: set[Holder] = set()
        rejected: list[Holder] = []
        pending: list[Holder] = [*self._definitions]
        while pending:
            holder = pending.pop()
            if holder not in found:
                found.add(holder)
                sources = self._counts_from(holder)
                if sources is None:
                    rejected.append(holder)
                for source in sources or ():
                    users[source].append(holder)
                    pending.append(source)
        while rejected:
            holder = rejected.pop()
            found.discard(holder)
            rejected += users.pop(holder, ())
        return found
