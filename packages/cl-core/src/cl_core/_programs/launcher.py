"""Launching kernels: the code that sets arguments, generated for each shape of parameter list."""

from __future__ import annotations

import functools
import itertools
import math
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

import pyopencl
from pyopencl import _cl

from .._runtime import queue
from .._runtime import reports as _reports
from .._runtime.command import Command, WaitFor, submit
from .._runtime.event import Event

if TYPE_CHECKING:
    from .._devices.device import Device
    from .._kernels.program import Program
    from .._runtime.allocation import Allocation

# A scalar of this format is already bytes: a vector, a struct or a half.
PACKED = "s"
# An image or a sampler, as pyopencl's object.
OPAQUE = "o"
_INTEGERS = "bBhHiIqQ"
_reporter_ids = itertools.count(1)

# The driver keeps a kernel's arguments between launches, so only those that changed are set.
_TEMPLATE = """
def bind(device, kernel, describe, label, reporter, reporter_id, check_local, weight{entry_names}):
    thread = device._thread
    set_memory = kernel.set_arg
    set_bytes = kernel._set_arg_buf
    set_number = kernel._set_arg_buf_pack_multi
    {remembered} = None

    def arguments(queue, waits, operands):
        nonlocal {nonlocals}
        [{allocations}], local_bytes, [{scalars}], global_size, local_size, offset = operands
        try:
            {set_arguments}
        except BaseException:  # An argument may have been set, and not remembered.
            {remembered} = None
            raise
        if global_size != last_size:
            last_size, last_work = tuple(global_size), weight * (prod(global_size) + 256)
        queue._work += last_work
        return queue._raw, kernel, global_size, local_size, offset, waits, False, True

    command = describe(arguments)

    def launch(allocations, local_bytes, scalars, global_size, local_size, wait_for=None, offset=None):
        [{allocations}] = allocations
        {submit}

    {entry}

    return command, launch, call
"""
_SUBMIT = """
        {check_access}
        operands = allocations, local_bytes, scalars, global_size, local_size, offset
        queue = thread.queue
        if queue is None or entered() is not None:
            queue = current(device)
        return submit(queue, command, allocations, ({written}), operands, wait_for)
"""


class Entry(NamedTuple):
    """A second way into a launch, which saves a call: the call of `submit` is written out after `source`.

    `source` starts a function `call` that may use `names`. It sets what `launch` takes as parameters, and
    `a0`, `a1`... to the allocations.
    """

    source: str
    names: dict[str, Any]


class _Launch(Protocol):
    def __call__(
        self,
        allocations: Sequence[Allocation],
        local_bytes: tuple[int, ...],
        scalars: Sequence[Any],
        global_size: tuple[int, ...],
        local_size: tuple[int, ...] | None,
        wait_for: WaitFor = None,
        offset: tuple[int, ...] | None = None,
    ) -> Event: ...


def _refuse_write(label: str) -> NoReturn:
    raise ValueError(f"kernel {label!r} writes to memory that was allocated with access='r'")


def _set_arguments(writes: Sequence[bool], local_count: int, scalars: str, slots: Sequence[int]) -> list[str]:
    slot = iter(slots)
    lines = []
    for i in range(len(writes)):
        lines += [
            f"block = a{i}._block",
            f"if block.token is not last_a{i}:",
            f"    set_memory({next(slot)}, block.memory)",
            f"    last_a{i} = block.token",
        ]
    if local_count:
        lines += ["if local_bytes != last_local:", "    check_local(local_bytes)", "    last_local = None"]
        lines += [f"    set_memory({next(slot)}, Local(local_bytes[{i}] or 1))" for i in range(local_count)]
        lines += ["    last_local = tuple(local_bytes)"]
    for i, code in enumerate(scalars):
        if code == OPAQUE:
            lines += [f"if s{i} is not last_s{i}:", f"    set_memory({next(slot)}, s{i})"]
        elif code in "fd":  # By identity, since 0.0 == -0.0.
            lines += [f"if s{i} is not last_s{i}:", f"    set_number(({next(slot)}, b'{code}', s{i}))"]
        else:
            value = f"s{i}" if code == PACKED else f"pack_{code}(s{i})"
            lines += [f"if s{i} != last_s{i}:", f"    set_bytes({next(slot)}, {value})"]
        lines.append(f"    last_s{i} = s{i}")
    return lines


