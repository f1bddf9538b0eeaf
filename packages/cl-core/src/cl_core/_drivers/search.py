"""Finding the driver libraries that are installed, including those that the OpenCL loader would miss."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyopencl

from .settings import temporarily

_INTEL_LIBRARIES = ("libintelocl.so", "intelocl64.dll")
_NVIDIA_LIBRARY = "libnvidia-opencl.so.1"


def _links_apples_framework() -> bool:
    return sys.platform == "darwin" and any(
        b"OpenCL.framework" in module.read_bytes()
        for module in Path(pyopencl.__file__).parent.glob("_cl.*.so")
    )


def _is_elevated() -> bool:
    if sys.platform == "win32":
        return bool(ctypes.windll.shell32.IsUserAnAdmin())
    return False


@dataclass(frozen=True)
class Machine:
    """Where to look for drivers."""

    system: str = sys.platform
    root: Path = Path("/")
    prefixes: tuple[Path, ...] = (Path(sys.prefix), Path(sys.base_prefix))
    site: tuple[str, ...] = field(default_factory=lambda: tuple(sys.path))
    bundle: Path = Path(pyopencl.__file__).parent / ".libs"
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    links_apples_framework: bool = field(default_factory=_links_apples_framework)
    """Whether pyopencl has no loader, as in its wheels for macOS."""
    is_elevated: bool = field(default_factory=_is_elevated)
    """Whether this process runs as administrator on Windows."""

    @property
    def separator(self) -> str:
        """What separates the entries of OCL_ICD_FILENAMES."""
        return ";" if self.system == "win32" else ":"


@dataclass(frozen=True)
class Driver:
    """A driver's library, where it was found, and whether the OpenCL loader would miss it."""

    library: str
    origin: str
    hidden: bool


@dataclass
class Search:
    """The places that were searched, and the drivers in them."""

    places: list[str] = field(default_factory=list)
    drivers: list[Driver] = field(default_factory=list)

    def add(self, library: str, origin: str, *, hidden: bool) -> None:
        """Note a driver, unless it is already known under this or another name."""
        if all(_identity(library) != _identity(known.library) for known in self.drivers):
            self.drivers.append(Driver(library, origin, hidden))


def _identity(library: str) -> str:
    return os.path.realpath(library) if os.path.isabs(library) else library


def _registered(folder: Path) -> Iterator[tuple[str, Path]]:
    """The libraries that a folder's .icd files name."""
    for entry in sorted(folder.glob("*.icd")):
        try:
            library = entry.read_text(encoding="utf-8-sig", errors="surrogateescape").strip()
        except OSError:
            continue
        # Intel's wheel ships conda's unreplaced placeholder path; its library is found through its metadata.
        if library and "anaconda1anaconda2anaconda3" not in library:
            yield library, entry


def _intel_wheel(machine: Machine) -> Iterator[str]:
    from importlib import metadata

    for distribution in metadata.distributions(name="intel-opencl-rt", path=list(machine.site)):
        for file in distribution.files or ():
            if file.name in _INTEL_LIBRARIES:
                yield os.path.normpath(str(file.locate()))
                return


def find_drivers(machine: Machine) -> Search:
    """List the drivers on a machine. Only NVIDIA's, which has no fixed path, is loaded to find it."""
    found = Search()
    if listed := machine.environ.get("OCL_ICD_FILENAMES"):
        found.places.append(f"OCL_ICD_FILENAMES={listed}")
        for library in filter(None, listed.split(machine.separator)):
            found.add(library, "OCL_ICD_FILENAMES", hidden=False)

    def scan(folder: Path, *, hidden: bool) -> None:
        found.places.append(str(folder))
        for library, entry in _registered(folder):
            beside = folder / library
            found.add(str(beside) if beside.is_file() else library, str(entry), hidden=hidden)

    if chosen := machine.environ.get("OCL_ICD_VENDORS"):
        scan(Path(chosen), hidden=False)
        found.places[-1] = f"OCL_ICD_VENDORS={chosen} (while this is set, nothing else is searched)"
        return found

    if machine.system == "win32":
        found.places.append(r"the registry (HKLM\SOFTWARE\Khronos\OpenCL\Vendors and the display adapters)")
    else:
        system = machine.environ.get("OPENCL_VENDOR_PATH") or machine.root / "etc/OpenCL/vendors"
        scan(Path(system), hidden=False)
        scan(machine.bundle, hidden=False)

    found.places.append("the intel-opencl-rt package")
    for library in _intel_wheel(machine):
        found.add(library, "the intel-opencl-rt package", hidden=True)

    conda = [Path(prefix)] if (prefix := machine.environ.get("CONDA_PREFIX")) else []
    for base in dict.fromkeys([*machine.prefixes, *conda]):
        scan((base / "Library" if machine.system == "win32" else base) / "etc/OpenCL/vendors", hidden=True)

    if machine.system == "linux":
        found.places.append(f"{_NVIDIA_LIBRARY} on the library path")
        if not any("libnvidia-opencl" in driver.library for driver in found.drivers):
            failure = load_failure(_NVIDIA_LIBRARY)
            if failure is None or not failure.startswith(f"{_NVIDIA_LIBRARY}: cannot open"):
                found.add(_NVIDIA_LIBRARY, "the library path", hidden=True)
    return found


def load_failure(library: str) -> str | None:
    """Why a library does not load, or None if it does."""
    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return None


def start_loader(machine: Machine, found: Search) -> list[pyopencl.Platform]:
    """Ask the loader for its platforms, showing it the hidden drivers. It reads its variables only once."""
    hidden = [driver.library for driver in found.drivers if driver.hidden]
    listed = os.environ.get("OCL_ICD_FILENAMES", "").split(machine.separator)
    # The loader in pyopencl's Linux wheels corrupts the heap if this variable is empty.
    with temporarily({"OCL_ICD_FILENAMES": machine.separator.join(filter(None, [*listed, *hidden])) or None}):
        try:
            return pyopencl.get_platforms()
        except pyopencl.Error:
            return []
