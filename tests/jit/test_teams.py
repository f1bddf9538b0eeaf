"""The ways in which a GPU's work-items share a kernel's loops."""

from unittest import mock

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from cl_array._jit.back import meeting, planning, sharing
from cl_array._jit.back.steps import Team
from cl_array._jit.host import regions
from cl_array._jit.passes.forms import tiling
from fuzz.functions import plans
from jit_checks import RNG, assert_same, numbers, run


def eliminate(a, totals):
    for k in range(len(totals)):
        totals[k] = a[k].max() + a[:, k].sum()
        for j in range(k + 1, a.shape[1]):
            row = a[:, j] * 2
            a[:, j] = (row[::-1] + row @ a[:, k]) % 7
        a[0, k], a[1, k] = a[1, k], a[0, k]


def relax(u, limit):
    v, steps = u.copy(), 0
    while (u > limit).any():
        v[1:-1] = (u[2:] + u[:-2]) // 3
        v[0] = v[-1] = v[2]
        u, v, steps = v, u, steps + 1
    return u, steps


def follow(a, places):
    for _ in range(1000):
        a[:] = a[places] + 1
        places[int(a.argmax())] += 1


@pytest.mark.parametrize("team", [Team.WARP, Team.COLUMN, Team.DEVICE], ids=lambda team: team.name)
def test_each_team_computes_pythons_answer_without_a_race(team):
    def fastest(options):
        def wanted(option):
            return any(team in (each.team, each.within) and each.depth for each in option.shared)

        return min(options, key=lambda option: (not wanted(option), option.time))

    device = cl.device("cpu").restricted(name=team.name, type="gpu", compute_units=2)
    if not {"subgroups", "int64_atomics"} <= device.features:
        pytest.skip("the device has no sub-groups")
    with (
        cl.use_device(device),
        plans.nvidias_teams(meets=team is Team.DEVICE, simulates=True),
        mock.patch.object(regions, "helper_of", lambda device: None),
        mock.patch.multiple(sharing, WIDTHS=(4,), fastest=fastest),
        mock.patch.object(planning, "start_of", lambda crew: 1e9 * (crew.team < team)),
        clc.simulate(library=True),
    ):
        kinds = run(eliminate, numbers(9, 5), numbers(3)) | run(relax, numbers(11), 1)
    assert any(team.name.lower() in kind for kind in kinds if "within" in kind)


@pytest.fixture
def gpu():
    if not meeting.can_meet(cl.device()):
        pytest.skip("the groups of this device cannot wait for each other")


def test_a_gpu_runs_a_time_loop_over_large_arrays_as_one_kernel(gpu):
    assert "a work-group on each compute unit" in run(relax, numbers(200_000) * 1000, 1)
    assert "a work-group on each compute unit" in run(eliminate, numbers(700, 300), numbers(40))


def test_a_gpu_goes_on_without_the_groups_that_come_late(gpu, monkeypatch):
    monkeypatch.setattr(meeting, "_PATIENCE", 0)
    run(relax, numbers(200_000) * 1000, 1)


def test_a_gpus_groups_meet_on_any_queue_and_after_the_last_ticket(gpu, monkeypatch):
    monkeypatch.setattr(meeting, "_LAST_TICKET", 2 * meeting._TICKET)
    for _ in range(2):
        with cl.Queue():
            for _ in range(3):
                run(relax, numbers(200_000) * 1000, 1)


