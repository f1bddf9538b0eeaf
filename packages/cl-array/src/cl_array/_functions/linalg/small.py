"""Kernels for stacks of small matrices: a work-item keeps a whole matrix in its registers."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._base.language import clc
from cl_array._functions.kernels import kernel
from cl_array._functions.linalg.operands import working_dtype


def is_small(a: CLArray) -> bool:
    """Whether a matrix of a stack fits the registers of a work-item."""
    return a.shape[-1] <= (8 if working_dtype(a).itemsize <= 8 else 6)


def magnitude(x: Any) -> Any:
    """LAPACK's measure of a pivot, which needs no square root."""
    return abs(x.real) + abs(x.imag) if x.dtype.kind == "c" else abs(x)


def multiplier(x: Any, pivot: Any) -> Any:
    """`x / pivot`, but exactly 1 if they are equal, so that a singular matrix gives an exact zero."""
    return x if pivot == 0 else x.dtype.type(1) if x == pivot else x / pivot


def _eliminate(rows: Any) -> Any:
    """Elimination with partial pivoting: the rows of U from the diagonal on, and the permutation's sign."""
    upper: Any = ()
    is_odd = False
    for _ in clc.unroll(range(len(rows))):
        top = rows[0]
        others: Any = ()
        for row in rows[1:]:
            is_better = magnitude(row[0]) > magnitude(top[0]) or row[0] != row[0]
            is_odd = is_odd != is_better
            others = (*others, [top[j] if is_better else row[j] for j in range(len(row))])
            top = [row[j] if is_better else top[j] for j in range(len(row))]
        upper, rows = (*upper, top), ()
        for row in others:
            factor = multiplier(row[0], top[0])
            rows = (*rows, [row[j] - factor * top[j] for j in range(1, len(row))])
    return upper, is_odd


@kernel(fma=True)
def solve_each(a: Any, b: Any, x: Any, failed: Any, size: clc.Const) -> None:
    """`x[i, :, j] = solve(a[i], b[i, :, j])`, where None is the identity.

    Each column repeats the elimination, which costs no traffic.
    """
    n: Any = size
    i, j = divmod(clc.global_id(0), x.shape[2])
    side = [a.dtype.type(row == j) if b is None else b[i, row, j] for row in range(n)]
    upper, _ = _eliminate([(*clc.load_vector(a, (i, row, 0), n), side[row]) for row in range(n)])
    known: Any = ()
    for row in upper[::-1]:
        total = row[-1]
        for k in clc.unroll(range(len(known))):
            total -= row[1 + k] * known[k]
        known = (total / row[0], *known)
        if row[0] == 0:
            failed[0] = 1
    for k in clc.unroll(range(n)):
        x[i, k, j] = known[k]


@kernel(fma=True)
def pivots_of_each(a: Any, pivots: Any, size: clc.Const) -> None:
    """Numbers whose product is the determinant."""
    n: Any = size
    i = clc.global_id(0)
    upper, is_odd = _eliminate([clc.load_vector(a, (i, row, 0), n) for row in range(n)])
    for k in clc.unroll(range(n)):
        pivots[i, k] = -upper[k][0] if k == 0 and is_odd else upper[k][0]


@kernel(fma=True)
def cholesky_of_each(a: Any, out: Any, failed: Any, size: clc.Const) -> None:
    """The lower factor, from the lower triangle."""
    n: Any = size
    i = clc.global_id(0)
    lower: Any = ()
    for row in clc.unroll(range(n)):
        given = clc.load_vector(a, (i, row, 0), n)
        line: Any = ()
        square = given[row].real
        for column in clc.unroll(range(row)):
            total = given[column]
            for k in clc.unroll(range(column)):
                total -= line[k] * lower[column][k].conjugate()
            line = (*line, total / lower[column][column].real)
            square -= (line[column] * line[column].conjugate()).real
        if square <= 0:
            failed[0] = 1
        line = (*line, a.dtype.type(np.sqrt(square)))
        lower = (*lower, line)
        clc.store_vector(out, (i, row, 0), (*line, *[a.dtype.type(0) for _ in range(n - 1 - row)]))
