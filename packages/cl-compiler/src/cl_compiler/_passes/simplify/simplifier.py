"""One forward rewrite that propagates copies and constants, shares repeated work, and tidies control flow.

It always makes new values and labels, so a body can be rewritten twice to give two versions of it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cl_compiler._analysis.scope import Scope
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import FALSE
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Label, Operand, Type, Value, Variable
from cl_compiler._passes.simplify.evaluation import Arrival, Evaluator
from cl_compiler._passes.simplify.prune import prune

_CHEAP = frozenset(Op) - {Op.DIV, Op.REM, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.SHL, Op.SHR, Op.PACK_HALF}
_MOST_SPECULATED = 14
_MOST_NESTED_EXITS = 8


@dataclass(slots=True)
class Exits:
    """A label being rewritten, and the paths that break to it."""

    label: Label
    mark: Any
    arrivals: list[Arrival] = field(default_factory=list)


def simplify(body: nodes.Body, is_kernel: bool) -> nodes.Body:
    simplifier = Simplifier(body, is_kernel)
    simplifier.run(simplifier.opened(body))
    prune(simplifier.body)
    return simplifier.body


class Simplifier(Evaluator):
    """Writes a simpler copy of a body. A handler returns whether control continues after its statement."""

    def __init__(self, body: nodes.Body, is_kernel: bool) -> None:
        super().__init__(body)
        self.is_kernel = is_kernel
        self.exits: dict[Label, Exits] = {}
        self._returns: set[Label] = set()
        self._handlers: dict[type[nodes.Statement], Callable[[Any], bool]] = {
            **dict.fromkeys((nodes.Atomic, nodes.Barrier, nodes.SubGroup, nodes.Call), self.copy),
            nodes.Tensor: self.copy,
            **dict.fromkeys((nodes.Print, nodes.Return), self.copy),
            **dict.fromkeys((nodes.Load, nodes.Store), self.access),
            **dict.fromkeys((nodes.Break, nodes.Continue), self.jump),
            **dict.fromkeys((nodes.Loop, nodes.For), self.loop),
            nodes.Compute: self.computation,
            nodes.Query: lambda step: self.bind(step.result, self.query(step.op, step.axis)),
            nodes.Read: lambda step: self.bind(step.result, self.content(step.variable)),
            nodes.Assign: lambda step: self.change(step.variable, self.value(step.value)),
            nodes.If: self.branch,
            nodes.Block: self._block,
            nodes.Require: lambda step: self.require(self.value(step.condition), step.report),
            nodes.Index: self.index,
            nodes.Everyone: self.everyone,
        }

    def opened(self, body: nodes.Body) -> nodes.Body:
        """A kernel's body with its final Blocks inlined, since a Break from those is a Return."""
        while self.is_kernel and body and isinstance(last := body[-1], nodes.Block | nodes.Return):
            body = body[:-1]
            if isinstance(last, nodes.Block):
                self._returns.add(last.label)
                body += last.body
        return body

    def run(self, body: nodes.Body) -> bool:
        """Rewrite statements, and say whether control can reach their end."""
        handlers = self._handlers
        for statement in body:
            self.position = statement.position
            if not handlers[type(statement)](statement):
                return False
        return True

    def branch(self, statement: nodes.If) -> bool:
        condition = self.value(statement.condition)
        if isinstance(condition, Constant):
            return self.run(statement.then if condition.value else statement.otherwise)
        then, otherwise = statement.then, statement.otherwise
        if (_leaves(otherwise) and not _leaves(then)) or (otherwise and not then):
            condition, then, otherwise = self.compute(Op.NOT, condition), otherwise, then
            if isinstance(condition, Constant):
                return self.run(then if condition.value else otherwise)
        copy = nodes.If(statement.position, condition, [], [])
        mark = self.mark()
        first = self._arm(condition, True, then, copy.then, mark)
        self.position = statement.position
        if first is None:
            return self._leave_if(copy) and self.run(otherwise)
        second = self._arm(condition, False, otherwise, copy.otherwise, mark)
        self.position = statement.position
        if second is not None and self.is_cheap(copy.then + copy.otherwise, (nodes.Assign,)):
            self.choose(copy, first, second)
            return True
        self.emit(copy)
        self.merge([first] if second is None else [first, second])
        if second is None:
            self.assume(condition, True)
        return True

    def _arm(
        self, condition: Operand, truth: bool, old: nodes.Body, new: nodes.Body, mark: Any
    ) -> Arrival | None:
        outer, self.body = self.body, new
        self.assume(condition, truth)
        arrival = self.arrival(mark) if self.run(old) else None
        self.undo(mark)
        self.body = outer
        return arrival

    def _leave_if(self, copy: nodes.If) -> bool:
        """Write an If whose only branch jumps away. If it just fails or returns, write a Require instead."""
        last = copy.then[-1] if copy.then else None
        stops = isinstance(last, nodes.Require) or (self.is_kernel and isinstance(last, nodes.Return))
        if stops and self.is_cheap(copy.then[:-1], ()):
            self._speculate(copy.then[:-1])
            self.position = copy.then[-1].position
            report = last.report if isinstance(last, nodes.Require) else None
            return self.require(self.compute(Op.NOT, copy.condition), report)
        self.emit(copy)
        self.assume(copy.condition, False)
        return True

    def is_cheap(self, body: nodes.Body, also: tuple[type[nodes.Statement], ...]) -> bool:
        """Whether a rewritten branch is cheap and safe enough to run unconditionally."""
        return len(body) <= _MOST_SPECULATED and all(
            step.op in _CHEAP
            if isinstance(step, nodes.Compute)
            else type(step) in (nodes.Read, nodes.Query, *also)
            for step in body
        )

    def _speculate(self, body: nodes.Body) -> None:
        """Rewrite the pure statements of a rewritten branch once more, outside it."""
        for step in body:
            if isinstance(step, nodes.Compute):
                self.computation(nodes.Compute(step.position, step.result, step.op, step.operands))
            elif not isinstance(step, nodes.Assign):
                self.run([step])

    def choose(self, copy: nodes.If, first: Arrival, second: Arrival) -> None:
        """Turn an If that only computes and assigns into selections."""
        body = copy.then + copy.otherwise
        self._speculate(body)
        self.position = copy.position
        chosen: dict[Variable, Operand] = {}
        for variable in {step.variable: None for step in body if isinstance(step, nodes.Assign)}:
            yes, no = (arm.contents.get(variable) or self.content(variable) for arm in (first, second))
            chosen[variable] = self.compute(Op.SELECT, copy.condition, self.value(yes), self.value(no))
        for variable, operand in chosen.items():
            if type(operand) is Value and not operand.name:
                operand.name = variable.name
            self.change(variable, operand)

    def _block(self, statement: nodes.Block) -> bool:
        body = statement.body
        if self.survey.jumps[statement.label] <= _MOST_NESTED_EXITS:
            body = _drop_final_jumps(
                body, nodes.Break, statement.label, statement not in self.survey.collective
            )
        exits = self.exits[statement.label] = Exits(Label(statement.label.name), self.mark())
        outer, self.body = self.body, []
        reaches_end = self.run(body)
        inner, self.body = self.body, outer
        if not exits.arrivals:
            self.body += inner
            return reaches_end
        if reaches_end:
            exits.arrivals.append(self.arrival(exits.mark))
        self.undo(exits.mark)
        self.emit(nodes.Block(statement.position, exits.label, inner))
        self.merge(exits.arrivals)
        return True

    def jump(self, statement: nodes.Break | nodes.Continue) -> bool:
        if statement.label in self._returns:
            self.emit(nodes.Return(self.position))
            return False
        exits = self.exits[statement.label]
        if isinstance(statement, nodes.Break):
            exits.arrivals.append(Arrival({}) if exits.mark is None else self.arrival(exits.mark))
        self.emit(type(statement)(self.position, exits.label))
        return False

    def loop(self, statement: nodes.Loop | nodes.For) -> bool:
        label = Label(statement.label.name, statement.label.independent)
        copy: nodes.Loop | nodes.For = nodes.Loop(statement.position, label, [])
        if isinstance(statement, nodes.For):
            start, stop, step = self.bounds(statement)
            direction = statement.direction
            if isinstance(step, Constant):
                direction = (step.value > 0) - (step.value < 0)
                if not direction:  # Unreachable: the check for a zero step has failed.
                    return True
            if direction and _is_empty(*((start, stop) if direction > 0 else (stop, start))):
                return True
            counter = Value(start.type, statement.counter.name)
            copy = nodes.For(statement.position, label, counter, start, stop, step, direction, [])
        for variable in self.survey.assigned[statement]:
            self.contents.put(variable, None)
        self.epoch += 1  # A later iteration comes after the stores of this one.
        exits = self.exits[statement.label] = Exits(label, None)
        self.emit(copy)
        mark = self.mark()
        with self.inside(copy.body):
            if isinstance(statement, nodes.For):
                self.bind(statement.counter, self.compute(Op.CONVERT, counter, type=statement.counter.type))
            self.loop_body(
                statement, copy, _drop_final_jumps(statement.body, nodes.Continue, statement.label, False)
            )
        self.undo(mark)
        return bool(exits.arrivals) or isinstance(statement, nodes.For)

    def bounds(self, loop: nodes.For) -> tuple[Operand, ...]:
        """The start, stop and step of a loop's copy, which may be of a narrower type."""
        return tuple(map(self.value, (loop.start, loop.stop, loop.step)))

    def loop_body(
        self, original: nodes.Loop | nodes.For, copy: nodes.Loop | nodes.For, body: nodes.Body
    ) -> None:
        self.run(body)

    def everyone(self, statement: nodes.Everyone) -> bool:
        """Rewrite an Everyone. Stopped items run it too, so nothing learned before it holds inside."""
        live = self.renamed[statement.live] = Value(Type.BOOL, statement.live.name)
        copy = nodes.Everyone(statement.position, live, [])
        self.emit(copy)
        outer = self.known, self.contents
        self.known, self.contents = Scope(), Scope()
        with self.inside(copy.body):
            self.run(statement.body)
        self.known, self.contents = outer
        for variable in self.survey.assigned[statement]:
            self.contents.put(variable, None)
        return True


