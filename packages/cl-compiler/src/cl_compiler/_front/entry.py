"""Translate a kernel, from its function and its arguments to IR."""

from __future__ import annotations

import ast
import contextlib
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cl_compiler._front import needless_checks
from cl_compiler._front.control.junctions import PathEnded
from cl_compiler._front.objects.mutation import MustUnroll
from cl_compiler._front.syntax import calls
from cl_compiler._front.translator import Translator
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import Op, QueryOp
from cl_compiler._ir.types import Position
from cl_compiler._typing import aliasing, staleness
from cl_compiler._typing.draft import KernelDraft, Options, Site
from cl_compiler._typing.importer import OtherDevice
from cl_compiler._typing.inputs import Inputs
from cl_compiler._typing.libraries import is_library_function
from cl_compiler._typing.meanings import Meanings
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
    library: bool = False
    """Whether the kernel is a library's, whose launches are trusted."""


def translate(
    function: types.FunctionType,
    arguments: Sequence[Argument],
    device: Device,
    options: Options,
    rank: int,
    meanings: Meanings,
) -> Translation:
    """Translate for the device of the kernel's arrays, or for `device` if it has none."""
    to_unroll: set[ast.For] = set()
    while True:
        context = Translator(KernelDraft(device, options, rank), meanings, to_unroll)
        try:
            return _translate(context, function, arguments)
        except OtherDevice as other:
            device = other.args[0]
        except MustUnroll as loops:
            to_unroll.update(loops.args)
        finally:
            context.importer.release()


def _translate(
    context: Translator, function: types.FunctionType, arguments: Sequence[Argument]
) -> Translation:
    importer, draft = context.importer, context.kernel
    for place, argument in enumerate(arguments):
        host = importer.host(argument.value, Path(Step.ARGUMENT, place, argument.name), not argument.constant)
        draft.arguments.append(host)
        if not argument.constant:
            importer.check_argument(host)
    is_fixed = context.options.library and is_library_function(function)
    path = None if is_fixed else importer.root(function, function.__name__)
    frame, node = calls.open_frame(context, Host(function, path))
    context.frame = context.entry = frame
    context.active.append(function)
    context.point_at(node)
    position, context.position = context.position, None
    values = [importer.take(host) for host in draft.arguments]
    listed = node.args
    positional = [*listed.posonlyargs, *listed.args]
    end = len(values) - len(listed.kwonlyargs)
    names = [one.arg for one in (*positional, *listed.kwonlyargs)]
    frame.variables.update(zip(names, [*values[: len(positional)], *values[end:]], strict=True))
    if listed.vararg:
        frame.variables[listed.vararg.arg] = tuple(values[len(positional) : end])
    if listed.kwarg:
        frame.variables[listed.kwarg.arg] = Keywords({})
    with contextlib.suppress(PathEnded):
        calls.run_function(context, frame, node, last=True)
    aliasing.check(draft.events, importer.may_overlap)
    staleness.check(draft.events, importer.may_overlap)
    body, context.body = context.body, []
    bodies = [body, *(helper.body for helper in context.outliner.functions)]
    needless_checks.drop(bodies, draft)
    sizes = [] if draft.cooperative else [importer.global_size(axis) for axis in range(context.rank)]
    for axis, size in enumerate(sizes):
        index = context.query(QueryOp.GLOBAL_ID, context.rank - 1 - axis)
        context.emit(nodes.Require(None, context.compute(Op.LT, index, size), None))
    importer.global_size(0)  # NVIDIA's driver needs a parameter, and the passes may drop all the others.
    inputs, options = draft.inputs, context.options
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
        across_items=options.across_items,
        padded_from=[*reversed(sizes)],
    )
    return Translation(
        kernel, context.device, inputs, draft.sites, draft.cooperative, position, options.library
    )
