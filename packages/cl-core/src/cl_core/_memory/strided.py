"""Copying between strided views on one device."""

import functools
import math
from typing import Any

from pyopencl import _cl

from .._devices.device import Device
from .._programs.dispatch import Dispatch
from .._programs.executable import Executable
from .._programs.sources import Sources
from .._runtime.allocation import Allocation
from .._runtime.command import Command, WaitFor, submit
from .._runtime.event import Event
from .._runtime.queue import current
from .._runtime.stream import Stream
from .view import View

_WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong", 16: "uint4"}
_RANK = 4
_SOURCE = """
kernel void copy_strided(
    global WORD *target, global const WORD *source, long count, long to, long from,
    long n0, long to0, long from0, long n1, long to1, long from1, long n2, long to2, long from2,
    long to3, long from3)
{
    if (get_global_id(0) >= count) return;
    INDEX rest = get_global_id(0), i;
#define AXIS(k) i = rest % (INDEX)n##k; rest /= (INDEX)n##k; to += i * to##k; from += i * from##k;
    if (n0 > 1) { AXIS(0) }
    if (n1 > 1) { AXIS(1) }
    if (n2 > 1) { AXIS(2) }
    target[to + rest * to3] = source[from + rest * from3];
}
"""


def _copying(stream: Stream, waits: Any, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    origin, destination, nbytes, start, to = operands
    return stream.raw, origin.block.memory, destination.block.memory, nbytes, start, to, waits


_COPY = Command("device to device", _cl._enqueue_copy_buffer, _copying)


@functools.cache
def _kernel(device: Device, word: int, index: str) -> Dispatch:
    executable = Executable(
        device, [], Sources(_SOURCE, None, [], {"WORD": _WORDS[word], "INDEX": index}, device)
    )
    return Dispatch(executable, "copy_strided", (True, False), 0, "q" * 14, label="strided copy", kind="copy")


def _simplify(target: View, source: View) -> tuple[int, int, list[tuple[int, int, int]]]:
    """Both offsets, and the fewest (extent, target stride, source stride) byte axes, innermost first."""
    to, start = target.offset, source.offset
    axes = []
    for extent, to_stride, from_stride in zip(target.shape, target.strides, source.strides, strict=True):
        if extent > 1 and to_stride < 0:
            to, start = to + (extent - 1) * to_stride, start + (extent - 1) * from_stride
            axes.append((extent, -to_stride, -from_stride))
        elif extent > 1:
            axes.append((extent, to_stride, from_stride))
    merged = [(target.dtype.itemsize, 1, 1)]
    for extent, to_stride, from_stride in sorted(axes, key=lambda axis: axis[1]):
        inner, inner_to, inner_from = merged[-1]
        if (to_stride, from_stride) == (inner * inner_to, inner * inner_from):
            merged[-1] = (inner * extent, inner_to, inner_from)
        else:
            merged.append((extent, to_stride, from_stride))
    return to, start, merged


def copy_bytes(
    target: Allocation, to: int, origin: Allocation, start: int, nbytes: int, wait_for: WaitFor
) -> Event:
    """Copy a run of bytes to a place that it does not overlap."""
    uses = origin._storage, target._storage
    return submit(current(target.device), _COPY, uses, uses[1:], (*uses, nbytes, start, to), wait_for, nbytes)


def copy_elements(target: View, source: View, wait_for: WaitFor = None) -> Event:
    """Copy whole elements between views of one shape that are not empty and do not overlap."""
    destination, origin = target.allocation, source.allocation
    to, start, ((run, _, _), *outer) = _simplify(target, source)
    if not outer:
        return copy_bytes(destination, to, origin, start, run, wait_for)

    word = math.gcd(16, run, to, start, *(stride for axis in outer for stride in axis[1:]))
    axes = [(run // word, 1, 1)] * (run > word) + [(n, a // word, b // word) for n, a, b in outer]
    # The kernel takes the longest axes, and a loop the others.
    looped = sorted(range(len(axes)), key=lambda axis: axes[axis][0])[: max(len(axes) - _RANK, 0)]
    starts = [(to // word, start // word)]
    for extent, to_stride, from_stride in (axes[axis] for axis in looped):
        starts = [(a + i * to_stride, b + i * from_stride) for a, b in starts for i in range(extent)]
    *inner, last = (axis for number, axis in enumerate(axes) if number not in looped)
    count = last[0] * math.prod(axis[0] for axis in inner)
    inner += [(1, 0, 0)] * (_RANK - 1 - len(inner))
    layout = (*(value for axis in inner for value in axis), *last[1:])

    kernel = _kernel(destination.device, word, "uint" if count < 2**32 else "ulong")
    group = min(256, kernel.limits.max_work_group_size)
    size = (-(-count // group) * group,)
    for offsets in starts:
        event = kernel.launch((destination, origin), (), (count, *offsets, *layout), size, (group,), wait_for)
        wait_for = None
    return event
