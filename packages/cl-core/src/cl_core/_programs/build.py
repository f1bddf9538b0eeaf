"""Having a driver build code, again without its vectoriser if it crashes, and explaining a failure."""

import contextlib
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter_ns
from typing import Any, Literal

import pyopencl
from pyopencl import _cl

from .._base.errors import BuildError
from .._devices import selection
from .._devices.device import Device, quirks
from .._drivers.helper import Died, Unavailable
from .._drivers.settings import BuildMode
from .._runtime import lines
from .._runtime.waiting import error_name
from . import cache, spirv
from .options import CAUTIOUS, DESCRIBE_PARAMETERS, NO_VECTORISER
from .signature import Parameter, descriptions, from_description, from_driver
from .sources import Sources

_TRIVIAL = b"kernel void check(global int *a) { a[0] = 1; }"
_COMPILER_REFUSED = "BUILD_PROGRAM_FAILURE"


@dataclass(frozen=True)
class _Job:
    """Code for a driver. `variables` are set in the helper for this build alone."""

    kind: Literal["source", "il", "binary"]
    code: bytes
    flags: Sequence[str]
    device: Device
    sources: Sources | None = None
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def options(self) -> bytes:
        return " ".join(flag for flag in self.flags if flag not in (NO_VECTORISER, CAUTIOUS)).encode()


@dataclass(frozen=True)
class Built:
    """A program in this process, and what the driver said while it built it."""

    raw: Any
    log: str
    recorded: Mapping[str, list[tuple[str, str, int, int]]] = field(default_factory=dict)
    cacheable: bool = True

    def parameters(self, name: str) -> list[Parameter] | None:
        """A kernel's parameters, as the helper `recorded` them or else as the driver now tells."""
        if name in self.recorded:
            return [from_description(*each) for each in self.recorded[name]]
        return from_driver(new_kernel(self.raw, name))


class _Failure(Exception):
    """A failed build. `cause` names an OpenCL error or describes a crash, and `log` is the driver's."""

    def __init__(self, cause: str, log: str = "", *, crashed: bool = False) -> None:
        self.cause, self.log, self.crashed = cause, log, crashed


def log_of(raw: Any, device: Device) -> str:
    """What the driver said while building."""
    try:
        return str(raw.get_build_info(device.raw, pyopencl.program_build_info.LOG)).strip("\0 \n")
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")
    except pyopencl.Error:
        return ""


def _build_here(job: _Job) -> Built:
    raw, device = None, job.device
    try:
        if job.kind == "source":
            raw = _cl._Program(device.context, job.code)
        elif job.kind == "il":
            raw = _cl._create_program_with_il(device.context, job.code)
        else:
            raw = _cl._Program(device.context, [device.raw], [job.code])
        raw._build(job.options, [device.raw])
    except pyopencl.Error as error:
        raise _Failure(error_name(error.code), "" if raw is None else log_of(raw, device)) from None
    return Built(raw, log_of(raw, device))


def _build_around_empty_signatures(job: _Job) -> Built:
    """Build without describing parameters, and describe a copy in which every kernel has at least one."""
    built = _build_here(replace(job, flags=[flag for flag in job.flags if flag != DESCRIBE_PARAMETERS]))
    names = built.raw.get_info(pyopencl.program_info.KERNEL_NAMES).strip("\0").split(";")
    empty = [name for name in names if not new_kernel(built.raw, name).num_args]
    macros = "".join(f"#define {name}(nothing) {name}(int cl_core_unused)\n" for name in empty)
    try:
        copy = _build_here(replace(job, code=macros.encode() + job.code))
    except _Failure:  # Another kernel calls such a one.
        return built
    recorded = {name: [] if name in empty else descriptions(new_kernel(copy.raw, name)) for name in names}
    return replace(built, recorded=recorded)


def _ask_helper(job: _Job, mode: BuildMode) -> dict[str, Any]:
    driver, folder = quirks(job.device), ""
    with contextlib.suppress(FileNotFoundError):
        folder = os.getcwd()
    options = job.options
    if driver.caches_without_settings and job.kind != "binary":
        options += f" -DCL_CORE_SETTINGS={cache.key(cache.fingerprint(job.device))}".encode()
    request: dict[str, Any] = {"kind": job.kind, "code": job.code, "options": options}
    request |= {"folder": folder, "variables": dict(job.variables)}
    helper = job.device._state.helper(mode)
    try:
        try:
            reply = helper.ask(request)
        except Died as death:
            if not death.killed:
                raise
            reply = helper.ask(request)
    except Died as death:
        raise _Failure(str(death), str(death), crashed=True) from None
    if "error" in reply:
        raise _Failure(error_name(reply["error"]), reply["log"])
    return reply


