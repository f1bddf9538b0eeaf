"""Conjugate gradients and BiCGSTAB, as phases for `iteration`, with SciPy's arguments and results."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_array._array.arguments import ArrayLike, common_device
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray, zeros
from cl_array._array.inspection import result_type
from cl_array._base.dtypes import FLOAT32, default_float, real_dtype
from cl_array._functions.linalg.norms import norm
from cl_array._functions.sparse.iteration import (
    CONVERGED,
    EXHAUSTED,
    RUNNING,
    Goal,
    Operator,
    Phase,
    State,
    apply,
    iterate,
)
from cl_array._functions.sparse.matrix import Compressed, csr_array, is_sparse_matrix

# The rows of the vectors: the solution, the residual, the direction and its product, and BiCGSTAB's others.
_X, _R, _P, _AP, _MR, _SHADOW, _AR, _MP = range(8)
_MATRIX, _PRECONDITIONER = 0, 1
_RHO_BREAKDOWN, _OMEGA_BREAKDOWN = -10, -11


def _dot(vectors: Any, one: int, other: int, place: Any) -> Any:
    return np.conj(vectors[one, place]) * vectors[other, place]


def _status(state: State, square: Any, goal: Goal) -> int:
    """Whether to begin another iteration, given the squared norm of the residual."""
    residual = np.sqrt(square.real)
    if residual <= goal.residual:
        return CONVERGED
    return RUNNING if state.count < goal.iterations and np.isfinite(residual) else EXHAUSTED


def _no_terms(vectors: Any, place: Any, state: State) -> Any:
    return 0, 0


@functools.cache
def _conjugate_gradients(is_preconditioned: bool) -> tuple[Phase, ...]:
    z = _MR if is_preconditioned else _R

    def measure(vectors: Any, place: Any, state: State) -> Any:
        return _dot(vectors, _R, _R, place), _dot(vectors, _R, z, place)

    def begin(state: State, square: Any, rho: Any, goal: Goal) -> State:
        beta = rho / state.rho if state.count else state.beta
        return State(_status(state, square, goal), state.count + 1, rho, state.alpha, beta, state.omega)

    def turn(vectors: Any, place: Any, state: State) -> Any:
        vectors[_P, place] = vectors[z, place] + state.beta * vectors[_P, place]
        return 0, 0

    def curvature(vectors: Any, place: Any, state: State) -> Any:
        return _dot(vectors, _P, _AP, place), 0

    def length(state: State, curvature: Any, _: Any, goal: Goal) -> State:
        return State(state.status, state.count, state.rho, state.rho / curvature, state.beta, state.omega)

    def advance(vectors: Any, place: Any, state: State) -> Any:
        vectors[_X, place] += state.alpha * vectors[_P, place]
        vectors[_R, place] -= state.alpha * vectors[_AP, place]
        square = _dot(vectors, _R, _R, place)
        return square, square

    return (
        *[Phase(measure, product=lambda: (_PRECONDITIONER, _R, _MR))] * is_preconditioned,
        Phase(turn, begin),
        Phase(curvature, product=lambda: (_MATRIX, _P, _AP)),
        Phase(advance, length),
    )


@functools.cache
def _stabilised_gradients(is_preconditioned: bool) -> tuple[Phase, ...]:
    y, z = (_MP, _MR) if is_preconditioned else (_P, _R)

    def begin(state: State, square: Any, rho: Any, goal: Goal) -> State:
        status, beta = _status(state, square, goal), state.beta
        if status == RUNNING and abs(rho) < goal.tiny * square.real:
            status = _RHO_BREAKDOWN
        elif status == RUNNING and state.count:
            status = RUNNING if state.omega != 0 else _OMEGA_BREAKDOWN
            beta = rho / state.rho * (state.alpha / state.omega)
        return State(status, state.count + 1, rho, state.alpha, beta, state.omega)

    def turn(vectors: Any, place: Any, state: State) -> Any:
        old = vectors[_P, place] - state.omega * vectors[_AP, place]
        vectors[_P, place] = vectors[_R, place] + state.beta * old
        return 0, 0

    def slope(vectors: Any, place: Any, state: State) -> Any:
        return _dot(vectors, _SHADOW, _AP, place), 0

    def length(state: State, slope: Any, _: Any, goal: Goal) -> State:
        status = RUNNING if slope != 0 else _OMEGA_BREAKDOWN
        return State(status, state.count, state.rho, state.rho / slope, state.beta, state.omega)

    def advance(vectors: Any, place: Any, state: State) -> Any:
        vectors[_X, place] += state.alpha * vectors[y, place]
        vectors[_R, place] -= state.alpha * vectors[_AP, place]
        return _dot(vectors, _R, _R, place), 0

    def halfway(state: State, square: Any, _: Any, goal: Goal) -> State:
        return State(CONVERGED if np.sqrt(square.real) <= goal.residual else RUNNING, *state[1:])

    def project(vectors: Any, place: Any, state: State) -> Any:
        return _dot(vectors, _AR, _R, place), _dot(vectors, _AR, _AR, place)

    def weight(state: State, overlap: Any, square: Any, goal: Goal) -> State:
        return State(*state[:5], overlap / square)

    def stabilise(vectors: Any, place: Any, state: State) -> Any:
        vectors[_X, place] += state.omega * vectors[z, place]
        vectors[_R, place] -= state.omega * vectors[_AR, place]
        return _dot(vectors, _R, _R, place), _dot(vectors, _SHADOW, _R, place)

    return (
        Phase(turn, begin),
        *[Phase(_no_terms, product=lambda: (_PRECONDITIONER, _P, _MP))] * is_preconditioned,
        Phase(slope, product=lambda: (_MATRIX, y, _AP)),
        Phase(advance, length),
        *[Phase(_no_terms, halfway, lambda: (_PRECONDITIONER, _R, _MR))] * is_preconditioned,
        Phase(project, None if is_preconditioned else halfway, lambda: (_MATRIX, z, _AR)),
        Phase(stabilise, weight),
    )


def _as_operator(name: str, given: Any, b: CLArray) -> tuple[Operator, Any]:
    """A matrix or function as something to multiply with, and its dtype if it has one."""
    if is_sparse_matrix(given):
        made: Any = given if isinstance(given, Compressed) else csr_array(given, device=b.device)
        common_device((made.data, b))
        operator: Operator = made
    elif hasattr(given, "matvec") or callable(given):
        made, operator = given, getattr(given, "matvec", given)
    else:
        made = given if isinstance(given, CLArray) else asarray(given, device=b.device)
        operator = made.__matmul__
    if (shape := tuple(getattr(made, "shape", b.shape * 2))) != b.shape * 2:
        raise ValueError(f"{name} must be square and match b's {len(b)} elements, but has the shape {shape}")
    return operator, getattr(made, "dtype", None)


def _as_vector(name: str, given: ArrayLike, device: Any) -> CLArray:
    vector = given if isinstance(given, CLArray) else asarray(given, device=device)
    if not vector.ndim or vector.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be a vector, but has the shape {vector.shape}")
    return vector.reshape(len(vector))


def _solve(
    method: Callable[[bool], tuple[Phase, ...]],
    matrices: tuple[Any, Any],
    b: ArrayLike,
    x0: ArrayLike | None,
    tolerances: tuple[float, float],
    maxiter: int | None,
    callback: Callable[[CLArray], object] | None,
) -> tuple[CLArray, int]:
    device = common_device(
        [b, x0, *(each.data if isinstance(each, Compressed) else each for each in matrices)]
    )
    right, (rtol, atol) = _as_vector("b", b, device), map(float, tolerances)
    given = [
        (name, each) for name, each in zip("AM", matrices, strict=True) if name == "A" or each is not None
    ]
    operators, dtypes = zip(*(_as_operator(name, each, right) for name, each in given), strict=True)
    start = None if x0 is None else _as_vector("x0", x0, device)
    if start is not None and start.shape != right.shape:
        raise ValueError(f"x0 has {len(start)} elements, but b has {len(right)}")
    limit = 10 * len(right) if maxiter is None else operator.index(maxiter)
    if not (rtol >= 0 and atol >= 0) or (maxiter is not None and limit < 1):
        raise ValueError(f"rtol and atol must be at least 0, and maxiter 1, not {rtol}, {atol} and {maxiter}")
    dtype = result_type(right, *[each for each in (*dtypes, start) if each is not None])
    dtype = np.promote_types(dtype, FLOAT32) if dtype.kind in "fc" else default_float(device)

    largest = float(abs(right.astype(dtype)).max(initial=0))
    if not largest:
        return zeros(right.shape, dtype, device=device), 0
    # The system is scaled by a power of two, which is exact, so that no square overflows or underflows.
    bound = np.finfo(dtype).maxexp - 2
    scale = math.ldexp(1, min(max(math.frexp(largest)[1], -bound), bound))
    is_cg = method is _conjugate_gradients
    vectors = zeros((_MR + 1 if is_cg else _MP + 1, len(right)), dtype, device=device)
    if start is not None:
        vectors[_X] = start.astype(dtype) / scale
        apply(operators[_MATRIX], vectors[_X], vectors[_R])
    scaled = right.astype(dtype) / scale
    vectors[_R] = scaled - vectors[_R]
    if not is_cg:
        vectors[_SHADOW] = vectors[_R]
    number, epsilon = real_dtype(dtype).type, float(np.finfo(dtype).eps)
    residual = min(max(atol / scale, rtol * float(norm(scaled))), float(np.finfo(dtype).max))
    goal = Goal(number(residual), min(limit, 1 << 62), number(epsilon**2))
    report = None if callback is None else lambda: callback(vectors[_X] * scale)
    status = iterate(method(len(operators) > 1), operators, vectors, goal, report)
    solution = zeros(right.shape, dtype, device=device)
    solution[...] = vectors[_X] * scale
    return solution, limit if status == EXHAUSTED else status


def cg(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[CLArray], object] | None = None,
) -> tuple[CLArray, int]:
    """Solve `A @ x = b` by conjugate gradients, where `A` is Hermitian and positive definite.

    It stops once the residual's norm is at most `max(rtol * norm(b), atol)`. `M` approximates the inverse of
    `A`. Either may be a sparse or dense matrix, a function of a vector, or an object with `matvec`. It
    returns `x`, and 0 if it converged or else `maxiter`.
    """
    return _solve(_conjugate_gradients, (A, M), b, x0, (rtol, atol), maxiter, callback)


def bicgstab(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[CLArray], object] | None = None,
) -> tuple[CLArray, int]:
    """Like `cg`, for any square matrix. A negative second result means that the method broke down."""
    return _solve(_stabilised_gradients, (A, M), b, x0, (rtol, atol), maxiter, callback)
