"""The statements of the IR, and the functions and kernels made of them.

Every operand is a value or a constant, so control flow is the only nesting. A Break, Continue or Return is
the last statement of its body. The passes lower the high-level statements; the writers never see one.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from cl_compiler._ir.operations import AtomicOp, Builtin, LaunchSize, Op, QueryOp, SubGroupOp, TensorOp
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Parameter, Position, Type, Value, Variable


@dataclass(frozen=True, slots=True, eq=False)
class Statement:
    """The base class of all statements."""

    position: Position | None


Body: TypeAlias = list[Statement]


@dataclass(frozen=True, slots=True, eq=False)
class Compute(Statement):
    """A pure operation."""

    result: Value
    op: Op | Builtin
    operands: tuple[Operand, ...]
    exact: bool = False
    """A promise that this integer arithmetic does not overflow, as with the address of a checked element."""

    @property
    def chosen_lanes(self) -> list[int]:
        """The lanes that a LANE or SHUFFLE takes."""
        places = self.operands[-self.result.type.lanes :]
        return [int(place.value) for place in places if isinstance(place, Constant)]


@dataclass(frozen=True, slots=True, eq=False)
class Query(Statement):
    """An id or size, as I64. The axis is OpenCL's: 0 varies fastest."""

    result: Value
    op: QueryOp
    axis: int


@dataclass(frozen=True, slots=True, eq=False)
class Read(Statement):
    """The present content of a variable."""

    result: Value
    variable: Variable


@dataclass(frozen=True, slots=True, eq=False)
class Assign(Statement):
    """Change a variable."""

    variable: Variable
    value: Operand


@dataclass(frozen=True, slots=True, eq=False)
class Load(Statement):
    """Read the address `memory + index`, where the index is I64.

    The result's type may differ from the memory's element; the address is aligned for it. Several results
    (2, 4, 8 or 16, of one type) are consecutive, and come in one vector access. So are the lanes of a
    result that is a vector, whose address is aligned for one lane.
    """

    results: tuple[Value, ...]
    memory: Memory
    index: Operand
    aligned: bool = False
    """Whether the address is aligned for the whole vector."""
    volatile: bool = False
    """Whether the driver must neither drop nor move this load of a scalar. Our own passes may do both."""


@dataclass(frozen=True, slots=True, eq=False)
class Store(Statement):
    """Write the address `memory + index`, on the same terms as Load."""

    memory: Memory
    index: Operand
    values: tuple[Operand, ...]
    aligned: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Atomic(Statement):
    """Update the address `memory + index` as the result's type, and give the old content."""

    result: Value
    op: AtomicOp
    memory: Memory
    index: Operand
    operands: tuple[Operand, ...]

    @property
    def only_reads(self) -> bool:
        """Whether it is an OR with zero, which is how the IR spells an atomic load."""
        return self.op is AtomicOp.OR and self.operands[0] == Constant(self.result.type, 0)


@dataclass(frozen=True, slots=True, eq=False)
class Barrier(Statement):
    """Wait for the work-group, and fence local and global memory. Only the kernel's own body has these."""


