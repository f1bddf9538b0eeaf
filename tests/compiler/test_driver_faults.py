"""Kernels that a driver crashes on, miscompiles or builds too slowly are right, or are refused."""

import contextlib
import dataclasses
import math
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler.extend import library_kernel
from cl_core._programs import build
from cl_core.extend import NO_VECTORISER, quirks

TRUNCATE = """
import numpy as np, cl_compiler as clc, cl_core as cl
from cl_compiler._back import build_options

build_options.CAUTIOUS = "-w"  # The crash is in the vectoriser of loops.
plain = cl.device()._state.helper("nothing")

@clc.kernel(boundscheck=False)
def truncate(a):
    for k in range(len(a)):
        a[k] = int(a[k])

print(truncate.compile(np.zeros(3, np.float32)).target, plain._idle is not None)
"""


def test_a_crash_of_intels_vectoriser_gives_a_scalar_kernel(tmp_path):
    if not quirks(cl.device()).switches:
        pytest.skip("the fault belongs to one release of Intel's CPU runtime")
    (script := tmp_path / "script.py").write_text(TRUNCATE)
    # Building for AVX-512 needs no such processor.
    settings = {"CL_CONFIG_CPU_TARGET_ARCH": "skx", "CL_CORE_CACHE_SIZE": "0", "CL_COMPILER_TARGET": ""}
    done = subprocess.run([sys.executable, script], env=os.environ | settings, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["spirv", "True"], "")


def test_a_kernel_that_asks_for_wide_vectors_builds_without_the_vectoriser(device, target, monkeypatch):
    if "cl_intel_vec_len_hint" not in device.extensions:
        pytest.skip("the driver takes no such hint")
    ask = build._ask_helper
    monkeypatch.setattr(build, "_ask_helper", lambda job, _: ask(job, "nothing"))
    monkeypatch.setenv("CL_CORE_CACHE_SIZE", "0")

    @clc.kernel
    def exponentiate(a):
        a[clc.global_id()] = np.exp(a[clc.global_id()])

    a = np.ones(40, np.float32)
    exponentiate(a, global_size=40)
    assert np.allclose(a, np.e)


def test_spirv_that_the_driver_cannot_build_gives_way_to_opencl_c_unless_it_was_asked_for(
    device, monkeypatch, tmp_path
):
    if "spirv" not in device.features or not device._state.uses_helper:
        pytest.skip("needs a driver that takes SPIR-V, and may be given a broken module")

    def increase(a):
        a[clc.global_id()] += 1

    from_il = build.from_il
    monkeypatch.setattr(build, "from_il", lambda module, *rest: from_il(module[:20] + b"\xff" * 64, *rest))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("CL_CORE_CACHE_SIZE", "0")
    monkeypatch.delenv("CL_COMPILER_TARGET", raising=False)
    a = np.arange(3)
    clc.kernel(increase)(a, global_size=3)
    assert a.tolist() == [1, 2, 3]
    assert not list(tmp_path.glob("*.spv"))
    with pytest.raises(cl.BuildError, match="The code is saved in"):
        clc.kernel(increase, target="spirv")(a, global_size=3)


def test_pocl_compiles_for_each_group_size_in_the_helper(device, monkeypatch, tmp_path):
    if not (device._state.uses_helper and quirks(device).group_size_variable):
        pytest.skip("this driver compiles once for all sizes")
    (script := tmp_path / "script.py").write_text("""
import os, pathlib, shutil, numpy as np, cl_compiler as clc
from cl_compiler._launch import planner
from cl_compiler.extend import library_kernel

def libraries():
    return {path.parent.name for path in pathlib.Path(os.environ["POCL_CACHE_DIR"]).rglob("py_fill.so")}

def prepare(*arguments, prepare=planner.prepare_launch):
    prepare(*arguments)
    prepared.update(libraries())

@library_kernel(across_items=False)  # In vector code, every group is one work-item.
def fill(a):
    a[clc.global_id()] = 1

planner.prepare_launch, prepared = prepare, set()
for size in (65520, 65536):
    fill(np.zeros(size), global_size=size, local_size=16)
    assert libraries() == prepared
print(*sorted(prepared))
""")
    for own_cache in ("first", "second"):  # The second process finds the program in our cache alone.
        settings = {
            "POCL_CACHE_DIR": tmp_path / own_cache,
            "CL_CORE_CACHE_DIR": tmp_path,
            "CL_CORE_DEVICE": "pocl",
        }
        found = subprocess.check_output([sys.executable, script], env=os.environ | settings, text=True)
        assert found.split()[-2:] == ["16-1-1-goffs0", "16-1-1-goffs0-smallgrid"]


