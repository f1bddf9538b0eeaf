"""The settings that keep drivers from building wrong code reach every build, and are in the cache key."""

import re

import pytest

import cl_core as cl
from cl_core._drivers import quirks as _quirks
from cl_core.extend import quirks


@pytest.fixture
def intel(hardware):
    if not quirks(hardware).switches:
        pytest.skip("the fault belongs to one release of Intel's CPU runtime")
    return hardware


@pytest.mark.parametrize("theirs", [None, "-rng-seed=1"])
def test_switches_hold_after_pyopencl_opened_the_driver_and_only_the_helper_compiles(
    intel, run, tmp_path, theirs
):
    # Building for AVX-512 needs no such processor. The driver writes a listing wherever it compiles.
    body = f"""
    import os, pyopencl
    theirs = pyopencl.Context(pyopencl.get_platforms()[0].get_devices())
    os.chdir({str(tmp_path)!r})
    source = "kernel void k(global ulong *a) {{ a[0] = max(~a[1], a[2]); }}"
    assert not cl.Program(source).cached
    os.mkdir("loading"), os.chdir("loading")
    assert cl.Program(source).cached
    print(os.environ.get("CL_CONFIG_LLVM_OPTIONS"))
    """
    settings = {
        "CL_CONFIG_CPU_TARGET_ARCH": "skx",
        "CL_CONFIG_DUMP_ASM": "1",
        "CL_CORE_CACHE_DIR": str(tmp_path / "cache"),
        "OCL_ICD_FILENAMES": intel.platform._libraries[0],
        "OCL_ICD_VENDORS": str(tmp_path),
    }
    assert run(body, **settings, **({"CL_CONFIG_LLVM_OPTIONS": theirs} if theirs else {})) == str(theirs)
    (listing,) = [path.read_text("utf-8") for path in tmp_path.rglob("*.s")]
    assert "notq" in listing
    assert "vpmaxuq" not in listing


def test_any_variable_of_the_driver_is_in_the_cache_key(hardware, cache, monkeypatch):
    source = "kernel void k(global int *a) { a[0] = 1; }"
    assert [cl.Program(source).cached for _ in range(2)] == [False, True]
    monkeypatch.setenv("UNRELATED_SETTING", "1")
    assert cl.Program(source).cached
    monkeypatch.setenv(quirks(hardware).variables[0] + "FUTURE_SETTING", "1")
    assert [cl.Program(source).cached for _ in range(2)] == [False, True]


def test_pocls_own_cache_keeps_apart_what_was_built_with_other_settings(hardware, cache, monkeypatch):
    if not quirks(hardware).caches_without_settings:
        pytest.skip("this driver has no cache of its own")
    folders = set()
    for value in "010":
        monkeypatch.setenv("POCL_FORCE_PARALLEL_OUTER_LOOP", value)
        (binary,) = cl.Program("kernel void k(global int *a) { a[0] = 1; }").raw.binaries
        folders.add(re.search(rb"[A-P]{2}/[A-P]{30,}", binary)[0])
    assert len(folders) == 2


@pytest.mark.parametrize(
    ("names", "kind", "faults"),
    [
        (
            ("Intel(R) OpenCL", "OpenCL 3.1 LINUX", "2026.22.11.0.18"),
            "intel-cpu",
            {"switches", "reorders_sums"},
        ),
        (("Intel(R) OpenCL", "OpenCL 3.0 LINUX", "2025.20.8.0.06"), "intel-cpu", {"reorders_sums"}),
        (("Intel(R) OpenCL Graphics", "OpenCL 3.0", "24.39.31294"), "other", set()),
        (("Portable Computing Language", "OpenCL 3.0 PoCL 7.1  Linux", "7.1"), "pocl", {"defaults"}),
        (("Portable Computing Language", "OpenCL 2.0 pocl 1.8  Linux", "1.8"), "pocl", {"needs_linker"}),
        (("NVIDIA CUDA", "OpenCL 3.0 CUDA 13.0.84", "580.82.07"), "nvidia", set()),
    ],
)
def test_quirks_follow_the_driver_and_its_version(names, kind, faults):
    found = _quirks.identify(*names)
    assert found.driver == kind
    assert {
        name for name in ("switches", "reorders_sums", "defaults", "needs_linker") if getattr(found, name)
    } == faults
