"""The settings that keep drivers from building wrong code."""

import pytest


@pytest.fixture
def intel(hardware):
    if not (hardware.platform.name.startswith("Intel") and hardware.driver_version.startswith("2026.22.")):
        pytest.skip("the fault belongs to one release of Intel's CPU runtime")


@pytest.mark.parametrize("theirs", [None, "-rng-seed=1"])
def test_scalars_stay_out_of_avx512_registers_and_children_see_no_switch(intel, run, tmp_path, theirs):
    # Building for AVX-512 needs no such processor.
    body = f"""
    import os
    os.chdir({str(tmp_path)!r})
    cl.Program("kernel void k(global ulong *a) {{ a[0] = max(~a[1], a[2]); }}")
    print(os.environ.get("CL_CONFIG_LLVM_OPTIONS"))
    """
    settings = {"CL_CONFIG_CPU_TARGET_ARCH": "skx", "CL_CONFIG_DUMP_ASM": "1", "CL_CORE_CACHE_SIZE": "0"}
    assert run(body, **settings, **({"CL_CONFIG_LLVM_OPTIONS": theirs} if theirs else {})) == str(theirs)
    (listing,) = [path.read_text("utf-8") for path in tmp_path.glob("*.s")]
    assert "notq" in listing
    assert "vpmaxuq" not in listing


def test_a_build_for_another_instruction_set_is_not_taken_from_the_cache(intel, run, cache):
    body = "cl.Program(SOURCE)"
    counts = []
    for target in ("corei7", "corei7", "core-avx2"):
        run(body, CL_CONFIG_CPU_TARGET_ARCH=target, CL_CORE_CACHE_DIR=str(cache))
        counts.append(sum(path.is_file() for path in cache.rglob("*")))
    assert counts[0] == counts[1] < counts[2]
