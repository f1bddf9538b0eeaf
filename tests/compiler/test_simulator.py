"""The simulator runs the user's own function in CPython, and gives what the device gives."""

import cProfile
import dataclasses
import functools
import io
import operator
import pdb
import sys
import traceback
import types
from typing import NamedTuple

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler.extend import library_kernel


def both_ways(function, *arrays, **launch):
    """Run compiled and simulated on device copies, check that they agree, and give the arrays."""
    kernel, results = clc.kernel(function), []
    for enabled in (False, True):
        buffers = [cl.Buffer.from_host(array) for array in arrays]
        with clc.simulate(enabled):
            kernel(*buffers, **launch).wait()
        results.append([buffer.to_host() for buffer in buffers])
    for compiled, simulated in zip(*results, strict=True):
        np.testing.assert_array_equal(simulated, compiled)
    return results[1]


def calls_of(function, launch):
    """How often CPython enters a function's code during a launch."""
    entered, before = [], sys.gettrace()
    sys.settrace(lambda frame, *_: entered.append(frame.f_code is function.__code__))
    try:
        launch()
    finally:
        sys.settrace(before)
    return sum(entered)


def store_id(a):
    a[clc.global_id()] = clc.global_id()


def test_the_very_function_runs_once_for_each_item_and_only_when_asked(monkeypatch):
    a, kernel = np.zeros(70, np.int32), clc.kernel(store_id)
    launch = functools.partial(kernel, a, global_size=70, local_size=32)
    with clc.simulate():
        assert calls_of(store_id, launch) == 70
        assert a.tolist() == list(range(70))
        assert calls_of(store_id, functools.partial(kernel.compile(a), a, global_size=5)) == 5
        assert calls_of(store_id, functools.partial(kernel, a, global_size=0)) == 0
    assert calls_of(store_id, launch) == 0
    monkeypatch.setenv("CL_COMPILER_SIMULATE", "1")
    assert calls_of(store_id, launch) == 70
    with clc.simulate(False):
        assert calls_of(store_id, launch) == 0
    monkeypatch.setenv("CL_COMPILER_SIMULATE", "0")
    assert calls_of(store_id, launch) == 0


def test_library_kernels_stay_compiled_unless_asked(monkeypatch):
    launch = functools.partial(library_kernel()(store_id), np.zeros(4, np.int32), global_size=4)
    monkeypatch.setenv("CL_COMPILER_SIMULATE", "1")
    assert calls_of(store_id, launch) == 0
    with clc.simulate():
        assert calls_of(store_id, launch) == 0
    with clc.simulate(library=True):
        assert calls_of(store_id, launch) == 4


def test_ids_and_sizes_follow_numpys_order(device):
    def ids(out):
        here = out[clc.global_id(0), clc.global_id(1), clc.global_id(-1)]
        for axis in clc.unroll(range(3)):
            here[axis, 0], here[axis, 1] = clc.local_id(axis), clc.group_id(axis)
            here[axis, 2], here[axis, 3] = clc.local_size(axis), clc.num_groups(axis)
            here[axis, 4] = clc.global_size(axis) + 100 * clc.has_feature("fp64")

    both_ways(ids, np.zeros((2, 3, 5, 3, 5), np.int32), global_size=(2, 3, 5), local_size=(1, 2, 4))


def test_views_and_small_arrays(device):
    def forces(position, out):
        i = clc.global_id()
        total = np.zeros(3, position.dtype)
        for other in position:
            total += np.cross(position[i] - other, other) * (position[i] @ other)
        total[:] += np.array(position[i]) + np.asarray(position)[0] + position.T[:, i].copy()
        row = out[i]
        row[:] = total
        row *= 2
        out[i, ::-1][0] += row.sum() + np.max(row) + len(row) + isinstance(row, np.ndarray)

    position = np.arange(15, dtype=np.float32).reshape(5, 3) % 4
    both_ways(forces, position, np.zeros_like(position), global_size=5)


def test_records_are_references(device):
    inner = np.dtype([("u", np.int16), ("v", np.float32)])
    dtype = np.dtype([("flag", np.uint8), ("inner", inner), ("xyz", np.int16, 3)])

    def update(a, b):
        i = clc.global_id()
        record, own = a[i], np.zeros(1, dtype)
        record.flag += 1
        record["inner"]["v"] = i + record.inner.u
        record.xyz[1] = a["flag"][i] + a.xyz[i, 0]
        own[0] = record
        saved = record.copy()
        record["flag"] = 9
        b[i] = own[0]
        b[i].xyz[2] = saved.flag
        b[i]["inner"] = a[i]["inner"]

    a = np.array([(n, (2 * n, 0.5), (n, 0, 0)) for n in range(4)], dtype)
    _, b = both_ways(update, a, np.zeros_like(a), global_size=4)
    assert b["xyz"][3].tolist() == [3, 7, 4]


