"""`versioninfo`: a survey of the installed packages, drivers and devices."""

import dataclasses
import os
import platform
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from .._base.errors import NoDeviceError
from .._drivers.capabilities import LIMITS
from .._drivers.problems import Problem, install_advice
from . import selection
from .device import Device

_PACKAGES = (
    "cl-core",
    "cl-compiler",
    "cl-array",
    "cl-ka-ext",
    "numpy",
    "pyopencl",
    "intel-opencl-rt",
    "intel-cmplr-lib-rt",
    "pocl-binary-distribution",
)
_VARIABLES = ("CL_CORE_", "CL_COMPILER_", "OCL_ICD_", "OPENCL_VENDOR_PATH", "RUSTICL_")


def _versions() -> dict[str, str]:
    from importlib import metadata  # Slow to import.

    found = {"python": platform.python_version(), "system": platform.platform()}
    for name in _PACKAGES:
        found.update((name, each.version) for each in metadata.distributions(name=name))
    return found


def _describe(device: Device, index: int) -> dict[str, Any]:
    names = ("name", "type", "driver_version", "opencl_c_version", "spirv_version", "max_work_item_sizes")
    return {
        "index": index,
        **{name: getattr(device, name) for name in (*names, *LIMITS, "sub_group_size")},
        "features": sorted(device.features),
        "extensions": sorted(device.extensions),
    }


def make_report(found: selection.Inventory, default: str | None) -> dict[str, Any]:
    """An inventory and the name of the current device, as JSON data."""
    return {
        "versions": _versions(),
        "environment": {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)},
        "platforms": [
            {
                "name": each.name,
                "vendor": each.vendor,
                "version": each.version,
                "devices": [_describe(device, found.devices.index(device)) for device in each.devices],
            }
            for each in found.platforms
        ],
        "default": default,
        "searched": found.search.places,
        "problems": [dataclasses.asdict(problem) for problem in found.problems],
        "advice": None if found.devices else install_advice(found.machine),
    }


def survey() -> dict[str, Any]:
    """Versions, platforms, devices and problems, as JSON data."""
    found = selection.inventory()
    try:
        default = str(selection.device())
    except NoDeviceError as error:
        default = None
        if found.devices:
            problem = Problem("CL_CORE_DEVICE", str(error).split(". ")[0], "Name one of the devices above.")
            found = dataclasses.replace(found, problems=(*found.problems, problem))
    return make_report(found, default)


def _size(nbytes: int) -> str:
    power = min((nbytes.bit_length() - 1) // 10, 3) if nbytes else 0
    return f"{nbytes / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[power]}"


def _device_lines(device: Mapping[str, Any]) -> Iterator[str]:
    spirv = "SPIR-V {}.{}".format(*device["spirv_version"]) if device["spirv_version"] else "no SPIR-V"
    yield f"  [{device['index']}] {device['name']}"
    yield (
        f"      {device['type']}, {device['compute_units']} compute units, "
        f"OpenCL C {'.'.join(map(str, device['opencl_c_version']))}, "
        f"{spirv}, driver {device['driver_version']}"
    )
    yield (
        f"      {_size(device['global_memory_size'])} of memory ({_size(device['max_allocation_size'])} at "
        f"once), {_size(device['local_memory_size'])} local, groups of up to {device['max_work_group_size']}"
    )
    yield f"      features: {', '.join(device['features']) or 'none'}"
    if check := device.get("check"):
        outcome = f"ok ({check['seconds']:.2f} s)" if check["ok"] else f"FAILED: {check['error']}"
        yield "      test kernel: " + outcome.replace("\n", "\n        ")
    if outcomes := device.get("self_test"):
        failed = {name: each["error"] for name, each in outcomes.items() if each["error"]}
        seconds = sum(each["seconds"] or 0 for each in outcomes.values())
        yield f"      self-test: {len(outcomes) - len(failed)} of {len(outcomes)} passed ({seconds:.0f} s)"
        for name, error in failed.items():
            yield f"        FAILED {name}: " + error.replace("\n", "\n          ")


def report_lines(report: Mapping[str, Any]) -> Iterator[str]:
    """A report as text."""
    yield from (f"{name} {version}" for name, version in report["versions"].items())
    yield from (f"{name}={value}" for name, value in report["environment"].items())
    for each in report["platforms"]:
        yield f"\n{each['name']}: {each['version']}"
        for device in each["devices"]:
            yield from _device_lines(device)
    if report["default"]:
        yield f"\nCurrent device: {report['default']}"
    if report["problems"]:
        yield "\nInstalled but unusable:"
        yield from (f"  {Problem(**problem)}" for problem in report["problems"])
    if report["advice"]:
        yield "\nNo usable OpenCL device was found. Searched:"
        yield from (f"  {place}" for place in report["searched"])
        yield report["advice"]


def versioninfo(file: TextIO | None = None) -> None:
    """Print the versions, platforms and devices, and why any installed driver is unusable."""
    print("\n".join(report_lines(survey())), file=file)
