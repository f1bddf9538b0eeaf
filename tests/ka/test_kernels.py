"""What the built-in back ends do beyond the conformance suites."""

from __future__ import annotations

import asyncio
import functools
import gc
import operator
import pickle
import threading
import weakref
from typing import Annotated

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from cl_ka_ext import ka, ki


@ka.kernel
def scale(a, s):
    a[ka.global_indices()] *= s


def shift(a, s):
    i = ki.global_id(0)
    if i < len(a):
        a[i] += s


@pytest.fixture
def old(device):
    return ka.backend("opencl")


@pytest.fixture
def new(device):
    return ki.backend("opencl")


def test_both_interfaces_and_array_arithmetic_share_arrays(old, new):
    a = xp.asarray(np.arange(70, dtype=np.float32))
    before = a + 1
    scale(old, workgroup_size=64)(a, 2.0, ndrange=a.shape)
    new.launch(shift, a, 1.0, ndrange=len(a))
    np.testing.assert_array_equal([before.get(), a.get()], [np.arange(70) + 1, 2 * np.arange(70) + 1])


def test_errors_show_the_users_lines_and_none_of_ours(old):
    @ka.kernel
    def builds_a_dict(a):
        a[0] = {}

    with pytest.raises(clc.CompileError, match=r"a\[0\] = \{\}") as caught:
        builds_a_dict(old)(old.zeros(1, np.int32), ndrange=1)
    assert "cl_ka_ext" not in str(caught.value)
    scale(old)(old.zeros(3, np.float32), 2.0, ndrange=4)
    with pytest.raises(IndexError, match=r"in scale\n +a\[ka.global_indices\(\)\] \*= s") as caught:
        old.synchronize()
    assert "cl_ka_ext" not in str(caught.value)


def test_a_wrong_count_of_arguments_is_told_in_the_users_terms(old, new):
    a = old.zeros(1, np.float32)
    scale(old)(a, 2.0, ndrange=1)
    with pytest.raises(TypeError, match=r"scale\(a, s\) is given 3 arguments"):
        scale(old)(a, 2.0, 3.0, ndrange=1)
    with pytest.raises(TypeError, match="'s'"):
        new.launch(shift, a)


def test_mixing_the_interfaces_up_is_explained():
    new, a = ki.backend("opencl"), xp.zeros(2, np.int64)
    with pytest.raises(TypeError, match="takes a ka back end"):
        scale(new)
    with pytest.raises(TypeError, match="plain Python function"):
        new.launch(scale, a, 1)
    with pytest.raises(TypeError, match="plain Python function"):
        ka.kernel(clc.kernel(shift))
    with pytest.raises(clc.CompileError, match=r"only in a launch of a @ka\.kernel"):
        new.launch(scale.function, (1,), a)
    with pytest.raises(TypeError, match="name each parameter"):
        new.launch(lambda a, **rest: None, a)


def test_indices_up_to_rank_three_cost_no_division(device, monkeypatch):
    @ka.kernel
    def indices(a):
        a[ka.global_indices()] = ka.global_index() + ka.local_index() + ka.group_index()

    compiled, original = [], clc.Kernel.compile
    monkeypatch.setattr(
        clc.Kernel, "compile", lambda *a, **k: compiled.append(original(*a, **k)) or compiled[-1]
    )
    for rank in (3, 4):
        indices(ka.backend("opencl"))(
            xp.zeros((3,) * rank, np.int64), ndrange=(3,) * rank, workgroup_size=(2, 2)
        )
    assert [
        ("div" in each.ir.lower(), "rem" in each.ir.lower() or "mod" in each.ir.lower()) for each in compiled
    ] == [
        (False, False),
        (True, True),
    ]


def test_one_kernel_may_be_cooperative_for_some_arguments_only(old):
    @ka.kernel
    def count(out, together: ka.Const[bool]):
        out[ka.global_index()] = ka.group_reduce(operator.add, 1) if together else -1

    out = old.zeros(6, np.int32)
    for group in (4, None):
        count(old)(out, False, ndrange=6, workgroup_size=group)
        assert out.tolist() == [-1] * 6
        count(old)(out, True, ndrange=6, workgroup_size=group)
        assert out.tolist() == ([4, 4, 4, 4, 2, 2] if group else [6] * 6)


