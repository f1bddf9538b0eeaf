"""Tests that take no `device` run on the default one, and are written for a CPU with fp64.

Where the default device is anything else, the packages' own refusal of such a test makes it a skip.
"""

import pytest

import cl_core as cl


@pytest.fixture
def with_fp64():
    """Skips a test that needs float64's digits or dtypes where float32 would stand in without an error."""
    if "fp64" not in cl.device().features:
        pytest.skip("needs fp64")


def _refusals(error):
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except (Exception, pytest.fail.Exception) as failure:
        for error in _refusals(failure):
            if isinstance(error, cl.NoDeviceError) and "cpu" in str(error):
                if all(device.type != "cpu" for device in cl.devices()):
                    pytest.skip("needs a CPU device")
            elif (
                "fp64" in str(error)
                and "device" not in item.fixturenames
                and "fp64" not in cl.device().features
            ):
                pytest.skip("needs fp64")
        raise
