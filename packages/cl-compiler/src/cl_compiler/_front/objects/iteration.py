"""What kernels can iterate over: ranges, arrays, tuples, and the built-ins and generators that wrap them."""

from __future__ import annotations

import ast
import enum
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cl_compiler import _intrinsics
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, small_arrays
from cl_compiler._front.arrays.elements import ONE, ZERO, as_integer
from cl_compiler._front.control.scope import Frame, assigned_names
from cl_compiler._front.objects import mutation
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._typing import limits
from cl_compiler._typing.meanings import lowers
from cl_compiler._typing.structure import describe
from cl_compiler._typing.values import Array, Fields, Host, List, Range, Record, Transient, weak_integer

if TYPE_CHECKING:
    from cl_compiler._front.translator import Translator


@dataclass(frozen=True, slots=True)
class Sequence(Transient):
    """Items that can be reached by their place."""

    length: Callable[[], Operand]
    count: Callable[[], int]
    """The length, which must be known at compile time."""
    item: Callable[[Operand], Any]
    unrolled: bool = False
    """Whether `item` needs a constant place."""
    range: Range | None = None
    independent: bool = False
    noun = "an iterator"


@dataclass(frozen=True, slots=True)
class Generator(Transient):
    """A generator expression with one `for`."""

    source: Sequence
    node: ast.GeneratorExp | ast.ListComp
    frame: Frame
    noun = "a generator"

    def produce(self, context: Translator, value: Any, keep: Callable[[Operand], None]) -> Any:
        """The element for an item of the source. `keep` is given each `if` clause's verdict first."""
        clause = self.node.generators[0]
        with context.within(self.frame):
            context.bind(clause.target, value)
            for test in clause.ifs:
                keep(context.condition(test))
            return context.evaluate(self.node.elt)


def _fixed(items: tuple[Any, ...]) -> Sequence:
    def item(place: Operand) -> Any:
        assert isinstance(place, Constant)
        return items[int(place.value)]

    return Sequence(lambda: integer(len(items)), lambda: len(items), item, unrolled=True)


def as_range(value: Any) -> Any:
    """The form of a `range` that has operands. Other values stay as they are."""
    return Range(*map(integer, (value.start, value.stop, value.step))) if isinstance(value, range) else value


def sequence_of(context: Translator, value: Any) -> Sequence:
    """The items of anything iterable. A generator is run to its end."""
    match as_range(value):
        case Sequence():
            return value  # type: ignore[no-any-return]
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
        case Array(shape=(extent, *_)):
            return Sequence(
                lambda: extent,
                lambda: small_arrays.fixed_extent(context, extent),
                lambda place: elements.unwrap(context, elements.select(context, value, (place,))),
            )
        case Record(place):
            return _fixed(tuple(elements.subscript(context, place, name) for name in place.dtype.names or ()))
        case Fields(fields):
            return _fixed(tuple(fields.values()))
        case List(items):
            value.iterated = True
            return replace(_fixed(items), item=lambda place: _fixed(value.items).item(place))
        case Host(dict()):
            return _fixed(context.call(context.attribute(value, "keys")))
        case Generator(source, node, frame):
            with context.within(frame):
                return _fixed(tuple(_run_clauses(context, node, 0, source)))
        case tuple() | str() | frozenset() | enum.EnumType():
            return _fixed(tuple(value))
    raise Refusal(f"a kernel cannot iterate over {describe(value)}", "Use a range, an array or a tuple.")


def items_of(context: Translator, value: Any) -> Sequence | Generator:
    """What a `for` statement runs over."""
    return value if isinstance(value, Generator) else sequence_of(context, value)


def unpack(context: Translator, value: Any, expected: int | None = None) -> tuple[Any, ...]:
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


def comprehend(context: Translator, node: ast.GeneratorExp | ast.ListComp) -> Any:
    """Evaluate a list comprehension or a generator expression."""
    source = sequence_of(context, context.evaluate(node.generators[0].iter))
    outer = context.frame
    names = frozenset(name for clause in node.generators for name in assigned_names(clause.target))
    if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
        raise Refusal("a kernel cannot use `:=` in a comprehension", "Write a loop.")
    frame = Frame(outer.name, outer.source, outer.function, outer.internal, names, parent=outer)
    generator = Generator(source, node, frame)
    if isinstance(node, ast.ListComp):
        return mutation.new_list(context, unpack(context, generator))
    return generator if len(node.generators) == 1 else sequence_of(context, generator)


def _run_clauses(
    context: Translator, node: ast.GeneratorExp | ast.ListComp, depth: int, source: Any
) -> Iterator[Any]:
    clause = node.generators[depth]
    items, outer = unpack(context, source), context.unrolled
    context.unrolled = outer * max(len(items), 1)
    if context.unrolled > limits.UNROLL:
        raise Refusal(
            f"this unrolls to {context.unrolled} items, and the limit is {limits.UNROLL}", "Use a loop."
        )
    for value in items:
        context.bind(clause.target, value)
        if not all(_known_truth(context, test) for test in clause.ifs):
            continue
        if depth + 1 == len(node.generators):
            yield context.evaluate(node.elt)
        else:
            yield from _run_clauses(
                context, node, depth + 1, context.evaluate(node.generators[depth + 1].iter)
            )
    context.unrolled = outer


