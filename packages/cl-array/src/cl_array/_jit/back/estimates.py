"""Estimates of time, in nanoseconds, for given sizes. They choose among plans and never affect results."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cl_array._jit.ir.costs import FUNCTION, cost, cost_of
from cl_array._jit.ir.expressions import ONE, Const, Expr, Load, Reduce, Var, evaluate, nodes, split
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Body,
    If,
    Loop,
    Map,
    Origin,
    Product,
    Statement,
    Store,
    While,
    body_values,
    has_loops,
    jumps,
    own_values,
    walk,
)
from cl_array._jit.passes.accumulation import can_share
from cl_array._jit.passes.lowering import adjacency

UNKNOWN_COUNT = 24
"""The iterations of a loop whose length only the data tell."""
_SHORTEST_VECTOR_LOOP = 8
_LANES, _OUTER_LANES = 8, 16
"""Those of a CPU's vectors, in an innermost loop and in a loop around others."""
_LARGEST_IN_VECTORS = 1_500
"""The compiler leaves a longer body scalar."""
_VECTOR_GAIN = 6
_DRIVERS_VECTORS = 1.5
"""How much longer a driver's vectors of work-items take than ours of iterations."""
_GATHER = 0.4
"""For each lane, an access to elements that are not side by side."""
_STREAMS = 0.9
"""The same if each lane walks along a row of its own. A CPU cannot prefetch for so many."""
_COMPILED_GAIN = 100
"""How much faster a loop over elements is in a library than in CPython."""


class Machine(NamedTuple):
    """The rough speeds of a kind of device."""

    launch: float
    wait: float
    """For the host to read a value from the device."""
    operation: float
    """One addition by one work-item."""
    access: float
    """One load or store, beyond that."""
    flops: float
    """Of a large matrix product, for each compute unit."""
    eager: float
    """One operation on CLArrays outside `jit`, and then each of its elements."""
    eager_element: float


CPU = Machine(
    launch=7_000, wait=10_000, operation=0.3, access=0.15, flops=25, eager=30_000, eager_element=0.3
)
GPU = Machine(launch=14_000, wait=30_000, operation=4, access=25, flops=200, eager=30_000, eager_element=0.01)
_CACHE_LINE = 64
_CACHE = 1 << 20
_FAR = 1009


def _value(value: Expr, known: Callable[[Expr], Any]) -> float | None:
    try:
        with np.errstate(all="ignore"):
            found = float(evaluate(value, known))
    except (LookupError, ArithmeticError, TypeError, ValueError):
        return None
    return found if math.isfinite(found) else None


class Sizes:
    """The typical value of each integer: an input's own, or the middle of a loop's range."""

    def __init__(self, known: dict[Any, Any]) -> None:
        self._known = dict(known)
        self._guessed = dict(known)
        """The same, if every number that comes from an array is 1."""
        self._definitions: dict[Expr, Expr] = {}
        """The first value of each integer that statements set."""
        self._values: dict[Expr, float | None] = {}
        self._loops: dict[Expr, Loop] = {}
        self._outermost: set[Origin] | None = None
        """Where the `while` loops are that stand directly in the region, which is learnt first."""

    def of(self, value: Expr) -> float | None:
        """A typical value, or None if it depends on data."""
        if (found := self._values.get(value)) is None:
            found = self._values[value] = _value(value, self._known.__getitem__)
        return found

    def _guess(self, value: Expr) -> int:
        return int(_value(value, lambda node: self._guessed.get(node, 1)) or 0)

    def _least(self, value: Expr) -> int:
        """A guess, in which a number that comes from data and has an upper bound is half of that."""
        bounds = list(map(self.of, value.operands)) if value.head is min else []
        if bounds.count(None) == 1:
            return int(bounds[0] or bounds[1] or 0) // 2
        return self._guess(value)

    def extent(self, value: Expr) -> float:
        """A typical number of elements or iterations."""
        found = self.of(value)
        return max(self._guess(value), UNKNOWN_COUNT) if found is None else max(found, 0)

    def rounds(self, loop: While) -> float:
        """A typical number of iterations. A loop that walks through arrays by itself may visit all of one."""
        is_wide = any(isinstance(each, Map) or getattr(each, "independent", 0) for each in walk(loop.body))
        if is_wide or loop.origin not in (self._outermost or ()):
            return UNKNOWN_COUNT
        stores = [each for each in walk(loop.body) if isinstance(each, Store)]
        moving = [e.buffer for e in stores if any(at.variables & loop.effects.assigns for at in e.indices)]
        return max(
            min((math.prod(map(self.extent, each.shape)) for each in moving), default=0), UNKNOWN_COUNT
        )

    def stride(self, access: Expr, counter: Var) -> float:
        """How many elements an access moves by as a counter advances."""
        if (loop := self._loops.get(counter)) is not None and access.head in loop.effects.defines:
            return 1  # The scratch arrays of neighbouring items are interleaved.

        def place(shift: int) -> float | None:
            found: dict[Expr, Any] = {counter: self._guessed.get(counter, 0) + shift}

            def known(node: Expr) -> Any:
                if node not in found:
                    found[node] = self._guessed.get(node, 0)
                    if type(node) is Load:  # Data may lead anywhere.
                        found[node] = _FAR * sum(evaluate(each, known) for each in node.operands)
                    elif node in self._loops:
                        found[node] = evaluate(self._loops[node].start, known)
                    elif node in self._definitions:
                        found[node] = evaluate(self._definitions[node], known)
                return found[node]

            return _value(access.head.flat(access.operands), known)

        here, there = place(0), place(1 if loop is None else self._guess(loop.step))
        return _FAR if here is None or there is None else abs(there - here)

    def learn(self, body: Body) -> None:
        """Work out the variables of some statements. One that a loop carries keeps its first value."""
        if self._outermost is None:
            self._outermost = {each.origin for each in body if isinstance(each, While)}
        for statement in walk(body):
            if isinstance(statement, Assign) and statement.variable.kind.family == "i":
                if statement.variable not in self._known and (found := self.of(statement.value)) is not None:
                    self._known[statement.variable] = int(found)
                self._definitions.setdefault(statement.variable, statement.value)
                self._guessed.setdefault(statement.variable, self._least(statement.value))
            elif isinstance(statement, Loop):
                self._loops[statement.counter] = statement
                start, stop = self.of(statement.start), self.of(statement.stop)
                if start is not None and stop is not None:
                    middle = int(start + stop) // 2
                    if self._known.setdefault(statement.counter, middle) != middle:
                        self._known[statement.counter] = middle
                        self._values.clear()
                self._guessed[statement.counter] = self._guess(statement.start + statement.stop) // 2


