"""group_reduce and group_scan keep the order of the items, at any group size, and leave stopped items out."""

import dataclasses
import itertools
import operator

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler._collective import groups
from cl_core.extend import quirks

MODULUS = 10007
START = (np.int32(3), np.int32(5))


def compose(first, second):
    """Affine maps compose associatively, and do not commute."""
    return first[0] * second[0] % MODULUS, (first[1] * second[0] + second[1]) % MODULUS


def maps_of(count):
    return np.random.default_rng(count).integers(1, MODULUS, (count, 2), np.int32)


def folds_of(maps, present, size):
    """Each present item's total, inclusive and exclusive result."""
    expected = np.full((len(maps), 3, 2), -1)
    for start in range(0, len(maps), size):
        items = [item for item in range(start, start + size) if present[item]]
        if items:
            values = maps[items].tolist()
            expected[items, 1] = list(itertools.accumulate(values, compose))
            expected[items, 0] = expected[items[-1], 1]
            expected[items, 2] = list(itertools.accumulate(values, compose, initial=START))[:-1]
    return expected


def fold(maps, out, i):
    value = maps[i, 0], maps[i, 1]
    out[i, 0] = clc.group_reduce(compose, value)
    out[i, 1] = clc.group_scan(compose, value)
    out[i, 2] = clc.group_scan(compose, value, START)


def sizes_for(device):
    """PoCL builds again for each size, so it gets fewer."""
    if quirks(device).driver == "pocl":
        return [1, 70]
    return [1, 2, 15, 16, 17, 32, 33, 70, 256]


def test_any_group_size(device, target):
    @clc.kernel
    def folds(maps, out):
        fold(maps, out, clc.global_id())

    for size in sizes_for(device):
        maps = maps_of(3 * size)
        out = np.full((len(maps), 3, 2), -1, np.int32)
        folds(maps, out, global_size=len(maps), local_size=size)
        np.testing.assert_array_equal(out, folds_of(maps, [True] * len(maps), size), f"groups of {size}")


def test_items_that_have_returned_are_left_out(device, target):
    check_absences(70)


def test_nvidias_algorithm_on_any_sub_groups(require, monkeypatch):
    require("subgroups" in cl.device().features, "a driver with sub-groups")
    monkeypatch.setattr(groups, "_algorithm", lambda device: groups._by_warps)
    check_absences(70)
    check_absences(30)


def check_absences(size):
    @clc.kernel
    def folds(maps, present, out):
        i = clc.global_id()
        if not present[i]:
            return
        fold(maps, out, i)

    place = np.arange(size)
    scattered = np.random.default_rng(1).random((2, size)) < [[0.5], [0.1]]
    runs = (
        place < 6,
        place > size // 2,
        place == size - 1,
        place < 0,
        place >= 0,
        place // (size // 2 - 3) != 1,
    )
    present = np.concatenate([*runs, place % 2 == 1, *scattered])
    maps = maps_of(present.size)
    out = np.full((len(maps), 3, 2), -1, np.int32)
    folds(maps, present, out, global_size=len(maps), local_size=size)
    np.testing.assert_array_equal(out, folds_of(maps, present, size))


def test_the_order_in_a_group_of_several_axes_is_numpys(device, target):
    @clc.kernel
    def ranks(out):
        out[clc.global_id(0), clc.global_id(1), clc.global_id(2)] = clc.group_scan(operator.add, 1, 0)

    out = np.zeros((4, 3, 14), np.int32)
    ranks(out, global_size=out.shape, local_size=(2, 3, 7))
    np.testing.assert_array_equal(out, np.tile(np.arange(42).reshape(2, 3, 7), (2, 1, 2)))


@dataclasses.dataclass
class Best:
    score: float
    index: int


def better(left, right):
    return right if right.score > left.score else left


