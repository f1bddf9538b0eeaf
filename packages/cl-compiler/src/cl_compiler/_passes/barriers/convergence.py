"""Make every item of a group reach every barrier, even if it has branched away, returned or failed.

An item that would jump past a barrier becomes idle instead: it records its target, runs only barriers and
uniform control flow, and resumes when the group reaches that target. If a loop's exit is not uniform, the
group votes on whether any item is still active. Code in which no item can be idle is unchanged.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cl_compiler._analysis.agreement import Agreement
from cl_compiler._analysis.uniformity import Divergence, Uniformity
from cl_compiler._analysis.variation import Target
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import FALSE, TRUE, Builder, integer
from cl_compiler._ir.operations import Op, SubGroupOp
from cl_compiler._ir.rewrite import harmless_operands, is_first_item, substitute
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Space, Type, Value, Variable
from cl_core import Device
from cl_core.extend import quirks

_LIVE = Constant(Type.I32, 0)


def converge(body: nodes.Body, end: Label, notes: Sequence[Variable], device: Device) -> nodes.Body:
    """Rewrite a kernel whose failures set `notes` and break to `end`. This also lowers each Everyone."""
    divergent = Agreement(body, end, quirks(device).shuffles_are_barriers).divergent
    convergence = _Convergence(body, Divergence(end, notes, divergent, device), None)
    convergence.sequence(body, last=True)
    return convergence.body


class _Ballot:
    """The local memory for votes. Two cells are used alternately, so that a vote needs only one barrier."""

    def __init__(self, body: nodes.Body) -> None:
        self._cells = Memory(Space.LOCAL, Type.I32, "votes", 2)
        self._round = Variable(Type.I32, "vote")
        self.unprepared: nodes.Body | None = body
        """The body whose start must clear the cells, if it comes to vote."""

    def any(self, builder: Builder, choice: Operand) -> Operand:
        """Whether any item of the group gives a true BOOL."""
        if self.unprepared is not None:
            preparation = Builder()
            with preparation.when(is_first_item(preparation)):
                for cell in range(2):
                    preparation.store(self._cells, integer(cell), _LIVE)
            self.unprepared[:0] = [*preparation.body, nodes.Barrier(None)]
            self.unprepared = None
        one = Constant(Type.I32, 1)
        stamp = builder.compute(Op.ADD, builder.read(self._round), one)
        builder.assign(self._round, stamp)
        index = builder.compute(Op.CONVERT, builder.compute(Op.AND, stamp, one), type=Type.I64)
        with builder.when(choice):
            builder.store(self._cells, index, stamp)
        builder.emit(nodes.Barrier(builder.position))
        return builder.compute(Op.EQ, builder.load(self._cells, index), stamp)


class _Convergence(Builder):
    """Rewrites the body of a kernel or of an Everyone."""

    def __init__(self, body: nodes.Body, divergence: Divergence, outer: _Convergence | None) -> None:
        super().__init__(None if outer is None else outer.body)
        self._divergence = divergence
        self._analysis = Uniformity(body, divergence, outer is None)
        self._uses = _count_uses(body)
        self._renamed: dict[Operand, Operand] = {} if outer is None else outer._renamed
        self._ballot: _Ballot = _Ballot(self.body) if outer is None else outer._ballot
        self._state = Variable(Type.I32, "idle")
        self._codes: dict[Target, Constant] = {}
        self._waits: dict[Target, None] = {}  # What idle items may be waiting for at this point.

    def sequence(self, body: nodes.Body, last: bool = False) -> None:
        """Rewrite a body that every item enters. It is `last` if the kernel ends after it."""
        analysis = self._analysis
        count = len(body)
        while last and count and body[count - 1] not in analysis.collective:
            count -= 1
        run: nodes.Body = []
        for statement in body[:count]:
            self.position = statement.position
            if not (self._waits or run or statement in analysis.diverging or self._is_waiting(statement)):
                self._copy([statement], None)
            elif statement in analysis.shared:
                self._flush(run)
                run = []
                self._shared(statement, last and statement is body[-1])
            elif not self._hoist(statement):
                run.append(statement)
        self._flush(run)
        if count < len(body):
            self._guarded(body[count:], None)

    def _is_waiting(self, statement: nodes.Statement) -> bool:
        """Whether a statement holds a jump that makes an item idle, within a loop that is rewritten."""
        return any(target in self._codes for target in self._analysis.escapes.get(statement, ()))

    def _rename(self, operand: Operand) -> Operand:
        return self._renamed.get(operand, operand) if type(operand) is Value else operand

    def _code(self, target: Target) -> Constant:
        return self._codes.setdefault(target, Constant(Type.I32, len(self._codes) + 1))

    def _live(self) -> Operand:
        return self.compute(Op.EQ, self.read(self._state), _LIVE) if self._waits else TRUE

    def _copy(self, body: nodes.Body, run: tuple[Label, dict[Target, None]] | None) -> None:
        """Copy statements. A jump to one of `run`'s targets makes the item idle and breaks to its label."""
        for statement in body:
            kind = type(statement)
            if isinstance(statement, nodes.Everyone):
                self._everyone(statement)
            elif run and kind in walk.JUMPS and (target := self._analysis.target(statement)) in run[1]:
                self.assign(self._state, self._code(target))
                self.emit(nodes.Break(statement.position, run[0]))
            else:
                copy = substitute(statement, self._rename)
                self.emit(copy)
                for old, new in zip(walk.bodies(statement), walk.bodies(copy), strict=True):
                    with self.inside(new):
                        self._copy(old, run)

    def _everyone(self, statement: nodes.Everyone) -> None:
        self._renamed[statement.live] = self._live()
        _Convergence(statement.body, self._divergence, self).sequence(statement.body)

    def _hoist(self, statement: Any) -> bool:
        """Hoist a uniform statement out of the pending ones, so that idle items run it too, if possible."""
        kind = type(statement)
        if kind is nodes.Query or (kind is nodes.Read and self._analysis.is_uniform(statement.result)):
            self.emit(statement)
        elif kind is nodes.Compute and self._analysis.is_uniform(statement.result):
            operands = harmless_operands(self, statement.op, tuple(map(self._rename, statement.operands)))
            self.emit(nodes.Compute(statement.position, statement.result, statement.op, operands))
        else:
            return False
        return True

    def _flush(self, run: nodes.Body) -> None:
        """Write statements that only active items run. Results that are used later go through variables."""
        if not run:
            return
        inside = _count_uses(run)
        exports = {
            result: Variable(result.type, result.name)
            for statement in run
            for result in walk.results(statement)
            if self._uses[result] > inside[result]
        }
        targets: dict[Target, None] = {}
        extended: nodes.Body = []
        for statement in run:
            targets |= self._analysis.escapes.get(statement, {})
            extended.append(statement)
            extended += (nodes.Assign(None, exports[v], v) for v in walk.results(statement) if v in exports)
        self._guarded(extended, (Label("idle"), targets) if targets else None)
        self._waits |= targets
        for value, variable in exports.items():
            self._renamed[value] = self.read(variable)

    def _guarded(self, body: nodes.Body, run: tuple[Label, dict[Target, None]] | None) -> None:
        outer = self.body
        if self._waits:
            guard = nodes.If(None, self._live(), [], [])
            self.emit(guard)
            self.body = guard.then
        if run:
            block = nodes.Block(None, run[0], [])
            self.emit(block)
            self.body = block.body
        self._copy(body, run)
        self.body = outer

    def _move(self, condition: Operand, source: Constant, destination: Constant) -> None:
        """Change the state of the items that are in one state and meet a condition."""
        state = self.read(self._state)
        moves = self.compute(Op.AND, self.compute(Op.EQ, state, source), condition)
        self.assign(self._state, self.compute(Op.SELECT, moves, destination, state))

    def _wait(self, condition: Operand, target: Target) -> None:
        self._move(condition, _LIVE, self._code(target))
        self._waits[target] = None

    def _resume(self, target: Target) -> None:
        if target in self._waits:
            del self._waits[target]
            if not (self.body and type(self.body[-1]) in walk.JUMPS):
                self._move(TRUE, self._code(target), _LIVE)

    def _shared(self, statement: nodes.Statement, last: bool) -> None:
        self.position = statement.position
        match statement:
            case nodes.If() if self._analysis.follows(statement):
                self._uniform_branch(statement, last)
            case nodes.If():
                self._varying_branch(statement)
            case nodes.Block():
                block = nodes.Block(statement.position, statement.label, [])
                self.emit(block)
                with self.inside(block.body):
                    self.sequence(statement.body)
                self._resume((statement.label, False))
            case nodes.Loop() | nodes.For():
                self._loop(statement)
            case nodes.Return() if self._waits:
                # A failed item has yet to report.
                self.emit(nodes.Break(statement.position, self._divergence.end))
            case _:
                self._copy([statement], None)

    def _uniform_branch(self, statement: nodes.If, last: bool) -> None:
        copy = nodes.If(statement.position, self._rename(statement.condition), [], [])
        self.emit(copy)
        before = self._waits
        after: dict[Target, None] = {}
        # Clear the votes inside each branch, so that the version without checks does not pay for it.
        apart = last and self._ballot.unprepared is not None
        for old, new in ((statement.then, copy.then), (statement.otherwise, copy.otherwise)):
            self._waits = dict(before)
            if apart:
                self._ballot.unprepared = new
            with self.inside(new):
                self.sequence(old, last)
            after |= self._waits
        self._waits = after

    def _varying_branch(self, statement: nodes.If) -> None:
        """Take the group through both branches, with each item idle in the one that it did not choose."""
        otherwise, after = (Label(), False), (Label(), False)
        self._wait(self.compute(Op.NOT, self._rename(statement.condition)), otherwise)
        self.sequence(statement.then)
        if statement.otherwise:
            self._wait(TRUE, after)
        self._resume(otherwise)
        self.sequence(statement.otherwise)
        self._resume(after)

    def _vote(self, loop: nodes.Loop | nodes.For) -> Operand:
        """Whether any item has work left in a loop."""
        choice = self._live()
        if (loop.label, True) in self._waits:
            continues = self.compute(Op.EQ, self.read(self._state), self._code((loop.label, True)))
            choice = self.compute(Op.OR, choice, continues)
        if loop in self._analysis.with_barrier:
            return self._ballot.any(self, choice)
        result = Value(Type.BOOL)
        self.emit(nodes.SubGroup(self.position, result, SubGroupOp.ANY, (choice,)))
        return result

    def _loop(self, statement: nodes.Loop | nodes.For) -> None:
        analysis, label = self._analysis, statement.label
        escapes = analysis.escapes.get(statement, {})
        bounds = tuple(map(self._rename, walk.operands(statement)))
        counted = isinstance(statement, nodes.For) and analysis.is_uniform(statement.counter)
        leaving = escapes.keys() - {(label, True)}
        # If the driver cannot skip barriers, each iteration runs to its end, where the group votes.
        whole = quirks(self._divergence.device).misjudges_barriers
        if whole:
            counted = each_iteration = first = False
        elif counted:
            # A counted loop ends anyway, so failures need no vote. The user's early exits get one, for speed.
            each_iteration = bool(leaving - {None}) or statement in analysis.returning
            first = bool(self._waits) and (not isinstance(bounds[2], Constant) or [*self._waits] != [None])
        else:
            each_iteration = bool(leaving or bounds)
            first = bool(self._waits)
        wanted = self._vote(statement) if first and not each_iteration else TRUE
        for target in escapes:
            self._code(target)
        self._waits |= {target: None for target in escapes if target in leaving}

        loop: nodes.Loop | nodes.For = nodes.Loop(statement.position, label, [])
        cursor = None
        if isinstance(statement, nodes.For) and counted:
            stop = self.compute(Op.SELECT, wanted, bounds[1], bounds[0])
            counter, direction = statement.counter, statement.direction
            loop = nodes.For(statement.position, label, counter, bounds[0], stop, bounds[2], direction, [])
            wanted = TRUE
        elif bounds:
            cursor = Variable(bounds[0].type, "next")
            self.assign(cursor, bounds[0])
        self.emit(loop)
        with self.inside(loop.body):
            if isinstance(statement, nodes.For) and cursor is not None:
                self._step(statement, cursor, bounds[1], bounds[2])
            # Voting after the loop's own test saves an empty last iteration.
            head = next(n for n, inner in enumerate(statement.body) if inner in analysis.collective)
            self.sequence(statement.body[:head])
            if each_iteration:
                wanted = self._vote(statement)
            if wanted != TRUE:
                self._leave_unless(wanted, statement)
            self.sequence(statement.body[head:])
            self._resume((label, True))
            if whole:
                self._leave_unless(self._vote(statement), statement)
        self._resume((label, False))

    def _leave_unless(self, wanted: Operand, loop: nodes.Loop | nodes.For) -> None:
        with self.when(self.compute(Op.NOT, wanted)):
            self.emit(nodes.Break(loop.position, loop.label))

    def _step(self, loop: nodes.For, cursor: Variable, stop: Operand, step: Operand) -> None:
        """Advance the item's own counter in a loop whose bounds only active items know."""
        self.emit(nodes.Read(self.position, loop.counter, cursor))
        self.assign(cursor, self.compute(Op.ADD, loop.counter, step))
        rising: Operand = TRUE if loop.direction > 0 else FALSE
        if not loop.direction:
            rising = self.compute(Op.LT, Constant(step.type, 0), step)
        above, below = self.compute(Op.LE, stop, loop.counter), self.compute(Op.LE, loop.counter, stop)
        self._wait(self.compute(Op.SELECT, rising, above, below), (loop.label, False))


def _count_uses(body: nodes.Body) -> Counter[Operand]:
    operands = (operand for step in walk.walk(body) for operand in walk.operands(step))
    return Counter(operand for operand in operands if type(operand) is Value)
