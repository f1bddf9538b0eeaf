"""Neither the simulator nor Oclgrind finds fault with the array algorithms or the examples."""

import os
import shutil
import subprocess
import sys

import pytest

import algorithm_tour
import cl_compiler as clc
import cl_core as cl
import example_tour

QUICK = ["long scan", "mask", "histogram", "tiled product", "reduction of rows"]


@pytest.mark.parametrize("name", QUICK)
def test_the_simulator_reports_nothing_in_the_main_gpu_algorithms(name):
    with cl.use_device("baseline"), clc.simulate(library=True):
        algorithm_tour.check(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", algorithm_tour.TOUR)
def test_the_simulator_reports_nothing_in_any_algorithm(name, device):
    with clc.simulate(library=True):
        algorithm_tour.check(name)


@pytest.mark.parametrize("run", example_tour.TOUR, ids=lambda run: run.__name__)
def test_the_simulator_reports_nothing_in_an_example(run):
    with clc.simulate():
        run()


@pytest.fixture
def oclgrind(require, tmp_path):
    """`oclgrind(selector, *arguments)` runs Python on Oclgrind's device, and gives what it reports."""
    require(shutil.which("oclgrind"), "oclgrind")

    def run(selector, *arguments):
        log = tmp_path / "oclgrind.log"
        options = ["--data-races", "--num-threads", "1", "--max-errors", "3", "--log", log]
        settings = {"CL_CORE_DEVICE": selector, "CL_CORE_CACHE_DIR": str(tmp_path), "CL_COMPILER_TARGET": ""}
        command = ["oclgrind", *options, sys.executable, *arguments]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
        reported = log.read_text() if log.exists() else ""
        assert reported or done.returncode == 0, done.stderr
        return reported

    return run


# Oclgrind's own device is a CPU, and its "baseline" gets the algorithms of a GPU.
shapes = pytest.mark.parametrize("selector", ["oclgrind", "baseline"])

RACE = """\
import numpy as np, cl_compiler as clc
@clc.kernel
def shift(a):
    a[clc.global_id()] = a[clc.global_id() - 1] + 1
shift(np.zeros(8, np.int32), global_size=8)
"""


@pytest.mark.slow
@shapes
def test_oclgrind_sees_a_race_in_generated_code(oclgrind, selector):
    assert "data race" in oclgrind(selector, "-c", RACE)


@pytest.mark.slow
@shapes
@pytest.mark.parametrize("tour", [algorithm_tour, example_tour], ids=["algorithms", "examples"])
def test_oclgrind_reports_nothing(oclgrind, selector, tour):
    assert oclgrind(selector, tour.__file__) == ""
