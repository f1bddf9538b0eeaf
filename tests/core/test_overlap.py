"""One answer to whether two arrays share a byte, by whatever route each refers to its memory."""

import numpy as np
import pyopencl
import pyopencl.array
import pytest
from numpy.testing import assert_array_equal

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from cl_core.extend import copy, overlap

SIZE = 512
# In elements of 8 bytes: every driver can start a sub-buffer here.
SHIFT = 128


def needs_shared_memory():
    if "shared_memory" not in cl.device().features:
        pytest.skip("the device does not share memory with the host")


def one_array():
    a = xp.arange(SIZE)
    return a, a[SHIFT:]


def sub_buffer():
    whole = cl.Buffer.from_host(np.arange(SIZE))
    part = cl.Buffer.from_pyopencl(whole[SHIFT:].raw, SIZE - SHIFT, np.int64, queue=cl.queue())
    return xp.asarray(whole), xp.asarray(part)


def outside_sub_buffer():
    queue = cl.queue().raw
    whole = pyopencl.array.to_device(queue, np.arange(SIZE))
    region = whole.data.get_sub_region(8 * SHIFT, 8 * (SIZE - SHIFT))
    part = xp.asarray(pyopencl.array.Array(queue, SIZE - SHIFT, np.int64, data=region))
    return xp.asarray(whole), part


def shared_twice():
    needs_shared_memory()
    host = np.arange(SIZE)
    return xp.asarray(host, copy=False), xp.asarray(host[SHIFT:], copy=False)


def through_dlpack():
    needs_shared_memory()
    a = xp.arange(SIZE)
    return a, xp.from_dlpack(np.from_dlpack(a)[SHIFT:])


def host_pointer():
    needs_shared_memory()
    host = np.arange(SIZE)
    raw = pyopencl.Buffer(cl.device().context, pyopencl.mem_flags.USE_HOST_PTR, hostbuf=host)
    whole = cl.Buffer.from_pyopencl(raw, SIZE, np.int64, queue=cl.queue())
    return xp.asarray(whole), xp.asarray(host[SHIFT:], copy=False)


def with_numpy():
    needs_shared_memory()
    host = np.arange(SIZE)
    return host, xp.asarray(host[SHIFT:], copy=False)


ON_DEVICE = [one_array, sub_buffer, outside_sub_buffer, shared_twice, through_dlpack, host_pointer]


@pytest.mark.parametrize("route", [*ON_DEVICE, with_numpy])
def test_overlap_is_what_numpy_finds_for_the_same_slices(device, route):
    whole, part = route()
    model = np.arange(SIZE)
    rng = np.random.default_rng(0)
    answers = set()
    for _ in range(100):
        one, other = (slice(*rng.integers(0, SIZE, 2), rng.choice([-2, 1, 2, 64])) for _ in range(2))
        expected = np.shares_memory(model[one], model[SHIFT:][other])
        assert overlap(whole[one], part[other]) == overlap(part[other], whole[one], exact=True) == expected
        assert xp.shares_memory(whole[one], part[other]) == expected
        answers.add(expected)
    assert answers == {False, True}
    assert not overlap(whole, route()[0])


@clc.kernel
def assign(target, source):
    target[:] = source


def by_kernel(target, source):
    assign(target, source, global_size=1)


def by_simulator(target, source):
    with clc.simulate():
        by_kernel(target, source)


def by_expression(target, source):
    target[...] = source + 0


def by_indices(target, source):
    target[np.arange(len(target))] = source


def by_copy(target, source):
    copy(target.__cl_view__(), source.__cl_view__())


@pytest.mark.parametrize("route", ON_DEVICE)
@pytest.mark.parametrize("move", [by_expression, by_indices, by_copy])
def test_an_assignment_reads_before_it_writes(device, route, move):
    whole, part = route()
    move(part, whole[:-SHIFT])
    assert_array_equal(whole.get(), [*range(SHIFT), *range(SIZE - SHIFT)])


@pytest.mark.parametrize("route", [*ON_DEVICE, with_numpy])
@pytest.mark.parametrize("move", [by_kernel, by_simulator])
def test_a_kernel_that_was_compiled_for_separate_arrays_notices_an_overlap(device, route, move):
    whole, part = route()
    move(xp.zeros_like(part), whole[:-SHIFT])
    try:
        move(part, whole[:-SHIFT])
    except clc.CompileError:
        assert_array_equal(part.get(), range(SHIFT, SIZE))
    else:
        assert_array_equal(part.get(), range(SIZE - SHIFT))


@pytest.mark.parametrize("route", ON_DEVICE)
def test_a_write_by_one_route_does_not_change_a_result_made_by_another(device, route):
    whole, part = route()
    before = whole + 0
    part[...] = 0
    assert_array_equal(before.get(), range(SIZE))