@functools.lru_cache(1024)
def _generate(
    writes: tuple[bool, ...],
    local_count: int,
    scalars: str,
    slots: tuple[int, ...],
    reports: bool,
    checks_access: bool,
    entry: str,
    entry_names: tuple[str, ...],
) -> Callable[..., tuple[Command, _Launch, Any]]:
    pointers = [f"a{i}" for i in range(len(writes))]
    values = [f"s{i}" for i in range(len(scalars))]
    written = list(itertools.compress(pointers, writes))
    remembered = [f"last_{name}" for name in (*pointers, *values, "local", "page", "size", "work")]
    set_arguments = _set_arguments(writes, local_count, scalars, slots)
    if reports:
        first = len(slots)
        set_arguments += [
            "log = queue._log",
            "page = log.page or log.open_page(queue)",
            "if page.token is not last_page:",
            f"    set_memory({first}, page.memory)",
            f"    set_bytes({first + 2}, pack_I(reporter_id))",
            "    last_page = page.token",
            f"set_bytes({first + 1}, pack_I(log.serial % {_reports.SERIALS} + 1))",
            "log.reporters[reporter_id] = reporter",
        ]
    read_only = " or ".join(f"{name}.access == 'r'" for name in written)
    submission = _SUBMIT.format(
        check_access=f"if {read_only}: refuse_write(label)" if checks_access and written else "",
        written="".join(f"{name}, " for name in written),
    )
    source = _TEMPLATE.format(
        entry_names="".join(f", {name}" for name in entry_names),
        remembered=" = ".join(remembered),
        nonlocals=", ".join(remembered),
        allocations=", ".join(pointers),
        scalars=", ".join(values),
        set_arguments=("\n" + 12 * " ").join(set_arguments) or "pass",
        submit=submission,
        entry=entry + submission if entry else "call = None",
    )
    namespace: dict[str, Any] = {
        **{f"pack_{code}": struct.Struct("=" + code).pack for code in _INTEGERS},
        "Local": pyopencl.LocalMemory,
        "current": queue.current,
        "entered": queue.entered.get,
        "prod": math.prod,
        "refuse_write": _refuse_write,
        "submit": submit,
    }
    exec(compile(source, "<cl_core launch>", "exec"), namespace)
    return namespace["bind"]  # type: ignore[no-any-return]


def group_limit(device: Device, reported: int) -> int:
    """The largest group that a user may ask for, given a kernel's `max_work_group_size`.

    NVIDIA's driver reports 256 for every kernel, and takes more if the registers suffice.
    """
    return device.max_work_group_size if device._quirks.understates_group_limit else reported


def kernel_limits(kernel: pyopencl.Kernel, device: Device) -> tuple[int, int, int, int]:
    """The largest group, the preferred multiple of its size, and the bytes of local and private memory."""
    info = pyopencl.kernel_work_group_info
    ask: Any = kernel.get_work_group_info
    largest = min(ask(info.WORK_GROUP_SIZE, device.raw), device.max_work_group_size)
    multiple = min(ask(info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE, device.raw), largest)
    return largest, multiple, ask(info.LOCAL_MEM_SIZE, device.raw), ask(info.PRIVATE_MEM_SIZE, device.raw)


class Launcher:
    """Launches a generated kernel whose parameters are known, with no checks of types or sizes.

    The parameters are one global pointer for each entry of `writes`, `local_count` local pointers, one
    scalar for each `struct` format character of `scalars`, and, with a reporter,
    `global uint *log, uint serial, uint reporter_id`.

    `launcher(allocations, local_bytes, scalars, global_size, local_size, wait_for=None)` returns an Event.
    """

    # With `__call__` in a slot, calling a launcher enters the generated function directly.
    __slots__ = (
        "__call__",
        "__weakref__",
        "_call",
        "_command",
        "device",
        "local_memory_size",
        "max_work_group_size",
        "preferred_work_group_size_multiple",
        "private_memory_size",
        "program",
    )
    __call__: _Launch

    def __init__(
        self,
        program: Program,
        name: str,
        *,
        writes: Sequence[bool],
        local_count: int = 0,
        scalars: str = "",
        reporter: _reports.Reporter | None = None,
        label: str | None = None,
        _slots: Sequence[int] | None = None,
        _kind: str = "kernel",
        _checks_access: bool = True,
        _entry: Entry | None = None,
    ) -> None:
        if unknown := set(scalars) - set(_INTEGERS + "fd" + PACKED + OPAQUE):
            raise ValueError(f"unknown scalar format {min(unknown)!r}; the formats are {_INTEGERS}fd")
        self.program = program
        self.device = device = program.device
        kernel = program._new_kernel(name)
        label = label or name
        count = len(writes) + local_count + len(scalars)
        described = count + 3 * (reporter is not None)
        if kernel.num_args != described:
            raise TypeError(
                f"kernel {name!r} has {kernel.num_args} parameters, but {described} were described"
            )

        self.max_work_group_size, multiple, fixed, self.private_memory_size = kernel_limits(kernel, device)
        self.preferred_work_group_size_multiple = multiple
        self.local_memory_size = fixed

        def check_local(sizes: Sequence[int]) -> None:
            if fixed + sum(sizes) > device.local_memory_size:
                raise ValueError(
                    f"kernel {label!r} needs {fixed + sum(sizes):,} bytes of local memory, "
                    f"and {device} has {device.local_memory_size:,}"
                )

        sure = self.max_work_group_size

        def check_group(error: pyopencl.Error, arguments: tuple[Any, ...]) -> None:
            group = arguments[3]
            if math.prod(group or ()) > sure and error.code == pyopencl.status_code.OUT_OF_RESOURCES:
                raise ValueError(
                    f"kernel {label!r} needs too many registers for groups of {math.prod(group or ())} "
                    f"work-items on {device}; groups of {sure} will work"
                ) from None

        check_local(())
        slots = tuple(range(count) if _slots is None else _slots)
        entry, names = _entry or ("", {})
        bind = _generate(
            tuple(map(bool, writes)),
            local_count,
            scalars,
            slots,
            reporter is not None,
            _checks_access,
            entry,
            tuple(names),
        )

        def describe(arguments: Callable[..., tuple[Any, ...]]) -> Command:
            enqueue = _cl.enqueue_nd_range_kernel
            return Command(label, enqueue, arguments, _kind, reporter is not None, check_group)

        self._command, self.__call__, self._call = bind(
            device,
            kernel,
            describe,
            label,
            reporter,
            next(_reporter_ids),
            check_local,
            program._weight,
            **names,
        )
