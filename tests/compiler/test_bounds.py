"""Which checks are removed, and that each launch that could go wrong still gets the ones it needs."""

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler import _pipeline
from cl_compiler._ir import nodes, text, walk
from cl_compiler._ir.operations import Op
from compiler.cpython_oracle import agree, i32, zeros


def ramp(*shape, dtype=np.float32):
    return np.arange(1, np.prod(shape) + 1).astype(dtype).reshape(shape)


def lowered(function, *arguments, size, group=None):
    """The kernel that a launch would get, with no build."""
    variants = clc.kernel(function)._variants
    described = variants.signature.describe(arguments)
    translation = _pipeline.translate(function, described, variants.options, np.size(size))
    return _pipeline.lower(translation, (size, group)).kernel


def operations(body):
    return [step for step in walk.walk(body) if isinstance(step, nodes.Compute)]


def shifted(a, out, k):
    i = clc.global_id(0)
    out[i] = a[i + k]


def guarded_stencil(u, out):
    i, j = clc.global_id(0), clc.global_id(1)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]


def early_return_in_three_dimensions(u, out):
    i, j, k = clc.global_id(0), clc.global_id(1), clc.global_id(2)
    if i == 0 or j == 0 or k == u.shape[2] - 1:
        return
    out[i, j, k] = u[i - 1, j - 1, k + 1]


def clamped(a, out):
    i = clc.global_id(0)
    out[i] = a[max(i - 1, 0)] + a[min(i + 1, len(a) - 1)] + a[i - 1 if i > 0 else i]


def flat_index(a, out, width):
    k = clc.global_id(0)
    i, j = k // width, k % width
    out[i, j] = a[i * width + j] + a[j * len(out) + i]


def triangle(a, out):
    i = clc.global_id(0)
    for j in range(i + 1, len(a)):
        out[i] += a[j] - a[j - i]
    for j in reversed(range(i)):
        out[i] += a[j]


def fours(a, out):
    for k in range(0, len(a), 4):
        out[clc.global_id(0)] += a[k] * a[k + 3]


def grid_stride(a, out):
    i = clc.global_id(0)
    while i < len(a):
        out[i] = a[i]
        i += clc.global_size(0)


def binary_search(a, out):
    i, low, high = clc.global_id(0), 0, len(a)
    while low < high:
        middle = (low + high) // 2
        if a[middle] < 2 * i:
            low = middle + 1
        else:
            high = middle
    out[i] = low


def guarded_gather(places, a, out):
    i = clc.global_id(0)
    if 0 <= places[i] < len(a):
        out[i] = a[places[i]]


def byte_lookup(image, table, out):
    i = clc.global_id(0)
    out[i] = table[image[i]] + table[i & 7]


def asserting(a, out, k):
    assert 0 <= k < len(a) and len(a) == len(out)
    out[clc.global_id(0)] = a[k]


PROVEN = [
    (shifted, lambda: (ramp(40), zeros(37), 3), 37),
    (guarded_stencil, lambda: (ramp(7, 19), zeros(7, 19)), (7, 19)),
    (early_return_in_three_dimensions, lambda: (ramp(3, 4, 5), zeros(3, 4, 5)), (3, 4, 5)),
    (clamped, lambda: (ramp(37), zeros(37)), 37),
    (flat_index, lambda: (ramp(35), zeros(5, 7), 7), 35),
    (triangle, lambda: (ramp(21), zeros(21)), 21),
    (fours, lambda: (ramp(24), zeros(3)), 3),
    (grid_stride, lambda: (ramp(50), zeros(50)), 7),
    (binary_search, lambda: (ramp(33), zeros(20)), 20),
    (guarded_gather, lambda: (i32(2, -1, 9, 0), ramp(4), zeros(4)), 4),
    (byte_lookup, lambda: (ramp(256, dtype=np.uint8), ramp(256), zeros(256)), 256),
    (asserting, lambda: (ramp(5), zeros(5), 4), 5),
]


@pytest.mark.parametrize(("function", "make", "size"), PROVEN, ids=[row[0].__name__ for row in PROVEN])
def test_guards_loops_and_sizes_leave_no_check(device, function, make, size):
    kernel = lowered(function, *make(), size=size)
    assert kernel.log is None, text.render(kernel)
    agree(function, *make(), size=size)


def test_a_proven_index_is_not_wrapped_and_its_division_not_corrected(device):
    kernel = lowered(flat_index, ramp(35), zeros(5, 7), 7, size=35)
    steps = operations(kernel.body)
    assert Op.SELECT not in [step.op for step in steps]
    assert {step.result.type.name for step in steps if step.op in (Op.DIV, Op.REM)} == {"U32"}


