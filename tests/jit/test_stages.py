"""The forms in which a GPU runs a loop as several."""

from unittest import mock

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from cl_array._jit.back import planning, sharing
from cl_array._jit.host import regions
from cl_array._jit.ir.statements import walk
from cl_array._jit.passes.forms import distribution, staging
from fuzz.functions import plans
from jit_checks import numbers, run


def running_totals(x, rows):
    backwards = np.cumsum(x[::-1] % 3)[::-1]
    return backwards, np.maximum.accumulate(rows + x[: rows.shape[1]], axis=1), rows.cumsum(axis=0)


def centres_of(points, labels, centres):
    for k in range(len(centres)):
        members = labels == k
        if members.any():
            centres[k] = points[members].sum(axis=0)
            if labels[k]:
                centres[k, 0] += points[members].max()
        else:
            centres[k] -= labels.max()


def counts_by_row(x, width):
    counts = np.zeros(7, np.float32)
    for i in range(len(x) - 1):
        gaps = np.abs(x[i + 1 :] - x[i]).sum(axis=1).astype(np.int64) // width
        counts += np.bincount(gaps[gaps < 7], minlength=7) * np.float32(1025)
    return (counts,)


def in_a_time_loop(x):
    for _ in range(2):
        x[:] = np.cumsum(x) % 5


@pytest.mark.parametrize(
    ("function", "arguments", "form", "meets"),
    [
        (running_totals, [numbers(13), numbers(2, 9)], staging.running_in_parts, False),
        (in_a_time_loop, [numbers(13)], staging.running_in_parts, True),
        (centres_of, [numbers(7, 2), np.arange(7) % 2, numbers(3, 2)], distribution.one_by_one, False),
        (counts_by_row, [numbers(8, 2), 2], distribution.arrays_first, False),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_stages_compute_pythons_answer_without_a_race(function, arguments, form, meets):
    stages_of, inline, made = planning.Planner._stages_of, sharing.Sharing.inline, []

    def noted(planner, loop, facts):
        for stages in stages_of(planner, loop, facts):
            if stages is planner._derived.get((form, loop)):
                made.append(loop)
            yield stages

    def discouraged(self, statement, crew):
        time, step = inline(self, statement, crew)
        return time + 1e9 * any(each in made for each in walk([statement])), step

    ways = planning.Planner._ways

    def in_stages(planner, statement, facts):
        found = list(ways(planner, statement, facts))
        if meets and getattr(statement, "reason", ""):  # Then the time loop is one kernel.
            return []
        return found[-1:] if statement in made else found

    device = cl.device("cpu").restricted(name=function.__name__, type="gpu", compute_units=2)
    if not {"subgroups", "int64_atomics"} <= device.features:
        pytest.skip("the device has no sub-groups")
    with (
        cl.use_device(device),
        plans.nvidias_teams(meets, simulates=True),
        mock.patch.object(regions, "helper_of", lambda device: None),
        mock.patch.multiple(planning.Planner, _stages_of=noted, _ways=in_stages),
        mock.patch.multiple(planning, _FEW_TERMS=2, _FEW_RESULTS=5, _LEAST_GAIN_OF_ARRAYS=0),
        mock.patch.multiple(staging, _SHORTEST_PART=3, _SHORTEST_RUN=4, _RUN_UNIT=2),
        mock.patch.multiple(sharing, WIDTHS=(4,)),
        mock.patch.object(sharing.Sharing, "inline", discouraged),
        clc.simulate(library=True),
    ):
        run(function, *arguments)
    assert made


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (running_totals, [numbers(300_001), numbers(3, 5001)]),
        (in_a_time_loop, [numbers(100_001)]),
        (centres_of, [numbers(200_000, 5), np.arange(200_000) % 3, numbers(4, 5)]),
        (counts_by_row, [numbers(1500, 3), 2]),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_gpu_needs_no_cpu_for(function, arguments):
    with cl.use_device(cl.device() if cl.device().type == "gpu" else "baseline"):
        assert "a detour to the CPU" not in run(function, *arguments)


def test_running_totals_keep_numpys_zeros_infinities_and_roundings():
    def totals(x, z, small):
        return np.signbit(np.cumsum(x)), np.cumprod(z), np.cumsum(small)

    with cl.use_device("baseline"), clc.simulate(library=True), np.errstate(all="ignore"):
        run(totals, np.float32([-0.0, -0.0, 1]), np.complex64([np.inf, 1]), np.float16([2048] + [1] * 40))


def test_a_loop_that_swaps_its_own_arrays_stays_parallel_inside_another():
    def powers(a, out):
        for i in range(len(out)):
            for j in range(out.shape[1]):
                row = a[j] + i
                for _ in range(3):
                    row = row[::-1] * row % 5
                out[i, j] = row.sum()

    with cl.use_device("baseline"):
        plan = xp.jit(powers, strict=True).explain(xp.array(numbers(9, 6)), xp.array(numbers(8, 9)))
    assert "a loop on the host" not in plan
