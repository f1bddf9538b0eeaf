"""Tell whether two integers are sure to be equal, because they are computed in the same way."""

from __future__ import annotations

from cl_compiler._ir.types import Operand


class Definitions(dict[Operand, tuple[object, tuple[Operand, ...]]]):
    """The pure operation and the operands behind each integer value."""

    def same(self, one: Operand, other: Operand) -> bool:
        """Whether two operands are equal in every run."""
        pending, seen = [(one, other)], set()
        while pending:
            left, right = pair = pending.pop()
            if left == right or pair in seen:
                continue
            seen.add(pair)
            if left not in self or right not in self or left.type is not right.type:
                return False
            if self[left][0] != self[right][0]:
                return False
            pending += zip(self[left][1], self[right][1], strict=True)
        return True
