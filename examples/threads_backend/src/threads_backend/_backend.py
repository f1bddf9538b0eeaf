"""The host's core. The base class has checked every shape and size before it calls these methods."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import numpy as np

from cl_ka_ext import ki
from cl_ka_ext.extend import Limits, check_arguments, running_item

from ._item import Team, ThreadItem

_LARGEST_GROUP = 64


class ThreadsBackend(ki.Backend):
    """One thread for each item of a group. The groups run in turn, and a launch ends before it returns."""

    def new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any], unified: bool) -> Any:
        return np.empty(shape, dtype)

    def copy_array(self, destination: Any, source: Any) -> None:
        destination[...] = source.reshape(destination.shape)

    def owns(self, array: object) -> bool:
        return isinstance(array, np.ndarray)

    def synchronize(self) -> None:
        """Nothing is ever left running."""

    def query_limits(self, device: Any) -> Limits:
        return Limits(
            max_work_group_size=_LARGEST_GROUP,
            max_work_group_dims=(_LARGEST_GROUP,) * 3,
            supports_float64=True,
            supports_atomics=True,
            supports_unified=True,
        )

    def build(
        self, function: FunctionType, arguments: tuple[Any, ...], ndim: int | None, options: Mapping[str, Any]
    ) -> ki.Program:
        check_arguments(function, arguments)
        return ki.Program(function, _LARGEST_GROUP, preferred_work_group_size=8)

    def enqueue(self, program: ki.Program, arguments: tuple[Any, ...], geometry: ki.Geometry) -> None:
        check_arguments(program.code, arguments)
        team = Team(geometry)
        failures: list[BaseException] = []

        def work(local: tuple[int, ...]) -> None:
            try:
                for group in np.ndindex(geometry.num_groups):
                    running_item.set(ThreadItem(team, group, local))  # Now ki's device functions come to us.
                    program.code(*arguments)
                    team.meet(ended=True)
            except BaseException as error:
                failures.append(error)
                team.abort()

        threads = [
            threading.Thread(target=work, args=(local,)) for local in np.ndindex(geometry.workgroup_size)
        ]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        finally:
            team.abort()  # After Ctrl-C, the threads end at their next barrier.
        if failures:
            # The others only learnt of the failure at a barrier.
            raise min(failures, key=lambda error: isinstance(error, threading.BrokenBarrierError))
