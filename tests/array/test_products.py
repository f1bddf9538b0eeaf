"""Matrix products and the other sums of products."""

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from array_checks import agree, both_refuse, fitted, same, whole_numbers
from cl_array._base import tuning
from cl_array._functions.linalg import tilings


def operands(left, right, dtype="f4"):
    return whole_numbers(left, fitted(dtype), -4, 5), whole_numbers(right, fitted(dtype), -4, 5, seed=1)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((64, 24), (24, 64)),
        ((65, 17), (17, 130)),
        ((1500, 33), (33, 1400)),
        ((20, 5003), (5003, 13)),
        ((3, 1, 20, 19), (2, 19, 21)),
        ((6, 20, 19), (19, 21)),
        ((100, 3), (3, 3)),
        ((50, 4, 4), (50, 4, 4)),
        ((30, 100), (100,)),
        ((100,), (2, 100, 30)),
        ((1000,), (1000,)),
        ((0, 3), (3, 2)),
        ((2, 0), (0, 3)),
    ],
)
def test_matmul_of_any_shape(device, left, right):
    agree(lambda np, a, b: a @ b, *operands(left, right))


def test_matmul_of_views_and_expressions(device):
    agree(lambda np, a, b: a.T @ (b + 1)[::-1].T, *operands((23, 40), (50, 23)))


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", "f8", "c8"])
def test_matmul_of_every_kind_of_dtype(device, dtype):
    agree(lambda np, a, b: a @ b, *operands((70, 60), (60, 67), dtype))


def test_a_dtype_keeps_small_integers_from_wrapping(device):
    agree(lambda np, a: np.matmul(a, a, dtype="i4"), whole_numbers((5, 5), "i1"))


def test_an_infinity_stays_in_its_row_and_column(device):
    left, right = operands((20, 19), (19, 20))
    left[3, 4], right[7, 2] = np.inf, np.nan
    agree(lambda np, a, b: a @ b, left, right)


def test_a_product_large_enough_for_the_largest_tiles(device):
    for dtype in ("f2", "f4", "f8", "c8", "c16", "i8") if "ptx" in device.features else ("f4",):
        agree(lambda np, a, b: a @ b, *operands((2100, 19), (19, 2101), dtype))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((700, 300), (300,)),
        ((300,), (300, 700)),
        ((3, 30_000), (30_000, 9)),
        ((200_000,), (200_000, 2)),
        ((2, 200_000), (200_000,)),
        ((5, 40, 50), (5, 50, 2)),
    ],
)
def test_thin_products_in_either_memory_order(device, left, right):
    agree(lambda np, a, b: (a @ b, np.asfortranarray(a) @ np.asfortranarray(b)), *operands(left, right))


def test_float16_is_summed_in_float32(device):
    ones = np.ones((40, 5000), "f2")
    agree(lambda np, a: (a @ a.T, a @ a[0]), ones)


def test_the_search_for_a_tiling_runs_once_and_changes_no_bit(monkeypatch, tmp_path):
    monkeypatch.setenv("CL_CORE_CACHE_DIR", str(tmp_path))
    gpu = cl.device("baseline").restricted(compute_units=1)
    rng = np.random.default_rng(0)
    left, right = (
        xp.asarray(rng.standard_normal(shape, "f4"), device=gpu) for shape in [(256, 99), (99, 256)]
    )
    from_table, timed = (left @ right).get(), []

    def seconds(run, tiling):
        run(tiling).wait()
        timed.append(tiling)
        return tiling.rows * tiling.columns

    monkeypatch.setattr(tuning, "SEARCH_PRODUCT", (256, 16))
    monkeypatch.setattr(tilings, "_LARGE", {4: [(128, 128, 256, 8, 2), (32, 32, 64, 8, 2)]})
    monkeypatch.setattr(tilings, "_seconds", seconds)
    for _ in range(2):
        monkeypatch.setattr(tilings, "_found", {})  # As in a new process.
        assert (left @ right).get().tobytes() == from_table.tobytes()
        assert len(timed) == 2 and [*tilings._found.values()] == timed[1:]


