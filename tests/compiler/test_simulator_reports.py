"""The simulator reports races and unwritten local memory, and nothing in correct code."""

import inspect
import operator

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl


def run(function, *arguments, size=4, group=4):
    with clc.simulate():
        clc.kernel(function)(*arguments, global_size=size, local_size=group)


def report(function, *arguments, **sizes):
    with pytest.raises(clc.RaceError) as caught:
        run(function, *arguments, **sizes)
    return str(caught.value)


def place(function, text):
    """How a report shows the line of a function that holds some text."""
    lines, first = inspect.getsourcelines(function)
    number, line = next(pair for pair in enumerate(lines, first) if text in pair[1])
    return f'  File "{__file__}", line {number}, in {function.__name__}\n    {line.strip()}\n'


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


def reverse(a, wait: clc.Const):
    tile = clc.local_array(4, a.dtype)
    tile[clc.local_id()] = a[clc.global_id()]
    if wait:
        clc.barrier()
    a[clc.global_id()] = tile[3 - clc.local_id()]


def test_a_missing_barrier_names_the_element_both_items_and_both_lines():
    assert report(reverse, numbers(8), False, size=8) == (
        "data race on `tile[2]` in local memory\n"
        f"Work-item 1 reads `tile[2]`:\n{place(reverse, '= tile[')}"
        f"Work-item 2 writes `tile[2]`:\n{place(reverse, '= a[')}"
        "Put a barrier() between the two, or use atomic functions for both."
    )
    run(reverse, a := numbers(8), True, size=8)
    assert a.tolist() == [3, 2, 1, 0, 7, 6, 5, 4]


def test_a_missing_second_barrier_in_a_loop():
    def rotate(a):
        tile, i = clc.local_array(4, a.dtype), clc.local_id()
        for _ in range(2):
            tile[i] = a[i]
            clc.barrier()
            a[i] = tile[i - 1]

    assert "data race on `tile[0]` in local memory\nWork-item 0 writes" in report(rotate, numbers(4))


def test_a_race_in_global_memory_is_found_whatever_the_values(device):
    def total(a, out):
        out[1, 0] += a[clc.global_id(0), clc.global_id(1)]

    arrays = (cl.Buffer.from_host(np.zeros((2, 2), np.int32)) for _ in range(2))
    text = report(total, *arrays, size=(2, 2), group=None)
    assert text.startswith("data race on `out[1, 0]` in global memory\nWork-item (0, 0) writes")
    assert "Work-item (0, 1) reads" in text


def test_a_barrier_does_not_order_two_groups():
    def neighbours(a, b):
        i = clc.global_id()
        a[i] = i
        clc.barrier()
        b[i] = a[i - 1]

    run(neighbours, numbers(4), numbers(4))
    assert "different work-groups" in report(neighbours, numbers(8), numbers(8), size=8)


def test_a_race_between_two_views_names_each():
    def copy(source, target):
        target[clc.global_id()] = source[clc.global_id()]

    a = numbers(8)
    run(copy, a[::2], a[1::2])
    text = report(copy, a[::-1], a[3:])
    assert "Work-item 1 writes `target[1]`" in text
    assert "Work-item 3 reads `source[3]`" in text
    text = report(copy, a.view(np.uint8)[5:], a)
    assert "Work-item 0 reads `source[0]`" in text
    assert "Work-item 1 writes `target[1]`" in text


