"""Write statements as a kernel in the kernel language.

Its indices are not checked there, since the front end has proven them or added a Check.
"""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base.language import clc, compiler
from cl_array._jit.back import syntax
from cl_array._jit.back.runtime import STATUS, Failed, Slots
from cl_array._jit.back.scratch import is_private
from cl_array._jit.back.syntax import UNCHECKED, Writer, applied, assign, item, name
from cl_array._jit.ir.expressions import (
    FALSE,
    ONE,
    Buffer,
    Const,
    Expr,
    Var,
    call,
    const,
    negated,
    product,
    quotient,
)
from cl_array._jit.ir.facts import at_least_zero
from cl_array._jit.ir.kinds import COMPLEX, INT, Kind
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Body,
    Break,
    Check,
    Continue,
    Effects,
    If,
    Loop,
    Origin,
    Product,
    Statement,
    Store,
    While,
    effects,
    jumps,
)
from cl_core.extend import parameter_limit

Failure = tuple[Callable[..., object] | None, Origin]
"""What raises the exception for a failed check, or None for an overflow, and where the check is."""


_LANES = 16
_PASSED_PLACES = 6
_OTHER_WORDS = 16
"""For the arrays of slots, the log of failures and the launch's sizes."""
_MEETING_WORDS = 32
"""For what the groups of a kernel exchange."""


