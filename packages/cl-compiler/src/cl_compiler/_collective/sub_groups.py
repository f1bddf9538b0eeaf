"""Queries of the sub-group, and shuffles and votes within it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from cl_compiler import _numbers
from cl_compiler._collective import flat
from cl_compiler._front.arrays import elements
from cl_compiler._intrinsics import launch_rank, local_id, local_size, unroll, work_item
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op, QueryOp, SubGroupOp
from cl_compiler._ir.types import Constant, Operand, Type, Value, Variable
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.values import PyValue, Scalar, weak_boolean, weak_integer
from cl_core.extend import quirks

meanings = Meanings()


_T = TypeVar("_T")


def place_in_group() -> tuple[int, int]:
    """This item's linear position in its work-group, and the number of items there."""
    item, count = 0, 1
    for axis in unroll(range(launch_rank())):
        item = item * local_size(axis) + local_id(axis)
        count *= local_size(axis)
    return item, count


def sub_group_size() -> int:
    """The width of a sub-group: the items that a device runs in step. Some sub-groups may have fewer."""
    return int(work_item("sub_group_size").sub_group_size())


def sub_group_id() -> int:
    """The position of this sub-group in its work-group."""
    width = int(work_item("sub_group_id").sub_group_size())
    return place_in_group()[0] // width


