"""Kernels written in OpenCL C or SPIR-V, called with checked arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyopencl

from . import _arguments, _pointers
from ._allocation import Allocation
from ._buffer import Buffer
from ._event import Event
from ._interop import view_of
from ._launcher import Launcher, kernel_limits
from ._pointers import Pointer
from ._queue import WaitFor
from ._signature import Parameter
from ._view import bounds, byte_count, is_contiguous

if TYPE_CHECKING:
    from ._program import Program

Size: TypeAlias = int | Sequence[int]
_Sizes: TypeAlias = tuple[int, ...]

_MOST_ITEMS = 2**63
# PoCL counts work-groups in 32 bits, and aborts the process past that.
_MOST_GROUPS = 2**32 - 1


class _Plan:
    """A launcher for one signature, with its parameters sorted by how their arguments are checked."""

    def __init__(self, program: Program, name: str, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        numbered = list(enumerate(parameters))
        # Each entry: the position, the access that it refuses, and the last dtype that was found to fit.
        self.pointers: list[list[Any]] = [
            [i, {True: "w", False: "r", None: ""}[each.const], None]
            for i, each in numbered
            if each.space in ("global", "constant")
        ]
        self.locals = [i for i, each in numbered if each.space == "local"]
        # Each entry: the position, and the Python type and range that need no conversion.
        self.values: list[Any] = [(i, *self._plain(each)) for i, each in numbered if not each.is_pointer]
        self.launch = Launcher(
            program,
            name,
            writes=[not parameters[entry[0]].const for entry in self.pointers],
            local_count=len(self.locals),
            scalars="".join(_arguments.format_of(parameters[entry[0]]) for entry in self.values),
            _slots=[
                *(entry[0] for entry in self.pointers),
                *self.locals,
                *(entry[0] for entry in self.values),
            ],
            _checks_access=False,
        ).__call__

    @staticmethod
    def _plain(parameter: Parameter) -> tuple[type | None, float, float]:
        code = _arguments.format_of(parameter)
        if code in "fd":
            return float, -math.inf, math.inf
        if code in "bBhHiIqQ":
            limits = np.iinfo(str(parameter.scalar))
            return int, limits.min, limits.max
        return None, 0, 0


class Kernel:
    """A kernel of a `Program`, which may be called from any thread.

    It has a `name`, `program` and `device`, and the limits `max_work_group_size`, `preferred_multiple`,
    `local_memory_size` and `private_memory_size`.
    """

    __module__ = "cl_core"

    def __init__(self, program: Program, name: str) -> None:
        self.program = program
        self.name = name
        self.device = device = program.device
        # Not the object that we launch, whose arguments are remembered.
        self.raw = program._new_kernel(name)
        (
            self.max_work_group_size,
            self.preferred_multiple,
            self.local_memory_size,
            self.private_memory_size,
        ) = kernel_limits(self.raw, device)
        required = self.raw.get_work_group_info(
            pyopencl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device.raw
        )
        self._required = tuple(required) if any(required) else None
        self._count = self.raw.num_args
        # On a restricted device the driver would choose a group by the hardware's limit.
        self._driver_chooses = (
            self._required is None and device.max_work_group_size == device._hardware.max_work_group_size
        )
        self._last_geometry: tuple[tuple[object, object], tuple[_Sizes, _Sizes | None]] = (
            (None, self),
            ((), None),
        )
        parameters = program._signature(name)
        self._plan = None if parameters is None else _Plan(program, name, parameters)
        self._guessed: dict[tuple[str, ...], _Plan] = {}

    def __call__(
        self,
        *args: Any,
        global_size: Size,
        local_size: Size | None = None,
        global_offset: Size | None = None,
        wait_for: WaitFor = None,
    ) -> Event:
        """Enqueue the kernel on the current queue of its device. Sizes are in OpenCL's order."""
        if len(args) != self._count:
            raise TypeError(f"{self._declaration()} takes {self._count} arguments, not {len(args)}")
        plan = self._plan or self._guess(args)

        items: _Sizes
        if (
            type(global_size) is int
            and local_size is None
            and self._driver_chooses
            and 0 < global_size < 2**31
        ):
            items, group = (global_size,), None
        else:
            asked, geometry = self._last_geometry
            if not (_is_same(global_size, asked[0]) and _is_same(local_size, asked[1])):
                geometry = self._geometry(global_size, local_size)
                self._last_geometry = ((global_size, local_size), geometry)
            items, group = geometry
        offset = None if global_offset is None else self._offset(global_offset, items)

        values = []
        for position, plain, low, high in plan.values:
            value = args[position]
            if type(value) is not plain or not low <= value <= high:
                value = self._convert(_arguments.by_value, plan, position, value)
            values.append(value)
        local: _Sizes = ()
        for position in plan.locals:
            local += (self._convert(_arguments.local_bytes, plan, position, args[position]),)

        allocations = []
        for position, refused, fitting in plan.pointers:
            value = args[position]
            if type(value) is not Buffer:
                break
            view = value._view
            if view.dtype is not fitting or view.offset or view.allocation.access == refused:
                break
            allocations.append(view.allocation)
        else:
            return plan.launch(allocations, local, values, items, group, wait_for, offset)
        return self._launch_checked(plan, args, local, values, items, group, wait_for, offset)

    def _launch_checked(
        self,
        plan: _Plan,
        args: Sequence[Any],
        local: _Sizes,
        values: list[Any],
        items: _Sizes,
        group: _Sizes | None,
        wait_for: WaitFor,
        offset: _Sizes | None,
    ) -> Event:
        pointers: list[Pointer] = []
        allocations: list[Allocation] = []
        for entry in plan.pointers:
            pointer = self._convert(self._pointer, plan, entry[0], args[entry[0]])
            pointers.append(pointer)
            value = pointer.value
            if value is not None and not isinstance(value, np.ndarray) and not value.offset:
                allocations.append(value.allocation)
                if pointer.parameter.lanes == 1 and pointer.parameter.space != "constant":
                    entry[2] = value.dtype
        if len(allocations) == len(pointers):
            return plan.launch(allocations, local, values, items, group, wait_for, offset)
        return _pointers.launch_with(
            pointers,
            self.device,
            lambda placed, waits: plan.launch(placed, local, values, items, group, waits, offset),
            wait_for,
        )

    def _convert(self, check: Any, plan: _Plan, position: int, value: object) -> Any:
        parameter = plan.parameters[position]
        try:
            return check(parameter, value)
        except (TypeError, ValueError, OverflowError) as error:
            if type(error) not in (TypeError, ValueError, OverflowError):
                raise
            raise type(error)(f"argument {position + 1} of {self.name} (`{parameter}`): {error}") from None

    def _pointer(self, parameter: Parameter, value: Any) -> Pointer:
        if value is None:
            return Pointer(parameter, None, False)
        if isinstance(value, np.ndarray):
            array: Any = value
            contiguous, writable, access = value.flags.c_contiguous, value.flags.writeable, "rw"
            nbytes = value.nbytes
        elif (array := view_of(value)) is not None:
            contiguous, writable, access = is_contiguous(array), array.writable, array.allocation.access
            if nbytes := byte_count(array):
                bounds(array)
        elif isinstance(value, pyopencl.MemoryObjectHolder):
            raise TypeError("a pyopencl buffer has no dtype; wrap it with cl_core.Buffer.from_pyopencl")
        else:
            raise TypeError(f"it needs a Buffer or an array, not {_arguments.describe(value)}")
        _arguments.check_elements(parameter, array.shape, array.dtype)
        if not contiguous:
            raise ValueError(
                f"a pointer cannot express an array of shape {array.shape} and strides {array.strides}; "
                "pass a contiguous copy in C order"
            )
        if parameter.const is False and (access == "r" or not writable):
            raise ValueError("the array is read-only; if the kernel only reads it, declare the pointer const")
        if parameter.const and access == "w":
            raise ValueError("the kernel reads it, and the array was made with access='w'")
        if parameter.space == "constant" and nbytes > (most := self.device._constant_memory_size):
            raise ValueError(f"the array has {nbytes:,} bytes, and constant memory holds {most:,}")
        return Pointer(parameter, array, writable and access != "r" and not parameter.const)

    def _guess(self, args: Sequence[object]) -> _Plan:
        """A plan from the arguments alone, for a driver's own binary that has no signature."""
        spaces = tuple(map(_arguments.space_of, args))
        if spaces not in self._guessed:
            parameters = [Parameter(f"arg{i}", space, "unknown") for i, space in enumerate(spaces)]
            self._guessed[spaces] = _Plan(self.program, self.name, parameters)
        return self._guessed[spaces]

    def _geometry(self, global_size: Size, local_size: Size | None) -> tuple[_Sizes, _Sizes | None]:
        items = _arguments.sizes(global_size, "global_size")
        if max(math.prod(items), *items) >= _MOST_ITEMS:
            raise ValueError(f"global_size {items} has more work-items than a device can count")
        if local_size is not None:
            group = _arguments.sizes(local_size, "local_size")
        elif self._required is not None:
            group = self._required[: len(items)]
        elif self._driver_chooses and math.prod(items) <= _MOST_GROUPS:
            return items, None
        else:
            group = self._largest_group(items)
        if len(group) != len(items):
            raise ValueError(f"local_size {group} and global_size {items} differ in their number of axes")
        if self._required is not None and (*group, 1, 1)[:3] != self._required:
            raise ValueError(f"{self.name} requires a local_size of {self._required}, not {group}")
        if not 0 < math.prod(group) <= self.max_work_group_size:
            raise ValueError(
                f"local_size {group} must have 1 to {self.max_work_group_size} work-items "
                f"for {self.name} on {self.device}"
            )
        if any(map(int.__gt__, group, self.device.max_work_item_sizes)):
            raise ValueError(f"local_size {group} exceeds {self.device.max_work_item_sizes} on {self.device}")
        if any(map(int.__mod__, items, group)):
            raise ValueError(f"local_size {group} does not divide global_size {items}")
        if math.prod(items) // math.prod(group) > _MOST_GROUPS:
            raise ValueError(f"global_size {items} in groups of {group} makes over {_MOST_GROUPS:,} groups")
        return items, group

    def _largest_group(self, items: _Sizes) -> _Sizes:
        room, group = self.max_work_group_size, []
        for extent, most in zip(items, self.device.max_work_item_sizes, strict=False):
            group.append(next(size for size in range(min(room, most), 0, -1) if extent % size == 0))
            room //= group[-1]
        return tuple(group)

    @staticmethod
    def _offset(global_offset: Size, items: _Sizes) -> _Sizes:
        offset = _arguments.sizes(global_offset, "global_offset")
        if len(offset) != len(items):
            raise ValueError(f"global_offset {offset} and global_size {items} differ in their number of axes")
        if max(offset) >= _MOST_ITEMS:
            raise ValueError(f"global_offset {offset} is more than a device can count")
        return offset

    def _declaration(self) -> str:
        return f"{self.name}({', '.join(map(str, self._plan.parameters)) if self._plan else '...'})"

    def __repr__(self) -> str:
        return f"<Kernel {self._declaration()} on {self.device.name!r}>"


def _is_same(size: Any, checked: Any) -> bool:
    """Whether a size is one that passed the checks. Equality is not enough: lists change, and 4.0 == 4."""
    kind = type(size)
    if kind is not type(checked):
        return False
    if kind is tuple:
        return size is checked or (all(type(each) is int for each in size) and size == checked)
    return size is None or (kind is int and size == checked)
