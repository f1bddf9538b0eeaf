"""Handing code to the driver, and explaining why it was refused."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyopencl
from pyopencl import _cl

from . import _capabilities, _selection
from ._device import Device
from ._errors import BuildError
from ._sources import Sources
from ._waiting import error_name

# The environment variables by which drivers take more options.
DRIVER_VARIABLES = (
    "POCL_EXTRA_BUILD_FLAGS",
    "POCL_WORK_GROUP_METHOD",
    "POCL_FORCE_PARALLEL_OUTER_LOOP",
    "CL_CONFIG_CPU_TARGET_ARCH",
    "CL_CONFIG_CPU_VECTORIZER_MODE",
    "CL_CONFIG_LLVM_OPTIONS",
    "CL_CONFIG_USE_FAST_RELAXED_MATH",
    "CL_CONFIG_USE_VECTORIZER",
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
)


def split_options(options: str | Sequence[str]) -> tuple[list[str], list[Path], dict[str, object]]:
    """Separate the include paths and definitions, which drivers would split at spaces, from other options."""
    if isinstance(options, str):
        words = shlex.split(options.replace("\\", "\\\\") if os.name == "nt" else options)
    else:
        words = list(options)
    flags: list[str] = []
    paths: list[Path] = []
    defines: dict[str, object] = {}
    remaining = iter(words)
    for word in remaining:
        if not isinstance(word, str):
            raise TypeError(f"a build option must be a string, not {type(word).__name__}")
        if not word.startswith(("-I", "-D")):
            flags += word.split()
        elif not (value := word[2:].lstrip() or os.fspath(next(remaining, ""))):
            raise ValueError(f"the build option {word} needs a value")
        elif word.startswith("-I"):
            paths.append(Path(value))
        else:
            name, equals, text = value.partition("=")
            defines[name] = text if equals else 1
    return flags, paths, defines


def source_flags(flags: list[str], sources: Sources, device: Device) -> list[str]:
    """The options for building OpenCL C on a device."""
    asked = _capabilities.versions(" ".join(flags), "-cl-std=CL")
    if asked and max(asked) > device.opencl_c_version:
        (major, minor), (most, most_minor) = max(asked), device.opencl_c_version
        raise BuildError(
            f"OpenCL C {major}.{minor} was asked for, and {device} takes up to {most}.{most_minor}"
        )
    added = ["-cl-kernel-arg-info"]
    if "fp64" in device._hardware.features - device.features:
        added.append("-cl-single-precision-constant")
    # Other drivers' compilers count their warnings aloud on stderr.
    if "-Werror" not in flags and not device.platform.name.startswith("Intel"):
        added.append("-w")
    if not sources.complete:
        for folder in map(str, sources.search_path):
            if '"' in folder:
                raise ValueError(
                    f"an #include of a macro cannot search a folder named with a quote: {folder}"
                )
            added += ["-I", f'"{folder}"' if re.search(r"\s", folder) else folder]
    return [*flags, *added]


def log_of(raw: Any, device: Device) -> str:
    """What the driver said while building."""
    try:
        return str(raw.get_build_info(device.raw, pyopencl.program_build_info.LOG)).strip("\0 \n")
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")
    except pyopencl.Error:
        return ""


def _can_build_anything(device: Device) -> bool:
    raw = _cl._Program(device.context, "kernel void check(global int *a) { a[0] = 1; }")
    try:
        raw._build(b"", [device.raw])
    except pyopencl.Error:
        return False
    return True


def _build(
    create: Callable[[], Any], what: str, flags: Sequence[str], device: Device, sources: Sources | None
) -> Any:
    raw = None
    try:
        raw = create()
        raw._build(" ".join(flags).encode(), [device.raw])
    except pyopencl.Error as error:
        code = error_name(error.code)
    else:
        return raw
    log = "" if raw is None else log_of(raw, device)
    report = sources.annotate(log) if sources else ""
    if code == "INVALID_BUILD_OPTIONS":
        report = f"the options are not valid: {' '.join(flags)}\n{log}"
    elif not report and sources and not _can_build_anything(device):
        advice = _selection.search_report(_selection.inventory())
        report = (
            f"{log or code}\nThis driver cannot build any program, so its installation is broken. {advice}"
        )
    raise BuildError(f"{what} does not build for {device}:\n{report or log or code}".rstrip(), log)


def from_source(sources: Sources, flags: Sequence[str], device: Device, appended: str = "") -> Any:
    """Build OpenCL C."""
    with sources.for_driver() as text:
        code = (text + appended).encode(errors="replace")
        return _build(
            lambda: _cl._Program(device.context, code), sources.files[0].name, flags, device, sources
        )


def from_il(module: bytes, flags: Sequence[str], device: Device) -> Any:
    """Build SPIR-V."""
    return _build(
        lambda: _cl._create_program_with_il(device.context, module), "the SPIR-V", flags, device, None
    )


def from_binary(binary: bytes, flags: Sequence[str], device: Device) -> Any:
    """Load a driver's binary."""
    return _build(
        lambda: _cl._Program(device.context, [device.raw], [binary]), "the binary", flags, device, None
    )


def new_kernel(raw: Any, name: str) -> pyopencl.Kernel:
    """A kernel object of its own, whose arguments nobody else sets."""
    try:
        return pyopencl.Kernel(raw, name)
    except pyopencl.Error:
        raise
    except Exception:
        # pyopencl opens a disk cache of its own here, and raises if that is read-only or damaged.
        pyopencl._PYOPENCL_NO_CACHE = True
        return pyopencl.Kernel(raw, name)
