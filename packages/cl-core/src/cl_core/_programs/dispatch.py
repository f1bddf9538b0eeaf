"""Launching kernels: the code that sets arguments, generated for each shape of parameter list."""

from __future__ import annotations

import functools
import itertools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol

import pyopencl

from .._base.errors import GroupSizeError
from .._devices.device import Device, quirks
from .._runtime import queue
from .._runtime.allocation import Allocation
from .._runtime.command import Command, WaitFor, submit
from .._runtime.event import Event
from .._runtime.reports import SERIALS, Reporter
from .._runtime.stream import SMALL_COMMAND
from .executable import Executable

# A scalar of this format is already bytes: a vector, a struct or a half.
PACKED = "s"
# An image or a sampler, as pyopencl's object.
OPAQUE = "o"
_INTEGERS = "bBhHiIqQ"
_reporter_ids = itertools.count(1)

# The driver keeps a kernel's arguments between launches, so only those that changed are set.
_TEMPLATE = """
def bind(device, kernel, describe, reporter, reporter_id, check_local, weight{prologue_names}):
    thread = device._state.thread
    set_memory = kernel.set_arg
    set_bytes = kernel._set_arg_buf
    set_number = kernel._set_arg_buf_pack_multi
    {remembered} = None

    def arguments(stream, waits, operands):
        nonlocal {nonlocals}
        [{storages}], local_bytes, [{scalars}], global_size, local_size, offset = operands
        try:
            {set_arguments}
        except BaseException:  # An argument may have been set, and not remembered.
            {remembered} = None
            raise
        if {size} != last_size:
            last_size = tuple({size})
            last_work, last_is_small = weight * (prod(last_size) + 256), prod(last_size) <= SMALL_COMMAND
        stream.work += last_work
        stream.streak = stream.streak + 1 if last_is_small else 0
        return stream.raw, kernel, global_size, local_size, offset, waits, False, True

    command = describe(arguments)

    def launch(allocations, local_bytes, scalars, global_size, local_size, wait_for=None, offset=None):
        [{allocations}] = allocations
        {submit}

    {prologue}

    return command, launch, call
"""
_SUBMIT = """
        {check_access}
        uses = ({uses})
        operands = uses, local_bytes, scalars, global_size, local_size, offset
        queue = thread.queue
        if queue is None or entered() is not None:
            queue = current(device)
        return submit(queue, command, uses, ({written}), operands, wait_for)
"""


class Prologue(NamedTuple):
    """A caller's own code for the start of a launch. The call of `submit` is appended, to save a call.

    `source` starts a function `call` that may use `names`. It sets `a0`, `a1`... to the allocations, and
    the other variables that `launch` has as parameters.
    """

    source: str
    names: dict[str, Any]


