"""Ranges and iterators."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np

from cl_array._jit.front import arrays, indexing, numbers
from cl_array._jit.front.inputs import LONGEST_SEQUENCE
from cl_array._jit.front.tracer import Tracer, inexact
from cl_array._jit.front.values import (
    Flat,
    Outside,
    Range,
    Stream,
    Unsupported,
    Value,
    describe,
    require_packed,
)
from cl_array._jit.ir.arrays import AXES, View
from cl_array._jit.ir.expressions import (
    ONE,
    WIDE,
    ZERO,
    Const,
    Expr,
    both,
    call,
    compare,
    const,
    magnitude,
    quotient,
    select,
    substitute,
    within,
)
from cl_array._jit.ir.kinds import INT
from cl_array._jit.markers import prange

_FARTHEST = WIDE >> 2


def _bounded(t: Tracer, value: Value) -> Expr:
    """An end of a range, which is far enough from the ends of 64 bits that stepping cannot overflow."""
    bound = numbers.as_integer(t, value)
    if magnitude(bound) <= _FARTHEST + (1 << 20):
        return bound
    t.require([compare(operator.ge, bound, -_FARTHEST), compare(operator.le, bound, _FARTHEST)], inexact)
    return call(within, INT, bound, const(_FARTHEST))


def _range(t: Tracer, first: Value, stop: Value = None, step: Value = ONE, /, *, claimed: bool) -> Range:
    start, stop = (ZERO, first) if stop is None else (first, stop)
    start, stop, step = (_bounded(t, each) for each in (start, stop, step))
    return Range(start, stop, step, indexing.direction(t, step), claimed)


def as_range(t: Tracer, value: Value) -> Value:
    """The `Range` for a range from outside the region. Anything else is unchanged."""
    if not isinstance(value, Outside) or type(value.object) is not range:
        return value
    ends = [t.inputs.take(t.inputs.attribute(value, name)) for name in ("start", "stop", "step")]
    return _range(t, *ends, claimed=False)


def as_stream(t: Tracer, value: Value, is_new: bool = False) -> Stream:
    """The items of an iterable. `is_new` says that no variable holds it, so that nothing can change it."""
    if isinstance(value, Stream):
        return value
    value = value.line if isinstance(value, Flat) else as_range(t, value)
    if isinstance(value, Range):
        count = indexing.length(t, value.start, value.stop, value.step, value.ascending)
        limit = max(magnitude(value.start), magnitude(value.stop))

        def number(place: Expr) -> Expr:
            found = value.start + value.step * place
            return found if magnitude(found) <= _FARTHEST else call(within, INT, found, const(limit))

        return Stream(count, number)
    if isinstance(value, View) and value.ndim:
        if (
            is_new
            and value.ndim == 1
            and not value.buffer.name
            and not arrays.formula(t, value.at(AXES)).buffers
        ):
            element = arrays.formula(t, value.at(AXES))
            return Stream(value.shape[0], lambda place: substitute(element, {AXES[0]: place}))
        return Stream(value.shape[0], lambda place: indexing.read(t, value, place))
    if (items := arrays.sequence(t, value)) is None:
        require_packed(value)
        raise Unsupported(f"it iterates over {describe(value)}")
    return Stream(const(len(items)), lambda place: items[place.head], unrolled=True)


def unpacked(t: Tracer, value: Value, count: int | None = None) -> list[Value]:
    """All the items of an iterable, whose number must be known now."""
    stream = as_stream(t, value)
    if count is None:
        if type(stream.count) is not Const or stream.count.head > LONGEST_SEQUENCE:
            raise Unsupported(f"it takes all the items of {describe(value)}, of unknown or great length")
        count = stream.count.head
    elif not t.facts.equal(stream.count, const(count)):
        raise Unsupported(f"it unpacks {describe(value)}, whose length may not be {count}")
    return [stream.item(const(place)) for place in range(count)]


def _enumerate(t: Tracer, iterable: Value, start: Value = ZERO) -> Stream:
    stream, first = as_stream(t, iterable), _bounded(t, start)
    return Stream(stream.count, lambda place: (first + place, stream.item(place)), stream.unrolled)


def _uneven(*counts: int) -> object:
    return list(zip(*[range(count - min(counts)) for count in counts], strict=True))


def _zip(t: Tracer, first: Value, /, *others: Value, strict: Value = ZERO) -> Stream:
    streams = [as_stream(t, each) for each in (first, *others)]
    count = streams[0].count
    for stream in streams:
        count = stream.count if t.facts.holds(count - stream.count) else t.facts.least(count, stream.count)
    unrolled = any(stream.unrolled for stream in streams)
    if unrolled:
        count = const(t.constant(count, "the length of a zip with a tuple"))
    counts = [stream.count for stream in streams]
    may_fail = t.constant(strict, "zip's `strict`") and not all(t.facts.equal(count, each) for each in counts)
    if may_fail and unrolled:
        raise Unsupported("the lengths in a strict zip with a tuple may differ")

    def item(place: Expr) -> Value:
        if may_fail:
            t.require([compare(operator.lt, place, count)], _uneven, *counts)
        return tuple(stream.item(place) for stream in streams)

    if not may_fail:
        return Stream(count, item, unrolled)
    # Python finds that the lengths differ only when it asks for one item more than the shortest has.
    even = both(*[compare(operator.eq, counts[0], each) for each in counts[1:]])
    return Stream(count + call(select, INT, even, ZERO, ONE), item)


def _reversed(t: Tracer, iterable: Value, /) -> Stream:
    if isinstance(iterable, Stream):
        raise Unsupported("it raises TypeError: an iterator is not reversible")
    stream = as_stream(t, iterable)
    return Stream(stream.count, lambda place: stream.item(stream.count - 1 - place), stream.unrolled)


def _product(t: Tracer, first: Value, /, *others: Value) -> Stream:
    """`itertools.product` of ranges. Of anything else it would first have to take a copy."""
    if not all(isinstance(each, Range) for each in (first, *others)):
        raise Unsupported("it takes a product of iterables that are not ranges")
    streams = [as_stream(t, each) for each in (first, *others)]
    count = functools.reduce(functools.partial(numbers.operate, t, operator.mul), [s.count for s in streams])

    def item(place: Expr) -> Value:
        found = []
        for stream in reversed(streams):
            divisor = call(max, INT, stream.count, ONE)
            found.append(stream.item(call(operator.mod, INT, place, divisor)))
            place = quotient(place, divisor)
        return tuple(found[::-1])

    return Stream(_bounded(t, count), item)


def _ndindex(t: Tracer, first: Value, /, *others: Value) -> Stream:
    given = first if type(first) is tuple and first and not others else (first, *others)
    extents = [numbers.as_integer(t, each) for each in given]
    t.require([compare(operator.ge, extent, 0) for extent in extents], functools.partial(np.empty, -1))
    return _product(t, *[_range(t, extent, claimed=False) for extent in extents])


MEANINGS: dict[Any, Any] = {
    range: functools.partial(_range, claimed=False),
    prange: functools.partial(_range, claimed=True),
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    itertools.product: _product,
    np.ndindex: _ndindex,
}
