"""Set an ensemble up, and launch one work-item for each problem."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cl_ka_ext import ki

from ._methods import RK4, DormandPrince, Rhs

_WAVES = 4
_USUAL_GROUP = 128


@dataclass(frozen=True)
class Problem:
    """The equations `du/dt = rhs(t, u, params)`, once for each row of `u0`.

    `u0` has shape (problems, variables), and its dtype, float32 or float64, is that of the whole solution.
    `params` is an array of records with one for each problem, or nested tuples and dataclasses for all.
    """

    rhs: Rhs
    u0: Any
    params: Any = None


class Solution(NamedTuple):
    """`u[i, j]` is the state of problem `i` at time `t[j]`. Where `success[i]` is false, it ends in NaNs."""

    t: Any
    u: Any
    success: Any


def _integrate(
    problem: Problem,
    method: Any,
    t: Any,
    out: Any,
    success: Any,
    variables: ki.Const[int],
    own: ki.Const[bool],
) -> None:
    i = ki.global_id(0)
    if i >= len(success):
        return
    u = np.array([problem.u0[i, variable] for variable in range(variables)])
    params = problem.params[i].copy() if own else problem.params

    def rhs(time: Any, state: Any, params: Any) -> Any:
        slope = np.asarray(problem.rhs(time, state, params), state.dtype)
        if slope.shape != state.shape:
            raise ValueError(f"rhs gives shape {slope.shape} for a state of shape {state.shape}")
        return slope

    step = (t[-1] - t[0]) / 1024
    for j in range(len(t)):
        if j > 0:
            u, step = method.advance(rhs, params, u, t[j - 1], t[j], step)
        u = u if np.isfinite(u).all() else np.full_like(u, np.nan)
        for variable in ki.unroll(range(variables)):
            out[j, variable, i] = u[variable]
    success[i] = not np.isnan(u[0])


def _group_size(backend: ki.Backend, kernel: ki.Kernel, count: int) -> int:
    """Small enough that every multiprocessor gets several groups, since problems differ in length."""
    share = count // (_WAVES * backend.multiprocessor_count)
    size = min(max(share, backend.sub_group_size or 16), _USUAL_GROUP)
    return min(1 << size.bit_length() - 1, kernel.max_work_group_size, *backend.max_work_group_dims(1))


def _saved_times(times: Sequence[float], dtype: np.dtype[Any]) -> Any:
    t = np.array(times, dtype)
    steps = np.diff(t.ravel())
    if t.ndim != 1 or len(t) < 2 or not np.isfinite(t).all() or not ((steps > 0).all() or (steps < 0).all()):
        raise ValueError(f"times must be two or more finite {dtype} numbers that only rise or only fall")
    return t


def solve(
    problem: Problem,
    times: Sequence[float],
    method: RK4 | DormandPrince,
    backend: str | ki.Backend | None = None,
) -> Solution:
    """Integrate from `times[0]`, and save the state at each time. The result's arrays are the back end's.

    The back end is given by name or as a value; by default it is that of `problem.u0`.
    """
    if not isinstance(backend, ki.Backend):
        backend = ki.get_backend(problem.u0) if backend is None else ki.backend(backend)
    shape: tuple[int, ...] = getattr(problem.u0, "shape", ())
    dtype = getattr(problem.u0, "dtype", None)
    if len(shape) != 2 or not shape[1] or dtype is None or dtype not in (np.float32, np.float64):
        raise TypeError("problem.u0 must be a float32 or float64 array of shape (problems, variables)")
    count, variables = shape
    own = (
        hasattr(problem.params, "device")
        and problem.params.dtype.names is not None
        and problem.params.ndim > 0
    )
    if own and problem.params.shape != (count,):
        raise ValueError(f"problem.params has shape {problem.params.shape}, and there are {count} problems")
    t = _saved_times(times, dtype)

    # Problems lie on the last axis, so that neighbouring work-items write neighbouring elements.
    out, success = backend.allocate((len(t), variables, count), dtype), backend.allocate(count, np.bool_)
    arguments = backend.adapt(problem, name="problem"), method, backend.adapt(t), out, success, variables, own
    kernel = backend.compile(_integrate, *arguments, fma=True)
    kernel(*arguments, ndrange=count, workgroup_size=_group_size(backend, kernel, count))
    backend.synchronize()
    return Solution(t, out.transpose(2, 0, 1), success)
