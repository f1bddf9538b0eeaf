"""QR by Householder's reflections, with LAPACK's signs and storage."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_compiler._library.factorisations.scaling import (
    load_scaled,
    scale_of_vector,
    squared,
    sum_of_squares,
)
from cl_compiler._library.factorisations.teams import Team


def reflector(head: Any, tail: Any) -> tuple[Any, Any, Any]:
    """The reflection `I - tau * outer(v, conj(v))` whose adjoint leaves a vector only a real first element.

    `head` is that element now, and `tail` the sum of the others' squares. Gives the new element, `tau`, and
    the factor that turns the others into those of `v`, whose first element is 1.
    """
    number = head.dtype.type
    if tail == 0 and head.imag == 0:
        return head.real, number(0), number(0)
    length = -np.copysign(np.sqrt(squared(head) + tail), head.real)
    if head.dtype.kind == "c":
        tau = number(complex((length - head.real) / length, -head.imag / length))
    else:
        tau = (length - head) / length
    return length, tau, 1 / (head - length)


def _reflect(team: Team, v: Any, start: Any, tau: Any, x: Any) -> None:
    total = team.total(start + 1, len(v), lambda row: v[row].conjugate() * x[row], x.dtype.type(0))
    total = tau * (total + x[start])
    x[start] -= total
    for row in team.serial(start + 1, len(v)):
        x[row] -= total * v[row]


def triangularise(team: Team, a: Any, taus: Any) -> None:
    """Replace `a` by R, with the reflections' vectors below the diagonal."""
    height, width = a.shape
    for step in team.serial(0, min(height, width)):
        v = a[:, step]
        scale = scale_of_vector(team, v, step)
        head, tau, factor = reflector(scale.apply(v[step]), sum_of_squares(team, v, step + 1, scale))
        team.wait()
        for row in team.each(step + 1, height):
            v[row] = scale.apply(v[row]) * factor
        if team.leads():
            v[step], taus[step] = scale.undo(head), tau
        team.wait()
        for column in team.each(step + 1, width):
            _reflect(team, v, step, tau.conjugate(), a[:, column])
        team.wait()


def accumulate(team: Team, a: Any, taus: Any, q: Any) -> None:
    """Fill `q` with the leading columns of Q, from what `triangularise` left."""
    for column in team.each(0, q.shape[1]):
        for row in team.serial(0, len(q)):
            q[row, column] = row == column
        for step in team.serial(min(column, min(a.shape) - 1), -1, -1):
            _reflect(team, a[:, step], step, taus[step], q[:, column])
    team.wait()


def factor_qr(team: Team, matrix: Any, work: Any, q: Any, r: Any, raw_taus: Any = None) -> None:
    """Fill `r`, and `q` unless it is None. With `raw_taus`, the results are those of NumPy's mode "raw".

    `work` has a matrix that holds `matrix`, and a second that holds `q`.
    """
    height, width = matrix.shape
    a, taus = work[0, :height, :width], team.vector(min(height, width), work.dtype)
    scale, _ = load_scaled(team, lambda row, column: matrix[row, column], a)
    triangularise(team, a, taus)
    for row in team.down(len(r)):
        for column in team.across(width):
            below = r.dtype.type(0) if raw_taus is None else a[row, column]
            r[row, column] = scale.undo(a[row, column]) if row <= column else below
    if raw_taus is not None:
        for step in team.each(0, min(height, width)):
            raw_taus[step] = taus[step]
    if q is not None:
        accumulate(team, a, taus, work[1, :height, : q.shape[1]])
        for row in team.down(height):
            for column in team.across(q.shape[1]):
                q[row, column] = work[1, row, column]
