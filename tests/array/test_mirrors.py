"""On a device with memory of its own, NumPy works on a mirror once small commands have paid for it."""

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from array_checks import agree, commands, same
from cl_array._base import exact, tuning

pytestmark = [pytest.mark.mirrored, pytest.mark.usefixtures("mirroring")]

SIDE = 96
assert SIDE * SIDE > tuning.MIRRORED_UP_TO


@pytest.fixture
def mirroring(device, direct):
    if "shared_memory" in device.features or not exact.matches_numpy(device):
        pytest.skip("this device has no mirrors")
    with cl.Queue(device):  # The host never waits for a queue that an earlier test has shared with pyopencl.
        yield


@clc.kernel
def store(a, at, value):
    a[at] = value


def on_the_host():
    """An array that was too large to start on the host, which has since written it; and its values."""
    a, expected = xp.zeros(SIDE * SIDE), np.zeros(SIDE * SIDE)
    for k in range(100):
        a[k] = expected[k] = k
    with commands() as names:
        a[-1] = expected[-1] = 5
    assert not names
    return a, expected


def test_a_loop_over_elements_and_short_slices_soon_launches_nothing():
    def program(np, a, b):
        with commands() as names:
            for i in range(1, SIDE):
                for j in range(1, 20):
                    a[i, j] = (a[i - 1, j] + a[i, :j] @ b[:j, 0]) % 7
        assert len(names) < 100
        return a * 2

    agree(program, np.ones((SIDE, SIDE)), np.ones((SIDE, SIDE)))


def test_a_few_small_steps_between_large_ones_stay_on_the_device():
    def program(np, a, b):
        with commands() as names:
            for _ in range(30):
                b[1:-1] = a[2:] + a[:-2]
                b[0], b[-1, 0] = b[1], 0
                a, b = b, a
        assert not {"device to host", "host to device"} & set(names)

    agree(program, np.ones((SIDE, SIDE)), np.ones((SIDE, SIDE)))


def test_a_large_array_that_kernels_keep_needing_is_copied_ever_more_rarely():
    a = xp.zeros((400, 400))
    with commands() as names:
        for k in range(600):
            a[0, :4] = xp.exp(a[1, :4])
            a[1, 0] = k % 2
    assert 0 < names.count("host to device") < 8
    same(a[0, :2], np.array([1.0, 1.0]), rtol=1e-15)


def through_another_queue(a):
    with cl.Queue(a.device):
        return (a + 0).get()


def through_a_kernel(a):
    store(a, 200, 0.0, global_size=1)
    return a.get()


@pytest.mark.parametrize(
    "read",
    [
        lambda a: (a * 1).get(),
        lambda a: a.copy().get(),
        lambda a: a.to_pyopencl().get(),
        lambda a: a.to_device("cpu").get(),
        lambda a: cl.extend.read(a.__cl_view__()),
        lambda a: xp.sort(a)[xp.argsort(xp.argsort(a))].get(),
        through_another_queue,
        through_a_kernel,
    ],
)
def test_every_use_on_the_device_sees_what_the_host_wrote(read):
    a, expected = on_the_host()
    assert np.array_equal(read(a), expected)


def test_the_host_sees_later_writes_of_kernels_and_other_libraries():
    a, expected = on_the_host()
    view = a[1:4]
    store(a, 2, 9.0, global_size=1)
    assert [view.tolist() for _ in range(200)][-1] == [1, 9, 3]
    a.to_pyopencl().set(expected + 1)
    assert [float(view[1]) for _ in range(200)][-1] == 3


def test_a_pending_result_keeps_the_values_from_before_the_hosts_write():
    a, expected = on_the_host()
    before = a * 2
    a[3] = -1
    same(before, expected * 2)
    assert float(a[3]) == -1


def test_a_failure_is_not_lost_to_a_mirror():
    a = xp.zeros(4)
    store(a, 9, 7.0, global_size=1)
    for _ in range(100):
        a[1] += 1
    with pytest.raises(IndexError):
        a.get()


def test_a_long_run_of_small_work_behind_a_user_event_does_not_wait():
    a, gate = xp.zeros(4), cl.UserEvent()
    store(a, 0, 7.0, global_size=1, wait_for=gate)
    try:
        for _ in range(100):
            a[1] += a[0]
        power = xp.exp2(a[0])
    finally:
        gate.complete()
    assert (a.tolist(), float(power)) == ([7, 700, 0, 0], 128)
