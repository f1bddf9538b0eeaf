"""A dict that can return to an earlier state, so that a walk over branches never copies what it knows."""

from __future__ import annotations

from typing import Any, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_ABSENT: Any = object()


class Scope(dict[_Key, _Value]):
    """Write to it only through `put`."""

    __slots__ = ("_trail",)

    def __init__(self) -> None:
        self._trail: list[tuple[_Key, _Value]] = []

    def put(self, key: _Key, value: _Value) -> None:
        """Set an entry until the next `undo` to an earlier mark."""
        self._trail.append((key, self.get(key, _ABSENT)))
        self[key] = value

    def mark(self) -> int:
        """The present state."""
        return len(self._trail)

    def undo(self, mark: int) -> None:
        """Return to a state."""
        trail = self._trail
        while len(trail) > mark:
            key, value = trail.pop()
            if value is _ABSENT:
                del self[key]
            else:
                self[key] = value

    def since(self, mark: int) -> dict[_Key, _Value]:
        """The entries that were set after a mark."""
        return {key: self[key] for key, _ in self._trail[mark:]}
