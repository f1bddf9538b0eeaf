"""Random expressions, as text, over the variables that every generated function has.

`a`, `b`, `c`, `u`, `v` and the index array `idx` have `N` elements; `m`, `w` and `z` are `N` by `N`. `n`, `k`
and `p` are integers, and `x`, `s` and `t` are numbers. Floats hold few bits, so that most sums are exact.
"""

import random

VECTORS = ("a", "b", "c", "u", "v")
MATRICES = ("m", "w", "z")

HELPERS = """\
def clamp(y, low, high=5):
    if y < low:
        return low + y * 0
    return y if y < high else high + y * 0

def mixed(y, other):
    return y * 2 - other

def first_above(row, level):
    for h, y in enumerate(row):
        if y > level:
            return h
    return -1

def bump(row, y):
    row += y
    row[::2] -= 1

def ends(row):
    return row[0], row[-1]
"""


class Expressions:
    """An extent is a list of slices, as text, that all select the same number of `N` elements."""

    def __init__(self, rng: random.Random, floats):
        self.rng, self.floats = rng, floats
        self.counters = []
        """The loop variables in scope, which are all below `N`."""

    def pick(self, *options):
        """One of some options, each of which may be a function that makes it."""
        chosen = self.rng.choice(options)
        return chosen() if callable(chosen) else chosen

    def rarely(self, chance=0.03):
        return self.rng.random() < chance

    def counter(self):
        return (
            self.rng.choice([*self.counters, *self.counters[-1:]]) if self.counters else self.pick("0", "k")
        )

    def index(self):
        i, j = self.counter(), self.counter()
        if self.rarely():
            return self.pick(f"{i} + 1", f"{i} + k", "n", f"2 * {i}", f"-{i} - 2", "p")
        if self.rarely(0.55):
            return i
        return self.pick(
            f"{i} - 1",
            f"{i} - k",
            f"N - 1 - {i}",
            f"-1 - {i}",
            f"({i} + k) % N",
            f"{i} // 2",
            f"idx[{i}]",
            f"{i} - {j}",
            f"min({i} + 1, N - 1)",
            f"max({i} - k, 0)",
            "p % N",
            "0",
            "-1",
            "k",
        )

    def extent(self):
        i = self.counter()
        if self.rarely(0.35):
            return WHOLE
        return self.pick(
            ["1:", ":-1", ":0:-1", "-2::-1"],
            ["1:", ":-1"],
            ["2:", "1:-1", ":-2"],
            [f":{i}", f"N - {i}:"],
            [f":{i} + 1", f"{i}::-1", f"N - 1 - {i}:"],
            [f"{i} + 1:", f":N - 1 - {i}", f":{i}:-1"],
            [f"{i}:", f":N - {i}"],
            ["k:", ":N - k"],
            [":n", "N - min(n, N):"],
            ["::2", "::-2"],
            ["::k + 1", "::-k - 1"],
            [f"::1 - 2 * ({i} % 2)", ":"],
            [f"{i}:{i} + 2"],
            [f"idx[{i}]:"],
            ["1:2", "-1:", ":1"],
        )

    def part(self, extent):
        return self.rng.choice(self.extent() if self.rarely(0.01) else extent)

    def element(self):
        if self.rarely(0.6):
            return f"{self.pick(*VECTORS)}[{self.index()}]"
        return self.pick("{}[{}, {}]", "{}[{}, {}]", "{}[{}][{}]").format(
            self.pick(*MATRICES), self.index(), self.index()
        )

    def line(self, extent):
        """A 1-d view."""
        part = self.part(extent)
        if self.rarely(0.6):
            return self.pick(*VECTORS) + ("" if part == ":" and self.rarely(0.7) else f"[{part}]")
        name, index = self.pick(*MATRICES), self.index()
        return self.pick(f"{name}[{index}, {part}]", f"{name}[{part}, {index}]", f"{name}.T[{index}][{part}]")

    def block(self, rows, columns):
        """A 2-d view."""
        name = self.pick(*MATRICES) + self.pick("", "", "", ".T")
        return f"{name}[{self.part(rows)}, {self.part(columns)}]".removesuffix("[:, :]")

    def constant(self):
        return self.pick("1", "2", "3", "-1", "0.5" if self.floats else "5", "x", "x", "k")

    def combined(self, left, right):
        return self.pick(
            *[f"({left} {symbol} {right})" for symbol in "++--"],
            f"({left} * {right} % 7)",
            f"np.{self.pick('maximum', 'minimum')}({left}, {right})",
            f"mixed({left}, {right})",
            f"(abs({left}) // 2 + {right})",
            f"({left} / 2 - {right})" if self.floats else f"({left} ^ {right})",
        )

    def test(self):
        i, j = self.counter(), self.counter()
        return self.pick(
            lambda: f"{self.element()} > {self.pick('0', '2', 's', self.element)}",
            lambda: f"{self.scalar(1)} {self.pick('<', '>=', '==', '!=')} {self.scalar(0)}",
            lambda: f"({self.test()} {self.pick('and', 'or')} {self.test()})",
            lambda: f"({self.mask(self.extent())}).{self.pick('any', 'all')}()",
            lambda: f"not {self.test()}",
            self.pick(f"{i} % 2", f"{i} < k", f"{i} != {j} + 1", f"0 < {i} < N - 1", "n > 2", "p > 1"),
        )

    def mask(self, extent):
        level = self.pick("0", "1", "x", lambda: self.line(extent))
        return f"{self.line(extent)} {self.pick('>', '<', '!=')} {level}"

    def scalar(self, depth=2):
        if depth <= 0:
            return self.pick(self.element, self.element, self.element, "s", "t")
        extent, inner = self.extent(), depth - 1
        if self.rarely(0.6):
            other = self.pick(lambda: self.scalar(inner), lambda: self.scalar(0), self.constant, self.counter)
            return self.combined(self.scalar(inner), other)
        return self.pick(
            self.element,
            lambda: f"{self.vector(extent, inner)}.sum()",
            lambda: f"np.sum({self.matrix(extent, self.extent(), inner)})",
            lambda: f"{self.vector(WHOLE, inner)}.{self.pick('max', 'min')}()",
            lambda: f"{self.pick('max', 'min', 'sum')}({self.vector(WHOLE, inner)})",
            lambda: f"({self.vector(extent, inner)} @ {self.vector(extent, 0)} % 9)",
            lambda: f"{self.line(extent)}[{self.mask(extent)}].sum()",
            lambda: f"{self.pick('min', 'max')}({self.scalar(inner)}, {self.scalar(0)})",
            lambda: f"({self.scalar(inner)} if {self.test()} else {self.scalar(0)})",
            lambda: f"clamp({self.scalar(inner)}, -2)",
            lambda: f"ends({self.vector(WHOLE, inner)})[{self.pick('0', '1')}]",
            lambda: f"{self.pick(*VECTORS)}[{self.vector(WHOLE, inner)}.arg{self.pick('max', 'min')}()]",
            lambda: f"({self.element()} + {self.integer()})",
            lambda: f"sum((y * 2 for y in {self.line(WHOLE)} if y != 1), {self.element()})",
        )

    def integer(self):
        """A Python or NumPy integer of either sign."""
        i = self.counter()
        return self.pick(
            lambda: f"int({self.element()}) % 5",
            lambda: f"int({self.element()} > 0)",
            lambda: f"first_above({self.line(self.extent())}, {self.constant()})",
            lambda: f"int(np.count_nonzero({self.mask(self.extent())}))",
            lambda: f"len({self.line(self.extent())})",
            self.pick(
                f"{i} * k", f"(p + {i}) % 4", f"({i} - n) // 2", f"(1 << {i}) % 5", f"(-1) ** abs({i})"
            ),
        )

    def vector(self, extent, depth=2):
        if depth <= 0:
            return self.line(extent)
        inner, other, part = depth - 1, self.extent(), self.part(extent)

        def same():
            return self.vector(extent, inner)

        if self.rarely(0.55):
            return self.combined(same(), self.pick(same, same, self.constant, lambda: self.scalar(inner)))
        return self.pick(
            lambda: self.line(extent),
            lambda: f"{self.vector(WHOLE, inner)}[{part}]",
            lambda: f"{self.vector(WHOLE, inner)}[idx[{part}]]",
            lambda: f"{self.pick(*MATRICES)}[idx[{part}], {self.pick(self.index, f'idx[::-1][{part}]')}]",
            lambda: f"np.where({self.mask(extent)}, {same()}, {self.pick(same, self.constant)})",
            lambda: f"np.roll({same()}, {self.pick('1', '-1', 'k', self.counter)})",
            lambda: f"{self.matrix(extent, other, inner)}.sum(axis=1)",
            lambda: f"{self.matrix(other, extent, inner)}.sum(axis=0)",
            lambda: f"{self.matrix(WHOLE, extent, inner)}.{self.pick('max', 'min')}(0)",
            lambda: f"({self.matrix(extent, other, inner)} @ {self.vector(other, 0)} % 9)",
            lambda: f"({self.vector(other, inner)} @ {self.matrix(other, extent, 0)} % 9)",
            lambda: f"np.cumsum({same()})",
            lambda: f"np.clip({same()}, -2, {self.pick('3', 'n')})",
            lambda: f"({same()} + np.arange(N, dtype=a.dtype)[{part}])",
            lambda: f"np.diag({self.matrix(WHOLE, WHOLE, inner)})[{part}]",
            lambda: f"np.concatenate(({self.line(['k:'])}, {self.line([':k'])}))[{part}]",
            lambda: f"{self.matrix(WHOLE, WHOLE, inner)}.ravel()[k:k + N][{part}]",
            lambda: f"{same()}.copy()",
            lambda: f"(-{same()})",
        )

    def matrix(self, rows, columns, depth=2):
        if depth <= 0:
            return self.block(rows, columns)
        inner, other = depth - 1, self.extent()

        def same():
            return self.matrix(rows, columns, inner)

        def row():
            return self.vector(columns, inner)

        def column():
            return f"{self.vector(rows, inner)}[:, None]"

        if self.rarely(0.6):
            return self.combined(same(), self.pick(same, same, row, column, self.constant))
        return self.pick(
            lambda: self.block(rows, columns),
            lambda: self.combined(column(), row()),
            lambda: f"(np.outer({self.vector(rows, inner)}, {row()}) % 9)",
            lambda: f"({self.matrix(rows, other, inner)} @ {self.matrix(other, columns, 0)} % 9)",
            lambda: f"{self.matrix(columns, rows, inner)}.T",
            lambda: f"np.where({same()} > 0, {same()}, {row()})",
            lambda: f"np.roll({same()}, {self.pick('1', 'k')}, axis={self.pick('0', '1')})",
            lambda: f"np.cumsum({same()}, axis={self.pick('0', '1')})",
            lambda: f"({same()} - {self.matrix(rows, other, 0)}.sum(1, keepdims=True))",
            lambda: f"{self.matrix(WHOLE, columns, inner)}[idx[{self.part(rows)}]]",
            lambda: f"np.{self.pick('triu', 'tril')}({same()})",
        )


WHOLE = [":", ":", ":", "::-1"]
