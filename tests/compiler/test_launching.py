"""The arguments and sizes of a launch."""

import copy
import dataclasses
import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl.array
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl


@clc.kernel
def add(a, b, c):
    i = clc.global_id(0)
    c[i] = a[i] + b[i]


@clc.kernel
def number(z):
    z[clc.global_id()] = clc.global_id() + 1


@clc.kernel
def scale(a, factor):
    a[clc.global_id()] *= factor


@clc.kernel
def mirror(a):
    tile = clc.local_array(clc.local_size(), a.dtype)
    tile[clc.local_id()] = a[clc.global_id()]
    clc.barrier()
    a[clc.global_id()] = tile[-1 - clc.local_id()]


def test_vector_add(target):
    a, b = np.random.default_rng(0).random((2, 50_000), np.float32)
    c = xp.empty(a.shape, dtype=a.dtype)
    assert isinstance(add(xp.asarray(a), xp.asarray(b), c, global_size=c.shape), cl.Event)
    np.testing.assert_array_equal(c.get(), a + b)


def test_every_kind_of_array_mixes(device):
    x = np.arange(5, dtype=np.float32)
    c = pyopencl.array.zeros(cl.queue().raw, 5, np.float32) if device is cl.device(0) else xp.zeros_like(x)
    add(cl.Buffer.from_host(x), x[::-1], c, global_size=5)
    assert c.get().tolist() == [4] * 5


@pytest.mark.parametrize("wrap", [np.asarray, xp.asarray])
def test_strided_views(target, wrap):
    z = wrap(np.zeros(7, np.int32))
    number(z[1::2], global_size=3)
    assert np.asarray(z).tolist() == [0, 1, 0, 2, 0, 3, 0]
    number(z[5::-5], global_size=2)
    assert np.asarray(z).tolist() == [2, 1, 0, 2, 0, 1, 0]


def test_orders_of_axes_mix(target):
    @clc.kernel
    def add_matrices(a, b, c):
        at = clc.global_id(0), clc.global_id(1)
        c[at] = a[at] + b[at]

    a, c = np.array([[1, 2], [3, 4]]), np.zeros((2, 2), int)
    add_matrices(a, np.asfortranarray(a), c, global_size=(2, 2))
    assert c.tolist() == [[2, 4], [6, 8]]
    add_matrices(np.broadcast_to(a[0], (2, 2)), a, c.T, global_size=[2, 2])
    assert c.T.tolist() == [[2, 4], [4, 6]]


def test_negative_indices(target):
    @clc.kernel
    def column(m, k, out):
        out[clc.global_id()] = m[clc.global_id(), k]

    out = np.zeros(3, int)
    for k, expected in ((0, [0, 2, 4]), (-1, [1, 3, 5]), (np.int8(-2), [0, 2, 4])):
        column(np.arange(6).reshape(3, 2), k, out, global_size=3)
        assert out.tolist() == expected


def test_two_arguments_may_be_one_array(target):
    @clc.kernel
    def interleave(a, b):
        a[0] = 1
        b[0] = 2
        a[1] = a[0]

    a = np.zeros(2, np.int32)
    interleave(a, a, global_size=1)
    assert a.tolist() == [2, 2]
    interleave(a, a.view(np.float32), global_size=1)
    assert a.view(np.float32).tolist() == [2, 2]


def test_unaligned_and_byte_swapped_host_arrays(device):
    unaligned = np.zeros(13, np.uint8)[1:].view(np.int32)
    swapped = np.zeros(3, ">i4")
    for array in (unaligned, swapped):
        number(array, global_size=3)
        assert array.tolist() == [1, 2, 3]


@pytest.mark.parametrize("local_size", [None, 1, 48])
def test_exactly_global_size_items_run(target, local_size):
    for size in (1, 97, 1000, 4099):
        z = np.zeros(size + 300, np.int32)
        number(z, global_size=size, local_size=local_size)
        np.testing.assert_array_equal(z, np.r_[1 : size + 1, np.zeros(300)])


