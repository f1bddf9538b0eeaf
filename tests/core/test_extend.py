"""What libraries build on: strided views, pending readers, staging, launchers and reports."""

import functools
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cl_core as cl
from cl_core import extend
from cl_core.extend import LogLayout, View

SOURCE = """
void report(global uint *log, int cursor, int start, uint serial, uint reporter, uint value)
{
    global uint *record = log + start + atomic_add(log + cursor, 4);
    record[0] = 4; record[1] = serial; record[2] = reporter; record[3] = value;
}

kernel void checked(global int *a, int value, global uint *log, uint serial, uint reporter)
{
    a[0] = value;
    if (value < 0) report(log, FAILURE_CURSOR, FAILURE_START, serial, reporter, -value);
    if (value > 100) report(log, MESSAGE_CURSOR, MESSAGE_START, serial, reporter, value);
}
"""


class Reporter:
    def failure(self, payload):
        return ValueError(f"minus {payload[0]}")

    def message(self, payload):
        return f"big {payload[0]}\n"


@functools.cache
def launcher(device):
    places = {name: value for name, value in vars(LogLayout).items() if name.isupper()}
    program = cl.Program(SOURCE, defines=places, device=device)
    return extend.Launcher(program, "checked", writes=[True], scalars="i", reporter=Reporter())


def checked(buffer, value):
    return launcher(buffer.device)([extend.view_of(buffer).allocation], (), [value], (1,), None)


def mirror(buffer, whole, part):
    """The view of a buffer that `part` is of the host array `whole`."""
    offset = part.ctypes.data - whole.ctypes.data
    return View(extend.view_of(buffer).allocation, offset, part.shape, part.strides, part.dtype)


def random_part(rng, whole, shape):
    order = rng.permutation(whole.ndim)
    steps = rng.choice([-2, -1, 1, 1, 2], whole.ndim)
    return whole.transpose(order)[tuple(slice(None, None, s) for s in steps)][tuple(map(slice, shape))]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_strided_transfers_do_what_numpy_does(device, dtype):
    rng = np.random.default_rng(0)
    for rank in [1, 2, 3, 4, 5, 6] * 4:
        whole = rng.integers(0, 200, (6,) * rank).astype(dtype)
        buffer, shape = cl.Buffer.from_host(whole), rng.integers(1, 4, rank)
        target, source, filled, written = (random_part(rng, whole, shape) for _ in range(4))
        extend.copy(mirror(buffer, whole, target), mirror(buffer, whole, source))
        target[...] = source.copy()
        extend.fill(mirror(buffer, whole, filled[:1]), 201)
        filled[:1] = 201
        extend.write(mirror(buffer, whole, written[-1:]), np.arange(shape[-1])[: written[-1:].shape[-1]])
        written[-1:] = np.arange(shape[-1])[: written[-1:].shape[-1]]
        assert_array_equal(extend.read(mirror(buffer, whole, source)), source)
        assert_array_equal(buffer.to_host(), whole)


def test_writing_some_fields_leaves_the_others(device):
    whole = np.array([(1, 2, 3), (4, 5, 6)], [("x", "i4"), ("y", "i4"), ("z", "i4")])
    buffer = cl.Buffer.from_host(whole)
    extend.fill(mirror(buffer, whole, whole[["x", "z"]]), (7, 8))
    assert buffer.to_host().tolist() == [(7, 2, 8), (7, 5, 8)]


def test_a_view_outside_its_allocation_is_refused(device):
    outside = View(extend.Allocation(device, 16), 8, (4,), (4,), np.dtype("i4"))
    for use in (extend.read, lambda view: extend.fill(view, 0), lambda view: extend.write(view, 0)):
        with pytest.raises(ValueError, match="outside its allocation"):
            use(outside)


class Snapshot:
    def __init__(self, buffer):
        self.buffer, self.copy = buffer, None
        extend.view_of(buffer).allocation.defer(self)

    def evaluate(self):
        if self.copy is None:
            self.copy = self.buffer.copy()


def assign_mapped(a):
    with a.map() as array:
        array[:] = 0


