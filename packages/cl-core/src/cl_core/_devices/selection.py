"""Listing the devices, and choosing the current one."""

from __future__ import annotations

import operator
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import SupportsIndex, TextIO, TypeAlias

import pyopencl

from .._base import fork, notebook
from .._base.errors import DeviceError, NoDeviceError
from .._drivers import capabilities, settings
from .._drivers import problems as _problems
from .._drivers import search as _drivers
from .device import Device, Platform

Selector: TypeAlias = Device | int | str

_TYPE_ORDER = ("gpu", "accelerator", "cpu", "custom")

override: ContextVar[Device | None] = ContextVar("cl_core.device", default=None)
# The override that `activate` made, which no block will undo.
_activated: ContextVar[Device | None] = ContextVar("cl_core.activated", default=None)
_default: Device | None = None
_inventory: Inventory | None = None
_discovering = threading.RLock()


@dataclass(frozen=True)
class Inventory:
    """What discovery found."""

    machine: _drivers.Machine
    search: _drivers.Search
    platforms: tuple[Platform, ...]
    devices: tuple[Device, ...]
    problems: tuple[_problems.Problem, ...]


def _rank(device: Device) -> tuple[object, ...]:
    """Smaller is better: real hardware, GPUs first and of those the discrete, then the best driver."""
    platform, pocl = device.platform, device._quirks.driver == "pocl"
    return (
        any(word in platform.name for word in ("Oclgrind", "Emulation")),
        _TYPE_ORDER.index(device.type),
        device.type == "gpu" and bool(device.raw.host_unified_memory),
        pocl,
        [-part for part in device._quirks.version if pocl],
        -device.compute_units,
    )


def _platform(raw: pyopencl.Platform, search: _drivers.Search) -> Platform:
    return Platform(raw, [driver.library for driver in search.drivers])


def _device(raw: pyopencl.Device, platform: Platform) -> Device:
    return Device(raw, platform, raw.name.strip(), capabilities.query(raw, platform._quirks))


def unlisted_device(raw: pyopencl.Device) -> Device:
    """A device for one of pyopencl's that discovery does not list, such as a sub-device."""
    return _device(raw, _platform(raw.platform, inventory().search))


def _open(raw: pyopencl.Platform, machine: _drivers.Machine, search: _drivers.Search) -> Platform:
    platform = _platform(raw, search)
    settings.apply_defaults(platform._quirks)
    platform._problem = _problems.missing_linker(platform, machine)
    if platform._problem is None:
        try:
            platform.devices = tuple(_device(each, platform) for each in raw.get_devices())
        except pyopencl.Error as error:
            platform._problem = _problems.Problem(
                platform.name,
                f"its devices cannot be listed ({error})",
                "Check that its hardware is present and that you may use it.",
            )
    for each in platform.devices:
        if each._builds_apart and each._quirks.switches:
            with settings.switched(each._quirks), suppress(DeviceError):  # Its first use reports that.
                _ = each.context
    return platform


def _discover() -> Inventory:
    machine = _drivers.Machine()
    search = _drivers.search(machine)
    # A driver that is registered twice, or installed in two places, is listed twice by the loader.
    unique = {(raw.name, raw.version): raw for raw in reversed(_drivers.start_loader(machine, search))}
    opened = [_open(raw, machine, search) for raw in reversed(unique.values())]
    ranked = sorted((each for platform in opened for each in platform.devices), key=_rank)
    ordered = tuple(dict.fromkeys([each.platform for each in ranked] + opened))
    problems = _problems.problems(machine, search, ordered)
    return Inventory(machine, search, ordered, tuple(ranked), tuple(problems))


def inventory() -> Inventory:
    """Start the drivers, once."""
    global _inventory
    fork.check()
    with _discovering:
        if _inventory is None:
            _inventory = _discover()
            for problem in _inventory.problems:
                if problem.cause == _problems.TOO_LATE and _inventory.devices:
                    warnings.warn(str(problem), RuntimeWarning, stacklevel=3)
        return _inventory


def platforms() -> list[Platform]:
    """Every driver that loads, in the order of their best devices."""
    return list(inventory().platforms)


