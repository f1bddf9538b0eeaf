"""Explaining why a driver that is installed gives no usable device, and what to do about it."""

import ctypes
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from .quirks import Quirks
from .search import Driver, Machine, Search, load_failure

_INTEL_SUPPORT = ("libsvml", "libimf", "libintlc", "libirng", "svml_dispmd", "libmmd")
# Part of a library's name, and part of the name of the platform that it gives.
_PLATFORM_NAMES = {"intelocl": "Intel", "nvidia": "NVIDIA", "pocl": "Portable", "apple": "Apple"}
TOO_LATE = "pyopencl listed the platforms before cl_core could add this driver, and that list is now fixed"


@dataclass(frozen=True)
class Problem:
    """Something installed that cannot be used."""

    subject: str
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}.\n    {self.remedy}"


def list_problems(problems: Sequence[Problem]) -> list[str]:
    """The lines that list some problems, if there are any."""
    return ["Installed but unusable:", *(f"  {problem}" for problem in problems)] if problems else []


def install_advice(machine: Machine) -> str:
    """The command that brings a driver to this kind of machine."""
    if machine.system == "darwin":
        return "Install a CPU driver with:\n    conda install -c conda-forge pyopencl pocl"
    return (
        "Install a CPU driver with:\n"
        '    pip install "cl-core[cpu]"\n'
        "For a GPU, install its maker's driver, which includes OpenCL."
    )


def missing_linker(name: str, quirks: Quirks, machine: Machine) -> Problem | None:
    """PoCL before version 5 runs `ld` for every kernel, and aborts the process if there is none."""
    if not quirks.needs_linker or machine.system == "win32":
        return None
    if shutil.which("ld", path=machine.environ.get("PATH", os.defpath)):
        return None
    command = "xcode-select --install" if machine.system == "darwin" else "apt install binutils"
    return Problem(
        f"{name} {'.'.join(map(str, quirks.version))}",
        "it needs the linker `ld` to build kernels, and there is none on the PATH",
        f"Install one, for example with: {command}",
    )


def _is_loaded(library: str) -> bool:
    try:
        ctypes.CDLL(library, mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _explain(driver: Driver, machine: Machine, platforms: Sequence[str]) -> Problem | None:
    subject = f"{driver.library} (from {driver.origin})"
    name = os.path.basename(driver.library)
    expected = next((platform for part, platform in _PLATFORM_NAMES.items() if part in name), None)
    listed = expected is not None and any(expected in platform for platform in platforms)
    if listed if machine.system == "win32" else _is_loaded(driver.library):
        return None
    if failure := load_failure(driver.library):
        if "intelocl" in name and (machine.system == "win32" or any(s in failure for s in _INTEL_SUPPORT)):
            remedy = "Install the libraries that it needs: pip install intel-cmplr-lib-rt"
        else:
            remedy = "Reinstall the driver, or remove the entry that names it."
        return Problem(subject, f"the library does not load ({failure})", remedy)
    if listed and not driver.hidden:
        return None
    if not hasattr(ctypes.CDLL(driver.library), "clGetExtensionFunctionAddress"):
        return Problem(subject, "the library is not an OpenCL driver", "Remove the entry that names it.")
    if driver.hidden and not listed and expected != "NVIDIA":
        return Problem(subject, TOO_LATE, "Call cl_core.platforms() before the first use of pyopencl.")
    return Problem(
        subject,
        "the library loads but gives no platform",
        "Check that its hardware is present and that you may use it, "
        "and call cl_core.platforms() before the first use of pyopencl.",
    )


def driver_problems(machine: Machine, found: Search, platforms: Sequence[str]) -> list[Problem]:
    """The drivers that are installed but gave no platform. `platforms` names those that did load."""
    # The `oclgrind` command replaces the loader, so no other driver can appear.
    simulated = list(platforms) == ["Oclgrind"]
    result = [] if simulated else [_explain(driver, machine, platforms) for driver in found.drivers]
    framework = machine.root / "System/Library/Frameworks/OpenCL.framework"
    if machine.system == "darwin" and framework.exists() and "Apple" not in platforms:
        result.append(
            Problem(
                "Apple's OpenCL framework",
                "pyopencl's loader cannot see it without a bridge",
                "In a conda environment, run: conda install -c conda-forge pyopencl ocl_icd_wrapper_apple",
            )
        )
    return [problem for problem in result if problem is not None]