def test_an_empty_launch_does_nothing(device):
    z = xp.zeros((0, 3), dtype=np.int32)
    number(z[:, 0], global_size=0).wait()
    kept = np.full(2, 7, np.int32)
    number(kept, global_size=0)
    assert kept.tolist() == [7, 7]


def test_a_kernel_may_have_no_arguments_and_no_effect(target):
    event = clc.kernel(lambda: clc.barrier())(global_size=4, local_size=2)
    event.wait()
    assert event.done


def test_scalars_do_not_compile_again(device):
    kernel, a = clc.kernel(scale), xp.ones(8, dtype=np.float32)
    for factor in range(1, 6):
        kernel(a, float(factor), global_size=8)
    assert a.get().tolist() == [120] * 8
    assert kernel._variants.count == 1


def test_wait_for_holds_a_launch_back(device):
    z, gate = xp.zeros(1, dtype=np.int32), cl.UserEvent()
    number.compile(z)
    event = number(z, global_size=1, wait_for=gate)
    held = not event.done
    gate.complete()
    assert held
    assert z.get()[0] == 1


@pytest.mark.parametrize(
    ("sizes", "error", "message"),
    [
        ({"global_size": -1}, ValueError, "negative"),
        ({"global_size": 4.0}, TypeError, "global_size must be an integer"),
        ({"global_size": None}, TypeError, "global_size must be an integer"),
        ({"global_size": ()}, ValueError, "one to three axes"),
        ({"global_size": (1, 1, 1, 1)}, ValueError, "one to three axes"),
        ({"global_size": 2**70, "local_size": 1}, ValueError, "too large"),
        ({"global_size": 4, "local_size": 0}, ValueError, "local_size"),
        ({"global_size": 4, "local_size": (2, 2)}, ValueError, "number of axes"),
        ({"global_size": 2**20, "local_size": 2**20}, ValueError, "local_size"),
        ({"global_size": 4, "local_size": 3}, ValueError, "must divide"),
        ({"global_size": 4}, ValueError, "needs a local_size"),
        ({}, TypeError, "global_size"),
    ],
)
def test_bad_sizes(device, sizes, error, message):
    a = np.arange(4, dtype=np.int32)
    with pytest.raises(error, match=message):
        mirror(a, **sizes)
    mirror(a, global_size=4, local_size=2)
    assert a.tolist() == [1, 0, 3, 2]


