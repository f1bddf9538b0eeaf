"""Finding drivers and explaining the unusable ones, on mock file trees of Linux, macOS and Windows."""

import ctypes.util
import json
import os
import subprocess
import sys
from dataclasses import replace

import pyopencl
import pytest

import cl_core as cl
from cl_core._devices import selection
from cl_core._drivers import capabilities, problems, quirks, search

ABSENT = "libnvidia-opencl.so.1: cannot open shared object file: No such file or directory"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`machine(system, files, **environment)` is a machine that has only those files."""
    really_load = search.load_failure
    monkeypatch.setattr(
        search, "load_failure", lambda name: ABSENT if "nvidia" in name else really_load(name)
    )

    def make(system, files, **environ):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode())
        site, prefix = str(tmp_path / "env/site"), tmp_path / "env"
        return search.Machine(system, tmp_path, (prefix,), (site,), tmp_path / "bundle", environ)

    return make


def intel_wheel(library):
    info = "env/site/intel_opencl_rt-2026.2.dist-info"
    return {
        f"{info}/METADATA": "Name: intel-opencl-rt\nVersion: 2026.2\n",
        f"{info}/RECORD": f"../{library},,\n",
        f"env/{library}": "not a library",
    }


def found(machine):
    return [(os.path.basename(each.library), each.hidden) for each in search.find_drivers(machine).drivers]


def explained(machine, platforms=()):
    return "\n".join(map(str, problems.driver_problems(machine, search.find_drivers(machine), platforms)))


def test_linux_drivers_that_the_loader_would_miss_are_added_once(machine, tmp_path):
    files = {
        **intel_wheel("lib/libintelocl.so"),
        "env/etc/OpenCL/vendors/intel.icd": "/opt/anaconda1anaconda2anaconda3/lib/libintelocl.so",
        "env/etc/OpenCL/vendors/same.icd": "libamdocl64.so",
        "etc/OpenCL/vendors/amd.icd": "\ufefflibamdocl64.so\r\n",
        "conda/etc/OpenCL/vendors/pocl.icd": "/somewhere/libpocl.so\n",
    }
    linux = machine("linux", files, CONDA_PREFIX=str(tmp_path / "conda"))
    assert found(linux) == [("libamdocl64.so", False), ("libintelocl.so", True), ("libpocl.so", True)]


def test_nvidias_library_is_found_without_an_icd_file(machine, monkeypatch):
    monkeypatch.setattr(search, "load_failure", lambda name: None)
    assert found(machine("linux", {})) == [("libnvidia-opencl.so.1", True)]
    registered = machine("linux", {"etc/OpenCL/vendors/nvidia.icd": "/usr/lib/libnvidia-opencl.so.1"})
    assert found(registered) == [("libnvidia-opencl.so.1", False)]


def test_the_users_own_settings_are_respected(machine, tmp_path):
    files = {**intel_wheel("lib/libintelocl.so"), "mine/a.icd": "liba.so"}
    assert found(machine("linux", files, OCL_ICD_VENDORS=str(tmp_path / "mine"))) == [("liba.so", False)]
    listed = f"libb.so:{tmp_path}/env/lib/../lib/libintelocl.so"
    assert found(machine("linux", files, OCL_ICD_FILENAMES=listed)) == [
        ("libb.so", False),
        ("libintelocl.so", False),
    ]


def test_windows_has_its_own_places_and_separator(machine):
    files = {
        **intel_wheel("Library/bin/intelocl64.dll"),
        "env/Library/etc/OpenCL/vendors/pocl.icd": "pocl.dll\r\n",
    }
    windows = machine("win32", files, OCL_ICD_FILENAMES="C:/a.dll;C:/b.dll")
    assert found(windows) == [
        ("a.dll", False),
        ("b.dll", False),
        ("intelocl64.dll", True),
        ("pocl.dll", True),
    ]
    assert any("registry" in place for place in search.find_drivers(windows).places)
    assert "pip install intel-cmplr-lib-rt" in explained(windows)


def test_macos_names_the_bridge_to_apples_framework(machine):
    macos = machine("darwin", {"System/Library/Frameworks/OpenCL.framework/OpenCL": ""})
    assert "conda install -c conda-forge ocl_icd_wrapper_apple" in explained(macos)
    assert explained(macos, ["Apple"]) == ""


@pytest.mark.skipif(sys.platform != "linux", reason="loads Linux libraries")
def test_each_unusable_library_gets_its_reason(machine, tmp_path):
    files = {
        "etc/OpenCL/vendors/gone.icd": "libgone.so",
        "etc/OpenCL/vendors/short.icd": str(tmp_path / "libshort.so"),
        "libshort.so": "x",
        "etc/OpenCL/vendors/other.icd": ctypes.util.find_library("anl"),
    }
    text = explained(machine("linux", files))
    assert "gone.icd): the library does not load (libgone.so: cannot open" in text
    assert "libshort.so: file too short" in text
    assert "other.icd): the library is not an OpenCL driver" in text


@pytest.mark.skipif(os.name != "posix", reason="needs executable bits")
def test_old_pocl_needs_a_linker(machine, tmp_path):
    linux = machine("linux", {"bin/ld": ""}, PATH=str(tmp_path / "bin"))
    name = "Portable Computing Language"
    old, new = (quirks.identify(name, f"PoCL {n}") for n in (3.0, 7.1))
    assert "apt install binutils" in str(problems.missing_linker(name, old, linux))
    assert problems.missing_linker(name, new, linux) is None
    (tmp_path / "bin/ld").chmod(0o755)
    assert problems.missing_linker(name, old, linux) is None


def test_with_no_driver_the_error_says_what_was_searched_and_what_to_install(run, tmp_path):
    body = """
    try:
        cl.Buffer(1, np.float32)
    except cl.NoDeviceError as error:
        print(cl.devices(), error)
    """
    output = run(body, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert output.startswith("[] no usable OpenCL device")
    assert f"OCL_ICD_VENDORS={tmp_path}" in output
    assert 'pip install "cl-core[cpu]"' in output


def test_a_driver_given_twice_is_listed_once_and_the_environment_is_left_alone(run):
    libraries = os.pathsep.join([each.library for each in search.find_drivers(search.Machine()).drivers] * 2)
    body = "import os; print([str(each) for each in cl.devices()], os.environ['OCL_ICD_FILENAMES'])"
    assert run(body, OCL_ICD_FILENAMES=libraries) == f"{[str(each) for each in cl.devices()]} {libraries}"


@pytest.mark.parametrize(("given", "seen"), [("", None), (os.pathsep + "a.so" + os.pathsep, "a.so")])
def test_the_loader_sees_no_empty_name_of_a_driver(monkeypatch, given, seen):
    monkeypatch.setenv("OCL_ICD_FILENAMES", given)
    monkeypatch.setattr(pyopencl, "get_platforms", lambda: os.environ.get("OCL_ICD_FILENAMES"))
    assert search.start_loader(search.Machine(), search.Search()) == seen
    assert os.environ["OCL_ICD_FILENAMES"] == given


def test_a_platform_list_fixed_by_an_earlier_pyopencl_call_is_explained(run):
    if not any(each.hidden for each in search.find_drivers(search.Machine()).drivers):
        pytest.skip("the loader sees every driver of this machine by itself")
    body = """
    import contextlib, warnings, pyopencl
    with contextlib.suppress(pyopencl.Error):
        pyopencl.get_platforms()
    with warnings.catch_warnings(action="ignore"):
        cl.versioninfo()
    """
    assert "cl_core.platforms() before the first use of pyopencl" in run(body)


def diagnose(tmp_path, mock, *arguments, **variables):
    """`python -m cl_core`, with some code run at the start of each process."""
    (tmp_path / "sitecustomize.py").write_text(mock)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, **variables}
    command = [sys.executable, "-m", "cl_core", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def test_the_command_tests_every_device(tmp_path):
    done = diagnose(tmp_path, "", "--json")
    report = json.loads(done.stdout)
    devices = [device for platform in report["platforms"] for device in platform["devices"]]
    assert (done.returncode, report["versions"]["cl-core"]) == (0, cl.__version__)
    assert [(each["name"], each["features"], each["check"]["ok"]) for each in devices] == [
        (each.name, sorted(each.features), True) for each in cl.devices()
    ]


def test_the_command_survives_a_driver_that_crashes_while_building(tmp_path):
    done = diagnose(tmp_path, "import os, pyopencl; pyopencl._cl._Program = lambda *_: os._exit(9)")
    assert done.returncode == 1
    assert done.stdout.count("FAILED: the driver crashed (exit code 9)") == len(cl.devices())


def test_the_command_finds_the_driver_that_crashes_the_platform_list(tmp_path):
    mock = """
