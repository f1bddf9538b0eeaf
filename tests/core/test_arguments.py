"""Arguments of OpenCL C kernels are checked against the kernel's own signature."""

import functools

import numpy as np
import pyopencl.cltypes
import pytest
from numpy.testing import assert_array_equal

import cl_core as cl
from cl_core.extend import quirks

SOURCE = """
typedef float real;
typedef struct { uchar tag; float weight; short at[3]; } Item;
typedef struct __attribute__((packed)) { uchar tag; float weight; short at[3]; } Tight;

kernel void numbers(global long *whole, global float *part, char a, ushort b, int c, ulong d, real e)
{ whole[0] = a; whole[1] = b; whole[2] = c; whole[3] = d; part[0] = e; }

kernel void structs(global Item *out, global const Tight *in, Item extra)
{
    size_t i = get_global_id(0);
    out[i].tag = in[i].tag + extra.tag;
    out[i].weight = in[i].weight * extra.weight;
    for (int k = 0; k < 3; k++) out[i].at[k] = in[i].at[k] + extra.at[k];
}

kernel void vectors(global float3 *points, float3 shift, global float2 *z, float2 w)
{ size_t i = get_global_id(0); points[i] += shift; z[i] += w; }

kernel void reverse(global int *a, local int *scratch)
{
    size_t i = get_local_id(0);
    scratch[i] = a[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    a[get_global_id(0)] = scratch[get_local_size(0) - 1 - i];
}

kernel void look_up(global int *out, constant int *table, global const int *optional)
{ out[0] = table[1] + (optional ? optional[0] : 100); }

kernel void ids(global int *a)
{ a[get_global_id(1) * 4 + get_global_id(0)] = 10 * get_global_id(1) + get_global_id(0); }

kernel __attribute__((reqd_work_group_size(4, 1, 1))) void fixed(global int *a) { a[0] = get_local_size(0); }
"""
FIELDS = [("tag", "u1"), ("weight", "f4"), ("at", "i2", 3)]
ITEM, TIGHT = np.dtype(FIELDS, align=True), np.dtype(FIELDS)


@functools.cache
def program(device):
    return cl.Program(SOURCE, device=device)


@pytest.fixture
def kernel(device):
    return program(device).kernel


def test_numbers_convert_to_the_declared_types_at_every_call(kernel):
    whole, part = cl.Buffer(4, np.int64), cl.Buffer(1, np.float32)
    for values in [
        (-128, 65535, -(2**31), 2**63 - 1, 0.0),
        (-128, 65535, -(2**31), 2**63 - 1, -0.0),
        (True, np.uint8(3), np.int64(-5), np.array(7), 3),
        (np.int32(1), np.uint64(2), np.uint32(3), np.int64(4), np.float64(0.1)),
    ]:
        kernel("numbers")(whole, part, *values, global_size=1)
        assert whole.to_host().tolist() == [int(value) for value in values[:4]]
        assert part.to_host().tobytes() == np.float32(values[4]).tobytes()


@pytest.mark.parametrize(
    ("position", "value", "error", "words"),
    [
        (
            0,
            np.zeros(4, np.int32),
            TypeError,
            r"argument 1 of numbers \(`global long \*whole`\).*int64, not int32",
        ),
        (0, [0, 0, 0, 0], TypeError, "whole.*Buffer or an array, not list"),
        (0, cl.LocalMemory(4, np.int64), TypeError, "whole.*not LocalMemory"),
        (0, np.zeros(8, np.int64)[::2], ValueError, "whole.*contiguous"),
        (1, np.zeros(1), TypeError, "part.*float32, not float64"),
        (2, 128, OverflowError, "char a.*128"),
        (3, -1, OverflowError, "ushort b.*-1"),
        (4, 1.0, TypeError, "int c.*integer, not float"),
        (6, "1", TypeError, "real e.*not str"),
        (6, 1j, TypeError, "real e.*not complex"),
    ],
)
def test_a_wrong_argument_is_named_even_after_a_good_call(kernel, position, value, error, words):
    args = [cl.Buffer(4, np.int64), cl.Buffer(1, np.float32), 1, 2, 3, 4, 5.0]
    kernel("numbers")(*args, global_size=1)
    args[position] = value
    with pytest.raises(error, match=words):
        kernel("numbers")(*args, global_size=1)


