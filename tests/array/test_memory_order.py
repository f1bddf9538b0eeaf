"""Results lie in memory as NumPy's do, which `order="K"`, `order="A"` and `flags` show."""

import pickle

import numpy as np
import pytest

import cl_array as xp
from array_checks import both_refuse, commands, evaluated, same

pytestmark = pytest.mark.usefixtures("device")

BLOCK = np.arange(24, dtype="f4").reshape(2, 3, 4)
LAYOUTS = ["a", "a.T", "a.transpose(1, 2, 0)", "a.T[::-1, :, :]", "np.broadcast_to(a[0, 0], (2, 3, 4))"]


@pytest.mark.parametrize(
    "source",
    [
        "a",
        "a * 2",
        "a * 2 + a.copy()",
        "a + a[0]",
        "np.where(a > 3, a, 0)",
        "a.astype('i4')",
        "a.astype('i4', order='F')",
        "(a * 2).astype('i4', order='c')",
        "(a * 2).copy()",
        "np.copy(a * 2)",
        "np.copy(a)",
        "a.copy('A')",
        "np.array(a, order='F', dtype='i4')",
        "np.ascontiguousarray(a * 2)",
        "np.zeros_like(a) + 1",
        "np.ones_like(a, order='A', shape=(2, 3))",
        "(a * 2).__iadd__(a.copy())",
        "np.roll(a, 1, 0)",
        "np.pad(a, 1)",
        "np.gradient(a, axis=0)",
        "np.concatenate([a * 2, a * 2])",
        "np.stack([a * 2, a * 2], 1)",
        "(a * 2).sum(axis=1)",
        "np.sort(a * -2, axis=0)",
        "np.argsort(a * -2, axis=1, stable=True)",
        "np.cumsum(a * 2, axis=1)",
        "np.fft.irfft(a.astype('c8'), 2, axis=1)",
        "np.insert(a, 0, 5, axis=1)",
        "np.delete(a, 0, axis=1)",
        "a[:, [1, 0]]",
        "a[[1, 0], :, [0, 1]]",
        "a[[1, 0]]",
        "np.take_along_axis(a, np.argsort(a * -2, axis=1, stable=True), 1)",
        "np.quantile(a, [0, 1], axis=0, method='lower')",
    ],
)
def test_the_order_of(source):
    for layout in LAYOUTS:
        ours, expected = (evaluated(source)(m, evaluated(layout)(m, m.asarray(BLOCK))) for m in (xp, np))
        pending = ours.strides
        for order in "KA":
            same(ours.ravel(order), expected.ravel(order), label=f"{layout}, {order}")
        assert pending == ours.strides == expected.strides, layout
        assert ours.tobytes("A") == expected.tobytes("A")
        same(ours.reshape((-1, 2), order="A"), expected.reshape((-1, 2), order="A"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_upload_keeps_the_order_of_the_host(layout):
    host = evaluated(layout)(np, BLOCK)
    same(xp.asarray(host).ravel("K"), host.ravel("K"))
    assert xp.asarray(host, order="C").flags.c_contiguous


def test_a_pickle_keeps_fortran_order():
    again = pickle.loads(pickle.dumps(xp.asarray(BLOCK).T))
    same(again, BLOCK.T)
    assert again.flags.f_contiguous


def test_work_on_a_transposed_array_is_still_one_kernel():
    a = xp.asarray(BLOCK).T
    with commands() as names:
        xp.evaluate((a.astype("i4") * 2).copy("F"))
    assert names == ["elementwise"]


@pytest.mark.parametrize(
    "source",
    ["np.zeros(2, order='K')", "a.reshape(-1, order='K')", "a.ravel('CF')", "np.asarray(a, order='X')"],
)
def test_an_order_that_means_nothing_is_refused(source):
    both_refuse(evaluated(source), BLOCK)


def test_picked_columns_of_long_rows_are_in_fortran_order():
    host = np.arange(300, dtype="f4").reshape(3, 100)
    same(xp.asarray(host)[:, [7, 1]].ravel("K"), host[:, [7, 1]].ravel("K"))


@pytest.mark.parametrize(
    "source",
    [
        "np.ndarray((2, 3), 'f4', a, 8, (4, 16))",
        "np.ndarray((2, 3), 'i4', a, order='F')",
        "np.ndarray(3, 'f4', a, 16, (-8,))",
    ],
)
def test_ndarray_lays_strides_over_a_buffer(source):
    host, array = BLOCK.copy(), xp.asarray(BLOCK)
    ours, expected = evaluated(source)(xp, array), evaluated(source)(np, host)
    same(ours, expected)
    doubled = array * 2
    ours[...] = expected[...] = 0
    same(array, host)
    same(doubled, BLOCK * 2)


def test_ndarray_stays_inside_its_buffer():
    assert xp.ndarray((2, 3), "f4", strides=(4, 8)).flags.f_contiguous
    for source in ("np.ndarray((2, 3), 'f4', strides=(4, 12))", "np.ndarray(13, 'f4', a[0])"):
        both_refuse(evaluated(source), BLOCK)