@dataclasses.dataclass
class Holder:
    params: object = None
    table: object = None


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((), TypeError, r"scale\(\) missing 1 required positional argument: 'factor'"),
        ((1, 2), TypeError, "takes 2 positional arguments but 3 were given"),
        (([1, 2],), TypeError, "`factor` is a list"),
        ((Holder(Holder(table={})),), TypeError, r"`factor\.params\.table` is a dict"),
        (((1, (object(),)),), TypeError, r"`factor\[1\]\[0\]`"),
        ((np.array(["a"]),), TypeError, "`factor` has dtype <U1"),
        ((np.array([None]),), TypeError, "`factor` has dtype object"),
        ((np.ma.array([1]),), TypeError, "`factor` is a MaskedArray"),
        ((2**64,), OverflowError, "`factor` is 18446744073709551616"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    a = np.ones(1, np.int64)
    scale(a, 3, global_size=1)
    with pytest.raises(error, match=message):
        scale(a, *arguments, global_size=1)
    scale(a, 3, global_size=1)
    assert a[0] == 9


def test_an_argument_that_holds_itself_is_refused():
    holder = Holder()
    holder.table = holder
    with pytest.raises(TypeError, match="nested more than 32 deep"):
        scale(np.ones(1), holder, global_size=1)


def test_access_is_enforced(device):
    x = np.ones(2, np.float32)
    with pytest.raises(ValueError, match='writes `z`, which has access="r"'):
        number(cl.Buffer.from_host(x, access="r"), global_size=2)
    with pytest.raises(ValueError, match='reads `a`, which has access="w"'):
        scale(cl.Buffer(2, np.float32, access="w"), 2, global_size=2)
    with pytest.raises(ValueError, match="writes `z`, which is read-only"):
        number(np.broadcast_to(x, 2), global_size=2)


def test_a_launch_runs_where_its_arrays_are():
    with cl.use_device("baseline"):
        there = xp.ones(2, dtype=np.float32)
    here = xp.ones(2, dtype=np.float32)
    assert number(there, global_size=2).queue.device is cl.device("baseline")
    with pytest.raises(ValueError, match=r"`a` is on .* but `b` is on .*baseline"):
        add(here, there, here, global_size=2)
    with pytest.raises(ValueError, match=r"compiled for .* but its arguments are on .*baseline"):
        number.compile(here)(there, global_size=2)


def test_bad_options(monkeypatch):
    with pytest.raises(ValueError, match="float32 or float64"):
        clc.kernel(default_float=int)
    with pytest.raises(ValueError, match="'cuda'"):
        clc.kernel(target="cuda")
    with pytest.raises(TypeError, match="takes a function"):
        clc.kernel("source")
    monkeypatch.setenv("CL_COMPILER_TARGET", "spirv")
    with cl.use_device("baseline"), pytest.raises(clc.CompileError, match="does not take SPIR-V"):
        number(np.zeros(1, int), global_size=1)


def test_eight_threads_make_the_first_call_together(device):
    kernel, start = clc.kernel(scale), threading.Barrier(8)

    def work(factor):
        with cl.use_device(device):
            a = xp.ones(1000, dtype=np.int32)
            start.wait()
            kernel(a, factor, global_size=1000)
            return set(a.get().tolist())

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{factor} for factor in range(8)]
    assert kernel._variants.count == 1


def test_kernels_pickle_by_name():
    assert pickle.loads(pickle.dumps(add)) is add
    assert copy.deepcopy(add) is add


def test_ids_are_right_past_32_bits(target):
    @clc.kernel
    def last_ids(out):
        i = clc.global_id()
        if i >= 2**32:
            out[i - 2**32] = i

    out = np.zeros(3, np.int64)
    last_ids(out, global_size=2**32 + 3)
    assert out.tolist() == [2**32, 2**32 + 1, 2**32 + 2]


@pytest.mark.slow
def test_indices_are_right_past_32_bits(target, device):
    size = 2**32 + 8
    if device.max_allocation_size < size:
        pytest.skip("the device cannot hold 4 GiB in one array")

    @clc.kernel
    def mark(a, m):
        i = clc.global_id()
        a[i] = (i >> 32) + 1
        if i == 0:
            assert m.shape[1] > 2**31

    a = xp.zeros(size, dtype=np.uint8)
    m = a.reshape(2, -1)
    mark(a, m, global_size=size)
    number(m[1, -2:], global_size=2)
    assert a[:2].get().tolist() == [1, 1]
    assert a[-10:].get().tolist() == [1, 1, 2, 2, 2, 2, 2, 2, 1, 2]
    with pytest.raises(IndexError, match=f"index {size} is out of bounds"):
        number(a, global_size=size + 1).wait()


def test_a_kernel_keeps_no_argument_alive_even_until_the_next_collection(device):
    @dataclasses.dataclass
    class Pair:
        values: np.ndarray

    @clc.kernel
    def fill(a, pair):
        def source():
            return pair.values[0]

        a[0] = source()

    a, pair = np.zeros(1, np.float32), Pair(np.ones(1, np.float32))
    references = weakref.ref(a), weakref.ref(pair.values)
    gc.disable()
    try:
        fill(a, pair, global_size=1)
        del a, pair
        assert [each() for each in references] == [None, None]
    finally:
        gc.enable()