def _is_empty(low: Operand, high: Operand) -> bool:
    return low is high or (type(low) is Constant and type(high) is Constant and low.value >= high.value)


def _leaves(body: nodes.Body) -> bool:
    """Whether a body ends in a jump or a certain failure."""
    last = body[-1] if body else None
    if isinstance(last, nodes.If):
        return _leaves(last.then) and _leaves(last.otherwise)
    return type(last) in walk.JUMPS or (isinstance(last, nodes.Require) and last.condition == FALSE)


def _drop_final_jumps(
    body: nodes.Body, kind: type[nodes.Break | nodes.Continue], label: Label, nest: bool
) -> nodes.Body:
    """Drop the jumps that only skip to a body's end. With `nest`, what they skip may move into an `else`."""

    def is_exit(branch: nodes.Body) -> bool:
        return bool(branch) and isinstance(last := branch[-1], kind) and last.label is label

    if is_exit(body):
        body = body[:-1]
    for place in range(0 if nest else max(len(body) - 1, 0), len(body)):
        step = body[place]
        if not isinstance(step, nodes.If):
            continue
        then, otherwise = step.then, step.otherwise
        if is_exit(then) and not _leaves(otherwise):
            otherwise = otherwise + body[place + 1 :]
        elif is_exit(otherwise) and not _leaves(then):
            then = then + body[place + 1 :]
        elif place + 1 < len(body):
            continue
        branches = _drop_final_jumps(then, kind, label, nest), _drop_final_jumps(otherwise, kind, label, nest)
        return [*body[:place], nodes.If(step.position, step.condition, *branches)]
    return body
