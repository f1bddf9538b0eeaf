"""Recurrences and dynamic programming."""

import math

import numpy as np

from .program import define


def local_alignment(s, t, match, mismatch, gap):
    """Smith-Waterman: the best score, and where that alignment ends."""
    H = np.zeros((len(s) + 1, len(t) + 1), dtype=np.int64)
    best, end_i, end_j = 0, 0, 0
    for i in range(1, len(s) + 1):
        for j in range(1, len(t) + 1):
            diagonal = H[i - 1, j - 1] + (match if s[i - 1] == t[j - 1] else mismatch)
            H[i, j] = max(0, diagonal, H[i - 1, j] + gap, H[i, j - 1] + gap)
            if H[i, j] > best:
                best, end_i, end_j = H[i, j], i, j
    return best, end_i, end_j


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for w, v in zip(weights, values, strict=True):
        best[w:] = np.maximum(best[w:], best[:-w] + v)
    return best


def viterbi(log_start, log_move, log_emit, observed):
    T, K = len(observed), len(log_start)
    came_from = np.zeros((T, K), dtype=np.int64)
    score = log_start + log_emit[:, observed[0]]
    for t in range(1, T):
        candidates = score[:, None] + log_move
        came_from[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + log_emit[:, observed[t]]
    path = np.empty(T, dtype=np.int64)
    path[-1] = score.argmax()
    for t in range(T - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path, score.max()


def optimal_search_tree(frequency):
    n = frequency.size
    cost = np.zeros((n + 1, n + 1))
    for length in range(1, n + 1):
        for i in range(n - length + 1):
            j = i + length
            cost[i, j] = np.min(cost[i, i:j] + cost[i + 1 : j + 1, j]) + frequency[i:j].sum()
    return cost


def american_put(spot, strike, rate, sigma, expiry, steps):
    dt = expiry / steps
    up = math.exp(sigma * math.sqrt(dt))
    p = (math.exp(rate * dt) - 1 / up) / (up - 1 / up)
    discount = math.exp(-rate * dt)
    prices = spot * up ** np.arange(-steps, steps + 1, 2)
    value = np.maximum(strike - prices, 0.0)
    for _ in range(steps):
        prices = prices[:-1] * up
        value = discount * (p * value[1:] + (1 - p) * value[:-1])
        value = np.maximum(value, strike - prices)
    return value[0]


def garch_likelihood(returns, omega, alpha, beta):
    variance = np.empty_like(returns)
    variance[0] = omega / (1 - alpha - beta)
    for t in range(1, len(returns)):
        variance[t] = omega + alpha * returns[t - 1] ** 2 + beta * variance[t - 1]
    return -0.5 * np.sum(np.log(2 * np.pi * variance) + returns**2 / variance), variance


def pendulum(t, y, damping, drive):
    return np.array([y[1], -damping * y[1] - np.sin(y[0]) + drive * np.cos(0.7 * t)])


def runge_kutta(y0, h, n, damping, drive):
    ys = np.zeros((n + 1, 2))
    ys[0] = y0
    for i in range(n):
        t, y = i * h, ys[i]
        k1 = pendulum(t, y, damping, drive)
        k2 = pendulum(t + h / 2, y + h / 2 * k1, damping, drive)
        k3 = pendulum(t + h / 2, y + h / 2 * k2, damping, drive)
        k4 = pendulum(t + h, y + h * k3, damping, drive)
        ys[i + 1] = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return ys


def _sequences(rng, n):
    return rng.integers(0, 4, n, dtype=np.uint8), rng.integers(0, 4, n + 3, dtype=np.uint8), 2, -1, -2


def _items(rng, n, capacity):
    return rng.integers(1, capacity // 8, n), rng.uniform(1, 10, n), capacity


def _markov_model(rng, states, steps):
    # Eighths add exactly in either precision, so rounding never picks the path.
    shapes = states, (states, states), (states, 6)
    return *(-rng.integers(1, 64, shape) / 8 for shape in shapes), rng.integers(0, 6, steps)


PROGRAMS = [
    define(local_alignment, _sequences, 12, 70, 520, tags=("serial",)),
    define(knapsack, _items, (8, 40), (300, 10_000), (2500, 120_000)),
    define(viterbi, _markov_model, (4, 12), (16, 600), (96, 12_000)),
    define(optimal_search_tree, lambda rng, n: (rng.random(n),), 8, 45, 340),
    define(american_put, lambda rng, n: (100.0, 105.0, 0.04, 0.25, 1.0, n), 16, 800, 15_000),
    define(
        garch_likelihood,
        lambda rng, n: (rng.normal(0, 1, n), 0.1, 0.1, 0.8),
        50,
        12_000,
        700_000,
        tags=("serial",),
    ),
    define(runge_kutta, lambda rng, n: (rng.random(2), 0.02, n, 0.5, 0.4), 20, 350, 20_000, tags=("serial",)),
]
