"""The state of the tracing of one region, and the ways to add statements to it."""

from __future__ import annotations

import abc
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cl_array._jit.front.inputs import Inputs
from cl_array._jit.front.values import Inexact, PathEnded, TooLarge, Unsupported, Value, describe
from cl_array._jit.ir.arrays import View, may_alias
from cl_array._jit.ir.expressions import (
    EXACT,
    FALSE,
    TRUE,
    Buffer,
    Call,
    Const,
    Expr,
    Var,
    both,
    call,
    const,
    is_fixed,
    magnitude,
    sampled,
)
from cl_array._jit.ir.facts import Facts, Preconditions
from cl_array._jit.ir.kinds import BOOL, INT, DType, single
from cl_array._jit.ir.statements import Assign, Body, Check, Origin, Statement, expressions, walk

MOST_STEPS = 30_000
"""The statements and expressions of a region, with helpers inlined and loops traced until types settle."""
COSTLY = 8
"""The steps that a call or an operation on whole arrays counts as."""


@dataclass(frozen=True)
class Options:
    """The arguments of `jit`."""

    boundscheck: bool = True
    fma: bool = False
    fastmath: bool = False
    default_float: DType | None = None
    strict: bool = False


def inexact(*values: object) -> None:
    """The failure of integer arithmetic that compiled code cannot do as Python does."""
    raise Inexact(
        OverflowError(
            "an integer has outgrown its type: in compiled code a Python int has 64 bits. "
            "Use np.int64 or np.uint64, which wrap, or a float"
        )
    )


_KEEP_NATURAL = (EXACT[operator.add], EXACT[operator.mul], operator.pow, operator.lshift)


def is_natural(value: Expr, facts: Facts) -> bool:
    """Whether a number is a Python int that is never negative."""
    if value.kind != INT:
        return False
    return all(map(facts.always, value.operands if value.head in _KEEP_NATURAL else [value]))


