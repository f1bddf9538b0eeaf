"""Random kernels in which run-time Python ints meet a narrow NumPy type, with no cast between them."""

import numpy as np

from fuzz.expressions import Source
from fuzz.general import General, Program, Target

_NARROW = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int32, np.uint32, np.int64)
_CHOICES = ("min({0}, {1})", "max({0}, {1})", "({0} if {2} else {1})", "({0} or {1})")
_ARITHMETIC = (
    *("({0} + {1})", "({0} - {1})", "({0} * {1})", "({0} & {1})", "({0} | {1})", "({0} % ({1} | 1))"),
    *("({0} + 100)", "({0} - 7)", "({0} * 3)", "({0} // 2)", "({0} >> 1)", "({0} << 5)", "({0} ** 2)"),
    *("(-{0})", "(~{0})", "abs({0})", "int({0})", "((int({0}) * int({1}) + 1) & big)"),
)


class PythonInts(General):
    """A variable may hold either class. There is one narrow type, since a join would promote two."""

    def program(self):
        narrow, wide = self.pick(_NARROW), self.pick([np.int64, np.int32, np.int16])
        names = ["i", "big", "other", "a0[i]", "a0[i + 1]", "a0[i]", "int(a1[i])"]
        with self.block("def generated(a0, a1, out0, out1, bins, shift, big, other)"):
            self.line("i = global_id(0)")
            for column in range(4):
                self._variable(names, f"v{column}")
                self.line(f"out0[i, {column}] = v{column}")
            self.line(f"out1[i] = {self._number(names, 1)}")
        sources = Source("a0", narrow, 1), Source("a1", wide, 1)
        targets = (
            Target("out0", np.int64, ("{0}",), True),
            Target("out1", self.pick(_NARROW), ("{0}",), False),
        )
        scalars = dict.fromkeys(("shift", "big", "other"), int)
        return Program("\n".join(self.lines) + "\n", 1, sources, targets, scalars, False, extreme=True)

    def _variable(self, names, name):
        self.line(
            f"{name} = {self._number(names, 2) if self.chance(0.6) else self.pick([0, 1, 100, -1, 2**40])}"
        )
        headers = [f"if {self._test(names)}", "for k in range(i % 4)", "for k in range(shift % 4)"]
        with self.block(self.pick(headers)):
            if self.chance(0.5):
                with self.block(f"if {self._test([*names, name])}"):
                    self.line(f"{name} = {self._number(names, 1)}")
            else:
                self.line(f"{name} = {self._number(names, 1)}")
        if self.chance(0.5):
            with self.block("for k in range(i % 3)"):
                form = self.pick(_CHOICES + _ARITHMETIC)
                self.line(f"{name} = {form.format(name, self._number(names, 0), self._test(names))}")
        names += [name] * 3

    def _test(self, names):
        return f"{self._number(names, 0)} {self.pick(['<', '>', '!='])} {self._number(names, 0)}"

    def _number(self, names, depth):
        if not depth or self.chance(0.2):
            return self.pick(names)
        left, right = self._number(names, depth - 1), self._number(names, depth - 1)
        if self.chance(0.5):
            return self.pick(_ARITHMETIC).format(left, right)
        right = self.pick([right, right, 0, 5, 300, -1, 2**63 - 1])
        return self.pick(_CHOICES).format(left, right, self._test(names))