def test_atomics_group_operations_vectors_and_random_numbers(device):
    def cooperate(a, totals, out):
        i, lid = clc.global_id(), clc.local_id()
        clc.random.seed(5)
        tile = clc.local_array(clc.local_size(), a.dtype)
        tile[lid] = a[i]
        clc.barrier()
        clc.atomic_add(totals, i % 2, tile[-1 - lid])
        clc.atomic_max(totals, 2, a[i])
        values = clc.group_reduce(max, a[i]), clc.group_scan(operator.add, a[i], 1)
        clc.store_vector(out, (i, 0), (*values, clc.random.integers(1000), clc.load_vector(a, 2, 2)[1]))

    a = np.arange(16, dtype=np.int32) * 7 % 11
    both_ways(cooperate, a, np.zeros(3, np.int32), np.zeros((16, 4), np.int32), global_size=16, local_size=8)


@pytest.mark.parametrize("start", [-5, 3])
def test_a_vector_that_does_not_fit_changes_nothing(start):
    a = np.zeros(4, np.int32)
    with clc.simulate(), pytest.raises(IndexError):
        clc.kernel(lambda a, start: clc.store_vector(a, start, (1, 2)))(a, start, global_size=1)
    assert not a.any()


def test_a_seed_on_the_host_gives_the_devices_numbers():
    @clc.kernel
    def draw(out):
        out[clc.global_id()] = clc.random.integers(2**30)

    results = np.zeros((2, 2, 4), np.int32)
    for enabled, rows in zip((False, True), results, strict=True):
        clc.random.seed(3)
        with clc.simulate(enabled):
            for row in rows:
                draw(row, global_size=4)
    clc.random.seed(None)
    assert results[0].tolist() == results[1].tolist()
    assert len(np.unique(results)) == 8


def test_sub_groups(device):
    @clc.kernel
    def lanes(out):
        lane, row = clc.sub_group_local_id(), out[clc.global_id()]
        row[0], row[1] = lane, clc.shuffle_down(lane, 1)
        row[2], row[3] = clc.sub_group_reduce(operator.add, 1), clc.sub_group_any(lane == 1)

    out = np.zeros((64, 4), np.int32)
    with clc.simulate():
        if "subgroups" not in device.features:
            with pytest.raises(clc.CompileError, match="subgroups"):
                lanes(out, global_size=64, local_size=64)
            return
        lanes(out, global_size=64, local_size=64)
    width = device.sub_group_size or 16
    assert out.tolist() == [[i % width, min(i % width + 1, width - 1), width, 1] for i in range(64)]


def test_each_chain_of_callers_has_its_own_local_array(device):
    def scratch():
        return clc.local_array(4, np.int32)

    def two(out):
        first, second = scratch(), scratch()
        lid = clc.local_id()
        first[lid], second[lid] = lid, 10 * lid
        clc.barrier()
        out[lid] = first[3 - lid] + second[lid]

    assert both_ways(two, np.zeros(4, np.int32), global_size=4, local_size=4)[0].tolist() == [3, 12, 21, 30]


TABLE = None


class Pair(NamedTuple):
    left: object
    right: object

    def at(self, i):
        return self.left[i] + self.right[i] + TABLE[i]


@dataclasses.dataclass(frozen=True, slots=True)
class Problem:
    pair: Pair
    out: object

    @property
    def first(self):
        return TABLE[0] + self.pair.left[0]

    def __call__(self, i):
        return self.pair.at(i)


class Settings:
    shared = None

    @property
    def table(self):
        return TABLE


@clc.kernel
def look_up(i):
    return TABLE[i]


def test_arrays_are_found_wherever_the_kernel_reaches_them_and_nothing_is_patched(device, monkeypatch):
    ones = [cl.Buffer.from_host(np.full(3, 10**n, np.int32)) for n in range(8)]
    module, settings, named = types.ModuleType("tables"), Settings(), {"a": [ones[1]]}
    module.values, out = ones[2], cl.Buffer((3,), np.int32)
    monkeypatch.setattr(Settings, "shared", ones[3])
    monkeypatch.setitem(globals(), "TABLE", ones[0])

    def pick(array, i, *, other=ones[4]):
        return array[i] + other[i]

    bound = functools.partial(pick, ones[5])

    @clc.kernel
    def gather(problem, *, scale=1):
        i = clc.global_id()
        total = named["a"][0][i] + module.values[i] + Settings.shared[i] + bound(i) + settings.table[i]
        problem.out[i] = scale * (total + problem(i) + problem.first + look_up(i))

    problem, seen, before = Problem(Pair(ones[6], ones[7]), out), [], sys.gettrace()
    sys.settrace(lambda *_: seen.append(TABLE is ones[0] and module.values is ones[2] and problem.out is out))
    try:
        with clc.simulate():
            gather(problem, global_size=3, scale=2)
    finally:
        sys.settrace(before)
    assert out.to_host().tolist() == [2 * 12_111_114] * 3
    assert all(seen)


