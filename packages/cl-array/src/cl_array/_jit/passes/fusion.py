"""Fusion: compute the elements of a temporary array where they are read, so that it needs no memory."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.costs import FUNCTION, cost, cost_of
from cl_array._jit.ir.expressions import (
    ONE,
    TRUE,
    ZERO,
    Buffer,
    Checked,
    Expr,
    Load,
    Reduce,
    Var,
    nodes,
    rewrite,
    substitute,
)
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.statements import (
    Assign,
    Bind,
    Body,
    If,
    Loop,
    Map,
    Origin,
    Statement,
    Store,
    While,
    bodies,
    expressions,
    jumps,
    walk,
    with_bodies,
    with_expressions,
)
from cl_array._jit.passes import dependence
from cl_array._jit.passes.context import descend, inside, with_facts
from cl_array._jit.passes.lowering import nest
from cl_array._jit.passes.pruning import can_fail

CPU_STORAGE, GPU_STORAGE = 14, 40
"""What it costs to write an element to a temporary array and read it again, in additions."""
_LARGEST = 400
_MOST_ARRAYS = 24
_FEW = 4


@dataclass
class _Later:
    """A statement that producers may be fused into."""

    statement: Statement
    facts: Facts
    given: Statement
    is_sealed: bool
    """Whether what it reads must stay in memory."""
    stored: int = 0
    """How many arrays as large as its own stay in memory only because it overwrites what they read."""


@dataclass
class Fusion:
    """The pass. `kept` are the buffers that must exist."""

    kept: set[Buffer]
    storage: int
    fused: dict[Origin, set[Origin]] = field(default_factory=dict)
    """For a line whose arrays are computed elsewhere, the lines that compute them."""

    def body(self, body: Body, facts: Facts) -> Body:
        """Fuse within a body, consumers first, so that a producer's reads are counted as they will be."""
        pairs, inner = (
            list(with_facts(body, facts)),
            functools.cache(functools.partial(descend, change=self.body)),
        )
        sealed: set[Statement] = set()
        while True:
            done: list[_Later] = []
            for statement, known in reversed(pairs):
                if not isinstance(statement, Map) or not self._absorb(statement, done):
                    done.insert(0, _Later(inner(statement, known), known, statement, statement in sealed))
            # As for `a += f(a)` where `f` has many shifted terms: keep their sum in memory, and not each one.
            crowded = {each.given for each in done if each.stored > 1}
            if sealed or not crowded:
                return [each.statement for each in done]
            sealed = crowded

    def _absorb(self, producer: Map, later: list[_Later]) -> bool:
        buffer = producer.buffer
        if not producer.fresh or producer.factors or buffer in self.kept:
            return False
        users = [each for each in later if buffer in each.statement.effects.buffers]
        if not users or any(each.is_sealed or buffer in each.statement.effects.writes for each in users):
            return False
        reads = [read for each in users for read in _reads(each.statement, buffer, frozenset())]
        if any(len(node.operands) != len(buffer.shape) for node, _ in reads):
            return False
        if not _pays(producer, reads, self.storage):
            return False

        is_dear = self.storage == CPU_STORAGE and cost([producer.value]) > _FEW
        if is_dear and any(_is_serial(each.statement) for each in users):
            return False  # A CPU would compute it in a serial loop, with no vectors.

        def before(user: _Later) -> Body:
            return [each.statement for each in itertools.takewhile(lambda each: each is not user, later)]

        if can_fail(producer) and not any(
            _reads_all(each.statement, each.facts, buffer) and not jumps(before(each)) for each in users
        ):
            return False  # An element that is never read must still fail.
        inputs, last = producer.value.buffers, users[-1]

        def overwrites(statement: Statement) -> bool:
            return any(may_alias(written, read) for written in statement.effects.writes for read in inputs)

        if any(map(overwrites, before(last))):
            return False
        changed = [made for each in users if (made := _inlined(each.statement, producer))]
        if len(changed) < len(users) or any(_is_too_large(each) for each in changed if isinstance(each, Map)):
            return False
        if overwrites(final := changed[-1]) and not _reads_first(final, last.facts):
            last.stored += (
                isinstance(final, Map) and len(users) == 1 and len(final.extents) == len(producer.extents)
            )
            return False
        for user, statement in zip(users, changed, strict=True):
            user.statement = statement
        self.fused.setdefault(producer.origin, set()).update(each.origin for each in changed)
        return True


def _is_serial(statement: Statement) -> bool:
    """Whether a statement stands for an array operation that goes through its elements in order."""
    while isinstance(statement, Loop) and statement.in_library and statement.independent:
        statement = statement.body[-1]
    return bool(getattr(statement, "ordered", False) or getattr(statement, "is_running", False))


