"""Einstein summation gives NumPy's values."""

import numpy as np
import pytest

import cl_array as xp
from array_checks import agree, both_refuse, whole_numbers


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij", [(3, 4)]),
        ("ba", [(3, 4)]),
        ("ii", [(4, 4)]),
        ("iji->ji", [(4, 2, 4)]),
        ("i...->...", [(3, 4, 2)]),
        ("i,i", [(5,), (5,)]),
        ("i,j->ji", [(5,), (3,)]),
        (",ij", [(), (3, 2)]),
        (" aB , Bc ", [(3, 4), (4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("bij,bjk->kbi", [(2, 3, 4), (2, 4, 5)]),
        ("ijkl,ljm->mi", [(2, 3, 4, 5), (5, 3, 2)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("ij,jk", [(3, 1), (4, 2)]),
        ("ij,jk", [(3, 0), (0, 2)]),
        ("iij,j->i", [(3, 3, 4), (4,)]),
        ("ij,kl,jk->il", [(2, 3), (4, 5), (3, 4)]),
        ("ij,ij,jk->ik", [(1, 3), (1, 1), (3, 4)]),
    ],
)
def test_subscripts(device, subscripts, shapes):
    operands = [whole_numbers(shape, "f4", -4, 5, seed) for seed, shape in enumerate(shapes)]
    agree(lambda m, *arrays: m.einsum(subscripts, *arrays), *operands)


@pytest.mark.parametrize(("left", "right"), [("?", "?"), ("i1", "i1"), ("i2", "c8")])
def test_dtypes_promote_and_wrap_as_in_numpy(device, left, right):
    agree(
        lambda m, a, b: m.einsum("ij,jk->i", a, b), whole_numbers((3, 4), left), whole_numbers((4, 2), right)
    )


def test_lists_of_subscripts_out_and_dispatch(device):
    a = whole_numbers((3, 3))
    agree(lambda m, a: (m.einsum(a, [0, 30], a, [30, 2]), m.einsum(a, [..., 1], [1, ...])), a)
    agree(lambda m, a: np.einsum("ij,jk", a, a, optimize=True), a)
    agree(
        lambda m, a, out: m.einsum("ij->j", a, out=out),
        whole_numbers((3, 3), "i1", 100, 120),
        np.zeros(3, "i4"),
    )


def test_a_diagonal_is_a_view_that_can_be_written(device):
    a = xp.zeros((3, 3), xp.float32)
    xp.einsum("ii->i", a)[...] = 1
    np.testing.assert_array_equal(a.get(), np.eye(3))


@pytest.mark.parametrize(
    "subscripts", ["ij", "i,i", "ij,jk", "ii,jk", "ij,ij->k", "ij,ij->ii", "i$,ij", "..j,ij"]
)
def test_mistakes_raise_what_numpy_raises(device, subscripts):
    both_refuse(lambda m, a: m.einsum(subscripts, a, a), whole_numbers((2, 3)))
