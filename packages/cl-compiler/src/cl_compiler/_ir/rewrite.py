"""Helpers for passes that copy and move statements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import TRUE, Builder, integer
from cl_compiler._ir.operations import Builtin, Op, QueryOp, SubGroupOp
from cl_compiler._ir.types import Constant, Operand, Type, Value

_Operands = tuple[Operand, ...]
EXCHANGES = frozenset({SubGroupOp.BARRIER, SubGroupOp.SHUFFLE, SubGroupOp.ALL, SubGroupOp.ANY})


def waits(statement: nodes.Statement) -> bool:
    """Whether a statement itself makes work-items wait for each other."""
    return type(statement) is nodes.Barrier or (
        type(statement) is nodes.SubGroup and statement.op in EXCHANGES
    )


def has_waits(kernel: nodes.KernelIR) -> bool:
    return any(waits(step) for body in kernel.bodies for step in walk.walk(body))


def _report(report: nodes.Report | None, values: _Operands) -> nodes.Report | None:
    return None if report is None else nodes.Report(report.site, values)


REBUILD: dict[type[nodes.Statement], Callable[[Any, _Operands, tuple[Value, ...]], nodes.Statement]] = {
    nodes.Compute: lambda old, ins, outs: nodes.Compute(old.position, outs[0], old.op, ins, old.exact),
    nodes.Query: lambda old, ins, outs: nodes.Query(old.position, outs[0], old.op, old.axis),
    nodes.Read: lambda old, ins, outs: nodes.Read(old.position, outs[0], old.variable),
    nodes.Assign: lambda old, ins, outs: nodes.Assign(old.position, old.variable, ins[0]),
    nodes.Load: lambda old, ins, outs: nodes.Load(
        old.position, outs, old.memory, ins[0], old.aligned, old.volatile
    ),
    nodes.Store: lambda old, ins, outs: nodes.Store(old.position, old.memory, ins[0], ins[1:], old.aligned),
    nodes.Atomic: lambda old, ins, outs: nodes.Atomic(
        old.position, outs[0], old.op, old.memory, ins[0], ins[1:]
    ),
    nodes.Barrier: lambda old, ins, outs: nodes.Barrier(old.position),
    nodes.SubGroup: lambda old, ins, outs: nodes.SubGroup(
        old.position, outs[0] if outs else None, old.op, ins
    ),
    nodes.Tensor: lambda old, ins, outs: nodes.Tensor(old.position, outs, old.op, old.memories, ins),
    nodes.Break: lambda old, ins, outs: nodes.Break(old.position, old.label),
    nodes.Continue: lambda old, ins, outs: nodes.Continue(old.position, old.label),
    nodes.Call: lambda old, ins, outs: nodes.Call(old.position, outs, old.function, ins),
    nodes.Return: lambda old, ins, outs: nodes.Return(old.position, ins),
    nodes.Require: lambda old, ins, outs: nodes.Require(old.position, ins[0], _report(old.report, ins[1:])),
    nodes.Index: lambda old, ins, outs: nodes.Index(
        old.position, outs[0], ins[0], ins[1], _report(old.report, ins[2:])
    ),
    nodes.Print: lambda old, ins, outs: nodes.Print(old.position, nodes.Report(old.report.site, ins)),
    nodes.If: lambda old, ins, outs: nodes.If(old.position, ins[0], [], []),
    nodes.Loop: lambda old, ins, outs: nodes.Loop(old.position, old.label, []),
    nodes.For: lambda old, ins, outs: nodes.For(
        old.position, old.label, old.counter, ins[0], ins[1], ins[2], old.direction, []
    ),
    nodes.Block: lambda old, ins, outs: nodes.Block(old.position, old.label, []),
    nodes.Everyone: lambda old, ins, outs: nodes.Everyone(old.position, old.live, []),
}
"""For each kind: a copy, given the operands and results in the order of `walk`. Its bodies are empty."""


def substitute(statement: nodes.Statement, rename: Callable[[Operand], Operand]) -> nodes.Statement:
    """A copy of a statement that reads other operands. Its bodies are empty."""
    kind = type(statement)
    operands = tuple(map(rename, walk.OPERANDS[kind](statement)))
    return REBUILD[kind](statement, operands, walk.RESULTS[kind](statement))


def is_first_item(builder: Builder) -> Operand:
    first: Operand = TRUE
    for axis in range(3):
        place = builder.query(QueryOp.LOCAL_ID, axis)
        first = builder.compute(Op.AND, first, builder.compute(Op.EQ, place, integer(0)))
    return first


def harmless_operands(builder: Builder, op: Op | Builtin, operands: _Operands) -> _Operands:
    """Operands that keep a division or shift defined if it is moved out of the checks that guarded it."""
    first, last = operands[0], operands[-1]
    kind = last.type
    if op is Op.SHL or op is Op.SHR:
        return first, builder.compute(Op.AND, last, Constant(kind, first.type.bits - 1))
    if (op is not Op.DIV and op is not Op.REM) or kind.is_float:
        return operands
    if isinstance(last, Constant) and last.value > 0:
        return operands
    bad = builder.compute(Op.EQ, last, Constant(kind, 0))
    if kind.is_signed:
        lowest = builder.compute(Op.EQ, first, Constant(kind, kind.lowest))
        overflows = builder.compute(Op.AND, lowest, builder.compute(Op.EQ, last, Constant(kind, -1)))
        bad = builder.compute(Op.OR, bad, overflows)
    return first, builder.compute(Op.SELECT, bad, Constant(kind, 1), last)


def unsigned(kind: Type) -> Type:
    return Type[f"U{kind.bits}"].times(kind.lanes)
