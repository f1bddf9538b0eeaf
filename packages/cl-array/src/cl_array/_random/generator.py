"""`Generator`, with the distributions beyond the basic ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array.arguments import ArrayLike, ShapeLike, as_shape
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._array.scalars import as_result
from cl_array._base.dtypes import FLOAT64, INT64, lacks_double
from cl_array._functions.delegated import on_device
from cl_array._functions.elementwise import ufuncs
from cl_array._functions.host import call_on_host, host_form
from cl_array._functions.primitives import sampling
from cl_array._random.basic import BasicGenerator, refuse, result_shape

_LARGEST_COUNT = 2**63 - 2**35


def _by_numpy(name: str) -> Callable[..., Any]:
    def method(self: Generator, *arguments: Any, **options: Any) -> Any:
        return self._on_host(name, *arguments, **options)

    method.__name__, method.__qualname__ = name, f"Generator.{name}"
    method.__doc__ = f"NumPy's `Generator.{name}`, drawn on the host with a seed from this generator."
    return method


class Generator(BasicGenerator):
    """A stream of random arrays, with the methods of NumPy's generator. Make one with `default_rng`.

    Where NumPy gives one number, this gives a 0-d array.
    """

    __module__ = "cl_array.random"

    def _on_host(self, name: str, *arguments: Any, **options: Any) -> Any:
        device = self._place(*arguments, *options.values())
        method = getattr(self._numpys(), name)
        drawn = call_on_host(method, arguments, options)
        return on_device(np.array(drawn)[()] if isinstance(drawn, int | float) else drawn, device)

    def _variates(self, name: str, request: tuple[Any, ...], *parameters: Any) -> CLArray:
        shape, dtype, device = request
        arrays = [asarray(parameter, dtype, device=device) for parameter in parameters]
        return sampling.variates(name, self._next(), shape, dtype, *arrays)

    def gamma(
        self,
        shape: ArrayLike,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> CLArray:
        """Floats of a gamma distribution."""
        request, shape, scale = self._request(size, dtype, shape, scale)
        refuse(shape < 0, "shape < 0")
        refuse(scale < 0, "scale < 0")
        return self._variates("gamma", request, shape, scale)

    def standard_gamma(
        self,
        shape: ArrayLike,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        out: CLArray | None = None,
    ) -> CLArray:
        """Floats of a gamma distribution of scale 1."""
        if isinstance(out, CLArray):
            size, dtype = out.shape if size is None else size, out.dtype if dtype is None else dtype
            shape = asarray(shape, dtype, device=out.device)
        return deliver(self.gamma(shape, 1.0, size, dtype=dtype), out, "no")

    def standard_exponential(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        method: str = "zig",
        out: CLArray | None = None,
    ) -> CLArray:
        """Exponential floats of mean 1. They are always drawn by inversion, whatever the `method`."""
        return self._standard(lambda *draw: -ufuncs.log1p(-sampling.uniforms(*draw)), size, dtype, out)

    def chisquare(
        self, df: ArrayLike, size: ShapeLike | None = None, *, dtype: DTypeLike | None = None
    ) -> CLArray:
        """Floats of a chi-square distribution with `df` degrees of freedom."""
        request, df = self._request(size, dtype, df)
        refuse(df <= 0, "df <= 0")
        return self._variates("gamma", request, df / 2, 2.0)

    def standard_t(
        self, df: ArrayLike, size: ShapeLike | None = None, *, dtype: DTypeLike | None = None
    ) -> CLArray:
        """Floats of Student's t distribution with `df` degrees of freedom."""
        request, df = self._request(size, dtype, df)
        refuse(df <= 0, "df <= 0")
        return self._variates("standard_t", request, df)

    def beta(
        self, a: ArrayLike, b: ArrayLike, size: ShapeLike | None = None, *, dtype: DTypeLike | None = None
    ) -> CLArray:
        """Floats of a beta distribution."""
        request, a, b = self._request(size, dtype, a, b)
        refuse(a <= 0, "a <= 0")
        refuse(b <= 0, "b <= 0")
        return self._variates("beta", request, a, b)

    def lognormal(
        self,
        mean: ArrayLike = 0.0,
        sigma: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> CLArray:
        """Floats whose logarithms are normal, with a mean and a standard deviation `sigma`."""
        result: CLArray = ufuncs.exp(self.normal(mean, sigma, size, dtype=dtype))
        return result

    def poisson(self, lam: ArrayLike = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Poisson counts of mean `lam`. Without fp64, NumPy draws them on the host."""
        if lacks_double(self._place(lam)):
            return as_result(self._on_host("poisson", lam, size))
        (shape, _, device), lam = self._request(size, FLOAT64, lam)
        refuse((lam < 0) | (lam != lam), "lam < 0 or lam is NaN")
        refuse(lam > _LARGEST_COUNT, "lam value too large")
        return sampling.variates("poisson", self._next(), shape, INT64, asarray(lam, device=device))

    def binomial(self, n: ArrayLike, p: ArrayLike, size: ShapeLike | None = None) -> CLArray:
        """Counts of successes in `n` trials of probability `p`. Without fp64, NumPy draws them."""
        device = self._place(n, p)
        if lacks_double(device):
            return as_result(self._on_host("binomial", n, p, size))
        _, p = self._request(None, FLOAT64, p)
        n = n if isinstance(n, CLArray) or np.ndim(n) else int(n)
        n = n if isinstance(n, int) else asarray(n, device=device).astype(INT64, casting="same_kind")
        refuse((p < 0) | (p > 1) | (p != p), "p < 0, p > 1 or p is NaN")
        refuse((n < 0) | (n > _LARGEST_COUNT), "n < 0 or n is too large")
        parameters = asarray(n, device=device), asarray(p, device=device)
        return sampling.variates("binomial", self._next(), result_shape(size, n, p), INT64, *parameters)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: ShapeLike | None = None,
        check_valid: Any = "warn",
        tol: float = 1e-8,
        *,
        method: Any = "svd",
    ) -> CLArray:
        """Normal vectors, along the last axis, with a mean and a covariance, which the host factors."""
        device = self._place(mean, cov)
        mean, cov = np.asarray(host_form(mean)), np.asarray(host_form(cov))
        # An empty draw makes NumPy's checks.
        np.random.default_rng(0).multivariate_normal(mean, cov, 0, check_valid, tol, method=method)
        # Factoring the correlations keeps a variable whose variance is far below another's.
        spreads = np.sqrt(abs(cov.diagonal()), dtype=FLOAT64)
        divisors = np.where(spreads > 0, spreads, 1)
        variances, axes = np.linalg.eigh(cov / divisors / divisors[:, None])
        variances[abs(variances) < abs(variances).max() * mean.size * np.finfo(FLOAT64).eps] = 0
        factor = asarray((axes * np.sqrt(abs(variances))).T * divisors, float, device=device)
        shape = (*as_shape(() if size is None else size), mean.size)
        normals = sampling.normals(self._next(), shape, factor.dtype, device)
        return normals @ factor + asarray(mean, float, device=device)

    def permuted(self, x: ArrayLike, *, axis: int | None = None, out: CLArray | None = None) -> CLArray:
        """An array with each line along an axis shuffled on its own, by NumPy on the host."""
        return deliver(self._on_host("permuted", asarray(x, device=self._place(x, out)), axis=axis), out)

    bytes = _by_numpy("bytes")
    dirichlet = _by_numpy("dirichlet")
    f = _by_numpy("f")
    geometric = _by_numpy("geometric")
    gumbel = _by_numpy("gumbel")
    hypergeometric = _by_numpy("hypergeometric")
    laplace = _by_numpy("laplace")
    logistic = _by_numpy("logistic")
    logseries = _by_numpy("logseries")
    multinomial = _by_numpy("multinomial")
    multivariate_hypergeometric = _by_numpy("multivariate_hypergeometric")
    negative_binomial = _by_numpy("negative_binomial")
    noncentral_chisquare = _by_numpy("noncentral_chisquare")
    noncentral_f = _by_numpy("noncentral_f")
    pareto = _by_numpy("pareto")
    power = _by_numpy("power")
    rayleigh = _by_numpy("rayleigh")
    standard_cauchy = _by_numpy("standard_cauchy")
    triangular = _by_numpy("triangular")
    vonmises = _by_numpy("vonmises")
    wald = _by_numpy("wald")
    weibull = _by_numpy("weibull")
    zipf = _by_numpy("zipf")
