"""Repeated calls reuse memory and replay launches, and Ctrl-C stops a loop that never ends."""

import _thread
import threading
from dataclasses import replace

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from cl_array._jit.host import regions, replaying
from cl_core import extend
from jit_checks import assert_same


@pytest.fixture
def replays(device, monkeypatch):
    """The outcomes of the attempts to replay."""
    if device.type != "cpu" or not extend.Recording.suits(device, []):
        pytest.skip("only a CPU replays")
    outcomes, replay = [], extend.Recording.replay

    def noting(*arguments):
        outcomes.append(None)
        outcomes[-1] = replay(*arguments)
        return outcomes[-1]

    monkeypatch.setattr(extend.Recording, "replay", noting)
    monkeypatch.setattr(replaying, "_LONGEST_SECONDS", 60)
    monkeypatch.setattr(replaying.runtime, "BRIEF_SECONDS", 60)
    monkeypatch.setattr(replaying, "_MOST_REPLAYS", 99)
    with cl.Queue():  # Another test may have shared the default one with pyopencl.
        yield outcomes


def gather(a, places, scale):
    out, total = np.empty((len(places), 2), a.dtype), 0
    for k in range(len(places)):
        out[k] = a[places[k]] * scale
        a[k] += 1
        if out[k, 0] > 0:
            total += out[k, 0]
    return out, out[1:, 0], a[1:], total


def inputs(seed, start=0):
    rng = np.random.default_rng(seed)
    memory = np.zeros(4 * 9 + start, np.uint8)[start:].view(np.float32)
    memory[:] = rng.integers(1, 9, 9) * (-1) ** seed
    return memory, rng.integers(0, 9, 5)


def test_replays_give_each_call_its_own_results(replays):
    jitted, calls = xp.jit(gather, strict=True), []
    for seed, (start, scale) in enumerate([(0, 2.0)] * 4 + [(4, 2.0), (1, 2.0), (0, 3.0), (0, 2.0)]):
        given, plain = inputs(seed, start), inputs(seed)
        calls.append((given, jitted(*given, scale), plain, gather(*plain, scale)))
    for given, found, plain, expected in calls:
        assert_same((given, found), (plain, expected))
        assert np.shares_memory(found[0], found[1]) and np.shares_memory(found[2], given[0])
    assert replays == [True, True, True, False, True]


def test_a_replay_raises_pythons_exception_and_later_calls_work(replays):
    jitted = xp.jit(gather, strict=True)
    for seed in range(3):
        jitted(*inputs(seed), 4.0)
    with pytest.raises(IndexError, match="index 11 is out of bounds"):
        jitted(inputs(0)[0], np.array([1, 2, 11, 3, 4]), 4.0)
    assert replays == [True, None]
    assert_same(jitted(*inputs(5), 4.0), gather(*inputs(5), 4.0))
    cl.synchronize()


def test_a_replay_tells_the_zeros_apart(replays):
    jitted = xp.jit(gather, strict=True)
    for scale in (0.0, 0.0, 0.0, -0.0):
        assert np.signbit(jitted(*inputs(0), scale)[0]).all() == np.signbit(scale)
    assert replays == [True]


def test_a_profile_sees_a_call_that_could_be_replayed(replays):
    jitted = xp.jit(gather, strict=True)
    for seed in range(3):
        jitted(*inputs(seed), 5.0)
    with cl.profile() as found:
        jitted(*inputs(0), 5.0)
    assert replays == [True, False] and found.records


def test_a_replay_outlives_the_plan_that_it_recorded(replays, monkeypatch):
    jitted, plan = xp.jit(gather, strict=True), regions.CompiledRegion.plan
    for seed in range(3):
        jitted(*inputs(seed), 6.0)

    def another(region, entered):
        found = plan(region, entered)
        return replace(found, program=lambda: replace(found.program(), rehearsal=lambda *arguments: ()))

    monkeypatch.setattr(regions.CompiledRegion, "plan", another)
    assert_same(jitted(*inputs(3), 6.0), gather(*inputs(3), 6.0))
    assert replays == [True, True]


def test_other_work_on_the_queue_is_not_recorded(replays, monkeypatch):
    program = cl.Program("kernel void count(global int *n) { n[0] += 1; }")
    counter, wait = cl.Buffer.from_host(np.zeros(1, np.int32)), replaying.Replay._wait
    launch = extend.Launcher(program, "count", writes=[True])

    def interrupted(*arguments):
        launch([extend.view_of(counter).allocation], (), [], (1,), None)
        monkeypatch.setattr(replaying.Replay, "_wait", wait)
        wait(*arguments)

    monkeypatch.setattr(replaying.Replay, "_wait", interrupted)
    jitted = xp.jit(gather, strict=True)
    for seed in range(4):
        jitted(*inputs(seed), 7.0)
    assert counter.to_host()[0] == 1


def settle(a):
    for k in range(len(a)):
        while a[k] > 1:
            a[k] = a[k] * 0.5


@pytest.mark.parametrize("calls", [1, 3])
def test_ctrl_c_stops_a_loop_that_never_converges(replays, calls):
    jitted = xp.jit(settle, strict=True)
    for _ in range(calls):
        jitted(np.full(5, 8, np.float32))
    timer = threading.Timer(0.05, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        jitted(np.full(5, np.inf, np.float32))
    jitted(a := np.full(5, 8, np.float32))
    assert np.array_equal(a, np.ones(5))
