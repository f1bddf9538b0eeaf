"""Views and small NumPy arrays inside kernels."""

import numpy as np
import pytest

import cl_compiler as clc
from compiler.cpython_oracle import agree, f32, i32, zeros

pytestmark = pytest.mark.usefixtures("target")


def sample(*shape):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(np.float32)


def test_rows_are_views():
    def use(m):
        row = m[clc.global_id()]
        row[0] = row[-1] + len(row)
        tail = row[2:]
        tail[1] = 50
        tail *= 2
        row[1::3] = 0

    agree(use, sample(3, 9), size=3)


def test_slices_with_run_time_bounds():
    def use(a, bounds, out):
        i = clc.global_id()
        start, stop, step = bounds[i]
        for x in a[start:stop:step]:
            out[i, 0] = 2 * out[i, 0] + x
        out[i, 1:] = len(a[start:stop:step]), a[start:].sum(), a[:stop].size, a[::step][0]

    ends = (-12, -3, 0, 2, 7, 12)
    bounds = i32(*[(start, stop, step) for start in ends for stop in ends for step in (-2, -1, 1, 3)])
    agree(use, sample(7), bounds, zeros(len(bounds), 5), size=len(bounds))


def test_differences_of_rows():
    def forces(pos, out):
        i = clc.global_id()
        total = np.zeros(3, np.float32)
        for j in range(len(pos)):
            if j != i:
                d = pos[j] - pos[i]
                total += d / (np.linalg.norm(d) ** 3 + 1)
        out[i] = total

    agree(forces, sample(6, 3), zeros(6, 3), size=6, rtol=1e-5)


def test_another_last_extent_compiles_again():
    @clc.kernel
    def squares(pos, out):
        d = pos[0] - pos[1]
        out[0] = d @ d

    for width in (2, 3, 2, 4):
        pos, out = sample(2, width), zeros(1)
        squares(pos, out, global_size=1)
        assert out[0] == ((pos[0] - pos[1]) ** 2).sum()


def test_products():
    def use(m, v, vectors, matrices):
        u = np.array([1, v[0], 2], np.float32)
        vectors[:] = m @ v, v @ m, np.cross(u, v), m.T.dot(u), np.dot(u, v) * v
        matrices[:] = m @ m.T, np.outer(u, v), np.eye(3, dtype=np.float32) - m * v, m + v[:, None]

    agree(use, sample(3, 3), f32(2, -1, 3), zeros(5, 3), zeros(4, 3, 3))


def test_reductions():
    def use(m, long, out, rows):
        out[:6] = m.sum(), np.prod(m[0]), m.max(), np.min(m), m.argmax(), np.trace(m)
        out[6:] = long.mean(), long.std(), long.argmin(), (m > 0).any(), np.all(m), np.linalg.norm(long)
        rows[:] = m.sum(axis=0), m.max(1), np.cumsum(m[1]), np.linalg.norm(m, axis=1)

    agree(use, sample(3, 3), sample(40), zeros(12), zeros(4, 3), rtol=1e-5)


def test_elementwise_functions_and_joining():
    def use(v, out):
        out[0] = np.where(v > 0, np.sqrt(np.abs(v)), -v)
        out[1] = np.clip(v, -1, 2) + np.maximum(v, 0) ** 2
        out[2] = np.concatenate((v[2:4], np.ones(2, v.dtype)))
        out[3] = np.stack([v[:2], v[2:4]], axis=1).flatten()
        out[4] = v.copy().reshape(2, 2).T[1, 0] + np.linspace(0, 1.5, 4)
        out[5] = np.full_like(v, 3) // (v.astype(np.int16) % 2 + 1)

    agree(use, f32(4, -1, 9, -3), zeros(6, 4), rtol=1e-6)


def test_names_of_one_small_array_see_its_changes():
    def bump(x):
        x += 1

    def use(v, out):
        a = v.copy()
        b, part = a, a[1:]
        b[0] = 7
        bump(part)
        fresh = a + 0
        a[2] = 0
        out[:] = a, b, fresh

    agree(use, f32(1, 2, 3), zeros(3, 3))


