"""The assertions of `numpy.testing`, which download their operands explicitly."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cl_array._functions.host import call_on_host

__all__ = [
    "assert_",
    "assert_allclose",
    "assert_almost_equal",
    "assert_approx_equal",
    "assert_array_almost_equal",
    "assert_array_almost_equal_nulp",
    "assert_array_equal",
    "assert_array_less",
    "assert_array_max_ulp",
    "assert_equal",
    "assert_raises",
    "assert_raises_regex",
]


def _assertion(name: str) -> Callable[..., Any]:
    def assertion(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True  # pytest leaves this frame out of its reports.
        # `np.testing` is slow to import, so it is looked up only here.
        function = getattr(np.testing, name)
        return (
            function(*arguments, **options)
            if "raises" in name
            else call_on_host(function, arguments, options)
        )

    assertion.__name__ = assertion.__qualname__ = name
    assertion.__doc__ = f"`numpy.testing.{name}`, for CLArrays too."
    return assertion


assert_ = _assertion("assert_")
assert_allclose = _assertion("assert_allclose")
assert_almost_equal = _assertion("assert_almost_equal")
assert_approx_equal = _assertion("assert_approx_equal")
assert_array_almost_equal = _assertion("assert_array_almost_equal")
assert_array_almost_equal_nulp = _assertion("assert_array_almost_equal_nulp")
assert_array_equal = _assertion("assert_array_equal")
assert_array_less = _assertion("assert_array_less")
assert_array_max_ulp = _assertion("assert_array_max_ulp")
assert_equal = _assertion("assert_equal")
assert_raises = _assertion("assert_raises")
assert_raises_regex = _assertion("assert_raises_regex")
