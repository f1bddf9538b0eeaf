"""The one place that recognises drivers, and the record of each one's faults.

docs/drivers.md lists each fault with its workaround. What merely runs faster on a driver is tuning, which
lives beside the code that it tunes and reads `Quirks.driver`.
"""

import re
import sys
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

Settings: TypeAlias = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Quirks:
    """Which driver runs a device, and what must be worked around on it."""

    driver: Literal["intel-cpu", "pocl", "nvidia", "mesa", "other"] = "other"
    version: tuple[int, ...] = ()

    # Building.
    library: str | None = None
    """Part of the file name of a driver whose compiler can crash, and so runs in a helper process."""
    variables: tuple[str, ...] = ("AMD_OCL_", "IGC_", "NEO_", "OCLGRIND_", "RUSTICL_", "MESA_", "GALLIVM_")
    """The prefixes of the environment variables that can change the built code."""
    configuration_file: str | None = None
    """A file beside the library that holds such settings too."""
    switches: Settings = ()
    """Options to prepend to environment variables that the driver reads once, for its first context."""
    cautious_switches: Settings = ()
    """More `switches`, for generated code only, since hand-written code would be slower with them."""
    retry_switches: Settings = ()
    """More `cautious_switches`, for builds without the vectoriser, such as the one after a crash."""
    defaults: Settings = ()
    """Values for variables that the driver reads whenever it compiles. The user's own values win."""
    without_vectoriser: Settings = ()
    """The variables that turn the vectoriser off."""
    group_size_variable: str | None = None
    """If the driver recompiles for each group size: the variable that makes it do so at build time."""
    caches_without_settings: bool = False
    """It has a disk cache of its own, whose key has the build options and not all of its variables."""
    needs_linker: bool = False
    """It runs `ld` for every kernel, and aborts the process if there is none."""
    empty_signature_error: str | None = None
    """What it says when asked to describe the parameters of a kernel that has none."""
    prints_warning_counts: bool = True
    """Its compiler writes "1 warning generated" to stderr, unless warnings are off."""

    # Running.
    races_on_sub_buffers: bool = False
    """It can crash if a sub-buffer is released while a command on its parent is enqueued."""
    understates_group_limit: bool = False
    """It reports 256 as every kernel's largest group, and takes more if the registers suffice."""

    # Generated code.
    reorders_sums: bool = False
    """It changes the order of a loop's float sums."""
    bounds_loops_by_ids: bool = False
    """It turns a comparison with an id into the bounds of its loop over a group, and gets some wrong."""
    misjudges_accesses: bool = False
    """Its vector code miscompiles run-time indices of private arrays, and stores of two floats."""
    drops_unwritten_paths: bool = False
    """It can delete a path that leaves a private array unwritten, even if that path never reads it."""
    copies_barriers: bool = False
    """It can unroll a loop with a barrier for only some of a group's items."""
    shares_negations: bool = False
    """After a barrier, all items of a group can have the same item's result of a float negation."""
    misses_exact_powers: bool = False
    """Its float64 `pow` can be an ulp off where the result is exact, as for `13.0 ** 4.0`."""
    longest_kernel: int = sys.maxsize
    """How many instructions it builds in a minute, measured on bounds-checked loads."""
    longest_vectorised: int = sys.maxsize
    """The same with its vectoriser on."""
    misjudges_loops: bool = False
    """It can miscompile a branch after a uniform loop: one with the same trip count in every item."""
    misjudges_barriers: bool = False
    """It can miscompile a barrier that a group can skip."""
    forwards_stores_over_barriers: bool = False
    """It assumes that a barrier leaves a local array unchanged."""
    misfolds_functions: bool = False
    """A function of constants, such as `tanh(nan)`, can delete its result or the code around it."""
    shares_private_arrays: bool = False
    """In a kernel with barriers, the items of a group can share a private array."""
    shuffles_are_barriers: bool = False
    """All sub-groups of a group must reach each shuffle together."""
    overstates_sub_groups: bool = False
    """It reports the full width as the size of a short last sub-group."""
    skips_half_rounding: bool = False
    """It drops a conversion to float16 that is followed by one back."""
    contraction_relaxes: bool = False
    """Where it may contract a product and a sum, it also assumes that no number is infinite or NaN."""
    has_rough_library: bool = False
    """Its `tgamma` is inexact or wrong, and its emulated `fma` can give a zero the wrong sign."""
    loads_for_no_item: bool = False
    """It loads from an address that all items share, even in a branch that none of them takes."""
    splits_double_fma: bool = False
    """Its float64 `fma` rounds twice, which breaks its `fmod` and `sin`, so its fp64 is not used."""
    misjudges_zero_quotients: bool = False
    """It gives garbage for a division by a constant zero, and 0 for a constant zero over any number."""


