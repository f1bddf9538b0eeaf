"""Translate a kernel, from its function and its arguments to IR."""

from __future__ import annotations

import ast
import contextlib
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cl_compiler._front import needless_checks
from cl_compiler._front.control import flow
from cl_compiler._front.objects.mutation import MustUnroll
from cl_compiler._front.syntax import calls
from cl_compiler._front.translator import Translator
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import Op, QueryOp
from cl_compiler._ir.types import Position
from cl_compiler._library import (
    array_creation,  # noqa: F401
    array_library,  # noqa: F401
    array_reductions,  # noqa: F401
    builtins,  # noqa: F401
    work_items,
)

# These modules fill the table of meanings as they are imported.
from cl_compiler._typing import aliasing
from cl_compiler._typing.context import Options, Site
from cl_compiler._typing.inputs import Inputs, OtherDevice
from cl_compiler._typing.paths import Path, Step
from cl_compiler._typing.values import Host, Keywords
from cl_core import Device


@dataclass(frozen=True, slots=True)
class Argument:
    """An argument of a launch."""

    name: str
    value: Any
    constant: bool = False


@dataclass(frozen=True, slots=True)
class Translation:
    """A kernel's IR, with what it takes to launch it and to read its reports."""

    kernel: nodes.KernelIR
    device: Device
    inputs: Inputs
    sites: list[Site]
    cooperative: bool
    position: Position | None
    """Where the kernel is defined."""


def translate(
    function: types.FunctionType, arguments: Sequence[Argument], device: Device, options: Options, rank: int
) -> Translation:
    """Translate for the device of the kernel's arrays, or for `device` if it has none."""
    to_unroll: set[ast.For] = set()
    while True:
        try:
            return _translate(Translator(device, options, rank, to_unroll), function, arguments)
        except OtherDevice as other:
            device = other.args[0]
        except MustUnroll as loops:
            to_unroll.update(loops.args)


def _translate(
    context: Translator, function: types.FunctionType, arguments: Sequence[Argument]
) -> Translation:
    importer = context.importer
    for place, argument in enumerate(arguments):
        host = Host(argument.value, Path(Step.ARGUMENT, place, argument.name), not argument.constant)
        context.arguments.append(host)
        if not argument.constant:
            importer.check_argument(host)
    is_fixed = context.options.library and calls.is_internal(function)
    path = None if is_fixed else importer.root(function, function.__name__)
    frame, node = calls.open_frame(context, Host(function, path))
    context.frame = context.entry = frame
    context.active.append(function)
    context.point_at(node)
    position, context.position = context.position, None
    values = [importer.take(host) for host in context.arguments]
    listed = node.args
    positional = [*listed.posonlyargs, *listed.args]
    end = len(values) - len(listed.kwonlyargs)
    names = [one.arg for one in (*positional, *listed.kwonlyargs)]
    frame.variables.update(zip(names, [*values[: len(positional)], *values[end:]], strict=True))
    if listed.vararg:
        frame.variables[listed.vararg.arg] = tuple(values[len(positional) : end])
    if listed.kwarg:
        frame.variables[listed.kwarg.arg] = Keywords({})
    with contextlib.suppress(flow.PathEnded):
        calls.run_function(context, frame, node, last=True)
    aliasing.check(context.events, importer.may_overlap)
    body, context.body = context.body, []
    bodies = [body, *(helper.body for helper in context.outliner.functions)]
    needless_checks.drop(bodies, context.overflow_checks)
    if not context.cooperative:
        for axis in range(context.rank):
            index = context.query(QueryOp.GLOBAL_ID, context.rank - 1 - axis)
            inside = context.compute(Op.LT, index, work_items.size_parameter(context, axis))
            context.emit(nodes.Require(None, inside, None))
    work_items.size_parameter(context, 0)  # So that the passes have a parameter to keep, whatever they drop.
    inputs, options = importer.inputs, context.options
    kernel = nodes.KernelIR(
        function.__name__,
        context.rank,
        context.body + body,
        buffers=[entry.array.memory for entry in inputs.arrays.values()],
        local_pointers=list(inputs.local_bytes),
        parameters=list(inputs.sources),
        functions=context.outliner.functions,
        contract=options.fma or options.fastmath,
        fast_math=options.fastmath,
        ordered=options.ordered,
    )
    return Translation(kernel, context.device, inputs, context.sites, context.cooperative, position)
