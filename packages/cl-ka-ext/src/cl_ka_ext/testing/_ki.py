"""The conformance suite of ki."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from .. import ki
from ._common import CommonSuite
from ._host import host


def record_geometry(out, rank: ki.Const[int]):
    """Each item stores its six answers for each axis, and counts itself."""
    item = 0
    for axis in ki.unroll(range(rank)):
        item = item * ki.global_size(axis) + ki.global_id(axis)
    for axis in ki.unroll(range(rank)):
        out[item, axis, 0], out[item, axis, 1] = ki.global_id(axis), ki.global_size(axis)
        out[item, axis, 2], out[item, axis, 3] = ki.local_id(axis), ki.local_size(axis)
        out[item, axis, 4], out[item, axis, 5] = ki.group_id(axis), ki.num_groups(axis)
        out[item, axis, 6] += 1


def expected_geometry(counts, group):
    counts, group = np.array(counts), np.array(group)
    ids = np.indices(counts * group).reshape(len(group), -1).T
    return np.stack(np.broadcast_arrays(ids, counts * group, ids % group, group, ids // group, counts, 1), -1)


def launch_recording(backend, rank, room, **sizes):
    """What the items of a launch recorded. There is room for more items than should run."""
    out = backend.zeros((room, rank, 7), np.int32)
    backend.launch(record_geometry, out, rank, **sizes)
    found = host(backend, out)
    return found[found[:, 0, 6] > 0]


def visit(out, group):
    index = ki.global_id(0), ki.global_id(1), ki.global_id(2)
    out[index] += 1
    if sum(index) == 0:
        group[:] = ki.local_size(0), ki.local_size(1), ki.local_size(2)


def mark(a):
    a[0] = 1


def shift(a, s):
    i = ki.global_id(0)
    if i < len(a):
        a[i] += s


def add_neighbour(shared, value):
    shared[ki.local_id(0)] = value
    ki.barrier()
    value += shared[(ki.local_id(0) + 1) % ki.local_size(0)]
    ki.barrier()
    return value


INVALID = [
    (ValueError, {"ndrange": -1}),
    (ValueError, {"ndrange": (2, -1)}),
    (ValueError, {"num_groups": -1}),
    (ValueError, {"workgroup_size": -1}),
    (TypeError, {"ndrange": 1.0}),
    (TypeError, {"ndrange": "4"}),
    (TypeError, {"num_groups": (1, 1.5)}),
    (TypeError, {"workgroup_size": (1.0,)}),
    (TypeError, {"ndrange": 4, "max_work_group_size": 2.0}),
    (ValueError, {"ndrange": (1, 1, 1, 1)}),
    (ValueError, {"num_groups": (1, 1, 1, 1)}),
    (ValueError, {"workgroup_size": (1, 1, 1, 1)}),
    (ValueError, {"ndrange": 4, "workgroup_size": (2, 2)}),
    (ValueError, {"ndrange": 4, "num_groups": 1}),
    (ValueError, {"workgroup_size": 0}),
    (ValueError, {"ndrange": 0, "workgroup_size": 0}),
    (ValueError, {"num_groups": (1, 1), "workgroup_size": (2, 0)}),
    (ValueError, {"workgroup_size": 2**20}),
    (ValueError, {"ndrange": 4, "max_work_group_size": 0}),
    (ValueError, {"workgroup_size": 4, "max_work_group_size": 2}),
    (ValueError, {"ndrange": 2**64}),
    (ValueError, {"num_groups": 2**63, "workgroup_size": 2}),
    (ValueError, {"num_groups": (2**31 - 1,) * 3}),
    (TypeError, {"ndrange": 1, "no_such_option": True}),
]


class KiSuite(CommonSuite):
    """What every ki back end must pass. It needs a fixture named `backend`."""

    __module__ = "cl_ka_ext.testing"
    interface = ki

    def index(self):
        return functools.partial(ki.global_id, 0)

    def launcher(self, backend, function):
        return functools.partial(backend.launch, function)

    def test_limits_agree_with_each_other(self, backend):
        assert backend.max_work_group_size >= 32, "the suite needs groups of 32"
        assert backend.multiprocessor_count >= 1
        for query in (backend.max_work_group_dims, backend.max_num_groups):
            assert [query(ndim) for ndim in (1, 2)] == [query(3)[2:], query(3)[1:]]
            assert min(query(3)) >= 1
            with pytest.raises(ValueError, match="axes"):
                query(4)
        assert backend.supports_subgroups == (backend.sub_group_size is not None)
        assert backend.supports_subgroups or not backend.supports_shuffle(np.int32)
        assert backend.limits is backend.limits

    @pytest.mark.parametrize(
        ("sizes", "counts", "group"),
        [
            ({}, (1,), (1,)),
            ({"num_groups": 3}, (3,), (1,)),
            ({"workgroup_size": 4}, (1,), (4,)),
            ({"num_groups": np.int64(3), "workgroup_size": [4]}, (3,), (4,)),
            ({"ndrange": 10, "workgroup_size": 4}, (3,), (4,)),
            ({"num_groups": (3, 2), "workgroup_size": (2, 4)}, (3, 2), (2, 4)),
            ({"ndrange": (5, 7), "workgroup_size": (2, 4)}, (3, 2), (2, 4)),
            ({"ndrange": (2, 7), "workgroup_size": 4}, (2, 2), (1, 4)),
            ({"ndrange": (3, 4, 7), "workgroup_size": (2, 1, 3)}, (2, 4, 3), (2, 1, 3)),
        ],
        ids=str,
    )
    def test_exactly_the_given_groups_run(self, backend, sizes, counts, group):
        found = launch_recording(backend, len(group), 200, **sizes)
        assert_array_equal(found, expected_geometry(counts, group))

    @pytest.mark.parametrize(
        ("ndrange", "cap"),
        [
            ((1,), None),
            ((70,), None),
            ((70,), 12),
            ((37, 3), None),
            ((5, 6, 7), 16),
        ],
        ids=str,
    )
    def test_an_automatic_size_covers_the_ndrange_within_the_limits(self, backend, ndrange, cap):
        rank = len(ndrange)
        found = launch_recording(
            backend, rank, 8 * math.prod(ndrange), ndrange=ndrange, max_work_group_size=cap
        )
        group = found[0, :, 3]
        assert group.prod() <= (cap or backend.max_work_group_size)
        assert (group <= backend.max_work_group_dims(rank)).all()
        assert_array_equal(found, expected_geometry(-(-np.array(ndrange) // group), group))

    @pytest.mark.parametrize("ndrange", [(5000, 1, 1), (1, 5000, 1), (1, 1, 5000)], ids=str)
    def test_an_automatic_size_suits_one_long_axis(self, backend, ndrange):
        out, group = backend.zeros([2 * extent for extent in ndrange], np.int32), backend.zeros(3, np.int32)
        backend.launch(visit, out, group, ndrange=ndrange)
        group, expected = host(backend, group), np.zeros(out.shape)
        assert group.prod() <= backend.max_work_group_size
        assert (group <= backend.max_work_group_dims(3)).all()
        expected[tuple(map(slice, -(-np.array(ndrange) // group) * group))] = 1
        assert_array_equal(host(backend, out), expected)

    @pytest.mark.parametrize("sizes", [{"ndrange": 0}, {"num_groups": 0}, {"ndrange": (3, 0)}], ids=str)
    def test_a_zero_size_launches_nothing(self, backend, sizes):
        out = backend.zeros(1, np.int32)
        backend.launch(mark, out, **sizes)
        assert_array_equal(host(backend, out), [0])

    @pytest.mark.parametrize(("error", "sizes"), INVALID, ids=[str(sizes) for _, sizes in INVALID])
    def test_an_invalid_launch_raises_and_touches_nothing(self, backend, error, sizes):
        out = backend.zeros(1, np.int32)
        kernel = backend.compile(mark, out)
        kernel(backend.zeros(1, np.int32), ndrange=1)
        with pytest.raises(error):
            backend.launch(mark, out, **sizes)
        with pytest.raises(error):
            kernel(out, **sizes)
        assert_array_equal(host(backend, out), [0])

    def test_each_limit_refuses_one_more(self, backend):
        out = backend.zeros(1, np.int32)
        kernel = backend.compile(mark, out)
        with pytest.raises(ValueError, match="workgroup_size"):
            kernel(out, workgroup_size=kernel.max_work_group_size + 1)
        for name, limits in (
            ("workgroup_size", backend.max_work_group_dims(3)),
            ("num_groups", backend.max_num_groups(3)),
        ):
            for axis, limit in enumerate(limits):
                with pytest.raises(ValueError, match="group"):
                    kernel(out, **{name: tuple(limit + 1 if each == axis else 1 for each in range(3))})
        assert_array_equal(host(backend, out), [0])

    def test_a_compiled_kernel_is_reusable_up_to_its_limit(self, backend):
        a = backend.zeros(70, np.float32)
        kernel = backend.compile(shift, a, 1.0)
        assert kernel.backend is backend
        assert kernel.device == backend.device() == backend.device(a)
        assert 1 <= kernel.max_work_group_size <= backend.max_work_group_size
        kernel(a, 1.0, num_groups=4, workgroup_size=16)
        kernel(a, 2.0, ndrange=70)
        kernel(
            a,
            4.0,
            ndrange=70,
            workgroup_size=min(kernel.max_work_group_size, *backend.max_work_group_dims(1)),
        )
        assert_array_equal(host(backend, a), [7] * 64 + [6] * 6)

    def test_a_compiled_kernel_takes_its_number_of_axes_from_the_launch(self, backend):
        def last_two(a):
            a[ki.global_id(-2), ki.global_id(-1)] += ki.global_size(0)

        a = backend.zeros((2, 3), np.int32)
        kernel = backend.compile(last_two, a)
        kernel(a, num_groups=(2, 3))
        kernel(a, num_groups=(1, 2, 2))
        assert_array_equal(host(backend, a), [[3, 3, 2], [3, 3, 2]])

    def test_a_narrow_dtype_wraps(self, backend):
        def narrow(out):
            i = ki.global_id(0)
            out[0, i], out[1, i] = ki.global_id(0, dtype=np.int8), ki.global_size(0, dtype=np.uint8)
            out[2, i] = ki.group_id(0, np.uint8) - ki.num_groups(0, np.int32) + ki.local_size(0, np.int16)
            out[3, i] = ki.local_id(0, dtype=np.uint16).dtype.itemsize

        out, ids = backend.zeros((4, 304), np.int32), np.arange(304)
        backend.launch(narrow, out, num_groups=19, workgroup_size=16)
        assert_array_equal(host(backend, out), np.broadcast_arrays(ids.astype(np.int8), 48, ids // 16 - 3, 2))

    def test_barriers_work_in_loops_and_helpers_of_a_partial_group(self, backend):
        def spread(a, steps):
            i = ki.global_id(0)
            shared = ki.local_memory(ki.local_size(0), np.int32)
            value = a[i] if i < len(a) else 0
            for _ in range(steps[ki.group_id(0)]):
                value = add_neighbour(shared, value)
            if i < len(a):
                a[i] = value

        values, steps = np.arange(1, 22, dtype=np.int32), np.array([2, 0, 3], np.int32)
        a = backend.adapt(values.copy())
        backend.launch(spread, a, backend.adapt(steps), ndrange=21, workgroup_size=8)
        expected = np.append(values, [0, 0, 0]).reshape(3, 8)
        for row, count in zip(expected, steps, strict=True):
            for _ in range(count):
                row += np.roll(row, -1)
        assert_array_equal(host(backend, a), expected.ravel()[:21])

    def test_sub_groups(self, backend):
        if not backend.supports_subgroups:
            pytest.skip("the back end has no sub-groups of a fixed width")

        def lanes(out):
            i = ki.local_id(0)
            out[0, i], out[1, i] = ki.sub_group_size(), ki.num_sub_groups()
            out[2, i], out[3, i] = ki.sub_group_id(), ki.sub_group_local_id(dtype=np.uint32)
            out[4, i] = i
            ki.sub_group_barrier()
            out[5, i] = out[4, i ^ 1]

        width = backend.sub_group_size
        out, ids = backend.zeros((6, 2 * width), np.int32), np.arange(2 * width)
        backend.launch(lanes, out, workgroup_size=2 * width)
        assert_array_equal(
            host(backend, out), np.broadcast_arrays(width, 2, *divmod(ids, width), ids, ids ^ 1)
        )

    @pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint64, np.float32, np.float64])
    def test_shuffle_down(self, backend, dtype):
        if not backend.supports_shuffle(dtype):
            pytest.skip("the back end cannot shuffle this dtype")

        def shuffle(a):
            a[ki.local_id(0)] = ki.shuffle_down(a[ki.local_id(0)], 3)

        width = backend.sub_group_size
        values = np.arange(2 * width).astype(dtype).reshape(2, width)
        a = backend.adapt(values.flatten())
        backend.launch(shuffle, a, workgroup_size=2 * width)
        assert_array_equal(host(backend, a).reshape(2, width), np.hstack([values[:, 3:], values[:, -3:]]))
