"""A guard that compares an id with a run-time limit lets exactly Python's items through."""

import operator

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc

INDICES = {
    "global": lambda i, local: i,
    "local": lambda i, local: local,
    "shifted": lambda i, local: i + 1,
    "int32": lambda i, local: np.int32(i),
}


@pytest.mark.parametrize("compare", [operator.lt, operator.eq], ids=lambda function: function.__name__)
@pytest.mark.parametrize("name", INDICES)
def test_a_guard_around_a_whole_kernel(device, compare, name):
    index, dtype = INDICES[name], np.dtype(np.int32 if name == "int32" else np.int64)

    @clc.kernel
    def mark(a, limit):
        i = clc.global_id(0)
        if compare(index(i, clc.local_id(0)), limit):
            a[i] += 1

    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    for limit in (-1, 0, 5, 31, 32, highest, max(3 - 2**32, lowest), lowest + 3, lowest):
        zone = xp.zeros(64, np.int32)
        mark(zone[16:48], dtype.type(limit), global_size=32, local_size=8)
        assert zone.tolist() == [0 <= i < 32 and compare(index(i, i % 8), limit) for i in range(-16, 48)]


DISGUISES = {
    "two sides": lambda i, n: n <= i <= n,
    "negated": lambda i, n: not (i < n or i > n),
    "difference": lambda i, n: i - n == 0,
    "bits": lambda i, n: not i ^ n,
    "two sides of a difference": lambda i, n: 0 <= i - n <= 0,
}


@pytest.mark.parametrize("name", DISGUISES)
def test_a_guard_that_amounts_to_equality(device, name):
    holds = DISGUISES[name]

    @clc.kernel
    def mark(a, n):
        if holds(clc.global_id(0), n):
            a[clc.global_id(0)] += 1

    for n in (5, -1, 31, 40):
        zone = xp.zeros(64, np.int32)
        mark(zone[16:48], n, global_size=32, local_size=8)
        assert zone.tolist() == [0 <= i < 32 and i == n for i in range(-16, 48)]
