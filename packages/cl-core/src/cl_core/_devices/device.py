"""Platforms and devices."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import pyopencl

from .._base import fork, notebook
from .._base.errors import DeviceError
from .._base.locks import new_lock
from .._drivers.capabilities import Capabilities, query, restrict
from .._drivers.helper import Helper, Target
from .._drivers.quirks import Quirks, identify
from .._drivers.settings import BuildMode, nearest
from .pool import Pool, PoolStatistics
from .sub_buffers import SubBuffers

every_device: list[Device] = []
_by_context: dict[tuple[int, int], Device] = {}
_interning = new_lock()


class Platform:
    """One driver: its `name`, `vendor`, `version`, `devices` and pyopencl object `raw`."""

    __module__ = "cl_core"

    def __init__(self, raw: pyopencl.Platform, libraries: Sequence[str]) -> None:
        self.raw = raw
        self.name: str = raw.name.strip()
        self.vendor: str = raw.vendor.strip()
        self.version: str = raw.version.strip()
        self.devices: tuple[Device, ...] = ()
        self._quirks = identify(self.name, self.version)
        part = self._quirks.library
        self._libraries = [each for each in libraries if part and part in os.path.basename(each)]

    def __repr__(self) -> str:
        return f"<Platform {self.name!r}>"


class _PerThread(threading.local):
    queue: Any = None  # The thread's default queue, which `_runtime` makes.


class DeviceState:
    """What the rest of cl-core needs of a `Device`, and users do not."""

    def __init__(self, device: Device, hardware: Device | None) -> None:
        self._device, platform = device, device.platform
        # The unrestricted device that this one presents, which may be itself.
        self.hardware = hardware or device
        self.on_cpu = self.hardware.type == "cpu"
        self.libraries = platform._libraries
        self.uses_helper = self.on_cpu and device._quirks.library is not None
        self._helpers: dict[BuildMode, Helper] = hardware._state._helpers if hardware else {}
        self.shares_memory = "shared_memory" in device.features
        self.base_alignment: int = device.raw.mem_base_addr_align // 8
        self.constant_memory_size: int = device.raw.max_constant_buffer_size
        self.thread = _PerThread()
        self.pool = Pool(device, self.on_cpu)
        self.sub_buffers = SubBuffers(self, device._quirks.races_on_sub_buffers)
        # Held while a command is ordered, given its arguments and enqueued; never while waiting.
        self.lock: AbstractContextManager[Any] = new_lock()
        self._side_queue: pyopencl.CommandQueue | None = None

    def helper(self, mode: BuildMode) -> Helper:
        """The build helper for one choice. A driver reads the choice once, so each has its own process."""
        device, platform = self.hardware, self.hardware.platform
        chosen = nearest(device._quirks, mode)
        if chosen not in self._helpers:
            target = Target(self.libraries, [platform.name, platform.version], device.name)
            self._helpers.setdefault(chosen, Helper(target, device._quirks, chosen))  # Threads may race here.
        return self._helpers[chosen]

    def side_queue(self) -> pyopencl.CommandQueue:
        """A queue for small requests that must not wait behind the user's work."""
        with self.lock:
            if self._side_queue is None:
                self._side_queue = pyopencl.CommandQueue(self._device.context, self._device.raw)
            return self._side_queue


