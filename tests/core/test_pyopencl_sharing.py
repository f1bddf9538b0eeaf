"""Other OpenCL libraries use our queues and memory, and we use theirs, in order and with no copy."""

import threading

import numpy as np
import pyopencl
import pyopencl.array
import pytest
from numpy.testing import assert_array_equal

import cl_core as cl


def test_pyopencl_works_on_our_memory_between_our_kernels(kernels):
    a = cl.Buffer.from_host(np.zeros(4, np.int32))
    with cl.Queue():
        kernels("increase")(a, 1, global_size=4)
    pyopencl.enqueue_fill_buffer(cl.queue().raw, a.raw, np.int32(10), 0, 8)
    kernels("increase")(a, 1, global_size=4)
    assert a.raw.size == 16
    assert_array_equal(a.to_host(), [11, 11, 2, 2])


def test_short_lived_parts_of_a_buffer_do_not_crash_work_on_the_whole(run):
    printed = run("""
        import pyopencl, pyopencl.array
        increase, queue = cl.Program(SOURCE).kernel("increase"), cl.queue().raw
        step, wrong = cl.device().raw.mem_base_addr_align // 32, 0
        for _ in range(150):
            start = np.zeros(9 * step, np.int32)
            ours, theirs = cl.Buffer.from_host(start), pyopencl.array.to_device(queue, start)
            for i in range(step, 9 * step, step):
                pyopencl.enqueue_fill_buffer(queue, ours[i : i + 1].raw, np.int32(10), 0, 4)
                increase(ours, 1, global_size=start.size)
                increase(theirs[i:], 1, global_size=1)
                increase(theirs, 1, global_size=start.size)
            wrong += ours.to_host()[::step].tolist() != [8, *range(18, 10, -1)]
            wrong += theirs.get()[::step].tolist() != [8] + 8 * [9]
        print(wrong)
    """)
    assert printed == "0"


def test_a_part_that_nothing_uses_lets_go_of_the_whole(hardware):
    if not hardware._quirks.races_on_sub_buffers:
        pytest.skip("only PoCL's sub-buffers are held")
    whole = pyopencl.Buffer(hardware.context, pyopencl.mem_flags.READ_WRITE, 4096)
    wrapped = cl.Buffer.from_pyopencl(whole, 1024, np.int32)
    before, part = whole.reference_count, wrapped[:4].raw
    cl.synchronize()
    assert whole.reference_count == before + 1
    del part
    assert whole.reference_count == before + 1
    cl.synchronize()
    assert whole.reference_count == before


def test_a_download_waits_for_outside_work_on_our_queue(device):
    a, gate = cl.Buffer.from_host(np.zeros(4, np.int32)), cl.UserEvent()
    pyopencl.enqueue_fill_buffer(cl.queue().raw, a.raw, np.int32(10), 0, 16, [gate.raw])
    threading.Timer(0.02, gate.complete).start()
    assert_array_equal(a.to_host(), 10)


def test_a_pyopencl_array_on_another_queue_is_an_argument(device, kernels):
    theirs, gate = pyopencl.CommandQueue(device.context), cl.UserEvent()
    array = pyopencl.array.to_device(theirs, np.arange(4, dtype=np.int32))
    kernels("increase")(array, 10, global_size=4, wait_for=gate)
    threading.Timer(0.02, gate.complete).start()
    assert_array_equal(array.get(), [10, 11, 12, 13])
    with pytest.raises(ValueError, match="contiguous"):
        kernels("increase")(array[::2], 1, global_size=2)


def test_a_queue_and_buffer_of_another_context_are_wrapped(hardware):
    context = pyopencl.Context([hardware.raw])
    theirs = pyopencl.CommandQueue(context)
    raw = pyopencl.Buffer(context, pyopencl.mem_flags.COPY_HOST_PTR, hostbuf=np.arange(4, dtype=np.int32))
    with cl.Queue.from_pyopencl(theirs) as queue:
        assert queue is cl.Queue.from_pyopencl(theirs)
        assert cl.device().context == context
        twice = cl.Program("kernel void twice(global int *a) { a[get_global_id(0)] *= 2; }").kernel("twice")
        twice(cl.Buffer.from_pyopencl(raw, 2, np.int32, offset=8, queue=queue), global_size=2)
        with pytest.raises(TypeError, match="from_pyopencl"):
            twice(raw, global_size=2)
    result = np.empty(4, np.int32)
    pyopencl.enqueue_copy(theirs, result, raw)
    assert_array_equal(result, [0, 1, 4, 6])
    with pytest.raises(ValueError, match="do not fit"):
        cl.Buffer.from_pyopencl(raw, 5, np.int32)
    with pytest.raises(ValueError, match="different contexts"):
        cl.Buffer.from_pyopencl(raw, 4, np.int32, queue=cl.queue())


def test_an_out_of_order_queue_is_refused(hardware):
    unordered = pyopencl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(ValueError, match="out-of-order"):
        cl.Queue.from_pyopencl(pyopencl.CommandQueue(hardware.context, properties=unordered))


def test_a_queue_on_a_sub_device_can_be_wrapped(hardware):
    if hardware.raw.partition_max_sub_devices < 2:
        pytest.skip("the device cannot be partitioned")
    part = hardware.raw.create_sub_devices([pyopencl.device_partition_property.EQUALLY, 1])[0]
    context = pyopencl.Context([part])
    with cl.Queue.from_pyopencl(pyopencl.CommandQueue(context)):
        assert cl.Buffer.from_host([1, 2]).copy().to_host().tolist() == [1, 2]
