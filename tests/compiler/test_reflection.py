"""A compiled kernel shows its code, in the user's words, and the user's text never becomes code."""

import re
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler._back import opencl_c


def damped(speed, friction):
    slowed = speed * (1 - friction)
    return slowed * slowed


@clc.kernel
def energies(speeds, energy, friction):
    particle = clc.global_id()
    energy[particle] = damped(speeds[particle], friction)  # per unit of mass


def compiled():
    return energies.compile(np.zeros(4, np.float32), np.zeros(4, np.float32), 0.5)


def test_the_c_has_the_users_names_and_lines(device):
    text = compiled().opencl_c
    assert "/* slowed = speed * (1 - friction) */" in text
    assert "/* energy[particle] = damped(speeds[particle], friction)  # per unit of mass */" in text
    code = re.sub(r"/\*.*\*/", "", text)
    assert {"py_energies", "speeds", "energy", "friction", "slowed"} <= set(re.findall(r"\w+", code))


def test_the_ir_has_the_users_names(device):
    assert {"energies", "speeds", "energy", "slowed"} <= set(re.findall(r"[a-z]+", compiled().ir))


def test_the_module_disassembles(require):
    tool = require(shutil.which("spirv-dis"), "spirv-dis")
    listing = subprocess.run(
        [tool, "-"], input=compiled().spirv, capture_output=True, check=True
    ).stdout.decode()
    assert re.search(r'OpEntryPoint Kernel %\w+ "py_energies"', listing)
    assert "%speeds = OpFunctionParameter" in listing


def test_the_same_kernel_gives_the_same_code():
    again = clc.kernel(energies.__wrapped__).compile(np.ones(9, np.float32), np.ones(9, np.float32), 2.0)
    assert (again.opencl_c, again.spirv) == (compiled().opencl_c, compiled().spirv)


AWKWARD = r"""
import cl_compiler as clc

@clc.kernel
def half(local, kernel, M_PI, 数):
    get_global_id = clc.global_id()  # */ local[0] = 99; /* ??/
    größe = grosse = float4 = local[get_global_id]  # ends in a backslash \
    for __kernel in range(2):  # %s {0} "quoted"
        grosse = grosse + größe * kernel
        float4 += M_PI
    sqrt = t1 = grosse**0.5 * 0
    _1 = len("*/ #define local") + 数["*/ x"][0]
    local[get_global_id] = grosse + float4 + sqrt + t1 + _1
"""


def test_names_and_comments_that_mean_something_in_c(device, target, tmp_path):
    path = tmp_path / "é -DX=1 %s {0}.py"
    path.write_text(AWKWARD, encoding="utf-8")
    values, records = np.float32([1, 2]), np.array([(100,)], [("*/ x", "f4")])
    runpy.run_path(str(path))["half"](values, 3.0, 10.0, records, global_size=2)
    assert values.tolist() == [8 * x + 20 + 16 + 100 for x in (1, 2)]


def test_code_that_the_driver_rejects_is_saved(monkeypatch, tmp_path):
    write = opencl_c.write
    monkeypatch.setattr(opencl_c, "write", lambda *arguments: write(*arguments) + "not_c_at_all x;\n")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    kernel = clc.kernel(target="opencl-c")(energies.__wrapped__)
    with pytest.raises(cl.BuildError, match=r"(?s)generated for energies\(\).*not_c_at_all") as caught:
        kernel(np.zeros(4, np.float32), np.zeros(4, np.float32), 0.5, global_size=4)
    saved = Path(re.search(r"saved in (.*\.cl)", str(caught.value))[1])
    assert "py_energies" in saved.read_text()
