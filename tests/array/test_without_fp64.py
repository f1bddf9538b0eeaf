"""On a device without fp64, integers never pass through float32, and stored float64 loses nothing."""

import operator
import pickle

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from array_checks import agree, evaluated

TIMES = 1_700_000_001 + np.arange(0, 300, 7)


@pytest.fixture(autouse=True)
def single(device):
    with cl.use_device(device.restricted(without=["fp64"]) if "fp64" in device.features else device):
        yield


@pytest.mark.parametrize(
    "source",
    [
        "np.round(a, -1)",
        "np.round(-a.astype('i4'), -2)",
        "np.histogram(a, 7)[0]",
        "np.histogram(a, 3, (1_700_000_010.5, 1_700_000_100.5), weights=a)[0]",
        "np.histogram(a, [-np.inf, 1_700_000_008, 1_700_000_050.5, 1_700_000_064, np.inf, np.inf])[0]",
        "np.histogram(a, a[::5])[0]",
        "np.histogram(a, 2, (-5, -1))[0]",
        "np.histogram(a, 'fd')[0]",
        "np.histogram(a, 'scott', (1_700_000_010.5, 1_700_000_200))[0]",
        "np.searchsorted(a, 1_700_000_030.5)",
        "np.searchsorted(a, a.astype('u8'), 'right')",
        "np.digitize(a, [1_700_000_030.5, 1_700_000_090])",
        "np.isin(a, [1_700_000_008.0])",
        "np.isclose(a, a[3], rtol=0, atol=7)",
        "np.mean(a, dtype='i8')",
        "np.mean(a, dtype='i8', where=a % 2 == 0)",
        "np.var(a, dtype='i8')",
        "np.sum(a, out=np.empty((), 'u8'))",
        "np.cumsum(a, out=np.empty(a.size, 'u8'))",
        "np.linspace(a[0], a[-1], 4, dtype='i8')",
        "np.logspace(0, 11, 12, dtype='i8')",
        "np.pad(a, 2, 'mean')",
        "np.pad(a, 2, 'median', stat_length=4)",
        "np.pad(a, 3, 'linear_ramp', end_values=1_700_000_020)",
        "np.quantile(a, 0.3, method='nearest')",
    ],
)
def test_integers_in_and_out_are_exact(source):
    agree(evaluated(source), TIMES)


def test_the_density_of_large_integers_has_the_true_widths():
    agree(evaluated("np.histogram(a, 4, density=True)"), TIMES, rtol=1e-6)


@pytest.mark.parametrize("size", [3, 1 << 16])
@pytest.mark.parametrize("dtype", ["f8", "c16", [("tag", "u1"), ("value", "f8")]])
def test_a_pickle_in_double_precision_opens_whole(dtype, size):
    values = (np.arange(size) / 7 % 100).astype(dtype)
    array = xp.CLArray.__new__(xp.CLArray)
    array.__setstate__({"format": 1, "values": values})
    for each in (array, array.copy(), array[::-1].copy()[::-1], pickle.loads(pickle.dumps(array))):
        assert each.device is cl.device()
        np.testing.assert_array_equal(each.get(), values, strict=True)


def test_such_an_array_converts_to_single_precision_and_refuses_to_compute():
    array = xp.CLArray.__new__(xp.CLArray)
    array.__setstate__({"format": 1, "values": np.arange(3) / 7})
    assert array[1].item() == 1 / 7
    np.testing.assert_array_equal(array.astype("f4").get(), np.float32(np.arange(3) / 7), strict=True)
    for call in (lambda: array + 1, array.sum, lambda: array @ array, lambda: xp.where(True, array, 0)):
        with pytest.raises(TypeError, match=r"fp64.*astype\(float32\)"):
            call()


def test_integers_compare_with_floats_exactly():
    host = np.array([1_700_000_000, 1_700_000_001, -3])
    with cl.use_device("baseline"):
        a = xp.asarray(host)
        for compare in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
            for other in (1_700_000_000.5, 1_700_000_001.0, -2.5, 1e30, np.inf, np.float32([1.7e9] * 3)):
                assert compare(a, other).tolist() == compare(host, other).tolist()
        assert xp.less(1_700_000_000.5, a).tolist() == [False, True, False]
