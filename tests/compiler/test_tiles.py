"""Matrix products by a work-group."""

import math
import operator

import numpy as np
import pytest

import cl_compiler as clc
from cl_compiler._simulator import groups
from cl_compiler._simulator.work_items import Item

SMALL = clc.Tiling(32, 32, 64)


@clc.kernel
def accumulate(a, b, c, tiling: clc.Const):
    clc.zero_tile(c.shape, a.dtype, tiling).add_product(a, b).map(operator.add, c).store(c)


def run(a, b, c, tiling=SMALL):
    c = c.copy()
    accumulate(a, b, c, tiling, global_size=tiling.items, local_size=tiling.items)
    return c


def whole_numbers(rows, length, columns, dtype):
    rng = np.random.default_rng(length)
    for shape in (rows, length), (length, columns), (rows, columns):
        real, imaginary = rng.integers(-3, 4, (2, *shape))
        yield (real + 1j * imaginary if dtype[0] == "c" else real).astype(dtype)


def skip_unless_supported(device, dtype):
    if dtype in ("f8", "c16") and "fp64" not in device.features:
        pytest.skip("this device has no float64")


def test_edges_and_empty_axes(device, target):
    for sizes in [(32, 16, 32), (31, 21, 5), (2, 3, 32), (7, 0, 9), (0, 4, 3)]:
        a, b, c = whole_numbers(*sizes, "f4")
        assert np.array_equal(run(a, b, c), c + a @ b)


@pytest.mark.parametrize("dtype", ["f2", "f8", "c8", "c16", "i1"])
def test_each_kind_of_dtype(device, dtype):
    if "ptx" not in device.features and dtype in ("c16", "i1"):
        pytest.skip("only tensor cores have a path of their own for this dtype")
    skip_unless_supported(device, dtype)
    for sizes in [(24, 72, 32), (31, 21, 5)]:
        a, b, c = whole_numbers(*sizes, dtype)
        assert np.array_equal(run(a, b, c), c + a @ b)
        if "ptx" in device.features:
            assert np.array_equal(run(np.asfortranarray(a), np.asfortranarray(b), c), c + a @ b)


def test_operands_may_have_any_strides(device):
    a, b, c = whole_numbers(30, 38, 20, "f4")
    a, b = np.asfortranarray(a)[:, :19], b[::-2, ::-1]
    assert np.array_equal(run(a, b, c), c + a @ b)


def test_what_lies_beside_an_operand_is_not_read_into_a_sum(device):
    a, b, c = whole_numbers(20, 11, 12, "f4")
    padded_a, padded_b = (np.pad(each, 4, constant_values=np.nan)[4:-4, 4:-4] for each in (a, b))
    assert np.array_equal(run(padded_a, padded_b, c), c + a @ b)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_tiling_changes_no_bit(device, dtype):
    if "ptx" not in device.features and dtype != "f4":
        pytest.skip("plain arithmetic adds in the same order for every dtype")
    rng = np.random.default_rng(0)
    a, b, c = (rng.standard_normal(shape).astype(dtype) for shape in [(16, 104), (104, 16), (16, 16)])
    assert run(a, b, c).tobytes() == run(a, b, c, clc.Tiling(16, 64, 32, 16, 3)).tobytes()