def test_a_thin_product_needs_no_room_for_all_its_terms(device):
    small = cl.device().restricted(max_allocation_size=1 << 20)
    left, right = operands((400, 500), (500, 6), "i4")
    same(xp.asarray(left, device=small) @ xp.asarray(right, device=small), left @ right)


def test_the_output_may_be_an_operand(device):
    left, right = operands((20, 20), (20, 20))
    agree(lambda np, a, b: np.matmul(a, b, out=b), left, right)
    agree(lambda np, a, b: a.__imatmul__(b), left, right)


@pytest.mark.parametrize(
    "call",
    [
        lambda np, a, b: np.tensordot(a, b, ([0, 2], [2, 1])),
        lambda np, a, b: (np.tensordot(a, b[0], 1), np.tensordot(a[0], b[0], 0)),
        lambda np, a, b: (np.dot(a, b), a.dot(b[0]), np.dot(a[0, 0, 0], b)),
        lambda np, a, b: np.inner(a, b.mT),
        lambda np, a, b: np.vecdot(a[0], b[:, None, :, 0]),
        lambda np, a, b: (np.outer(a, b), np.kron(a[0], b[0])),
        lambda np, a, b: np.cross(a[..., :3], b[0, :4]),
        lambda np, a, b: np.trace(a, 1, 1, 2),
    ],
)
def test_the_other_products_follow_numpy(device, call):
    agree(call, *operands((3, 4, 5), (2, 5, 3)))


def test_vdot_and_vecdot_conjugate_the_first(device):
    agree(lambda np, a, b: (np.vdot(a, b), np.vecdot(a, b, axis=0)), *operands((4, 5), (4, 5), "c8"))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda np, a: a @ a,
        lambda np, a: a @ 2,
        lambda np, a: a[:2] @ a.mT,
        lambda np, a: np.matmul(a, a.mT, out=a),
        lambda np, a: np.dot(a, a),
        lambda np, a: np.vdot(a, a[0]),
        lambda np, a: np.vecdot(a, a[..., :1]),
        lambda np, a: np.tensordot(a, a, 1),
        lambda np, a: np.cross(a, a),
    ],
)
def test_mistakes_raise_numpys_errors(device, mistake):
    both_refuse(mistake, whole_numbers((3, 4, 5)))


@pytest.mark.parametrize(
    "axes", [-1, 4, 1.5, (0, 5), ([0, 0], [0, 0]), ([0], [0, 1]), ([0, 7], [1, 0])], ids=str
)
def test_tensordot_treats_odd_axes_as_numpy_does(device, axes):
    def outcome(namespace):
        a = namespace.zeros((2, 3, 0), "f4")
        try:
            return namespace.tensordot(a, a, axes).shape
        except (IndexError, TypeError, ValueError) as error:
            return type(error)

    assert outcome(xp) == outcome(np)


def test_products_with_a_very_tall_matrix(device, monkeypatch):
    monkeypatch.setattr(tuning, "TALL_PRODUCT_FROM", 2049)
    tall, small = whole_numbers((2100, 3), low=-9, high=9), whole_numbers((3, 2), low=-9, high=9)
    agree(lambda np, a, b: [a @ b, a[:2049] @ b[:, 0], a.T @ a[:, 1:], a[:2048] @ b], tall, small)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("lengths", [(2, 2), (2, 3), (3, 2)])
def test_cross_takes_vectors_of_two_elements_if_numpy_does(device, lengths):
    a, b = (np.random.default_rng(seed).integers(-9, 9, (4, length)) for seed, length in enumerate(lengths))
    with pytest.raises(ValueError, match="3 elements"):
        xp.linalg.cross(xp.asarray(a), xp.asarray(b))
    try:
        expected = np.cross(a, b[0])
    except ValueError:
        with pytest.raises(ValueError, match="3-dimensional"):
            xp.cross(xp.asarray(a), xp.asarray(b[0]))
    else:
        np.testing.assert_array_equal(xp.cross(xp.asarray(a), xp.asarray(b[0])).get(), expected)
