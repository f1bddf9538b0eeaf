"""Write a loop's body for all lanes, with masks where they take different paths.

Lanes that jump wait in a mask that belongs to their target, and become active again when control gets there.
A region is a body that some lanes run without the others. It is left as soon as none of them is active.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cl_compiler._analysis.lanes import Lanes
from cl_compiler._analysis.reductions import assigned
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Parameter, Value, Variable, zero
from cl_compiler._passes.vectorise.accesses import Accesses

_LONGEST_UNTESTED = 12
_RISKY = frozenset({Op.DIV, Op.REM, Op.SHL, Op.SHR})


class Control(Accesses):
    def __init__(
        self, lanes: Lanes, width: int, abandon: Label, bytes_of: Callable[[Memory], Parameter]
    ) -> None:
        super().__init__(lanes, width, abandon, bytes_of)
        self._variables: dict[Variable, Variable] = {}
        self._labels: dict[Label, Label] = {lanes.end: lanes.end}
        self._waiting: dict[tuple[type[nodes.Statement], Label], Variable] = {}
        self._region = abandon
        self._changed = assigned(lanes.loop.body)

    def variable(self, variable: Variable) -> Variable:
        """The vector code's own copy of a variable, unless it only reads it or notes a failure in it."""
        if variable in self.lanes.notes or variable not in self._changed:
            return variable
        if variable not in self._variables:
            width = self.width if variable in self.lanes.variables else 1
            self._variables[variable] = Variable(variable.type.times(width), variable.name)
        return self._variables[variable]

    def iteration(self, first: Operand, totals: dict[Variable, Variable]) -> None:
        """Write the iterations from `first` on. The accumulators in `totals` change only if all complete."""
        loop = self.lanes.loop
        for variable in self._changed:
            if (
                variable not in self.lanes.notes
            ):  # Else a masked assignment would wait for the last iteration.
                copy = self.variable(variable)
                self.assign(copy, self.read(totals[variable]) if variable in totals else zero(copy.type))
        self.count_from(loop.counter, first)
        self.assign(self.active, self.everyone)
        self._in_region(loop.body, self._gathering(nodes.Continue, loop.label))
        for variable, total in totals.items():
            self.assign(total, self.read(self.variable(variable)))

    def _run(self, body: nodes.Body) -> None:
        step: Any
        for step in body:
            self.position, self.is_masked = step.position, step in self.lanes.masked
            _WRITERS[type(step)](self, step)

    def _query(self, step: nodes.Query) -> None:
        self.values[step.result] = self.query(step.op, step.axis)

    def _read(self, step: nodes.Read) -> None:
        self.values[step.result] = self.read(self.variable(step.variable))

    def _assign(self, step: nodes.Assign) -> None:
        variable, value = self.variable(step.variable), self.value(step.value)
        if variable.type.lanes > 1:
            mask = self.mask() if step in self.lanes.blended else self.everyone
            value = self.compute(Op.SELECT, mask, self.vector(step.value), self.read(variable))
        elif value.type.lanes > 1:
            value = self.pick(value, self.first_active())
        self.assign(variable, value)

    def _gathering(self, kind: type[nodes.Statement], label: Label) -> Variable:
        """An empty mask for the lanes that will take a jump."""
        waiting = self._waiting[kind, label] = Variable(self.nobody.type, "waiting")
        self.assign(waiting, self.nobody)
        return waiting

    def _join(self, waiting: Variable, mask: Operand) -> None:
        self.assign(waiting, self.compute(Op.OR, self.read(waiting), mask))

    def _among(self, mask: Operand, condition: Operand) -> Operand:
        """The lanes of a mask where a condition holds. In the others it may be undefined, which AND keeps."""
        return self.compute(Op.SELECT, mask, condition, self.nobody)

    def _in_region(self, body: nodes.Body, arrived: Variable) -> None:
        """Write a region, and add the lanes that reach its end to a mask."""
        outer, block = self._region, nodes.Block(self.position, Label("region"), [])
        self._region = block.label
        self.emit(block)
        with self.inside(block.body):
            self._run(body)
            if not body or type(body[-1]) not in walk.JUMPS:
                self._join(arrived, self.read(self.active))
        self._region = outer

    def _leave_if_idle(self, label: Label) -> None:
        with self.when(self.compute(Op.NOT, self.any(self.read(self.active)))):
            self.emit(nodes.Break(self.position, label))

    def _resume(self, step: nodes.Statement, entered: Operand, arrived: Variable) -> None:
        """Go on after a statement, with the lanes that have not jumped out of it."""
        self.assign(self.active, self.read(arrived) if step in self.lanes.leaky else entered)
        if step in self.lanes.leaky:
            self._leave_if_idle(self._region)

    def _jump(self, step: nodes.Break | nodes.Continue) -> None:
        if step.label in self._labels:
            self.emit(type(step)(self.position, self._labels[step.label]))
        else:
            self._join(self._waiting[type(step), step.label], self.mask())
            self.assign(self.active, self.nobody)
            self.emit(nodes.Break(self.position, self._region))

    def _is_harmless(self, body: nodes.Body) -> bool:
        """Whether running a body for no lane costs less than testing for that."""
        return len(body) <= _LONGEST_UNTESTED and all(
            (type(step) is nodes.Compute and type(step.op) is Op and step.op not in _RISKY)
            or (isinstance(step, nodes.Read | nodes.Assign) and step.variable not in self.lanes.notes)
            or (isinstance(step, nodes.Break | nodes.Continue) and step.label is not self.lanes.end)
            for step in body
        )

    def _branch(self, step: nodes.If) -> None:
        condition, entered = self.value(step.condition), self.mask()
        if step.condition not in self.lanes.varying:
            with self.when(condition) as otherwise:
                self._run(step.then)
            with self.inside(otherwise):
                self._run(step.otherwise)
            return
        if step in self.lanes.retried:
            self.abandon_if(self.any(self._among(entered, condition)))
            return
        arrived = Variable(self.nobody.type, "arrived")
        last = step.then[-1] if step.then and not step.otherwise else None
        if type(last) is nodes.Break and last.label in self.lanes.shrinking:
            # In most iterations no lane leaves, and then this one test is all that the exit costs.
            with self.when(self.any(self._among(entered, condition))):
                self.assign(self.active, self._among(entered, condition))
                self._in_region(step.then, arrived)
                self.assign(self.active, self._among(entered, self.compute(Op.NOT, condition)))
                self._leave_if_idle(self._region)
            return
        self.assign(arrived, self.nobody)
        for arm, taken in ((step.then, condition), (step.otherwise, self.compute(Op.NOT, condition))):
            mask = self._among(entered, taken)
            self.assign(self.active, mask)
            if self._is_harmless(arm):
                self._in_region(arm, arrived)
            else:
                with self.when(self.any(mask)):
                    self._in_region(arm, arrived)
        self._resume(step, entered, arrived)

    def _plain(self, step: nodes.Block | nodes.Loop | nodes.For, label: Label) -> nodes.Body:
        """Copy the head of a statement whose bounds are uniform, and give its empty body."""
        body: nodes.Body = []
        if isinstance(step, nodes.For):
            start, stop, stride = map(self.value, walk.operands(step))
            counter = self.values[step.counter] = Value(step.counter.type, step.counter.name)
            self.emit(nodes.For(self.position, label, counter, start, stop, stride, step.direction, body))
        else:
            self.emit(type(step)(self.position, label, body))
        return body

    def _labelled(self, step: nodes.Block | nodes.Loop | nodes.For) -> None:
        label = Label(step.label.name)
        if step.label not in self.lanes.divergent:
            self._labels[step.label] = label
            with self.inside(self._plain(step, label)):
                self._run(step.body)
            return
        entered, done = self.mask(), self._gathering(nodes.Break, step.label)
        if isinstance(step, nodes.Block):
            self._in_region(step.body, done)
        elif isinstance(step, nodes.For) and not self.lanes.varying.isdisjoint(walk.operands(step)):
            self._ragged(step, label, done)
        else:
            with self.inside(self._plain(step, label)):
                self._repeat(step, label)
            self._join(done, self.read(self.active))
        self._resume(step, entered, done)

    def _repeat(self, loop: nodes.Loop | nodes.For, label: Label) -> None:
        """Write one iteration, after which the lanes that go on to the next are active."""
        again = self._gathering(nodes.Continue, loop.label)
        jumps = (step.label for step in walk.walk(loop.body) if type(step) is nodes.Continue)
        if loop.label in jumps:
            self._in_region(loop.body, again)
            self.assign(self.active, self.read(again))
            self._leave_if_idle(label)
            return
        # Lanes that leave such a body early have all left the loop.
        outer, self._region = self._region, label
        self._run(loop.body)
        self._region = outer

    def _ragged(self, step: nodes.For, label: Label, done: Variable) -> None:
        """Write a For whose bounds differ among the lanes."""
        widen = self.vector if step.counter in self.lanes.varying else self.value
        start, stride, stop = widen(step.start), widen(step.step), self.vector(step.stop)
        place, loop = Variable(start.type, step.counter.name), nodes.Loop(self.position, label, [])
        self.assign(place, start)
        self.emit(loop)
        with self.inside(loop.body):
            counter = self.values[step.counter] = self.read(place)
            counters, mask = self.vector(step.counter), self.read(self.active)
            below, above = self.compute(Op.LT, counters, stop), self.compute(Op.LT, stop, counters)
            more = below if step.direction > 0 else above
            if not step.direction:
                upward = self.compute(Op.LT, Constant(stop.type, 0), self.vector(step.step))
                more = self.compute(Op.SELECT, upward, below, above)
            self._join(done, self._among(mask, self.compute(Op.NOT, more)))
            self.assign(self.active, self._among(mask, more))
            self._leave_if_idle(label)
            self.assign(place, self.compute(Op.ADD, counter, stride))
            self._repeat(step, label)


_WRITERS: dict[type[nodes.Statement], Callable[[Control, Any], None]] = {
    nodes.Compute: Control.computation,
    nodes.Query: Control._query,
    nodes.Read: Control._read,
    nodes.Assign: Control._assign,
    nodes.Load: Control.loading,
    nodes.Store: Control.storing,
    nodes.Atomic: Control.atomic,
    nodes.If: Control._branch,
    **dict.fromkeys((nodes.Block, nodes.Loop, nodes.For), Control._labelled),
    **dict.fromkeys((nodes.Break, nodes.Continue), Control._jump),
}
