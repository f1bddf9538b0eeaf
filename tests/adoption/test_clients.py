"""Other libraries take CLArrays."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cl_array as xp

HOST = np.random.default_rng(0).random((6, 8), np.float32)
HOLES = np.where(HOST > 0.85, np.nan, HOST)


@pytest.fixture
def load(require):
    return lambda name: require(importlib.util.find_spec(name), name) and importlib.import_module(name)


def assert_on_device(result, expected):
    assert type(result) is xp.CLArray
    np.testing.assert_allclose(result.get(), expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.slow
def test_scipy_and_scikit_learn(request, device, require):
    """In a process of its own, since SciPy reads its switch when it is imported."""
    require(importlib.util.find_spec("sklearn"), "scikit-learn")
    cases = Path(__file__).with_name("array_api_clients.py")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        cases,
        f"--device={request.node.callspec.params['device']}",
    ]
    run = subprocess.run(command, env={**os.environ, "SCIPY_ARRAY_API": "1"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_array_api_compat(load, device):
    compat, a = load("array_api_compat"), xp.asarray(HOST)
    with xp.strict_transfers():
        assert compat.array_namespace(a, 1.0) is xp
        assert (compat.device(a), compat.size(a)) == (device, 48)
        assert compat.is_array_api_obj(a)
        assert compat.is_writeable_array(a)
        assert not compat.is_lazy_array(a)
        assert compat.to_device(a, device) is a


EXTRA = {
    "at": lambda xpx, a: xpx.at(a)[a > 0.5].set(2, copy=True),
    "apply_where": lambda xpx, a: xpx.apply_where(a > 0.5, a, lambda a: 1 / a, fill_value=0),
    "cov": lambda xpx, a: xpx.cov(a).astype(a.dtype),
    "create_diagonal": lambda xpx, a: xpx.create_diagonal(a[0], offset=1),
    "isclose": lambda xpx, a: xpx.isclose(a, a[0]),
    "kron": lambda xpx, a: xpx.kron(a, a[:2, :2]),
    "nan_to_num": lambda xpx, a: xpx.nan_to_num(a),
    "pad": lambda xpx, a: xpx.pad(a, 2),
    "setdiff1d": lambda xpx, a: xpx.setdiff1d(a, a[0]),
    "sinc": lambda xpx, a: xpx.sinc(a),
}
XARRAY = {
    "arithmetic": lambda data: np.sqrt(data) * data.isel(time=0),
    "mean": lambda data: data.mean("time"),
    "max": lambda data: data.max(),
    "std": lambda data: data.std("place"),
    "sum": lambda data: data.sum("place"),
    "median": lambda data: data.median("place"),
    "cumsum": lambda data: data.cumsum("time"),
    "sel": lambda data: data.sel(time=[30, 10]).T,
    "fillna": lambda data: data.where(data > 0.2).fillna(0),
    "diff": lambda data: data.diff("time"),
    "shift": lambda data: data.shift(time=1),
    "coarsen": lambda data: data.coarsen(time=2).mean(),
    "groupby": lambda data: data.groupby(data.time // 30).mean(),
    "rolling": lambda data: data.rolling(time=3).mean(),
}


def cases(table, quick):
    return [
        pytest.param(case, id=name, marks=[pytest.mark.slow] * (name not in quick))
        for name, case in table.items()
    ]


@pytest.mark.parametrize("case", cases(EXTRA, {"at", "kron"}))
def test_array_api_extra(load, device, case):
    xpx = load("array_api_extra")
    with xp.strict_transfers():
        result = case(xpx, xp.asarray(HOST))
    assert_on_device(result, case(xpx, HOST))


@pytest.mark.parametrize("case", cases(XARRAY, {"arithmetic", "mean", "max"}))
def test_xarray(load, device, case):
    def labelled(values):
        return load("xarray").DataArray(values, dims=("time", "place"), coords={"time": np.arange(0, 60, 10)})

    with xp.strict_transfers():
        result = case(labelled(xp.asarray(HOLES)))
    assert_on_device(result.data, case(labelled(HOLES)).data)
    np.testing.assert_array_equal(result.as_numpy().data, result.data.get())


def test_matplotlib_draws_what_it_draws_for_numpy(load):
    load("matplotlib")
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    def picture(a):
        canvas = FigureCanvasAgg(Figure((4, 3), dpi=40))
        axes = canvas.figure.subplots(2, 4).ravel()
        axes[0].plot(a[0], a[1])
        axes[1].imshow(a)
        axes[2].scatter(a[0], a[1], c=a[2])
        axes[3].hist(a[0])
        axes[4].contourf(a)
        axes[5].pcolormesh(a)
        axes[6].bar(a[0], a[1], width=a.min())
        axes[7].hist2d(a[0], a[1])
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())

    np.testing.assert_array_equal(picture(xp.asarray(HOST)), picture(HOST))
