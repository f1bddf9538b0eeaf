"""What `jit` makes of a function."""

from __future__ import annotations

import copy
import functools
import types
import warnings
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._base import errstate
from cl_array._base.language import clc, require_compiler
from cl_array._jit.front.inputs import package_of
from cl_array._jit.front.tracer import Options
from cl_array._jit.host import bridging, frames
from cl_array._jit.host.explaining import Explanation
from cl_array._jit.markers import PerformanceWarning

_SEARCHED = 64


def _device_of(values: Any, depth: int = 0) -> cl.Device | None:
    """The device of the first CLArray among some arguments, their items and their attributes."""
    for value in values:
        cls = type(value)
        if cls is CLArray:
            return value.device  # type: ignore[no-any-return]
        if cls is np.ndarray or cls is int or cls is float or depth > 2 or callable(value):
            continue
        if isinstance(value, tuple | list):
            inner: Any = value[:_SEARCHED]
        else:
            fields = value if isinstance(value, dict) else getattr(value, "__dict__", None) or {}
            inner = (
                fields.values()
                if len(fields) <= _SEARCHED and not isinstance(value, types.ModuleType)
                else ()
            )
        if (device := _device_of(inner, depth + 1)) is not None:
            return device
    return None


class JitFunction:
    """A Python function whose loops and array statements are compiled as it runs. `jit` makes one."""

    __module__ = "cl_array"
    __name__: str
    __qualname__: str

    def __init__(self, function: Any, options: Options) -> None:
        function = getattr(
            function, "py_func", function.__wrapped__ if isinstance(function, JitFunction) else function
        )
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"jit() takes a Python function, not {type(function).__name__}")
        require_compiler()
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__: types.FunctionType = function
        self._options = options
        self._package = package_of(function)
        self._made: dict[tuple[cl.Device, bool], tuple[types.CodeType, types.FunctionType]] = {}
        """For each device, with CLArrays or without: the code that was last called, and what runs for it."""

    def __repr__(self) -> str:
        return f"<jit function {self.__qualname__}>"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else JitMethod(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function's name stands for this object, so `pickle` cannot find the function by it.
        is_named = (
            self.__wrapped__.__globals__.get(self.__qualname__) is self and self.__module__ != "__main__"
        )
        return self.__qualname__ if is_named else (JitFunction, (self.__wrapped__, self._options))

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Run the function: on the device of its CLArrays, or else on the current one."""
        return self._run(arguments, keywords)

    def _run(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any], explanation: Explanation | None = None
    ) -> Any:
        function = self.__wrapped__
        if errstate.is_acting():  # Compiled code does not look for floating-point errors.
            return function(*arguments, **keywords)
        device = _device_of((*arguments, *keywords.values()) if keywords else arguments)
        key = device or cl.device(), device is not None
        code, made = self._made.get(key) or (None, function)
        if code is not function.__code__ or explanation is not None:
            host = frames.host_of(function)
            if not isinstance(host, frames.Host):
                if self._options.strict:
                    raise clc.CompileError(f"{self.__name__}() cannot be compiled: {host.reason}")
                return function(*arguments, **keywords)
            observer = explanation.observe if explanation else None
            made = frames.outermost(host, function, (key[0], self._options, key[1]), self._package, observer)
            if explanation is None:
                self._made[key] = function.__code__, made
        if (
            made.__defaults__ is not function.__defaults__
            or made.__kwdefaults__ is not function.__kwdefaults__
        ):
            made.__defaults__, made.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        if device is None:
            result = made(*arguments, **keywords)
            return function(*arguments, **keywords) if result is frames.AS_WRITTEN else result
        if device is cl.device():
            result = made(*arguments, **keywords)
        else:
            with cl.use_device(device):
                result = made(*arguments, **keywords)
        given = set(map(id, (*arguments, *keywords.values())))
        return bridging.mapped(lambda each: bridging.uploaded(each, device, True), result, given)

    def explain(self, /, *arguments: Any, **keywords: Any) -> str:
        """Run the function on copies of the arguments, and give its lines beside how each ran."""
        explanation = Explanation()
        with warnings.catch_warnings(action="ignore", category=PerformanceWarning):
            self._run(*copy.deepcopy((arguments, keywords)), explanation)
        return str(explanation) or f"{self.__name__}() runs in Python as a whole"


class JitMethod:
    """A `jit` function bound to an instance. Unlike Python's own methods, it binds `explain` too."""

    __module__ = "cl_array"

    def __init__(self, function: JitFunction, instance: object) -> None:
        self.__func__, self.__self__, self.__doc__ = function, instance, function.__doc__
        self.__wrapped__ = types.MethodType(function.__wrapped__, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.__func__._run((self.__self__, *arguments), keywords)

    def explain(self, /, *arguments: Any, **keywords: Any) -> str:
        """The function's `explain`, with the instance as the first argument."""
        return self.__func__.explain(self.__self__, *arguments, **keywords)

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is JitMethod and self.__func__ is other.__func__ and self.__self__ is other.__self__
        )

    def __hash__(self) -> int:
        return hash((self.__func__, id(self.__self__)))

    def __reduce__(self) -> tuple[Any, ...]:
        return JitMethod, (self.__func__, self.__self__)

    def __repr__(self) -> str:
        return f"<jit method {self.__qualname__} of {self.__self__!r}>"
