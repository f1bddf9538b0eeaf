"""The programs for Numba: prange where it is valid, and loops in place of what Numba refuses or gets wrong.

A program that is not in `PORTS` runs from its own source. Without `parallel=True`, prange is range.
"""

import numpy as np
from numba import njit, prange
from whole_programs import BY_NAME, factorisations, sparse

from .numba_compiling import with_helpers, with_prange


def lu_pivoted(a):
    n = a.shape[0]
    order = np.arange(n)
    for k in range(n - 1):
        p = k
        for i in range(k + 1, n):
            if abs(a[i, k]) > abs(a[p, k]):
                p = i
        order[k], order[p] = order[p], order[k]
        for j in range(n):
            a[k, j], a[p, j] = a[p, j], a[k, j]
        pivot_row = a[k, k + 1 :]
        for i in prange(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i, k] = factor
            row = a[i, k + 1 :]
            for j in range(len(row)):
                row[j] -= factor * pivot_row[j]
    return order


def knapsack(weights, values, capacity):
    best, other = np.zeros(capacity + 1), np.zeros(capacity + 1)
    for item in range(len(weights)):
        w, value = weights[item], values[item]
        for c in range(w):
            other[c] = best[c]
        without, lighter, out = best[w:], best[:-w], other[w:]
        for k in prange(len(out)):
            out[k] = max(without[k], lighter[k] + value)
        best, other = other, best
    return best


def householder_qr(A):
    m, n = A.shape
    Q, R = np.eye(m), A.copy()
    for k in range(n):
        v = _reflector(R[k:, k])
        w = np.zeros(n - k)
        for i in range(m - k):
            for j in range(n - k):
                w[j] += v[i] * R[k + i, k + j]
        for i in prange(m):
            _subtract(Q[i, k:], 2 * np.dot(Q[i, k:], v), v)
            if i >= k:
                _subtract(R[i, k:], 2 * v[np.int64(i) - k], w)
    return Q, R


_reflector = njit(factorisations.reflector)


@njit
def _subtract(row, factor, other):
    for j in range(len(row)):
        row[j] -= factor * other[j]


def _gravity(position, mass, softening):
    pull = np.empty_like(position)
    for i in prange(len(position)):
        x = y = z = 0.0
        for j in range(len(position)):
            dx = position[j, 0] - position[i, 0]
            dy = position[j, 1] - position[i, 1]
            dz = position[j, 2] - position[i, 2]
            r2 = dx * dx + dy * dy + dz * dz + softening**2
            weight = mass[j] / (r2 * np.sqrt(r2))
            x, y, z = x + weight * dx, y + weight * dy, z + weight * dz
        pull[i, 0], pull[i, 1], pull[i, 2] = x, y, z
    return pull


def star_cluster(position, velocity, mass, dt, steps):
    for _ in range(steps):
        position += 0.5 * dt * velocity
        velocity += dt * _gravity(position, mass, 0.2)
        position += 0.5 * dt * velocity
    return 0.5 * np.sum(mass * (velocity**2).sum(axis=1))


@njit
def _relaxation(a, i, j):
    return a[i + 1, j] + a[i - 1, j] + a[i, j + 1] + a[i, j - 1] - 4 * a[i, j]


def _diffuse(a, dt):
    old = a.copy()
    for i in prange(1, len(a) - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] += dt * _relaxation(old, np.int64(i), j)


def _sweep_pressure(p, new, div):
    nx, ny = div.shape
    largest = np.zeros(nx)
    for row in prange(nx):
        i, most = np.int64(row) + 1, 0.0
        for j in range(1, ny + 1):
            residual = _relaxation(p, i, j) - div[i - 1, j - 1]
            new[i, j] = p[i, j] + 0.2 * residual
            most = max(most, abs(residual))
        new[i, 0], new[i, ny + 1], largest[row] = new[i, 1], new[i, ny], most
    for j in range(ny + 2):
        new[0, j], new[nx + 1, j] = new[1, j], new[nx, j]
    return largest.max()


def staggered_projection(u, v, force, dt, steps, tolerance):
    nx, ny = force.shape
    p, spare = np.zeros((nx + 2, ny + 2)), np.zeros((nx + 2, ny + 2))
    for _step in range(steps):
        _diffuse(u, dt)
        _diffuse(v, dt)
        for i in range(nx):
            for j in range(1, ny):
                v[i, j] += dt * 0.5 * (force[i, j] + force[i, j - 1])
        div = (u[1:] - u[:-1] + v[:, 1:] - v[:, :-1]) / dt
        for _sweep in range(40):
            largest = _sweep_pressure(p, spare, div)
            p, spare = spare, p
            if largest < tolerance:
                break
        for i in range(nx):
            for j in range(ny):
                if i:
                    u[i, j] -= dt * (p[i + 1, j + 1] - p[i, j + 1])
                if j:
                    v[i, j] -= dt * (p[i + 1, j + 1] - p[i + 1, j])
    return p