def test_a_wrong_count_shows_the_signature(kernel):
    with pytest.raises(
        TypeError, match=r"reverse\(global int \*a, local int \*scratch\) takes 2 arguments, not 1"
    ):
        kernel("reverse")(cl.Buffer(4, np.int32), global_size=4)


def test_structs_go_by_pointer_and_by_value(kernel):
    items = np.array([(1, 1.5, (1, 2, 3)), (2, 2.5, (4, 5, 6))], TIGHT)
    extra, out = np.array((10, 2.0, (100, 200, 300)), ITEM)[()], cl.Buffer(2, ITEM)
    kernel("structs")(out, cl.Buffer.from_host(items), extra, global_size=2)
    assert_array_equal(out.to_host(), np.array([(11, 3, (101, 202, 303)), (12, 5, (104, 205, 306))], ITEM))

    with pytest.raises(TypeError, match=r"Item has 16 bytes .* has 11.*align=True"):
        kernel("structs")(items.copy(), items, extra, global_size=2)
    other = np.dtype([("tag", "u1"), ("weight", "i4"), ("at", "i2", 3)], align=True)
    with pytest.raises(TypeError, match=r"no int32 at byte 4 \(field 'weight'"):
        kernel("structs")(np.zeros(2, other), items, extra, global_size=2)


def test_vectors_take_sequences_complex_numbers_and_pyopencl_types(kernel):
    points, z = cl.Buffer.from_host(np.zeros((2, 4), np.float32)), np.array([1j, 2], np.complex64)
    kernel("vectors")(points, (1, 2, 3), z, 1 + 1j, global_size=2)
    as_vectors = points.view(pyopencl.cltypes.float3)
    kernel("vectors")(as_vectors, pyopencl.cltypes.make_float3(1, 1, 1), z, [1, 0], global_size=2)
    assert_array_equal(points.to_host()[:, :3], [[2, 3, 4]] * 2)
    assert_array_equal(z, [2 + 2j, 4 + 1j])
    with pytest.raises(ValueError, match="float3 takes the room of 4 numbers"):
        kernel("vectors")(cl.Buffer((4, 3), np.float32), (1, 2, 3), z, 0j, global_size=2)
    with pytest.raises(TypeError, match="3 numbers, not 2"):
        kernel("vectors")(points, (1, 2), z, 0j, global_size=2)


def test_local_memory_is_sized_at_each_launch(device, kernel):
    a = cl.Buffer.from_host(np.arange(8, dtype=np.int32))
    for size in (4, 2):
        kernel("reverse")(a, cl.LocalMemory(size, np.int32), global_size=8, local_size=size)
    assert_array_equal(a.to_host(), [2, 3, 0, 1, 6, 7, 4, 5])
    with pytest.raises(ValueError, match="bytes of local memory"):
        kernel("reverse")(a, cl.LocalMemory(device.local_memory_size, np.int32), global_size=8)
    with pytest.raises(TypeError, match=r"scratch.*LocalMemory\(shape, dtype\), not Buffer"):
        kernel("reverse")(a, a, global_size=8)
    with pytest.raises(TypeError, match=r"scratch.*int32, not int8"):
        kernel("reverse")(a, cl.LocalMemory(8, np.int8), global_size=8)


def test_constant_and_null_pointers(kernel):
    if quirks(cl.device()).loads_for_no_item:
        pytest.skip("the driver reads through the null pointer")
    out, table = cl.Buffer(1, np.int32), cl.Buffer.from_host([5, 6], np.int32, access="r")
    for optional, expected in [(table, 11), (None, 106), (table, 11)]:
        kernel("look_up")(out, table, optional, global_size=1)
        assert out.to_host()[0] == expected


