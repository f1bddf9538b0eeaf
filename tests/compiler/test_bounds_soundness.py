"""Random index arithmetic means the same after the passes, in every launch that meets their preconditions.

The IR is interpreted, so sizes reach 2**47 and values the ends of their types, and no driver builds anything.
"""

import copy
import linecache
import random
from types import SimpleNamespace

import numpy as np
import pytest

import cl_compiler as clc
from cl_compiler import _pipeline
from cl_compiler._analysis.preconditions import Derived, Preconditions
from cl_compiler._ir import text
from cl_compiler._ir.operations import LaunchSize, QueryOp
from cl_compiler._ir.verify import verify
from cl_compiler._passes import table
from cl_core._drivers.quirks import Quirks
from compiler.ir_interpreter import Endless, Item

EDGES = [2**63 - 1, 2**63 - 3, 2**62, 2**48, 2**32, 2**32 - 1, 2**31, 2**31 - 1, 2**30]
EDGES += [-edge for edge in EDGES] + [-(2**63)]
DEVICES = [
    SimpleNamespace(
        type=kind,
        extensions=extensions,
        features={"correctly_rounded_divide_sqrt"},
        vector_bits=0,
        _quirks=Quirks(driver),
    )
    for kind, extensions, driver in (
        ("cpu", {"cl_intel_vec_len_hint"}, "intel-cpu"),
        ("cpu", (), "other"),
        ("gpu", (), "other"),
    )
]


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rank = self.random.choice([1, 1, 2])
        self.lines = ["def sample(a, b, c, out, p, q):", "    n, m = len(a), len(b)", "    s = t = 0"]
        self.lines += [
            "    i = clc.global_id(0)",
            f"    j = clc.{'global' if self.rank == 2 else 'local'}_id(-1)",
        ]
        self.block(1, ["i", "i", "i", "j", "s", "t"], False)
        self.lines.append("    out[0] = s + t")
        self.source = "\n".join(self.lines) + "\n"

    def fixed(self):
        return self.random.choice(["0", "1", "1", "2", "3", "n", "n", "m", "p", "q", "(n - 1)", "(n // 2)"])

    def number(self, names, depth=2):
        pick = self.random.choice
        if not depth or self.random.random() < 0.25:
            return pick(names[-2:] if self.random.random() < 0.3 else names)
        x, y, k = self.number(names, depth - 1), self.number(names, depth - 1), self.fixed()
        d, array = pick(["n", "n", "m", "p", "2", "3", "4"]), pick("abc")
        if self.random.random() < 0.45:
            return pick([f"({x} + {k})", f"({x} - {k})", f"({x} + 1)", f"({x} - 1)", f"({k} - {x})"])
        if self.random.random() < 0.1:
            return f"({x} if {self.test(names, 0)} else {pick([y, k])})"
        forms = [f"({x} + {y})", f"({x} - {y})", f"({x} * {k})", f"({x} * {k} + {y})", f"int({array}[{x}])"]
        forms += [f"({x} // {d})", f"({x} % {d})", f"(({x} + {k}) % {d})", f"({x} // {d} * {d} + {x} % {d})"]
        forms += [f"min({x}, {k})", f"max({x}, {k})", f"min({x}, {y})", f"int({array}[{x}])"]
        rare = [
            f"({x} & {k})",
            f"({x} ^ {y})",
            f"({x} | 1)",
            f"({x} << 62)",
            f"({x} >> 1)",
            f"(~{x})",
            f"(-{x})",
        ]
        rare += [f"int(np.{kind}(np.int64({x})))" for kind in ("int32", "uint8", "uint32", "uint64")]
        rare += [f"int(b[{x}] + np.int32(1))", f"int(c[{x}] - np.uint8(1))", f"({x} + {pick(EDGES)})"]
        rare += ["(clc.group_id(0) * clc.local_size(0) + clc.local_id(0))", f"abs({x})", f"len(a[{x}:])"]
        return pick(pick([forms, forms, forms, rare]))

    def test(self, names, depth=1):
        pick = self.random.choice
        x, y = self.number(names, depth), pick([self.fixed(), self.fixed(), self.number(names, depth)])
        plain = f"{x} {pick(['<', '<', '<=', '>', '>=', '==', '!='])} {y}"
        if depth and self.random.random() < 0.3:
            return f"({plain} {pick(['and', 'and', 'or'])} {self.test(names, 0)})"
        return pick([plain, plain, f"0 <= {x} < {y}"])

    def block(self, depth, names, in_loop):
        pick, names = self.random.choice, list(names)

        def line(statement, extra=0):
            self.lines.append("    " * (depth + extra) + statement)

        for _ in range(self.random.randint(1, 3)):
            kind = pick(
                ["store"] * 3 + ["set", "name", "leave"] + ["if", "if", "for", "for", "while"] * (depth < 4)
            )
            x, y, v = self.number(names), self.number(names, 1), pick("st")
            if kind == "store":
                line(f"out[{pick(['0', y])}] = int({pick('abc')}[{x}]) + {y}")
            elif kind == "set":
                line(pick([f"{v} = {x}", f"{v} += 1", f"{v} += {y}", f"{v} -= 1", f"{v} //= 2"]))
            elif kind == "name":
                names.append(f"v{len(self.lines)}")
                line(f"{names[-1]} = {x}")
            elif kind == "leave":
                jump = pick(["break", "continue"]) if in_loop else "return"
                line(pick([f"if {self.test(names)}: {jump}"] * 3 + [f"assert {self.test(names)}"]))
            elif kind == "if":
                line(f"if {self.test(names)}:")
                self.block(depth + 1, names, in_loop)
                if pick([0, 1]):
                    line("else:")
                    self.block(depth + 1, names, in_loop)
            elif kind == "for":
                counter, step = f"k{len(self.lines)}", pick(["1", "1", "1", "-1", "2", "3", "-2", "p"])
                ends = [pick([y, self.fixed(), "0", "int(a[i])"]), pick([x, self.fixed(), "int(a[i + 1])"])]
                line(f"for {counter} in range({ends[0]}, {ends[1]}, {step}):")
                self.block(depth + 1, [*names, counter, counter], True)
            else:
                line(f"{v} = {pick([y, self.fixed()])}")
                rising = pick([0, 1])
                line(f"while {v} {'<' if rising else '>'} {self.fixed()}:")
                self.block(depth + 1, [*names, v, v], True)
                line(
                    pick([f"{v} += 1", f"{v} += p", f"{v} *= 2"] if rising else [f"{v} -= 1", f"{v} //= 2"]),
                    1,
                )

    def translate(self):
        name = f"<program {hash(self.source)}>"
        linecache.cache[name] = (0, None, self.source.splitlines(True), name)
        namespace = {"clc": clc, "np": np}
        exec(compile(self.source, name, "exec"), namespace)
        kernel = clc.kernel(namespace["sample"])
        arguments = (*(np.zeros(9, kind) for kind in (np.int64, np.int32, np.uint8, np.int64)), 1, 1)
        described = kernel._variants.signature.describe(arguments)
        return _pipeline.translate(kernel._function, described, kernel._variants.options, self.rank).kernel


