"""The portable kernel examples, each of which checks itself against NumPy."""

import runpy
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
