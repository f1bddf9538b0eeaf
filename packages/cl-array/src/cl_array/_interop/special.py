"""The ufuncs of `scipy.special` that run on a device.

With SCIPY_ARRAY_API=1, SciPy looks for them in its arguments' namespace, so this is `cl_array.special` too.
"""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

import numpy as np

from cl_array._array.arguments import common_device
from cl_array._array.inspection import iscomplexobj
from cl_array._base.language import compiler, require_compiler
from cl_array._functions.elementwise.ufunc import Ufunc
from cl_array._functions.host import uploaded


def original(name: str) -> np.ufunc | None:
    """SciPy's ufunc of a name, if SciPy is in use."""
    found = getattr(sys.modules.get("scipy.special"), name, None)
    found = inspect.unwrap(found) if callable(found) else None
    return found if isinstance(found, np.ufunc) else None


@functools.cache
def _counterpart(ufunc: np.ufunc) -> Ufunc:
    require_compiler()
    if not compiler.has_overload(ufunc):
        name = f"scipy.special.{ufunc.__name__}"
        raise TypeError(f"{name} is not implemented for CLArray; call it on the array's get()")
    return Ufunc(ufunc.__name__, ufunc)


def call(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Do on the device what one of SciPy's ufuncs was asked to do."""
    function = _counterpart(ufunc)
    if method not in ("__call__", "outer") or any(map(iscomplexobj, inputs)):
        what = "complex numbers" if method in ("__call__", "outer") else f"the method {method}"
        raise TypeError(f"scipy.special.{ufunc.__name__} on a CLArray does not take {what}; use get()")
    return getattr(function, method)(*inputs, **options)


def __getattr__(name: str) -> Any:
    """What SciPy calls in place of its wrapper, which would download. Complex operands are left to that."""
    if compiler is None or (ufunc := original(name)) is None or not compiler.has_overload(ufunc):
        raise AttributeError(f"cl_array has no special function {name!r}")

    def function(*operands: Any, **options: Any) -> Any:
        if any(map(iscomplexobj, operands)):
            return uploaded(ufunc(*map(np.asarray, operands), **options), common_device(operands))
        return ufunc(*operands, **options)

    return function