import os, pyopencl
def listing(real=pyopencl.get_platforms):
    return os._exit(9) if "libbroken" in os.environ["OCL_ICD_FILENAMES"] else real()
pyopencl.get_platforms = listing
"""
    listed = os.pathsep.join(filter(None, ["libbroken.so", os.environ.get("OCL_ICD_FILENAMES")]))
    done = diagnose(tmp_path, mock, OCL_ICD_FILENAMES=listed)
    assert done.returncode == 1
    assert "libbroken.so (from OCL_ICD_FILENAMES): the driver crashed" in done.stdout
    assert done.stdout.count("test kernel: ok") == len(cl.devices())


def test_pips_pyopencl_on_macos_reaches_apples_framework_and_nothing_else(machine):
    files = {
        "System/Library/Frameworks/OpenCL.framework/OpenCL": "",
        "env/etc/OpenCL/vendors/pocl.icd": "/somewhere/libpocl.dylib",
    }
    text = explained(replace(machine("darwin", files), links_apples_framework=True), ["Apple"])
    assert "libpocl.dylib" in text and "loads no other driver" in text and "bridge" not in text


def test_an_elevated_shell_on_windows_is_named(machine):
    windows = replace(machine("win32", intel_wheel("Library/bin/intelocl64.dll")), is_elevated=True)
    assert "as administrator" in explained(windows) and "reg add" in explained(windows)
    assert explained(windows, ["Intel(R) OpenCL"]) == ""


class Altered:
    """One of pyopencl's objects, with some other properties."""

    def __init__(self, real, **changes):
        vars(self).update(changes, _real=real)

    def __getattr__(self, name):
        return getattr(self._real, name)