def _reads(
    statement: Statement, buffer: Buffer, around: frozenset[Var | None]
) -> Iterator[tuple[Expr, bool]]:
    """Each load of a buffer, and whether loops repeat it for one element."""

    def visit(value: Expr, loops: frozenset[Var | None], seen: set[Expr]) -> Iterator[tuple[Expr, bool]]:
        if buffer not in value.buffers or value in seen:
            return
        seen.add(value)
        if type(value) is Load and value.head is buffer:
            plain = {v for index in value.operands if not index.buffers for v in index.variables}
            yield value, not loops <= plain or sum(v in loops for v in plain) > len(value.operands)
        if type(value) is Reduce:
            loops, seen = loops | set(value.head[1]), set()
        for operand in value.operands:
            yield from visit(operand, loops, seen)

    if isinstance(statement, Map):
        around |= set(statement.counters)
    seen: set[Expr] = set()
    for value in expressions(statement):
        yield from visit(value, around, seen)
    if isinstance(statement, Loop | While):
        around |= {getattr(statement, "counter", None)}
    for inner in (each for body in bodies(statement) for each in body if buffer in each.effects.reads):
        yield from _reads(inner, buffer, around)


def _reads_all(statement: Statement, facts: Facts, buffer: Buffer) -> bool:
    """Whether a statement certainly reads every element of a buffer."""
    if isinstance(statement, Map) and statement.condition is not TRUE:
        return False
    parts = list(nodes(expressions(statement)))
    loops = [(node.head[1], node.operands[1:]) for node in parts if type(node) is Reduce]
    loops += [(statement.counters, statement.extents)] if isinstance(statement, Map) else []
    extents: dict[Expr, Expr] = {ZERO: ONE}
    for counters, counts in loops:
        extents.update(zip(counters, counts, strict=True))
    return any(
        len({*node.operands} - {ZERO}) == len(node.operands) - node.operands.count(ZERO)
        and all(
            at in extents and facts.equal(extents[at], n)
            for at, n in zip(node.operands, buffer.shape, strict=True)
        )
        for node in parts
        if type(node) is Load and node.head is buffer
    )


def _pays(producer: Map, reads: list[tuple[Expr, bool]], storage: int) -> bool:
    value = producer.value
    parts = list(nodes([value]))
    is_repeated = any(repeats for _, repeats in reads)
    if any(type(node) is Reduce for node in parts):
        return len(reads) == 1 and not is_repeated
    price = cost([value])
    if is_repeated:
        loads = sum(type(node) is Load for node in parts)  # Beside a load, a GPU has time for some additions.
        return price <= 1 or (price <= _FEW and loads <= (storage == GPU_STORAGE))
    return price * (len(reads) - 1) <= storage and (len(reads) == 1 or max(map(cost_of, parts)) < FUNCTION)


def _checks(values: Iterable[Expr]) -> set[Expr]:
    return {node for node in nodes(list(values)) if type(node) is Checked}


def _values(statement: Statement) -> list[Expr]:
    return [value for each in walk([statement]) for value in expressions(each)]


def _inlined(statement: Statement, producer: Map) -> Statement | None:
    """A statement with the producer's value in place of its loads, or None if that loses a check.

    A value that does not depend on its position, as in `np.ones(n)[indices]`, drops the subscripts.
    """
    buffer = producer.buffer
    memo: dict[Expr, Expr] = {}

    def rule(node: Expr) -> Expr | None:
        if buffer not in node.buffers:
            return node
        if type(node) is not Load or node.head is not buffer:
            return None
        pairs = zip(producer.indices, node.operands, strict=True)
        return substitute(
            producer.value, {own: rewrite(at, rule, memo) for own, at in pairs if type(own) is Var}
        )

    def change(each: Statement) -> Statement:
        if buffer not in each.effects.reads:
            return each
        each = with_expressions(each, lambda value: rewrite(value, rule, memo))
        return with_bodies(each, lambda body: list(map(change, body)))

    made = change(statement)
    wanted = [rewrite(each, rule, memo) for each in _checks(_values(statement))]
    return made if _checks([*wanted, *memo.values()]) <= _checks(_values(made)) else None


def _is_too_large(statement: Map) -> bool:
    return len(statement.effects.reads) > _MOST_ARRAYS or sum(1 for _ in nodes([statement.value])) > _LARGEST


def _reads_first(statement: Statement, facts: Facts) -> bool:
    """Whether a statement gives the same result as if it read all its operands before it wrote."""
    if not isinstance(statement, Map) or statement.ordered:
        return isinstance(statement, Assign | Store)
    origin = statement.origin
    store = Store(origin, statement.buffer, statement.indices, statement.value)
    body = nest(origin, statement.counters, statement.extents, [If(origin, statement.condition, [store], [])])
    while isinstance(loop := body[0], Loop):
        if dependence.conflict(loop, facts, reads_only=True):
            return False
        body, facts = loop.body, inside(loop, facts)
    return True


def needed_whole(body: Body) -> set[Buffer]:
    """The buffers that a handle or a library is given."""
    found = set()
    for statement in walk(body):
        views = statement.views if isinstance(statement, Bind) else getattr(statement, "factors", None) or ()
        found |= {view.buffer for view in views}
    return found
