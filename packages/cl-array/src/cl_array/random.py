"""Random arrays, drawn on the device. A seed gives the same numbers on every device, but not NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import MT19937, PCG64, PCG64DXSM, SFC64, BitGenerator, Philox, SeedSequence

from cl_array._array.clarray import CLArray
from cl_array._base.language import HAS_COMPILER, clc
from cl_array._random.generator import Generator
from cl_array._random.legacy import RandomState
from cl_core.extend import Selector

__all__ = [
    "MT19937",
    "PCG64",
    "PCG64DXSM",
    "SFC64",
    "BitGenerator",
    "Generator",
    "Philox",
    "RandomState",
    "SeedSequence",
    "beta",
    "binomial",
    "bytes",
    "chisquare",
    "choice",
    "default_rng",
    "dirichlet",
    "exponential",
    "f",
    "gamma",
    "geometric",
    "get_state",
    "gumbel",
    "hypergeometric",
    "laplace",
    "logistic",
    "lognormal",
    "logseries",
    "multinomial",
    "multivariate_normal",
    "negative_binomial",
    "noncentral_chisquare",
    "noncentral_f",
    "normal",
    "pareto",
    "permutation",
    "poisson",
    "power",
    "rand",
    "randint",
    "randn",
    "random",
    "random_sample",
    "ranf",
    "rayleigh",
    "sample",
    "seed",
    "set_state",
    "shuffle",
    "standard_cauchy",
    "standard_exponential",
    "standard_gamma",
    "standard_normal",
    "standard_t",
    "triangular",
    "uniform",
    "vonmises",
    "wald",
    "weibull",
    "zipf",
]


def default_rng(seed: Any = None, *, device: Selector | None = None) -> Generator:
    """A generator from an integer, a sequence of them or a SeedSequence; from fresh entropy if None.

    It draws on `device`, or without one on the device that is current at each call.
    """
    return seed if isinstance(seed, Generator) else Generator(seed, device=device)


# NumPy's older interface: functions that share one generator.
_shared = Generator()

beta = _shared.beta
binomial = _shared.binomial
bytes = _shared.bytes
chisquare = _shared.chisquare
choice = _shared.choice
dirichlet = _shared.dirichlet
exponential = _shared.exponential
f = _shared.f
gamma = _shared.gamma
geometric = _shared.geometric
gumbel = _shared.gumbel
hypergeometric = _shared.hypergeometric
laplace = _shared.laplace
logistic = _shared.logistic
lognormal = _shared.lognormal
logseries = _shared.logseries
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
negative_binomial = _shared.negative_binomial
noncentral_chisquare = _shared.noncentral_chisquare
noncentral_f = _shared.noncentral_f
normal = _shared.normal
pareto = _shared.pareto
permutation = _shared.permutation
poisson = _shared.poisson
power = _shared.power
random = _shared.random
rayleigh = _shared.rayleigh
shuffle = _shared.shuffle
standard_cauchy = _shared.standard_cauchy
standard_exponential = _shared.standard_exponential
standard_gamma = _shared.standard_gamma
standard_normal = _shared.standard_normal
standard_t = _shared.standard_t
triangular = _shared.triangular
vonmises = _shared.vonmises
wald = _shared.wald
weibull = _shared.weibull
zipf = _shared.zipf
randint = _shared.integers
random_sample = ranf = sample = random


def seed(seed: Any = None) -> None:
    """Start the generator behind this module's functions again, as `default_rng(seed)` would.

    This also seeds the random numbers of the kernels that are launched afterwards, and `numpy.random`, from
    which `jit` functions draw.
    """
    Generator.__init__(_shared, seed)
    fits_numpy = isinstance(seed, int | np.integer) and seed < 1 << 32
    np.random.seed(seed if fits_numpy else _shared._seeds.generate_state(8)[4:])
    if HAS_COMPILER:
        clc.random.seed(None if seed is None else int(_shared._seeds.generate_state(2, np.uint64)[1]))


def get_state(legacy: bool = True) -> dict[str, Any]:
    """The state of the generator behind this module's functions, for `set_state`."""
    return _shared.__getstate__()


def set_state(state: dict[str, Any]) -> None:
    """Put the generator behind this module's functions back in a state that `get_state` gave."""
    if not (isinstance(state, dict) and "draws" in state):
        raise TypeError("set_state takes what cl_array.random.get_state gave; for NumPy's, use a RandomState")
    _shared.__setstate__(state)


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None, *, dtype: Any = None) -> CLArray:
    """Floats that are uniform between two bounds. Unlike a `Generator`, it takes two numbers in any order."""
    if isinstance(low, int | float) and isinstance(high, int | float) and high < low:
        return -_shared.uniform(-low, -high, size, dtype=dtype)
    return _shared.uniform(low, high, size, dtype=dtype)


def rand(*shape: int) -> CLArray:
    """Floats that are uniform in [0, 1), with an argument for each extent."""
    return random(shape)


def randn(*shape: int) -> CLArray:
    """Standard normal floats, with an argument for each extent."""
    return standard_normal(shape)
