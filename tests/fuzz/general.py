"""Random kernels: helpers, branches, loops, early exits, tuples, views, small arrays and barriers.

Each variable keeps one class and each element has one writer, so CPython's result is the only right one.
"""

from typing import NamedTuple

import numpy as np

from fuzz.expressions import INTEGERS, Helper, Scope, Source
from fuzz.structures import COLUMNS, Structures

BINS = 8
_OWNERS = (*["{0}"] * 5, "{0} + 1", "{0} - 1", "2 * {0} + 1", "-1 - {0}", "{1} - 1 - {0}")


class Target(NamedTuple):
    """An array in which each work-item writes its own element, or its own row of COLUMNS elements."""

    name: str
    cls: type
    owner: tuple
    """For each axis of the launch, the index as a form of the id and the extent."""
    has_columns: bool
    twin: str = ""
    """The earlier argument that is the same array, if any."""

    def place(self, ids):
        """The indices of what a work-item owns."""
        pairs = enumerate(zip(self.owner, ids, strict=True))
        return ", ".join(form.format(name, f"{self.name}.shape[{axis}]") for axis, (form, name) in pairs)


class Program(NamedTuple):
    """The text of a module that defines `generated`, and what that takes."""

    text: str
    rank: int
    sources: tuple
    targets: tuple
    scalars: dict
    cooperative: bool
    """Whether it has barriers, so that its groups must be whole."""
    serial: bool = False
    """Whether one work-item runs it, on long arrays."""
    extreme: bool = False
    """Whether its Python int arguments may lie at the ends of NumPy's types."""


