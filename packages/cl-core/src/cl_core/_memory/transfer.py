"""Reading, writing, filling and copying strided views."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyopencl
from numpy.typing import ArrayLike, NDArray
from pyopencl import _cl

from .._base import fork
from .._runtime import profile, waiting
from .._runtime.allocation import Allocation
from .._runtime.command import MARKER, UPLOAD, Command, WaitFor, submit
from .._runtime.event import Event, report
from .._runtime.queue import current
from .._runtime.storage import SMALL_MIRROR, Mirror, Storage
from .._runtime.stream import Stream
from .overlap import overlap
from .strided import copy_bytes, copy_elements
from .view import View, bounds, byte_count, check_dtype, dense_strides, dense_view, is_contiguous, lay_over

# Below this, copying bytes once more on the host costs less than waiting or a launch.
_SMALL = 1 << 18
# NVIDIA's driver writes the wrong memory if a fill goes this many bytes into a buffer.
_GPU_FILL_LIMIT = 1 << 31


def _downloading(stream: Stream, waits: Any, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    storage, target, offset = operands
    return stream.raw, storage.block.memory, target, offset, waits, target.nbytes < _SMALL and not waits


def _filling(stream: Stream, waits: Any, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    storage, pattern, offset, nbytes = operands
    return stream.raw, storage.block.memory, pattern, offset, nbytes, waits


_DOWNLOAD = Command("device to host", _cl._enqueue_read_buffer, _downloading)
_FILL = Command("fill", _cl._enqueue_fill_buffer, _filling)


def dense_like(view: View) -> View:
    """New memory on the same device for the view's elements, in C order."""
    return dense_view(Allocation(view.allocation.device, byte_count(view)), view.shape, view.dtype)


def _flat_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def hand_to_host(view: View, write: bool) -> tuple[NDArray[Any], Event | None]:
    """What `submit` is for the device: wait until NumPy may use a view's own bytes.

    Returns them, and the command that last wrote them.
    """
    storage = view.allocation._storage
    if write:
        storage.before_write()
        storage.is_fresh = False
    written = storage.finish()
    return lay_over(view, storage.host_bytes()), written


def _download(storage: Storage, offset: int, target: NDArray[Any]) -> Event | None:
    """Read bytes into a contiguous array. Pass the result to `report` to raise failures."""
    queue = current(storage.device)
    stream, nbytes = queue._stream, target.nbytes
    is_plain = storage.queue is queue and not (storage.raw_exported or stream.exposed)
    # Some drivers block in the call for a read, where Ctrl-C cannot reach, so wait for earlier work first.
    if not is_plain:
        storage.finish()
    if stream.last is not stream.finished:
        stream.wait(stream.last)
    is_quiet = not (profile.active or fork.inherited) and stream.log.serial <= stream.log.checked
    if is_plain and is_quiet and nbytes <= SMALL_MIRROR:
        with storage.device._state.lock:
            # A read that ends while an idle queue is locked leaves nothing for `submit` to order or record.
            if storage.queue is queue and stream.last is stream.finished:
                try:
                    _DOWNLOAD.enqueue(stream.raw, storage.block.memory, target, offset, None, True)
                except pyopencl.Error as error:
                    raise waiting.failure(error.code) from None
                stream.streak += 1
                return storage.written
    event = submit(queue, _DOWNLOAD, (storage,), (), (storage, target, offset), None, nbytes)
    _finish_transfer(event)
    return event


def _finish_transfer(event: Event) -> None:
    """Wait for a transfer, and have its event let go of the host array."""
    try:
        event.queue._stream.wait(event.raw)
    except BaseException:
        waiting.keep_until(event.raw, None)  # Dropping it would block until the transfer ends.
        raise
    event.raw.wait()


def _numpy_may_copy(view: View, array: NDArray[Any]) -> bool:
    """Whether NumPy makes a copy. Under a profile the driver does, to be timed, unless the two overlap."""
    return view.allocation.on_host and (not profile.active or overlap(view, array))