class Device:
    """A device with its features and limits. Get one from `device` or `devices`; compare with `is`."""

    __module__ = "cl_core"

    def __init__(
        self,
        raw: pyopencl.Device,
        platform: Platform,
        name: str,
        capabilities: Capabilities,
        hardware: Device | None = None,
    ) -> None:
        self.raw = raw
        self.platform = platform
        self.name = name
        self.driver_version: str = raw.driver_version
        self.type = capabilities.type
        self.features = capabilities.features
        self.extensions = capabilities.extensions
        self.opencl_c_version = capabilities.opencl_c_version
        self.spirv_version = capabilities.spirv_version
        self.max_work_group_size = capabilities.max_work_group_size
        self.max_work_item_sizes = capabilities.max_work_item_sizes
        self.local_memory_size = capabilities.local_memory_size
        self.global_memory_size = capabilities.global_memory_size
        self.max_allocation_size = capabilities.max_allocation_size
        self.max_parameter_size = capabilities.max_parameter_size
        self.compute_units = capabilities.compute_units
        self.sub_group_size = capabilities.sub_group_size
        self.vector_bits = capabilities.vector_bits
        self.compute_capability = capabilities.compute_capability
        self.has_watchdog = capabilities.has_watchdog

        self._capabilities = capabilities
        self._quirks = identify(platform.name, platform.version, self.driver_version, raw.name)
        self._variants: dict[tuple[str, Capabilities], Device] = {}
        self._context: pyopencl.Context | None = None
        self._state: DeviceState = DeviceState(self, hardware)
        every_device.append(self)

    @property
    def context(self) -> pyopencl.Context:
        """The pyopencl context that holds this device's memory and programs, made on first use."""
        if self._context is not None and not fork.inherited:
            return self._context
        with self._state.lock:
            if self._context is None:
                try:
                    self._adopt(pyopencl.Context([self.raw]))
                except pyopencl.Error as error:
                    raise DeviceError(
                        f"{self} cannot be opened ({error}). Run `python -m cl_core` for a diagnosis."
                    ) from None
            assert self._context is not None
            return self._context

    def _adopt(self, context: pyopencl.Context) -> None:
        self._context = context
        _by_context[context.int_ptr, self.raw.int_ptr] = self

    def restricted(
        self,
        *,
        name: str | None = None,
        type: str | None = None,
        without: Iterable[str] = (),
        opencl_c_version: tuple[int, int] | None = None,
        **limits: int,
    ) -> Device:
        """The same hardware presented as a weaker device, with memory and queues of its own.

        `without` names features to take away. `limits` lowers any of `max_work_group_size`,
        `local_memory_size`, `global_memory_size`, `max_allocation_size`, `max_parameter_size` and
        `compute_units`. Equal requests give the same device.
        """
        fork.check()
        capabilities = restrict(self._capabilities, type, without, opencl_c_version, limits)
        hardware = self._state.hardware
        key = (name or f"restricted {hardware.name}", capabilities)
        with _interning:
            if key not in hardware._variants:
                hardware._variants[key] = Device(self.raw, self.platform, *key, hardware)
            return hardware._variants[key]

    def pool_statistics(self) -> PoolStatistics:
        """How much memory is in use, how much is held for reuse, and how often it was reused."""
        return self._state.pool.statistics()

    def trim_pool(self) -> None:
        """Give the memory that is held for reuse back to the driver."""
        fork.check()
        self._state.pool.trim()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __str__(self) -> str:
        return f"{self.name} ({self.platform.name})"

    def __repr__(self) -> str:
        return f"<Device {self.name!r}, {self.type} on {self.platform.name!r}>"

    def _repr_html_(self) -> str:
        return device_table([self])


def device_table(devices: Iterable[Device]) -> str:
    """HTML with a row for each device."""
    heading = "device", "platform", "type", "compute units", "memory", "local memory", "group", "features"
    rows = [
        (
            device.name,
            device.platform.name,
            device.type,
            device.compute_units,
            f"{device.global_memory_size / 2**30:.1f} GiB",
            f"{device.local_memory_size >> 10} KiB",
            device.max_work_group_size,
            ", ".join(sorted(device.features)),
        )
        for device in devices
    ]
    return notebook.table([heading, *rows])


class DeviceList(list[Device]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return device_table(self)


def make_device(raw: pyopencl.Device, platform: Platform) -> Device:
    """A new device with all that its driver offers."""
    return Device(
        raw, platform, raw.name.strip(), query(raw, identify(platform.name, platform.version, name=raw.name))
    )


def quirks(device: Device) -> Quirks:
    """Which driver runs a device, and what must be worked around on it."""
    return device._quirks


def device_in_context(hardware: Device, context: pyopencl.Context) -> Device:
    """The device that owns a context. Contexts share no memory, so another library's is a new Device."""
    with _interning:
        found = _by_context.get((context.int_ptr, hardware.raw.int_ptr))
        if found is None:
            name = f"{hardware.name} in outside context {context.int_ptr:#x}"
            found = Device(hardware.raw, hardware.platform, name, hardware._capabilities, hardware)
            found._adopt(context)
        return found


def _after_fork() -> None:
    for device in every_device:
        device._state.lock = fork.RefusingLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