def test_a_tree_reduction_needs_no_check_and_no_vote(device):
    def tree(a, out):
        shared, place = clc.local_array(64, np.float32), clc.local_id(0)
        shared[place] = a[clc.global_id(0)]
        half = clc.local_size(0) // 2
        while half > 0:
            clc.barrier()
            if place < half:
                shared[place] += shared[place + half]
            half //= 2
        if place == 0:
            out[clc.group_id(0)] = shared[0]

    kernel = lowered(tree, ramp(128), zeros(2), size=128, group=64)
    assert kernel.log is None
    # PoCL gets one more barrier after the loop.
    (loop,) = [step for step in walk.walk(kernel.body) if isinstance(step, nodes.Loop)]
    assert sum(isinstance(step, nodes.Barrier) for step in walk.walk(loop.body)) == 1
    if cl.device().max_work_group_size > 64:
        assert lowered(tree, ramp(128), zeros(1), size=128, group=128).log is not None


@pytest.fixture
def builds(monkeypatch):
    """The kernels that drivers are given."""
    found, build = [], _pipeline.build

    def counting(lowered, code):
        found.append(lowered.kernel)
        return build(lowered, code)

    monkeypatch.setattr(_pipeline, "build", counting)
    return found


def test_other_sizes_and_scalars_reuse_the_code(device, builds):
    kernel = clc.kernel(shifted)
    for n, k in ((37, 3), (1000, 0), (5, 90), (64, 1)):
        a, out = ramp(n + k), zeros(n)
        kernel(a, out, k, global_size=n)
        np.testing.assert_array_equal(out, a[k:])
    assert len(builds) == 1


def test_a_launch_that_breaks_a_precondition_is_checked(target):
    kernel, whole = clc.kernel(shifted), cl.Buffer.from_host(ramp(60))
    out = cl.Buffer.from_host(zeros(60))
    kernel(whole[10:50], out[10:50], 0, global_size=40)
    for k, size in ((1, 40), (0, 41), (-41, 1), (2**63 - 1, 2), (-(2**63), 1), (np.int64(2**63 - 1), 2)):
        kernel(whole[10:50], out[10:50], k, global_size=size)
        with pytest.raises(IndexError, match="out of bounds"):
            cl.synchronize()
    kernel(whole[10:50], out[10:50], -3, global_size=40)
    np.testing.assert_array_equal(out.to_host(), np.pad(np.roll(ramp(60)[10:50], 3), 10))


def test_a_failed_first_launch_does_not_slow_the_later_ones(device, builds):
    kernel = clc.kernel(shifted)
    with pytest.raises(IndexError):
        kernel(ramp(8), zeros(9), 0, global_size=9)
    for _ in range(2):
        kernel(ramp(9), zeros(9), 0, global_size=9)
    assert [built.log is None for built in builds] == [False, True]


def test_an_unused_short_array_keeps_only_its_own_check(device):
    def optional_output(a, out, extra, wanted):
        i = clc.global_id(0)
        out[i] = a[i]
        if wanted:
            extra[i] = a[i]

    arguments = ramp(40), zeros(40), zeros(1)
    names = [parameter.name for parameter in lowered(optional_output, *arguments, False, size=40).parameters]
    assert [name for name in names if "shape" in name] == ["extra_shape0"]
    agree(optional_output, *arguments, False, size=40)


def test_launches_that_keep_breaking_preconditions_stop_compiling(device, builds):
    def many(a, out, *ends):
        for end in ends:
            if a[0] < 0:
                out[end - 1] = 1

    kernel = clc.kernel(many)
    for _ in range(2):
        for place in range(9):
            kernel(ramp(1), zeros(1), *(1 + (k == place) for k in range(9)), global_size=1)
    assert len(builds) == 7
    with pytest.raises(IndexError):
        kernel(-ramp(1), zeros(1), *[1] * 8, 2, global_size=1)


def periodic(u, out):
    i, j = clc.global_id(0), clc.global_id(1)
    n, m = u.shape
    out[i, j] = u[i - 1, j] + 2 * u[(i + 1) % n, j] + 3 * u[i, (j - 1 + m) % m] + 5 * u[i, (j + 2) % m]