_INTEL_CPU = Quirks(
    "intel-cpu",
    library="intelocl",
    variables=("CL_CONFIG_", "VOLCANO_"),
    configuration_file="cl.cfg",
    without_vectoriser=(("CL_CONFIG_USE_VECTORIZER", "false"),),
    prints_warning_counts=False,
    reorders_sums=True,
    bounds_loops_by_ids=True,
    misjudges_accesses=True,
    drops_unwritten_paths=True,
    copies_barriers=True,
    shares_negations=True,
    misses_exact_powers=True,
    longest_kernel=60_000,
    longest_vectorised=16_000,
)
# Only for release 2026.2, since a release that does not know a switch exits when it meets it.
_INTEL_2026_2_SWITCHES = (
    # With AVX-512, this moves scalar `min` and `max` to vector registers, and breaks a `~x` beside them.
    "-disable-x86-scalar-to-vector",
    # After a loop is copied for each outcome of a test, the vectoriser can crash, or mix up items' values.
    "-unswitch-threshold=0",
    # With this, nested loops that write nothing and keep only their last value can run for ever.
    "-replexitval=never",
)
_INTEL_2026_2_CAUTIOUS = (
    # After a loop that it has vectorised, a variable's last value can be wrong.
    "-disable-auto-vec-dir-insert",
    # This pass joins the tests by which all items skip a whole kernel, and can drop the first of them.
    "-opt-disable=sycl-kernel-wg-loop-bound -opt-bisect-verbose=false",
)
# This pass, which recomputes values rather than keep them over a barrier, can crash.
_INTEL_2026_2_RETRY = "-opt-disable=sycl-kernel-reduce-cross-barrier-values"
_INTEL_2026_2 = replace(
    _INTEL_CPU,
    switches=(("CL_CONFIG_LLVM_OPTIONS", " ".join(_INTEL_2026_2_SWITCHES)),),
    cautious_switches=(("CL_CONFIG_LLVM_OPTIONS", " ".join(_INTEL_2026_2_CAUTIOUS)),),
    retry_switches=(("CL_CONFIG_LLVM_OPTIONS", _INTEL_2026_2_RETRY),),
    bounds_loops_by_ids=False,
)
_POCL = Quirks(
    "pocl",
    library="pocl",
    variables=("POCL_",),
    group_size_variable="POCL_BINARY_SPECIALIZE_WG",
    caches_without_settings=True,
    races_on_sub_buffers=True,
    longest_kernel=16_000,
    misjudges_loops=True,
    misfolds_functions=True,
    forwards_stores_over_barriers=True,
    shuffles_are_barriers=True,
)
# With its own defaults, PoCL 7 gives wrong results for some branches after a barrier or a loop.
_POCL_7 = (("POCL_WORK_GROUP_METHOD", "cbs"), ("POCL_FORCE_PARALLEL_OUTER_LOOP", "0"))
_NVIDIA = Quirks(
    "nvidia",
    empty_signature_error="Parsing error near '}'",
    understates_group_limit=True,
    longest_kernel=16_000,
)

_MESA = Quirks(
    "mesa",
    overstates_sub_groups=True,
    skips_half_rounding=True,
    contraction_relaxes=True,
    has_rough_library=True,
)


def _version(text: str, prefix: str = "") -> tuple[int, ...]:
    match = re.search(prefix + r"(\d+)\.(\d+)", text, re.IGNORECASE)
    return tuple(map(int, match.groups())) if match else ()


def identify(platform_name: str, platform_version: str, driver_version: str = "", name: str = "") -> Quirks:
    """The quirks of a driver. Without a device's `driver_version` and `name`, those of its platform."""
    if platform_name == "Portable Computing Language":
        version = _version(platform_version, "PoCL ")
        return replace(
            _POCL,
            version=version,
            defaults=_POCL_7 if version >= (7,) else (),
            needs_linker=version < (5,),
            shares_private_arrays=version >= (7,),
            misjudges_barriers=version < (7,),
        )
    if platform_name == "Intel(R) OpenCL" or platform_name.startswith("Intel(R) CPU Runtime"):
        version = _version(driver_version)
        return replace(_INTEL_2026_2 if version == (2026, 22) else _INTEL_CPU, version=version)
    if "NVIDIA" in platform_name:
        return replace(_NVIDIA, version=_version(driver_version))
    if platform_name == "rusticl":
        on_cpu = "llvmpipe" in name
        return replace(
            _MESA,
            version=_version(driver_version),
            loads_for_no_item=on_cpu,
            splits_double_fma=on_cpu,
            misjudges_zero_quotients=on_cpu,
        )
    return Quirks(version=_version(driver_version))
