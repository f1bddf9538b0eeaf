"""The devices and code targets that the tests run on."""

import os

import pytest

import cl_core as cl
from cl_array._base import exact, tuning
from restrictions import resolve

pytest_plugins = ["default_device", "from_bytecode", "ir_verification", "spirv_validation"]

DIRECT_UP_TO = tuning.DIRECT_UP_TO


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        action="append",
        metavar="SELECTOR",
        help="a device to test on; may be repeated (default: the default device and 'baseline')",
    )
    parser.addoption(
        "--require-all",
        action="store_true",
        help="fail, rather than skip, a test whose driver or tool is missing",
    )
    parser.addoption("--direct", action="store_true", help="let NumPy do small operations in every test")
    parser.addoption("--update-snapshots", action="store_true", help="rewrite tests/compiler/snapshots")


def pytest_configure(config):
    # Most tests use tiny arrays, and must run the kernels all the same.
    if not config.getoption("--direct"):
        tuning.DIRECT_UP_TO = 0


def pytest_generate_tests(metafunc):
    selectors = metafunc.config.getoption("--device") or ["default", "baseline"]
    if metafunc.definition.get_closest_marker("mirrored") and not metafunc.config.getoption("--device"):
        selectors = ["default", "discrete"]
    if "target" in metafunc.fixturenames:
        pairs = [
            (selector, target)
            for selector in selectors
            for target in ("spirv", "opencl-c")
            if target == "opencl-c" or "spirv" in resolve(selector).features
        ]
        metafunc.parametrize(("device", "target"), pairs, indirect=True)
    elif "device" in metafunc.fixturenames:
        metafunc.parametrize("device", selectors, indirect=True)


@pytest.fixture
def device(request):
    """Each device under test, current for the length of the test."""
    chosen = resolve(request.param)
    with cl.use_device(chosen):
        yield chosen
        cl.synchronize()


@pytest.fixture
def direct(monkeypatch):
    """Lets NumPy do small operations, as it does for users."""
    monkeypatch.setattr(tuning, "DIRECT_UP_TO", DIRECT_UP_TO)


@pytest.fixture(params=[0, DIRECT_UP_TO], ids="direct-up-to-{}".format)
def either_path(request, device, monkeypatch):
    """Runs a test with and without `direct`, on the devices where that makes a difference."""
    if request.param and not exact.matches_numpy(device):
        pytest.skip("this device has no direct path")
    monkeypatch.setattr(tuning, "DIRECT_UP_TO", request.param)


@pytest.fixture
def builds(monkeypatch):
    """A list with an entry for each program that is built or loaded."""
    made, original = [], cl.Program.__init__

    def counting(self, *arguments, **options):
        made.append(None)
        original(self, *arguments, **options)

    monkeypatch.setattr(cl.Program, "__init__", counting)
    return made


@pytest.fixture
def target(request, device, monkeypatch):
    """Each code target that each device takes, as the default of every kernel."""
    monkeypatch.setitem(os.environ, "CL_COMPILER_TARGET", request.param)
    return request.param


@pytest.fixture
def require(request):
    """`require(found, "what")` skips the test if `found` is false, or fails it under --require-all."""

    def check(found, what):
        if not found:
            stop = pytest.fail if request.config.getoption("--require-all") else pytest.skip
            stop(f"{what} is not installed")
        return found

    return check