def test_periodic_neighbours_wrap_only_in_the_groups_at_the_edge(target, device):
    u, out = ramp(9, 70), zeros(9, 70)
    kernel = lowered(periodic, u, out, size=u.shape, group=(2, 16))
    assert kernel.log is None
    assert Op.REM not in [step.op for step in operations(kernel.body)]
    if device.type == "cpu":
        assert Op.SELECT not in [step.op for step in operations(kernel.body[-1].then)]
    clc.kernel(periodic)(u, out, global_size=u.shape, local_size=(2, 16))
    neighbours = np.roll(u, 1, 0), np.roll(u, -1, 0), np.roll(u, 1, 1), np.roll(u, -2, 1)
    np.testing.assert_array_equal(out, np.tensordot([1, 2, 3, 5], neighbours, 1))


def row_sums(starts, values, out):
    i = clc.global_id(0)
    for k in range(starts[i], starts[i + 1]):
        out[i] += values[k]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_loop_between_loaded_bounds_is_checked_before_it_runs(target, dtype):
    starts = np.array([0, 3, 3, -2, 1, 6], dtype)
    kernel = lowered(row_sums, starts, ramp(6), zeros(5), size=5)
    loops = [step for step in walk.walk(kernel.body) if isinstance(step, nodes.For)]
    assert not any(isinstance(step, nodes.If) for step in walk.walk(loops[0].body))
    agree(row_sums, starts, ramp(6), zeros(5), size=5)

    kernel, limits = clc.kernel(row_sums), np.iinfo(dtype)
    for start, stop, bad, total in ((4, 7, 6, 11), (5, limits.max, 6, 6), (limits.min, 2, limits.min, 0)):
        out = cl.Buffer.from_host(zeros(1))
        with pytest.raises(IndexError, match=f"index {bad} is out"):
            kernel(np.array([start, stop], dtype), ramp(6), out, global_size=1)
        assert out.to_host()[0] == total


def test_indices_from_data_wrap_and_fail_as_in_numpy(target):
    def gather(places, scaled, a, out):
        i = clc.global_id(0)
        out[i] = a[places[i]] + 10 * a[int(scaled[i])]

    agree(gather, np.array([0, 4, -1, -5]), np.float32([4.9, -0.9, -5.9, 1]), ramp(5), zeros(4), size=4)
    kernel = clc.kernel(gather)
    for place, scaled in ((5, 0), (-6, 0), (2**63 - 1, 0), (-(2**63), 0), (2**32, 0), (0, 5), (0, -1e18)):
        with pytest.raises(IndexError):
            kernel(np.array([place]), np.float32([scaled]), ramp(5), zeros(1), global_size=1)


def test_a_loop_over_indices_from_data_stops_at_its_first_failure(target):
    @clc.kernel
    def scatter(first, second, a, out):
        for k in range(len(first)):
            source, destination = first[k], second[k]
            out[destination] += a[source]

    for first, second, message, sums in (
        (i32(0, -1, 7, 1, 9), i32(0, 1, 0, 0, 0), "index 7 .* `a`", [1, 3]),
        (i32(0, 1, 2, 8, 0), i32(-1, 0, -3, 0, 5), "index -3 .* `out`", [2, 1]),
    ):
        out = cl.Buffer.from_host(zeros(2))
        with pytest.raises(IndexError, match=message):
            scatter(first, second, ramp(3), out, global_size=1)
        assert out.to_host().tolist() == sums


def test_a_guard_that_overflows_proves_nothing(target):
    def overflowing(a, out, k):
        i = np.int64(clc.global_id(0) + 1)  # Its sums wrap.
        if i + k < len(a):
            out[0] = a[i + k]

    kernel = clc.kernel(overflowing)
    kernel(ramp(4), zeros(1), 1, global_size=1)
    with pytest.raises(IndexError, match=f"index {-(2**63)} is out"):
        kernel(ramp(4), zeros(1), 2**63 - 1, global_size=1)


def test_without_checks_negative_indices_still_count_from_the_end(device):
    a, out = ramp(70), zeros(70)
    clc.kernel(shifted, boundscheck=False)(a, out, -20, global_size=70, local_size=16)
    np.testing.assert_array_equal(out, np.roll(a, 20))


def test_versions_of_nested_loops_keep_the_code_linear(device):
    def source(depth):
        lines = ["def nest(starts, out):", " k = clc.global_id(0)"]
        for level in range(1, depth + 1):
            lines.append(" " * level + "for k in range(starts[k], starts[k + 1]):")
            lines.append(" " * level + " out[k] += 1")
        namespace = {"clc": clc}
        exec("\n".join(lines), namespace)
        return namespace["nest"]

    sizes = [len(walk.walk(lowered(source(depth), i32(0, 0), i32(0), size=1).body)) for depth in (6, 12, 18)]
    assert sizes[2] - sizes[1] <= sizes[1] - sizes[0]