def test_access_restricts_kernels_and_not_the_host(kernels):
    readable = cl.Buffer.from_host([1, 2], np.float32, access="r")
    writable = cl.Buffer(2, np.float32, access="w")
    readable.fill(3)
    kernels("add")(readable, readable, writable, global_size=2)
    assert_array_equal(writable.to_host(), [6, 6])
    with pytest.raises(ValueError, match=r"float \*c.*read-only"):
        kernels("add")(readable, readable, readable, global_size=2)
    with pytest.raises(ValueError, match=r"float \*b.*access='w'"):
        kernels("add")(readable, writable, writable, global_size=2)
    with pytest.raises(ValueError, match="read-only"):
        kernels("add")(readable, readable, np.frombuffer(bytes(8), np.float32), global_size=2)


@pytest.mark.parametrize("start", [1, 3, 1024])
def test_a_slice_is_a_pointer_into_its_buffer(kernels, start):
    values = np.arange(2000, dtype=np.int32)
    buffer = cl.Buffer.from_host(values)
    kernels("increase")(buffer[start : start + 10], 100, global_size=10)
    values[start : start + 10] += 100
    assert_array_equal(buffer.to_host(), values)


def test_overlapping_slices_see_each_other_or_are_refused(device, kernels):
    buffer = cl.Buffer.from_host(np.arange(8, dtype=np.float32))
    kernels("add")(buffer[1:3], buffer[5:7], buffer[1:3], global_size=2)
    assert_array_equal(buffer.to_host(), [0, 6, 8, 3, 4, 5, 6, 7])
    if "shared_memory" in device.features:
        kernels("add")(buffer, buffer[1:], buffer[7:], global_size=1)
        assert buffer.to_host()[7] == 6
    else:
        with pytest.raises(ValueError, match="overlap"):
            kernels("add")(buffer, buffer[1:], buffer[7:], global_size=1)


@pytest.mark.parametrize("dtype", ["=f4", ">f4"])
def test_numpy_arrays_are_written_before_the_launch_returns(kernels, dtype):
    a, whole = np.arange(5, dtype=np.float32), np.ones(7, dtype)
    kernels("add")(a, whole[1:6], whole[1:6], global_size=5)
    assert_array_equal(whole, [1, 1, 2, 3, 4, 5, 1])


def test_sizes_and_offsets_are_in_opencl_order(kernel):
    a = cl.Buffer.from_host(np.full((3, 4), -1, np.int32))
    kernel("ids")(a, global_size=(2, 1), global_offset=[1, 2])
    assert_array_equal(a.to_host(), [[-1] * 4, [-1] * 4, [-1, 21, 22, -1]])
    kernel("fixed")(a, global_size=np.int64(8))
    assert a.to_host()[0, 0] == 4


@pytest.mark.parametrize(
    ("name", "sizes", "error", "words"),
    [
        ("ids", {"global_size": 4.0}, TypeError, "global_size must be an integer"),
        ("ids", {"global_size": -1}, ValueError, "negative"),
        ("ids", {"global_size": (1, 1, 1, 1)}, ValueError, "one to three axes"),
        ("ids", {"global_size": 2**64}, ValueError, "must have fewer than 2"),
        ("ids", {"global_size": 4, "local_size": 3}, ValueError, "does not divide"),
        ("ids", {"global_size": 4, "local_size": 0}, ValueError, "must have 1 to"),
        ("ids", {"global_size": 2**20, "local_size": 2**20}, ValueError, "must have 1 to"),
        ("ids", {"global_size": (2, 2), "local_size": 2}, ValueError, "number of axes"),
        ("ids", {"global_size": 2, "global_offset": (0, 0)}, ValueError, "number of axes"),
        ("ids", {"global_size": 2, "wait_for": [3]}, TypeError, "takes events"),
        ("fixed", {"global_size": 8, "local_size": 2}, ValueError, "requires a local_size"),
    ],
)
def test_bad_sizes_never_reach_the_driver(kernel, name, sizes, error, words):
    with pytest.raises(error, match=words):
        kernel(name)(cl.Buffer(16, np.int32), **sizes)
