"""Eigenvalues, singular values and QR of stacks of small matrices, each in one launch.

The algorithms are the compiler's own. In a long stack of tiny matrices a work-item keeps one in its
registers. Otherwise a group takes each, and one kernel serves every shape.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import allocate
from cl_array._base import tuning
from cl_array._base.dtypes import real_dtype
from cl_array._base.groups import in_groups
from cl_array._base.language import clc, compiler
from cl_array._base.layout import Shape
from cl_array._functions.host import uses_numpy
from cl_array._functions.kernels import kernel
from cl_array._functions.linalg.operands import as_stack, working_dtype

LARGEST = 32
"""The longest side of a matrix that these kernels take."""


def _eigh(team: Any, matrix: Any, work: Any, is_upper: Any, values: Any, vectors: Any = None) -> Any:
    return compiler.factor_eigh(team, matrix, is_upper, work, values, vectors)


def _svd(team: Any, matrix: Any, work: Any, is_wide: Any, values: Any, u: Any = None, vh: Any = None) -> Any:
    if is_wide:
        matrix, u, vh = matrix.T, None if vh is None else vh.T, None if u is None else u.T
    return compiler.factor_svd(team, matrix, work, u, values, vh)


def _qr(team: Any, matrix: Any, work: Any, is_raw: Any, r: Any, other: Any = None) -> Any:
    compiler.factor_qr(team, matrix, work, None if is_raw else other, r, other if is_raw else None)
    return True


class Job(NamedTuple):
    """What to compute for each matrix."""

    algorithm: Callable[..., Any]
    option: bool
    work: Shape
    results: tuple[Shape, ...]


def eigh_job(n: int, is_upper: bool, has_vectors: bool) -> Job:
    """The eigenvalues, and then any vectors."""
    return Job(_eigh, is_upper, (1 + has_vectors, n, n), ((n,), (n, n))[: 1 + has_vectors])


def svd_job(height: int, width: int, has_vectors: bool, is_full: bool) -> Job:
    """The singular values, and then any U and Vh."""
    short, long = sorted((height, width))
    if not has_vectors:
        return Job(_svd, height < width, (1, long, short), ((short,),))
    factors = ((height, height), (width, width)) if is_full else ((height, short), (short, width))
    return Job(_svd, height < width, (2, long, long if is_full else short), ((short,), *factors))


def qr_job(height: int, width: int, mode: str) -> Job:
    """R, and then any Q. In mode "raw", the reflections with R, and then their factors."""
    inner = height if mode == "complete" else min(height, width)
    if mode == "raw":
        return Job(_qr, True, (1, height, width), ((height, width), (inner,)))
    if mode == "r":
        return Job(_qr, False, (1, height, width), ((inner, width),))
    return Job(_qr, False, (2, height, max(width, inner)), ((inner, width), (height, inner)))


@kernel(fma=True)
def _by_items(a: Any, results: Any, failed: Any, constants: clc.Const) -> None:
    plan: Any = constants
    job, (height, width), dtype, unrolls = plan
    i = clc.global_id(0)
    team, matrix = compiler.Team(unrolls=unrolls), np.empty((height, width), dtype)
    for row in team.serial(0, height):
        for column in team.serial(0, width):
            matrix[row, column] = a[i, row, column]
    own = (*[np.empty(job.results[at], results[at].dtype) for at in range(len(results))],)
    if not job.algorithm(team, matrix, np.empty(job.work, dtype), job.option, *own):
        failed[0] = 1
    for at in clc.unroll(range(len(results))):
        for place in team.serial(0, own[at].size):
            results[at][i, place] = own[at].reshape(-1)[place]


@kernel(fma=True)
def _by_groups(a: Any, results: Any, failed: Any, algorithm: Any, option: clc.Const, work: Any) -> None:
    """`work` is the shape of a local array, or else global memory for each group."""
    i, team = clc.group_id(0), compiler.Team(is_group=True)
    space = clc.local_array(work, a.dtype) if isinstance(work, tuple) else work[i]
    if not algorithm(team, a[i], space, option, *[each[i] for each in results]):
        failed[0] = 1


def _fits_items(a: CLArray, job: Job) -> bool:
    return compiler.Team.alone(math.prod(job.work[1:]), a.dtype.kind == "c", len(job.results) == 3).unrolls


def suits(a: CLArray, job: Job) -> bool:
    """Whether these kernels take an array of matrices, and on a CPU beat LAPACK."""
    is_small = max(a.shape[-2:]) <= LARGEST
    if uses_numpy(a.device):
        is_quick = job.algorithm is _qr or math.prod(job.work[1:]) <= tuning.CPU_JACOBI_UP_TO
        return is_small and is_quick and a.size >= tuning.CPU_FACTOR_KERNEL_FROM
    return is_small and a.size > 0


def factor(a: CLArray, job: Job, failed: CLArray | None = None) -> list[CLArray]:
    """The job's results for an array that `suits` it. `failed[0]` is set if a matrix does not converge."""
    batch, device = a.shape[:-2], a.device
    count, stack = math.prod(batch), as_stack(a)
    dtypes = [a.dtype if job.algorithm is _qr else real_dtype(a.dtype), a.dtype, a.dtype]
    if uses_numpy(device) or (count >= tuning.FACTOR_BY_ITEMS_FROM and _fits_items(a, job)):
        shapes = [(count, math.prod(shape)) for shape in job.results]
        results = tuple(map(allocate, shapes, dtypes, [device] * 3))
        _by_items(
            stack,
            results,
            failed,
            (job, a.shape[-2:], working_dtype(a), _fits_items(a, job)),
            global_size=count,
        )
    else:
        results = tuple(map(allocate, [(count, *shape) for shape in job.results], dtypes, [device] * 3))
        planes, height, width = job.work
        shape = planes, height, width | 1  # An odd length spreads a column over the banks.
        fits = math.prod(shape) * a.itemsize + 4096 <= device.local_memory_size
        work = shape if fits else allocate((count, *shape), a.dtype, device)

        def launch(group: int) -> None:
            sizes = {"global_size": count * group, "local_size": group}
            _by_groups(stack, results, failed, job.algorithm, job.option, work, **sizes)

        in_groups(device, launch, 32 if height * width <= 256 else 64)
    return [each.reshape(batch + shape) for each, shape in zip(results, job.results, strict=True)]
