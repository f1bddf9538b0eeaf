"""Recurrences, dynamic programming and sweeps along an axis."""

import jax.numpy as jnp
from jax import lax, vmap
from whole_programs import recurrences, sweeps

from .porting import port, repeat, traced


@port()
def local_alignment(s, t, match, mismatch, gap):
    # The gaps along a row are a running maximum, so only the rows are serial.
    gaps = gap * jnp.arange(len(t) + 1)

    def row(above, letter):
        here = jnp.maximum(above[:-1] + jnp.where(t == letter, match, mismatch), above[1:] + gap)
        here = lax.cummax(jnp.pad(jnp.maximum(here, 0), (1, 0)) - gaps) + gaps
        return here, here

    H = lax.scan(row, jnp.zeros_like(gaps), s)[1]
    i, j = jnp.unravel_index(H.argmax(), H.shape)
    return H[i, j], i + 1, j


@port()
def knapsack(weights, values, capacity):
    def add(best, item):
        w, v = item
        lighter = jnp.arange(capacity + 1) - w
        return jnp.where(lighter >= 0, jnp.maximum(best, best[lighter] + v), best), None

    return lax.scan(add, jnp.zeros(capacity + 1), (weights, values))[0]


@port()
def viterbi(log_start, log_move, log_emit, observed):
    def forward(score, symbol):
        candidates = score[:, None] + log_move
        return candidates.max(axis=0) + log_emit[:, symbol], candidates.argmax(axis=0)

    score, came_from = lax.scan(forward, log_start + log_emit[:, observed[0]], observed[1:])
    path = lax.scan(lambda state, row: (row[state], row[state]), score.argmax(), came_from, reverse=True)[1]
    return jnp.append(path, score.argmax()), score.max()


@port()
def optimal_search_tree(frequency):
    n = frequency.size
    starts = roots = jnp.arange(n)

    def diagonal(length, cost):
        def best(i):
            inside = (roots >= i) & (roots < i + length)
            splits = jnp.where(inside, cost[i, :-1] + cost[1:, i + length], jnp.inf)
            return splits.min() + jnp.where(inside, frequency, 0).sum()

        return cost.at[starts, starts + length].set(vmap(best)(starts), mode="drop")

    return lax.fori_loop(1, n + 1, diagonal, jnp.zeros((n + 1, n + 1)))


@port()
def american_put(spot, strike, rate, sigma, expiry, steps):
    dt = expiry / steps
    up = jnp.exp(sigma * jnp.sqrt(dt))
    p, discount = (jnp.exp(rate * dt) - 1 / up) / (up - 1 / up), jnp.exp(-rate * dt)

    def step(prices, value):
        held = discount * (p * jnp.roll(value, -1) + (1 - p) * value)
        return prices * up, jnp.maximum(held, strike - prices * up)

    prices = spot * up ** jnp.arange(-steps, steps + 1, 2.0)
    return repeat(steps, step, prices, jnp.maximum(strike - prices, 0.0))[1][0]


@port()
def garch_likelihood(returns, omega, alpha, beta):
    first = jnp.asarray(omega / (1 - alpha - beta), returns.dtype)
    variance = lax.scan(lambda v, r: (omega + alpha * r**2 + beta * v, v), first, returns, unroll=16)[1]
    return -0.5 * jnp.sum(jnp.log(2 * jnp.pi * variance) + returns**2 / variance), variance


@port()
def runge_kutta(y0, h, n, damping, drive):
    def step(y, t):
        slopes = [jnp.zeros(2)]
        for part in (0, h / 2, h / 2, h):
            slopes.append(traced(recurrences.pendulum)(t + part, y + part * slopes[-1], damping, drive))
        y += h / 6 * (slopes[1] + 2 * slopes[2] + 2 * slopes[3] + slopes[4])
        return y, y

    return jnp.vstack([y0, lax.scan(step, y0, jnp.arange(n) * h)[1]])


@port()
def crc32(message):
    table = lax.fori_loop(0, 8, lambda _, c: jnp.where(c & 1, (c >> 1) ^ 0xEDB88320, c >> 1), jnp.arange(256))
    crc = lax.scan(
        lambda c, b: (table[(c ^ b) & 0xFF] ^ (c >> 8), None), jnp.int64(2**32 - 1), message, unroll=16
    )
    return crc[0] ^ 0xFFFFFFFF


@port()
def thomas_columns(lower, diagonal, upper, rhs):
    def forward(before, row):
        a, b, c, d = row
        pivot = b - a * before[0]
        return ((c / pivot, (d - a * before[1]) / pivot),) * 2

    zero = jnp.zeros_like(rhs[0])
    rows = lax.scan(forward, (zero, zero), (lower, diagonal, upper, rhs))[1]
    return lax.scan(lambda after, row: (row[1] - row[0] * after,) * 2, zero, rows, reverse=True)[1]


@port()
def longwave_heating(temperature, depth, surface):
    def through(flux, layer):
        emission, passed = layer
        return (flux * passed + emission * (1 - passed),) * 2

    layers = [
        jnp.moveaxis(each, 2, 0) for each in (sweeps.STEFAN_BOLTZMANN * temperature**4, jnp.exp(-depth))
    ]
    sky, ground = jnp.zeros_like(surface), sweeps.STEFAN_BOLTZMANN * surface**4
    down = jnp.concatenate([sky[None], lax.scan(through, sky, layers)[1]])
    up = jnp.concatenate([lax.scan(through, ground, layers, reverse=True)[1], ground[None]])
    return jnp.moveaxis(jnp.diff(up - down, axis=0), 0, 2), up[0].mean()


@port()
def soil_buckets(rain, demand, capacity):
    def day(water, weather):
        water += weather[0]
        water -= weather[1] * water / capacity
        return jnp.minimum(water, capacity), jnp.maximum(water - capacity, 0)

    return lax.scan(day, 0.5 * capacity, (rain.T, demand))[1].T


@port()
def seam_costs(energy):
    def row(above, here):
        padded = jnp.pad(above, 1, constant_values=jnp.inf)
        return (here + jnp.minimum(above, jnp.minimum(padded[:-2], padded[2:])),) * 2

    return lax.scan(row, jnp.zeros_like(energy[0]), energy)[1]
