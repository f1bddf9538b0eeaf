"""Write the statements that have no body, folding values back into C expressions.

An unnamed value that is used once, in its own body, is deferred: its expression is written at that use. A
read of a variable is deferred too. Before anything changes what a deferred expression reads, it is declared.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from cl_compiler._back.opencl_c import expressions, tensor_cores, vectors
from cl_compiler._back.opencl_c.expressions import LANE_NAMES, PRODUCT, TYPE_NAMES, UNARY, Expression
from cl_compiler._back.opencl_c.names import Names, comment
from cl_compiler._back.opencl_c.support import FENCES, Support
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import Op, SubGroupOp
from cl_compiler._ir.positions import user_position
from cl_compiler._ir.types import Constant, Memory, Operand, Parameter, Position, Type, Value, Variable

MEMORY = object()
"""Stands for every memory among what an expression reads."""

_LONGEST_FOLD = 80  # characters, which bounds the depth of brackets too
_DEEPEST_INDENT = 24

Callees = dict[nodes.Function, tuple[str, list[Memory | Parameter]]]
"""Each function's name and hidden arguments."""


class Steps:
    """The lines of one C function so far, and the expression of each value."""

    def __init__(self, support: Support, callees: Callees) -> None:
        self.support = support
        self.callees = callees
        self.names = Names()
        self.lines: list[str] = []
        self.depth = 1
        self.position: Position | None = None
        self.commented: Position | None = None
        self.source = ""
        self.known: dict[Value, Expression] = {}
        self.places: dict[Variable | Memory, str] = {}
        self.remaining: dict[Value, int] = {}
        """The uses of each value that are still to be written."""
        self.unfoldable: set[Value] = set()
        self.waiting: dict[object, list[Value]] = {}
        self.assigned: dict[nodes.Statement, dict[Variable, None]] = {}
        self.doubles = False

    def survey(self, body: nodes.Body) -> dict[Variable, None]:
        """Count the uses of values, and give the variables that a body assigns."""
        remaining = self.remaining
        assigned: dict[Variable, None] = {}
        own: set[Value] = set()
        statement: Any
        for statement in body:
            kind = type(statement)
            operands = walk.OPERANDS[kind](statement)
            for operand in operands:
                if not isinstance(operand, Constant):
                    remaining[operand] = remaining.get(operand, 0) + 1
                    if operand not in own:
                        self.unfoldable.add(operand)
            own.update(walk.RESULTS[kind](statement))
            if kind is nodes.Compute:
                if statement.op is Op.SELECT:  # Work inside the arms of `?:` would become a branch.
                    self.unfoldable.update(arm for arm in operands[1:] if isinstance(arm, Value))
                elif statement.op in vectors.REPEATING and operands[0].type.lanes > 1:
                    self.unfoldable.update(each for each in operands if isinstance(each, Value))
            elif kind is nodes.Assign:
                assigned[statement.variable] = None
            elif kind in walk.BODIES:
                inner = self.assigned[statement] = {}
                for nested in walk.bodies(statement):
                    inner |= self.survey(nested)
                assigned |= inner
        return assigned

    def indented(self, text: str) -> str:
        return "    " * min(self.depth, _DEEPEST_INDENT) + text

    def remark(self) -> str:
        """The comment for the present source line, unless it was the last one shown."""
        if self.position is self.commented:
            return ""
        self.commented = self.position
        position = user_position(self.position)
        if position is None or position.text == self.source or not position.text.strip():
            return ""
        self.source = position.text
        return comment(position.text)

    def line(self, text: str) -> None:
        """Add a line, after the source line that it comes from."""
        if remark := self.remark():
            self.lines.append(self.indented(remark))
        self.lines.append(self.indented(text))

    def take(self, operand: Operand) -> Expression:
        """The expression for one use of an operand."""
        if isinstance(operand, Constant):
            self.doubles |= operand.type.element is Type.F64
            return expressions.literal(operand)
        self.remaining[operand] -= 1
        return self.known[operand]

    def name(self, value: Value) -> str:
        """Give a value a name of its own."""
        self.doubles |= value.type.element is Type.F64
        name = self.names.new(value.name)
        self.known[value] = Expression(name)
        return name

    def declare(self, value: Value, text: str) -> None:
        """Evaluate a value here."""
        self.line(f"{TYPE_NAMES[value.type]} {self.name(value)} = {text};")

    def define(self, value: Value, expression: Expression, longest: int = _LONGEST_FOLD) -> None:
        """Defer a value to its use if possible, else declare it here."""
        uses = self.remaining.get(value, 0)
        if uses == 1 and not value.name and value not in self.unfoldable and len(expression.text) <= longest:
            self.defer(value, expression)
        elif uses:
            self.declare(value, expression.text)

    def defer(self, value: Value, expression: Expression) -> None:
        """Defer a value until its uses, or until what it reads changes."""
        self.doubles |= value.type.element is Type.F64
        self.known[value] = expression
        for source in expression.reads:
            self.waiting.setdefault(source, []).append(value)

    def settle(self, sources: Iterable[object]) -> None:
        """Declare the deferred values that read something that is about to change."""
        for source in sources:
            for value in self.waiting.pop(source, ()):
                if self.remaining.get(value) and self.known[value].reads:
                    self.declare(value, self.known[value].text)

    def effect(self, result: Value | None, text: str) -> None:
        """Write a call that may change memory, and keep its result if that is used."""
        self.settle((MEMORY,))
        if result is not None and self.remaining.get(result):
            self.declare(result, text)
        else:
            self.line(f"{text};")

    def compute(self, step: nodes.Compute) -> None:
        operands = [self.take(operand) for operand in step.operands]
        if step.result.type.lanes > 1 or step.operands[0].type.lanes > 1:
            expression = vectors.compute(step, operands)
        else:
            expression = expressions.compute(step, self.support.widened(step, operands))
            expression = self.support.wrapped(step, expression)
            if len(operands) == 1:
                self.support.conversion(step.op, step.operands[0].type, step.result.type)
        for operand in operands:
            expression.reads += operand.reads
        # C contracts only within an expression, so a product gets more room to reach its sum.
        self.define(step.result, expression, _LONGEST_FOLD * (3 if expression.binding == PRODUCT else 1))

    def query(self, step: nodes.Query) -> None:
        self.define(step.result, Expression(f"(long)get_{step.op.value}({step.axis})", UNARY))

    def read(self, step: nodes.Read) -> None:
        self.defer(step.result, Expression(self.places[step.variable], reads=(step.variable,)))

    def assign(self, step: nodes.Assign) -> None:
        name, value = self.places[step.variable], self.take(step.value).text
        if value != name:
            self.settle((step.variable,))
            self.line(f"{name} = {value};")

    def address(self, memory: Memory, index: Expression, pointee: str = "") -> str:
        """A pointer into a memory, cast if a type is given."""
        address = f"{self.places[memory]} + {index.within(PRODUCT)}"
        return f"(__{memory.space.value} {pointee} *)({address})" if pointee else address

    def pointer(self, memory: Memory, index: Expression, type: Type) -> str:
        return self.address(memory, index, "" if type is memory.element else TYPE_NAMES[type])

    def place(self, memory: Memory, index: Expression, type: Type, count: int = 1) -> Expression:
        """One scalar or aligned vector in a memory, for reading or assigning."""
        reads = (MEMORY, *index.reads)
        if count == 1 and type is memory.element:
            return Expression(f"{self.places[memory]}[{index.text}]", reads=reads)
        if type.lanes > 1:
            pointee = self.support.unaligned(type)
        else:
            pointee = self.support.aliasing(TYPE_NAMES[type.times(count)])
        return Expression(f"*{self.address(memory, index, pointee)}", UNARY, reads)

    def load(self, step: nodes.Load) -> None:
        index, type, count = self.take(step.index), step.results[0].type, len(step.results)
        if step.volatile:
            pointer = self.address(step.memory, index, f"volatile {TYPE_NAMES[type]}")
            self.effect(step.results[0], f"({TYPE_NAMES[type]})*{pointer}")
            return
        if count == 1:
            self.define(step.results[0], self.place(step.memory, index, type))
            return
        if step.aligned:
            text = self.place(step.memory, index, type, count).text
        else:
            text = f"vload{count}(0, {self.pointer(step.memory, index, type)})"
        self.unpack(step.results, text)

    def unpack(self, results: tuple[Value, ...], text: str) -> None:
        """Evaluate a vector here, whose lanes are some values."""
        vector = self.names.new("", "v")
        self.line(f"{TYPE_NAMES[results[0].type]}{len(results)} {vector} = {text};")
        for lane, result in zip(LANE_NAMES, results, strict=False):
            self.defer(result, Expression(f"{vector}.s{lane}"))

    def store(self, step: nodes.Store) -> None:
        index, type, count = self.take(step.index), step.values[0].type, len(step.values)
        scalar = TYPE_NAMES[type]
        value = ", ".join([self.take(value).text for value in step.values])
        if count > 1:
            value = f"({scalar}{count})({value})"
        if count == 1 or step.aligned:
            self.effect(None, f"{self.place(step.memory, index, type, count).text} = {value}")
        else:
            self.effect(None, f"vstore{count}({value}, 0, {self.pointer(step.memory, index, type)})")

    def atomic(self, step: nodes.Atomic) -> None:
        type, memory = step.result.type, step.memory
        if step.only_reads and self.support.ptx:  # In PTX, a volatile load is a relaxed atomic one.
            pointer = self.address(memory, self.take(step.index), f"volatile {TYPE_NAMES[type]}")
            self.effect(step.result, f"*{pointer}")
            return
        pointer = self.pointer(memory, self.take(step.index), type)
        arguments = ", ".join([pointer, *(self.take(operand).text for operand in step.operands)])
        self.effect(step.result, f"{self.support.atomic(step.op, type, memory.space)}({arguments})")

    def barrier(self, step: nodes.Barrier) -> None:
        self.effect(None, f"barrier({FENCES})")

    def sub_group(self, step: nodes.SubGroup) -> None:
        if step.result is not None and step.operands and isinstance(step.operands[0], Constant):
            self.defer(step.result, self.take(step.operands[0]))  # A shuffle or vote of one constant.
            return
        arguments = ", ".join([self.take(operand).text for operand in step.operands])
        function = self.support.sub_group(step.op)
        self.effect(step.result, f"{function}({FENCES if step.op is SubGroupOp.BARRIER else arguments})")

    def tensor(self, step: nodes.Tensor) -> None:
        operands = [self.take(operand) for operand in step.operands]
        arguments = [
            f"(ulong)({self.address(*place)})" for place in zip(step.memories, operands, strict=False)
        ]
        arguments += [operand.text for operand in operands[len(arguments) :]]
        name, definition = tensor_cores.function(step, self.support.device)
        self.support.definitions[definition] = None
        text = f"{name}({', '.join(arguments)})"
        if len(step.results) > 1:
            self.unpack(step.results, text)
        else:
            self.effect(step.results[0] if step.results else None, text)

    def call(self, step: nodes.Call) -> None:
        """Write a Call. One result is returned, and several come through pointers."""
        name, hidden = self.callees[step.function]
        arguments = [self.take(argument).text for argument in step.arguments]
        arguments += [
            self.places[item] if isinstance(item, Memory) else self.known[item].text for item in hidden
        ]
        if len(step.results) > 1:
            for result in step.results:
                output = self.name(result)
                self.line(f"{TYPE_NAMES[result.type]} {output};")
                arguments.append(f"&{output}")
        self.effect(step.results[0] if len(step.results) == 1 else None, f"{name}({', '.join(arguments)})")
