"""Random kernels with barriers and group reductions that only some items of a group reach."""

import numpy as np

from fuzz.general import General


class Divergent(General):
    """Items pass numbers only through reductions, so the order of those that skip a barrier cannot matter."""

    def geometry(self):
        return 1, True

    def exchange(self, scope, arguments, depth=0, waits=True):
        """Meet under conditions of the item's own. Plain barriers on both sides of an `if` are an error."""
        if depth < 3 and self.chance(0.9 - 0.25 * depth):
            if self.chance(0.4):
                count = self.pick([self.affine(scope), self.cast(int, self.any(scope, 1))])
                with self.block(f"for {self.name('r')} in range({count} % 4)", loop=True):
                    self._side(scope, arguments, depth, waits)
                return
            guards = [self.condition(scope).text, f"i < len({arguments[0].name}) - 2", "local_id(0) % 3"]
            with self.block(f"if {self.pick(guards)}"):
                self._side(scope, arguments, depth, waits)
            if self.chance(0.4):
                with self.block("else"):
                    self._side(scope, arguments, depth, False)
            return
        if waits and self.chance(0.4):
            self.line("barrier()")
        else:
            name, cls = self.name("v"), self.pick([np.int32, np.uint8, np.int64])
            function = self.pick(["np.add", "np.maximum", "np.bitwise_xor"])
            self.line(f"{name} = group_reduce({function}, {self.typed(scope, cls, 1).text})")
            scope.numbers[name] = cls

    def _side(self, scope, arguments, depth, waits):
        inner = scope.nested()
        if self.chance(0.3):
            self.leave(inner)
        for _ in range(self.pick([1, 1, 2])):
            self.exchange(inner, arguments, depth + 1, waits)
            self.pick([self.store, self.assign])(inner)
        self.store(inner)
