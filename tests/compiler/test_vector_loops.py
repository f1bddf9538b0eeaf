"""Independent loops and work-items give Python's results when a CPU runs them as vectors."""

import math
import re

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler import _pipeline
from cl_compiler._passes import tuning
from cl_compiler.extend import independent, library_kernel
from fuzz.vectors import force_vectors

LENGTHS = (0, 1, 3, 4, 7, 8, 15, 16, 17, 23, 31, 32, 53, 100)
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def only_with_vectors(device):
    if not tuning.vector_bits(device):
        pytest.skip("the device gets no vector code")


def vector_types(kernel, *arguments):
    return set(re.findall(r": (\w+x\d+)", kernel.compile(*arguments, ndim=1).ir))


def launch(kernel, *arguments, size=1):
    kernel(*arguments, global_size=size)


def totals(x, k, z, floats, integers):
    total, product, top, least, best, wave = x[0], np.float64(1), x[0], x[0], x[0], np.complex128(0)
    bits, low, count, seen = np.int64(0), k[0], 0, False
    for i in independent(range(1, len(x))):
        if x[i] > 1:
            total -= math.sqrt(x[i] * x[i]) * k[k[i] % len(k)]
        product *= 2.0 if k[i] % 3 else -0.5
        top, least, best = np.maximum(top, x[i]), np.fmin(x[i], least), max(best, x[i])
        bits ^= k[i]
        low = min(low, k[len(k) - i])
        count += x[i] < 0
        seen |= k[i] == 7
        wave += z[i] * z[i]
    floats[0], floats[1], floats[2], floats[3], floats[4] = total, product, top, least, best
    floats[5], floats[6] = wave.real, wave.imag
    integers[0], integers[1], integers[2], integers[3] = bits, low, count, seen


def sum_and_least(x, out):
    total, least = np.float32(0), np.float32(np.inf)
    for i in independent(range(len(x))):
        total += x[i]
        if x[i] < least:
            least = x[i]
    out[0], out[1] = total, least


