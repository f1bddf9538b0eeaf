"""What decides the code that a driver builds, apart from the program and its options."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .quirks import Quirks

if TYPE_CHECKING:
    from .._devices.device import Device

# These say where code is kept and how it is run. They often differ between processes that share a cache.
_HARMLESS = ("POCL_CACHE_DIR", "POCL_AFFINITY", "POCL_DEBUG", "POCL_TRACING")


def apply_defaults(quirks: Quirks) -> None:
    """Set the variables that a driver reads whenever it compiles, in this process as in the helper."""
    for name, value in quirks.defaults:
        os.environ.setdefault(name, value)


def _switches(quirks: Quirks) -> dict[str, str]:
    return {name: f"{words} {os.environ.get(name, '')}".strip() for name, words in quirks.switches}


def variables(quirks: Quirks) -> dict[str, str]:
    """The driver's environment variables for a build: the user's, and our own."""
    apply_defaults(quirks)
    theirs = {name: os.environ[name] for name in os.environ if name.startswith(quirks.variables)}
    return theirs | _switches(quirks)


@contextlib.contextmanager
def switched(quirks: Quirks) -> Iterator[None]:
    """Show the switches to a driver that opens in this block, and not to children, which may run another.

    They count only for what this process compiles itself, such as programs built with pyopencl.
    """
    switches = _switches(quirks)
    before = {name: os.environ[name] for name in switches if name in os.environ}
    os.environ.update(switches)
    try:
        yield
    finally:
        for name in switches:
            del os.environ[name]
        os.environ.update(before)


@functools.cache
def _installation(device: Device) -> str:
    """The driver, its configuration file and the processor, whose name may hide its instruction set."""
    facts: list[object] = [device.name, device.platform.version, device.raw.version, device.driver_version]
    if device.type == "cpu":
        facts.append(np.show_config("dicts").get("SIMD Extensions"))
    if name := device._quirks.configuration_file:
        for library in device.platform._libraries:
            with contextlib.suppress(OSError):
                facts.append(Path(library).with_name(name).read_bytes())
    return repr(facts)


def fingerprint(device: Device) -> str:
    """All of it, as text for a cache key."""
    settings = sorted(item for item in variables(device._quirks).items() if item[0] not in _HARMLESS)
    return repr(
        [_installation(device._hardware), sorted(device.features), sorted(device.extensions), settings]
    )
