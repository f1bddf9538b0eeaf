"""`Launcher`: how a compiler launches the kernels that it generates."""

from collections.abc import Sequence

from .._programs.dispatch import Dispatch, Launch
from .._runtime.reports import Reporter
from .program import Program


class Launcher:
    """Launches a generated kernel whose parameters are known, with no checks of types or sizes.

    The parameters are one global pointer for each entry of `writes`, `local_count` local pointers, one
    scalar for each `struct` format character of `scalars`, and, with a reporter,
    `global uint *log, uint serial, uint reporter_id`.

    `launcher(allocations, local_bytes, scalars, global_size, local_size, wait_for=None)` returns an Event.

    The queue estimates a launch's work, to choose how to wait. If each work-item loops over many elements,
    `repeats` gives the places of the scalars whose product is their number, and `weight` the cost of one,
    where a short kernel's is 1.
    """

    # With `__call__` in a slot, calling a launcher enters the generated function directly.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Launch

    def __init__(
        self,
        program: Program,
        name: str,
        *,
        writes: Sequence[bool],
        local_count: int = 0,
        scalars: str = "",
        reporter: Reporter | None = None,
        label: str | None = None,
        repeats: Sequence[int] = (),
        weight: float | None = None,
    ) -> None:
        dispatch = Dispatch(
            program._executable,
            name,
            writes,
            local_count,
            scalars,
            reporter,
            label,
            checks_access=True,
            repeats=repeats,
            weight=weight,
        )
        self.program = program
        self.device = program.device
        self.max_work_group_size, self.preferred_work_group_size_multiple = dispatch.limits[:2]
        self.local_memory_size, self.private_memory_size = dispatch.limits[2:]
        self.__call__ = dispatch.launch
