"""The built-in back ends of ka."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any

import cl_compiler as clc
from cl_core.extend import group_limit

from .. import ka
from .._common.sizes import MOST_PLANS, Sizes, choose_group, count_groups
from ..extend import Parameter
from .devices import OnDevice, preferred_group_size
from .entry import compile_on, kernel_of
from .item import Extents
from .memory import OnCPU, WithDeviceArrays, WithHostArrays

_Steps = tuple[Any, Extents, Sizes | None, Sizes, Sizes | None]
"""The compiled kernel, both hidden arguments, `global_size` and `local_size`."""


@dataclass(slots=True)
class _Plan:
    """How one `ka.Launch` runs as a launch of the compiler. See `item` for the hidden arguments."""

    launch: ka.Launch
    steps: _Steps


def _fold(sizes: Sizes, rank: int) -> Sizes:
    """Sizes for a launch of `rank` axes, whose first stands for all the leading ones."""
    leading = len(sizes) - rank + 1
    return (math.prod(sizes[:leading]), *sizes[leading:])


@functools.lru_cache(MOST_PLANS)
def _interned(sizes: Sizes) -> Sizes:
    """One object for equal sizes, since the compiler checks a constant fastest by identity."""
    return sizes


class _Compiling(OnDevice, ka.Backend):
    def _launch_rank(self, launch: ka.Launch) -> int:
        """The most axes that the device can launch. The others are folded into one, which costs divisions."""
        group, limits = launch.workgroup_size, self.limits.max_work_group_dims
        for rank in range(len(launch.ndrange), 1, -1) if len(launch.ndrange) <= 3 else (2,):
            if group is None or all(map(operator.le, _fold(group, rank), limits[-rank:])):
                return rank
        return 1

    def _steps(self, launch: ka.Launch, arguments: tuple[Any, ...]) -> _Steps:
        device, kernel, limits = self._device(), launch.kernel, self.limits
        extents, group, rank = Extents(launch.ndrange), launch.workgroup_size, self._launch_rank(launch)
        folded = rank != len(extents)
        hidden = Parameter("ndrange", launch.static_ndrange), Parameter("group", launch.static_workgroup_size)
        entry = kernel_of(kernel.function, kernel.options, hidden, masked=not kernel.unsafe_indices)

        def hide(group: Sizes | None) -> Sizes | None:
            return _interned(group or (1,) * len(extents)) if folded or launch.static_workgroup_size else None

        compiled = compile_on(device, entry, (extents, hide(group), *arguments), rank)
        largest = compiled.max_work_group_size
        if group is not None and math.prod(group) > (limit := group_limit(device, largest)):
            raise ValueError(
                f"workgroup_size {group} has {math.prod(group)} work-items, "
                f"and {kernel.function.__name__}() on {device} allows {limit}"
            )
        if not (folded or compiled.cooperative or kernel.unsafe_indices):
            return compiled, extents, hide(group), launch.ndrange, group  # The compiler chooses and pads.
        if group is None:
            largest = min(largest, preferred_group_size(device, compiled.cooperative))
            axis_limits = limits.max_work_group_dims[-rank:]
            if folded:  # The leading axes share one limit, which holds if the whole group is within it.
                largest, axis_limits = min(largest, *axis_limits), (largest,) * len(extents)
            group = choose_group(extents, largest, axis_limits, limits.multiprocessor_count)
        local_size = _fold(group, rank)
        global_size = tuple(map(operator.mul, _fold(count_groups(extents, group), rank), local_size))
        return compiled, extents, hide(group), global_size, local_size

    def plan(self, launch: ka.Launch, arguments: tuple[Any, ...]) -> _Plan:
        return _Plan(launch, self._steps(launch, arguments))

    def enqueue(self, plan: _Plan, arguments: tuple[Any, ...]) -> None:
        compiled, extents, group, global_size, local_size = plan.steps
        try:
            # Python passes keywords to a method without the dictionary that calling the object would build.
            compiled.__call__(extents, group, *arguments, global_size=global_size, local_size=local_size)
            return
        except ValueError:
            if not self._outdated(plan, arguments):
                raise
        _Compiling.enqueue(self, plan, arguments)

    def _outdated(self, plan: _Plan, arguments: tuple[Any, ...]) -> bool:
        """Replan, and return True, if the ValueError came from sizes that do not suit the new arguments."""
        *_, global_size, local_size = plan.steps
        try:
            steps = self._steps(plan.launch, arguments)
        except ValueError:
            return False
        compiled = steps[0]
        uneven = local_size is None or any(map(operator.mod, global_size, local_size))
        limit = group_limit(compiled.device, compiled.max_work_group_size)
        if (compiled.cooperative and uneven) or math.prod(local_size or ()) > limit:
            plan.steps = steps
            return True
        return False


class OpenCLBackend(WithDeviceArrays, _Compiling):
    """ka on CLArrays: on the current device, unless it was given a platform or a device."""


class CPUBackend(OnCPU, _Compiling):
    """ka on NumPy arrays, in place."""


class SimulatorBackend(WithHostArrays, _Compiling):
    """ka in CPython, with the limits of a real device."""

    name = "simulator"

    def plan(self, launch: ka.Launch, arguments: tuple[Any, ...]) -> _Plan:
        with clc.simulate():  # `breakpoint()` compiles only in the simulator.
            return super().plan(launch, arguments)

    def enqueue(self, plan: _Plan, arguments: tuple[Any, ...]) -> None:
        with clc.simulate():
            super().enqueue(plan, arguments)
