"""In random kernels whose items fail or return, a group meets at every barrier and its live items agree."""

import copy
import random

import numpy as np
import pytest
from greenlet import getcurrent, greenlet

from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._ir import text
from cl_compiler._ir.verify import verify
from cl_compiler._passes import table
from cl_core._drivers.quirks import Quirks
from compiler.ir_interpreter import Item
from compiler.test_bounds_soundness import DEVICES, Program, World

GROUP = 4
OLD_POCL = copy.deepcopy(DEVICES[1])
OLD_POCL._quirks = Quirks(misjudges_barriers=True)


class Cooperative(Program):
    """Control around barriers is the same for all live items, though it may come from memory."""

    def __init__(self, seed):
        self.random, self.rank = random.Random(seed), 1
        self.lines = ["def sample(a, b, c, out, p, q):", "    i, j, s = clc.global_id(), clc.local_id(), 0"]
        self.lines += [f"    shared = clc.local_array({GROUP}, np.int64)"]
        self.block(1, ["p", "q", "clc.group_id()", "2", "3"], False)
        self.lines += ["    clc.barrier()"] * self.random.randint(0, 1) + ["    out[0] = s"]
        self.source = "\n".join(self.lines) + "\n"

    def common(self, names):
        x, y = self.random.choices(names, k=2)
        return (
            self.random.choice([x, x, f"({x} + {y})", f"int(c[{x}])", f"int(b[{x}])", f"(7 // {x})"]) + " % 4"
        )

    def block(self, depth, names, in_loop):
        pick = self.random.choice

        def line(statement, extra=0):
            self.lines.append("    " * (depth + extra) + statement)

        for _ in range(self.random.randint(1, 3)):
            kinds = ["exchange"] * 3 + ["work", "stop", "stop", "own loop"] + ["jump"] * 2 * in_loop
            kind = pick(kinds + ["if", "for", "for", "while"] * (depth < 4))
            x, y, name = self.common(names), self.common(names), f"k{len(self.lines)}"
            if kind == "exchange":
                line(f"shared[j] = s + i; clc.barrier(); s += int(shared[(j + 1) % {GROUP}]); clc.barrier()")
            elif kind == "work":
                line(pick([f"s += int(a[i + {x}]) % 9", "out[1] = s"]))
            elif kind == "stop":
                line(
                    pick([f"if (s + j) % 5 == {x}: return", f"assert (s + j) % 7 != {x}", f"assert {x} < 3"])
                )
            elif kind == "own loop":
                line(f"for {name} in range(j):")
                line(pick([f"s += int(a[{name} + {x}]) % 9", f"if (s + {name}) % 5 == 0: return"]), 1)
            elif kind == "jump":
                line(f"if {x} < {y}: {pick(['break', 'continue', 'return'])}")
            elif kind == "if":
                line(f"if {x} < {y}:")
                self.block(depth + 1, names, in_loop)
                if pick([0, 1]):
                    line("else:")
                    self.block(depth + 1, names, in_loop)
            elif kind == "for":
                line(f"for {name} in range({pick([x, f'{x}, -1, -1', f'0, 4, {x}', '3'])}):")
                self.block(depth + 1, [*names, name], True)
            else:
                line(f"{name} = {x}")
                line(f"while {name} > 0:")
                line(f"{name} -= 1", 1)
                self.block(depth + 1, [*names, name], True)


def run_group(kernel, world, together):
    """Each item's effects. With `together`, all items must wait at the same barrier each time."""
    scheduler, effects, local = getcurrent(), {}, {}

    def run(place):
        own = copy.copy(world)
        own.item, own.local, own.wait = [world.item[0] // GROUP * GROUP + place], local, scheduler.switch
        effects[place] = Item(kernel, own, 10**5).effects

    items = [greenlet(run) for _ in range(GROUP)]
    while not all(item.dead for item in items):
        barriers = {item.switch(place) for place, item in enumerate(items) if not item.dead}
        assert len(barriers) == 1 or not together, "the group has come apart"
    return effects


def compare(seed):
    """Give how many groups were compared, and in how many some items stopped and others did not."""
    program = Cooperative(seed)
    rng, mixed = program.random, 0
    world = World(rng, 1)
    world.group = [GROUP]
    original = program.translate()
    lowered = table.lower(
        copy.copy(original), rng.choice([*DEVICES, OLD_POCL]), Preconditions(None), lambda position: 0
    )
    verify(lowered)
    for _ in range(8):
        world.seed = rng.random()
        world.numbers |= {f"{name}_shape0": rng.choice([3, 6, 20, 20]) for name in ("a", "b", "c", "out")}
        world.numbers |= {"p": rng.randrange(4), "q": rng.randrange(4), "global_size0": 2 * GROUP}
        world.choose_item(rng)
        expected = run_group(original, world, False)
        try:
            assert run_group(lowered, world, True) == expected
        except Exception as error:
            error.add_note(f"seed {seed}\n{program.source}{vars(world)}\n{text.render(lowered)}")
            raise
        mixed += len({bool(done) and done[-1][:2] == ("out", 0) for done in expected.values()}) == 2
    return 8, mixed


@pytest.mark.parametrize("seeds", [range(100), pytest.param(range(100, 3000), marks=pytest.mark.slow)])
def test_groups_stay_together(seeds):
    compared, mixed = np.sum([compare(seed) for seed in seeds], axis=0)
    assert compared > 7 * len(seeds)
    assert mixed > compared / 20
