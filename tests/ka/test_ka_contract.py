"""A ka back end that is written from the documented contract alone, and runs its items one by one."""

import numpy as np
import pytest

from cl_ka_ext import extend, ka
from cl_ka_ext.testing import KaSuite


class Item(ka.WorkItem):
    def __init__(self, ndrange, size, index):
        self._ndrange, self._size = ndrange, size
        self._group = tuple(i // n for i, n in zip(index, size, strict=True))
        self._local = tuple(i % n for i, n in zip(index, size, strict=True))

    def ndrange(self):
        return self._ndrange

    def group_size(self):
        return self._size

    def local_indices(self):
        return self._local

    def group_indices(self):
        return self._group

    barrier = local_memory = group_reduce = None


class Serial(ka.Backend):
    def new_array(self, shape, dtype, unified):
        return np.empty(shape, dtype)

    def copy_array(self, destination, source):
        destination[...] = source.reshape(destination.shape)

    def owns(self, array):
        return isinstance(array, np.ndarray)

    def synchronize(self):
        pass

    def query_limits(self, device):
        return extend.Limits(max_work_group_size=32, max_work_group_dims=(32, 32, 32))

    def plan(self, launch, arguments):
        return launch

    def enqueue(self, plan, arguments):
        size = plan.workgroup_size or (1,) * len(plan.ndrange)
        for index in np.ndindex(plan.ndrange):
            token = extend.running_item.set(Item(plan.ndrange, size, index))
            try:
                plan.kernel.function(*arguments)
            finally:
                extend.running_item.reset(token)


class TestSerial:
    """The tests of the suite that need no cooperation."""

    test_indices = KaSuite.test_each_index_of_the_ndrange_runs_once
    test_static_sizes = KaSuite.test_sizes_may_be_static
    test_invalid_launches = KaSuite.test_an_invalid_launch_raises_and_touches_nothing
    test_unified_memory = KaSuite.test_unified_memory_is_the_hosts_too_or_is_refused

    @pytest.fixture
    def backend(self):
        return Serial()

    def test_capabilities_default_to_false(self, backend):
        assert not (backend.supports_float64 or backend.supports_atomics or backend.supports_unified)
        with pytest.raises(NotImplementedError, match="supports_atomics"):
            ka.kernel(lambda a: ka.atomic_add(a, 0, 1))(backend)(np.zeros(1), ndrange=1)
