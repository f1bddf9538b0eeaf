"""Functions that apply a few operators and library functions to numbers and arrays of every type."""

import random
import re
import warnings

import numpy as np

from fuzz.functions.arguments import Call

_DTYPES = "bool_ int8 uint8 int16 int32 uint32 int64 uint64 float16 float32 float64 complex64".split()  # noqa: SIM905
_CHOICES = {
    "OP": "+ - * / // % ** << >> & | ^ < <= == != >",
    "AXIS": "0 1 -1 None (0,1)",
    "ALONG": "0 1 -1",
    "SMALL": "0 1 2 -1 k",
    "UNARY": """abs absolute negative sign square sqrt exp tanh floor ceil rint trunc reciprocal isnan
        isfinite signbit logical_not invert conj real imag round angle copy fabs positive""",
    "BINARY": """add subtract multiply divide floor_divide mod fmod power maximum minimum fmax fmin hypot
        arctan2 copysign logical_and logical_xor equal less gcd heaviside""",
    "REDUCE": "sum prod max min any all mean var std argmax argmin count_nonzero ptp cumsum cumprod",
    "CONVERT": "int float bool complex abs round math.floor math.ceil math.sqrt math.fabs math.isnan",
}
# S is a scalar, V a vector, M a matrix, A either of those, X any of the three, and T a dtype.
_FORMS = """\
X OP X; X OP X; X OP X; S OP S; S OP S; S OP S; -X; ~X; np.UNARY(X); np.UNARY(X); np.BINARY(X, X)
np.BINARY(X, X); np.REDUCE(A); np.REDUCE(M, AXIS); np.REDUCE(M, axis=AXIS, keepdims=True)
np.REDUCE(M[m > 0]); M.sum(AXIS, T); M.mean(AXIS); V.var(ddof=1); np.BINARY.reduce(M)
np.BINARY.outer(V, V); CONVERT(S); CONVERT(S); divmod(X, X); sum(A); max(V); any(V); not S; S in (1, 2)
T(S); S.item(); np.where(X, X, X); np.clip(X, S, S); np.round(X, 1); np.polyval([S, S], X)
np.isclose(X, X); A @ A; np.dot(X, X); np.inner(A, A); np.vdot(A, A); np.outer(A, V)
np.cross(V[:3], M[:, :3]); np.trace(M, SMALL); np.einsum('ij,j', M, V); np.einsum('ij,kj->ki', M, M)
np.linalg.norm(A); np.linalg.norm(M, 1, ALONG); np.full(n, S); np.full((2, N), X, T); np.full_like(A, S)
np.zeros_like(X, T); np.ones((n, k), T, 'F'); np.array([S, S]); np.array([V, V], T); np.array(X)
np.asarray(X); np.ascontiguousarray(A); np.eye(N, n, SMALL, T); np.arange(S); np.arange(SMALL, S, S)
np.arange(n, dtype=T); np.linspace(S, S, n); np.meshgrid(V, V); np.linspace(0, S, n, endpoint=False)
np.fromfunction(lambda i, j: i OP j, (2, N), dtype=T); np.concatenate((A, A))
np.concatenate((M, M), AXIS); np.stack((A, A), ALONG); np.hstack((X, X)); np.vstack((A, A))
np.column_stack((V, A)); np.roll(A, SMALL); np.roll(M, (SMALL, SMALL), (0, 1)); np.flip(M, AXIS)
np.diff(A); np.diff(M, 2, ALONG); np.repeat(X, SMALL); np.repeat(M, 2, ALONG); np.tile(X, (2, SMALL))
np.take(A, idx); np.take(M, SMALL, ALONG); np.pad(A, 1); np.pad(A, (2, 1), 'edge')
np.pad(V, 1, constant_values=S); np.diag(A, SMALL); np.triu(M, SMALL); np.squeeze(M[:1])
np.expand_dims(X, ALONG); np.broadcast_to(X, (2, N, N)); np.atleast_2d(X); A.ravel(); A.flatten()
M.reshape(-1, N, 1); M.reshape(n, -1); M[1:].reshape(N, -1); M.T.copy(); M.swapaxes(0, 1); M[idx, idx]
M[:, idx, None]; M[idx[:, None], idx]; M[None, SMALL, idx]; M[..., SMALL]; A[[0, -1]]; A[n:k:-1]
put(A, SMALL, X); put(A, slice(None), X); put(A, idx, X); put(M, m > 0, S); add_to(A, X); add_to(A, X)
M[m > 0]; M[:, a > 0]; M[a > 0][::-1] OP V; M[a > 0, b > 0]; V[a > 0] OP V[b > 0]; M[a > 0].sum(1)
put(M, m > 0, M[w > 0]); put(M, (slice(None), a > 0), V[:, None]); put(V, a > 0, V[a > 0][::-1])
*np.nonzero(A); np.argwhere(A); *np.histogram(M * 0.5, SMALL + 3)
*np.histogram(V / 1, 3, (SMALL, 2.5), weights=V / 1)
np.mgrid[SMALL:N, :n]; np.indices((n, 2), T); np.repeat(M, n, ALONG); shrunk(V, V, n)
np.BINARY(A, X, out=M.copy(), where=m > 0); np.BINARY.accumulate(M, ALONG); np.append(X, X)
np.pad(A, 2, 'wrap'); np.tensordot(A, A, 1); np.tensordot(M, M, (ALONG, ALONG))
np.lib.stride_tricks.sliding_window_view(V, SMALL); M[np.ix_(idx, idx)]
np.array([X OP a[j] for j in range(n)]); np.sum([each * S for each in A])"""
_HEADER = """\
import math

def put(array, key, value):
    array = array.copy()
    array[key] = value
    return array

def add_to(array, value):
    array = array.copy()
    array += value
    return array

def shrunk(one, other, count):
    for _ in range(count):
        one, other = np.maximum(one[1:], one[:-1]), other[1:]
    return one * other

def f(a, b, c, m, w, idx, n, k, x):
    N = len(a)
    return ({},)
"""


