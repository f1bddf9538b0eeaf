"""Monte Carlo walks in float64 that end when they leave a disc, against Numba in parallel.

Each side draws from its own generator. Walks are right if their squared distances add up to the variances
of their steps, and all end outside the disc.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import Absent, Case, Peer, main, optional

import cl_compiler as clc
import cl_core as cl

RADIUS = 10.0
STEPS = {"uniform": (-(3**0.5), 3**0.5), "normal": (0.0, 1.0)}
"""The parameters that give each distribution a mean of 0 and a variance of 1."""


def walker(name: str, random: Any) -> Callable[[], tuple[int, float]]:
    """A function that gives one walk's number of steps and last squared distance."""
    draw, (first, second) = getattr(random, name), STEPS[name]

    def walk() -> tuple[int, float]:
        x = y = 0.0
        steps = 0
        while x * x + y * y < RADIUS**2:
            x += draw(first, second)
            y += draw(first, second)
            steps += 1
        return steps, x * x + y * y

    return walk


def ours(name: str, count: int) -> Peer:
    walk, out = walker(name, clc.random), cl.Buffer((count, 2), np.float64)

    @clc.kernel
    def walks(out: Any) -> None:
        i = clc.global_id()
        out[i, 0], out[i, 1] = walk()

    return Peer(lambda: walks(out, global_size=count), out.to_host, finish=cl.synchronize)


def with_numba(name: str, count: int) -> Peer | Absent:
    if not (numba := optional("numba")):
        return Absent()
    walk, out = numba.njit(walker(name, np.random)), np.empty((count, 2))

    @numba.njit(parallel=True)
    def walks(out: Any) -> None:
        for i in numba.prange(len(out)):
            out[i, 0], out[i, 1] = walk()

    return Peer(lambda: walks(out), lambda: out)


def is_right(found: Any) -> bool:
    steps, squares = found.T
    return bool(squares.min() >= RADIUS**2 and abs(squares.sum() / (2 * steps.sum()) - 1) < 0.04)


def cases(options: argparse.Namespace) -> Iterator[Case]:
    count = 10_000 if options.quick else 100_000
    for name in STEPS if "fp64" in cl.device().features else ():
        if options.wanted(title := f"{count:,} walks with {name} steps"):
            peers = {"ours": ours(name, count), "Numba, parallel": with_numba(name, count)}
            yield Case(title, peers, is_right, rounds=7, targets={"Numba, parallel": 1})


if __name__ == "__main__":
    main(cases, __doc__)
