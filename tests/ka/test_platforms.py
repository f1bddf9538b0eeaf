"""Which device a back end works on, with several platforms and devices in one process."""

import asyncio
import threading

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from cl_ka_ext import ka, ki


def add(a, s):
    a[ki.global_id(0)] += s


@ka.kernel
def scale(a, s):
    a[ka.global_indices()] *= s


@pytest.fixture
def pair(require):
    """The current device, and the default device of another platform."""
    platforms = [platform for platform in cl.platforms() if platform.devices]
    require(len(platforms) > 1, "a second OpenCL platform")
    with cl.use_device(platforms[0].devices[0]) as current:
        yield current, platforms[1].devices[0]


@pytest.fixture
def variants():
    """The current device, and another of the same platform."""
    weak = cl.device("baseline")
    with cl.use_device(weak.platform.devices[0]) as current:
        yield current, weak


WORK = {
    "allocate": lambda backend, a: backend.allocate(1, np.int32),
    "copyto": lambda backend, a: backend.copyto(a, np.ones(1, np.int32)),
    "compile": lambda backend, a: backend.compile(add, a, 1),
    "launch": lambda backend, a: backend.launch(add, a, 1),
    "synchronize": lambda backend, a: backend.synchronize(),
    "record_event": lambda backend, a: backend.record_event(),
}


@pytest.mark.parametrize("work", WORK)
def test_work_activates_the_platform(pair, work):
    current, other = pair
    backend, a = ki.backend("opencl", platform=other.platform.name), xp.zeros(1, np.int32, device=other)
    assert cl.device() is current
    WORK[work](backend, a)
    assert cl.device() is other
    ki.backend("opencl", platform=current.platform).synchronize()
    assert cl.device() is current


def test_queries_answer_for_the_platform_without_switching(pair):
    current, other = pair
    backend, a = ki.backend("opencl", platform=other.platform), xp.zeros(1, np.int32, device=other)
    assert backend.functional
    assert backend.device() is ki.device(a) is backend.device(a) is other
    assert backend.platform is ki.get_backend(a).platform is other.platform
    assert ki.get_backend(a[:1]) == backend != ki.backend("opencl")
    assert backend.device_count == len(other.platform.devices)
    assert backend.max_work_group_size == other.max_work_group_size
    assert backend.max_work_group_dims(3) == other.max_work_item_sizes[::-1]
    assert backend.multiprocessor_count == other.compute_units
    assert backend.supports_float64 == ("fp64" in other.features)
    assert backend.sub_group_size == other.sub_group_size
    assert cl.device() is current


def test_activation_stays_within_its_thread_or_task(pair):
    current, other = pair
    backend, seen = ki.backend("opencl", platform=other.platform), []

    def work():
        backend.zeros(1, np.int32)
        seen.append(cl.device())

    async def task():
        work()

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    asyncio.run(task())
    assert seen == [other, other]
    assert cl.device() is current


def test_a_kernel_keeps_its_back_end_and_refuses_arrays_of_another_platform(pair):
    current, other = pair
    here, there = xp.zeros(1, np.int32), xp.zeros(1, np.int32, device=other)
    backend = ki.get_backend(there)
    with cl.use_device(current):
        kernel = backend.compile(add, there, 1)
    assert (kernel.backend, kernel.device, cl.device()) == (backend, other, current)
    kernel(there, 1)
    assert cl.device() is other
    launches = [
        lambda: kernel(here, 1),
        lambda: backend.launch(lambda a: add(a, 1), here),
        lambda: scale(ka.get_backend(there))(here, 1, ndrange=1),
    ]
    for launch in launches:
        with pytest.raises(ValueError) as caught:
            launch()
        assert current.name in str(caught.value)
        assert other.name in str(caught.value)
    assert (here.item(), there.item()) == (0, 1)


def test_a_kernel_refuses_another_current_device_of_its_platform(variants):
    current, weak = variants
    backend = ki.backend("opencl")
    a = backend.zeros(1, np.int32)
    kernel = backend.compile(add, a, 1)
    limit = kernel.max_work_group_size
    with cl.use_device(weak):
        assert backend.max_work_group_size == 256 < kernel.max_work_group_size == limit
        with pytest.raises(ValueError) as caught:
            kernel(a, 1)
    assert f"compiled for {current}, and cannot be launched on {weak}" in str(caught.value)
    assert a.item() == 0


@pytest.mark.parametrize("interface", [ka, ki])
def test_the_back_end_of_an_array_works_beside_it(variants, interface):
    _, weak = variants
    backend = interface.get_backend(xp.zeros(1, np.int32, device=weak))
    assert (
        backend
        == interface.backend("opencl", device=weak)
        == interface.backend("opencl", platform="baseline")
    )
    assert not backend.supports_float64
    assert backend.zeros(1, np.int32).device is weak
    with pytest.raises(TypeError, match=r"`value\[1\]` cannot be moved.*float64"):
        backend.adapt((1, np.zeros(1)))


def test_ka_follows_the_current_device_and_never_switches_it(variants):
    current, weak = variants
    following, tied = ka.backend("opencl"), ka.backend("opencl", device=weak)
    a = tied.ones(3, np.int32)
    scale(tied)(a, 2, ndrange=3)
    assert cl.device() is following.device() is current
    with cl.use_device(weak):
        scale(following)(a, 3, ndrange=3)
    assert a.tolist() == [6, 6, 6]


def test_copies_and_events_cross_devices(variants):
    first, second = (ki.backend("opencl", device=each) for each in variants)
    source, target = first.zeros(4, np.int32), second.zeros((2, 2), np.int32)
    gate = cl.UserEvent(first.device())
    first.wait_event(gate)
    first.launch(add, source, 5, workgroup_size=4)
    second.wait_event(first.record_event())
    later = second.record_event()
    assert not later.done
    gate.complete()
    later.wait()
    assert second.copyto(target, source).tolist() == [[5, 5], [5, 5]]
    assert first.copyto(second.zeros(4, np.int32), source).tolist() == [5] * 4
    assert second.adapt(source).device is second.device()
    assert ki.backend("cpu").adapt(source).tolist() == [5] * 4


def test_the_cpu_back_end_leaves_the_current_device_and_copies_nothing(variants):
    current, weak = variants
    with cl.use_device(weak):
        a = np.ones(4, np.int32)
        backend = ki.get_backend(a)
        assert backend.adapt(a) is a
        with cl.profile() as profile:
            backend.launch(add, a[::2], 1, workgroup_size=2)
        assert a.tolist() == [2, 1, 2, 1]
        assert [record.name for record in profile.records] == ["add"]
        assert (cl.device(), backend.device()) == (weak, current)
    with pytest.raises(cl.NoDeviceError, match="not a CPU"):
        ki.backend("cpu", device=weak)


def test_an_unknown_platform_is_refused():
    with pytest.raises(cl.NoDeviceError, match="no such driver"):
        ki.backend("opencl", platform="no such driver")
