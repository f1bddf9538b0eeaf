"""Recognise objects of Numba and of the host's random modules, without importing those."""

from __future__ import annotations

import sys

from cl_compiler._errors import Refusal
from cl_compiler._typing.values import Wrapper

_RANDOM_MODULES = ("random.", "_random.", "numpy.random.")
_DRAWS = {
    name: line
    for line, names in {
        "x = clc.random.uniform()": "random rand random_sample ranf sample",
        "x = clc.random.uniform(low, high)": "uniform",
        "x = clc.random.normal()": "randn standard_normal",
        "x = clc.random.normal(loc, scale)": "normal gauss normalvariate",
        "k = clc.random.integers(low, high)": "randint randrange integers",
        "x = items[clc.random.integers(len(items))]": "choice",
        "x = -scale * math.log1p(-clc.random.uniform())": "exponential standard_exponential",
        "x = -math.log1p(-clc.random.uniform()) / rate": "expovariate",
        "clc.random.seed(number)": "seed default_rng RandomState Random",
    }.items()
    for name in names.split()
}


def is_wrapper(target: object) -> bool:
    """Whether calling an object means calling its `__wrapped__`: another kernel, or Numba's `@njit`."""
    cls = type(target)
    return isinstance(target, Wrapper) or (
        str(cls.__module__).startswith("numba.") and hasattr(target, "py_func")
    )


def is_prange(target: object) -> bool:
    """Whether an object is `numba.prange`."""
    return target is getattr(sys.modules.get("numba"), "prange", is_prange)


def refuse_host_random(target: object) -> None:
    """Reject a function or method of `random` or `np.random`, and show the line to write instead."""
    modules = [
        f"{getattr(each, '__module__', '')}." for each in (target, type(getattr(target, "__self__", 0)))
    ]
    module = next((each for each in modules if each.startswith(_RANDOM_MODULES)), None)
    if module is None:
        return
    name = getattr(target, "__name__", type(target).__name__)
    called = f"{'np.random' if module.startswith('numpy') else 'random'}.{name}"
    line = {"random.randint": "k = clc.random.integers(low, high + 1)", "random.sample": None}.get(
        called, _DRAWS.get(name)
    )
    advice = f"Write `{line}`." if line else "Build this from draws such as `x = clc.random.uniform()`."
    raise Refusal(
        f"a kernel cannot call {called}(), whose state is on the host",
        f"`clc.random` gives each work-item a stream of its own. {advice}",
    )
