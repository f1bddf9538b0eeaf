"""Which OpenCL device a back end works on, what that can do, and how its work is ordered."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

import cl_core as cl
from cl_core.extend import Selector, activate

from .._common.host import HostBackend
from ..extend import Event, Limits

_CPU_GROUP = 4096
_GPU_GROUP = 256
_NUMBERS = frozenset(map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "c8"]))
_DOUBLES = frozenset(map(np.dtype, ("f8", "c16")))


def preferred_group_size(device: cl.Device, cooperative: bool) -> int:
    """Large groups suit a CPU, unless barriers make it keep every item's variables on the stack."""
    return _CPU_GROUP if device.type == "cpu" and not cooperative else _GPU_GROUP


def _named_platform(selector: cl.Platform | Selector) -> tuple[cl.Platform, cl.Device | None]:
    """A platform, and the device too if the selector names one that the platform does not list."""
    if not isinstance(selector, cl.Platform):
        device = cl.device(selector)
        return device.platform, None if device in device.platform.devices else device
    if not selector.devices:
        raise cl.NoDeviceError(
            f"{selector.name} has no usable device. Run `python -m cl_core` for a diagnosis."
        )
    return selector, None


class OnDevice(HostBackend):
    """A back end on one `device`, on a `platform`, or, if given neither, on the current device."""

    name: ClassVar[str]
    switches: ClassVar[bool] = False
    """Whether work makes its device the current one."""

    def __init__(
        self, *, platform: cl.Platform | Selector | None = None, device: Selector | None = None
    ) -> None:
        if platform is not None and device is not None:
            raise TypeError("give a back end a platform or a device, not both")
        self._platform: cl.Platform | None = None
        self._tied: cl.Device | None = None
        if device is not None:
            self._tied = cl.device(device)
            self._platform = self._tied.platform
        elif platform is not None:
            self._platform, self._tied = _named_platform(platform)

    def _device(self) -> cl.Device:
        if self._tied is not None:
            return self._tied
        current, platform = cl.device(), self._platform
        return current if platform is None or current.platform is platform else platform.devices[0]

    def device(self, array: object = None) -> cl.Device:
        return self._device()

    def activate(self) -> cl.Device:
        if self._tied is None:
            current = cl.device()
            if self._platform is None or current.platform is self._platform:
                return current
        device = self._device()
        if self.switches and device is not cl.device():
            activate(device)
        return device

    @property
    def platform(self) -> cl.Platform:
        """The platform of `device()`."""
        return self._device().platform

    @property
    def functional(self) -> bool:
        try:
            self._device().context  # noqa: B018 - opening the device is the test
        except cl.Error:
            return False
        return True

    @property
    def devices(self) -> Sequence[cl.Device]:
        if self._tied is not None:
            return (self._tied,)
        return tuple(cl.devices()) if self._platform is None else self._platform.devices

    def use(self, device: cl.Device) -> None:
        if self.switches or self._tied is None:
            activate(device)

    def query_limits(self, device: cl.Device) -> Limits:
        features = device.features
        x, y, z = (*device.max_work_item_sizes, 1, 1)[:3]
        width = device.sub_group_size if "subgroups" in features else None
        numbers = _NUMBERS | _DOUBLES if "fp64" in features else _NUMBERS
        return Limits(
            max_work_group_size=device.max_work_group_size,
            max_work_group_dims=(z, y, x),
            multiprocessor_count=device.compute_units,
            supports_float64="fp64" in features,
            supports_atomics=True,
            supports_unified=self.has_unified(device),
            sub_group_size=width,
            shuffle_dtypes=numbers if width else frozenset(),
        )

    def has_unified(self, device: cl.Device) -> bool:
        """Whether the host can use this back end's arrays in place."""
        return True

    def synchronize(self) -> None:
        cl.queue(self.activate()).synchronize()

    async def synchronize_async(self) -> None:
        await cl.queue(self.activate()).synchronize_async()

    def record_event(self) -> cl.Event:
        return cl.queue(self.activate()).marker()

    def wait_event(self, event: Event) -> None:
        queue = cl.queue(self.activate())
        if isinstance(event, cl.Event):
            queue.marker(event)
        else:
            event.wait()

    def __reduce__(self) -> Any:
        raise TypeError("a back end belongs to one process; send its name, and make it again there")

    def __copy__(self) -> OnDevice:
        return self

    def __deepcopy__(self, memo: object) -> OnDevice:
        return self

    def __repr__(self) -> str:
        place = self._tied or (self._platform and self._platform.name)
        return f"<{self.name} back end{f' on {place}' if place else ''}>"
