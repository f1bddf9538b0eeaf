"""Listing the devices, and choosing the current one."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import SupportsIndex, TypeAlias

import pyopencl

from .._base import fork
from .._base.errors import DeviceError, NoDeviceError
from .._base.locks import new_lock
from .._drivers import capabilities, settings
from .._drivers.helper import has_interpreter
from .._drivers.problems import (
    TOO_LATE,
    Problem,
    driver_problems,
    empty_platform,
    install_advice,
    list_problems,
    missing_linker,
    unusable_device,
)
from .._drivers.quirks import identify
from .._drivers.search import Machine, Search, find_drivers, start_loader
from .device import Device, DeviceList, Platform, device_in_context, make_device, quirks

Selector: TypeAlias = Device | int | str

_TYPE_ORDER = ("gpu", "accelerator", "cpu", "custom")

override: ContextVar[Device | None] = ContextVar("cl_core.device", default=None)
# The override if `activate` made it, since then no `with` block will undo it.
_activated: ContextVar[Device | None] = ContextVar("cl_core.activated", default=None)
_default: Device | None = None
_inventory: Inventory | None = None
_unlisted: dict[int, Device] = {}
_discovering = new_lock()


@dataclass(frozen=True)
class Inventory:
    """What discovery found."""

    machine: Machine
    search: Search
    platforms: tuple[Platform, ...]
    devices: tuple[Device, ...]
    problems: tuple[Problem, ...]


def _rank(device: Device) -> tuple[object, ...]:
    """Smaller is better: real hardware, GPUs (discrete ones first), then any driver but PoCL."""
    platform, pocl = device.platform, quirks(device).driver == "pocl"
    return (
        any(word in platform.name for word in ("Oclgrind", "Emulation")),
        _TYPE_ORDER.index(device.type),
        device.type == "gpu" and bool(device.raw.host_unified_memory),
        pocl,
        [-part for part in quirks(device).version if pocl],
        -device.compute_units,
    )


def _platform(raw: pyopencl.Platform, search: Search) -> Platform:
    return Platform(raw, [driver.library for driver in search.drivers])


def device_of(context: pyopencl.Context, raw: pyopencl.Device | None = None) -> Device:
    """The device that stands for a pyopencl device in a context."""
    raw, found = raw or context.devices[0], inventory()
    hardware = next((each for each in found.devices if each.raw == raw), None) or _unlisted.get(raw.int_ptr)
    if hardware is None:  # A sub-device, or one of a driver that is listed twice.
        hardware = _unlisted[raw.int_ptr] = make_device(raw, _platform(raw.platform, found.search))
    return device_in_context(hardware, context)


def _open(platform: Platform, machine: Machine) -> list[Problem]:
    """Fill in a platform's usable devices, and say what is wrong with the others, or why it has none."""
    driver = identify(platform.name, platform.version)
    settings.apply_defaults(driver)
    if problem := missing_linker(platform.name, driver, machine):
        return [problem]
    cause, unusable = "the platform has no device", []
    try:
        for raw in platform.raw.get_devices():
            if lack := capabilities.why_unusable(raw):
                unusable.append(unusable_device(f"{raw.name.strip()} ({platform.name})", lack))
            else:
                platform.devices += (make_device(raw, platform),)
    except pyopencl.Error as error:
        cause = f"its devices cannot be listed ({error})"
    for each in platform.devices:
        if each._state.uses_helper and quirks(each).switches:
            # This matters for what pyopencl builds, and for our kernels only where no helper can run.
            switches = settings.switches(quirks(each), "normal" if has_interpreter() else "cautious")
            with settings.temporarily(switches), suppress(DeviceError):  # The first use reports any error.
                _ = each.context
    return unusable if platform.devices or unusable else [empty_platform(platform.name, cause)]


def _discover() -> Inventory:
    machine = Machine()
    search = find_drivers(machine)
    # A driver that is registered twice, or installed in two places, is listed twice by the loader.
    unique = {(raw.name, raw.version): raw for raw in reversed(start_loader(machine, search))}
    opened = [_platform(raw, search) for raw in reversed(unique.values())]
    empty = [problem for platform in opened for problem in _open(platform, machine)]
    ranked = sorted((each for platform in opened for each in platform.devices), key=_rank)
    ordered = tuple(dict.fromkeys([each.platform for each in ranked] + opened))
    problems = driver_problems(machine, search, [platform.name for platform in ordered]) + empty
    return Inventory(machine, search, ordered, tuple(ranked), tuple(problems))


def inventory() -> Inventory:
    """The platforms and devices. The first call starts the drivers."""
    global _inventory
    fork.check()
    with _discovering:
        if _inventory is None:
            _inventory = _discover()
            for problem in _inventory.problems:
                if problem.cause == TOO_LATE and _inventory.devices:
                    warnings.warn(str(problem), RuntimeWarning, stacklevel=3)
        return _inventory


def platforms() -> list[Platform]:
    """Every driver that loads, in the order of their best devices."""
    return list(inventory().platforms)


def devices() -> list[Device]:
    """Every usable device, best first."""
    return DeviceList(inventory().devices)


def search_report(found: Inventory) -> str:
    """The places searched, the drivers that cannot be used, and how to install one."""
    lines = ["Searched:", *(f"  {place}" for place in found.search.places)]
    return "\n".join([*lines, *list_problems(found.problems), install_advice(found.machine)])


def _baseline(available: tuple[Device, ...]) -> Device:
    hardware = next((each for each in available if each.type == "cpu"), available[0])
    return hardware.restricted(
        name=f"baseline on {hardware.name}",
        type="gpu",
        without=capabilities.FEATURES,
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
        return next((each for each in available if quirks(each).driver == "pocl"), None)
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
        raise NoDeviceError("\n".join(lines + list_problems(found.problems)))
    if chosen._state.uses_helper:
        chosen._state.helper("cautious").start()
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