def test_arguments_that_overlap_still_do(device):
    @clc.kernel
    def chain(a, b):
        i = clc.global_id()
        a[2 * i] = i + 1
        b[2 * i + 1] = 10 * b[2 * i]

    host = np.zeros(6, np.int32)
    buffer = cl.Buffer.from_host(host)
    with clc.simulate():
        chain(host, host[:], global_size=3)
        chain(buffer, buffer, global_size=3)
    assert host.tolist() == buffer.to_host().tolist() == [1, 10, 2, 20, 3, 30]


def test_it_refuses_what_the_device_would():
    @clc.kernel
    def halve(a, n):
        a[0] = a[0] / 2 + n

    @clc.kernel
    def tiled(n):
        clc.local_array(n, np.float32)[0] = 1

    a = np.ones(1, np.float32)
    with cl.use_device("baseline"), clc.simulate():
        with pytest.raises(clc.CompileError, match="fp64"):
            halve(np.ones(1), 0, global_size=1)
        with pytest.raises(ValueError, match="1 to 256 work-items"):
            halve(a, 0, global_size=512, local_size=512)
        with pytest.raises(OverflowError, match="`n`"):
            halve(a, 2**64, global_size=1)
        with pytest.raises(ValueError, match='access="r"'):
            halve(cl.Buffer.from_host(a, access="r"), 0, global_size=1)
        with pytest.raises(ValueError, match="must divide"):
            tiled(1, global_size=3, local_size=2)
        with pytest.raises(ValueError, match="local memory"):
            tiled(9000, global_size=1, local_size=1)
    assert a[0] == 1


@pytest.mark.parametrize("cooperative", [False, True])
def test_a_failure_has_an_ordinary_traceback_that_ends_in_the_kernel(cooperative):
    def fetch(a, place):
        return a[place]

    @clc.kernel
    def shift(a, out):
        i = clc.global_id()
        if cooperative:
            clc.barrier()
        out[i] = fetch(a, i + 1)

    with cl.use_device("baseline"), clc.simulate():
        out = cl.Buffer.from_host(np.zeros(4, np.int32))
        with pytest.raises(IndexError, match=r"index 4 is out .* size 4 of `a`\n.*work-item 3") as caught:
            shift(np.arange(4, dtype=np.int32), out, global_size=4, local_size=4)
    frames = [frame for frame, _ in traceback.walk_tb(caught.tb)]
    assert [frame.f_code.co_name for frame in frames[-2:]] == ["shift", "fetch"]
    assert frames[-1].f_locals["place"] == 4
    assert out.to_host().tolist() == [1, 2, 3, 0]


def test_print_is_at_once_and_in_order(capsys):
    @clc.kernel
    def tell(a):
        print(f"{clc.global_id()}: {a[clc.global_id()]}")

    with clc.simulate():
        tell(np.arange(4, dtype=np.int32).reshape(2, 2), global_size=2)
    assert capsys.readouterr().out == "0: [0 1]\n1: [2 3]\n"


def test_breakpoint_opens_the_debugger_in_the_kernel_and_is_refused_on_a_device(monkeypatch):
    @clc.kernel
    def stop(a):
        i = clc.global_id()
        a[i] = 10 + i
        if i == 2:
            breakpoint()
        clc.barrier()
        a[i] += 1

    output = io.StringIO()
    commands = io.StringIO("p i, int(a[0]), a\nuntil\nuntil\np 'later', int(a[1])\ncontinue\n")
    debugger = pdb.Pdb(stdin=commands, stdout=output, nosigint=True, readrc=False)
    monkeypatch.setattr(sys, "breakpointhook", lambda: debugger.set_trace(sys._getframe(1)))
    a, before = np.zeros(4, np.int32), sys.gettrace()
    with clc.simulate():
        stop(a, global_size=4, local_size=4)
    sys.settrace(before)
    assert "(2, 10, array([10, 11, 12,  0], dtype=int32))" in output.getvalue()
    assert "('later', 12)" in output.getvalue()
    assert a.tolist() == [11, 12, 13, 14]
    with pytest.raises(clc.CompileError, match="only in the simulator"):
        stop(a, global_size=4, local_size=4)


@pytest.mark.filterwarnings("error")
def test_arithmetic_is_quiet_unless_numpy_is_told_to_raise():
    @clc.kernel
    def root(a):
        a[0] = np.sqrt(a[1] - 2)

    a = np.ones(2, np.float32)
    with clc.simulate():
        root(a, global_size=1)
        assert np.isnan(a[0])
        with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
            root(a, global_size=1)


def test_a_profiler_keeps_its_hook():
    @clc.kernel
    def evens(a):
        if clc.local_id() % 2:
            return
        clc.barrier()
        a[clc.local_id()] = 1

    a = np.zeros(4, np.int32)
    with clc.simulate(), cProfile.Profile() as profile:
        evens(a, global_size=4, local_size=4)
    assert a.tolist() == [1, 0, 1, 0]
    assert any(getattr(entry.code, "co_name", "") == "evens" for entry in profile.getstats())
