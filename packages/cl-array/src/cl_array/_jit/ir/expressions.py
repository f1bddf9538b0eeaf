"""Scalar expressions. Equal expressions are one object, so identity compares them.

Sums and products of Python ints are kept as polynomials, which is what proofs about subscripts work on.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from cl_array._jit.ir.kinds import BOOL, INT, DType, Kind, integer_range, kind_of

WIDE = 1 << 63
"""The magnitude of an integer about which nothing is known."""
SMALL = 1 << 31
"""Extents, and the integer arguments that are not treated as wide, are below this."""

_REMEMBERED = 4096
"""Results of each operation on polynomials. Proofs repeat the same few many times."""

next_serial = itertools.count().__next__
_NOTHING: frozenset[Any] = frozenset()

Terms: TypeAlias = dict[tuple["Expr", ...], int]
"""A polynomial: the coefficient of each product of atoms."""


class Expr:
    """A node. The operators are those of Python ints, and assume that nothing overflows."""

    __slots__ = ("__weakref__", "buffers", "head", "kind", "operands", "serial", "variables")

    def __init__(self, head: Any, kind: Kind, operands: tuple[Expr, ...]) -> None:
        self.head = head
        self.kind = kind
        self.operands = operands
        self.serial = next_serial()
        self.variables: frozenset[Var] = _NOTHING.union(*[each.variables for each in operands])
        self.buffers: frozenset[Buffer] = _NOTHING.union(*[each.buffers for each in operands])

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        """The same operation on other operands."""
        return _node(type(self), self.head, self.kind, tuple(operands))

    def __add__(self, other: Expr | int) -> Expr:
        return _sum(self, other, 1)

    def __mul__(self, other: Expr | int) -> Expr:
        return _product(self, other)

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr | int) -> Expr:
        return _sum(self, other, -1)

    def __rsub__(self, other: int) -> Expr:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__


class Var(Expr):
    """A variable. It is assigned once, or else on each edge into the place where paths join."""

    __slots__ = ("is_extent", "limit", "sample")

    def __init__(
        self, kind: Kind, name: str = "", limit: int = WIDE, is_extent: bool = False, sample: Any = None
    ) -> None:
        super().__init__(name, kind, ())
        self.variables = frozenset((self,))
        self.limit = limit
        """A bound on the magnitude of an integer."""
        self.is_extent = is_extent
        """Whether it is never negative."""
        self.sample = sample
        """For an input of the region, its value in the call that is being compiled."""


class Const(Expr):
    """The number `head`."""

    __slots__ = ()


class Poly(Expr):
    """A polynomial of Python ints. `head` has each term's coefficient and its number of operands."""

    __slots__ = ()

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        remaining = iter(operands)
        return total(
            product(itertools.islice(remaining, degree)) * coefficient for coefficient, degree in self.head
        )


class Call(Expr):
    """The pure function `head`. Its meaning is the same in CPython and in a kernel."""

    __slots__ = ()

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        return call(self.head, self.kind, *operands)


class Load(Expr):
    """An element of the buffer `head`. The indices are in bounds and never negative."""

    __slots__ = ()

    def __init__(self, head: Buffer, kind: Kind, operands: tuple[Expr, ...]) -> None:
        super().__init__(head, kind, operands)
        self.buffers |= {head}


class Reduce(Expr):
    """A reduction, in any order. `head` is the operation and the counters; operands are value and extents."""

    __slots__ = ()

    def __init__(self, head: tuple[Any, tuple[Var, ...]], kind: Kind, operands: tuple[Expr, ...]) -> None:
        super().__init__(head, kind, operands)
        self.variables -= frozenset(head[1])


class Checked(Expr):
    """The first operand if the second is true. Otherwise `head` raises, given the other operands."""

    __slots__ = ()


class Buffer:
    """An array in memory: an input, an allocation, or a handle that is bound to others as the region runs."""

    def __init__(self, dtype: DType, shape: tuple[Expr, ...], name: str = "", dense: bool = True) -> None:
        self.dtype = dtype
        self.shape = shape
        self.name = name
        self.dense = dense
        """Whether the elements lie side by side in C order."""
        self.serial = next_serial()
        self.is_input = False
        self.overlaps: set[Buffer] = set()
        """For an input, the other inputs with which it shares memory."""
        self.sources: dict[int, Buffer] | None = None
        """For a handle, what each edge of its join binds it to."""
        self.join: object = None

    def flat(self, indices: Sequence[Expr]) -> Expr:
        """The place of an element of a dense buffer. A single index already is one, whatever the rank."""
        if len(indices) == 1:
            return indices[0]
        place = ZERO
        for extent, index in zip(self.shape, indices, strict=True):
            place = place * extent + index
        return place


