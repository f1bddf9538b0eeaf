"""Random numbers inside kernels. Each work-item has a stream of its own, which is fresh at each launch."""

from cl_compiler._collective.distributions import (
    beta,
    binomial,
    chisquare,
    gamma,
    lognormal,
    poisson,
    standard_t,
)
from cl_compiler._collective.philox import philox
from cl_compiler._collective.streams import integers, normal, seed, uniform

__all__ = [
    "beta",
    "binomial",
    "chisquare",
    "gamma",
    "integers",
    "lognormal",
    "normal",
    "philox",
    "poisson",
    "seed",
    "standard_t",
    "uniform",
]
