"""NumPy does small operations, and no result tells which path ran."""

import itertools
import operator
import warnings

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from array_checks import agree, bits, both_refuse, commands, evaluated, executed, same, sample
from cl_array._base import exact, tuning

pytestmark = pytest.mark.mirrored


@pytest.fixture
def served(device, direct):
    if not exact.matches_numpy(device):
        pytest.skip("this device has no direct path")
    return device


@pytest.fixture
def cpu(served):
    if "shared_memory" not in served.features:
        pytest.skip("the host reaches this device's memory only through a mirror")
    with cl.Queue():  # Another test may have shared the default one with pyopencl.
        yield served


def ran_directly(array):
    return array._made is None


def by_kernels(program, *hosts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "DIRECT_UP_TO", 0)
        results = program(*map(xp.asarray, hosts))
        xp.evaluate(*results)
        return [result.get() for result in results]


def edges(dtype):
    if dtype == "?":
        return np.array([False, True])
    if np.dtype(dtype).kind in "iu":
        top, low = np.iinfo(dtype).max, np.iinfo(dtype).min
        return np.array([0, 1, 2, 7, 64, top // 3, top - 1, top, low, low + 1, low // 5, max(low, -1)], dtype)
    info = np.finfo(dtype)
    if np.dtype(dtype).kind == "c":
        parts = [0.0, -0.0, 1 / 3, -np.pi, info.tiny, np.inf]
        return np.array([complex(*pair) for pair in itertools.product(parts, parts)] + [np.nan], dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 2.5, 3, np.pi, 1e10 / 3, info.max, np.inf]
    return np.array([*sizes, *(-np.array(sizes)), np.nan], dtype)


PAIRS = [("f8", "f8"), ("f4", "f4"), ("i8", "i8"), ("u1", "i1"), ("c16", "c16")]
KINDS = ["?", "i1", "u2", "i4", "i8", "u8", "f4", "f8", "c8", "c16"]
OTHER_PAIRS = [pair for pair in itertools.product(KINDS, KINDS) if pair not in PAIRS]


@pytest.mark.parametrize(
    "dtypes", [*PAIRS, *(pytest.param(pair, marks=pytest.mark.slow) for pair in OTHER_PAIRS)], ids="-".join
)
def test_every_exact_ufunc_gives_the_bits_of_its_kernel(served, dtypes):
    x, y = (each.ravel() for each in np.meshgrid(*map(edges, dtypes)))
    calls = [lambda a, b, power=power: a**power for power in (2, 3, 4, 2.0)]
    for ufunc in [getattr(xp, each.__name__) for each in exact.UFUNCS if each is not np.power]:
        calls.append(lambda a, b, f=ufunc: f(*(a, b)[: f.nin]))
    calls += [lambda a, b: xp.where(b, a, 1), lambda a, b: a.astype(b.dtype), lambda a, b: 3 - a * 0.1]
    a, b = xp.asarray(x), xp.asarray(y)
    taken = {}
    for call in calls:
        try:
            if ran_directly(result := call(a, b)):
                taken[call] = result.get()
        except TypeError:
            continue
    assert len(taken) > (12 if "c" in (x.dtype.kind, y.dtype.kind) else 25)
    # A step in common puts many results into one kernel.
    expected = by_kernels(lambda a, b: [call(c, b) for c in [a.astype(a.dtype)] for call in taken], x, y)
    for (call, values), wanted in zip(taken.items(), expected, strict=True):
        assert bits(values) == bits(wanted), call.__defaults__
        for index in range(0, 0 if "c" in (x.dtype.kind, y.dtype.kind) else len(x), 7):
            if ran_directly(scalar := call(a[index], b[index])):
                assert bits(scalar.get()) == bits(wanted[index]), (call.__defaults__, x[index], y[index])


@pytest.mark.parametrize("length", [2, 3, 96, 97, 3000])
def test_sums_have_the_bits_of_the_compensated_kernel(served, length):
    rng, taken = np.random.default_rng(length), 0

    def program(a):
        return [a.sum(), a.mean(), a @ a]

    for spread in [0, 0, 1, 10, 30, 300] * 8:
        x = rng.normal(size=length) * 2.0 ** rng.integers(-spread, spread + 1, length)
        if rng.random() < 0.3:
            x[-1] = -x[:-1].sum()
        results = program(xp.asarray(x))
        taken += sum(map(ran_directly, results))
        assert [bits(each.get()) for each in results] == list(map(bits, by_kernels(program, x)))
    assert taken > 72


@pytest.mark.parametrize(
    "x",
    [[1e16, 1, -1e16], [-0.0] * 3, [1e308, 1e308, -1e308], [np.inf, 1, 2], [np.nan, 0, 1], [0.0, -0.0, 0.0]],
)
def test_reductions_of_awkward_numbers_do_not_depend_on_the_path(served, x):
    def program(a):
        return [a.sum(), a.max(), a.min(), a.argmax(), a.all()]

    assert [bits(each.get()) for each in program(xp.asarray(x))] == list(map(bits, by_kernels(program, x)))


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_running_totals_do_not_depend_on_the_path(served, dtype):
    def program(a):
        return [a.cumsum(), a.cumsum(0), a.T.cumprod(0)]

    x = (np.random.default_rng(0).normal(size=(40, 9)) * 99).astype(dtype)
    results = program(xp.asarray(x) * 1)
    assert ran_directly(results[0]) == (served.type == "cpu" or dtype == "i2")
    assert results[2].strides == x.T.cumprod(0).strides
    assert [bits(each.get()) for each in results] == list(map(bits, by_kernels(program, x)))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_powers_and_quotients_in_place_do_not_depend_on_the_path(served, dtype):
    def program(a):
        quotient = a * 1
        quotient /= a[::-1]
        return [a**1.7, 2**a, a**a, a**3, a**2.000000001, a ** a.dtype.type(1.5), quotient]

    x = (np.random.default_rng(0).random(37) + 0.5).astype(dtype)
    results = program(xp.asarray(x) * 1)
    assert [bits(each.get()) for each in results] == list(map(bits, by_kernels(program, x)))
    np.testing.assert_allclose([each.get() for each in results], program(x), 1e-5)


def test_an_index_array_and_its_values_may_overlap_the_target(served):
    order = np.random.default_rng(0).permutation(50)
    a, expected = xp.asarray(order) + 0, order.copy()
    a[a[1:]] = a[:-1]
    expected[order[1:]] = order[:-1]
    assert ran_directly(a)
    assert a.tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_along_short_axes_do_not_depend_on_the_path(served, dtype):
    def program(a):
        return [a.sum(-1), a.mean(1, keepdims=True), a.sum(0), a[:, :, 1:].sum(2)]

    rng = np.random.default_rng(0)
    for shape in [(2, 3, tuning.SHORT_SUM), (5, 70, tuning.SHORT_SUM + 1)]:
        x = (rng.normal(size=shape) * 2.0 ** rng.integers(-9, 9, shape)).astype(dtype)
        x[0, 0] = -0.0
        results = program(xp.asarray(x))
        assert ran_directly(results[0]) == (shape[-1] <= tuning.SHORT_SUM or dtype == "f8")
        assert [bits(each.get()) for each in results] == list(map(bits, by_kernels(program, x)))
        assert bits(results[3].get()) == bits(x[:, :, 1:].sum(2))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_sums_along_long_axes_and_small_products_do_not_depend_on_the_path(served, dtype):
    def program(a, b):
        vectors = [a[0] @ a[1], a @ a[0], a[:, 0] @ a, b @ b[0], b[0] @ b, b @ b.T, b[:2] @ b]
        return [a.sum(0), a.sum(1, keepdims=True), a.mean(1), a.sum(), *vectors]

    rng, taken = np.random.default_rng(0), 0
    for spread in [0, 0, 1, 10, 25] * 3:
        x = (rng.normal(size=(20, 80)) * 2.0 ** rng.integers(-spread, spread + 1, (20, 80))).view("c16")
        x = (x if dtype == "c16" else x.real).astype(dtype)
        x[0, -1] = -x[0, :-1].sum()
        results = program(xp.asarray(x), xp.asarray(x[1:6, :5]))
        taken += sum(map(ran_directly, results))
        assert [bits(each.get()) for each in results] == list(map(bits, by_kernels(program, x, x[1:6, :5])))
    assert taken > 80


@pytest.mark.parametrize(
    "source",
    [
        "np.sin(a[1]), np.exp(a[2] * 2), np.arctan2(1, a[1]), a[1] ** 2.5, np.log(a[0])",
        "(1j * a[1] + 2) * b[0], b[0] / b[1], abs(b[1]), np.sqrt(-b[0]).imag, b[0] ** 2, a[1] ** -3",
        "1j * a[1], 2j / a[1], 1j - a[0], np.add(1j, a[1])",
        "a * (b[0] * 2), np.array([[np.conj(b[0]), a[1]]]), b[0] == b[1]",
    ],
)
def test_functions_of_scalars_are_numpys_on_either_path(served, either_path, source):
    agree(evaluated(source), np.array([0, 0.7, 1.3]), np.array([0.3 - 1.1j, 2 / 3 + 1j]))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_elements_are_read_and_written_without_commands(served, dtype):
    source = "c = a[1, 2]; a[0, 0] = c * 2 + 1j; a[1, 2] = 3; a[-1][0] = c; a[2, 1] += a[0, 0].real"
    a, expected = xp.asarray(sample((3, 3), dtype)), sample((3, 3), dtype)
    before = a + 1
    a[0, 1] = expected[0, 1] = 2j
    xp.synchronize()
    with commands() as names:
        executed(source)(xp, a)
    executed(source)(np, expected)
    assert not names
    same([a, before], [expected, sample((3, 3), dtype) + 1])
    both_refuse(executed("a[3, 0]"), expected)
    both_refuse(executed("a[0, -4] = 1"), expected)


@pytest.mark.parametrize(
    "source",
    [
        "np.float32(3) - a",
        "np.int64(3) / a",
        "np.float32(2) * a[1]",
        "np.uint8(2) + a",
        "a & (1, 2, 7)",
        "[0.5, 1, 2] == a",
    ],
)
def test_host_numbers_and_sequences_are_operands_on_either_path(device, either_path, source):
    agree(evaluated(source), np.int16([1, 4, 2]))


def test_a_function_of_a_scalar_waits_for_it_and_launches_nothing(served):
    a = xp.full(tuning.DIRECT_UP_TO + 1, 0.1)
    with commands() as names:
        result = xp.sin(a.max()) ** 1.5
    assert "elementwise" not in names and float(result) == np.sin(0.1) ** 1.5


@pytest.mark.parametrize("extra", [0, 1])
def test_a_function_of_a_tiny_array_leaves_it_on_the_host_and_has_a_kernels_bits(cpu, extra):
    def program(a, z):
        return [xp.tanh(a), abs(z), z / a, xp.arctan2(2, a), a**-1, xp.exp(a.reshape(1, -1)), xp.exp(a[::-1])]

    x = sample(tuning.ROUND_TRIP_UP_TO + extra, "f8")
    results = program(xp.asarray(x), xp.asarray(x + 1j))
    assert {ran_directly(each) for each in results} == {not extra}
    assert [bits(each.get()) for each in results] == list(map(bits, by_kernels(program, x, x + 1j)))


def test_a_loop_over_small_slices_and_elements_launches_nothing(served):
    def program(np, a):
        for k in range(1, len(a)):
            a[k, k] += np.dot(a[k, :k], a[0, :k]) / 4 - abs(a[k]).max()
            a[1:-1, k] = 0.5 * (a[2:, k] + a[:-2, k])
            a[[0, k]] = np.where(a[[k, 0]] > 0, a[[k, 0]], np.roll(a[1], 1))
        return a[a > 0]

    with commands() as names:
        agree(program, sample((5, 5), "f8") + 0.125)
    assert not {"elementwise", "reduction"} & set(names)


def test_few_picks_from_a_large_array_launch_nothing(cpu):
    host = sample((200, 200), "f8")
    a, rows = xp.asarray(host), np.arange(tuning.DIRECT_UP_TO // 200 + 1)
    before = a * 2
    a[[3, 3], 0] = a[0, :2]
    xp.synchronize()
    with commands() as names:
        a[[0, 7]] = a[[7, 0]]
        picked = [a[:, [5, -1]], a[rows, rows], a[rows[1:]]]
    assert not names and not ran_directly(a[rows])
    same(before, host * 2)
    host[[3, 3], 0] = host[0, :2]
    host[[0, 7]] = host[[7, 0]]
    same([a, *picked], [host, host[:, [5, -1]], host[rows, rows], host[rows[1:]]])
    both_refuse(executed("a[[0, 200]] = 1"), host)


def test_the_path_changes_at_the_threshold_which_counts_the_result(cpu):
    line = xp.ones(tuning.DIRECT_UP_TO + 1)
    xp.synchronize()
    assert ran_directly(line[1:] + 1) and ran_directly(line[7] * line[8])
    for result in (line + 1, line[3] * line, line[:200, None] * line[:200], xp.add(line[:2, None], line[1:])):
        assert not ran_directly(result)


@pytest.mark.parametrize(
    "source",
    [
        "a[1] = a[:, 2].copy(); a[1:] += a[:-1]",
        "z = a + 1j; r = z[1:].imag; z[2] *= 2j; r += 1; np.exp(z); r[0] = 7; a[...] = z.real + z.imag",
        "e = np.cumsum(a)[-1] * 2; f = e * a; assert e < 99; a[0] = e; a[1] = f[1] + e",
        "c = a + 1; d = c[1]; c[1, 1] = 9; d += 1; a[...] = c",
        "c = a.T * 2; assert c.strides == a.T.strides; c[0] = 1; assert c.strides == a.T.strides",
        "c = a + 1; d = c; c *= 2; e = c.copy(); c -= a.T; e += 1; a[...] = d + e",
        "c = a.T + 1; c += a; assert c.strides == a.T.strides; k = a.argmin() % 4; a[k, 1] = c[k, k]",
        "a[:] = np.roll(a.T, (1, -1), (0, 1)) + np.stack([a[0]] * 4, 1) + np.concatenate([a[2:], a[:2]])",
        "a[0] = np.array([a[1, 1], 2, a[2, 2] > 0, 0.5]); a[1, :2] = np.array((a[3, 3], a[3, 0]))",
        "k = a[0].argmax(); a[[0, k]] = a[[k, 0]] + np.eye(4)[1] + np.bincount(a.argmin(0), minlength=4)",
        "e = a[0, 0]; a[0, 0] = 5; a[1, 1] = e; f = e; f += 1; a[2, 2] = e",
        "a[a[:, 0] > 0] = 2; a[[1, 1], [0, 0]] = a[0, :2]; a[a.argmax() % 4, -1] = True",
        "a /= 2; a **= 2; a //= 0.25; a[::-1, None][2:, 0, ...] = a[:2].copy()",
        "c = a + 1; d = c[1:, ::-2]; e = d.T[1]; assert e.base is c; c[1, 1] = 9; a[0, :3] = e + d[0, 1]",
        "c = a.T + 1; d = c[::-1]; e = c.T.reshape(2, 8); f = c[1]; d[0] += 2; f -= 1; a[:2] = e[:, 4:]",
        "c = a * 2; d = c[2:]; e = c[:0]; c += 1; c.shape = -1; d *= np.cumsum(c[:4]); a[2:] = d + e.sum()",
        "c = a + 1; d = c.ravel(); d[1:] = d[:-1]; e = c.flatten(); e[0] = 3; a[...] = c; a.ravel()[2] = 7",
        "a[:2, :2] = np.array([[a[3, 3], 1], (-a[2, 2], a[2, 3])]) + np.array([[2, a[3, 0]]], 'f8')",
        "e = np.eye(4, k=1); e[0, 0] = 3; k = np.arange(4, dtype='i4'); k[0] = 2; a[k[0]] = e[k[0], k[3]]",
        "a[...] = np.pad(a[1:, :2], ((1, 0), (1, 1)), 'reflect') + np.pad(a[:2, :2], 1, constant_values=3)",
        "v = a[1:, ::-2]; assert v.base is a and v[0].base is a; a[0, :2] = np.cumsum(v[0])",
    ],
)
def test_views_snapshots_and_writes_behave_as_numpys(served, source):
    agree(executed(source), sample((4, 4), "f8"))


def test_an_assignment_reads_its_whole_value_first(served):
    a, expected = xp.arange(16).reshape(4, 4), np.arange(16).reshape(4, 4)
    a[1], expected[1] = a[:, 0], expected[:, 0].copy()
    same(a, expected)


@pytest.mark.parametrize(
    "source",
    [
        *("a[4]", "a[0, 0, 0]", "a[::0]", "a[:1.5]", "a + a[:3]", "a + 300", "a[0, 0] + 300", "a @ a[:3]"),
        *("a[0, 0] = 300", "a[0] = a[:2] + 1", "a += 0.5", "a /= 2", "a[0] += a", "a ** -1", "a[:0].max()"),
        "np.broadcast_to(a, (2, 4, 4))[0][0] = 1",
    ],
)
def test_mistakes_raise_numpys_exceptions_and_change_nothing(served, source):
    both_refuse(executed(f"a[0, 0]; {source}"), sample((4, 4), "i1"))


def test_a_huge_unsigned_index_is_not_taken_for_a_negative_one(served):
    with pytest.raises(IndexError):
        xp.zeros(3)[xp.asarray([2**64 - 1], dtype="u8")]


def test_nothing_warns_and_floats_saturate(served):
    a, small = xp.asarray([0.0, 1e308]), xp.zeros(2, "i1")
    with np.errstate(all="warn"), warnings.catch_warnings(action="error"):
        results = [1 / a, a[1] * 10, xp.sqrt(-a), a.astype("f4"), (a * 9).sum()]
        a *= 10
        small[:] = a
        with pytest.raises(RuntimeWarning):
            np.float64(1) / 0
    assert not any(np.isfinite(result.get()).all() for result in results)
    assert small.tolist() == [0, 127]


def test_a_direct_write_comes_after_the_pending_work_that_reads_it(served):
    a = xp.zeros(tuning.DIRECT_UP_TO + 1, "i4")
    for write in (lambda: operator.setitem(a, 0, a[0] + 1), lambda: operator.iadd(a[:2], 1)):
        before, doubled = int(a[0]), a * 2
        write()
        assert (int(doubled[0]), int(a[0])) == (2 * before, before + 1)


@clc.kernel
def store(a, at, value):
    a[at] = value


def test_busy_memory_is_neither_touched_nor_waited_for(served):
    a = xp.zeros(4, "i4")
    view, gate = a[1:], cl.UserEvent()
    store(a, 1, 7, global_size=1, wait_for=gate)
    try:
        results = [a[1], view + 1, a.sum(), a.copy()]
        a[1] = 2
        view += 1
    finally:
        gate.complete()
    assert [each.tolist() for each in (*results, a)] == [7, [8, 1, 1], 7, [0, 7, 0, 0], [0, 3, 1, 1]]


def test_a_failure_reaches_the_read_and_not_the_operation(served):
    a = xp.zeros(4, "i4")
    a[0] = 1
    store(a, 9, 7, global_size=1).raw.wait()
    result = a[0] + 1
    with pytest.raises(IndexError):
        int(result)


@pytest.mark.parametrize("source", ["a[:b]", "a[:b] = 1", "a.copy()[:b] = 1", "a[None][[0], :b]"])
def test_a_failure_behind_the_bound_of_a_slice_is_not_lost(served, source):
    a, bounds = xp.zeros(4, "i4"), xp.zeros(4, "i4")
    store(bounds, 9, 7, global_size=1)
    with pytest.raises(IndexError):
        executed(source)(xp, a, bounds[0])


@pytest.mark.parametrize("key", [0, slice(2), ..., [0, 1], np.array([True, False])], ids=str)
def test_a_number_that_does_not_fit_fares_alike_on_both_paths(served, key):
    def outcome(dtype, number, limit):
        with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
            patch.setattr(tuning, "DIRECT_UP_TO", limit)
            a = xp.zeros(2, dtype)
            try:
                a[key] = number
            except (OverflowError, ValueError) as error:
                return type(error), a.tolist()
            return a.tolist()

    for case in itertools.product(["i1", "u1"], [300, -1, 2.7, np.nan, np.int64(300), np.float64(300.5)]):
        assert outcome(*case, 0) == outcome(*case, 2), case


def test_a_claim_ends_when_memory_is_exported_or_freed(cpu):
    a = xp.zeros(4, "i4")
    view = a[1:]
    shared = np.from_dlpack(a)
    shared[1] = 3
    result = view + 1
    shared[1] = 5
    assert (result.tolist(), int(view[0])) == ([4, 1, 1], 5)
    b = xp.zeros(4, "i4")
    view = b[1:]
    b.__cl_view__().allocation.free()
    for use in (lambda: int(view[0]), view.tolist, lambda: operator.setitem(view, 0, 1)):
        with pytest.raises(ValueError, match="freed"):
            use()


@pytest.mark.parametrize(
    "source",
    [
        "np.sqrt(2.0)",
        "np.sin(np.float32(1))",
        "np.maximum(1, True)",
        "np.clip(7, 0, 2.5)",
        "np.round(2.567, 1)",
    ],
)
def test_functions_of_plain_numbers_give_numpys_scalars(device, source):
    ours, expected = evaluated(source)(xp), evaluated(source)(np)
    assert type(ours) is type(expected) and ours == expected


def test_a_function_of_a_plain_number_combines_with_host_arrays(device):
    host = np.ones(2)
    host -= 0.5 * xp.sqrt(4.0)
    assert host.tolist() == [0, 0]


@pytest.mark.parametrize(
    "source", ["a[0] = big", "a[:] = big", "a.fill(big)", "np.pad(a, 1, constant_values=big)"]
)
def test_a_scalar_result_that_does_not_fit_raises(device, either_path, source):
    for module in (np, xp):
        names = {"np": module, "a": module.zeros(3, "i4"), "big": module.full(3, 2**40).max()}
        with pytest.raises(OverflowError):
            exec(source, names)
        assert not names["a"].any()


def test_a_pad_keeps_the_sign_of_its_zero(device, either_path):
    assert np.signbit(xp.pad(xp.ones(1, "f4"), 1, constant_values=-0.0).get()).tolist() == [True, False, True]
