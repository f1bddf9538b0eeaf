"""The built-in back ends of ki."""

import contextlib
from collections.abc import Mapping
from types import FunctionType
from typing import Any, Self

import cl_compiler as clc
import cl_core as cl
from cl_core.extend import Selector

from .. import ki
from .devices import OnDevice, preferred_group_size
from .entry import compile_on, kernel_of
from .memory import OnCPU, WithDeviceArrays, WithHostArrays

_NEEDS_MORE_AXES = "asks for an axis that a launch"


class _Compiling(OnDevice, ki.Backend):
    options = ki.Backend.options | {"default_float", "target"}

    def build(
        self, function: FunctionType, arguments: tuple[Any, ...], ndim: int | None, options: Mapping[str, Any]
    ) -> ki.Program:
        device, kernel = self._device(), kernel_of(function, options)
        rank = ndim or 1
        while True:
            try:
                compiled = compile_on(device, kernel, arguments, rank)
                break
            except clc.CompileError as error:
                if ndim or rank == 3 or _NEEDS_MORE_AXES not in str(error):
                    raise
                rank += 1
        preferred = preferred_group_size(device, compiled.cooperative)
        return ki.Program(compiled.__call__, compiled.max_work_group_size, preferred, rank)

    def enqueue(self, program: ki.Program, arguments: tuple[Any, ...], geometry: ki.Geometry) -> None:
        program.code(*arguments, global_size=geometry.global_size, local_size=geometry.workgroup_size)


class OpenCLBackend(WithDeviceArrays, _Compiling):
    """ki on CLArrays. It stays on one platform: the given one, else that of the current device."""

    switches = True

    def __init__(
        self, *, platform: cl.Platform | Selector | None = None, device: Selector | None = None
    ) -> None:
        if platform is None and device is None:
            with contextlib.suppress(cl.NoDeviceError):  # `functional` is then false, and work says why.
                platform = cl.device().platform
        super().__init__(platform=platform, device=device)

    @classmethod
    def for_array(cls, array: object) -> Self | None:
        tied = super().for_array(array)
        if tied is None:
            return None
        following = cls(platform=tied.platform)
        return following if following.device() is tied.device() else tied


class CPUBackend(OnCPU, _Compiling):
    """ki on NumPy arrays, in place."""


class SimulatorBackend(WithHostArrays, _Compiling):
    """ki in CPython, with the limits of a real device."""

    name = "simulator"

    def build(
        self, function: FunctionType, arguments: tuple[Any, ...], ndim: int | None, options: Mapping[str, Any]
    ) -> ki.Program:
        with clc.simulate():  # `breakpoint()` compiles only in the simulator.
            return super().build(function, arguments, ndim, options)

    def enqueue(self, program: ki.Program, arguments: tuple[Any, ...], geometry: ki.Geometry) -> None:
        with clc.simulate():
            super().enqueue(program, arguments, geometry)
