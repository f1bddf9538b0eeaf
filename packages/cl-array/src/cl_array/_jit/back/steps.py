"""A plan: for each statement of a region, whether the host runs it or a kernel does, and in which form."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from cl_array._jit.ir.statements import Loop, Statement


class Form(enum.Enum):
    """How a kernel's work-items share its statements."""

    SERIAL = "one work-item"
    GROUP = "one work-group"
    ITEMS = "a work-item for each iteration"
    BLOCKS = "a work-item for each block of iterations"
    GROUPS = "a work-group for each iteration"


@dataclass(frozen=True)
class Inline:
    """A statement for the kernel of one work-item or one work-group that it shares with its neighbours."""

    statement: Statement
    shared: frozenset[tuple[Loop, int]] = frozenset()
    """The loops whose iterations the items of a group share, each with the depth of its nest."""
    vectors: frozenset[Loop] = frozenset()
    """The loops that may run as a CPU's vectors."""
    width: int = 1
    """The work-items that it can use."""


@dataclass(frozen=True)
class Launch:
    """An independent loop, as a launch over the device."""

    loop: Loop
    depth: int
    """How many loops of its nest become the launch's axes."""
    form: Form
    shared: frozenset[tuple[Loop, int]] = frozenset()
    vectors: frozenset[Loop] = frozenset()
    width: int = 1


@dataclass(frozen=True)
class Host:
    """A statement that the host program runs, with the plans of its bodies."""

    statement: Statement
    bodies: tuple[tuple[Step, ...], ...] = ()


Step = Inline | Launch | Host