class Tracer(abc.ABC):
    """What the code that gives meaning to numbers, arrays and library functions works with."""

    origin: Origin

    def __init__(self, inputs: Inputs, options: Options, preconditions: Preconditions) -> None:
        self.inputs = inputs
        self.device = inputs.device
        self.options = options
        self.facts = Facts(preconditions)
        self.body: Body = []
        self.available: dict[Any, tuple[Value, frozenset[Buffer]]] = {}
        """Values that need not be computed again, each until one of its buffers is written."""
        self.written: set[Buffer] = set()
        self.stand_ins: dict[Buffer, Buffer] = {}
        """Copies that stand for what NumPy gives as a view, and their sources."""
        self.stale: set[Buffer] = set()
        """The stand-ins whose source has been written."""
        self.apart: list[tuple[Buffer, Buffer]] = []
        """The pairs of buffers that must not turn out to share memory, once handles' sources are known."""
        self.doubts: list[tuple[Expr, Expr]] = []
        """The pairs of extents that were broadcast together without proof that they are equal."""
        self.packed: frozenset[Origin] = frozenset()
        """The lines on which `a[mask]` makes an array of the selected elements."""
        self.selections: dict[View, set[Origin]] = {}
        """For each mask, the other lines that select with it."""
        self.logs: dict[object, Any] = {}
        """For each list and type of item, what `appending` gathers."""
        self.appended: dict[Buffer, tuple[View, int]] = {}
        """For each array that is appended: its column, and how many of its loop's jumps come before that."""
        self.loop_depth = 0
        self.names_device = False
        """Whether a function of cl_array is called, so that the results are CLArrays."""
        self.steps = 0

    @abc.abstractmethod
    def call(self, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
        """Trace a call of any callable value."""

    @abc.abstractmethod
    def branch(self, condition: Expr, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        """Trace two sides of a condition, and give the value of the one that runs."""

    @abc.abstractmethod
    def jumps_so_far(self) -> int:
        """How many paths have left this iteration of the function's innermost loop, or -1 outside loops."""

    def spend(self, steps: int = 1) -> None:
        """Count towards the limit."""
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise TooLarge(f"it has over {MOST_STEPS:,} operations once its helpers are inlined")

    def limited(self, dtype: Any) -> DType:
        """The dtype that the device uses where NumPy would choose one."""
        return np.dtype(dtype) if "fp64" in self.device.features else single(np.dtype(dtype))

    def emit(self, statement: Statement) -> None:
        """Append a statement."""
        if self.stale:
            inner = list(walk([statement]))
            own = {getattr(each, "buffer", None) for each in inner}
            reads = {buffer for each in inner for value in expressions(each) for buffer in value.buffers}
            if not self.stale.isdisjoint(reads - own):
                raise Unsupported("an array is written while a reshaped or real view of it is in use")
        self.body.append(statement)

    @contextmanager
    def into(self, body: Body, facts: Facts) -> Iterator[None]:
        """Append to another body for a while. What is learnt there is forgotten afterwards."""
        outer = self.body, self.facts, self.available
        self.body, self.facts, self.available = body, facts, dict(self.available)
        try:
            yield
        finally:
            kept = {key: entry for key, entry in outer[2].items() if self.available.get(key) is entry}
            self.body, self.facts, self.available = outer[0], outer[1], kept

    @contextmanager
    def repeatedly(self) -> Iterator[None]:
        """Trace the body of a loop."""
        self.loop_depth += 1
        try:
            yield
        finally:
            self.loop_depth -= 1

    def trusted(self, function: Value, /, *arguments: Value) -> Value:
        """Trace a call of a function of ours whose indices are always in bounds."""
        options, self.options = self.options, replace(self.options, boundscheck=False)
        try:
            return self.call(function, *arguments)
        finally:
            self.options = options

    def pin(self, value: Expr, name: str = "") -> Expr:
        """Compute a value here, so that later writes do not affect it."""
        if type(value) is Const or type(value) is Var:
            return value
        if value in self.available:
            found: Expr = self.available[value][0]
            return found
        limit = magnitude(value) if value.kind.family == "i" else 0
        variable = Var(value.kind, name, limit, is_natural(value, self.facts))
        self.emit(Assign(self.origin, variable, value))
        if self.stand_ins.keys().isdisjoint(value.buffers):
            self.available[value] = variable, value.buffers
        return variable

    def note_write(self, view: View) -> None:
        """Prepare for a statement that writes a view."""
        buffer = view.buffer
        if not view.writable or buffer in self.stand_ins:
            raise Unsupported("it writes to a read-only array, or to a reshaped or real view")

        def is_touched(other: Buffer) -> bool:
            if buffer.sources is None and not buffer.is_input and buffer.serial > other.serial:
                return False  # It was allocated after the other was bound.
            # What a loop will bind to a handle is not known yet.
            return buffer.sources is not None or other.sources is not None or may_alias(buffer, other)

        self.written.add(buffer)
        touched = set(filter(is_touched, set().union(*[entry[1] for entry in self.available.values()])))
        self.available = {key: entry for key, entry in self.available.items() if touched.isdisjoint(entry[1])}
        self.stale.update(copy for copy, source in self.stand_ins.items() if is_touched(source))

    def proves(self, condition: Expr) -> bool:
        """Whether a condition on integers is certain here, perhaps given new preconditions."""
        if type(condition) is not Call:
            return condition is TRUE
        function, operands = condition.head, condition.operands
        if function is operator.and_ or function is operator.or_:
            return (all if function is operator.and_ else any)(map(self.proves, operands))
        if len(operands) != 2 or any(each.kind != INT for each in operands):
            return False
        difference = operands[0] - operands[1]
        if function is operator.ne:
            return self.facts.differs(difference)
        if function is operator.eq:
            return self.facts.equal(*operands)
        goals = {
            operator.ge: difference,
            operator.gt: difference - 1,
            operator.le: -difference,
            operator.lt: -difference - 1,
        }
        return function in goals and self.facts.holds(goals[function])

    def require(self, conditions: list[Expr], failure: Callable[..., object], *shown: Expr) -> None:
        """Fail unless all conditions hold. The host then calls `failure` with some values, and it raises."""
        condition = both(*[each for each in conditions if not self.proves(each)])
        if condition is not TRUE:
            self.emit(Check(self.origin, condition, failure, shown))
            if condition is FALSE:
                raise PathEnded
            self.facts = self.facts.given(condition)

    def constant(self, value: Value, purpose: str) -> Any:
        """The Python object for a value that must be known now. A region's input becomes a precondition."""
        if isinstance(value, tuple):
            return tuple([self.constant(each, purpose) for each in value])
        if type(value) is Const:
            return value.head
        if isinstance(value, Expr) and is_fixed(value) and value.kind.family in "ib":
            found = sampled(value)
            if found is not None and self.facts.assume(call(operator.eq, BOOL, value, const(found))):
                return found
        if value is None or value is ... or isinstance(value, str | type | np.dtype):
            return value
        raise Unsupported(f"{purpose} must be a constant, and is {describe(value)}")
