"""The array programs of benchmarks/arrays.py. Each has one source for NumPy, CuPy, JAX and cl_array.

`lib` is a Library: `lib.np` is its namespace, and the rest covers what JAX must spell differently. numexpr
takes strings, so it has versions of its own.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy

CG_STEPS = 20
CLUSTERS, FEATURES = 16, 4
_CDF = (0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429)
RATE, VOLATILITY = 0.02, 0.3


@dataclass
class Program:
    """A function of a Library and arrays, its inputs for about `size` elements, and numexpr's version."""

    name: str
    run: Callable[..., Any]
    inputs: Callable[[int], list[Any]]
    numexpr: Callable[..., Any]
    tolerance: float = 1e-4
    writes_last: bool = False


def uniform(shape, low=0.0, high=1.0, seed=0):
    """Random float32 numbers."""
    return low + (high - low) * numpy.random.default_rng(seed).random(shape, dtype=numpy.float32)


def _square(size):
    return [uniform((math.isqrt(size),) * 2)]


def _rows(size):
    return [uniform((max(size // 1024, 1), 1024), -3, 3)]


def _normal_cdf(np, d):
    k = 1 / (1 + 0.2316419 * np.abs(d))
    series = k * (_CDF[0] + k * (_CDF[1] + k * (_CDF[2] + k * (_CDF[3] + k * _CDF[4]))))
    tail = 0.3989422804014327 * np.exp(-0.5 * d * d) * series
    return np.where(d > 0, 1 - tail, tail)


def black_scholes(lib, price, strike, years):
    np = lib.np
    spread = VOLATILITY * np.sqrt(years)
    d1 = (np.log(price / strike) + (RATE + 0.5 * VOLATILITY**2) * years) / spread
    n1, n2 = _normal_cdf(np, d1), _normal_cdf(np, d1 - spread)
    discounted = strike * np.exp(-RATE * years)
    return price * n1 - discounted * n2, discounted * (1 - n2) - price * (1 - n1)


def _black_scholes(ne, price, strike, years):
    def cdf(d):
        k = ne("1 / (1 + c * abs(d))", c=0.2316419, d=d)
        terms = dict(zip(("c0", "c1", "c2", "c3", "c4"), _CDF, strict=True))
        text = "s * exp(h * d * d) * k * (c0 + k * (c1 + k * (c2 + k * (c3 + k * c4))))"
        tail = ne(text, s=0.3989422804014327, h=-0.5, d=d, k=k, **terms)
        return ne("where(d > 0, 1 - tail, tail)", d=d, tail=tail)

    given = {"p": price, "s": strike, "t": years, "r": RATE, "v": VOLATILITY, "u": RATE + 0.5 * VOLATILITY**2}
    d1 = ne("(log(p / s) + u * t) / (v * sqrt(t))", **given)
    given |= {
        "n1": cdf(d1),
        "n2": cdf(ne("d1 - v * sqrt(t)", d1=d1, **given)),
        "s": ne("s * exp(-r * t)", **given),
    }
    return ne("p * n1 - s * n2", **given), ne("s * (1 - n2) - p * (1 - n1)", **given)


def jacobi(lib, u, new):
    return lib.set_interior(new, 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]))


def _neighbours(u):
    """The views for numexpr: the interior as `u`, and its shifts as `a`, `b` and so on."""
    inner = [slice(1, -1)] * u.ndim
    keys = [
        (*inner[:axis], to, *inner[axis + 1 :])
        for axis in range(u.ndim)
        for to in (slice(-2), slice(2, None))
    ]
    return {"u": u[tuple(inner)], **{name: u[key] for name, key in zip("abcdef", keys, strict=False)}}


def _jacobi(ne, u, new):
    ne("q * (a + b + c + d)", q=0.25, out=new[1:-1, 1:-1], **_neighbours(u))
    return new


def heat(lib, u, new):
    centre = u[1:-1, 1:-1, 1:-1]
    around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    return lib.set_interior(
        new, centre + 0.1 * (around + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:] - 6 * centre)
    )


def _heat(ne, u, new):
    ne("u + q * (a + b + c + d + e + f - 6 * u)", q=0.1, out=new[1:-1, 1:-1, 1:-1], **_neighbours(u))
    return new


def softmax(lib, x):
    powers = lib.np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _softmax(ne, x):
    powers = ne("exp(x - m)", x=x, m=x.max(axis=1, keepdims=True))
    return ne("p / s", p=powers, s=powers.sum(axis=1, keepdims=True), out=powers)


def layer_norm(lib, x, gain, bias):
    centred = x - x.mean(axis=1, keepdims=True)
    variance = (centred * centred).mean(axis=1, keepdims=True)
    return centred / lib.np.sqrt(variance + 1e-5) * gain + bias


def _layer_norm(ne, x, gain, bias):
    mean = x.mean(axis=1, keepdims=True)
    deviation = numpy.sqrt(ne("(x - m) ** 2", x=x, m=mean).mean(axis=1, keepdims=True) + 1e-5)
    return ne("(x - m) / d * g + b", x=x, m=mean, d=deviation, g=gain, b=bias)


def haversine(lib, lat1, lon1, lat2, lon2):
    np = lib.np
    half = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371.0 * np.arcsin(np.sqrt(half))


def _haversine(ne, a, b, c, d):
    text = "r * arcsin(sqrt(sin((c - a) / 2) ** 2 + cos(a) * cos(c) * sin((d - b) / 2) ** 2))"
    return ne(text, r=2 * 6371.0, a=a, b=b, c=c, d=d)


def kmeans(lib, points, centres):
    np = lib.np
    labels = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)
    members = labels[:, None] == np.arange(CLUSTERS)
    totals = (members[:, :, None] * points[:, None, :]).sum(axis=0)
    return totals / members.sum(axis=0).astype(np.float32)[:, None]


