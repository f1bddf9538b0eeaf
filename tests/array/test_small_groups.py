"""The GPU algorithms where the device, or the driver for one kernel, allows only small groups."""

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from algorithm_tour import check
from cl_core._programs import dispatch

WITH_GROUPS = [
    "full reduction", "long scan", "radix sort", "mask", "histogram", "tiled product", "Fourier transform",
    "large system",
]  # fmt: skip


def small(**limits):
    return cl.device("baseline").restricted(local_memory_size=16 << 10, **limits)


@pytest.fixture
def strict_driver(monkeypatch):
    """A device of 256 work-items, on which the driver allows each kernel only 64."""
    limits = dispatch.kernel_limits
    monkeypatch.setattr(
        dispatch, "kernel_limits", lambda *given: limits(*given)._replace(max_work_group_size=64)
    )
    with cl.use_device(small(name="with a strict driver")):
        yield


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * ("Fourier" in name)) for name in WITH_GROUPS]
)
def test_the_smallest_device(name):
    with cl.use_device(small(max_work_group_size=32)):
        check(name)


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("full reduction", "mask") else pytest.param(name, marks=pytest.mark.slow)
        for name in (*WITH_GROUPS, "large tiles", "long Fourier transform")
    ],
)
def test_a_kernel_may_allow_less_than_its_device(name, strict_driver):
    check(name)


def test_a_transposing_copy_gives_up_its_tiles(strict_driver):
    a = np.arange(200 * 300, dtype=np.int32).reshape(200, 300)
    np.testing.assert_array_equal(xp.ascontiguousarray(xp.asarray(a).T).get(), a.T)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_wide_elements_fit_in_16_kib(dtype):
    if "fp64" not in cl.device().features:
        pytest.skip("the device has no float64")
    a = np.random.default_rng(0).random((70, 300)).astype(dtype)
    with cl.use_device(
        cl.device().restricted(type="gpu", without="shared_memory", local_memory_size=16 << 10)
    ):
        for call in (
            lambda ns, a: a @ a.T,
            lambda ns, a: ns.cumsum(a),
            lambda ns, a: ns.fft.fft(a.ravel()),
            lambda ns, a: ns.argsort(a.real, stable=True),
            lambda ns, a: ns.ascontiguousarray(ns.tile(a, (15, 4)).T),
        ):
            np.testing.assert_allclose(call(xp, xp.asarray(a)).get(), call(np, a), rtol=1e-9, atol=1e-9)
