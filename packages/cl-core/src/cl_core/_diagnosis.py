"""`versioninfo` and `python -m cl_core`: what is installed, and whether it works."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from typing import Any, TextIO

import numpy as np

from . import __version__
from ._base.errors import NoDeviceError
from ._devices import selection
from ._devices.device import Device
from ._drivers import problems as _problems
from ._drivers import search as _drivers
from ._drivers.capabilities import LIMITS
from ._drivers.problems import Problem
from ._kernels.program import Program
from ._memory.buffer import Buffer

_PACKAGES = (
    "cl-compiler",
    "cl-array",
    "cl-ka-ext",
    "numpy",
    "pyopencl",
    "intel-opencl-rt",
    "intel-cmplr-lib-rt",
    "pocl-binary-distribution",
)
_VARIABLES = ("CL_CORE_", "CL_COMPILER_", "OCL_ICD_", "OPENCL_VENDOR_PATH")
# The sine makes the driver link its math library, which is the part most often missing.
_CHECK = "kernel void check(global float *a, float b) { a[get_global_id(0)] = sin(a[get_global_id(0)]) + b; }"
_ANSWER = "cl_core answer: "


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "system": platform.platform(), "cl-core": __version__}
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


def _report(found: selection.Inventory, default: str | None) -> dict[str, Any]:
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
        "advice": None if found.devices else _problems.install_advice(found.machine),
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
    return _report(found, default)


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


def _lines(report: Mapping[str, Any]) -> Iterator[str]:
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


def versioninfo(file: TextIO | None) -> None:
    """Print the survey."""
    print("\n".join(_lines(survey())), file=file)


def check(index: int) -> float:
    """Build and run a small kernel on a device, and return the seconds that it took."""
    start = time.perf_counter()
    values = np.linspace(0, 3, 256, dtype=np.float32)
    buffer = Buffer.from_host(values, device=index)
    Program(_CHECK, device=index).kernel("check")(buffer, 2, global_size=values.size)
    if not np.allclose(buffer.to_host(), np.sin(values) + 2):
        raise ArithmeticError("the kernel ran and gave wrong results")
    return time.perf_counter() - start


def answer(task: str, *arguments: str) -> None:
    """Do a task for `_ask`, in the process that it started."""
    reply: dict[str, Any]
    try:
        reply = {"value": check(int(arguments[0])) if task == "check" else survey()}
    except Exception as error:
        reply = {"error": f"{type(error).__name__}: {error}"}
    print(f"\n{_ANSWER}{json.dumps(reply)}", flush=True)


def _ask(task: Sequence[str], timeout: float, environment: Mapping[str, str]) -> dict[str, Any]:
    """Run a task in a process of its own, which a broken driver may crash or hang."""
    code = "import sys; from cl_core._diagnosis import answer; answer(*sys.argv[1:])"
    try:
        done = subprocess.run(
            [sys.executable, "-c", code, *task],
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        return {"error": f"the driver did not answer within {timeout:g} s"}
    if _ANSWER in done.stdout:
        return dict(json.loads(done.stdout.rpartition(_ANSWER)[2].partition("\n")[0]))
    cause = signal.strsignal(-done.returncode) if done.returncode < 0 else f"exit code {done.returncode}"
    return {"error": "\n".join([f"the driver crashed ({cause})", *done.stderr.strip().splitlines()[-5:]])}


def _survey_apart(error: str, timeout: float, nowhere: str) -> tuple[dict[str, Any], dict[str, str]]:
    """When listing the platforms crashes or hangs, find the drivers at fault and list the others."""
    machine = _drivers.Machine()
    search = _drivers.search(machine)

    def only(libraries: Sequence[str]) -> dict[str, str]:
        return {"OCL_ICD_VENDORS": nowhere, "OCL_ICD_FILENAMES": machine.separator.join(libraries)}

    sound, problems = [], []
    remedy = "Reinstall or remove it: until then it stops every OpenCL program."
    for driver in search.drivers:
        reply = _ask(["survey"], timeout, only([driver.library]))
        if "error" in reply:
            problems.append(Problem(f"{driver.library} (from {driver.origin})", reply["error"], remedy))
        else:
            sound.append(driver.library)
    problems = problems or [Problem("the installed drivers together", error, "Remove one of them.")]
    report = _report(selection.Inventory(machine, search, (), (), tuple(problems)), None)
    if others := _ask(["survey"], timeout, only(sound)).get("value"):
        report["platforms"] = others["platforms"]
        report["problems"] += others["problems"]
    return report, only(sound)


def diagnose(timeout: float) -> dict[str, Any]:
    """The survey with a `check` of each device. `ok` says whether at least one works."""
    with tempfile.TemporaryDirectory() as nowhere:
        reply = _ask(["survey"], timeout, {})
        healthy = "error" not in reply
        report, environment = (
            (reply["value"], {}) if healthy else _survey_apart(reply["error"], timeout, nowhere)
        )
        devices = [device for each in report["platforms"] for device in each["devices"]]
        for device in devices:
            reply = _ask(["check", str(device["index"])], timeout, {**environment, "CL_CORE_CACHE_SIZE": "0"})
            device["check"] = {
                "ok": "value" in reply,
                "seconds": reply.get("value"),
                "error": reply.get("error"),
            }
    working = any(device["check"]["ok"] for device in devices)
    report["ok"] = working and healthy
    report["advice"] = None if working else _problems.install_advice(_drivers.Machine())
    return dict(report)


def main(arguments: Sequence[str] | None = None) -> int:
    """The command line. The exit code is 0 if a device works."""
    parser = argparse.ArgumentParser(
        prog="python -m cl_core", description="List the OpenCL drivers and devices, and test each device."
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--timeout",
        type=float,
        default=60,
        metavar="SECONDS",
        help="how long a driver may take (default: 60)",
    )
    options = parser.parse_args(arguments)
    if not 0 < options.timeout < 1e6:
        parser.error("--timeout must be a positive number of seconds")
    report = diagnose(options.timeout)
    print(json.dumps(report, indent=2) if options.json else "\n".join(_lines(report)))
    return 0 if report["ok"] else 1