def _expression(rng):
    def typed(*names):
        # Through int64, since a negative float has no certain value as an unsigned integer.
        return f"{rng.choice(names)}.astype(int).astype(np.{rng.choice(_DTYPES)})"

    def part(match):
        word = match[0]
        word = rng.choice({"A": "VM", "X": "SVM"}.get(word, [word]))
        if word == "S":
            return rng.choice(
                [typed("a[0]", "c[-1]")] * 6 + ["n", "k", "x", "(2)", "(-3)", "0.5", "(n > k)", "1j"]
            )
        if word in "VM":
            return typed("a", "b", "c[::-1]") if word == "V" else typed("m", "w", "m.T")
        return f"np.{rng.choice(_DTYPES)}" if word == "T" else rng.choice(_CHOICES[word].split())

    return re.sub(
        rf"(?<!\.)\bT\b|\b([SVMAX]|{'|'.join(_CHOICES)})\b", part, rng.choice(re.split("; |\n", _FORMS))
    )


def _is_valid(expression):
    namespace = {"np": np}
    exec(_HEADER.format(expression), namespace)
    try:
        with warnings.catch_warnings(action="ignore"):
            namespace["f"](*Call("float64", 5, "apart", "apart", 5, 1, "int", False, 1).make()[1])
    except Exception:
        return False
    return True


def generate(seed, has_doubles):
    """The text of a module whose function `f` is to be tried. Now and then NumPy refuses an expression."""
    rng, chosen = random.Random(f"library {seed}"), []
    while len(chosen) < 3:
        if _is_valid(expression := _expression(rng)) or rng.random() < 0.1:
            chosen.append(f"*{expression}" if expression.startswith(("divmod", "np.mesh")) else expression)
    text = _HEADER.format(",\n        ".join(chosen))
    return text if has_doubles else text.replace("float64", "float32")
