"""Random kernels that index one short private array in many ways, which drivers find hard."""

import random

import numpy as np

_CONDITIONS = ["i > 31", "i % 3 > 0", "row[0] > 9", "row[1] < row[2]", "u > 0", "i & 4", "row[3] == 0"]
FILLED = 1000
"""From this seed on, arrays are filled with one value and read in many ways."""


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.length = self.random.choice([2, 2, 3, 4, 4, 8])
        # A store at an item's own index stops Intel's runtime from vectorising, so these seeds have none.
        self.filled = seed >= FILLED

    def start(self):
        copy = f"row[:{self.length}].copy()"
        if not self.filled:
            return copy
        fills = [f"np.full({self.length}, {value}, row.dtype)" for value in ("0", "0", "1", "u", "row[7]")]
        return self.random.choice([copy, *fills])

    def place(self):
        return self.random.choice(["u", "0", "-1", ":", "1:"]) if self.filled else self.index()

    def index(self):
        condition, length = self.random.choice(_CONDITIONS), self.length
        first, second = self.random.randrange(length), self.random.randrange(length)
        choices = [
            f"int(bool({condition}))",
            f"int(bool({condition})) - 2",
            "min(max(int(row[1]) - 9, 0), 1)",
        ]
        choices += [f"{first} if {condition} else {second}", f"i % {length}", f"int(row[2]) % {length}"]
        return self.random.choice([*choices, "u", "k", str(first)])

    def block(self, depth, most):
        count = self.random.randint(1, most)
        return ["    " + line for _ in range(count) for line in self.statement(depth)]

    def statement(self, depth):
        choice, kind = self.random.choice, self.random.random()
        if kind < 0.45 or depth > 1:
            number = "0" if self.filled else "7"
            value = choice([number, f"row[{self.random.randrange(8)}]", f"t[{self.index()}]"])
            return [f"t[{self.place()}] {choice(['=', '=', '+='])} {value}"]
        if kind < 0.6:
            return [f"k = {self.index()}"]
        if kind < 0.85:
            return [
                f"if {choice(_CONDITIONS)}:",
                *self.block(depth + 1, 2),
                "else:",
                *self.block(depth + 1, 2),
            ]
        return [f"for _ in range({choice(['2', 'i % 3', 'u + 1'])}):", *self.block(depth + 1, 2)]


def generate(seed):
    """The text of `work(row, out, i, u)` and of the kernel `generated`, and its rows."""
    writer = _Writer(seed)
    lines = ["def work(row, out, i, u):", f"    t, k = {writer.start()}, 0", *writer.block(0, 3)]
    lines += [f"    out[:] = t[{writer.index()}], t[{writer.index()}], t[0], t[1]"]
    lines += ["def generated(rows, out, u):", "    i = global_id(0)", "    work(rows[i], out[i], i, u)"]
    dtype = writer.random.choice(["i1", "u1", "i2", "u2", "i4", "i8", "f2", "f4"])
    return "\n".join(lines), np.random.default_rng(seed).integers(0, 20, (64, 8)).astype(dtype)