def takes_parameters(used: Effects, device: cl.Device) -> bool:
    """Whether a device takes all the parameters that a kernel with these effects can have."""
    arrays = [each for each in used.buffers if each.shape and not (each in used.defines and is_private(each))]
    extents = {variable for each in arrays for extent in each.shape for variable in extent.variables}
    words = sum(2 if each.dense else 2 + len(each.shape) for each in arrays)
    words += 2 * sum(not each.shape for each in used.buffers - used.defines)
    words += sum(1 + (each.kind.family == "c") for each in (used.uses | extents) - used.assigns)
    most = min(device.max_parameter_size // 8, parameter_limit(device))
    words += _MEETING_WORDS * ("ptx" in device.features)
    return words + _PASSED_PLACES + _OTHER_WORDS <= most


@dataclass(frozen=True)
class Scratch:
    """Where a buffer that the kernel allocates lies in the memory that the host passes for it."""

    stride: Expr
    offset: Expr


def _divided(dividend: Any, divisor: Any) -> Any:
    return int(np.int64(dividend) // divisor)


def _remainder(dividend: Any, divisor: Any) -> Any:
    return int(np.int64(dividend) % divisor)


def _unsigned_divmod(dividend: int, divisor: int) -> tuple[int, int]:
    is_narrow = dividend | divisor < 1 << 32
    whole = int(np.uint32(dividend) // np.uint32(divisor)) if is_narrow else _divided(dividend, divisor)
    return whole, dividend - whole * divisor


def _sum_overflows(left: int, right: int, result: int) -> bool:
    return (left ^ result) & (right ^ result) < 0


def _product_overflows(left: int, right: int, result: int) -> bool:
    return bool(clc.mul_hi(left, right) != result >> 63)


def _modulus(value: Any) -> Any:
    """`abs` of a complex128. Only where its square is out of range does it need the slower `hypot`."""
    square = value.real * value.real + value.imag * value.imag
    if 1e-290 < square < 1e290 or value == 0:
        return np.sqrt(square)
    return abs(value)


_OVERFLOWS: dict[Any, Callable[..., bool]] = {
    operator.add: _sum_overflows,
    operator.sub: lambda left, right, result: _sum_overflows(result, right, left),
    operator.mul: _product_overflows,
}
_DIVISIONS = {operator.floordiv: _divided, operator.mod: _remainder}
"""Python's own operators would test the divisor again."""


class KernelWriter(Writer):
    """Writes what one work-item does by itself."""

    def __init__(
        self, body: Body, slots: Slots, on_device: Collection[Var], vectors: Collection[Loop]
    ) -> None:
        super().__init__()
        self.slots, self.on_device, self.vectors = slots, on_device, vectors
        self.own: set[Var] = set(effects(body).assigns)
        self.parameters: dict[Any, str] = {}
        """The variables, buffers and slots that the host passes."""
        self.prologue: list[ast.stmt] = []
        self.failures: list[Failure] = []
        self.scratch: dict[Buffer, Scratch] = {}
        self.cells: set[Buffer] = set()
        """The buffers of one element that are variables."""
        self.private: set[Buffer] = set()
        self.origin = body[0].origin

    def parameter(self, thing: Any) -> ast.expr:
        """Something that the host passes."""
        return name(self.parameters.setdefault(thing, self.name_of(("parameter", thing), "p")))

    def slot(self, variable: Var) -> ast.expr:
        """Where a variable lives between kernels."""
        dtype, place = self.slots.place(variable)
        # Kernels that differ only in their places are one kernel, as long as few parameters go to that.
        is_passed = const(place) in self.parameters or (
            sum(type(each) is Const for each in self.parameters) < _PASSED_PLACES
        )
        return item(self.parameter(dtype), self.parameter(const(place)) if is_passed else ast.Constant(place))

    def type_of(self, kind: Kind) -> Any:
        return kind.type if kind.weak else self.slots.limited(kind.dtype).type

    def variable(self, variable: Var) -> ast.expr:
        if variable not in self.own and variable not in self.on_device:
            return self.parameter(variable)
        if variable not in self.own:
            self.fetch(variable)
        return name(self.name_of(variable))

    def fetch(self, variable: Var) -> None:
        """Begin the kernel by reading a variable from its slot."""
        self.own.add(variable)
        self.prologue.append(
            assign(self.name_of(variable), self.call(self.type_of(variable.kind), self.slot(variable)))
        )

    def element(self, buffer: Buffer, indices: Sequence[Expr]) -> ast.expr:
        if buffer in self.cells:
            return name(self.name_of(buffer))
        owner = name(self.name_of(buffer)) if buffer in self.private else self.parameter(buffer)
        if not buffer.dense:
            return item(owner, *map(self.expression, indices))
        place = buffer.flat(indices)
        if (scratch := self.scratch.get(buffer)) is not None:
            place = place * scratch.stride + scratch.offset
        return item(owner, self.expression(place))

    def operation(self, node: Expr, operands: list[ast.expr]) -> ast.expr:
        if node.head in UNCHECKED:
            function, operands = UNCHECKED[node.head], list(map(self.keep, operands))
            result = self.keep(applied(function, *operands))
            self.when(self.call(_OVERFLOWS[function], *operands, result), lambda: self.fail(None, ()))
            return result
        if node.head in _DIVISIONS and node.kind == INT and type(node.operands[1]) is not Const:
            return self.call(_DIVISIONS[node.head], *operands)
        if node.head is abs and node.operands[0].kind == Kind(COMPLEX.dtype):
            return self.call(_modulus, *operands)
        return super().operation(node, operands)

    def fail(self, failure: Callable[..., object] | None, shown: Sequence[Expr]) -> None:
        """Stop, and tell the host which check failed."""
        number = applied(operator.add, self.parameter(Failed), ast.Constant(len(self.failures)))
        self.failures.append((failure, self.origin))
        self.lines.append(assign(item(self.parameter(STATUS), ast.Constant(0)), ast.Constant(1)))
        self.lines.append(ast.Raise(self.call(Failed, number, *self.values(*shown)), None))

    def body(self, body: Body) -> None:
        """Write statements."""
        for statement in body:
            self.statement(statement)

    def statement(self, statement: Statement) -> None:
        """Write a statement."""
        self.origin = statement.origin
        match statement:
            case Assign():
                self.lines.append(assign(self.name_of(statement.variable), self.value(statement.value)))
            case Store() if statement.atomic:
                value, place = self.value(statement.value), self.element(statement.buffer, statement.indices)
                if isinstance(place, ast.Subscript) and statement.buffer not in self.private:
                    self.lines.append(ast.Expr(self.call(clc.atomic_add, place.value, place.slice, value)))
                else:
                    total = applied(operator.add, self.element(statement.buffer, statement.indices), value)
                    self.lines.append(assign(place, total))
            case Store():
                value = self.value(statement.value)
                self.lines.append(assign(self.element(statement.buffer, statement.indices), value))
            case Check() if statement.condition is FALSE:
                self.fail(statement.failure, statement.shown)
            case Check():
                self.when(
                    self.value(negated(statement.condition)),
                    lambda: self.fail(statement.failure, statement.shown),
                )
            case Allocate():
                self._allocate(statement.buffer)
            case If():
                otherwise = functools.partial(self.body, statement.otherwise) if statement.otherwise else None
                self.when(self.value(statement.condition), lambda: self.body(statement.then), otherwise)
            case Loop():
                self.serial_loop(statement)
            case While():
                self.lines.append(
                    ast.While(ast.Constant(True), self.block(lambda: self.body(statement.body)), [])
                )
            case Product():
                self.body(statement.body)
            case Break() | Continue():
                self.lines.append(ast.Break() if isinstance(statement, Break) else ast.Continue())

    def serial_loop(self, loop: Loop) -> None:
        """Write a loop that this item runs whole."""
        items = self.bounds(loop)
        items = self.call(compiler.independent, items) if loop in self.vectors else items
        self.loop(loop.counter, items, lambda: self.body(loop.body))

    def _allocate(self, buffer: Buffer) -> None:
        if buffer in self.scratch:
            return
        dtype = self.slots.limited(buffer.dtype).type
        size = product(buffer.shape)
        assert is_private(buffer)
        (self.cells if size is ONE else self.private).add(buffer)
        made = (
            self.call(dtype, ast.Constant(0))
            if size is ONE
            else self.call(np.empty, self.value(size), self.outside(dtype))
        )
        self.lines.append(assign(self.name_of(buffer), made))

    def geometry(self, function: Callable[..., int], axis: int = 0) -> Var:
        """A variable for an id or size of the launch."""
        self.own.add(variable := Var(INT))
        self.prologue.append(assign(self.name_of(variable), self.call(function, ast.Constant(axis))))
        return variable

    def position(self, loops: Sequence[Loop], place: Var) -> None:
        """Set the counters of a nest from the number of an iteration."""
        rest = self.value(place)
        for loop in reversed(loops):
            self.own.add(index := Var(INT))
            if loop is loops[0]:
                self.lines.append(assign(self.name_of(index), rest))
            else:
                left = self.name_of(object())
                both = syntax.pack([name(left), name(self.name_of(index))])
                self.lines.append(assign(both, self.call(_unsigned_divmod, rest, self.value(loop.count))))
                rest = name(left)
            self.lines.append(assign(self.name_of(loop.counter), self.value(loop.start + loop.step * index)))

    def iteration(self, body: Body) -> None:
        """Write the body of a launch's loop, in which `continue` ends the iteration."""
        if jumps(body):
            self.loop(Var(INT), self.call(range, ast.Constant(1)), lambda: self.body(body))
        else:
            self.body(body)

    def deal(self, loops: Sequence[Loop], first: Expr, step: Expr, write: Callable[[], object]) -> None:
        """Write a loop over every so many of a nest's iterations."""
        self.own.update((following := Var(INT), place := Var(INT)))
        self.lines.append(assign(self.name_of(following), self.value(first)))
        test = applied(operator.lt, self.value(following), self.keep(self.value(iterations(loops))))

        def one() -> None:
            self.lines.append(assign(self.name_of(place), self.value(following)))
            self.lines.append(assign(self.name_of(following), self.value(following + step)))
            self.position(loops, place)
            write()

        self.lines.append(ast.While(test, self.block(one), []))

    def block_of(self, loops: Sequence[Loop], block: Expr, blocks: Expr, write: Callable[[], object]) -> None:
        """Write a loop over one of so many equal runs of a nest's iterations."""
        first, last = (quotient(iterations(loops) * each, blocks) for each in (block, block + 1))
        if len(loops) == 1:
            (loop,) = loops
            if loop in self.vectors:  # Only the last run then has iterations that fill no vector.
                count = iterations(loops)
                whole = quotient(count + _LANES - 1, _LANES)
                first, last = (quotient(whole * each, blocks) * _LANES for each in (block, block + 1))
                last = call(min, INT, last, count)
            items = self.bounds(
                replace(loop, start=loop.start + loop.step * first, stop=loop.start + loop.step * last)
            )
            self.loop(
                loop.counter, self.call(compiler.independent, items) if loop in self.vectors else items, write
            )
            return
        self.own.add(place := Var(INT))

        def one() -> None:
            self.position(loops, place)
            write()

        self.loop(place, self.call(range, *self.values(first, last)), one)

    def function(self) -> ast.FunctionDef:
        """The kernel's definition."""
        return syntax.function("jit", list(self.parameters.values()), self.prologue + self.lines)


def iterations(loops: Sequence[Loop]) -> Expr:
    """The number of iterations of a nest."""
    return product(at_least_zero(each.count) for each in loops)
