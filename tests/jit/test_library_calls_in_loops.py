"""NumPy's searches, counts and small solvers do not keep a loop in CPython, and give NumPy's answers."""

import numpy as np
import pytest

import cl_array as xp
from jit_checks import assert_same, compiled, floats

TABLE = np.array([-2.0, 0.0, 0.0, 1.5, 4.0])
KEYS = np.array([[-3.0, -2.0, 0.0], [1.0, 4.0, np.nan]])
BINS = np.array([3, 0, 3, 1, 3])
MATRIX = floats(3, 3) + np.eye(3)
DEFINITE = MATRIX @ MATRIX.T


def scattered(bins, weights):
    totals = np.zeros((4, 2))
    np.add.at(totals, (bins, 0), weights)
    np.maximum.at(totals[:, 1], bins, weights)
    np.subtract.at(totals, bins, 1)
    return totals


def divided(a, b):
    return np.divide(a, b, out=np.full_like(a, 7), where=b > 0)


def product_into(a, x):
    np.dot(a, x, out=(out := np.empty(len(a))))
    return out


CASES = {
    "a ufunc's where": (divided, TABLE, TABLE[::-1]),
    "dot into an array": (product_into, MATRIX, TABLE[:3]),
    "accumulate": (lambda a: np.maximum.accumulate(a, 1) + np.add.accumulate(a), floats(3, 4)),
    "tensordot": (lambda a, b: np.tensordot(a, b, ([2, 0], [0, 1])), floats(2, 3, 5), floats(5, 2, 6)),
    "windows": (lambda a: np.lib.stride_tricks.sliding_window_view(a, (2, 3)).sum((2, 3)), floats(5, 6)),
    "pad and append": (lambda a: np.append(np.pad(a, (7, 2), "wrap"), 1), TABLE),
    "ix_": (lambda a, k: a[np.ix_(k, k[:2])] + a[np.diag_indices(2)], floats(5, 6), BINS),
    "a comprehension": (lambda a: np.array([a[k] * k + a[:k].sum() for k in range(len(a))]), floats(5, 6)),
    "a comprehension's sum": (lambda a: np.sum([x * k for k, x in enumerate(a)]), TABLE),
    "solve in complex": (np.linalg.solve, MATRIX, TABLE[:3] + 1j),
    "inv in complex64": (np.linalg.inv, np.complex64(MATRIX + 1j * DEFINITE)),
    "det in complex": (np.linalg.det, MATRIX + 1j * DEFINITE),
    "add.at": (scattered, BINS, TABLE),
    "add.at out of bounds": (scattered, BINS + 1, TABLE),
    "bincount": (lambda x, w: np.bincount(x, w, 4) + np.bincount(x, minlength=2), BINS, TABLE),
    "bincount of a negative": (np.bincount, BINS - 1),
    "searchsorted": (lambda a, v: 10 * np.searchsorted(a, v) + a.searchsorted(v, side="right"), TABLE, KEYS),
    "searchsorted of one key": (np.searchsorted, np.float32([0.1, 0.2, 0.3]), 0.2),
    "interp": (np.interp, KEYS, TABLE, floats(5)),
    "interp at one point": (np.interp, 0.5, TABLE, BINS),
    "isclose": (lambda a, b: 1.0 * np.isclose(a, b, rtol=0.6), KEYS, np.array([-2, np.inf, 0])),
    "allclose": (lambda a: np.allclose(a, a + 1e-9) + 2 * np.allclose(a, 0), TABLE),
    "array_equal": (lambda a: np.array_equal(a, a) + 2 * np.array_equal(a, a[::-1]), TABLE),
    "solve": (np.linalg.solve, MATRIX, TABLE[:3]),
    "solve in float32": (np.linalg.solve, np.float32(MATRIX), np.float32(DEFINITE)),
    "solve a singular system": (np.linalg.solve, np.ones((3, 3)), TABLE[:3]),
    "inv": (np.linalg.inv, MATRIX),
    "det": (np.linalg.det, MATRIX),
    "cholesky": (np.linalg.cholesky, DEFINITE),
    "cholesky of an indefinite matrix": (np.linalg.cholesky, -DEFINITE),
}


def repeat(function, arguments, count):
    for _ in range(count):
        found = function(*arguments)
    return found


@pytest.mark.parametrize("case", CASES)
def test_a_call_compiles_with_its_loop(with_fp64, case):
    function, *arguments = CASES[case]
    jitted = xp.jit(repeat)
    try:
        expected = function(*arguments)
    except (ValueError, IndexError) as error:
        with pytest.raises(type(error)) as raised, compiled():
            jitted(function, tuple(arguments), 2)
        assert "compiled code" in raised.value.__notes__[0]
        return
    with compiled():
        assert_same(jitted(function, tuple(arguments), 2), expected)
        explanation = jitted.explain(function, tuple(arguments), 2)
    assert "library call" not in explanation and "in Python" not in explanation
