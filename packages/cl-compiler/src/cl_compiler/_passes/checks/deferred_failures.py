"""Report a failed check after its loop, so that the loop has no early exit.

A GPU hides memory latency by unrolling a loop and issuing its loads together, which it cannot do if a check
may leave the loop. So an item that has failed skips the rest of each iteration instead. If that rest only
loads and computes, just the loads are skipped, which leaves the loop with no jump at all.
"""

from __future__ import annotations

import dataclasses

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import TRUE, Builder
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand, Type, Value, Variable

_HARMLESS = frozenset({nodes.Compute, nodes.Read, nodes.Query, nodes.Load})
_EXITS = frozenset({nodes.Break, nodes.Return, nodes.Require, nodes.Call, nodes.Continue})
_NESTS = frozenset({nodes.For, nodes.Loop, nodes.Block, nodes.Everyone, nodes.Barrier, nodes.SubGroup})
_LINEAR = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.CONVERT})
_PARTIAL = frozenset({Op.DIV, Op.REM, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.SHL, Op.SHR})
"""The integer operations that may rely on a check for their second operand."""


def defer_failures(body: nodes.Body) -> None:
    """Rewrite the loops that allow it, in place."""
    builder = Builder()
    for statement in builder.rewriting(body):
        if type(statement) is nodes.For and _allows(statement):
            _defer(builder, statement)
            continue
        for inner in walk.bodies(statement):
            defer_failures(inner)
        builder.emit(statement)


def _allows(loop: nodes.For) -> bool:
    """Whether checks are the loop's only exits, and a failed item's remaining iterations are harmless.

    They are bounded if the loop walks along an array before its first check, since that access is proven.
    """
    stepping: set[Operand] = {loop.counter}
    walks = False
    for step in loop.body:
        if type(step) not in _HARMLESS:
            break
        if type(step) is nodes.Compute and step.op in _LINEAR and not stepping.isdisjoint(step.operands):
            stepping.add(step.result)
        walks |= type(step) is nodes.Load and step.index in stepping
    if not walks or type(step) is not nodes.Require:
        return False
    others = [step for step in loop.body if type(step) is not nodes.Require or step.report is None]
    return (_EXITS | _NESTS).isdisjoint(map(type, walk.walk(others)))


def _may_run_on(step: nodes.Statement) -> bool:
    """Whether `_run_on` can make a statement harmless for an item that has failed."""
    if type(step) is nodes.Compute and step.op in _PARTIAL and step.result.type.is_integer:
        return type(step.operands[1]) is Constant
    return type(step) in _HARMLESS or isinstance(step, nodes.Assign | nodes.Require)


def _run_on(builder: Builder, step: nodes.Statement, alive: Operand) -> None:
    """Write a statement that follows a check, for an item that may have failed it."""
    if type(step) is nodes.Load:
        loaded = [Variable(result.type, "loaded") for result in step.results]
        guarded = dataclasses.replace(step, results=tuple(Value(result.type) for result in step.results))
        for variable in loaded:
            builder.assign(variable, Constant(variable.type, 0))
        with builder.when(alive):
            builder.emit(guarded)
            for variable, value in zip(loaded, guarded.results, strict=True):
                builder.assign(variable, value)
        for variable, result in zip(loaded, step.results, strict=True):
            builder.emit(nodes.Read(step.position, result, variable))
    elif type(step) is nodes.Assign and not step.variable.type.is_float:
        # The proofs of the next iteration may rest on this variable's range.
        chosen = builder.compute(Op.SELECT, alive, step.value, builder.read(step.variable))
        builder.assign(step.variable, chosen)
    else:
        builder.emit(dataclasses.replace(step, exact=False) if type(step) is nodes.Compute else step)


def _defer(builder: Builder, loop: nodes.For) -> None:
    alive, last = Variable(Type.BOOL, "alive"), Variable(Type.I32, "check")
    checks: list[tuple[nodes.Require, nodes.Report, dict[Operand, Variable]]] = []
    builder.assign(alive, TRUE)
    builder.emit(loop)
    straight = all(map(_may_run_on, loop.body))
    goes_on: Operand = TRUE
    for step in builder.rewriting(loop.body):
        if type(step) is not nodes.Require:
            if straight and checks:
                _run_on(builder, step, goes_on)
            else:
                builder.emit(step)
            continue
        assert step.report is not None
        kept: dict[Operand, Variable] = {
            value: Variable(value.type, "shown") for value in step.report.values if type(value) is Value
        }
        # The last check that was recorded while the item was active is the one that failed.
        so_far = builder.read(alive)
        for value, variable in (*kept.items(), (Constant(Type.I32, len(checks)), last)):
            builder.assign(variable, builder.compute(Op.SELECT, so_far, value, builder.read(variable)))
        checks.append((step, step.report, kept))
        goes_on = builder.compute(Op.AND, so_far, step.condition)
        builder.assign(alive, goes_on)
        if not straight:
            with builder.when(builder.compute(Op.NOT, goes_on)):
                builder.emit(nodes.Continue(step.position, loop.label))
    for number, (check, report, kept) in enumerate(checks):
        builder.position = check.position
        passed: Operand = builder.read(alive)
        if number + 1 < len(checks):
            other = builder.compute(Op.NE, builder.read(last), Constant(Type.I32, number))
            passed = builder.compute(Op.OR, passed, other)
        shown = tuple([builder.read(kept[value]) if value in kept else value for value in report.values])
        builder.emit(nodes.Require(check.position, passed, nodes.Report(report.site, shown)))