class Launch(Protocol):
    """The generated function that launches a kernel."""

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
            f"block = m{i}.block",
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
    repeats: tuple[int, ...],
    prologue: str,
    prologue_names: tuple[str, ...],
) -> Callable[..., tuple[Command, Launch, Any]]:
    pointers = [f"a{i}" for i in range(len(writes))]
    values = [f"s{i}" for i in range(len(scalars))]
    written = list(itertools.compress(pointers, writes))
    remembered = [
        f"last_{name}" for name in (*pointers, *values, "local", "page", "size", "work", "is_small")
    ]
    set_arguments = _set_arguments(writes, local_count, scalars, slots)
    if reports:
        first = len(slots)
        set_arguments += [
            "log = stream.log",
            "page = log.page or log.open_page(stream)",
            "if page.token is not last_page:",
            f"    set_memory({first}, page.memory)",
            f"    set_bytes({first + 2}, pack_I(reporter_id))",
            "    last_page = page.token",
            f"set_bytes({first + 1}, pack_I(log.serial % {SERIALS} + 1))",
            "log.reporters[reporter_id] = reporter",
        ]
    read_only = " or ".join(f"{name}.access == 'r'" for name in written)
    submission = _SUBMIT.format(
        check_access=f"if {read_only}: refuse_write(command.label)" if checks_access and written else "",
        uses="".join(f"{name}._storage, " for name in pointers),
        written="".join(f"{name}._storage, " for name in written),
    )
    source = _TEMPLATE.format(
        prologue_names="".join(f", {name}" for name in prologue_names),
        remembered=" = ".join(remembered),
        nonlocals=", ".join(remembered),
        allocations=", ".join(pointers),
        storages=", ".join(f"m{i}" for i in range(len(writes))),
        scalars=", ".join(values),
        set_arguments=("\n" + 12 * " ").join(set_arguments) or "pass",
        size=f"(*global_size, {', '.join(values[i] for i in repeats)})" if repeats else "global_size",
        submit=submission,
        prologue=prologue + submission if prologue else "call = None",
    )
    namespace: dict[str, Any] = {
        **{f"pack_{code}": struct.Struct("=" + code).pack for code in _INTEGERS},
        "Local": pyopencl.LocalMemory,
        "SMALL_COMMAND": SMALL_COMMAND,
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
    return device.max_work_group_size if quirks(device).understates_group_limit else reported


def parameter_limit(device: Device) -> int:
    """How many parameters a kernel may have, whatever their size."""
    if quirks(device).driver in ("intel-cpu", "pocl", "nvidia"):  # These count only bytes.
        return device.max_parameter_size
    return min(device.max_parameter_size // 8, 255)


class KernelLimits(NamedTuple):
    """What the driver says of a built kernel. Memory sizes are in bytes."""

    max_work_group_size: int
    preferred_work_group_size_multiple: int
    local_memory_size: int
    private_memory_size: int


def kernel_limits(kernel: pyopencl.Kernel, device: Device) -> KernelLimits:
    """Ask the driver."""
    info = pyopencl.kernel_work_group_info
    ask: Any = kernel.get_work_group_info
    largest = min(ask(info.WORK_GROUP_SIZE, device.raw), device.max_work_group_size)
    multiple = min(ask(info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE, device.raw), largest)
    local, private = ask(info.LOCAL_MEM_SIZE, device.raw), ask(info.PRIVATE_MEM_SIZE, device.raw)
    return KernelLimits(largest, multiple, local, private)


def _check_local(label: str, device: Device, fixed: int, sizes: Sequence[int]) -> None:
    if fixed + sum(sizes) > device.local_memory_size:
        raise GroupSizeError(
            f"kernel {label!r} needs {fixed + sum(sizes):,} bytes of local memory, "
            f"and {device} has {device.local_memory_size:,}"
        )


def _check_sizes(label: str, device: Device, limit: int, error: pyopencl.Error, arguments: Any) -> None:
    if error.code == pyopencl.status_code.INVALID_GLOBAL_WORK_SIZE and max(arguments[2]) >= 2**32:
        raise ValueError(
            f"kernel {label!r} has {max(arguments[2]):,} work-items on one axis, and {device} takes fewer "
            "than 2**32; give the launch another axis, or split the array"
        ) from None
    size = math.prod(arguments[3] or ())
    if size > limit and error.code == pyopencl.status_code.OUT_OF_RESOURCES:
        raise GroupSizeError(
            f"kernel {label!r} needs too many registers for groups of {size} work-items on {device}; "
            f"groups of {limit} will work"
        ) from None


class Dispatch:
    """The generated code that launches one kernel: `launch`, its `command`, and `call` if given a `prologue`.

    The first arguments are those of `Launcher`. `slots` gives the parameters' real positions, if they are not
    in `Launcher`'s order, and `kind` is what profiles call the launch.
    """

    def __init__(
        self,
        executable: Executable,
        name: str,
        writes: Sequence[bool],
        local_count: int,
        scalars: str,
        reporter: Reporter | None = None,
        label: str | None = None,
        *,
        slots: Sequence[int] = (),
        kind: str = "kernel",
        checks_access: bool = False,
        prologue: Prologue | None = None,
        repeats: Sequence[int] = (),
        weight: float | None = None,
    ) -> None:
        if unknown := set(scalars) - set(_INTEGERS + "fd" + PACKED + OPAQUE):
            raise ValueError(f"unknown scalar format {min(unknown)!r}; the formats are {_INTEGERS}fd")
        device, label = executable.device, label or name
        kernel, reports = executable.new_kernel(name), reporter is not None
        count = len(writes) + local_count + len(scalars)
        if kernel.num_args != (described := count + 3 * reports):
            raise TypeError(
                f"kernel {name!r} has {kernel.num_args} parameters, but {described} were described"
            )
        self.limits = limits = kernel_limits(kernel, device)
        check_local = functools.partial(_check_local, label, device, limits.local_memory_size)
        check_sizes = functools.partial(_check_sizes, label, device, limits.max_work_group_size)
        check_local(())
        command = functools.partial(Command, label, pyopencl.enqueue_nd_range_kernel)
        source, names = prologue or ("", {})
        signature = tuple(map(bool, writes)), local_count, scalars, tuple(slots or range(count))
        bind = _generate(*signature, reports, checks_access, tuple(repeats), source, tuple(names))
        reporter_id, cost = next(_reporter_ids), executable.weight if weight is None else weight

        def bound(own: pyopencl.Kernel, twin: Any = None) -> tuple[Command, Launch, Any]:
            describe = functools.partial(command, kind=kind, reports=reports, explain=check_sizes, twin=twin)
            return bind(device, own, describe, reporter, reporter_id, check_local, cost, **names)

        self.command, self.launch, self.call = bound(
            kernel, lambda: (bound(executable.new_kernel(name))[0], signature[3])
        )
