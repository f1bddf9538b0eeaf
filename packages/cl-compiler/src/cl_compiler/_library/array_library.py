"""NumPy functions on small arrays that are written in the kernel language."""

from __future__ import annotations

from typing import Any

import numpy as np

from cl_compiler._errors import Refusal
from cl_compiler._intrinsics import unroll
from cl_compiler._typing.meanings import Meanings

meanings = Meanings()


def _vector(values: Any) -> Any:
    array = np.asarray(values)
    if array.ndim != 1:
        refuse("in a kernel, this function takes only a 1-d array", "Apply it to each row in a loop.")
    return array


def one_matrix(values: Any) -> Any:
    """The argument of a function of `np.linalg` as an array."""
    array = np.asarray(values)
    if array.ndim != 2:
        refuse("in a kernel, this function takes only one matrix", "Apply it to each matrix in a loop.")
    return array


def square_matrix(values: Any) -> Any:
    """`one_matrix` for a function that needs a square."""
    array = one_matrix(values)
    if len(array) != array.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return array


def refuse(problem: str, remedy: str) -> None:
    """Reject the kernel at compile time, unless this call is in a branch that is dropped."""
    raise Refusal(problem, remedy)


meanings.lowers(refuse)(lambda context, problem, remedy: refuse(problem, remedy))


@meanings.overload(np.flip)
def _flip(m: Any) -> Any:
    array = np.asarray(m)
    return array[(slice(None, None, -1),) * array.ndim]


@meanings.overload(np.roll)
def _roll(a: Any, shift: int) -> Any:
    source = _vector(a)
    result = np.empty_like(source)
    for place in unroll(range(len(result))):
        result[place] = source[(place - shift) % len(result)]
    return result


@meanings.overload(np.diff)
def _diff(a: Any) -> Any:
    array = np.array(a)
    later, earlier = array[..., 1:], array[..., :-1]
    return later != earlier if array.dtype == np.bool_ else later - earlier


@meanings.overload(np.atleast_1d)
def _atleast_1d(a: Any, /) -> Any:
    array = np.asarray(a)
    return array if array.ndim else array[None]


@meanings.overload(np.atleast_2d)
def _atleast_2d(a: Any, /) -> Any:
    array = np.atleast_1d(a)
    return array if array.ndim > 1 else array[None]


@meanings.overload(np.vstack)
def _vstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_2d(part) for part in tup])


@meanings.overload(np.column_stack)
def _column_stack(tup: Any) -> Any:
    return np.concatenate([np.atleast_2d(part).T if np.ndim(part) < 2 else part for part in tup], 1)


@meanings.overload(np.append)
def _append(arr: Any, values: Any) -> Any:
    return np.concatenate((np.asarray(arr).flatten(), np.asarray(values).flatten()))


@meanings.overload(np.split)
def _split(ary: Any, indices_or_sections: Any) -> Any:
    cuts = indices_or_sections
    if isinstance(cuts, (int, np.integer)):
        if len(ary) % cuts:
            raise ValueError("array split does not result in an equal division")
        return [ary[part * len(ary) // cuts : (part + 1) * len(ary) // cuts] for part in range(cuts)]
    return [ary[start:stop] for start, stop in zip((0, *cuts), (*cuts, None), strict=True)]


@meanings.overload(np.count_nonzero)
def _count_nonzero(a: Any) -> Any:
    return np.sum(np.asarray(a) != 0) if np.ndim(a) != 1 else np.int64(sum(1 for value in a if value))


@meanings.overload(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    total = np.zeros_like(x)[()] if np.isscalar(x) else np.zeros_like(x)
    for coefficient in _vector(p):
        total = total * x + coefficient
    return total


def _before(one: Any, other: Any) -> Any:
    """NumPy's order, in which NaN is last."""
    if one.dtype.kind == "c":
        refuse("a kernel cannot order complex numbers", "Order their parts or their sizes.")
    return one < other or (other != other and one == one)


@meanings.overload(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    table, value = _vector(a), np.asarray(v)[()]
    if side not in ("left", "right") or np.ndim(v):
        refuse('a kernel searches for one number, on the side "left" or "right"', "Use a loop for several.")
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) >> 1
        if _before(table[middle], value) if side == "left" else not _before(value, table[middle]):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


@meanings.overload(np.interp)
def _interp(x: Any, xp: Any, fp: Any) -> Any:
    knots, values = _vector(xp), _vector(fp)
    if len(knots) != len(values) or not len(knots):
        raise ValueError("fp and xp must have the same length, and not be empty")
    right = int(np.searchsorted(knots, x, "right"))
    if x != x:
        result = float(x)
    elif right == 0 or right == len(knots) or x == knots[right - 1]:
        result = float(values[max(right - 1, 0)])
    else:
        start, low, high = float(knots[right - 1]), float(values[right - 1]), float(values[right])
        slope = (high - low) / (float(knots[right]) - start)
        result = slope * (float(x) - start) + low
        if result != result:  # An infinite value gives NaN from one end, so try the other.
            result = low if low == high else slope * (float(x) - float(knots[right])) + high
    return np.asarray(result)[()]


@meanings.overload(np.sort)
def _sort(a: Any) -> Any:
    result = _vector(a).copy()
    for last in range(1, len(result)):
        value, place = result[last], last
        while place > 0 and _before(value, result[place - 1]):
            result[place] = result[place - 1]
            place -= 1
        result[place] = value
    return result


def inexact(*arrays: Any) -> Any:
    """The dtype in which `np.linalg` computes with some arrays."""
    return np.result_type(*[array.dtype if array.dtype.kind in "fc" else float for array in arrays])


def _eliminate(a: Any, b: Any) -> int:
    """Make `a` upper triangular by row operations, which `b` gets too. Give the sign of the swaps."""
    sign = 1
    for k in range(len(a)):
        pivot = k
        for row in range(k + 1, len(a)):
            if abs(a[row, k]) > abs(a[pivot, k]):
                pivot = row
        if pivot != k:
            a[k], a[pivot], b[k], b[pivot] = a[pivot].copy(), a[k].copy(), b[pivot].copy(), b[k].copy()
            sign = -sign
        for row in range(k + 1, len(a)):
            if a[k, k] != 0:
                factor = a[row, k] / a[k, k]
                a[row] -= factor * a[k]
                b[row] -= factor * b[k]
    return sign


@meanings.overload(np.linalg.det)
def _det(a: Any) -> Any:
    matrix = square_matrix(a)
    upper = matrix.astype(inexact(matrix))
    return _eliminate(upper, np.zeros((len(upper), 1), upper.dtype)) * np.prod(upper.diagonal())


@meanings.overload(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    matrix, known = square_matrix(a), np.asarray(b)
    upper, result = matrix.astype(inexact(matrix, known)), known.astype(inexact(matrix, known))
    if len(result) != len(upper):
        raise ValueError("solve: the matrix and the right-hand side differ in their number of rows")
    rows = result[:, None] if result.ndim == 1 else result
    _eliminate(upper, rows)
    for k in range(len(upper) - 1, -1, -1):
        if upper[k, k] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for column in range(k + 1, len(upper)):
            rows[k] -= upper[k, column] * rows[column]
        rows[k] /= upper[k, k]
    return result


@meanings.overload(np.linalg.inv)
def _inv(a: Any) -> Any:
    matrix = np.array(square_matrix(a))
    return np.linalg.solve(matrix, np.eye(len(matrix), dtype=inexact(matrix)))
