"""Fuzz for a long time: `PYTHONPATH=tests python -m fuzz 0:20000 --device pocl --processes 16`."""

import argparse
import collections
import time

import cl_core as cl
from fuzz import stored, workers
from fuzz.programs import generate
from fuzz.reduction import reduce
from fuzz.trial import Outcome, targets_of, trial
from fuzz.vectors import force_vectors
from restrictions import resolve


def _work(pipe, options):
    if options.vectors:
        force_vectors(setattr, options.vectors)
    every = [options.target] if options.target else targets_of(cl.device())
    while (request := pipe.recv()) is not None:
        seed, smaller = request if isinstance(request, tuple) else (request, None)
        program = smaller or generate(seed, "fp64" in cl.device().features)
        # Each kind of program and each style of launch still meets each target.
        targets = [every[seed // 10 % len(every)]] if options.once else every
        try:
            outcome = trial(program, seed, targets, options.once)
        except (NameError, TypeError, KeyError):  # CPython needed a statement that is gone.
            if not smaller:
                raise
            outcome = Outcome(collections.Counter(), None)
        pipe.send((outcome, program))


def _reduced(program, seed, problem, options):
    """A smaller program with the same kind of disagreement, and that disagreement."""
    with workers.isolated(_work, options) as ask:

        def disagrees(smaller):
            nonlocal problem
            found = ask((seed, smaller)).disagreement
            if same := bool(found and found.kind == problem.kind):
                problem = found
            return same

        return reduce(program, disagrees), problem


def main():
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    workers.add_arguments(parser)
    parser.add_argument("--target", choices=["spirv", "opencl-c"], help="default: each that the device takes")
    parser.add_argument("--vectors", type=int, help="vectorise all that can be, for registers of these bits")
    parser.add_argument(
        "--once", action="store_true", help="build and launch each kernel once, for more kernels"
    )
    parser.add_argument("--reduce", action="store_true", help="shrink each program that disagrees")
    options = parser.parse_args()
    if options.device:
        cl.set_device(resolve(options.device))
    device = cl.device()
    counts, failed, started = collections.Counter(), collections.defaultdict(list), time.monotonic()
    for seed, (found, problem), program in workers.outcomes(_work, options):
        counts += found + collections.Counter(["seeds"])
        if problem:
            failed[problem.kind].append(seed)
            print(f"\nseed {seed}: {problem.kind}", flush=True)
            program = program or generate(seed, "fp64" in device.features)
            if options.reduce:
                program, problem = _reduced(program, seed, problem, options)
            if options.save:
                options.save.mkdir(parents=True, exist_ok=True)
                (options.save / f"{seed}.txt").write_text(stored.dumps(program, seed), "utf-8")
            if sum(map(len, failed.values())) <= options.show:
                lines = program.text.splitlines()
                print(
                    problem.detail,
                    *(f"{n:3} {line}" for n, line in enumerate(lines, 1)),
                    sep="\n",
                    flush=True,
                )
    return workers.summarise(device, options, counts, failed, started)
