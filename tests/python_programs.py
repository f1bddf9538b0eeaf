"""Random Python functions that log all they evaluate, for comparing two versions of one function."""

import random
import types

NAMES = ("a", "b", "c", "d")


class Generator:
    """Writes the text of a function `f(a, b)` from a seed."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0
        self.constants = self.random.random() < 0.5
        self.walrus = True
        self.names = NAMES

    def choose(self, *options):
        return self.random.choice(options)

    def atom(self):
        self.count += 1
        if self.constants and self.random.random() < 0.15:
            return self.choose("0", "1", "2", "True", "False", "-1")
        return self.choose(self.choose(*self.names), f"v({self.count})")

    def test(self, depth):
        if depth <= 0 or self.random.random() < 0.35:
            return self.expression(depth - 1)

        def t():
            return self.test(depth - 1)

        def e():
            return self.expression(depth - 2)

        return self.choose(
            lambda: f"({t()} and {t()})",
            lambda: f"({t()} or {t()})",
            lambda: f"({t()} and {t()} and {t()})",
            lambda: f"({t()} or\n {t()} or {t()})",
            lambda: f"(not {t()})",
            lambda: f"({t()} if {t()} else {t()})",
            lambda: f"({e()} < {e()})",
            lambda: f"({e()} <= {e()} != {e()})",
            lambda: f"({e()} >= {e()} <= {e()} in (0, 1))",
            lambda: f"(({e()} or None) {self.choose('is', 'is not')} None)",
            lambda: f"({e()} not in {self.choose('[1, 2]', '{0, 3}', '(a, b)')})",
        )()

    def comprehension(self, depth):
        names, walrus = self.names, self.walrus
        self.walrus = False
        target = self.choose("p", "q", "p, q", "a")
        source = f"pairs({self.expression(depth)})" if "," in target else f"items({self.expression(depth)})"
        self.names += tuple(target.split(", "))
        clauses = f"for {target} in {source}"
        for _ in range(self.choose(0, 0, 1, 2)):
            if self.random.random() < 0.6:
                clauses += f" if {self.test(depth)}"
            else:
                clauses += " for r in " + self.choose("items({})", "[{}]").format(self.expression(depth))
                self.names += ("r",)
        element = self.expression(depth)
        self.names, self.walrus = names, walrus
        shape = self.choose("[{} {}]", "({} {})", "{{{} {}}}", "{{v(0): {} {}}}")
        return f"total({shape.format(element, clauses)})"

    def function_value(self, depth):
        default, walrus, self.walrus = self.expression(depth), self.walrus, False
        text = f"(lambda a, *, k={default}: {self.test(depth)})"
        self.walrus = walrus
        return text

    def expression(self, depth):
        if depth <= 0 or self.random.random() < 0.2:
            return self.atom()

        def e():
            return self.expression(depth - 1)

        return self.choose(
            lambda: f"({e()} {self.choose('+', '-', '&', '^')} {e()})",
            lambda: f"({self.choose('-', '+', '~')}{e()})",
            lambda: self.test(depth),
            lambda: self.test(depth),
            lambda: self.test(depth),
            lambda: f"({e()} if {self.test(depth - 1)} else {e()})",
            lambda: f"({self.choose('c', 'd')} := {e()})" if self.walrus else e(),
            lambda: f"m[{e()}]",
            lambda: f"m[{e()}:{e()}]",
            lambda: f"m[{e()}, ::{e()}]",
            lambda: "m.x",
            lambda: f"g({e()},\n k={e()})",
            lambda: f"m.method({e()}, {e()})",
            lambda: f"g({e()}, *items({e()}), k={e()}, **{{'j': {e()}}})",
            lambda: f"g(*items({e()}))",
            lambda: f"g([{e()}, *items({e()})], (*items({e()}), 1), [1, 2, 3], (1, 2.0))",
            lambda: f"g(f'<{{{self.atom()}!r:>{{3}}}}{{{self.atom()}:d}}', f'{{({self.atom()} or a)}}')",
            lambda: self.comprehension(depth - 1),
            lambda: f"{self.function_value(depth - 1)}({e()})",
        )()

    def target(self):
        name = self.choose(*NAMES)
        return self.choose(name, name, name, f"m[{self.expression(1)}]", "m.x", f"m[{self.atom()}:]")

    def simple(self, in_loop):
        def e():
            return self.expression(self.choose(0, 1, 2, 3))

        t = self.target
        options = [
            lambda: f"{t()} = {e()}",
            lambda: f"{t()} = {e()}",
            lambda: f"{t()} = {t()} = {e()}",
            lambda: f"{t()} {self.choose('+=', '-=', '|=')} {e()}",
            lambda: f"{t()}, {t()} = {e()}, {e()}",
            lambda: f"{t()}, {t()}, {t()} = {e()}, {e()}, {e()}",
            lambda: f"({t()}, {t()}), *m.x, {t()} = pairs({e()})[0], 1, 2, {e()}",
            lambda: f"g({e()})",
            e,
            lambda: f"assert {self.test(2)} or v(0) or v(0)" + self.choose("", f", {e()}"),
            lambda: "pass",
        ]
        if self.random.random() < 0.25:
            options = [
                lambda: self.choose("return", "return 1", f"return {e()}", f"return {e()}, {e()}"),
                lambda: self.choose(f"raise ValueError({e()})", f"return {self.test(2)}"),
            ]
            options += [lambda: "break", lambda: "continue"] * 2 * in_loop
        return self.choose(*options)()

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.choose(1, 1, 2, 3)) for line in self.statement(depth, in_loop)]
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        if depth <= 0 or self.random.random() < 0.4:
            return [self.simple(in_loop)]
        depth -= 1
        kind = self.choose("if", "if", "if", "if", "for", "for", "while", "endless", "match", "def")
        if kind == "if":
            lines = [f"if {self.test(2)}:", *self.block(depth, in_loop)]
            while self.random.random() < 0.2:
                lines += [f"elif {self.test(2)}:", *self.block(depth, in_loop)]
        elif kind == "for":
            head = self.choose(f"{self.target()} in items", f"{self.target()}, {self.target()} in pairs")
            lines = [f"for {head}({self.expression(2)}):", *self.block(depth, True)]
        elif kind == "while":
            lines = [f"while v(0) and {self.test(2)}:", *self.block(depth, True)]
        elif kind == "endless":
            leave = [f"    if v(0) or {self.test(1)}:", "        break"]
            parts = [leave, self.block(depth, True)]
            self.random.shuffle(parts)
            if parts[0] is not leave and any("continue" in line for line in parts[0]):
                parts[0].insert(0, "    v(0)")  # Only calls end a loop that never gets to its `break`.
            return ["while True:", *parts[0], *parts[1], *(["    v(0)"] if parts[0] is leave else [])]
        elif kind == "match":
            lines = [f"match {self.expression(2)}:"]
            patterns = [self.choose("0", "1 | 2", "None", "True", "-1 | 3 as c", "m.x") for _ in range(3)]
            for pattern in [*patterns[: self.choose(0, 1, 2, 3)], self.choose("_", "d", "2")]:
                guard = self.choose("", "", f" if {self.test(2)}")
                lines += [f"    case {pattern}{guard}:", *("    " + s for s in self.block(depth, in_loop))]
            return lines
        else:
            head = f"def h(a, b={self.expression(1)}, /, c=1, *rest, d: int = 2, **more):"
            return [*self.choose([], ["@same"]), head, *self.block(depth, False), f"g(h({self.atom()}))"]
        return lines + (["else:", *self.block(depth, in_loop)] if self.random.random() < 0.35 else [])

    def program(self):
        body = self.block(self.choose(1, 2, 3), False) + self.choose(
            [], ["    return c"], ["    g(a, b, c, d)"]
        )
        return "\n".join(["def f(a, b):", "    c = d = v(0)", *body, ""])


class Exhausted(Exception):
    """A run has taken all of its steps."""


def trace(code, seed):
    """All that a function evaluates and stores, in order, and how it ends."""
    log = []
    values = random.Random(seed)

    def note(*event):
        log.append(repr(event))
        if len(log) > 300:
            raise Exhausted
        return values.choice((0, 0, 1, 2, 3))

    class Memory:
        __getitem__ = __getattr__ = __setitem__ = __setattr__ = staticmethod(note)

        def method(self, *arguments):
            return note("method", arguments)

    namespace = {
        "v": note,
        "g": lambda *arguments, **keywords: note(arguments, keywords),
        "m": Memory(),
        "items": lambda key: range(note("items", key)),
        "pairs": lambda key: [(n, 1 - n) for n in range(1 + note("pairs", key))],
        "total": lambda items: note(items if isinstance(items, list | set | dict) else tuple(items)),
        "same": lambda function: (note("same"), function)[1],
    }
    try:
        log.append(repr(types.FunctionType(code, namespace)(note(), note())))
    except (Exhausted, ValueError, AssertionError, TypeError, NameError) as error:
        log.append(repr(error))
    return log
