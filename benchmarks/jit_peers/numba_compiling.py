"""Put a function and its helpers under njit, with prange on the loops where it is valid."""

from __future__ import annotations

import ast
import inspect
from types import FunctionType
from typing import Any

import numba

from .rebinding import rebind


def with_prange(function: FunctionType, variable: str, **helpers: Any) -> FunctionType:
    """A copy of a function in which the first loop over `variable`, by range or enumerate, uses prange."""
    tree = ast.parse(inspect.getsource(function))
    loops = (node for node in ast.walk(tree) if isinstance(node, ast.For))
    loop = min(
        (each for each in loops if getattr(each.target, "elts", [each.target])[0].id == variable),
        key=lambda each: each.lineno,
    )
    if loop.iter.func.id == "enumerate":
        sequence = ast.unparse(loop.iter.args[0])
        loop.target, item = loop.target.elts
        loop.body.insert(0, ast.parse(f"{item.id} = {sequence}[{variable}]").body[0])
        loop.iter = ast.parse(f"range(len({sequence}))", mode="eval").body
    # The index of a prange is unsigned, and would make a float of its sum with a signed integer.
    loop.iter.func.id, loop.target = "prange", ast.Name("unsigned", ast.Store())
    loop.body.insert(0, ast.parse(f"{variable} = signed(unsigned)").body[0])
    scope = function.__globals__ | helpers | {"prange": numba.prange, "signed": numba.int64}
    exec(ast.unparse(tree), scope)
    return scope[function.__name__]


def with_helpers(function: FunctionType, **helpers: Any) -> FunctionType:
    """A copy of a function that calls these in place of its own helpers."""
    return FunctionType(function.__code__, function.__globals__ | helpers, None, function.__defaults__)


def compile_with_numba(function: Any, parallel: bool) -> Any:
    """Numba checks no index by default, and here no divisor either. A port may bring `numba_options`."""
    if hasattr(function, "py_func"):  # Its author has put it under Numba already.
        return function
    options = getattr(function, "numba_options", {})
    return rebind(function, decorate=numba.njit(parallel=parallel, error_model="numpy", **options))
