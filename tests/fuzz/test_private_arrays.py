"""Short private arrays with run-time indices, beside CPython."""

import numpy as np
import pytest

import cl_compiler as clc
from fuzz.private_arrays import FILLED, generate
from fuzz.trial import define, litter


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param([*range(20), 462], id="few"),
        pytest.param([*range(FILLED, FILLED + 20), 1194, 1232, 1560], id="few filled"),
        pytest.param(range(20, 600), id="many", marks=pytest.mark.slow),
        pytest.param(range(FILLED + 20, FILLED + 600), id="many filled", marks=pytest.mark.slow),
    ],
)
def test_random_indexing(target, seeds):
    for seed in seeds:
        text, rows = generate(seed)
        function = define(text)
        found, wanted = np.zeros((2, len(rows), 4), rows.dtype)
        with np.errstate(over="ignore"):
            for i, row in enumerate(rows):
                function.__globals__["work"](row, wanted[i], i, 1)
        litter()
        clc.kernel(function)(rows, found, 1, global_size=len(rows))
        np.testing.assert_array_equal(found, wanted, f"seed {seed}, {rows.dtype}:\n{text}")
