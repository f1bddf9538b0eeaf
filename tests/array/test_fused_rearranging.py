"""Rolls, pads, joins, views of pending arrays and selections by masks fuse, and no result shows it."""

import numpy as np
import pytest

import cl_array as xp
from array_checks import agree, both_refuse, commands, executed, same, sample, whole_numbers
from cl_array._base import tuning

pytestmark = pytest.mark.usefixtures("device")

SHAPE = (5, 37)


def run(source, *hosts):
    """Compare every variable with NumPy's after some statements, and return the commands that they took."""
    theirs = {name: host.copy("K") for name, host in zip("ab", hosts, strict=False)}
    ours = {name: xp.asarray(host) for name, host in theirs.items()}
    with commands() as names:
        exec(source, {"np": xp}, ours)
    exec(source, {"np": np}, theirs)
    for name, expected in theirs.items():
        same(ours[name], expected, label=name)
        if expected.flags.owndata and expected.size > 1 and 1 not in expected.shape:
            assert np.argsort(ours[name].strides).tolist() == np.argsort(expected.strides).tolist(), name
    return names


def slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


@pytest.mark.parametrize(
    ("source", "launches"),
    [
        ("c = np.roll(a, 1, 0) + np.roll(a, (-1, 40), (0, 1)) - 2 * a", 1),
        ("p = np.pad(a, 1, 'edge'); c = p[2:, 1:-1] + p[1:-1, :-2]; del p", 1),
        ("p = np.pad(a, 1, 'edge'); c = p[2:, 1:-1] + p[1:-1, :-2]", 2),
        ("c = np.pad(a, ((0, 2), (3, 1)), constant_values=7)[::-2, 1::3].T * 2", 1),
        ("c = np.diff(np.concatenate([a[:, -1:], b, a[:, :2]], 1))", 1),
        ("c = (a * np.roll(a, 3, 1)).sum(1, dtype='i4')", 1),
        ("c = (a[:, :1] * b[0]).T[1:] + (a - b)[1, 1:, None]", 1),
        ("c = (a * b)[1:].max(0)", 1),
        ("a[...] = np.roll(a, 1, 1) + a", 2),
        ("t = a * b; a[1:] += t[1:] - t[:-1]", 2),
    ],
)
def test_rearranged_operands_are_not_copied(source, launches):
    assert len(run(source, sample(SHAPE, "i4"), sample(SHAPE, "i4", 1))) == launches


@pytest.mark.parametrize(
    "source",
    [
        "t = a + 1; v = t[1:]; w = v.T[2:]; t[2] = 5; w[0] = 6; v += 1",
        "t = a + 1; v = t[1:]; c = v + 1; t += 1; d = v + 1; a[...] = 0",
        "t = a + 1; v = t.T; t.shape = -1; t[3] = 0; c = v + 1",
        "t = a + 1; c = t[::-1] + 1; a[...] = t; t[0] = 9",
        "t = np.roll(a[0], 2); a[1] = t; c = t + 1; a[...] = 0",
        "c = np.roll(a.T, 2, 0); d = np.concatenate([a.T, b.T], 1); a[0] = 0; b += 1",
        "c = np.roll(a, 0, 0); c[0] = 1; d = np.concatenate([a]); d[1] = 2",
        "a[1:] = (a * 2)[:-1] + 1",
        "c = (np.roll(a, 1, 1) + b)[1:, 3:].T + 1",
        *slow(
            "c = np.roll(a[:1], 3, 1) + np.pad(a[:, :1], ((0, 0), (18, 18)), 'edge')[2]",
            "c = (np.roll(a[0], 3) + b)[1:, ::-1] + 1",
            "c = np.roll(a, 4) + np.roll(np.broadcast_to(a[0], a.shape), (1, 2), (0, 1))",
            "c = np.cumsum(np.roll(a, 1, 1), 1, 'i4'); d = np.roll(a, 1, 1).argmax()",
            "c = np.sort(np.pad(a, 1))",
            "c = sum(np.pad(a, 2, 'wrap')[k // 5 :, k % 5 :][:5, :37] for a in [a] for k in range(25))",
            "c = np.hstack([a, b, a, b]) + 1; d = np.vstack([a, b, a, b, a]) + 1",
            "c = np.roll(a.reshape(5, 1, 1, 37), 1, 3) + 1; d = np.roll(a.reshape(5, 1, 1, 1, 37), 1, 4) + 1",
        ),
    ],
)
def test_views_share_memory_and_results_do_not(source):
    run(source, sample(SHAPE, "i4"), sample(SHAPE, "i4", 1))


@pytest.mark.parametrize("mode", ["wrap", "reflect", "symmetric", "edge", "constant"])
def test_pads_on_both_sides_of_one_period(either_path, mode):
    for order, width in zip("CFC", (3, 4, 5), strict=True):
        host = np.asarray(sample(SHAPE), order=order)
        run(f"c = np.pad(a, (({width}, 1), (2, {width + 32})), '{mode}')", host)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "f4", "c8"])
@pytest.mark.parametrize(
    "shape",
    [
        (tuning.CPU_RUN + 1,),
        (1100, tuning.SHORT_LINE - 1),
        (1100, tuning.SHORT_LINE),
        (3, 5, 7, 40),
        (1025, 1024),
    ],
    ids=str,
)
def test_long_and_short_rows(dtype, shape):
    source = "c = np.roll(a, (2, -9), (0, -1)); d = np.pad(a, 2, 'edge'); e = np.concatenate([a, b], -1)"
    run(f"{source}; f = (np.pad(a, 1) != 0).sum()", sample(shape, dtype), sample(shape, dtype, 1))


