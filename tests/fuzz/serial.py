"""Random kernels for one work-item, whose long loops over arrays a driver vectorises along the loop."""

import numpy as np

from fuzz.expressions import INTEGERS, Expression, Scope, Source
from fuzz.general import General, Program


class Serial(General):
    """With one item there is no race, so it may write any element of any array."""

    def program(self):
        sources = [Source(f"a{n}", self.pick(self.dtypes), 1) for n in range(self.random.randint(1, 3))]
        scope = Scope({"shift": int}, {"shift"}, ["shift"], list(sources))
        with self.block(f"def generated({', '.join(source.name for source in sources)}, bins, shift)"):
            for _ in range(self.random.randint(1, 3)):
                self._long_loop(scope.nested(), sources)
        return Program(
            "\n".join(self.lines) + "\n", 1, tuple(sources), (), {"shift": int}, False, serial=True
        )

    def _long_loop(self, scope, sources):
        total, count, k = self.name("v"), self.name("n"), self.name("k")
        cls = self.pick(self.classes)
        self.line(f"{total}, {count} = {self.cast(cls, Expression('shift', int))}, 0")
        lengths = ", ".join(f"len({source.name})" for source in sources)
        length = self.near(f"min({lengths})" if sources[1:] else lengths)
        span = self.pick(["{}"] * 4 + ["1, {}", "0, {}, 2", "{} - 1, -1, -1", "2, {} - 2"]).format(length)
        scope.numbers |= {total: cls, k: int} | {f"{name}[{k}]": kind for name, kind, _ in sources}
        scope.fixed |= {name for name in scope.numbers if name != total}
        scope.counters = [k]
        with self.block(f"for {k} in range({span})", loop=True):
            for _ in range(self.pick([1, 1, 2, 3])):
                self._step(scope, sources, total, count, k)
        name, kind, _ = self.pick(sources)
        self.line(f"{name}[0], bins[0] = {self.cast(kind, (total, cls))}, {count}")

    def _step(self, scope, sources, total, count, k):
        (name, cls, _), (other, kind, _) = self.pick(sources), self.pick(sources)
        element = Expression(f"{other}[{k}]", kind)
        match self.random.randrange(8):
            case 0 | 1:  # A conversion, and another back to the array's class.
                middle = self.pick([int, int, bool, *self.classes])
                value = Expression(self.cast(middle, element), middle)
                # NumPy stores its floats in unsigned arrays as the processor happens to convert them.
                direct = middle in (int, bool, *INTEGERS) and (cls not in INTEGERS or self.lets_raise())
                self.line(f"{name}[{k}] = {value.text if direct else self.cast(cls, value)}")
            case 2:
                self.line(f"{name}[{k}] = {self.typed(scope, cls).text}")
            case 3:
                earlier = Expression(f"{other}[{k} - {self.random.randint(1, 9)}]", kind)
                self.line(
                    f"{name}[{k}] {'^' if cls is np.bool_ else self.pick('+-')}= {self.cast(cls, earlier)}"
                )
            case 4:
                value = self.typed(scope, scope.numbers[total], 1).text
                self.line(f"{total} = {self.pick(['min', 'max'])}({total}, {value})")
            case 5:
                self.assign(scope)
            case 6:
                with self.block(f"if {self.condition(scope, 0).text}"):
                    self.line(f"{name}[{count}] = {self.cast(cls, element)}")
                    self.line(f"{count} += 1")
            case _:
                with self.block(f"if {self.condition(scope, 0).text}"):
                    counted = f"bins[{self.cast(int, element)} % len(bins)] += 1"
                    self.line(self.pick([counted, counted, "continue", "break"]))
