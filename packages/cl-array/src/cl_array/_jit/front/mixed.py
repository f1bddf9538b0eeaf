"""Numbers whose type only the run decides, such as a sum that starts from `0` and may add no float.

Such a number is one value of a kind that suits all its types, and a tag that says which type it has. Most
operations give the same for each type and never read the tag, so pruning removes it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cl_array._jit.front import numbers
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Lead, Mismatch, Mixed, Number, Value, like
from cl_array._jit.ir.expressions import (
    Call,
    Const,
    Expr,
    bare,
    call,
    cast,
    compare,
    const,
    converted,
    either,
    magnitude,
    retag,
    select,
    within,
)
from cl_array._jit.ir.kinds import BOOL, COMPLEX, FLOAT, INT, INT64, NUMBER_DTYPES, Kind, integer_range

_FAMILIES = "bifc"
_NUMPYS = sorted(
    map(Kind, NUMBER_DTYPES), key=lambda k: (_FAMILIES.index(k.family), k.dtype.itemsize, str(k))
)
KINDS = (BOOL, INT, FLOAT, COMPLEX, *_NUMPYS)
"""A tag is a place in this. Promotion moves towards its end, so a loop accumulates most tags with `max`."""


def kinds_of(*values: Number) -> tuple[Kind, ...]:
    """The kinds that any of some numbers may have."""
    found = {kind for each in values for kind in (each.kinds if isinstance(each, Mixed) else (each.kind,))}
    return tuple(sorted(found, key=KINDS.index))


def code(kind: Kind) -> Expr:
    """The tag of a kind."""
    return const(KINDS.index(kind))


def tag_of(value: Number) -> Expr:
    """Which kind a number has."""
    return value.tag if isinstance(value, Mixed) else code(value.kind)


def common_of(value: Number) -> Expr:
    """A number, whatever its type."""
    return value.common if isinstance(value, Mixed) else value


def has(value: Number, *kinds: Kind) -> Expr:
    """Whether a number has one of some kinds."""
    return either(*[compare(operator.eq, tag_of(value), code(kind)) for kind in kinds])


def parts(value: Number) -> tuple[Expr, ...]:
    """What the host needs to make a number."""
    return (value.tag, value.common, *value.apart.values()) if isinstance(value, Mixed) else (value,)


def maker(value: Mixed) -> Callable[..., Any]:
    """The function that makes a number from the values of its `parts`."""
    kinds = list(value.apart)

    def make(tag: int, common: Any, *apart: Any) -> Any:
        kind = KINDS[tag]
        found = apart[kinds.index(kind)] if kind in kinds else common
        return kind.type(found if kind.family == "c" else found.real)

    return make


def _lowered(common: Expr, family: str, limit: int) -> Expr:
    """A number that is known to be of some family, as one of no higher family."""
    if common.kind.family == "c" != family:
        common = numbers.part(common, is_real=True)
    if family != "i":
        return common
    # Unlike a bare conversion, which the host could fail at, `within` is never computed ahead of its branch.
    integer = call(cast if common.kind.family == "f" else retag, INT, common)
    return call(within, INT, integer, const(limit)) if limit < magnitude(integer) else integer


def _limit(value: Mixed, kind: Kind) -> int:
    size = value.limit if kind == INT or kind.family in "fc" else -integer_range(kind.dtype)[0]
    size = integer_range(kind.dtype)[1] if kind.dtype.kind in "bu" else size
    return min(size, 1 << 53) if value.common.kind.family in "fc" else size


def case(value: Number, kind: Kind) -> Expr:
    """A number, where it is known to have some kind."""
    if isinstance(value, Expr):
        return value
    if kind in value.apart:
        return value.apart[kind]
    found = _lowered(value.common, kind.family, _limit(value, kind))
    return call(retag if kind.family == "i" else cast, kind, found)


def case_or_zero(value: Number, kind: Kind) -> Expr:
    """The same, where it may have another kind."""
    if isinstance(value, Mixed) and kind not in value.apart:
        common = value.common
        value = replace(value, common=call(select, common.kind, has(value, kind), common, zero(common.kind)))
    return case(value, kind)


def zero(kind: Kind) -> Expr:
    """What stands where no value is read."""
    return const(kind.type(0))


def narrowed(value: Mixed, kinds: Collection[Kind]) -> Number:
    """A number that is known to have one of fewer kinds."""
    kept = tuple(kind for kind in value.kinds if kind in kinds)
    apart = {kind: each for kind, each in value.apart.items() if kind in kept}
    return replace(value, kinds=kept, apart=apart) if len(kept) > 1 else case(value, kept[0])


def _converted(value: Expr, kind: Kind) -> Expr:
    is_held = kind.weak or (kind == INT64 and value.kind.family in "bi" and value.kind.dtype != np.uint64)
    return converted(value, kind) if is_held else numbers.as_type(value, kind.dtype)


def as_kind(value: Number, kind: Kind) -> Expr:
    """A number converted to a kind, from whichever it has."""
    if isinstance(value, Expr):
        return _converted(value, kind)
    family = max((each.family for each in value.kinds), key=_FAMILIES.index)
    limit = max(_limit(value, each) for each in value.kinds)
    found = _converted(_lowered(value.common, family, limit), kind)
    if kind != value.common.kind:
        for own, exact in value.apart.items():
            found = call(select, kind, has(value, own), _converted(exact, kind), found)
    return found


def _digits(t: Tracer, kind: Kind) -> int:
    weak = t.options.default_float or kind.dtype
    return int(np.finfo(t.limited(weak if kind.weak else kind.dtype)).nmant) + 1


def holds(t: Tracer, holder: Kind, value: Number, kind: Kind) -> bool:
    """Whether converting a number of some kind to another, of no lower family, loses nothing."""
    exact = case(value, kind)
    if holder.family in "bi" or kind.family == "b":
        return True
    if kind.family == "i":
        return magnitude(exact) <= 1 << _digits(t, holder)
    if type(exact) is Const:
        return bool(
            exact.head != exact.head
            or complex(numbers.on_host(holder.type, exact.head)) == complex(exact.head)
        )
    source = value.common.kind if isinstance(value, Mixed) and kind not in value.apart else kind
    return min(_digits(t, kind), _digits(t, source)) <= _digits(t, holder)


def common_kind(kinds: Sequence[Kind]) -> Kind:
    """The kind that arithmetic would promote some others to, but of 64 bits if they are integers."""
    family = max((kind.family for kind in kinds), key=_FAMILIES.index)
    strong = [kind.dtype for kind in kinds if not kind.weak]
    if family == "i" and np.dtype(np.uint64) in strong:
        raise Mismatch("it holds integers of different types")
    if family in "bi":
        return BOOL if family == "b" else INT64 if INT64 in kinds else INT
    return Kind(np.result_type(*strong, *[kind.type() for kind in kinds if kind.weak]), not strong)


def cases(values: Iterable[Number], kind: Kind) -> list[Expr]:
    """Those of some numbers that may have a kind, as if they had it."""
    return [case(each, kind) for each in values if kind in kinds_of(each)]


class Form(NamedTuple):
    """The fields of a `Mixed` that can be any of some numbers, but for their values."""

    kinds: tuple[Kind, ...]
    common: Kind
    apart: tuple[Kind, ...]
    limit: int


def form_of(t: Tracer, values: Sequence[Number], limit: int = 0) -> Form:
    """The form for some numbers, and for Python ints up to some size."""
    kinds = kinds_of(*values)
    common, limit = common_kind(kinds), max([limit, *map(magnitude, cases(values, INT))])
    values = [*values, const(limit)] if INT in kinds else values
    apart = [k for k in kinds if not all(holds(t, common, each, k) for each in values if k in kinds_of(each))]
    return Form(kinds, common, tuple(apart), limit)


def continued(value: Number, kinds: Sequence[Kind], earlier: Expr | None) -> Expr:
    """The tag of a number of one of some kinds. Where it can, it accumulates an earlier one of those."""
    tag = tag_of(value)
    return call(max, INT, earlier, tag) if earlier is not None and tag is code(kinds[-1]) else tag


def choose(t: Tracer, condition: Expr, chosen: Number, other: Number) -> Number:
    """One of two numbers, both of which are evaluated."""
    if type(condition) is Const or chosen is other:
        return other if type(condition) is Const and not condition.head else chosen
    sides = chosen, other
    if len(kinds := kinds_of(*sides)) == 1:
        return _select(condition, *map(common_of, sides))
    form = form_of(t, sides)
    earlier = next((each.tag for each in sides if isinstance(each, Mixed)), None)
    apart = {}
    for kind in form.apart:
        found = [case_or_zero(each, kind) for each in sides if kind in kinds_of(each)]
        apart[kind] = _select(condition, found[0], found[-1])
    return Mixed(
        kinds,
        _select(condition, *[continued(each, kinds, earlier) for each in sides]),
        _select(condition, *[as_kind(each, form.common) for each in sides]),
        apart,
        form.limit,
        None if apart else _lead(condition, chosen, other, form.common),
    )


def _select(condition: Expr, chosen: Expr, other: Expr) -> Expr:
    if chosen.kind == BOOL and type(other) is Const and not other.head:
        return call(operator.and_, BOOL, condition, chosen)
    if chosen.kind == BOOL and type(chosen) is Const and chosen.head:
        return call(operator.or_, BOOL, condition, other)
    return call(select, chosen.kind, condition, chosen, other)


def _lead(condition: Expr, chosen: Number, other: Number, common: Kind) -> Lead | None:
    """For `chosen if chosen > other else other` and the like, where the running extreme began."""
    test = bare(condition)
    if not isinstance(chosen, Expr) or type(test) is not Call or test.head not in (operator.gt, operator.lt):
        return None
    sides, pair = tuple(map(bare, test.operands)), (bare(chosen), bare(common_of(other)))
    if sides not in (pair, pair[::-1]) or (common.family != "i" and chosen.kind.dtype != common.dtype):
        return None
    beats = operator.gt if (test.head is operator.gt) == (sides == pair) else operator.lt
    return _further(Lead(beats, chosen.kind, other))


def _further(lead: Lead) -> Lead:
    earlier = getattr(lead.start, "lead", None)
    return earlier if earlier is not None and earlier[:2] == lead[:2] else lead


def shared_lead(values: Sequence[Value], start: Value) -> Lead | None:
    """How some numbers have all moved from another, if they have."""
    moved = {each.lead if isinstance(each, Mixed) else None for each in values if each is not start}
    lead = moved.pop() if len(moved) == 1 else None
    return lead if lead is not None and _further(lead._replace(start=start)) == lead else None


def after_lead(value: Mixed, lead: Lead, start: Number) -> Mixed:
    """A running extreme after its loop. Its value tells its type, so the loop need keep no tag."""
    has_moved = call(lead.beats, BOOL, value.common, as_kind(start, value.common.kind))
    tag = call(select, INT, has_moved, code(lead.kind), tag_of(start))
    return replace(value, tag=tag, lead=_further(lead._replace(start=start)))


def replaced(value: Value, change: Callable[[Mixed], Value]) -> Value:
    """Change the mixed numbers in a value, in its items or in a slice's ends."""
    if isinstance(value, Mixed):
        return change(value)
    if not isinstance(value, tuple | slice):
        return value
    old = value if isinstance(value, tuple) else (value.start, value.stop, value.step)
    new = [replaced(each, change) for each in old]
    if all(map(operator.is_, new, old)):
        return value
    return like(value, new) if isinstance(value, tuple) else slice(*new)
