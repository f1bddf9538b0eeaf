"""Tables that say what a call of a Python callable means in a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Lowering:
    """Compiler code that writes the IR for a call. It takes the Context, then the call's arguments."""

    function: Callable[..., Any]
    elementwise: bool = False
    """Whether the front end applies it to each element when it is given arrays."""
    numeric: bool = False
    """Whether it takes only numbers, so that the front end must first convert enums and 0-d arrays."""


Meaning: TypeAlias = Lowering | Callable[..., Any]
"""A Lowering, or a function in the kernel language that is compiled in place of the callable."""


class Meanings:
    """A table from callables to their meanings. Each module that defines some has a table of its own.

    Args:
        parts: Tables whose entries are copied into this one. No callable may be in two.
        base: The table to consult for callables that this one lacks. Later changes to it are seen.
        numeric: Whether the lowerings that are added take only numbers.
    """

    def __init__(self, *parts: Meanings, base: Meanings | None = None, numeric: bool = False) -> None:
        self.entries: dict[object, Meaning] = {}
        self.layers: list[dict[object, Meaning]] = [self.entries, *(base.layers if base else ())]
        self._numeric = numeric
        for part in parts:
            assert not (both := self.entries.keys() & part.entries.keys()), f"two meanings for {both}"
            self.entries.update(part.entries)

    def layer_of(self, function: object) -> dict[object, Meaning] | None:
        """The topmost layer that gives a callable a meaning."""
        return next((layer for layer in self.layers if function in layer), None)

    def lowers(self, *callables: object, elementwise: bool = False) -> Callable[[_Function], _Function]:
        """Add the decorated function as the Lowering of some callables."""

        def add(function: _Function) -> _Function:
            self.entries.update(dict.fromkeys(callables, Lowering(function, elementwise, self._numeric)))
            return function

        return add

    def primitive(self, lowering: Callable[..., Any]) -> Callable[..., Any]:
        """Let code in the kernel language call the decorated lowering, without its first argument."""
        return self.lowers(lowering)(lowering)

    def overload(self, host_function: Callable[..., Any]) -> Callable[[_Function], _Function]:
        """Add the decorated function, which is in the kernel language, as the meaning of a callable."""

        def add(function: _Function) -> _Function:
            self.entries[host_function] = function
            return function

        return add
