"""Value numbering and constant propagation along one path: the half of `Simplifier` without control flow."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from cl_compiler._analysis.scope import Scope
from cl_compiler._analysis.signs import Sign, Signs, implied
from cl_compiler._analysis.survey import Survey
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import FALSE, TRUE, Builder, fold
from cl_compiler._ir.operations import Builtin, Op, QueryOp
from cl_compiler._ir.rewrite import REBUILD
from cl_compiler._ir.types import Constant, Operand, Type, Value, Variable
from cl_compiler._passes.simplify.algebra import OPPOSITE, identity


@dataclass(slots=True)
class Arrival:
    """The state of one path as it reaches a join."""

    contents: dict[Variable, Operand | None]
    """The variables that it changed, with their contents where known."""
    facts: Any = None


class Evaluator(Builder):
    """Writes simpler copies of statements without bodies. A handler returns whether control continues."""

    def __init__(self, body: nodes.Body) -> None:
        super().__init__()
        self.survey = Survey(body)
        self.renamed: dict[Operand, Operand] = {}
        self.definitions: dict[Operand, nodes.Compute] = {}
        self.known: Scope[object, Operand] = Scope()
        """The results of operations and queries, and the truth of conditions."""
        self.contents: Scope[Variable, Operand | None] = Scope()
        self.epoch = 0  # Counts the statements that may have changed memory. Never undone.

    def mark(self) -> Any:
        """A point to `undo` what is learned to."""
        return self.known.mark(), self.contents.mark()

    def undo(self, mark: Any) -> None:
        """Forget what was learned since a mark."""
        self.known.undo(mark[0])
        self.contents.undo(mark[1])

    # Values.

    def value(self, operand: Operand) -> Operand:
        """What an operand of the original has become."""
        if type(operand) is not Value:
            return operand
        operand = self.renamed.get(operand, operand)
        return self.known.get(operand, operand) if operand.type is Type.BOOL else operand

    def bind(self, original: Value, operand: Operand) -> bool:
        """Let an operand stand for a result of the original."""
        self.renamed[original] = operand
        if original.name and type(operand) is Value and not operand.name:
            operand.name = original.name
        return True

    def computation(self, step: nodes.Compute) -> bool:
        operands = map(self.value, step.operands)
        result = self.compute(step.op, *operands, type=step.result.type, exact=step.exact)
        return self.bind(step.result, result)

    def compute(
        self, op: Op | Builtin, *operands: Operand, type: Type | None = None, exact: bool = False
    ) -> Operand:
        if type is None:
            type = Type.BOOL if op in OPPOSITE else operands[1 if op is Op.SELECT else 0].type
        result = fold(op, operands, type)
        if result is not None:
            return result
        key: tuple[object, ...] = (op, type, operands)
        if operands[-1].type.is_float or operands[0].type.is_float:
            # Constants compare as numbers, so 0.0 and -0.0 would share a key.
            key += tuple([math.copysign(1, x.value) for x in operands if isinstance(x, Constant)])
        result = self.known.get(key)
        if result is None:
            simpler = identity(self, self.definitions, op, operands, type)
            result = simpler or self.operate(op, operands, type, exact)
            self.known.put(key, result)
        return self.known.get(result, result) if type is Type.BOOL else result

    def operate(self, op: Op | Builtin, operands: tuple[Operand, ...], kind: Type, exact: bool) -> Operand:
        """Write an operation that has no known result. Subclasses may write it another way."""
        return self.write(op, operands, kind, exact)

    def write(self, op: Op | Builtin, operands: tuple[Operand, ...], kind: Type, exact: bool) -> Value:
        """Write an operation as it is, with a new value for its result."""
        result = Value(kind)
        statement = self.definitions[result] = nodes.Compute(self.position, result, op, operands, exact)
        self.body.append(statement)
        return result

    def query(self, op: QueryOp, axis: int) -> Value:
        result = self.known.get((op, axis))
        if not isinstance(result, Value):
            result = super().query(op, axis)
            self.known.put((op, axis), result)
        return result

    def copy(self, statement: nodes.Statement) -> bool:
        """Rewrite a statement that has no simpler form."""
        kind = type(statement)
        originals = walk.RESULTS[kind](statement)
        results = tuple([Value(result.type, result.name) for result in originals])
        self.renamed.update(zip(originals, results, strict=True))
        operands = tuple(map(self.value, walk.OPERANDS[kind](statement)))
        self.body.append(REBUILD[kind](statement, operands, results))
        self.epoch += kind is not nodes.Load
        return kind is not nodes.Return

    # Variables.

    def content(self, variable: Variable) -> Operand:
        """What a variable holds here."""
        operand = self.contents.get(variable)
        if operand is None:
            operand = self.read(variable)
            self.contents.put(variable, operand)
        return operand

    def change(self, variable: Variable, operand: Operand) -> bool:
        """Assign a variable, unless it holds that operand."""
        if self.contents.get(variable) is not operand:
            self.assign(variable, operand)
            self.contents.put(variable, operand)
        return True

    def access(self, access: nodes.Load | nodes.Store) -> bool:
        if access.memory not in self.survey.cells:
            single = isinstance(access, nodes.Load) and len(access.results) == 1
            return self._load(access) if single else self.copy(access)
        for place, variable in enumerate(self.survey.cell_variables(access)):
            if isinstance(access, nodes.Load):
                self.bind(access.results[place], self.content(variable))
            else:
                self.change(variable, self.value(access.values[place]))
        return True

    def _load(self, load: Any) -> bool:
        """Reuse an earlier load, so that a guard such as `k[i] < n` also bounds the index `k[i]`."""
        (original,), index = load.results, self.value(load.index)
        key = (load.memory, index, original.type, self.epoch)
        result = self.known.get(key)
        if result is None:
            result = self.load(load.memory, index, original.type)
            self.known.put(key, result)
        return self.bind(original, result)

    def arrival(self, mark: Any) -> Arrival:
        """What this path has changed since a mark."""
        contents = self.contents.since(mark[1])
        for variable, operand in contents.items():
            if operand is not None and operand.type is Type.BOOL:
                contents[variable] = self.known.get(operand, operand)
        return Arrival(contents)

    def merge(self, arrivals: list[Arrival]) -> None:
        """Join paths. The current state must be that of the mark where they split."""
        for variable in {variable: None for arrival in arrivals for variable in arrival.contents}:
            before = self.contents.get(variable)
            choices = [arrival.contents.get(variable, before) for arrival in arrivals]
            first = choices[0]
            visible = first is before or isinstance(first, Constant)
            if visible and all(choice is first for choice in choices):
                self.contents.put(variable, first)
            else:
                self.disagree(variable, choices, arrivals)

    def disagree(self, variable: Variable, choices: list[Operand | None], arrivals: list[Arrival]) -> None:
        """Record that paths reach a join with different values in a variable."""
        self.contents.put(variable, None)

    # Checks.

    def assume(self, condition: Operand, truth: bool) -> None:
        """Learn the truth of a condition."""
        pending = [(condition, truth)]
        while pending:
            condition, truth = pending.pop()
            if isinstance(condition, Constant) or condition in self.known:
                continue
            self.known.put(condition, TRUE if truth else FALSE)
            source = self.definitions.get(condition)
            if source is not None and source.op is Op.NOT:
                pending.append((source.operands[0], not truth))
            elif source is not None and source.op is (Op.AND if truth else Op.OR):
                pending += ((operand, truth) for operand in reversed(source.operands))
            else:
                number, signs = implied(source, truth)
                if number is not None:
                    self.known.put((Sign, number), Constant(Type.I32, (signs & self.signs(number)).value))
                self.learn(condition, truth)

    def signs(self, number: Operand) -> Sign:
        """The signs that the conditions on this path leave a number."""
        found = self.known.get((Sign, number))
        return Sign(int(found.value)) if isinstance(found, Constant) else Sign.ANY

    def learn(self, condition: Value, truth: bool) -> None:
        """Record a condition that has no simpler parts."""

    def report(self, report: nodes.Report | None) -> nodes.Report | None:
        """What a report of the original has become."""
        return None if report is None else nodes.Report(report.site, tuple(map(self.value, report.values)))

    def require(self, condition: Operand, report: nodes.Report | None) -> bool:
        """Check a condition. The report is the original's."""
        if condition != TRUE and not Signs(self.definitions, self.signs).never(condition, False):
            self.emit(nodes.Require(self.position, condition, self.report(report)))
            self.assume(condition, True)
        return condition != FALSE

    def index(self, step: nodes.Index) -> bool:
        """Rewrite an Index, once for each index and extent."""
        index, extent = self.value(step.index), self.value(step.extent)
        key = (nodes.Index, index, extent, step.report is None)
        result = self.known.get(key)
        if result is None:
            if isinstance(index, Constant) and isinstance(extent, Constant):
                if -extent.value <= index.value < extent.value:
                    return self.bind(step.result, Constant(Type.I64, index.value % extent.value))
                if step.report is not None:
                    return self.require(FALSE, step.report)
            result = self.locate(index, extent, step.report)
            if result is None:
                return False
            self.known.put(key, result)
        return self.bind(step.result, result)

    def locate(self, index: Operand, extent: Operand, report: nodes.Report | None) -> Operand | None:
        """Wrap and check an index, or give None if that always fails. The report is the original's."""
        result = Value(Type.I64)
        self.emit(nodes.Index(self.position, result, index, extent, self.report(report)))
        return result
