"""Fusion is invisible: how many kernels run, what memory they take, and when values are read."""

import cProfile
import gc
import itertools
import random
import threading

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from array_checks import agree, commands, same, sample
from cl_array._lazy.forms import parameter_words
from cl_array._planning.shapes import class_of

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize(
    ("source", "launches"),
    [
        ("c = np.exp(-a * a) * np.sin(a) + 1", 1),
        ("c = (a[:, :1] + b[0]).astype(np.int32) > 0", 1),
        ("b[1:-1] = 0.5 * (a[2:] + a[:-2])", 1),
        ("a += 2 * b", 1),
        ("a[...] = a * a + b", 1),
        ("a[1:] += a[:-1]", 2),
        ("a[1:, 1:] -= a[1:, :1] * a[0, 1:]", 1),
        ("t = a[0] * 2; a[1:] -= t; a[0] = 1; b[0] = t", 4),
        ("t = a * 2; a += t; b[...] = t", 2),
        ("a += a * a - b", 1),
        ("t = np.exp(a); u = t * b; a -= u + t; c = t + u; del t, u", 2),
        ("t = a[2:] + a[:-2]; u = a[1:-1] > 0; a[1:-1] = t * u + 1", 2),
        ("a[1:-1] += 0.5 * (a[2:] + a[:-2])", 2),
        ("c = ((a - b) ** 2).sum(axis=1)", 1),
        ("t = np.exp(a); c, d = t + b, t - b; del t", 1),
        ("t = np.exp(a); c = t[1:] - t[:-1]", 2),
        ("e = np.exp(a - a.max(1, keepdims=True)); c = e / e.sum(1, keepdims=True); del e", 3),
        ("a * b", 0),
        ("c = a.T[::2].reshape(-1, 1, 8)", 0),
    ],
)
def test_number_of_launches(source, launches):
    hosts = {"a": sample((8, 12)), "b": sample((8, 12), seed=1)}
    ours = {name: xp.asarray(host) for name, host in hosts.items()}
    with commands() as names:
        exec(source, {"np": xp}, ours)
    exec(source, {"np": np}, hosts)
    assert len(names) == launches
    same(list(ours.values()), list(hosts.values()), rtol=1e-5)


@pytest.mark.parametrize("ending", ["", ".sum()", ".cumsum()"])
def test_expressions_that_differ_in_grouping_or_sharing_alone_are_told_apart(ending):
    hosts = {"a": np.int32([1, 5, 2]), "b": np.int32([30, 70, 110])}
    ours = {name: xp.asarray(host) for name, host in hosts.items()}
    for form, last in itertools.product(("(a - b) - {}", "a - (b - {})", "(t := a - b) - (t - {})"), "ab7"):
        source = f"({form.format(last)}){ending}"
        same(eval(source, {}, dict(ours)), eval(source, {}, dict(hosts)))


def test_conjugate_gradients_never_wait_for_a_scalar():
    def iterate(np, x, r, p, product, norm):
        product[1:-1] = 2 * p[1:-1] - p[2:] - p[:-2]
        step = norm / np.sum(p * product)
        x += step * p
        r -= step * product
        new_norm = np.sum(r * r)
        return r + (new_norm / norm) * p, new_norm

    def solve(np, r):
        x, p, product, norm = np.zeros_like(r), r.copy(), np.zeros_like(r), np.sum(r * r)
        for _ in range(5):
            with commands() as names:
                p, norm = iterate(np, x, r, p, product, norm)
            assert np is not xp or names == [
                "elementwise",
                "reduction",
                *["elementwise"] * 2,
                "reduction",
                "elementwise",
            ]
        return x

    agree(solve, np.pad(sample(200), 1), rtol=1e-3)


@pytest.mark.parametrize("source", ["x = x + dt * v; v = v - dt * x", "x += dt * v; v -= dt * x"])
def test_a_long_loop_neither_keeps_compiling_nor_grows(device, builds, source):
    step = compile(source, "<step>", "exec")
    hosts = {"x": sample(64), "v": sample(64, seed=1)}
    ours = {name: xp.asarray(host) for name, host in hosts.items()}

    def run(variables, steps):
        for number in steps:
            exec(step, {"dt": 1e-3 + number * 1e-8}, variables)
        gc.collect()
        return len(builds), device.pool_statistics().used_blocks, len(gc.get_objects())

    compiled, blocks, objects = run(ours, range(1000))
    later = run(ours, range(1000, 10_000))
    assert later[0] == compiled <= 6
    assert later[1] <= blocks + 4 and later[2] <= objects + 1000
    run(hosts, range(10_000))
    same(list(ours.values()), list(hosts.values()), rtol=1e-4)


