"""Each work-item's stream of random numbers.

Its blocks are Philox of (the block's number, the item's linear global id) under the launch's seed, so they
depend on neither the device nor the group size.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_compiler import _numbers
from cl_compiler._collective import seeds
from cl_compiler._collective.philox import (
    holder_of_words,
    integer_from_bits,
    normals_from_bits,
    philox,
    uniform_from_bits,
)
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements
from cl_compiler._intrinsics import global_id, global_size, launch_rank, running_item, unroll, work_item
from cl_compiler._ir.types import Type, Variable
from cl_compiler._typing.context import Context
from cl_compiler._typing.inputs import Seed
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import DType, PyValue, Scalar

meanings = Meanings()


_UINT64 = np.dtype(np.uint64)
# The key XOR the launch's seed; the next block's number; the second half of a block; whether that is unused.
_FIELDS = "rekey", "block", "spare", "has_spare"


def _get(field: str) -> Any:
    return np.uint64(work_item("a function of cl_compiler.random").state.get(field, 0))


def _set(field: str, value: Any) -> None:
    running_item.get().state[field] = value


def _launch_seed() -> Any:
    return np.uint64(running_item.get().launch_seed())


def _variable(context: Context, field: str) -> Variable:
    context.kernel.keep_inline()
    variables = context.kernel.item_variables
    if field not in variables:
        variables.update({name: Variable(Type.U64, f"random_{name}") for name in _FIELDS})
    return variables[field]


@meanings.lowers(_get)
def _lower_get(context: Context, field: str) -> Scalar:
    return Scalar(_UINT64, (context.read(_variable(context, field)),))


@meanings.lowers(_set)
def _lower_set(context: Context, field: str, value: PyValue) -> None:
    context.assign(_variable(context, field), _numbers.convert(context, value, _UINT64).operand)


@meanings.lowers(_launch_seed)
def _lower_launch_seed(context: Context) -> Scalar:
    return Scalar(_UINT64, (context.importer.parameter(Seed(), Type.U64, "launch_seed"),))


def drawn_dtype(dtype: Any, kinds: str) -> DType:
    """The dtype to draw, which must be of some kinds. None is that of Python's numbers."""
    chosen: DType = np.dtype((float if kinds == "f" else int) if dtype is None else dtype)
    if chosen.kind not in kinds:
        raise TypeError(_unsuitable(chosen, kinds))
    return chosen


def _unsuitable(dtype: DType, kinds: str) -> str:
    return f"this function draws {'floats' if kinds == 'f' else 'integers'}, not {dtype}"


@meanings.lowers(drawn_dtype)
def _lower_dtype(context: Context, dtype: PyValue, kinds: str) -> DType:
    chosen = _numbers.as_dtype(context, (float if kinds == "f" else int) if dtype is None else dtype)
    if chosen.kind not in kinds:
        raise Refusal(_unsuitable(chosen, kinds))
    _numbers.check_dtype(context, chosen)
    return chosen


def _next_block() -> tuple[Any, Any, Any, Any]:
    block = _get("block")
    _set("block", block + 1)
    item = 0
    for axis in unroll(range(launch_rank())):
        item = item * global_size(axis) + global_id(axis)
    key = _launch_seed() ^ _get("rekey")
    return philox((block, block >> 32, item, item >> 32), (key, key >> 32))


def _next_half_block() -> tuple[Any, Any]:
    if _get("has_spare"):
        words = np.uint32(_get("spare") >> 32), np.uint32(_get("spare"))
        _set("has_spare", 0)
    else:
        block = _next_block()
        words = block[0], block[1]
        _set("spare", np.uint64(block[2]) << 32 | block[3])
        _set("has_spare", 1)
    return words


def uniform(low: Any = 0.0, high: Any = 1.0, dtype: DTypeLike | None = None) -> Any:
    """`low + (high - low) * u`, for the next u in [0, 1): a Python float unless a dtype is given."""
    drawn = drawn_dtype(dtype, "f")
    words = _next_half_block()
    fraction = uniform_from_bits(words, drawn)
    if dtype is None:
        if drawn.itemsize < 8:
            # One float32 in 2**24 is zero, for which `math.log(uniform())` would raise.
            fraction = fraction if fraction else np.float32(2.0**-25)
        return low + (high - low) * float(fraction)
    return drawn.type(low + (high - low) * fraction)


def normal(loc: Any = 0.0, scale: Any = 1.0, dtype: DTypeLike | None = None) -> Any:
    """`loc + scale * z`, for the next standard normal z: a Python float unless a dtype is given."""
    drawn = drawn_dtype(dtype, "f")
    deviation = normals_from_bits(_next_block(), drawn)[0]
    if dtype is None:
        return loc + scale * float(deviation)
    return drawn.type(loc + scale * deviation)


def integers(low: Any, high: Any = None, dtype: DTypeLike | None = None) -> Any:
    """The next integer in [low, high), or in [0, low) alone: a Python int unless a dtype is given."""
    if high is None:
        low, high = 0, low
    drawn = drawn_dtype(dtype, "iu")
    start, span = _as_bits(low), np.subtract(_as_bits(high), _as_bits(low))
    if low >= high:
        raise ValueError(f"low >= high: there is no integer from {low} to below {high}")
    if low < np.iinfo(drawn).min or high - 1 > np.iinfo(drawn).max:
        raise ValueError(f"the integers from {low} to below {high} do not fit the dtype")
    number = drawn.type(np.add(start, integer_from_bits(_next_block(), span)))
    return int(number) if dtype is None else number


def _as_bits(number: Any) -> Any:
    """An integer modulo 2**64."""
    return np.uint64(operator.index(number) % 2**64)


@meanings.lowers(_as_bits)
def _lower_as_bits(context: Context, number: PyValue) -> PyValue:
    number = elements.unwrap(context, number)
    _numbers.as_index(context, number)
    return _numbers.convert(context, number, _UINT64) if isinstance(number, Scalar) else _as_bits(number)


def seed(number: int | None = None) -> None:
    """Make random numbers reproducible.

    In a kernel, this item's stream starts again from the number; streams of different items still differ.
    On the host, the launches that follow get seeds that the number fixes, and None makes them fresh again.
    """
    if running_item.get(None) is not None:
        _restart(number)
    else:
        seeds.restart(None if number is None else int(_as_bits(number)))


@meanings.overload(seed)
def _restart(number: Any = None) -> None:
    _set("rekey", _as_bits(number) ^ _launch_seed())
    _set("block", 0)
    _set("has_spare", 0)


@meanings.lowers(holder_of_words)
def _holder_of_words(context: Context) -> Any:
    """With 64 bits, vector code need not pack and unpack the words in each round. A GPU would be slower."""
    return np.uint64 if context.device.type == "cpu" else np.uint32
