"""The ensemble solver of examples/ensemble_ode, against SciPy."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from ensemble_ode import RK4, DormandPrince, Problem, solve
from scipy.integrate import solve_ivp
from threads_backend import ThreadsBackend

import cl_array as xp
from cl_ka_ext import ki

PROJECT = Path(__file__).parents[2] / "examples" / "ensemble_ode"
TIMES = [0, 0.25, 0.5, 1]


def lorenz(t, u, p):
    x, y, z = u
    return np.array([p["sigma"] * (y - x), x * (p["forcing"]["rho"] - z) - y, x * y - p["beta"] * z])


def lorenz_problem(count, dtype):
    params = np.zeros(count, [("sigma", dtype), ("beta", dtype), ("forcing", [("rho", dtype)])])
    params["sigma"], params["beta"], params["forcing"]["rho"] = 10, 8 / 3, np.linspace(1, 28, count)
    return Problem(lorenz, np.random.default_rng(0).uniform(1, 2, (count, 3)).astype(dtype), params)


def by_scipy(problem, rows, **options):
    solutions = [
        solve_ivp(
            lorenz,
            (0, 1),
            problem.u0[row].astype(float),
            t_eval=TIMES,
            args=(problem.params[row],),
            **options,
        )
        for row in rows
    ]
    return np.array([solution.y.T for solution in solutions])


def exact(problem, rows):
    return by_scipy(problem, rows, method="DOP853", rtol=1e-13, atol=1e-13)


@dataclasses.dataclass
class Drive:
    amplitude: Any
    table: Any = None


@dataclasses.dataclass
class Decay:
    rate: float
    drive: Drive


def driven(t, u, p):
    return -p.rate * u + p.drive.amplitude * np.cos(t)


@pytest.mark.parametrize(
    "method", [RK4(0.002), DormandPrince(1e-6, 1e-7)], ids=lambda method: type(method).__name__
)
def test_lorenz_matches_scipy_in_float32(device, method):
    problem, rows = lorenz_problem(70, np.float32), [0, 33, 69]
    solution = solve(problem, TIMES, method, "opencl")
    assert (solution.u.device, solution.u.dtype, solution.u.shape) == (device, np.float32, (70, 4, 3))
    assert solution.success.get().all()
    np.testing.assert_allclose(solution.u.get()[rows], exact(problem, rows), atol=3e-4)


def test_the_adaptive_error_follows_the_tolerance_as_scipys_does():
    problem, rows = lorenz_problem(20, np.float64), [0, 10, 19]
    truth = exact(problem, rows)
    for tolerance in (1e-4, 1e-7, 1e-10):
        ours = solve(problem, TIMES, DormandPrince(tolerance, tolerance)).u
        theirs = by_scipy(problem, rows, rtol=tolerance, atol=tolerance)
        assert type(ours) is np.ndarray
        assert np.abs(ours[rows] - truth).max() <= 2 * np.abs(theirs - truth).max()


def test_rk4_has_order_four():
    problem = lorenz_problem(3, np.float64)
    truth = exact(problem, range(3))
    coarse, fine = (np.abs(solve(problem, TIMES, RK4(dt)).u - truth).max() for dt in (1 / 1000, 1 / 2000))
    assert 12 < coarse / fine < 20


@pytest.mark.parametrize("method", [RK4(0.01), DormandPrince(1e-6)], ids=lambda method: type(method).__name__)
def test_a_plug_in_back_end_gives_the_same_answer(method):
    problem = lorenz_problem(3, np.float64)
    np.testing.assert_allclose(
        solve(problem, TIMES, method, ThreadsBackend()).u, solve(problem, TIMES, method).u, 1e-7
    )


def test_shared_dataclasses_time_dependence_and_going_backwards(device):
    u0 = xp.asarray(np.array([[1, 2]] * 5, np.float32))
    params = Decay(0.5, Drive(np.array([0, 1], np.float32)))
    solution = solve(Problem(driven, u0, params), [0, -1, -2], DormandPrince(1e-6))
    t = solution.t[:, None]
    particular = [0, 1] * (0.5 * np.cos(t) + np.sin(t)) / 1.25
    expected = particular + ([1, 2] - particular[0]) * np.exp(-0.5 * t)
    np.testing.assert_allclose(solution.u.get(), [expected] * 5, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "method", [RK4(0.01), DormandPrince(max_steps=300)], ids=lambda method: type(method).__name__
)
def test_a_problem_that_blows_up_fails_alone(method):
    solution = solve(Problem(lambda t, u, p: u * u, np.array([[0.1], [1.0]])), [0, 0.5, 2], method)
    assert solution.success.tolist() == [True, False]
    np.testing.assert_allclose(solution.u[..., 0], [[0.1, 1 / 9.5, 1 / 8], [1, 2, np.nan]], rtol=1e-3)


def test_a_parameter_that_cannot_live_on_a_device_is_named_alike_everywhere(device):
    problem = Problem(driven, np.ones((2, 1), np.float32), Decay(0.5, Drive(1.0, {"a": 1})))
    messages = set()
    for backend in ("opencl", "cpu", ThreadsBackend()):
        with pytest.raises(TypeError, match=r"`problem\.params\.drive\.table` is a dict") as caught:
            solve(problem, [0, 1], RK4(0.1), backend)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize("name", ["opencl", "cpu"])
def test_an_array_of_objects_is_named(name):
    problem = Problem(driven, np.ones((2, 1), np.float32), Decay(0.5, Drive(1.0, np.array([{}]))))
    with pytest.raises(TypeError, match=r"`problem\.params\.drive\.table` has dtype object"):
        solve(problem, [0, 1], RK4(0.1), name)


def test_bad_input_is_refused():
    problem = lorenz_problem(2, np.float32)
    for times in ([0], [0, 1, 1], [0, 2, 1], [0, np.inf]):
        with pytest.raises(ValueError, match="times"):
            solve(problem, times, RK4(0.1))
    with pytest.raises(TypeError, match="u0"):
        solve(dataclasses.replace(problem, u0=np.ones(3)), TIMES, RK4(0.1))
    with pytest.raises(ValueError, match="there are 2 problems"):
        solve(dataclasses.replace(problem, params=problem.params[:1]), TIMES, RK4(0.1))
    with pytest.raises(ValueError, match=r"rhs gives shape \(1,\)"):
        solve(dataclasses.replace(problem, rhs=lambda t, u, p: np.array([t])), TIMES, RK4(0.1))
    with pytest.raises(ValueError, match="dt"):
        RK4(0)


def test_no_problems_give_an_empty_solution():
    assert solve(lorenz_problem(0, np.float32), TIMES, RK4(0.1), ki.backend("cpu")).u.shape == (0, 4, 3)


def test_the_readme_runs(tmp_path):
    script = tmp_path / "readme.py"
    script.write_text(re.search(r"```py\n(.*?)```", (PROJECT / "README.md").read_text(), re.S)[1])
    namespace = {}
    exec(compile(script.read_text(), str(script), "exec"), namespace)
    assert namespace["adaptive"].success.get().all()