def test_a_failure_on_a_gpu_ends_the_wait_of_every_group(gpu):
    compiled, places = xp.jit(follow, strict=True), np.arange(100_000)
    a = np.arange(100_000, dtype=np.float32)
    assert "each compute unit" in compiled.explain(xp.array(a[::-1]), xp.array(places // 2))
    with pytest.raises(IndexError, match="index 100000 is out of bounds"):
        compiled(xp.array(a), xp.array(places))
        cl.synchronize()
    run(relax, numbers(200_000) * 1000, 1)


def test_a_check_that_became_a_precondition_still_raises():
    def scale(a, steps, width):
        for _ in range(steps):
            a += 1 / width**2

    compiled = xp.jit(scale, strict=True)
    with cl.use_device("baseline"):
        compiled(a := np.zeros(50, np.float32), 3, 0.5)
        compiled(a, 0, 0.0)
        assert_same(a, np.full(50, 12, np.float32))
        with pytest.raises(ZeroDivisionError):
            compiled(a, 3, 0.0)


def factorise_by_rows(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) % 5
        a[i, i] += a[i, :i].sum() % 3
        for j in range(i + 1, len(a)):
            a[i, j] = (a[i, j] - a[i, :i] @ a[:i, j]) % 7


def ends_in_an_empty_loop(a, b):
    for i in range(1, len(a)):
        for j in range(1, i):
            a[i, j] = (a[i, j - 1] + a[i - 1, j]) % 7
        b[i] += 1
        for j in range(i, len(a) - 1):
            a[i, j] = (a[i, j - 1] + a[i - 1, j]) % 5


def uneven_maxima(x, out):
    for i in range(len(out)):
        most = 0
        for j in range(len(x)):
            for k in range(i + 1):
                most = max(most, int(x[j * (i + 1) + k & 1023]))
        out[i] = most


def tall_sums(x):
    return x.sum(axis=0), np.average(x[:4, 0])


def add_at(bins, keys, weights):
    np.add.at(bins, keys, weights)


def ordered_sum(x):
    total = np.float32(0)
    for i in range(len(x)):
        total += np.sum(x[i] * x[i]) * 1025
    return (total,)


@pytest.mark.parametrize(
    ("function", "arguments", "said"),
    [
        (factorise_by_rows, [numbers(40, 40)], "serial over the diagonals"),
        (ends_in_an_empty_loop, [numbers(200, 200), numbers(200)], "serial over the diagonals"),
        (uneven_maxima, [numbers(90_000), numbers(3)], "parallel"),
        (tall_sums, [numbers(90_000, 5)], "parallel"),
        (add_at, [numbers(3), RNG.integers(-3, 3, 80_000), numbers(80_000)], "parallel"),
        (ordered_sum, [numbers(3000, 50)], "parallel over i"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_gpu_finds_parallel_work_in(function, arguments, said):
    with cl.use_device("baseline"):
        assert said in xp.jit(function, strict=True).explain(*map(xp.array, arguments))
        run(function, *arguments)


def test_a_gpus_items_share_loads_among_several_results():
    def distances(x, y):
        return (np.abs(x[:, None] - y).sum(axis=2),)

    with cl.use_device("baseline"), mock.patch.object(tiling, "TILE", 3):
        with mock.patch.object(tiling, "_side_by_side", wraps=tiling._side_by_side) as joining:
            run(distances, numbers(601, 50), numbers(602, 50))
        assert joining.called


def test_a_second_stage_writes_nothing_past_an_array_after_the_first_has_failed():
    def running(x, out):
        total = np.float32(0)
        for i in range(len(x)):
            total += np.sum(x[i] * x[i])
            out[i] = total

    with cl.use_device("baseline"):
        memory = xp.zeros(3000, np.float32)
        with pytest.raises(IndexError, match="out of bounds"):
            xp.jit(running, strict=True)(xp.array(numbers(3000, 50)), memory[:40])
            cl.synchronize()
        assert not memory.get()[40:].any()


def test_a_negative_bin_is_not_counted_while_its_failure_is_on_the_way():
    def weigh(keys, weights):
        totals = np.zeros(5, np.float32)
        for row in keys:
            totals += np.bincount(np.minimum(row, 4), weights, 5)
        return totals

    keys = np.ones((2, 300_000), np.int64)
    keys[0, :2000] = -(10**7) * np.arange(2000)
    with cl.use_device("baseline"), pytest.raises(ValueError, match="no negative elements"):
        xp.jit(weigh, strict=True)(xp.array(keys), xp.array(numbers(300_000)))
        cl.synchronize()


def test_terms_that_are_computed_first_leave_no_variable_unbound():
    def shift(b, c, v):
        for i in range(len(b)):
            b[i] += v[v[::-1].argmax()]
            c[i] += b[i : i + 2].sum()

    with cl.use_device("baseline"):
        run(shift, numbers(200), numbers(200), numbers(200))
