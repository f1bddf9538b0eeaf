"""Random functions, as text."""

import random

from fuzz.functions.expressions import HELPERS, MATRICES, VECTORS, WHOLE, Expressions

_HEADER = """\
def f(a, b, c, m, w, idx, n, k, x):
    N = len(a)
    u, v, z = b + 1, np.zeros_like(a), np.ones((N, N), a.dtype)
    s, t, p = {}, a.dtype.type(1), 0
"""


def _indented(lines):
    return [f"    {line}" for line in lines]


class _Statements(Expressions):
    def __init__(self, rng, floats):
        super().__init__(rng, floats)
        self.loops = []
        """The variables of the loops around the statement."""
        self.depth = rng.choice([0, 1, 1, 1, 2])
        self.leaked = []

    def update(self):
        return self.pick("=", "=", "=", "+=", "+=", "-=")

    def on_elements(self):
        element = self.element()
        return self.pick(
            *[lambda: f"{element} {self.update()} {self.scalar(self.depth)}"] * 5,
            lambda: f"{self.pick('s', 't')} {self.update()} {self.scalar(self.depth)}",
            lambda: f"s += {self.scalar(self.depth)}",
            lambda: f"t = {self.pick('max', 'min')}(t, {self.scalar(self.depth)})",
            lambda: "{0}, {1} = {1}, {0}".format(element, self.element()),
            lambda: f"p {self.pick('=', '+=', '+=', '-=')} {self.pick('1', self.counter, self.integer)}",
            "s, t = t, s + 1",
        )

    def on_arrays(self):
        rows, columns, depth = self.extent(), self.extent(), self.depth

        def whole(target):
            return target if target.endswith("]") else f"{target}[...]"

        def masked():
            name = self.pick(*VECTORS)
            value = self.pick(self.constant, f"{self.pick(*VECTORS)}[keep] * 2", f"{name}[keep].sum()")
            return f"keep = {self.mask(WHOLE)}; {name}[keep] {self.update()} {value}"

        return self.pick(
            *[lambda: f"{whole(self.line(rows))} {self.update()} {self.vector(rows, depth)}"] * 4,
            *[
                lambda: (
                    f"{whole(self.block(rows, columns))} {self.update()} {self.matrix(rows, columns, depth)}"
                )
            ]
            * 2,
            lambda: f"{whole(self.line(rows))} {self.update()} {self.scalar(depth)}",
            lambda: f"{whole(self.block(rows, columns))} {self.update()} {self.vector(columns, depth)}",
            lambda: (
                f"{self.pick(*VECTORS)}[idx[{self.part(rows)}]] {self.update()} {self.vector(rows, depth)}"
            ),
            lambda: (
                f"{self.pick(*MATRICES)}[{self.block(WHOLE, WHOLE)} > 1] {self.update()} {self.constant()}"
            ),
            lambda: f"np.add({self.vector(rows, depth)}, {self.line(rows)}, out={self.line(rows)})",
            lambda: f"bump({self.line(rows)}, {self.scalar(0)})",
            lambda: f"r = {self.vector(rows, depth)}; {self.on_elements()}; {whole(self.line(rows))} = r",
            masked,
        )

    def rebinding(self):
        one, other = self.rng.sample(VECTORS, 2)
        return self.pick(
            f"{one}, {other} = {other}, {one}",
            "u, v = v, u",
            "m, z = z, m",
            f"{one} = {other}",
            lambda: f"{one} = {self.vector(WHOLE, self.depth)}",
            lambda: f"{one} = {self.combined(one, self.vector(WHOLE, self.depth))}",
            lambda: f"{self.pick(*MATRICES)} = {self.matrix(WHOLE, WHOLE, self.depth)}",
            lambda: f"{one} += {self.vector(WHOLE, self.depth)}",
        )

    def leaving(self):
        options = ["break", "continue"] * 3 if self.loops else []
        jump = self.pick(*options, "return s, u", "return s, u", "raise KeyError(p)")
        return [f"if {self.test()}:", f"    {jump}"]

    def branch(self):
        lines = [f"if {self.test()}:", *self.body(self.rng.randint(1, 2))]
        return [*lines, "else:", *self.body(1)] if self.rarely(0.4) else lines

    def loop(self):
        name, outer = "ijh"[len(self.loops)], self.counter()
        spans = ["N"] * 5 + ["1, N", "1, N", "N - 1", "N - 1, -1, -1", "N - 1, 0, -1", "0, N, 2", "k, N"]
        spans += ["min(n, N)", "k, N, k + 1", outer, f"{outer} + 1, N", f"idx[{outer}] % N", "min(N, 3)"]
        head = self.pick(
            *[[f"for {name} in range({self.pick(*spans)}):"]] * 12,
            [f"for {name}, t in enumerate({self.line(self.extent())}):"],
            [f"for {name}, (t, s) in enumerate(zip({self.line(WHOLE)}, {self.line(self.extent())})):"],
            [f"for {name} in reversed(range(N)):"],
            [f"for {name} in np.abs(idx) // 2:"],
            [f"{name} = -1", f"while {name} < N - 1 and ({name} < 1 or {self.test()}):"],
        )
        self.loops.append(name)
        self.counters.append(name)
        body = self.body(self.pick(1, 1, 2, 2, 3))
        self.counters.pop()
        self.loops.pop()
        if len(head) > 1:
            body.insert(0, f"    {name} += 1")
        if not self.loops:
            self.leaked.append(name)
        return [*head, *body, *(["else:", "    p += 1"] if self.rarely() else [])]

    def near(self, name):
        """A subscript close to a loop variable."""
        shifted = f"{name} {self.pick('+ 1', '- k', '+ k', '- 2')}"
        clamped = f"({shifted}) % N", f"min({name} + 1, N - 1)", f"max({name} - k, 0)"
        return self.pick(name, name, name, f"{name} - 1", f"{name} - 1", f"{name} + 1", self.pick(*clamped))

    def nest(self):
        """Plain loops, as in stencils, sweeps and histograms, which the passes reshape most."""
        names = ["e", "d", "q"][: self.pick(1, 2, 2, 2, 2, 3)]
        spans = ["1, N - 1"] * 5 + ["N - 2, 0, -1", "N - 1", "2, N - 1, 2"]
        matrix, vector = self.pick(*MATRICES), self.pick(*VECTORS)

        def element(plain=False):
            row, column = (
                self.rng.sample(names, 2) if self.rarely(0.15) and names[1:] else (names[0], names[-1])
            )
            row, column = (name if plain else self.near(name) for name in (row, column))
            if names[1:] and self.rarely(0.8):
                return f"{self.pick(matrix, matrix, *MATRICES[:2])}[{row}, {column}]"
            return f"{self.pick(vector, *VECTORS[:3])}[{self.pick(row, column)}]"

        def value():
            return self.combined(element(), self.pick(element, element, self.constant, *names))

        def line():
            return self.pick(
                *[lambda: f"{element(True)} {self.update()} {value()}"] * 6,
                lambda: f"{vector}[idx[{names[-1]}]] {self.pick('+=', '-=')} {value()}",
                lambda: f"{self.pick('s +=', 't =', 's -=')} {value()}",
                lambda: f"t = {self.pick('max', 'min')}(t, {value()})",
                lambda: f"if {element()} > 0: p {self.pick('+=', '=')} {names[-1]}",
                lambda: f"if {names[-1]} {self.pick('<', '!=')} {names[0]}: {element(True)} = {value()}",
            )

        lines = [line() for _ in range(self.pick(1, 1, 1, 2))]
        for place, name in reversed(list(enumerate(names))):
            triangles = [names[0], f"{names[0]}, N - 1"] * bool(place)
            lines = [f"for {name} in range({self.pick(*spans, *triangles)}):", *_indented(lines)]
        return lines

    def sweep(self):
        """Sums along the rows and down the columns of matrices, which the passes for CPUs reorder."""
        (one, other), (x, y) = self.rng.choices(MATRICES, k=2), self.rng.choices(VECTORS, k=2)
        inner = self.pick(f"{x}[d]", f"{one}[e, d]", f"{other}[d, e]")
        terms = self.pick(f"{x}[:d]", f"{one}[e, :d]"), self.pick(f"{other}[:d, d]", f"{one}[:d, d]")
        update = self.pick(
            f"{inner} = ({inner} - {terms[0]} @ {terms[1]}) % 5",
            f"{one}[e, : e + 1] += {other}[: e + 1, d]",
            f"{one}[...] = np.minimum({one}, {other}[:, d, None] + {other}[e])",
        )
        return self.pick(
            ["for e in range(N):", f"    for d in range({self.pick('e', 'N')}):", f"        {update}"],
            ["for e in range(N):", f"    for d in range({self.pick('e', 'N')}):", f"        {update}"],
            [f"{y} = ({one} @ {x}) @ {other} % 7"],
            [f"{one} += 1", f"{y}, {x}[:] = {x} @ {one} % 7, {other} @ {y} % 7"],
        )

    def independent(self):
        """A `prange` whose claim is true, whatever the arguments overlap."""
        self.counters.append("g")
        value = self.scalar(self.depth)
        self.counters.pop()
        line = self.pick(f"fresh[g] = {value}", f"total += {value}")
        return [
            "fresh, total = np.zeros_like(a), a.dtype.type(0)",
            "for g in prange(N):",
            f"    {line}",
            "v, t = fresh, total",
        ]

    def statement(self):
        nesting = len(self.loops)
        makers = {
            self.loop: (6, 3, 1, 0)[nesting],
            self.on_elements: (1, 5, 8, 8)[nesting],
            self.on_arrays: (4, 4, 1, 0.3)[nesting],
            self.rebinding: (1, 1.2, 0.3, 0.1)[nesting],
            self.nest: (5, 1, 0, 0)[nesting],
            self.sweep: (1, 0.2, 0, 0)[nesting],
            self.branch: 0.8,
            self.leaving: (0.1, 0.7, 0.7, 0.7)[nesting],
            self.independent: 0.3 * (nesting < 2),
            lambda: "seen = sorted((p, n)); p = seen[-1]": 0.15 * (nesting < 2),  # CPython runs this.
        }
        made = self.rng.choices(list(makers), list(makers.values()))[0]()
        return made.split("; ") if isinstance(made, str) else made

    def body(self, count):
        return _indented([line for _ in range(count) for line in self.statement()])


def generate(seed, floats):
    """The text of a module whose function `f` is to be tried."""
    rng = random.Random(f"function {seed}")
    maker = _Statements(rng, floats)
    body = maker.body(rng.choice([1, 1, 2, 2, 3]))
    text = "\n".join(body)
    results = [name for name in ("u", "v", "z", "s", "t", "p") if maker.rarely(0.7)]
    results = [name for name in results if name in text.replace("[", " ").replace(",", " ").split()]
    results += [name for name in ("a", "b[1:]", "m.T", *maker.leaked[:1]) if maker.rarely(0.2)]
    ending = "s, u" if "return" in text and maker.rarely(0.9) else ", ".join(results)
    start = maker.pick("a.dtype.type(0)", "a.dtype.type(0)", "0", "0.0" if floats else "0")
    return f"{HELPERS}\n{_HEADER.format(start)}{text}\n    return {ending}\n"