def test_a_length_that_changes_is_neither_planned_nor_compiled_again(builds):
    def step(np, a, b, m, k):
        a[:k] = (2 * b[:k] - a[k - 1 :: -1] * b[0]) % 5
        b[k] = (a[:k] @ (b[:k] + 1)) % 7
        m[:k, :k] -= np.outer(m[:k, -1], m[-1, :k]) % 3
        m[:k, 0] = m[:k, :k].sum(1, dtype="i4") % 5
        t = m[:k, :k] + 1  # Its strides change too.
        t[1:] -= t[0]
        m[1:k, 1] = t[1:, 1:].max(1) % 5 + t[1:, 2]

    def program(np, a, b, m):
        for k in range(70, 92):  # From 8,192 items, PoCL compiles the matrix's kernel once more, as vectors.
            step(np, a, b, m, k)
        compiled = len(builds)
        with cProfile.Profile() as profile:
            for k in range(92, 119):
                step(np, a, b, m, k)
        called = {getattr(entry.code, "co_name", "") for entry in profile.getstats()}
        assert len(builds) == compiled and not called & {"parse_outline", "arrange", "_make_plan", "digest"}

    agree(program, sample(120, "i4"), sample(120, "i4", 1), sample((120, 120), "i4"))


@pytest.mark.parametrize("side", [40, pytest.param(300, marks=pytest.mark.slow)])
def test_plans_that_shapes_share_are_right_for_each(side):
    def program(np, a, b):
        # The widest slices have no gaps between their rows, so only their axes merge.
        for rows, columns in itertools.product(
            [*range(side - 9, side + 1, 3), 17, 1], [*range(side - 9, side + 1), 2]
        ):
            part = a[:rows, :columns]
            b[:rows, :columns] += part
            b[0, :columns] ^= part.sum(0, dtype="i4")
            b[:rows, 1] ^= part.max(1) + part.sum(dtype="i4")

    agree(program, sample((side, side), "i4"), sample((side, side), "i4", 1))


def test_the_strides_of_a_plan_keep_the_real_order_and_merge_no_other_axes():
    rng = random.Random(0)
    for _ in range(3000):
        shape = tuple(rng.choice([2, 3, 16, 17, 20, 32, 33, 272]) for _ in range(3))
        strides, step = [], rng.choice([1, 4, 8, 24, 136])
        for extent in shape:
            strides.append(step * rng.choice([1, 1, 1, -1, 0]))
            step = step * rng.choice([extent, extent, 1, 32, 64]) + rng.choice([0, 0, 16])
        (typical,), largest, real = class_of((tuple(strides),), shape)
        assert real == tuple(strides)
        for outer, inner in itertools.permutations(range(3), 2):
            if typical[outer] == largest[inner] * typical[inner]:
                assert real[outer] == shape[inner] * real[inner], (shape, real)
            if abs(real[outer]) > abs(real[inner]):
                assert abs(typical[outer]) > abs(typical[inner]), (shape, real)


def test_a_long_formula_is_one_kernel_if_the_device_has_the_parameters(device):
    def formula(np, x):
        terms = [x * k + 1 for k in range(64)]
        while len(terms) > 1:
            terms = [one * other - one for one, other in zip(terms[::2], terms[1::2], strict=True)]
        return terms[0]

    with commands() as names:
        agree(formula, sample(9, "i4"))
    assert (names.count("elementwise") == 1) == (parameter_words(device) > 512)


def test_parts_that_are_stored_later_do_not_overfill_a_kernel(device):
    def program(np, a):
        parts = [~a for _ in range(100)]
        total = sum(parts[1:], parts[0])
        a[...] = 0
        return total

    agree(program, sample((2, 3), "i4"))


def test_an_expression_allocates_only_its_result(device):
    x = xp.asarray(sample(1 << 16) ** 2)
    before = device.pool_statistics()
    result = xp.exp(-x * x) * xp.sin(x) + xp.sqrt(x)
    xp.evaluate(result)
    after = device.pool_statistics()
    assert after.hits + after.misses == before.hits + before.misses + 1


