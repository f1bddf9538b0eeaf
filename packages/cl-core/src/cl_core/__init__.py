"""OpenCL drivers, devices, queues, memory and programs."""

from ._buffer import Buffer
from ._device import Device, Platform
from ._errors import BuildError, DeviceError, Error, NoDeviceError
from ._event import Event, UserEvent
from ._pool import PoolStatistics
from ._profile import Profile, ProfileRecord, profile
from ._program import Program
from ._queue import Queue, queue, synchronize, synchronize_async
from ._selection import device, devices, platforms, set_device, use_device

__version__ = "0.1.0"

__all__ = [
    "Buffer",
    "BuildError",
    "Device",
    "DeviceError",
    "Error",
    "Event",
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
]