def shuffle_cells(row, out, item, chosen):
    cells = row[:4].copy()
    if item % 3:
        cells[item % 4 if row[0] > 9 else min(max(int(row[1]) - 9, 0), 1)] = 7
    elif row[3] == 0:
        cells[1] += row[0]
    else:
        cells[1] = row[2]
        cells[int(row[2]) % 4] += row[1]
    for _ in range(item % 3):
        cells[item % 4] = cells[0]
        cells[1] += cells[3 if row[1] < row[2] else 1]
    out[:] = cells
    if item == chosen:
        out[0] = cells[chosen]


@pytest.mark.parametrize("chosen", [2, 2**40])
def test_sub_groups_go_with_run_time_indices_of_private_arrays(device, target, chosen):
    if "subgroups" not in device.features:
        pytest.skip("needs sub-groups")

    @clc.kernel
    def with_neighbours_row(rows, out, chosen):
        i = clc.global_id()
        shuffle_cells(rows[clc.shuffle_xor(i, 1)], out[i], i, chosen)

    rows = np.random.default_rng(7).integers(0, 20, (64, 4))
    found, wanted = np.zeros((2, 64, 4), np.int64)
    for i in range(64):
        shuffle_cells(rows[i ^ 1], wanted[i], i, chosen)
    with_neighbours_row(rows, found, chosen, global_size=64, local_size=32)
    assert found.tolist() == wanted.tolist()


def weighted_sum(rounds):
    @clc.kernel
    def weighted(a, out):
        i, total = clc.global_id(), 0
        for k in clc.unroll(range(rounds)):
            total += a[(i + k) % len(a)] * k
        out[i] = total

    out = np.zeros(1, int)
    weighted(np.ones(1, int), out, global_size=1)
    assert out[0] == sum(range(rounds))


def test_a_long_kernel_is_left_scalar_and_a_longer_one_is_refused(monkeypatch):
    device = cl.device()
    lowered = dataclasses.replace(quirks(device), longest_vectorised=50, longest_kernel=1000)
    monkeypatch.setattr(device, "_quirks", lowered)
    with pytest.raises(clc.CompileError, match=r"(?s)more than 1,000.*in place of `unroll`"):
        weighted_sum(400)
    asked, program = [], cl.Program
    monkeypatch.setattr(
        cl, "Program", lambda *code, **how: asked.append(how["options"]) or program(*code, **how)
    )
    weighted_sum(2)
    weighted_sum(20)
    assert [NO_VECTORISER in options for options in asked] == [False, True]


@pytest.mark.slow
def test_the_longest_unrolled_loop_builds_or_is_refused_within_a_minute(device):
    start = time.perf_counter()
    with contextlib.suppress(clc.CompileError):
        weighted_sum(4096)
    assert time.perf_counter() - start < 60


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.uint16])
def test_a_narrow_extremum_can_be_tested_for_zero(target, dtype):
    @clc.kernel
    def either(a, out):
        i = clc.global_id()
        out[i, 0] = max(a[i], 0) or -1
        out[i, 1] = min(a[i], 0) or -1

    a, out = np.array([-128, -5, 0, 5, 127]).astype(dtype), np.zeros((5, 2), np.int64)
    either(a, out, global_size=5)
    assert out.tolist() == [[max(x, 0) or -1, min(x, 0) or -1] for x in a.tolist()]


