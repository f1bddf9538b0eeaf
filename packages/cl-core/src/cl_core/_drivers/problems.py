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
        return (
            "pip's pyopencl reaches Apple's GPU and nothing else. For a CPU driver too, use conda's:\n"
            "    conda install -c conda-forge pyopencl pocl ocl_icd_wrapper_apple"
        )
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


def unusable_device(name: str, lack: str) -> Problem:
    """A device that lacks something that every kernel needs."""
    return Problem(name, lack, "Install a newer driver for it, or use another device.")


def empty_platform(name: str, cause: str) -> Problem:
    """A driver that loads and offers no device."""
    remedy = "Check that its hardware is present and that you may use it."
    if name == "rusticl":
        remedy = (
            "Mesa offers only the devices whose driver RUSTICL_ENABLE names. Set it to radeonsi (AMD), "
            "iris (Intel), asahi (Apple), panfrost (Mali) or llvmpipe (the CPU)."
        )
    return Problem(name, cause, remedy)


def _out_of_reach(driver: Driver, machine: Machine) -> tuple[str, str] | None:
    """The cause and the remedy, if nothing that cl-core does can make pyopencl see a driver."""
    if machine.links_apples_framework:
        return (
            "pip's pyopencl links Apple's OpenCL framework, which loads no other driver",
            "Use conda's pyopencl: conda install -c conda-forge pyopencl ocl_icd_wrapper_apple",
        )
    if machine.is_elevated and (driver.hidden or driver.origin == "OCL_ICD_FILENAMES"):
        return (
            "the OpenCL loader ignores OCL_ICD_FILENAMES in a process that runs as administrator",
            "Start Python from an ordinary shell, or register the driver with: "
            rf'reg add HKLM\SOFTWARE\Khronos\OpenCL\Vendors /v "{driver.library}" /t REG_DWORD /d 0',
        )
    return None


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
    if reason := _out_of_reach(driver, machine):
        return Problem(subject, *reason)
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
    has_loader = machine.system == "darwin" and not machine.links_apples_framework
    if has_loader and framework.exists() and "Apple" not in platforms:
        result.append(
            Problem(
                "Apple's OpenCL framework",
                "the loader of conda's pyopencl cannot see it without a bridge",
                "Install that: conda install -c conda-forge ocl_icd_wrapper_apple",
            )
        )
    return [problem for problem in result if problem is not None]
