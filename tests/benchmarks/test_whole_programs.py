"""The jit benchmark's check accepts NumPy's answers in either precision, and rejects wrong ones."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def programs(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from whole_programs import BY_NAME

    return BY_NAME


def test_inputs_are_well_enough_conditioned_for_float32(programs):
    for program in programs.values():
        program.check(*program.expected("tiny", np.float32), program.expected("tiny"), np.float32)


def test_a_wrong_result_or_argument_is_rejected(programs):
    program = programs["gauss_solve"]
    expected = x, arguments = program.expected("tiny")
    for wrong in (x * (1 + 1e-7), x * np.nan, x[1:], x.astype(np.float32), None):
        with pytest.raises(AssertionError, match="gauss_solve: result"):
            program.check(wrong, arguments, expected)
    with pytest.raises(AssertionError, match=r"arguments\[0\] differs"):
        program.check(x, program.make("tiny"), expected)


def test_the_runner_reports_a_time_a_bound_and_a_wrong_answer(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import time\n"
        "import numpy as np\n"
        "from whole_programs.program import define\n"
        "def slow(n):\n"
        "    while n and np.__name__ != 'numpy':\n"
        "        time.sleep(0.01)\n"
        "def wrong(n):\n"
        "    return len(np.__name__)\n"
        "PROGRAMS = [define(each, lambda rng, n: (n,), 0, 1, 1) for each in (slow, wrong)]\n"
    )
    options = (
        "-k slow -k wrong --sizes small --peers numpy eager --limit 0.05 --programs mine.py --json out.json"
    )
    subprocess.run([sys.executable, BENCHMARKS / "jit.py", *options.split()], cwd=tmp_path, check=True)
    rows = json.loads((tmp_path / "out.json").read_text())["results"]
    found = {(row["program"], row["peer"]): row for row in rows if row["size"] == "small"}
    assert found["slow", "numpy"]["seconds"]
    assert found["slow", "eager"]["bound"] == 0.05
    assert "result differs" in found["wrong", "eager"]["error"]
