import pytest

from cl_ka_ext import ki
from cl_ka_ext.testing import KiSuite


class TestThreads(KiSuite):
    @pytest.fixture
    def backend(self):
        return ki.backend("threads")
