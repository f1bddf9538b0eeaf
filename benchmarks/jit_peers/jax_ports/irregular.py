"""Sparse rows, particles, masks, bins and bits."""

import jax.numpy as jnp
from jax import lax, vmap
from jax.ops import segment_sum
from whole_programs import bits, particles

from .porting import port, repeat, traced


def _rows(starts, columns):
    return jnp.repeat(jnp.arange(len(starts) - 1), jnp.diff(starts), total_repeat_length=len(columns))


@port()
def conjugate_gradients(indptr, indices, data, b, max_iterations):
    rows = _rows(indptr, indices)

    def step(state):
        x, r, p, rr, count = state
        Ap = segment_sum(data * p[indices], rows, len(b), indices_are_sorted=True)
        alpha = rr / (p @ Ap)
        r -= alpha * Ap
        return x + alpha * p, r, r + (r @ r) / rr * p, r @ r, count + 1

    def unfinished(state):
        return (jnp.sqrt(state[3]) >= 1e-8) & (state[4] < max_iterations)

    return lax.while_loop(unfinished, step, (jnp.zeros_like(b), b, b, b @ b, 0))[0]


@port()
def pagerank(starts, sources, out_degree, damping, iterations):
    n, rows = len(out_degree), _rows(starts, sources)

    def step(_, rank):
        received = segment_sum((rank / out_degree)[sources], rows, n, indices_are_sorted=True)
        return (1 - damping) / n + damping * received

    return lax.fori_loop(0, iterations, step, jnp.full_like(out_degree, 1 / n))


@port()
def breadth_first(starts, neighbours, root):
    n, rows = len(starts) - 1, _rows(starts, neighbours)

    def level(state):
        distance, depth = state
        reached = jnp.where((distance[rows] == depth) & (distance[neighbours] < 0), neighbours, n)
        return distance.at[reached].set(depth + 1, mode="drop"), depth + 1

    start = jnp.full(n, -1, int).at[root].set(0), 0
    return lax.while_loop(lambda state: (state[0] == state[1]).any(), level, start)[0]


@port(0, 1)
def star_cluster(position, velocity, mass, dt, steps):
    def step(x, v):
        x += 0.5 * dt * v
        v += dt * traced(particles.gravity)(x, mass, 0.2)
        return x + 0.5 * dt * v, v

    position, velocity = repeat(steps, step, position, velocity)
    return 0.5 * jnp.sum(mass[:, None] * velocity**2), position, velocity


@port()
def lennard_jones(r, box, cutoff):
    d = r[:, None] - r
    d -= box * jnp.rint(d / box)
    d2 = (d * d).sum(axis=2)
    inverse = jnp.where((d2 < cutoff**2) & ~jnp.eye(len(r), dtype=bool), 1 / d2, 0)
    s6 = inverse**3
    return ((24 * s6 * (2 * s6 - 1) * inverse)[..., None] * d).sum(axis=1), (2 * s6 * (s6 - 1)).sum()


@port()
def point_vortices(x, y, circulation, dt, steps):
    def step(x, y):
        dx, dy = x[:, None] - x, y[:, None] - y
        weight = circulation / (2 * jnp.pi * (dx * dx + dy * dy + 0.01))
        return x - dt * (weight * dy).sum(axis=1), y + dt * (weight * dx).sum(axis=1)

    return repeat(steps, step, x, y)


@port(1)
def k_means(points, centres, iterations):
    def step(_, centres):
        labels = ((points[:, None] - centres) ** 2).sum(axis=-1).argmin(axis=1)
        members = (labels == jnp.arange(len(centres))[:, None]).astype(points.dtype)
        counts = members.sum(axis=1, keepdims=True)
        return labels, jnp.where(counts > 0, members @ points / counts, centres)

    return repeat(iterations, step, jnp.zeros(len(points), int), centres)


