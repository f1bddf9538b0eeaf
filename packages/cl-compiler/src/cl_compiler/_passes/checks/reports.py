"""Lower Require and Print to plain statements that write the queue's report log.

A failed check only notes its site and values in variables, and jumps to the one epilogue of its function.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import FALSE, TRUE, Builder, integer
from cl_compiler._ir.operations import AtomicOp, Op, QueryOp
from cl_compiler._ir.rewrite import unsigned
from cl_compiler._ir.types import Constant, Label, Operand, Type, Value, Variable, zero
from cl_core.extend import LogLayout


def _word(number: int) -> Constant:
    return Constant(Type.U32, number)


def _can_stop(step: nodes.Statement) -> bool:
    return step.function.can_stop if isinstance(step, nodes.Call) else isinstance(step, nodes.Require)


class ReportLowering(Builder):
    """Lowers the reports of one function: first `expand`, and then `finish`.

    A helper that can stop its work-item gains a last result, which is false if it did.
    """

    def __init__(self, log: nodes.Log, rank: int) -> None:
        super().__init__()
        self.end = Label("done")
        self.ids: list[Variable] = []
        """The global ids of the item that failed, where they are not those of the work-item that reports."""
        self.prints = False
        self._log = log
        self._rank = rank
        self._site = Variable(Type.U32, "failure")  # One more than the site, so that zero means none.
        self._slots: list[Variable] = []
        self._stop_values: tuple[Operand, ...] = ()
        self._everyone: tuple[Value, Variable, Label] | None = None
        self._inner_stops = 0
        self.fails = False

    @property
    def notes(self) -> list[Variable]:
        """The variables in which a failure notes its site and values."""
        return [self._site, *self._slots]

    def lower_helper(self, function: nodes.Function) -> None:
        """Lower a whole helper, in place."""
        if any(map(_can_stop, walk.walk(function.body))):
            function.can_stop = True
            self._stop_values = (*map(zero, function.results), FALSE)
            function.results += (Type.BOOL,)
        body = function.body = self.expand(function.body)
        if not self._stop_values:
            return
        if len(function.results) == 1 and not (body and type(body[-1]) in walk.JUMPS):
            body.append(nodes.Return(None, (TRUE,)))
        if self.fails:
            function.body = self.body = [nodes.Block(None, self.end, body)]
            self._epilogue()
            self.emit(nodes.Return(None, self._stop_values))

    def expand(self, body: nodes.Body) -> nodes.Body:
        """Rewrite a body so that its failures break to the label `end`."""
        outer, self.body = self.body, []
        statement: Any
        for statement in body:
            kind = type(statement)
            self.position = statement.position
            if kind is nodes.Require:
                self._require(statement.condition, statement.report)
                if statement.condition == FALSE:
                    break
            elif kind is nodes.Print:
                self._print(statement.report)
            elif kind is nodes.Call and statement.function.can_stop:
                alive = Value(Type.BOOL, "alive")
                results = (*statement.results, alive)
                self.emit(nodes.Call(self.position, results, statement.function, statement.arguments))
                self._require(alive, None)
            elif kind is nodes.Return and self._stop_values:
                self.emit(nodes.Return(self.position, (*statement.values, TRUE)))
            elif kind is nodes.Everyone:
                self._expand_everyone(statement)
            else:
                if kind in walk.BODIES:
                    for inner in walk.bodies(statement):
                        inner[:] = self.expand(inner)
                self.body.append(statement)
        expanded, self.body = self.body, outer
        return expanded

    def finish(self, body: nodes.Body) -> None:
        """Add the label `end` and the epilogue to a kernel, in the innermost last branch that needs them."""
        if not self._ends(body):
            return
        while isinstance(last := body[-1], nodes.If) and not self._ends(body[:-1]):
            branches = [branch for branch in (last.then, last.otherwise) if self._ends(branch)]
            if len(branches) > 1:
                break
            body = branches[0]
        body[:] = [nodes.Block(None, self.end, body[:])]
        self.body, self.position = body, None
        if self.fails:
            with self.when(self.compute(Op.NE, self.read(self._site), _word(0))):
                self._epilogue()

    def _ends(self, body: nodes.Body) -> bool:
        return any(
            (type(step) is nodes.Break and step.label is self.end)
            or (type(step) is nodes.Assign and step.variable is self._site)
            for step in walk.walk(body)
        )

    def _require(self, condition: Operand, report: nodes.Report | None) -> None:
        if condition == FALSE:
            self._stop(report, report is not None)
        elif condition != TRUE:
            with self.when(self.compute(Op.NOT, condition)):
                self._stop(report, report is not None)

    def _stop(self, report: nodes.Report | None, failed: bool) -> None:
        if self._everyone is not None:
            live, halted, label = self._everyone
            self._inner_stops += 1
            with self.when(live):
                self._note(report)
                self.assign(halted, TRUE)
            self.emit(nodes.Break(self.position, label))
            return
        self._note(report)
        stop = nodes.Return(self.position, self._stop_values)
        self.emit(nodes.Break(self.position, self.end) if failed else stop)

    def _note(self, report: nodes.Report | None) -> None:
        if report is None:
            return
        self.fails = True
        self.assign(self._site, _word(report.site + 1))
        while len(self._slots) < len(report.values):
            self._slots.append(Variable(Type.I64, "shown"))
        for slot, value in zip(self._slots, report.values, strict=False):
            self.assign(slot, self._widen(value))

    def _expand_everyone(self, statement: nodes.Everyone) -> None:
        # No jump may leave an Everyone, so an item that fails skips the rest of it, and stops after it.
        halted, label = Variable(Type.BOOL, "halted"), Label("halted")
        outer, self._everyone = self._everyone, (statement.live, halted, label)
        stops = self._inner_stops
        body = self.expand(statement.body)
        self._everyone = outer
        if stops == self._inner_stops:
            self.emit(nodes.Everyone(statement.position, statement.live, body))
            return
        self.emit(nodes.Everyone(statement.position, statement.live, [nodes.Block(None, label, body)]))
        with self.when(self.read(halted)):
            self._stop(None, True)

    def _widen(self, value: Operand) -> Operand:
        if value.type.is_float:
            value = self.compute(Op.BITCAST, value, type=unsigned(value.type))
        return self.compute(Op.CONVERT, value, type=Type.I64)

    def _print(self, report: nodes.Report) -> None:
        self.prints = True
        values = [self._widen(value) for value in report.values]
        region = LogLayout.MESSAGE_CURSOR, LogLayout.MESSAGE_START, LogLayout.MESSAGE_WORDS
        self._append(*region, _word(report.site), values)

    def _epilogue(self) -> None:
        self.position = None
        serial = self._log.serial
        with self.when(self.compute(Op.NE, self._atomic(AtomicOp.EXCHANGE, LogLayout.CLAIM, serial), serial)):
            values: list[Operand] = [*map(self.read, self.ids)]
            values += (self.query(QueryOp.GLOBAL_ID, axis) for axis in range(len(values), self._rank))
            values += map(self.read, self._slots)
            site = self.compute(Op.SUB, self.read(self._site), _word(1))
            region = LogLayout.FAILURE_CURSOR, LogLayout.FAILURE_START, LogLayout.FAILURE_WORDS
            self._append(*region, site, values)

    def _atomic(self, op: AtomicOp, word: int, operand: Operand) -> Value:
        result = Value(Type.U32)
        self.emit(nodes.Atomic(self.position, result, op, self._log.memory, integer(word), (operand,)))
        return result

    def _append(self, cursor: int, start: int, size: int, site: Operand, values: Sequence[Operand]) -> None:
        """Write one record to a region of the log, if it fits."""
        log, length = self._log, 4 + 2 * len(values)
        # A cursor that is past the end stays there, so that it cannot wrap around.
        with self.when(self.compute(Op.LE, self._atomic(AtomicOp.OR, cursor, _word(0)), _word(size))):
            place = self._atomic(AtomicOp.ADD, cursor, _word(length))
            at = self.compute(Op.CONVERT, place, type=Type.I64)
            with self.when(self.compute(Op.LE, at, integer(size - length))):
                words: list[Operand] = [_word(length), log.serial, log.reporter, site]
                for value in values:
                    halves = value, self.compute(Op.SHR, value, integer(32))
                    words += (self.compute(Op.CONVERT, half, type=Type.U32) for half in halves)
                for offset, word in enumerate(words, start):
                    self.store(log.memory, self.compute(Op.ADD, at, integer(offset), exact=True), word)
