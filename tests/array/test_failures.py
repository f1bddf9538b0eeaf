"""A kernel's failure reaches a read that depends on it, or a synchronize, and no other read."""

import asyncio
import concurrent.futures
import gc

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl

pytestmark = pytest.mark.usefixtures("either_path")


@clc.kernel
def look_up(table, at, out):
    out[clc.global_id()] = table[at[0]]


@clc.kernel
def double(a):
    if a[clc.global_id()] < 0:
        raise ValueError("negative")
    a[clc.global_id()] *= 2


def looked_up(at, out=None):
    out = xp.zeros(4, np.int32) if out is None else out
    look_up(xp.asarray([5, 6], np.int32), xp.asarray([at], np.int32), out, global_size=4)
    return out


def on_another_queue(a):
    with cl.Queue():
        return a.copy()


def assigned(a):
    b = xp.zeros(8, np.int32)
    b[2:6] = a
    return b


def after_a_good_launch(a):
    return looked_up(0, a)


@pytest.mark.parametrize(
    "derive",
    [
        lambda a: a,
        lambda a: a[::2],
        lambda a: a[1],
        lambda a: a + 1,
        lambda a: (a + looked_up(0)).sum(),
        lambda a: a.to_device(a.device.restricted(name="another")),
        lambda a: xp.searchsorted(looked_up(0), 1, sorter=a),
        xp.sort,
        on_another_queue,
        assigned,
        after_a_good_launch,
    ],
)
def test_a_failure_passes_unrelated_reads_and_reaches_a_dependent_one_once(device, derive):
    earlier, bad, later = looked_up(0), looked_up(9), looked_up(1)
    assert (earlier + later).tolist() == [11] * 4
    host = np.ones(4, np.int32)
    double(host, global_size=4)
    double(later, global_size=4).wait()
    cl.Buffer(1, np.int32).copy_from([1]).wait()
    assert (host.tolist(), later.tolist()) == ([2] * 4, [12] * 4)
    with pytest.raises(IndexError, match="index 9"):
        derive(bad).get()
    bad.get()


def test_each_read_gets_its_own_failure(device):
    first, second = looked_up(7), looked_up(8)
    for array, text in ((second, "index 8"), (first, "index 7")):
        with pytest.raises(IndexError, match=text) as caught:
            array.get()
        assert not hasattr(caught.value, "__notes__")


@pytest.mark.parametrize(
    "wait", [cl.synchronize, lambda: cl.queue().synchronize(), lambda: cl.queue().marker().wait()]
)
def test_a_failure_whose_output_was_dropped_reaches_a_synchronize(device, wait):
    looked_up(9)
    assert looked_up(0).tolist() == [5] * 4
    with pytest.raises(IndexError, match="index 9"):
        wait()


def test_a_launch_depends_on_the_events_that_it_waits_for(device):
    failed, a = double(xp.asarray([-1], np.int32), global_size=1), xp.ones(1, np.int32)
    with cl.Queue():
        double(a, global_size=1, wait_for=failed)
    with pytest.raises(ValueError, match="negative"):
        a.get()


def test_tasks_and_threads_get_their_own_failures(device):
    async def task(at):
        out = looked_up(at)
        await asyncio.sleep(0.001 * at)
        return out.tolist()

    async def both():
        return await asyncio.gather(task(9), task(0), return_exceptions=True)

    failure, values = asyncio.run(both())
    assert isinstance(failure, IndexError) and values == [5] * 4
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        bad, good = looked_up(9), looked_up(0)
        assert pool.submit(good.tolist).result() == [5] * 4
        assert isinstance(pool.submit(bad.tolist).exception(), IndexError)


def test_the_simulator_does_not_swallow_the_failure_of_an_earlier_kernel(device):
    a = xp.asarray([1, -1], np.int32)
    double(a, global_size=2)
    with pytest.raises(ValueError, match="negative"), clc.simulate():
        double(a[:1], global_size=1)


def test_a_kernel_that_writes_memory_shared_with_numpy_raises_at_its_launch(device):
    if "shared_memory" not in device.features:
        pytest.skip("the device does not share memory with the host")
    with pytest.raises(ValueError, match="negative"):
        double(xp.asarray(np.int32([1, -1]), copy=False), global_size=2)


def test_a_long_loop_that_never_reads_keeps_its_failure_and_little_else(device):
    bad, a = looked_up(9), xp.zeros(4, np.int32)
    for step in range(4000):
        event = double(a, global_size=4)
        while step % 100 == 0 and not event.done:
            pass
    assert sum(type(each).__name__ == "Cause" for each in gc.get_objects()) < 1500
    assert a.tolist() == [0] * 4
    with pytest.raises(IndexError, match="index 9"):
        bad.get()
