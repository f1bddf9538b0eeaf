"""The shortest way to launch one kernel again and again at one size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cl_core as cl
from cl_compiler import _environment, _simulator
from cl_compiler._kernels.kernel import Kernel
from cl_compiler._launch.geometry import Size


def launch_site(
    kernel: Kernel, global_size: Size, local_size: Size | None = None
) -> Callable[[tuple[Any, ...]], cl.Event]:
    """A function that launches a kernel on a tuple of all its arguments.

    It remembers the variant that it last used, so launches of the kernel from elsewhere do not slow it.
    """
    options, wanted_target, is_simulated = kernel._options, _environment.target, _simulator.is_on
    last = kernel._last

    def launch(arguments: tuple[Any, ...]) -> cl.Event:
        nonlocal last
        target, variant, _ = last
        if target == (options.target or wanted_target()) and not is_simulated(options):
            outcome = variant(arguments, global_size, local_size, None)
            if not isinstance(outcome, int):
                return outcome
        event = kernel(*arguments, global_size=global_size, local_size=local_size)
        last = kernel._last
        return event

    return launch