@port(0)
def newton_fractal(z, max_steps):
    def step(steps, z):
        moving = jnp.abs(z**3 - 1) > 1e-3
        return steps + moving, jnp.where(moving, z - (z**3 - 1) / (3 * z**2), z)

    return repeat(max_steps, step, jnp.zeros(z.shape, int), z)


@port()
def kepler_equation(M, e, tol):
    def step(state):
        E, todo = state
        E = jnp.where(todo, E - (E - e * jnp.sin(E) - M) / (1 - e * jnp.cos(E)), E)
        return E, jnp.abs(E - e * jnp.sin(E) - M) > tol

    E = lax.while_loop(lambda state: state[1].any(), step, (M + e * jnp.sin(M), jnp.ones(M.shape, bool)))[0]
    return 2 * jnp.arctan2(jnp.sqrt(1 + e) * jnp.sin(E / 2), jnp.sqrt(1 - e) * jnp.cos(E / 2))


@port()
def sigma_clip(frames, kappa, rounds):
    good = jnp.isfinite(frames)
    for _ in range(rounds):
        background, noise = frames.mean(axis=1, where=good), frames.std(axis=1, where=good)
        good &= jnp.abs(frames - background[:, None]) < kappa * noise[:, None]
    return background, noise


@port()
def julia_escape(xs, ys, c, limit):
    def step(_, state):
        z, counts = state
        inside = z.real * z.real + z.imag * z.imag <= 4.0
        return jnp.where(inside, z * z + c, z), counts + inside

    z = xs + 1j * ys[:, None]
    return lax.fori_loop(0, limit, step, (z, jnp.zeros(z.shape, jnp.int32)), unroll=8)[1]


@port()
def cloud_in_cell(x, y, charge, cells):
    grid = jnp.zeros((cells, cells))
    i, j = x.astype(int), y.astype(int)
    for row, wx in ((i, 1 - (x - i)), ((i + 1) % cells, x - i)):
        for column, wy in ((j, 1 - (y - j)), ((j + 1) % cells, y - j)):
            grid = grid.at[row, column].add(charge * wx * wy)
    return grid


@port()
def pair_counts(points, width, nbins):
    # A histogram for each row spares the additions from all contending for a few counters.
    def row(i):
        which = (jnp.linalg.norm(points - points[i], axis=1) / width).astype(int)
        return jnp.bincount(jnp.where(jnp.arange(len(points)) > i, which, nbins), length=nbins)

    return vmap(row)(jnp.arange(len(points))).sum(axis=0)


@port()
def light_curve(time, flux, period, nbins):
    phase = (time % period) / period

    def statistics(b):
        inside = (phase >= b / nbins) & (phase < (b + 1) / nbins)
        n = inside.sum()
        return jnp.where(n > 1, flux.mean(where=inside), 0), jnp.where(
            n > 1, flux.std(where=inside) / n**0.5, 0
        )

    return vmap(statistics)(jnp.arange(nbins))


@port()
def grid_observations(lat, lon, value, resolution):
    shape = 180 // resolution, 360 // resolution
    i = jnp.clip(jnp.floor((lat + 90) / resolution).astype(int), 0, shape[0] - 1)
    j = jnp.floor(lon / resolution).astype(int) % shape[1]
    count = jnp.zeros(shape, int).at[i, j].add(1)
    return jnp.zeros(shape).at[i, j].add(value) / count, count


@port()
def nearest_fingerprints(queries, library):
    differing = traced(bits.popcount)(library ^ queries[:, None]).sum(axis=2, dtype=int)
    return differing.argmin(axis=1), differing.min(axis=1)


@port()
def heisenberg_chain(psi, sites):
    state, result = jnp.arange(1 << sites), 0.0
    for i in range(sites):
        j = (i + 1) % sites
        aligned = (state >> i) & 1 == (state >> j) & 1
        result += jnp.where(aligned, 0.25 * psi, 0.5 * psi[state ^ (1 << i | 1 << j)] - 0.25 * psi)
    return result
