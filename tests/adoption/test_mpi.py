"""The MPI example gives the same plate on any number of ranks."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples" / "mpi" / "heat.py"
SIZE, STEPS = 21, 60


def test_two_ranks_agree_with_one_and_with_numpy(require, tmp_path):
    require(importlib.util.find_spec("mpi4py"), "mpi4py")
    # This launcher and these transports keep to the machine. Plain mpiexec listens on every interface.
    launcher = require(shutil.which("mpiexec.gforker", path=sysconfig.get_path("scripts")), "mpich")

    def plate(ranks):
        output = tmp_path / f"{ranks}.npy"
        options = f"--size={SIZE}", f"--steps={STEPS}", f"--output={output}"
        command = [launcher, "-n", str(ranks), sys.executable, "-m", "mpi4py", EXAMPLE, *options]
        environment = {**os.environ, "UCX_TLS": "self,sm"}
        run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert run.returncode == 0, run.stderr
        assert run.stdout.startswith(f"{ranks} ranks")
        return np.load(output)

    u = np.zeros((SIZE + 2, SIZE + 2), np.float32)
    u[:, 0], u[0] = 100, 50
    for _ in range(STEPS):
        u[1:-1, 1:-1] += 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])
    alone = plate(1)
    np.testing.assert_array_equal(plate(2), alone)
    np.testing.assert_allclose(alone, u[1:-1, 1:-1], rtol=1e-6)
