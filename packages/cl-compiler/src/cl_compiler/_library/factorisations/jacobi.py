"""Eigenvalues and singular values by Jacobi's rotations.

A round rotates disjoint pairs of neighbouring columns and swaps each pair. Rounds start at column 0 and at
column 1 in turn, so that within n rounds every two columns meet. The indices are then the same in every
second round, and unrolled code needs only two rounds.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_compiler._intrinsics import unroll
from cl_compiler._library.factorisations.householder import accumulate, triangularise
from cl_compiler._library.factorisations.scaling import (
    headroom,
    load_scaled,
    scale_of_vector,
    size_of,
    squared,
    sum_of_squares,
    times,
)
from cl_compiler._library.factorisations.teams import Team

_MOST_SWEEPS = 60


def _epsilon(real: Any) -> float:
    return 2.0**-23 if real.dtype == np.float32 else 2.0**-52


def _rotation(first: Any, second: Any, between: Any) -> tuple[Any, Any, Any]:
    """What diagonalises a Hermitian matrix of 2 x 2: `1 - cosine`, the sine, and the diagonal's change."""
    size = abs(between) if between.dtype.kind == "c" else between
    cotangent = (second - first) / (2 * size)
    steep = abs(cotangent)
    tangent = np.copysign(1 / (steep + (np.sqrt(1 + steep * steep) if steep < 2**30 else steep)), cotangent)
    secant = np.sqrt(1 + tangent * tangent)
    part = tangent / (secant * (1 + secant))
    sine = part * (1 + secant)
    return tangent * part, times(between, sine / size) if between.dtype.kind == "c" else sine, tangent * size


def _turned(x: Any, y: Any, versine: Any, sine: Any) -> tuple[Any, Any]:
    """Two elements of a row, rotated and swapped. In this form a small angle makes only one rounding."""
    return y + (sine * x - times(y, versine)), x - (sine.conjugate() * y + times(x, versine))


