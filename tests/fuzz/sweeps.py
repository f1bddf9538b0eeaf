"""Random statements in the shapes from which the compiler proves indices safe, often off by one.

A loop whose bounds come from data reads at its counter first, so that a long one soon fails.
"""

import contextlib
import itertools

import numpy as np

from fuzz.expressions import INTEGERS, Expressions, spell

_BOUNDS = tuple(cls for cls in INTEGERS if cls is not np.uint64)
"""A kernel's `range` counts in 64 signed bits."""


class Sweeps(Expressions):
    """The lines of a program so far, and the statements that guard and sweep arrays."""

    def __init__(self, seed, fp64):
        super().__init__(seed, fp64)
        self.lines = []
        self.indent = 0
        self.serial = itertools.count()
        self.loops = 0

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    def name(self, prefix):
        return f"{prefix}{next(self.serial)}"

    @contextlib.contextmanager
    def block(self, header, loop=False):
        self.line(f"{header}:")
        self.indent += 1
        self.loops += loop
        yield
        self.loops -= loop
        self.indent -= 1

    def near(self, text):
        """A number, or one close to it."""
        offset = self.pick([1, 1, -1, -1, 2, -2]) if self.chance(self.sloppiness) else 0
        return f"{text} {'+-'[offset < 0]} {abs(offset)}" if offset else text

    def sweep(self, scope):
        """Add elements of one array to a new variable."""
        if not scope.sources:
            return
        name, cls, rank = self.pick(scope.sources)
        axis, total = self.random.randrange(rank), self.name("v")
        across = self.index(scope, f"{name}.shape[{1 - axis}]", 0) if rank == 2 else None

        def add(index):
            place = index if rank == 1 else f"{across}, {index}" if axis else f"{index}, {across}"
            operator = "^" if cls is np.bool_ else "+"
            self.line(f"{total} {operator}= {name}[{place}]")

        self.line(f"{total} = {spell(cls)}(0)")
        shapes = [self._guarded] * 3 + [self._stencil, self._narrow, self._flattened]
        shapes += [self._whole, self._whole, self._segment, self._walk, self._bisection] * (not self.loops)
        self.pick(shapes)(scope, f"{name}.shape[{axis}]", add)
        scope.numbers[total] = cls

    def _inside(self, index, extent):
        low, high = self.near("0"), self.near(extent)
        forms = [f"{low} <= {index} < {high}", f"{index} < {high}", f"{index} > {low} and {high} > {index}"]
        forms += [f"not ({index} < {low} or {index} >= {high})", f"({index} >= {low}) & ({index} < {high})"]
        forms += [f"{index} + 1 <= {high}", f"{index} - ({high}) < 0", f"abs({index}) < {high}"]
        forms += [f"{index} != {high}", f"{index} >= {low} or {index} < {high}", f"{index} == {high} - 1"]
        return self.pick([*forms, f"2 * {index} < {high}", f"uint64(int64({index})) < {high}"])

    def _guarded(self, scope, extent, add):
        index = self.affine(scope)
        if self.chance(0.5):
            self.line(f"{(variable := self.name('x'))} = {index}")
            index = variable
        with self.block(f"if {self._inside(index, extent)}"):
            if index.isidentifier() and self.chance(0.3):
                with self.block(f"if {self.condition(scope, 0).text}"):
                    self.line(f"{index} {self.pick('+-*')}= 2")
            add(self.near(index))
        if self.chance(0.2):
            with self.block("else"):
                add(self.pick([index, f"{index} - {extent}", "-1"]))

    def _stencil(self, scope, extent, add):
        offset, centre = self.name("d"), self.pick(scope.counters)
        index = f"({centre} {self.pick('+-')} {offset})"
        span = self.pick(["range(-1, 2)", "range(3)", "(-1, 0, 2)", "range(2, -3, -2)"])
        with self.block(f"for {offset} in {span}"):
            if self.chance(0.4):
                with self.block(f"if not ({self._inside(index, extent)})"):
                    self.line(self.pick(["continue", "break"]))
            forms = [index, index, f"{index} % {extent}", f"({index} + {extent}) % {extent}"]
            add(self.pick([*forms, f"min(max({index}, {self.near('0')}), {self.near(extent + ' - 1')})"]))

    def _narrow(self, scope, extent, add):
        """An index that wraps in a small type."""
        cls = self.pick(_BOUNDS)
        edge = self.pick([0, 0, int(np.iinfo(cls).max) - 5, int(np.iinfo(cls).max) // 2])
        start = f"{spell(cls)}(int64({self.affine(scope)} + {edge}))"
        index = f"({start} {self.pick('+-*')} {self.random.randint(1, 4)})"
        with self.block(f"if {self._inside(f'int({index})', extent)}" if edge else "if True"):
            add(index)

    def _flattened(self, scope, extent, add):
        width = self.pick(["2", "3", f"({self.pick(scope.counters)} % 3 + 1)", f"({extent} // 8)"])
        row, column = self.pick(scope.counters), self.name("k")
        guard = self.pick(["True", f"{row} < {self.near(f'{extent} // max({width}, 1)')}"])
        with self.block(f"if {guard}"), self.block(f"for {column} in range({self.near(width)})"):
            add(f"{row} * {width} + {column}")

    def _whole(self, scope, extent, add):
        counter = self.name("k")
        start = self.near(self.pick(["0", "0", "1", self.pick(scope.counters)]))
        step = self.pick(["1", "1", "2", "3", "global_size(0)", f"{self.pick(scope.counters)} % 3 + 1"])
        forms = [f"{start}, {self.near(extent)}, {step}", f"{self.near(extent + ' - 1')}, {start}, -({step})"]
        forms += [f"{self.near(extent)} - 1", f"{self.near(extent)} // 2", f"-{extent}, {self.near('0')}"]
        with self.block(f"for {counter} in range({self.pick(forms)})"):
            indices = [counter] * 3 + [f"{extent} - 1 - {counter}", f"2 * {counter}", f"{counter} // 2"]
            add(counter if self.chance(0.5) or not start[0].isdigit() else self.near(self.pick(indices)))
            if self.chance(0.3):
                with self.block(f"if {counter} == {self.affine(scope)}"):
                    self.line(self.pick(["break", "continue", f"{counter} += 2"]))
                add(self.near(counter))

    def _segment(self, scope, extent, add):
        """A row of a sparse matrix."""
        step = self.pick(["", "", ", 2", ", -1"])
        # A range with a longer step than one must stop below 2**62.
        fitting = set(_BOUNDS) - ({np.int64} if step == ", 2" else set())
        tables = [source.name for source in scope.sources if source.rank == 1 and source.cls in fitting]
        row, counter = self.pick(scope.counters), self.name("k")
        if tables:
            table = self.pick(tables)
            first, last = f"{table}[{row}]", f"{table}[{row} + 1]"
        else:
            first, last = (self.cast(np.int32, self.any(scope, 1)) for _ in range(2))
        with self.block(f"for {counter} in range({first}, {last}{step})"):
            add(self.near(counter))
            if self.chance(0.3):
                with self.block(f"if {self._inside(f'({counter} + 1)', extent)}"):
                    self.line("continue")
                self.line("break")

    def _walk(self, scope, extent, add):
        place, step = self.name("x"), self.pick(["1", "2", "5", "global_size(0)"])
        upward = self.chance(0.6)
        self.line(f"{place} = {self.affine(scope) if upward else self.near(extent + ' - 1')}")
        test = f"{place} < {self.near(extent)}" if upward else f"{place} >= {self.near('0')}"
        late = self.chance(0.75)
        with self.block(f"while {test}"):
            if late:
                add(self.near(place))
            self.line(f"{place} {'+' if upward else '-'}= {step}")
            if not late:
                add(place)
        if self.chance(0.2):
            add(f"{place} - {step}")

    def _bisection(self, scope, extent, add):
        low, high, middle = (self.name("x") for _ in range(3))
        self.line(f"{low}, {high} = {self.near('0')}, {self.near(extent)}")
        with self.block(f"while {low} < {high}"):
            self.line(f"{middle} = {self.pick([f'({low} + {high}) // 2', f'{low} + ({high} - {low} >> 1)'])}")
            add(self.near(middle))
            with self.block(f"if {middle} < {self.affine(scope)}"):
                self.line(f"{low} = {middle} + 1")
            with self.block("else"):
                self.line(f"{high} = {middle}")