def test_a_tile_is_carried_through_a_loop_and_reads_local_memory(device):
    @clc.kernel
    def total(stack, out):
        identity = clc.local_array((16, 16), np.float32)
        for at in range(clc.local_id(), 256, 32):
            identity[at // 16, at % 16] = at // 16 == at % 16
        clc.barrier()
        tile = clc.zero_tile((16, 16), np.float32, clc.Tiling(16, 16, 32))
        for matrix in stack:
            tile = tile.add_product(matrix, identity)
        tile.map(abs).store(out)

    stack, out = np.arange(-700, 68, dtype="f4").reshape(3, 16, 16), np.zeros((16, 16), "f4")
    total(stack, out, global_size=32, local_size=32)
    assert np.array_equal(out, abs(stack.sum(axis=0)))


def test_map_is_called_only_on_the_elements_of_the_tile(device):
    @clc.kernel
    def logarithms(a, out, calls):
        def count(product, other):
            clc.atomic_add(calls, 0, 1)
            return product + other

        tile = clc.zero_tile(out.shape, a.dtype, clc.Tiling(16, 16, 32)).add_product(a, a.T)
        tile.map(count, out).map(math.log).store(out)

    a, out, calls = np.ones((5, 3), "f4"), np.zeros((5, 5), "f4"), np.zeros(1, "i4")
    logarithms(a, out, calls, global_size=32, local_size=32)
    assert np.allclose(out, math.log(3)) and calls[0] == 25
    with pytest.raises(ValueError, match=r"domain|positive"):
        logarithms(a, out - 9, calls, global_size=32, local_size=32)


def test_the_simulator_agrees_and_finds_no_race():
    a, b, c = whole_numbers(31, 10, 5, "f4")
    with clc.simulate():
        assert np.array_equal(run(a, b, c), c + a @ b)


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f2", "C"), ("f2", "F"), ("c16", "F")])
def test_the_lanes_of_tensor_cores_in_the_simulator(monkeypatch, dtype, order):
    monkeypatch.setattr(Item, "has_feature", lambda item, name: True)
    monkeypatch.setattr(groups, "_SUB_GROUP_SIZE", 32)
    a, b, c = (
        np.asarray(each, order=order) for each in whole_numbers(32, 24 if dtype == "f2" else 9, 24, dtype)
    )
    with clc.simulate():
        assert np.array_equal(run(a, b, c), c + a @ b)


def test_shapes_and_groups_that_do_not_match_raise(device):
    a, b, c = whole_numbers(20, 11, 12, "f4")
    with pytest.raises(ValueError, match=r"\(20, 12\) cannot add the product of \(20, 11\) and \(10, 12\)"):
        run(a, b[1:], c)
    with pytest.raises(ValueError, match=r"\(40, 12\) exceeds the 32 by 32"):
        run(a, b, np.tile(c, (2, 1)))
    with pytest.raises(ValueError, match="all of a group of 64 work-items, and 32 of 32"):
        accumulate(a, b, c, SMALL, global_size=32, local_size=32)


def test_items_that_are_missing_or_disagree_raise(device):
    @clc.kernel
    def uneven(a, out, leaves, shortens):
        if clc.local_id() != leaves:
            part = a[:, : a.shape[1] - (clc.local_id() == shortens)]
            clc.zero_tile((16, 16), a.dtype, clc.Tiling(16, 16, 32)).add_product(part, part.T).store(out)

    a = np.ones((16, 20), "f4")
    for arguments, problem in [((3, -1), "31 of 32 are here"), ((-1, 3), "the same arrays")]:
        with pytest.raises(ValueError, match=problem):
            uneven(a, np.zeros((16, 16), "f4"), *arguments, global_size=32, local_size=32)
    with pytest.raises(ValueError, match=r"does not match an array of shape \(15, 16\)"):
        uneven(a, np.zeros((15, 16), "f4"), -1, -1, global_size=32, local_size=32)


@pytest.mark.parametrize(
    ("dtypes", "tiling", "problem"),
    [
        ("f4 f4", clc.Tiling(48, 32, 64), "rows must be a power of two"),
        ("f4 f4", clc.Tiling(16, 16, 64), "gives each work-item 4 elements"),
        ("f4 f4", clc.Tiling(stages=1), "from 2 to 8 stages"),
        ("f4 i4", SMALL, "products of float32, not of float32 and int32"),
        ("? ?", SMALL, "not bool"),
    ],
)
def test_what_a_tile_cannot_do_is_refused(dtypes, tiling, problem):
    a, b = (np.ones((8, 8), dtype) for dtype in dtypes.split())
    with pytest.raises(clc.CompileError, match=problem):
        run(a, b, a, tiling)