def calls_functions(body: Body) -> bool:
    """Whether statements call the driver's math library."""
    return any(cost_of(node) >= FUNCTION for node in nodes(body_values(body)))


class Estimate(NamedTuple):
    """A time, and the choices within a kernel that it rests on."""

    time: float
    loops: frozenset[Any] = frozenset()

    def plus(self, other: Estimate, weight: float = 1) -> Estimate:
        """This, and then the other some number of times."""
        return Estimate(self.time + other.time * weight, self.loops | other.loops)


def _branch(choice: If, estimate: Callable[[Body], Estimate]) -> Estimate:
    then, otherwise = choice.odds
    return Estimate(0).plus(estimate(choice.then), then).plus(estimate(choice.otherwise), otherwise)


def _runs_in_step(loop: Loop) -> bool:
    """Whether all iterations of a loop go round its inner loops equally often, and need no scratch array."""
    inner = list(walk(loop.body))
    if any(isinstance(s, While | Product) or (isinstance(s, Allocate) and s.buffer.shape) for s in inner):
        return False
    loops = [each for each in inner if isinstance(each, Loop)]
    varying = loop.effects.assigns - {each.counter for each in loops}
    ends = [end for each in loops for end in (each.start, each.count)]
    is_even = all(varying.isdisjoint(end.variables) for end in ends)
    return is_even and not any(jumps(each.body) for each in (loop, *loops))