_Node = TypeVar("_Node", bound=Expr)
_nodes: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
_serial = operator.attrgetter("serial")


def _node(cls: type[_Node], head: Any, kind: Kind, operands: tuple[Expr, ...]) -> _Node:
    key = cls, repr(head) if cls is Const and kind != INT else head, kind, operands  # 0.0 is not -0.0.
    found: _Node | None = _nodes.get(key)
    if found is None:
        found = _nodes[key] = cls(head, kind, operands)
    return found


def const(value: Any) -> Const:
    """A Python or NumPy number."""
    kind = kind_of(value)
    assert kind is not None
    return _node(Const, value, kind, ())


ZERO: Expr = const(0)
ONE: Expr = const(1)
TRUE: Expr = const(True)
FALSE: Expr = const(False)


def counter(name: str = "", limit: int = SMALL) -> Var:
    """A new variable for a position along an axis."""
    return Var(INT, name, limit, is_extent=True)


@functools.lru_cache(_REMEMBERED)
def terms(value: Expr | int) -> Terms:
    """An integer as a polynomial, which callers must not change."""
    if isinstance(value, int):
        return {(): value}
    if type(value) is Const:
        return {(): value.head} if value.head else {}
    if type(value) is not Poly:
        return {(value,): 1}
    remaining = iter(value.operands)
    return {tuple(itertools.islice(remaining, degree)): coefficient for coefficient, degree in value.head}


def polynomial(given: Terms) -> Expr:
    """The expression with some terms. The constant comes last."""
    kept = sorted(
        (term for term in given.items() if term[1]),
        key=lambda term: (not term[0], [atom.serial for atom in term[0]]),
    )
    if not kept or not kept[0][0]:
        return const(kept[0][1] if kept else 0)
    if len(kept) == 1 and len(kept[0][0]) == 1 and kept[0][1] == 1:
        return kept[0][0][0]
    head = tuple((coefficient, len(monomial)) for monomial, coefficient in kept)
    return _node(Poly, head, INT, tuple(atom for monomial, _ in kept for atom in monomial))


@functools.lru_cache(_REMEMBERED)
def _sum(left: Expr, right: Expr | int, sign: int) -> Expr:
    found = dict(terms(left))
    for monomial, coefficient in terms(right).items():
        found[monomial] = found.get(monomial, 0) + sign * coefficient
    return polynomial(found)


@functools.lru_cache(_REMEMBERED)
def _product(left: Expr, right: Expr | int) -> Expr:
    found: Terms = {}
    for (first, one), (second, two) in itertools.product(terms(left).items(), terms(right).items()):
        monomial = tuple(sorted(first + second, key=_serial)) if first and second else first + second
        found[monomial] = found.get(monomial, 0) + one * two
    return polynomial(found)


def total(parts: Iterable[Expr]) -> Expr:
    """The sum of integers."""
    found: Terms = {}
    for part in parts:
        for monomial, coefficient in terms(part).items():
            found[monomial] = found.get(monomial, 0) + coefficient
    return polynomial(found)


def product(parts: Iterable[Expr]) -> Expr:
    """The product of integers."""
    return math.prod(parts, start=ONE)


@functools.lru_cache(_REMEMBERED)
def split(value: Expr, atom: Expr) -> tuple[Expr, Expr]:
    """`factor` and `rest` such that the value is `factor * atom + rest`."""
    factor: Terms = {}
    rest: Terms = {}
    for monomial, coefficient in terms(value).items():
        if atom in monomial:
            place = monomial.index(atom)
            factor[monomial[:place] + monomial[place + 1 :]] = coefficient
        else:
            rest[monomial] = coefficient
    return polynomial(factor), polynomial(rest)


def select(condition: Any, chosen: Any, other: Any) -> Any:
    """One of two values of one kind, both of which are evaluated."""
    return chosen if condition else other


