"""Tests that take no `device` run on the default one, and are written for a CPU with fp64.

Where the device is anything else, or its groups are small, a refusal by the packages makes the test a skip.
"""

import pytest

import cl_core as cl
from cl_core.extend import GroupSizeError


@pytest.fixture
def with_fp64():
    """Skips a test that needs float64's digits or dtypes where float32 would stand in without an error."""
    if "fp64" not in cl.device().features:
        pytest.skip("needs fp64")


def _refusals(error):
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _asks_for_too_large_a_group(item, error):
    """The tests of kernels give groups of up to 256 items. Arrays and jit must work with any limit."""
    is_refused = (
        isinstance(error, GroupSizeError) or "work-items, and" in str(error)
    ) and item.path.parent.name not in ("array", "jit")
    return is_refused and cl.device().max_work_group_size < 256


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except (Exception, pytest.fail.Exception) as failure:
        for error in _refusals(failure):
            if isinstance(error, cl.NoDeviceError) and "cpu" in str(error):
                if not any(each.type == "cpu" and "shared_memory" in each.features for each in cl.devices()):
                    pytest.skip("needs a CPU device that shares the host's memory")
            elif _asks_for_too_large_a_group(item, error):
                pytest.skip("the device's groups are too small")
            elif (
                "fp64" in str(error)
                and "device" not in item.fixturenames
                and "fp64" not in cl.device().features
            ):
                pytest.skip("needs fp64")
        raise
