"""The tests of the host side, which both suites run."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls

import asyncio
import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

RECORD = np.dtype([("flag", "u1"), ("position", "f4", 3)])


class Pair(NamedTuple):
    values: Any
    scale: Any


@dataclasses.dataclass(frozen=True)
class Model:
    pair: Pair
    extra: Any = None


def host(backend, array):
    """An array's values, as a NumPy array of their own."""
    return backend.copyto(np.empty(array.shape, array.dtype), array)


class HostSuite:
    interface: Any

    def test_the_back_end_is_functional(self, backend):
        assert isinstance(backend, self.interface.Backend)
        assert backend.functional is True

    def test_capabilities_are_booleans(self, backend):
        found = backend.supports_float64, backend.supports_atomics, backend.supports_unified
        assert {type(each) for each in found} == {bool}

    def test_a_device_can_be_selected(self, backend):
        assert backend.device_count == len(backend.devices) >= 1
        backend.set_device(backend.device_count - 1)
        assert backend.device() == backend.devices[-1]
        assert backend.device(backend.zeros(1, np.int32)) == backend.devices[-1]
        with pytest.raises(ValueError, match="has no device"):
            backend.set_device(backend.device_count)

    @pytest.mark.parametrize("shape", [5, (), (0, 3), (2, 3), (2, 1, 3, 2)], ids=str)
    def test_arrays_are_made_and_filled(self, backend, shape):
        dtypes: list[Any] = [
            np.bool_,
            np.int8,
            np.uint32,
            np.int64,
            np.float16,
            np.float32,
            np.complex64,
            RECORD,
        ]
        for dtype in dtypes + [np.float64] * backend.supports_float64:
            array, expected = backend.allocate(shape, dtype), np.zeros(shape, dtype)
            assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
            assert backend.owns(array)
            assert_array_equal(host(backend, backend.zeros(shape, dtype)), expected, strict=True)
            assert_array_equal(host(backend, backend.ones(shape, dtype)), np.ones(shape, dtype), strict=True)

    def test_a_bad_allocation_is_refused(self, backend):
        with pytest.raises(ValueError, match="negative"):
            backend.allocate((2, -1), np.int32)
        with pytest.raises(TypeError, match="integer"):
            backend.allocate(2.5, np.int32)
        with pytest.raises(TypeError, match="object"):
            backend.allocate(2, object)

    def test_unified_memory_is_the_hosts_too_or_is_refused(self, backend):
        if not backend.supports_unified:
            with pytest.raises(ValueError, match="unified"):
                backend.zeros(4, np.int32, unified=True)
            return
        array = backend.ones((2, 2), np.int32, unified=True)
        backend.synchronize()
        np.asarray(array, copy=False)[1, 0] += 6
        assert_array_equal(host(backend, array), [[1, 1], [7, 1]])

    def test_copyto_needs_equal_lengths_only(self, backend):
        values = np.arange(12, dtype=np.float32)
        first, second = backend.allocate((3, 4), np.float32), backend.allocate((6, 2), np.float32)
        back = np.empty((2, 2, 3), np.float32)
        assert backend.copyto(first, values) is first
        assert backend.copyto(second, first) is second
        assert backend.copyto(back, second) is back
        assert_array_equal(back.ravel(), values)

    def test_copyto_follows_strides(self, backend):
        array = backend.zeros(7, np.int32)
        backend.copyto(array[1::2], np.arange(1, 7, dtype=np.int32)[::-2])
        assert_array_equal(host(backend, array), [0, 6, 0, 4, 0, 2, 0])

    def test_copyto_is_done_with_a_host_source_when_it_returns(self, backend):
        values = np.ones(100_000, np.int32)
        array = backend.copyto(backend.allocate(values.shape, values.dtype), values)
        values[:] = 2
        assert (host(backend, array) == 1).all()

    def test_a_bad_copy_is_refused(self, backend):
        array = backend.ones(4, np.int32)
        with pytest.raises(ValueError, match="lengths differ"):
            backend.copyto(array, np.zeros(1, np.int32))
        with pytest.raises(TypeError, match="float32"):
            backend.copyto(array, np.zeros(4, np.float32))
        with pytest.raises(TypeError, match="must be an array"):
            backend.copyto(array, [0, 0, 0, 0])
        assert_array_equal(host(backend, array), [1, 1, 1, 1])

    def test_adapt_moves_nested_arrays_there_and_back(self, backend):
        values = np.arange(3, dtype=np.float32)
        moved = backend.adapt(Model(Pair(values, 2.0), (values, "name")))
        assert (type(moved), type(moved.pair), moved.pair.scale, moved.extra[1]) == (Model, Pair, 2.0, "name")
        assert backend.owns(moved.pair.values)
        assert moved.extra[0] is moved.pair.values
        assert backend.adapt(moved) is moved
        back = backend.adapt(moved, to_host=True)
        assert type(back.pair.values) is np.ndarray
        assert_array_equal(back.pair.values, values, strict=True)

    def test_get_backend_sees_through_views(self, backend):
        array = backend.zeros((4, 4), np.int32)
        found = self.interface.get_backend(array)
        assert found.owns(array)
        assert self.interface.get_backend(array[1:, ::2]) == found

    def test_get_backend_refuses_an_unknown_array(self, backend):
        with pytest.raises(TypeError, match="list"):
            self.interface.get_backend([1, 2])

    def test_freeing_an_array_leaves_the_others(self, backend):
        kept, dropped = backend.ones(64, np.int32), backend.ones(64, np.int32)
        backend.unsafe_free(dropped)
        assert not host(backend, backend.zeros(64, np.int32)).any()
        assert host(backend, kept).all()

    def test_waiting_leaves_results_in_place(self, backend):
        array = backend.ones(3, np.int32)
        event = backend.record_event()
        backend.wait_event(event)
        event.wait()
        asyncio.run(backend.synchronize_async())
        assert_array_equal(host(backend, array), [1, 1, 1])
