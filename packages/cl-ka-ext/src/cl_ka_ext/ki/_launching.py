"""Compiled kernels, and what launches remember about a function so that the next one is cheap."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any

from .._common.memo import memo_of
from .._common.parameters import check_count, check_function
from .._common.sizes import MOST_PLANS, NOTHING, UNCHANGING, Size, as_sizes
from ._geometry import Geometry, Program, Request, resolve

if TYPE_CHECKING:
    from ._backend import Backend


class LaunchCache:
    """The launches of one function on one device, with one set of options."""

    def __init__(self, function: FunctionType, device: Hashable, options: Mapping[str, Any]) -> None:
        self.function = function
        self.device = device
        self.options = options
        self._programs: dict[int | None, Program] = {}
        self._plans: dict[tuple[Any, ...], tuple[Program, Geometry | None]] = {}
        self._last: tuple[Any, ...] = (NOTHING,) * 6

    def build(self, backend: Backend, arguments: tuple[Any, ...], ndim: int | None) -> Program:
        """Compile for these arguments, even if there is a program for other types."""
        check_count(self.function, arguments)
        program = self._programs[ndim] = backend.build(self.function, arguments, ndim, self.options)
        return program

    def _plan(
        self, backend: Backend, arguments: tuple[Any, ...], request: Request
    ) -> tuple[Program, Geometry | None]:
        ndim = request.rank()
        program = self._programs.get(ndim)
        # The cached limit may be for other argument types, so compile again before refusing a group.
        if program is None or math.prod(request.workgroup_size or ()) > program.max_work_group_size:
            program = self.build(backend, arguments, ndim)
        what = f"{self.function.__name__}() on {self.device}"
        if len(self._plans) >= MOST_PLANS:
            self._plans.clear()
        plan = self._plans[request] = program, resolve(request, program, backend._limits(self.device), what)
        return plan

    def run(
        self,
        backend: Backend,
        arguments: tuple[Any, ...],
        ndrange: Size | None,
        num_groups: Size | None,
        workgroup_size: Size | None,
        max_work_group_size: int | None,
    ) -> None:
        """Check the sizes, and enqueue."""
        items, counts, group, cap, key, plan = self._last
        if (
            (items is not ndrange and (type(ndrange) is not int or items != ndrange))
            or (counts is not num_groups and (type(num_groups) is not int or counts != num_groups))
            or group is not workgroup_size
            or cap is not max_work_group_size
        ):
            key = (
                None if ndrange is None else as_sizes(ndrange, "ndrange"),
                None if num_groups is None else as_sizes(num_groups, "num_groups"),
                None if workgroup_size is None else as_sizes(workgroup_size, "workgroup_size"),
                None if max_work_group_size is None else as_sizes(max_work_group_size, "max_work_group_size"),
            )
            plan = self._plans.get(key) or self._plan(backend, arguments, Request(*key))
            given = ndrange, num_groups, workgroup_size, max_work_group_size
            if UNCHANGING.issuperset(map(type, given)):
                self._last = *given, key, plan
        program, geometry = plan
        if geometry is None:
            return
        try:
            backend.enqueue(program, arguments, geometry)
            return
        except ValueError:
            # Launch again only if the group was too large for these arguments: then nothing has run.
            if not self._is_too_large(backend, arguments, Request(*key), geometry):
                raise
        self._plans.clear()
        self._last = (NOTHING,) * 6
        self.run(backend, arguments, ndrange, num_groups, workgroup_size, max_work_group_size)

    def _is_too_large(
        self, backend: Backend, arguments: tuple[Any, ...], request: Request, geometry: Geometry
    ) -> bool:
        try:
            program = self.build(backend, arguments, request.rank())
        except ValueError:
            return False
        return math.prod(geometry.workgroup_size) > program.max_work_group_size


def cache_for(function: Any, backend: Backend, device: Hashable, options: dict[str, Any]) -> LaunchCache:
    """The cache for a function, a device and some options."""
    if type(function) is not FunctionType:
        check_function(function)
    memo = memo_of(function)
    key = (type(backend), device, *options.items()) if options else (type(backend), device)
    try:
        cache: LaunchCache = memo[key]
        return cache
    except (KeyError, TypeError):
        check_function(function)
    for name, value in options.items():
        if name not in backend.options:
            known = ", ".join(
                ["ndrange", "num_groups", "workgroup_size", "max_work_group_size", *sorted(backend.options)]
            )
            raise TypeError(
                f"unknown option {name!r}; {backend!r} takes {known}. A kernel's arguments are positional."
            )
        if not isinstance(value, Hashable):
            raise TypeError(f"option {name} cannot be a {type(value).__name__}")
    memo.setdefault(key, LaunchCache(function, device, options))
    return cache_for(function, backend, device, options)


class Kernel:
    """A function compiled by `backend.compile`, for one `device`. Call it to launch it.

    `max_work_group_size` is that of the code for the arguments that it was compiled with.
    """

    __module__ = "cl_ka_ext.ki"

    def __init__(self, backend: Backend, cache: LaunchCache, program: Program) -> None:
        self.backend = backend
        self.function = cache.function
        self.device: Any = cache.device
        self.max_work_group_size = min(
            program.max_work_group_size, backend._limits(self.device).max_work_group_size
        )
        self._cache = cache

    def __call__(
        self,
        *arguments: Any,
        ndrange: Size | None = None,
        num_groups: Size | None = None,
        workgroup_size: Size | None = None,
        max_work_group_size: int | None = None,
    ) -> None:
        """Launch, with the sizes of `backend.launch`."""
        backend = self.backend
        if (device := backend.activate()) != self.device:
            raise ValueError(
                f"{self.function.__name__}() was compiled for {self.device}, "
                f"and cannot be launched on {device}. Compile it again, or use backend.launch()."
            )
        self._cache.run(backend, arguments, ndrange, num_groups, workgroup_size, max_work_group_size)

    def __repr__(self) -> str:
        return f"<ki.Kernel {self.function.__name__} on {self.device}>"