def test_a_value_error_of_the_kernel_does_not_run_it_twice():
    def fail(a):
        a[0] += 1
        raise ValueError("no good")

    a = np.zeros(1, np.int32)
    with pytest.raises(ValueError, match="no good"):
        ki.backend("cpu").launch(fail, a, ndrange=1)
    with pytest.raises(ValueError, match="no good"):
        ka.kernel(fail)(ka.backend("cpu"))(a, ndrange=1)
    assert a[0] == 2


def test_an_automatic_size_follows_a_lower_limit_of_other_argument_types():
    from threads_backend import ThreadsBackend

    class Choosy(ThreadsBackend):
        def build(self, function, arguments, ndim, options):
            return ki.Program(function, 16 // arguments[0].itemsize)

        def enqueue(self, program, arguments, geometry):
            if geometry.workgroup_size[0] > 16 // arguments[0].itemsize:
                raise ValueError("too large")
            super().enqueue(program, arguments, geometry)

    def size(a):
        a[ki.global_id(0)] += ki.local_size(0)

    backend, narrow, wide = Choosy(), np.zeros(16, np.int16), np.zeros(16, np.int64)
    backend.launch(size, narrow, ndrange=16)
    backend.launch(size, wide, ndrange=16)
    backend.launch(size, narrow, ndrange=16, workgroup_size=8)
    assert (set(narrow), set(wide)) == ({16}, {2})


def test_parameters_of_any_name_and_kind_pass_through():
    @ka.kernel
    def odd(
        _function,
        größe: clc.Const,
        /,
        _ndrange: ka.ReadOnly = 5,
        *entry: Annotated[object, ka.ReadOnly],
        pass_=7,
    ):
        _function[0] = (1, 20)[größe] + _ndrange + sum([a[0] for a in entry]) + pass_

    @ka.kernel
    def spoil(*arrays: ka.ReadOnly):
        arrays[1][0] = 1

    backend, out = ka.backend("cpu"), np.zeros(1, np.int64)
    odd(backend)(out, 1, ndrange=1)
    assert out[0] == 32
    odd(backend)(out, 0, 100, np.array([1000]), np.array([2000]), ndrange=1)
    assert out[0] == 3108
    with pytest.raises(clc.CompileError, match="read-only"):
        spoil(backend)(out, out, ndrange=1)


def test_options_reach_the_compiler():
    def third(a, s):
        a[0] = s / 3

    backend, a = ki.backend("cpu"), np.zeros(1)
    backend.launch(third, a, 1.0, default_float=np.float32)
    assert a[0] != 1 / 3 == pytest.approx(a[0])
    backend.launch(third, a, 1.0)
    assert a[0] == 1 / 3
    ka.kernel(default_float=np.float32)(third)(ka.backend("cpu"))(a, 1.0, ndrange=())
    assert a[0] != 1 / 3


def test_a_wrapper_does_not_inherit_the_code_of_what_it_wraps():
    backend, a = ki.backend("cpu"), np.zeros(1)
    backend.launch(shift, a, 1.0)

    @functools.wraps(shift)
    def twice(a, s):
        shift(a, 2 * s)

    backend.launch(twice, a, 1.0)
    assert a[0] == 3


def test_a_launched_function_and_what_it_captures_can_be_collected():
    def make():
        table = np.ones(1)

        def read(a):
            a[0] = table[0]

        ki.backend("cpu").launch(read, np.zeros(1))
        return weakref.ref(table)

    table = make()
    gc.collect()
    assert table() is None


def test_a_ka_kernel_pickles_by_name():
    assert pickle.loads(pickle.dumps(scale)) is scale


def test_threads_may_make_the_first_launch_together(device):
    def fill(a, value):
        a[ki.global_id(0)] = value

    arrays, start = [xp.zeros(8, np.int32) for _ in range(8)], threading.Barrier(8)

    def work(number):
        backend = ki.get_backend(arrays[number])
        start.wait()
        backend.launch(fill, arrays[number], number, workgroup_size=8)
        backend.synchronize()

    threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [array.tolist() for array in arrays] == [[number] * 8 for number in range(8)]


def test_synchronize_lets_other_threads_and_tasks_run(new):
    gate = cl.UserEvent()
    new.wait_event(gate)
    threading.Timer(0.02, gate.complete).start()
    new.synchronize()
    assert gate.done

    async def both():
        gate = cl.UserEvent()
        new.wait_event(gate)
        asyncio.get_running_loop().call_later(0.02, gate.complete)
        await new.synchronize_async()
        return gate.done

    assert asyncio.run(both())


def test_a_freed_array_is_refused(new):
    a = new.zeros(4, np.float32)
    new.unsafe_free(a)
    with pytest.raises(ValueError, match="freed"):
        new.launch(shift, a, 1.0, ndrange=4)


def test_adapt_refuses_endless_nesting_and_keeps_values_of_any_layout(new):
    nested = ()
    for _ in range(40):
        nested = (nested,)
    with pytest.raises(TypeError, match="nested more than 32"):
        new.adapt(nested)
    values = np.arange(12, dtype=">i4").reshape(3, 4).T
    np.testing.assert_array_equal(new.adapt(values).get(), values)


def test_many_groups_on_a_slow_axis(old, new):
    a = old.ones((70_000, 1, 1), np.float32)
    scale(old)(a, 2.0, ndrange=a.shape, workgroup_size=1)
    new.launch(shift, a[:, 0, 0], 1.0, num_groups=(70_000, 1))
    assert (a.get() == 3).all()


def test_a_kernel_made_from_a_function_of_another_name_pickles_too():
    a = np.zeros(1)
    pickle.loads(pickle.dumps(ka.kernel(unsafe_indices=True)(store_size)))(ka.backend("cpu"))(a, ndrange=1)
    assert a[0] == 1


def store_size(a):
    a[0] = ka.group_size()[0]


def test_the_simulator_runs_breakpoints_and_reports_races(monkeypatch):
    def racy(a):
        breakpoint()
        a[0] += 1

    seen = []
    monkeypatch.setattr("sys.breakpointhook", lambda: seen.append(ki.global_id(0)))
    with pytest.raises(clc.RaceError):
        ki.backend("simulator").launch(racy, np.zeros(1, np.int32), workgroup_size=2)
    with pytest.raises(clc.RaceError):
        ka.kernel(racy)(ka.backend("simulator"))(np.zeros(1, np.int32), ndrange=2)
    assert sorted(seen) == [0, 0, 1, 1]


def test_simulate_applies_to_the_opencl_back_end(old):
    a = old.ones(3, np.float32)
    scale(old)(a, 2.0, ndrange=3)
    with clc.simulate(), pytest.raises(IndexError):
        scale(old)(a[:2], 1.0, ndrange=3)
    assert a.tolist() == [2, 2, 2]


def test_a_kernel_that_keeps_compiling_warns():
    gain, a = 0, np.zeros(1)

    def store(a):
        a[0] = gain

    with pytest.warns(RuntimeWarning, match="`gain` keeps changing"):
        for gain in range(7):  # noqa: B007 - the kernel captures it
            ki.backend("cpu").launch(store, a)
    assert a[0] == 6


def test_a_list_of_sizes_is_read_again(old, new):
    a, size = old.ones(4, np.float32), [2]
    for size[0] in (2, 4):
        scale(old, ndrange=size)(a, 2.0)
        scale(old)(a, 2.0, ndrange=size)
        new.launch(shift, a, 1.0, num_groups=size)
    assert a.tolist() == [21, 21, 5, 5]


def guarded(a, n):
    i, j = ki.global_id(0), ki.global_id(1)
    if i < len(a) and j < n:
        a[i, j] += 1


def returning(a, n):
    i, j = ki.global_id(0), ki.global_id(1)
    if i >= len(a) or j >= n:
        return
    a[i, j] += 1


@pytest.mark.parametrize("function", [guarded, returning])
def test_a_kernels_own_guard_holds_in_whole_partial_and_empty_groups(new, function):
    for limit in (-(2**63), -1, 0, 7, 8, 9, 20):
        a = new.zeros((5, 20), np.int32)
        new.launch(function, a, limit, ndrange=(8, 32), workgroup_size=(2, 8))
        np.testing.assert_array_equal(a.get(), np.broadcast_to(np.arange(20) < limit, (5, 20)))
    for limit in (21, 2**63 - 1):
        new.launch(function, a, limit, ndrange=(8, 32), workgroup_size=(2, 8))
        with pytest.raises(IndexError):
            new.synchronize()