def _known_truth(context: Translator, test: ast.expr) -> bool:
    verdict = context.condition(test)
    if not isinstance(verdict, Constant):
        raise Refusal("the length of this comprehension depends on run-time values", "Write a loop.")
    return bool(verdict.value)


@lowers(range)
def _range(context: Translator, first: Any, stop: Any = None, step: Any = 1, /) -> Any:
    ends = (0, first) if stop is None else (first, stop)
    start, stop, step = (as_integer(context, part, "an argument of range()") for part in (*ends, step))
    context.require(context.compute(Op.NE, step, ZERO), ValueError, "range() arg 3 must not be zero")
    return Range(start, stop, ONE if step == ZERO else step)


@lowers(enumerate)
def _enumerate(context: Translator, iterable: Any, start: Any = 0) -> Sequence:
    inner, first = sequence_of(context, iterable), as_integer(context, start, "the start of enumerate()")

    def item(at: Operand) -> tuple[Any, Any]:
        return context.call(operator.add, weak_integer(first), weak_integer(at)), inner.item(at)

    return replace(inner, range=None, item=item)


@lowers(zip)
def _zip(context: Translator, *iterables: Any, strict: bool = False) -> Sequence:
    parts = [sequence_of(context, iterable) for iterable in iterables]
    if not parts:
        return _fixed(())
    lengths = [part.length() for part in parts]
    if strict is not False:
        for other in lengths[1:]:
            small_arrays.require_extent(context, other, lengths[0], "zip() got lengths {} and {}".format)
    length = functools.reduce(functools.partial(context.compute, Op.MIN), lengths)
    if known := [one for one in lengths if isinstance(one, Constant)]:
        context.bounded.add(length)
        length = known[0] if strict else length
    return Sequence(
        lambda: length,
        lambda: small_arrays.fixed_extent(context, length),
        lambda place: tuple(part.item(place) for part in parts),
        any(part.unrolled for part in parts),
    )


@lowers(reversed)
def _reversed(context: Translator, iterable: Any, /) -> Sequence:
    inner = sequence_of(context, iterable)
    if inner.range and inner.range.step == ONE:
        start = inner.range.start
        above = context.compute(Op.LT, integer(-(2**63)), start)
        context.require(above, OverflowError, "a reversed range must start above -2**63")
        stop = context.compute(Op.MAX, inner.range.stop, start)
        last, end = (context.compute(Op.SUB, part, ONE) for part in (stop, start))
        return sequence_of(context, Range(last, end, integer(-1)))
    last = context.compute(Op.SUB, inner.length(), ONE)

    def item(place: Operand) -> Any:
        return inner.item(
            context.compute(Op.SUB, integer(inner.count() - 1) if inner.unrolled else last, place)
        )

    return replace(inner, range=None, item=item)


@lowers(map)
def _map(context: Translator, function: Any, *iterables: Any) -> Sequence:
    inner = _zip(context, *iterables)
    return replace(inner, item=lambda place: context.call(function, *inner.item(place)))


@lowers(itertools.product)
def _product(context: Translator, *iterables: Any, repeat: Any = 1) -> Sequence:
    if not isinstance(repeat, int) or not 0 <= repeat <= limits.NESTING:
        raise Refusal(f"`repeat` must be a constant from 0 to {limits.NESTING}", "Write nested loops.")
    # Python reads every item before the first round, which changes nothing for a range.
    parts = [one if isinstance(one, (Range, range)) else unpack(context, one) for one in iterables] * repeat
    sequences = [sequence_of(context, part) for part in parts]
    lengths = [sequence.length() for sequence in sequences]
    total = functools.reduce(functools.partial(context.compute, Op.MUL), [ONE, *lengths])

    def item(place: Operand) -> tuple[Any, ...]:
        found = []
        for sequence, length in zip(sequences[::-1], lengths[::-1], strict=True):
            found.append(sequence.item(context.compute(Op.FLOOR_MOD, place, length)))
            place = context.compute(Op.FLOOR_DIV, place, length)
        return tuple(found[::-1])

    if unrolled := any(sequence.unrolled for sequence in sequences):
        lengths = [integer(sequence.count()) for sequence in sequences]
    return Sequence(lambda: total, lambda: math.prod(one.count() for one in sequences), item, unrolled)


@lowers(np.ndindex)
def _ndindex(context: Translator, *shape: Any) -> Sequence:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(context, *(_range(context, extent) for extent in extents))


@lowers(_intrinsics.unroll)
def _unroll(context: Translator, iterable: Any) -> Sequence | Generator:
    items = items_of(context, iterable)
    if isinstance(items, Generator):
        return replace(items, source=replace(items.source, unrolled=True))
    return replace(items, unrolled=True)


@lowers(_intrinsics.independent)
def _independent(context: Translator, span: Any) -> Sequence:
    if not isinstance(items := items_of(context, span), Sequence) or items.range is None:
        raise Refusal(f"independent() takes a range, not {describe(span)}")
    return replace(items, independent=True)


def refuse_storing(value: Any) -> None:
    """Refuse to name an iterator, since a second use of it would find it spent in Python but not here."""
    if isinstance(value, (Sequence, Generator)):
        raise Refusal(
            f"a kernel cannot keep {value.noun} in a variable", "Use it in place, or make a tuple of it."
        )