def test_values_of_every_kind(device, target):
    @clc.kernel
    def summarise(x, numbers, vector, wave):
        i = clc.global_id()
        best = clc.group_reduce(better, Best(x[i], i))
        positive = clc.group_reduce(operator.add, bool(x[i] > 0))
        small, flag, half, long = clc.group_reduce(
            lambda a, b: (min(a[0], b[0]), a[1] or b[1], max(a[2], b[2]), a[3] + b[3]),
            (np.int8(x[i]), x[i] == 7, np.float16(x[i]), i << 33),
        )
        summed = clc.group_reduce(np.add, np.array([x[i], 2 * x[i]]))
        turned = clc.group_reduce(operator.add, x[i] * 1j + 1)
        if i == 11:
            numbers[:] = best.score, best.index, positive, small, flag, half, long >> 33
            vector[:] = summed
            wave[0] = turned

    x = np.random.default_rng(2).permutation(np.arange(-20, 28)).astype(np.float32)
    numbers, vector, wave = np.zeros(7, np.float32), np.zeros(2, np.float32), np.zeros(1, np.complex64)
    summarise(x, numbers, vector, wave, global_size=48, local_size=48)
    assert numbers.tolist() == [27, x.argmax(), 27, -20, 1, 27, sum(range(48))]
    assert vector.tolist() == [x.sum(), 2 * x.sum()]
    assert wave[0] == 48 + 1j * x.sum()


def test_a_loop_may_repeat_one_at_once(device, target):
    @clc.kernel
    def running_sums(x, out):
        row, item, size = clc.group_id(), clc.local_id(), clc.local_size()
        carried = np.int32(0)
        for start in range(0, x.shape[1], size):
            value = x[row, start + item]
            out[row, start + item] = carried + clc.group_scan(np.add, value)
            carried += clc.group_reduce(np.add, value)

    x = np.random.default_rng(3).integers(-9, 9, (20, 40 * 25), np.int32)
    out = np.zeros_like(x)
    running_sums(x, out, global_size=20 * 40, local_size=40)
    np.testing.assert_array_equal(out, x.cumsum(1))


def test_failures_before_and_inside_it_raise(device, target):
    @clc.kernel
    def total(x, table, out):
        out[clc.group_id()] = clc.group_reduce(lambda a, b: table[a + b], x[clc.global_id()])

    ones, table, out = np.ones(96, np.int32), np.arange(33, dtype=np.int32), np.zeros(3, np.int32)
    with pytest.raises(IndexError, match="with size 70"):
        total(ones[:70], table, out, global_size=96, local_size=32)
    with pytest.raises(IndexError, match="with size 20"):
        total(ones, table[:20], out, global_size=96, local_size=32)
    total(ones, table, out, global_size=96, local_size=32)
    assert out.tolist() == [32, 32, 32]


def test_the_group_size_must_be_given():
    @clc.kernel
    def total(out):
        out[0] = clc.group_reduce(max, clc.global_id())

    with pytest.raises(ValueError, match="local_size"):
        total(np.zeros(1, np.int32), global_size=10, local_size=4)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: clc.group_reduce(lambda a, b: (a, b), x), "is a tuple of 2 items, but the value is a"),
        (lambda x: clc.group_scan(np.add, x, (0, 0)), "the initial value is a tuple"),
        (lambda x: clc.group_reduce(np.add, "x"), "expected numbers, not a str"),
        (lambda x: clc.group_reduce(x, np.add), "expected numbers"),
        (lambda x: clc.group_reduce(lambda a: a, x), "takes 1 positional"),
    ],
)
def test_misuse_is_refused(misuse, message):
    @clc.kernel
    def run(x):
        misuse(x[0])

    with pytest.raises(clc.CompileError, match=message):
        run.compile(np.zeros(1, np.float32))


def test_a_light_kernel_takes_the_largest_groups_of_a_gpu(device):
    """NVIDIA's driver reports 256 as the limit of every kernel."""

    @clc.kernel
    def count(out):
        out[clc.global_id()] = clc.group_scan(operator.add, np.int32(1))

    size = min(device.max_work_group_size, 1024)
    out = np.zeros(size, np.int32)
    count(out, global_size=size, local_size=size)
    np.testing.assert_array_equal(out, np.arange(size) + 1)
    ones = cl.Program("kernel void ones(global int *a) { a[get_global_id(0)] = 1; }").kernel("ones")
    ones(out, global_size=size, local_size=size)
    assert out.sum() == size


def test_a_kernel_with_too_many_registers_for_its_group_says_so(device):
    @clc.kernel
    def heavy(a, rounds):
        i = clc.global_id()
        values = [a[i, k] for k in range(90)]
        for _ in range(rounds):
            values = [values[k] * values[k - 7] for k in range(90)]
        a[i, 0] = sum(values)

    size = min(device.max_work_group_size, 1024)
    a = np.ones((size, 90), np.float32)
    if "ptx" in device.features:
        with pytest.raises(ValueError, match="too many registers for groups of 1024"):
            heavy(a, 2, global_size=size, local_size=size)
    heavy(a, 2, global_size=size, local_size=256)
    assert (a[:, 0] == 90).all()