def devices() -> list[Device]:
    """Every usable device, best first."""
    return notebook.DeviceList(inventory().devices)


def versioninfo(file: TextIO | None = None) -> None:
    """Print the versions, platforms and devices, and why any installed driver is unusable."""
    from .. import _diagnosis

    _diagnosis.versioninfo(file)


def search_report(found: Inventory) -> str:
    """What was searched, what was found wanting, and the command that helps."""
    lines = ["Searched:"]
    lines += [f"  {place}" for place in found.search.places]
    if found.problems:
        lines += ["Installed but unusable:", *(f"  {problem}" for problem in found.problems)]
    return "\n".join([*lines, _problems.install_advice(found.machine)])


def _baseline(available: tuple[Device, ...]) -> Device:
    hardware = next((each for each in available if each.type == "cpu"), available[0])
    return hardware.restricted(
        name=f"baseline on {hardware.name}",
        type="gpu",
        without={*capabilities.FEATURES} - {"correctly_rounded_divide_sqrt"},
        opencl_c_version=(1, 2),
        max_work_group_size=256,
        local_memory_size=32 << 10,
    )


def _match(text: str, available: tuple[Device, ...]) -> Device | None:
    if text == "baseline":
        return _baseline(available)
    if text.isdecimal() and int(text) < len(available):
        return available[int(text)]
    if text in _TYPE_ORDER:
        return next((each for each in available if each.type == text), None)
    if not text or (text.isdecimal() and len(text) < 3):
        return None
    if text == "pocl":
        return next((each for each in available if each._quirks.driver == "pocl"), None)
    # Platforms first: "intel" means Intel's driver, though PoCL's device is named after the processor too.
    by_platform = (each for each in available if text in each.platform.name.casefold())
    by_name = (each for each in available if text in each.name.casefold())
    return next(by_platform, None) or next(by_name, None)


def _resolve(selector: object, origin: str = "") -> Device:
    if isinstance(selector, bool) or not isinstance(selector, str | SupportsIndex):
        raise TypeError(f"a device selector is a Device, an index or a string, not {type(selector).__name__}")
    found = inventory()
    available = found.devices
    if not available:
        raise NoDeviceError(f"no usable OpenCL device was found. {search_report(found)}")
    if isinstance(selector, str):
        chosen = _match(selector.strip().casefold(), available)
    else:
        index = operator.index(selector)
        chosen = available[index] if -len(available) <= index < len(available) else None
    if chosen is None:
        lines = [f"no device matches {origin}{selector!r}. The devices are:"]
        lines += [f"  {index}: {each}, {each.type}" for index, each in enumerate(available)]
        if found.problems:
            lines += ["Installed but unusable:", *(f"  {problem}" for problem in found.problems)]
        raise NoDeviceError("\n".join(lines))
    if chosen._builds_apart:
        chosen._helper.start()
    return chosen


def _first_default() -> Device:
    global _default
    _default = _resolve(os.environ.get("CL_CORE_DEVICE") or 0, "CL_CORE_DEVICE=")
    return _default


def device(selector: Selector | None = None) -> Device:
    """The current device, or the one that a selector names.

    A selector is a `Device`, an index into `devices()`, "gpu", "cpu", "baseline", or part of a
    platform's or device's name in any letter case.
    """
    if selector is None:
        return override.get() or _default or _first_default()
    return selector if isinstance(selector, Device) else _resolve(selector)


def set_device(selector: Selector | None) -> Device:
    """Choose the default device of the whole process, and return it. None restores the initial choice."""
    global _default
    _default = _first_default() if selector is None else device(selector)
    if override.get() is _activated.get():
        override.set(None)
    return _default


def activate(selector: Selector) -> Device:
    """Make a device current for this thread or task, until `set_device` or the end of an enclosing block."""
    chosen = device(selector)
    override.set(chosen)
    _activated.set(chosen)
    return chosen


@contextmanager
def use_device(selector: Selector) -> Iterator[Device]:
    """Make a device current for this thread or task, for the length of a `with` block."""
    chosen = device(selector)
    token, activation = override.set(chosen), _activated.set(None)
    try:
        yield chosen
    finally:
        override.reset(token)
        _activated.reset(activation)