def test_a_loop_that_slices_its_last_result_stops_compiling(builds):
    def program(np, a):
        for step in range(30):
            a = np.roll(a[1:] + a[:-1], step) - 1 if step > 14 else a[1:] - a[:-1]
        return a

    agree(program, sample(99, "i4"))
    assert len(builds) <= 12


@pytest.mark.parametrize(
    ("source", "kernels"),
    [
        ("a[m] = a[m] * b[m] + 1", ["elementwise"]),
        ("a[m] += 2", ["elementwise"]),
        ("b[m] = a[m]", ["elementwise"]),
        ("c = (a[m] - b[m]).max()", ["reduction"]),
        ("c = a[m].sum(keepdims=True, dtype=None)", ["reduction"]),
    ],
)
def test_selections_by_one_mask_are_not_packed(source, kernels):
    names = run(f"m = a > -5; a[m]; {source}", sample(SHAPE, "i4"), sample(SHAPE, "i4", 1))
    assert [name for name in names if name.startswith("_count")] in (["_count_chunks"], ["_count_tiles"])
    assert not [name for name in names if "pack" in name]
    assert [name for name in names if name in ("elementwise", "reduction")][1:] == kernels


def test_a_mask_that_is_written_twice_is_computed_once():
    names = run("a[a > 2] = a[a > 2] * 3", sample(SHAPE, "i4"))
    assert names.count("elementwise") == 2 and not [name for name in names if "pack" in name]


@pytest.mark.parametrize(
    "source",
    [
        "a[...] = np.arange(37) - 18; a[a < -2] = a[a > 2] + 1; a[a > 9] = a[a > 9][::-1]",
        "a[...] = np.arange(37); b[...] = a[:, ::-1]; b[b > 9] = a[a > 9]",
        "n = a > 2; a[n] = a[a > 2] * 0; c = n.T + 0; n[0] = False",
        "a[...] = np.arange(37); v = a[a > 9]; a[...] = a[:, ::-1].copy(); a[a > 9] = v",
        "v = a[m] * 2; w = v + 1; a[m] = v; c = v - 1; a[...] = 0",
        "v = a[m]; m[0] = ~m[0]; w = a[m]; a[m] = w + 1; a += 1",
        "v = a[m]; n = m.copy(); m[...] = m[::-1].copy(); a[m] = v; b[n] = a[m]",
        "a[m] = a[::-1][m] + a[m].min()",
        "a[m] = b[m][::-1]; v = b[m]; v[0] = 3; b[m] = v",
        "m[m] = b[m] > 0; c = a[m]",
        "c = a[m] + b[:, :1]; d = (a[m] + 1)[1:] * 2",
        *slow(
            "v = a[m]; c = [v.min(), v.max(), v.all(), v.any(), v.sum(), v.argmax()]; c = np.stack(c)",
            "a[b >= 0] = a[b >= 0] ** b[b >= 0]; m = b >= 0; a[m] = a[m] ** b[m]",
            "a.T[m.T] = b.T[m.T] + 1; a[::2][m[::2]] = np.arange(int(m[::2].sum()))",
            "a[m] = a[m] / 2; b[m] += a[m] > 0",
        ),
    ],
)
def test_a_selection_keeps_its_values(source):
    run(f"m = a > -3; {source}", sample(SHAPE, "i4"), sample(SHAPE, "i4", 1))


@pytest.mark.parametrize("count", [0, 1, 2, 9, 10, 160])
def test_sparse_and_dense_masks(monkeypatch, count):
    for name in ("LAUNCH_COST", "GPU_LAUNCH_COST"):
        monkeypatch.setattr(tuning, name, 0)
    assert 9 * tuning.SPARSE_MASK < 160 == 10 * tuning.SPARSE_MASK
    order = np.random.default_rng(0).permutation(160).astype("i4")
    a = np.where(order < count, whole_numbers(160), np.nan)
    run(f"m = b < {count}; c = a[m].sum(); a[m] = a[m] * 2 + c; d = a[m]", a, order)
    if count:
        run(f"m = b < {count}; b[m] = 9 // a[m].astype('i4').clip(1) + b[m]", a, order)
        agree(lambda np, a, b: [a[b < count].mean(), a[b < count].std()], a, order, rtol=1e-5)


@pytest.mark.slow
def test_masks_of_many_chunks():
    shape = (301, 1001)
    run("m = a > 0; c = a[m] + 1; b[m] = c[::-1]; a[m] -= b[m]", sample(shape), sample(shape, seed=1))


@pytest.mark.parametrize(
    "source",
    ["a[a > 0] = a[a > 1]", "m = a > 0; np.broadcast_to(a, a.shape)[m] = a[m]", "(a + 1)[5]", "(a + 1)[::0]"],
)
def test_mistakes_raise_numpys_exceptions(source):
    both_refuse(executed(source), sample(SHAPE, "i4"))


def test_a_mask_that_another_library_changes_is_counted_again(device):
    if "shared_memory" not in device.features:
        pytest.skip("this device shares no memory")
    a, mask = xp.arange(4), xp.asarray([True, True, False, False])
    before = a[mask]
    shared = np.from_dlpack(mask)
    during = a[mask]
    shared[2] = True
    assert [each.tolist() for each in (before, during, a[mask])] == [[0, 1], [0, 1], [0, 1, 2]]
