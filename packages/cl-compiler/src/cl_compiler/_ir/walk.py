"""Traverse statements of any kind, and find what a function uses."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from cl_compiler._ir import nodes
from cl_compiler._ir.operations import TensorOp
from cl_compiler._ir.types import Memory, Operand, Parameter, Space, Value, Variable

_LONGEST_NAME = 48


def _nothing(statement: nodes.Statement) -> tuple[()]:
    return ()


def _shown(report: nodes.Report | None) -> tuple[Operand, ...]:
    return () if report is None else report.values


OPERANDS: dict[type[nodes.Statement], Callable[[Any], tuple[Operand, ...]]] = {
    **dict.fromkeys((nodes.Query, nodes.Read, nodes.Barrier, nodes.Break, nodes.Continue), _nothing),
    **dict.fromkeys((nodes.Loop, nodes.Block, nodes.Everyone), _nothing),
    nodes.Compute: attrgetter("operands"),
    nodes.Assign: lambda assign: (assign.value,),
    nodes.Load: lambda load: (load.index,),
    nodes.Store: lambda store: (store.index, *store.values),
    nodes.Atomic: lambda atomic: (atomic.index, *atomic.operands),
    **dict.fromkeys((nodes.SubGroup, nodes.Tensor), attrgetter("operands")),
    nodes.If: lambda branch: (branch.condition,),
    nodes.For: attrgetter("start", "stop", "step"),
    nodes.Call: attrgetter("arguments"),
    nodes.Return: attrgetter("values"),
    nodes.Require: lambda check: (check.condition, *_shown(check.report)),
    nodes.Index: lambda check: (check.index, check.extent, *_shown(check.report)),
    nodes.Print: attrgetter("report.values"),
}
"""For each kind of statement, the function behind `operands`. Hot loops save a call by using it directly."""

RESULTS: dict[type[nodes.Statement], Callable[[Any], tuple[Value, ...]]] = {
    **dict.fromkeys(OPERANDS, _nothing),
    **dict.fromkeys(
        (nodes.Compute, nodes.Query, nodes.Read, nodes.Atomic, nodes.Index), lambda step: (step.result,)
    ),
    **dict.fromkeys((nodes.Load, nodes.Call, nodes.Tensor), attrgetter("results")),
    nodes.SubGroup: lambda step: () if step.result is None else (step.result,),
}

BODIES: dict[type[nodes.Statement], Callable[[Any], tuple[nodes.Body, ...]]] = {
    nodes.If: attrgetter("then", "otherwise"),
    **dict.fromkeys((nodes.Loop, nodes.For, nodes.Block, nodes.Everyone), lambda nest: (nest.body,)),
}
"""Only the kinds of statement that have bodies."""

JUMPS = frozenset({nodes.Break, nodes.Continue, nodes.Return})


def operands(statement: nodes.Statement) -> tuple[Operand, ...]:
    """A statement's operands, including the values of its report and excluding its nested bodies."""
    return OPERANDS[type(statement)](statement)


def results(statement: nodes.Statement) -> tuple[Value, ...]:
    """The values that a statement defines for later ones. A loop's counter and `live` are not among them."""
    return RESULTS[type(statement)](statement)


def bodies(statement: nodes.Statement) -> tuple[nodes.Body, ...]:
    return BODIES.get(type(statement), _nothing)(statement)


def walk(body: nodes.Body) -> list[nodes.Statement]:
    """Every statement at any depth, in the order of the text."""
    found: list[nodes.Statement] = []
    pending = [iter(body)]
    while pending:
        for statement in pending[-1]:
            found.append(statement)
            if type(statement) in BODIES:
                pending.extend(map(iter, reversed(bodies(statement))))
                break
        else:
            pending.pop()
    return found


@dataclass(slots=True)
class Uses:
    """What a body refers to. The dicts are sets in the order of first use, so that output is reproducible.

    Everything but variables and private memories includes what the functions that it calls use.
    """

    memories: dict[Memory, None] = field(default_factory=dict)
    written: set[Memory] = field(default_factory=set)
    parameters: dict[Parameter, None] = field(default_factory=dict)
    variables: dict[Variable, None] = field(default_factory=dict)
    functions: dict[nodes.Function, None] = field(default_factory=dict)


def uses(body: nodes.Body, callees: dict[nodes.Function, Uses] | None = None) -> Uses:
    """What a body uses. `callees` remembers the answers for functions, and is filled as they are met."""
    callees = {} if callees is None else callees
    found = Uses()
    statement: Any
    for statement in walk(body):
        kind = type(statement)
        for operand in OPERANDS[kind](statement):
            if type(operand) is Parameter:
                found.parameters[operand] = None
        if kind is nodes.Compute:
            continue
        if kind is nodes.Read or kind is nodes.Assign:
            found.variables[statement.variable] = None
        elif kind is nodes.Load or kind is nodes.Store or kind is nodes.Atomic:
            found.memories[statement.memory] = None
            if kind is not nodes.Load:
                found.written.add(statement.memory)
        elif kind is nodes.Tensor:
            found.memories |= dict.fromkeys(statement.memories)
            if statement.op is TensorOp.COPY:
                found.written.add(statement.memories[0])
        elif kind is nodes.Call and statement.function not in found.functions:
            if statement.function not in callees:
                callees[statement.function] = uses(statement.function.body, callees)
            inner = callees[statement.function]
            shared = {memory: None for memory in inner.memories if memory.space is not Space.PRIVATE}
            found.memories |= shared
            found.written |= inner.written & shared.keys()
            found.parameters |= inner.parameters
            found.functions |= inner.functions
            found.functions[statement.function] = None
    return found


def hidden_arguments(used: Uses) -> list[Memory | Parameter]:
    """What a function must be passed besides its arguments, given its uses."""
    return [*(memory for memory in used.memories if memory.space is not Space.PRIVATE), *used.parameters]


def written_buffers(kernel: nodes.KernelIR) -> list[Memory]:
    """Those of a kernel's buffers that it may change."""
    written = uses(kernel.body).written
    return [buffer for buffer in kernel.buffers if buffer in written]


def signature(kernel: nodes.KernelIR) -> list[Memory | Parameter]:
    """A kernel's parameters on the device, in order."""
    log = kernel.log
    logging: list[Memory | Parameter] = [] if log is None else [log.memory, log.serial, log.reporter]
    return [*kernel.buffers, *kernel.local_pointers, *kernel.parameters, *logging]


def plain_name(text: str) -> str:
    """The ASCII letters and digits of any text, joined by single underscores. It may be empty."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text.replace("ß", "ss")).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[A-Za-z0-9]+", text))[:_LONGEST_NAME].rstrip("_")


def entry_name(kernel: nodes.KernelIR) -> str:
    """The kernel's name on the device. The prefix keeps it clear of everything that a driver defines."""
    return f"py_{plain_name(kernel.name) or 'kernel'}"
