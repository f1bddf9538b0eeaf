"""Products of many matrices."""

from __future__ import annotations

import operator
from collections.abc import Iterable

from numpy.linalg import LinAlgError

from cl_array._array.arguments import ArrayLike
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_array, as_arrays
from cl_array._array.scalars import as_result
from cl_array._array.views import broadcast_to
from cl_array._functions.construction import ranges
from cl_array._functions.linalg.operands import check_square
from cl_array._functions.linalg.products import dot, matmul
from cl_array._functions.linalg.solving import inv


def matrix_power(a: ArrayLike, n: int) -> CLArray:
    """Each matrix to an integer power, by repeated squaring. A negative power is one of the inverse."""
    base, exponent = as_array(a), operator.index(n)
    check_square(base)
    if not exponent:
        identity = ranges.eye(base.shape[-1], dtype=base.dtype, device=base.device)
        return broadcast_to(identity, base.shape).copy()
    result = base = inv(base) if exponent < 0 else base.copy() if exponent == 1 else base
    for bit in f"{abs(exponent):b}"[1:]:
        result = matmul(result, result)
        if bit == "1":
            result = matmul(result, base)
    return result


def multi_dot(arrays: Iterable[ArrayLike], *, out: CLArray | None = None) -> CLArray:
    """The product of a chain of matrices, in the order that costs least. The ends may be vectors."""
    chain = list(as_arrays(*arrays))
    if len(chain) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(chain) == 2:
        return dot(chain[0], chain[1], out)
    shape = chain[0].shape[:-1] + chain[-1].shape[1:]
    chain[0] = chain[0][None] if chain[0].ndim == 1 else chain[0]
    chain[-1] = chain[-1][:, None] if chain[-1].ndim == 1 else chain[-1]
    if any(each.ndim != 2 for each in chain):
        raise LinAlgError("multi_dot takes matrices, and vectors at the ends only")
    sides = [chain[0].shape[0], *(each.shape[1] for each in chain)]
    # For each stretch of the chain, its least cost and where to cut it for that.
    best = {(start, start + 1): (0, start) for start in range(len(chain))}
    for length in range(2, len(chain) + 1):
        for start in range(len(chain) - length + 1):
            stop = start + length
            best[start, stop] = min(
                (best[start, cut][0] + best[cut, stop][0] + sides[start] * sides[cut] * sides[stop], cut)
                for cut in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> CLArray:
        cut = best[start, stop][1]
        return chain[start] if cut == start else matmul(product(start, cut), product(cut, stop))

    return deliver(as_result(product(0, len(chain)).reshape(shape)), out)
