"""The intrinsics for ids, sizes, barriers and local memory, and `breakpoint`."""

from __future__ import annotations

import functools
import math
from typing import Any

from cl_compiler import _intrinsics
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import small_arrays
from cl_compiler._front.arrays.elements import ZERO
from cl_compiler._front.objects import operators
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import TRUE, integer
from cl_compiler._ir.operations import LaunchSize, Op, QueryOp
from cl_compiler._ir.types import Constant, Operand, Space
from cl_compiler._library import array_creation
from cl_compiler._settings import simulates
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.paths import Step, Test
from cl_compiler._typing.structure import is_known
from cl_compiler._typing.values import Array, PyValue, weak_integer
from cl_core.extend import FEATURES

meanings = Meanings()


def _axis(context: Context, name: str, axis: Any) -> int:
    rank = context.rank
    if axis is None:
        if rank != 1:
            raise Refusal(
                f"{name}() needs an axis, since the launch has {rank}", f"Write `{name}(0)`, for example."
            )
        return 0
    if not is_known(axis):
        raise Refusal(
            f"the axis of {name}() must be known at compile time", "Use a constant, or `unroll` the loop."
        )
    if not hasattr(axis, "__index__") or not -rank <= axis < rank:
        problem = f"{name}({axis!r}) asks for an axis that a launch of rank {rank} lacks"
        raise Refusal(problem, "Give `global_size` one entry for each axis.")
    return int(axis % rank)


def _query(op: QueryOp, context: Context, axis: PyValue = None) -> PyValue:
    device_axis = context.rank - 1 - _axis(context, op.value, axis)
    result = context.query(op, device_axis)
    if op in (QueryOp.LOCAL_SIZE, QueryOp.NUM_GROUPS):
        context.kernel.formulas.known[result] = LaunchSize(op, device_axis)
    return weak_integer(result)


for _op in QueryOp:
    meanings.lowers(getattr(_intrinsics, _op.value))(functools.partial(_query, _op))


@meanings.lowers(_intrinsics.global_size)
def _global_size(context: Context, axis: PyValue = None) -> PyValue:
    return weak_integer(context.importer.global_size(_axis(context, "global_size", axis)))


@meanings.lowers(_intrinsics.barrier)
def _barrier(context: Context) -> None:
    context.emit(nodes.Barrier(context.position))


@meanings.lowers(_intrinsics.local_array)
def _local_array(context: Context, shape: PyValue, dtype: PyValue) -> Array:
    context.kernel.keep_inline()
    context.kernel.cooperative = True
    kind, extents = array_creation.as_dtype(context, dtype), array_creation.as_shape(context, shape)
    formulas = tuple(formula for extent in extents if (formula := context.kernel.formulas.find(extent)))
    if len(formulas) != len(extents):
        raise Refusal(
            "the shape of a local array must be known before the launch",
            "Use constants, integer arguments, shapes and `local_size`, with + - * // % min and max.",
        )
    fresh, unit = small_arrays.declare(context, Space.LOCAL, kind, "")
    memory = context.kernel.local_memories.setdefault((*context.call_chain, kind, formulas), fresh)
    known = [int(extent.value) for extent in extents if isinstance(extent, Constant)]
    if any(extent < 0 for extent in known):
        raise Refusal("a local array cannot have a negative extent")
    if len(known) < len(extents):
        context.kernel.inputs.local_bytes[memory] = formulas, kind.itemsize
    elif (size := math.prod(known) * kind.itemsize) > context.device.local_memory_size:
        device = context.device
        problem = f"this local array takes {size} bytes, and {device.name} has {device.local_memory_size}"
        raise Refusal(problem, "Use smaller tiles.")
    else:
        memory.length = max(math.prod(known) * unit, 1)
    strides: list[Operand] = [integer(unit)]
    for extent in extents[:0:-1]:
        strides.insert(0, context.compute(Op.MUL, strides[0], extent))
    array = Array(memory, kind, ZERO, extents, tuple(strides[: len(extents)]), "", math.gcd(8, kind.itemsize))
    context.kernel.local_arrays.add(array)
    return array


@meanings.lowers(_intrinsics.has_feature)
def _has_feature(context: Context, name: PyValue) -> bool:
    if not isinstance(name, str):
        raise Refusal("has_feature() takes a constant string", 'Write `has_feature("fp64")`, for example.')
    if name not in FEATURES:
        raise Refusal(f"no device has a feature called {name!r}", f"The features are {', '.join(FEATURES)}.")
    return name in context.device.features


@meanings.lowers(_intrinsics.launch_rank)
def _launch_rank(context: Context) -> int:
    return context.rank


@meanings.lowers(_intrinsics.launch_argument)
def _launch_argument(context: Context, position: PyValue) -> PyValue:
    if not isinstance(position, int) or not -len(context.kernel.arguments) <= position < len(
        context.kernel.arguments
    ):
        raise Refusal(f"launch_argument() needs a constant position below {len(context.kernel.arguments)}")
    return context.importer.take(context.kernel.arguments[position])


@meanings.lowers(_intrinsics.stop_unless)
def _stop_unless(context: Context, condition: PyValue) -> None:
    context.kernel.keep_inline()
    if (verdict := operators.truth(context, condition)) != TRUE:
        context.emit(nodes.Require(context.position, verdict, None))


@meanings.lowers(breakpoint)
def _breakpoint(context: Context) -> None:
    if not simulates(context.options.library):
        raise Refusal(
            "breakpoint() works only in the simulator",
            "Launch inside `with cl_compiler.simulate():`, or set CL_COMPILER_SIMULATE=1.",
        )
    switch = context.importer.root(context.options.library).child(Step.CALL, simulates, "the simulator")
    context.importer.precondition(switch, Test.IDENTITY, True)
