"""Selecting devices, and presenting them as weaker ones."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cl_core as cl
from cl_core.extend import activate


@pytest.fixture
def restore_default():
    before = cl.device()
    yield
    cl.set_device(before)


def test_every_kind_of_selector():
    best = cl.devices()[0]
    for selector in (
        best,
        0,
        np.int64(0),
        "0",
        best.type,
        best.platform.name.swapcase(),
        f" {best.name[:-1]}",
    ):
        assert cl.device(selector) is best
    assert cl.platforms()[0] is best.platform
    kinds = [each.type for each in cl.devices()]
    assert kinds == sorted(kinds, key=lambda kind: kind != "gpu")


@pytest.mark.parametrize("selector", ["no such device", "", 99, "99"])
def test_a_selector_that_matches_nothing_lists_the_devices(selector):
    with pytest.raises(cl.NoDeviceError) as caught:
        cl.device(selector)
    assert f"0: {cl.devices()[0]}" in str(caught.value)


def test_the_default_is_for_all_threads_and_an_override_for_one(restore_default):
    baseline = cl.set_device("baseline")
    with cl.use_device(0), ThreadPoolExecutor(1) as pool:
        assert cl.device() is cl.devices()[0]
        assert pool.submit(cl.device).result() is baseline
    assert cl.device() is baseline


def test_an_activation_lasts_until_set_device_or_the_end_of_its_block(restore_default):
    best = cl.set_device(0)
    with cl.use_device(best):
        assert activate("baseline") is cl.device() is cl.device("baseline")
    assert cl.device() is best
    with cl.use_device(activate("baseline")):
        cl.set_device(best)
        assert cl.device() is cl.device("baseline")
    cl.set_device(best)
    assert cl.device() is best


def test_the_environment_chooses_the_default(restore_default, monkeypatch):
    monkeypatch.setenv("CL_CORE_DEVICE", "Baseline")
    assert cl.set_device(None) is cl.device("baseline")
    monkeypatch.setenv("CL_CORE_DEVICE", "abacus")
    with pytest.raises(cl.NoDeviceError, match="CL_CORE_DEVICE='abacus'"):
        cl.set_device(None)


def test_baseline_is_the_weakest_gpu():
    baseline = cl.device("baseline")
    assert (baseline.type, baseline.opencl_c_version, baseline.spirv_version) == ("gpu", (1, 2), None)
    assert (baseline.max_work_group_size, baseline.local_memory_size) == (256, 32768)
    assert not baseline.features
    size = np.zeros(1, np.int32)
    source = "kernel void group(global int *size) { *size = get_local_size(0); }"
    cl.Program(source, device=baseline).kernel("group")(size, global_size=1 << 16)
    assert size[0] == 256


def test_a_restriction_only_takes_away(hardware):
    weaker = hardware.restricted(without=["fp64"], max_work_group_size=1 << 30, compute_units=1)
    assert weaker is hardware.restricted(without="fp64", compute_units=1)
    assert weaker.features == hardware.features - {"fp64"}
    assert (weaker.max_work_group_size, weaker.compute_units) == (hardware.max_work_group_size, 1)
    with pytest.raises(ValueError, match="unknown feature 'fp46'"):
        hardware.restricted(without=["fp46"])
    with pytest.raises(TypeError, match="unknown limit 'memory'"):
        hardware.restricted(memory=1)


def test_versioninfo_names_the_versions_and_devices():
    cl.versioninfo(text := io.StringIO())
    for words in (f"cl-core {cl.__version__}", "pyopencl", *(each.name for each in cl.devices())):
        assert words in text.getvalue()