def wrap(index: int, extent: int) -> int:
    """An index that is known to be in bounds, counted from the start."""
    return index + extent if index < 0 else index


def within(value: int, limit: int) -> int:
    """An integer whose magnitude is known to be at most a limit."""
    return value


def cast(value: Any) -> Any:
    """As a head: convert to the node's kind, as `astype` does."""
    raise NotImplementedError


def retag(value: Any) -> Any:
    """As a head: convert an integer to the node's kind, which is known to hold it."""
    raise NotImplementedError


EXACT = {
    operator.add: lambda left, right: left + right,
    operator.sub: lambda left, right: left - right,
    operator.mul: lambda left, right: left * right,
}
"""Heads for arithmetic on Python ints that may overflow 64 bits, and is checked for that."""
COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_FOLDED = frozenset({operator.floordiv, operator.mod, min, max, wrap, operator.not_, *COMPARISONS})


def call(function: Any, kind: Kind, *operands: Expr) -> Expr:
    """Apply a pure function whose result has the given kind."""
    first = operands[0]
    if function is select and (type(first) is Const or operands[1] is operands[2]):
        return operands[2 if type(first) is Const and not first.head else 1]
    if function is cast or function is retag:
        if type(first) is Call and first.head is retag and kind.family in ("i", first.kind.family):
            return call(function, kind, first.operands[0])
        if first.kind == kind:
            return first
        if type(first) is Const and (function is retag or kind.family != "i"):
            with np.errstate(all="ignore"):
                return const(kind.type(first.head))
    elif kind == BOOL and function in (operator.and_, operator.or_):
        neutral = TRUE if function is operator.and_ else FALSE
        for one, other in (operands, operands[::-1]):
            if type(one) is Const:
                return other if one is neutral else one
    elif function is operator.floordiv and kind == INT and type(divisor := operands[1]) is Const:
        parts = terms(first)
        if divisor.head and not any(parts[monomial] % divisor.head for monomial in parts if monomial):
            return polynomial({monomial: each // divisor.head for monomial, each in parts.items()})
    if function in _FOLDED and all(type(each) is Const and each.kind in (INT, BOOL) for each in operands):
        values = [each.head for each in operands]
        if function not in (operator.floordiv, operator.mod) or values[1]:
            return const(function(*values))
    return _node(Call, function, kind, operands)


def converted(value: Expr, kind: Kind) -> Expr:
    """A number in another kind that holds it."""
    return call(retag if kind.family in "bi" else cast, kind, value)


def bare(value: Expr) -> Expr:
    """A value without the conversions that cannot change it."""
    while type(value) is Call and (
        value.head is retag or (value.head is cast and value.kind.dtype == value.operands[0].kind.dtype)
    ):
        value = value.operands[0]
    return value


def load(buffer: Buffer, indices: Sequence[Expr]) -> Expr:
    """Read an element."""
    return _node(Load, buffer, Kind(buffer.dtype), tuple(indices))


def reduction(function: Any, counters: Sequence[Var], extents: Sequence[Expr], value: Expr) -> Expr:
    """Combine a value over all positions of some counters."""
    return _node(Reduce, (function, tuple(counters)), value.kind, (value, *extents)) if counters else value


def checked(value: Expr, condition: Expr, failure: Callable[..., object], *shown: Expr) -> Expr:
    """A value that is only valid under a condition."""
    return value if condition is TRUE else _node(Checked, failure, value.kind, (value, condition, *shown))


def compare(function: Any, left: Expr | int, right: Expr | int) -> Expr:
    """Compare Python ints."""
    one, other = (const(each) if isinstance(each, int) else each for each in (left, right))
    if type(difference := one - other) is Const:
        return const(function(difference.head, 0))
    return call(function, BOOL, one, other)


def both(*conditions: Expr) -> Expr:
    """The conjunction of Python bools."""
    result = TRUE
    for condition in conditions:
        result = call(operator.and_, BOOL, result, condition)
    return result


def either(*conditions: Expr) -> Expr:
    """The disjunction of Python bools."""
    result = FALSE
    for condition in conditions:
        result = call(operator.or_, BOOL, result, condition)
    return result


def negated(condition: Expr) -> Expr:
    """The opposite of a Python bool."""
    if type(condition) is Call and condition.head is operator.not_ and condition.operands[0].kind == BOOL:
        return condition.operands[0]
    return call(operator.not_, BOOL, condition)


def quotient(dividend: Expr, divisor: Expr | int) -> Expr:
    """Floor division by an integer that is not zero."""
    return call(operator.floordiv, INT, dividend, const(divisor) if isinstance(divisor, int) else divisor)


def magnitude(value: Expr) -> int:
    """A bound on the absolute value of an integer."""
    if type(value) is Const:
        return abs(int(value.head))
    if type(value) is Poly:
        parts = terms(value).items()
        return sum(abs(coefficient) * math.prod(map(magnitude, monomial)) for monomial, coefficient in parts)
    widest = max(map(abs, integer_range(value.kind.dtype)))
    if type(value) is Var:
        return min(value.limit, widest) if value.kind.family == "i" else widest
    function, operands = value.head, value.operands
    if type(value) is Checked or (function in (cast, retag) and operands[0].kind.family in "ib"):
        is_kept = function is not cast or magnitude(operands[0]) < widest / 2 or value.kind.weak
        is_kept &= value.kind.dtype.kind != "u" or function is not cast
        return min(magnitude(operands[0]), widest) if is_kept else widest
    if type(value) is Call and value.kind == INT:
        if function is operator.floordiv and type(operands[1]) is Const and operands[1].head:
            return -(-magnitude(operands[0]) // magnitude(operands[1]))
        if function in (operator.floordiv, operator.rshift, abs):
            return magnitude(operands[0])
        if function in (operator.mod, wrap, within):
            return magnitude(operands[1])
        if (function, operands[0].head) in ((min, max), (max, min)):  # A clamp lies between its two ends.
            return max(magnitude(operands[1]), min(map(magnitude, operands[0].operands)))
        if function in (min, max, select):
            return max(map(magnitude, operands[-2:]))
        if function is operator.and_ and (masks := [e.head for e in operands if type(e) is Const]):
            return int(masks[0]) if masks[0] >= 0 else widest
    return widest


def rewrite(value: Expr, rule: Callable[[Expr], Expr | None], memo: dict[Expr, Expr] | None = None) -> Expr:
    """Replace each outermost node for which the rule gives something."""
    memo = {} if memo is None else memo
    found = memo.get(value)
    if found is None:
        found = rule(value)
        if found is None:
            operands = tuple([rewrite(each, rule, memo) for each in value.operands])
            found = value if operands == value.operands else value.rebuilt(operands)
        memo[value] = found
    return found


def substitute(value: Expr, mapping: Mapping[Var, Expr]) -> Expr:
    """Replace variables."""

    def rule(node: Expr) -> Expr | None:
        if type(node) is Var:
            return mapping.get(node, node)
        return node if node.variables.isdisjoint(mapping) else None

    return rewrite(value, rule)


def nodes(values: Iterable[Expr]) -> Iterator[Expr]:
    """Each distinct node of some expressions, after its operands."""
    found: dict[Expr, None] = {}

    def visit(node: Expr) -> None:
        for each in node.operands:
            if each not in found:
                visit(each)
        found[node] = None

    for value in values:
        if value not in found:
            visit(value)
    return iter(found)


def is_fixed(value: Expr) -> bool:
    """Whether the host can compute a value from the region's inputs alone."""
    return not value.buffers and all(each.sample is not None for each in value.variables)


def evaluate(value: Expr, known: Callable[[Expr], Any]) -> Any:
    """Compute a value in Python. `known` gives those of variables and of whatever reads memory."""
    if type(value) is Const:
        return value.head
    if type(value) is Poly:
        return sum(
            coefficient * math.prod([evaluate(atom, known) for atom in monomial])
            for monomial, coefficient in terms(value).items()
        )
    if type(value) is Call:
        function = value.kind.type if value.head is cast or value.head is retag else value.head
        return function(*[evaluate(each, known) for each in value.operands])
    return known(value)


def sampled(value: Expr) -> Any:
    """What a fixed value is in the call that is being compiled, or None if computing it fails."""
    try:
        with np.errstate(all="ignore"):
            return evaluate(value, operator.attrgetter("sample"))
    except (ArithmeticError, ValueError):
        return None
