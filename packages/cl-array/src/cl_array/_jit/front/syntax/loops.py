"""`for` and `while`. A body is traced again until the types of its variables reach a fixed point."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from cl_array._jit.front import joins, mixed
from cl_array._jit.front.library.iteration import as_range, as_stream
from cl_array._jit.front.syntax import calls, exits, liveness
from cl_array._jit.front.syntax.branches import branch
from cl_array._jit.front.syntax.expressions import condition
from cl_array._jit.front.syntax.scopes import Edge, Interpreter
from cl_array._jit.front.tracer import COSTLY
from cl_array._jit.front.values import (
    UNBOUND,
    Items,
    MaybeBound,
    Mismatch,
    Mixed,
    Number,
    PathEnded,
    Range,
    TooLarge,
    Unsupported,
    Value,
)
from cl_array._jit.ir.expressions import ONE, ZERO, Const, Expr, Var, const, is_fixed, magnitude, sampled
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import Assign, Body, Break, Continue, If, Loop, While, jumps, walk

_ATTEMPTS = 8
_HOPEFUL_ATTEMPTS = 3
_UNROLLED, _SHORT = 16, 4


def jump(t: Interpreter, leaves: bool) -> None:
    """`break` or `continue`."""
    if not t.scope.loops:
        raise Unsupported("it jumps in a loop that is not compiled")
    t.scope.loops[-1].append(Edge(t.body, t.scope.variables, t.facts, leaves))
    t.emit((Break if leaves else Continue)(t.origin))
    raise PathEnded


def _settle(
    t: Interpreter,
    node: ast.For | ast.While,
    enter: Callable[[], Expr],
    runs_once: Callable[[], bool],
    may_peel: bool,
    rounds: Expr | None = None,
) -> tuple[Body, tuple[Any, ...]]:
    """Trace a loop's body after `enter`, and give it with what it carries. Variables are as at its end.

    If the number of `rounds` is given, `enter` says how many have gone by.
    """
    scope, origin, before = t.scope, t.origin, t.scope.variables
    live = scope.liveness.at_top[node] | scope.liveness.after[node]
    changed = liveness.assigned([node.target, *node.body] if isinstance(node, ast.For) else [node])
    names = [name for name in changed if name in live]
    needed = names, [name for name in names if name in scope.liveness.after[node]]
    seen = {name: [t.held(scope, before, name)] for name in names}
    for attempt in range(_ATTEMPTS):
        t.spend(2 * COSTLY)
        join = joins.Join(t, in_loop=True, hopeful=attempt < _HOPEFUL_ATTEMPTS, rounds=rounds)
        top = {name: join.merge(values, name) for name, values in seen.items()}
        if may_peel and any(_is_newly_mixed(top[name], seen[name][0]) for name in names) and runs_once():
            raise Mismatch("a variable starts as a Python int, and becomes one of NumPy's narrow integers")
        body: Body = []
        edges: list[Edge] = []
        done = ZERO
        scope.variables = {**before, **top}
        scope.loops.append(edges)
        try:
            with t.into(body, t.facts), t.repeatedly():
                t.available = {key: entry for key, entry in t.available.items() if not entry[1]}
                done = enter()
                scope.variables = {name: join.after(each, done) for name, each in scope.variables.items()}
                t.run(node.body)
                jump(t, leaves=False)
        except PathEnded:
            pass
        finally:
            scope.loops.pop()
        t.origin = origin
        unfit = [
            (name, edge.variables[name])
            for edge in edges
            for name in needed[edge.leaves]
            if not join.fits(join.after(top[name], done + 1), edge.variables[name], edge.facts)
        ]
        for edge in edges:
            pairs = [(top[name], edge.variables[name]) for name in needed[edge.leaves]]
            if not unfit and not join.keeps_extents_equal(pairs):
                unfit = [(name, edge.variables[name]) for name in needed[edge.leaves]]
        if not unfit:
            break
        for name, value in unfit:
            seen[name].append(value)
    else:
        raise Mismatch(f"the type of `{unfit[0][0]}` keeps changing")
    t.body += join.transfer([(top[name], seen[name][0]) for name in names])
    for edge in edges:
        edge.body[-1:-1] = join.transfer([(top[name], edge.variables[name]) for name in needed[edge.leaves]])
    if body and isinstance(body[-1], Continue):
        body.pop()
    top = {name: join.after(value, rounds or ZERO) for name, value in top.items()}
    scope.variables = {**before, **dict.fromkeys(changed), **top}
    ends = [edge for edge in edges if edge.leaves or isinstance(node, ast.For)]
    for name in needed[True]:
        value = top[name]
        is_set = not any(
            e.variables[name] is UNBOUND or isinstance(e.variables[name], MaybeBound) for e in ends
        )
        if isinstance(value, MaybeBound) and is_set and runs_once():
            scope.variables[name] = value.value
        finals = [edge.variables[name] for edge in ends]
        if (
            isinstance(node, ast.While)
            and finals
            and all(e is finals[0] and type(e) is Const for e in finals)
        ):
            scope.variables[name] = finals[0]  # As when only a `return` ends a `while True`.
        elif isinstance(after := scope.variables[name], Mixed):
            carried = [edge.variables[name] for edge in edges]
            scope.variables[name] = _mixed_after(after, seen[name][0], carried, finals, runs_once)
    return body, tuple(join.made)


def _mixed_after(
    top: Mixed, first: Value, carried: list[Value], finals: list[Value], runs_once: Callable[[], bool]
) -> Number:
    """A number after its loop, from its value before that, on each edge, and on those that may end it."""
    if finals and all(isinstance(each, Number) for each in finals):
        kinds = mixed.kinds_of(*finals)
        if kinds != top.kinds and runs_once():
            return mixed.narrowed(top, kinds)
    lead = mixed.shared_lead(carried, top) if isinstance(first, Number) else None
    return top if lead is None else mixed.after_lead(top, lead, first)


def _is_newly_mixed(joined: Value, first: Value) -> bool:
    kinds = joined.kinds if isinstance(joined, Mixed) and getattr(first, "kind", None) == INT else ()
    return any(kind.family == "i" and kind.dtype != INT.dtype for kind in kinds)


def run_while(t: Interpreter, node: ast.While) -> None:
    """Trace a `while` statement."""

    def enter() -> Expr:
        branch(t, condition(t, node.test), lambda: None, lambda: jump(t, leaves=True))
        return ZERO

    origin, in_library = t.origin, calls.is_recipe(t.scope.function.object)
    body, carried = _settle(t, node, enter, lambda: True, False)
    t.emit(While(origin, body, carried, ends=in_library or _counts_up(body, carried)))


def _counts_up(body: Body, carried: tuple[Any, ...]) -> bool:
    """Whether a `while` loop, like a `for` loop, only goes on while a rising int is below a fixed bound."""
    every = list(walk(body))
    changing = {each.variable for each in every if isinstance(each, Assign)}
    first = next((each for each in body if not isinstance(each, Assign)), None)
    if (
        not isinstance(first, If)
        or first.then
        or not first.otherwise
        or not isinstance(first.otherwise[-1], Break)
    ):
        return False
    tests = [first.condition]
    for test in tests:
        tests += test.operands if test.head is operator.and_ else ()
        if test.head in (operator.lt, operator.le) and all(each.kind == INT for each in test.operands):
            gap = test.operands[0] - test.operands[1]
            if (
                len(moving := gap.variables & changing) == 1
                and not gap.buffers
                and not moving.isdisjoint(carried)
            ):
                (counter,) = moving
                steps = [e.value - counter for e in body if isinstance(e, Assign) and e.variable is counter]
                is_rising = len(steps) == 1 and type(steps[0]) is Const and steps[0].head > 0
                if is_rising and counter not in (gap - counter).variables and Continue not in jumps(body):
                    return True
    return False


def run_for(t: Interpreter, node: ast.For) -> None:
    """Trace a `for` statement: as a loop, or else with its first iteration or all of them written out."""
    source = as_range(t, t.evaluate(node.iter))
    item: Callable[[Expr], Value]
    if isinstance(source, Range) and source.ascending is not None:
        span, item, unrolled = source, lambda value: value, False
    else:
        stream = as_stream(t, source, is_new=isinstance(node.iter, ast.Call))
        span, item, unrolled = Range(ZERO, stream.count, ONE, True), stream.item, stream.unrolled
    is_straight = not exits.contains(node.body, ast.Break, ast.Continue)
    ends = span.start, span.stop, span.step
    known = range(*[each.head for each in ends]) if all(type(each) is Const for each in ends) else None
    if (known is not None and not known) or _is_skipped(t, span):
        return

    def once(value: Expr) -> None:
        t.bind(node.target, item(value))
        t.run(node.body)

    if not unrolled:
        before = t.scope.variables, t.facts, len(t.body), t.origin
        homes = [(each, each.home) for each in before[0].values() if isinstance(each, Items)]
        try:
            _counted(t, node, span, item, is_straight)
            return
        except TooLarge:
            raise
        except Unsupported as problem:
            t.scope.variables, t.facts, size, t.origin = before
            del t.body[size:]
            for each, home in homes:
                each.home = home
            is_pair = known is not None and len(known) <= 2  # Peeling would leave a loop of one round.
            if is_straight and isinstance(problem, Mismatch) and not is_pair and _runs_once(t, span):
                with t.repeatedly():
                    once(span.start)
                t.origin = before[3]
                rest = Range(span.start + span.step, span.stop, span.step, span.ascending, span.claimed)
                _counted(t, node, rest, item, False)
                return
            if is_straight and known is None and not problem.library and _is_short(span):
                known = range(*t.constant(ends, "a range"))
            if not is_straight or known is None or len(known) > _UNROLLED:
                raise
    if not is_straight or known is None:
        raise Unsupported("a loop over a tuple or list has `break`, `continue` or `return`")
    for value in known:
        once(const(value))


def _is_short(span: Range) -> bool:
    """Whether the inputs give a loop so few iterations that it may be compiled again for each number."""
    ends = [sampled(each) if is_fixed(each) else None for each in (span.start, span.stop, span.step)]
    return all(type(each) is int and abs(each) <= _SHORT for each in ends)


def _runs_once(t: Interpreter, span: Range) -> bool:
    return t.facts.holds((span.stop - span.start if span.ascending else span.start - span.stop) - 1)


def _is_skipped(t: Interpreter, span: Range) -> bool:
    """Whether the inputs leave a loop no iteration. Its variables then keep their types exactly."""
    distance = span.stop - span.start if span.ascending else span.start - span.stop
    return is_fixed(distance) and not t.facts.holds(distance - 1) and t.facts.holds(-distance)


def _counted(
    t: Interpreter, node: ast.For, span: Range, item: Callable[[Expr], Value], is_straight: bool
) -> None:
    limit = max(magnitude(span.start), magnitude(span.stop))
    origin, counters, ascending = t.origin, [], bool(span.ascending)
    in_library = calls.is_recipe(t.scope.function.object)

    def enter() -> Expr:
        counters.append(Var(INT, "" if in_library else getattr(node.target, "id", ""), limit))
        t.facts = t.facts.inside(counters[-1], span.start, span.stop, span.step, ascending)
        t.bind(node.target, item(counters[-1]))
        return (counters[-1] - span.start) * span.step

    is_whole = span.step in (ONE, -ONE) and not exits.contains(node.body, ast.Break)
    rounds = (span.stop - span.start) * span.step if is_whole else None
    body, carried = _settle(t, node, enter, lambda: _runs_once(t, span), is_straight, rounds)
    ends = span.start, span.stop, span.step
    t.emit(Loop(origin, counters[-1], *ends, body, ascending, carried, span.claimed, in_library=in_library))
