"""Run one program on the current device, through each of its targets, and compare with CPython."""

import bisect
import collections
import functools
import itertools
import linecache
import random
import re
import traceback
from typing import NamedTuple

import numpy as np

import cl_compiler as clc
import cl_core as cl
from cl_core.extend import View
from fuzz import reference
from fuzz.launches import GUARD, launches

_INTRINSICS = ("global_id", "global_size", "local_id", "group_id", "local_size", "local_array", "barrier")
_DOCUMENTED_REFUSALS = {
    "a constant that does not fit": r"the constant \S+ does not fit",
    "aliasing that could be observed": r"changed it under another name|may or may not be a view",
    "a view whose length is not fixed": "(whose length|a length that) is known at compile|run-time length",
}
"""What the language rules out, and the generator cannot foresee."""
_serial = itertools.count()


class Disagreement(NamedTuple):
    """What a device did that CPython did not."""

    kind: str
    detail: str


class Outcome(NamedTuple):
    """What ran, and the first disagreement, if any."""

    counts: collections.Counter
    disagreement: Disagreement | None


def targets_of(device):
    """The targets that a device takes."""
    return ("spirv", "opencl-c") if "spirv" in device.features else ("opencl-c",)


def documented_refusal(error):
    """The reason for an exception, if it is one of the refusals that the generator cannot foresee."""
    reasons = (reason for reason, pattern in _DOCUMENTED_REFUSALS.items() if re.search(pattern, str(error)))
    return next(reasons, None) if isinstance(error, clc.CompileError) else None


def define(text):
    """The function `generated` of a program."""
    file = f"<fuzz {next(_serial)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    namespace = {name: getattr(clc, name) for name in (*_INTRINSICS, "atomic_add", "group_reduce")}
    namespace |= {"np": np, **reference.CLASSES}
    exec(compile(text, file, "exec"), namespace)
    return namespace["generated"]


def _view(buffer, array):
    """The array within a device's copy of its whole."""
    part = array.part(array.whole)
    start, whole = part.ctypes.data - array.whole.ctypes.data, buffer.__cl_view__()
    return View(whole.allocation, whole.offset + start, part.shape, part.strides, part.dtype)


def _failure(error):
    text = "\n".join([str(error), *getattr(error, "__notes__", ())])
    lines, item = (
        re.findall(r'File "<fuzz \d+>", line (\d+)', text),
        re.search(r"work-item \(?([\d, ]+)", text),
    )
    ids = tuple(map(int, re.findall(r"\d+", item[1]))) if item else None
    return reference.Failure(type(error), int(lines[-1]) if lines else None, ids)


@functools.cache
def _litterer(device):
    source = """kernel __attribute__((vec_type_hint(float4))) void litter(int pattern)
    { volatile int stack[16384]; for (int k = 0; k < 16384; k++) stack[k] = pattern; }"""
    return cl.Program(source, device=device).kernel("litter")


def litter():
    """Fill the stacks of a CPU's threads, so that code which reads what it never wrote goes wrong."""
    if cl.device().type == "cpu":
        _litterer(cl.device())(-0x21524111, global_size=16 * cl.device().compute_units, local_size=1)


def run(kernel, launch):
    """The whole of each array after a launch, and the exception that it raised, if any."""
    buffers = {name: cl.Buffer.from_host(array.whole) for name, array in launch.arrays.items()}
    views = {name: _view(buffers[name], array) for name, array in launch.arrays.items()}
    arguments = launch.arguments(views)
    litter()
    kernel(**arguments, global_size=launch.global_size, local_size=launch.local_size)
    raised = None
    try:
        cl.synchronize()
    except reference.FAILURES as error:
        raised = error
    return {name: buffer.to_host() for name, buffer in buffers.items()}, raised


def _differing(found, wanted):
    if found.dtype.kind != "f":
        return found != wanted
    same = (found == wanted) & (np.signbit(found) == np.signbit(wanted))
    return ~(same | (np.isnan(found) & np.isnan(wanted)))


def compare(launch, found, raised, expected):
    """The disagreement of a launch with CPython, if any. Items that did not fail must finish their work."""
    wanted, failures, overflows = expected
    for name, array in launch.arrays.items():
        outside = np.ones(len(array.whole), bool)
        array.part(outside)[...] = False
        if len(places := np.flatnonzero(_differing(found[name], array.whole) & outside)):
            return Disagreement("stray write", f"{name} at offsets {(places - GUARD).tolist()}")
    some = sorted(failures, key=lambda failure: failure.item)[:4]
    if raised is None and failures:
        return Disagreement("missing exception", f"CPython raises {some}")
    if raised is not None and _failure(raised) not in failures | overflows:
        shown = "".join(traceback.format_exception_only(raised))
        return Disagreement("wrong exception", f"{shown}CPython raises {some or 'nothing'}")
    if raised is not None and overflows:
        return None  # Any of those items may have stopped there.
    for name, array in launch.arrays.items():
        one, other = array.part(found[name]), array.part(wanted[name])
        if len(places := np.argwhere(_differing(one, other))):
            at = tuple(places[0].tolist())
            return Disagreement("wrong value", f"{name}{list(at)} is {one[at]}, not {other[at]}")
    return None


def _cases(program, seed):
    """Launches with CPython's results. Two lie on either side of the length at which an array is too short.

    They follow a roomy launch, and so test the preconditions under which that one's checks were removed.
    """
    roomy, other = ((launch, reference.run(program.text, launch)) for launch in launches(program, seed))
    choose = random.Random(seed)
    name, _, rank = choose.choice(program.sources)
    axis, array = choose.randrange(rank), roomy[0].arrays[name]

    @functools.cache
    def cut(extent):
        launch = roomy[0].with_extent(name, axis, extent)
        return launch, reference.run(program.text, launch)

    extents = range(array.part(array.whole).shape[axis])
    enough = bisect.bisect(
        extents, False, key=lambda extent: len(cut(extent)[1].failures) <= len(roomy[1].failures)
    )
    return [roomy, *([cut(enough - 1), cut(enough)] if enough else []), other]


def trial(program, seed, targets, once=False):
    """Launch a program in several ways through each target, or `once`, which needs only one build."""
    if once:
        launch = list(launches(program, seed))[seed % 2]
        cases = [(launch, reference.run(program.text, launch))]
    else:
        cases = _cases(program, seed)
    function, counts = define(program.text), collections.Counter()
    for target in targets:
        kernel = clc.kernel(target=target)(function)
        for launch, expected in cases:
            try:
                found, raised = run(kernel, launch)
            except Exception as error:
                if reason := documented_refusal(error):
                    return Outcome(collections.Counter([f"kernels refused for {reason}"]), None)
                problem = Disagreement(
                    type(error).__name__, "".join(traceback.format_exception(error, limit=-6))
                )
            else:
                problem = compare(launch, found, raised, expected)
            if problem:
                return Outcome(counts, problem._replace(detail=f"{target}, {launch}\n{problem.detail}"))
            counts.update(["launches", *["launches that raised"] * bool(raised)])
            if raised and expected.overflows:
                counts["launches whose values an int past 64 bits left open"] += 1
        counts[f"kernels agreed through {target}"] += 1
    counts["kernels agreed"] += 1
    return Outcome(counts, None)