def test_overlapping_assignment_reads_first():
    def use(v, m):
        v[1:4] = v[:3]
        v[:4] += v[3::-1]
        m -= m.T

    agree(use, sample(9), sample(3, 3))


def test_small_arrays_meet_in_branches_and_loops():
    def use(v, out):
        i = clc.global_id()
        old, new = v * 1, v * 2
        for _ in range(i):
            old, new = new, old + new
        out[i] = old if i % 2 else -new

    agree(use, f32(1, 2, 3), zeros(5, 3), size=5)


def test_a_row_is_advanced_and_stored_back():
    def use(states, steps):
        y = states[clc.global_id()]
        for _ in range(steps):
            y = 2 * y + y[::-1]
        states[clc.global_id()] = y

    agree(use, sample(4, 3), 3, size=4)


def test_a_long_private_array_takes_run_time_indices():
    def count(a, out):
        bins = np.zeros(100, np.int32)
        for x in a:
            bins[x] += 1
        out[:] = bins

    agree(count, i32(3, 99, -1, 3, 50), zeros(100, dtype=int))


def test_a_view_can_be_chosen_at_run_time():
    def use(m):
        i = clc.global_id()
        row = m[2 * i] if m[2 * i, 0] > 0 else m[2 * i + 1]
        row[5] = 100

    agree(use, sample(8, 6), size=4)


def test_lengths_that_differ_at_run_time_raise():
    @clc.kernel
    def copy(a, out):
        out[:] = np.ones(3, np.float32) + a

    with pytest.raises(ValueError, match="could not broadcast"):
        copy(zeros(3), zeros(9), global_size=1)


def test_parts_of_complex_arrays():
    def use(z, out):
        out[:] = z.real - z.imag
        z.imag[1] = 8
        z[0] = np.vdot(z, z)

    agree(use, np.array([1 + 2j, 3 - 1j], np.complex64), zeros(2))


def test_long_rows_are_copied_and_added_between_arrays():
    def use(a, b):
        i = clc.global_id()
        b[i] = a[i]
        b[i, 1:] += a[i, :-1]

    agree(use, sample(3, 50), zeros(3, 50), size=3)


def test_long_views_that_may_overlap_are_refused():
    @clc.kernel
    def shift(a, b):
        b[1:] = a[:-1]

    a = sample(50)
    shift(a, a.copy(), global_size=1)
    with pytest.raises(clc.CompileError, match="known at compile time"):
        shift(a, a, global_size=1)


def test_rearranging():
    def use(v, long, out):
        out[:3] = np.roll(v, 1), np.roll(v, clc.global_id() - 5), np.flip(v)
        out[3], out[4] = np.append(np.diff(v), v[0]), v[[3, 0, 0, -2]]
        low, high = np.split(v, 2)
        out[5] = np.vstack([high, low]).ravel() + np.column_stack([low, high]).flatten()
        out[6] = long.reshape(2, 4)[1] + np.split(long, [1, 5])[1][:4] + int(np.count_nonzero(long))
        out[7] = np.sort(v * np.array([1, np.nan, 1, 1], np.float32))

    agree(use, f32(4, -1, 9, -3), sample(8), zeros(8, 4))


def test_tables():
    def use(x, knots, values, out):
        i = clc.global_id()
        sides = np.searchsorted(knots, x[i]), np.searchsorted(knots, x[i], side="right")
        out[i] = np.interp(x[i], knots, values), np.polyval(values[:3], x[i]), *sides

    x = f32(-1, 0, 0.5, 1, 2.5, 7, 9, np.nan)
    agree(use, x, f32(0, 1, 2, 3, 7), f32(2, -1, 4, np.inf, 3), zeros(8, 4), size=8, rtol=1e-6)


def test_linear_systems():
    def use(m, v, out):
        i = clc.global_id()
        out[i, :3] = np.linalg.inv(m[i])
        out[i, 3], out[i, 4] = np.linalg.solve(m[i], v), np.linalg.det(m[i])

    agree(use, sample(20, 3, 3), f32(1, 2, 3), zeros(20, 5, 3), size=20, rtol=1e-4)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        clc.kernel(use)(np.ones((1, 3, 3), np.float32), f32(1, 2, 3), zeros(1, 5, 3), global_size=1)
