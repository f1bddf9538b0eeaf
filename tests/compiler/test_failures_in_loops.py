"""A check that fails in a loop along an array, which a GPU reports only after the loop."""

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl


def gather(links, table):
    total = 0
    for k in range(len(links)):
        total += table[links[k]]
    return total


def gather_twice(links, table):
    total = 0
    for k in range(len(links)):
        total += table[table[links[k]]]
    return total


def gather_late(links, table):
    total = last = 0
    for k in range(len(links)):
        link = links[k]
        total += table[last]
        total += table[link]
        last = link
    return total


def divide(links, table):
    total = 0
    for k in range(len(links)):
        total += 1000 // (int(table[links[k]]) + 1)
    return total


@pytest.mark.parametrize("work", [gather, gather_twice, gather_late, divide])
@pytest.mark.parametrize("stray", [None, 9, -(2**40), 2**62])
def test_the_first_failure_is_reported_and_other_items_finish(target, work, stray):
    @clc.kernel
    def each_row(links, table, out):
        out[clc.global_id()] = work(links[clc.global_id()], table)

    random = np.random.default_rng(0)
    links, table = random.integers(-9, 9, (40, 21)), random.integers(0, 9, 9)
    wanted = [work(row, table) for row in links]
    out = cl.Buffer.from_host(np.full(40, -1))
    if stray is None:
        each_row(links, table, out, global_size=40)
    else:
        links[5, 3], links[5, 11], wanted[5] = stray, 77, -1
        with pytest.raises(IndexError, match=f"index {stray} is out of bounds"):
            each_row(links, table, out, global_size=40)
            cl.synchronize()
    assert out.to_host().tolist() == wanted
