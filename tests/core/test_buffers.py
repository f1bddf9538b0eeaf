"""Buffers: transfers, fills, slices, mapping and unified memory."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cl_core as cl

RECORD = np.dtype([("a", "u1"), ("b", "f8"), ("c", "i2", 3)])
ALIGNED = np.dtype(RECORD.descr, align=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "i8", "c16", "S3", ">f4"])
@pytest.mark.parametrize("size", [0, 7, 100_000])
def test_values_come_back_whatever_their_layout(device, dtype, size):
    values = (np.arange(2 * size) % 50).astype(dtype).reshape(2, size).T[::-1]
    buffer = cl.Buffer.from_host(values)
    assert (buffer.shape, buffer.size, buffer.nbytes) == (values.shape, values.size, values.nbytes)
    assert buffer.dtype.isnative
    assert buffer.device is device
    assert_array_equal(buffer.to_host(), values)


def test_the_host_array_may_change_as_soon_as_it_is_uploaded(device):
    buffer, values, gate = cl.Buffer(100, np.int32), np.arange(100, dtype=np.int32), cl.UserEvent()
    buffer.fill(0, wait_for=gate)
    buffer.copy_from(values)
    values[:] = -1
    gate.complete()
    assert_array_equal(buffer.to_host(), np.arange(100))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("f4", -0.0),
        ("i2", -3),
        ("c16", 1 + 2j),
        (RECORD, (1, 2.5, (3, 4, 5))),
        (ALIGNED, (1, 2.5, (3, 4, 5))),
    ],
)
def test_a_fill_covers_exactly_its_slice(device, dtype, value):
    expected = np.zeros(9, dtype)
    buffer = cl.Buffer.from_host(expected)
    buffer[3:8].fill(value)
    expected[3:8] = value
    assert_array_equal(buffer.to_host(), expected)
    if dtype == "f4":
        assert np.signbit(buffer.to_host()).sum() == 5


@pytest.mark.parametrize(("start", "stop"), [(2**31 + 7, 2**31 + 8), (2**31 - 9, 2**31 + 9)])
def test_a_gpus_driver_gets_no_fill_past_two_gibibytes(device, start, stop):
    if device.max_allocation_size < 2**31 + 64:
        pytest.skip("the device cannot hold the buffer")
    buffer = cl.Buffer(2**31 + 64, np.uint8)
    around = buffer[start - 2 : stop + 2]
    around.copy_from(np.ones(stop - start + 4, np.uint8))
    with cl.profile() as profile:
        buffer[start:stop].fill(3)
    assert around.to_host().tolist() == [1, 1, *[3] * (stop - start), 1, 1]
    assert ("fill" in [record.name for record in profile.records]) == (device.type == "cpu")
    del buffer, around
    device.trim_pool()


def test_overlapping_copies_act_as_in_numpy(device):
    values = np.arange(100_000, dtype=np.int32)
    buffer = cl.Buffer.from_host(values)
    buffer[1:].copy_from(buffer[:-1])
    values[1:] = values[:-1]
    assert_array_equal(buffer.to_host(), values)


def test_memory_is_copied_between_devices_and_never_used_across_them(device, kernels):
    other = device.restricted(name="another", without=["shared_memory"])
    here = cl.Buffer.from_host(np.arange(5, dtype=np.int32))
    kernels("increase")(here, 1, global_size=5)
    there = here.copy(other)
    assert there.device is other
    with pytest.raises(ValueError, match="copy it there first"):
        kernels("increase")(there, 1, global_size=5)
    here.fill(0)
    here.copy_from(there)
    assert_array_equal(here.to_host(), [1, 2, 3, 4, 5])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, cl.Buffer.copy])
def test_a_copy_has_memory_of_its_own(device, duplicate):
    first = cl.Buffer.from_host([1, 2, 3], access="r")
    second = duplicate(first)
    first.fill(0)
    assert second.access == "r"
    assert_array_equal(second.to_host(), [1, 2, 3])


def test_slices_and_views_share_memory(device):
    values = np.arange(12, dtype=np.uint32).reshape(4, 3)
    buffer = cl.Buffer.from_host(values)
    buffer[-1][1].fill(99)
    values[-1, 1] = 99
    assert_array_equal(buffer[2:].view(np.uint16, (3, 4)), values[2:].view(np.uint16).reshape(3, 4))
    assert [row.to_host().tolist() for row in buffer] == values.tolist()
    assert buffer[9:].to_host().shape == (0, 3)


def test_a_download_can_go_into_a_strided_array(device):
    out = np.zeros(6, np.int64)
    cl.Buffer.from_host([1, 2, 3], np.int64).to_host(out[::2])
    assert_array_equal(out, [1, 0, 2, 0, 3, 0])


def test_empty_buffers_take_every_operation(device, kernels):
    empty = cl.Buffer((0, 3), np.int32)
    empty.fill(1).wait()
    empty.copy_from(empty.copy()).wait()
    kernels("increase")(empty, 1, global_size=0).wait()
    with empty.map() as array:
        assert array.shape == (0, 3)
    assert empty.to_host().shape == (0, 3)


def test_mapping_gives_the_contents_and_keeps_commands_out(device, kernels):
    buffer = cl.Buffer.from_host(np.arange(4, dtype=np.int32))
    kernels("increase")(buffer, 10, global_size=4)
    with buffer[1:].map() as array:
        assert_array_equal(array, [11, 12, 13])
        array[0] = -1
        for use in (lambda: kernels("increase")(buffer, 1, global_size=4), buffer.to_host, buffer.copy):
            with pytest.raises(ValueError, match="mapped"):
                use()
    assert not array.flags.writeable
    kernels("increase")(buffer, 1, global_size=4)
    with buffer.map("r") as array:
        assert not array.flags.writeable
        assert_array_equal(array, [11, 0, 13, 14])


def test_numpy_gets_the_same_bytes_only_where_the_device_shares_them(device):
    buffer = cl.Buffer.from_host([1, 2])
    if "shared_memory" not in device.features:
        with pytest.raises(ValueError, match="must be copied"):
            np.asarray(buffer, copy=False)
        return
    np.asarray(buffer, copy=False)[0] = 5
    assert_array_equal(buffer.to_host(), [5, 2])


def test_unified_memory_has_one_address_for_host_and_kernels(device):
    if "svm" not in device.features:
        with pytest.raises(cl.DeviceError, match="'svm'"):
            cl.Buffer(4, np.uint64, unified=True)
        return
    buffer = cl.Buffer.from_host(np.zeros(4, np.uint64), unified=True)
    with buffer.map() as array:
        array[1] = 7
    source = "kernel void where(global ulong *a) { a[0] = (ulong)a; a[1] += 1; }"
    cl.Program(source).kernel("where")(buffer, global_size=1)
    assert buffer.unified
    assert buffer.to_host().tolist() == [buffer.address, 8, 0, 0]


def test_freed_memory_is_refused_through_every_slice(device, kernels):
    buffer = cl.Buffer.from_host(np.zeros(4, np.int32))
    kernels("increase")(buffer, 1, global_size=4)
    part = buffer[1:]
    buffer.free()
    buffer.free()
    uses = [
        part.to_host,
        part.copy,
        lambda: part.fill(0),
        lambda: part.copy_from([1, 2, 3]),
        lambda: buffer.raw,
    ]
    for use in [*uses, lambda: kernels("increase")(buffer, 1, global_size=4)]:
        with pytest.raises(ValueError, match="freed"):
            use()


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda b: cl.Buffer(-1, "f4"), ValueError, "negative"),
        (lambda b: cl.Buffer(2.0, "f4"), TypeError, "integer"),
        (lambda b: cl.Buffer(2, object), TypeError, "Python objects"),
        (lambda b: cl.Buffer(2, "f4", access="x"), ValueError, "access"),
        (lambda b: cl.Buffer(2**62, "f4"), MemoryError, "limit for one allocation"),
        (lambda b: b[4], IndexError, "index 4"),
        (lambda b: b[::2], ValueError, "step"),
        (lambda b: b[0, 0], TypeError, "one integer or slice"),
        (lambda b: b.view("c16"), ValueError, "cannot view"),
        (lambda b: b.fill(300), OverflowError, "300"),
        (lambda b: b.copy_from(np.zeros(4)), TypeError, "does not convert"),
        (lambda b: b.copy_from(b[1:]), ValueError, "shape"),
        (lambda b: b.to_host(np.zeros(3, "i1")), ValueError, "shape"),
        (lambda b: b.address, ValueError, "unified"),
        (pickle.dumps, TypeError, "to_host"),
    ],
)
def test_mistakes_are_named(hardware, mistake, error, words):
    with pytest.raises(error, match=words):
        mistake(cl.Buffer(4, np.int8))