class Estimator:
    """Times statements within one kernel."""

    def __init__(self, sizes: Sizes, on_cpu: bool, units: int) -> None:
        self.sizes, self.on_cpu, self.units = sizes, on_cpu, units
        self.machine = CPU if on_cpu else GPU
        self._memo: dict[Any, Estimate] = {}

    def _own(self, statement: Statement) -> float:
        values = own_values(statement)
        accesses = sum(type(node) is Load and bool(node.operands) for node in nodes(values))
        return (cost(values) + 0.5) * self.machine.operation + accesses * self.machine.access

    def _may_be_vectors(self, loop: Loop) -> bool:
        """Whether a CPU can run a loop's iterations as the lanes of vectors, and it has enough of them."""
        if not (self.on_cpu and can_share(loop) and loop.step is ONE and _runs_in_step(loop)):
            return False
        if sum(1 for _ in nodes(body_values(loop.body))) > _LARGEST_IN_VECTORS:
            return False
        shortest = _OUTER_LANES if has_loops(loop.body) or type(loop.count) is Const else _LANES
        return self.sizes.extent(loop.count) >= shortest

    def as_items(self, fastest: Loop, body: Body) -> float:
        """For an iteration of a nest, as a work-item that a CPU's driver may run in a vector with others."""
        count, alone = self.sizes.extent(fastest.count), self.serial(body, vectors=False).time + 1
        if _runs_in_step(replace(fastest, body=body)):
            gain = alone / (self._in_lanes(body, fastest.counter) * _DRIVERS_VECTORS + 0.25)
        else:
            is_consecutive = adjacency(body_values(body), fastest.counter) >= 0
            gain = 4.0 if calls_functions(body) else 2.5 if is_consecutive else 0.9
        if count <= _LANES:  # Its groups are then narrower than its vectors.
            return alone
        return alone / max(gain * count / (math.ceil(count / _OUTER_LANES) * _OUTER_LANES), 0.8)

    def serial(self, body: Body, vectors: bool = True) -> Estimate:
        """For one work-item. The choices are the loops to vectorise, if it may use `vectors`."""
        total = Estimate(0)
        for statement in body:
            if (statement, vectors, None) not in self._memo:
                self._memo[statement, vectors, None] = self._serial(statement, vectors)
            total = total.plus(self._memo[statement, vectors, None])
        return total

    def _serial(self, statement: Statement, vectors: bool) -> Estimate:
        own = Estimate(self._own(statement))
        if isinstance(statement, If):
            return own.plus(_branch(statement, lambda body: self.serial(body, vectors)))
        if isinstance(statement, While | Product):
            return own.plus(
                self.serial(statement.body, vectors),
                self.sizes.rounds(statement) if isinstance(statement, While) else 1,
            )
        if not isinstance(statement, Loop):
            return own
        count, each = self.sizes.extent(statement.count), self.serial(statement.body, vectors)
        misses = self._misses(statement, count) if self.on_cpu and not has_loops(statement.body) else 0
        scalar = own.plus(each, count).plus(Estimate(misses), count)
        if not (vectors and self._may_be_vectors(statement)):
            return scalar
        lanes = _OUTER_LANES if has_loops(statement.body) else _LANES
        rest = count % lanes if type(statement.count) is Const else lanes / 2
        alone = self.serial(statement.body, vectors=False).time
        time = own.time + 3 + (alone + misses) * rest
        time += (self._in_lanes(statement.body, statement.counter) + misses) * (count - rest)
        is_better = time < scalar.time or lanes == _LANES
        return Estimate(time, frozenset({statement})) if is_better else scalar

    def _in_lanes(self, body: Body, counter: Var, gather: float = _GATHER) -> float:
        """The time for one lane of a vector whose lanes have consecutive values of a counter."""
        time = 0.0
        for statement in body:
            values = own_values(statement)
            apart = sum(adjacency([node], counter) < 0 for node in nodes(values) if type(node) is Load)
            time += self._own(statement) / _VECTOR_GAIN + apart * gather
            if isinstance(statement, Loop):
                count = self.sizes.extent(statement.count)
                misses = 0 if has_loops(statement.body) else self._misses(statement, count) / _LANES
                slower = _STREAMS if count > _LANES else gather
                time += count * (self._in_lanes(statement.body, counter, slower) + misses)
            elif isinstance(statement, If):
                time += self._in_lanes(statement.then + statement.otherwise, counter, gather)
        return time

    def _misses(self, loop: Loop, count: float) -> float:
        """What an iteration loses on a CPU to accesses that jump from row to row."""
        time = 0.0
        for node in nodes(body_values(loop.body)):
            if type(node) is Load and node.head.dense and loop.counter in node.variables:
                stride = self.sizes.of(split(node.head.flat(node.operands), loop.counter)[0])
                nbytes = abs(stride or 0) * node.head.dtype.itemsize
                time += 0 if nbytes < _CACHE_LINE else 0.5 if nbytes * count < _CACHE else 4
        return time

    def product(self, statement: Map | Product) -> float:
        """For a library's matrix product."""
        assert statement.factors is not None
        work = math.prod(map(self.sizes.extent, (*statement.buffer.shape, statement.factors[0].shape[-1])))
        return 2 * work / (self.machine.flops * self.units)


def _slows_numpy(node: Expr) -> bool:
    return cost_of(node) >= FUNCTION or (type(node) is Load and any(each.buffers for each in node.operands))


def uncompiled(body: Body, estimator: Estimator, on_device: bool, in_library: bool = False) -> float:
    """For CPython to run traced statements, on NumPy's arrays or on CLArrays."""
    sizes, machine, total = estimator.sizes, estimator.machine, 0.0
    start, element = (machine.eager, machine.eager_element) if on_device else (800, 0.5)
    for statement in body:
        values = own_values(statement)
        extents = [extent for node in nodes(values) if type(node) is Reduce for extent in node.operands[1:]]
        count = math.prod(map(sizes.extent, (*extents, *getattr(statement, "extents", ()))))
        if isinstance(statement, Map) and statement.factors:
            total += start + estimator.product(statement)
        elif isinstance(statement, Map) or extents:
            is_slow = getattr(statement, "ordered", False) or any(map(_slows_numpy, nodes(values)))
            total += start * (2 if extents else 1) + count * element * (10 if is_slow else 1)
        elif isinstance(statement, If):
            total += (
                50 + _branch(statement, lambda side: Estimate(uncompiled(side, estimator, on_device))).time
            )
        elif isinstance(statement, Loop | While):
            rounds = sizes.of(statement.count) if isinstance(statement, Loop) else None
            if rounds is None and isinstance(statement, Loop) and statement.in_library:
                rounds = sizes.extent(statement.count)
            is_inner = in_library or getattr(statement, "in_library", False)
            each = 30 + uncompiled(statement.body, estimator, on_device, is_inner)
            unknown = max(UNKNOWN_COUNT**2, sizes.rounds(statement) if isinstance(statement, While) else 0)
            time = each * (unknown if rounds is None else max(rounds, 0))
            if is_inner and not in_library:
                time = 2 * start + time / _COMPILED_GAIN
            total += time
        else:
            total += 40 * cost(values) + (start if on_device else 80) * bool(statement.effects.buffers)
    return total
