"""The kernel that the front end is writing: its options, and all that is known about it so far."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._ir import nodes
from cl_compiler._ir.types import Memory, Operand, Position, Variable
from cl_compiler._typing import aliasing, limits
from cl_compiler._typing.definitions import Definitions
from cl_compiler._typing.formulas import Formulas
from cl_compiler._typing.inputs import Inputs
from cl_compiler._typing.values import Array, DType, Host
from cl_core import Device


@dataclass(frozen=True, slots=True)
class Options:
    """The arguments of `@kernel`."""

    boundscheck: bool = True
    fma: bool = False
    fastmath: bool = False
    default_float: DType | None = None
    target: str | None = None
    library: bool = False
    ordered: bool = False
    """Whether a library's own loops keep the order of their float sums too."""
    across_items: bool = True
    """Whether a CPU may run neighbouring work-items as one vector."""
    varying: frozenset[str] = frozenset()
    """The labels of captured numbers that are read at each launch, as arguments are."""


@dataclass(frozen=True, slots=True)
class Site:
    """A place in the source that can fail or print, and how the host formats the numbers that it sends."""

    position: Position | None
    render: Callable[..., str | BaseException]
    numbers: tuple[tuple[DType, bool], ...]
    """The dtype and weakness of each number sent."""
    exception: type[BaseException] | None = None


@dataclass(frozen=True, slots=True)
class Cost:
    """How much IR has come from inlining one helper."""

    total: int = 0
    big_tree: bool = False
    """Whether its last copy was large and called other helpers."""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A state that `KernelDraft.rollback` can return to."""

    lengths: list[tuple[list[Any], int]]
    inlined: dict[object, Cost]


class KernelDraft:
    """One kernel under construction. It knows nothing of Python's syntax."""

    def __init__(self, device: Device, options: Options, rank: int) -> None:
        self.device, self.options, self.rank = device, options, rank
        widest = np.dtype(np.float64 if "fp64" in device.features else np.float32)
        self.weak_float: DType = widest if options.default_float is None else options.default_float
        self.weak_complex: DType = np.result_type(self.weak_float, np.complex64)
        self.arguments: list[Host] = []
        self.inputs = Inputs()
        self.formulas = Formulas()
        self.definitions = Definitions()
        self.sites: list[Site] = []
        self.events: list[aliasing.Event] = []
        self.access: dict[Memory, str] = {}
        """What the kernel may do to each global memory: "r", "w", "rw", or "" for a read-only view."""
        self.bounded_extents: set[Operand] = set()
        """The lengths that a constant in the source limits, such as that of `a[:8]`."""
        self.local_memories: dict[object, Memory] = {}
        self.local_arrays: set[Array] = set()
        """What each call of `local_array` returned. Calls from one place share a memory."""
        self.item_variables: dict[str, Variable] = {}
        """State that a work-item keeps for its whole run, such as its place in its random stream."""
        self.overflow_checks: list[tuple[Operand, nodes.Body]] = []
        """Each result of Python int arithmetic that may overflow, with the statements that check it."""
        self.rounding_checks: list[tuple[Operand, nodes.Body]] = []
        """Each float that an integer became where paths meet, with the statements that check its value."""
        self.range_checks: list[tuple[Operand, nodes.Body, nodes.Body]] = []
        """Each float32 that stands for a Python float, its check, and one that lets it become infinite."""
        self.numpy_results: set[Operand] = set()
        """The results of operators on a NumPy float32, which round a Python float to that type first."""
        self.cast_numbers: list[Operand] = []
        """The Python numbers that are cast to a NumPy integer. They must fit, even if that is unused."""
        self.half_bits: dict[Operand, Operand] = {}
        """For each float32 that was unpacked from a float16, the original bits."""
        self.on_trial = False
        """Whether the code being written will be thrown away, once its result's type is known."""
        self.cooperative = False
        """Whether the items of a group work together, so that a launch cannot be padded."""
        self.inlined: dict[object, Cost] = {}
        self.inline_demands = 0
        self.steps = 0

    def keep_inline(self) -> None:
        """Make sure that the calls which led here are inlined, as barriers and per-item state require."""
        self.inline_demands += 1

    def spend(self, steps: int) -> None:
        """Count operations towards the limit. Drivers inline every function, so each call counts in full."""
        self.steps += steps
        if self.steps > limits.OPERATIONS:
            problem = (
                f"the kernel has over {limits.OPERATIONS} operations once helpers and loops are expanded"
            )
            raise Refusal(problem, "Use loops in place of unrolling and repeated calls, or split the kernel.")

    def checkpoint(self, *lists: list[Any]) -> Checkpoint:
        """Mark the start of code that may be thrown away. The caller adds any lists that it will grow."""
        return Checkpoint([(each, len(each)) for each in (self.events, *lists)], dict(self.inlined))

    def rollback(self, checkpoint: Checkpoint) -> None:
        """Forget the effects of the code since a checkpoint.

        Inputs and sites stay, because a helper that has become a function may refer to them and is reused.
        `steps` stays too, so that the limit bounds the time spent on abandoned attempts.
        """
        for each, length in checkpoint.lengths:
            del each[length:]
        self.inlined = dict(checkpoint.inlined)

    @contextmanager
    def recording(self, events: list[aliasing.Event]) -> Iterator[None]:
        """Record memory accesses in another list for a while."""
        outer, self.events = self.events, events
        try:
            yield
        finally:
            self.events = outer