def _kmeans(ne, points, centres):
    labels = ne("(p - c) ** 2", p=points[:, None, :], c=centres[None]).sum(axis=2).argmin(axis=1)
    members = ne("l == k", l=labels[:, None], k=numpy.arange(CLUSTERS))
    totals = ne("where(m, p, 0)", m=members[:, :, None], p=points[:, None, :]).sum(axis=0)
    return totals / members.sum(axis=0).astype(numpy.float32)[:, None]


def monte_carlo_pi(lib, size):
    x, y = lib.uniform(size), lib.uniform(size)
    return 4 * (x * x + y * y < 1).sum() / size


def _monte_carlo_pi(ne, size):
    x, y = numpy.random.default_rng().random((2, size), dtype=numpy.float32)
    return 4 * ne("x * x + y * y < 1", x=x, y=y).sum() / size


def conjugate_gradients(lib, source):
    np = lib.np

    def step(x, r, p, product, norm):
        laplacian = 4 * p[1:-1, 1:-1] - (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])
        product = lib.set_interior(product, laplacian)
        length = norm / np.sum(p * product)
        x += length * p
        r -= length * product
        new_norm = np.sum(r * r)
        return x, r, r + (new_norm / norm) * p, product, new_norm

    zeros = np.zeros_like
    return lib.repeat(
        CG_STEPS, step, zeros(source), source.copy(), source, zeros(source), np.sum(source * source)
    )[0]


def _conjugate_gradients(ne, source):
    x, r, p, product = numpy.zeros_like(source), source.copy(), source.copy(), numpy.zeros_like(source)
    norm = ne("r * r", r=r).sum()
    for _ in range(CG_STEPS):
        ne("4 * u - (a + b + c + d)", out=product[1:-1, 1:-1], **_neighbours(p))
        length = norm / ne("p * q", p=p, q=product).sum()
        ne("x + t * p", x=x, t=length, p=p, out=x)
        ne("r - t * q", r=r, t=length, q=product, out=r)
        norm, old = ne("r * r", r=r).sum(), norm
        ne("r + t * p", r=r, t=norm / old, p=p, out=p)
    return x


def sums(lib, x):
    return x.sum(axis=0), x.sum(axis=1)


def _with_target(u):
    return [u, numpy.zeros_like(u)]


PROGRAMS = [
    Program(
        "Black-Scholes",
        black_scholes,
        lambda size: [uniform(size, 5, 30), uniform(size, 1, 100, 1), uniform(size, 0.25, 10, 2)],
        _black_scholes,
    ),
    Program("2-D Jacobi step", jacobi, lambda size: _with_target(*_square(size)), _jacobi, writes_last=True),
    Program(
        "3-D heat step",
        heat,
        lambda size: _with_target(uniform((round(size ** (1 / 3)),) * 3)),
        _heat,
        writes_last=True,
    ),
    Program("row softmax", softmax, _rows, _softmax),
    Program(
        "layer norm",
        layer_norm,
        lambda size: [*_rows(size), uniform(1024), uniform(1024, seed=1)],
        _layer_norm,
    ),
    Program(
        "haversine", haversine, lambda size: [uniform(size, -1, 1, seed) for seed in range(4)], _haversine
    ),
    Program(
        "k-means step",
        kmeans,
        lambda size: [uniform((size // CLUSTERS, FEATURES)), uniform((CLUSTERS, FEATURES), seed=1)],
        _kmeans,
        tolerance=2e-3,
    ),
    Program("Monte Carlo pi", monte_carlo_pi, lambda size: [size], _monte_carlo_pi, tolerance=2e-2),
    Program(
        "conjugate gradients",
        conjugate_gradients,
        lambda size: [numpy.pad(uniform((math.isqrt(size) - 2,) * 2, -1, 1), 1)],
        _conjugate_gradients,
        tolerance=2e-3,
    ),
    # numexpr's guide says that its own reductions are slower than NumPy's.
    Program("column and row sums", sums, _square, lambda ne, x: sums(None, x)),
]
