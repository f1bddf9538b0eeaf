"""Random statements on views, small arrays and closures, where two names can mean one memory."""

import numpy as np

from fuzz.expressions import Helper, Source, spell
from fuzz.sweeps import Sweeps

COLUMNS = 4


class Structures(Sweeps):
    """The statements that make, share and change arrays, and those that capture or join variables."""

    def __init__(self, seed, fp64):
        super().__init__(seed, fp64)
        self.ids = ()
        self.targets = ()

    def small_array(self, scope):
        if scope.smalls and self.chance(0.7):
            name, (cls, length) = self.pick(scope.smalls.items())
            other = self.pick(each for each, kind in scope.smalls.items() if kind == (cls, length))
            value = self.typed(scope, cls, 1).text
            index = self.index(scope, str(length)) if self.chance(0.5) else self.random.randrange(length)
            forms = [f"{name}[{index}] = {value}"] * 3 + [f"{name} += {value}", f"{name}[:] = {other}[::-1]"]
            forms += [f"{name} = {name} * {value} - {other}[::-1]", f"{name}[1:] += {other}[:-1]"]
            forms += [f"{name} -= {other}", f"{name}[0], {other}[{index}] = {other}[{index}], {name}[0]"]
            forms += [f"{name}[:] = np.where({name} > {value}, {other}, {value})", f"{name} = {other}.copy()"]
            self.line(self.pick(forms))
        elif (cls := self.pick(self.dtypes)) is not np.bool_:
            name, length = self.name("s"), self.random.randint(2, 4)
            items = ", ".join(self.typed(scope, cls, 1).text for _ in range(length))
            made = f"np.array([{items}])" if self.chance(0.7) else f"np.zeros({length}, np.{spell(cls)})"
            self.line(f"{name} = {made}")
            scope.smalls[name] = cls, length

    def share(self, scope):
        """Give a small array, or the row that the work-item owns, another name."""
        rows = [target for target in self.targets if target.has_columns and target.cls is not np.bool_]
        name = self.name("s")
        if rows and self.chance(0.5):
            target = self.pick(rows)
            cut, length = self.pick([("", COLUMNS), (", 1:", COLUMNS - 1), ("][::-2", COLUMNS // 2)])
            self.line(f"{name} = {target.name}[{target.place(self.ids)}{cut}]")
            scope.smalls[name] = target.cls, length
        elif scope.smalls:
            one, kind = self.pick(scope.smalls.items())
            other = self.pick(each for each in scope.smalls if scope.smalls[each] == kind)
            if self.chance(0.3):
                self.line(self.pick([f"{one}, {other} = {other}, {one}", f"{one} = {other}[::-1]"]))
                return
            choice = (
                f"{one} if {self.condition(scope, 0).text} else {other}{self.pick(['', '[::-1]', ' + 1'])}"
            )
            self.line(f"{name} = {self.pick([one, f'{one}[::-1]', f'+{one}', choice])}")
            scope.smalls[name] = kind

    def view(self, scope):
        if not scope.sources:
            return
        source, cls, rank = self.pick(scope.sources)
        start = self.pick(["", "1", "-2", self.affine(scope)])
        stop = self.pick(["", "", "-1", self.affine(scope)])
        step = self.pick(["2", "-1", "-3", f"{self.affine(scope)} | 1"])
        cut = self.pick(["1:", ":-1", "::-1", "::2", f"{start}:{stop}", f"{start}:{stop}:{step}"])
        if source.startswith("w") and self.chance(0.6):
            self.line(f"{source} = {source}[{cut}]")
            return
        forms = [(f"[{cut}]", rank)]
        if rank == 2:
            row, column = (self.index(scope, f"{source}.shape[{axis}]") for axis in (0, 1))
            forms += [(f"[{row}]", 1), (f"[:, {column}]", 1), (f"[{row}, {cut}]", 1), (".T", 2)]
        suffix, rank = self.pick(forms)
        self.line(f"{(name := self.name('w'))} = {source}{suffix}")
        scope.sources.append(Source(name, cls, rank))

    def closure(self, scope):
        """A function that sees the variables as they are when it is called, and may change an array."""
        inner, name, parameter = scope.nested(), self.name("f"), self.name("p")
        inner.numbers[parameter] = int
        inner.counters.append(parameter)
        text, cls = self.any(inner)
        if scope.smalls and self.chance(0.7):
            array, (element, length) = self.pick(scope.smalls.items())
            with self.block(f"def {name}({parameter})"):
                self.line(f"{array}[{parameter} % {length}] += {self.typed(inner, element, 1).text}")
                self.line(f"return {text}")
        else:
            self.line(f"{name} = lambda {parameter}: {text}")
        scope.closures.append(Helper(name, (), (int,), (cls,)))

    def join(self, scope):
        """A Python number that takes a NumPy type on some paths."""
        name, cls = self.name("v"), self.pick(self.dtypes)
        if cls is np.bool_:
            return
        self.line(f"{name} = {self.random.randint(0, 3)}")
        looped = f"for {self.name('k')} in range({self.affine(scope)} % 3)"
        with self.block(self.pick([f"if {self.condition(scope).text}", looped])):
            self.line(f"{name} {self.pick(['', '+', '*'])}= {self.typed(scope, cls, 1).text}")
        self.line(f"{name} = {spell(cls)}({name})")
        scope.numbers[name] = cls

    def assign_within(self, scope):
        """An assignment that a short circuit may skip."""
        if names := [
            name for name in scope.numbers if name not in scope.fixed and name not in scope.counters
        ]:
            name = self.pick(names)
            assigned = f"({name} := {self.typed(scope, scope.numbers[name], 1).text}) != {name} * 2"
            test = f"{self.condition(scope, 0).text} {self.pick(['and', 'or'])} {assigned}"
            self.line(f"{(result := self.name('v'))} = bool({test})")
            scope.numbers[result] = bool
