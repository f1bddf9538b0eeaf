"""What a kernel captures is read at each launch, so nothing goes stale."""

import functools
import math
import os
import subprocess
import sys
import types

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl

GAIN = 3
TABLE = np.array([1, 2], np.int32)
SETTINGS = {"steps": [1, 2]}
cfg = types.SimpleNamespace(dt=0.5)
THIS = sys.modules[__name__]


class Constants:
    SPEED = 1


def helper(x, bias=0):
    return x + bias


def result_of(kernel):
    out = np.zeros(1, np.float32)
    kernel(out, global_size=1)
    return out[0]


def test_globals_and_paths(target, monkeypatch):
    @clc.kernel
    def read(out):
        out[0] = GAIN * cfg.dt + SETTINGS["steps"][1] * Constants.SPEED

    assert result_of(read) == 3.5
    monkeypatch.setattr(THIS, "GAIN", 4)
    assert result_of(read) == 4
    monkeypatch.setattr(cfg, "dt", 2)
    assert result_of(read) == 10
    monkeypatch.setitem(SETTINGS, "steps", [0, 5])
    assert result_of(read) == 13
    monkeypatch.setattr(Constants, "SPEED", -1)
    assert result_of(read) == 3


def test_captured_arrays_are_hidden_arguments(target, monkeypatch):
    @clc.kernel
    def read(out):
        out[0] = TABLE[0] + len(TABLE)
        TABLE[-1] += 1

    table = np.array([1, 2], np.int32)
    monkeypatch.setattr(THIS, "TABLE", table)
    assert result_of(read) == 3
    table[0] = 10
    assert (result_of(read), table[1]) == (12, 4)
    monkeypatch.setattr(THIS, "TABLE", cl.Buffer.from_host(np.array([7, 0, 0], np.int16)))
    assert result_of(read) == 10


def test_closure_cells_down_to_the_sign_of_zero(device):
    value = 0.0

    @clc.kernel
    def read(out):
        out[0] = math.copysign(1.0, value)

    assert result_of(read) == 1
    value = -0.0
    assert result_of(read) == -1


def test_helpers_their_defaults_and_shadowed_builtins(device, monkeypatch):
    @clc.kernel
    def read(out):
        out[0] = helper(abs(-2))

    assert result_of(read) == 2
    monkeypatch.setattr(helper, "__defaults__", (10,))
    assert result_of(read) == 12
    monkeypatch.setattr(helper, "__code__", (lambda x, bias: x * bias).__code__)
    assert result_of(read) == 20
    monkeypatch.setattr(THIS, "helper", functools.partial(pow, 3))
    assert result_of(read) == 9
    monkeypatch.setattr(THIS, "abs", lambda x: x + 3, raising=False)
    assert result_of(read) == 3


def test_a_deleted_global_is_an_error(monkeypatch):
    @clc.kernel
    def read(out):
        out[0] = GAIN

    assert result_of(read) == 3
    monkeypatch.delattr(THIS, "GAIN")
    with pytest.raises(clc.CompileError, match="`GAIN` is not defined"):
        result_of(read)


def test_a_kernel_that_keeps_compiling_names_the_variable(monkeypatch):
    @clc.kernel
    def read(out):
        out[0] = cfg.dt

    def run():
        for step in range(7):
            monkeypatch.setattr(cfg, "dt", step)
            assert result_of(read) == step

    with pytest.warns(RuntimeWarning, match=r"`cfg\.dt` keeps changing") as caught:
        run()
    assert [warning.filename for warning in caught] == [__file__]


def test_a_helper_edited_between_runs(tmp_path):
    (tmp_path / "main.py").write_text(
        "import numpy as np, cl_compiler as clc, physics\n"
        "def read(out):\n"
        "    out[0] = physics.gain()\n"
        "out = np.zeros(1, int)\n"
        "clc.kernel(read)(out, global_size=1)\n"
        "print(out[0])\n"
    )
    environment = {**os.environ, "CL_CORE_CACHE_DIR": str(tmp_path / "cache")}
    for gain in (3, 40):
        (tmp_path / "physics.py").write_text(f"def gain():\n    return {gain}\n")
        assert (
            int(subprocess.check_output([sys.executable, "main.py"], cwd=tmp_path, env=environment)) == gain
        )
