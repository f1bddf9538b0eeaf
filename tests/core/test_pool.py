"""The pool reuses memory, and never while a queue or outside code needs it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cl_core as cl


@pytest.fixture
def small(device, request):
    """A device with 1 MiB and an unused pool."""
    with cl.use_device(device.restricted(name=request.node.name, global_memory_size=1 << 20)) as chosen:
        yield chosen


def test_statistics_follow_use_and_reuse(small):
    first = cl.Buffer(4096, np.uint8)
    assert small.pool_statistics() == cl.PoolStatistics(4096, 1, 0, 0, 4096, 0, 1)
    del first
    assert small.pool_statistics() == cl.PoolStatistics(0, 0, 4096, 1, 4096, 0, 1)
    cl.Buffer(4000, np.uint8)
    small.trim_pool()
    assert small.pool_statistics() == cl.PoolStatistics(0, 0, 0, 0, 4096, 1, 1)


def test_garbage_is_freed_before_memory_is_refused(small):
    cycle = [cl.Buffer(700_000, np.uint8)]
    cycle.append(cycle)
    with pytest.raises(MemoryError, match=r"700,000 bytes .* are in use"):
        cl.Buffer(700_000, np.uint8)
    del cycle
    again = cl.Buffer(700_000, np.uint8)
    again.fill(3)
    assert (again.to_host() == 3).all()


def test_a_block_is_not_overwritten_while_another_queue_still_reads_it(small):
    gate, first, second = cl.UserEvent(), cl.Queue(), cl.Queue()
    with first:
        source, kept = cl.Buffer.from_host(np.arange(1000)), cl.Buffer(1000, np.int64)
        kept.copy_from(source, wait_for=gate)
    del source
    with second:
        reused = cl.Buffer.from_host(np.full(1000, -1))
    assert small.pool_statistics().hits == 1
    gate.complete()
    assert_array_equal(kept.to_host(), np.arange(1000))
    assert_array_equal(reused.to_host(), -1)


def test_memory_given_to_outside_code_is_not_reused(small):
    buffer = cl.Buffer.from_host([1, 2, 3], np.int32)
    raw = buffer.raw
    del buffer
    cl.Buffer(3, np.int32).fill(0).wait()
    assert_array_equal(cl.Buffer.from_pyopencl(raw, 3, np.int32).to_host(), [1, 2, 3])


def test_a_mapped_array_keeps_its_values_after_its_buffer_is_freed(small):
    buffer = cl.Buffer.from_host([1, 2, 3])
    with buffer.map("r") as array:
        pass
    buffer.free()
    cl.Buffer(3, np.int64).fill(0).wait()
    assert_array_equal(array, [1, 2, 3])


def test_a_loop_of_launches_and_allocations_reaches_a_steady_state(device, kernels):
    def loop():
        for size in range(1, 2000, 7):
            kernels("store")(cl.Buffer(size, np.int32), size, global_size=size)
        cl.synchronize()
        return device.pool_statistics()

    first, second = loop(), loop()
    assert (second.misses, second.held_bytes) == (first.misses, first.held_bytes)
