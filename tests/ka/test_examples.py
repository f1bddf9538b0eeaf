"""The portable kernel examples, each of which checks itself against NumPy."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "portable").glob("*.py"))
every_example = pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)


def run(path, name, capsys):
    runpy.run_path(str(path))["main"](name)
    assert "equal to" in capsys.readouterr().out


@every_example
def test_on_a_device(path, device, capsys):
    run(path, "opencl", capsys)


@every_example
def test_the_simulator_reports_nothing(path, capsys):
    run(path, "simulator", capsys)


def test_oclgrind_reports_nothing(require):
    oclgrind = require(shutil.which("oclgrind"), "Oclgrind")
    script = "import runpy, sys\nfor path in sys.argv[1:]: runpy.run_path(path)['main']()"
    command = [oclgrind, "--data-races", "--uniform-writes", sys.executable, "-W", "ignore", "-c", script]
    environment = os.environ | {"CL_CORE_DEVICE": "oclgrind"}
    environment.pop("CL_COMPILER_TARGET", None)
    done = subprocess.run([*command, *EXAMPLES], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Oclgrind Simulator") == len(EXAMPLES)
