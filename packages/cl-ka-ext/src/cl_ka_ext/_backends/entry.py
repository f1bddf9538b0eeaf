"""The entry: a wrapper of the user's kernel that takes hidden arguments, and stops padding items."""

from __future__ import annotations

import functools
import itertools
import linecache
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

import cl_compiler as clc
import cl_core as cl
from cl_compiler.extend import read_only

from .._common.memo import memo_of
from ..extend import Parameter, parameters_of
from .item import stop_if_padding

# The entry repeats the user's parameters, so that the compiler's messages name them.
_TEMPLATE = """\
def enclose({prefix}function):
    def entry({parameters}):
        {prologue}
        {prefix}function({arguments})
    return entry
"""
_serials = itertools.count()


@functools.cache
def _encloser(
    hidden: tuple[str, ...], listed: tuple[Parameter, ...], masked: bool
) -> tuple[Callable[..., Any], str]:
    """A function that makes entries of one signature, and a prefix that no parameter's name has."""
    prefix = "_"
    while any(one.name.startswith(prefix) for one in listed):
        prefix += "_"

    def passed(one: Parameter) -> str:
        return "*" * one.variadic + (f"{prefix}read_only({one.name})" if one.read_only else one.name)

    source = _TEMPLATE.format(
        prefix=prefix,
        parameters=", ".join(
            [prefix + name for name in hidden] + ["*" * one.variadic + one.name for one in listed]
        ),
        prologue=f"{prefix}stop_if_padding()" if masked else "pass",
        arguments=", ".join(map(passed, listed)),
    )
    file = f"<cl_ka_ext entry {next(_serials)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace: dict[str, Any] = {
        "__name__": __name__,
        f"{prefix}read_only": _protect,
        f"{prefix}stop_if_padding": stop_if_padding,
    }
    exec(compile(source, file, "exec"), namespace)
    return namespace["enclose"], prefix


def _protect(value: Any) -> Any:
    if type(value) is tuple:
        return tuple([_protect(part) for part in value])
    return value if value is None or np.isscalar(value) else read_only(value)


def kernel_of(
    function: FunctionType,
    options: Mapping[str, Any],
    hidden: tuple[Parameter, ...] = (),
    masked: bool = False,
) -> Any:
    """The compiler's kernel that takes the `hidden` arguments, then those of the function."""
    key, memo = (function.__code__, hidden, masked, *options.items()), memo_of(function)
    if key not in memo:
        memo[key] = clc.kernel(**options)(_make_entry(function, hidden, masked))
    return memo[key]


def _make_entry(function: FunctionType, hidden: tuple[Parameter, ...], masked: bool) -> Any:
    listed = parameters_of(function)
    enclose, prefix = _encloser(tuple(one.name for one in hidden), listed, masked)
    entry = enclose(function)
    entry.__name__, entry.__qualname__ = function.__name__, function.__qualname__
    entry.__defaults__ = function.__defaults__
    entry.__annotations__ = {prefix + one.name: clc.Const for one in hidden if one.constant}
    entry.__annotations__ |= {one.name: clc.Const for one in listed if one.constant}
    return entry


def compile_on(device: cl.Device, kernel: Any, arguments: Sequence[Any], ndim: int) -> Any:
    """Compile for a back end's device, and refuse arrays that are on another."""
    with cl.use_device(device):
        compiled = kernel.compile(*arguments, ndim=ndim)
    if compiled.device is not device:
        raise ValueError(
            f"{kernel.__name__}() cannot be launched on {device}, since its arrays are on {compiled.device}. "
            "Move them with backend.adapt(), or take the back end from get_backend()."
        )
    return compiled
