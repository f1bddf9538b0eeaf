"""load_vector and store_vector mean what a slice means, whatever the alignment and layout."""

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl

DTYPES = ["?", "i1", "f2", "u2", "f4", "i8", "c8"]


def test_every_dtype_at_every_alignment(device, target):
    @clc.kernel
    def reverse_runs(problems, shift):
        i = clc.global_id()
        for source, out in problems:
            count = 16 // source.itemsize
            clc.store_vector(
                out, i * count + 1 - shift, clc.load_vector(source, i * count + shift, count)[::-1]
            )

    for shift in (0, 1):
        sources = [
            (np.arange(1, 100) % 7).astype(dtype) * (1 + 1j if dtype == "c8" else True) for dtype in DTYPES
        ]
        problems = tuple((source, np.zeros_like(source)) for source in sources)
        reverse_runs(problems, shift, global_size=5)
        for source, out in problems:
            length = 5 * 16 // source.itemsize
            expected = np.zeros_like(source)
            expected[1 - shift :][:length] = source[shift:][:length].reshape(5, -1)[:, ::-1].ravel()
            np.testing.assert_array_equal(out, expected, strict=True)


def test_odd_counts_rows_strides_and_local_memory(device, target):
    @clc.kernel
    def move(rows, strided, out):
        i = clc.global_id()
        shared = clc.local_array((4, 12), np.float32)
        clc.store_vector(shared, (i, 0), clc.load_vector(rows, (i, -7), 7) + clc.load_vector(strided, i, 4))
        clc.barrier()
        clc.store_vector(out[i], 0, [2 * value for value in clc.load_vector(shared, (3 - i, 0), 11)])

    rows = np.arange(36, dtype=np.float32).reshape(4, 9)
    strided, out = np.arange(30, dtype=np.float32)[::-3], np.zeros((4, 11), np.int32)
    move(rows, strided, out, global_size=4, local_size=4)
    np.testing.assert_array_equal(out[::-1], [[*2 * rows[i, -7:], *2 * strided[i : i + 4]] for i in range(4)])


@pytest.mark.parametrize("start", [5, 8, -3, -9, 2**63 - 2])
def test_a_run_past_the_end_raises_and_writes_nothing(device, start):
    whole = np.zeros(16, np.float32)
    with pytest.raises(IndexError):
        fill_four(whole[4:12], start, global_size=1)
    assert not whole.any()


@clc.kernel
def fill_four(out, start):
    clc.store_vector(out, start, (1, 2, 3, 4))


def test_a_gpu_gets_one_access_of_sixteen_bytes():
    with cl.use_device("baseline"):
        text = fill_four.compile(cl.Buffer(8, np.float32), 0).opencl_c
    assert "any_float4 *)" in text


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: clc.load_vector(x, 0, len(x)), "known at compile time"),
        (lambda x: clc.load_vector(x, 0, 0), "moves 1 to 64 elements, not 0"),
        (lambda x: clc.load_vector(x[0], 0, 4), "takes an array"),
        (lambda x: clc.load_vector(x[None], 0, 4), "an index for each of the 2 axes"),
        (lambda x: clc.store_vector(x, 0, ("a", "b")), "a number is needed"),
    ],
)
def test_misuse_is_refused(misuse, message):
    @clc.kernel
    def run(x):
        misuse(x)

    with pytest.raises(clc.CompileError, match=message):
        run.compile(np.zeros(8, np.float32))
