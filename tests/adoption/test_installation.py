"""The built packages install into new environments, and do their main job, in each way that users will."""

import email
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PACKAGES = ("cl-core", "cl-compiler", "cl-array", "cl-ka-ext")

OPENCL_C = """
import numpy as np, cl_core as cl
twice = cl.Program("kernel void twice(global float *a) { a[get_global_id(0)] *= 2; }").kernel("twice")
a = cl.Buffer.from_host(np.float32([1, 2, 3]))
twice(a, global_size=3)
assert a.to_host().tolist() == [2, 4, 6]
"""
CONTAINER = f"""{OPENCL_C}
import cl_array as xp
a = xp.asarray(np.float32([1, 2, 3]))
twice(a, global_size=3)
assert a[::-1].copy().get().tolist() == [6, 4, 2]
try:
    (a + a).get()
except ImportError as error:
    assert "cl-array[compiler]" in str(error)
else:
    raise AssertionError("arithmetic ran without the compiler")
"""
KERNEL = """
import numpy as np, cl_compiler as clc
@clc.kernel
def square(a):
    a[clc.global_id(0)] **= 2
a = np.float32([1, 2, 3])
square(a, global_size=3)
assert a.tolist() == [1, 4, 9]
"""
ARITHMETIC = f"""{KERNEL}
import cl_array as xp
assert float((xp.asarray(a) * 2 + 1).sum()) == 31
"""
PORTABLE = f"""{ARITHMETIC}
from cl_ka_ext import ka, ki
@ka.kernel
def scale(a, s):
    a[ka.global_indices()] *= s
def shift(a, s):
    if ki.global_id(0) < len(a):
        a[ki.global_id(0)] += s
b = xp.asarray(a)
scale(ka.backend("opencl"), workgroup_size=64)(b, 2.0, ndrange=b.shape)
ki.get_backend(b).launch(shift, b, 1.0, ndrange=len(b))
assert b.get().tolist() == [3, 9, 19]
"""
DASK = """
import dask.array as da
total = da.ones(10, chunks=5, dtype="f4").to_backend("cl_array").sum().compute()
assert (type(total).__name__, float(total)) == ("CLArray", 10)
"""
SYSTEM_DRIVER = f"""
import cl_core as cl
try:
    cl.device()
except cl.NoDeviceError as error:
    assert "cl-core[" in str(error)
    raise SystemExit
{OPENCL_C}
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return tmp_path_factory.mktemp("dist")


@pytest.fixture
def wheels(require, built):
    """Each package's wheel, made by the command that the docs give."""
    if not any(built.iterdir()):
        outside = {name: value for name, value in os.environ.items() if not name.startswith("HATCH_ENV")}
        run(require(shutil.which("hatch"), "hatch"), "run", "dist:build", built, cwd=ROOT, env=outside)
    return {name: next(built.glob(f"{name.replace('-', '_')}-*.whl")) for name in PACKAGES}


class Environment:
    """A new virtual environment, in a folder outside the checkout."""

    def __init__(self, uv, folder):
        self.uv, self.folder = uv, folder
        self.python = folder / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        run(uv, "venv", "--python", sys.executable, folder / "env", cwd=folder)

    def install(self, *arguments):
        run(self.uv, "pip", "install", "--python", self.python, *arguments, cwd=self.folder)

    def pip_install(self, *arguments):
        """Install with the pip that Python ships, which is what a new environment has."""
        run(self.python, "-m", "ensurepip", cwd=self.folder)
        run(self.python, "-m", "pip", "install", "--no-compile", *arguments, cwd=self.folder)

    def ours(self):
        listed = run(self.uv, "pip", "list", "--python", self.python, "--format=freeze", cwd=self.folder)
        return {line.partition("==")[0] for line in listed.splitlines()}.intersection(PACKAGES)

    def run(self, job, device=""):
        (self.folder / "job.py").write_text(job)
        variables = {
            k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "OCL_", "CL_", "CONDA"))
        }
        variables |= {"CL_CORE_DEVICE": device, "CL_CORE_CACHE_DIR": str(self.folder / "cache")}
        run(self.python, "job.py", cwd=self.folder, env=variables)


@pytest.fixture
def environment(require, tmp_path):
    yield Environment(require(shutil.which("uv"), "uv"), tmp_path)
    shutil.rmtree(tmp_path / "env")


def test_one_command_builds_four_wheels_and_sdists(wheels, built):
    assert sorted(path.suffix for path in built.iterdir()) == [".gz"] * 4 + [".whl"] * 4
    versions, siblings = {}, []
    for name, wheel in wheels.items():
        with zipfile.ZipFile(wheel) as archive:
            (folder,) = {entry.partition("/")[0] for entry in archive.namelist() if ".dist-info/" in entry}
            assert {f"{name.replace('-', '_')}/py.typed", f"{folder}/licenses/LICENSE"} <= {
                *archive.namelist()
            }
            metadata = email.message_from_bytes(archive.read(f"{folder}/METADATA"))
        versions[name] = metadata["Version"]
        siblings += [
            need for need in map(Requirement, metadata.get_all("Requires-Dist")) if need.name in PACKAGES
        ]
    assert siblings
    for need in siblings:
        assert {limit.operator for limit in need.specifier} == {">=", "<"}, need
        assert versions[need.name] in need.specifier, need


@pytest.mark.parametrize(
    ("requirement", "brings", "selector", "job"),
    [
        pytest.param(*case, id=case[0])
        for case in [
            ("cl-core", "cl-core", "", SYSTEM_DRIVER),
            ("cl-core[cpu]", "cl-core", "intel", OPENCL_C),
            ("cl-core[pocl]", "cl-core", "pocl", OPENCL_C),
            ("cl-array[cpu]", "cl-core cl-array", "intel", CONTAINER),
            ("cl-compiler[cpu]", "cl-core cl-compiler", "intel", KERNEL),
            ("cl-array[compiler,pocl]", "cl-core cl-compiler cl-array", "pocl", ARITHMETIC),
            ("cl-array[dask,cpu]", "cl-core cl-compiler cl-array", "intel", DASK),
            ("cl-ka-ext[cpu]", " ".join(PACKAGES), "intel", PORTABLE),
        ]
    ],
)
def test_wheel(wheels, environment, tmp_path, requirement, brings, selector, job):
    # The constraints keep an index's packages of the same names out.
    constraints = tmp_path / "constraints.txt"
    constraints.write_text("".join(f"{name} @ {wheel.as_uri()}\n" for name, wheel in wheels.items()))
    environment.install("--constraint", constraints, requirement)
    assert environment.ours() == set(brings.split())
    environment.run(job, selector)


def test_git_url(require, environment):
    require((ROOT / ".git").exists(), "a git checkout")
    environment.pip_install(f"git+{ROOT.as_uri()}")
    assert environment.ours() == set(PACKAGES)
    environment.run(PORTABLE)


def test_pip_in_a_clone(environment):
    core, *others = (ROOT / "packages" / name for name in PACKAGES)
    environment.pip_install(f"{core}[pocl]", *others)
    assert environment.ours() == set(PACKAGES)
    environment.run(PORTABLE, "pocl")
