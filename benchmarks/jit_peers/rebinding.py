"""Run a function's own source, and its helpers', on another library."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def rebind(
    function: FunctionType,
    library: ModuleType = np,
    decorate: Callable[[FunctionType], Any] = lambda function: function,
) -> Any:
    """A copy of a function that sees `library` in place of NumPy. It and its helpers are decorated."""
    scope = dict(function.__globals__)
    for name in set(_names(function.__code__)) & scope.keys():
        value = scope[name]
        if value is np:
            scope[name] = library
        elif value is vars(np).get(name):
            scope[name] = getattr(library, name)
        elif isinstance(value, FunctionType) and value is not function:
            scope[name] = rebind(value, library, decorate)
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return decorate(copy)
