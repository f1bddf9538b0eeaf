"""A quick slice of the fuzzer, and proof that it notices each kind of disagreement."""

import numpy as np
import pytest

from fuzz import reference
from fuzz.launches import GUARD, launches
from fuzz.programs import Program, Target, generate
from fuzz.trial import compare, trial

SEEDS = 6


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_kernel_agrees_with_cpython(seed, device, target):
    seed += SEEDS * (target == "spirv")
    program = generate(seed, "fp64" in device.features)
    counts, problem = trial(program, seed, [target])
    assert problem is None, f"{problem.kind}: {problem.detail}\n{program.text}"
    if not counts["kernels agreed"]:
        pytest.skip(*counts)


def _program(statement):
    text = f"def generated(out, bins, shift):\n    i = global_id(0)\n    {statement}\n"
    return Program(text, 1, (), (Target("out", np.int32, ("{0}",), False),), {"shift": int}, False)


def test_each_kind_of_disagreement_is_noticed():
    program = _program("out[i] = 7 // (i - 1)")
    launch = next(launches(program, 0))
    wanted, failures = reference.run(program.text, launch)
    assert failures == {reference.Failure(ZeroDivisionError, 3, (1,))}

    def verdict(place=None, cls=ZeroDivisionError, line=3, item=1):
        found = {name: whole.copy() for name, whole in wanted.items()}
        if place is not None:
            found["out"][place] += 1
        error = cls and cls(f'  File "<fuzz 0>", line {line}\nIt was raised by work-item {item}.')
        problem = compare(launch, found, error, wanted, failures)
        return problem and problem.kind

    assert verdict() is None
    assert verdict(GUARD - 1) == verdict(-GUARD) == "stray write"
    assert verdict(launch.arrays["out"].part(np.arange(len(wanted["out"])))[0]) == "wrong value"
    assert verdict(cls=None) == "missing exception"
    assert verdict(cls=IndexError) == verdict(line=2) == verdict(item=2) == "wrong exception"


def test_a_program_with_a_divergent_barrier_is_not_compared():
    program = _program("if i == 1: barrier()")
    launch = next(launches(program, 0))._replace(local_size=None)
    with pytest.raises(AssertionError, match="one group waits on lines 4 and 3"):
        reference.run(program.text, launch)


def test_a_barrier_does_not_depend_on_an_items_own_view():
    program = generate(700802, fp64=True)  # It has one array argument, then such a view, then such a branch.
    assert "    barrier()" in program.text
    assert not reference.run(program.text, next(launches(program, 700802)))[1]