class General(Structures):
    """Writes one program."""

    def __init__(self, seed, fp64):
        super().__init__(seed, fp64)
        self.results = ()
        self.budget = 0
        self.sweeping = self.pick([0, 1, 3, 12])
        self.sharing = self.pick([0, 0, 1, 4])

    def body(self, scope, count=None):
        for _ in range(count or self.random.randint(1, 3)):
            self.budget -= 1
            simple = [self.declare, self.assign, self.assign, self.store, self.store, self.unpack]
            simple += [self.small_array, self.view, self.count, *[self.sweep] * self.sweeping]
            simple += [self.pick([self.closure, self.join, self.assign_within])]
            simple += [self.small_array, self.small_array, self.share, self.view] * self.sharing
            nested = [self.branch, self.for_range, self.leave] * 2 + [self.for_each, self.while_loop]
            deep = self.budget <= 0 or self.indent > 4
            before = len(self.lines)
            while len(self.lines) == before:
                self.pick(simple if deep else simple + nested)(scope)

    def declare(self, scope):
        name = self.name("v")
        if self.chance(0.3):
            self.line(f"{name} = {self.affine(scope)}")
            scope.numbers[name] = int
            scope.counters.append(name)
        else:
            text, cls = self.any(scope, 3)
            self.line(f"{name} = {text}")
            scope.numbers[name] = cls

    def assign(self, scope):
        if names := [name for name in scope.numbers if name not in scope.fixed]:
            name = self.pick(names)
            cls = scope.numbers[name]
            twins = [other for other in names if other != name and scope.numbers[other] is cls]
            if name in scope.counters:
                self.line(self.pick([f"{name} += 1", f"{name} -= 2", f"{name} = {self.affine(scope)}"]))
            elif twins and self.chance(0.25):
                twin = self.pick(twins)
                self.line(f"{name}, {twin} = {twin}, {name}")
            else:
                operator = "" if cls in (bool, np.bool_) else self.pick(["", "+", "+", "-", "*"])
                self.line(f"{name} {operator}= {self.typed(scope, cls).text}")

    def store(self, scope):
        if not self.targets:
            return
        target = self.pick(self.targets)
        place = target.place(self.ids)
        if target.has_columns:
            column = self.random.randrange(COLUMNS) if self.chance(0.6) else self.index(scope, str(COLUMNS))
            place += f"{self.pick([', ', ']['])}{column}"
        if self.chance(0.6) and target.cls is not np.bool_:
            self.line(f"{target.name}[{place}] += {self.typed(scope, target.cls).text}")
        else:
            self.line(f"{target.name}[{place}] = {self.typed(scope, target.cls, 3).text}")

    def count(self, scope):
        if self.targets and self.chance(0.4):
            index = self.index(scope, str(BINS))
            self.line(f"atomic_add(bins, {index}, {self.typed(scope, np.int32, 1).text})")

    def unpack(self, scope):
        helper = self.pick(self.helpers) if self.helpers and self.chance(0.7) else None
        if helper and (text := self.call(scope, helper)):
            classes = helper.results
            text = text if classes[1:] else f"({text},)"
        elif scope.tuples and self.chance(0.5):
            name, classes = self.pick(scope.tuples.items())
            self.line(f"{name} = ({', '.join(self.typed(scope, cls, 1).text for cls in classes)},)")
            return
        else:
            texts, classes = zip(*(self.any(scope) for _ in range(self.random.randint(2, 3))), strict=True)
            text = f"({', '.join(texts)})"
        if self.chance(0.5):
            self.line(f"{(name := self.name('t'))} = {text}")
            scope.tuples[name] = classes
        else:
            names = [self.name("v") for _ in classes]
            self.line(f"{', '.join(names)}, = {text}")
            scope.numbers.update(zip(names, classes, strict=True))

    def branch(self, scope):
        for keyword in ["if"] + ["elif"] * self.pick([0, 0, 0, 1, 2]):
            with self.block(f"{keyword} {self.condition(scope, 2).text}"):
                self.body(scope.nested())
        if self.chance(0.5):
            with self.block("else"):
                self.body(scope.nested())

    def loop(self, header, scope, counter=None):
        inner = scope.nested()
        if counter:
            inner.numbers[counter] = int
            inner.fixed.add(counter)
            inner.counters += [counter] * 2
        with self.block(header, loop=True):
            if header.startswith("while"):
                self.line(f"{counter} += 1")
            self.body(inner)

    def loop_else(self, scope):
        if self.chance(0.15):
            with self.block("else"):
                self.body(scope.nested(), 1)

    def for_range(self, scope):
        start, few = self.affine(scope), self.random.randint(1, 4)
        data = f"{self.cast(int, self.any(scope, 1))} % 6"
        forms = [f"{few}", f"-1, {few}", f"{few}, -2, -1", f"{start} % 5", data, f"{start} % 7, {data}"]
        forms += [f"{start} % 64, {start} % 64 + {few}", f"{few}, {data}, {start} % 3 * 2 - 1"]
        forms += [f"max({start}, -2), min({self.affine(scope)}, 5)", f"{data}, {start} % 4, -2"]
        if self.chance(self.risk):
            forms = [f"0, {few}, {start} % 3"]
        if scope.sources and not self.loops:
            length = f"len({self.pick(scope.sources).name})"
            forms += [
                f"{start} % 9, {length}, 7",
                f"{length} - 1, -1, -11",
                f"{length} - {few}, {length} + 1",
            ]
        counter = self.name("k")
        form = self.pick(["range({})"] * 5 + ["reversed(range({}))"])
        self.loop(f"for {counter} in {form.format(self.pick(forms))}", scope, counter)
        self.loop_else(scope)

    def for_each(self, scope):
        lines = [(f"{name}[:3]", cls) for name, cls, rank in scope.sources if rank == 1]
        lines += [(f"{name}[-2:]", cls) for name, cls, rank in scope.sources if rank == 1]
        lines += [(f"{name}.copy()", cls) for name, (cls, _) in scope.smalls.items()]
        if lines:
            (one, first), (other, second) = self.pick(lines), self.pick(lines)
            inner, a, b = scope.nested(), self.name("e"), self.name("e")
            inner.numbers[a] = first
            if self.chance(0.5):
                self.loop(f"for {b}, {a} in enumerate({one})", inner, b)
            else:
                inner.numbers[b] = second
                self.loop(f"for {a}, {b} in zip({one}, {other})", inner)

    def while_loop(self, scope):
        counter = self.name("n")
        self.line(f"{counter} = {self.pick(['0', '-1', self.affine(scope) + ' % 4'])}")
        also = f" and {self.condition(scope).text}" if self.chance(0.5) else ""
        self.loop(f"while {counter} < {self.random.randint(2, 5)}{also}", scope, counter)
        self.loop_else(scope)

    def leave(self, scope):
        if self.chance(self.risk):
            self.line(f"assert {self.condition(scope).text} or {self.condition(scope).text}, 'as planned'")
            return
        with self.block(f"if {self.condition(scope).text}"):
            if self.chance(0.4):
                self.body(scope.nested(), 1)
            if self.chance(self.risk):
                self.line("raise RuntimeError('as planned')")
            elif self.loops and self.chance(0.8):
                self.line(self.pick(["break", "continue"]))
            else:
                self.give(scope)

    def give(self, scope):
        self.line(f"return {', '.join(self.typed(scope, cls).text for cls in self.results)}".strip())

    def helper(self, sources):
        sources = tuple(self.random.sample(sources, self.random.randint(0, min(2, len(sources)))))
        parameters = (int, *(self.pick(self.classes) for _ in range(self.random.randint(0, 2))))
        self.results = tuple(self.pick(self.classes) for _ in range(self.pick([1, 1, 2, 3])))
        names = [self.name("p") for _ in parameters]
        scope = Scope(dict(zip(names, parameters, strict=True)), set(), names[:1], list(sources))
        helper = Helper(self.name("helper"), sources, parameters, self.results)
        self.budget = self.random.randint(1, 6)
        with self.block(f"def {helper.name}({', '.join([source.name for source in sources] + names)})"):
            self.body(scope)
            self.give(scope)
        self.helpers.append(helper)

    def exchange(self, scope, arguments, depth=0):
        """Pass numbers within the group. Loops and branches around this are the same for the whole group.

        So they read only `arguments`: a view in the scope may start at another element in each item.
        """
        if depth < 2 and self.chance(0.5):
            whole = [source for source in arguments[:2] if source.cls in INTEGERS and source.rank == 1]
            uniform = self.pick(
                ["shift", "group_id(0)", "2", *(f"int({each.name}[group_id(0)])" for each in whole)]
            )
            header = self.pick([f"for {self.name('r')} in range({uniform} % 4)", f"if {uniform} % 3"])
            with self.block(header):
                self.exchange(inner := scope.nested(), arguments, depth + 1)
                self.store(inner)
            return
        self.line(f"tile[local_id(0)] = {self.typed(scope, np.int32).text}")
        self.line("barrier()")
        name = self.name("v")
        self.line(f"{name} = tile[(local_id(0) + {self.random.randint(1, 5)}) % local_size(0)]")
        self.line("barrier()")
        scope.numbers[name] = np.int32
        self.body(scope)

    def geometry(self):
        """The rank of the launch, and whether the items of a group work together."""
        rank = self.pick([1, 1, 1, 2, 2, 3])
        return rank, rank == 1 and self.chance(0.25)

    def program(self):
        rank, cooperative = self.geometry()
        count = self.random.randint
        sources = [Source(f"a{n}", self.pick(self.dtypes), self.pick([1, 1, 2])) for n in range(count(1, 3))]
        for _ in range(count(0, 3)):
            self.helper(sources)
        self.ids = tuple("ijl"[:rank])
        self.results = ()
        self.targets = tuple(
            Target(
                f"out{n}",
                self.pick(self.dtypes),
                tuple(
                    "{1} - {0}" if self.chance(self.sloppiness / 4) else self.pick(_OWNERS) for _ in self.ids
                ),
                self.chance(0.5),
            )
            for n in range(count(1, 3))
        )
        if self.chance(0.25):
            self.targets += (self.targets[0]._replace(name="again", twin="out0"),)
        scalars = {"shift": int, **{f"c{n}": self.pick(self.classes) for n in range(count(0, 2))}}
        scope = Scope({**scalars, **dict.fromkeys(self.ids, int)}, {"shift", *self.ids})
        scope.counters, scope.sources = ["shift", *self.ids, *self.ids], list(sources)
        names = [*(array.name for array in (*sources, *self.targets)), "bins", *scalars]
        self.budget = count(2, 16)
        with self.block(f"def generated({', '.join(names)})"):
            for axis, name in enumerate(self.ids):
                by_group = f"group_id({axis}) * local_size({axis}) + local_id({axis})"
                self.line(f"{name} = {by_group if self.chance(0.1) else f'global_id({axis})'}")
            if cooperative:
                self.line("tile = local_array(local_size(0), np.int32)")
                self.line("tile[local_id(0)] = 0")
            self.declare(scope)
            self.body(scope, count(1, 6))
            for _ in range(count(1, 2) * cooperative):
                self.exchange(scope, sources)
            self.observe(scope)
        return Program("\n".join(self.lines) + "\n", rank, tuple(sources), self.targets, scalars, cooperative)

    def observe(self, scope):
        """End with stores of the variables, so that little of the work is dead."""
        numbers = [(name, cls) for name, cls in scope.numbers.items() if name not in scope.fixed]
        numbers += [
            (f"{name}[{place}]", cls)
            for name, (cls, length) in scope.smalls.items()
            for place in range(length)
        ]
        for number in numbers[-8:]:
            target = self.pick(self.targets)
            column = f", {self.random.randrange(COLUMNS)}" * target.has_columns
            operator = "^" if target.cls is np.bool_ else "+"
            self.line(
                f"{target.name}[{target.place(self.ids)}{column}] {operator}= {self.cast(target.cls, number)}"
            )