def same_as_python(kernel, function, *arguments):
    copies = [np.copy(each) for each in arguments]
    with np.errstate(all="ignore"):
        function(*copies)
    launch(kernel, *arguments)
    for found, wanted in zip(arguments, copies, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(("language", "bits"), [(None, 256), ("opencl-c", 512)])
def test_reductions_of_every_kind_at_every_length(language, bits, monkeypatch):
    force_vectors(monkeypatch.setattr, bits)
    kernel = clc.kernel(totals, target=language)
    for length in LENGTHS[1:]:
        for nan_at in (None, 0, length // 2):
            x, k = RANDOM.integers(-9, 9, length).astype(np.float64), RANDOM.integers(-20, 40, length)
            arguments = x, k, x + 1j * k, np.zeros(7), np.zeros(4, np.int64)
            if nan_at is not None:
                x[nan_at] = np.nan
            same_as_python(kernel, totals, *arguments)
    assert f"f64x{bits // 64}" in vector_types(kernel, *arguments)


def test_a_short_reduction_has_several_accumulators():
    kernel = clc.kernel(sum_and_least)
    for length in LENGTHS:
        arguments = RANDOM.integers(-99, 99, length).astype(np.float32), np.zeros(2, np.float32)
        same_as_python(kernel, sum_and_least, *arguments)
    assert "f32x16" in vector_types(kernel, *arguments)


def test_a_total_that_starts_as_a_python_float_gets_vectors(monkeypatch):
    def inverse_total(x, out):
        total = 0.0
        for i in independent(range(len(x))):
            if x[i] >= 0:
                total += x[i]
        out[0] = 1 / total

    force_vectors(monkeypatch.setattr, 256)
    kernel, out = clc.kernel(inverse_total), np.zeros(1, np.float32)
    for place in (0, 37, 99):
        same_as_python(kernel, inverse_total, np.float32(np.arange(100) == place) - 1, out)
    with pytest.raises(ZeroDivisionError):
        launch(kernel, np.full(100, -1, np.float32), out)
    assert "f32x8" in vector_types(kernel, out.repeat(100), out)


def running_sum(x, out):
    total = x[0]
    for i in independent(range(len(x))):
        total += x[i]
        out[i] = total


def last_positive(x, out):
    last = x[0]
    for i in independent(range(len(x))):
        if x[i] > 0:
            last = x[i]
    out[0] = last


def place_of_largest(x, out):
    best, place = x[0], 0
    for i in independent(range(len(x))):
        if x[i] > best:
            best, place = x[i], i
    out[0] = place


def sum_and_product(x, out):
    total = x[0]
    for i in independent(range(len(x))):
        total = total * 0.5 + x[i]
    out[0] = total


def largest_since_a_nan(x, out):
    best = x[0]
    for i in independent(range(len(x))):
        best = max(x[i], best)
    out[0] = best


def reused_array(x, out):
    pair = np.zeros(2)
    for i in independent(range(len(x))):
        pair[i % 2] = x[i]
        out[i] = pair[i % 2]


@pytest.mark.parametrize(
    "function",
    [running_sum, last_positive, place_of_largest, sum_and_product, largest_since_a_nan, reused_array],
)
def test_what_is_no_reduction_stays_scalar(function, monkeypatch):
    force_vectors(monkeypatch.setattr, 256)
    kernel = library_kernel(across_items=False)(function)
    assert not vector_types(kernel, np.zeros(9), np.zeros(9))


def test_a_loop_raises_for_its_first_bad_index():
    @clc.kernel
    def gather(x, places, out):
        for i in independent(range(len(places))):
            out[i] = math.exp(x[places[i]])

    x, places, out = RANDOM.random(10), RANDOM.integers(-10, 10, 40), np.zeros(40)
    launch(gather, x, places, out)
    np.testing.assert_allclose(out, np.exp(x[places]), rtol=1e-15)
    assert vector_types(gather, x, places, out)
    places[[21, 22]] = 77, 88
    with pytest.raises(IndexError, match="index 77 "):
        launch(gather, x, places, out)


def test_a_failing_item_is_named_and_its_neighbours_finish(monkeypatch):
    force_vectors(monkeypatch.setattr, 256)

    @clc.kernel
    def twice(x, places, out):
        i = clc.global_id(0)
        out[i] = 1
        out[i] = x[places[i]]

    x, places, out = (
        cl.Buffer.from_host(a) for a in (np.full(3, 2.0), np.eye(50, dtype=int)[21] * 9, np.zeros(50))
    )
    twice(x, places, out, global_size=50, local_size=32)
    with pytest.raises(IndexError, match=r"(?s)index 9 .*work-item \(?21"):
        cl.synchronize()
    assert out.to_host().tolist() == [2] * 21 + [1] + [2] * 28
    assert vector_types(twice, x, places, out)


def test_a_large_angle_leaves_the_other_lanes_right():
    @clc.kernel
    def tangents(x, out):
        for i in independent(range(len(x))):
            out[i] = np.tan(x[i])

    x = np.resize(np.float32([1e-30, 2**23, 0.5, 3e20, 2**23 - 1, -1e-3, 5e6]), 64)
    out = np.zeros_like(x)
    launch(tangents, x, out)
    np.testing.assert_allclose(out, np.tan(x.astype(np.float64)), rtol=1e-6)
    assert vector_types(tangents, x, out)


def test_work_items_get_vectors_once_a_launch_is_large(monkeypatch):
    monkeypatch.setattr(tuning, "vectorises_rows", lambda device: True)
    built, build = [], _pipeline.build
    monkeypatch.setattr(_pipeline, "build", lambda ir, code: built.append(ir.kernel) or build(ir, code))

    @clc.kernel
    def rises(u, out):
        i, j = clc.global_id(0), clc.global_id(1)
        if j > 0:
            out[i, j] = u[i, j] - u[i, j - 1] + clc.local_id(1) + clc.local_size(1) * clc.group_id(1) - j

    for rows in (3, 5, 201, 301):
        u = RANDOM.integers(0, 99, (rows, 61))
        out = np.zeros_like(u)
        rises(u, out, global_size=u.shape, local_size=(2, 32))
        np.testing.assert_array_equal(out, np.diff(u, prepend=u[:, :1]))
    assert [kernel.whole_groups for kernel in built] == [False, True]


@pytest.mark.parametrize("width", [17, 20, 31, 45])
def test_vectors_of_work_items_end_each_row_where_its_padding_begins(width, monkeypatch):
    monkeypatch.setattr(tuning, "vectorises_rows", lambda device: True)

    @clc.kernel(boundscheck=False)
    def count(out):
        out[clc.global_id(0), clc.global_id(1)] += 1

    out = np.zeros((520, 64), np.float32)
    count(out, global_size=(513, width), local_size=(4, 32))
    np.testing.assert_array_equal(out, np.pad(np.ones((513, width)), [(0, 7), (0, 64 - width)]))


def test_a_queue_counts_the_work_items_in_vectors_as_its_work():
    @clc.kernel
    def clear(out):
        out[clc.global_id()] = 0

    out = cl.Buffer(1 << 16, np.float32)
    with cl.Queue() as queue:
        clear(out, global_size=len(out), local_size=256)
        assert len(out) < queue._stream.work < 2 * len(out)