READS = {
    "arithmetic": lambda row: (row + 1)[0],
    "a function": lambda row: np.dot(row, row),
    "a method": lambda row: row.sum(),
    "a copy": lambda row: np.array(row)[0],
    "a nested copy": lambda row: np.array([row, row])[0, 0],
    "iteration": lambda row: max(row),
    "a view of a view": lambda row: np.transpose(row).reshape(2, 1).T[0, 0],
    "a vector": lambda row: clc.load_vector(row, 0, 2)[0],
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_reads_through_numpy_are_seen(read):
    def rows(a, offset):
        i = clc.global_id()
        a[i] = read(a[i - offset])

    run(rows, numbers(4, 2), 0)
    assert "Work-item 1 reads `a[0, 0]`" in report(rows, numbers(4, 2), 1)


def test_shapes_and_views_read_nothing():
    def rows(a):
        i = clc.global_id()
        a.T[:, i] = np.zeros_like(a[0]) + np.size(a) + len(a[i - 1]) + np.asarray(a)[i, 0]

    run(rows, a := numbers(4, 2))
    assert a[:, 1].tolist() == [10, 12, 14, 16]


def test_fields_and_parts_are_apart():
    def update(records, z, same):
        if clc.global_id() == 0:
            records[1]["v"][0], z.real[0] = 1, 1
        else:
            records[1]["v"][1 - same], z.imag[0] = 2, 2

    arrays = np.zeros(2, [("k", np.uint8), ("v", np.int16, 2)]), np.zeros(1, np.complex64)
    run(update, *arrays, 0, size=2, group=2)
    assert "data race on `records[1]['v'][0]`" in report(update, *arrays, 1, size=2, group=2)


def test_a_captured_array_is_watched():
    counts = np.zeros(1, np.int32)

    def count():
        counts[0] += 1

    assert "data race on `counts[0]`" in report(count)


def test_atomics_conflict_only_with_plain_accesses():
    def count(total, clear):
        if clear and clc.global_id() == 0:
            total[0] = 0
        clc.atomic_add(total, 0, 1)

    run(count, total := numbers(1), False)
    assert total[0] == 4
    assert f"Work-item 1 atomically updates `total[0]`:\n{place(count, 'atomic')}" in report(
        count, total, True
    )


def test_items_may_all_write_the_same_value():
    def flag(found, step):
        found[0] = 1 + step * clc.global_id()
        assert found[0]

    run(flag, numbers(1), 0, size=8)
    assert "Work-item 1 writes `found[0]`" in report(flag, numbers(1), 1)


def test_a_read_of_local_memory_that_nothing_wrote():
    def partial(out, filled):
        sums = clc.local_array((2, 4), np.int32)
        if clc.group_id() < filled:
            sums[:, clc.local_id()] = 1
        clc.barrier()
        out[clc.global_id()] = 8 // int(sums[1, 2])

    run(partial, numbers(8), 2, size=8)
    assert report(partial, numbers(8), 1, size=8).startswith(
        "`sums[1, 2]` in local memory is read before anything writes it\n"
        f"Work-item 4 reads `sums[1, 2]`:\n{place(partial, 'out[')}"
    )


def test_an_atomic_on_local_memory_that_nothing_wrote():
    def histogram(out):
        bins = clc.local_array(2, np.int32)
        clc.atomic_add(bins, 1, 1)
        clc.barrier()
        out[clc.local_id()] = bins[1]

    assert report(histogram, numbers(4)).startswith("`bins[1]` in local memory is read before")


def test_items_that_return_from_a_helper_wait_for_the_others_as_on_the_device(device):
    def count(present):
        if not present:
            return 0
        return clc.group_reduce(operator.add, 1)

    @clc.kernel
    def rounds(a, out):
        i = clc.local_id()
        for turn in range(3):
            out[i, turn] = count(a[i] >= turn and a[i] != 3 * turn)
        out[i, 3] = clc.group_reduce(operator.add, 1)

    for enabled in (False, True):
        with clc.simulate(enabled):
            rounds(numbers(4), out := np.zeros((4, 4), np.int32), global_size=4, local_size=4)
        assert out.tolist() == [[0, 0, 0, 4], [3, 2, 0, 4], [3, 2, 2, 4], [3, 0, 2, 4]]


def test_a_sub_group_barrier_orders_its_own_lanes_only():
    def swap(a, b, distance):
        i = clc.local_id()
        a[i] = i
        clc.sub_group_barrier()
        b[i] = a[i ^ distance]

    if "subgroups" not in cl.device().features:
        pytest.skip("the device has no sub-groups")
    run(swap, numbers(64), numbers(64), 1, size=64, group=64)
    assert "data race" in report(swap, numbers(64), numbers(64), 32, size=64, group=64)