def viterbi(log_start, log_move, log_emit, observed):
    steps, states = len(observed), len(log_start)
    came_from = np.zeros((steps, states), dtype=np.int64)
    score = log_start + log_emit[:, observed[0]]
    best = np.empty_like(score)
    for t in range(1, steps):
        for j in range(states):
            best[j] = -np.inf
        for i in range(states):
            for j in range(states):
                if score[i] + log_move[i, j] > best[j]:
                    best[j], came_from[t, j] = score[i] + log_move[i, j], i
        for j in range(states):
            score[j] = best[j] + log_emit[j, observed[t]]
    path = np.full(steps, score.argmax())
    for t in range(steps - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path, score.max()


def _periodic_laplacian(Z):
    n, m = Z.shape
    out = np.empty_like(Z)
    for i in prange(n):
        above, row, below = Z[np.int64(i) - 1], Z[i], Z[(np.int64(i) + 1) % n]
        for j in range(m):
            out[i, j] = above[j] + below[j] + row[j - 1] + row[j + 1 if j + 1 < m else 0] - 4 * row[j]
    return out


def thomas_columns(lower, diagonal, upper, rhs):
    n, m = rhs.shape
    c, x = np.empty_like(rhs), np.empty_like(rhs)
    for block in prange((m + 63) // 64):
        first, last = 64 * block, min(m, 64 * block + 64)
        for j in range(first, last):
            c[0, j], x[0, j] = upper[0, j] / diagonal[0, j], rhs[0, j] / diagonal[0, j]
        for k in range(1, n):
            for j in range(first, last):
                pivot = diagonal[k, j] - lower[k, j] * c[k - 1, j]
                c[k, j] = upper[k, j] / pivot
                x[k, j] = (rhs[k, j] - lower[k, j] * x[k - 1, j]) / pivot
        for k in range(n - 2, -1, -1):
            for j in range(first, last):
                x[k, j] -= c[k, j] * x[k + 1, j]
    return x


def shallow_water(eta, depth, coriolis, dt, steps):
    g = 9.81
    n, m = eta.shape
    u, v, east, north = np.zeros_like(eta), np.zeros_like(eta), np.empty_like(eta), np.empty_like(eta)
    energy = np.zeros(steps)
    for step in range(steps):
        for row in prange(n):
            i = np.int64(row)
            for j in range(m):
                here, right, top = (
                    eta[i, j],
                    eta[i + 1 if i + 1 < n else 0, j],
                    eta[i, j + 1 if j + 1 < m else 0],
                )
                if i < n - 1:
                    u[i, j] += dt * (coriolis[j] * v[i, j] - g * (right - here))
                if j < m - 1:
                    v[i, j] -= dt * (coriolis[j] * u[i, j] + g * (top - here))
                east[i, j] = u[i, j] * (depth + (here if u[i, j] > 0 else right))
                north[i, j] = v[i, j] * (depth + (here if v[i, j] > 0 else top))
        total = 0.0
        for k in prange(n):
            for j in range(m):
                eta[k, j] -= dt * (east[k, j] - east[np.int64(k) - 1, j] + north[k, j] - north[k, j - 1])
                total += depth * (u[k, j] ** 2 + v[k, j] ** 2) + g * eta[k, j] ** 2
        energy[step] = 0.5 * total / eta.size
    return u, v, energy


def k_means(points, centres, iterations):
    labels = np.zeros(len(points), dtype=np.int64)
    for _ in range(iterations):
        for p in prange(len(points)):
            least = np.inf
            for k in range(len(centres)):
                distance = 0.0
                for d in range(points.shape[1]):
                    distance += (points[p, d] - centres[k, d]) ** 2
                if distance < least:
                    least, labels[p] = distance, k
        sums, counts = np.zeros_like(centres), np.zeros(len(centres))
        for q in range(len(points)):
            counts[labels[q]] += 1
            for d in range(points.shape[1]):
                sums[labels[q], d] += points[q, d]
        for k in range(len(centres)):
            for d in range(points.shape[1]):
                if counts[k]:
                    centres[k, d] = sums[k, d] / counts[k]
    return labels


def newton_fractal(z, max_steps):
    steps = np.zeros(z.shape, dtype=np.int64)
    for i in prange(z.shape[0]):
        for j in range(z.shape[1]):
            w = z[i, j]
            while steps[i, j] < max_steps and abs(w * w * w - 1) > 1e-3:
                w = w - (w * w * w - 1) / (3 * w * w)
                steps[i, j] += 1
            z[i, j] = w
    return steps


def grid_observations(lat, lon, value, resolution):
    shape = int(180 / resolution), int(360 / resolution)
    total, count = np.zeros(shape), np.zeros(shape, dtype=np.int64)
    for k in range(len(value)):
        i = min(max(int(np.floor((lat[k] + 90) / resolution)), 0), shape[0] - 1)
        j = int(np.floor(lon[k] / resolution)) % shape[1]
        total[i, j] += value[k]
        count[i, j] += 1
    return np.where(count > 0, total / np.maximum(count, 1), np.nan), count


def blur_by_shifts(image, psf):
    r = psf.shape[0] // 2
    rows, cols = image.shape
    padded = np.empty((rows + 2 * r, cols + 2 * r), image.dtype)
    for i in range(rows + 2 * r):
        for j in range(cols + 2 * r):
            padded[i, j] = image[min(max(i - r, 0), rows - 1), min(max(j - r, 0), cols - 1)]
    out = np.zeros_like(image)
    for a in range(2 * r + 1):
        for b in range(2 * r + 1):
            weight = psf[a, b]
            for y in prange(rows):
                source, target = padded[a + y, b : b + cols], out[y]
                for x in range(cols):
                    target[x] += weight * source[x]
    return out / psf.sum()


def feature_maps(signal, filters, bias, stride):
    width = filters.shape[2]
    z = np.zeros((len(filters), (signal.shape[1] - width) // stride + 1))
    for f in prange(len(filters)):
        for t in range(z.shape[1]):
            z[f, t] = max(0.0, np.sum(signal[:, t * stride : t * stride + width] * filters[f]) + bias[f])
    return np.maximum(z[:, 0:-1:2], z[:, 1::2])


def thin_film_reflectance(wavelengths, index, thickness, substrate):
    R = np.zeros(len(wavelengths))
    for w in prange(len(wavelengths)):
        M = np.eye(2, dtype=np.complex128)
        for layer in range(len(index)):
            n = index[layer]
            delta = 2 * np.pi * n * thickness[layer] / wavelengths[w]
            c, s = np.cos(delta) + 0j, 1j * np.sin(delta)
            M = M @ np.array(((c, s / n), (s * n, c)))
        B, C = M[0, 0] + M[0, 1] * substrate, M[1, 0] + M[1, 1] * substrate
        R[w] = abs((B - C) / (B + C)) ** 2
    return R


@njit
def _popcount(words):
    # Numba widens uint32, so the product must be cut back to 32 bits.
    pairs = words - ((words >> 1) & 0x55555555)
    fours = (pairs & 0x33333333) + ((pairs >> 2) & 0x33333333)
    return ((((fours + (fours >> 4)) & 0x0F0F0F0F) * 0x01010101) & 0xFFFFFFFF) >> 24


_PARALLEL_LOOPS = {
    "cholesky_crout": "i",
    "gauss_solve": "row",
    "triangular_inverse": "j",
    "optimal_search_tree": "i",
    "maxwell_1d": "k",
    "soil_buckets": "s",
    "pagerank": "page",
    "point_vortices": "i",
    "sigma_clip": "i",
    "julia_escape": "row",
    "pair_counts": "i",
    "light_curve": "b",
    "template_match": "y",
    "bilateral_filter": "i",
    "element_stiffness": "e",
    "spectral_laplacian": "e",
    "heisenberg_chain": "state",
}
_REWRITTEN = (
    lu_pivoted, knapsack, viterbi, thomas_columns, shallow_water, k_means, newton_fractal, grid_observations,
    blur_by_shifts, feature_maps, thin_film_reflectance, householder_qr, staggered_projection, star_cluster,
)  # fmt: skip
PORTS = {
    **{name: with_prange(BY_NAME[name].function, loop) for name, loop in _PARALLEL_LOOPS.items()},
    **{function.__name__: function for function in _REWRITTEN},
    "gray_scott": with_helpers(BY_NAME["gray_scott"].function, laplacian=_periodic_laplacian),
    "conjugate_gradients": with_helpers(
        sparse.conjugate_gradients, csr_times=with_prange(sparse.csr_times, "row")
    ),
    "nearest_fingerprints": with_prange(BY_NAME["nearest_fingerprints"].function, "q", popcount=_popcount),
}
