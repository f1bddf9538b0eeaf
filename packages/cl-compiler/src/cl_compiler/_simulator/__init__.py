"""Run kernels in CPython, once for each work-item, and report what hardware hides.

This module is the switch. The rest is loaded at the first simulated launch:

    launching    one launch, from its arguments to its event
    captures     stand-ins for the arguments, and for whatever leads to a captured array
    memory       device arrays on the host
    arrays       the arrays that a kernel sees, which tell `races` of each access
    races        who touched each element, and which accesses conflict
    work_items   the intrinsics
    scheduling   the order in which a group's items run, and its barriers
    progress     how far an item has come, which decides who meets at a barrier
    counting     the rounds of loops, for `progress`
    frames       where in the user's code an item is
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from cl_compiler import _environment
from cl_compiler._errors import Refusal
from cl_compiler._typing.context import Options
from cl_compiler._typing.meanings import lowers
from cl_compiler._typing.paths import Step, Test

if TYPE_CHECKING:
    from cl_compiler._front.translator import Translator

_OFF = frozenset({"", "0", "false", "no", "off"})
# Whether to simulate the user's kernels, and whether cl-array's too.
_chosen: ContextVar[tuple[bool, bool] | None] = ContextVar("simulate", default=None)


@contextlib.contextmanager
def simulate(enabled: bool = True, *, library: bool = False) -> Iterator[None]:
    """Have CPython run the kernels that this thread or task launches, once for each work-item.

    Debuggers, `print` and coverage then see them as ordinary functions. Data races and reads of unwritten
    local memory raise RaceError.

    Args:
        enabled: With False, kernels run compiled, whatever `CL_COMPILER_SIMULATE` or an outer block says.
        library: Whether to simulate the kernels of cl-array as well.
    """
    token = _chosen.set((bool(enabled), bool(enabled and library)))
    try:
        yield
    finally:
        _chosen.reset(token)


def is_on(options: Options) -> bool:
    """Whether a kernel with these options is to be simulated now."""
    chosen = _chosen.get()
    if chosen is not None:
        return chosen[options.library]
    setting = _environment.simulate()
    return setting is not None and not options.library and setting.lower() not in _OFF


@lowers(breakpoint)
def _breakpoint(context: Translator) -> None:
    if not is_on(context.options):
        raise Refusal(
            "breakpoint() works only in the simulator",
            "Launch inside `with cl_compiler.simulate():`, or set CL_COMPILER_SIMULATE=1.",
        )
    switch = context.importer.root(context.options).child(Step.CALL, is_on, "the simulator")
    context.importer.guard(switch, Test.IDENTITY, True)