def test_a_checked_counter_is_right_after_a_short_nest():
    def count(out, seed):
        i = clc.global_id(0)
        total = i - i
        for k in range(int(np.int64(seed * seed)) % 6):
            n = (k - k) // 2 % 4
            while n < 5:
                n += 1
                total += 1
        out[i] = total + 2

    kernel, out = library_kernel(across_items=False)(count), np.zeros(40)
    for seed in range(4):
        kernel(out, np.uint64(seed), global_size=40)
        assert set(out) == {seed * seed % 6 * 5 + 2}


def test_the_last_value_of_an_inner_loop_is_right():
    def last(out, weights, n):
        value = np.float32(1)
        for row in range(n - 1):
            for column in range(n - 1):
                value = weights[row * n + column + 1] * 2 - np.float32(np.int32(column))
        out[0] = value

    kernel = library_kernel(across_items=False, boundscheck=False)(last)
    for n in range(2, 40):
        weights, got, want = np.arange(n * n, dtype=np.float32) ** 2, np.zeros(1), np.zeros(1)
        kernel(got, weights, n, global_size=1)
        last(want, weights, n)
        assert got == want


@pytest.mark.parametrize("fma", [False, True])
def test_special_floats_survive_constants_and_contraction(target, fma):
    def formulas(x):
        return x / 0.0, 0.0 / x, x / -0.0, x - x, np.float32(np.float16(x))

    @clc.kernel(fma=fma)
    def apply(out, a):
        out[:, clc.global_id()] = formulas(a[clc.global_id()])

    a = np.float32([0, 1.0001, -2, 70000, np.inf, np.nan])
    apply(out := np.zeros((5, len(a)), np.float32), a, global_size=len(a))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, formulas(a))


def test_a_nest_with_no_iterations_is_skipped(target):
    @clc.kernel(boundscheck=False, target=target)
    def twice(out, n):
        i = -1
        while i < n - 1 and i < 1:
            for place in range(1, n - 1):
                out[place] += 1
            i += 1

    for n in range(-2, 6):
        twice(out := np.zeros(8, np.float32), n, global_size=1)
        assert out.sum() == 2 * max(n - 2, 0)


def test_a_wild_index_that_no_item_may_use_is_not_read(target):
    @clc.kernel
    def chosen(flags, table, place):
        i = clc.global_id()
        if flags[i]:
            flags[i] = table[place]
        for _ in range(flags[i]):
            flags[i] += table[place]

    flags = np.zeros(16, np.int64)
    chosen(flags, flags.copy(), 2**40, global_size=16)
    assert not flags.any()
    flags[3] = 1
    with pytest.raises(IndexError, match="work-item 3"):
        chosen(flags, flags.copy(), 2**40, global_size=16)
        cl.synchronize()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_gamma_function_that_stands_in_for_mesas(device, dtype, monkeypatch):
    if dtype is np.float64 and "fp64" not in device.features:
        pytest.skip("the device has no fp64")
    monkeypatch.setattr(device, "_quirks", dataclasses.replace(quirks(device), has_rough_library=True))

    @clc.kernel(boundscheck=False)  # So that poles give their values.
    def gamma(x):
        x[clc.global_id()] = math.gamma(x[clc.global_id()])

    top, rng = 33 if dtype is np.float32 else 168, np.random.default_rng(0)
    x = np.r_[rng.uniform(-top, top, 2000), rng.uniform(-9, 9, 2000), 1e-30, -1e-30].astype(dtype)
    special = np.array([0.0, -0.0, -3, -math.inf, math.inf, math.nan, 300, -182.17987, 1, 6, 10], dtype)
    found = np.r_[x, special]
    gamma(found, global_size=len(found))
    np.testing.assert_array_max_ulp(found[: len(x)], np.array([*map(math.gamma, x.tolist())], dtype), 16)
    wanted = [math.inf, -math.inf, math.nan, math.nan, math.inf, math.nan, math.inf, 0, 1, 120, 362880]
    np.testing.assert_array_equal(found[len(x) :], wanted)


