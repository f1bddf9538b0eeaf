"""A plan: for each statement of a region, whether the host runs it or a kernel does, and in which form."""

from __future__ import annotations

import enum
import functools
from dataclasses import dataclass
from typing import NamedTuple

from cl_array._jit.ir.expressions import nodes
from cl_array._jit.ir.statements import Loop, Statement, bodies, own_values

LARGEST_CODE = 5_000
"""The `code_size` up to which a GPU's driver builds a kernel in a second or two."""
_SERIAL_COPIES, _SHARING, _REDUCTION = 9, 40, 300


class Form(enum.Enum):
    """How a kernel's work-items share its statements."""

    SERIAL = "one work-item"
    GROUP = "one work-group"
    ITEMS = "a work-item for each iteration"
    BLOCKS = "a work-item for each block of iterations"
    WARPS = "a sub-group for each iteration"
    COLUMNS = "interleaved work-items for each iteration"
    GROUPS = "a work-group for each iteration"
    DEVICE = "a work-group on each compute unit"


class Team(enum.IntEnum):
    """Work-items of a GPU that follow the same control flow, and compute the same scalars."""

    ITEM = enum.auto()
    WARP = enum.auto()
    """A sub-group."""
    COLUMN = enum.auto()
    """Every so many items of a group, so that neighbouring items belong to neighbouring teams."""
    GROUP = enum.auto()
    DEVICE = enum.auto()


LAUNCHES = {Team.ITEM: Form.ITEMS, Team.WARP: Form.WARPS, Team.COLUMN: Form.COLUMNS, Team.GROUP: Form.GROUPS}
"""The form of a launch that gives each iteration to a team."""


class Share(NamedTuple):
    """A statement that a team hands to the smaller teams within it."""

    statement: Statement
    within: Team
    team: Team
    depth: int = 0
    """How many loops of its nest are dealt out. With none, one of the teams runs the whole statement."""
    batch: int = 1
    """For how many iterations an item loads before it computes."""


@dataclass(frozen=True)
class Inline:
    """A statement for the kernel of one team that it shares with its neighbours."""

    statement: Statement
    shared: frozenset[Share] = frozenset()
    vectors: frozenset[Loop] = frozenset()
    """The loops that may run as a CPU's vectors, or in a GPU's batches."""
    width: int = 1
    """The work-items of a group."""
    team: Team = Team.ITEM

    @property
    def form(self) -> Form:
        """That of its kernel, unless a neighbour has a larger team."""
        return {Team.ITEM: Form.SERIAL, Team.GROUP: Form.GROUP, Team.DEVICE: Form.DEVICE}[self.team]


@dataclass(frozen=True)
class Launch:
    """An independent loop, as a launch over the device."""

    loop: Loop
    depth: int
    """How many loops of its nest become the launch's axes."""
    form: Form
    shared: frozenset[Share] = frozenset()
    vectors: frozenset[Loop] = frozenset()
    width: int = 1


@dataclass(frozen=True)
class Host:
    """A statement that the host program runs, with the plans of its bodies."""

    statement: Statement
    bodies: tuple[tuple[Step, ...], ...] = ()


Step = Inline | Launch | Host


@functools.lru_cache(1024)
def _own_size(statement: Statement) -> int:
    return sum(len(node.operands) for node in nodes(own_values(statement))) + 1


def code_size(step: Inline | Launch) -> int:
    """Roughly how many operations a GPU's kernel has for a step, with each copy of a batched loop."""
    copies = {each.statement: each.batch + (each.batch > 1) for each in step.shared if each.depth}
    copies |= dict.fromkeys(step.vectors, _SERIAL_COPIES)

    def size(statement: Statement) -> int:
        inner = sum(size(each) for body in bodies(statement) for each in body) * copies.get(statement, 1)
        shared = (
            _SHARING + _REDUCTION * len(getattr(statement, "reductions", ())) if statement in copies else 0
        )
        return _own_size(statement) + inner + shared

    return size(step.statement if isinstance(step, Inline) else step.loop)
