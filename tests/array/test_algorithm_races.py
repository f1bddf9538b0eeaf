"""The GPU shapes under the simulator. A CPU driver runs a group's items in turn, which hides a race."""

import pytest

import cl_compiler as clc
import cl_core as cl
from array_checks import agree, whole_numbers


@pytest.mark.parametrize(
    ("program", "values"),
    [
        (lambda np, a: np.cumsum(a), whole_numbers(500, "i8")),
        (lambda np, a: np.argsort(a, stable=True), whole_numbers(1100, "i1")),
        (lambda np, a: a[a > 0], whole_numbers(2100)),
        (lambda np, a: a @ a.T, whole_numbers((13, 20))),
        (lambda np, a: np.bincount(a), whole_numbers(300, "i4", 0, 9)),
        (lambda np, a: a.__setitem__(a[:20], a[20:]), whole_numbers(40, "i4", 0, 9)),
        (lambda np, a: np.multiply.at(a, a, 3), whole_numbers(20, "i4", 0, 9)),
    ],
    ids=["scan", "sort", "mask", "matmul", "bincount", "scatter", "at"],
)
def test_work_items_do_not_race(program, values):
    with cl.use_device("baseline"), clc.simulate(library=True):
        agree(program, values)
