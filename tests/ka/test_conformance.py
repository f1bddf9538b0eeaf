"""Every back end of this repository passes the suites that the wheel ships."""

import pytest
from threads_backend import ThreadsBackend

import cl_core as cl
from cl_ka_ext.testing import KaSuite, KiSuite
from restrictions import resolve


class OpenCL:
    @pytest.fixture
    def backend(self, device):
        return self.interface.backend("opencl")


class CPU:
    @pytest.fixture
    def backend(self, request, require):
        """The CPU driver among the devices under test, else the best one."""
        chosen = map(resolve, request.config.getoption("--device") or ())
        found = [
            each
            for each in (*chosen, *cl.devices())
            if each.type == "cpu" and "shared_memory" in each.features
        ]
        with cl.use_device(require(found, "a CPU driver")[0]):
            yield self.interface.backend("cpu")


class Simulator:
    @pytest.fixture
    def backend(self):
        with cl.use_device(cl.device()):
            yield self.interface.backend("simulator")


class TestKaOpenCL(OpenCL, KaSuite):
    pass


class TestKiOpenCL(OpenCL, KiSuite):
    pass


class TestKaCPU(CPU, KaSuite):
    pass


class TestKiCPU(CPU, KiSuite):
    pass


class TestKaSimulator(Simulator, KaSuite):
    pass


class TestKiSimulator(Simulator, KiSuite):
    pass


class TestKiThreads(KiSuite):
    @pytest.fixture
    def backend(self):
        return ThreadsBackend()
