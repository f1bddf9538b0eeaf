"""A quick slice of the fuzzer, and proof that it notices each kind of disagreement."""

import inspect

import numpy as np
import pytest

import cl_compiler as clc
from cl_compiler import _pipeline
from cl_compiler._front.entry import Argument
from cl_compiler._passes import tuning
from cl_compiler._typing.draft import Options
from fuzz import reference, stored
from fuzz.general import Program, Target
from fuzz.launches import GUARD, launches
from fuzz.programs import WRITERS, generate
from fuzz.trial import compare, define, documented_refusal, trial
from fuzz.vectors import force_vectors

SEEDS = len(WRITERS)
TRANSLATED = 100
MOST_REFUSED = {True: 0, False: 1}
"""How many of those are refused today, with and without fp64."""


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_kernel_agrees_with_cpython(seed, device, target):
    seed += SEEDS * (target == "spirv")
    program = generate(seed, "fp64" in device.features)
    counts, problem = trial(program, seed, [target])
    assert problem is None, f"{problem.kind}: {problem.detail}\n{program.text}"
    assert counts["kernels agreed"], counts


def test_a_random_kernel_agrees_with_cpython_as_vectors(device, target, monkeypatch):
    seed, bits = (3, 256) if target == "spirv" else (4, 512)
    if not tuning.vector_bits(device):
        pytest.skip("the device gets no vector code")
    force_vectors(monkeypatch.setattr, bits)
    program = generate(seed, "fp64" in device.features)
    counts, problem = trial(program, seed, [target], once=True)
    assert problem is None, f"{problem.kind}: {problem.detail}\n{program.text}"
    assert counts["kernels agreed"], counts


def test_no_more_kernels_are_refused_than_before(device):
    """A refusal is no disagreement, so a compiler that refused everything would pass a campaign."""
    refused = {}
    for seed in range(TRANSLATED):
        program = generate(seed, "fp64" in device.features)
        launch = next(launches(program, seed))
        given = launch.arguments({name: array.part(array.whole) for name, array in launch.arrays.items()})
        function = define(program.text)
        arguments = [Argument(name, given[name]) for name in inspect.signature(function).parameters]
        try:
            _pipeline.translate(function, arguments, Options(), program.rank)
        except clc.CompileError as error:
            assert documented_refusal(error), f"seed {seed}: {error}"
            refused[seed] = documented_refusal(error)
    assert len(refused) <= MOST_REFUSED["fp64" in device.features], refused


def _program(statement):
    text = f"def generated(out, bins, shift):\n    i = global_id(0)\n    {statement}\n"
    return Program(text, 1, (), (Target("out", np.int32, ("{0}",), False),), {"shift": int}, False)


def test_each_kind_of_disagreement_is_noticed():
    program = _program("out[i] = 7 // (i - 1)")
    launch = next(launches(program, 0))
    wanted, failures, *_ = expected = reference.run(program.text, launch)
    assert failures == {reference.Failure(ZeroDivisionError, 3, (1,))}

    def verdict(place=None, cls=ZeroDivisionError, line=3, item=1):
        found = {name: whole.copy() for name, whole in wanted.items()}
        if place is not None:
            found["out"][place] += 1
        error = cls and cls(f'  File "<fuzz 0>", line {line}\nIt was raised by work-item {item}.')
        problem = compare(launch, found, error, expected)
        return problem and problem.kind

    assert verdict() is None
    assert verdict(GUARD - 1) == verdict(-GUARD) == "stray write"
    assert verdict(launch.arrays["out"].part(np.arange(len(wanted["out"])))[0]) == "wrong value"
    assert verdict(cls=None) == "missing exception"
    assert verdict(cls=IndexError) == verdict(line=2) == verdict(item=2) == "wrong exception"


def test_an_int_past_64_bits_may_raise_on_its_own_line_alone():
    program = _program("out[i] = (i + 1) * 2**62 * 2 % 5")
    launch = next(launches(program, 0))
    expected = reference.run(program.text, launch)

    def verdict(line):
        error = OverflowError(f'  File "<fuzz 0>", line {line}\nIt was raised by work-item 1.')
        return compare(launch, expected.wholes, error, expected)

    assert verdict(3) is None and verdict(2).kind == "wrong exception"
    unchanged = {name: array.whole for name, array in launch.arrays.items()}
    assert compare(launch, unchanged, None, expected).kind == "wrong value"


def test_a_reduction_is_over_the_items_that_reach_it_in_one_round():
    program = _program("for r in range(i % 3): out[i] = group_reduce(np.add, int32(1))")
    launch = next(launches(program, 0))._replace(global_size=(6,), local_size=(6,))
    out = launch.arrays["out"].part(reference.run(program.text, launch).wholes["out"])
    assert out[[1, 2, 4, 5]].tolist() == [4, 2, 4, 2]


def test_a_stored_program_comes_back_whole():
    for seed in range(len(WRITERS)):
        program = generate(seed, True)
        assert stored.loads(stored.dumps(program, seed)) == (program, seed)