def num_sub_groups() -> int:
    """The number of sub-groups in a work-group."""
    width = int(work_item("num_sub_groups").sub_group_size())
    return -(-place_in_group()[1] // width)


def sub_group_local_id() -> int:
    """This item's lane: its position in its sub-group."""
    width = int(work_item("sub_group_local_id").sub_group_size())
    return place_in_group()[0] % width


def exchange(caller: str, value: _T) -> dict[int, _T]:
    """Under CPython: the value of each lane that has not stopped."""
    return dict(work_item(caller).sub_group_exchange(copy.deepcopy(value)))


def _fetch(caller: str, value: _T, source: Callable[[int], int]) -> _T:
    return copy.deepcopy(exchange(caller, value).get(source(sub_group_local_id()), value))


def sub_group_barrier() -> None:
    """Wait for the sub-group, and make its writes to local and global memory visible within it."""
    exchange("sub_group_barrier", None)


def shuffle(value: _T, lane: int) -> _T:
    """The `value` of another lane of the sub-group, or this item's own if there is no such lane."""
    return _fetch("shuffle", value, lambda own: lane)


def shuffle_down(value: _T, delta: int) -> _T:
    """The `value` of the lane `delta` above this one, or this item's own if there is none."""
    return _fetch("shuffle_down", value, lambda own: own + int(delta))


def shuffle_up(value: _T, delta: int) -> _T:
    """The `value` of the lane `delta` below this one, or this item's own if there is none."""
    return _fetch("shuffle_up", value, lambda own: own - int(delta))


def shuffle_xor(value: _T, mask: int) -> _T:
    """The `value` of the lane `own ^ mask`, or this item's own if there is none."""
    return _fetch("shuffle_xor", value, lambda own: own ^ int(mask))


def sub_group_all(condition: object) -> bool:
    """Whether the condition holds for every item of the sub-group."""
    return all(exchange("sub_group_all", bool(condition)).values())


def sub_group_any(condition: object) -> bool:
    """Whether the condition holds for some item of the sub-group."""
    return any(exchange("sub_group_any", bool(condition)).values())


def need_sub_groups(context: Context) -> None:
    """Refuse, unless the device has sub-groups."""
    context.need_feature(
        "subgroups",
        "a sub-group operation",
        'Use group_reduce(), group_scan() or a local array, or test has_feature("subgroups").',
    )
    context.kernel.keep_inline()


def _emit(context: Context, op: SubGroupOp, *operands: Operand) -> Value:
    result = Value(operands[0].type if operands else Type.U32)
    context.emit(nodes.SubGroup(context.position, result, op, operands))
    return result


def _counted_members(context: Context) -> Operand:
    """The size of this sub-group, given that all but the last of a group are full."""
    items: Operand = integer(1)
    for axis in range(context.rank):
        items = context.compute(Op.MUL, items, context.query(QueryOp.LOCAL_SIZE, axis))
    width = _query(SubGroupOp.SIZE, context)
    before = context.compute(Op.MUL, _query(SubGroupOp.ID, context), width)
    return context.compute(Op.MIN, width, context.compute(Op.SUB, items, before))


def _query(op: SubGroupOp, context: Context) -> Operand:
    need_sub_groups(context)
    if op is SubGroupOp.SIZE and context.device.sub_group_size:
        return integer(context.device.sub_group_size)
    if op is SubGroupOp.MEMBERS and quirks(context.device).overstates_sub_groups:
        return _counted_members(context)
    return context.compute(Op.CONVERT, _emit(context, op), type=Type.I64)


def together(context: Context, write: Callable[[Value], list[Operand]]) -> list[Operand]:
    """Emit a sub-group operation. Stopped items run it too, since the others would wait for them."""
    need_sub_groups(context)
    everyone = nodes.Everyone(context.position, Value(Type.BOOL, "live"), [])
    context.emit(everyone)
    variables = []
    with context.inside(everyone.body):
        for result in write(everyone.live):
            variables.append(Variable(result.type))
            context.assign(variables[-1], result)
    return [context.read(variable) for variable in variables]


def _shuffle_flat(context: Context, numbers: flat.Flat, source: Operand) -> flat.Flat:
    def write(live: Value) -> list[Operand]:
        count = context.compute(Op.CONVERT, _query(SubGroupOp.MEMBERS, context), type=Type.U64)
        exists = context.compute(Op.LT, context.compute(Op.CONVERT, source, type=Type.U64), count)
        own = _emit(context, SubGroupOp.LANE)
        lane = context.compute(Op.SELECT, exists, context.compute(Op.CONVERT, source, type=Type.U32), own)
        # A stopped lane has no value. Where no lane can have stopped, this shuffle is folded away.
        theirs = _emit(context, SubGroupOp.SHUFFLE, context.compute(Op.CONVERT, live, type=Type.U32), lane)
        lane = context.compute(Op.SELECT, context.compute(Op.NE, theirs, Constant(Type.U32, 0)), lane, own)
        return [_emit(context, SubGroupOp.SHUFFLE, word, lane) for word in flat.to_words(context, numbers)]

    return flat.from_words(context, together(context, write), numbers)


def _shuffle(context: Context, value: PyValue, op: Op | None, amount: PyValue) -> PyValue:
    source = _numbers.as_index(context, elements.unwrap(context, amount))
    if op is not None:
        source = context.compute(op, _query(SubGroupOp.LANE, context), source)
    form = flat.Form(context, value)
    return form.restore(_shuffle_flat(context, form.flatten(value), source))


@meanings.primitive
def from_lane(context: Context, numbers: flat.Flat, source: PyValue) -> flat.Flat:
    """A shuffle from a lane that is known to exist."""
    lane = _numbers.convert(context, source, np.dtype(np.uint32)).operand
    words = flat.to_words(context, numbers)
    fetched = together(context, lambda _: [_emit(context, SubGroupOp.SHUFFLE, word, lane) for word in words])
    return flat.from_words(context, fetched, numbers)


@meanings.primitive
def members(context: Context) -> Scalar | int:
    """The number of lanes in this sub-group."""
    return weak_integer(_query(SubGroupOp.MEMBERS, context))


def _vote(context: Context, op: SubGroupOp, condition: PyValue) -> Scalar | bool:
    holds = _numbers.truth(context, elements.unwrap(context, condition))

    def write(live: Value) -> list[Operand]:
        if op is SubGroupOp.ANY:
            return [_emit(context, op, context.compute(Op.AND, holds, live))]
        return [_emit(context, op, context.compute(Op.OR, holds, context.compute(Op.NOT, live)))]

    return weak_boolean(together(context, write)[0])


@meanings.lowers(sub_group_barrier)
def _lower_barrier(context: Context) -> None:
    def write(live: Value) -> list[Operand]:
        context.emit(nodes.SubGroup(context.position, None, SubGroupOp.BARRIER))
        return []

    together(context, write)


meanings.lowers(sub_group_size)(lambda context: weak_integer(_query(SubGroupOp.SIZE, context)))
meanings.lowers(sub_group_id)(lambda context: weak_integer(_query(SubGroupOp.ID, context)))
meanings.lowers(num_sub_groups)(lambda context: weak_integer(_query(SubGroupOp.COUNT, context)))
meanings.lowers(sub_group_local_id)(lambda context: weak_integer(_query(SubGroupOp.LANE, context)))
meanings.lowers(shuffle)(lambda context, value, lane: _shuffle(context, value, None, lane))
meanings.lowers(shuffle_down)(lambda context, value, delta: _shuffle(context, value, Op.ADD, delta))
meanings.lowers(shuffle_up)(lambda context, value, delta: _shuffle(context, value, Op.SUB, delta))
meanings.lowers(shuffle_xor)(lambda context, value, mask: _shuffle(context, value, Op.XOR, mask))
meanings.lowers(sub_group_all)(lambda context, condition: _vote(context, SubGroupOp.ALL, condition))
meanings.lowers(sub_group_any)(lambda context, condition: _vote(context, SubGroupOp.ANY, condition))