def fetch(view: View, target: NDArray[Any]) -> Event | None:
    """Copy a view into a host array of either byte order. Pass the result to `report` to raise failures."""
    storage, nbytes = view.allocation._storage, byte_count(view)
    if not nbytes:
        return storage.finish()
    low, high = bounds(view)
    if _numpy_may_copy(view, target):
        target[...], written = hand_to_host(view, write=False)
        return written
    if (
        is_contiguous(view)
        and target.flags.c_contiguous
        and target.dtype.isnative
        and not _has_gaps(view.dtype)
    ):
        return _download(storage, low, _flat_bytes(target))
    if high - low > max(2 * nbytes, _SMALL):
        packed = dense_like(view)
        copy_elements(packed, view)
        return fetch(packed, target)
    span = np.empty(high - low, np.uint8)
    event = _download(storage, low, span)
    target[...] = lay_over(view, span, low)
    return event


def read(view: View) -> NDArray[Any]:
    """The elements as a new NumPy array in C order. Waits, and raises the failures that they depend on."""
    storage, is_record = view.allocation._storage, view.dtype.names is not None
    on_host = storage.on_host
    if not (on_host or view.shape or is_record) and view.dtype.isnative:  # Loops read single numbers often.
        result = np.empty((), view.dtype)
        if not 0 <= view.offset <= view.allocation.nbytes - result.nbytes:
            bounds(view)
        event = _download(storage, view.offset, result)
    elif on_host and not (is_record or profile.active or 0 in view.shape):
        bounds(view)
        array, event = hand_to_host(view, False)
        result = array.copy()
    else:
        result = (np.zeros if is_record else np.empty)(view.shape, view.dtype)
        event = fetch(view, result)
    report(event)
    return result


def check_writable(view: View) -> None:
    """Refuse to change a read-only view."""
    if not view.writable:
        raise ValueError("assignment destination is read-only")


@functools.lru_cache(256)
def _has_gaps(dtype: np.dtype[Any]) -> bool:
    if dtype.subdtype is not None:
        return _has_gaps(dtype.base)
    parts = [dtype[name] for name in dtype.names or ()]
    return bool(parts) and (
        sum(part.itemsize for part in parts) < dtype.itemsize or any(map(_has_gaps, parts))
    )


def _keeps_gaps(view: View) -> bool:
    """Whether a write must go field by field: the gaps of `a[["x", "z"]]` are the other fields of `a`."""
    storage = view.allocation._storage
    return _has_gaps(view.dtype) and not (storage.is_fresh and storage.written is None)


def _fields(view: View) -> Iterator[View]:
    """Views that cover the bytes of a record's fields, and none of its gaps."""
    if not _has_gaps(view.dtype):
        yield view
        return
    fields: Any = view.dtype.fields
    for part, offset, *_ in (fields[name] for name in view.dtype.names or ()):
        shape = view.shape + part.shape
        strides = view.strides + dense_strides(part.shape, part.base.itemsize)
        if part.itemsize:
            yield from _fields(View(view.allocation, view.offset + offset, shape, strides, part.base))


def _assign(target: View, source: View, wait_for: WaitFor) -> Event:
    if not _keeps_gaps(target):
        return copy_elements(target, source, wait_for)
    for target_field, source_field in zip(_fields(target), _fields(source), strict=True):
        event = copy_elements(target_field, source_field, wait_for)
        wait_for = None
    return event


def _upload(view: View, array: NDArray[Any]) -> None:
    storage, small = view.allocation._storage, array.nbytes < _SMALL
    data = _flat_bytes(np.array(array, order="C", copy=small or None))
    queue = current(storage.device)
    if not small:
        queue._stream.wait(queue._stream.last)
    event = submit(queue, UPLOAD, (storage,), (storage,), (storage, data, view.offset), None, data.size)
    is_whole = data.size == view.allocation.nbytes <= SMALL_MIRROR
    if is_whole and storage.mirror is None and storage.is_fresh and not storage.on_host:
        storage.mirror = Mirror(data.copy(), event)  # A claim on it then needs no download.
    if small:
        queue._stream.flush()
        waiting.keep_until(event.raw, None)  # Dropping it would block until the transfer ends.
    else:
        _finish_transfer(event)


def _is_idle_on_host(storage: Storage) -> bool:
    """Whether the host could write this memory now, with no wait and nothing to record."""
    if not storage.on_host or storage.raw_exported or profile.active:
        return False
    storage.before_write()
    with storage.device._state.lock:
        return not storage.unfinished(None)


