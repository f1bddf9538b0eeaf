"""Kernels of the old interface: the decorator, static sizes, and launches."""

import functools
import math
import sys
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any, overload

from numpy.typing import DTypeLike

from .._common import sizes
from .._common.parameters import check_count, check_function, type_name
from .._common.sizes import NOTHING, UNCHANGING, Size, Sizes, as_sizes, count_groups, fit_group
from ._backend import Backend


class Kernel:
    """What `@ka.kernel` makes. `kernel(backend, workgroup_size, ndrange)` fixes static sizes, if any."""

    __module__ = "cl_ka_ext.ka"

    def __init__(
        self, function: Callable[..., None], unsafe_indices: bool, options: Mapping[str, Any]
    ) -> None:
        functools.update_wrapper(self, function)
        self.function: FunctionType = check_function(function)
        self.unsafe_indices = unsafe_indices
        self.options = options
        self._plans: dict[Hashable, Any] = {}
        self._last: tuple[object, object, object, Any] = (NOTHING, None, None, None)

    def __call__(
        self, backend: Backend, workgroup_size: Size | None = None, ndrange: Size | None = None
    ) -> Callable[..., None]:
        """A function `launch(*arguments, ndrange=None, workgroup_size=None)` for a back end.

        Sizes given here are compile-time constants.
        """
        last_backend, last_group, last_items, last = self._last
        if backend is last_backend and workgroup_size is last_group and ndrange is last_items:
            return last  # type: ignore[no-any-return]
        if not isinstance(backend, Backend):
            raise TypeError(
                f"{self.function.__name__}() takes a ka back end, not a {type_name(backend)}. "
                f"Launch it as {self.function.__name__}(backend)(arguments, ndrange=...)."
            )
        bound = BoundKernel(
            self,
            backend,
            None if workgroup_size is None else as_sizes(workgroup_size, "workgroup_size"),
            None if ndrange is None else as_sizes(ndrange, "ndrange"),
        ).launch
        if type(workgroup_size) in UNCHANGING and type(ndrange) in UNCHANGING:
            self._last = backend, workgroup_size, ndrange, bound
        return bound

    def __reduce__(self) -> str | tuple[Any, ...]:
        # After decoration the name refers to the kernel, so `pickle` could not find the function by name.
        module, name = sys.modules.get(self.function.__module__), self.function.__qualname__
        if getattr(module, name, None) is self:
            return name
        return Kernel, (self.function, self.unsafe_indices, self.options)

    def __repr__(self) -> str:
        return f"<ka.Kernel {self.function.__name__}>"


@dataclass(frozen=True, slots=True)
class Launch:
    """A checked launch of at least one work-item. A `workgroup_size` has the rank of the `ndrange`."""

    __module__ = "cl_ka_ext.ka"

    kernel: Kernel
    ndrange: Sizes
    workgroup_size: Sizes | None
    """None leaves the choice to the back end."""
    static_ndrange: bool
    static_workgroup_size: bool


@dataclass(slots=True, eq=False)
class BoundKernel:
    """A `kernel` with its `backend` and its static sizes."""

    kernel: Kernel
    backend: Backend
    workgroup_size: Sizes | None
    ndrange: Sizes | None
    _last: tuple[object, object, object, Any] = (NOTHING, None, None, None)

    def launch(
        self, *arguments: Any, ndrange: Size | None = None, workgroup_size: Size | None = None
    ) -> None:
        """Start the kernel once for each index of the ndrange."""
        backend = self.backend
        device = backend.activate()
        last_items, last_group, last_device, plan = self._last
        same_items = ndrange is last_items or (type(ndrange) is int and ndrange == last_items)
        if not same_items or workgroup_size is not last_group or device is not last_device:
            items = None if ndrange is None else as_sizes(ndrange, "ndrange")
            group = None if workgroup_size is None else as_sizes(workgroup_size, "workgroup_size")
            key = (type(backend), device, items, group, self.ndrange, self.workgroup_size)
            plan = self.kernel._plans.get(key)
            if plan is None and (plan := self._plan(key, items, group, arguments)) is None:
                return
            if type(ndrange) in UNCHANGING and type(workgroup_size) in UNCHANGING:
                self._last = ndrange, workgroup_size, device, plan
        try:
            backend.enqueue(plan, arguments)
        except TypeError:
            check_count(self.kernel.function, arguments)  # A back end's own count includes hidden arguments.
            raise

    def _plan(
        self, key: Hashable, items: Sizes | None, group: Sizes | None, arguments: tuple[Any, ...]
    ) -> Any:
        check_count(self.kernel.function, arguments)
        launch, plans = self._check(items, group), self.kernel._plans
        if launch is None:
            return None
        if len(plans) >= sizes.MOST_PLANS:
            plans.clear()
        plan = plans[key] = self.backend.plan(launch, arguments)
        return plan

    def _check(self, items: Sizes | None, group: Sizes | None) -> Launch | None:
        """The launch that static and dynamic sizes make together, or None if it has no item."""
        if items is None:
            items = self.ndrange
        elif self.ndrange not in (None, items):
            raise ValueError(f"ndrange {items} contradicts the static ndrange {self.ndrange}")
        if items is None:
            raise TypeError(
                f"{self.kernel.function.__name__}() needs an ndrange, as in kernel(backend)(..., ndrange=n)"
            )
        # With `ndrange=()` any group size is accepted, so a kernel with a static one takes 0-d arrays.
        groups = [
            fit_group(each, len(items or each), "ndrange")
            for each in (self.workgroup_size, group)
            if each is not None
        ]
        if len(set(groups)) > 1:
            raise ValueError(
                f"workgroup_size {group} contradicts the static workgroup_size {self.workgroup_size}"
            )
        group = groups[0] if groups else None
        if group is not None and math.prod(group) > (largest := self.backend.max_work_group_size):
            raise ValueError(
                f"workgroup_size {group} has {math.prod(group)} work-items, "
                f"and {self.backend.device()} allows {largest}"
            )
        if 0 in items:
            return None
        group = group if items else ()
        if math.prod(items if group is None else (*count_groups(items, group), *group)) > sizes.MOST_ITEMS:
            raise ValueError(f"the number of work-items in {items} overflows a 64-bit integer")
        return Launch(self.kernel, items, group, self.ndrange is not None, self.workgroup_size is not None)


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *,
    unsafe_indices: bool = False,
    boundscheck: bool = True,
    fma: bool = False,
    fastmath: bool = False,
    default_float: DTypeLike | None = None,
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    unsafe_indices: bool = False,
    boundscheck: bool = True,
    fma: bool = False,
    fastmath: bool = False,
    default_float: DTypeLike | None = None,
) -> Any:
    """Make a function a kernel whose padding items do nothing, unless `unsafe_indices` lets them run.

    `boundscheck=False` drops array checks. `fma` and `fastmath` allow faster, differently rounded floats,
    and `default_float` is the precision of Python floats.
    """
    options = {"boundscheck": boundscheck, "fma": fma, "fastmath": fastmath, "default_float": default_float}
    make = functools.partial(Kernel, unsafe_indices=bool(unsafe_indices), options=options)
    return make if function is None else make(function)
