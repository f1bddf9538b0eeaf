"""What a device can do, as data: read once from the driver, and narrowed for restricted devices."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyopencl

from .quirks import Quirks

# Each feature, and a pattern for the extensions that a restricted device loses with it.
_EXTENSIONS = {
    "fp16": "fp16",
    "fp64": "fp64",
    "spirv": "spir|il_program",
    "subgroups": "subgroup",
    "int64_atomics": "int64_.*atomics",
    "shared_memory": "unified_shared_memory",
    "svm": "svm",
    "ptx": "^cl_nv_",
    "tensor_cores": None,
    "correctly_rounded_divide_sqrt": None,
    "fma": None,
    "seq_cst_fences": None,
}
FEATURES = tuple(_EXTENSIONS)
"""The names that `Device.features` can hold."""
LIMITS = (
    "max_work_group_size",
    "local_memory_size",
    "global_memory_size",
    "max_allocation_size",
    "max_parameter_size",
    "compute_units",
)
_SEQ_CST = 1 << 2  # A bit of `atomic_fence_capabilities`.
# What an OpenCL C 1.2 device may be expected to have.
_PLAIN_EXTENSIONS = re.compile(r"^cl_khr_(fp\d+|.*_atomics|byte_addressable_store|icd|spir|il_program)$")


@dataclass(frozen=True)
class Capabilities:
    """The kind, features and limits of a device."""

    type: str
    features: frozenset[str]
    extensions: frozenset[str]
    opencl_c_version: tuple[int, int]
    spirv_version: tuple[int, int] | None
    max_work_group_size: int
    max_work_item_sizes: tuple[int, ...]
    local_memory_size: int
    global_memory_size: int
    max_allocation_size: int
    max_parameter_size: int
    compute_units: int
    sub_group_size: int | None
    vector_bits: int
    compute_capability: tuple[int, int] | None
    has_watchdog: bool


def versions(text: str, prefix: str) -> list[tuple[int, int]]:
    """Every `major.minor` that follows a prefix."""
    return [(int(major), int(minor)) for major, minor in re.findall(prefix + r"(\d+)\.(\d+)", text)]


def _optional(raw: pyopencl.Device, name: str, default: Any) -> Any:
    """A property that older drivers, or pyopencl built on older headers, do not have."""
    try:
        return getattr(raw, name)
    except (pyopencl.Error, AttributeError):
        return default


def _type(raw: pyopencl.Device) -> str:
    kinds = pyopencl.device_type
    names = {"cpu": kinds.CPU, "gpu": kinds.GPU, "accelerator": kinds.ACCELERATOR}
    return next((name for name, bit in names.items() if raw.type & bit), "custom")


def _languages(raw: pyopencl.Device) -> list[tuple[int, int]]:
    listed = _optional(raw, "opencl_c_all_versions", ())
    return versions(raw.opencl_c_version, "OpenCL C ") + [
        (entry.version >> 22, entry.version >> 12 & 0x3FF) for entry in listed
    ]


def why_unusable(raw: pyopencl.Device) -> str | None:
    """What a device lacks that every kernel needs, if anything."""
    if not raw.available:
        return "its driver reports it as not available"
    if not raw.compiler_available:
        return "it has no compiler"
    if (language := max(_languages(raw), default=(1, 2))) < (1, 2):
        return "it has OpenCL C {}.{}, and 1.2 is needed".format(*language)
    optional = {*raw.extensions.split(), *(each.name for each in _optional(raw, "opencl_c_features", ()))}
    if "EMBEDDED" in raw.profile and optional.isdisjoint({"cles_khr_int64", "__opencl_c_int64"}):
        return "it has no 64-bit integers"
    if bool(raw.endian_little) != (sys.byteorder == "little"):
        return "its byte order is not the host's"
    return None


def query(raw: pyopencl.Device, quirks: Quirks) -> Capabilities:
    """Ask the driver."""
    extensions = frozenset(raw.extensions.split())
    kind = _type(raw)
    nvidia = quirks.driver == "nvidia"
    opencl = min(versions(f"{raw.version} {raw.platform.version}", "OpenCL "), default=(1, 2))
    # A module is written for one width of pointer, and ours are for 64 bits. Before OpenCL 2.1, a driver
    # takes modules only through `clCreateProgramWithILKHR`, which pyopencl does not call.
    intermediate = _optional(raw, "il_version", "") if raw.address_bits == 64 and opencl >= (2, 1) else ""
    spirv = max(versions(intermediate, "SPIR-V_"), default=None)
    generation = (raw.compute_capability_major_nv, raw.compute_capability_minor_nv) if nvidia else None
    present = {
        "fp16": "cl_khr_fp16" in extensions,
        "fp64": "cl_khr_fp64" in extensions and not quirks.splits_double_fma,
        "spirv": spirv is not None,
        "subgroups": nvidia or bool({"cl_khr_subgroup_shuffle", "cl_intel_subgroups"} & extensions),
        "int64_atomics": {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"} <= extensions,
        # OpenCL lets a driver keep a second copy of host memory. These two drivers never do.
        "shared_memory": kind == "cpu" and quirks.driver in ("intel-cpu", "pocl"),
        "svm": bool(_optional(raw, "svm_capabilities", 0)),
        "ptx": nvidia,
        "tensor_cores": (generation or ()) >= (8, 0),
        "correctly_rounded_divide_sqrt": bool(
            raw.single_fp_config & pyopencl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        ),
        "fma": bool(raw.single_fp_config & pyopencl.device_fp_config.FMA),
        "seq_cst_fences": opencl < (3, 0) or bool(_optional(raw, "atomic_fence_capabilities", 0) & _SEQ_CST),
    }
    return Capabilities(
        type=kind,
        features=frozenset(name for name, has in present.items() if has),
        extensions=extensions,
        opencl_c_version=max(_languages(raw), default=(1, 2)),
        spirv_version=spirv,
        max_work_group_size=raw.max_work_group_size,
        max_work_item_sizes=tuple(raw.max_work_item_sizes),
        local_memory_size=raw.local_mem_size,
        global_memory_size=raw.global_mem_size,
        max_allocation_size=raw.max_mem_alloc_size,
        max_parameter_size=raw.max_parameter_size,
        compute_units=raw.max_compute_units,
        sub_group_size=32 if nvidia else None,
        vector_bits=32 * raw.native_vector_width_float,
        compute_capability=generation,
        has_watchdog=nvidia and bool(raw.kernel_exec_timeout_nv),
    )


def restrict(
    full: Capabilities,
    kind: str | None,
    without: Iterable[str],
    opencl_c_version: tuple[int, int] | None,
    limits: dict[str, int],
) -> Capabilities:
    """Take features away and lower limits. Nothing is ever raised above what the hardware has."""
    removed = {without} if isinstance(without, str) else set(without)
    if unknown := removed.difference(FEATURES):
        raise ValueError(f"unknown feature {min(unknown)!r}; the features are {', '.join(FEATURES)}")
    if kind not in (None, "cpu", "gpu", "accelerator"):
        raise ValueError(f"type must be 'cpu', 'gpu' or 'accelerator', not {kind!r}")
    for name, value in limits.items():
        if name not in LIMITS:
            raise TypeError(f"unknown limit {name!r}; the limits are {', '.join(LIMITS)}")
        if not isinstance(value, int) or value < 1:
            raise ValueError(f"{name} must be a positive integer, not {value!r}")
    language = min(opencl_c_version or full.opencl_c_version, full.opencl_c_version)
    if language < (1, 2):
        raise ValueError(f"OpenCL C 1.2 is the oldest version supported, not {opencl_c_version}")

    extensions = full.extensions
    if language < (2, 0) <= full.opencl_c_version:
        removed |= {"subgroups", "svm"}
        extensions = frozenset(filter(_PLAIN_EXTENSIONS.match, extensions))
    if removed & {"ptx", "subgroups"}:
        removed.add("tensor_cores")
    for pattern in filter(None, map(_EXTENSIONS.get, removed)):
        extensions = frozenset(name for name in extensions if not re.search(pattern, name))
    lowered: dict[str, Any] = {name: min(getattr(full, name), limits.get(name, 1 << 64)) for name in LIMITS}
    lowered["max_allocation_size"] = min(lowered["max_allocation_size"], lowered["global_memory_size"])
    return replace(
        full,
        type=kind or full.type,
        features=full.features - removed,
        extensions=extensions,
        opencl_c_version=language,
        spirv_version=None if "spirv" in removed else full.spirv_version,
        max_work_item_sizes=tuple(min(n, lowered["max_work_group_size"]) for n in full.max_work_item_sizes),
        sub_group_size=None if "subgroups" in removed else full.sub_group_size,
        **lowered,
    )
