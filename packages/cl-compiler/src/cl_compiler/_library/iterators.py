"""`range`, and the built-ins that make an iterator from others."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from dataclasses import replace

import numpy as np

from cl_compiler import _intrinsics
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import small_arrays
from cl_compiler._front.arrays.elements import ONE, ZERO, as_integer
from cl_compiler._front.objects.iteration import Generator, Sequence, items_of, sequence_of, unpack
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._typing import limits
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Meanings
from cl_compiler._typing.structure import describe
from cl_compiler._typing.values import PyValue, Range, as_tuple, weak_integer

meanings = Meanings()


@meanings.lowers(range)
def _range(context: Context, first: PyValue, stop: PyValue = None, step: PyValue = 1, /) -> PyValue:
    ends = (0, first) if stop is None else (first, stop)
    start, end, stride = (as_integer(context, part, "an argument of range()") for part in (*ends, step))
    context.require(context.compute(Op.NE, stride, ZERO), ValueError, "range() arg 3 must not be zero")
    return Range(start, end, ONE if stride == ZERO else stride)


@meanings.lowers(enumerate)
def _enumerate(context: Context, iterable: PyValue, start: PyValue = 0) -> Sequence:
    inner, first = sequence_of(context, iterable), as_integer(context, start, "the start of enumerate()")

    def item(at: Operand) -> tuple[PyValue, PyValue]:
        return context.call(operator.add, weak_integer(first), weak_integer(at)), inner.item(at)

    return replace(inner, range=None, item=item)


@meanings.lowers(zip)
def _zip(context: Context, *iterables: PyValue, strict: bool = False) -> Sequence:
    parts = [sequence_of(context, iterable) for iterable in iterables]
    if not parts:
        return sequence_of(context, ())
    lengths = [part.length() for part in parts]
    if strict is not False:
        for other in lengths[1:]:
            small_arrays.require_extent(context, other, lengths[0], "zip() got lengths {} and {}".format)
    length = functools.reduce(functools.partial(context.compute, Op.MIN), lengths)
    if known := [one for one in lengths if isinstance(one, Constant)]:
        context.kernel.bounded_extents.add(length)
        length = known[0] if strict else length
    return Sequence(
        lambda: length,
        lambda: small_arrays.fixed_extent(context, length),
        lambda place: tuple(part.item(place) for part in parts),
        any(part.unrolled for part in parts),
    )


@meanings.lowers(reversed)
def _reversed(context: Context, iterable: PyValue, /) -> Sequence:
    inner = sequence_of(context, iterable)
    if inner.range and inner.range.step == ONE:
        start = inner.range.start
        above = context.compute(Op.LT, integer(-(2**63)), start)
        context.require(above, OverflowError, "a reversed range must start above -2**63")
        stop = context.compute(Op.MAX, inner.range.stop, start)
        last, end = (context.compute(Op.SUB, part, ONE) for part in (stop, start))
        return sequence_of(context, Range(last, end, integer(-1)))
    last = context.compute(Op.SUB, inner.length(), ONE)

    def item(place: Operand) -> PyValue:
        return inner.item(
            context.compute(Op.SUB, integer(inner.count() - 1) if inner.unrolled else last, place)
        )

    return replace(inner, range=None, item=item)


@meanings.lowers(map)
def _map(context: Context, function: PyValue, *iterables: PyValue) -> Sequence:
    inner = _zip(context, *iterables)
    return replace(inner, item=lambda place: context.call(function, *as_tuple(inner.item(place))))


@meanings.lowers(itertools.product)
def _product(context: Context, *iterables: PyValue, repeat: PyValue = 1) -> Sequence:
    if not isinstance(repeat, int) or not 0 <= repeat <= limits.NESTING:
        raise Refusal(f"`repeat` must be a constant from 0 to {limits.NESTING}", "Write nested loops.")
    # Python reads every item before the first iteration, which changes nothing for a range.
    parts = [one if isinstance(one, (Range, range)) else unpack(context, one) for one in iterables] * repeat
    sequences = [sequence_of(context, part) for part in parts]
    lengths = [sequence.length() for sequence in sequences]
    total = functools.reduce(functools.partial(context.compute, Op.MUL), [ONE, *lengths])

    def item(place: Operand) -> tuple[PyValue, ...]:
        found = []
        for sequence, length in zip(sequences[::-1], lengths[::-1], strict=True):
            found.append(sequence.item(context.compute(Op.FLOOR_MOD, place, length)))
            place = context.compute(Op.FLOOR_DIV, place, length)
        return tuple(found[::-1])

    if unrolled := any(sequence.unrolled for sequence in sequences):
        lengths = [integer(sequence.count()) for sequence in sequences]
    return Sequence(lambda: total, lambda: math.prod(one.count() for one in sequences), item, unrolled)


@meanings.lowers(np.ndindex)
def _ndindex(context: Context, *shape: PyValue) -> Sequence:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(context, *(_range(context, extent) for extent in extents))


@meanings.lowers(_intrinsics.unroll)
def _unroll(context: Context, iterable: PyValue) -> Sequence | Generator:
    items = items_of(context, iterable)
    if isinstance(items, Generator):
        return replace(items, source=replace(items.source, unrolled=True))
    return replace(items, unrolled=True)


@meanings.lowers(_intrinsics.independent)
def _independent(context: Context, span: PyValue) -> Sequence:
    if not isinstance(items := items_of(context, span), Sequence) or items.range is None:
        raise Refusal(f"independent() takes a range, not {describe(span)}")
    return replace(items, independent=True)