def write(view: View, array: ArrayLike) -> None:
    """Assign host values to a view, cast and broadcast as NumPy would. The caller may then change them."""
    check_writable(view)
    values = np.asarray(array, view.dtype)
    check_dtype(values.dtype)
    if values.shape != view.shape:
        values = np.broadcast_to(values, view.shape)
    storage = view.allocation._storage
    if not values.nbytes:
        storage.check()
        return
    bounds(view)
    if _is_idle_on_host(storage) or (values.nbytes >= _SMALL and _numpy_may_copy(view, values)):
        hand_to_host(view, write=True)[0][...] = values
    elif is_contiguous(view) and not _keeps_gaps(view):
        _upload(view, values)
    else:
        packed = dense_like(view)
        _upload(packed, values)
        _assign(view, packed, None)


def mark(view: View, wait_for: WaitFor = None) -> Event:
    """An event for the work so far on a view's memory. The current queue's later commands come after it."""
    allocation = view.allocation
    return submit(current(allocation.device), MARKER, (allocation._storage,), (), (), wait_for)


def fill(view: View, scalar: Any, wait_for: WaitFor = None) -> Event:
    """Set every element to one value, converted as NumPy would."""
    check_writable(view)
    element = np.zeros((), view.dtype)
    element[()] = scalar
    allocation, nbytes = view.allocation, byte_count(view)
    if not nbytes:
        return mark(view, wait_for)
    low, high = view.offset, view.offset + nbytes
    if not ((dense := is_contiguous(view)) and low >= 0 and high <= allocation.nbytes):
        low, high = bounds(view)
    pattern = element.tobytes()
    if len(set(pattern)) == 1:
        pattern = pattern[:1]
    if not dense:
        ordered = sorted(zip(map(abs, view.strides), view.shape, strict=True), reverse=True)
        shape, strides = tuple(n for _, n in ordered), tuple(stride for stride, _ in ordered)
        dense = is_contiguous(View(allocation, low, shape, strides, view.dtype))
    in_reach = high < _GPU_FILL_LIMIT or allocation.device.type == "cpu"
    if dense and in_reach and 128 % len(pattern) == 0 and low % len(pattern) == 0 and not _keeps_gaps(view):
        uses = (allocation._storage,)
        return submit(
            current(allocation.device), _FILL, uses, uses, (*uses, pattern, low, high - low), wait_for, nbytes
        )
    single = Allocation(allocation.device, view.dtype.itemsize)
    write(View(single, 0, (), (), view.dtype), element)
    return _assign(view, View(single, 0, view.shape, (0,) * len(view.shape), view.dtype), wait_for)


def copy(destination: View, source: View, wait_for: WaitFor = None) -> Event:
    """Copy between views of one shape and dtype, which may overlap. Waits between two devices."""
    check_writable(destination)
    if destination.shape != source.shape:
        raise ValueError(f"cannot copy shape {source.shape} into shape {destination.shape}")
    if destination.dtype != source.dtype:
        raise TypeError(f"cannot copy {source.dtype} into {destination.dtype}: a copy does not convert")
    if not (nbytes := byte_count(source)):
        return mark(destination, wait_for)
    target, origin = destination.allocation, source.allocation
    if destination.strides == source.strides and source.dtype.names is None and is_contiguous(source):
        # The usual case, two runs of bytes that are apart, needs none of the analysis below.
        start, to = source.offset, destination.offset
        is_apart = abs(start - to) >= nbytes if target is origin else not target.exported
        fits = 0 <= start <= origin.nbytes - nbytes and 0 <= to <= target.nbytes - nbytes
        if is_apart and fits and target.device is origin.device:
            return copy_bytes(target, to, origin, start, nbytes, wait_for)
    bounds(destination)
    bounds(source)
    if target.device is not origin.device:
        if wait_for is not None:
            queue = current(origin.device)
            queue._stream.wait(queue.marker(wait_for).raw)
        if origin.on_host:
            values, written = hand_to_host(source, write=False)
            report(written)
            write(destination, values)
        else:
            write(destination, read(source))
        return mark(destination)
    if overlap(destination, source):
        snapshot = dense_like(source)
        copy_elements(snapshot, source, wait_for)
        return _assign(destination, snapshot, None)
    return _assign(destination, source, wait_for)
