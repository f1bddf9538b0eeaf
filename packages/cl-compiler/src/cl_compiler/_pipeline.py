"""The compiler's stages in order: front end, passes, verifier, writer and driver."""

from __future__ import annotations

import functools
import itertools
import os
import sys
import tempfile
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np
import pyopencl

import cl_core as cl
from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._back import opencl_c, spirv
from cl_compiler._back.build_options import build_options, inlined_size
from cl_compiler._errors import BOTH_SIDES, CompileError, RaceError, Refusal
from cl_compiler._front import entry
from cl_compiler._front.entry import Argument, Translation
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import LaunchSize
from cl_compiler._ir.positions import describe
from cl_compiler._ir.text import render
from cl_compiler._ir.types import Parameter, Position, Space, Type
from cl_compiler._ir.verify import verify
from cl_compiler._language import MEANINGS
from cl_compiler._launch.decoder import LogDecoder
from cl_compiler._launch.planner import Shape
from cl_compiler._launch.preconditions import sample
from cl_compiler._passes import table
from cl_compiler._typing import limits
from cl_compiler._typing.draft import Options, Site
from cl_compiler._typing.inputs import ArgumentError
from cl_compiler._typing.meanings import Meanings
from cl_core.extend import Launcher, new_lock, parameter_limit, quirks

_P = ParamSpec("_P")
_R = TypeVar("_R")

_CPU = pyopencl.device_type.CPU  # The real hardware's type, even for a restricted device.
_FORMATS = dict(zip(list(Type)[1:], "bhiqBHIQfd", strict=True))
_EXTRA_FRAMES = 10_000
"""Enough for the deepest nesting and the longest chain of calls that the limits allow."""
_GROUP_STACK = 1 << 20
"""CPU drivers keep a whole group's private arrays on one thread's stack, and crash if it overflows."""
_SHORT_KERNEL = 128
"""So many statements add one short kernel's cost to the queue's estimate of an item's work."""
_PACK_ARGUMENTS = "Pack numbers or arrays of one dtype in one array."
_stack_lock = new_lock()
_stages_running = 0


def _extend_stack(change: int) -> None:
    global _stages_running
    with _stack_lock:
        if 0 in (_stages_running, _stages_running + change):
            sys.setrecursionlimit(sys.getrecursionlimit() + change * _EXTRA_FRAMES)
        _stages_running += change


