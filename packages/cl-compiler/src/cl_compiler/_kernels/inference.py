"""Find out what a function of numbers gives in a kernel, without building one."""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import cl_core as cl
from cl_compiler import _numbers, _pipeline
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements
from cl_compiler._front.entry import Argument
from cl_compiler._ir import nodes, walk
from cl_compiler._language import MEANINGS
from cl_compiler._passes.simplify.simplifier import simplify
from cl_compiler._typing.context import Context
from cl_compiler._typing.draft import Options
from cl_compiler._typing.inputs import Seed
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.structure import describe
from cl_compiler._typing.values import DType, Host, is_number

_meanings = Meanings(base=MEANINGS)


def _observe(seen: list[Any], result: Any) -> None:
    seen.append(result)


def _dtypes(context: Context, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_dtypes(context, item) for item in value)
    if not is_number(value := elements.unwrap(context, value)):
        raise Refusal(f"the function gives {describe(value)}", "Return a number, or a tuple of numbers.")
    return _numbers.kind_of(context, _numbers.as_numpy(context, value))[0]


@_meanings.lowers(_observe)
def _lower_observe(context: Context, seen: Host, result: Any) -> None:
    seen.object(_dtypes(context, result))


def _probe(note: Any, function: Callable[..., Any], *operands: Any) -> None:
    _observe(note, function(*operands))


def _reports(body: nodes.Body, failing: bool) -> bool:
    checks = (nodes.Require, nodes.Index, nodes.Print) if failing else (nodes.Print,)
    return any(isinstance(step, checks) and step.report for step in walk.walk(body))


def infer(
    function: Callable[..., Any], dtypes: Sequence[DType | type], device: cl.Device, *, failing: bool = True
) -> tuple[DType | tuple[DType, ...], bool]:
    """The dtype, or tuple of them, that a function gives for numbers; and whether it has effects.

    Printing, writing an array and drawing random numbers are effects. So is failing, with `failing`.
    Python's `bool`, `int`, `float` and `complex` stand for Python numbers.
    """
    seen: list[Any] = []
    weak = (bool, int, float, complex)
    operands = [kind() if any(kind is one for one in weak) else np.zeros((), kind)[()] for kind in dtypes]  # type: ignore[operator]
    arguments = [Argument("note", lambda found: seen.append(found)), Argument("function", function)]
    arguments += [Argument(f"operand {place}", operand) for place, operand in enumerate(operands, 1)]
    assert isinstance(_probe, types.FunctionType)
    with cl.use_device(device):
        translation = _pipeline.translate(_probe, arguments, Options(library=True), 1, _meanings)
    if not seen:
        raise TypeError("the function raises an exception on every path, so its result has no dtype")
    kernel = translation.kernel
    reports = any(
        _reports(body, failing) and _reports(simplify(body, body is kernel.body), failing)
        for body in kernel.bodies
    )
    draws = Seed() in translation.inputs.sources.values()
    return seen[-1], reports or draws or bool(walk.written_buffers(kernel))
