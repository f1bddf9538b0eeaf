"""The settings that keep drivers from building wrong code."""

from __future__ import annotations

import os
from contextlib import suppress

from ._device import Device, Platform
from ._errors import DeviceError

# With its defaults, PoCL 7 gives wrong results for some branches after a barrier or a loop.
_POCL_SETTINGS = {"POCL_WORK_GROUP_METHOD": "cbs", "POCL_FORCE_PARALLEL_OUTER_LOOP": "0"}

# Release 2026.2 of Intel's CPU runtime. One that does not know a switch exits when it meets it.
_INTEL_DRIVER = "2026.22."
_INTEL_VARIABLE = "CL_CONFIG_LLVM_OPTIONS"
_INTEL_SWITCHES = (
    # With AVX-512, this moves scalar `min` and `max` to vector registers, and breaks a `~x` beside them.
    "-disable-x86-scalar-to-vector",
    # After a loop is copied for each outcome of a test, the vectoriser can crash, or mix up items' values.
    "-unswitch-threshold=0",
)


def apply(platform: Platform) -> None:
    """Configure a driver whose devices are listed, before anything is built with it."""
    if (platform._pocl_version or ()) >= (7,):
        for name, value in _POCL_SETTINGS.items():
            os.environ.setdefault(name, value)  # It reads them at each build.
    elif platform.name.startswith("Intel"):
        for device in platform.devices:
            if device.type == "cpu" and device.driver_version.startswith(_INTEL_DRIVER):
                _open_with_switches(device)


def _open_with_switches(device: Device) -> None:
    """The runtime reads the variable once, for its first context. A child process may run another release."""
    before = os.environ.get(_INTEL_VARIABLE)
    os.environ[_INTEL_VARIABLE] = " ".join(filter(None, [*_INTEL_SWITCHES, before]))
    try:
        with suppress(DeviceError):  # Its first use reports that.
            _ = device.context
    finally:
        if before is None:
            del os.environ[_INTEL_VARIABLE]
        else:
            os.environ[_INTEL_VARIABLE] = before
