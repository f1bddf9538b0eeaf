"""What runs in parallel, what is fused, and what `explain` says of it."""

import re

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from cl_array._jit.back import runtime
from cl_array._jit.host import regions
from fuzz.functions.trial import load

RNG = np.random.default_rng(0)


def numbers(*shape):
    return RNG.integers(0, 8, shape).astype(np.float32)


def agrees(function, *arguments):
    """Check results and arguments against CPython's to the bit, and give the plan."""
    compiled = xp.jit(function, strict=True)
    ours, theirs = ([np.copy(each) if np.ndim(each) else each for each in arguments] for _ in range(2))
    np.testing.assert_equal((compiled(*ours), ours), (function(*theirs), theirs))
    return compiled.explain(*arguments)


def launches(function, *arguments):
    compiled = xp.jit(function, strict=True)
    given = [xp.asarray(each) if np.ndim(each) else each for each in arguments]
    with cl.profile() as profile:
        compiled(*given)
    return sum(record.kind == "kernel" for record in profile.records)


def test_statements_fuse_into_one_launch(device):
    def blend(a, b):
        total = a + b
        scaled = np.where(total > 3, total * 2, a)
        return scaled - np.roll(b, 1, axis=0)

    assert "fused into line" in agrees(blend, numbers(500, 400), numbers(500, 400))
    assert launches(blend, numbers(500, 400), numbers(500, 400)) == 1


def test_a_time_loop_over_small_arrays_is_one_kernel(device):
    def march(u, v, steps):
        for _ in range(steps):
            v[1:-1] = (u[2:] + u[:-2]) % 7
            u, v = v, u

    agrees(march, numbers(50), numbers(50), 301)
    assert launches(march, numbers(50), numbers(50), 301) == 1


def test_a_triangular_nest_is_parallel_and_a_recurrence_is_not(device):
    def mirror_and_total(a):
        for i in range(len(a)):
            for j in range(i):
                a[i, j] = a[j, i] + 1
        for k in range(1, len(a)):
            a[k, 0] += a[k - 1, 0]

    plan = agrees(mirror_and_total, numbers(900, 900))
    line = mirror_and_total.__code__.co_firstlineno + 5
    assert "parallel over i" in plan
    assert f"serial over k: the write of `a` on line {line} may meet the read of `a` on line {line}" in plan


def test_a_float_sum_keeps_its_order_unless_under_prange(device):
    def total(x):
        s = np.float32(0)
        for i in range(len(x)):
            s += x[i]
        return s

    def any_order(x):
        s = np.float32(0)
        for i in xp.prange(len(x)):
            s += x[i]
        return s

    assert "summed in order" in agrees(total, RNG.random(20_000, np.float32))
    assert re.search("a launch|each compute unit", agrees(any_order, numbers(1_500_000)))


def test_overlapping_arguments_make_a_loop_serial(device):
    @xp.jit(strict=True)
    def shift(target, source):
        for i in range(len(target)):
            target[i] = source[i] + 1

    shift(numbers(300_000), numbers(300_000))
    a = np.zeros(300_001, np.float32)
    shift(a[1:], a[:-1])
    assert np.array_equal(a, np.arange(300_001))


def test_new_sizes_and_numbers_compile_nothing(device, monkeypatch):
    @xp.jit
    def smooth(a, weight):
        for i in range(1, len(a) - 1):
            a[i] += weight * (a[i - 1] + a[i + 1])

    monkeypatch.setattr(regions, "helper_of", lambda device: None)
    smooth(numbers(3000), 0.1)
    monkeypatch.setattr(cl, "Program", None)
    for size, weight in ((3001, 0.2), (9000, 0.3), (50_000, -0.1)):
        expected, a = (each := numbers(size)).copy(), each
        smooth(a, weight)
        smooth.__wrapped__(expected, weight)
        assert np.allclose(a, expected, atol=1e-4)