def _turn_columns(team: Team, a: Any, first: Any, versines: Any, sines: Any) -> None:
    for row in team.down(len(a)):
        for pair in team.across((a.shape[1] - first) // 2):
            p = first + 2 * pair
            a[row, p], a[row, p + 1] = _turned(a[row, p], a[row, p + 1], versines[pair], sines[pair])


def _sweep_until_settled(
    team: Team, n: Any, work: Any, choose: Callable[..., Any], turn: Callable[..., None]
) -> bool:
    """Run sweeps until one finds no pair that needs a rotation, and return whether that happened.

    `choose(p, sweep)` gives the versine and sine for columns p and p + 1, and whether they were needed.
    `turn(first, versines, sines)` applies those of a round.
    """
    versines, sines = team.vector(n // 2, work.real.dtype), team.vector(n // 2, work.dtype)
    is_needed = np.int32(0)
    for sweep in range(_MOST_SWEEPS):
        is_needed = np.int32(0)
        for _ in range((n + 1) // 2):
            for first in team.serial(0, 2):
                for pair in team.each(0, (n - first) // 2):
                    versines[pair], sines[pair], was_needed = choose(first + 2 * pair, sweep)
                    is_needed |= was_needed
                team.wait()
                turn(first, versines, sines)
                team.wait()
        is_needed = team.largest(is_needed)
        if not is_needed:
            break
    return not is_needed


def _rising_order(team: Team, n: Any, key: Callable[[Any], Any]) -> Any:
    """The places of n keys, none of which is NaN, from the smallest to the largest."""
    ranks, order = team.vector(n, np.int32), team.vector(n, np.int32)
    for own in team.each(0, n):
        rank = np.int32(0)
        for other in team.serial(0, n):
            rank += key(other) < key(own) or (key(other) == key(own) and other < own)
        ranks[own] = rank
    team.wait()
    for wanted in team.each(0, n):
        found = np.int32(0)
        for place in team.serial(0, n):
            found = np.int32(place) if ranks[place] == wanted else found
        order[wanted] = found
    team.wait()
    return order


def _start(team: Team, a: Any, v: Any, is_finite: Any) -> None:
    """Make `v` the identity. A matrix that is not finite becomes zero, so that it needs no rotation."""
    for row in team.down(len(a)):
        for column in team.across(a.shape[1]):
            a[row, column] = a[row, column] if is_finite else 0
    if v is not None:
        for row in team.down(len(v)):
            for column in team.across(len(v)):
                v[row, column] = row == column
    team.wait()


def _turn_lower_triangle(team: Team, a: Any, first: Any, versines: Any, sines: Any) -> None:
    """Rotate the rows and the columns of a Hermitian matrix, apart from the pairs' own blocks."""
    n = len(a)
    for i in team.down((n - first) // 2):
        for j in team.across(i):
            p, q, conjugate = first + 2 * i, first + 2 * j, sines[i].conjugate()
            top = _turned(a[p, q], a[p, q + 1], versines[j], sines[j])
            bottom = _turned(a[p + 1, q], a[p + 1, q + 1], versines[j], sines[j])
            for side in unroll(range(2)):
                a[p, q + side], a[p + 1, q + side] = _turned(top[side], bottom[side], versines[i], conjugate)
    for i in team.each(0, (n - first) // 2):
        p = first + 2 * i
        if first:
            a[p, 0], a[p + 1, 0] = _turned(a[p, 0], a[p + 1, 0], versines[i], sines[i].conjugate())
        if (n - first) % 2:
            a[n - 1, p], a[n - 1, p + 1] = _turned(a[n - 1, p], a[n - 1, p + 1], versines[i], sines[i])


def factor_eigh(team: Team, matrix: Any, is_upper: Any, work: Any, values: Any, vectors: Any) -> bool:
    """Fill `values`, and `vectors` unless it is None. Return False where LAPACK would not converge.

    `work` has a matrix that holds `matrix`, and a second that holds `vectors`.
    """
    n = len(matrix)
    a, v = work[0, :n, :n], None if vectors is None else work[1, :n, :n]
    number, real = work.dtype.type, work.real.dtype.type

    def element(row: Any, column: Any) -> Any:
        if row < column:
            return number(0)
        value = number(matrix[column, row]).conjugate() if is_upper else number(matrix[row, column])
        if row == column:
            return number(value.real)
        return value if size_of(value) < math.inf else number(math.nan)

    scale, largest = load_scaled(team, element, a)
    is_finite, epsilon = largest < math.inf, _epsilon(largest)
    _start(team, a, v, is_finite)

    def choose(p: Any, sweep: Any) -> Any:
        first, second, between = a[p, p].real, a[p + 1, p + 1].real, a[p + 1, p].conjugate()
        floor = 2.0 ** headroom(largest) * epsilon**2
        is_needed = size_of(between) > max(epsilon / 4 * min(abs(first), abs(second)), real(floor))
        versine, sine, shift = (
            _rotation(first, second, between) if is_needed else (real(0), number(0), real(0))
        )
        a[p, p], a[p + 1, p + 1], a[p + 1, p] = second + shift, first - shift, 0
        return versine, sine, is_needed

    def turn(first: Any, versines: Any, sines: Any) -> None:
        _turn_lower_triangle(team, a, first, versines, sines)
        if v is not None:
            _turn_columns(team, v, first, versines, sines)

    is_settled = _sweep_until_settled(team, n, work, choose, turn)
    diagonal = a.diagonal().real
    order = _rising_order(team, n, lambda place: diagonal[place])
    for column in team.each(0, n):
        values[column] = scale.undo(team.pick(diagonal, n, order[column])) if is_finite else math.nan
    if v is not None:
        for row in team.down(n):
            for column in team.across(n):
                vectors[row, column] = team.pick(v[row], n, order[column]) if is_finite else math.nan
    return is_settled and (largest == largest or n <= 2)


def factor_svd(team: Team, matrix: Any, work: Any, u: Any, values: Any, vh: Any) -> bool:
    """Fill `values`, and `u` and `vh` unless they are None. Return False where LAPACK would not converge.

    The matrix has no more columns than rows. `work` has a matrix that holds it, or two that hold `u`.
    """
    height, n = matrix.shape
    a, v = work[0, :height, :n], None if u is None else work[1, :n, :n]
    number, real = work.dtype.type, work.real.dtype.type
    scale, largest = load_scaled(team, lambda row, column: matrix[row, column], a)
    is_finite, epsilon = largest < math.inf, _epsilon(largest)
    _start(team, a, v, is_finite)

    def choose(p: Any, sweep: Any) -> Any:
        first, second, between = real(0), real(0), number(0)
        for row in team.serial(0, height):
            x, y = a[row, p], a[row, p + 1]
            first, second, between = first + squared(x), second + squared(y), between + x.conjugate() * y
        noise = epsilon * np.sqrt(first) * np.sqrt(second)
        # Columns in excess of the rank may shrink for ever, so those far below the rounding errors are left.
        is_turned = (
            size_of(between) > noise / 4 and min(first, second) > 4.0 ** headroom(largest) * epsilon**4
        )
        versine, sine, _ = _rotation(first, second, between) if is_turned else (real(0), number(0), real(0))
        # The tolerance grows, since the rounding errors of long columns may exceed the first.
        return versine, sine, is_turned and size_of(between) > noise * (2 + sweep // 4)

    def turn(first: Any, versines: Any, sines: Any) -> None:
        _turn_columns(team, a, first, versines, sines)
        if v is not None:
            _turn_columns(team, v, first, versines, sines)

    is_settled = _sweep_until_settled(team, n, work, choose, turn)
    lengths = team.vector(n, work.real.dtype)
    for column in team.each(0, n):
        own = scale_of_vector(team, a[:, column], 0)
        lengths[column] = own.undo(np.sqrt(sum_of_squares(team, a[:, column], 0, own)))
    team.wait()
    order = _rising_order(team, n, lambda place: -lengths[place])
    for column in team.each(0, n):
        values[column] = scale.undo(team.pick(lengths, n, order[column])) if is_finite else math.nan
    if v is not None:
        for row in team.down(n):
            for column in team.across(n):
                vh[column, row] = team.pick(v[row], n, order[column]).conjugate() if is_finite else math.nan
        team.wait()
        _left_vectors(team, a, order, work, u, is_finite)
    return is_settled and largest == largest


def _left_vectors(team: Team, a: Any, order: Any, work: Any, u: Any, is_finite: Any) -> None:
    """U is the Q of the sorted columns. Unlike their directions, it is unitary whatever the rank."""
    height, n = a.shape
    ordered, q, taus = work[1, :height, :n], work[0, :height, : u.shape[1]], team.vector(n, work.dtype)
    for row in team.down(height):
        for column in team.across(n):
            ordered[row, column] = team.pick(a[row], n, order[column])
    team.wait()
    triangularise(team, ordered, taus)
    accumulate(team, ordered, taus, q)
    for row in team.down(height):
        for column in team.across(u.shape[1]):
            value = -q[row, column] if column < n and ordered[column, column].real < 0 else q[row, column]
            u[row, column] = value if is_finite else math.nan
