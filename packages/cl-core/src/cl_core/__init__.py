"""OpenCL drivers, devices, queues, memory and programs."""

from ._arguments import LocalMemory
from ._buffer import Buffer
from ._device import Device, Platform
from ._errors import BuildError, DeviceError, Error, NoDeviceError
from ._event import Event, UserEvent
from ._kernel import Kernel
from ._pool import PoolStatistics
from ._profile import Profile, ProfileRecord, profile
from ._program import Program
from ._queue import Queue, queue, synchronize, synchronize_async
from ._selection import device, devices, platforms, set_device, use_device, versioninfo

__version__ = "0.1.0"

__all__ = [
    "Buffer",
    "BuildError",
    "Device",
    "DeviceError",
    "Error",
    "Event",
    "Kernel",
    "LocalMemory",
    "NoDeviceError",
    "Platform",
    "PoolStatistics",
    "Profile",
    "ProfileRecord",
    "Program",
    "Queue",
    "UserEvent",
    "device",
    "devices",
    "platforms",
    "profile",
    "queue",
    "set_device",
    "synchronize",
    "synchronize_async",
    "use_device",
    "versioninfo",
]
