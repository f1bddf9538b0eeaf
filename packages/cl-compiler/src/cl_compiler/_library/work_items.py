"""The intrinsics for ids, sizes, barriers and local memory."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

from cl_compiler import _intrinsics
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import small_arrays
from cl_compiler._front.arrays.elements import ZERO
from cl_compiler._front.objects import operators
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import TRUE, integer
from cl_compiler._ir.operations import LaunchSize, Op, QueryOp
from cl_compiler._ir.types import MAX_EXTENT, Constant, Operand, Parameter, Space, Type
from cl_compiler._library import array_creation
from cl_compiler._typing.inputs import Size
from cl_compiler._typing.meanings import lowers
from cl_compiler._typing.structure import is_known
from cl_compiler._typing.values import Array, weak_integer
from cl_core.extend import FEATURES

if TYPE_CHECKING:
    from cl_compiler._front.translator import Translator


def _axis(context: Translator, name: str, axis: Any) -> int:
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


def size_parameter(context: Translator, axis: int) -> Parameter:
    """The parameter that holds `global_size` on one of NumPy's axes."""
    return context.importer.parameter(Size(axis), Type.I64, f"global_size{axis}", (1, MAX_EXTENT))


def _query(geometry: QueryOp, context: Translator, axis: Any = None) -> Any:
    device_axis = context.rank - 1 - _axis(context, geometry.value, axis)
    result = context.query(geometry, device_axis)
    if geometry in (QueryOp.LOCAL_SIZE, QueryOp.NUM_GROUPS):
        context.formulas.known[result] = LaunchSize(geometry, device_axis)
    return weak_integer(result)


for _geometry in QueryOp:
    lowers(getattr(_intrinsics, _geometry.value))(functools.partial(_query, _geometry))


@lowers(_intrinsics.global_size)
def _global_size(context: Translator, axis: Any = None) -> Any:
    return weak_integer(size_parameter(context, _axis(context, "global_size", axis)))


@lowers(_intrinsics.barrier)
def _barrier(context: Translator) -> None:
    context.emit(nodes.Barrier(context.position))


@lowers(_intrinsics.local_array)
def _local_array(context: Translator, shape: Any, dtype: Any) -> Array:
    context.keep_inline()
    context.cooperative = True
    kind, extents = array_creation.as_dtype(context, dtype), array_creation.as_shape(context, shape)
    formulas = tuple(formula for extent in extents if (formula := context.formulas.find(extent)))
    if len(formulas) != len(extents):
        raise Refusal(
            "the shape of a local array must be known before the launch",
            "Use constants, integer arguments, shapes and `local_size`, with + - * // % min and max.",
        )
    fresh, unit = small_arrays.declare(context, Space.LOCAL, kind, "")
    memory = context.local_memories.setdefault((*context.call_chain, kind, formulas), fresh)
    known = [int(extent.value) for extent in extents if isinstance(extent, Constant)]
    if any(extent < 0 for extent in known):
        raise Refusal("a local array cannot have a negative extent")
    if len(known) < len(extents):
        context.importer.inputs.local_bytes[memory] = formulas, kind.itemsize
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
    context.local_arrays.add(array)
    return array


@lowers(_intrinsics.has_feature)
def _has_feature(context: Translator, name: Any) -> bool:
    if not isinstance(name, str):
        raise Refusal("has_feature() takes a constant string", 'Write `has_feature("fp64")`, for example.')
    if name not in FEATURES:
        raise Refusal(f"no device has a feature called {name!r}", f"The features are {', '.join(FEATURES)}.")
    return name in context.device.features


@lowers(_intrinsics.launch_rank)
def _launch_rank(context: Translator) -> int:
    return context.rank


@lowers(_intrinsics.launch_argument)
def _launch_argument(context: Translator, position: Any) -> Any:
    if not isinstance(position, int) or not -len(context.arguments) <= position < len(context.arguments):
        raise Refusal(f"the kernel has {len(context.arguments)} arguments, and this asks for another")
    return context.importer.take(context.arguments[position])


@lowers(_intrinsics.stop_unless)
def _stop_unless(context: Translator, condition: Any) -> None:
    context.keep_inline()
    if (verdict := operators.truth(context, condition)) != TRUE:
        context.emit(nodes.Require(context.position, verdict, None))