def _compile_in_helper(job: _Job) -> dict[str, Any]:
    """Compile in the helper. A failure that is not the program's fault is tried without the vectoriser."""
    can_retry = bool(quirks(job.device).without_vectoriser)
    if not (can_retry and NO_VECTORISER in job.flags):
        try:
            return _ask_helper(job, "cautious" if CAUTIOUS in job.flags else "normal")
        except _Failure as failure:
            in_source = job.sources is not None and job.sources.annotate(failure.log)
            if not (
                can_retry and (failure.crashed or (failure.cause == _COMPILER_REFUSED and not in_source))
            ):
                raise
    return _ask_helper(job, "scalar")


def _attempt(job: _Job) -> Built:
    if not job.device._state.uses_helper:
        try:
            return _build_here(job)
        except _Failure as failure:
            symptom = quirks(job.device).empty_signature_error
            if not (symptom and symptom in failure.log and job.kind == "source"):
                raise
        return _build_around_empty_signatures(job)
    try:
        reply = _compile_in_helper(job)
    except Unavailable as reason:
        problem = f"no helper process can run the compiler of {job.device._state.hardware}: {reason}"
        if NO_VECTORISER in job.flags and quirks(job.device).without_vectoriser:
            raise BuildError(f"the program must be built without the vectoriser, and {problem}") from None
        warnings.warn(
            f"Programs are built in this process and not cached, since {problem}", RuntimeWarning, 1
        )
        return replace(_build_here(job), cacheable=False)
    # The binary holds machine code, so loading it compiles nothing.
    loaded = _build_here(replace(job, kind="binary", code=reply["binary"]))
    return Built(loaded.raw, reply["log"], reply["kernels"])


def _can_build_anything(device: Device) -> bool:
    try:
        _attempt(_Job("source", _TRIVIAL, (), device))
    except _Failure:
        return False
    return True


def _build(job: _Job, what: str) -> Built:
    began = perf_counter_ns()
    try:
        return _attempt(job)
    except _Failure as failure:
        cause, log = failure.cause, failure.log
    finally:
        if lines.listeners:
            lines.note_pause("build", began)
    report = job.sources.annotate(log) if job.sources else ""
    if cause == "INVALID_BUILD_OPTIONS":
        report = f"the options are not valid: {job.options.decode()}\n{log}"
    elif not report and job.sources and not _can_build_anything(job.device):
        advice = selection.search_report(selection.inventory())
        report = (
            f"{log or cause}\nThis driver cannot build any program, so its installation is broken. {advice}"
        )
    raise BuildError(f"{what} does not build for {job.device}:\n{report or log or cause}".rstrip(), log)


def from_source(sources: Sources, flags: Sequence[str], device: Device, appended: str = "") -> Built:
    """Build OpenCL C."""
    with sources.for_driver() as text:
        code = (text + appended).encode(errors="replace")
        return _build(_Job("source", code, flags, device, sources), sources.files[0].name)


def from_il(module: bytes, flags: Sequence[str], device: Device) -> Built:
    """Build SPIR-V."""
    spirv.check(module, device)
    return _build(_Job("il", module, flags, device), "the SPIR-V")


def from_binary(binary: bytes, flags: Sequence[str], device: Device) -> Built:
    """Load a binary from elsewhere, which the driver may compile again, or crash on."""
    return _build(_Job("binary", binary, flags, device), "the binary")


def from_cache(binary: bytes, flags: Sequence[str], device: Device) -> Built | None:
    """Load a binary that this driver made with these settings, or return None if it is refused."""
    with contextlib.suppress(_Failure):
        return _build_here(_Job("binary", binary, flags, device))
    return None


def for_launch(binary: bytes, flags: Sequence[str], device: Device, shape: str) -> None:
    """Have PoCL compile a program for one shape of launch in the helper, and so into PoCL's own cache."""
    name = quirks(device).group_size_variable
    assert name is not None
    try:
        with contextlib.suppress(Unavailable):
            _compile_in_helper(_Job("binary", binary, flags, device, variables={name: shape}))
    except _Failure as failure:
        raise BuildError(
            f"the program does not build for {device} with this size of group:\n"
            f"{failure.log or failure.cause}\n"
            "Launch it with another local_size, or set POCL_WORK_GROUP_SPECIALIZATION=0.",
            failure.log,
        ) from None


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