def discover(monkeypatch, *devices, **changes):
    """The inventory if the current device's platform had these devices."""
    platform = Altered(cl.device().raw.platform, get_devices=lambda: devices, **changes)
    monkeypatch.setattr(selection, "start_loader", lambda *_: [platform])
    monkeypatch.setattr(selection, "driver_problems", lambda *_: [])
    return selection._discover()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"opencl_c_version": "OpenCL C 1.1 Mesa", "opencl_c_all_versions": ()}, "OpenCL C 1.1"),
        ({"compiler_available": 0}, "no compiler"),
        ({"available": 0}, "not available"),
        ({"profile": "EMBEDDED_PROFILE", "extensions": "", "opencl_c_features": ()}, "no 64-bit integers"),
    ],
)
def test_a_gpu_that_cannot_run_kernels_is_explained_and_never_chosen(monkeypatch, changes, cause):
    working = cl.device().raw
    gpu = Altered(working, name="Old GPU", type=pyopencl.device_type.GPU, **changes)
    found = discover(monkeypatch, gpu, working)
    assert [each.raw for each in found.devices] == [working]
    (problem,) = found.problems
    assert "Old GPU" in problem.subject and cause in problem.cause


def test_an_empty_mesa_names_the_variable_that_fills_it(monkeypatch):
    (problem,) = discover(monkeypatch, name="rusticl").problems
    assert "RUSTICL_ENABLE" in problem.remedy


@pytest.mark.parametrize(
    ("version", "fences", "features"),
    [("2.0", 0, {"seq_cst_fences"}), ("2.1", 0, {"spirv", "seq_cst_fences"}), ("3.0", 0b10011, {"spirv"})],
)
def test_spirv_and_fences_follow_the_version_of_opencl(version, fences, features):
    raw = Altered(
        cl.device().raw,
        version=f"OpenCL {version}",
        platform=Altered(None, version="OpenCL 3.0"),
        il_version="SPIR-V_1.0",
        atomic_fence_capabilities=fences,
    )
    assert capabilities.query(raw, quirks.Quirks()).features & {"spirv", "seq_cst_fences"} == features


SELF_TEST = """
import os, sys
if "_self_test" in sys.orig_argv[2]:
    from cl_core import _self_test
    own = _self_test.checks()
    _self_test._PACKAGES = ["cl_core"]
    _self_test.checks = lambda: {"crash": lambda: os._exit(9), "wrong": lambda: [][0], **own}
"""


def test_the_self_test_reports_each_failure_and_goes_on_after_a_crash(tmp_path):
    one_driver = "import pyopencl; real = pyopencl.get_platforms; pyopencl.get_platforms = lambda: real()[:1]"
    done = diagnose(tmp_path, one_driver + SELF_TEST, "--check")
    assert done.returncode == 1
    assert "self-test: 2 of 4 passed" in done.stdout
    assert "FAILED cl_core: crash: the driver crashed (exit code 9)" in done.stdout
    assert "FAILED cl_core: wrong: IndexError" in done.stdout


@pytest.mark.slow
def test_every_device_passes_the_self_test(tmp_path):
    done = diagnose(tmp_path, "", "--check")
    assert done.returncode == 0, done.stdout
    assert done.stdout.count("self-test: ") == len(cl.devices())
