"""Numbers and private arrays that last over barriers, beside CPython."""

import numpy as np
import pytest

import cl_compiler as clc
from fuzz.lasting_values import SLOTS, generate
from fuzz.trial import define, litter


def check(seed):
    text, rows = generate(seed)
    found, wanted = np.zeros((2, len(rows), SLOTS), rows.dtype)
    plain = define(text).__globals__
    plain["barrier"] = lambda: None
    with np.errstate(all="ignore"):
        for i in range(len(rows)):
            plain["work"](rows, wanted, 1, i)
    litter()
    size = (4, 24, 18)[seed % 3]
    clc.kernel(define(text))(rows, found, 1, global_size=len(rows), local_size=size)
    np.testing.assert_array_equal(found, wanted, f"seed {seed}, groups of {size}:\n{text}")


@pytest.mark.parametrize(
    "seeds",
    [pytest.param(range(4), id="few"), pytest.param(range(4, 600), id="many", marks=pytest.mark.slow)],
)
def test_random_values_last_over_barriers(target, seeds):
    for seed in seeds:
        check(seed)
