"""Queues, events, threads and asyncio."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl
import pytest
from numpy.testing import assert_array_equal

import cl_core as cl


def zeros(size=4):
    return cl.Buffer.from_host(np.zeros(size, np.int32))


def test_each_thread_has_its_own_queue_and_a_block_can_choose_another(device):
    mine, extra = cl.queue(), cl.Queue()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(cl.queue, device).result() is not mine
    with extra:
        assert cl.queue() is extra
        with mine:
            assert cl.queue() is mine
        assert zeros().fill(1).queue is extra
    assert cl.queue() is mine


def test_each_task_has_its_own_device(hardware):
    async def stay_on(selector):
        with cl.use_device(selector) as chosen:
            await asyncio.sleep(0)
            return cl.Buffer(1, "f4").device is chosen

    async def both():
        return await asyncio.gather(stay_on("baseline"), stay_on(hardware))

    assert asyncio.run(both()) == [True, True]


def test_use_from_another_queue_comes_after_the_last_use(kernels):
    a, gate = zeros(), cl.UserEvent()
    with cl.Queue():
        kernels("store")(a, 10, global_size=4, wait_for=gate)
    with cl.Queue():
        later = kernels("increase")(a, 1, global_size=4)
    time.sleep(0.02)
    assert not later.done
    gate.complete()
    assert_array_equal(a.to_host(), 11)
    assert later.done


def test_a_marker_covers_earlier_work_when_its_own_events_are_done(kernels):
    a, gate, opened = zeros(), cl.UserEvent(), cl.UserEvent()
    opened.complete()
    kernels("store")(a, 10, global_size=4, wait_for=gate)
    marker = cl.queue().marker(opened)
    time.sleep(0.02)
    was_done = marker.done
    gate.complete()
    assert not was_done
    assert_array_equal(a.to_host(), 10)
    assert marker.done


def test_the_host_never_waits_for_a_barrier_which_would_idle_a_core(device):
    with cl.Queue() as queue:
        assert zeros().raw.context == queue.raw.context
        tails = [queue._stream.last, queue._tail().raw, queue.marker().raw]
    # NVIDIA gives a marker with a wait list a type of its own.
    assert pyopencl.command_type.BARRIER not in [tail.command_type for tail in tails]


def test_a_marker_holds_back_its_queue_even_for_an_event_of_another_device(device, kernels):
    a, gate = zeros(), cl.UserEvent(device.restricted(name="another"))
    marker = cl.queue().marker([gate])
    launch = kernels("store")(a, 1, global_size=4)
    time.sleep(0.02)
    assert not marker.done
    assert not launch.done
    gate.complete()
    cl.queue().synchronize()
    assert launch.done


def test_a_user_event_that_is_dropped_does_not_block_its_queue(kernels):
    a = zeros()
    kernels("store")(a, 1, global_size=4, wait_for=cl.UserEvent())
    assert_array_equal(a.to_host(), 1)


def test_synchronize_covers_every_queue_that_the_thread_used(kernels):
    a, gate, extra = zeros(), cl.UserEvent(), cl.Queue()
    with extra:
        event = kernels("store")(a, 1, global_size=4, wait_for=gate)
    # The wait ends only if it lets this other thread run.
    threading.Timer(0.02, gate.complete).start()
    cl.synchronize()
    assert event.done


def test_synchronize_covers_a_queue_that_was_dropped(kernels):
    a, gate = zeros(), cl.UserEvent()
    with cl.Queue():
        raw = kernels("store")(a, 1, global_size=4, wait_for=gate).raw
    del a
    cl.Queue()
    threading.Timer(0.02, gate.complete).start()
    cl.synchronize()
    assert raw.command_execution_status == 0


def test_other_tasks_run_during_an_async_wait(kernels):
    async def main():
        a = zeros()
        for wait in (
            lambda _: cl.synchronize_async(),
            cl.Event.wait_async,
            lambda e: e.queue.synchronize_async(),
        ):
            gate = cl.UserEvent()
            event = kernels("increase")(a, 1, global_size=4, wait_for=gate)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(wait(event), 0.01)
            asyncio.get_running_loop().call_later(0.01, gate.complete)
            await wait(event)
            assert event.done
        return a.to_host()

    assert_array_equal(asyncio.run(main()), 3)


def test_callbacks_run_in_order_after_their_commands_and_survive_one_that_raises(kernels, monkeypatch):
    a, gate, seen, finished = zeros(), cl.UserEvent(), [], threading.Event()
    monkeypatch.setattr(threading, "excepthook", lambda failure: seen.append(failure.exc_type))
    event = kernels("store")(a, 7, global_size=4, wait_for=gate)
    event.add_callback(lambda done: seen.append((done is event, a.to_host()[0])))
    event.add_callback(lambda _: 1 / 0)
    cl.queue().marker().add_callback(lambda _: finished.set())
    assert not finished.wait(0.02)
    gate.complete()
    assert finished.wait(30)
    assert seen == [(True, 7), ZeroDivisionError]


def test_events_give_the_time_on_the_device(kernels):
    a, start = cl.Buffer(1, np.uint32), time.perf_counter()
    with cl.Queue(timing=True):
        first, second = (kernels("spin")(a, 100_000, global_size=1) for _ in range(2))
    assert first.start_ns < first.end_ns <= second.start_ns
    assert 1e-5 < second.duration < time.perf_counter() - start
    with cl.Queue(), pytest.raises(cl.DeviceError, match="timing=True"):
        _ = a.fill(0).duration


def test_a_queue_keeps_its_order_across_the_ends_of_a_profile(kernels):
    a, first, second = zeros(), cl.UserEvent(), cl.UserEvent()
    with cl.Queue() as queue:
        kernels("store")(a, 1, global_size=4, wait_for=first)
        with cl.profile():
            inside = kernels("increase")(a, 10, global_size=4)
            queue.marker(second)
        after = kernels("increase")(a, 100, global_size=4)
        for gate, held in ((first, inside), (second, after)):
            time.sleep(0.02)
            assert not held.done
            gate.complete()
        assert_array_equal(a.to_host(), 111)
        assert inside.duration > 0
        raw = queue.raw
        with cl.profile():
            assert a.fill(0).duration > 0
        assert queue.raw is raw


def test_eight_threads_make_the_first_call_of_one_kernel_together(device):
    source = "kernel void increase(global int *a, int by) { a[get_global_id(0)] += by; }"
    program, shared, together = cl.Program(source), zeros(), threading.Barrier(8)

    def work(number):
        with cl.use_device(device):
            own = zeros()
            together.wait()
            for _ in range(50):
                program.kernel("increase")(own, number, global_size=4)
                program.kernel("increase")(shared, 1, global_size=4)
            return own.to_host()[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [50 * number for number in range(8)]
    assert_array_equal(shared.to_host(), 400)


def test_a_profile_lists_the_kernels_and_copies_of_its_block(kernels, tmp_path):
    kernels("store")(zeros(), 0, global_size=4)
    with cl.profile() as profile:
        a = zeros(1000)
        events = [kernels("increase")(a, 1, global_size=1000) for _ in range(3)]
        with cl.Queue():
            assert_array_equal(a.copy().to_host(), 3)
    a.fill(0)

    records = profile.records
    names = ["host to device", *["increase"] * 3, "device to device", "device to host"]
    assert [each.name for each in records] == names
    assert [each.duration for each in records[1:4]] == [event.duration for event in events]
    assert [(each.nbytes, each.queue) for each in records if each.kind == "copy"] == [
        (4000, 0),
        (4000, 1),
        (4000, 1),
    ]
    assert ["increase", "kernel", "3"] in [line.split()[:3] for line in str(profile).splitlines()]
    profile.save_trace(tmp_path / "trace.json")
    traced = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [each for each in traced if each["ph"] == "X" and each["pid"] == 0]
    assert [(each["name"], each["dur"]) for each in spans] == [(r.name, r.duration * 1e6) for r in records]


@pytest.mark.parametrize("failing", ["flush", "get_info"])
def test_a_driver_that_fails_a_wait_itself_gives_a_device_error(failing, monkeypatch):
    class StrayAccess(pyopencl.Error):
        code = -9999

    def fail(*arguments):
        raise StrayAccess

    event = zeros().fill(1)
    with monkeypatch.context() as patch, pytest.raises(cl.DeviceError, match="outside its memory; restart"):
        patch.setattr(type(event.raw if failing == "get_info" else event.queue.raw), failing, fail)
        event.wait()
