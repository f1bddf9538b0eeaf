"""cl-compiler's part of `python -m cl_core --check`: kernels of the kinds that drivers get wrong."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import cl_compiler as clc
import cl_core as cl
from cl_compiler._typing.libraries import register_library

register_library("cl_compiler", exclude=[__name__])  # These kernels get all the checks of a user's.

_SPECIAL = [0.0, -0.0, 1.0001, -2.5, 41.0, 70000.0, np.inf, -np.inf, np.nan]


def _compare(target: str, formulas: Callable[..., Any], numbers: Any, rtol: float = 0) -> None:
    """Check formulas of two arguments on every pair of some numbers."""

    def apply(out: Any, a: Any, b: Any) -> None:
        i = clc.global_id()
        for row, result in enumerate(formulas(a[i], b[i])):
            out[row, i] = out.dtype.type(result)

    a, b = (each.ravel() for each in np.meshgrid(numbers, numbers))
    with np.errstate(all="ignore"):
        wanted = np.array(formulas(a, b)).astype(a.dtype)
    found = np.zeros_like(wanted)
    clc.kernel(target=target)(apply)(found, a, b, global_size=a.size)
    for row, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        same: Any = functools.partial(assert_allclose, rtol=rtol) if rtol else assert_array_equal
        same(ours, theirs, err_msg=f"formula {row} on {a.dtype}")


def integers(target: str) -> None:
    def formulas(a: Any, b: Any) -> Any:
        return a * b, a - b, -a, a // b, a % b, a >> (b & 7), ~np.minimum(a, b), np.maximum(a, 0) != 0

    for dtype in np.int16, np.uint32, np.int64:
        ends = np.iinfo(dtype)
        _compare(target, formulas, np.array([0, 1, 7, 100, ends.min, ends.min + 3, ends.max], dtype))


def special_floats(target: str) -> None:
    def formulas(a: Any, b: Any) -> Any:
        return (
            a - a,
            (a + b) - b,
            a * 0,
            a / 0,
            0 / a,
            a < b,
            a != a,
            np.maximum(a, b),
            np.floor(a),
            np.isinf(a),
        )

    _compare(target, formulas, np.array(_SPECIAL, np.float32))


def quotients(target: str) -> None:
    def formulas(a: Any, b: Any) -> Any:
        return a * b / b, a // b, np.sqrt(a * a)

    _compare(target, formulas, np.arange(1, 200, dtype=np.float32))


def halves(target: str) -> None:
    def formulas(a: Any, b: Any) -> Any:
        return np.float16(a), np.float16(a) * np.float16(b)

    _compare(target, formulas, np.array(_SPECIAL, np.float32))


def functions(target: str) -> None:
    def formulas(a: Any, b: Any) -> Any:
        return np.exp(a), np.log(a), np.sin(a), np.tanh(a), np.arctan2(a, b), np.hypot(a, b), abs(a) ** b

    for dtype in (np.float32, np.float64)[: 1 + ("fp64" in cl.device().features)]:
        _compare(target, formulas, np.linspace(-3, 5, 20, dtype=dtype), 32 * float(np.finfo(dtype).eps))


def loops(target: str) -> None:
    def tally(out: Any, i: Any) -> None:
        counts, n = np.zeros(4, np.int16), i + 1
        while n != 1:
            counts[n & 3] += 1
            n = 3 * n + 1 if n % 2 else n // 2
        out[i] = counts

    found, wanted = np.zeros((2, 300, 4), np.int16)
    clc.kernel(target=target)(lambda out: tally(out, clc.global_id()))(found, global_size=300)
    for i in range(300):
        tally(wanted, i)
    assert_array_equal(found, wanted)


def failures(target: str) -> None:
    def gather(out: Any, places: Any) -> None:
        out[clc.global_id()] = places[places[clc.global_id()]]

    places = np.arange(1, 101, dtype=np.int32)
    with np.testing.assert_raises_regex(IndexError, "100"):
        clc.kernel(target=target)(gather)(np.zeros_like(places), places, global_size=100)


def groups(target: str) -> None:
    def cooperate(out: Any, totals: Any, a: Any) -> None:
        i, item = clc.global_id(), clc.local_id()
        shared = clc.local_array(30, np.int32)
        shared[item] = a[i]
        clc.barrier()
        out[0, i] = shared[29 - item]
        out[1, i] = clc.group_scan(operator.add, a[i])
        clc.atomic_add(totals, 0, np.float32(a[i]))
        if clc.has_feature("subgroups"):
            count = clc.sub_group_reduce(operator.add, np.int32(1))
            if clc.sub_group_local_id() == 0:
                clc.atomic_add(totals, 1, np.float32(count))
        else:
            clc.atomic_add(totals, 1, 1)

    a = np.arange(3000, dtype=np.int32).reshape(-1, 30) % 7
    out, totals = np.zeros((2, a.size), np.int32), np.zeros(2, np.float32)
    clc.kernel(target=target)(cooperate)(out, totals, a.ravel(), global_size=a.size, local_size=30)
    assert_array_equal(out, [a[:, ::-1].ravel(), a.cumsum(1).ravel()])
    assert_array_equal(totals, [a.sum(), a.size])


def checks() -> dict[str, Callable[[], None]]:
    """The checks by name, for each target that the current device takes."""
    targets = ("opencl-c", "spirv")[: 1 + ("spirv" in cl.device().features)]
    return {
        f"{check.__name__.replace('_', ' ')}, as {target}": functools.partial(check, target)
        for check in (integers, special_floats, quotients, halves, functions, loops, failures, groups)
        for target in targets
    }
