"""OpenCL drivers, devices, queues, memory and programs."""

from ._base.errors import BuildError, DeviceError, Error, NoDeviceError
from ._devices.device import Device, Platform
from ._devices.pool import PoolStatistics
from ._devices.selection import device, devices, platforms, set_device, use_device
from ._devices.survey import versioninfo
from ._kernels.arguments import LocalMemory
from ._kernels.kernel import Kernel
from ._kernels.program import Program
from ._memory.buffer import Buffer
from ._runtime.event import Event
from ._runtime.profile import Profile, ProfileRecord, profile
from ._runtime.queue import Queue, queue, synchronize, synchronize_async
from ._runtime.user_event import UserEvent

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
