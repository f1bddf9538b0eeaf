"""A program's build options, as the user gives them and as the driver gets them."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from .._base.errors import BuildError
from .._devices.device import Device, quirks
from .._drivers import capabilities
from .sources import Sources

NO_VECTORISER = "-cl-core-no-vectoriser"
"""The option that keeps Intel's CPU runtime from vectorising across work-items. No driver sees it."""
CAUTIOUS = "-cl-core-cautious"
"""The option that turns off its faulty optimisations of loops. `NO_VECTORISER` implies it."""
DESCRIBE_PARAMETERS = "-cl-kernel-arg-info"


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
    asked = capabilities.versions(" ".join(flags), "-cl-std=CL")
    if asked and max(asked) > device.opencl_c_version:
        (major, minor), (most, most_minor) = max(asked), device.opencl_c_version
        raise BuildError(
            f"OpenCL C {major}.{minor} was asked for, and {device} takes up to {most}.{most_minor}"
        )
    added = [DESCRIBE_PARAMETERS]
    if "fp64" in device._state.hardware.features - device.features:
        added.append("-cl-single-precision-constant")
    if "-Werror" not in flags and quirks(device).prints_warning_counts:
        added.append("-w")
    if not sources.complete:
        for folder in map(str, sources.search_path):
            if '"' in folder:
                raise ValueError(
                    f"an #include of a macro cannot search a folder named with a quote: {folder}"
                )
            added += ["-I", f'"{folder}"' if re.search(r"\s", folder) else folder]
    return [*flags, *added]