@pytest.mark.parametrize(
    "write",
    [
        lambda a, store: store(a, 0, global_size=2),
        lambda a, store: store(a[1:], 0, global_size=1),
        lambda a, store: checked(a, 0),
        lambda a, store: a.fill(0),
        lambda a, store: a.copy_from([0, 0]),
        lambda a, store: a[:1].copy_from(a[1:]),
        lambda a, store: assign_mapped(a),
        lambda a, store: a.raw,
        lambda a, store: a.free(),
    ],
)
def test_every_write_first_evaluates_the_pending_readers(kernels, write):
    a = cl.Buffer.from_host([1, 2], np.int32)
    pending = Snapshot(a)
    a.to_host()
    assert pending.copy is None
    write(a, kernels("store"))
    assert_array_equal(pending.copy.to_host(), [1, 2])


def test_exported_memory_is_never_read_late_and_synchronize_evaluates_the_tracked(device):
    a = cl.Buffer.from_host([1, 2])
    tracked, untracked = Snapshot(a), Snapshot(a)
    extend.track(tracked)
    extend.track(untracked)
    extend.untrack(untracked)
    cl.synchronize()
    assert (tracked.copy is None, untracked.copy is None) == (False, True)
    assert a.raw.size == 16
    assert Snapshot(a).copy is not None


@pytest.mark.parametrize("dtype", ["=i4", ">i4"])
def test_staged_arrays_keep_their_overlaps_and_only_their_elements_come_back(device, dtype):
    whole = np.arange(8, dtype=dtype)
    staging = extend.stage(device, [whole[::2], whole[::-1]])
    extend.fill(staging.views[0], -1)
    assert_array_equal(extend.read(staging.views[1]), [7, -1, 5, -1, 3, -1, 1, -1])
    whole[1] = 50
    staging.finish([True, False])
    assert_array_equal(whole, [-1, 50, -1, 3, -1, 5, -1, 7])


def test_staging_the_same_memory_again_sees_its_new_values_and_keeps_no_array(device):
    whole = np.zeros(8, np.int32)
    for value in range(1, 4):
        whole[:] = value
        part = whole[: 8 if value < 3 else 4]
        staging = extend.stage(device, [part])
        assert_array_equal(extend.read(staging.views[0]), part)
        extend.fill(staging.views[0], -value)
        staging.finish([True])
        assert_array_equal(whole, [-value] * len(part) + [value] * (8 - len(part)))
    alive = weakref.ref(whole)
    del whole, part, staging
    assert alive() is None


def test_host_memory_is_shared_only_where_the_device_can(device):
    values = np.arange(6.0)
    if "shared_memory" not in device.features:
        with pytest.raises(ValueError, match="must be copied"):
            extend.share(device, values)
        return
    view = extend.share(device, values[::-2])
    extend.fill(view, 9)
    with extend.host_access(view, write=False) as array:
        assert np.shares_memory(array, values)
    assert_array_equal(values, [0, 9, 2, 9, 4, 9])


def test_a_failure_is_raised_once_by_what_depends_on_it(device):
    earlier, bad = cl.Buffer(1, np.int32), cl.Buffer(1, np.int32)
    checked(earlier, 1)
    checked(bad, -3)
    checked(bad, -4)
    assert earlier.to_host()[0] == 1
    with cl.Queue():
        derived = bad.copy()
    with pytest.raises(ValueError, match="minus 3") as caught:
        derived.to_host()
    assert caught.value.__notes__ == ["A later launch also failed: ValueError: minus 4"]
    checked(bad, 5).wait()
    assert bad.to_host()[0] == 5


def test_messages_are_printed_in_order_at_the_next_wait(device, capsys):
    a = cl.Buffer(1, np.int32)
    for value in (101, 5, 102):
        checked(a, value)
    cl.synchronize()
    assert capsys.readouterr().out == "big 101\nbig 102\n"


def test_a_launcher_must_describe_every_parameter(device):
    with pytest.raises(TypeError, match="5 parameters, but 2 were described"):
        extend.Launcher(launcher(device).program, "checked", writes=[True], scalars="i")
