"""The benchmark's programs give NumPy's answers, and compile whole."""

import sys
from pathlib import Path

import numpy as np
import pytest

import cl_array as xp

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from whole_programs import PROGRAMS

# One for each way in which a region can run. The others take too long for every run of the tests.
QUICK = {
    "cholesky_crout",
    "thomas_columns",
    "conjugate_gradients",
    "kepler_equation",
    "polar_factor",
    "gray_scott",
}


def cases():
    for program in PROGRAMS:
        for size in ("tiny", "small"):
            is_quick = size == "small" and program.name in QUICK
            yield pytest.param(
                program, size, id=f"{program.name}-{size}", marks=() if is_quick else pytest.mark.slow
            )


@pytest.mark.parametrize(("program", "size"), list(cases()))
def test_a_program_gives_numpys_answer(device, program, size):
    dtype = np.float64 if "fp64" in device.features else np.float32
    arguments = program.make(size, dtype)
    if device.type != "cpu":
        arguments = [xp.asarray(each) if isinstance(each, np.ndarray) else each for each in arguments]
    result = xp.jit(strict=True)(program.function)(*arguments)
    program.check(result, arguments, program.expected(size, dtype), dtype)
