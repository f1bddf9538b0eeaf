"""The wheels and both example projects, installed in a new environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ONLY_PLUGGY = """
import json, pluggy
manager = pluggy.PluginManager("kernel_backends")
manager.load_setuptools_entrypoints("kernel_backends")
hooks = manager.hook.ka_backends, manager.hook.ki_backends
print(json.dumps([sorted(name for found in hook() for name in found) for hook in hooks]))
"""
SOLVE = """
import numpy as np
from ensemble_ode import RK4, Problem, solve

def decay(t, u, rate):
    return -rate * u

for name in ("opencl", "cpu", "threads"):
    solution = solve(Problem(decay, np.ones((3, 1), np.float32), 2.0), [0, 1], RK4(0.01), name)
    assert abs(float(solution.u[2, 1, 0]) - np.exp(-2)) < 1e-6
"""


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_a_new_environment_finds_and_uses_the_back_ends(tmp_path, require):
    uv, wheels = require(shutil.which("uv"), "uv"), tmp_path / "wheels"
    python = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    broken = tmp_path / "broken"
    (broken / "broken_backend").mkdir(parents=True)
    (broken / "broken_backend" / "__init__.py").write_text("import a_missing_driver\n")
    (broken / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        '[project]\nname = "broken-backend"\nversion = "1"\n'
        '[project.entry-points.kernel_backends]\nbroken = "broken_backend"\n'
    )
    examples = [ROOT / "examples" / name for name in ("ensemble_ode", "threads_backend")]
    for project in (*(ROOT / "packages").glob("cl-*"), *examples):
        run(uv, "build", "--wheel", "--out-dir", wheels, project, cwd=tmp_path)
    run(uv, "venv", "--python", sys.executable, tmp_path / "env", cwd=tmp_path)
    install = uv, "pip", "install", "--python", python
    run(*install, *wheels.glob("*.whl"), "cl-ka-ext[cpu,testing]", cwd=tmp_path)

    ours = ["cpu", "opencl", "simulator"]
    assert json.loads(run(python, "-c", ONLY_PLUGGY, cwd=tmp_path).stdout) == [ours, [*ours, "threads"]]
    shutil.copy(examples[1] / "tests" / "test_conformance.py", tmp_path)
    assert " passed" in run(python, "-m", "pytest", "-q", "test_conformance.py", cwd=tmp_path).stdout

    run(*install, broken, cwd=tmp_path)
    (tmp_path / "solve.py").write_text(SOLVE)
    warned = run(python, "solve.py", cwd=tmp_path).stderr
    assert "'broken'" in warned
    assert "a_missing_driver" in warned