def alternating(x):
    sign = 1.0
    for _ in range(3):
        sign = -sign
    return x * sign


NEGATIONS = {
    "plain": lambda x: -x,
    "inside a function": lambda x: np.floor(-x),
    "a product": lambda x: x * -1,
    "a quotient": lambda x: x / -1,
    "a difference": lambda x: -0.0 - x,
    "a sign from a loop": alternating,
    "a sign from an integer": lambda x: x * np.float32(sum(k - 2 for k in range(1, 3 + int(x > 1e9) * 0))),
    "a flipped bit": lambda x: ((x + 1).view(np.uint32) ^ np.uint32(1 << 31)).view(np.float32),
    "a conjugate": lambda x: (np.complex64(1j) * x).conjugate().imag,
}


@pytest.mark.parametrize("negate", NEGATIONS.values(), ids=NEGATIONS)
def test_each_item_keeps_its_own_negation_over_a_barrier(target, negate):
    @clc.kernel
    def twice(a, out):
        i = clc.global_id()
        out[0, i] = negated = negate(a[i])
        clc.barrier()
        out[1, i] = negated

    a, out = np.arange(1, 73, dtype=np.float32), np.zeros((2, 72), np.float32)
    twice(a, out, global_size=72, local_size=24)
    assert out.tolist() == [[negate(x) for x in a]] * 2


@pytest.mark.parametrize("options", [{}, {"fma": True}, {"fastmath": True}], ids=str)
def test_a_negation_that_the_driver_makes_stays_with_its_item(target, options):
    @clc.kernel(**options)
    def butterflies(a, out, rounds):
        i = clc.global_id()
        x, total = a[i] + 1, np.float32(0)
        weight = np.exp2(-a[i])
        share = weight / clc.group_reduce(np.maximum, weight)
        for k in range(rounds):
            clc.barrier()
            total = a[i] * np.float32(k) - x * total - x
        out[:, i] = total, share

    a, out = np.arange(8, dtype=np.float32), np.zeros((2, 8), np.float32)
    butterflies(a, out, 2, global_size=8, local_size=4)
    np.testing.assert_allclose(out, [a + (a + 1) * a, 0.5 ** (a % 4)], rtol=1e-5)


def test_each_item_keeps_its_own_private_array_over_a_barrier(target):
    @clc.kernel
    def pick(a, out, k, rounds):
        i = clc.global_id()
        mine = np.array([a[i], a[i] + 100, a[i] + 200])
        for step in range(rounds):
            clc.barrier()
            out[step, i] = mine[k % 3]

    a, out = np.arange(16, dtype=np.int32), np.zeros((2, 16), np.int32)
    pick(a, out, 1, 2, global_size=16, local_size=8)
    assert out.tolist() == [(a + 100).tolist()] * 2


@pytest.mark.parametrize("function", [np.tanh, np.expm1])
def test_a_function_of_a_nan_that_the_driver_can_foresee(target, function):
    @clc.kernel
    def fill(a, out):
        made = np.float32(0)
        for _ in range(2):
            made *= np.inf
        out[:] = function(a[0] + np.nan), function(made), function(np.nan if a[0] > 0 else a[0]), a[0]

    fill(np.ones(1, np.float32), out := np.zeros(4, np.float32), global_size=1)
    np.testing.assert_array_equal(out, [np.nan, np.nan, np.nan, 1])


def test_each_item_has_its_own_private_array_between_barriers(target):
    @clc.kernel
    def pick(a, out, k):
        i = clc.global_id()
        x = a[i]
        clc.barrier()
        out[i] += np.array([x, x + 100, x + 200])[(i + k) % 3]

    a, out = np.arange(64, dtype=np.int32), np.zeros(64, np.int64)
    pick(a, out, 1, global_size=64, local_size=16)
    assert out.tolist() == (a + (a + 1) % 3 * 100).tolist()