class World:
    """A launch, with its arrays and one chosen work-item."""

    def __init__(self, rng, rank):
        self.rank, self.seed = rank, rng.random()
        scale = rng.choice([3, 6, 12, 12, 40, 2**31, 2**32, 2**46])
        self.numbers = {f"{name}_shape0": scale + rng.choice([0, 0, 1, 5]) for name in ("a", "b", "c", "out")}
        self.numbers |= {f"global_size{axis}": scale - rng.choice([0, 0, 1, 2]) for axis in range(rank)}
        self.numbers |= {name: rng.choice([0, 1, 2, 3, -1, scale]) for name in "pq"}
        self.group = [rng.choice([1, 2, 4]) for _ in range(rank)]

    def changed(self, rng):
        other = copy.deepcopy(self)
        other.seed = rng.random()
        for name in rng.sample(list(self.numbers), rng.choice([0, 1, 1, 2])):
            number = self.numbers[name] + rng.choice([-3, -2, -1, -1, 1, 1, 2, 7])
            if name in "pq":
                other.numbers[name] = rng.choice([number, rng.choice(EDGES)])
            else:
                other.numbers[name] = max(
                    rng.choice([number, number, 0, 2**47]), int(name.startswith("global"))
                )
        return other

    def choose_item(self, rng):
        ends = [self.query(QueryOp.NUM_GROUPS, axis) * self.group[axis] for axis in range(self.rank)]
        self.item = [
            rng.choice([0, 1, 2, -1, -2, -3, -5, end // 2, rng.randrange(end)]) % end for end in ends
        ]

    def sample(self, leaf):
        return self.query(leaf.op, leaf.axis) if isinstance(leaf, LaunchSize) else self.parameter(leaf)

    def parameter(self, parameter):
        return 0 if parameter.name.endswith("offset") else self.numbers.get(parameter.name, 1)

    def query(self, geometry, axis):
        if axis >= self.rank:
            return 0
        size = self.group[axis]
        if geometry is QueryOp.LOCAL_SIZE:
            return size
        if geometry is QueryOp.NUM_GROUPS:
            return -(-self.numbers[f"global_size{self.rank - 1 - axis}"] // size)
        place = self.item[axis]
        return {QueryOp.GLOBAL_ID: place, QueryOp.LOCAL_ID: place % size, QueryOp.GROUP_ID: place // size}[
            geometry
        ]

    def length(self, memory):
        return self.numbers[f"{memory.name}_shape0"]

    def content(self, memory, index):
        draw, length = hash((self.seed, memory.element.bits, index)) >> 8, self.length(memory)
        choices = [
            index,
            index,
            index + 1,
            draw % 7,
            length,
            length - 1,
            -1,
            -length,
            EDGES[draw % len(EDGES)],
        ]
        return memory.element.wrap(choices[(draw >> 20) % len(choices)])


def meets(preconditions, world):
    """Evaluate the preconditions afresh, in another launch than the one that they were made for."""
    again = Preconditions(world.sample)
    for symbol in preconditions.symbols.values():
        again.derive(symbol.op, symbol.left, symbol.right) if type(symbol) is Derived else again.atom(symbol)
    return all(again.evaluate(goal) >= 0 for goal in preconditions.required)


def compare(seed):
    """Give how many items were compared, and how many of those failed a check."""
    program = Program(seed)
    rng, compared, failed = program.random, 0, 0
    try:
        original = program.translate()
    except clc.CompileError:
        return 0, 0
    for device in DEVICES:
        base = World(rng, program.rank)
        preconditions = Preconditions(base.sample if rng.random() < 0.85 else None)
        lowered = table.lower(copy.copy(original), device, preconditions, lambda position: 0)
        verify(lowered)
        assert meets(preconditions, base)
        for world in [base, *(base.changed(rng) for _ in range(7))]:
            for _ in range(4 * meets(preconditions, world)):
                world.choose_item(rng)
                try:
                    expected = Item(original, world, 120).effects
                except Endless:
                    break
                fails = bool(expected) and expected[-1][0] == "failed"
                try:
                    assert Item(lowered, world, 5000).effects == expected
                except Exception as error:
                    if type(error) is Endless and fails and device.type == "gpu":
                        break  # There a failed item idles to the end of its array.
                    error.add_note(f"seed {seed}\n{program.source}{vars(world)}\n{text.render(lowered)}")
                    raise
                compared += 1
                failed += fails
    return compared, failed


@pytest.mark.parametrize("seeds", [range(150), pytest.param(range(150, 3000), marks=pytest.mark.slow)])
def test_proofs_never_change_what_an_item_does(seeds):
    compared, failed = np.sum([compare(seed) for seed in seeds], axis=0)
    assert compared > 40 * len(seeds)
    assert 0.1 < failed / compared < 0.9
