"""From the sizes that a launch is given to the exact groups that run."""

import math
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._common.host import Limits
from .._common.sizes import MOST_ITEMS, Sizes, choose_group, count_groups, fit_group

MOST_AXES = 3


@dataclass(frozen=True, slots=True)
class Program:
    """What a back end built from a function. `code` is its own, and comes back to it in `enqueue`."""

    __module__ = "cl_ka_ext.ki"

    code: Any
    max_work_group_size: int
    preferred_work_group_size: int = 256
    """The most that an automatic size should be."""
    ndim: int = 1


@dataclass(frozen=True, slots=True)
class Geometry:
    """A checked launch of at least one work-item. Each field has one to three axes, in NumPy's order."""

    __module__ = "cl_ka_ext.ki"

    num_groups: Sizes
    workgroup_size: Sizes
    global_size: Sizes


class Request(NamedTuple):
    """The sizes that a launch was given."""

    ndrange: Sizes | None
    num_groups: Sizes | None
    workgroup_size: Sizes | None
    max_work_group_size: Sizes | None

    def rank(self) -> int | None:
        """The number of axes, or None if nothing was given. Raises for what is wrong on any device."""
        if self.ndrange is not None and self.num_groups is not None:
            raise ValueError("give ndrange or num_groups, not both")
        cap = self.max_work_group_size
        if cap is not None and (len(cap) != 1 or 0 in cap):
            raise ValueError(f"max_work_group_size must be one positive integer, not {cap}")
        fields = zip(self._fields, self[:3], strict=False)
        given = [(name, sizes) for name, sizes in fields if sizes is not None]
        for name, sizes in given:
            if (axes := len(sizes)) > MOST_AXES:
                raise ValueError(f"{name} {sizes} has {axes} axes, and a launch has at most {MOST_AXES}")
        if not given:
            return None
        name, rank = given[0][0], max(len(given[0][1]), 1)
        fit_group(self.workgroup_size or (), rank, name)
        return rank


def last_axes(limits: Sizes, ndim: int) -> Sizes:
    """The per-axis limits of a launch with `ndim` axes."""
    if not 1 <= operator.index(ndim) <= MOST_AXES:
        raise ValueError(f"a launch has one to {MOST_AXES} axes, not {ndim}")
    return limits[MOST_AXES - ndim :]


def resolve(request: Request, program: Program, limits: Limits, what: str) -> Geometry | None:
    """The groups to launch, or None if there is no item. `what` names the kernel and its device."""
    rank = request.rank() or program.ndim
    ones = (1,) * rank
    axis_limits = last_axes(limits.max_work_group_dims, rank)
    largest = min(program.max_work_group_size, limits.max_work_group_size)
    allowed = min(largest, *request.max_work_group_size or (largest,))
    if request.ndrange and request.workgroup_size is None:
        preferred = min(allowed, program.preferred_work_group_size)
        group = choose_group(request.ndrange, preferred, axis_limits, limits.multiprocessor_count)
    else:
        group = fit_group(request.workgroup_size or (), rank, "the launch")
    if math.prod(group) > allowed:
        source = what if allowed == largest else "max_work_group_size"
        raise ValueError(
            f"workgroup_size {group} has {math.prod(group)} work-items, and {source} allows {allowed}"
        )
    if any(map(operator.gt, group, axis_limits)):
        raise ValueError(f"workgroup_size {group} exceeds {axis_limits}, the limits of each axis for {what}")
    counts = count_groups(request.ndrange, group) if request.ndrange else request.num_groups or ones
    if 0 in counts:
        return None
    items = tuple(map(operator.mul, counts, group))
    most = last_axes(limits.max_num_groups, rank)
    if any(map(operator.gt, counts, most)):
        raise ValueError(f"the launch needs {counts} work-groups, and {what} allows {most}")
    if math.prod(items) > MOST_ITEMS:
        raise ValueError(f"the number of work-items in {items} overflows a 64-bit integer")
    return Geometry(counts, group, items)
