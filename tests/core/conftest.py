"""Kernels that many tests share, and a way to run a script in a process of its own."""

import functools
import os
import subprocess
import sys
import textwrap

import pytest

import cl_core as cl

SOURCE = """
kernel void add(global const float *a, global const float *b, global float *c)
{ size_t i = get_global_id(0); c[i] = a[i] + b[i]; }

kernel void increase(global int *a, int by) { a[get_global_id(0)] += by; }

kernel void store(global int *a, int value) { a[get_global_id(0)] = value; }

kernel void spin(global uint *a, long steps)
{ uint x = a[0]; for (long i = 0; i < steps; i++) x = (x ^ x >> 7) * 1664525u + 1013904223u; a[0] = x; }
"""


def pytest_generate_tests(metafunc):
    """`driver` is each selector under test but the restricted ones, for tests of what those share."""
    if "driver" in metafunc.fixturenames:
        selectors = metafunc.config.getoption("--device") or ["default"]
        whole = [each for each in selectors if each.split(":")[0] not in ("baseline", "discrete", "random")]
        metafunc.parametrize("driver", whole or ["baseline" if "baseline" in selectors else "default"])


@functools.cache
def _program(device):
    return cl.Program(SOURCE, device=device)


@pytest.fixture
def kernels(device):
    return _program(device).kernel


@pytest.fixture
def hardware(driver):
    with cl.use_device(cl.device(None if driver == "default" else driver)) as chosen:
        yield chosen


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty disk cache."""
    monkeypatch.setenv("CL_CORE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("CL_CORE_CACHE_SIZE", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def environment(driver):
    return {**os.environ, **({} if driver == "default" else {"CL_CORE_DEVICE": driver})}


@pytest.fixture
def script(tmp_path):
    """`script(body)` is the command that runs it, with `np`, `cl` and `SOURCE` defined."""

    def write(body):
        path = tmp_path / "script.py"
        path.write_text(
            f"import numpy as np\nimport cl_core as cl\nSOURCE = {SOURCE!r}\n{textwrap.dedent(body)}", "utf-8"
        )
        return [sys.executable, str(path)]

    return write


@pytest.fixture
def run(script, environment):
    """`run(body, **variables)` runs a script, which must end cleanly, and gives what it printed."""

    def finish(body, **variables):
        done = subprocess.run(
            script(body), env={**environment, **variables}, capture_output=True, text=True, timeout=120
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return finish
