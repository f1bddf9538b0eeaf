"""The ufuncs of `scipy.special`, on the device where kernels have them.

With SCIPY_ARRAY_API=1, SciPy looks for them in its arguments' namespace, so this is `cl_array.special` too.
"""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

import numpy as np

from cl_array._array.arguments import common_device
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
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
def _counterpart(ufunc: np.ufunc) -> Ufunc | None:
    require_compiler()
    return Ufunc(ufunc.__name__, ufunc) if compiler.has_overload(ufunc) else None


def call(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Do what one of SciPy's ufuncs was asked to do. For what kernels lack, that is an implicit download."""
    function = _counterpart(ufunc)
    if function and method in ("__call__", "outer") and not any(map(iscomplexobj, inputs)):
        return getattr(function, method)(*inputs, **options)
    out = options.pop("out", None)
    if method == "at" or "where" in options or (out and ufunc.nout > 1):
        raise TypeError(f"this use of scipy.special.{ufunc.__name__} needs NumPy's arrays; call get()")
    hosts = [np.asarray(each) if isinstance(each, CLArray) else each for each in inputs]
    return deliver(uploaded(getattr(ufunc, method)(*hosts, **options), common_device(inputs)), out)


def __getattr__(name: str) -> np.ufunc:
    if compiler is None or (ufunc := original(name)) is None or not compiler.has_overload(ufunc):
        raise AttributeError(f"cl_array has no special function {name!r}")
    return ufunc
