"""The base class of ki back ends, and the ways to get one."""

import abc
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from .._common.discovery import Registry
from .._common.host import HostBackend
from .._common.sizes import Size
from ._geometry import Geometry, Program, last_axes
from ._launching import Kernel, LaunchCache, cache_for


class Backend(HostBackend):
    """Runs plain functions as kernels. A subclass adds `build` and `enqueue` to the methods for memory."""

    __module__ = "cl_ka_ext.ki"

    options: ClassVar[frozenset[str]] = frozenset({"boundscheck", "fma", "fastmath"})
    """What `compile` and `launch` take besides sizes. These three are permissions, which may be ignored."""
    _recent: LaunchCache | None = None

    @abc.abstractmethod
    def build(
        self, function: FunctionType, arguments: tuple[Any, ...], ndim: int | None, options: Mapping[str, Any]
    ) -> Program:
        """Compile for the active device and a launch of `ndim` axes; for None, the fewest that will do."""

    @abc.abstractmethod
    def enqueue(self, program: Program, arguments: tuple[Any, ...], geometry: Geometry) -> None:
        """Run every work-item, after this thread's earlier work. The arguments' types may be new ones."""

    def compile(self, function: Callable[..., None], /, *arguments: Any, **options: Any) -> Kernel:
        """A kernel to launch again and to query, for the device that work goes to now."""
        cache = cache_for(function, self, self.activate(), options)
        return Kernel(self, cache, cache.build(self, arguments, None))

    def launch(
        self,
        function: Callable[..., None],
        /,
        *arguments: Any,
        ndrange: Size | None = None,
        num_groups: Size | None = None,
        workgroup_size: Size | None = None,
        max_work_group_size: int | None = None,
        **options: Any,
    ) -> None:
        """Start `function(*arguments)` once for each work-item.

        An `ndrange` is rounded up to whole groups, and the extra items run too. Without `workgroup_size` it
        gets groups of at most `max_work_group_size`. Any other size that is not given is one.
        """
        device, cache = self.activate(), self._recent
        if cache is None or cache.function is not function or cache.device is not device or options:
            cache = cache_for(function, self, device, options)
            self._recent = None if options else cache
        cache.run(self, arguments, ndrange, num_groups, workgroup_size, max_work_group_size)

    def max_work_group_dims(self, ndim: int = 3) -> tuple[int, ...]:
        """The longest that a work-group may be on each axis of a launch with `ndim` axes."""
        return last_axes(self.limits.max_work_group_dims, ndim)

    def max_num_groups(self, ndim: int = 3) -> tuple[int, ...]:
        """The most work-groups on each axis of a launch with `ndim` axes."""
        return last_axes(self.limits.max_num_groups, ndim)

    @property
    def multiprocessor_count(self) -> int:
        """How many work-groups the device runs side by side, at the least."""
        return self.limits.multiprocessor_count

    @property
    def supports_subgroups(self) -> bool:
        """Whether kernels have sub-groups of one fixed width."""
        return self.limits.sub_group_size is not None

    @property
    def sub_group_size(self) -> int | None:
        """That width, or None."""
        return self.limits.sub_group_size

    def supports_shuffle(self, dtype: DTypeLike) -> bool:
        """Whether `shuffle_down` moves numbers of a dtype."""
        return np.dtype(dtype) in self.limits.shuffle_dtypes


_registry = Registry("ki", Backend)  # type: ignore[type-abstract]
Backend._registry = _registry


def backends() -> list[str]:
    """The names of the installed back ends. This starts no driver."""
    return _registry.names()


def backend(name: str, /, **options: Any) -> Backend:
    """The back end of a name, such as "opencl", "cpu" or "simulator"."""
    return _registry.create(name, options)


def get_backend(array: object) -> Backend:
    """The back end that owns an array or a view of one. Raises TypeError if there is none."""
    return _registry.owner(array)


def device(array: object) -> Any:
    """The device that holds an array."""
    return _registry.owner(array).device(array)