def test_an_accumulation_does_not_keep_its_inputs_alive(device):
    gc.collect()
    total = xp.zeros(1 << 18, dtype=xp.float32)
    start = device.pool_statistics().used_bytes
    for _ in range(40):
        total = total + xp.ones(1 << 18, dtype=xp.float32)
        assert device.pool_statistics().used_bytes - start <= 3 * total.nbytes
    assert set(total.tolist()) == {40}


def test_a_value_is_stored_when_dropping_its_named_parts_leaves_it_holding_too_much(device):
    size = 1 << 16
    first, second = (xp.ones(size, dtype=xp.float32) + 1 for _ in range(2))
    xp.empty(size, dtype=xp.float32)  # Each holds as much as it would take, so neither is stored.
    total = first + second
    gc.collect()
    start = device.pool_statistics().used_bytes
    del first, second
    xp.empty(size, dtype=xp.float32)
    gc.collect()  # A first compilation leaves its arguments in reference cycles.
    assert device.pool_statistics().used_bytes == start - total.nbytes
    assert set(total.tolist()) == {4}


def test_an_allocation_does_as_little_however_many_results_are_pending(device):
    def calls(count):
        pending = [xp.empty(1 << 16, dtype=xp.float32) + 1 for _ in range(count)]
        xp.empty(1 << 16, dtype=xp.float32)
        with cProfile.Profile() as profile:
            xp.empty(1 << 16, dtype=xp.float32)
        del pending
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(200) < 2 * calls(2)


def test_an_expression_of_many_arrays_is_split():
    agree(lambda np, *arrays: sum(arrays[1:], arrays[0]), *sample((150, 3, 2)))


def test_an_expensive_result_that_is_used_again_is_stored():
    x = xp.asarray(sample(1 << 16))
    costly = xp.sin(xp.exp(x)) * xp.cos(x)
    for _ in range(2):
        costly.sum()
    with commands() as names:
        xp.evaluate(costly)
    assert not names


@clc.kernel
def _clear(a):
    a[clc.global_id()] = 0


def _clear_in_opencl_c(a):
    cl.Program("kernel void f(global float *a) { a[get_global_id(0)] = 0; }").kernel("f")(
        a, global_size=a.size
    )


@pytest.mark.parametrize(
    "write",
    [
        lambda a: a.fill(0),
        lambda a: a.__setitem__(slice(None, None, 2), np.zeros(3, "f4")),
        lambda a: a[::-1].__imul__(0),
        lambda a: a.__setitem__(a > 0, 0),
        lambda a: _clear(a, global_size=6),
        _clear_in_opencl_c,
        lambda a: a.to_pyopencl().set(np.zeros(6, "f4")),
    ],
)
def test_every_write_comes_after_the_expressions_that_read(write):
    a = xp.ones(6, dtype=xp.float32)
    pending = (a * 2) + 1
    write(a)
    assert (pending.tolist(), float(a[0])) == ([3] * 6, 0)


def test_synchronize_finishes_what_is_still_referenced():
    result = xp.ones(6, dtype=xp.float32) * 2 + 1
    xp.synchronize()
    with commands() as names:
        xp.evaluate(result)
    assert not names


def test_threads_share_a_pending_expression(device):
    shared, results = xp.ones(64, dtype=xp.float32) * 2, {}

    def work(number):
        own = xp.zeros(64, dtype=xp.float32, device=device)
        for _ in range(50):
            own += shared
            xp.synchronize()
        results[number] = set(own.tolist())

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: {100} for number in range(4)}


def test_a_much_used_pending_copy_is_written_where_kernels_cannot_write():
    a, target = xp.arange(4), xp.asarray(np.zeros(4, np.int64), access="r")
    a[...] = kept = a + 1
    for _ in range(200):
        target[...] = kept
    assert target.tolist() == kept.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_a_series_of_powers_is_split_into_kernels_that_any_driver_builds(dtype, monkeypatch):
    def refuse(lowered, code):
        raise InterruptedError(clc._pipeline.inlined_size(lowered.kernel))

    x = xp.ones(3, dtype)
    monkeypatch.setattr(clc._pipeline, "build", refuse)  # Building the first would take seconds.
    with pytest.raises(InterruptedError) as caught:
        sum(x ** (k + 0.1) * x ** (k + 0.2) for k in range(40)).get()
    assert caught.value.args[0] < 16_000
    del caught
