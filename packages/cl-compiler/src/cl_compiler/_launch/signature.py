"""Match the arguments of a launch to a function's parameters."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Sequence
from typing import Any

from cl_compiler._front.entry import Argument
from cl_compiler._intrinsics import Const
from cl_compiler._source.annotated import annotations_of


def _is_const(annotation: Any, namespace: dict[str, Any]) -> bool:
    if isinstance(annotation, str):
        first, *rest = annotation.strip("'\"").split(".")
        if first not in namespace:  # Such as a name that an enclosing function imported.
            return [first, *rest][-1] == "Const"
        annotation = functools.reduce(lambda found, name: getattr(found, name, None), rest, namespace[first])
    return annotation is Const


class Signature:
    """A function's parameters. Arguments are kept flat: positional, then `*args`, then keyword-only."""

    def __init__(self, function: types.FunctionType) -> None:
        self._function = function
        self.code = code = function.__code__
        count, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
        self._positional, self._keyword_only = code.co_varnames[:count], code.co_varnames[count:named]
        self._rest = code.co_varnames[named] if code.co_flags & inspect.CO_VARARGS else None
        annotations = annotations_of(function).items()
        self._constant = {name for name, note in annotations if _is_const(note, function.__globals__)}
        most = sys.maxsize if self._rest else count + 1
        self.complete = range(0) if self._keyword_only else range(count, most)
        """The numbers of positional arguments that need no binding."""

    @functools.cached_property
    def _binder(self) -> Any:
        """A function with the same parameters, so that Python binds arguments and raises its own errors."""
        listed, rest = list(self._positional), [f"*{self._rest}"] if self._rest else []
        if self.code.co_posonlyargcount:
            listed.insert(self.code.co_posonlyargcount, "/")
        listed += [*(rest or ["*"] * bool(self._keyword_only)), *self._keyword_only]
        flat = "".join(f"{name}, " for name in (*self._positional, *rest, *self._keyword_only))
        binder: types.FunctionType = eval(f"lambda {', '.join(listed)}: ({flat})", {})
        binder.__qualname__ = self._function.__name__
        return binder

    def bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """The flat arguments, with the defaults that the function has now."""
        binder, function = self._binder, self._function
        binder.__defaults__, binder.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        flat: tuple[Any, ...] = binder(*arguments, **keywords)
        return flat

    def names(self, count: int) -> list[str]:
        """The parameter that each of `count` flat arguments goes to."""
        extra = count - len(self._positional) - len(self._keyword_only)
        return [*self._positional, *[self._rest or ""] * extra, *self._keyword_only]

    def constants(self, arguments: Sequence[Any]) -> list[Any]:
        """Those of the flat arguments that are fixed at compile time."""
        if not self._constant:
            return []
        pairs = zip(self.names(len(arguments)), arguments, strict=True)
        return [value for name, value in pairs if name in self._constant]

    def describe(self, arguments: Sequence[Any]) -> list[Argument]:
        """The flat arguments, as the front end takes them."""
        first = len(self._positional)
        return [
            Argument(
                f"{name}[{place - first}]" if name == self._rest else name, value, name in self._constant
            )
            for place, (name, value) in enumerate(zip(self.names(len(arguments)), arguments, strict=True))
        ]
