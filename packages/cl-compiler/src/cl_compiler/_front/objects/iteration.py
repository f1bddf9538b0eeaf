"""What kernels can iterate over: ranges, arrays, tuples, iterators and generators."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, lazy_arrays, small_arrays
from cl_compiler._front.objects import mutation
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._typing import limits
from cl_compiler._typing.context import Context
from cl_compiler._typing.structure import describe
from cl_compiler._typing.values import (
    Array,
    Fields,
    Host,
    LazyArray,
    List,
    PyValue,
    Range,
    Record,
    Transient,
    as_tuple,
    weak_integer,
)


@dataclass(frozen=True, slots=True)
class Sequence(Transient):
    """An iterable whose items can be computed from their index."""

    length: Callable[[], Operand]
    count: Callable[[], int]
    """The length, which must be known at compile time."""
    item: Callable[[Operand], PyValue]
    unrolled: bool = False
    """Whether `item` needs a constant index, so that a loop over it is unrolled."""
    range: Range | None = None
    independent: bool = False
    noun = "an iterator"


@dataclass(frozen=True, slots=True)
class Generator(Transient):
    """A generator expression with one `for`."""

    source: Sequence
    produce: Callable[[PyValue, Callable[[Operand], None]], PyValue]
    """The element for one item of the source. It first passes each `if` clause's result to a callback."""
    exhaust: Callable[[], Sequence]
    """Computes all the elements at once."""
    noun = "a generator"


def _fixed(items: tuple[PyValue, ...]) -> Sequence:
    def item(place: Operand) -> PyValue:
        assert isinstance(place, Constant)
        return items[int(place.value)]

    return Sequence(lambda: integer(len(items)), lambda: len(items), item, unrolled=True)


def as_range(value: PyValue) -> PyValue:
    """The form of a `range` that has operands. Other values are unchanged."""
    return Range(*map(integer, (value.start, value.stop, value.step))) if isinstance(value, range) else value


def sequence_of(context: Context, value: PyValue) -> Sequence:
    """The items of anything iterable. A generator is run to its end."""
    match value := as_range(value):
        case Sequence():
            return value
        case Range(start, _, step) as span:
            length = functools.cache(lambda: elements.range_length(context, span))
            return Sequence(
                length,
                lambda: small_arrays.fixed_extent(context, length()),
                lambda place: weak_integer(
                    context.compute(Op.ADD, start, context.compute(Op.MUL, place, step))
                ),
                range=span,
            )
        case Array(shape=(extent, *_)) as array:
            return Sequence(
                lambda: extent,
                lambda: small_arrays.fixed_extent(context, extent),
                lambda place: elements.unwrap(context, elements.select(context, array, (place,))),
            )
        case LazyArray(shape=(extent, *others)) as lazy:
            return Sequence(
                lambda: extent,
                lambda: small_arrays.fixed_extent(context, extent),
                lambda place: (
                    lazy_arrays.select(context, lazy, (place,)) if others else lazy.element((place,))
                ),
            )
        case Record(place):
            return _fixed(tuple(elements.subscript(context, place, name) for name in place.dtype.names or ()))
        case Fields(fields):
            return _fixed(tuple(fields.values()))
        case List(items) as changing:
            changing.iterated = True
            return replace(_fixed(items), item=lambda place: _fixed(changing.items).item(place))
        case Host(dict()):
            return _fixed(as_tuple(context.call(context.attribute(value, "keys"))))
        case Generator(exhaust=exhaust):
            return exhaust()
        case tuple() | str() | frozenset() | enum.EnumType():
            return _fixed(tuple(value))
    raise Refusal(f"a kernel cannot iterate over {describe(value)}", "Use a range, an array or a tuple.")


def items_of(context: Context, value: PyValue) -> Sequence | Generator:
    """What a `for` statement runs over."""
    return value if isinstance(value, Generator) else sequence_of(context, value)


def unpack(context: Context, value: PyValue, expected: int | None = None) -> tuple[PyValue, ...]:
    """All the items of something whose length is known, or is checked to be the one expected."""
    if type(value) is tuple and expected in (None, len(value)):
        return value
    sequence = sequence_of(context, value.items if isinstance(value, List) else value)
    if expected is None:
        expected = sequence.count()
        if expected > limits.UNROLL:
            raise Refusal(
                f"this unrolls to {expected} items, and the limit is {limits.UNROLL}", "Use a loop."
            )
    else:
        message = "cannot unpack {} values into {} names".format
        small_arrays.require_extent(context, sequence.length(), integer(expected), message)
    return mutation.gathered(context, (sequence.item(integer(place)) for place in range(expected)))


def refuse_storing(value: PyValue) -> None:
    """Reject storing an iterator in a variable: Python would exhaust it on first use, and a kernel not."""
    if isinstance(value, (Sequence, Generator)):
        raise Refusal(
            f"a kernel cannot keep {value.noun} in a variable", "Use it in place, or make a tuple of it."
        )