def stage(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Raise the recursion limit while a stage runs, and raise the user's errors without its frames."""

    @functools.wraps(function)
    def run(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        error: Exception
        _extend_stack(1)
        try:
            return function(*arguments, **keywords)
        except Refusal as refusal:
            error = CompileError(describe(refusal.problem, refusal.position, refusal.remedy))
        except ArgumentError as carrier:
            error = carrier.args[0]
        except RecursionError:
            error = CompileError("the kernel is nested too deeply to compile\nSplit its longest expression.")
        finally:
            _extend_stack(-1)
        raise error

    return run


@dataclass(frozen=True, slots=True)
class Lowered:
    """A kernel that is ready for either writer."""

    translation: Translation
    kernel: nodes.KernelIR
    local_bytes: int
    private_bytes: int
    preconditions: Preconditions


@stage
def translate(
    function: types.FunctionType,
    arguments: Sequence[Argument],
    options: Options,
    rank: int,
    meanings: Meanings = MEANINGS,
) -> Translation:
    """Translate a kernel to IR for the device of its arrays, or else for the current device."""
    translation = entry.translate(function, arguments, cl.device(), options, rank, meanings)
    if options.default_float == np.float64 and "fp64" not in translation.device.features:
        problem = f"default_float=float64 needs fp64, which {translation.device.name} lacks"
        raise Refusal(problem, "Leave the option out.", translation.position)
    return translation


def _dumper(kernel: nodes.KernelIR) -> table.Observer | None:
    """If CL_COMPILER_DUMP names a folder, write each stage's IR to a new folder inside it."""
    if not (parent := os.environ.get("CL_COMPILER_DUMP")):
        return None
    os.makedirs(parent, exist_ok=True)
    folder, numbers = Path(tempfile.mkdtemp("", f"{walk.entry_name(kernel)}-", parent)), itertools.count()
    return lambda name, ir: (folder / f"{next(numbers):02}-{name}.ir").write_text(render(ir), "utf-8")


@stage
def lower(translation: Translation, shape: Shape | None = None) -> Lowered:
    """Run the passes and check the result against the device's limits. The translation's IR is consumed.

    Given the shape of a launch, the code may rely on preconditions that this launch meets.
    """
    device = translation.device
    preconditions = Preconditions(None if shape is None else sample(translation, shape))

    def add_site(position: Position | None) -> int:
        translation.sites.append(Site(position, lambda: BOTH_SIDES, (), RaceError))
        return len(translation.sites) - 1

    kernel = table.lower(translation.kernel, device, preconditions, add_site, _dumper(translation.kernel))
    verify(kernel)
    declared = dict.fromkeys(Space, 0)
    for memory in walk.uses(kernel.body).memories:
        declared[memory.space] += (memory.length or 0) * memory.element.size
    passed, parameters = 0, walk.signature(kernel)
    for size in (one.type.size if isinstance(one, Parameter) else 8 for one in parameters):
        passed += -passed % size + size  # Each is aligned to its own size.
    local, private = declared[Space.LOCAL], declared[Space.PRIVATE]
    for what, size, limit, remedy in (
        ("local arrays", local, device.local_memory_size, "Use smaller tiles."),
        ("own arrays", private, limits.ALL_PRIVATE_BYTES, "Pass a work array as an argument."),
        ("arguments", passed, device.max_parameter_size, _PACK_ARGUMENTS),
    ):
        if size > limit:
            problem = f"the kernel's {what} take {size} bytes, and the limit on {device.name} is {limit}"
            raise Refusal(problem, remedy, translation.position)
    if len(parameters) > (most := parameter_limit(device)):
        problem = f"the kernel needs {len(parameters)} parameters, and the limit on {device.name} is {most}"
        raise Refusal(problem, _PACK_ARGUMENTS, translation.position)
    return Lowered(translation, kernel, local, private, preconditions)


def check_target(wanted: str | None) -> None:
    if wanted and wanted not in ("spirv", "opencl-c"):
        raise ValueError(f'the target must be "spirv" or "opencl-c", not {wanted!r}')


def choose_target(lowered: Lowered, wanted: str | None) -> str:
    """The target to write for: the one that was asked for, else SPIR-V if the device takes it."""
    check_target(wanted)
    device, obstacle = lowered.translation.device, ""
    if "spirv" not in device.features:
        obstacle = "does not take SPIR-V"
    elif spirv.lacks_shuffles(lowered.kernel, device):
        obstacle = "does not take SPIR-V 1.3, which shuffles need"
    if wanted == "spirv" and obstacle:
        raise CompileError(f'{device.name} {obstacle}\nUse target="opencl-c", or leave it out.')
    return wanted or ("opencl-c" if obstacle else "spirv")


@stage
def write_spirv(lowered: Lowered) -> bytes:
    return spirv.write(lowered.kernel, lowered.translation.device)


@stage
def write_opencl_c(lowered: Lowered) -> str:
    return opencl_c.write(lowered.kernel, lowered.translation.device)


def build(lowered: Lowered, code: bytes | str) -> tuple[Launcher, int]:
    """Have the driver build the code. Return its launcher and its largest work-group size."""
    kernel, device = lowered.kernel, lowered.translation.device
    if (size := inlined_size(kernel)) > (most := quirks(device).longest_kernel):
        problem = (
            f"the kernel has {size:,} instructions once helpers and loops are expanded, and the driver "
            f"of {device.name} can take minutes to build more than {most:,}"
        )
        remedy = "Use a plain `range` in place of `unroll`, or split the kernel."
        raise CompileError(describe(problem, lowered.translation.position, remedy))
    if isinstance(code, bytes):
        program = cl.Program(il=code, device=device, options=build_options(kernel, device, "spirv"))
    else:
        program = cl.Program(code, device=device, options=build_options(kernel, device, "opencl-c"))
    written = walk.written_buffers(kernel)
    launcher = Launcher(
        program,
        walk.entry_name(kernel),
        writes=[buffer in written for buffer in kernel.buffers],
        local_count=len(kernel.local_pointers),
        scalars="".join(_FORMATS[parameter.type] for parameter in kernel.parameters),
        reporter=LogDecoder(lowered.translation.sites, kernel.rank) if kernel.log else None,
        label=kernel.name,
        repeats=[
            place
            for place, parameter in enumerate(kernel.parameters)
            if isinstance(kernel.measures.get(parameter), LaunchSize)
        ],
        weight=None if kernel.item_length is None else 1 + kernel.item_length / _SHORT_KERNEL,
    )
    largest = launcher.max_work_group_size
    if device.raw.type & _CPU and lowered.private_bytes and not kernel.whole_groups:
        largest = min(largest, 1 << (_GROUP_STACK // lowered.private_bytes).bit_length() - 1)
    return launcher, largest


def rejection(lowered: Lowered, code: bytes | str, log: str) -> cl.BuildError:
    """The error for code that the driver rejected, or crashed on."""
    kernel, device = lowered.kernel, lowered.translation.device
    suffix = ".spv" if isinstance(code, bytes) else ".cl"
    prefix = f"{walk.entry_name(kernel)}-"
    with tempfile.NamedTemporaryFile(prefix=prefix, suffix=suffix, delete=False) as file:
        file.write(code if isinstance(code, bytes) else code.encode())
    return cl.BuildError(
        f"{device.name} rejected the code generated for {kernel.name}(). That is a bug in cl-compiler "
        f"or in the driver, not in your kernel. The code is saved in {file.name}. The driver said:\n{log}",
        log,
    )