@dataclass(frozen=True, slots=True, eq=False)
class SubGroup(Statement):
    """A sub-group operation. Queries give U32, and a barrier has no result."""

    result: Value | None
    op: SubGroupOp
    operands: tuple[Operand, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Tensor(Statement):
    """An instruction of GPUs that have tensor cores. Its first operands are an I64 index for each memory."""

    results: tuple[Value, ...]
    op: TensorOp
    memories: tuple[Memory, ...]
    operands: tuple[Operand, ...]


@dataclass(frozen=True, slots=True, eq=False)
class If(Statement):
    """Run one of two bodies."""

    condition: Operand
    then: Body
    otherwise: Body


@dataclass(frozen=True, slots=True, eq=False)
class Loop(Statement):
    """Repeat a body until something leaves it."""

    label: Label
    body: Body


@dataclass(frozen=True, slots=True, eq=False)
class For(Statement):
    """Python's `for counter in range(start, stop, step)`, all of one signed type.

    The step is nonzero and stepping never overflows. The counter is visible in the body alone.
    """

    label: Label
    counter: Value
    start: Operand
    stop: Operand
    step: Operand
    direction: int
    """The sign of the step, or 0 if only the run knows it."""
    body: Body


@dataclass(frozen=True, slots=True, eq=False)
class Block(Statement):
    """A body that a Break can leave early, such as an inlined function."""

    label: Label
    body: Body


@dataclass(frozen=True, slots=True, eq=False)
class Break(Statement):
    """Leave an enclosing Loop, For or Block, at any depth."""

    label: Label


@dataclass(frozen=True, slots=True, eq=False)
class Continue(Statement):
    """Go to the next iteration of an enclosing Loop or For, at any depth."""

    label: Label


@dataclass(frozen=True, slots=True, eq=False)
class Call(Statement):
    """Run another function."""

    results: tuple[Value, ...]
    function: Function
    arguments: tuple[Operand, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Return(Statement):
    """Leave the function. An item that leaves the kernel early still reaches every barrier."""

    values: tuple[Operand, ...] = ()


@dataclass(frozen=True, slots=True)
class Report:
    """A failure or message for the host: the number of its site in the source, and the values to show.

    Its record in the log is the site, then two words (low first) for each value. A value is widened to 64
    bits, signed integers with their sign and floats as their bit pattern. A failure has the work-item's
    global id on each OpenCL axis of the launch as its first values.
    """

    site: int
    values: tuple[Operand, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Require(Statement):
    """High-level: unless the condition holds, the item fails and does no more work.

    Without a report, the item stops silently, as padding items do. Either way it still reaches every barrier.
    """

    condition: Operand
    report: Report | None


@dataclass(frozen=True, slots=True, eq=False)
class Index(Statement):
    """High-level: Python's meaning of an I64 index, so `index + extent` if it is negative.

    The item fails, as with Require, unless the result lies in [0, extent). Without a report the user has
    promised that it does, and only the wrapping remains.
    """

    result: Value
    index: Operand
    extent: Operand
    report: Report | None


@dataclass(frozen=True, slots=True, eq=False)
class Print(Statement):
    """High-level: send a message to the host."""

    report: Report


@dataclass(frozen=True, slots=True, eq=False)
class Everyone(Statement):
    """High-level: a body with barriers that stopped items run too, as a group reduction needs.

    `live` is BOOL, visible in the body, and false for those items. To them, values from outside the body are
    arbitrary, except what follows from parameters, constants and queries alone. Nothing jumps out of it.
    """

    live: Value
    body: Body


@dataclass(eq=False, slots=True)
class Function:
    """A helper that is not inlined. It sees its own arguments, and the kernel's parameters and memories."""

    name: str
    arguments: tuple[Value, ...]
    results: tuple[Type, ...]
    body: Body
    can_stop: bool = False
    """Whether the passes have added a last result, which is false if the work-item failed in it."""


@dataclass(eq=False, slots=True)
class KernelIR:
    """A whole program, for launches of one rank.

    Its parameters on the device are, in order: `buffers`, `local_pointers`, `parameters`, and if there is a
    `log`, its three fields. None is BOOL. Variables and declared memories are found by their use.
    """

    name: str
    rank: int
    body: Body
    buffers: list[Memory] = field(default_factory=list)
    local_pointers: list[Memory] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    log: Log | None = None
    functions: list[Function] = field(default_factory=list)
    """Callees before their callers."""
    contract: bool = False
    """Whether `a * b + c` may round once."""
    fast_math: bool = False
    ordered: bool = False
    """Whether the float sums of a library's loops keep their order, as those of users' loops do."""
    across_items: bool = True
    """Whether a CPU may run neighbouring work-items as one vector."""
    lanes: int | None = None
    """For Intel's CPU runtime, how many items to run in one vector."""
    padded_from: list[Operand] = field(default_factory=list)
    """If a launch may be padded, the first id on each of OpenCL's axes whose items do nothing."""
    whole_groups: bool = False
    """Whether each group is launched as one work-item, which loops over the group's items."""
    item_length: int | None = None
    """With `whole_groups`, the statements of one of those items, unless it has a loop of its own."""
    measures: dict[Parameter, LaunchSize | Memory] = field(default_factory=dict)
    """The parameters that the vectoriser adds: the size of a group on an axis, or of a buffer in bytes."""

    @property
    def bodies(self) -> list[Body]:
        """The kernel's own body, then that of each function."""
        return [self.body, *(function.body for function in self.functions)]


@dataclass(frozen=True, slots=True)
class Log:
    """The parameters through which a kernel reaches its queue's report log. The passes add them."""

    memory: Memory
    serial: Parameter
    reporter: Parameter
