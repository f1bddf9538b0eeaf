"""Random short kernels whose numbers and private arrays must last over barriers that all items reach.

A CPU driver saves them for each item, unless it judges them the same for all. Here most values come from one
other, so that a single misjudged operation shows. Items share nothing, so CPython can run them one by one.
"""

import random

import numpy as np

SLOTS = 8
_ANY = [
    "-X",
    "abs(X)",
    "X * X",
    "X + 1",
    "1 - X",
    "X * -1",
    "np.sign(X)",
    "X if X > 0 else -X",
    "X - Y",
    "X * Y",
]
_ANY += ["max(X, Y)", "np.minimum(X, 2)", "X % 3", "X // 2", "X if C else Y", "type(X)(X > 1)", "type(X)(K)"]
_FLOAT = ["np.floor(X)", "np.rint(X)", "X / -2", "np.copysign(X, -1)", "np.copysign(2, X)", "np.fmod(X, 2)"]
_FLOAT += ["type(X)(np.signbit(X))", "type(X)(np.float16(X % 8))", "(X * np.complex64(1 - 1j)).imag"]
_INTEGER = [
    "~X",
    "X ^ 5",
    "X >> 1",
    "X << 1",
    "X & 7",
    "(X & 7) % 5",
    "type(X)(np.uint8(X))",
    "np.fmod(X, 3)",
]
_CONDITIONS = ["u > 0", "u > 1", "i % 3 > 0", "i > 20"]


class _Writer:
    def __init__(self, seed):
        self.pick = (draw := random.Random(seed)).choice
        self.dtype = draw.choice(["float32", "float32", "int32", "int64", "int16"])
        self.forms = _ANY + (_FLOAT if self.dtype == "float32" else _INTEGER)
        self.count = 0

    def name(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def index(self, counters):
        return self.pick(["0", "2", "u", "u + 1", "i % 3", *(f"{each} % 3" for each in counters)])

    def value(self, numbers, arrays, counters):
        sources = [*numbers[-3:], *(f"{each}[{self.index(counters)}]" for each in arrays)]
        text = self.pick(self.forms).replace("type(X)", f"np.{self.dtype}")
        parts = {"X": self.pick(sources), "Y": self.pick(sources), "C": self.pick(_CONDITIONS)}
        parts["K"] = self.pick(["i", "u", *counters])
        return "".join(parts.get(letter, letter) for letter in text)

    def block(self, length, numbers, arrays, counters, depth):
        numbers, arrays, lines = list(numbers), list(arrays), []
        for _ in range(length):
            kind = self.pick("nnnnaswwbbboo" + "lc" * (depth < 2))
            value = self.value(numbers, arrays, counters)
            if kind == "n":
                numbers.append(self.name("v"))
                lines.append(f"{numbers[-1]} = {value}")
            elif kind == "a":
                others = [self.value(numbers, arrays, counters) for _ in range(2)]
                arrays.append(self.name("s"))
                lines.append(f"{arrays[-1]} = np.array([{value}, {', '.join(others)}])")
            elif kind in "sw":
                places = [f"{each}[{self.index(counters)}]" for each in arrays]
                lines.append(f"{self.pick(places if kind == 's' and places else numbers[-3:])} = {value}")
            elif kind == "b":
                lines.append("barrier()")
            elif kind == "o":
                lines.append(f"out[i, {self.pick(range(SLOTS))}] += {value}")
            else:
                inner = [*counters, self.name("k")] if kind == "l" else counters
                bound = self.pick(["u + 1", "u + 1", "2", "u - 1"])
                lines.append(
                    f"for {inner[-1]} in range({bound}):" if kind == "l" else f"if u > {bound[-1]} - 1:"
                )
                lines += [f"    {line}" for line in self.block(5, numbers, arrays, inner, depth + 1)]
        kept = [*numbers[-2:], *(f"{each}[{self.index(counters)}]" for each in arrays[-2:])]
        return [*lines, "barrier()", *(f"out[i, {self.pick(range(SLOTS))}] += {each}" for each in kept)]


def generate(seed):
    """A module whose kernel `generated(rows, out, u)` calls `work` for each item, and the rows for it."""
    writer = _Writer(seed)
    lines = ["x, y = rows[i]", *writer.block(12, ["x", "y"], [], [], 0)]
    text = "def work(rows, out, u, i):\n" + "".join(f"    {line}\n" for line in lines)
    text += "def generated(rows, out, u):\n    work(rows, out, u, global_id(0))\n"
    rows = np.random.default_rng(seed).integers(-9, 9, (72, 2)).astype(writer.dtype)
    return text, rows / np.float32(4) if writer.dtype == "float32" else rows
