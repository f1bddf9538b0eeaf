"""Kernels written in OpenCL C or SPIR-V, called with checked arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
import pyopencl

from .._memory.interop import view_of
from .._memory.view import View, bounds, byte_count, is_contiguous
from .._programs.dispatch import Dispatch, Prologue, kernel_limits
from .._programs.signature import Parameter
from .._runtime.command import WaitFor
from .._runtime.event import Event
from . import arguments, call, sizes
from .pointers import Pointer, launch_with
from .sizes import Size, SizeChecker

if TYPE_CHECKING:
    from .program import Program

_T = TypeVar("_T")


class _Call(Protocol):
    def __call__(
        self,
        *args: Any,
        global_size: Size,
        local_size: Size | None = None,
        global_offset: Size | None = None,
        wait_for: WaitFor = None,
    ) -> Event: ...


class _Plan:
    """The launch code for one signature, and the positions of each kind of parameter."""

    def __init__(
        self, program: Program, name: str, parameters: Sequence[Parameter], prologue: Prologue | None = None
    ) -> None:
        self.parameters = parameters
        self.pointers = [i for i, each in enumerate(parameters) if each.space in ("global", "constant")]
        self.locals = [i for i, each in enumerate(parameters) if each.space == "local"]
        self.values = [i for i, each in enumerate(parameters) if not each.is_pointer]
        writes = [not parameters[i].const for i in self.pointers]
        scalars = "".join(arguments.format_of(parameters[i]) for i in self.values)
        slots = [*self.pointers, *self.locals, *self.values]
        self.dispatch = Dispatch(
            program._executable, name, writes, len(self.locals), scalars, slots=slots, prologue=prologue
        )


class Kernel:
    """A kernel of a `Program`, which may be called from any thread.

    `kernel(*args, global_size, local_size=None, global_offset=None, wait_for=None)` enqueues it on the
    current queue of its device and returns an Event. Sizes are in OpenCL's order.

    It has a `name`, `program` and `device`, and the limits `max_work_group_size`,
    `preferred_work_group_size_multiple`, `local_memory_size` and `private_memory_size`.
    """

    __module__ = "cl_core"
    # With `__call__` in a slot, calling a kernel enters the generated function directly.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: _Call

    def __init__(self, program: Program, name: str) -> None:
        self.program = program
        self.name = name
        self.device = device = program.device
        # Users get an object of their own, since launches rely on the arguments that were last set.
        self.raw = program._executable.new_kernel(name)
        limits = kernel_limits(self.raw, device)
        self.max_work_group_size, self.preferred_work_group_size_multiple = limits[:2]
        self.local_memory_size, self.private_memory_size = limits[2:]
        info = pyopencl.kernel_work_group_info
        required = self.raw.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device.raw)
        self._sizes = SizeChecker(name, device, self.max_work_group_size, required)
        parameters = program._executable.signature(name)
        self._guessed: dict[tuple[str, ...], _Plan] = {}
        # For each pointer, the last dtype that passed the checks, if any shape would have.
        self._accepted: list[object] = [None] * self.raw.num_args
        self._plan: _Plan | None = None
        self.__call__ = self._check_and_launch
        if parameters is not None:
            prologue = call.prologue(parameters, self._check_and_launch, self._sizes, self._accepted)
            self._plan = _Plan(program, name, parameters, prologue)
            self.__call__ = self._plan.dispatch.call

    def _check_and_launch(
        self,
        *args: Any,
        global_size: Size,
        local_size: Size | None = None,
        global_offset: Size | None = None,
        wait_for: WaitFor = None,
    ) -> Event:
        if len(args) != len(self._accepted):
            raise TypeError(f"{self._declaration()} takes {len(self._accepted)} arguments, not {len(args)}")
        plan = self._plan or self._guess(args)

        def convert(check: Callable[[Parameter, Any], _T], position: int) -> _T:
            parameter = plan.parameters[position]
            try:
                return check(parameter, args[position])
            except (TypeError, ValueError, OverflowError) as error:
                if type(error) not in (TypeError, ValueError, OverflowError):
                    raise
                which = f"argument {position + 1} of {self.name} (`{parameter}`)"
                raise type(error)(f"{which}: {error}") from None

        pointers = [convert(self._pointer, i) for i in plan.pointers]
        local = tuple(convert(arguments.local_bytes, i) for i in plan.locals)
        values = [convert(arguments.by_value, i) for i in plan.values]
        items, group = self._sizes.check(global_size, local_size)
        offset = None if global_offset is None else sizes.offset(global_offset, items)

        arrays: list[Any] = [*(pointer.value for pointer in pointers), *(args[i] for i in plan.locals)]
        for position, array in zip(plan.pointers + plan.locals, arrays, strict=True):
            if plan.parameters[position].space != "constant" and hasattr(array, "dtype"):
                numbers_as_vectors = plan.parameters[position].lanes > 1 and array.dtype.kind in "biuf"
                self._accepted[position] = None if numbers_as_vectors else array.dtype

        whole = [each.value for each in pointers if isinstance(each.value, View) and not each.value.offset]
        if len(whole) == len(pointers):
            return plan.dispatch.launch(
                [view.allocation for view in whole], local, values, items, group, wait_for, offset
            )
        operands = local, values, items, group, offset
        return launch_with(pointers, self.device, plan.dispatch.command, operands, wait_for)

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
            raise TypeError(f"it needs a Buffer or an array, not {arguments.describe(value)}")
        arguments.check_elements(parameter, array.shape, array.dtype)
        if not contiguous:
            raise ValueError(
                f"a pointer cannot express an array of shape {array.shape} and strides {array.strides}; "
                "pass a contiguous copy in C order"
            )
        if parameter.const is False and (access == "r" or not writable):
            raise ValueError("the array is read-only; if the kernel only reads it, declare the pointer const")
        if parameter.const and access == "w":
            raise ValueError("the kernel reads it, and the array was made with access='w'")
        if parameter.space == "constant" and nbytes > (most := self.device._state.constant_memory_size):
            raise ValueError(f"the array has {nbytes:,} bytes, and constant memory holds {most:,}")
        return Pointer(parameter, array, writable and access != "r" and not parameter.const)

    def _guess(self, args: Sequence[object]) -> _Plan:
        """A plan from the arguments alone, for a driver's own binary that has no signature."""
        spaces = tuple(map(arguments.space_of, args))
        if spaces not in self._guessed:
            parameters = [Parameter(f"arg{i}", space, "unknown") for i, space in enumerate(spaces)]
            self._guessed[spaces] = _Plan(self.program, self.name, parameters)
        return self._guessed[spaces]

    def _declaration(self) -> str:
        return f"{self.name}({', '.join(map(str, self._plan.parameters)) if self._plan else '...'})"

    def __repr__(self) -> str:
        return f"<Kernel {self._declaration()} on {self.device.name!r}>"
