"""The tests of what kernels do alike under both interfaces."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls

import contextvars
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ._host import HostSuite, Model, Pair, host


class CommonSuite(HostSuite):
    def index(self):
        """The device function that gives an item's position in a launch of one axis."""
        raise NotImplementedError

    def launcher(self, backend, function):
        """`launch(*arguments, ndrange=, workgroup_size=)` for a plain function."""
        raise NotImplementedError

    def run(self, backend, function, *arguments, items, group=1):
        self.launcher(backend, function)(*arguments, ndrange=items, workgroup_size=group)
        backend.synchronize()

    def test_arguments_may_be_nested_views_functions_and_defaults(self, backend):
        index = self.index()

        def apply(out, model, function, offset=100):
            i = index()
            out[i] = function(model.pair.values[i], model.pair.scale) + model.extra[1] + offset

        out = backend.zeros(7, np.int32)
        model = backend.adapt(Model(Pair(np.array([1, 2, 3], np.int32), 2), (None, 10)))
        self.run(backend, apply, out[1::2], model, lambda value, scale: value * scale, items=3)
        assert_array_equal(host(backend, out), [0, 112, 0, 114, 0, 116, 0])

    def test_a_kernel_follows_new_types_and_captured_values(self, backend):
        index, gain = self.index(), 3

        def scale(a):
            a[index()] *= gain

        launch = self.launcher(backend, scale)
        integers, floats = backend.ones(2, np.int32), backend.adapt(np.full(2, 0.5, np.float32))
        launch(integers, ndrange=2, workgroup_size=2)
        gain = 5
        launch(floats, ndrange=2, workgroup_size=2)
        launch(integers, ndrange=2, workgroup_size=2)
        assert_array_equal(host(backend, integers), [15, 15])
        assert_array_equal(host(backend, floats), [2.5, 2.5])

    def test_bad_arguments_are_named(self, backend):
        def solve(out, problem):
            out[0] = problem.pair.scale

        out, launch = backend.zeros(1, np.int32), self.launcher(backend, solve)
        for _ in range(2):  # Before and after a launch that works.
            with pytest.raises(TypeError, match=r"`problem\.pair\.values` is a dict"):
                launch(out, Model(Pair({}, 7)), ndrange=1, workgroup_size=1)
            with pytest.raises(TypeError, match="problem"):
                launch(out, ndrange=1, workgroup_size=1)
            launch(out, Model(Pair(None, 4)), ndrange=1, workgroup_size=1)
            assert_array_equal(host(backend, out), [4])

    def test_a_bad_index_raises_and_the_next_launch_works(self, backend):
        index, barrier = self.index(), self.interface.barrier

        def store(a, shift):
            a[index() + shift] = 1
            barrier()
            a[index()] += 1

        with pytest.raises(IndexError):
            self.run(backend, store, backend.zeros(4, np.int32), 4, items=4, group=4)
        good = backend.zeros(4, np.int32)
        self.run(backend, store, good, 0, items=4, group=4)
        assert_array_equal(host(backend, good), [2, 2, 2, 2])

    def test_items_that_return_early_store_nothing(self, backend):
        index = self.index()

        def evens(a):
            if index() % 2:
                return
            a[index()] = 1

        out = backend.zeros(6, np.int32)
        self.run(backend, evens, out, items=6, group=3)
        assert_array_equal(host(backend, out), [1, 0, 1, 0, 1, 0])

    def test_each_call_site_has_local_memory_of_its_own(self, backend):
        index, barrier, local_memory = self.index(), self.interface.barrier, self.interface.local_memory

        def tile():
            return local_memory((2, 2), np.int32)

        def swap(out):
            i = index()
            first, second, third = tile(), tile(), local_memory(4, np.int32)
            first[i // 2 % 2, i % 2], second[i // 2 % 2, i % 2], third[i % 4] = i, 10 * i, 100 * i
            barrier()
            j = 3 - i % 4
            out[i] = first[j // 2, j % 2] + second[j // 2, j % 2] + third[j]

        out = backend.zeros(8, np.int32)
        self.run(backend, swap, out, items=8, group=4)
        assert_array_equal(host(backend, out), 111 * np.array([3, 2, 1, 0, 7, 6, 5, 4]))

    def test_one_item_alone_may_work_between_barriers(self, backend):
        index, barrier, local_memory = self.index(), self.interface.barrier, self.interface.local_memory

        def relay(out):
            shared = local_memory(1, np.int32)
            barrier()
            if index() == 0:
                shared[0] = 4
            barrier()
            if index() == 0:
                out[0] = shared[0] + 1

        launch = self.launcher(backend, relay)
        for size in (8, 16, 32, 64):
            if size <= backend.max_work_group_size:
                out = backend.zeros(1, np.int32)
                launch(out, ndrange=size, workgroup_size=size)
                assert_array_equal(host(backend, out), [5])

    def test_constants_unroll_and_print(self, backend, capfd):
        interface, index = self.interface, self.index()
        const = interface.Const

        def show(a, count: const):  # type: ignore[valid-type]
            parts = (1, 20, 300)
            total = 0
            for place in interface.unroll(range(count)):
                total += sum(parts[: place + 1])
            interface.print(f"item {index()} has {a[index()] + total}")

        self.run(backend, show, backend.ones(1, np.int32), 2, items=1)
        assert capfd.readouterr().out == "item 0 has 23\n"

    def test_atomics(self, backend):
        if not backend.supports_atomics:
            pytest.skip("the back end has no atomics")
        interface, index = self.interface, self.index()

        def update(cells, total, tickets, olds):
            i = index()
            tickets[i] = interface.atomic_add(cells, 0, 1)
            interface.atomic_sub(cells, 1, i)
            interface.atomic_min(cells, 2, 5 - i)
            interface.atomic_max(cells, 3, i)
            interface.atomic_and(cells, 4, ~(1 << i % 8))
            interface.atomic_or(cells, 5, 1 << i % 8)
            interface.atomic_xor(cells, 6, i + 1)
            olds[i] = interface.atomic_exchange(cells, 7, i + 1)
            if interface.atomic_cas(cells, 8, 0, i + 1) == 0:
                interface.atomic_add(cells, 9, 1)
            shared = interface.local_memory(1, np.int32)
            if i % 8 == 0:
                shared[0] = 0
            interface.barrier()
            interface.atomic_add(shared, 0, 1)
            interface.barrier()
            interface.atomic_add(total, (0, 1), shared[0] - 7)

        cells = backend.adapt(np.array([0, 0, 0, 0, 511, 0, 0, 0, 0, 0], np.int32))
        total, (tickets, olds) = (
            backend.zeros((1, 2), np.float32),
            (backend.zeros(40, np.int32) for _ in "ab"),
        )
        self.run(backend, update, cells, total, tickets, olds, items=40, group=8)
        found = host(backend, cells)
        assert_array_equal(found[:7], [40, -780, -34, 39, 256, 255, np.bitwise_xor.reduce(np.arange(41))])
        assert sorted([*host(backend, olds), found[7]]) == list(range(41))
        assert 1 <= found[8] <= 40
        assert found[9] == 1
        assert sorted(host(backend, tickets)) == list(range(40))
        assert_array_equal(host(backend, total), [[0, 40]])

    def test_an_event_orders_work_across_threads(self, backend):
        index = self.index()

        def step(a, digit):
            a[index()] = 10 * a[index()] + digit

        array, launch = backend.zeros(4, np.int32), self.launcher(backend, step)
        launch(array, 1, ndrange=4, workgroup_size=4)
        event, done = backend.record_event(), []

        def follow():
            backend.wait_event(event)
            launch(array, 2, ndrange=4, workgroup_size=4)
            done.append(backend.record_event())

        thread = threading.Thread(target=contextvars.copy_context().run, args=(follow,))
        thread.start()
        thread.join()
        backend.wait_event(done[0])
        launch(array, 3, ndrange=4, workgroup_size=4)
        assert_array_equal(host(backend, array), [123] * 4)

    def test_device_functions_raise_outside_a_kernel(self, backend):
        with pytest.raises(RuntimeError, match="inside a kernel"):
            self.index()()
