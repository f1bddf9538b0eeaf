"""The conformance suite of ka."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls

import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from .. import ka
from ._common import CommonSuite
from ._host import host


@ka.kernel
def record_indices(out):
    """Each item counts itself, and stores every answer that it can get."""
    item = ka.global_index()
    out[item, 0] += 1
    answers = (ka.local_index(), ka.group_index(), *ka.group_size(), *ka.ndrange())
    for place, answer in enumerate(
        (*answers, *ka.global_indices(), *ka.local_indices(), *ka.group_indices())
    ):
        out[item, 1 + place] = answer


def expected_indices(ndrange, group):
    counts = [-(-extent // size) for extent, size in zip(ndrange, group, strict=True)]
    rows = []
    for indices in np.ndindex(ndrange):
        local, groups = (
            tuple(map(operator.mod, indices, group)),
            tuple(map(operator.floordiv, indices, group)),
        )
        linear = np.ravel_multi_index(local, group), np.ravel_multi_index(groups, counts)
        rows.append([1, *linear, *group, *ndrange, *indices, *local, *groups])
    return rows


def check_indices(backend, launch, ndrange, group=None):
    """Launch `record_indices`, with spare rows for items that should not run, and give the group size."""
    count, rank = math.prod(ndrange), len(ndrange)
    out = backend.zeros((count + 40, 3 + 5 * rank), np.int32)
    launch(out)
    found = host(backend, out)
    group = group or tuple(found[0, 3 : 3 + rank].tolist())
    assert_array_equal(found[:count], expected_indices(ndrange, group) if rank else [[1, 0, 0]])
    assert not found[count:].any()
    return group


@ka.kernel
def visit(out):
    out[ka.global_indices()] += 1


@ka.kernel
def mark(a):
    a[0] = 1


def add_previous(shared, value):
    shared[ka.local_index()] = value
    ka.barrier()
    if ka.local_index() > 0:
        value += shared[ka.local_index() - 1]
    ka.barrier()
    return value


INVALID = [
    (TypeError, {}, {}),
    (ValueError, {}, {"ndrange": -1}),
    (ValueError, {"ndrange": (2, -1)}, {}),
    (TypeError, {}, {"ndrange": 1.0}),
    (TypeError, {"workgroup_size": (1.5,)}, {"ndrange": 1}),
    (ValueError, {}, {"ndrange": 4, "workgroup_size": 0}),
    (ValueError, {"workgroup_size": -4}, {"ndrange": 4}),
    (ValueError, {}, {"ndrange": 4, "workgroup_size": 2**20}),
    (ValueError, {}, {"ndrange": 4, "workgroup_size": (2, 2)}),
    (ValueError, {"ndrange": 4}, {"ndrange": 5}),
    (ValueError, {"ndrange": (4, 1)}, {"ndrange": 4}),
    (ValueError, {"workgroup_size": 4}, {"ndrange": 8, "workgroup_size": 2}),
    (ValueError, {}, {"ndrange": (2**32, 2**32)}),
    (TypeError, {}, {"ndrange": 1, "no_such_option": True}),
]


class KaSuite(CommonSuite):
    """What every ka back end must pass. It needs a fixture named `backend`."""

    __module__ = "cl_ka_ext.testing"
    interface = ka

    def index(self):
        return ka.global_index

    def launcher(self, backend, function):
        return ka.kernel(function)(backend)

    @pytest.mark.parametrize(
        ("ndrange", "given", "group"),
        [
            ((), None, ()),
            ((), 4, ()),
            ((1,), 4, (4,)),
            ((10,), 4, (4,)),
            ((5, 7), (2, 4), (2, 4)),
            ((2, 7), 4, (1, 4)),
            ((3, 4, 7), (2, 3, 2), (2, 3, 2)),
            ((3, 2, 4, 5), (2, 1, 3, 2), (2, 1, 3, 2)),
            ((3, 2, 4, 5), (3, 2), (1, 1, 3, 2)),
        ],
        ids=str,
    )
    def test_each_index_of_the_ndrange_runs_once(self, backend, ndrange, given, group):
        def launch(out):
            record_indices(backend)(out, ndrange=ndrange, workgroup_size=given)

        check_indices(backend, launch, ndrange, group)

    @pytest.mark.parametrize("ndrange", [(70,), (37, 3), (2, 9, 3, 5)], ids=str)
    def test_an_automatic_size_is_within_the_limits(self, backend, ndrange):
        group = check_indices(backend, lambda out: record_indices(backend)(out, ndrange=ndrange), ndrange)
        assert math.prod(group) <= backend.max_work_group_size

    @pytest.mark.parametrize("ndrange", [(5000, 1, 1), (1, 5000, 1), (1, 1, 5000)], ids=str)
    def test_an_automatic_size_suits_one_long_axis(self, backend, ndrange):
        out = backend.zeros([extent + 1 for extent in ndrange], np.int32)
        visit(backend)(out, ndrange=ndrange)
        assert_array_equal(host(backend, out), np.pad(np.ones(ndrange), (0, 1)))

    def test_a_group_may_be_longest_on_any_axis(self, backend):
        group = (min(128, backend.max_work_group_size), 1, 1)

        def launch(out):
            record_indices(backend)(out, ndrange=(130, 2, 1), workgroup_size=group)

        check_indices(backend, launch, (130, 2, 1), group)

    @pytest.mark.parametrize(
        "static", [["workgroup_size"], ["ndrange"], ["workgroup_size", "ndrange"]], ids=str
    )
    def test_sizes_may_be_static(self, backend, static):
        sizes = {"ndrange": (5, 7), "workgroup_size": (2, 4)}
        kernel = record_indices(backend, **{name: sizes[name] for name in static})
        rest = {name: size for name, size in sizes.items() if name not in static}
        check_indices(backend, lambda out: kernel(out, **rest), (5, 7), (2, 4))
        check_indices(backend, lambda out: kernel(out, **sizes), (5, 7), (2, 4))

    def test_static_sizes_are_compile_time_constants(self, backend):
        @ka.kernel
        def count(out):
            scratch = ka.private_memory(ka.ndrange()[0] + ka.group_size()[0], np.int32)
            for place in ka.unroll(range(len(scratch))):
                scratch[place] = place
            out[ka.global_index()] = scratch.sum()

        out = backend.zeros(6, np.int32)
        count(backend, 4, 5)(out)
        assert_array_equal(host(backend, out), [36] * 5 + [0])

    @pytest.mark.parametrize("ndrange", [0, (3, 0), (1, 1, 0, 1)], ids=str)
    def test_a_zero_size_launches_nothing(self, backend, ndrange):
        out = backend.zeros(1, np.int32)
        mark(backend)(out, ndrange=ndrange)
        assert_array_equal(host(backend, out), [0])

    @pytest.mark.parametrize(("error", "static", "dynamic"), INVALID, ids=[str(case[1:]) for case in INVALID])
    def test_an_invalid_launch_raises_and_touches_nothing(self, backend, error, static, dynamic):
        out = backend.zeros(1, np.int32)
        mark(backend)(backend.zeros(1, np.int32), ndrange=1)
        with pytest.raises(error):
            mark(backend, **static)(out, **dynamic)
        assert_array_equal(host(backend, out), [0])

    def test_padding_items_are_absent_in_group_reduce(self, backend):
        @ka.kernel
        def reduce(a, out):
            value = a[ka.global_index()]
            total = ka.group_reduce(operator.add, value)
            least, last = ka.group_reduce(lambda x, y: (min(x[0], y[0]), y[1]), (value, ka.global_index()))
            if ka.local_index() == 0:
                out[0, ka.group_index()], out[1, ka.group_index()], out[2, ka.group_index()] = (
                    total,
                    least,
                    last,
                )

        ones = backend.ones(70, np.int32)
        for _ in range(5):
            out = backend.zeros((3, 3), np.int32)
            reduce(backend)(ones, out, ndrange=70, workgroup_size=32)
            assert_array_equal(host(backend, out), [[32, 32, 6], [1, 1, 1], [31, 63, 69]])

    def test_padding_items_reach_barriers_in_loops_and_helpers(self, backend):
        @ka.kernel
        def spread(a, steps):
            shared = ka.local_memory(ka.group_size(), np.int32)
            value = a[ka.global_index()]
            for _ in range(steps[ka.group_index()]):
                value = add_previous(shared, value)
            a[ka.global_index()] = value

        values, steps = np.arange(1, 22, dtype=np.int32), np.array([2, 0, 3], np.int32)
        a = backend.adapt(values.copy())
        spread(backend)(a, backend.adapt(steps), ndrange=21, workgroup_size=8)
        for part, count in zip(np.split(values, [8, 16]), steps, strict=True):
            for _ in range(count):
                part[1:] += part[:-1]
        assert_array_equal(host(backend, a), values)
        with pytest.raises(IndexError):
            spread(backend)(a[:20], backend.adapt(steps), ndrange=21, workgroup_size=8)
            backend.synchronize()

    @pytest.mark.parametrize(
        ("ndrange", "group"), [((5, 7), (2, 4)), ((3, 2, 3, 5), (2, 1, 2, 4)), ((45, 3), None)], ids=str
    )
    def test_padding_on_any_axis_reaches_barriers_and_variables_outlive_them(self, backend, ndrange, group):
        @ka.kernel
        def count(out, groups):
            own = ka.private_memory(2, np.int32)
            own[0], own[1], kept = ka.global_index(), 1, 2 * ka.global_index()
            ka.barrier()
            members = ka.group_reduce(operator.add, own[1])
            out[ka.global_indices()] = members + kept - 2 * own[0]
            groups[ka.global_indices()] = ka.group_index()

        out, groups = backend.zeros(ndrange, np.int32), backend.zeros(ndrange, np.int32)
        count(backend)(out, groups, ndrange=ndrange, workgroup_size=group)
        groups = host(backend, groups)
        assert_array_equal(host(backend, out), np.bincount(groups.ravel())[groups])

    def test_unsafe_indices_lets_padding_run_and_keeps_array_checks(self, backend):
        @ka.kernel(unsafe_indices=True)
        def fill(a):
            a[ka.global_indices()] = ka.ndrange()[1]

        out = backend.zeros((5, 9), np.int32)
        fill(backend)(out, ndrange=(3, 7), workgroup_size=(2, 4))
        assert_array_equal(host(backend, out), np.pad(np.full((4, 8), 7), (0, 1)))
        with pytest.raises(IndexError):
            fill(backend)(backend.zeros((3, 7), np.int32), ndrange=(3, 7), workgroup_size=(2, 4))
            backend.synchronize()

    def test_dropping_array_checks_keeps_padding_masked(self, backend):
        @ka.kernel(boundscheck=False)
        def fill(a):
            a[ka.global_index()] = 1

        out = backend.zeros(8, np.int32)
        fill(backend)(out, ndrange=5, workgroup_size=4)
        assert_array_equal(host(backend, out), [1] * 5 + [0] * 3)

    def test_a_read_only_array_can_be_read_but_not_written(self, backend):
        def store(a, value):
            a[ka.global_index()] = value

        @ka.kernel
        def copy(target, source: ka.ReadOnly):  # type: ignore[type-arg]
            store(target, source[ka.global_index()])

        @ka.kernel
        def spoil(source: "ka.ReadOnly[np.ndarray]"):
            store(source[:], 5)

        target, source = backend.zeros(3, np.int32), backend.ones(3, np.int32)
        copy(backend)(target, source, ndrange=3)
        with pytest.raises(Exception, match="read-only"):
            spoil(backend)(source, ndrange=3)
            backend.synchronize()
        assert_array_equal([host(backend, target), host(backend, source)], np.ones((2, 3)))