def gauss_seidel(a):
    for i in range(1, len(a) - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = (a[i - 1, j + 1] + a[i, j - 1] + a[i + 1, j - 1] + a[i, j + 1]) % 11


def test_a_gpu_sweeps_a_table_by_diagonals():
    with cl.use_device("baseline"):
        assert "the diagonals" in agrees(gauss_seidel, numbers(90, 70))


def test_a_gpu_counts_into_bins_in_parallel():
    def count(keys, counts):
        for key in keys:
            counts[key] += 1

    with cl.use_device("baseline"):
        assert "serial" not in agrees(count, RNG.integers(0, 9, 30_000), np.zeros(9, np.int32))


def test_a_gpu_hands_a_serial_region_to_a_cpu(monkeypatch):
    @xp.jit
    def recur(a, b):
        out = np.empty_like(a)
        for i in range(1, len(a)):
            b[i] = (b[i - 1] * 3 + a[i]) % 101
            out[i] = b[i] + 1
        return out[1:], b.sum()

    cpu = cl.device("cpu")
    monkeypatch.setattr(regions, "helper_of", lambda device: cpu)
    a, b = RNG.integers(0, 9, (2, 40_000))
    with cl.use_device("baseline") as gpu:
        on_gpu = xp.asarray(a), xp.asarray(b)
        assert "runs serial loops faster" in recur.explain(*on_gpu)
        out, total = recur(*on_gpu)
    expected = recur.__wrapped__(a, b)
    assert out.device is total.device is gpu
    np.testing.assert_equal((out.get(), total.get(), on_gpu[1].get()), (*expected, b))


def test_a_loop_that_stays_in_python_warns_once():
    @xp.jit
    def collect(a):
        found = []
        for x in a:
            found.insert(len(found) // 2, x * 2)
        return found

    with pytest.warns(xp.PerformanceWarning, match="found.insert") as caught:
        assert collect(np.arange(3)) == collect(np.arange(3)) == [2, 4, 0]
    assert len(caught) == 1
    assert "in Python" in collect.explain(np.arange(3))


def test_temporaries_take_no_more_memory_than_numpys(device):
    @xp.jit
    def nearest(points, centres):
        return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=-1).min(axis=1)

    points, centres = xp.asarray(numbers(4000, 16)), xp.asarray(numbers(200, 16))
    device.trim_pool()
    before = device.pool_statistics().used_bytes
    found = nearest(points, centres).get()
    after = device.pool_statistics()
    assert after.used_bytes + after.held_bytes - before < 4000 * 200 * 4
    assert np.array_equal(found, nearest.__wrapped__(points.get(), centres.get()))


def test_only_a_wait_that_was_short_and_must_end_is_made_deaf_to_ctrl_c(device, monkeypatch):
    if device.type != "cpu":
        pytest.skip("a wait for a GPU polls")
    asked, drain = [], runtime.extend.drain
    monkeypatch.setattr(
        runtime.extend, "drain", lambda on, briefly, *spin: asked.append(briefly) or drain(on, briefly, *spin)
    )

    @xp.jit(strict=True)
    def counted(a):
        for i in range(1, len(a)):
            a[i] += a[i - 1]

    @xp.jit(strict=True)
    def searching(a):
        while a[0] < 100:
            a[0] += a[1]

    with cl.Queue():
        for size, seconds in enumerate((60, 60, 0), 50):
            monkeypatch.setattr(runtime, "BRIEF_SECONDS", seconds)
            counted(np.ones(size, np.float32))
            searching(np.ones(size, np.float32))
    assert asked == [False, False, True, False, False, False]


def test_a_loop_that_keeps_many_numbers_fits_the_smallest_list_of_parameters(monkeypatch):
    names = [f"s{k}" for k in range(130)]
    lines = ["def f(a):", *(f"    {name} = a[0] + {k}" for k, name in enumerate(names)), "    for x in a:"]
    lines += [*(f"        {name} = {name} / 2 + x" for name in names), f"    return {', '.join(names)}"]
    function, a = load("\n".join(lines) + "\n"), numbers(900)
    monkeypatch.setattr(cl.device(), "max_parameter_size", 1024)
    assert np.allclose(xp.jit(function, strict=True)(a), function(a))


def test_a_gpu_keeps_one_sum_of_shifted_terms_and_not_each_term():
    def spread(a):
        a += np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1)

    with cl.use_device("baseline") as device:
        agrees(spread, numbers(300, 200))
        a = xp.asarray(numbers(300, 200))
        device.trim_pool()
        before = device.pool_statistics().used_bytes
        xp.jit(spread)(a)
        after = device.pool_statistics()
    assert after.used_bytes + after.held_bytes - before < 2 * a.nbytes


def test_a_cpu_goes_through_a_matrix_once_for_its_rows_and_its_columns(device):
    def normal(a, x):
        return (a @ x) @ a

    def both(a, x):
        a += 1
        return a.max(axis=0), a @ x

    rows = 32 * device.compute_units + 3
    for function in (normal, both):
        agrees(function, numbers(rows, 70) % 2, numbers(70) % 2)


def test_triangular_nests_that_go_down_columns(device):
    def eliminate(a, b):
        for row in range(1, len(a)):
            for column in range(row):
                a[row, column] = (a[row, column] - a[row, :column] @ a[:column, column]) % 5
            for column in range(row, len(a)):
                a[row, column] = (a[row, column] - a[row, :row] @ a[:row, column]) % 5
        for row in range(len(a)):
            for step in range(b.shape[1]):
                a[row, : row + 1] += b[row, step] * b[: row + 1, step]

    agrees(eliminate, numbers(90, 90), numbers(90, 130))


def test_a_row_that_a_statement_overwrites_is_set_aside(device):
    def shortest(a):
        for via in range(len(a)):
            a[:] = np.minimum(a, a[:, via, None] + a[via] - 1) % 7

    agrees(shortest, numbers(60, 60))
